//! One transformation: its documents, its global variables, and the choice of a template for each node.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use typed_arena::Arena;
use url::Url;

use super::Stylesheet;
use super::compile::{Program, Rule};
use super::functions::{Groups, KeyIndexes};
use super::number::Counts;
use super::pattern::Picked;
use crate::control::Control;
use crate::xml::build::Builder;
use crate::xml::error::{Error, Result, fail};
use crate::xml::tree::{Document, Kind, Node};
use crate::xml::xpath::evaluate::{Evaluator, Focus, Host, check_cancelled};

use crate::xml::xpath::value::{Nodes, Text, Value};

const MAX_DEPTH: u32 = 10_000;
/// How many templates may be instantiated, and how many more for each node of the documents that are read.
const MAX_TEMPLATES: u64 = 20_000_000;
const TEMPLATES_PER_NODE: u64 = 1000;
const MAX_FRAGMENT_BYTES: usize = 4 << 30;
const MAX_HELD_BYTES: usize = 4 << 30;

pub struct Run<'a> {
    pub stylesheet: &'a Stylesheet,
    pub program: &'a Program,
    pub source: Node<'a>,
    pub control: &'a Control,
    parameters: &'a [(&'a str, &'a str)],
    arena: &'a Arena<Arc<Document>>,
    /// Each with whether it is being computed.
    globals: Vec<(OnceCell<Value<'a>>, Cell<bool>)>,
    documents: RefCell<Vec<(Url, Node<'a>)>>,
    pub indexes: KeyIndexes,
    pub groups: Groups<'a>,
    pub picked: Picked<'a>,
    pub counts: Counts<'a>,
    pub messages: RefCell<(Vec<String>, usize)>,
    /// What the function that is running has given so far.
    pub result: Cell<Option<Value<'a>>>,
    /// The size of the texts and sets of nodes in the variables of all templates that are running.
    pub held_bytes: Cell<usize>,
    depth: Cell<u32>,
    templates_left: Cell<u64>,
    fragment_bytes: Cell<usize>,
}

/// Where an instruction runs.
#[derive(Clone, Copy)]
pub struct Context<'c, 'a> {
    pub focus: Focus<'a>,
    /// The rule in force, and its mode.
    pub rule: Option<(&'a Rule, usize)>,
    /// What the template was given: each value after the number of its parameter's name.
    pub arguments: &'c [(usize, Value<'a>)],
}

impl<'a> Context<'_, 'a> {
    pub fn at(focus: Focus<'a>) -> Self {
        Self { focus, rule: None, arguments: &[] }
    }
}

impl<'a> Run<'a> {
    pub fn new(
        stylesheet: &'a Stylesheet,
        source: &'a Document,
        parameters: &'a [(&'a str, &'a str)],
        arena: &'a Arena<Arc<Document>>,
        control: &'a Control,
    ) -> Self {
        let (documents, indexes, groups, picked, counts, messages, depth, fragment_bytes) = Default::default();
        Self {
            stylesheet,
            program: &stylesheet.program,
            source: source.root(),
            globals: stylesheet.program.globals.iter().map(|_| Default::default()).collect(),
            templates_left: Cell::new(MAX_TEMPLATES + TEMPLATES_PER_NODE * source.records.len() as u64),
            control,
            parameters,
            arena,
            documents,
            indexes,
            groups,
            picked,
            counts,
            messages,
            result: Cell::new(None),
            held_bytes: Cell::new(0),
            depth,
            fragment_bytes,
        }
    }

    #[inline]
    pub fn evaluator<'e>(&'e self, current: Node<'a>, locals: &'e [Value<'a>]) -> Evaluator<'e, 'a> {
        Evaluator { host: self, control: self.control, locals, current }
    }

