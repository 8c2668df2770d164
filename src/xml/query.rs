//! A path that no stylesheet surrounds, so that its prefixes take their namespaces from each document.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use itertools::Itertools;

use super::error::{Error, Place, Result};
use super::tree::Document;
use super::xpath::XPath;
use super::xpath::token::{Token, tokens};

/// The prefix that stands for a document's default namespace.
const DEFAULT: &str = "_";
const MAX_VERSIONS: usize = 256;

pub struct Query {
    text: String,
    /// The text with spaces for the `xmlns(prefix=namespace)` at its start, and those bindings.
    path: String,
    bound: Vec<(String, String)>,
    /// The other prefixes, each with where it first stands.
    open: Vec<(String, usize)>,
    /// The names of elements that it has without a prefix.
    bare: Vec<String>,
    /// Compiled with no namespace for the open prefixes, and with those of the documents so far.
    plain: Arc<XPath>,
    versions: Mutex<HashMap<Vec<String>, Arc<XPath>>>,
}

impl Query {
    pub fn new(text: &str) -> Result<Self> {
        let (mut rest, mut bound) = (text, Vec::new());
        while let Some(inside) = rest.trim_start().strip_prefix("xmlns(") {
            let binding = inside.split_once(')').and_then(|(binding, after)| Some((binding.split_once('=')?, after)));
            let Some(((prefix, uri), after)) = binding else {
                let place = Place::new("", text, text.len() - inside.len() - "xmlns(".len()..text.len());
                return Err(Error::new("a prefix is bound as in `xmlns(p=urn:example)`").at(&place));
            };
            bound.push((prefix.trim().to_owned(), uri.trim().to_owned()));
            rest = after;
        }
        let path = " ".repeat(text.len() - rest.len()) + rest;
        let (mut open, mut bare, mut is_attribute) = (Vec::<(String, usize)>::new(), Vec::new(), false);
        for (start, token, end) in tokens(&path) {
            let word = &path[start..end];
            match (token, word.split_once(':')) {
                (Token::Name | Token::Function, Some((prefix, _))) => open.push((prefix.into(), start)),
                (Token::Name, None) if !is_attribute && word != "*" => bare.push(word.to_owned()),
                _ => {}
            }
            is_attribute = token == Token::At
                || (token == Token::Axis && word == "attribute")
                || (token == Token::Colons && is_attribute);
        }
        open.retain(|(prefix, _)| prefix != "xml" && bound.iter().all(|(own, _)| own != prefix));
        let open = open.into_iter().unique_by(|(prefix, _)| prefix.clone()).collect_vec();
        let plain = compile(&path, &bound, open.iter().map(|(prefix, _)| (&**prefix, "")))?;
        Ok(Self { text: text.into(), path, bound, open, bare, plain, versions: Mutex::default() })
    }

    pub fn expect_nodes(&self) -> Result<()> {
        if self.plain.gives_nodes() {
            return Ok(());
        }
        let error = Error::new("this path gives a text, a number or a boolean, where nodes are needed");
        Err(error.at(&Place::new("", &self.text, 0..self.text.len())))
    }

    /// The path with the namespace that the document first declares for each prefix.
    pub fn within(&self, document: &Document) -> Result<Arc<XPath>> {
        if self.open.is_empty() {
            return Ok(self.plain.clone());
        }
        let namespace = |(prefix, start): &(String, usize)| {
            let wanted = if prefix == DEFAULT { "" } else { prefix };
            let found = bindings(document).find(|(own, _)| *own == wanted).map(|(_, uri)| uri.to_owned());
            found.or_else(|| wanted.is_empty().then(String::new)).ok_or_else(|| {
                let message = format!(
                    "the document declares no prefix `{prefix}`; start the path with `xmlns({prefix}=NAMESPACE)`"
                );
                Error::new(message).at(&Place::new("", &self.text, *start..start + prefix.len()))
            })
        };
        let uris: Vec<String> = self.open.iter().map(namespace).try_collect()?;
        let mut versions = self.versions.lock().expect("no holder panics");
        if let Some(known) = versions.get(&uris) {
            return Ok(known.clone());
        }
        let found = self.open.iter().zip(&uris).map(|((prefix, _), uri)| (&**prefix, &**uri));
        let compiled = compile(&self.path, &self.bound, found)?;
        if versions.len() < MAX_VERSIONS {
            versions.insert(uris, compiled.clone());
        }
        Ok(compiled)
    }

    /// Advice, if a name in the path is one that the document has only in a default namespace, where it never matches.
    pub fn oversight(&self, document: &Document) -> Option<String> {
        bindings(document).find(|(prefix, _)| prefix.is_empty())?;
        let symbols = &document.symbols;
        self.bare.iter().find_map(|bare| {
            let named = || document.names.iter().filter(|name| name.local.is(symbols, bare));
            let uri = named().find(|name| name.prefix.is(symbols, ""))?.uri.of(symbols);
            named().all(|name| !name.uri.is(symbols, "")).then(|| {
                let is_first = bindings(document).find(|(prefix, _)| prefix.is_empty()) == Some(("", uri));
                let advice = match is_first {
                    true => format!("write `{DEFAULT}:{bare}`"),
                    false => format!("start the path with `xmlns(p={uri})` and write `p:{bare}`"),
                };
                format!("`{bare}` in a path matches nothing, since the document's `{bare}` is in the namespace {uri}: {advice}")
            })
        })
    }
}

fn compile<'a>(
    path: &str,
    bound: &'a [(String, String)],
    found: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<Arc<XPath>> {
    let namespaces = bound.iter().map(|(prefix, uri)| (&**prefix, &**uri)).chain(found).collect_vec();
    crate::stack::grow(|| XPath::compile(path, &namespaces)).map(Arc::new)
}

/// Each prefix that a document declares and its namespace, in the order written.
fn bindings(document: &Document) -> impl Iterator<Item = (&str, &str)> {
    (1..=document.bindings.len() as u32).map(|binding| document.binding(binding)).filter(|(_, uri)| !uri.is_empty())
}
