//! Finds the delimiter, and where the table starts below any title, from a file's first records.

use std::cmp::Reverse;

use itertools::Itertools;

use super::options::Options;
use super::scan::{Broken, Cell, Dialect, Record, Scanner};
use crate::io::ReadError;
use crate::io::cells::header::{self, MOST_TITLE_ROWS, SAMPLE_ROWS};
use crate::io::cells::{Mark, Number, is_missing, is_number_or_date};
use crate::io::text::{Piece, line_ends};
use crate::value::Value;

const DELIMITERS: [u8; 4] = *b",;\t|";

pub struct Layout {
    pub dialect: Dialect,
    /// The offset of the table's first record.
    pub start: usize,
}

/// Whether the first lines of a file have all the records that any delimiter would be judged by.
pub fn is_enough(text: &Piece, options: &Options) -> bool {
    let delimiters = options.delimiter.map_or(DELIMITERS.into(), |given| vec![given]);
    delimiters.into_iter().all(|delimiter| {
        let mut scanner = Scanner::new(text, Dialect { delimiter, quote: options.quote }, after_skipped(text, options));
        // A line of `sep=` may come before the sample, and the first row after it.
        let stop = (0..SAMPLE_ROWS + 2).map(|_| scanner.record()).find(|record| !matches!(record, Ok(Some(_))));
        !matches!(stop, Some(Ok(None) | Err(Broken::Unclosed { .. })))
    })
}

fn after_skipped(text: &str, options: &Options) -> usize {
    let mut starts = std::iter::once(0).chain(line_ends(text.as_bytes()).map(|end| end + 1));
    starts.nth(options.skip.unwrap_or(0)).unwrap_or(text.len())
}

pub fn find(text: &Piece, options: &Options, usual_delimiter: u8) -> Result<Layout, ReadError> {
    let mut start = after_skipped(text, options);
    let mut delimiter = options.delimiter;
    if text[start..].starts_with("```") {
        let error = text.error_at(start, "the table is inside a Markdown code fence");
        return Err(error.hint("remove the first and last lines"));
    }
    // A first line such as `sep=;` tells spreadsheets the delimiter.
    if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = text.as_bytes()[start..]
        && (named.is_ascii_punctuation() || named == b'\t')
    {
        delimiter = delimiter.or(Some(named));
        start += "sep=;\n".len();
    }
    let sample = |delimiter| Sample::new(text, Dialect { delimiter, quote: options.quote }, start);
    let may_have_title = options.skip.is_none() && options.header != Some(false);
    let sample = match delimiter {
        Some(delimiter) => sample(delimiter),
        None => choose(text, DELIMITERS.map(sample).into(), usual_delimiter, may_have_title)?,
    };
    if !may_have_title {
        return Ok(Layout { dialect: sample.dialect, start });
    }
    let header = match (sample.title_lines(), &sample.records[..]) {
        (Some(lines), records) => records[lines].start,
        (None, [first, second, rest @ ..])
            if first.end < second.start && second.heads(rest) && options.header.is_none() =>
        {
            return Err(title_or_header(text, first, second, "`with {header: true}`"));
        }
        (None, _) => start,
    };
    Ok(Layout { dialect: sample.dialect, start: header })
}

/// Picks the delimiter that cuts the most records alike, among those that cut the header.
fn choose<'a>(
    text: &Piece,
    samples: Vec<Sample<'a>>,
    usual: u8,
    may_have_title: bool,
) -> Result<Sample<'a>, ReadError> {
    let (cutting, whole): (Vec<_>, Vec<_>) = samples.into_iter().partition(|sample| {
        sample.records.first().is_some_and(|first| first.cells.len() > 1)
            || may_have_title && sample.title_lines().is_some()
    });
    let mut best = cutting
        .into_iter()
        .max_set_by_key(|sample| (sample.table().is_some(), sample.alike, sample.dialect.delimiter == b'\t'));
    if let [one, other, ..] = &best[..] {
        let [first, second] = [one, other].map(|sample| Value::text(&char::from(sample.dialect.delimiter).to_string()));
        let error = text.error_at(one.records[0].start, format!("the delimiter could be {first} or {second}"));
        return Err(error.hint(format!("say which, as in `with {{delimiter: {second}}}`")));
    }
    let alike = best.first().map_or(0, |sample| sample.alike);
    // A delimiter that cuts no header, yet every record below it, leaves the first line in doubt.
    for sample in whole.iter().filter(|sample| may_have_title && sample.alike > alike.max(1)) {
        if let Some([header, ..]) = sample.table()
            && header.is_names()
        {
            let keep = if sample.dialect.delimiter == b',' { ";" } else { "," };
            let keep = format!("`with {{skip: 0, delimiter: \"{keep}\"}}`");
            return Err(title_or_header(text, &sample.records[0], header, &keep));
        }
    }
    Ok(best.pop().unwrap_or_else(|| one_column(whole, usual)))
}

