//! What each format's files hold, to the byte or through another reader.

use std::io::Cursor;

use calamine::{Data, Reader, Xlsx};
use itertools::Itertools;
use parquet::basic::Type as Physical;
use parquet::file::metadata::ParquetMetaDataReader;

use super::numbers;
use crate::cli::{Folder, Ran, done};

const ROW: &str = r#"[{n: -5, d: 0.50, f: 1.5e0, t: "é;", day: date "2024-01-31"}]"#;

/// The file's bytes, and what the run said.
fn exported(value: &str, name: &str, options: &str) -> (Vec<u8>, String) {
    let folder = Folder::with(&[]);
    let Ran { status, out, err } = folder.run(&format!("export {value} to {name:?} with {{{options}}}"));
    assert_eq!((status, &*out), (0, ""), "{err}");
    (folder.bytes(name), err)
}

fn text(value: &str, name: &str, options: &str) -> String {
    String::from_utf8(exported(value, name, options).0).unwrap()
}

fn refusal(statements: &str) -> String {
    Folder::with(&[]).run(statements).errors().concat().replace("[export] Error: ", "")
}

#[test]
fn csv_follows_its_options() {
    assert_eq!(text(ROW, "a.csv", ""), "n,d,f,t,day\r\n-5,0.50,1.5,\"é;\",2024-01-31\r\n");
    assert_eq!(text(ROW, "a.tsv", r#"header: false, newline: "\n""#), "-5\t0.50\t1.5\t\"é;\"\t2024-01-31\n");
    let european = "\u{feff}n;d;f;t;day\r\n-5;0,50;1,5;\"é;\";2024-01-31\r\n";
    assert_eq!(text(ROW, "a.csv", r#"decimal: ",", bom: true"#), european);
    assert_eq!(text("[(1, 2.5)]", "a.csv", r#"decimal: ",", delimiter: ",""#), "1,2\r\n1,\"2,5\"\r\n");
    assert_eq!(text("[(-1, 2)]", "a.dat", r#"format: "csv", delimiter: "-""#), "1-2\r\n\"-1\"-2\r\n");
    assert_eq!(exported(r#""é""#, "a.csv", r#"encoding: "latin1", header: false"#).0, b"\xe9\r\n");
    assert_eq!(exported(r#""é""#, "a.csv", r#"encoding: "utf-16le", header: false"#).0, b"\xff\xfe\xe9\0\r\0\n\0");
}

#[test]
fn csv_keeps_rows_of_nulls_and_refuses_twin_headings() {
    assert_eq!(text("[(null, null)]", "a.csv", ""), "1,2\r\n\"\",\r\n");
    assert_eq!(refusal(r#"export {`a.b`: 1, a: {b: 2}} to "a.csv""#), "a.csv: two columns would be headed `a.b`");
}

#[test]
fn csv_defuses_formulas_unless_told_not_to() {
    let row = r#"{`@h`: "=1+1", a: "-5", b: -5, c: "-5+cmd", d: "x;=1"}"#;
    let (bytes, note) = exported(row, "a.csv", "");
    assert_eq!(bytes, b"'@h,a,b,c,d\r\n'=1+1,-5,-5,'-5+cmd,\"x;=1\"\r\n");
    assert!(
        note.starts_with("Note: a.csv: 3 cells that a spreadsheet would run as a formula got a leading '"),
        "{note}"
    );
    let kept = (b"@h,a,b,c,d\r\n=1+1,-5,-5,-5+cmd,\"x;=1\"\r\n".to_vec(), String::new());
    assert_eq!(exported(row, "a.csv", r#"formulas: "keep""#), kept);
}

#[test]
fn json_has_an_object_for_each_row() {
    assert_eq!(text(ROW, "a.jsonl", ""), "{\"n\":-5,\"d\":0.50,\"f\":1.5,\"t\":\"é;\",\"day\":\"2024-01-31\"}\n");
    assert_eq!(text("[2, 1]", "a.json", ""), "[\n{\"value\":1},\n{\"value\":2}\n]\n");
    assert_eq!(text("[(1, [(3, {}), null])]", "a.jsonl", ""), "{\"1\":1,\"2\":[{\"1\":3,\"2\":{}},null]}\n");
    assert_eq!([text("[]", "a.json", ""), text("[]", "a.jsonl", "")], ["[]\n", ""]);
}

#[test]
fn only_json_refuses_floats_that_are_not_finite() {
    let folder = Folder::with(&[("f.csv", "x\n1e0\n-inf\nNaN\n")]);
    let ran = folder.run(r#"source f from "f.csv"; export sort f to "a.csv"; export sort f to "a.json""#);
    assert_eq!(ran.errors(), ["[export] Error: a.json: JSON cannot hold the float -inf in row 1"]);
    assert_eq!(folder.text("a.csv"), "x\r\n-inf\r\n1.0\r\nNaN\r\n");
}

#[test]
fn parquet_has_narrow_decimals_and_statistics() {
    let (bytes, _) = exported("[(9999999.99, -10000000.00, 0.0000000000000000001)]", "a.parquet", "");
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(bytes)).unwrap();
    let columns = footer.row_group(0).columns();
    let stored = columns.iter().map(|column| column.column_type()).collect_vec();
    assert_eq!(stored, [Physical::INT32, Physical::INT64, Physical::FIXED_LEN_BYTE_ARRAY]);
    assert_eq!(columns[0].statistics().unwrap().max_bytes_opt().unwrap(), 999_999_999i32.to_le_bytes());
    let error = "a.parquet: Parquet cannot tell a row that is null from a row of nulls";
    assert_eq!(refusal(r#"export [{a: 1}, null] to "a.parquet""#), error);
}

#[test]
fn a_workbook_has_typed_cells_and_text_where_excel_would_change_a_value() {
    let rows = r#"{first: [{t: "=1+1", n: 999999999999999, id: 1234567890123456789, old: date "1899-12-31",
        day: date "2024-01-31", yes: true}], second: [2.50]}"#;
    let (bytes, notes) = exported(rows, "a.xlsx", "");
    assert_eq!(bytes, exported(rows, "a.xlsx", "").0);
    let mut workbook = Xlsx::new(Cursor::new(bytes)).unwrap();
    assert_eq!(workbook.sheet_names(), ["first", "second"]);
    let (first, text) = (workbook.worksheet_range("first").unwrap(), |text: &str| Data::String(text.into()));
    assert_eq!(first[0], ["t", "n", "id", "old", "day", "yes"].map(text));
    let row = [text("=1+1"), Data::Float(999_999_999_999_999.0), text("1234567890123456789"), text("1899-12-31")];
    assert_eq!(first[1][..4], row);
    assert!(matches!(&first[1][4..], [Data::DateTime(day), Data::Bool(true)] if day.as_f64() == 45_322.0));
    assert!(workbook.worksheet_formula("first").unwrap().is_empty());
    let expected = "Note: a.xlsx: column `id` is written as text, since Excel would change 1234567890123456789\n\
        Note: a.xlsx: column `old` is written as text, since Excel would change 1899-12-31\n";
    assert_eq!(notes, expected);
}

#[test]
fn a_workbook_refuses_what_is_past_its_limits() {
    let error = "a.xlsx: a worksheet holds 1048575 rows, not 1048576";
    assert_eq!(refusal(&format!(r#"{} export numbers to "a.xlsx""#, numbers(1024))), error);
    let long = |length| format!(r#"export [{{t: "{}"}}] to "a.xlsx" with {{sheet: "Long"}}"#, "x".repeat(length));
    assert_eq!(Folder::with(&[]).run(&long(32_767)), done(""));
    assert_eq!(refusal(&long(32_768)), "a.xlsx: a cell holds 32767 characters, and column `t` has more in row 2");
}
