//! Systems and routes, through `send` and `receive`.

mod checks;
mod constructs;
mod lasting;
mod library;
mod live;
mod messages;
mod updates;
mod xrl;

use iql::{Answer, Options, Script, Session};
use itertools::Itertools;

use crate::cli::Folder;

/// Three systems that send, and two that are sent to.
const SYSTEMS: &str = "
    system a { schema x = {id: int, n: int} key (id); }
    system b { schema y = {id: int, n: int} key (id); }
    system c { schema z = {id: int, n: int} key (id); }
    system out { schema o = {id: int, n: int} key (id); }
    system other { schema o = {id: int, n: int} key (id); }
";

fn script(folder: &Folder, text: &str) -> Script {
    Script { folder: folder.0.path().into(), ..Script::new("test", text) }
}

/// A record as its values, and XML as it is.
fn brief(json: &str) -> String {
    let names = regex::Regex::new(r#""\w+":"#).unwrap();
    serde_json::from_str(json).unwrap_or_else(|_| names.replace_all(&json[1..json.len() - 1], "").into_owned())
}

/// Each `receive` is followed by `#>` and what it gives, such as `insert 1,5 | update 1,6 from 1,5`. Gives the notes.
#[track_caller]
fn noted(folder: &Folder, options: Options, text: &str) -> Vec<String> {
    let mut session = Session::new(options).unwrap();
    let outcomes = session.evaluate(&script(folder, text));
    let outcomes =
        outcomes.unwrap_or_else(|errors| panic!("{}", errors.iter().map(|it| session.render(it, false)).join("")));
    let notes = session.control().take_notes();
    let expected = text.lines().filter_map(|line| Some((line, line.split_once("#>")?.1.trim()))).collect_vec();
    assert_eq!(outcomes.len(), expected.len());
    for (number, (outcome, (line, expected))) in outcomes.iter().zip(expected).enumerate() {
        let Answer::Messages(messages) = &outcome.answer else { panic!("{line} is no `receive`") };
        let mut found = messages.delivered.iter().map(|it| {
            format!("{} {}", it.action, [&it.body].into_iter().chain(&it.before).map(|body| brief(body)).join(" from "))
        });
        assert_eq!(found.join(" | "), expected, "receive {}: {line}\n{notes:?}", number + 1);
    }
    notes
}

/// The same, where nothing may be parked.
#[track_caller]
fn expect_in(folder: &Folder, text: &str) {
    assert_eq!(noted(folder, Options::default(), text), [""; 0]);
}

#[track_caller]
fn expect(text: &str) {
    expect_in(&Folder::with(&[]), &format!("{SYSTEMS}{text}"));
}

#[track_caller]
fn notes(text: &str) -> Vec<String> {
    noted(&Folder::with(&[]), Options::default(), &format!("{SYSTEMS}{text}"))
}

/// Each line is a script, an arrow, and some words of its first error.
#[track_caller]
fn expect_errors(lines: &str, check: impl Fn(&mut Session, &str) -> Vec<iql::Diagnostic>) {
    let mut session = Session::new(Options::default()).unwrap();
    let wrong = lines.trim().lines().filter_map(|line| {
        let (text, words) = line.split_once("  =>  ").unwrap();
        let shown =
            check(&mut session, text.trim()).first().map(|error| session.render(error, false)).unwrap_or_default();
        (!words.split(" … ").all(|part| shown.contains(part))).then(|| format!("{line}\n{shown}"))
    });
    let wrong = wrong.collect_vec();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
