//! Makes a document node by node, and declares the namespaces that its names need.

use hashbrown::HashTable;

use super::error::{Result, fail};
use super::name::Name;
use super::tree::{Binding, Document, Kind, Node, Record, Slice, StoredName, XML_BINDING};
use super::width::{check_attributes, check_namespaces};

/// Offsets have 32 bits, and a transformation that never ends has to meet a limit.
pub const MAX_BYTES: usize = 1 << 30;
pub const MAX_NODES: usize = 100_000_000;

/// Until it has more than text, it holds only that.
#[derive(Default)]
pub struct Builder {
    pub(super) document: Document,
    names: HashTable<u32>,
    open: u32,
    /// A scope of some document, and one of this that has all of its bindings.
    covered: Option<((u64, u32), u32)>,
}

impl Builder {
    /// For a document of about this size.
    pub fn with_room(nodes: usize, bytes: usize) -> Self {
        let mut builder = Self { names: HashTable::with_capacity(28), ..Self::default() };
        builder.document.records.reserve(nodes);
        builder.document.text.reserve(bytes);
        builder.document.names.reserve(28);
        builder.document.symbols.reserve(256);
        builder.begin();
        builder
    }

    fn begin(&mut self) {
        let (value, length) = (Slice::default(), self.document.text.len() as u32);
        self.document.names.push(StoredName::default());
        self.document.records.push(Record {
            kind: Kind::Root,
            is_raw: false,
            parent: 0,
            content: 1,
            end: 1,
            name: 0,
            value,
        });
        if length > 0 {
            self.push(Kind::Text, 0, Slice(0, length));
        }
    }

    #[inline]
    fn push(&mut self, kind: Kind, name: u32, value: Slice) {
        let next = self.document.records.len() as u32 + 1;
        self.document.records.push(Record {
            kind,
            is_raw: false,
            parent: self.open,
            content: next,
            end: next,
            name,
            value,
        });
    }

    /// Checks the limits before a node with so much text is added.
    #[inline]
    fn make_room(&mut self, bytes: usize) -> Result<()> {
        if self.document.records.is_empty() {
            self.begin();
        }
        self.check(bytes)
    }

    #[inline]
    fn check(&self, bytes: usize) -> Result<()> {
        let Document { records, text, symbols, .. } = &self.document;
        if records.len() >= MAX_NODES || text.len() + symbols.len() + bytes > MAX_BYTES {
            fail!("a document may have {MAX_NODES} nodes and 1 GiB of text, and this one grows past that");
        }
        Ok(())
    }

    #[inline]
    fn intern(&mut self, name: Name) -> u32 {
        let Document { names, symbols, .. } = &mut self.document;
        let is_it = |known: &u32| {
            let known = &names[*known as usize];
            known.hash == name.hash
                && known.local.is(symbols, name.local)
                && known.prefix.is(symbols, name.prefix)
                && known.uri.is(symbols, name.uri)
        };
        if let Some(known) = self.names.find(name.hash, is_it) {
            return *known;
        }
        let [prefix, local, uri] = [name.prefix, name.local, name.uri].map(|part| append(symbols, part));
        names.push(StoredName { prefix, local, uri, hash: name.hash });
        *self.names.insert_unique(name.hash, names.len() as u32 - 1, |known| names[*known as usize].hash).get()
    }

    #[inline]
    fn scope(&self) -> u32 {
        self.document.records[self.open as usize].value.1
    }

    #[inline]
    fn namespace_of(&self, prefix: &str) -> &str {
        self.document.find(self.scope(), prefix).map_or("", |binding| self.document.binding(binding).1)
    }

    /// Binds a prefix in the element that was just started.
    pub(super) fn declare(&mut self, prefix: &str, uri: &str) {
        let [prefix, uri] = [prefix, uri].map(|part| append(&mut self.document.symbols, part));
        self.document.bindings.push(Binding { prefix, uri, outer: self.scope() });
        self.document.records[self.open as usize].value.1 = self.document.bindings.len() as u32;
    }

