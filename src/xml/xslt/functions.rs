//! The functions that XSLT adds to XPath.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use url::Url;

use super::body::{bindings, name_of};
use super::compile::Key;
use super::decimal::Symbols;
use super::defined::FUNCTIONS;
use super::exslt::Extension;
use super::run::Run;
use super::source::{XSLT, is_instruction};
use crate::xml::error::{Error, Result, fail};
use crate::xml::files::resolve;
use crate::xml::name::Name;
use crate::xml::tree::{Kind, Node};
use crate::xml::xpath::evaluate::Focus;
use crate::xml::xpath::expr::Type;
use crate::xml::xpath::functions::{Function, functions};
use crate::xml::xpath::lookup::{Index, add_to, search};
use crate::xml::xpath::value::{Nodes, Text, Value};

functions! { Own:
    Current "current" 0 0 Nodes;
    Document "document" 1 2 Nodes;
    Key "key" 2 2 Nodes;
    FormatNumber "format-number" 2 3 Text;
    GenerateId "generate-id" 0 1 Text;
    UnparsedEntityUri "unparsed-entity-uri" 1 1 Text;
    SystemProperty "system-property" 1 1 Unknown;
    ElementAvailable "element-available" 1 1 Bool;
    FunctionAvailable "function-available" 1 1 Bool;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Callee {
    Own(Own),
    Extension(Extension),
    /// One of the stylesheet's, by its place among those.
    Defined(usize),
}

/// The index of each key on each document. It is missing while it is built.
pub type KeyIndexes = RefCell<HashMap<(u64, u64), Option<Arc<Index<u32>>>>>;

/// The nodes of some of those indexes' entries.
pub type Groups<'a> = RefCell<HashMap<*const u32, Nodes<'a>>>;

/// A call, and what it needs to know of where it is written.
pub struct Site {
    callee: Callee,
    bindings: Vec<(String, String)>,
    base: Option<Url>,
    /// The first reference that it resolved. Most calls have only one.
    resolved: OnceLock<(String, Url)>,
}

impl Callee {
    pub const CURRENT: Self = Self::Own(Own::Current);

    pub fn named(name: Name) -> Option<Self> {
        if name.uri.is_empty() {
            Own::named(name.local).map(Self::Own)
        } else {
            Extension::of(name).map(Self::Extension)
        }
    }

    pub fn arity(self) -> (usize, usize) {
        match self {
            Self::Own(function) => function.arity(),
            Self::Extension(function) => function.arity(),
            Self::Defined(_) => (0, usize::MAX),
        }
    }

    pub fn result(self) -> Type {
        match self {
            Self::Own(function) => function.result(),
            Self::Extension(function) => function.result(),
            Self::Defined(_) => Type::Unknown,
        }
    }
}

impl Site {
    pub fn new(callee: Callee, element: Node) -> Self {
        Self { callee, bindings: bindings(element), base: element.base(), resolved: OnceLock::new() }
    }

    fn name<'n>(&'n self, written: &'n str, kind: Kind) -> Result<Name<'n>> {
        name_of(written, None, &self.bindings, kind)
    }
}

impl<'a> Value<'a> {
    /// Takes the nodes out of an argument.
    pub(super) fn take_nodes(&mut self) -> Result<Nodes<'a>> {
        match std::mem::replace(self, Self::Bool(false)) {
            Self::Fragment(root) => Ok(Nodes::One(root)),
            other => other.into_nodes(),
        }
    }
}

impl<'a> Run<'a> {
    pub fn function(&self, site: &'a Site, arguments: &mut [Value<'a>], context: Node<'a>) -> Result<Value<'a>> {
        let function = match site.callee {
            Callee::Own(function) => function,
            Callee::Extension(function) => return self.extension(function, arguments),
            Callee::Defined(function) => return self.defined(function, arguments, context),
        };
        let first = || arguments[0].text();
        Ok(match function {
            Own::Current => unreachable!("the evaluator knows the current node"),
            Own::Document => Value::Nodes(self.documents(site, arguments)?),
            Own::Key => {
                let (written, keys) = (first(), &self.program.keys);
                let key =
                    match keys.iter().find(|key| key.name.get().local == &*written && key.name.get().uri.is_empty()) {
                        Some(key) => Some(key),
                        None => site
                            .name(&written, Kind::Attribute)
                            .map(|name| keys.iter().find(|key| key.name.get() == name))?,
                    };
                let key = key.ok_or_else(|| Error::new(format!("there is no key `{:.60}`", &*written)))?;
                Value::Nodes(self.keyed(key, &arguments[1], context.root())?)
            }
            Own::FormatNumber => {
                let written = arguments.get(2).map(Value::text);
                let name = written.as_deref().map(|written| site.name(written, Kind::Attribute)).transpose()?;
                let (number, pattern) = (arguments[0].number(), arguments[1].text());
                Value::Text(Text::Own(
                    match (self.program.formats.iter().find(|(own, _)| own.as_ref().map(|own| own.get()) == name), name)
                    {
                        (Some((_, symbols)), _) => symbols.format(number, &pattern)?,
                        (None, None) => Symbols::default().format(number, &pattern)?,
                        (None, Some(name)) => fail!("there is no decimal format `{name}`"),
                    },
                ))
            }
            Own::GenerateId => {
                let node = arguments
                    .first_mut()
                    .map_or(Ok(Some(context)), |nodes| Ok(nodes.take_nodes()?.first().copied()))?;
                Value::Text(Text::Own(match node.map(Node::key) {
                    None => String::new(),
                    Some((0, id, 0)) => ["id", itoa::Buffer::new().format(id)].concat(),
                    Some((rank, id, binding)) => format!("id{id}d{rank:x}n{binding}"),
                }))
            }
            Own::UnparsedEntityUri => {
                Value::Text(Text::Borrowed(context.document.entities.get(&*first()).map_or("", |uri| uri)))
            }
            Own::SystemProperty => match site.name(&first(), Kind::Attribute).map(|name| (name.uri, name.local))? {
                (XSLT, "version") => Value::Number(1.0),
                (XSLT, "vendor") => Value::Text(Text::Borrowed("iql")),
                _ => Value::Text(Text::EMPTY),
            },
            Own::ElementAvailable => Value::Bool(site.name(&first(), Kind::Element).map(|name| {
                (name.uri == XSLT && is_instruction(name.local)) || (name.uri, name.local) == (FUNCTIONS, "result")
            })?),
            Own::FunctionAvailable => {
                let is_there = |name: Name| {
                    Callee::named(name).is_some()
                        || self.program.functions.contains_key(&name.owned())
                        || (name.uri.is_empty() && Function::named(name.local).is_some())
                };
                Value::Bool(site.name(&first(), Kind::Attribute).is_ok_and(is_there))
            }
        })
    }

