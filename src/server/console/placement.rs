//! Where in a file a new definition goes, and what goes with one that is deleted.

use std::collections::HashSet;
use std::ops::Range;

use super::catalog::Kind;
use super::document::{Document, defined, is_flow, mentioned, routing};
use crate::syntax::is_unfinished;
use crate::syntax::route::Routing;
use crate::syntax::tree::{Located, Statement};

/// The bytes that give way to a text, and what is put ahead of that.
pub struct Gap {
    pub range: Range<usize>,
    pub lead: String,
}

impl Gap {
    pub fn at(range: Range<usize>) -> Self {
        Self { range, lead: String::new() }
    }
}

/// After a statement, and after the comment on its last line.
fn after(document: &Document, extent: Range<usize>, space: &str) -> Gap {
    let rest = document.text[extent.end..document.line_around(extent.end).end].trim_end_matches(['\r', '\n']);
    let is_open = is_unfinished(&document.text[extent.clone()]);
    let is_comment = rest.trim_start().chars().next().is_none_or(|first| first == '#');
    let at = extent.end + if is_comment && !is_open { rest.len() } else { 0 };
    Gap { range: at..at, lead: format!("{}{space}", if is_open { ";" } else { "" }) }
}

/// Dependencies go after the others, and all else ahead of those, so that each can use it. Nothing goes ahead of what it uses.
pub fn for_statement(document: &Document, kind: Kind, code: &str) -> Gap {
    let (all, used) = (document.statements(), mentioned(code).collect::<HashSet<_>>());
    let system = |it: &Located| match routing(&it.statement) {
        Some(Routing::System(name, ..)) => Some(name.name.clone()),
        _ => None,
    };
    let is_setting = |it: &Located| system(it).is_some() || matches!(*it.statement, Statement::Import(_));
    let ahead = &all[..all.iter().position(|it| is_flow(&it.statement)).unwrap_or(all.len())];
    let usual = match kind {
        Kind::Dependency | Kind::View => all.iter().rposition(|it| is_flow(&it.statement) || is_setting(it)),
        Kind::System => ahead.iter().rposition(is_setting),
        _ => None,
    };
    let is_used = |it: &Located| defined(&it.statement).into_iter().chain(system(it)).any(|name| used.contains(&name));
    let (end, length) = (document.line_end(), document.text.len());
    match usual.or(ahead.len().checked_sub(1)).max(all.iter().rposition(is_used)) {
        Some(last) => after(document, document.extent(all[last].span), &end.repeat(2)),
        None if document.text.trim().is_empty() => Gap::at(length..length),
        None => Gap { range: length..length, lead: end.repeat(2 - usize::from(document.text.ends_with('\n'))) },
    }
}

/// After a system's other schemas, and laid out as they are.
pub fn for_schema(document: &Document, system: &Located) -> Gap {
    let brace = system.span.end - 1;
    let Some(last) = system.statement.blocks().flatten().last() else {
        let inside = system.span.start + document.text[system.span.start..brace].trim_end().len();
        let lead = if document.starts_line(brace) { format!("{}  ", document.line_end()) } else { " ".into() };
        return Gap { range: inside..inside, lead };
    };
    let extent = document.extent(system.spans.at(last.spot));
    let indent = match document.starts_line(extent.start) {
        true => &document.text[document.line_around(extent.start).start..extent.start],
        false if document.line(extent.end) == document.line(brace) => return after(document, extent, " "),
        false => "  ",
    };
    after(document, extent, &format!("{}{indent}", document.line_end()))
}

/// A statement takes the lines that it has to itself with it, and leaves no two empty ones together.
pub fn for_removal(document: &Document, extent: Range<usize>) -> Gap {
    let (text, first, last) = (&document.text, document.line_around(extent.start), document.line_around(extent.end));
    let is_blank = |range: Range<usize>| text[range].trim().is_empty();
    if !document.starts_line(extent.start) || !is_blank(extent.end..last.end) {
        let space = text[extent.end..].len() - text[extent.end..].trim_start_matches([' ', '\t']).len();
        return Gap::at(extent.start..extent.end + space);
    }
    let above = (document.line(first.start) > 1).then(|| document.line_around(first.start - 1));
    let below = (last.end < text.len()).then(|| document.line_around(last.end));
    Gap::at(match (above, below) {
        (above, Some(below)) if is_blank(below.clone()) && above.clone().is_none_or(is_blank) => first.start..below.end,
        (Some(above), None) if is_blank(above.clone()) => above.start..last.end,
        _ => first.start..last.end,
    })
}
