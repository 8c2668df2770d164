//! Gathers lines into entries.

use iql::{Session, is_unfinished};

use super::input::{Input, Line};
use crate::cli::Result;

pub enum Entry {
    Statements(String),
    /// A line that starts with `:`.
    Command(String),
}

pub struct Reader {
    input: Input,
    /// The line that ended the last entry without being part of it.
    held: Option<Line>,
}

impl Reader {
    pub fn new(input: Input) -> Self {
        Self { input, held: None }
    }

    pub fn next(&mut self, session: &Session) -> Result<Option<Entry>> {
        self.input.offer(session.names());
        let entry = self.gather()?;
        if let Some(Entry::Statements(text) | Entry::Command(text)) = &entry {
            self.input.remember(text.trim_end());
        }
        Ok(entry)
    }

    fn gather(&mut self) -> Result<Option<Entry>> {
        let mut text = String::new();
        loop {
            let is_first = text.is_empty();
            let prompt = if is_first { "iql> " } else { "...> " };
            match self.held.take().map_or_else(|| self.input.read(prompt), Ok)? {
                Line::Cleared => text.clear(),
                Line::End if is_first => return Ok(None),
                Line::Text(line) if is_first && line.trim().is_empty() => {}
                Line::Text(line) if is_first && is_command(&line) => return Ok(Some(Entry::Command(line))),
                Line::Text(line) if !ends_entry(&line, &text) => {
                    text.extend([&line, "\n"]);
                    // Asking at every line would take quadratic time over a long list of rows.
                    if (is_first || line.contains([';', '}'])) && !is_unfinished(&text) {
                        break;
                    }
                }
                ending => {
                    self.held = Some(ending).filter(|line| !matches!(line, Line::Text(line) if !is_command(line)));
                    break;
                }
            }
        }
        Ok(Some(Entry::Statements(text.trim_end().to_owned())))
    }
}

fn is_command(line: &str) -> bool {
    line.trim_start().starts_with(':')
}

/// An empty line or a command stands for the `;`, if that is all that the text lacks.
fn ends_entry(line: &str, text: &str) -> bool {
    (line.trim().is_empty() || is_command(line)) && !is_unfinished(&format!("{text};"))
}
