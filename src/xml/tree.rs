//! A document as XPath sees it: one array of nodes in document order, each element followed by its attributes.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use url::Url;

use super::error::{File, Place};
use super::name::{Name, XML_NAMESPACE, same};
use super::xpath::Indexes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Root,
    Element,
    Attribute,
    Namespace,
    Text,
    Comment,
    Instruction,
}

/// A part of one of a document's strings.
#[derive(Clone, Copy, Default)]
pub(super) struct Slice(pub u32, pub u32);

#[derive(Clone, Copy)]
pub(super) struct Record {
    pub kind: Kind,
    /// Whether its text is written without escapes.
    pub is_raw: bool,
    pub parent: u32,
    /// The node after its attributes, and the one after all that it holds.
    pub content: u32,
    pub end: u32,
    pub name: u32,
    /// For an element or the root, the second number is its innermost binding.
    pub value: Slice,
}

#[derive(Default)]
pub(super) struct StoredName {
    pub prefix: Slice,
    pub local: Slice,
    pub uri: Slice,
    pub hash: u64,
}

/// A prefix and its namespace, and the binding that was in scope before. 0 is no binding.
#[derive(Clone, Copy, Default)]
pub(super) struct Binding {
    pub prefix: Slice,
    pub uri: Slice,
    pub outer: u32,
}

#[derive(Default)]
pub struct Document {
    pub(super) records: Vec<Record>,
    pub(super) text: String,
    pub(super) names: Vec<StoredName>,
    /// They count from 1.
    pub(super) bindings: Vec<Binding>,
    /// The text of its names and bindings.
    pub(super) symbols: String,
    /// Where it comes among the documents of one transformation.
    pub(super) rank: u64,
    pub(super) url: Option<Url>,
    pub(super) ids: HashMap<Box<str>, u32>,
    /// The address of each unparsed entity.
    pub(super) entities: HashMap<String, String>,
    /// For a stylesheet: its text, and the place in that of each node.
    pub(super) places: Option<(Arc<File>, Vec<Slice>)>,
    pub(super) indexes: Indexes,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub(super) document: &'a Document,
    pub(super) id: u32,
    /// A namespace node has the id of its element, and this binding. Any other node has 0.
    pub(super) binding: u32,
}

/// The binding of `xml`, which every element has.
pub(super) const XML_BINDING: u32 = u32::MAX;

impl Slice {
    #[inline]
    pub fn of(self, text: &str) -> &str {
        &text[self.0 as usize..self.1 as usize]
    }

    #[inline(always)]
    pub fn is(self, within: &str, text: &str) -> bool {
        same(&within.as_bytes()[self.0 as usize..self.1 as usize], text.as_bytes())
    }
}

impl Document {
    pub fn root(&self) -> Node<'_> {
        self.node(0)
    }

    #[inline]
    pub(super) fn node(&self, id: u32) -> Node<'_> {
        Node { document: self, id, binding: 0 }
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + size_of::<Record>() * self.records.len() + self.text.len() + self.symbols.len()
    }

    /// Each binding from this one outward, hidden ones too.
    pub(super) fn chain(&self, innermost: u32) -> impl Iterator<Item = u32> + Clone {
        let outer = |binding: &u32| Some(self.bindings[*binding as usize - 1].outer).filter(|outer| *outer > 0);
        std::iter::successors(Some(innermost).filter(|binding| *binding > 0), outer)
    }

    /// Its prefix and its namespace.
    pub(super) fn binding(&self, binding: u32) -> (&str, &str) {
        let stored = self.bindings.get(binding as usize - 1);
        stored.map_or(("xml", XML_NAMESPACE), |it| (it.prefix.of(&self.symbols), it.uri.of(&self.symbols)))
    }

    /// The binding of a prefix, at or outside this one.
    #[inline]
    pub(super) fn find(&self, innermost: u32, prefix: &str) -> Option<u32> {
        let found = self.chain(innermost).find(|it| self.bindings[*it as usize - 1].prefix.is(&self.symbols, prefix));
        found.or((prefix == "xml").then_some(XML_BINDING))
    }

    /// Whether it binds its prefix, and no binding up to the innermost hides it.
    pub(super) fn is_in_force(&self, innermost: u32, binding: u32) -> bool {
        let (prefix, uri) = self.binding(binding);
        !uri.is_empty() && self.find(innermost, prefix) == Some(binding)
    }
}