    /// Starts an element whose namespace is or will be declared.
    #[inline]
    pub(super) fn open(&mut self, name: Name) -> Result<()> {
        self.make_room(0)?;
        let name = self.intern(name);
        self.push(Kind::Element, name, Slice(0, self.scope()));
        self.open = self.document.records.len() as u32 - 1;
        Ok(())
    }

    /// Starts an element with these bindings in scope, and that of its name.
    #[inline]
    pub fn start<'n>(&mut self, name: Name, bindings: impl IntoIterator<Item = (&'n str, &'n str)>) -> Result<()> {
        self.open(name)?;
        for (prefix, uri) in bindings {
            if (prefix != name.prefix || uri == name.uri) && self.namespace_of(prefix) != uri {
                self.declare(prefix, uri);
            }
        }
        if (self.scope() != 0 || !name.uri.is_empty()) && self.namespace_of(name.prefix) != name.uri {
            self.declare(name.prefix, name.uri);
        }
        Ok(())
    }

    #[inline]
    pub fn end(&mut self) {
        let end = self.document.records.len() as u32;
        let element = &mut self.document.records[self.open as usize];
        (element.end, self.open) = (end, element.parent);
    }

    /// Whether there is an element to take attributes. It fails if that has children already.
    fn takes_attributes(&self) -> Result<bool> {
        if self.open != 0 && self.document.node(self.open).record().content as usize != self.document.records.len() {
            fail!("an attribute is added to `{}` after its children", self.document.node(self.open).name());
        }
        Ok(self.open != 0)
    }

    /// Adds an attribute that the element lacks, and whose prefix is bound.
    #[inline]
    pub(super) fn new_attribute(&mut self, name: Name, value: &str) -> Result<()> {
        self.leaf(Kind::Attribute, Some(name), value)?;
        self.document.records[self.open as usize].content += 1;
        Ok(())
    }

    /// It replaces one of the same name.
    pub fn attribute(&mut self, name: Name, value: &str) -> Result<()> {
        if !self.takes_attributes()? {
            return Ok(());
        }
        if let Some(id) = self.document.node(self.open).attributes().find(|it| it.is_named(name)).map(|it| it.id) {
            self.check(value.len())?;
            self.document.records[id as usize].value = append(&mut self.document.text, value);
            return Ok(());
        }
        check_attributes(self.document.records.len() - self.open as usize)?;
        match self.namespace_of(name.prefix) {
            _ if name.uri.is_empty() => self.new_attribute(Name { prefix: "", ..name }, value),
            uri if uri == name.uri && !name.prefix.is_empty() => self.new_attribute(name, value),
            _ => {
                let prefix = self.prefix_for(name)?;
                self.new_attribute(Name { prefix: &prefix, ..name }, value)
            }
        }
    }

    /// A prefix for an attribute whose own is not bound to its namespace.
    fn prefix_for(&mut self, name: Name) -> Result<String> {
        let is_free = |prefix: &str| !matches!(prefix, "" | "xmlns") && self.namespace_of(prefix).is_empty();
        let bindings = self.document.node(self.open).bindings().into_iter().chain([XML_BINDING]);
        let known =
            bindings.map(|it| self.document.binding(it)).rfind(|(prefix, uri)| *uri == name.uri && !prefix.is_empty());
        if let Some((prefix, _)) = known.filter(|(prefix, _)| !is_free(name.prefix) || *prefix == "xml") {
            return Ok(prefix.to_owned());
        }
        let numbered = (1..).map(|number| format!("ns_{number}"));
        let prefix = [name.prefix.to_owned()]
            .into_iter()
            .chain(numbered)
            .find(|it| is_free(it))
            .expect("there is no end to them");
        self.declare_one_more(&prefix, name.uri).map(|()| prefix)
    }

    fn declare_one_more(&mut self, prefix: &str, uri: &str) -> Result<()> {
        self.declare(prefix, uri);
        check_namespaces(self.document.chain(self.scope()).map(|it| self.document.binding(it).0))
    }

    /// Binds a prefix, unless the element needs it for another namespace.
    fn namespace(&mut self, prefix: &str, uri: &str) -> Result<()> {
        if self.takes_attributes()? && self.namespace_of(prefix) != uri {
            let element = self.document.node(self.open);
            let names = element.attributes().map(|it| it.name().prefix).filter(|it| !it.is_empty());
            if !names.chain([element.name().prefix]).chain(element.declared().map(|(it, _)| it)).any(|it| it == prefix)
            {
                self.declare_one_more(prefix, uri)?;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn leaf(&mut self, kind: Kind, name: Option<Name>, value: &str) -> Result<()> {
        self.make_room(value.len())?;
        let (name, value) = (name.map_or(0, |name| self.intern(name)), append(&mut self.document.text, value));
        self.push(kind, name, value);
        Ok(())
    }

    #[inline]
    pub fn text(&mut self, text: &str, is_raw: bool) -> Result<()> {
        self.check(text.len())?;
        match self.document.records.last_mut() {
            _ if text.is_empty() => {}
            None if !is_raw => self.document.text.push_str(text),
            Some(last) if last.kind == Kind::Text && last.parent == self.open && last.is_raw == is_raw => {
                last.value.1 = append(&mut self.document.text, text).1
            }
            _ => {
                self.leaf(Kind::Text, None, text)?;
                self.document.records.last_mut().expect("it was just added").is_raw = is_raw;
            }
        }
        Ok(())
    }

    /// Copies a node without its attributes and children. An element is left open.
    pub fn copy(&mut self, node: Node) -> Result<()> {
        match node.kind() {
            Kind::Root => Ok(()),
            Kind::Element => {
                let scope = (node.document.rank, node.scope());
                if node.scope() == 0
                    || (!self.document.records.is_empty() && self.covered == Some((scope, self.scope())))
                {
                    return self.start(node.name(), []);
                }
                self.start(node.name(), node.bindings().into_iter().map(|binding| node.document.binding(binding)))?;
                self.covered = Some((scope, self.scope()));
                Ok(())
            }
            Kind::Attribute => self.attribute(node.name(), node.text()),
            Kind::Namespace => self.namespace(node.name().local, node.text()),
            Kind::Text => self.text(node.text(), node.record().is_raw),
            Kind::Comment => self.leaf(Kind::Comment, None, node.text()),
            Kind::Instruction => self.leaf(Kind::Instruction, Some(node.name()), node.text()),
        }
    }

    /// Copies a node and all that it holds.
    pub fn copy_whole(&mut self, top: Node) -> Result<()> {
        self.copy(top)?;
        if !matches!(top.kind(), Kind::Root | Kind::Element) {
            return Ok(());
        }
        let mut ends = Vec::from_iter(top.is_element().then_some(top.record().end));
        for node in (top.id + 1..top.record().end).map(|id| top.document.node(id)) {
            while ends.pop_if(|end| *end <= node.id).is_some() {
                self.end();
            }
            match node.kind() {
                Kind::Attribute => self.new_attribute(node.name(), node.text())?,
                Kind::Element => {
                    self.start(node.name(), node.declared())?;
                    ends.push(node.record().end);
                }
                _ => self.copy(node)?,
            }
        }
        ends.iter().for_each(|_| self.end());
        Ok(())
    }

    /// Takes its text, if it has nothing else.
    pub fn take_text(&mut self) -> Option<String> {
        self.document.records.is_empty().then(|| std::mem::take(&mut self.document.text))
    }

    pub fn finish(mut self) -> Document {
        if self.document.records.is_empty() {
            self.begin();
        }
        self.end();
        self.document
    }
}

#[inline]
fn append(buffer: &mut String, text: &str) -> Slice {
    buffer.push_str(text);
    Slice((buffer.len() - text.len()) as u32, buffer.len() as u32)
}