    /// Data has no address, so a reference in it starts where the stylesheet is.
    fn documents(&self, site: &Site, arguments: &mut [Value<'a>]) -> Result<Nodes<'a>> {
        let given =
            arguments.get_mut(1).map(|nodes| nodes.take_nodes().map(|nodes| nodes.first().copied())).transpose()?;
        let load = |reference: &str, from: Option<Node<'a>>| {
            let from = given.flatten().or(from);
            if let Some(node) = from.filter(|node| reference.is_empty() && node.document.url.is_none()) {
                return Ok(node.root());
            }
            let own = from.and_then(Node::base);
            if let Some((_, url)) = site.resolved.get().filter(|(known, _)| own.is_none() && known == reference) {
                return self.document(url);
            }
            let base = own.as_ref().or(site.base.as_ref()).ok_or_else(|| Error::new("`xml:base` is not an address"))?;
            let url = resolve(base, reference)?;
            if own.is_none() {
                site.resolved.get_or_init(|| (reference.into(), url.clone()));
            }
            self.document(&url)
        };
        match &arguments[0] {
            Value::Nodes(nodes) => nodes.iter().map(|node| load(&node.string(), Some(*node))).collect(),
            other => load(&other.text(), None).map(Nodes::One),
        }
    }

    /// A large group is listed once, since grouping asks for it once for each of its nodes.
    fn keyed(&self, key: &'a Key, value: &Value<'a>, root: Node<'a>) -> Result<Nodes<'a>> {
        const LEAST_SHARED: usize = 8;
        let (index, node) = (self.index(key, root)?, |id: u32| root.document.node(id));
        if matches!(value, Value::Nodes(nodes) if nodes.len() != 1) {
            return Ok(search(&index, value, node));
        }
        let group = index.get(value.text().as_bytes()).map_or(&[][..], |group| group);
        let listed = || group.iter().copied().map(node).collect::<Nodes>();
        if group.len() < LEAST_SHARED {
            return Ok(listed());
        }
        Ok(self.groups.borrow_mut().entry(group.as_ptr()).or_insert_with(|| listed().shared()).clone())
    }

    fn index(&self, key: &'a Key, root: Node<'a>) -> Result<Arc<Index<u32>>> {
        let place = (key.id, root.document.rank);
        match self.indexes.borrow().get(&place) {
            Some(Some(index)) => return Ok(index.clone()),
            Some(None) => fail!("the key `{}` depends on itself", key.name.get()),
            None => {}
        }
        self.indexes.borrow_mut().insert(place, None);
        let index = match key.is_fixed && root.document.url.is_some() {
            true => {
                root.document.indexes.get((key.id, 0), 0, || self.build_index(key, root))?.expect("it is built at once")
            }
            false => Arc::new(self.nested(|| self.build_index(key, root))?),
        };
        self.indexes.borrow_mut().insert(place, Some(index.clone()));
        Ok(index)
    }

    fn build_index(&self, key: &'a Key, root: Node<'a>) -> Result<Index<u32>> {
        let mut index = Index::default();
        for node in (0..root.record().end).map(|id| root.document.node(id)) {
            for (pattern, value) in key.patterns.candidates(node) {
                let evaluator = self.evaluator(node, &[]);
                if pattern.matches(node, &evaluator, &self.picked)? {
                    match evaluator.value(&key.values[*value], &Focus::on(node))? {
                        Value::Nodes(keys) => {
                            keys.iter().for_each(|it| add_to(&mut index, it.string().as_bytes(), node.id))
                        }
                        other => add_to(&mut index, other.text().as_bytes(), node.id),
                    }
                }
            }
        }
        Ok(index)
    }
}
