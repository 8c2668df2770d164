//! Chooses which steps become stages, and translates each form to operators.

use std::collections::{BTreeMap, HashMap};

use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;

use super::Plan;
use super::flatten::{comparable, flatten, fresh_columns, packed, part, sortable};
use super::formula::{Column, Formula, Id, Kernel, KeyColumns};
use super::node::{Measure, Node, Order, Origin, Sequence, Shape, Stage};
use crate::diagnostic::Span;
use crate::io::arrow_type;
use crate::siql::{Aggregate, Aggregator, Comparison, Expr, Form, Matching, Membership, Op, Pathway, SourceId, StepId};
use crate::value::Type;

/// How many steps deep one stage may be, which bounds the recursion of everything that reads a plan.
const MAX_FUSED: usize = 48;
/// A chain of maps and filters up to this long is repeated for each consumer, so that each can narrow its scan.
const MAX_REPEATED: usize = 8;
/// A formula larger than this is computed once instead of being copied into its readers.
const MAX_INLINED: usize = 32;

/// A step's rows as formulas over an operator's columns.
struct Relation {
    node: Node,
    row: Vec<Formula>,
    order: Option<Order>,
}

struct Planner<'a> {
    pathway: &'a Pathway,
    stages: BTreeMap<Id, Stage>,
    staged: HashMap<StepId, Shape>,
}

pub fn plan(pathway: &Pathway, roots: &[StepId], kept: &dyn Fn(StepId) -> Option<Shape>) -> Plan {
    let steps = pathway.below(roots, |step| kept(step).is_some());
    let inputs = |step: StepId| if kept(step).is_some() { Vec::new() } else { pathway[step].form.inputs() };
    let uses = steps.iter().flat_map(|step| inputs(*step)).counts();
    let mut planner = Planner { pathway, stages: BTreeMap::new(), staged: HashMap::new() };
    let mut results = BTreeMap::new();
    // For each step that is not a stage: how deep its operators go, and whether they only scan, map and filter.
    let mut fused: HashMap<StepId, (usize, bool)> = HashMap::new();
    for &step in &steps {
        let form = &pathway[step].form;
        let inline = if let Form::Source(source, _) = form { pathway[*source].inline } else { None };
        if let Some(rows) = inline {
            results.insert(rows, planner.stage(rows, kept));
        }
        if let Form::Member(_, Membership { set: table, .. }) | Form::Take { count: table, .. } = form
            && kept(step).is_none()
        {
            planner.stage(*table, kept);
        }
        let below =
            inputs(step).into_iter().filter(|input| !planner.staged.contains_key(input)).map(|input| fused[&input]);
        let (depth, light) = below
            .fold((1, is_light(pathway, form)), |(depth, light), below| (depth.max(below.0 + 1), light && below.1));
        let is_shared = uses.get(&step).is_some_and(|uses| *uses > 1) && !(light && depth <= MAX_REPEATED);
        if roots.contains(&step) || matches!(form, Form::Constant(_)) {
            results.insert(step, planner.stage(step, kept));
        } else if is_shared || depth > MAX_FUSED || kept(step).is_some() {
            planner.stage(step, kept);
        }
        fused.insert(step, (depth, light));
    }
    Plan { stages: planner.stages, results }
}

fn is_light(pathway: &Pathway, form: &Form) -> bool {
    match form {
        Form::Source(..) | Form::Unit | Form::Map(..) | Form::Member(..) | Form::Sort(..) => true,
        Form::Join(inputs, _) => inputs.len() == 1,
        Form::Positions(input) => pathway[*input].form.is_base(),
        _ => false,
    }
}

/// Gives each distinct formula that `needs` one a column, and rewrites the formulas to read those.
fn name_columns<'a>(
    formulas: impl IntoIterator<Item = &'a mut Formula>,
    needs: impl Fn(&Formula) -> bool,
) -> Vec<(Column, Formula)> {
    let (mut named, mut columns) = (Vec::new(), HashMap::new());
    for formula in formulas.into_iter().filter(|formula| needs(formula)) {
        let column = columns.entry(formula.clone()).or_insert_with(|| {
            named.push((Column::fresh(formula.ty().clone()), formula.clone()));
            Formula::from(&named[named.len() - 1].0)
        });
        *formula = column.clone();
    }
    named
}

