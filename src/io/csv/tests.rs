use arrow::buffer::BooleanBuffer;
use itertools::Itertools;

use crate::io::tests::{Fixture, rows};
use crate::io::text::SETUP;
use crate::value::{Type, Value};

fn csv(content: impl AsRef<[u8]>) -> Fixture {
    Fixture::new("t.csv", content)
}

/// A file whose one column, `x`, has these cells.
fn column(cells: &[&str]) -> Fixture {
    csv(format!("x\n{}", cells.iter().map(|cell| format!("\"{cell}\"")).join("\n")))
}

#[track_caller]
fn infers(cells: &[&str], ty: &str, values: &[&str]) {
    column(cells).gives(&format!("x:{ty}\n{}", values.join("\n")));
}

#[test]
fn numbers_are_exact() {
    infers(&["1", "-20", "+3", "0"], "Int", &["1", "-20", "3", "0"]);
    let extremes = ["9223372036854775807", "-9223372036854775808"];
    infers(&extremes, "Int", &extremes);
    infers(&["9223372036854775808"], "Decimal(0)", &["9223372036854775808"]);
    infers(&["12.50", "7", "-.125"], "Decimal(3)", &["12.500", "7.000", "-0.125"]);
    infers(&["1.5e3", "2", "-0e0", "NaN", "-inf"], "Float", &["1500.0", "2.0", "0.0", "NaN", "-inf"]);
    infers(&["1,234.50", "1,000"], "Decimal(2)", &["1234.50", "1000.00"]);
    infers(&["1 234,5", "2\u{a0}000"], "Decimal(1)", &["1234.5", "2000.0"]);
    infers(&["1'234.5", "1e0"], "Float", &["1234.5", "1.0"]);
    infers(&["1.234,50", "0,1"], "Decimal(2)", &["1234.50", "0.10"]);
}

#[test]
fn what_a_type_would_garble_stays_text() {
    let (long, fine) = ("9".repeat(39), format!("0.{}", "1".repeat(30)));
    let columns: [&[&str]; 12] = [
        &["1", "007"],
        &[&long],
        &["1", "123456789012", &fine],
        &["1e5", "1234567890123456789"],
        &["1e999"],
        &["+4930123456"],
        &["192.168.100.200"],
        &["612 345 678"],
        &["Nan"],
        &["true", "1"],
        &["2024-02-30"],
        &["2024-01-31T10:00:00.123456789"],
    ];
    for cells in columns {
        infers(cells, "Text", cells);
    }
}

#[test]
fn markers_are_null_except_in_text() {
    infers(&["1", "NA", "n/a", "NULL", ""], "Int", &["1", "-", "-", "-", "-"]);
    infers(&["NA", "TRUE", "false"], "Bool", &["-", "true", "false"]);
    infers(&["NA", "FR", ""], "Text", &["NA", "FR", "-"]);
    infers(&["NA"], "Text", &["NA"]);
    csv("a,b\n1,\n").gives("a:Int b:Null\n1|-");
    csv("a,b\n").gives("a:Null b:Null");
}

#[test]
fn dates_are_read_in_any_spelling_that_leaves_no_doubt() {
    for cell in ["2024-01-31", "2024/1/31", "31.01.2024", "1/31/2024", "31 Jan 2024", "31-JAN-2024", "January 31, 2024"]
    {
        infers(&[cell, "NA"], "Date", &["2024-01-31", "-"]);
    }
    infers(&["03/04/2024", "13/04/2024"], "Date", &["2024-04-03", "2024-04-13"]);
    for cell in ["2024-01-31T13:00:00Z", "2024-01-31 13:00", "2024-01-31T18:30:00.000000000+05:30", "1/31/2024 1:00 PM"]
    {
        infers(&[cell, "2024-02-01"], "Timestamp", &["2024-01-31T13:00:00", "2024-02-01T00:00:00"]);
    }
    infers(&["1969-12-31 23:59:59.25"], "Timestamp", &["1969-12-31T23:59:59.250"]);
}

