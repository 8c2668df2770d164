//! Makes joins of two of a join of many. Its equalities become keys, and each other condition is tested as soon as its inputs
//! have met. One that can fail only lets rows through there, and is tested in earnest behind all that guard it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::node::Operator;
use super::stream::{Builder, Stream, equals_itself};
use crate::siql::{Comparison, Expr, Kind, Op};
use crate::value::Type;

type Inputs = BTreeSet<usize>;

struct Condition {
    test: Expr,
    inputs: Inputs,
    /// Whether the rows so far have been tested for it, and whether a fault in it would have shown.
    is_tried: bool,
    is_settled: bool,
}

/// The inputs that a function of the joined row reads.
fn inputs_of(expr: &Expr) -> Inputs {
    match expr.kind() {
        Kind::Part(whole, input) if whole.is_row() => Inputs::from([*input]),
        Kind::Variable(_) => (0..expr.ty().parts().len()).collect(),
        _ => expr.children().iter().flat_map(inputs_of).collect(),
    }
}

/// The tests of the conditions that are yet to be tried and read only these inputs.
fn due(conditions: &mut [Condition], inputs: &Inputs) -> Vec<Expr> {
    let due = conditions.iter_mut().filter(|it| !it.is_tried && it.inputs.is_subset(inputs));
    due.map(|condition| {
        let test = &condition.test;
        (condition.is_tried, condition.is_settled) = (true, !test.can_fail());
        if test.can_fail() {
            Expr::test(Op::Coalesce, [test.is_true().lenient(), Expr::bool(true)])
        } else {
            test.clone()
        }
    })
    .collect()
}

/// The equalities between what is `joined` and the `next` input: the place of each, its two sides, and whether null matches null.
fn keys(conditions: &[Condition], joined: &Inputs, next: usize) -> Vec<(usize, [Expr; 2], bool)> {
    let key = |(place, condition): (usize, &Condition)| {
        let Kind::Call(op @ (Op::Same | Op::Compare(Comparison::Equal)), sides, _) = condition.test.kind() else {
            return None;
        };
        let is_guarded = condition.test.can_fail() && conditions[..place].iter().any(|earlier| !earlier.is_tried);
        if condition.is_tried || is_guarded || !condition.test.members().is_empty() {
            return None;
        }
        let fits =
            |[left, right]: &[&Expr; 2]| inputs_of(left).is_subset(joined) && inputs_of(right).iter().eq([&next]);
        let sides = [[&sides[0], &sides[1]], [&sides[1], &sides[0]]].into_iter().find(fits)?;
        Some((place, sides.map(Expr::clone), *op == Op::Same))
    };
    conditions.iter().enumerate().filter_map(key).collect()
}

impl Builder {
    pub fn join(&mut self, inputs: Vec<Stream>, written: &[Expr]) -> Stream {
        let filtered =
            |this: &mut Self, stream, tests: &[Expr]| tests.iter().fold(stream, |it, test| this.filter(it, test));
        if let [only] = &inputs[..] {
            return Stream { order: None, ..filtered(self, only.clone(), written) };
        }
        let condition = |test| Condition { inputs: inputs_of(&test), test, is_tried: false, is_settled: false };
        let mut conditions = written.iter().flat_map(Expr::conjuncts).map(condition).collect_vec();
        // Each stream's row is the joined row, with null for the inputs that it lacks.
        let nulls = inputs.iter().map(|input| Expr::null(input.row.ty().clone())).collect_vec();
        let alone = |(place, input): (usize, Stream)| {
            let mut parts = nulls.clone();
            parts[place] = input.row.clone();
            (place, filtered(self, input.giving(Expr::tuple(parts)), &due(&mut conditions, &Inputs::from([place]))))
        };
        let mut waiting = inputs.into_iter().enumerate().map(alone).collect_vec();
        let (mut joined, mut left) = (Inputs::from([0]), waiting.remove(0).1);
        while !waiting.is_empty() {
            let has_key = |(next, _): &(usize, Stream)| !keys(&conditions, &joined, *next).is_empty();
            let (next, right) = waiting.remove(waiting.iter().position(has_key).unwrap_or(0));
            let keys = keys(&conditions, &joined, next);
            keys.iter()
                .for_each(|(place, ..)| (conditions[*place].is_tried, conditions[*place].is_settled) = (true, true));
            joined.insert(next);
            let (plain, with_members) =
                due(&mut conditions, &joined).into_iter().partition(|it| it.members().is_empty());
            left = self.pair([left, right], next, &keys, plain);
            left = filtered(self, left, &with_members);
        }
        let last = conditions.into_iter().filter(|condition| !condition.is_settled).map(|condition| condition.test);
        filtered(self, left, &last.collect_vec())
    }

    fn pair(&mut self, sides: [Stream; 2], next: usize, keys: &[(usize, [Expr; 2], bool)], tests: Vec<Expr>) -> Stream {
        let input = |(side, stream): (usize, &Stream)| {
            let values = keys.iter().map(|(_, sides, _)| sides[side].of(&stream.row)).collect_vec();
            let mut input =
                stream.input((!keys.is_empty()).then(|| Expr::bundle(values.clone())), stream.whole.clone());
            let strict = values.iter().zip(keys).filter(|(_, (.., matches_null))| !matches_null);
            input.conditions.extend(strict.map(|(value, _)| equals_itself(value)));
            input
        };
        let whole = Expr::row(Type::tuple(sides.iter().map(|side| side.whole.ty().clone())));
        let row = Expr::tuple((0..sides[0].row.ty().parts().len()).map(|place| {
            let side = usize::from(place == next);
            sides[side].row.part(place).of(&whole.part(side))
        }));
        let operator = Operator::Join { is_outer: false, conditions: tests.iter().map(|test| test.of(&row)).collect() };
        self.add(operator, sides.iter().enumerate().map(input).collect(), whole.ty().clone()).giving(row)
    }
}
