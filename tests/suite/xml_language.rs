//! XML in scripts and on the command line: files, encodings, messages, and what a stylesheet may read.

use std::fs;
use std::io::Write;
use std::sync::Arc;

use iql::xml::Schema;
use iql::{Answer, Control, Options, Permitted, Script, Session};

use crate::cli::{Folder, Ran};
use crate::remote::server::{Reply, Server};

fn stylesheet(top: &str, template: &str) -> String {
    format!(
        r#"<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">{top}
           <xsl:template match="/">{template}</xsl:template></xsl:stylesheet>"#
    )
}

const TEXT: &str = r#"<xsl:output method="text"/>"#;

/// It gives the text of the document that its input names.
fn reader() -> String {
    stylesheet(TEXT, r#"<xsl:value-of select="document(string(/a))"/>"#)
}

fn schema(content: &str) -> String {
    format!(r#"<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema">{content}</xs:schema>"#)
}

/// Runs a script that stands in `job`.
fn run(folder: &Folder, script: &str) -> Ran {
    folder.write("job/main.iql", script);
    folder.iql(&["run", "job/main.iql", "--format", "csv"])
}

fn look_up(folder: &Folder, before: &str, location: &str) -> Ran {
    run(folder, &format!(r#"{before} xslt "read.xslt" "<a>{location}</a>";"#))
}

#[track_caller]
fn assert_gives(ran: Ran, value: &str) {
    assert_eq!((ran.status, ran.out.lines().last()), (0, Some(value)), "{ran:?}");
}

#[track_caller]
fn assert_refused(ran: Ran, words: &str) {
    assert!(ran.status == 1 && ran.err.contains(words) && !format!("{ran:?}").contains("hidden"), "{ran:?}");
}

fn job() -> Folder {
    Folder::with(&[("job/read.xslt", &reader()), ("job/in/a.xml", "<a>near</a>"), ("jobs/b.xml", "<b>hidden</b>")])
}

#[test]
fn a_stylesheet_reads_under_the_folders_that_its_script_allows() {
    let folder = job();
    assert_gives(look_up(&folder, "", "in/../in/a.xml"), "near");
    let absolute = format!("file://{}/jobs/b.xml", folder.0.path().display());
    for location in ["../jobs/b.xml", "../jobs/none.xml", "in/..%2f..%2fjobs/b.xml", &absolute] {
        assert_refused(look_up(&folder, "", location), "/jobs\";`");
    }
    assert_gives(look_up(&folder, r#"allow "../jobs";"#, "../jobs/b.xml"), "hidden");
}

#[cfg(unix)]
#[test]
fn links_do_not_lead_out_and_special_files_are_not_read() {
    let folder = job();
    let path = |name: &str| folder.0.path().join(name);
    std::os::unix::fs::symlink(path("jobs"), path("job/linked")).unwrap();
    std::os::unix::fs::symlink(path("jobs/b.xml"), path("job/b.xml")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(path("job/pipe.xml")).status().unwrap().success());
    assert_refused(look_up(&folder, "", "linked/b.xml"), "outside the folders");
    assert_refused(look_up(&folder, "", "b.xml"), "outside the folders");
    assert_refused(look_up(&folder, "", "pipe.xml"), "not a regular file");
}

#[test]
fn imports_entities_and_schemas_keep_the_same_rule_and_data_loads_nothing() {
    let folder = job();
    let doctype = |to: &str| format!("<!DOCTYPE a [<!ENTITY e SYSTEM '{to}'>]>");
    folder.write("jobs/base.xslt", stylesheet(TEXT, "imported"));
    folder.write("jobs/types.xsd", schema(r#"<xs:element name="a"/>"#));
    folder.write("job/import.xslt", stylesheet(r#"<xsl:import href="../jobs/base.xslt"/>"#, ""));
    folder.write("job/entity.xslt", doctype("../jobs/b.xml") + &stylesheet("", "&e;"));
    folder.write("job/a.xsd", schema(r#"<xs:include schemaLocation="../jobs/types.xsd"/>"#));
    for call in [r#"xslt "import.xslt""#, r#"xslt "entity.xslt""#, r#"validate "a.xsd""#] {
        assert_refused(run(&folder, &format!(r#"{call} "<a/>";"#)), "outside the folders");
        assert_eq!(run(&folder, &format!(r#"allow "../jobs"; {call} "<a/>";"#)).status, 0);
    }
    folder.write("job/data.xml", doctype("../jobs/b.xml") + "<a>&e;</a>");
    assert_refused(run(&folder, r#"allow "../jobs"; xmlFile "data.xml";"#), "no such entity");
}

#[test]
fn a_script_names_any_file_and_its_data_only_those_that_are_allowed() {
    let folder = job();
    assert_gives(run(&folder, r#"xpath "/b" (xmlFile "../jobs/b.xml");"#), "hidden");
    let from_rows = |file| format!(r#"source t(f: string) = ["{file}"]; [xpath "/*" (xmlFile r.f) | r <- t];"#);
    assert_gives(run(&folder, &from_rows("in/a.xml")), "near");
    assert_refused(run(&folder, &from_rows("../jobs/b.xml")), "outside the folders");
    assert_refused(run(&folder, r#"xmlFile (xpath "/a" "<a>../jobs/b.xml</a>");"#), "outside the folders");
}

#[test]
fn a_url_is_read_only_if_it_is_allowed_even_after_a_redirect() {
    let server = Server::http(|asked| match asked.url.path() {
        "/open/moved.xml" => Reply::bare(302, "").with("Location", "/open/a.xml"),
        "/open/out.xml" => Reply::bare(302, "").with("Location", "/opened/b.xml"),
        "/open/a.xml" => Reply::file(asked, "<a>served</a>"),
        _ => Reply::file(asked, "<b>hidden</b>"),
    });
    let (folder, url) = (job(), &server.url);
    assert_refused(look_up(&folder, "", &format!("{url}/open/a.xml")), &format!("allow \"{url}/open/\";"));
    assert!(server.requests().is_empty());
    let get = |path: &str| look_up(&folder, &format!("allow \"{url}/open\";"), &format!("{url}{path}"));
    assert_gives(get("/open/moved.xml"), "served");
    assert_refused(get("/open/out.xml"), "redirects to");
    assert_refused(get("/open/../opened/b.xml"), "outside the folders");
    assert_refused(get("/open/..%2Fopened/b.xml"), "outside the folders");
    assert!(server.requests().iter().all(|asked| asked.url.path().starts_with("/open/")));
}

#[test]
fn a_view_follows_its_stylesheet_and_documents_however_soon_they_change() {
    let (folder, mut session) = (job(), Session::new(Options::default()).unwrap());
    let mut ask = |text: &str| {
        let script = Script { folder: folder.0.path().join("job"), ..Script::new("entry", text) };
        let Answer::Bag(rows) = session.evaluate(&script).unwrap().remove(0).answer else { panic!("it is a bag") };
        rows.iter().map(|value| value.plain()).collect::<String>()
    };
    let view = r#"let v = [xslt "read.xslt" d ++ xpath "/a" (xmlFile "in/a.xml") | d <- ["<a>in/a.xml</a>"]]; v;"#;
    assert_eq!(ask(view), "nearnear");
    for round in 0..10 {
        folder.write("job/in/a.xml", format!("<a>{round}</a>"));
        assert_eq!(ask("v;"), format!("{round}{round}"));
    }
    folder.write("job/read.xslt", stylesheet(TEXT, "new"));
    assert_eq!(ask("v;"), "new9");
}

#[test]
fn messages_and_a_forgotten_namespace_are_notes() {
    let template = r#"<xsl:message>saw <xsl:value-of select="."/></xsl:message><b/>"#;
    let folder = Folder::with(&[("job/say.xslt", &stylesheet("", template))]);
    let rows = r#"[(xpath "/b" r, length r) | d <- ["<a>2</a>", "<a>1</a>"]; let r = xslt "say.xslt" d];"#;
    assert_eq!(run(&folder, rows).err, "Note: say.xslt: saw 1\nNote: say.xslt: saw 2\n");
    assert!(run(&folder, r#"xpath "/a" "<a xmlns='urn:x'/>";"#).err.contains("write `_:a`"));
    assert_eq!(run(&folder, r#"xpath "/_:a/@a" "<a xmlns='urn:x'/>";"#).err, "");
}

#[test]
fn many_rows_are_transformed_alike_on_any_number_of_threads() {
    let rows: String = (1..=3000).map(|number| format!("<a>{number}</a>\n")).collect();
    let double = stylesheet("", r#"<b><xsl:value-of select="2 * /a"/></b>"#);
    let folder = Folder::with(&[("t.csv", &format!("d\n{rows}")), ("double.xslt", &double)]);
    let script = r#"source t(d: xml) from "t.csv";
        count [r | r <- t; toInt (xpath "/b" (xslt "double.xslt" r.d)) = 2 * toInt (xpath "/a" r.d)];"#;
    for threads in ["1", "4"] {
        assert_gives(folder.iql(&["run", "-e", script, "--format", "csv", "--threads", threads]), "3000");
    }
}

#[test]
fn a_document_is_exported_in_its_encoding_and_a_column_as_text() {
    let (folder, latin) = (job(), b"<?xml version='1.0' encoding='ISO-8859-1'?>\r\n<a>\xe9</a>");
    let output = r#"<xsl:output method="text" encoding="ISO-8859-1"/>"#;
    folder.write("job/latin.xml", latin);
    folder.write("job/text.xslt", stylesheet(output, r#"<xsl:value-of select="."/>"#));
    let script = r#"let d = xmlFile "latin.xml";
        export d to "copy.xml";
        export xslt "text.xslt" d to "out.txt";
        export [{n} | n <- xpathNodes "/a" (xmlFile "copy.xml")] to "rows.parquet";
        source back(n: xml) from "rows.parquet";
        [xpath "/a" r.n | r <- back];"#;
    assert_gives(run(&folder, script), "é");
    let read = |name: &str| fs::read(folder.0.path().join("job").join(name)).unwrap();
    assert_eq!((read("copy.xml"), read("out.txt")), (latin.to_vec(), vec![0xe9]));
}

#[test]
fn the_graph_follows_a_column_through_xml() {
    let script = r#"source t(body: xml) = ["<a>1</a>"]; let v = [{n: xpath "/a" r.body} | r <- t];"#;
    let ran = Folder::with(&[("a.iql", script)]).iql(&["graph", "a.iql", "--format", "json"]);
    assert!(ran.status == 0 && ran.out.contains("xpath") && ran.out.contains("body"), "{ran:?}");
}

#[test]
fn the_command_transforms_a_file_or_its_input() {
    let top = r#"<xsl:output method="text" encoding="ISO-8859-1"/><xsl:param name="end"/>"#;
    let folder = job();
    folder.write("job/end.xslt", stylesheet(top, r#"<xsl:value-of select="concat(., $end)"/>"#));
    let mut child = folder.command(&["xslt", "job/end.xslt", "--param", "end=!"]).spawn().unwrap();
    let utf16: Vec<u8> = "\u{feff}<a>é</a>".encode_utf16().flat_map(u16::to_le_bytes).collect();
    child.stdin.take().unwrap().write_all(&utf16).unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"\xe9!");

    folder.write("d.xml", "<a>../jobs/b.xml</a>");
    folder.write("bad.xml", "<a>\n</b>");
    assert_refused(folder.iql(&["xslt", "job/read.xslt", "d.xml"]), "--allow ");
    assert_gives(folder.iql(&["xslt", "job/read.xslt", "d.xml", "--allow", "jobs"]), "hidden");
    assert_refused(folder.iql(&["xslt", "job/end.xslt", "bad.xml"]), "bad.xml:2:1");
    assert_refused(folder.iql(&["xslt", "job/end.xslt", "d.xml", "--param", "and=1"]), "did you mean `end`?");
}

#[test]
fn a_schema_is_read_once_and_serves_many_threads() {
    let outer = r#"<xs:import namespace="urn:n" schemaLocation="n.xsd"/><xs:element name="a"><xs:complexType>
        <xs:sequence><xs:element xmlns:n="urn:n" ref="n:b" maxOccurs="2"/></xs:sequence></xs:complexType></xs:element>"#;
    let inner = schema(r#"<xs:element name="b" type="xs:int"/>"#).replacen('>', r#" targetNamespace="urn:n">"#, 1);
    let (folder, control) = (Folder::with(&[("a.xsd", &schema(outer)), ("n.xsd", &inner)]), Control::default());
    let files = Arc::new(Permitted::new(folder.0.path(), &[], None, ["", ""], control.clone()));
    let schema = Schema::load(iql::locate(folder.0.path(), "a.xsd").unwrap(), files).unwrap();
    drop(folder);
    assert!(!schema.is_current());
    let validate = |doctype: &str, value: &str| {
        let validated = schema.validate(&format!("{doctype}<a>\n <b xmlns='urn:n'>{value}</b></a>"), &control);
        validated.map_err(|error| error.place().unwrap().line_and_column())
    };
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                assert_eq!(validate("", "1<!-- and -->2"), Ok(()));
                assert_eq!(validate("", "x"), Err((2, 2)));
                assert_eq!(validate("<!DOCTYPE a [<!ENTITY e '7'>]>", "&e;"), Ok(()));
                assert!(validate("<!DOCTYPE a [<!ENTITY e SYSTEM 'n.xsd'>]>", "&e;").is_err());
            });
        }
    });
}