#[test]
fn doubt_is_an_error_that_an_option_settles() {
    let dates = || column(&["01/01/2024", "03/04/2024"]);
    dates().fails(&["line 3", "03/04/2024", "dateFormat"]);
    dates().with_text("dateFormat", "%m/%d/%Y").gives("x:Date\n2024-01-01\n2024-03-04");
    let short = || column(&["1/31/24 10:00"]);
    short().fails(&["line 2", "two digits", "%m/%d/%y"]);
    short().with_text("dateFormat", "%m/%d/%y").gives("x:Timestamp\n2024-01-31T10:00:00");
    short().with_text("dateFormat", "%m/%d/%Y").gives("x:Text\n1/31/24 10:00");
    column(&["20240131"]).with_text("dateFormat", "%Y%m%d").gives("x:Date\n2024-01-31");

    column(&["1,234"]).fails(&["line 2", "1,234", "decimal"]);
    column(&["1,234"]).with_text("decimal", ".").gives("x:Int\n1234");
    column(&["1,234"]).with_text("decimal", ",").gives("x:Decimal(3)\n1.234");
    csv("a;b\n1,234;0,5").gives("a:Decimal(3) b:Decimal(1)\n1.234|0.5");
    csv("a;b\n1.000;x").fails(&["1.000", "decimal"]);
    csv("a;b\n1.000;0.5").gives("a:Decimal(3) b:Decimal(1)\n1.000|0.5");
    csv("a;b\n1.234;0,5").fails(&["1.234", "decimal"]);

    csv("a,b;c\n1,2;3").fails(&["line 1", "delimiter"]);
    csv("a,b;c\n1,2;3").with_text("delimiter", ",").gives("a:Int b;c:Text\n1|2;3");
    csv("1,Ann\n2,Bo").fails(&["line 1", "header: false"]);
    csv("1,Ann\n2,Bo").with("header", Value::Bool(false)).gives("column1:Int column2:Text\n1|Ann\n2|Bo");
    csv("land,2023\nFR,1").gives("land:Text 2023:Int\nFR|1");
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_result() {
    for saved in [
        "id,price\n1,12.50\n2,0.10\n",
        "id;price\r\n1;12,50\r\n2;0,10",
        "\u{feff}id\tprice\r1\t12.50\r2\t0.10\r",
        "id | price\n 1 | 12.50 \n\n  \n2 | \"0.10\" \n|\n",
        "\"id\",\"price\"\n\"1\",\"12,50\"\n\"2\",\"0,10\"\n",
        "id,price,\n1,12.50,\n2,0.10,\n",
        "id,price\n1,12.50,\n2,0.10,\n",
        "id,price,\n1,12.50\n2,0.10\n",
        "Prices\nid,price\n1,12.50\n2,0.10\n",
        "Prices,\n,\nid,price\n1,12.50\n2,0.10\n",
        "Prices, in euros\n\nid;price\n1;12,50\n2;0,10\n",
        "# made on Monday, by Ann, at home\n# draft\nid,price\n1,12.50\n2,0.10\n",
        "sep=;\nid;price\n1;12.50\n2;0.10\n",
    ] {
        assert_eq!(csv(saved).try_show().unwrap(), "id:Int price:Decimal(2)\n1|12.50\n2|0.10", "{saved:?}");
    }
    csv("price\n12,50\n0,10\n").gives("price:Decimal(2)\n12.50\n0.10");
    csv("tags\na;b\nc\n").gives("tags:Text\na;b\nc");
    csv(",v\n0,a\n").gives("column1:Int v:Text\n0|a");
    csv("a,b\n\" x \"\"y\"\"\",5\" disk\n\"\",\"\"").gives("a:Text b:Text\n x \"y\"|5\" disk\n-|-");
}

#[test]
fn a_title_is_never_guessed_at_the_cost_of_rows() {
    csv("name\nAnn\nSmith, Jo\n").fails(&["line 3", "2 cells"]);
    csv("id,name\n1,a,x\n2,b,y\n").fails(&["line 2", "3 cells"]);
    csv("Prices, in euros\n\nid,price\n1,2\n").fails(&["line 1", "skip: 2"]);
    let doubtful = || csv("People\nWho;Where\nAnn;Paris\n");
    doubtful().fails(&["line 1", "People", "skip: 1"]);
    doubtful().with("skip", Value::Int(1)).gives("Who:Text Where:Text\nAnn|Paris");
    doubtful().with("skip", Value::Int(0)).with_text("delimiter", ",").gives("People:Text\nWho;Where\nAnn;Paris");
}

#[test]
fn a_title_is_passed_over_only_where_the_header_is_plain() {
    for title in ["Sales report\n", "Sales report,\n", "Sales report\nMade on Monday\n\n"] {
        csv(format!("{title}name,city\nann,Paris")).gives("name:Text city:Text\nann|Paris");
    }
    csv("\"Sales report\"\n\namount\n0,50\n1,50").gives("amount:Decimal(2)\n0.50\n1.50");
    csv("Sales report, Q1 2024\nid,amt\n0,0\n1,10").gives("id:Int amt:Int\n0|0\n1|10");
    csv("Sales\nland,2023\nNO,1").gives("land:Text 2023:Int\nNO|1");
    for doubtful in [
        "name\nann,x\nbob,1\ncy,2",
        "name,\nann,x\nbob,1\ncy,2",
        "Book author\nSmith, Jo\nDoe, Al",
        "Sales report, Q1 2024\nname,amt\nann,1",
        "Report\namt\n1\n2",
    ] {
        csv(doubtful).fails(&["line 1", "title or the header", "skip: 1"]);
    }
    csv(",city\nann,Paris\nbob,Rome").gives("column1:Text city:Text\nann|Paris\nbob|Rome");
    csv("who,mark\nann,absent\nbob,1\ncy,2").gives("who:Text mark:Text\nann|absent\nbob|1\ncy|2");
    csv("size\nsmall\n1\n2").gives("size:Text\nsmall\n1\n2");
}

#[test]
fn totals_and_notes_are_not_rows() {
    for (footer, cause) in
        [("Total,3", "totals"), ("Total sales,3\n\nAll in euros,", "totals"), ("\nMade by,Ann", "note")]
    {
        let file = || csv(format!("a,b\nx,1\ny,2\n{footer}\n"));
        file().fails(&[cause, "onError"]);
        file().with_text("onError", "reject").gives("a:Text b:Int\nx|1\ny|2");
    }
    csv("id,amt\n1,2\n2,3\n\nGenerated by ann, 2024").fails(&["line 5", "note"]);
    csv(format!("a;b\n{}Total;20.000,00", "x;0,10\n".repeat(200_000))).fails(&["line 200002", "totals"]);
    csv("a,b\nShell,1\nBP,2\n\nTotal,4").gives("a:Text b:Int\nShell|1\nBP|2\nTotal|4");
}

#[test]
fn no_file_of_a_glob_settles_the_decimal_mark_of_another() {
    let error = |files: &[&str]| glob(files).try_show().unwrap_err().message;
    assert!(error(&["x;y\n1.234;2,5", "x,y\n2.5,3"]).ends_with("could be a fraction or thousands"));
    assert!(error(&["x,y\n1.5,1", "x;y\n2,5;1"]).starts_with("1.csv, line 2: \"2,5\" in column `x` does not have"));
    assert!(error(&["x,y\n1.234,1", "x;y\n2,5;1"]).starts_with("0.csv, line 2: \"1.234\""));
    glob(&["x,y\n1,a", "x;y\n2,5;1"]).gives("x:Decimal(1) y:Text\n1.0|a\n2.5|1");
}

#[test]
fn another_format_is_named() {
    csv(r#"[{"a": 1}]"#).fails(&["JSON", r#"format: "json""#]);
    csv("{\"a\": 1}\n{\"a\": 2}\n").fails(&[r#"format: "jsonl""#]);
    csv("[a],[b]\n1,2").gives("[a]:Int [b]:Int\n1|2");
    csv(b"\x1F\x8B\x08\0\0").fails(&["gzip", "csv.gz"]);
    csv("a\tb\né\t1".encode_utf16().flat_map(u16::to_le_bytes).collect_vec()).fails(&["utf-16le"]);
    csv("a\tb\né\t1".encode_utf16().flat_map(u16::to_be_bytes).collect_vec()).fails(&["utf-16be"]);
}

#[test]
fn a_broken_file_names_the_line_and_the_cause() {
    csv("a,b\n1,\"x\ny\"\n\n2\n").fails(&["line 5", "1 cell,"]);
    csv("a,b\r1,2\r3,4,\r").fails(&["line 3", "3 cells"]);
    csv("a,b\n1,2,\n3,4,5\n").fails(&["line 3", "3 cells"]);
    csv("a,b\r\n1,2\r\n3,\"x\r\n4,y\r\n").fails(&["line 3", "never closed"]);
    csv("a,b\n1,\"x\" y\n").fails(&["line 2", "quote: \"\""]);
    csv("a,b\n1,\"x\" y\n").with_text("quote", "").gives("a:Int b:Text\n1|\"x\" y");
    csv("a,b,a\n1,2,3\n").fails(&["line 1", "`a`", "header: false"]);
    csv("a,,c\n1,2,3\n").fails(&["column 2 has no name"]);
    csv("a,b\n1,5\n2,6\nTotal,11\n").fails(&["line 4", "totals"]);
    csv("a,b\n,kg\n1,5\n2,6\n").fails(&["line 2", "unit"]);
    csv(" \n\n").fails(&["empty"]);
    csv(",".repeat(100_000)).fails(&["limit of 100000"]);
}

#[test]
fn other_encodings_must_be_named() {
    csv(b"a\nx\ncaf\xE9\n").fails(&["line 3", "UTF-8", "encoding"]);
    csv(b"a\ncaf\xE9\n").with_text("encoding", "latin1").gives("a:Text\ncafé");
    csv(b"\xFF\xFEa\0\n\x001\0").gives("a:Int\n1");
    csv(b"a\0\n\x001\0").fails(&["NUL", "encoding"]);
}

#[test]
fn a_header_is_found_below_any_number_of_lines() {
    csv(format!("{}a;b\n1;2", "\n".repeat(100_000))).gives("a:Int b:Int\n1|2");
    csv(format!("{}a;b\n1;2", "x,y\n".repeat(50_000))).with("skip", Value::Int(50_000)).gives("a:Int b:Int\n1|2");
}

#[test]
fn utf_16_with_a_mark_needs_no_option() {
    let units = || "\u{feff}a;b\r\n😀;1,5\r\n".encode_utf16();
    csv(units().flat_map(u16::to_le_bytes).collect_vec()).gives("a:Text b:Decimal(1)\n😀|1.5");
    csv(units().flat_map(u16::to_be_bytes).collect_vec()).gives("a:Text b:Decimal(1)\n😀|1.5");
    csv(units().chain([0xD800]).flat_map(u16::to_le_bytes).collect_vec()).fails(&["line 3", "UTF-16LE"]);
}

fn glob(files: &[&str]) -> Fixture {
    let fixture = Fixture::new("0.csv", files[0]);
    for (number, content) in files.iter().enumerate() {
        std::fs::write(fixture.path().with_file_name(format!("{number}.csv")), content).unwrap();
    }
    fixture.at("*.csv")
}

#[test]
fn the_files_of_a_glob_are_one_table() {
    let files = glob(&["n,day\n1,03/04/2024\n", "n,day\n", "Title\nday;n;\n\n13/04/2024;2.5;"]);
    files.gives("n:Decimal(1) day:Date\n1.0|2024-04-03\n2.5|2024-04-13");
    assert_eq!(files.open().unwrap().places(&[0, 1]).unwrap().iter().join(" "), "0.csv:2 2.csv:4");

    let error = |files: &[&str]| glob(files).try_show().unwrap_err().message;
    assert_eq!(error(&["a,b\n1,2", "a\n1"]), "1.csv, line 1: there is no column `b`, which 0.csv has");
    assert_eq!(error(&["a\n1", "b,a\n1,2"]), "1.csv, line 1: there is a column `b`, which 0.csv lacks");
    assert!(error(&["a,b\n1,2", "a,b\n1,2\n3"]).starts_with("1.csv, line 3: "));
    assert!(error(&["a,b\n1,2\nTotal,2", "a,b\n1,2"]).starts_with("0.csv, line 3: "));
}

#[test]
fn rows_set_aside_have_a_place_a_reason_and_their_text() {
    let file = || csv(b"a,b\n1,x,\nten,\"y\nz\"\n2,\"open\n3,caf\xE9\n4,fine\n5,too\n").declare("a", Type::Int);
    let table = file().with_text("onError", "reject").open().unwrap();
    assert_eq!(table.places(&[0, 1]).unwrap().iter().join(" "), "t.csv:7 t.csv:8");
    let rejects = table.rejects().iter().map(|it| (it.place.number(), &*it.reason, &*it.text)).collect_vec();
    let expected = [
        (2, r#""1,x," has 3 cells, but line 1 has 2"#, "1,x,"),
        (3, r#""ten" in column `a` does not fit the declared type int"#, "ten,\"y\nz\""),
        (5, "a quote opens a cell and is never closed", "2,\"open"),
        (6, "the bytes are not UTF-8 text", "3,caf\u{fffd}"),
    ];
    assert_eq!(rejects, expected);
    column(&["1", "ten"]).declare("x", Type::Int).fails(&["line 3", "onError"]);
    file().with_text("onError", "skip").fails(&[r#""fail" or "reject""#]);
}

#[test]
fn a_declared_type_overrides_the_inferred_one() {
    column(&["1", "NA"]).declare("x", Type::Text).gives("x:Text\n1\nNA");
    column(&["007", "12.0", "1e3", "NA"]).declare("x", Type::Int).gives("x:Int\n7\n12\n1000\n-");
    column(&["1", "2.5e-2"]).declare("x", Type::Decimal(0)).gives("x:Decimal(3)\n1.000\n0.025");
    column(&["0.1"]).declare("x", Type::Float).gives("x:Float\n0.1");
    column(&["yes", "0"]).declare("x", Type::Bool).gives("x:Bool\ntrue\nfalse");
    column(&["2024-01-31"]).declare("x", Type::Timestamp).gives("x:Timestamp\n2024-01-31T00:00:00");
    column(&[""]).declare("x", Type::Date).gives("x:Date\n-");
    column(&["1", "1.5"]).declare("x", Type::Int).fails(&["line 3", "\"1.5\"", "`x`", "int"]);
    column(&["2024-01-31 10:00"]).declare("x", Type::Date).fails(&["line 2", "date"]);
}

#[test]
fn parts_agree_with_the_whole_file() {
    const ROWS: usize = 4000;
    SETUP.with_borrow_mut(|setup| (setup.part_bytes, setup.kept_bytes) = (50_000, 50_000));
    let note = |row: usize| format!("{row},\"\n{}\n", "x".repeat(row % 90));
    let lines = (0..ROWS).map(|row| format!("{row},5\" disk, \"{}\"\r\n", note(row).replace('"', "\"\"")));
    let table = csv(format!("id,size,note\r\n{}0.5,,", lines.collect::<String>())).open().unwrap();
    assert_eq!(table.columns()[0].1, Type::Decimal(1), "the last row counts too");
    assert!(table.parts().len() > 2);
    assert_eq!(table.parts().last().unwrap().end, ROWS as u64 + 1);
    for (part, range) in table.parts().iter().enumerate() {
        let is_selected = |row: &u64| row % 7 == 1;
        let selection: BooleanBuffer = range.clone().map(|row| is_selected(&row)).collect();
        let expected = range.clone().filter(is_selected).map(|row| format!("{row}.0|{}", note(row as usize)));
        assert_eq!(rows(&*table, part, &[0, 2], Some(&selection)).unwrap(), expected.collect_vec());
        assert_eq!(table.places(&[range.start]).unwrap()[0].number(), 2 + 3 * range.start);
    }
}

#[test]
fn any_text_is_read_or_refused() {
    let pieces =
        [",", ";", "\t", "\"", "\n", "\r", " ", "a", "é", "1", "0", ".", "-", "e", "#", "/", "2024", "NA", "sep="];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let text: String = (0..random.usize(..24)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        if let Err(error) = csv(&text).try_show() {
            assert!(error.message.starts_with("t.csv"), "{text:?}");
        }
    }
}
