use std::fs;
use std::time::Duration;

use arrow::buffer::BooleanBuffer;
use itertools::Itertools;
use tempfile::TempDir;

use super::{SETUP, Setup};
use crate::io::tests::{Fixture, rows};
use crate::value::{Type, Value};

const ROWS: u64 = 1000;

/// A file of many parts, and a cache for it.
fn large(last_line: &str) -> (Fixture, TempDir) {
    let cache = TempDir::new().unwrap();
    SETUP.set(Setup { part_bytes: 1000, kept_bytes: 1 << 20, cache: Some(cache.path().join("schemas")) });
    let fixture = Fixture::new("t.csv", "");
    write(&fixture, last_line);
    (fixture, cache)
}

/// Waits until the file is old enough for its timestamps to tell it from a later version.
fn write(fixture: &Fixture, last_line: &str) {
    let rows = (0..ROWS).map(|row| format!("{row},03/04/2024,secret\n")).join("");
    fs::write(fixture.path(), format!("id,day,note\n{rows}{last_line}")).unwrap();
    std::thread::sleep(Duration::from_millis(50));
}

/// The types once one column is settled, and how many rows that took reading.
fn settle(fixture: &Fixture, column: usize) -> (Type, u64) {
    fixture.control.begin(String::new());
    let table = fixture.open_unsettled().unwrap().settle(&[column], &fixture.control).unwrap().unwrap();
    (table.columns()[column].1.clone(), fixture.control.progress().1)
}

#[test]
fn only_the_columns_asked_for_are_typed() {
    let (fixture, _cache) = large("0.5,01/01/2024,x");
    let guessed = fixture.open_unsettled().unwrap();
    assert_eq!((&guessed.columns()[0].1, fixture.control.progress().1), (&Type::Int, 0));
    let table = guessed.settle(&[0], &fixture.control).unwrap().unwrap();
    assert_eq!((&table.columns()[0].1, table.is_settled()), (&Type::Decimal(1), false));
    assert!(table.settle(&[0], &fixture.control).unwrap().is_none());
    assert!(table.settle(&[1], &fixture.control).unwrap_err().message.contains("day or the month"));
    assert_eq!(settle(&large("0,13/04/2024,x").0, 1).0, Type::Date, "the last row ends the doubt");
}

#[test]
#[should_panic(expected = "its type is a guess")]
fn a_guess_is_never_read() {
    let (fixture, _cache) = large("");
    let table = fixture.open_unsettled().unwrap().settle(&[0], &fixture.control).unwrap().unwrap();
    rows(&*table, 0, &[2], None).ok();
}

#[test]
fn a_row_of_totals_is_found_whichever_column_is_asked_for() {
    let (fixture, _cache) = large("Total,,");
    let error = fixture.open_unsettled().unwrap().settle(&[], &fixture.control).unwrap_err();
    assert!(error.message.starts_with("t.csv, line 1002: \"Total\""), "{error}");
}

#[test]
fn each_part_has_its_bounds() {
    let (fixture, _cache) = large("");
    let table = fixture.open_unsettled().unwrap().settle(&[0], &fixture.control).unwrap().unwrap();
    for (part, range) in table.parts().iter().enumerate() {
        assert_eq!(table.bounds(part, 0), Some((Value::Int(range.start as i64), Value::Int(range.end as i64 - 1))));
        let last: BooleanBuffer = range.clone().map(|row| row + 1 == range.end).collect();
        assert_eq!(rows(&*table, part, &[0], Some(&last)).unwrap(), [(range.end - 1).to_string()]);
    }
}

#[test]
fn an_unchanged_file_is_not_surveyed_again() {
    let (fixture, _cache) = large("10,,");
    assert_eq!([0, 0, 2, 2].map(|column| settle(&fixture, column).1), [ROWS + 1, 0, ROWS + 1, 0]);
    write(&fixture, ".5,,");
    assert_eq!(settle(&fixture, 0), (Type::Decimal(1), ROWS + 1));
    assert_eq!(settle(&fixture.declare("id", Type::Float), 0), (Type::Float, ROWS + 1));
}

#[test]
fn the_cache_holds_no_cells_and_may_be_damaged_or_blocked() {
    let (fixture, cache) = large("1,13/04/2024,x\nsecret\n");
    let fixture = fixture.with_text("onError", "reject");
    let shown = fixture.try_show().unwrap();
    let entry = fs::read_dir(cache.path().join("schemas")).unwrap().exactly_one().ok().unwrap().unwrap().path();
    let content = fs::read_to_string(&entry).unwrap();
    assert!(!content.contains("secret"));
    #[cfg(unix)]
    for path in [&*entry, entry.parent().unwrap()] {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0);
    }
    fixture.gives(&shown);
    assert_eq!(
        fixture.open().unwrap().rejects().iter().map(|it| (it.place.number(), &*it.text)).collect_vec(),
        [(1003, "secret")]
    );

    fs::write(&entry, content.replace("\"rows\":", "\"rows\":1")).unwrap();
    fixture.gives(&shown);
    fs::remove_dir_all(cache.path().join("schemas")).unwrap();
    fs::write(cache.path().join("schemas"), "").unwrap();
    fixture.gives(&shown);
}