impl<'a> Node<'a> {
    #[inline]
    pub(super) fn record(self) -> &'a Record {
        &self.document.records[self.id as usize]
    }

    #[inline]
    pub fn kind(self) -> Kind {
        if self.binding == 0 { self.record().kind } else { Kind::Namespace }
    }

    #[inline]
    pub fn is_element(self) -> bool {
        self.kind() == Kind::Element
    }

    /// All of its parts are empty for a node that has none.
    #[inline]
    pub fn name(self) -> Name<'a> {
        if self.binding != 0 {
            return Name::plain(self.document.binding(self.binding).0);
        }
        let (StoredName { prefix, local, uri, hash }, symbols) = (self.stored_name(), &self.document.symbols);
        Name { prefix: prefix.of(symbols), local: local.of(symbols), uri: uri.of(symbols), hash: *hash }
    }

    #[inline]
    pub(super) fn stored_name(self) -> &'a StoredName {
        &self.document.names[self.record().name as usize]
    }

    /// The same as comparing its name, but faster. It is not for namespace nodes.
    #[inline]
    pub fn is_named(self, name: Name) -> bool {
        let (own, symbols) = (self.stored_name(), &self.document.symbols);
        own.hash == name.hash && own.local.is(symbols, name.local) && own.uri.is(symbols, name.uri)
    }

    #[inline]
    pub fn parent(self) -> Option<Self> {
        match (self.binding, self.id) {
            (0, 0) => None,
            (0, _) => Some(self.document.node(self.record().parent)),
            _ => Some(self.document.node(self.id)),
        }
    }

    pub fn root(self) -> Self {
        self.document.root()
    }

    /// The text that a node without children holds.
    #[inline]
    pub fn text(self) -> &'a str {
        match self.kind() {
            Kind::Root | Kind::Element => "",
            Kind::Namespace => self.document.binding(self.binding).1,
            _ => self.record().value.of(&self.document.text),
        }
    }

    /// XPath's string-value.
    #[inline]
    pub fn string(self) -> Cow<'a, str> {
        if !matches!(self.kind(), Kind::Root | Kind::Element) {
            return self.text().into();
        }
        let inside = &self.document.records[self.record().content as usize..self.record().end as usize];
        let mut texts = inside.iter().filter(|it| it.kind == Kind::Text).map(|it| it.value.of(&self.document.text));
        match (texts.next().unwrap_or_default(), texts.next()) {
            (only, None) => only.into(),
            (first, Some(second)) => [first, second].into_iter().chain(texts).collect::<String>().into(),
        }
    }

    pub fn attribute(self, uri: &str, local: &str) -> Option<Self> {
        self.attributes().find(|attribute| attribute.name().local == local && attribute.name().uri == uri)
    }

    /// The value of an `xml:` attribute on it or its nearest ancestor that has one.
    pub fn inherited(self, local: &str) -> Option<&'a str> {
        self.lineage().find_map(|node| node.attribute(XML_NAMESPACE, local)).map(Self::text)
    }

    /// It and its ancestors, upward.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |node| node.parent())
    }

    /// The innermost binding of an element or the root.
    #[inline]
    pub(super) fn scope(self) -> u32 {
        self.record().value.1
    }

    /// The namespace of a prefix in an element.
    pub fn namespace(self, prefix: &str) -> Option<&'a str> {
        self.document.find(self.scope(), prefix).map(|it| self.document.binding(it).1).filter(|uri| !uri.is_empty())
    }

    /// The bindings that an element declares itself, in order. An empty namespace undoes the default.
    pub(super) fn declared(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let (document, outer) = (self.document, self.document.node(self.record().parent).scope());
        let count = document.chain(self.scope()).take_while(|binding| *binding != outer).count() as u32;
        (self.scope() + 1 - count..self.scope() + 1).map(move |binding| document.binding(binding))
    }

    /// The bindings that are in force in an element, but for `xml`, outermost first.
    pub(super) fn bindings(self) -> Vec<u32> {
        let (document, scope) = (self.document, self.scope());
        let mut bindings: Vec<_> = document.chain(scope).filter(|it| document.is_in_force(scope, *it)).collect();
        bindings.reverse();
        bindings
    }

    /// The address that its relative ones start from.
    pub fn base(self) -> Option<Url> {
        let bases: Vec<_> = self.lineage().filter_map(|node| node.attribute(XML_NAMESPACE, "base")).collect();
        bases.iter().rev().try_fold(self.document.url.clone()?, |base, own| base.join(own.text()).ok())
    }

    /// Where a stylesheet has it.
    pub(crate) fn place(self) -> Place {
        let (file, places) = self.document.places.as_ref().expect("it is read as a stylesheet");
        let Slice(start, end) = places[self.id as usize];
        Place { file: file.clone(), bytes: start as usize..end as usize }
    }

    #[inline]
    pub(super) fn key(self) -> (u64, u32, u32) {
        (self.document.rank, self.id, self.binding)
    }
}

impl PartialEq for Node<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Node<'_> {}

/// Document order.
impl Ord for Node<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Node<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
