//! A step's rows as expressions over those of a node, and the pieces that rules are made of. Maps and conditions wait until an
//! operator reads them, so that, as in the engine, nothing is computed for a row that never gets there.

use super::node::{Input, Node, Operator};
use super::rerun::Rerun;
use super::totals::Totals;
use crate::diagnostic::Span;
use crate::engine::Routine;
use crate::siql::{Aggregator, Comparison, Expr, Form, Matching, Membership, Op, Pathway, SortKey, StepId};
use crate::value::Type;

/// A larger row is computed once instead of being copied into its readers.
const MAX_INLINED: usize = 256;
/// How many more columns a node's row may have than twice those of the row that is made of it.
const MAX_SPARE: usize = 64;

#[derive(Clone)]
pub struct Stream {
    pub node: usize,
    /// The variable for the node's row, which all of these are functions of.
    pub whole: Expr,
    pub conditions: Vec<Expr>,
    pub row: Expr,
    pub order: Option<Vec<SortKey>>,
}

pub struct Builder {
    pub nodes: Vec<Node>,
    pub streams: std::collections::HashMap<StepId, Stream>,
    /// That of the step at hand.
    pub span: Span,
}

/// What a form that the engine runs again needs to be told.
pub struct Keyed {
    /// A row's key as a function of the row that goes in, and of one that comes out.
    pub keys: Option<[Expr; 2]>,
    pub is_total: bool,
    /// The order in which a row's result rests only on its neighbours, if it does.
    pub local: Option<Vec<SortKey>>,
}

pub fn ascending(value: Expr) -> SortKey {
    SortKey { value, descending: false }
}

/// It is true unless the value has a null in it.
pub fn equals_itself(value: &Expr) -> Expr {
    Expr::test(Op::Compare(Comparison::Equal), [value.clone(), value.clone()])
}

/// It is true unless the value fails.
fn evaluated(value: &Expr) -> Expr {
    Expr::test(Op::Same, [value.clone(), value.clone()])
}

impl Stream {
    pub fn input(&self, key: Option<Expr>, payload: Expr) -> Input {
        Input { node: self.node, conditions: self.conditions.clone(), key, order: Vec::new(), payload }
    }

    pub fn rows(&self) -> Input {
        self.input(None, self.row.clone())
    }

    pub fn giving(self, row: Expr) -> Self {
        Self { row, order: None, ..self }
    }

    /// The order in which its rows print.
    pub fn printed_order(&self) -> Vec<SortKey> {
        self.order.clone().unwrap_or_else(|| vec![ascending(self.row.clone())])
    }

    /// Its rows as those of a later node, which has this one's at `place`.
    pub fn within(&self, later: Self, place: &Expr) -> Self {
        let order = self.order.as_ref().map(|keys| keys.iter().map(|key| key.of(place)).collect());
        Self { row: self.row.of(place), order, ..later }
    }

    /// A value that has its row and its place in its order, and the same rows as they are read from a node of such values.
    fn packed(&self) -> (Expr, Expr, Option<Vec<SortKey>>) {
        let Some(keys) = &self.order else { return (self.row.clone(), Expr::row(self.row.ty().clone()), None) };
        let packed = Expr::pair(Expr::tuple(keys.iter().map(|key| key.value.clone())), self.row.clone());
        let read = Expr::row(packed.ty().clone());
        let keys = keys.iter().enumerate().map(|(index, key)| SortKey { value: read.part(0).part(index), ..*key });
        (packed, read.part(1), Some(keys.collect()))
    }
}

impl Builder {
    pub fn add(&mut self, operator: Operator, inputs: Vec<Input>, ty: Type) -> Stream {
        let whole = Expr::row(ty.clone());
        self.nodes.push(Node { operator, inputs, ty, span: self.span });
        Stream { node: self.nodes.len() - 1, conditions: Vec::new(), row: whole.clone(), order: None, whole }
    }

    /// The same rows, computed if they have become too costly to carry along.
    pub fn bounded(&mut self, stream: Stream) -> Stream {
        let (packed, row, order) = stream.packed();
        if packed.size() <= MAX_INLINED && stream.whole.ty().width() <= 2 * packed.ty().width() + MAX_SPARE {
            return stream;
        }
        let ty = packed.ty().clone();
        Stream { row, order, ..self.add(Operator::Append, vec![stream.input(None, packed)], ty) }
    }

    pub fn count(&mut self, inputs: &[&Stream], most: i64) -> Stream {
        let ty = inputs[0].row.ty().clone();
        let inputs = inputs.iter().map(|it| it.input(None, it.row.cast(&it.row.ty().unordered(), self.span)));
        self.add(Operator::Count { most }, inputs.collect(), ty)
    }

