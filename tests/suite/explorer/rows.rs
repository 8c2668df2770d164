//! Pages, orders and filters, against a sort of the same rows here.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::json;

use super::{Ui, code, lines, list};
use crate::cli::Folder;

#[test]
fn every_page_is_that_of_a_plain_sort() {
    const COUNT: usize = 24_000;
    let mut random = Rng::with_seed(1);
    let mut cell = |spread: i64| (random.u8(..10) > 0).then(|| random.i64(-spread..spread));
    let rows = (0..COUNT).map(|index| (index + 2, [cell(40), cell(3000), Some(1)])).collect_vec();
    let spelled = |cells: &[Option<i64>; 3], null: &str, between| {
        cells.iter().map(|it| it.map_or(null.into(), |it| it.to_string())).join(between)
    };
    let file = format!("a,b,c\n{}\n", rows.iter().map(|(_, cells)| spelled(cells, "", ",")).join("\n"));
    let script = r#"source s from "s.csv"; let v = [r | r <- s]; let ordered = sortBy (\r -> desc r.b) s;"#;
    let ui = Ui::within(Folder::with(&[("main.iql", script), ("s.csv", &file)]), &["main.iql"]);

    let rank = |cell: Option<i64>, descending: bool| (cell.is_none(), cell.map(|it| if descending { -it } else { it }));
    let orders = [None, Some((0, false)), Some((1, true)), Some((2, true))];
    for (view, order, least) in itertools::iproduct!(["s", "v", "ordered"], orders, [None, Some(-35)]) {
        let passing = rows.iter().filter(|(_, cells)| least.is_none() || cells[0] > least);
        let own = order.or((view == "ordered" && least.is_none()).then_some((1, true)));
        let sorted = passing.sorted_by_key(|(line, cells)| {
            let ties = (view != "s").then(|| cells.map(|cell| rank(cell, false)));
            (own.map(|(column, descending)| rank(cells[column], descending)), ties, *line)
        });
        let place = |line| if view == "s" { format!("s.csv:{line} ") } else { String::new() };
        let expected = sorted.map(|(line, cells)| place(line) + &spelled(cells, "null", " ")).collect_vec();
        let last = (expected.len() - 1) / 30 * 30;
        for (asked, start) in [(0, 0), (8250, 8250), (last - 30, last - 30), (10 * COUNT, last)] {
            let question = json!({
                "view": view, "start": asked, "size": 30, "filters": {"a": least.map(|it| format!("> {it}")).unwrap_or_default()},
                "sort": order.map(|(column, _)| ["a", "b", "c"][column]), "descending": order.is_some_and(|it| it.1),
            });
            let table = &ui.ask("rows", question.clone())["table"];
            assert_eq!((&table["count"], &table["start"]), (&json!(expected.len()), &json!(start)), "{question}");
            assert_eq!(lines(table), expected[start..expected.len().min(start + 30)], "{question}");
        }
    }
}

#[test]
fn filters_are_values_and_their_statements_give_the_same_rows() {
    let ui = Ui::new(
        r#"let v = [(1, {`the name`: "Ann \"A\"", day: date "2024-01-31", pay: 10.50}, true),
                    (2, {`the name`: "null", day: date "2024-02-01", pay: -3.00}, false),
                    (3, {`the name`: null, day: null, pay: null}, null)];"#,
    );
    let name = "2.`the name`";
    for (column, text, ids) in [
        (name, "aNN", "1"),
        (name, "n \"", "1"),
        (name, "= Ann", ""),
        (name, "null", "3"),
        (name, "= \"null\"", "2"),
        (name, "!= null", "1 2"),
        (name, "\") or true or (\"", ""),
        (name, "\\", ""),
        ("1", "2", "2"),
        ("1", ">= 1.5", "2 3"),
        ("1", "2..3", "2 3"),
        ("2.pay", "10.5", "1"),
        ("2.pay", "< -1", "2"),
        ("2.day", "2024-02", "2"),
        ("2.day", "<= 2024-01-31", "1"),
        ("3", "false", "2"),
    ] {
        let answer = ui.ask("rows", json!({"view": "v", "filters": {column: text}, "sort": "1"}));
        assert_eq!(lines(&answer["table"]).iter().map(|line| &line[..1]).join(" "), ids, "{text}");
        assert_eq!(list(&ui.run(&answer)["value"]).iter().map(|row| &row[0]).join(" "), ids, "{text}");
    }
    for (column, text, problem) in [
        ("1", "1 or true", "the column `1` takes a number, such as 12.5, not `1 or true`"),
        ("1", "< null", "only `=` and `!=` compare with null"),
        ("r]; [1", "1", "these rows have no column `r]; [1`"),
    ] {
        assert_eq!(ui.try_ask("rows", json!({"view": "v", "filters": {column: text}}))["problem"], problem);
    }
}

