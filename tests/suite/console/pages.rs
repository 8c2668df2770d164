//! The console in Chromium, used as an operator uses it.

use serde_json::json;

use super::routes::{EVERY_STEP, factory};
use super::{STAFF, insert};
use crate::browser::{Browser, key};
use crate::server::served::{ADMIN, Served};
use crate::server::{DIVIDING, person};

const CODE: &str = ".editor textarea";

/// The form control with this label.
fn labelled(label: &str) -> String {
    format!("[aria-label='{label}']")
}

impl Served {
    fn page(&self, address: &str) -> String {
        format!("http://{}/console#/{address}", self.address)
    }

    fn signed_in(&self, address: &str) -> Browser {
        let browser = Browser::open(&self.page(address));
        browser.type_into("input", &format!("{}{}", self.token(ADMIN), key::ENTER));
        browser.see("nav", "Overview");
        browser
    }
}

impl Browser {
    #[track_caller]
    fn pick(&self, label: &str, option: &str) {
        self.click(&format!("{} option", labelled(label)), option);
    }

    #[track_caller]
    fn enter(&self, label: &str, text: &str) {
        self.type_into(&labelled(label), text);
    }

    /// Waits until the button can be pressed.
    #[track_caller]
    fn push(&self, label: &str) {
        self.click("main button:enabled, a.button", label);
    }

    #[track_caller]
    fn assert_only_refused(&self, status: &str) {
        let errors = self.take_errors();
        assert!(errors.iter().all(|error| error.contains(status)), "{errors:?}");
    }
}

