//! The examples, cut, garbled and renamed at random.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use iql::Script;
use iql::assist::{Analysis, Buffers, Checker, Class, Problem, highlight};
use itertools::Itertools;
use serde_json::json;

use super::Editor;
use crate::seeds::for_seeds;

const JUNK: [&str; 20] = [
    "(", ")", "[", "]", "{", "}", ";", ";\n", "\"", "\"\"\"", "/*", "*/", "<<", ".", "#", "`", "é😀", " else ", "let ",
    "\r\n",
];

/// An editor in a copy of the examples, and the names of their scripts.
fn examples() -> (Editor, Vec<String>) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let paths = glob::glob(&format!("{}/*/*.*", root.display())).unwrap().flatten();
    let named = paths
        .map(|path| (path.strip_prefix(&root).unwrap().display().to_string(), std::fs::read_to_string(&path).unwrap()));
    let files = named.collect_vec();
    let editor = Editor::new(&files.iter().map(|(name, text)| (&**name, &**text)).collect_vec());
    (
        editor,
        files
            .into_iter()
            .map(|(name, _)| name)
            .filter(|name| name.ends_with(".iql") || name.ends_with(".path"))
            .collect(),
    )
}

fn place(random: &mut Rng, text: &str) -> usize {
    let offset = text.floor_char_boundary(random.usize(..=text.len()));
    offset - usize::from(text[..offset].ends_with('\r'))
}

fn garble(random: &mut Rng, text: &mut String) {
    let start = place(random, text);
    match random.bool() {
        true => text.insert_str(start, random.choice(JUNK).unwrap()),
        false => text.replace_range(start..text.floor_char_boundary(start + random.usize(1..12)), ""),
    }
}

#[test]
fn every_question_is_answered_anywhere_in_a_broken_script() {
    let (editor, scripts) = examples();
    let editor = RefCell::new(editor);
    for_seeds(0..24, |seed| {
        let (mut random, editor) = (Rng::with_seed(seed), &mut *editor.borrow_mut());
        let name = &scripts[seed as usize % scripts.len()];
        let mut text = editor.text(name);
        text.truncate(place(&mut random, &text));
        (0..random.usize(..4)).for_each(|_| garble(&mut random, &mut text));
        editor.set(name, &text.replace('\r', ""));
        let text = editor.text(name);
        for offset in (0..20).map(|_| place(&mut random, &text)).chain([text.len()]) {
            for method in ["completion", "hover", "definition", "documentHighlight"] {
                editor.ask(method, name, offset, json!({}))?;
            }
        }
        for method in ["semanticTokens/full", "documentSymbol", "formatting"] {
            editor.ask(method, name, 0, json!({}))?;
        }
        editor.close(name);
        Ok(())
    });
}

#[test]
fn a_rename_keeps_the_output() {
    let (editor, scripts) = examples();
    let (editor, renamed) = (RefCell::new(editor), RefCell::new(0));
    for_seeds(0..21, |seed| {
        let (mut random, editor) = (Rng::with_seed(seed), &mut *editor.borrow_mut());
        let name = &scripts[seed as usize % scripts.len()];
        let (original, run) = (editor.text(name), ["run", name, "--dry-run", "--format", "json"]);
        let before = editor.folder.iql(&run);
        editor.set(name, &original);
        // Only the names that no output shows: variables and functions.
        for round in 0..10 {
            let text = editor.text(name);
            let names = highlight(&text)
                .into_iter()
                .filter(|(_, class)| matches!(class, Class::Name | Class::Function))
                .collect_vec();
            let offset = random.choice(names).unwrap().0.start;
            let hover = editor.ask("hover", name, offset, json!({}))?.to_string();
            let definition = editor.ask("definition", name, offset, json!({}))?;
            let is_inner = definition["range"]["start"]["character"].as_u64().is_some_and(|column| column > 12);
            let new = if random.bool() { format!("n{round}") } else { random.char('a'..='z').into() };
            if let (true, Ok([(_, new)])) =
                (is_inner || hover.contains(" -> "), editor.rename(name, offset, &new).as_deref())
            {
                editor.edit(name, 0..text.len(), new);
                *renamed.borrow_mut() += 1;
            }
        }
        let text = editor.text(name);
        editor.close(name);
        editor.folder.write(name, &text);
        let after = editor.folder.iql(&run);
        editor.folder.write(name, &original);
        if before.status == 0 && (after.status, &after.out) == (0, &before.out) {
            Ok(())
        } else {
            Err(format!("{text}\n{}\n{}", after.err, after.out))
        }
    });
    assert!(*renamed.borrow() > 20, "only {renamed:?} names were renamed");
}

fn places(problems: &[Problem]) -> Vec<(std::ops::Range<usize>, &str)> {
    problems
        .iter()
        .map(|it| (it.location().range.clone(), &*it.title))
        .sorted_by_key(|(range, title)| (range.start, *title))
        .collect()
}

#[test]
fn the_quick_analysis_agrees_with_the_full_check() {
    let (editor, scripts) = examples();
    for_seeds(0..42, |seed| {
        let (mut random, path) = (Rng::with_seed(seed), editor.path(&scripts[seed as usize % scripts.len()]));
        let (mut script, buffers) = (Arc::new(Script::read(&path).unwrap()), Buffers::default());
        let facts = Checker::default().check(&script, buffers.clone(), false).unwrap().facts;
        let mut analysis = Analysis::new(script.clone(), &buffers, facts.clone(), None);
        assert_eq!(places(analysis.problems()), []);
        for _ in 0..12 {
            // Half of the edits are of the whole script, and the others are of the edit before.
            let mut text = if random.bool() { script.text.clone() } else { Script::read(&path).unwrap().text };
            garble(&mut random, &mut text);
            script = Arc::new(Script::of_file(&path, text));
            analysis = Analysis::new(script.clone(), &buffers, facts.clone(), Some(&analysis));
            let syntax = analysis
                .problems()
                .iter()
                .filter(|it| it.code == iql::Code::Syntax)
                .map(|it| it.location().range.start);
            let whole = iql::format::format(&script.text).err().unwrap_or_default();
            if syntax.sorted().dedup().ne(whole.iter().map(|error| error.place().start).sorted().dedup()) {
                return Err(format!("{}\n{:?}\n{whole:?}", script.text, places(analysis.problems())));
            }
        }
        let full = Checker::default().check(&script, buffers.clone(), false).unwrap();
        let quick = Analysis::new(script.clone(), &buffers, full.facts, None);
        match places(quick.problems())
            .into_iter()
            .find(|(at, _)| places(&full.problems).iter().all(|(own, _)| own != at))
        {
            Some(extra) => Err(format!("{}\nonly the quick analysis finds {extra:?}", script.text)),
            None => Ok(()),
        }
    });
}
