//! The operators that the rules are made of.

use super::rerun::Rerun;
use super::totals::Totals;
use crate::diagnostic::{Diagnostic, Span};
use crate::siql::{Expr, SortKey, StepId};
use crate::value::{Name, Type};

pub struct Node {
    pub operator: Operator,
    pub inputs: Vec<Input>,
    /// The type of its rows.
    pub ty: Type,
    pub span: Span,
}

/// What an operator takes of the rows of an earlier node. Each expression is a function of such a row.
pub struct Input {
    pub node: usize,
    pub conditions: Vec<Expr>,
    pub key: Option<Expr>,
    pub order: Vec<SortKey>,
    pub payload: Expr,
}

pub enum Operator {
    /// The records of a system's schema.
    Source(Name),
    /// A step that reads no live source, and that the engine computes whole.
    Fixed(StepId),
    /// One empty row.
    Unit,
    /// The payloads of all inputs.
    Append,
    /// Each payload as often as the first input has it more than the second, up to a limit.
    Count {
        most: i64,
    },
    /// The pairs of payloads with one key that meet the conditions. If `is_outer`, a left one without any is paired with null.
    Join {
        is_outer: bool,
        conditions: Vec<Expr>,
    },
    /// For a payload `(row, bag)`, the pairs of the row and each element.
    Unnest,
    Totals(Totals),
    /// The first payloads of each key in their order, as many as the one row of the second input says.
    Take,
    Rerun(Box<Rerun>),
    /// No rows, but this fault for each payload.
    Report(Diagnostic),
}

/// For each flat column of a type, whether anything reads it.
pub type Need = Vec<bool>;

pub fn all_of(ty: &Type) -> Need {
    vec![true; ty.width()]
}

/// The need of these flat columns, and so of the tuples and records that hold them.
pub fn need_of(ty: &Type, columns: &[usize]) -> Need {
    fn close(ty: &Type, need: &mut [bool]) -> usize {
        let mut next = 1;
        for part in ty.parts() {
            let width = close(part, &mut need[next..]);
            (need[0], next) = (need[0] || need[next], next + width);
        }
        next
    }
    let mut need = vec![false; ty.width()];
    columns.iter().for_each(|column| need[*column] = true);
    close(ty, &mut need);
    need
}

pub fn part_of<'n>(need: &'n [bool], ty: &Type, index: usize) -> &'n [bool] {
    &need[1 + ty.parts().take(index).map(Type::width).sum::<usize>()..][..ty.part(index).width()]
}

impl Node {
    /// What it needs of an input's payload, to give what is needed of its own rows.
    pub fn need(&self, input: usize, own: &[bool]) -> Need {
        match (&self.operator, input) {
            (Operator::Append, _) | (Operator::Take, 0) => own.to_vec(),
            (Operator::Join { .. }, side) => part_of(own, &self.ty, side).to_vec(),
            (Operator::Unnest, _) => [&[true], part_of(own, &self.ty, 0), &[true]].concat(),
            (Operator::Totals(totals), _) => totals.need(own, &self.ty),
            _ => all_of(self.inputs[input].payload.ty()),
        }
    }
}
