//! XRL+, the XML form of a route. It is translated to the text of a `route`, so both have one grammar and one checker.

mod element;
mod flow;
mod placeholder;
mod step;
mod time;

use crate::diagnostic::{FileId, Result, Span};
use crate::value::{Name, Value};
use element::Element;
use placeholder::Placeholders;

/// The text of a route, and what each part of it was made from.
#[derive(Default)]
pub struct Translation {
    pub text: String,
    /// Where each part starts, ascending, and its place in the XML.
    origins: Vec<(usize, Span)>,
}

impl Translation {
    /// The place in the XML of a place in the text.
    pub fn origin(&self, span: Span) -> Span {
        let at = |offset| self.origins[self.origins.partition_point(|(start, _)| *start <= offset).max(1) - 1].1;
        let (first, last) = (at(span.start), at(span.end.saturating_sub(1).max(span.start)));
        if self.text[span.start..span.end].contains('\n') {
            return first;
        }
        Span { start: first.start.min(last.start), end: first.end.max(last.end), ..first }
    }
}

/// What a script is translated for.
pub struct Setting<'a> {
    /// The route's name, unless the script has one.
    pub name: &'a str,
    /// The placeholders' values, and where those are given.
    pub values: &'a [(Name, Value)],
    pub given_at: Option<Span>,
    /// Whether there is a system of a name, if that is known.
    pub has_system: Option<&'a dyn Fn(&str) -> bool>,
}

pub fn translate(file: FileId, xml: &str, setting: &Setting) -> Result<Translation> {
    let document = element::parse(file, xml)?;
    let root = Element::children_of(file, document.root())?.remove(0);
    let mut writer = Writer {
        setting,
        placeholders: Placeholders::new(setting.values),
        out: Translation::default(),
        depth: 0,
        latest: None,
        pauses: 0,
    };
    writer.route(&root)?;
    writer.placeholders.expect_all_used(setting.given_at, root.span)?;
    Ok(writer.out)
}

/// A name or a literal as the route spells it, and the attribute that gave it.
#[derive(Clone)]
struct Word {
    text: String,
    span: Span,
}

struct Writer<'a> {
    setting: &'a Setting<'a>,
    placeholders: Placeholders<'a>,
    out: Translation,
    depth: usize,
    /// The message that an element is about if it names none.
    latest: Option<String>,
    /// How many steps so far may take time, counting the wait that starts an instance.
    pauses: usize,
}

/// Each word that is there stands after its lead.
type Parts<'a> = &'a [(&'a str, Option<&'a Word>)];

impl Writer<'_> {
    fn start_line(&mut self, element: &Element, head: &str) {
        self.out.text.push_str(&"  ".repeat(self.depth));
        self.out.origins.push((self.out.text.len(), element.span));
        self.out.text.push_str(head);
    }

    fn write(&mut self, parts: Parts, end: &str) {
        for (lead, word) in parts.iter().filter_map(|(lead, word)| Some((lead, (*word)?))) {
            self.out.origins.push((self.out.text.len(), word.span));
            self.out.text.extend([*lead, &word.text]);
        }
        self.out.text.push_str(end);
    }

    fn line(&mut self, element: &Element, head: &str, parts: Parts, end: &str) {
        self.start_line(element, head);
        self.write(parts, end);
    }
}
