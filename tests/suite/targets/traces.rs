//! What a later trace says of the files that a target was written from.

use std::fs;

use crate::cli::Folder;

#[test]
fn a_later_trace_says_which_files_have_changed() {
    for location in [r#""out/t.csv""#, r#""out/t.db" with {table: "t", mode: "replace"}"#] {
        let script =
            format!(r#"source raw from "in/*.csv"; source other from "other.csv"; target T = raw to {location};"#);
        let files = [("load.iql", &*script), ("in/a.csv", "n\n1\n"), ("in/b.csv", "n\n2\n"), ("other.csv", "n\n1\n")];
        let folder = Folder::with(&files);
        let trace = || folder.load(r#"import "load.iql"; trace origin {n: 1} in T;"#);
        assert_eq!(trace(), "");
        folder.load(&script);
        folder.write("in/a.csv", "n\n1\n");
        folder.write("other.csv", "n\n5\n");
        assert_eq!(trace(), "");

        folder.write("in/a.csv", "n\n1\n4\n");
        fs::rename(folder.0.path().join("in/b.csv"), folder.0.path().join("in/c.csv")).unwrap();
        assert!(trace().contains("(in/a.csv has changed, in/c.csv was added, in/b.csv has gone)"), "{}", trace());
        folder.refuses(&format!("{script} assert false;"), &["assertion"]);
        assert!(trace().contains("the sources of `T` have changed"));
        folder.load(&script);
        assert_eq!(trace(), "");

        let record = folder.listing().into_iter().find(|name| name.ends_with(".sources")).unwrap();
        folder.write(&record, r#"{"version": 2}"#);
        assert!(trace().contains("it is of version 2, and this iql reads 1"), "{}", trace());
    }
}

#[test]
fn the_documents_and_stylesheets_that_a_script_names_are_recorded() {
    let script = r#"target T = [{n: xslt "s.xsl" (toXml n)} | n <- xpathNodes "//a" (xmlFile "d.xml")] to "t.csv";
                    target U = [{n: xpath "." (xmlFile "other.xml")}] to "u.csv";"#;
    let stylesheet = r#"<o xsl:version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"/>"#;
    let folder =
        Folder::with(&[("load.iql", script), ("d.xml", "<a>1</a>"), ("other.xml", "<a/>"), ("s.xsl", stylesheet)]);
    let trace = || folder.load(r#"import "load.iql"; trace origin _ in T;"#);
    folder.load(script);
    folder.write("other.xml", "<b/>");
    assert_eq!(trace(), "");
    folder.write("d.xml", "<a>2</a>");
    folder.write("s.xsl", stylesheet.replace("<o", "<p"));
    assert!(trace().contains("(d.xml has changed, s.xsl has changed)"), "{}", trace());
}
