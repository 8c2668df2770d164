use std::io::{Cursor, Write};

use itertools::Itertools;
use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, Worksheet};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::io::tests::Fixture;
use crate::value::{Type, Value};

/// A line is a row, with `|` between cells. `'` starts text, `@` a date and `~` a number of days that is formatted
/// as one. `=A1>7` is a formula and its value. What reads as a number or a bool is one.
fn fill(sheet: &mut Worksheet, grid: &str) {
    let date = Format::new().set_num_format("yyyy-mm-dd hh:mm");
    for (line, row) in grid.split('\n').zip(0..) {
        for (cell, column) in line.split('|').zip(0..).filter(|(cell, _)| !cell.is_empty()) {
            let written = match (cell.split_at(1), cell.parse::<f64>(), cell.parse::<bool>()) {
                (("'", text), ..) => sheet.write(row, column, text),
                (("@", time), ..) => {
                    sheet.write_with_format(row, column, ExcelDateTime::parse_from_str(time).unwrap(), &date)
                }
                (("~", days), ..) => sheet.write_with_format(row, column, days.parse::<f64>().unwrap(), &date),
                (("=", formula), ..) => {
                    let (formula, value) = formula.split_once('>').unwrap_or((formula, ""));
                    sheet.write(row, column, Formula::new(formula).set_result(value))
                }
                (_, Ok(number), _) => sheet.write(row, column, number),
                (.., Ok(bool)) => sheet.write(row, column, bool),
                _ => sheet.write(row, column, cell),
            };
            written.unwrap();
        }
    }
}

fn saved(build: impl FnOnce(&mut Workbook)) -> Vec<u8> {
    let mut workbook = Workbook::new();
    build(&mut workbook);
    workbook.save_to_buffer().unwrap()
}

fn bytes(grid: &str) -> Vec<u8> {
    saved(|workbook| fill(workbook.add_worksheet(), grid))
}

fn sheet(grid: &str) -> Fixture {
    Fixture::new("t.xlsx", bytes(grid))
}

fn zipped<'a>(parts: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// The workbook as another program would have written it: with some of its XML replaced.
fn edited(grid: &str, from: &str, to: &str) -> Fixture {
    let mut archive = ZipArchive::new(Cursor::new(bytes(grid))).unwrap();
    let parts = (0..archive.len()).map(|index| {
        let part = archive.by_index(index).unwrap();
        (String::from_utf8(part.name_raw().into()).unwrap(), std::io::read_to_string(part).unwrap().replace(from, to))
    });
    Fixture::new("t.xlsx", zipped(parts.collect_vec().iter().map(|(name, text)| (&**name, &**text))))
}

fn ods(rows: &str) -> Fixture {
    let content = format!(
        r#"<office:document-content><table:table table:name="S">{rows}</table:table></office:document-content>"#
    );
    let kind = "application/vnd.oasis.opendocument.spreadsheet";
    Fixture::new("t.ods", zipped([("mimetype", kind), ("META-INF/manifest.xml", "<m/>"), ("content.xml", &content)]))
}

fn places(fixture: &Fixture, rows: &[u64]) -> String {
    fixture.open().unwrap().places(rows).unwrap().iter().join(", ")
}

#[test]
fn numbers_have_the_types_that_text_would_give() {
    sheet("a|b|c\n1|12.5|0.3333333333333333\n-2|0.1|2")
        .gives("a:Int b:Decimal(1) c:Float\n1|12.5|0.3333333333333333\n-2|0.1|2.0");
    sheet("a|b|c\n9007199254740992|1e300|1e18\n1|1|0.1234567890123456")
        .gives("a:Int b:Float c:Float\n9007199254740992|1e300|1e18\n1|1.0|0.1234567890123456");
    sheet("a|b|c|d\n'007|'12| NA |'1234567890123456789\n8|1.5|3|1")
        .gives("a:Text b:Decimal(1) c:Int d:Int\n007|12.0|-|1234567890123456789\n8|1.5|3|1");
    sheet("a|b|c\n'1,5|1.234|x\n2.25|1|1.5").gives("a:Decimal(2) b:Decimal(3) c:Text\n1.50|1.234|x\n2.25|1.000|1.5");
    sheet("a\n'1,234\n1.5").fails(&["cell A2", "decimal"]);
    sheet("a\n'1,234\n1.5").with_text("decimal", ",").gives("a:Decimal(3)\n1.234\n1.500");
    sheet("a|b\n7|1").declare("a", Type::Text).declare("b", Type::Bool).gives("a:Text b:Bool\n7|true");
    sheet("a\n1\n1.5").declare("a", Type::Int).fails(&["sheet Sheet1 cell A3", "1.5", "int", "onError"]);
}

