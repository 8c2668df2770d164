//! XPath 1.0.

mod compare;
pub(super) mod evaluate;
pub(super) mod expr;
pub(super) mod functions;
pub(super) mod lookup;
pub(super) mod path;
pub(super) mod plan;
mod sideways;
pub(super) mod syntax;
pub(super) mod token;
mod total;
pub(super) mod value;

use std::ops::Range;

use super::error::{Place, Result};
use super::name::Name;
use super::tree::Node;
use crate::control::Control;
use evaluate::{Evaluator, Focus, Host};
use expr::{Expr, Type};
pub(super) use lookup::Indexes;
use value::Value;

/// An expression that stands by itself, without variables.
pub struct XPath(Expr);

/// The names of such an expression: its text, and each prefix with its namespace.
struct Alone<'a>(&'a str, &'a [(&'a str, &'a str)]);

impl syntax::Names for Alone<'_> {
    fn namespace(&self, prefix: &str) -> Option<&str> {
        self.1.iter().find(|(own, _)| *own == prefix).map(|(_, uri)| *uri)
    }

    fn variable(&self, _: Name) -> Option<Expr> {
        None
    }

    fn call(&mut self, _: Name, _: Vec<Expr>) -> Result<Option<Expr>> {
        Ok(None)
    }

    fn place(&self, bytes: Range<usize>) -> Place {
        Place::new("", self.0, bytes)
    }
}

impl<'a> Host<'a> for () {
    fn global(&self, _: usize) -> Result<&Value<'a>> {
        unreachable!("it has no variables")
    }

    fn call(&self, _: usize, _: &mut [Value<'a>], _: Node<'a>) -> Result<Value<'a>> {
        unreachable!("it has no functions")
    }
}

impl XPath {
    /// `namespaces` has each prefix that it may use, with its namespace.
    pub fn compile(text: &str, namespaces: &[(&str, &str)]) -> Result<Self> {
        Ok(Self(syntax::parse(text, &mut Alone(text, namespaces))?.planned()))
    }

    pub fn gives_nodes(&self) -> bool {
        self.0.ty() == Type::Nodes
    }

    fn at<'e, 'a>(node: Node<'a>, control: &'e Control) -> (Evaluator<'e, 'a>, Focus<'a>) {
        (Evaluator { host: &(), control, locals: &[], current: node }, Focus::on(node))
    }

    pub fn text<'a>(&'a self, context: Node<'a>, control: &Control) -> Result<String> {
        let (evaluator, focus) = Self::at(context, control);
        Ok(evaluator.text(&self.0, &focus)?.to_string())
    }

    pub fn bool<'a>(&'a self, context: Node<'a>, control: &Control) -> Result<bool> {
        let (evaluator, focus) = Self::at(context, control);
        evaluator.bool(&self.0, &focus)
    }

    /// In document order.
    pub fn nodes<'a>(&'a self, context: Node<'a>, control: &Control) -> Result<Vec<Node<'a>>> {
        let (evaluator, focus) = Self::at(context, control);
        Ok(evaluator.nodes(&self.0, &focus)?.to_vec())
    }
}