#[test]
fn a_day_has_all_its_times_and_a_link_is_no_secret() {
    let ui = Ui::new(
        r#"let v = [(1, timestamp "2024-01-30T23:59:59", "ΟΣΑ"), (2, timestamp "2024-01-31T00:00:00", "https://web/a?b=1"),
                    (3, timestamp "2024-01-31T23:59:59.999999", "<b>"), (4, timestamp "2024-02-01T00:00:00", "")];
           [n | (n, _, link) <- v; link = "https://web/a?b=1"];"#,
    );
    for (column, text, ids) in [
        ("2", "2024-01-01..2024-01-31", "1 2 3"),
        ("2", "<= 2024-01-31", "1 2 3"),
        ("2", "< 2024-01-31", "1"),
        ("2", "> 2024-01-31", "4"),
        ("2", ">= 2024-01-31", "2 3 4"),
        ("2", "= 2024-01-31", "2 3"),
        ("2", "!= 2024-01-31", "1 4"),
        ("2", "<= 2024-01-31T00:00", "1 2"),
        ("3", "ΟΣ", "1"),
        ("3", "\"<b>\"", "3"),
    ] {
        let answer = ui.ask("rows", json!({"view": "v", "filters": {column: text}}));
        assert_eq!(lines(&answer["table"]).iter().map(|line| &line[..1]).join(" "), ids, "{text}");
    }
    assert_eq!(ui.run(&ui.ask("rows", json!({"view": "result 1"})))["value"], json!([2]));
}

#[test]
fn everything_with_rows_is_a_view() {
    let script = r#"source s(n: int) from "s.csv" with {onError: "reject"};
        let v = [r.n | r <- s];
        let v = [n + 1 | n <- v];
        let lower = sql """select n from s where n > 1""";
        let total = sum v;
        activity big(input = s) = [r | r <- input; require r.n > 1 else "small"];
        addAtt(<<s, twice>>, [(k, 2 * n) | (k, n) <- <<s, n>>]);
        [n * 10 | n <- v];
        count v;"#;
    let ui = Ui::within(Folder::with(&[("main.iql", script), ("s.csv", "n\n1\n2\nx\n")]), &["main.iql"]);
    let outline = ui.ask("outline", json!({}));
    let told = |view: &serde_json::Value| {
        let answer = ui.ask("rows", json!({"view": view["id"]}));
        let first = lines(&answer["table"]).remove(0);
        if !code(&answer["statement"]).starts_with('#') {
            assert_eq!(ui.run(&answer).get("count").unwrap_or(&json!(1)), &answer["table"]["count"], "{view}");
        }
        format!(
            "{} {}: {}",
            view["kind"].as_str().unwrap(),
            view["id"].as_str().unwrap(),
            first.chars().take(14).join("")
        )
    };
    assert_eq!(
        list(&outline["views"]).iter().map(told).sorted().collect_vec(),
        [
            "activity big: 2",
            "construct <<s, n>>: s.csv:2 1 1",
            "construct <<s, twice>>: 1 2",
            "rejects reasons big: small 1",
            "rejects rejects s: s.csv:4 s.csv ",
            "result result 1: 20",
            "result result 2: 2",
            "source s: s.csv:2 1",
            "value total: 5",
            "view lower: 2",
            "view v (2): 1",
            "view v: 2",
        ]
    );
    assert_eq!(outline["first"], "result 1");
    assert_eq!(
        code(&ui.ask("rows", json!({"view": "v"}))["definition"]).trim_end_matches(';'),
        "let v = [n + 1 | n <- v]"
    );
}

#[test]
fn a_source_s_lines_are_quoted_as_the_file_has_them() {
    let text = "n,name\r\n1,a\r\n2,\"two\nlines\"\r3,c\n4,d\n5,é\n6,f\n7,g\n8,h\n";
    let folder = Folder::with(&[("plain.csv", text)]);
    folder.write("latin.csv", text.chars().map(|it| it as u8).collect_vec());
    folder.write("wide.csv", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect_vec());
    folder.write("packed.csv.zst", zstd::encode_all(text.as_bytes(), 1).unwrap());
    let script = r#"source plain from "plain.csv"; source latin from "latin.csv" with {encoding: "latin1"};
        source wide from "wide.csv"; source packed from "packed.csv.zst";"#;
    folder.write("main.iql", script);
    let ui = Ui::within(folder, &["main.iql"]);
    for view in ["plain", "latin", "wide", "packed"] {
        let place = &ui.ask("rows", json!({"view": view, "filters": {"n": "5"}}))["table"]["rows"][0]["place"];
        let quoted = ui.ask("lines", json!({"view": view, "file": place["file"], "line": place["line"]}));
        assert_eq!(
            quoted["lines"],
            json!([[1, "n,name"], [5, "3,c"], [6, "4,d"], [7, "5,é"], [8, "6,f"], [9, "7,g"]]),
            "{view}"
        );
    }
}

#[test]
fn bags_are_paged_and_huge_ones_refused() {
    let script = r#"source s from "s.csv";
        let small = group [(r.n, (r.n, true)) | r <- s];
        let huge = group [(a.n > 0, b.n) | a <- s; b <- s];"#;
    let rows = format!("n\n{}\n", (0..750).join("\n"));
    let ui = Ui::within(Folder::with(&[("main.iql", script), ("s.csv", &rows)]), &["main.iql"]);
    for start in [0, 300, 749] {
        let page = ui.ask("rows", json!({"view": "small", "start": start, "size": 1}));
        assert_eq!(lines(&page["table"]), [format!("{start} [({start}, true)]")]);
    }
    assert!(ui.try_ask("rows", json!({"view": "huge"}))["problem"].to_string().contains("too many to show"));
    assert_eq!(ui.ask("rows", json!({"view": "huge", "filters": {"1": "false"}}))["table"]["count"], 1);
}
