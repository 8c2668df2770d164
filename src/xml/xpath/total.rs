//! `sum(../a)`, `count(//a[@k])` and their like. They are the same for all the nodes below one, which remembers them.

use super::evaluate::{Evaluator, Focus};
use super::expr::Expr;
use super::functions::Function;
use super::lookup::{LEAST_INDEXED, new_index_id};
use crate::xml::axis::Axis;
use crate::xml::error::Result;

pub struct Total {
    id: u64,
    top: Top,
    /// It gives the same value, by looking at each node.
    pub written: Expr,
}

/// The one node that a total depends on.
pub enum Top {
    Root,
    Above(usize),
}

impl Top {
    /// It is asked before the call is planned.
    pub fn of(function: Function, arguments: &[Expr]) -> Option<Self> {
        let (Function::Sum | Function::Count, [nodes @ Expr::Path(path)]) = (function, arguments) else { return None };
        let levels = path.steps.iter().take_while(|step| step.is_any(Axis::Parent)).count();
        match path.start {
            _ if nodes.reads().outside => None,
            Expr::Root => Some(Self::Root),
            Expr::Context if levels > 0 => Some(Self::Above(levels)),
            _ => None,
        }
    }
}

impl Total {
    pub fn expr(top: Top, written: Expr) -> Expr {
        Expr::Total(Box::new(Self { id: new_index_id(), top, written }))
    }
}

impl<'a> Evaluator<'_, 'a> {
    pub(super) fn total(&self, Total { id, top, written }: &'a Total, focus: &Focus<'a>) -> Result<f64> {
        let top = match top {
            Top::Root => Some(focus.node.root()),
            Top::Above(levels) => (0..*levels).try_fold(focus.node, |node, _| node.parent()),
        };
        match top.filter(|top| (top.record().end - top.id) as usize >= LEAST_INDEXED) {
            Some(top) => top.document.indexes.total((*id, top.id), || self.number(written, focus)),
            None => self.number(written, focus),
        }
    }
}
