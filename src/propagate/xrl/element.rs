//! An XRL script's elements and attributes, whose names count in any letter case and with any prefix.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::diagnostic::{Code, Diagnostic, FileId, Result, Span};
use crate::spelling::suggestion;
use crate::xml::{Document, Node};

/// Stands in for the colon after an element's prefix. The second paper never declares its `xrl:`, which a parser that
/// knows namespaces refuses. It is as long as a colon, so every place stays true.
const COLON: &str = ".";

pub fn parse(file: FileId, xml: &str) -> Result<Document> {
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| Regex::new("(</?[[:word:]]+):").expect("it is right"));
    Document::with_places(&PREFIX.replace_all(xml, format!("${{1}}{COLON}"))).map_err(|error| {
        let bytes = error.place().map_or(0..0, |place| place.bytes.clone());
        let title = error.message().replace(&format!("xrl{COLON}"), "xrl:");
        wrong(title, Span { file, start: bytes.start, end: bytes.end })
    })
}

pub fn wrong(title: impl Into<String>, span: Span) -> Diagnostic {
    Diagnostic::new(Code::Syntax, title, span, "here")
}

/// Says what an unknown name may have been meant to be.
pub fn advice<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match suggestion(name, known.clone()) {
        Some(meant) => meant,
        None if known.clone().next().is_none() => "it takes none".into(),
        None => format!("these can stand here: {}", known.format(", ")),
    }
}

fn span_of(file: FileId, node: Node) -> Span {
    let bytes = node.place().bytes;
    Span { file, start: bytes.start, end: bytes.end }
}

pub struct Element<'a> {
    node: Node<'a>,
    /// In lower case, without its prefix.
    pub name: String,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub struct Attribute<'a> {
    pub node: Node<'a>,
    pub span: Span,
}

impl<'a> Element<'a> {
    pub fn children_of(file: FileId, parent: Node<'a>) -> Result<Vec<Self>> {
        let element = |node: Node<'a>| {
            let (name, span) = (node.name().local, span_of(file, node));
            if !node.is_element() {
                return Err(wrong("text cannot stand between a route's elements", span));
            }
            Ok(Self { node, name: name.split_once(COLON).map_or(name, |(_, local)| local).to_lowercase(), span })
        };
        parent.children().filter(|node| node.is_element() || !node.text().trim().is_empty()).map(element).collect()
    }

    pub fn depth(&self) -> usize {
        self.node.lineage().count() - 1
    }

    pub fn children(&self) -> Result<Vec<Self>> {
        Self::children_of(self.span.file, self.node)
    }

    /// Its children, which have to have one of these names.
    pub fn children_among(&self, names: &[&str]) -> Result<Vec<Self>> {
        let children = self.children()?;
        match children.iter().find(|child| !names.contains(&&*child.name)) {
            Some(child) => Err(child.misplaced(&format!("`{}` cannot stand in `{}`", child.name, self.name), names)),
            None => Ok(children),
        }
    }

    pub fn misplaced(&self, title: &str, known: &[&str]) -> Diagnostic {
        wrong(title, self.span).hint(match &*self.name {
            "event" | "event_ref" | "state" => "the only events are messages, which `message_event` waits for".into(),
            name => advice(name, known.iter().copied()),
        })
    }

    /// The attribute for each list of synonyms. Any other is refused, unless it is one of the `remarks`.
    pub fn attributes<const N: usize>(&self, wanted: [&str; N], remarks: &str) -> Result<[Option<Attribute<'a>>; N]> {
        let mut found = [None; N];
        // Such as `xml:lang` and `xsi:schemaLocation`.
        for node in self.node.attributes().filter(|node| !node.name().uri.starts_with("http://www.w3.org/")) {
            let (name, span) = (node.name().local.to_lowercase(), span_of(self.span.file, node));
            let has_it = |names: &&str| names.split_whitespace().contains(&*name);
            match wanted.iter().position(has_it).map(|place| found[place].replace(Attribute { node, span })) {
                Some(None) => {}
                Some(Some(other)) => {
                    let title = format!("`{name}` and `{}` mean the same", other.node.name().local);
                    return Err(wrong(title, span).label(other.span, "and here").hint("keep one of them"));
                }
                None if has_it(&remarks) => {}
                None => {
                    let known = wanted.into_iter().chain([remarks]).flat_map(str::split_whitespace);
                    return Err(
                        wrong(format!("`{}` has no attribute `{name}`", self.name), span).hint(advice(&name, known))
                    );
                }
            }
        }
        Ok(found)
    }

    pub fn lacks(&self, names: &str) -> Diagnostic {
        let names = names.split(' ').map(|name| format!("`{name}`")).join(" or ");
        wrong(format!("`{}` needs the attribute {names}", self.name), self.span)
    }
}
