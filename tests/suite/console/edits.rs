//! What an edit does to the script's files.

use serde_json::json;

use super::{STAFF, each, insert};
use crate::cli::Folder;
use crate::server::served::{Served, eventually};

#[test]
fn an_edit_changes_only_its_definition_and_runs_at_once() {
    let mixed = format!("\u{feff}{}", STAFF.replacen(";\n", ";\r\n", 2).replace("comes\n", "comes\r"));
    for script in [STAFF.into(), STAFF.replace('\n', "\r\n"), mixed] {
        let shown = script.replace("\r\n", "\n").replace('\r', "\n");
        let served = Served::new(&script, &[]);
        assert_eq!(served.definition("file", "hub.iql")["text"], shown);
        let answer = served.apply(&served.replacing("dependency", "adults", ">= 18", ">= 16"));
        assert_eq!(answer, json!({"version": 2, "defines": {"kind": "dependency", "name": "adults"}}));
        assert_eq!(served.read("hub.iql"), script.replace(">= 18", ">= 16"));
        served.send("hr", &[insert(json!({"id": 1, "name": "Bo", "age": 17}))]);
        assert_eq!(served.pending("crm").len(), 1);
        served.apply(&served.replacing("file", "hub.iql", ">= 16", ">= 18"));
        assert_eq!(served.read("hub.iql"), script);
    }
}

#[test]
fn what_is_added_goes_where_it_can_be_used_and_leaves_no_trace_when_deleted() {
    let served = Served::new(STAFF, &[]);
    let schema = |system: &str, text: &str| json!({"kind": "schema", "system": system, "revision": served.definition("system", system)["revision"], "text": text});
    served.apply(&served.adding("transformation", "## Shouts.\nlet loud p = {..p, name: upper p.name}"));
    served.apply(&served.adding("system", "system mail { schema person = xml; }\n"));
    served.apply(&schema("crm", "schema lead = xml;"));
    served.apply(&schema("hr", "schema post = xml"));
    served.apply(&served.adding("dependency", "dependency all = forwardAs(hr.person, mail, loud);"));
    let expected = STAFF
        .replace("key (id); }  #", "key (id); schema post = xml; }  #")
        .replace("key (id);\n}\n", "key (id);\n    schema lead = xml;\n}\n\nsystem mail { schema person = xml; }\n")
        .replace("## Only", "## Shouts.\nlet loud p = {..p, name: upper p.name};\n\n## Only")
        .replace("/* The", "dependency all = forwardAs(hr.person, mail, loud);\n\n/* The");
    assert_eq!(served.read("hub.iql"), expected);
    assert_eq!(each(&served.definition("transformation", "loud")["users"], "name"), ["all"]);

    served.apply(&served.adding("value", "let age = 1;"));
    assert_eq!(served.definition("dependency", "adults")["uses"], json!([]));
    served.apply(&served.deleting("value", "age"));
    served.post("apply", &served.deleting("transformation", "loud")).assert_refused(422, "unknown name `loud`");
    let added = [
        ("dependency", "all"),
        ("schema", "hr.post"),
        ("schema", "crm.lead"),
        ("system", "mail"),
        ("transformation", "loud"),
    ];
    added.into_iter().for_each(|(kind, name)| drop(served.apply(&served.deleting(kind, name))));
    assert_eq!(served.read("hub.iql"), STAFF);
}

#[test]
fn a_script_can_be_built_from_nothing() {
    let served = Served::new("", &[]);
    served.apply(&served.adding("system", "system a { schema s = xml } # first"));
    served.apply(&served.adding("system", "system b { schema s = xml }"));
    served.apply(&served.adding("dependency", "dependency d = forward(a, b)"));
    let expected =
        "system a { schema s = xml } # first\n\nsystem b { schema s = xml }\n\ndependency d = forward(a, b);\n";
    assert_eq!(served.read("hub.iql"), expected);

    served.apply(&served.adding("system", "system c { # empty\n}"));
    let revision = &served.definition("system", "c")["revision"];
    served.apply(&json!({"kind": "schema", "system": "c", "revision": revision, "text": "schema s = xml;"}));
    assert!(served.read("hub.iql").contains("system c { # empty\n  schema s = xml;\n}"));
}

