//! XPath and XSLT give what the recommendations say and what `xsltproc` gives.

mod cases;
mod files;
mod limits;
mod random;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use iql::Control;
use iql::xml::{self, Files, Output, Stylesheet, Version};
use itertools::Itertools;
use similar::TextDiff;
use tempfile::TempDir;
use url::Url;

use crate::install::{found_or_installed, program_folders};
use crate::seeds::Verdict;

/// The program, and the folder of DocBook's stylesheets.
static PEER: LazyLock<(PathBuf, PathBuf)> = LazyLock::new(|| {
    found_or_installed("libxslt docbook-xsl", "apt-get install --yes xsltproc docbook-xsl", |environment| {
        let program = program_folders(environment).into_iter().map(|it| it.join("xsltproc")).find(|it| it.exists());
        let folders = ["/usr/share/xml/docbook/stylesheet/docbook-xsl".into(), environment.join("share/docbook-xsl")];
        program.zip(folders.into_iter().find(|it| it.exists()))
    })
});

/// Any file on disk. It counts how often it is asked for one.
#[derive(Default)]
struct Disk(AtomicUsize);

impl Files for Disk {
    fn read(&self, url: &Url) -> Result<Vec<u8>, String> {
        self.0.fetch_add(1, Relaxed);
        fs::read(url.to_file_path().map_err(|()| "it is not a file")?).map_err(|error| error.to_string())
    }

    fn version(&self, url: &Url) -> Version {
        let mut hasher = DefaultHasher::new();
        fs::read(url.to_file_path().ok()?).ok()?.hash(&mut hasher);
        Some(hasher.finish().into())
    }

    fn name(&self, url: &Url) -> String {
        url.path().rsplit('/').next().unwrap().into()
    }
}

/// A folder with the stylesheet `main.xsl` and the document `in.xml`.
struct Folder(TempDir, Arc<Disk>);

/// A whole stylesheet from its declarations, or from what its one template holds. XSLT has the prefix `x`.
pub fn stylesheet(text: &str) -> String {
    const START: &str = r#"<x:stylesheet version="1.0" xmlns:x="http://www.w3.org/1999/XSL/Transform"
        xmlns:exsl="http://exslt.org/common" xmlns:str="http://exslt.org/strings" xmlns:math="http://exslt.org/math"
        xmlns:set="http://exslt.org/sets" xmlns:func="http://exslt.org/functions" xmlns:p="urn:p" xmlns:q="urn:q"
        extension-element-prefixes="func" exclude-result-prefixes="exsl str math set p q">"#;
    match text {
        _ if text.contains("xmlns:x=") => text.into(),
        _ if text.contains("<x:template") => format!("{START}{text}</x:stylesheet>"),
        _ => format!(r#"{START}<x:template match="/"><out>{text}</out></x:template></x:stylesheet>"#),
    }
}

/// Declarations that write text, and a template `show` that writes its `value`. A node is shown by its name, the
/// number `n` of the nearest element, and its place among its siblings.
const SHOW: &str = r#"<x:output method="text"/>
    <x:template name="show"><x:param name="value"/><x:choose>
      <x:when test="exsl:object-type($value) = 'node-set'"><x:for-each select="$value">
        <x:value-of select="concat(name(), ancestor-or-self::*[1]/@n, '.', count(preceding-sibling::node()), ' ')"/>
      </x:for-each></x:when>
      <x:otherwise><x:value-of select="$value"/></x:otherwise>
    </x:choose></x:template>"#;

pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}

fn shown(expression: &str) -> String {
    format!(
        r#"<x:call-template name="show"><x:with-param name="value" select="{}"/></x:call-template>"#,
        escaped(expression)
    )
}

fn xsltproc(stylesheet: &Path, document: &Path) -> Verdict<Vec<u8>> {
    let output = Command::new(&PEER.0).arg("--nonet").args([stylesheet, document]).output().unwrap();
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(format!("xsltproc: {}", String::from_utf8_lossy(&output.stderr)))
    }
}

fn load(path: &Path, disk: Arc<Disk>) -> xml::Result<Stylesheet> {
    Stylesheet::load(Url::from_file_path(path).unwrap(), disk)
}

/// The error has the first lines that differ.
fn same(ours: &[u8], expected: &[u8]) -> Verdict {
    if ours == expected {
        return Ok(());
    }
    let [ours, expected] = [ours, expected].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    let difference = TextDiff::from_lines(&expected, &ours).unified_diff().context_radius(0).to_string();
    Err(difference.lines().take(12).map(|line| format!("{line:.600}")).join("\n"))
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), Arc::default())
    }

    fn with(main: &str, document: &str) -> Self {
        let folder = Self::new();
        folder.write("main.xsl", stylesheet(main));
        folder.write("in.xml", document);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn load(&self) -> xml::Result<Stylesheet> {
        load(&self.path("main.xsl"), self.1.clone())
    }

    fn transform(&self) -> xml::Result<Output> {
        self.load()?.transform(&xml::decode(&fs::read(self.path("in.xml")).unwrap())?, &[], &Control::default())
    }

    fn agrees(&self) -> Verdict {
        let ours = self.transform().and_then(|output| Ok(output.bytes()?.into_owned())).map_err(|it| it.to_string())?;
        let expected = xsltproc(&self.path("main.xsl"), &self.path("in.xml"))?;
        // libxslt ends XML with a line break even after text, which changes that text.
        let ends_in_text = ours.starts_with(b"<?xml") && !ours.ends_with(b">\n");
        same(&ours, expected.strip_suffix(b"\n").filter(|_| ends_in_text).unwrap_or(&expected))
    }
}

/// Each tag on a line of its own, and each generated id numbered in the order in which it first appears.
fn with_ids_numbered(page: &[u8]) -> Vec<u8> {
    let (id, mut seen) = (regex::bytes::Regex::new(r"id[mp]?[0-9]+(d[0-9a-f]+n[0-9]+)?|><").unwrap(), Vec::new());
    let replace = |found: &regex::bytes::Captures| {
        seen.push(found[0].to_vec());
        let number = seen.iter().unique().position(|it| *it == found[0]).unwrap();
        if &found[0] == b"><" { ">\n<".into() } else { format!("id{number}") }
    };
    id.replace_all(page, replace).into()
}

#[test]
fn docbook_gives_the_page_that_xsltproc_gives() {
    let (html, article) = (PEER.1.join("html/docbook.xsl"), Path::new("tests/suite/xml/article.xml"));
    let text = fs::read_to_string(article).unwrap();
    let ours = load(&html, Arc::default()).unwrap().transform(&text, &[], &Control::default()).unwrap();
    assert!(["<table", "class=\"footnote\"", "class=\"xref\""].iter().all(|part| ours.text.contains(part)));
    same(&with_ids_numbered(&ours.bytes().unwrap()), &with_ids_numbered(&xsltproc(&html, article).unwrap())).unwrap();
}