fn varies(formula: &Formula) -> bool {
    formula.as_constant().is_none()
}

impl Relation {
    fn new(node: Node, row: Vec<Formula>) -> Self {
        Self { node, row, order: None }
    }

    fn formulas(&mut self) -> impl Iterator<Item = &mut Formula> {
        self.row.iter_mut().chain(self.order.iter_mut().flatten().map(|(key, _)| key))
    }

    fn compute(mut self, needs: impl Fn(&Formula) -> bool) -> Self {
        let computed = name_columns(self.formulas(), needs);
        if !computed.is_empty() {
            self.node = Node::Compute(Box::new(self.node), computed);
        }
        self
    }

    /// The order in which its rows print.
    fn order_or_ascending(&self, ty: &Type) -> Order {
        self.order.clone().unwrap_or_else(|| sortable(&self.row, ty).into_iter().map(|key| (key, false)).collect())
    }
}

impl Planner<'_> {
    fn stage(&mut self, step: StepId, kept: &dyn Fn(StepId) -> Option<Shape>) -> Shape {
        let shape = self.staged.get(&step).cloned().or_else(|| kept(step)).unwrap_or_else(|| {
            let relation = self.relation(step);
            self.seal(relation)
        });
        self.staged.insert(step, shape.clone());
        shape
    }

    fn seal(&mut self, mut relation: Relation) -> Shape {
        let (outputs, stage) = (name_columns(relation.formulas(), varies), Id::fresh());
        self.stages.insert(stage, Stage { node: relation.node, outputs });
        Shape { stage, row: relation.row, order: relation.order }
    }

    /// A new reader of a stage, with columns of its own.
    fn read(shape: &Shape, position: Option<Column>) -> Relation {
        let mut relation = Relation { node: Node::Unit, row: shape.row.clone(), order: shape.order.clone() };
        let columns = name_columns(relation.formulas(), varies).into_iter();
        let columns = columns
            .map(|(column, stored)| (stored.as_column().expect("a shape has only columns and constants").0, column));
        Relation {
            node: Node::Scan { origin: Origin::Stage(shape.stage), columns: columns.collect(), position },
            ..relation
        }
    }

    /// A source's records or a constant bag's rows, as pairs with their positions.
    fn numbered(&self, base: StepId) -> Relation {
        let position = Column::fresh(DataType::Int64);
        let number = vec![Formula::from(&position)];
        let Form::Source(id, extent) = self.pathway[base].form else {
            let rows = Self::read(&self.staged[&base], Some(position));
            return Relation::new(rows.node, packed([number, rows.row]));
        };
        let (source, records) = (&self.pathway[id], self.records(id, position));
        let pair = Expr::row(Type::pair(Type::Int, source.row.clone()));
        let row = Expr::pair(pair.part(0), source.extent(extent, pair.part(0), pair.part(1)));
        Relation::new(records.node, flatten(&row, &packed([number, records.row])))
    }

    fn records(&self, source: SourceId, position: Column) -> Relation {
        if let Some(rows) = self.pathway[source].inline {
            return Self::read(&self.staged[&rows], Some(position));
        }
        let columns = self.pathway[source].row.parts().map(|ty| Column::fresh(arrow_type(ty))).collect_vec();
        let row = packed(columns.iter().map(|column| vec![column.into()]));
        Relation::new(
            Node::Scan {
                origin: Origin::Source(source),
                columns: columns.into_iter().enumerate().collect(),
                position: Some(position),
            },
            row,
        )
    }

    fn relation(&mut self, step: StepId) -> Relation {
        match self.staged.get(&step) {
            Some(shape) => Self::read(shape, None),
            None => crate::stack::grow(|| self.translate(step)).compute(|formula| formula.size() > MAX_INLINED),
        }
    }

    /// The step's rows, in a form in which equal rows have equal columns.
    fn comparable(&mut self, step: StepId) -> Relation {
        let relation = self.relation(step);
        Relation::new(relation.node, comparable(&relation.row, &self.pathway[step].ty))
    }

    fn translate(&mut self, step: StepId) -> Relation {
        let pathway = self.pathway;
        let (ty, span) = (&pathway[step].ty, pathway[step].span);
        match &pathway[step].form {
            Form::Unit => Relation::new(Node::Unit, packed([])),
            Form::Source(..) => {
                let pairs = self.numbered(step);
                Relation::new(pairs.node, pairs.row[2..].to_vec())
            }
            Form::Constant(rows) => {
                let mut rows = rows.iter().map(|row| flatten(row, &[])).collect_vec();
                let (columns, row) = unify(ty, rows.iter_mut().collect());
                Relation::new(Node::Values(columns, rows), row)
            }
            Form::Union(inputs) => union(inputs.iter().map(|input| self.relation(*input)).collect(), ty),
            Form::Map(input, function) => {
                let input = self.relation(*input);
                Relation { row: flatten(function, &input.row), ..input }
            }
            Form::Join(inputs, conditions) => {
                let (mut nodes, mut rows): (Vec<_>, Vec<_>) =
                    inputs.iter().map(|input| self.relation(*input)).map(|input| (input.node, input.row)).unzip();
                let row = if rows.len() == 1 { rows.remove(0) } else { packed(rows) };
                let conditions =
                    conditions.iter().flat_map(|condition| flatten(condition, &row)[0].conjuncts()).collect();
                Relation::new(
                    if nodes.len() == 1 { nodes.remove(0).filter(conditions) } else { Node::Join(nodes, conditions) },
                    row,
                )
            }
            Form::Member(input, test) => {
                let input = self.relation(*input);
                let condition = self.membership(test, &input.row);
                Relation::new(input.node.filter(condition.conjuncts()), input.row)
            }
            Form::Outer { left, right, key } => {
                let (left, pair) = (self.relation(*left), &pathway[*right].ty);
                let right = self.relation(*right);
                let keys = comparable(&flatten(key, &left.row), key.ty())
                    .into_iter()
                    .zip(comparable(part(&right.row, pair, 0), key.ty()));
                let keys = keys.filter(|(left, right)| varies(left) || left != right).collect();
                // Only a real column turns null where the right row is missing.
                let right = Relation::new(right.node, right.row).compute(|formula| formula.as_column().is_none());
                Relation::new(Node::Outer(Box::new([left.node, right.node]), keys), packed([left.row, right.row]))
            }
            Form::Unnest(input, bag) => {
                let (input, element) = (self.relation(*input), fresh_columns(bag.ty().element()));
                let (bag, row) = (
                    flatten(bag, &input.row).remove(0),
                    packed([input.row, element.iter().map(Formula::from).collect()]),
                );
                Relation::new(Node::Unnest { input: Box::new(input.node), bag, element }, row)
            }
            Form::Distinct(input) | Form::Keys(input) => {
                let input = self.comparable(*input);
                let (node, row) = grouped(input.node, input.row, Vec::new(), span);
                Relation::new(node, row)
            }
            Form::Monus { left, right, .. } => {
                let signed = [(*left, 1), (*right, -1)].map(|(input, sign)| {
                    let input = self.comparable(input);
                    Relation::new(input.node, packed([vec![Formula::int(sign)], input.row]))
                });
                let (both, copies) =
                    (union(signed.into(), &Type::pair(Type::Int, ty.clone())), Column::fresh(DataType::Int64));
                let sum = Measure { function: Aggregate::Sum, argument: both.row[1].clone(), span };
                let (node, row) = grouped(both.node, both.row[2..].to_vec(), vec![(copies.clone(), sum)], span);
                Relation::new(Node::Repeat(Box::new(node), (&copies).into()), row)
            }
            Form::Aggregate(Aggregate::Collect { ordered }, input) => {
                let input = self.relation(*input);
                let (element, order) = (input.row, input.order.filter(|_| *ordered));
                collect(input.node, Vec::new(), order, element, true)
            }
            Form::Aggregate(aggregate, input) => {
                let (value, mut measures) = (self.relation(*input), Vec::new());
                let row = measure(&Aggregator::One(*aggregate), &value.row, &pathway[*input].ty, &mut measures, span);
                Relation::new(Node::Aggregate { input: Box::new(value.node), keys: Vec::new(), measures }, row)
            }
            Form::Group(aggregator, input) => {
                let (pair, input) = (&pathway[*input].ty, self.relation(*input));
                let (key, value) = (comparable(part(&input.row, pair, 0), pair.part(0)), part(&input.row, pair, 1));
                if let Aggregator::One(Aggregate::Collect { ordered }) = aggregator {
                    let order = ordered.then(|| input.order_or_ascending(pair));
                    let bags = collect(input.node, key.clone(), order, value.to_vec(), false);
                    return Relation::new(bags.node, packed([key, bags.row]));
                }
                let mut measures = Vec::new();
                let result = measure(aggregator, value, pair.part(1), &mut measures, span);
                let (node, key) = grouped(input.node, key, measures, span);
                Relation::new(node, packed([key, result]))
            }
            Form::Sort(input, keys) => {
                let input = Relation { order: None, ..self.relation(*input) };
                let keys = keys.iter().flat_map(|key| {
                    sortable(&flatten(&key.value, &input.row), key.value.ty())
                        .into_iter()
                        .map(|column| (column, key.descending))
                });
                Relation { order: Some(keys.chain(input.order_or_ascending(ty)).collect()), ..input }
            }
            Form::Take { input, count, keyed } => {
                let input = self.relation(*input);
                let partition = if *keyed { comparable(part(&input.row, ty, 0), ty.part(0)) } else { Vec::new() };
                let (order, then) = (input.order_or_ascending(ty), Sequence::Take(self.staged[count].clone()));
                Relation { node: Node::Sorted { input: Box::new(input.node), partition, order, then }, ..input }
            }
            Form::Positions(input) if pathway[*input].form.is_base() => self.numbered(*input),
            Form::Positions(input) => {
                let (rows, number) = (self.relation(*input), Column::fresh(DataType::Int64));
                let (order, row) =
                    (rows.order_or_ascending(&pathway[*input].ty), packed([vec![(&number).into()], rows.row]));
                Relation::new(
                    Node::Sorted {
                        input: Box::new(rows.node),
                        partition: Vec::new(),
                        order,
                        then: Sequence::Number(number),
                    },
                    row,
                )
            }
        }
    }

    fn membership(&mut self, test: &Membership, row: &[Formula]) -> Formula {
        let ty = test.probe.ty();
        let set = if *ty == ty.unordered() {
            self.staged[&test.set].clone()
        } else {
            let canonical = self.comparable(test.set);
            self.seal(canonical)
        };
        let probe = comparable(&flatten(&test.probe, row), ty);
        let never_null = match test.matching {
            Matching::Equal => &probe[..],
            Matching::Keyed { nulls: false } => part(&probe, ty, 1),
            Matching::Same | Matching::Keyed { nulls: true } => &[],
        };
        let mut conditions = never_null.iter().map(Formula::is_present).collect_vec();
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        for (stored, value) in set.row.iter().zip(probe) {
            match stored.as_column() {
                Some(column) => {
                    columns.push(column);
                    values.push(value);
                }
                None => conditions.push(Formula::test(Op::Same, [value, stored.clone()])),
            }
        }
        conditions.push(Formula::among(KeyColumns { stage: set.stage, columns }, values));
        let found = Formula::test(Op::And, conditions);
        if test.negated { Formula::test(Op::Not, [found]) } else { found }
    }
}

