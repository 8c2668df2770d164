//! What the administrator's token can and cannot do to the server's machine, and the secrets that stay off the page.

use serde_json::json;

use super::STAFF;
use crate::cli::Folder;
use crate::server::served::{ADMIN, LINES, Served};

const COPY: &str = r#"<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
    <xsl:template match="/"><xsl:copy-of select="."/></xsl:template></xsl:stylesheet>"#;
const REACHING: &str = r#"
let file = "ages.csv";
source ages from file;
let home = env "HOME";
let script = "true";
let how = {flag: "-n"};
route echo { wait hr.person as p; exec ["echo", how.flag]; }
route notify { wait hr.person as p; filter p with \p -> p.age > 1; exec ["sh", "-c", script, p.name]; }
route running(origin, program) { wait origin as m; exec [program]; }
route stamped { wait hr.person as p; filter p with \p -> p.name != home; }
"#;

fn reaching(flags: &[&str]) -> Served {
    let script = format!("{STAFF}{REACHING}");
    let files = [
        ("hub.iql", &*script),
        ("ages.csv", "age\n1\n"),
        ("private.csv", "hush\n1\n"),
        ("copy.xslt", COPY),
        ("more.iql", ""),
    ];
    Served::within(Folder::with(&files), flags)
}

#[test]
fn an_edit_names_no_new_program_file_place_or_variable() {
    let served = reaching(&[]);
    let (script, outside) = (served.read("hub.iql"), Folder::with(&[("copy.xslt", COPY)]));
    let outside = outside.0.path().join("copy.xslt");
    #[cfg(unix)]
    std::os::unix::fs::symlink(&outside, served.folder.0.path().join("link.xslt")).unwrap();
    let transform = |function: &str| format!("route r {{ wait hr.person as p; transform p with {function}; }}");
    let added = [
        r#"route r { wait hr.person as p; if (p.age > 1) { exec ["touch", "ran"]; } }"#.into(),
        r#"route r(o, script) { wait o as p; exec ["sh", "-c", script, p.name]; }"#.into(),
        r#"dependency d = running(hr, "./other");"#.into(),
        r#"dependency d = xrl "other.xrl";"#.into(),
        r#"source s from "private.csv";"#.into(),
        r#"let place = {name: "private.csv"}; source s from place.name;"#.into(),
        r#"system s at "dir:." { schema s = xml; }"#.into(),
        r#"system s { schema s = xsd "private.csv"; }"#.into(),
        r#"export ages to "ages.csv";"#.into(),
        r#"target t = ages to "out.csv";"#.into(),
        r#"import "more.iql";"#.into(),
        r#"allow "..";"#.into(),
        r#"let v = sql "select 1";"#.into(),
        "let read = xmlFile;".into(),
        r#"let v = (\f _ -> f "private.csv") xmlFile "copy.xslt";"#.into(),
        transform(r#"\p -> {name: `env` "PATH"}"#),
        transform(r"\p -> {name: home}"),
        transform(r"\p -> xmlFile p.name"),
        transform(r#"\p -> xmlFile "private.csv""#),
        transform(r#"xslt "../copy.xslt""#),
        transform(&format!("xslt {}", json!(outside))),
        #[cfg(unix)]
        transform(r#"xslt "link.xslt""#),
    ];
    let changed = [
        served.replacing("value", "file", "ages", "private"),
        served.replacing("dependency", "echo", "exec", r"transform p with \p -> {flag: p.name} as how; exec"),
        served.replacing("value", "script", "true", "touch ran"),
        served.replacing("dependency", "notify", "\"sh\"", "\"bash\""),
        served.replacing("dependency", "stamped", "p.name != home", "toInt home > 0"),
        served.replacing("file", "hub.iql", "source ages", "let file = \"private.csv\"; source ages"),
    ];
    for edit in added.iter().map(|text: &String| served.adding("dependency", text)).chain(changed) {
        let checked = served.post("check", &edit).body;
        assert!(checked.contains("the console may not") && !checked.contains("hush"), "{edit}: {checked}");
        served.post("apply", &edit).assert_refused(403, "--edits any");
        served.attempt(&edit, "hr.person", "{}").assert_refused(403, "--edits any");
    }
    assert_eq!(served.read("hub.iql"), script);
}

#[test]
fn what_the_script_reaches_already_can_be_used_and_edited_round() {
    let served = reaching(&[]);
    served.apply(&served.replacing("dependency", "notify", "p.age > 1", "member ages {age: p.age}"));
    served.apply(&served.replacing("schema", "hr.person", "age: int", "age: int, env: string"));
    served.apply(&served.adding("transformation", r#"let copied = xslt "copy.xslt";"#));
    served.apply(
        &served.adding("dependency", r#"route again { wait hr.person as p; exec ["sh", "-c", script, p.name]; }"#),
    );
    served.apply(&served.adding("value", "source people from hr.person;"));
    served.apply(&served.deleting("dependency", "stamped"));
}

#[test]
fn a_flag_allows_any_edit_or_none() {
    let edit = |served: &Served| served.adding("value", r#"source s from "private.csv";"#);
    let served = reaching(&["--edits", "any"]);
    served.apply(&edit(&served));

    let served = reaching(&["--edits", "none"]);
    served.post("apply", &served.replacing("dependency", "adults", "18", "21")).assert_refused(403, "--edits none");
    let tried = served.attempt(
        &served.changing("dependency", "adults", str::to_owned),
        "hr.person",
        r#"{"id":1,"name":"A","age":20}"#,
    );
    assert_eq!(tried.json()["total"], 1);
}

/// Its systems are at a port on which this test listens, and never answers.
fn with_passwords(flags: &[&str]) -> (Served, String, std::net::TcpListener) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap();
    let script = format!(
        r#"let word = "ZéroKW";
system one at "nats://ann:QQ*7QQ@{host}/one" {{ schema s = {{id: int}}; }}
# It was nats://ann:QQolder@host
system two at "nats://bo:" ++ word ++ "@{host}/two" {{ schema s = {{id: int}}; }}
route backup {{ wait one as m; exec ["./copy", "postgres://ann:QQ3QQ@db/shop"]; }}
"#
    );
    (Served::new(&script, flags), script, listener)
}

#[test]
fn a_password_reaches_no_page_and_survives_an_edit() {
    let (served, script, _listener) = with_passwords(&[]);
    let assert_masked = |text: &str| assert!(!["QQ", "Zéro", "KW"].iter().any(|it| text.contains(it)), "{text}");
    let requests =
        ["status", "monitor", "map", "definitions?kind=system,schema,value", "definition?kind=file&name=hub.iql"];
    requests.into_iter().for_each(|request| assert_masked(&served.get(request).to_string()));
    for (kind, name) in [("system", "one"), ("system", "two"), ("value", "word")] {
        assert_masked(&served.definition(kind, name).to_string());
    }
    for (old, new) in
        [("{id: int}", "{id: wrong}"), ("at \"", "at at \""), ("let word", "let other"), ("\";\n", "\" + 1;\n")]
    {
        let checked = served.post("check", &served.replacing("file", "hub.iql", old, new)).json();
        assert!(checked["problems"][0].is_object(), "{checked}");
        assert_masked(&checked.to_string());
    }
    let tried = served.attempt(&served.changing("dependency", "backup", str::to_owned), "one.s", r#"{"id": 1}"#).json();
    assert_eq!(tried["programs"], json!([["./copy", "postgres://ann:*****@db/shop"]]));
    assert_masked(&(tried.to_string() + &served.definition("dependency", "backup").to_string()));
    served.post("apply", &served.adding("transformation", "let f x = {word};")).assert_refused(403, "holds a password");
    served
        .post("apply", &served.replacing("system", "one", "127.0.0.1", "localhost"))
        .assert_refused(403, "where a system is");

    served.apply(&served.replacing("system", "one", "{id: int}", "{n: int}"));
    served.apply(&served.replacing("file", "hub.iql", "let word", "# Moved.\nlet word"));
    assert_eq!(served.read("hub.iql"), format!("# Moved.\n{}", script.replacen("{id: int}", "{n: int}", 1)));
    served.folder.write("hub.iql", format!("{script} wrong +;"));
    crate::server::served::eventually(|| served.get("status")["refusal"].is_string());
    requests.into_iter().for_each(|request| assert_masked(&served.get(request).to_string()));
    assert_masked(&served.read("log"));
}

#[test]
fn what_only_looks_like_a_password_is_shown_and_edited() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let script = r#"system shop at "nats://ann:shop@HOST/one" { schema s = {id: int}; } # ask ann@corp
system crm { schema s = {link: string, to: string}; }
route links {
  wait shop.s as m;
  transform m with \m -> {link: "https://web/item?id=" ++ toString m.id, to: "mailto:ann@corp"};
  propagate m to crm;
}
"#;
    let script = script.replace("HOST", &listener.local_addr().unwrap().to_string()).replace('\n', "\r\n");
    let served = Served::new(&script, &[]);
    assert_eq!(served.definition("file", "hub.iql")["text"], script.replace(":shop@", ":****@").replace('\r', ""));
    let edit = served.replacing("dependency", "links", "?id=", "?n=");
    let tried = served.attempt(&edit, "shop.s", r#"{"id": 1}"#).json();
    assert_eq!(tried["delivered"][0]["body"], r#"{"link":"https://web/item?n=1","to":"mailto:ann@corp"}"#);
    served.apply(&edit);
    served.apply(&served.replacing("schema", "shop.s", "int}", "int, n: int}"));
    assert_eq!(served.read("hub.iql"), script.replace("?id=", "?n=").replace("int}", "int, n: int}"));
}

#[test]
fn stars_are_never_written_as_a_password() {
    let (served, script, _listener) = with_passwords(&["--edits", "any"]);
    let copy = served.definition("system", "one")["text"].as_str().unwrap().replace("one", "three");
    served.post("apply", &served.adding("system", &copy)).assert_refused(422, "these stars stand for no password");
    served.apply(&served.replacing("system", "one", "ann:", "anne:"));
    assert_eq!(served.read("hub.iql"), script.replacen("ann:", "anne:", 1));

    served.folder.write("hub.iql", format!("{script}# Such as nats://ann:***@host\n"));
    let cut_short = served.replacing("file", "hub.iql", "ann:******@127", "ann:*****@127");
    served.post("apply", &cut_short).assert_refused(422, "these stars stand for no password");
}

#[test]
fn the_page_has_no_data_and_its_requests_are_closed_to_other_sites() {
    let served = Served::new(STAFF, &[]);
    let open = |request: &str| served.try_ask(None, request, LINES, "").unwrap();
    let (page, status) = (open("GET /console"), served.ask(ADMIN, "GET /console/status"));
    assert!(page.status == 200 && !page.body.contains("hub.iql") && open("GET /assets/console/main.js").status == 200);
    assert_eq!(
        (open("GET /assets/console/../../lib.rs").status, &*open("GET /").headers["location"]),
        (404, "console")
    );
    for answer in [&page, &status] {
        assert_eq!([&answer.headers["referrer-policy"], &answer.headers["cache-control"]], ["no-referrer", "no-store"]);
        assert!(answer.headers["content-security-policy"].contains("frame-ancestors 'none'"));
    }
    // No other site's page can send the token without this request's leave, and nothing but the header stands for it.
    let token = served.token(ADMIN);
    for refused in [open("OPTIONS /console/apply"), open(&format!("GET /console/status?token={token}"))] {
        assert!(refused.status == 401 && !refused.headers.keys().any(|name| name.starts_with("access-control")));
    }
    let [known, unknown] = ["adults", "none"]
        .map(|name| served.ask("hr", &format!("GET /console/definition?kind=dependency&name={name}")));
    assert!(known.status == 403 && known == unknown && !served.read("log").contains(&token));
}