#[test]
fn a_faulty_edit_is_shown_at_its_place_and_never_written() {
    let script = format!("{STAFF}let one = 1; let two = 2;\n");
    let served = Served::new(&script, &[]);
    let edit =
        served.changing("dependency", "adults", |text| text.replace("as it comes", "é😀").replace("p.age", "p.agee"));
    let problem = &served.post("check", &edit).json()["problems"][0];
    let [start, end] = [0, 1].map(|end| problem["range"][end].as_u64().unwrap() as usize);
    let units: Vec<_> = edit["text"].as_str().unwrap().encode_utf16().collect();
    assert!(String::from_utf16(&units[start..end]).unwrap().ends_with("agee") && problem["line"] == 10, "{problem}");
    served.post("apply", &edit).assert_refused(422, "hub.iql:10: ");

    let elsewhere =
        &served.post("check", &served.replacing("schema", "hr.person", "age", "years")).json()["problems"][0];
    assert!(elsewhere["range"].is_null() && elsewhere["excerpt"].as_str().unwrap().contains("p.age"), "{elsewhere}");
    // The comment at the end of the file would close this one, and the route between them would be gone.
    served.post("apply", &served.adding("transformation", "let f x = x; /*")).assert_refused(422, "hub.iql:7");
    served.post("apply", &served.adding("transformation", "let upper x = x;")).assert_refused(422, "defined already");
    served
        .post("apply", &served.adding("template", "route forward(a) { wait a; }"))
        .assert_refused(422, "defined already");
    let built_in = json!({"kind": "template", "name": "forward", "revision": "", "text": ""});
    served.post("apply", &built_in).assert_refused(422, "standard library");
    assert_eq!(served.read("hub.iql"), script);

    served.apply(&served.replacing("value", "one", "1;", "3; # three"));
    assert!(served.read("hub.iql").ends_with("let one = 3; # three\n let two = 2;\n"));
}

#[test]
fn an_edit_of_a_file_that_has_changed_is_refused() {
    let served = Served::new(STAFF, &[]);
    let [first, second] = ["16", "21"].map(|age| served.replacing("dependency", "adults", "18", age));
    served.apply(&first);
    served.post("apply", &second).assert_refused(409, "hub.iql has changed meanwhile");

    let (edit, theirs) = (served.replacing("dependency", "adults", "16", "21"), STAFF.replace("18", "30"));
    served.folder.write("hub.iql", &theirs);
    served.post("apply", &edit).assert_refused(409, "hub.iql has changed meanwhile");
    assert_eq!(served.read("hub.iql"), theirs);
    eventually(|| served.definition("dependency", "adults")["text"].as_str().unwrap().contains(">= 30"));
}

#[test]
fn of_edits_at_the_same_time_one_is_written() {
    let served = Served::new(STAFF, &[]);
    let edits = ["1", "2", "3", "4"].map(|age| served.replacing("dependency", "adults", "18", age));
    let statuses = std::thread::scope(|scope| {
        edits.each_ref().map(|edit| scope.spawn(|| served.post("apply", edit).status)).map(|it| it.join().unwrap())
    });
    let winner = statuses.iter().position(|status| *status == 200).unwrap();
    assert_eq!(statuses.iter().filter(|status| **status == 409).count(), 3);
    assert_eq!(served.read("hub.iql"), STAFF.replace("18", &(winner + 1).to_string()));
}

