//! `@k = preceding-sibling::a/@k`, `count(preceding-sibling::a)` and their like. They are asked of one node after
//! another, so all the nodes that the axis can reach get an index, in which places tell the two sides apart.

use super::evaluate::{Evaluator, Focus};
use super::expr::{Comparison, Expr, Path};
use super::functions::Function;
use super::lookup::{Index, LEAST_INDEXED, USES_BEFORE, add_to, new_index_id};
use super::value::Value;
use crate::xml::axis::Axis;
use crate::xml::error::Result;
use crate::xml::tree::{Kind, Node};

pub struct Sideways {
    id: u64,
    /// It gives the same value, without an index.
    pub written: Expr,
}

impl Sideways {
    /// A planned expression, with an index if it is of this kind.
    pub fn expr(written: Expr) -> Expr {
        if parts(&written).is_none() { written } else { Expr::Sideways(Box::new(Self { id: new_index_id(), written })) }
    }
}

fn is_among_siblings(axis: Axis) -> bool {
    matches!(axis, Axis::PrecedingSibling | Axis::FollowingSibling)
}

/// The path, and the value that is looked for on it unless its nodes are counted.
fn parts(written: &Expr) -> Option<(&Path, Option<&Expr>)> {
    fn sideways(expr: &Expr) -> Option<&Path> {
        let Expr::Path(path) = expr else { return None };
        let axis = path.steps.first()?.axis;
        let is_plain = matches!(path.start, Expr::Context)
            && path.steps.iter().all(|step| step.predicates.is_empty())
            && path.steps[1..].iter().all(|step| matches!(step.axis, Axis::Child | Axis::Attribute));
        (is_plain && (is_among_siblings(axis) || matches!(axis, Axis::Preceding | Axis::Following))).then_some(path)
    }
    match written {
        Expr::Compare(Comparison::Equal, sides) => {
            (0..2).find_map(|side| Some((sideways(&sides[side])?, Some(&sides[1 - side]))))
        }
        Expr::Call(Function::Count, arguments) => {
            let path = sideways(arguments.first()?)?;
            matches!(&path.steps[..], [step] if is_among_siblings(step.axis)).then_some((path, None))
        }
        _ => None,
    }
}

/// Those of the `ids` that the axis reaches from a node and, for `preceding`, its ancestors among them.
fn beside<'i>(ids: &'i [u32], axis: Axis, node: Node) -> &'i [u32] {
    match axis.is_reverse() {
        true => &ids[..ids.partition_point(|id| *id < node.id)],
        false => &ids[ids.partition_point(|id| *id < node.record().end)..],
    }
}

impl<'a> Evaluator<'_, 'a> {
    pub(super) fn sideways(&self, Sideways { id, written }: &'a Sideways, focus: &Focus<'a>) -> Result<Value<'a>> {
        let ((path, wanted), node) = (parts(written).expect("it was planned so"), focus.node);
        let axis = path.steps[0].axis;
        let top = if is_among_siblings(axis) { node.parent() } else { Some(node.root()) };
        let is_worth_it = |top: &Node| {
            (top.record().end - top.id) as usize >= LEAST_INDEXED
                && !matches!(node.kind(), Kind::Attribute | Kind::Namespace)
        };
        let indexed = |top: Node<'a>| {
            node.document.indexes.get((*id, top.id), USES_BEFORE, || self.index_under(top, path, wanted.is_some()))
        };
        let Some(index) = top.filter(is_worth_it).map(indexed).transpose()?.flatten() else {
            return self.value(written, focus);
        };
        let found = |text: &str| beside(index.get(text.as_bytes()).map_or(&[], Vec::as_slice), axis, node);
        let Some(wanted) = wanted else { return Ok(Value::Number(found("").len() as f64)) };
        let is_ancestor = |id: u32| id < node.id && node.document.node(id).record().end > node.id;
        let is_there = |text: &str| found(text).iter().any(|id| !is_ancestor(*id));
        Ok(match self.value(wanted, focus)? {
            Value::Nodes(nodes) => Value::Bool(nodes.iter().any(|node| is_there(&node.string()))),
            Value::Text(text) => Value::Bool(is_there(&text)),
            _ => self.value(written, focus)?,
        })
    }

    /// The nodes that pass the path's first test, by the texts at its end or else all under the empty text.
    fn index_under(&self, top: Node<'a>, path: &'a Path, is_by_text: bool) -> Result<Index<u32>> {
        let (first, mut index) = (&path.steps[0], Index::default());
        let nodes = top.along(if is_among_siblings(first.axis) { Axis::Child } else { Axis::Descendant });
        for node in nodes.filter(|node| first.test.admits(*node, Kind::Element)) {
            self.walk(&path.steps[1..], node, &mut |end| {
                add_to(&mut index, if is_by_text { end.string() } else { "".into() }.as_bytes(), node.id);
                Ok(false)
            })?;
        }
        Ok(index)
    }
}
