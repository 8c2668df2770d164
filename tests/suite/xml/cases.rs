//! Runs the files in `cases`. A case is a line and the indented ones after it: an expression, or else what
//! [`stylesheet`] takes. It gives byte for byte what `xsltproc` gives, unless it ends with one of these:
//!
//! - ` ==> RESULT`, which is what the recommendation says where libxslt departs from it or has a choice;
//! - ` =!> MESSAGE @@ TEXT`, a part of the error's message and all of the text that the error points at.
//!
//! `@NAME TEXT` writes a file for the cases after it, and `in.xml` is their document.

use std::fs;

use itertools::Itertools;

use super::{Folder, SHOW, same, shown, stylesheet};
use crate::seeds::Verdict;

fn check(folder: &Folder, case: &str) -> Verdict {
    let text = case.split(" ==>").next().unwrap().split(" =!> ").next().unwrap();
    let showing = || {
        format!(
            r#"{SHOW}<x:template match="/*">{}</x:template><x:template match="/"><x:apply-templates select="*"/></x:template>"#,
            shown(text)
        )
    };
    folder.write("main.xsl", if text.starts_with('<') { stylesheet(text) } else { stylesheet(&showing()) });
    if let Some((_, expected)) = case.split_once(" ==>") {
        let ours = folder.transform().map_err(|error| error.to_string())?.text;
        same(ours.trim_start_matches("<?xml version=\"1.0\"?>").trim().as_bytes(), expected.trim().as_bytes())
    } else if let Some((_, expected)) = case.split_once(" =!> ") {
        let (message, spot) = expected.split_once(" @@ ").unwrap();
        let error = folder.transform().err().ok_or("it does not fail")?;
        let found = error.place().map_or("", |place| &place.file.text[place.bytes.clone()]);
        if error.message().contains(message) && found == spot { Ok(()) } else { Err(format!("{error} @@ {found}")) }
    } else {
        folder.agrees()
    }
}

fn run(name: &str) {
    let (folder, mut failures) = (Folder::new(), Vec::new());
    let text = fs::read_to_string(format!("tests/suite/xml/cases/{name}.txt")).unwrap().replace("\n  ", " ");
    for case in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match case.strip_prefix('@').and_then(|rest| rest.split_once(' ')).filter(|(name, _)| name.contains('.')) {
            Some((name, text)) if name.ends_with(".xsl") => folder.write(name, stylesheet(text)),
            Some((name, text)) => folder.write(name, text),
            None => failures.extend(check(&folder, case).err().map(|why| format!("{case}\n{why}"))),
        }
    }
    assert!(failures.is_empty(), "{} failed:\n\n{}", failures.len(), failures.iter().join("\n\n"));
}

#[test]
fn xpath() {
    run("xpath");
}

#[test]
fn xslt() {
    run("xslt");
}

#[test]
fn exslt() {
    run("exslt");
}

#[test]
fn errors_name_their_cause_and_place() {
    run("errors");
}