#[test]
fn dates_times_and_bools_are_read_as_they_are_shown() {
    sheet("a|b|c|d\n@2024-01-31|@2024-01-31T10:30:00.25|~0.4375|true\n31.12.2023|@1900-01-01||'FALSE")
        .gives("a:Date b:Timestamp c:Text d:Bool\n2024-01-31|2024-01-31T10:30:00.250|10:30:00|true\n2023-12-31|1900-01-01T00:00:00|-|false");
    edited("a\n~60\n~43830", "<workbookPr ", r#"<workbookPr date1904="1" "#).gives("a:Date\n1904-03-01\n2024-01-01");
    for days in ["60", "-1", "1e300"] {
        sheet(&format!("a\n~{days}")).fails(&["cell A2", "formatted as a date"]);
    }
    let mixed = || sheet("a\n@2024-01-31\n03/04/2024");
    mixed().fails(&["cell A3", "dateFormat"]);
    mixed().with_text("dateFormat", "%d/%m/%Y").gives("a:Date\n2024-01-31\n2024-04-03");
}

#[test]
fn a_sheet_as_people_save_it_gives_the_clean_result() {
    let grids = [
        "id|name\n1|Ann\n2|Bo",
        "\n\n||id|name\n||1|Ann\n\n||2|Bo\n|' ",
        "Staff\nid||name\n1||Ann\n2||Bo",
        "Staff\n@2024-01-31\n\n| id |name \n|'1| Ann\n|'2 |Bo",
    ];
    for grid in grids {
        sheet(grid).gives("id:Int name:Text\n1|Ann\n2|Bo");
    }
    sheet("Made|@2024-01-31\nBy|Ann\n\na|b|c\n1|2|3").gives("a:Int b:Int c:Int\n1|2|3");
    sheet("People\nname|city\nAnn|Oslo").gives("name:Text city:Text\nAnn|Oslo");
    sheet("Sales\n\nland|2023|2024\nNO|1|2").gives("land:Text 2023:Int 2024:Int\nNO|1|2");
    sheet("Counts\n\nn\n1\n2").gives("n:Int\n1\n2");
    sheet("n\n\nNA\n1").gives("n:Int\n-\n1");
    sheet("|a\n0|x").gives("column1:Int a:Text\n0|x");
    sheet("a|b").gives("a:Null b:Null");
    assert_eq!(places(&sheet(grids[1]), &[0, 1]), "t.xlsx sheet Sheet1 row 4, t.xlsx sheet Sheet1 row 6");
}

#[test]
fn doubt_about_the_table_is_an_error_that_an_option_settles() {
    sheet("1|2\n3|4").fails(&["row 1", "header: false"]);
    sheet("1|2\n3|4").with("header", Value::Bool(false)).gives("column1:Int column2:Int\n1|2\n3|4");
    sheet("Sales|EUR\n\na|b\n1|2").fails(&["title or the header", "skip: 2"]);
    sheet("Sales|EUR\n\na|b\n1|2").with("skip", Value::Int(2)).gives("a:Int b:Int\n1|2");
    sheet("a|b\n1|2||check").fails(&["cell D2", "range: \"A:B\""]);
    sheet("a|b\n1|2||check").with_text("range", "A:B").gives("a:Int b:Int\n1|2");
    sheet("a|a\n1|2").fails(&["two columns `a`"]);
    sheet("a|b\n|kg\n1|2\n3|4").fails(&["row 2", "unit"]);
    for last in ["Total:|5", "|=SUM(B2:B3)>5", "\nAll figures in EUR"] {
        let table = || sheet(&format!("a|b\nx|2\ny|3\n{last}"));
        table().fails(&["range: \"A1:B3\"", "onError"]);
        table().with_text("range", "A1:B3").gives("a:Text b:Int\nx|2\ny|3");
        table().with_text("onError", "reject").gives("a:Text b:Int\nx|2\ny|3");
    }
    sheet("a|b\nx|2\nx in all|=SUBTOTAL(9,B2:B2)>2\ny|3").fails(&["row 3", "totals", "remove the row"]);
    sheet("a|b\n1|=SUM(A$2:A2)>1\n2|=SUM(A$2:A3)>3").gives("a:Int b:Int\n1|1\n2|3");
    sheet("a\n1").with_text("range", "C3:A1").fails(&["`range` must be"]);
    sheet("a\n1").with("skip", Value::Int(5)).fails(&["`skip`", "empty"]);
}

#[test]
fn a_header_with_a_blank_cell_is_no_title() {
    let frame = || sheet("|city\nann|Paris\nbob|Rome");
    for frame in [frame(), frame().with("header", Value::Bool(true))] {
        frame.gives("column1:Text city:Text\nann|Paris\nbob|Rome");
    }
    let sparse = || sheet("name\nann\nBob|x\nc|y");
    sparse().fails(&["row 1", "title or the header"]);
    sparse().with("header", Value::Bool(true)).gives("name:Text column2:Text\nann|-\nBob|x\nc|y");
    sheet("Report\nid\n1\n2").gives("id:Int\n1\n2");
    sheet("id|n\n1|2\n2|3\n\nMade by Ann|2024").fails(&["row 5", "note"]);
}

#[test]
fn a_merged_cell_is_in_each_row_that_it_covers() {
    let workbook = saved(|workbook| {
        let (sheet, plain) = (workbook.add_worksheet(), Format::new());
        fill(sheet, "\n\nland|n\n|1\n|2\n|3");
        sheet.merge_range(0, 0, 1, 1, "Sales", &plain).unwrap().merge_range(3, 0, 4, 0, "NO", &plain).unwrap();
    });
    Fixture::new("t.xlsx", workbook).gives("land:Text n:Int\nNO|1\nNO|2\n-|3");
}

#[test]
fn a_formula_gives_its_saved_value_or_an_error() {
    sheet("a|b\n1|=A2+1>2\n2|=T(A3)>x").gives("a:Int b:Text\n1|2\n2|x");
    sheet("a|b\n1|=A2+1").fails(&["cell B2", "without its value"]);
    edited("a|b\n1|=A2+1>2", "<v>2</v>", "<v/>").fails(&["cell B2", "without its value"]);
    edited("a|b\n1|=A2-1>0", r#"fullCalcOnLoad="1""#, "").gives("a:Int b:Int\n1|0");
    let doubtful = sheet("a|b\n1|=A2-1>0\n2|=A3-1>1");
    doubtful.gives("a:Int b:Int\n1|0\n2|1");
    assert!(doubtful.control.take_notes()[0].contains("cell B2"));

    let failed = || sheet("a|b\n1|=1/0>#DIV/0!\n2|3");
    failed().fails(&["cell B2", "column `b`", "#DIV/0!"]);
    failed().declare("b", Type::Text).gives("a:Int b:Text\n1|#DIV/0!\n2|3");
    let sifted = failed().with_text("onError", "reject");
    sifted.gives("a:Int b:Int\n2|3");
    let table = sifted.open().unwrap();
    let [reject] = table.rejects() else { panic!("{:?}", table.rejects()) };
    assert_eq!((reject.place.number(), &*reject.text), (2, "1\t#DIV/0!"));
}

#[test]
fn one_of_several_sheets_must_be_named() {
    let workbook = |second: &str| {
        let workbook = saved(|workbook| {
            fill(workbook.add_worksheet().set_name("Q 1").unwrap(), "a\n1");
            fill(workbook.add_worksheet().set_name("Q2").unwrap(), second);
            fill(workbook.add_worksheet().set_name("Lists").unwrap().set_hidden(true), "a\n3");
        });
        Fixture::new("t.xlsx", workbook)
    };
    assert_eq!(places(&workbook(""), &[0]), "t.xlsx sheet `Q 1` row 2");
    workbook("a\n2").fails(&[r#"data: "Q 1", "Q2" "#, "sheet: "]);
    workbook("a\n2").with_text("sheet", "q2").gives("a:Int\n2");
    workbook("").with("sheet", Value::Int(3)).gives("a:Int\n3");
    workbook("").with_text("sheet", "Q3").fails(&["no sheet \"Q3\"", "\"Lists\""]);
    workbook("").with("sheet", Value::Int(4)).fails(&["no sheet 4"]);
    sheet("").fails(&["empty"]);
}

#[test]
fn a_glob_is_one_table_without_lock_files() {
    let fixture = sheet("a|b\n1|x");
    let write = |name, content: Vec<u8>| std::fs::write(fixture.path().with_file_name(name), content).unwrap();
    write("u.xlsx", bytes("May\nb|a\ny|2.5"));
    write("~$t.xlsx", b"Ann".into());
    write("v.xlsm", bytes("a|c\n1|2"));
    let fixture = fixture.at("*.xlsx");
    fixture.gives("a:Decimal(1) b:Text\n1.0|x\n2.5|y");
    assert_eq!(places(&fixture, &[1]), "u.xlsx sheet Sheet1 row 3");
    let message = fixture.at("*.xls?").open().unwrap_err().message;
    assert_eq!(message, "v.xlsm sheet Sheet1: there is a column `c`, where t.xlsx sheet Sheet1 has `b`");
}

#[test]
fn open_document_cells_may_be_repeated_and_merged() {
    let text = |text: &str, more: &str| {
        format!(r#"<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>"#)
    };
    let row = |cells: &str, times: u32| {
        format!(r#"<table:table-row table:number-rows-repeated="{times}">{cells}</table:table-row>"#)
    };
    let date = r#"<table:table-cell office:value-type="date" office:date-value="2024-01-31"/>"#;
    let rows = [
        row(&(text("a", "") + &text("b", "")), 1),
        row(&(text("x", r#"table:number-rows-spanned="3""#) + date), 1),
        row(&format!("<table:covered-table-cell/>{date}"), 2),
        row(r#"<table:table-cell table:number-columns-repeated="1024"/>"#, 1_000_000),
    ];
    ods(&rows.concat()).gives("a:Text b:Date\nx|2024-01-31\nx|2024-01-31\nx|2024-01-31");
    ods(&row(&text("x", r#"table:number-columns-repeated="16384""#), 1_000_000)).fails(&["over the limit", "cells"]);
    ods(&row(&text(&"x".repeat(10_000), ""), 1_000_000)).fails(&["over the limit", "text"]);
}

#[test]
fn size_is_refused_before_it_is_spent() {
    let far = saved(|workbook| fill(workbook.add_worksheet().write(1_048_575, 16_383, "x").unwrap(), "a\n1"));
    Fixture::new("t.xlsx", far).fails(&["cell XFD1048576"]);
    let diagonal = saved(|workbook| {
        let sheet = workbook.add_worksheet();
        (0..8000).for_each(|step| _ = sheet.write(step, step as u16, step).unwrap());
    });
    Fixture::new("t.xlsx", diagonal).with("header", Value::Bool(false)).fails(&["over the limit", "cells"]);
    let mut spaces = ZipArchive::new(Cursor::new(zipped([("a", &*" ".repeat(1 << 20))]))).unwrap();
    let mut bomb = ZipWriter::new(Cursor::new(Vec::new()));
    (0..101).for_each(|copy| bomb.raw_copy_file_rename(spaces.by_index_raw(0).unwrap(), copy.to_string()).unwrap());
    Fixture::new("t.xlsx", bomb.finish().unwrap().into_inner()).fails(&["over the limit of 100 MiB"]);
}

#[test]
fn what_is_no_workbook_is_refused() {
    Fixture::new("t.xlsx", "").fails(&["empty"]);
    Fixture::new("t.xls", "a\tb\n1\t2").fails(&["not a workbook", "format"]);
    Fixture::new("t.xlsx", zipped([("a.txt", "a")])).fails(&["damaged"]);
    Fixture::new("t.ods", zipped([("META-INF/manifest.xml", "<manifest:encryption-data/>")])).fails(&["encrypted"]);
    let whole = bytes("a|b\n1|x");
    Fixture::new("t.xlsx", &whole[..whole.len() / 2]).fails(&["damaged"]);
    for position in (0..whole.len()).step_by(37) {
        let mut damaged = whole.clone();
        damaged[position] ^= 0x55;
        assert!(Fixture::new("t.xlsx", damaged).try_show().ok().is_none_or(|shown| shown == "a:Int b:Text\n1|x"));
    }
}
