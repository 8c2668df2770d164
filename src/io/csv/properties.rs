//! Seeded files, read in parts of any size and by a naive reader.

use fastrand::Rng;
use itertools::Itertools;

use crate::io::tests::Fixture;
use crate::io::text::{SETUP, Setup};
use crate::value::{Type, Value};

fn cut_into(part_bytes: usize, kept_bytes: usize) {
    SETUP.set(Setup { part_bytes, kept_bytes, cache: None });
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// One record from `start`, a character at a time: its cells and its end, or the offset of the quote that breaks it.
fn naive_record(text: &[u8], start: usize, delimiter: u8, quote: u8) -> Result<(Vec<Vec<u8>>, usize), usize> {
    let is_padding = |at: usize| text.get(at).is_some_and(|byte| b" \t".contains(byte) && *byte != delimiter);
    let is_end = |at: usize| text.get(at).is_none_or(|byte| [b'\r', b'\n', delimiter].contains(byte));
    let (mut cells, mut at) = (Vec::new(), start);
    loop {
        let mut cell = Vec::new();
        let first = (at..).find(|at| !is_padding(*at)).unwrap();
        if text.get(first) == Some(&quote) {
            at = first + 1;
            while *text.get(at).ok_or(first)? != quote || text.get(at + 1) == Some(&quote) {
                cell.push(text[at]);
                at += if text[at] == quote { 2 } else { 1 };
            }
            at = (at + 1..).find(|at| !is_padding(*at)).filter(|at| is_end(*at)).ok_or(first)?;
        } else {
            at = (first..).find(|at| is_end(*at)).unwrap();
            cell.extend(&text[first..(first..at).rfind(|at| !is_padding(*at)).map_or(first, |last| last + 1)]);
        }
        cells.push(cell);
        if text.get(at) != Some(&delimiter) {
            return Ok((cells, at));
        }
        at += 1;
    }
}

/// The line and cells of each row, and the line and text of each reject.
type Read = (Vec<(u64, String)>, Vec<(u64, String)>);

fn naive(text: &[u8], width: usize, delimiter: u8, quote: u8) -> Read {
    let (mut rows, mut rejects, mut start) = (Vec::new(), Vec::new(), 0);
    while start < text.len() {
        let line =
            1 + (0..start).filter(|&at| text[at] == b'\n' || text[at] == b'\r' && text[at + 1] != b'\n').count() as u64;
        let (cells, end) = naive_record(text, start, delimiter, quote).unwrap_or_else(|quote| {
            (Vec::new(), (quote..text.len()).find(|&at| b"\r\n".contains(&text[at])).unwrap_or(text.len()))
        });
        let record = &text[start..end];
        if record.iter().all(|byte| [b' ', b'\t', delimiter].contains(byte)) {
        } else if cells.len() == width && str::from_utf8(record).is_ok() {
            let mut cells = cells.iter().map(|cell| if cell.is_empty() { "-" } else { str::from_utf8(cell).unwrap() });
            rows.push((line, cells.join("|")));
        } else {
            rejects.push((line, String::from_utf8_lossy(record).into()));
        }
        start = end + 1;
    }
    (rows.split_off(1), rejects)
}

fn read(fixture: &Fixture) -> Read {
    let table = fixture.open().unwrap();
    let columns = (0..table.columns().len()).collect_vec();
    let rows = (0..table.parts().len()).flat_map(|part| crate::io::tests::rows(&*table, part, &columns, None).unwrap());
    let places = table.places(&(0..table.parts().last().unwrap().end).collect_vec()).unwrap();
    let rejects = table.rejects().iter().map(|reject| (reject.place.number(), reject.text.clone()));
    (places.iter().map(|place| place.number()).zip_eq(rows).collect(), rejects.collect())
}

#[test]
fn parts_and_the_fast_scanner_agree_with_a_naive_reader() {
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let (delimiter, quote) = (pick(random, &[",", ";", "\t", "|", " "]), pick(random, &["\"", "'"]));
        let (width, mess) = (random.usize(1..5), [0, 1, 10][random.usize(..3)]);
        let names = (0..width).map(|column| format!("c{column}")).collect_vec();
        // The first rows settle how wide a row is.
        let mut text = format!("{}\n", names.join(delimiter)).repeat(66).into_bytes();
        for _ in 0..random.usize(..80) {
            for column in 0..width {
                let inside = ["a", "é", "12", "long enough to fill a lane", " ", "\n", "\r\n", "\r", delimiter, quote];
                let is_quoted = random.bool();
                let inside = &inside[..if is_quoted { inside.len() } else { 4 }];
                let cell: String = (0..random.usize(..6)).map(|_| pick(random, inside)).collect();
                let cell =
                    if is_quoted { format!("{quote}{}{quote}", cell.replace(quote, &quote.repeat(2))) } else { cell };
                let end =
                    if column + 1 < width { delimiter } else { pick(random, &["\n", "\n", "\r\n", "\r", "\n\n"]) };
                for piece in [&cell, end] {
                    if random.usize(..100) < mess {
                        text.push(
                            random
                                .choice([b' ', b'\t', b'\n', 0xE9, delimiter.as_bytes()[0], quote.as_bytes()[0]])
                                .unwrap(),
                        );
                    }
                    text.extend(piece.bytes());
                }
            }
        }
        text.truncate(text.len() - random.usize(..2));
        let expected = naive(&text, width, delimiter.as_bytes()[0], quote.as_bytes()[0]);
        let fixture = Fixture::new("t.csv", &text).with_text("delimiter", delimiter).with_text("quote", quote);
        let fixture = names.iter().fold(fixture.with("skip", Value::Int(0)), |it, name| it.declare(name, Type::Text));
        cut_into([8, 64, 300, 2000, 1 << 20][random.usize(..5)], random.usize(..4000));
        match expected.1.first() {
            None => assert_eq!(read(&fixture), expected, "seed {seed}"),
            Some((line, text)) if !text.contains(['\r', '\n']) => fixture.fails(&[&format!("line {line}:"), "onError"]),
            Some(_) => fixture.fails(&["onError"]),
        }
        assert_eq!(read(&fixture.with_text("onError", "reject")), expected, "seed {seed}");
    }
}

