//! The rule for the changes of each form.

use std::collections::HashSet;

use super::node::{Input, Node, Operator};
use super::stream::{Builder, Keyed, Stream, ascending};
use crate::diagnostic::Diagnostic;
use crate::siql::{Aggregator, Expr, Extent, Form, Membership, Pathway, SourceId, StepId, Window, Windowing};
use crate::value::{Name, Type, Value};

/// A step that has to be empty, and the fault that each of its rows is.
pub type Check = (StepId, Diagnostic);

struct Rules<'r> {
    pathway: &'r Pathway,
    /// The schema that a source follows, if it is live.
    schema: &'r dyn Fn(SourceId) -> Option<Name>,
    builder: Builder,
}

/// Each node reads earlier ones, and the last has the rows of the `view`.
pub fn nodes(
    pathway: &Pathway,
    view: StepId,
    checks: &[Check],
    schema: &dyn Fn(SourceId) -> Option<Name>,
) -> Vec<Node> {
    let builder = Builder { nodes: Vec::new(), streams: Default::default(), span: pathway[view].span };
    let (mut rules, mut fixed) = (Rules { pathway, schema, builder }, HashSet::new());
    let roots: Vec<_> = checks.iter().map(|(step, _)| *step).chain([view]).collect();
    for step in pathway.below(&roots, |_| false) {
        rules.builder.span = pathway[step].span;
        let stream = if rules.is_fixed(step, &fixed) {
            fixed.insert(step);
            rules.fixed(step)
        } else {
            let stream = rules.rule(step);
            rules.builder.bounded(stream)
        };
        rules.builder.streams.insert(step, stream);
    }
    let mut builder = rules.builder;
    for (step, error) in checks {
        builder.add(Operator::Report(error.clone()), vec![builder.streams[step].rows()], Type::Null);
    }
    builder.add(Operator::Append, vec![builder.streams[&view].rows()], pathway[view].ty.clone());
    builder.nodes
}