    /// Keeps a document that the transformation has made, until its end.
    pub fn keep(&self, builder: Builder) -> Result<Node<'a>> {
        let document = Document { rank: self.arena.len() as u64 + 1, ..builder.finish() };
        self.fragment_bytes.update(|bytes| bytes + document.bytes());
        if self.fragment_bytes.get() > MAX_FRAGMENT_BYTES {
            fail!("the variables of a transformation may make 4 GiB of trees, and these go past that");
        }
        Ok(self.arena.alloc(Arc::new(document)).root())
    }

    /// Makes it the value of a variable. A template that passes itself more each time fills memory long before it is too deep.
    #[inline]
    pub fn hold(&self, value: Value<'a>) -> Result<Value<'a>> {
        let bytes = match &value {
            Value::Text(Text::Own(text)) | Value::Scrap(Text::Own(text)) => text.len(),
            Value::Nodes(Nodes::Own(nodes)) => size_of_val(&nodes[..]),
            _ => return Ok(value),
        };
        self.held_bytes.update(|held| held + bytes);
        if self.held_bytes.get() > MAX_HELD_BYTES {
            fail!(
                "the variables in use may hold 4 GiB, and these go past that; does this template ever stop calling itself?"
            );
        }
        Ok(value.shared())
    }

    /// One transformation sees one version of a document.
    pub fn document(&self, url: &Url) -> Result<Node<'a>> {
        if let Some((_, root)) =
            self.documents.borrow().iter().find(|(known, _)| known.as_str().len() == url.as_str().len() && known == url)
        {
            return Ok(*root);
        }
        let place = self.documents.borrow().len() as u64;
        let root = self.arena.alloc(self.stylesheet.document(url, place)?).root();
        self.templates_left.update(|left| left + TEMPLATES_PER_NODE * u64::from(root.record().end));
        self.documents.borrow_mut().push((url.clone(), root));
        Ok(root)
    }

    /// Does some work one level deeper.
    #[inline]
    pub fn nested<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        check_cancelled(self.control)?;
        let (depth, left) = (self.depth.get(), self.templates_left.get());
        if depth >= MAX_DEPTH {
            fail!("templates may nest {MAX_DEPTH} deep; does this one ever stop calling itself?");
        } else if left == 0 {
            fail!(
                "a transformation may run {MAX_TEMPLATES} templates, and {TEMPLATES_PER_NODE} more for each node; does this one ever stop?"
            );
        }
        self.templates_left.set(left - 1);
        self.depth.set(depth + 1);
        let done = crate::stack::grow(work);
        self.depth.set(depth);
        done
    }

    pub fn call(&self, template: usize, context: &Context<'_, 'a>, out: &mut Builder) -> Result<()> {
        self.nested(|| self.body(&self.program.templates[template], context, &mut Vec::new(), out))
    }

    /// Runs the best rule for the node: of the imports of the context's rule, if it has one.
    pub fn apply(&self, mode: usize, context: &Context<'_, 'a>, out: &mut Builder) -> Result<()> {
        let node = context.focus.node;
        let imported = context.rule.map_or(0..u32::MAX, |(rule, _)| rule.floor..rule.precedence);
        for (pattern, rule) in self.program.modes[mode].candidates(node) {
            if imported.contains(&rule.precedence) && pattern.matches(node, &self.evaluator(node, &[]), &self.picked)? {
                return self.call(rule.template, &Context { rule: Some((rule, mode)), ..*context }, out);
            }
        }
        match node.kind() {
            Kind::Text | Kind::Attribute => out.text(node.text(), false),
            Kind::Root | Kind::Element => self.nested(|| {
                let size = node.children().count() as u32;
                node.children().zip(1..).try_for_each(|(node, position)| {
                    self.apply(mode, &Context::at(Focus { node, position, size }), out)
                })
            }),
            _ => Ok(()),
        }
    }
}

impl<'a> Host<'a> for Run<'a> {
    fn global(&self, index: usize) -> Result<&Value<'a>> {
        let (cell, is_busy) = &self.globals[index];
        if let Some(value) = cell.get() {
            return Ok(value);
        }
        let global = &self.program.globals[index];
        if is_busy.replace(true) {
            return Err(Error::new(format!("`${}` depends on itself", global.name.get())).at(&global.place));
        }
        let value =
            match self.parameters.iter().find(|(name, _)| global.is_parameter && *name == global.name.get().local) {
                Some((_, given)) => Value::Text(Text::Borrowed(given)),
                None => self
                    .nested(|| self.content(&global.content, &Context::at(Focus::on(self.source)), &mut Vec::new()))
                    .map_err(|error| error.at(&global.place))?,
            };
        Ok(cell.get_or_init(|| value))
    }

    fn call(&self, site: usize, arguments: &mut [Value<'a>], context: Node<'a>) -> Result<Value<'a>> {
        self.function(&self.program.sites[site], arguments, context)
    }
}
