//! Adds the elements of each file to the tree. A DTD is passed over, so no entity but XML's own is ever expanded.

use std::fmt::Display;
use std::ops::Range;

use foldhash::HashMap;
use quick_xml::escape::{EscapeError, resolve_xml_entity};
use quick_xml::events::{BytesStart, Event};
use quick_xml::name::{NamespaceError, QName, ResolveResult};
use quick_xml::{Error, NsReader, XmlVersion};

use super::tree::{Node, Path, PathId, TOP, Tree};
use crate::control::Control;
use crate::io::nested::{MOST_DEPTH, MOST_FIELDS};
use crate::io::text::line_ends;
use crate::io::{ReadError, Request, excerpt};
use crate::value::Name;

const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";
const SPACES: [char; 4] = [' ', '\t', '\n', '\r'];
const MOST_NODES: usize = 200_000_000;
/// Each name is looked for among those that are in scope.
const MOST_NAMESPACES: usize = 1000;

type Reader<'a> = NsReader<&'a [u8]>;

pub struct Parser<'a> {
    pub tree: Tree,
    /// The one path under which all the elements that the option `rows` names are gathered.
    pub rows: Option<PathId>,
    selector: Option<&'a [&'a str]>,
    /// For each path, those below it by their kind, local name and namespace.
    known: Vec<HashMap<String, PathId>>,
    key: String,
    open: Vec<Open>,
    nodes: usize,
    /// The offsets of the markup or text in hand.
    span: Range<u32>,
    request: &'a Request,
    control: &'a Control,
}

/// An element whose end tag is yet to come.
struct Open {
    path: PathId,
    node: Node,
    /// Where its content starts, spaces and all, if `xml:space` keeps them.
    preserved: Option<u32>,
    has_elements: bool,
}

