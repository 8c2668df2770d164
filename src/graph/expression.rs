//! What the value of an expression rests on.

use std::cell::RefCell;
use std::collections::HashMap;

use itertools::Itertools;

use super::cell::Cell;
use super::rules::{Flows, called};
use super::uses::{Role, Term, Uses};
use crate::siql::{Expr, Kind, Op, StepId};
use crate::value::{Type, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    Single(Value),
    /// The rows of a step.
    Bag(StepId),
}

/// The numbers of the constants met so far. The default gives all the same one, which keeps long chains cheap.
#[derive(Default)]
pub struct Constants(Option<RefCell<HashMap<Constant, usize>>>);

impl Constants {
    pub fn told_apart() -> Self {
        Self(Some(RefCell::default()))
    }

    fn term(&self, constant: Constant) -> Term {
        Term::Constant(self.0.as_ref().map_or(0, |numbers| {
            let next = numbers.borrow().len();
            *numbers.borrow_mut().entry(constant).or_insert(next)
        }))
    }

    /// In the order of their numbers.
    pub fn into_list(self) -> Vec<Constant> {
        let numbers = self.0.unwrap_or_default().into_inner();
        numbers.into_iter().sorted_by_key(|(_, number)| *number).map(|(constant, _)| constant).collect()
    }
}

impl Flows<'_> {
    pub fn value(&self, expr: &Expr, row: &Cell) -> Cell {
        let of = |inner| crate::stack::grow(|| self.value(inner, row));
        match expr.kind() {
            Kind::Constant(Value::Null) => Cell::of(Term::Null),
            Kind::Constant(value) => Cell::of(self.constants.term(Constant::Single(value.clone()))),
            Kind::Variable(_) => row.clone(),
            Kind::Part(whole, index) => of(whole).part(*index),
            Kind::Pack(parts) => Cell::pack(parts.iter().map(of)),
            // Lowering's own default, for a test that is null or an aggregate of nothing.
            Kind::Call(Op::Coalesce, operands, _) if expr.span().is_none() => of(&operands[0]),
            Kind::Call(op, operands, _) => {
                let value = self.call(*op, operands, operands.iter().map(of).collect(), expr.ty());
                if let Some(fallible) = self.fallible.as_ref().filter(|_| *op != Op::Cast) {
                    fallible.replace_with(|earlier| earlier.and(&failing(expr, &value)));
                }
                value
            }
        }
    }

    fn call(&self, op: Op, operands: &[Expr], cells: Vec<Cell>, ty: &Type) -> Cell {
        let computed = || Cell::whole(cells.iter().map(Cell::uses).collect::<Uses>().within(Role::Transformation));
        let by = |function| computed().or(&called(function));
        match op {
            Op::Cast => cells[0].cast(operands[0].ty(), ty),
            Op::Try if ty.is_compound() => cells[0].with(&failing(&operands[0], &cells[0])),
            Op::Try => cells[0].clone(),
            Op::ErrorOf => Cell::whole(failing(&operands[0], &cells[0])).or(&called("errorOf")),
            Op::If => {
                let test = cells[0].uses().within(Role::Conditional);
                let either = cells[1].or(&cells[2]).within(Role::Transformation).with(&test);
                // A field that both branches spell alike, as `r` and `{..r, total: 0}` do, is not chosen.
                let is_shared = |index: &usize| operands[1].part(*index) == operands[2].part(*index);
                let shared = (0..ty.parts().len()).filter(is_shared).collect_vec();
                if shared.is_empty() || shared.len() == ty.parts().len() {
                    return either;
                }
                let part = |index| if shared.contains(&index) { cells[1].part(index) } else { either.part(index) };
                Cell::pack((0..ty.parts().len()).map(part)).veiled(true)
            }
            Op::Coalesce => {
                let tests: Uses = cells.iter().dropping_back(1).map(Cell::nullness).collect();
                Cell::any(cells).within(Role::Transformation).with(&tests.within(Role::Conditional))
            }
            Op::Bag => Cell::bag(Cell::any(cells)),
            Op::Numbered => {
                let place = called("positions").with(&cells[0].uses().within(Role::Sort));
                Cell::bag(Cell::pack([place, cells[0].element()])).with(cells[0].size())
            }
            Op::IsNull => Cell::whole(cells[0].nullness().within(Role::Transformation)).or(&called("isNull")),
            Op::Member(set, _) => computed().with(&self.as_set(set).searched(false)),
            Op::Compare(_) | Op::Same | Op::Not | Op::And | Op::Or => computed(),
            Op::Add => by("+"),
            Op::Subtract | Op::Negate => by("-"),
            Op::Multiply => by("*"),
            Op::Divide => by("/"),
            Op::Concat => by("++"),
            Op::Function(function) | Op::Xml(crate::siql::XmlCall { function, .. }) => by(function.name()),
        }
    }

    /// A bag of several rows is one constant.
    pub fn constant_row(&self, step: StepId, rows: &[Expr]) -> Cell {
        fn filled(values: &[Expr], ty: &Type, term: Term) -> Cell {
            let part = |(index, ty)| filled(&values.iter().map(|value| value.part(index)).collect_vec(), ty, term);
            match ty.is_compound() {
                _ if values.iter().all(|value| value.as_constant() == Some(&Value::Null)) => Cell::of(Term::Null),
                true => Cell::pack(ty.parts().enumerate().map(part)),
                false => Cell::of(term),
            }
        }
        match rows {
            [only] => self.value(only, &Cell::default()),
            _ => filled(rows, &self.pathway[step].ty, self.constants.term(Constant::Bag(step))),
        }
    }
}

/// What decides whether an expression with this value fails.
fn failing(expr: &Expr, value: &Cell) -> Uses {
    match expr.kind() {
        _ if !expr.can_fail() => Uses::default(),
        Kind::Pack(parts) => parts.iter().enumerate().map(|(index, part)| failing(part, &value.part(index))).collect(),
        _ => value.uses().within(Role::Conditional),
    }
}
