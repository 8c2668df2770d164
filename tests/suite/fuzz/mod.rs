//! Damaged copies of the project's own scripts, paths and stylesheets get a result or an error, and never a panic.
//! Nothing here is run against a file or a server. `IQL_SEEDS=0..100000` goes on for longer.

mod mutate;

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use iql::xml::{Files, Stylesheet, Version};
use iql::{Code, Control, Diagnostic, Options, Script, Session};
use itertools::Itertools;
use url::Url;

use crate::seeds::Verdict;
use crate::xml::{escaped, stylesheet};
use mutate::fuzz;

const DOCUMENT: &str =
    r#"<?top?><r xmlns:p="urn:p" xml:lang="en"><a id="one" v="3">x<b>5</b><!--c--><p:b>é𝄞</p:b></a><a/></r>"#;

/// Rendering an error reads the text at each of its places.
fn expect_sound(session: &Session, errors: &[Diagnostic]) -> Verdict {
    let shown = errors.iter().take(5).map(|error| session.render(error, false)).join("");
    if errors.is_empty() || errors.iter().any(|error| error.code == Code::Internal) { Err(shown) } else { Ok(()) }
}

#[test]
fn iql_is_formatted_or_refused() {
    let session = Mutex::new(Session::new(Options::default()).unwrap());
    fuzz(0..1500, &crate::format::all_scripts(), |text| {
        iql::lack(text);
        iql::assist::highlight(text).into_iter().for_each(|(range, _)| assert!(text.get(range).is_some()));
        match iql::format::format(text) {
            Ok(formatted) if iql::format::format(&formatted).as_ref() == Ok(&formatted) => Ok(()),
            Ok(formatted) => Err(format!("it has not settled as\n{formatted}")),
            Err(errors) => {
                let mut session = session.lock().unwrap_or_else(PoisonError::into_inner);
                let errors = session.adopt_errors(&Script::new("fuzzed", text), &errors);
                expect_sound(&session, &errors)
            }
        }
    });
}

#[test]
fn xrl_is_translated_or_refused() {
    let in_tests = include_str!("../routes/xrl.rs").split("r#\"").filter_map(|rest| Some(rest.split_once("\"#")?.0));
    let whole =
        |text: &str| if text.to_lowercase().contains("route") { text.into() } else { format!("<route>{text}</route>") };
    let samples =
        in_tests.filter(|text| text.starts_with('<')).chain([include_str!("../../../examples/factory/picking.xrl")]);
    let session = Mutex::new(Session::new(Options::default()).unwrap());
    fuzz(0..1500, &samples.map(whole).collect_vec(), |text| {
        let mut session = session.lock().unwrap_or_else(PoisonError::into_inner);
        match session.xrl_as_route(&Script::new("fuzzed.xrl", text)) {
            Ok(route) => {
                iql::format::format(&route).map(drop).map_err(|errors| format!("{} in\n{route}", errors[0].title))
            }
            Err(errors) => expect_sound(&session, &errors),
        }
    });
}

/// The only file there is.
struct Only(String);

impl Files for Only {
    fn read(&self, url: &Url) -> Result<Vec<u8>, String> {
        if url.as_str() == "file:///main.xsl" { Ok(self.0.clone().into()) } else { Err("it is not there".into()) }
    }

    fn version(&self, _: &Url) -> Version {
        None
    }

    fn name(&self, url: &Url) -> String {
        url.to_string()
    }
}

/// Damage may make a stylesheet that is right and never ends, which is cancelled.
fn transform(declarations: &str) -> Verdict {
    let (control, (done, waiting)) = (Control::default(), channel::<()>());
    let watched = control.clone();
    std::thread::spawn(move || {
        (waiting.recv_timeout(Duration::from_secs(2)) == Err(RecvTimeoutError::Timeout)).then(|| watched.cancel())
    });
    let loaded = Stylesheet::load("file:///main.xsl".parse().unwrap(), Arc::new(Only(stylesheet(declarations))));
    let written =
        loaded.and_then(|it| it.transform(DOCUMENT, &[], &control)).and_then(|output| output.bytes().map(drop));
    drop(done);
    match written.as_ref().err().and_then(|error| error.place()) {
        Some(place) if place.file.text.get(place.bytes.clone()).is_none() => {
            Err("the error points outside its file".into())
        }
        _ => Ok(()),
    }
}

/// The stylesheets among the XML tests' cases, or else the paths.
fn cases(are_stylesheets: bool) -> Vec<String> {
    let files = ["xpath", "xslt", "exslt", "errors"]
        .map(|name| std::fs::read_to_string(format!("tests/suite/xml/cases/{name}.txt")));
    let text = files.map(Result::unwrap).concat().replace("\n  ", " ");
    let cases = text.lines().filter(|line| !line.is_empty() && !line.starts_with(['#', '@']));
    let cases = cases.flat_map(|case| case.split(" ==>").flat_map(|case| case.split(" =!> ")).next());
    cases.filter(|case| case.starts_with('<') == are_stylesheets).map(String::from).collect()
}

#[test]
fn xpath_is_evaluated_or_refused() {
    fuzz(0..1500, &cases(false), |path| {
        let _ = iql::xml::Query::new(path).map_err(|error| error.to_string());
        transform(&format!(r#"<x:for-each select="*"><x:copy-of select="{}"/></x:for-each>"#, escaped(path)))?;
        transform(&format!(r#"<x:template match="{}"><x:number/></x:template>"#, escaped(path)))
    });
}

#[test]
fn xslt_is_run_or_refused() {
    fuzz(0..1500, &cases(true), transform);
}
