//! Gathers lines into entries.

use std::collections::VecDeque;

use iql::{Lack, lack};
use itertools::Itertools;

use super::command;
use super::input::{Input, Line};
use crate::cli::Result;

pub enum Entry {
    Statements(String),
    /// A line that starts with `:`.
    Command(String),
}

pub struct Reader {
    input: Input,
    /// What has been read, and is not part of an entry yet.
    held: VecDeque<Line>,
}

impl Reader {
    pub fn new(input: Input) -> Self {
        Self { input, held: VecDeque::new() }
    }

    pub fn next(&mut self) -> Result<Option<Entry>> {
        let entry = self.gather()?;
        if let Some(Entry::Statements(text) | Entry::Command(text)) = &entry {
            self.input.remember(text.trim_end());
        }
        Ok(entry)
    }

    pub fn hide_new_secrets(&mut self) {
        self.input.hide_new_secrets();
    }

    /// Pasted lines stay together, so that they mean what they would in a script, but a command stands alone.
    fn line(&mut self, earlier: &str) -> Result<Line> {
        if self.held.is_empty() {
            match self.input.read(earlier)? {
                Line::Text(text) => {
                    let lines = text.split('\n').collect_vec();
                    let runs = lines.chunk_by(|before, after| !is_command(before) && !is_command(after));
                    self.held.extend(runs.map(|run| Line::Text(run.join("\n"))));
                }
                other => return Ok(other),
            }
        }
        Ok(self.held.pop_front().expect("even an empty text has a line"))
    }

    fn gather(&mut self) -> Result<Option<Entry>> {
        let mut text = String::new();
        loop {
            let is_first = text.is_empty();
            match self.line(&text)? {
                Line::Cleared => text.clear(),
                Line::End if is_first => return Ok(None),
                Line::Text(line) if is_first && line.trim().is_empty() => {}
                Line::Text(line) if is_first && is_command(&line) => return Ok(Some(Entry::Command(line))),
                Line::Text(line) if is_first && self.input.is_plea(&line) => {
                    return Ok(Some(Entry::Command(format!(":{}", line.trim()))));
                }
                Line::Text(line) if !ends_entry(&line, &text) => {
                    text.extend([&line, "\n"]);
                    // Asking at every line would take quadratic time over a long list of rows.
                    if (is_first || line.contains([';', '}']))
                        && matches!(lack(&text), Lack::Nothing | Lack::MissedBracket)
                    {
                        break;
                    }
                }
                Line::Text(line) if !is_command(&line) => break,
                ending => {
                    self.held.push_front(ending);
                    break;
                }
            }
        }
        Ok(Some(Entry::Statements(text.trim_end().to_owned())))
    }
}

pub fn is_command(line: &str) -> bool {
    line.trim_start().starts_with(':')
}

/// An empty line or a command stands for the `;`. Within brackets, a line may start with the `:` of a record's field.
fn ends_entry(line: &str, text: &str) -> bool {
    (line.trim().is_empty() || is_command(line))
        && match lack(text) {
            Lack::Quote => false,
            Lack::Bracket => command::is_known(command::split(line).0),
            Lack::Nothing | Lack::Semicolon | Lack::MissedBracket => true,
        }
}
