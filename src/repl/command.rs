//! The lines that start with `:`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use clap::ValueEnum;
use itertools::Itertools;

use super::Repl;
use crate::cli::terminal::{say, tell};
use crate::cli::{Format, Limit, Result, Stop};

/// Each command's name, argument and purpose.
pub const COMMANDS: [(&str, &str, &str); 12] = [
    (":trace", "[MODE] ROW [COLUMN]", "trace a row of the last result, or one cell"),
    (":more", "[N|all]", "show more rows of a table or trace that was cut"),
    (":type", "EXPRESSION", "show a type, without running anything"),
    (":schema", "[NAME]", "list the sources and views with their columns"),
    (":doc", "NAME", "explain a function, a keyword or any other name"),
    (":load", "FILE", "run a script, or declare a data file as a source"),
    (":save", "FILE", "write what has worked as a script; :save! replaces"),
    (":time", "[on|off|STATEMENT]", "time every statement, or just this one"),
    (":limit", "[N|all]", "show or set the most rows to print"),
    (":format", "[table|json|csv]", "show or set how results print"),
    (":help", "", "show this"),
    (":quit", "", "leave, as Ctrl-D does"),
];

pub const MODES: [&str; 3] = ["origin", "affect", "impact"];

const GUIDE: &str = r#"An entry runs when it ends with ; or when an empty line follows it.
Tab completes. Ctrl-C cancels a query, or clears the entry.
The last result is called `it`. A MODE is origin (the default), affect or impact.

  source orders from "orders.csv";
  gc sum [(o.country, o.amount) | o <- orders];
  :trace 2
  max (map second it);
"#;

/// A command's name, and what follows it.
pub fn split(line: &str) -> (&str, &str) {
    let (name, argument) = line.trim_start().split_once(char::is_whitespace).unwrap_or((line.trim_start(), ""));
    (name, argument.trim_start())
}

pub fn is_known(name: &str) -> bool {
    [":q", ":exit", ":save!"].contains(&name) || COMMANDS.iter().any(|(known, ..)| *known == name)
}

impl Repl {
    pub fn obey(&mut self, line: &str) -> Result<ControlFlow<()>> {
        let (name, argument) = split(line.trim_end().trim_end_matches(';').trim_end());
        match (name, argument) {
            (":quit" | ":q" | ":exit", "") => return Ok(ControlFlow::Break(())),
            (":help" | ":h" | ":?", "") => say(&help()),
            (":help" | ":h" | ":?" | ":doc", command) if command.starts_with(':') => say(&usage(command)?),
            (":type" | ":doc" | ":load" | ":save" | ":save!", "") | (":load" | ":save" | ":save!", "-") => {
                Err(misuse(name.trim_end_matches('!')))
            }
            (":trace", request) => self.trace(request),
            (":more", "") => self.more(None),
            (":more", rows) => self.more(Some(rows.parse().map_err(|_| misuse(name))?)),
            (":type" | ":t", expression) => self.show_type(expression),
            (":schema", name) => self.show_schema(name),
            (":doc" | ":help", name) => self.show_docs(name),
            (":load", file) => self.load(&path(file)),
            (":save" | ":save!", file) => self.save(&path(file), name == ":save!"),
            (":time", statement) if !matches!(statement, "" | "on" | "off") => {
                self.with_settings(|settings| settings.timing = true, |repl| repl.enter(statement.to_owned()))
            }
            _ => self.set(name, argument),
        }
        .map(ControlFlow::Continue)
    }

    fn set(&mut self, name: &str, argument: &str) -> Result {
        let settings = &mut self.runner.borrow_mut().settings;
        match (name, argument) {
            (":limit", "") => tell(&format!("limit: {}", settings.limit())),
            (":limit", rows) => settings.limit = Some(rows.parse::<Limit>().map_err(|_| misuse(name))?),
            (":format", "") => tell(&format!("format: {:?}", settings.format).to_lowercase()),
            (":format", format) => settings.format = Format::from_str(format, true).map_err(|_| misuse(name))?,
            (":time" | ":timing", "") => {
                settings.timing = !settings.timing;
                tell(if settings.timing { "timing: on" } else { "timing: off" });
            }
            (":time" | ":timing", switch @ ("on" | "off")) => settings.timing = switch == "on",
            _ => return Err(misuse(name)),
        }
        Ok(())
    }

    fn trace(&mut self, request: &str) -> Result {
        let (mut modes, mut rest) = (Vec::new(), request);
        while let (mode, after) = split(rest)
            && MODES.contains(&mode)
        {
            modes.push(mode);
            rest = after;
        }
        let (row, rest) =
            split(rest).0.trim_start_matches('#').parse().map_or((None, rest), |row| (Some(row), split(rest).1));
        let mode = if modes.is_empty() { MODES[0].to_owned() } else { modes.join(" ") };
        let statement = self.recall.trace(&self.runner.borrow().session, &mode, row, rest).map_err(Stop::Fault)?;
        self.enter_for_user(statement)
    }

    /// Only a table can start in the middle, whatever the format is.
    fn more(&mut self, rows: Option<Limit>) -> Result {
        let shown = self.recall.rows_shown().ok_or_else(|| Stop::Fault("there are no more rows to show".into()))?;
        self.with_settings(
            |settings| (settings.limit, settings.format) = (rows.or(Some(settings.limit())), Format::Table),
            |Self { runner, recall, .. }| {
                let runner = &mut *runner.borrow_mut();
                runner.printer.skip = shown;
                let done = runner.watch(|session, emit| recall.more(session, emit));
                runner.printer.skip = 0;
                done
            },
        )
    }
}

/// A path as Tab completes it or as a shell would take it: in quotes or with `\` before a space, and perhaps from `~/`.
fn path(argument: &str) -> PathBuf {
    let quoted = ['"', '\''].iter().find_map(|quote| Some(argument.strip_prefix(*quote)?.trim_end_matches(*quote)));
    let path = rustyline::completion::unescape(quoted.unwrap_or(argument), cfg!(unix).then_some('\\'));
    let from_home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    from_home.unwrap_or_else(|| PathBuf::from(&*path))
}

fn help() -> String {
    format!("{GUIDE}\n{}", COMMANDS.iter().map(help_line).format("\n"))
}

fn help_line((name, argument, purpose): &(&str, &str, &str)) -> String {
    format!("{:28}{purpose}", format!("{name} {argument}"))
}

fn usage(name: &str) -> Result<String> {
    COMMANDS.iter().find(|(known, ..)| *known == name).map(help_line).ok_or_else(|| misuse(name))
}

fn misuse(name: &str) -> Stop {
    let meant = iql::spelling::suggestion(name, COMMANDS.map(|(known, ..)| known));
    Stop::Fault(match (COMMANDS.iter().find(|(known, ..)| *known == name), meant) {
        (Some((_, argument, _)), _) => format!("write `{}`", format!("{name} {argument}").trim_end()),
        (None, Some(meant)) => format!("there is no command `{name}`; {meant}"),
        (None, None) => format!("there is no command `{name}`; `:help` lists them"),
    })
}
