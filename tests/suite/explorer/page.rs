//! The page, in Chromium.

use super::Ui;
use crate::browser::{Browser, key};
use crate::cli::Folder;

const PAYMENTS: &str = r#".stop[data-name="payments"]"#;

#[test]
fn two_clicks_lead_to_the_line_of_the_wrong_number() {
    let ui = Ui::example("shop", "revenue.iql");
    let browser = Browser::open(&ui.url);
    browser.click("#rows td", "1323.70");
    browser.see_all(&format!("{PAYMENTS} td.marked"), &["42.50", "1250.00", "31.20"]);
    browser.click("#trace td", "1250.00");
    browser.see(".excerpt figcaption", "payments.csv, line 5");
    browser.see_all(".excerpt .marked .text", &["4,4,card,1250.00"]);
    browser.see_all(".card.lit .title, .card.lit .count", &["payments", "3 rows", "revenue", "1 row"]);
    browser.see("#trace .code", r#"trace origin ("FR", 1323.70) in revenue on 2 with route;"#);
    browser.screenshot("explorer");

    // The address has all of it.
    browser.run("location.reload()");
    browser.see(".excerpt .marked", "1250.00");
    browser.click("#trace button", "Where does it go?");
    browser.see(r#".stop[data-name="revenue"] td"#, "1323.70");
    browser.run("history.back()");
    browser.click("#trace button", "Affect");
    browser.see_all(&format!("{PAYMENTS} td.marked"), &["42.50", "1250.00", "0.00", "31.20"]);

    // Mending the line keeps the place.
    let payments = std::fs::read_to_string(ui.folder.0.path().join("payments.csv")).unwrap();
    ui.folder.write("payments.csv", payments.replace("1250.00", "12.50"));
    browser.see_all(&format!("{PAYMENTS} td.marked"), &["42.50", "12.50", "0.00", "31.20"]);
    browser.see_all("#rows .marked", &["86.20"]);
    ui.folder.write("revenue.iql", "let revenue = nothing;");
    browser.see(".banner", "revenue.iql:1:15");
}

#[test]
fn pointing_sorting_filtering_and_asking_why_not() {
    let ui = Ui::example("shop", "revenue.iql");
    let browser = Browser::open(&ui.url);
    browser.hover("#rows td", "27.35");
    browser.see_all(&format!("{PAYMENTS} th.place"), &["payments.csv:7"]);
    browser.click("#rows button", "Why is a row missing?");
    browser.type_into(".wanted input", &format!("IT{}", key::ENTER));
    browser.see(".reason", r#"o.status != "returned""#);

    browser.click(".card", "payments");
    browser.type_into(r#"[aria-label="Filter method"]"#, "TRANS");
    browser.see_all("#rows th.place", &["payments.csv:4", "payments.csv:8"]);
    browser.click("#rows th button", "amount");
    browser.see_all("#rows th.place", &["payments.csv:8", "payments.csv:4"]);
    browser.see(
        "#rows footer .code",
        r#"[r | r <- payments; contains (upper r.method) "TRANS"] |> sortBy (\r -> r.amount);"#,
    );
    browser.type_into(r#"[aria-label="Filter amount"]"#, "lots");
    browser.see("#rows .notice", "takes a number");
    browser.run("history.back()");
    browser.see_all("#rows th.place", &["payments.csv:8", "payments.csv:4"]);

    browser.click(".zooms button", "Columns");
    browser.see(r#".card[data-id="revenue"] .row"#, "2 amount");
}

#[test]
fn it_works_by_keyboard_in_a_narrow_dark_window() {
    let ui = Ui::example("warehouse", "load.iql");
    let browser = Browser::open(&ui.url);
    browser.resize(400, 800);
    browser.prefer("dark");
    browser.see("#rows h2", "SUMMARY");
    browser.press(&format!("/partsupp{}", key::ENTER));
    browser.see("#rows h2", "PARTSUPP");
    browser.press(&format!("{}{}g{}{}", key::TAB, key::TAB, key::LEFT, key::ENTER));
    browser.see("#rows footer .code", "Union;");
    browser.press(&format!("r{}{}{}", key::DOWN, key::RIGHT, key::ENTER));
    browser.see("#trace button", "Save");
    browser.see("#trace .code", "in Union on SKEY");
    browser.press(&format!("t{}", key::ENTER));
    browser.see(".excerpt figcaption", "lookup.csv, line");
    assert_eq!(browser.run("return document.documentElement.scrollWidth <= innerWidth"), true);
    assert_eq!(browser.run("return getComputedStyle(document.body).backgroundColor"), "rgb(14, 17, 23)");
    browser.screenshot("explorer-narrow");
    browser.press(key::ESCAPE);
    browser.see("#trace", "Click a cell");
}

#[test]
fn data_stays_text_on_the_page_and_in_a_saved_trace() {
    const MARKUP: &str = "</style></td><img src=x onerror=alert(1)><script>alert(2)</script>";
    let rows = format!("<b>name</b>,n\n{}", (1..=25).map(|n| format!("{MARKUP},{n}\n")).collect::<String>());
    let script = "source `<i>s` from \"s.csv\"; let v = gc sum [(r.`<b>name</b>`, r.n) | r <- `<i>s`];";
    let ui = Ui::within(Folder::with(&[("main.iql", script), ("s.csv", &rows)]), &["main.iql"]);
    let browser = Browser::open(&ui.url);
    browser.click("#rows td", "325");
    browser.click(r#"#trace [aria-label="Last page"]"#, "");
    browser.see_all("#trace td.marked", &["21", "22", "23", "24", "25"]);
    browser.click("#trace th", "s.csv:26");
    browser.see(".excerpt .marked", MARKUP);
    browser.click("#trace button", "Save");
    let saved = browser.downloaded("trace-v.html");
    assert!(!std::fs::read_to_string(&saved).unwrap().contains(&ui.token));

    browser.go(&format!("file://{}", saved.display()));
    drop(ui);
    assert_eq!(browser.texts("td.marked").len(), 25);
    browser.see("td", MARKUP);
    browser.see(".excerpt .marked", MARKUP);
    browser.see_all(".card .title", &["<i>s", "v"]);
    assert_eq!(browser.texts("script, img, i, link, button, input, [href], [src]"), [""; 0]);
    browser.screenshot("explorer-saved");
}

#[test]
fn a_large_script_shows_just_the_route() {
    let views = (0..200).map(|n| format!("let v{n} = [r.n + {n} | r <- s];")).collect::<String>();
    let ui = Ui::new(&format!("source s(n: int) = [1]; {views} let last = v7 ++ v150;"));
    let browser = Browser::open(&ui.url);
    browser.see(".card .title", "v199");
    browser.click("#rows td", "151");
    browser.see_all(".card .title", &["s", "v150", "last"]);
    browser.press(key::ESCAPE);
    browser.see(".card .title", "v199");
}
