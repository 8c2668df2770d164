//! What the standard streams lead to.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use super::{Result, Stop};

/// The width of standard output, if it is a terminal.
pub fn width() -> Option<usize> {
    io::stdout().is_terminal().then(|| columns(terminal_size::terminal_size_of(io::stdout())))
}

pub fn stderr_width() -> usize {
    columns(terminal_size::terminal_size_of(io::stderr()))
}

fn columns(size: Option<(terminal_size::Width, terminal_size::Height)>) -> usize {
    size.map_or(80, |(width, _)| width.0.into())
}

/// Whether the stream is a terminal that understands escape sequences.
pub fn is_capable(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    is_capable(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// A file's name, which may hold any character, as harmless text.
pub fn shown(path: &Path) -> String {
    iql::output::escaped(&path.to_string_lossy())
}

/// A line on standard output.
pub fn say(line: &str) -> Result {
    writeln!(io::stdout(), "{line}").map_err(Stop::of_output)
}

pub fn put(bytes: &[u8]) -> Result {
    io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()).map_err(Stop::of_output)
}

/// A line on standard error. If that fails, there is nowhere left to say so.
pub fn tell(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn tell_notes(control: &iql::Control) {
    control.take_notes().iter().for_each(|note| tell_note(note));
}

pub fn tell_note(note: &str) {
    tell(&format!("Note: {}", iql::output::escaped(note)));
}