    /// Keeps the left rows. Also gives the payload that each has met, or null.
    pub fn outer(&mut self, left: &Stream, key: Expr, right: Input) -> (Stream, Expr) {
        let ty = Type::pair(left.whole.ty().clone(), right.payload.ty().clone());
        let inputs = vec![left.input(Some(key), left.whole.clone()), right];
        let pairs = self.add(Operator::Join { is_outer: true, conditions: Vec::new() }, inputs, ty);
        let whole = pairs.whole.clone();
        (left.within(pairs, &whole.part(0)), whole.part(1))
    }

    /// The same rows, and the outcome of a test whose probe is a function of the node's row.
    pub fn member(&mut self, stream: &Stream, test: &Membership, key: Expr) -> (Stream, Expr) {
        let set = self.streams[&test.set].clone();
        let set = self.count(&[&set], 1);
        let (stream, met) = self.outer(stream, key, set.input(Some(set.row.clone()), Expr::bool(true)));
        let probe = test.probe.of(&stream.whole.part(0));
        let matches = match test.matching {
            Matching::Equal => equals_itself(&probe).is_true(),
            Matching::Keyed { nulls: false } => equals_itself(&probe.part(1)).is_true(),
            Matching::Same | Matching::Keyed { nulls: true } if probe.can_fail() => evaluated(&probe),
            Matching::Same | Matching::Keyed { nulls: true } => Expr::bool(true),
        };
        let found = Expr::test(Op::And, [matches, met.is_null().negated()]);
        (stream, if test.negated { found.negated() } else { found })
    }

    /// A function of a step's row as one of the node's. The outcome of each `member` in it is put beside the row first.
    pub fn resolved(&mut self, mut stream: Stream, function: &Expr) -> (Stream, Expr) {
        let mut function = function.of(&stream.row);
        while let Some((test, call, _)) = function.members().pop() {
            // The probe fails only where the expression gets to it.
            let (next, found) = self.member(&stream, &test, test.probe.lenient());
            let moved = |part: &Expr| part.is_row().then(|| next.whole.part(0));
            function = function.rewrite(&|part| if *part == call { Some(found.clone()) } else { moved(part) });
            stream = next;
        }
        (stream, function)
    }

    pub fn filter(&mut self, stream: Stream, condition: &Expr) -> Stream {
        let (mut stream, condition) = self.resolved(stream, condition);
        stream.conditions.push(condition);
        stream
    }

    /// `key` and `order` are functions of the node's row.
    pub fn take(&mut self, rows: &Stream, key: Option<Expr>, order: Vec<SortKey>, count: Input) -> Stream {
        let input = Input { order, ..rows.input(key, rows.whole.clone()) };
        let taken = self.add(Operator::Take, vec![input, count], rows.whole.ty().clone());
        let whole = taken.whole.clone();
        rows.within(taken, &whole)
    }

    /// Unless it is `keyed`, it aggregates whole rows and gives one value.
    pub fn aggregate(&mut self, rows: &Stream, aggregator: &Aggregator, keyed: bool, ty: &Type) -> Option<Stream> {
        let (key, value) = if keyed { (Some(rows.row.part(0)), rows.row.part(1)) } else { (None, rows.row.clone()) };
        let (totals, payload) = Totals::new(aggregator, key.as_ref().map(Expr::ty), &value)?;
        Some(self.add(Operator::Totals(totals), vec![rows.input(key, payload)], ty.clone()))
    }

    pub fn rerun(&mut self, rows: &Stream, form: impl FnOnce(StepId) -> Form, keyed: Keyed) -> Stream {
        let (mut pathway, span, (packed, row, order)) = (Pathway::default(), self.span, rows.packed());
        let given = pathway.add_typed(Form::Constant(Vec::new()), packed.ty().clone(), span);
        let sorted = order.map_or(given, |keys| pathway.add(Form::Sort(given, keys), span));
        let form = form(pathway.map(sorted, |_| row, span));
        // A row on which the form would fail is left out by itself, and does not take its key's other rows with it.
        let checks: Vec<_> = form.exprs().into_iter().filter(|it| it.can_fail()).map(evaluated).collect();
        let (step, (key, of_result)) = (pathway.add(form, span), keyed.keys.map(|[a, b]| (a, b)).unzip());
        let of_result = of_result.map_or(Expr::tuple([]), |key| key.cast(&key.ty().unordered(), span));
        let pairs = pathway.map(step, |row| Expr::pair(of_result, row), span);

        let mut input = rows.input(key.map(|key| key.of(&rows.row)), packed.clone());
        input.conditions.extend(checks.iter().map(|check| check.of(&rows.row)));
        if let Some(order) = &keyed.local {
            input.order = order.iter().map(|key| key.of(&rows.row)).chain(rows.printed_order()).collect();
        }
        let rerun = Rerun {
            routine: Routine::new(&pathway, given, pairs),
            payload: packed.ty().clone(),
            pair: pathway[pairs].ty.clone(),
            is_total: keyed.is_total,
            is_local: keyed.local.is_some(),
        };
        self.add(Operator::Rerun(Box::new(rerun)), vec![input], pathway[step].ty.clone())
    }
}