/// Columns for rows of type `ty`, but none where every row has the same constant; those are removed from the rows.
fn unify(ty: &Type, mut rows: Vec<&mut Vec<Formula>>) -> (Vec<Column>, Vec<Formula>) {
    let shared = |index: usize| {
        rows.iter().map(|row| &row[index]).all_equal_value().ok().filter(|value| !varies(value)).cloned()
    };
    let shared = (0..ty.width()).map(shared).collect_vec();
    for row in &mut rows {
        let mut shared = shared.iter();
        row.retain(|_| shared.next().is_some_and(Option::is_none));
    }
    let columns = fresh_columns(ty);
    let row =
        columns.iter().zip(&shared).map(|(column, shared)| shared.clone().unwrap_or_else(|| column.into())).collect();
    (columns.into_iter().zip(&shared).filter(|(_, shared)| shared.is_none()).map(|(column, _)| column).collect(), row)
}

fn union(mut inputs: Vec<Relation>, ty: &Type) -> Relation {
    let (columns, row) = unify(ty, inputs.iter_mut().map(|input| &mut input.row).collect());
    Relation::new(Node::Union(columns, inputs.into_iter().map(|input| (input.node, input.row)).collect()), row)
}

/// One row for each distinct key, and the key in that row.
fn grouped(
    input: Node,
    mut key: Vec<Formula>,
    mut measures: Vec<(Column, Measure)>,
    span: Span,
) -> (Node, Vec<Formula>) {
    let (keys, mut conditions) = (name_columns(&mut key, varies), Vec::new());
    if keys.is_empty() {
        // A constant key still has no group when there are no rows.
        let rows = Column::fresh(DataType::Int64);
        conditions.push(Formula::test(Op::Compare(Comparison::Greater), [(&rows).into(), Formula::int(0)]));
        measures.push((rows, Measure { function: Aggregate::Count, argument: Formula::bool(true), span }));
    }
    (Node::Aggregate { input: Box::new(input), keys, measures }.filter(conditions), key)
}