#[test]
fn a_script_that_is_faulty_on_disk_can_be_mended() {
    let served = Served::new(STAFF, &[]);
    served.folder.write("hub.iql", STAFF.replace(">= 18", ">= >= 21"));
    eventually(|| served.get("status")["refusal"].is_string());
    served.post("apply", &served.replacing("dependency", "adults", "18", "16")).assert_refused(409, "has changed");
    served.apply(&served.replacing("file", "hub.iql", ">= >=", ">="));
    assert_eq!(served.read("hub.iql"), STAFF.replace("18", "21"));
    eventually(|| served.get("status")["refusal"].is_null());
}

#[test]
fn a_definition_is_edited_in_the_file_that_has_it() {
    let (main, library) = ("import \"lib/staff.iql\";\n", "lib/staff.iql");
    let served = Served::within(Folder::with(&[("hub.iql", main), (library, STAFF)]), &[]);
    served
        .post("apply", &served.replacing("dependency", "adults", "p.age", "p.agee"))
        .assert_refused(422, "lib/staff.iql:10");
    served.apply(&served.replacing("dependency", "adults", "18", "21"));
    served.apply(&served.adding("dependency", "dependency own = forward(crm, crm);"));
    assert_eq!(served.read(library), STAFF.replace("18", "21"));
    assert_eq!(served.read("hub.iql"), format!("{main}\ndependency own = forward(crm, crm);\n"));
    assert_eq!(each(&served.get("definitions?kind=file")["items"], "name"), ["hub.iql", library]);
}

#[test]
#[cfg(unix)]
fn a_file_keeps_its_mode_and_its_link_and_one_that_is_read_only_stays() {
    use std::fs::{Permissions, read_dir, set_permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::with(&[("real/hub.iql", STAFF)]);
    let [link, real] = ["hub.iql", "real/hub.iql"].map(|name| folder.0.path().join(name));
    symlink(&real, &link).and_then(|()| set_permissions(&real, Permissions::from_mode(0o640))).unwrap();
    let served = Served::within(folder, &[]);
    served.apply(&served.replacing("dependency", "adults", "18", "21"));
    assert!(link.is_symlink() && real.metadata().unwrap().permissions().mode() & 0o777 == 0o640);

    set_permissions(&real, Permissions::from_mode(0o440)).unwrap();
    served
        .post("apply", &served.deleting("dependency", "adults"))
        .assert_refused(409, "cannot write hub.iql: it is read-only");
    assert_eq!(served.read("real/hub.iql"), STAFF.replace("18", "21"));
    assert_eq!(read_dir(real.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn an_edit_that_the_store_cannot_take_is_taken_back() {
    let script = "system a { schema s = {id: int, note: string} key (id); } source rows from a;";
    let served = Served::new(script, &[]);
    served.send("a", &[insert(json!({"id": 1, "note": "text"}))]);
    served
        .post("apply", &served.replacing("schema", "a.s", "string", "int"))
        .assert_refused(422, "the edit is taken back");
    assert_eq!(served.read("hub.iql"), script);
}

#[test]
fn a_check_tells_what_would_become_of_waiting_instances() {
    let route = "route pair { wait hr.person as a by a.id; wait hr.person as b by b.id; }";
    let served = Served::new(&format!("{STAFF}{route}"), &[]);
    served.send("hr", &[insert(json!({"id": 1, "name": "Bo", "age": 17}))]);
    let effects = |edit| served.post("check", &edit).json()["effects"].take();
    assert_eq!(effects(served.replacing("dependency", "pair", "b.id", "b.age")), json!([]));
    assert_eq!(
        effects(served.deleting("dependency", "pair")),
        json!(["`pair` has 1 waiting instance, whose messages will be parked."])
    );
}

#[test]
fn a_message_completes_to_its_fields() {
    let served = Served::new(STAFF, &[]);
    let edit = served.replacing("dependency", "adults", "p.age", "p.a");
    let offset = edit["text"].as_str().unwrap().find("p.a").unwrap() + 3;
    let offer = served.post("complete", &json!({"edit": edit, "offset": offset})).json();
    assert_eq!((&offer["typed"], each(&offer["items"], "text")), (&json!(1), vec!["age".to_owned()]));
}
