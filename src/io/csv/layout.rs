//! Finds the delimiter, and where the table starts below any title, from a file's first records.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::de::IgnoredAny;

use super::options::Options;
use super::scan::{Broken, Dialect, Record, Scanner};
use crate::io::ReadError;
use crate::io::cells::header::{self, SAMPLE_ROWS};
use crate::io::cells::title::{self, Line, Top};
use crate::io::cells::{Mark, Number, is_missing};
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
    if let Some(format) = other_format(text[start..].trim_start()).filter(|_| options.header.is_none()) {
        let error = text.error_at(start, format!("this looks like {}, not delimited text", format.to_uppercase()));
        let hint = format!("use `with {{format: \"{format}\"}}`, or set `header` if it is delimited text");
        return Err(error.hint(hint));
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
    let header = match (sample.top(), &sample.records) {
        (Some(Top::Title(lines)), records) => records[lines].start,
        (Some(Top::Doubt(lines)), records) if options.header.is_none() => {
            return Err(title_or_header(text, &records[0], &records[lines], "`with {header: true}`"));
        }
        _ => start,
    };
    Ok(Layout { dialect: sample.dialect, start: header })
}

/// The `format` of text that starts as XML does, or with a JSON object or array that has its last line to itself.
fn other_format(text: &str) -> Option<&'static str> {
    if !text.starts_with(['{', '[']) {
        return text.starts_with("<?xml").then_some("xml");
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    if let Err(error) = values.next()? {
        return error.is_eof().then_some("json");
    }
    let rest = &text[values.byte_offset()..];
    let is_alone = rest.lines().next().is_none_or(|line| line.trim().is_empty());
    is_alone.then_some(if rest.trim().is_empty() { "json" } else { "jsonl" })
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
            || may_have_title && sample.width > 1 && sample.title_lines() > 0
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
        let mut cells = sample.records.iter().skip(1 + sample.title_lines()).flat_map(|record| &record.cells);
        sample.width == 1 && cells.all(|cell| is_missing(cell.raw) || Number::parse(cell.raw, Mark::Comma).is_some())
    };
    let best = samples.into_iter().max_by_key(|sample| (is_numbers(sample), sample.dialect.delimiter == usual));
    best.expect("no delimiter cuts the header, so each has a sample here")
}

fn title_or_header(text: &Piece, first: &Record, header: &Record, keep: &str) -> ReadError {
    let (title, skip) = (text[first.start..first.end].trim_end(), text.line_at(header.start) - 1);
    header::title_or_header(text.place(first.start), title, skip, keep)
}

/// The records of a table that is so many cells wide.
pub fn lines<'a>(records: &[Record<'a>], width: usize) -> Vec<Line<'a>> {
    let ends = std::iter::once(usize::MAX).chain(records.iter().map(|record| record.end));
    records.iter().zip(ends).map(|(record, end)| record.line(end < record.start, width)).collect()
}

impl<'a> Record<'a> {
    fn line(&self, is_set_apart: bool, width: usize) -> Line<'a> {
        let cells = self.cells.iter().map(|cell| cell.raw).enumerate().filter(|(_, cell)| !cell.is_empty());
        Line { cells: cells.collect(), is_set_apart, is_short: self.cells.len() < width }
    }

    fn is_names(&self) -> bool {
        let line = self.line(false, 0);
        line.cells.len() > 1 && line.is_names()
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

    /// Comments are a title however many they are, if they cannot be rows.
    fn top(&self) -> Option<Top> {
        let lines = lines(&self.records, self.width);
        let is_comment = |(record, line): &(&Record, &Line)| {
            record.cells[0].raw.starts_with('#') && (line.cells.len() == 1 || record.cells.len() != self.width)
        };
        let comments = self.records.iter().zip(&lines).take_while(is_comment).count();
        match self.records.get(comments) {
            Some(header) if comments > 0 && header.cells.len() == self.width && header.is_names() => {
                Some(Top::Title(comments))
            }
            _ => title::find(&lines),
        }
    }

    fn title_lines(&self) -> usize {
        if let Some(Top::Title(lines)) = self.top() { lines } else { 0 }
    }
}