fn collect(input: Node, partition: Vec<Formula>, order: Option<Order>, element: Vec<Formula>, total: bool) -> Relation {
    let bag = Column::fresh(DataType::Int64);
    let (row, then) = (vec![(&bag).into()], Sequence::Collect { bag, element, ordered: order.is_some(), total });
    Relation::new(Node::Sorted { input: Box::new(input), partition, order: order.unwrap_or_default(), then }, row)
}

/// Adds the measures that aggregate `value`, and gives the result's columns.
fn measure(
    aggregator: &Aggregator,
    value: &[Formula],
    ty: &Type,
    measures: &mut Vec<(Column, Measure)>,
    span: Span,
) -> Vec<Formula> {
    let function = match aggregator {
        Aggregator::One(function) => *function,
        Aggregator::Parts(parts) => {
            let parts = parts
                .iter()
                .enumerate()
                .map(|(index, inner)| measure(inner, part(value, ty, index), ty.part(index), measures, span));
            return packed(parts.collect_vec());
        }
    };
    let mut add = |argument: Formula, ty: DataType| {
        let column = Column::fresh(ty);
        measures.push((column.clone(), Measure { function, argument, span }));
        Formula::from(&column)
    };
    match (function, ty) {
        (Aggregate::Count, _) => vec![add(Formula::bool(true), DataType::Int64)],
        (Aggregate::Sum | Aggregate::Avg, _)
        | (_, Type::Int | Type::Decimal(_) | Type::Text | Type::Date | Type::Timestamp) => {
            vec![add(value[0].clone(), arrow_type(&function.result(ty)))]
        }
        // DataFusion orders these otherwise or not at all, so they are encoded as something that it orders rightly.
        _ => {
            let keys = sortable(value, ty);
            let operands = if keys == value { keys } else { [keys, value.to_vec()].concat() };
            let types: std::sync::Arc<[_]> = operands.iter().map(|operand| operand.ty().clone()).collect();
            let encoding = if *ty == Type::Float { DataType::Int64 } else { DataType::LargeBinary };
            let extreme = add(Formula::call(Kernel::Encode, operands, encoding.clone(), span), encoding);
            let decode = |index: usize| {
                Formula::call(Kernel::Decode(types.clone(), index), vec![extreme.clone()], types[index].clone(), span)
            };
            (types.len() - value.len()..types.len()).map(decode).collect()
        }
    }
}
