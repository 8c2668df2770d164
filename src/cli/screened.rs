//! Keeps a terminal from obeying what CSV, JSON or an explanation holds. A file or a pipe gets them as they are.

use std::io::{self, IsTerminal, Write};

use iql::Answer;
use iql::output::is_unsafe;

use super::Format;

pub struct Screened<W> {
    out: W,
    format: Format,
    /// On a terminal, the line so far, which may end within a character.
    line: Option<Vec<u8>>,
}

impl<W: Write> Screened<W> {
    pub fn new(out: W, format: Format, answer: &Answer) -> Self {
        // A table escapes its own cells, and has colours that are to be obeyed.
        let is_table = format == Format::Table && !matches!(answer, Answer::Explanation(_));
        Self { out, format, line: (!is_table && io::stdout().is_terminal()).then(Vec::new) }
    }
}

impl<W: Write> Write for Screened<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(line) = &mut self.line else { return self.out.write(bytes) };
        let (ended, rest) = bytes.split_at(memchr::memrchr(b'\n', bytes).map_or(0, |newline| newline + 1));
        if !ended.is_empty() {
            line.extend(ended);
            let lines = std::mem::take(line);
            self.out.write_all(harmless(&String::from_utf8_lossy(&lines), self.format).as_bytes())?;
        }
        line.extend(rest);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn harmless(lines: &str, format: Format) -> String {
    let mut shown = String::with_capacity(lines.len());
    for (at, character) in lines.char_indices() {
        let is_layout = matches!(character, '\n' | '\t') || lines[at..].starts_with("\r\n");
        match format {
            _ if is_layout || !is_unsafe(character) => shown.push(character),
            Format::Json => shown += &format!("\\u{:04x}", u32::from(character)),
            _ => shown.extend(character.escape_default()),
        }
    }
    shown
}