/// In a file of one column, a comma is a delimiter out of place unless the cells are numbers.
fn one_column(samples: Vec<Sample<'_>>, usual: u8) -> Sample<'_> {
    let is_numbers = |sample: &Sample| {
        let mut cells = sample.records.iter().skip(1).flat_map(|record| &record.cells);
        sample.width == 1 && cells.all(|cell| is_missing(cell.raw) || Number::parse(cell.raw, Mark::Comma).is_some())
    };
    let best = samples.into_iter().max_by_key(|sample| (is_numbers(sample), sample.dialect.delimiter == usual));
    best.expect("no delimiter cuts the header, so each has a sample here")
}

fn title_or_header(text: &Piece, first: &Record, header: &Record, keep: &str) -> ReadError {
    let (title, skip) = (text[first.start..first.end].trim_end(), text.line_at(header.start) - 1);
    header::title_or_header(text.place(first.start), title, skip, keep)
}

impl Record<'_> {
    /// The cells up to the last that has a value.
    fn filled(&self) -> &[Cell<'_>] {
        &self.cells[..self.cells.iter().rposition(|cell| !cell.raw.is_empty()).map_or(0, |last| last + 1)]
    }

    fn is_comment(&self) -> bool {
        self.cells[0].raw.starts_with('#')
    }

    fn is_names(&self) -> bool {
        let mut names = self.filled().iter().map(|cell| cell.raw);
        names.len() > 1 && names.clone().all_unique() && names.all(|name| !is_missing(name) && !is_number_or_date(name))
    }

    /// Whether this is a row of names, one of them above nothing but numbers or dates.
    fn heads(&self, below: &[Record]) -> bool {
        let is_typed =
            |column| header::is_typed(below.iter().filter_map(|row| row.cells.get(column).map(|it: &Cell| it.raw)));
        self.is_names() && (0..self.filled().len()).any(is_typed)
    }
}

/// The first records as one delimiter cuts them.
struct Sample<'a> {
    dialect: Dialect,
    records: Vec<Record<'a>>,
    /// The commonest number of cells above one, or else one.
    width: usize,
    /// How many records have that many cells above one.
    alike: usize,
}

impl<'a> Sample<'a> {
    fn new(text: &'a str, dialect: Dialect, start: usize) -> Self {
        // A fault ends the sample. If the delimiter is the right one, it is met again and reported.
        let records = Scanner::new(text, dialect, start).records().take(SAMPLE_ROWS).collect_vec();
        let widths = records.iter().map(|record| record.cells.len()).filter(|&width| width > 1);
        let commonest = widths.sorted().dedup_with_count().min_by_key(|&counted| Reverse(counted));
        let (alike, width) = commonest.unwrap_or((0, 1));
        Self { dialect, records, width, alike }
    }

    /// The records that are alike, if there are several and no other comes between or after them.
    fn table(&self) -> Option<&[Record<'a>]> {
        let last = &self.records[self.records.len() - self.alike..];
        (last.len() > 1 && last.iter().all(|record| record.cells.len() == self.width)).then_some(last)
    }

    /// How many records above the header are a title. They must not look like rows, and the header must look like one.
    fn title_lines(&self) -> Option<usize> {
        let is_title = |(index, (record, next)): &(usize, (&Record, &Record))| {
            let is_sentence = *index == 0 && record.end < next.start && record.cells.len() < self.width;
            let is_lone_text = matches!(record.filled(), [only] if !is_number_or_date(only.raw));
            is_lone_text || is_sentence || record.is_comment() && record.cells.len() != self.width
        };
        let lines = self.records.iter().tuple_windows().enumerate().take_while(is_title).count();
        let (title @ [.., last], [header, below @ ..]) = self.records.split_at(lines) else {
            return None;
        };
        let is_comments = title.iter().all(Record::is_comment);
        let is_set_apart = is_comments || lines == 1 && last.end < header.start && !below.is_empty();
        let is_header = header.cells.len() == self.width && (is_set_apart && header.is_names() || header.heads(below));
        (is_header && (is_comments || lines <= MOST_TITLE_ROWS)).then_some(lines)
    }
}