#[test]
fn a_guess_from_the_first_rows_changes_no_type_value_or_error() {
    let kinds: [&[&str]; 9] = [
        &["1", "-20", "0", "123456789012345678"],
        &["1.5", "-0.25", "12.50", "7"],
        &["1.234", "12.500"],
        &["1,234", "12,500"],
        &["1,5", "0,25", "1.000,5"],
        &["2024-01-31", "1999-12-01"],
        &["03/04/2024", "01/01/2024"],
        &["true", "FALSE"],
        &[""],
    ];
    let odd = ["", "NA", "x", "007", "1e3", "0.125", "9223372036854775808", "13/04/2024", "2024-01-31 10:00", "Total"];
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let columns = [(); 3].map(|()| kinds[random.usize(..kinds.len())]);
        let mut cell = |usual: &[&str]| {
            let choices = if random.usize(..60) == 0 { &odd[..] } else { usual };
            format!("\"{}\"", pick(random, choices))
        };
        let rows = (0..40).map(|_| columns.map(&mut cell).join(",")).join("\n");
        let fixture = Fixture::new("t.csv", format!("a,b,c\n{rows}"));
        let show = || fixture.try_show().map_err(|error| (error.message, error.hint));
        cut_into(1 << 20, 0);
        let whole = show();
        cut_into(random.usize(16..200), random.usize(..2000));
        assert_eq!(show(), whole, "seed {seed}");

        // One column alone is what it is among all.
        let (Ok(whole), column) = (whole, random.usize(..3)) else { continue };
        let table = fixture.open_unsettled().unwrap();
        let table = table.settle(&[column], &fixture.control).unwrap().unwrap_or(table);
        let (name, ty) = &table.columns()[column];
        assert_eq!(Some(&*format!("{name}:{ty:?}")), whole.split([' ', '\n']).nth(column), "seed {seed}");
    }
}
