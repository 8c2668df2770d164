//! The lines that start with `:`.

use std::ops::ControlFlow;
use std::path::Path;

use clap::ValueEnum;
use itertools::Itertools;

use crate::cli::terminal::{say, tell};
use crate::cli::{Format, Limit, Result, Runner, Stop, read_script};

/// Each command's name, argument and purpose.
pub const COMMANDS: [(&str, &str, &str); 6] = [
    (":load", "FILE", "run a script and keep its definitions"),
    (":limit", "[N|all]", "show or set the most rows to print"),
    (":format", "[table|json|csv]", "show or set how results print"),
    (":timing", "[on|off]", "switch the time of each statement"),
    (":help", "", "show this"),
    (":quit", "", "leave, as Ctrl-D does"),
];

const GUIDE: &str = r#"An entry runs when it ends with ; or when an empty line follows it.
Tab completes names. Ctrl-C cancels a query, or clears the entry.

  source orders from "orders.csv";
  let totals = gc sum [(o.country, o.amount) | o <- orders];
  totals;
  trace origin ("FR", _) in totals;
"#;

pub fn obey(line: &str, runner: &mut Runner) -> Result<ControlFlow<()>> {
    let line = line.trim().trim_end_matches(';');
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let settings = &mut runner.settings;
    match (name, argument.trim()) {
        (":quit" | ":q", "") => return Ok(ControlFlow::Break(())),
        (":help" | ":h" | ":?", "") => say(&help())?,
        (":load", "" | "-") => return Err(misuse(name)),
        (":load", file) => runner.run(&read_script(Path::new(file.trim_matches('"')))?)?,
        (":limit", "") => tell(&format!("limit: {}", settings.limit())),
        (":limit", rows) => settings.limit = Some(rows.parse::<Limit>().map_err(|_| misuse(name))?),
        (":format", "") => tell(&format!("format: {:?}", settings.format).to_lowercase()),
        (":format", format) => settings.format = Format::from_str(format, true).map_err(|_| misuse(name))?,
        (":timing", "") => {
            settings.timing = !settings.timing;
            tell(if settings.timing { "timing: on" } else { "timing: off" });
        }
        (":timing", switch @ ("on" | "off")) => settings.timing = switch == "on",
        _ => return Err(misuse(name)),
    }
    Ok(ControlFlow::Continue(()))
}

fn help() -> String {
    let lines =
        COMMANDS.iter().map(|(name, argument, purpose)| format!("{:26}{purpose}", format!("{name} {argument}")));
    format!("{GUIDE}\n{}", lines.format("\n"))
}

fn misuse(name: &str) -> Stop {
    Stop::Fault(match COMMANDS.iter().find(|(known, ..)| *known == name) {
        Some((_, argument, _)) => format!("write `{}`", format!("{name} {argument}").trim_end()),
        None => format!("there is no command `{name}`; `:help` lists them"),
    })
}