impl<'a> Parser<'a> {
    pub fn new(selector: Option<&'a [&'a str]>, request: &'a Request, control: &'a Control) -> Self {
        let (rows, key, open, nodes, span) = Default::default();
        let (tree, known) = (Tree::new(), vec![HashMap::default()]);
        Self { tree, rows, selector, known, key, open, nodes, span, request, control }
    }

    pub fn add_file(&mut self, shown: &Name, text: &str) -> Result<(), ReadError> {
        // The gap keeps a file's end apart from the next one's start.
        let base = self.span.end + 1;
        self.tree.files.push((base, shown.clone()));
        self.tree.line_ends.extend(line_ends(text.as_bytes()).map(|end| base + end as u32));

        let (mut reader, mut has_root) = (Reader::from_str(text), false);
        reader.config_mut().expand_empty_elements = true;
        reader.resolver_mut().set_max_namespace_bindings(MOST_NAMESPACES);
        self.span = base..base;
        loop {
            let event = reader.read_event();
            self.span = self.span.end..base + reader.buffer_position() as u32;
            match event.map_err(|error| self.malformed(error))? {
                Event::Start(tag) if self.open.is_empty() && std::mem::replace(&mut has_root, true) => {
                    let error = self.error(format!("<{}> is a second root element", tag.name().0));
                    return Err(error.hint("put one element around them all"));
                }
                Event::Start(tag) => self.start(&tag, &reader)?,
                Event::End(_) => self.end(),
                Event::Text(text) => self.text(&text.xml10_content(), &SPACES)?,
                Event::CData(text) => self.text(&text.xml10_content(), &[])?,
                Event::GeneralRef(name) => match name.resolve_char_ref().map_err(|error| self.malformed(error))? {
                    Some(character) => self.text(character.encode_utf8(&mut [0; 4]), &[])?,
                    None => self.text(resolve_xml_entity(&name).ok_or_else(|| self.unknown_entity(&name))?, &[])?,
                },
                Event::Comment(_) | Event::Decl(_) | Event::PI(_) | Event::DocType(_) => {}
                Event::Empty(_) => unreachable!("the reader gives it as a start and an end"),
                Event::Eof => break,
            }
        }
        match self.open.last() {
            Some(Open { path, node, .. }) => {
                let cause = format!("the file ends before <{}> is closed", self.tree[*path].name);
                Err(ReadError::at(self.tree.shown(node.span.start), cause))
            }
            None if has_root => Ok(()),
            None => Err(ReadError::at(shown, "the file holds no element")),
        }
    }

    fn start(&mut self, tag: &BytesStart, reader: &Reader) -> Result<(), ReadError> {
        if self.open.len() >= MOST_DEPTH {
            return Err(self.error(format!("elements nest more than {MOST_DEPTH} deep, which is over the limit")));
        }
        let parent = self.open.last();
        let mut preserves_space = parent.is_some_and(|parent| parent.preserved.is_some());
        let (parent, parent_start) = parent.map_or((TOP, u32::MAX), |parent| (parent.path, parent.node.span.start));
        let path = self.path(parent, tag.name(), namespace(&reader.resolver().resolve_element(tag.name()).0), false)?;
        let own = &mut self.tree.paths[path];
        own.repeats |= own.nodes.last().is_some_and(|last| last.span.start > parent_start);

        let mut node = Node { span: self.span.clone(), text: 0..0, has_text: false, is_nil: false };
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(|error| self.malformed(error.into()))?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|error| self.malformed(error))?;
            let (bound, local) = reader.resolver().resolve_attribute(attribute.key);
            match (namespace(&bound), local.into_inner()) {
                _ if attribute.key.as_namespace_binding().is_some() => {}
                _ if attribute.key.0 == "xml:space" => preserves_space = value == "preserve",
                (SCHEMA_INSTANCE | "xsi", "nil") => node.is_nil = matches!(value.trim(), "true" | "1"),
                (SCHEMA_INSTANCE | "xsi", "schemaLocation" | "noNamespaceSchemaLocation") => {}
                (namespace, _) => {
                    let (path, start) = (self.path(path, attribute.key, namespace, true)?, self.tree.values.len());
                    if self.tree[path].nodes.last().is_some_and(|last| last.span == self.span) {
                        return Err(self.error(format!("the attribute `{}` is given twice", attribute.key.0)));
                    }
                    self.tree.values.push_str(&value);
                    let text = start as u32..self.tree.values.len() as u32;
                    self.tree.paths[path].nodes.push(Node { text, has_text: true, is_nil: false, ..node.clone() });
                }
            }
        }
        let preserved = preserves_space.then_some(self.tree.content.len() as u32);
        self.open.push(Open { path, node, preserved, has_elements: false });
        Ok(())
    }

    fn end(&mut self) {
        let Open { path, mut node, preserved, has_elements } = self.open.pop().expect("the reader matches end tags");
        node.span.end = self.span.end;
        if let Some(start) = preserved.filter(|_| !has_elements) {
            node.text = start..self.tree.content.len() as u32;
            node.has_text = !node.text.is_empty();
        }
        // An element that says it is nil and has content keeps the content.
        node.is_nil &= node.text.is_empty() && !has_elements;
        if let Some(parent) = self.open.last_mut() {
            parent.has_elements = true;
            extend(&mut parent.node.text, node.text.clone());
        }
        self.tree.paths[path].nodes.push(node);
    }

    /// `padding` counts only where there is more text on both sides of it.
    fn text(&mut self, text: &str, padding: &[char]) -> Result<(), ReadError> {
        let (lead, solid) = (text.len() - text.trim_start_matches(padding).len(), text.trim_matches(padding));
        let Some(Open { node, .. }) = self.open.last_mut() else {
            let place = || self.tree.shown(self.span.start + lead as u32);
            let cause = || format!("this is not XML: {} is outside any element", excerpt(solid));
            return if solid.is_empty() { Ok(()) } else { Err(ReadError::at(place(), cause())) };
        };
        let start = (self.tree.content.len() + lead) as u32;
        extend(&mut node.text, start..start + solid.len() as u32);
        node.has_text |= !solid.is_empty();
        self.tree.content.push_str(text);
        Ok(())
    }

    /// The path of the next node.
    fn path(&mut self, parent: PathId, name: QName, namespace: &str, is_attribute: bool) -> Result<PathId, ReadError> {
        self.nodes += 1;
        self.request.stop_if_cancelled(self.control)?;
        if self.nodes > MOST_NODES {
            return Err(self.error(format!("the elements and attributes are over the limit of {MOST_NODES}")));
        }
        self.key.clear();
        self.key.extend([if is_attribute { "@" } else { "<" }, name.local_name().into_inner(), " ", namespace]);
        if let Some(path) = self.known[parent].get(&self.key) {
            return Ok(*path);
        }
        let path = self.new_path(Path {
            parent,
            name: name.0.into(),
            namespace: namespace.into(),
            is_attribute,
            ..Path::default()
        })?;
        self.known[parent].insert(self.key.clone(), path);
        Ok(path)
    }

    fn new_path(&mut self, new: Path) -> Result<PathId, ReadError> {
        let is_foreign = |character: char| character.is_ascii_punctuation() && !"_:.-".contains(character);
        if new.local().is_empty() || new.name.contains(is_foreign) {
            let error = self.error(format!("{} is not a name in XML", excerpt(&new.name)));
            return Err(error.hint("in text, write `<` as `&lt;`"));
        }
        let (path, parent) = (self.tree.paths.len(), new.parent);
        if path > MOST_FIELDS {
            return Err(self.error(format!("the kinds of element and attribute are over the limit of {MOST_FIELDS}")));
        }
        self.tree.paths.push(new);
        let is_row = self.selector.is_some_and(|names| self.tree.ends_in(path, names))
            && self.open.iter().all(|open| Some(open.path) != self.rows);
        if is_row && *self.rows.get_or_insert(path) != path {
            self.tree.paths.pop();
            return Ok(self.rows.expect("it was set above"));
        }
        self.tree.paths[parent].children.push(path);
        self.known.push(HashMap::default());
        Ok(path)
    }

    fn error(&self, cause: impl Display) -> ReadError {
        ReadError::at(self.tree.shown(self.span.start), cause)
    }

    fn malformed(&self, error: Error) -> ReadError {
        use quick_xml::errors::IllFormedError::UnclosedReference;
        let cause = match error {
            Error::Escape(EscapeError::UnrecognizedEntity(_, name)) => return self.unknown_entity(&name),
            Error::Escape(EscapeError::UnterminatedEntity(_)) | Error::IllFormed(UnclosedReference) => {
                return self.error("`&` starts no reference").hint("write it as `&amp;`");
            }
            Error::Namespace(NamespaceError::TooManyBindings(most)) => {
                return self.error(format!("the namespace declarations in scope are over the limit of {most}"));
            }
            Error::Syntax(error) => error.to_string(),
            Error::IllFormed(error) => error.to_string(),
            // Its position counts from the start of the tag.
            Error::InvalidAttr(error) => error.to_string().split([':', ',']).nth(1).unwrap_or_default().trim().into(),
            error => error.to_string(),
        };
        self.error(format!("this is not XML: {}", cause.chars().take(200).collect::<String>()))
    }

    fn unknown_entity(&self, name: &str) -> ReadError {
        let cause = format!("the entity {} is not XML's own, and a DTD is never read", excerpt(&format!("&{name};")));
        self.error(cause).hint("write the text itself, a character reference such as `&#160;`, or `&amp;` for `&`")
    }
}

/// A prefix that nothing declares stands for itself.
fn namespace<'a>(bound: &'a ResolveResult) -> &'a str {
    match bound {
        ResolveResult::Unbound => "",
        ResolveResult::Bound(namespace) => namespace.0,
        ResolveResult::Unknown(prefix) => prefix,
    }
}

/// Makes a range of the content reach over a later one.
fn extend(text: &mut Range<u32>, more: Range<u32>) {
    if !more.is_empty() {
        *text = if text.start == text.end { more } else { text.start..more.end };
    }
}
