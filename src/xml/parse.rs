//! From text to a document.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use roxmltree::{NodeId, NodeType, ParsingOptions};
use url::Url;

use super::build::{Builder, MAX_BYTES, MAX_NODES};
use super::dtd::{self, Dtd};
use super::error::{Error, File, Place, Result, fail};
use super::files::Files;
use super::name::{Name, XML_NAMESPACE, is_blank, words};
use super::tree::{Document, Kind, Slice};
use super::width;
use crate::text::offset_at;

pub const MAX_DEPTH: usize = 2000;

/// How to read a document. The default is for data, which loads nothing.
#[derive(Clone, Copy, Default)]
pub struct Reading<'a> {
    /// Where it is, and what may be read for its entities.
    pub from: Option<(&'a Url, &'a dyn Files)>,
    /// Says of an element whether text in it that is only white space is left out.
    pub strips: Option<&'a dyn Fn(Name) -> bool>,
    /// A stylesheet loses its comments and processing instructions, and keeps the places of its nodes.
    pub is_stylesheet: bool,
}

/// The text that the parser gets, which has no DTD and no entity but XML's own.
struct Input<'a> {
    text: Cow<'a, str>,
    /// Each part of the document that is replaced, and what it is here.
    changes: Vec<(Range<usize>, Range<usize>)>,
}

impl<'a> Input<'a> {
    fn new(text: &'a str, start: usize, reading: Reading<'a>) -> Result<(Self, Dtd<'a>)> {
        let (url, files) = reading.from.unzip();
        let (mut dtd, body) = Dtd::read(&text[start..], url, files)?;
        let (end, mut expanded) = (text.len() - body.len(), text[..start].to_owned());
        let mut changes = vec![(start..end, start..start)];
        dtd.expand(body, &mut expanded, &mut |old, new| changes.push((end + old.start..end + old.end, new)))?;
        Ok((Self { text: expanded.into(), changes }, dtd))
    }

    /// The offset in the document.
    fn original(&self, offset: usize) -> usize {
        match self.changes[..self.changes.partition_point(|(_, new)| new.start <= offset)].last() {
            Some((old, new)) => {
                if offset < new.end {
                    old.start
                } else {
                    offset - new.end + old.end
                }
            }
            None => offset,
        }
    }

    /// The parser keeps no prefix, but a name is a slice of the text, after its prefix.
    #[inline(always)]
    fn name<'n>(&'n self, local: &'n str, uri: Option<&'n str>) -> Name<'n> {
        let Some(uri) = uri.filter(|uri| !uri.is_empty()) else { return Name::plain(local) };
        let before =
            self.text[..local.as_ptr().addr() - self.text.as_ptr().addr()].strip_suffix(':').unwrap_or_default();
        Name::new(
            &before[before.bytes().rposition(|byte| byte == b'<' || byte <= b' ').map_or(0, |at| at + 1)..],
            local,
            uri,
        )
    }
}

impl Document {
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text, Reading::default())
    }

    /// For a script or a schema: it has no comments, and its nodes know their places.
    pub(crate) fn with_places(text: &str) -> Result<Self> {
        Self::read(text, Reading { is_stylesheet: true, ..Reading::default() })
    }

    pub(super) fn read(text: &str, reading: Reading) -> Result<Self> {
        if text.len() > MAX_BYTES {
            fail!("a document may have 1 GiB of text");
        }
        let name = || reading.from.map(|(url, files)| files.name(url)).unwrap_or_default();
        let at = |offset: usize| Place::new(&name(), text, offset..text.ceil_char_boundary(offset + 1));
        let (input, dtd) = match dtd::start(text) {
            Some(start) => Input::new(text, start, reading).map_err(|error| error.at(&at(start)))?,
            None => (Input { text: text.into(), changes: Vec::new() }, Dtd::default()),
        };
        width::check(&input.text)
            .map_err(|(error, offset)| error.at(&at(text.floor_char_boundary(input.original(offset)))))?;
        let options = ParsingOptions { nodes_limit: MAX_NODES as u32, ..ParsingOptions::default() };
        let parsed = roxmltree::Document::parse_with_options(&input.text, options).map_err(|error| {
            if error == roxmltree::Error::NodesLimitReached {
                return Error::new(format!("a document may have {MAX_NODES} nodes")).at(&at(0));
            }
            let place = error.pos();
            let start = offset_at(&input.text, place.row as usize, place.col as usize);
            let is_at_end =
                matches!(error, roxmltree::Error::UnexpectedEndOfStream | roxmltree::Error::UnclosedRootNode);
            let offset = if is_at_end { text.len() } else { text.floor_char_boundary(input.original(start)) };
            let cause = error.to_string().replace(&format!(" at {place}"), "");
            Error::new(format!("this is not well-formed XML: {cause}")).at(&at(offset))
        })?;

        let builder = Builder::with_room(text.len() / 12 + 4, text.len() / 2);
        let mut copier = Copier { builder, input: &input, dtd: &dtd, reading, places: vec![Slice::default()] };
        copier.copy(parsed.root()).map_err(|(error, offset)| error.at(&at(text.floor_char_boundary(offset))))?;
        let Copier { builder, places, .. } = copier;
        let mut document = builder.finish();
        document.places = reading.is_stylesheet.then(|| (Arc::new(File { name: name(), text: text.into() }), places));
        (document.url, document.entities) = (reading.from.map(|(url, _)| url.clone()), dtd.unparsed);
        Ok(document)
    }
}

