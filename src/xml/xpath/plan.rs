//! Rewrites an expression to do less: fewer steps, no sorting where the order is right, and look-ups by an index.

use std::mem::take;

use super::expr::*;
use super::functions::Function;
use super::lookup::Lookup;
use super::sideways::Sideways;
use super::total::{Top, Total};
use crate::xml::axis::Axis;

/// How the nodes lie that some steps reach from one.
#[derive(Clone, Copy, PartialEq)]
enum Spread {
    Single,
    /// None is inside another.
    Flat,
    Nested,
    Repeated,
}

impl Spread {
    fn after(self, step: &Step) -> Self {
        let picks_one =
            step.predicates.iter().any(|it| matches!(it.condition, Expr::Number(_) | Expr::Call(Function::Last, _)));
        match (self, step.axis) {
            (_, Axis::Itself) => self,
            (Self::Single, axis) if picks_one || axis == Axis::Parent => Self::Single,
            (Self::Single, Axis::FollowingSibling | Axis::PrecedingSibling) => Self::Flat,
            (Self::Single | Self::Flat, Axis::Child) => Self::Flat,
            (Self::Single | Self::Flat | Self::Nested, Axis::Attribute | Axis::Namespace) => Self::Flat,
            (Self::Single, _)
            | (Self::Flat, Axis::Descendant | Axis::DescendantOrSelf)
            | (Self::Nested, Axis::Child) => Self::Nested,
            _ => Self::Repeated,
        }
    }
}

impl Expr {
    pub fn planned(self) -> Self {
        let all = |operands: Vec<Self>| operands.into_iter().map(Self::planned).collect();
        crate::stack::grow(|| match self {
            Self::Or(operands) => Self::Or(all(operands)),
            Self::And(operands) => Self::And(all(operands)),
            Self::Union(operands) => Self::Union(all(operands)),
            Self::Call(function, arguments) => match Top::of(function, &arguments) {
                Some(top) => Total::expr(top, Self::Call(function, all(arguments))),
                None => Sideways::expr(Self::Call(function, all(arguments))),
            },
            Self::Host(function, ty, arguments) => Self::Host(function, ty, all(arguments)),
            Self::Compare(comparison, operands) => {
                Sideways::expr(Self::Compare(comparison, Box::new(operands.map(Self::planned))))
            }
            Self::Arithmetic(first, rest) => Self::Arithmetic(
                Box::new(first.planned()),
                rest.into_iter().map(|(operation, operand)| (operation, operand.planned())).collect(),
            ),
            Self::Filter(nodes, mut predicates) => match take_equality(&mut predicates, true) {
                Some(equality) => Lookup::expr(nodes.planned(), Vec::new(), equality, planned(predicates), false),
                None => Self::Filter(Box::new(nodes.planned()), planned(predicates)),
            },
            Self::Path(path) => plan_path(path.start.planned(), shortened(path.steps)),
            leaf => leaf,
        })
    }
}

pub fn planned(predicates: Vec<Predicate>) -> Vec<Predicate> {
    predicates.into_iter().map(|it| Predicate { condition: it.condition.planned(), ..it }).collect()
}

/// Without `.`, and with `//a` as one step where its predicates allow.
fn shortened(steps: Vec<Step>) -> Vec<Step> {
    let mut short: Vec<Step> = Vec::new();
    for mut step in steps.into_iter().filter(|step| !step.is_any(Axis::Itself)) {
        if step.axis == Axis::Child
            && !step.is_positional()
            && short.pop_if(|last| last.is_any(Axis::DescendantOrSelf)).is_some()
        {
            step.axis = Axis::Descendant;
        }
        short.push(step);
    }
    short
}

/// Each step that can be is made a look-up from the last place at which the path has one node or reads a variable.
fn plan_path(mut start: Expr, steps: Vec<Step>) -> Expr {
    let (mut done, mut base, mut spread) = (Vec::<Step>::new(), 0, Spread::Single);
    // Each look-up holds the one before it, so a long chain of them would be deep.
    let mut lookups_left = 4;
    for mut step in steps {
        let is_far = !matches!(start, Expr::Context) || base > 0;
        let may_group = step.axis == Axis::Child || !step.is_positional();
        let is_inward = matches!(step.axis, Axis::Child | Axis::Descendant);
        if is_inward
            && may_group
            && lookups_left > 0
            && let Some(equality) = take_equality(&mut step.predicates, is_far)
        {
            let (rest, mut own) = (planned(take(&mut step.predicates)), done.split_off(take(&mut base)));
            own.push(step);
            start = Lookup::expr(path(start, take(&mut done)), own, equality, rest, true);
            (spread, lookups_left) = (Spread::Repeated, lookups_left - 1);
            continue;
        }
        spread = spread.after(&step);
        if spread == Spread::Single || step.predicates.iter().any(|predicate| predicate.reads.outside) {
            base = done.len() + 1;
        }
        done.push(Step { predicates: planned(step.predicates), ..step });
    }
    path(start, done)
}

pub fn path(start: Expr, steps: Vec<Step>) -> Expr {
    // With no steps it still has to fail for what is not a node.
    if steps.is_empty() && start.ty() == Type::Nodes { start } else { Expr::Path(Box::new(Path::new(start, steps))) }
}

impl Path {
    pub fn new(start: Expr, steps: Vec<Step>) -> Self {
        let (mut spread, mut is_ordered) = (Spread::Single, true);
        for step in &steps {
            let before = spread;
            spread = spread.after(step);
            is_ordered &= spread == Spread::Single
                || !(step.axis.is_reverse() || (before, step.axis) == (Spread::Nested, Axis::Child));
        }
        let is_distinct = spread != Spread::Repeated;
        Self { start, steps, is_distinct, is_ordered: is_distinct && is_ordered }
    }
}

/// Takes from the first predicate a demand that something of the node alone equals a value that the node has no part in.
/// A constant is worth it only in a path that `is_far` from the context, and so starts at the same node often.
fn take_equality(predicates: &mut Vec<Predicate>, is_far: bool) -> Option<[Expr; 2]> {
    let is_key = |key: &Expr| {
        let reads = key.reads();
        matches!(key.ty(), Type::Nodes | Type::Text) && reads.node && !reads.outside
    };
    let is_value = |value: &Expr| !value.reads().node && (is_far || !matches!(value, Expr::Text(_) | Expr::Number(_)));
    let key_place = |condition: &Expr| match condition {
        Expr::Compare(Comparison::Equal, sides) => (0..2).find(|key| is_key(&sides[*key]) && is_value(&sides[1 - key])),
        _ => None,
    };
    let first = predicates.first_mut().filter(|first| !first.is_positional())?;
    let equality = match &mut first.condition {
        Expr::And(conditions) => conditions.remove(conditions.iter().position(|it| key_place(it).is_some())?),
        condition => key_place(condition).map(|_| predicates.remove(0).condition)?,
    };
    let place = key_place(&equality)?;
    let Expr::Compare(_, mut sides) = equality else { return None };
    sides.rotate_left(place);
    Some(sides.map(Expr::planned))
}