impl Rules<'_> {
    /// Whether the engine computes a step whole. It does not where one row could fail for all, or where their order matters.
    fn is_fixed(&self, step: StepId, fixed: &HashSet<StepId>) -> bool {
        match &self.pathway[step].form {
            Form::Source(source, _) => (self.schema)(*source).is_none(),
            Form::Constant(_) => true,
            form => {
                !form.can_fail() && !self.pathway[step].ordered && form.inputs().iter().all(|it| fixed.contains(it))
            }
        }
    }

    fn fixed(&mut self, step: StepId) -> Stream {
        self.builder.add(Operator::Fixed(step), Vec::new(), self.pathway[step].ty.clone())
    }

    fn rule(&mut self, step: StepId) -> Stream {
        let (pathway, builder) = (self.pathway, &mut self.builder);
        let (form, ty, t) = (&pathway[step].form, &pathway[step].ty, pathway.row(step));
        let inputs: Vec<_> = form.inputs().iter().map(|input| builder.streams[input].clone()).collect();
        let whole = |is_total| Keyed { keys: None, is_total, local: None };
        match form {
            Form::Constant(_) | Form::Unit => self.fixed(step),
            Form::Source(source, extent) if pathway[*source].key.is_empty() && *extent != Extent::Rows => {
                self.numbered(step, |_, row| row)
            }
            Form::Source(source, extent) => {
                let records = self.records(*source);
                let row = pathway[*source].extent(*extent, Expr::int(0), records.row.clone());
                records.giving(row)
            }
            Form::Positions(input) if let Form::Source(..) = pathway[*input].form => self.numbered(*input, Expr::pair),
            Form::Located(input) => {
                let Form::Source(source, _) = pathway[*input].form else { unreachable!("only a source has places") };
                let file = Expr::constant((self.schema)(source).map_or(Value::Null, Value::Text));
                self.numbered(*input, |line, row| Expr::pair(row, Expr::pair(file, line)))
            }

            Form::Map(_, function) => {
                let (stream, row) = builder.resolved(inputs[0].clone(), function);
                Stream { row, ..stream }
            }
            Form::Sort(_, keys) => {
                let rows = &inputs[0];
                let order = keys.iter().map(|key| key.of(&rows.row)).chain([ascending(rows.row.clone())]);
                Stream { order: Some(order.collect()), ..rows.clone() }
            }
            Form::Union(_) => builder.add(Operator::Append, inputs.iter().map(Stream::rows).collect(), ty.clone()),
            Form::Unnest(_, bag) => {
                let rows = &inputs[0];
                let input = rows.input(None, Expr::pair(rows.whole.clone(), bag.of(&rows.row)));
                let ty = Type::pair(rows.whole.ty().clone(), ty.part(1).clone());
                let pairs = builder.add(Operator::Unnest, vec![input], ty);
                let row = Expr::pair(rows.row.of(&pairs.whole.part(0)), pairs.whole.part(1));
                pairs.giving(row)
            }

            Form::Distinct(_) | Form::Keys(_) => builder.count(&[&inputs[0]], 1),
            Form::Monus { .. } => builder.count(&[&inputs[0], &inputs[1]], i64::MAX),

            Form::Join(joined, conditions) => builder.join(inputs[..joined.len()].to_vec(), conditions),
            Form::Outer { key, .. } => {
                let (left, right) = (&inputs[0], &inputs[1]);
                let right = right.input(Some(right.row.part(0)), right.row.clone());
                let (left, met) = builder.outer(left, key.of(&left.row), right);
                let row = Expr::pair(left.row.clone(), met);
                left.giving(row)
            }
            Form::Member(_, test) => {
                let (rows, probe) = builder.resolved(inputs[0].clone(), &test.probe);
                let (rows, found) = builder.member(&rows, &Membership { probe: probe.clone(), ..test.clone() }, probe);
                Stream { conditions: vec![found], order: None, ..rows }
            }

            Form::Aggregate(aggregate, _) => builder
                .aggregate(&inputs[0], &Aggregator::One(*aggregate), false, ty)
                .unwrap_or_else(|| builder.rerun(&inputs[0], |rows| Form::Aggregate(*aggregate, rows), whole(true))),
            Form::Group(aggregator, input) => {
                builder.aggregate(&inputs[0], aggregator, true, ty).unwrap_or_else(|| {
                    let keyed = Keyed { keys: Some([pathway.row(*input).part(0), t.part(0)]), ..whole(false) };
                    builder.rerun(&inputs[0], |rows| Form::Group(aggregator.clone(), rows), keyed)
                })
            }

            Form::Take { keyed, .. } => {
                let rows = &inputs[0];
                builder.take(rows, keyed.then(|| rows.row.part(0)), rows.printed_order(), inputs[1].rows())
            }
            Form::Window(_, Window { partition, order, function: Windowing::Latest, .. }) => {
                let rows = &inputs[0];
                let order = order.iter().map(|key| key.of(&rows.row)).chain(rows.printed_order()).collect();
                let one = builder.add(Operator::Unit, Vec::new(), Type::tuple([]));
                let one = Input { payload: Expr::int(1), ..one.rows() };
                Stream { order: None, ..builder.take(rows, Some(partition.of(&rows.row)), order, one) }
            }
            Form::Window(_, window) => {
                let keys = Some([window.partition.clone(), window.partition.of(&t.part(1))]);
                let local = matches!(window.function, Windowing::Neighbour { .. }).then(|| window.order.clone());
                builder.rerun(
                    &inputs[0],
                    |rows| Form::Window(rows, window.clone()),
                    Keyed { keys, is_total: false, local },
                )
            }
            Form::Positions(_) => builder.rerun(&inputs[0], Form::Positions, whole(false)),
        }
    }

    fn records(&mut self, source: SourceId) -> Stream {
        let schema = (self.schema)(source).expect("any other source is fixed");
        self.builder.add(Operator::Source(schema), Vec::new(), self.pathway[source].row.clone())
    }

    /// What `make` gives of each position in a live source and the row of its construct there. It is in the order of its key.
    fn numbered(&mut self, construct: StepId, make: impl FnOnce(Expr, Expr) -> Expr) -> Stream {
        let Form::Source(id, extent) = self.pathway[construct].form else { unreachable!("it is a source's") };
        let (source, mut records) = (&self.pathway[id], self.records(id));
        let key = source.key.iter().map(|column| ascending(records.row.part(*column)));
        records.order = Some(key.chain([ascending(records.row.clone())]).collect());
        let pairs = self.builder.rerun(&records, Form::Positions, Keyed { keys: None, is_total: false, local: None });
        let (position, record) = (pairs.row.part(0), pairs.row.part(1));
        pairs.giving(make(position.clone(), source.extent(extent, position, record)))
    }
}