struct Copier<'a> {
    builder: Builder,
    input: &'a Input<'a>,
    dtd: &'a Dtd<'a>,
    reading: Reading<'a>,
    places: Vec<Slice>,
}

/// What holds for the text in an element.
#[derive(Clone, Copy, Default)]
struct Spaces {
    are_preserved: bool,
    are_stripped: bool,
}

impl<'a> Copier<'a> {
    /// An error comes with its offset.
    fn copy(&mut self, root: roxmltree::Node<'a, 'a>) -> std::result::Result<(), (Error, usize)> {
        let mut open = vec![(root.id(), Spaces::default())];
        for node in (1..).map_while(|id| root.document().get_node(NodeId::new(id))) {
            let parent = node.parent().expect("only the root has none");
            while open[open.len() - 1].0 != parent.id() {
                open.pop();
                self.builder.end();
            }
            let spaces = open[open.len() - 1].1;
            let copied = match node.node_type() {
                NodeType::Element if open.len() > MAX_DEPTH => {
                    Err(Error::new(format!("elements may nest {MAX_DEPTH} deep")))
                }
                NodeType::Element => self.element(node, parent, spaces).map(|spaces| open.push((node.id(), spaces))),
                NodeType::Text if spaces.are_stripped && node.text().is_some_and(is_blank) => Ok(()),
                NodeType::Text => self.builder.text(node.text().unwrap_or_default(), false),
                _ if self.reading.is_stylesheet => Ok(()),
                _ => match node.pi() {
                    Some(pi) => {
                        self.builder.leaf(Kind::Instruction, Some(Name::plain(pi.target)), pi.value.unwrap_or_default())
                    }
                    None => self.builder.leaf(Kind::Comment, None, node.text().unwrap_or_default()),
                },
            };
            copied.map_err(|error| (error, self.input.original(node.range().start)))?;
            self.note(node.range());
        }
        open[1..].iter().for_each(|_| self.builder.end());
        Ok(())
    }

    /// Gives a place to the nodes that have none yet.
    #[inline]
    fn note(&mut self, range: Range<usize>) {
        if self.reading.is_stylesheet {
            let place = Slice(self.input.original(range.start) as u32, self.input.original(range.end) as u32);
            self.places.resize(self.builder.document.records.len(), place);
        }
    }

    #[inline]
    fn element(
        &mut self,
        node: roxmltree::Node<'a, 'a>,
        parent: roxmltree::Node<'a, 'a>,
        outer: Spaces,
    ) -> Result<Spaces> {
        let (input, tag, mut are_preserved) = (self.input, node.tag_name(), outer.are_preserved);
        let name = input.name(tag.name(), tag.namespace());
        self.builder.open(name)?;
        self.note(
            node.range().start
                ..node.range().start + 1 + name.prefix.len() + usize::from(!name.prefix.is_empty()) + name.local.len(),
        );
        let id = self.builder.document.records.len() as u32 - 1;
        if node.namespaces().len() > 0
            && !node.namespaces().map(std::ptr::from_ref).eq(parent.namespaces().map(std::ptr::from_ref))
        {
            for binding in
                node.namespaces().filter(|it| parent.lookup_namespace_uri(it.name()).unwrap_or_default() != it.uri())
            {
                self.builder.declare(binding.name().unwrap_or_default(), binding.uri());
            }
        }
        let declared = if self.dtd.attributes.is_empty() { None } else { self.dtd.attributes.get(&name.to_string()) };
        for attribute in node.attributes() {
            let name = input.name(attribute.name(), attribute.namespace());
            let declared = declared.and_then(|all| all.iter().find(|it| it.name == name.to_string()));
            let collapsed = declared.filter(|it| it.is_tokens).map(|_| words(attribute.value()).join(" "));
            let value = collapsed.as_deref().unwrap_or(attribute.value());
            self.builder.new_attribute(name, value)?;
            self.note(attribute.range_value());
            if declared.is_some_and(|it| it.is_id) || (name.uri == XML_NAMESPACE && name.local == "id") {
                self.builder.document.ids.entry(value.into()).or_insert(id);
            } else if name.uri == XML_NAMESPACE && name.local == "space" {
                are_preserved = value == "preserve";
            }
        }
        for (written, value) in declared.into_iter().flatten().filter_map(|it| Some((&it.name, it.default.as_ref()?))) {
            let (prefix, local) = written.split_once(':').unwrap_or(("", written));
            let uri = if prefix.is_empty() { Some("") } else { self.builder.document.node(id).namespace(prefix) };
            let uri =
                uri.filter(|uri| local != "xmlns" && self.builder.document.node(id).attribute(uri, local).is_none());
            if let Some(uri) = uri.map(String::from) {
                self.builder.new_attribute(Name::new(prefix, local, &uri), value)?;
                are_preserved = if written == "xml:space" { value == "preserve" } else { are_preserved };
            }
        }
        Ok(Spaces {
            are_preserved,
            are_stripped: !are_preserved && self.reading.strips.is_some_and(|strips| strips(name)),
        })
    }
}