#[test]
fn a_dependency_is_picked_tried_activated_and_carries_a_real_message() {
    let script =
        format!("{STAFF}system mail {{ schema reader = {{number: int, name: string, list: string}} key (number); }}\n");
    let served = Served::new(&script, &[]);
    let browser = served.signed_in("");
    browser.push("New dependency");
    browser.enter("Name", "seniors");
    browser.pick("Source", "hr.person");
    browser.push("+ Filter");
    browser.pick("Field", "age");
    browser.pick("Test", ">=");
    browser.enter("Value", "65");
    browser.pick("Destination", "mail.reader");
    browser.pick("Function for name", "upper");
    browser.pick("Fill list", "a fixed value");
    browser.enter("Value of list", "<b>\"65+\"</b>");
    browser.see(CODE, r#"{number: row.id, name: upper row.name, list: "<b>\"65+\"</b>"}"#);
    browser.see_all(".card .title", &["hr.person", "filter change", "transform change", "mail.reader"]);

    browser.push("Try it");
    browser.see(".outcome", "Nothing would be delivered");
    browser.enter("Body", r#"{"id": 7, "name": "Ann", "age": 70}"#);
    browser.push("Try it");
    browser.see(".delivery", r#"{"number": 7, "name": "ANN", "list": "<b>\"65+\"</b>"}"#);
    browser.screenshot("console-new");
    assert_eq!((served.read("hub.iql"), served.pending("mail")), (script.clone(), vec![]));

    browser.push("Activate");
    browser.see(".heading", "active dependency");
    assert!(served.read("hub.iql").starts_with(&format!("{script}\nroute seniors {{\n  wait hr.person as change;\n")));
    served.send("hr", &[(1, 64), (2, 65)].map(|(id, age)| insert(json!({"id": id, "name": "Bo", "age": age}))));
    assert_eq!(served.take("mail", 1)[0]["body"], json!({"number": 2, "name": "BO", "list": "<b>\"65+\"</b>"}));
    browser.click("nav a", "Messages");
    browser.click("td a", "#2");
    browser.click("td a", "to mail.reader #1");
    browser.see(".heading", "seniors");
    browser.see(".sheet", "<b>");
    assert_eq!(browser.run("return document.querySelectorAll('b').length"), 0);

    browser.go(&served.page("dependency/seniors"));
    browser.push("Delete");
    browser.click("dialog button", "Delete");
    browser.see_all("tbody td:first-child", &["adults"]);
    assert_eq!(served.read("hub.iql"), script);
}

#[test]
fn a_system_a_transformation_and_a_template_s_dependency_are_picked() {
    let served = Served::new(STAFF, &[]);
    let browser = served.signed_in("new/system");
    browser.enter("Name", "ids");
    browser.enter("Name of the schema", "seen");
    browser.see(CODE, "schema seen = {id: int} key (id);");
    browser.push("Save");
    browser.push("New token");
    assert!(browser.see("dialog pre", "iql_").len() > 40);
    browser.press(key::ESCAPE);

    browser.go(&served.page("new/transformation"));
    browser.pick("From", "hr.person");
    browser.pick("To", "ids.seen");
    browser.enter("Name", "justId");
    browser.see(CODE, r"let justId = \row -> {id: row.id};");
    browser.push("Save");
    browser.see("h1", "justId");

    browser.go(&served.page("template/forwardAs"));
    browser.push("Make a dependency of it");
    browser.enter("Name", "seeing");
    browser.pick("origin", "hr.person");
    browser.pick("destination", "ids.seen");
    browser.pick("mapping", "a transformation");
    browser.pick("Transformation", "justId");
    browser.see(CODE, "dependency seeing = forwardAs(hr.person, ids.seen, justId);");
    browser.push("Activate");
    browser.see("h1", "seeing");
    served.send("hr", &[insert(json!({"id": 4, "name": "Bo", "age": 1}))]);
    assert_eq!(served.take("ids", 1)[0]["body"], json!({"id": 4}));
}

#[test]
fn code_is_checked_as_it_is_typed_and_follows_the_file() {
    let script =
        |age: &str| format!("{STAFF}let isOld p = p.age > {age};\ndependency old = forwardIf(hr, hr, isOld);\n");
    let served = Served::new(&script("60"), &[]);
    let browser = served.signed_in("transformation/isOld");
    browser.see(".copy .code-keyword", "let");
    browser.type_into(CODE, "let isOld p = p.age > sixty;");
    browser.see_all(".copy .marked", &["sixty"]);
    browser.see(".problem", "unknown name sixty");
    browser.push("Discard");

    served.folder.write("hub.iql", script("61"));
    browser.see(CODE, "> 61");
    browser.type_into(CODE, "let isOld p = p.age > 70;");
    served.folder.write("hub.iql", script("62"));
    browser.see(".notice", "p.age > 62");
    browser.push("Keep mine");
    browser.push("Save");
    browser.see(".toast", "Saved");
    assert_eq!(served.read("hub.iql"), script("70"));
    browser.assert_only_refused("409");

    served.folder.write("hub.iql", script("+"));
    browser.click(".banner a", "Mend it");
    browser.see(".problem", "line 16");
}

#[test]
fn a_parked_message_is_inspected_replayed_and_dropped() {
    let served = Served::new(DIVIDING, &[]);
    served.send("hr", &[person(i64::MAX, 0), person(2, 0), person(2, 7)]);
    let browser = served.signed_in("parked");
    browser.see_all("tbody td:first-child", &["1", "2", "3"]);
    browser.screenshot("console-parked");
    browser.click(&labelled("Replay 1"), "");
    browser.see(".toast", "parked again");
    browser.click(&labelled("Drop 2"), "");
    browser.click("dialog button", "Drop");
    browser.see_all("tbody td:first-child", &["1"]);
    assert_eq!(served.take("crm", 1)[0]["body"]["id"], 2);

    browser.click("td a", "hr.person #1");
    browser.see(".sheet", &i64::MAX.to_string());
    served.apply(&served.replacing("dependency", "people", "mod 1000 p.pay", "p.pay"));
    browser.click(&labelled("Replay 1"), "");
    browser.see("td a", "to crm.contact #2");
}

#[test]
fn only_the_administrator_gets_in_and_the_keyboard_is_enough() {
    let served = Served::new(EVERY_STEP, &[]);
    let browser = Browser::open(&served.page(""));
    browser.type_into("input", &format!("{}{}", served.token("a"), key::ENTER));
    assert!(!browser.see("body", "not an administrator's token").contains("hub.iql"));
    browser.assert_only_refused("403");
    browser.type_into("input", &format!("{}{}", served.token(ADMIN), key::ENTER));
    browser.see(".card", "every");
    let tab_to = |selector: &str| {
        browser.eventually(|| {
            browser.press(key::TAB);
            let is_there = browser.run(&format!("return document.activeElement.matches({})", json!(selector))) == true;
            is_there.then_some(()).ok_or(format!("Tab does not reach `{selector}`"))
        })
    };
    tab_to(".card");
    browser.press(&[key::RIGHT, key::ENTER].concat());
    browser.see("h1:focus", "every");
    tab_to(CODE);
    tab_to("button[title^=Ctrl]");
    browser.press(key::ENTER);
    browser.see(".outcome", "It would run");
    assert_eq!(
        browser.run("return [location.hash, document.cookie, localStorage.length]"),
        json!(["#/dependency/every", "", 0])
    );

    served.iql(&["token", "--admin", "--revoke"]);
    browser.see("form", "Sign in");
    browser.assert_only_refused("401");
}

#[test]
fn each_page_has_an_address_and_fits_a_narrow_window() {
    let served = factory();
    served.send("ERP", &[insert(json!(r#"<job no="1" machine="m"><needs part="p" count="1"/></job>"#))]);
    let browser = served.signed_in("");
    let pages = [
        ("", "overdue"),
        ("dependencies?search=wh.picked", "floor.delay"),
        ("dependency/picking", "propagate list to"),
        ("systems", "WH.picked"),
        ("system/WH", "New token"),
        ("schema/floor.delay", "machine"),
        ("new/schema?system=WH", "It is added to"),
        ("new/template", "no problems"),
        ("transformations", "mergeByKey"),
        ("files", "picking.xslt"),
        ("file/job.xsd", "positiveInteger"),
        ("version/1", "route overdue"),
        ("monitor", "Delivered in all"),
        ("messages?to=WH", "to WH.picking #1"),
        ("message/1", "It waits in"),
        ("settings", "--step-timeout"),
        ("nowhere", "no such page"),
    ];
    browser.prefer("dark");
    browser.resize(600, 800);
    for (address, words) in pages {
        browser.go(&served.page(address));
        browser.see("main", words);
        assert_eq!(browser.run("return document.documentElement.scrollWidth <= innerWidth"), true, "{address}");
    }
}
