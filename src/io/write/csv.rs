//! Delimited text, as RFC 4180 has it unless the options differ.

use std::io::Write;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use itertools::Itertools;

use super::data::compress;
use super::{Cell, Cells, Column, Data, Result, refusal};
use crate::io::format::Compression;
use crate::io::{ReadError, Request, excerpt};
use crate::text::counted;
use crate::value::{Decimal, Value};

/// Readers that find the delimiter by themselves might cut at any of these.
const USUAL_DELIMITERS: &[u8] = b",;\t|";

#[derive(Clone)]
pub struct Csv {
    pub(super) delimiter: u8,
    pub(super) quote: Option<u8>,
    pub(super) decimal_mark: u8,
    pub(super) newline: &'static str,
    pub(super) encoding: &'static Encoding,
    pub(super) has_bom: bool,
    /// How many lines come before the table.
    pub(super) skip: usize,
    pub(super) has_header: bool,
    pub(super) keeps_formulas: bool,
    /// Whether it stands in for a source's own file, and so has floats that read back as floats.
    pub(super) is_replica: bool,
}

impl Default for Csv {
    fn default() -> Self {
        Self {
            delimiter: b',',
            quote: Some(b'"'),
            decimal_mark: b'.',
            newline: "\r\n",
            encoding: UTF_8,
            has_bom: false,
            skip: 0,
            has_header: true,
            keeps_formulas: false,
            is_replica: false,
        }
    }
}

impl Csv {
    pub(super) const OPTIONS: &[&str] = &["delimiter", "decimal", "header", "formulas", "encoding", "bom", "newline"];

    /// `usual_delimiter` is the one that the file's extension promises.
    pub(super) fn of(request: &Request, usual_delimiter: u8) -> Result<Self, ReadError> {
        let choice = |name, choices: [&'static str; 2]| {
            let expected = choices.map(Value::text).iter().join(" or ");
            let chosen = request.text_option(name, &expected, |text| choices.into_iter().find(|it| *it == text))?;
            Ok::<_, ReadError>(chosen.unwrap_or(choices[0]))
        };
        let delimiter = request.text_option("delimiter", r#"one ASCII character, such as ";" or "\t""#, |text| {
            text.bytes().exactly_one().ok().filter(|byte| !b"\r\n\"".contains(byte))
        })?;
        let (decimal_mark, encoding) =
            (choice("decimal", [".", ","])?.as_bytes()[0], request.encoding()?.unwrap_or(UTF_8));
        let is_wide = [UTF_16LE, UTF_16BE].contains(&encoding);
        let has_bom = request.flag("bom")?.unwrap_or(is_wide);
        if has_bom && !is_wide && encoding != UTF_8 {
            return Err(request.error(format!("{} has no byte-order mark", encoding.name())));
        }
        Ok(Self {
            delimiter: delimiter.unwrap_or(if usual_delimiter == decimal_mark { b';' } else { usual_delimiter }),
            decimal_mark,
            newline: choice("newline", ["\r\n", "\n"])?,
            encoding,
            has_bom,
            has_header: request.flag("header")?.unwrap_or(true),
            keeps_formulas: choice("formulas", ["escape", "keep"])? == "keep",
            ..Self::default()
        })
    }

    /// Gives the number of cells that a spreadsheet would run as they came.
    pub fn write(&self, out: &mut dyn Write, data: &Data, compression: Option<Compression>) -> Result<usize> {
        let (columns, mut head) = (Column::flat(&data.ty, "CSV")?, Lines::new(self));
        head.bytes.extend("\u{feff}".bytes().filter(|_| self.has_bom));
        head.bytes.extend(format!("#{}", self.newline).repeat(self.skip).bytes());
        if self.has_header {
            head.row(columns.iter().map(|column| Cell::Text(&column.heading)));
        }
        out.write_all(&compress(self.encode(head.bytes)?, compression)?)?;
        let formulas = data.write_text(out, compression, |piece| {
            let (mut lines, arrays) = (Lines::new(self), piece.arrays()?);
            lines.bytes.reserve(arrays.iter().map(|rows| rows.len() * columns.len() * 12).sum());
            for rows in &arrays {
                let columns = columns.iter().map(|column| Cells::new(column.array(rows))).collect_vec();
                (0..rows.len()).for_each(|row| lines.row(columns.iter().map(|cells| cells.get(row))));
            }
            Ok((self.encode(lines.bytes)?, lines.formulas))
        })?;
        Ok(head.formulas + formulas)
    }

    /// What to say of the cells that a spreadsheet would run.
    pub(super) fn remark(&self, formulas: usize) -> Option<String> {
        let cells = counted(formulas, "cell");
        let remark = match (self.keeps_formulas, self.is_replica) {
            (false, _) => r#"got a leading '; `with {formulas: "keep"}` leaves them as they are"#,
            (true, true) => "kept the source's text, so open the file with care",
            (true, false) => return None,
        };
        (formulas > 0).then(|| format!("{cells} that a spreadsheet would run as a formula {remark}"))
    }

    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        if self.encoding == UTF_8 {
            return Ok(bytes);
        }
        let text = String::from_utf8_lossy(&bytes);
        if [UTF_16LE, UTF_16BE].contains(&self.encoding) {
            let unit = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(text.encode_utf16().flat_map(unit).collect());
        }
        // Encoders put something else for a character that they lack.
        let exactly = |text: &str| {
            let encoded = self.encoding.encode(text).0.into_owned();
            (self.encoding.decode_without_bom_handling(&encoded).0 == text).then_some(encoded)
        };
        exactly(&text).ok_or_else(|| {
            let lacking = text.matches(|_| true).find(|character| exactly(character).is_none());
            let (encoding, lacking) = (self.encoding.name(), excerpt(lacking.unwrap_or(&text)));
            refusal(format!("{encoding} cannot hold {lacking}; leave out `encoding` to write UTF-8"))
        })
    }
}

