//! The lines round a source's row, as its file has them.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_8};
use serde_json::{Value, json};

use crate::control::Control;
use crate::output::escaped;
use crate::session::explore::{Problem, Text};

/// How many lines are shown on each side, and how many bytes of each.
const AROUND: u64 = 2;
const LONGEST: usize = 400;

/// The file's first line, which may be its header, and those round the wanted one, each after its number.
pub fn around(text: Text, wanted: u64, control: &Control) -> Result<Value, Problem> {
    let lines = match text {
        Text::Script(text) => read(Cursor::new(text), UTF_8, wanted, control),
        Text::File(input, encoding) => read(input.reader(0), encoding, wanted, control),
    };
    lines.map_err(|error| Problem::new(format!("cannot read the lines: {error}")))
}

fn read(file: impl Read, encoding: &'static Encoding, wanted: u64, control: &Control) -> io::Result<Value> {
    let mut file = BufReader::with_capacity(1 << 20, file);
    let (encoding, mark) = Encoding::for_bom(file.fill_buf()?).unwrap_or((encoding, 0));
    file.consume(mark);
    let mut decoder = (!encoding.is_ascii_compatible()).then(|| encoding.new_decoder_without_bom_handling());
    let (mut lines, mut decoded) =
        (Lines { wanted, number: 1, is_after_return: false, found: Vec::new() }, String::new());
    while lines.number <= wanted.saturating_add(AROUND) && !control.is_cancelled() {
        let bytes @ [_, ..] = file.fill_buf()? else { break };
        let length = bytes.len();
        match &mut decoder {
            Some(decoder) => {
                decoded.clear();
                decoded.reserve(decoder.max_utf8_buffer_length(length).unwrap_or_default());
                let _ = decoder.decode_to_string(bytes, &mut decoded, false);
                lines.take(decoded.as_bytes());
            }
            None => lines.take(bytes),
        }
        file.consume(length);
    }
    let encoding = if decoder.is_some() { UTF_8 } else { encoding };
    let shown = |(number, bytes): &(u64, Vec<u8>)| {
        let text = encoding.decode_without_bom_handling(&bytes[..bytes.len().min(LONGEST)]).0;
        let text = text.split('\t').map(escaped).collect::<Vec<_>>().join("\t");
        json!([number, text + if bytes.len() > LONGEST { "…" } else { "" }])
    };
    Ok(lines.found.iter().map(shown).collect())
}

/// Counts lines that end in LF, CRLF or CR, as the readers of sources do, and keeps the starts of some.
struct Lines {
    wanted: u64,
    number: u64,
    is_after_return: bool,
    found: Vec<(u64, Vec<u8>)>,
}

impl Lines {
    fn take(&mut self, bytes: &[u8]) {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            if !(self.is_after_return && end == start && bytes[end] == b'\n') {
                self.keep(&bytes[start..end]);
                self.number += 1;
            }
            (start, self.is_after_return) = (end + 1, bytes[end] == b'\r');
        }
        if start < bytes.len() {
            self.keep(&bytes[start..]);
            self.is_after_return = false;
        }
    }

    fn keep(&mut self, piece: &[u8]) {
        if self.number > 1 && self.number.abs_diff(self.wanted) > AROUND {
            return;
        }
        if self.found.last().is_none_or(|(number, _)| *number < self.number) {
            self.found.push((self.number, Vec::new()));
        }
        if let Some((_, line)) = self.found.last_mut() {
            line.extend(piece.iter().take(LONGEST + 1 - line.len()));
        }
    }
}