/// Rows as UTF-8 text.
pub struct Lines<'a> {
    csv: &'a Csv,
    /// The bytes that put a cell in quotes.
    is_special: [bool; 256],
    /// Whether numbers and dates need neither quotes nor another decimal mark.
    is_plain: bool,
    pub bytes: Vec<u8>,
    /// How many cells a spreadsheet would run as they came.
    pub formulas: usize,
}

impl<'a> Lines<'a> {
    pub fn new(csv: &'a Csv) -> Self {
        let mut is_special = [false; 256];
        let special = [USUAL_DELIMITERS, b"\r\n", &[csv.delimiter], csv.quote.as_slice()].concat();
        special.into_iter().for_each(|byte| is_special[usize::from(byte)] = true);
        let is_plain = csv.decimal_mark == b'.' && USUAL_DELIMITERS.contains(&csv.delimiter);
        Self { csv, is_special, is_plain, bytes: Vec::new(), formulas: 0 }
    }

    #[inline]
    pub fn row<'c>(&mut self, cells: impl IntoIterator<Item = Cell<'c>>) {
        let (start, mut count) = (self.bytes.len(), 0);
        for cell in cells {
            match cell {
                Cell::Text(text) => self.text(text),
                _ if self.is_plain => cell.spell(self.csv.is_replica, &mut self.bytes),
                _ => self.in_dialect(cell),
            }
            self.bytes.push(self.csv.delimiter);
            count += 1;
        }
        // Readers pass over a line of nothing but delimiters, which would lose the row.
        if self.bytes.len() - start == count {
            self.bytes.splice(start..start, self.csv.quote.into_iter().flat_map(|quote| [quote; 2]));
        }
        self.bytes.pop();
        self.bytes.extend(self.csv.newline.bytes());
    }

    fn in_dialect(&mut self, cell: Cell) {
        let start = self.bytes.len();
        cell.spell(self.csv.is_replica, &mut self.bytes);
        if let Cell::Decimal(_) | Cell::Float(_) = cell {
            self.bytes[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|mark| *mark = self.csv.decimal_mark);
        }
        if let Some(quote) = self.csv.quote.filter(|_| self.bytes[start..].contains(&self.csv.delimiter)) {
            self.bytes.insert(start, quote);
            self.bytes.push(quote);
        }
    }

    #[inline]
    fn text(&mut self, text: &str) {
        let bytes = text.as_bytes();
        let has_special = bytes.iter().fold(false, |found, byte| found | self.is_special[usize::from(*byte)]);
        match (bytes.first(), bytes.last()) {
            (Some(first), Some(last)) if !has_special && first.is_ascii_alphanumeric() && last.is_ascii_graphic() => {
                self.bytes.extend_from_slice(bytes)
            }
            _ => self.awkward_text(text, has_special),
        }
    }

    fn awkward_text(&mut self, text: &str, has_special: bool) {
        let is_formula = match text.as_bytes().first() {
            Some(b'-') => Decimal::parse(text).is_none(),
            first => matches!(first, Some(b'=' | b'+' | b'@' | b'\t' | b'\r')),
        };
        self.formulas += usize::from(is_formula);
        let guard = (is_formula && !self.csv.keeps_formulas).then_some(b'\'');
        // Unquoted, these starts would pass for a comment, a Markdown fence and a byte-order mark.
        let is_quoted = has_special
            || text.is_empty()
            || text.trim().len() < text.len()
            || text.starts_with(['#', '`', '\u{feff}'])
            || guard == Some(self.csv.delimiter);
        let quote = self.csv.quote.filter(|_| is_quoted);
        self.bytes.extend(quote.into_iter().chain(guard));
        let mut written = 0;
        for found in quote.into_iter().flat_map(|quote| memchr::memchr_iter(quote, text.as_bytes())) {
            // The quote ends this stretch and starts the next, and so is doubled.
            self.bytes.extend_from_slice(&text.as_bytes()[written..=found]);
            written = found;
        }
        self.bytes.extend_from_slice(&text.as_bytes()[written..]);
        self.bytes.extend(quote);
    }
}
