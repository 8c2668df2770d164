//! Chooses which steps become stages, and translates each form to operators.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::flatten::{comparable, flatten, fresh_columns, packed, part, partitioning, start};
use super::formula::{Column, Formula, Id, Kernel, KeyColumns};
use super::keys::{has_all_keys, light_size, substitute_keys};
use super::node::{Measure, Node, Origin, Sequence, Shape, Stage};
use super::relation::{Relation, collect, grouped, measure, name_columns, unify, union, varies};
use super::{Hubs, Plan, Sizes};

use crate::siql::{
    Aggregate, Aggregator, Expr, Extent, Form, Inline, Matching, Membership, Op, Pathway, SourceId, StepId, Window,
    Windowing, widest,
};
use crate::value::Type;

/// How many steps deep one stage may be, which bounds the recursion of everything that reads a plan.
const MAX_FUSED: usize = 48;
/// A chain of maps and filters up to this long is repeated for each consumer, so that each can narrow its scan.
const MAX_REPEATED: usize = 8;
/// So is a join that is only joined further, if its copies have up to this many steps in all.
const MAX_REPEATED_JOIN: usize = 40;
/// A formula larger than this is computed once instead of being copied into its readers.
const MAX_INLINED: usize = 32;
/// Reading a table whole is cheaper than finding the keys that one this many times larger looks up in it.
const MUCH_LARGER: usize = 16;

struct Planner<'a> {
    pathway: &'a Pathway,
    reorder: bool,
    stages: BTreeMap<Id, Stage>,
    staged: HashMap<StepId, Shape>,
    /// The steps that are read from their twins.
    twinned: HashSet<StepId>,
    sizes: Sizes<'a>,
    /// For each step, the rows of the largest source that computing it reads.
    largest: HashMap<StepId, usize>,
}

/// What a step that is not a stage brings into each of its readers.
#[derive(Clone, Copy)]
struct Fused {
    depth: usize,
    steps: usize,
    work: Work,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    /// It only scans, maps and filters.
    Light,
    Joins,
    Heavy,
}

pub fn plan(
    pathway: &Pathway,
    roots: &[StepId],
    kept: &dyn Fn(StepId) -> Option<Shape>,
    hubs: &Hubs,
    sizes: Sizes,
    reorder: bool,
) -> Plan {
    let twin =
        |step| pathway.twin(step).map(|(twin, _)| *twin).filter(|it| hubs.contains_key(it) || kept(*it).is_some());
    let inputs = |step: StepId| match twin(step) {
        _ if kept(step).is_some() => Vec::new(),
        Some(twin) => vec![twin],
        None => pathway[step].form.inputs(),
    };
    let steps = inputs_first(roots, inputs);
    let mut uses = steps.iter().flat_map(|step| inputs(*step)).counts();
    // The hubs are computed by themselves, so what they read is shared only if they share it.
    let reached = hubs.keys().copied().filter(|hub| uses.contains_key(hub) || roots.contains(hub)).collect_vec();
    uses.extend(inputs_first(&reached, inputs).into_iter().flat_map(inputs).counts());
    let twinned = steps.iter().copied().filter(|step| twin(*step).is_some()).collect();
    let (stages, staged, largest) = Default::default();
    let mut planner = Planner { pathway, reorder, stages, staged, twinned, sizes, largest };
    let mut results = BTreeMap::new();
    let (mut fused, narrowable) = (HashMap::<StepId, Fused>::new(), pathway.read_only_by_joins(steps.iter().copied()));
    for &step in &steps {
        let (form, is_at_hand) = (&pathway[step].form, kept(step).is_some() || twin(step).is_some());
        let size = if let Form::Source(source, _) = form { sizes(*source) } else { None };
        let largest = inputs(step).iter().map(|input| planner.largest[input]).chain(size).max();
        planner.largest.insert(step, largest.unwrap_or(0));
        let inline = if let Form::Source(source, _) = form { pathway[*source].inline.as_ref() } else { None };
        if let Some(&Inline { rows, .. }) = inline {
            results.insert(rows, planner.stage(rows, kept));
        }
        for table in if is_at_hand { Vec::new() } else { form.tables() } {
            planner.stage(table, kept);
        }
        let below =
            inputs(step).into_iter().filter(|input| !planner.staged.contains_key(input)).map(|input| fused[&input]);
        let own = Fused { depth: 1, steps: 1, work: if is_at_hand { Work::Light } else { work(pathway, form) } };
        let own = below.fold(own, |own, below| Fused {
            depth: own.depth.max(below.depth + 1),
            steps: own.steps.saturating_add(below.steps),
            work: own.work.max(below.work),
        });
        let readers = uses.get(&step).copied().unwrap_or(0);
        let is_repeated = match own.work {
            Work::Light => own.depth <= MAX_REPEATED,
            Work::Joins => {
                reorder && own.steps.saturating_mul(readers) <= MAX_REPEATED_JOIN && narrowable.contains(&step)
            }
            Work::Heavy => false,
        };
        let is_shared = readers > 1 && !is_repeated;
        if roots.contains(&step) || matches!(form, Form::Constant(_) | Form::Take { keyed: false, .. }) {
            results.insert(step, planner.stage(step, kept));
        } else if is_shared || own.depth > MAX_FUSED || kept(step).is_some() || hubs.contains_key(&step) {
            planner.stage(step, kept);
        }
        fused.insert(step, own);
    }
    let hubs = hubs.keys().filter_map(|hub| Some((*hub, planner.staged.get(hub)?.clone()))).collect();
    let reused = steps.into_iter().filter(|step| kept(*step).is_some()).collect();
    Plan { stages: planner.stages, results, hubs, reused, needed: Default::default() }
}

/// The roots and all that they read, each after its inputs and otherwise in the order in which they were made.
fn inputs_first(roots: &[StepId], inputs: impl Fn(StepId) -> Vec<StepId>) -> Vec<StepId> {
    let (mut seen, mut order) = (HashSet::new(), Vec::new());
    let mut waiting = roots.iter().sorted().rev().map(|root| (*root, false)).collect_vec();
    while let Some((step, is_ready)) = waiting.pop() {
        if is_ready {
            order.push(step);
        } else if seen.insert(step) {
            waiting.push((step, true));
            waiting.extend(inputs(step).into_iter().sorted().rev().map(|input| (input, false)));
        }
    }
    order
}

fn work(pathway: &Pathway, form: &Form) -> Work {
    match form {
        Form::Source(..) | Form::Unit | Form::Map(..) | Form::Member(..) | Form::Sort(..) => Work::Light,
        Form::Join(inputs, _) if inputs.len() == 1 => Work::Light,
        Form::Positions(input) if pathway[*input].form.is_base() => Work::Light,
        Form::Join(..) => Work::Joins,
        _ => Work::Heavy,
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
            node: Node::Scan {
                origin: Origin::Stage(shape.stage),
                columns: columns.collect(),
                positions: Vec::from_iter(position),
            },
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
        let source = &self.pathway[id];
        let pair = Expr::row(Type::pair(Type::Int, source.row.clone()));
        let key = match source.in_database {
            true => {
                vec![Formula::call(Kernel::Place(id, None), number.clone(), DataType::Int64, self.pathway[base].span)]
            }
            false => number.clone(),
        };
        let row = source.extent(extent, pair.part(0), pair.part(1));
        if extent == Extent::Rows || source.inline.is_some() {
            let records = self.records(id, position);
            return Relation::new(records.node, packed([number, flatten(&row, &packed([key, records.row]))]));
        }
        // A source has as many attributes as columns, so each scans only its own and the key's.
        let (paths, mut columns) = (widest(row.paths()), BTreeMap::new());
        let values = packed(paths.iter().map(|path| {
            let Some(first) = start(path).checked_sub(start(&pair.part(1)) + 1) else { return key.clone() };
            let own = fresh_columns(path.ty());
            columns.extend((first..).zip(own.iter().cloned()));
            own.iter().map(Formula::from).collect()
        }));
        let read = Expr::row(Type::tuple(paths.iter().map(|path| path.ty().clone())));
        let row = row.rewrite(&|part| paths.iter().position(|path| path == part).map(|place| read.part(place)));
        let (origin, columns) = (Origin::Source(id), columns.into_iter().collect());
        Relation::new(
            Node::Scan { origin, columns, positions: vec![position] },
            packed([number, flatten(&row, &values)]),
        )
    }

    fn records(&self, source: SourceId, position: Column) -> Relation {
        if let Some(Inline { rows, .. }) = &self.pathway[source].inline {
            return Self::read(&self.staged[rows], Some(position));
        }
        let columns = self.pathway[source].row.parts().flat_map(fresh_columns).collect_vec();
        let row = packed(columns.iter().map(|column| vec![column.into()]));
        Relation::new(
            Node::Scan {
                origin: Origin::Source(source),
                columns: columns.into_iter().enumerate().collect(),
                positions: vec![position],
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
        if let Some((twin, row)) = pathway.twin(step).filter(|_| self.twinned.contains(&step)) {
            let twin = self.relation(*twin);
            return Relation::new(twin.node, flatten(row, &twin.row));
        }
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
                Relation { row: self.flatten(function, &input.row), ..input }
            }
            Form::Join(inputs, conditions) => {
                let (mut nodes, mut rows): (Vec<_>, Vec<_>) =
                    inputs.iter().map(|input| self.relation(*input)).map(|input| (input.node, input.row)).unzip();
                let keys = self.reorder && matches!(pathway[inputs[0]].form, Form::Keys(_)) && inputs.len() > 1;
                let keys = (keys && !self.repays(inputs[0], &inputs[1..])).then(|| rows[0].clone());
                let mut row = if rows.len() == 1 { rows.remove(0) } else { packed(rows) };
                let mut conditions =
                    conditions.iter().flat_map(|condition| self.flatten(condition, &row)[0].conjuncts()).collect();
                if keys.is_some_and(|keys| substitute_keys(&keys, &mut row, &mut conditions)) {
                    nodes.remove(0);
                }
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
                    let bags = collect(
                        input.node,
                        partitioning(&key, &pair.part(0).unordered()),
                        order,
                        value.to_vec(),
                        false,
                    );
                    return Relation::new(bags.node, packed([key, bags.row]));
                }
                let mut measures = Vec::new();
                let result = measure(aggregator, value, pair.part(1), &mut measures, span);
                let (node, key) = grouped(input.node, key, measures, span);
                Relation::new(node, packed([key, result]))
            }
            Form::Sort(input, keys) => {
                let input = Relation { order: None, ..self.relation(*input) };
                Relation { order: Some([input.keys(keys), input.order_or_ascending(ty)].concat()), ..input }
            }
            Form::Window(input, window) => self.relation(*input).window(window, &pathway[*input].ty, span),
            Form::Located(input) => {
                let (pairs, Form::Source(id, _)) = (self.numbered(*input), &pathway[*input].form) else {
                    unreachable!("only a source's rows have places")
                };
                let place = Kernel::Place(*id, pathway[*id].inline.clone());
                let [file, line] = [DataType::Utf8View, DataType::Int64]
                    .map(|ty| Formula::call(place.clone(), vec![pairs.row[1].clone()], ty, span));
                Relation::new(pairs.node, packed([pairs.row[2..].to_vec(), packed([vec![file, line]])]))
            }
            Form::Take { input, count, keyed } => {
                let input = self.relation(*input);
                let partition = if *keyed { partitioning(part(&input.row, ty, 0), ty.part(0)) } else { Vec::new() };
                let (order, then) = (input.order_or_ascending(ty), Sequence::Take(self.staged[count].clone()));
                Relation { node: Node::Sorted { input: Box::new(input.node), partition, order, then }, ..input }
            }
            Form::Positions(input) if pathway[*input].form.is_base() => self.numbered(*input),
            Form::Positions(input) => {
                let whole = Window { partition: Expr::tuple([]), order: Vec::new(), function: Windowing::Number };
                self.relation(*input).window(&whole, &pathway[*input].ty, span)
            }
        }
    }

    /// Whether narrowing the `others` by a step of keys is likely to save more than it costs.
    fn repays(&self, keys: StepId, others: &[StepId]) -> bool {
        let size = if let [only] = others { light_size(self.pathway, *only, self.sizes) } else { None };
        !has_all_keys(self.pathway, keys, others)
            && size.is_none_or(|size| size.saturating_mul(MUCH_LARGER) >= self.largest[&keys])
    }

    /// Flattens an expression that may have `member`s, by putting their outcomes beside the row.
    fn flatten(&mut self, expr: &Expr, row: &[Formula]) -> Vec<Formula> {
        let members = expr.members();
        if members.is_empty() {
            return flatten(expr, row);
        }

        let (ty, row_columns) =
            expr.variable().map_or((Type::tuple([]), packed([])), |old| (old.ty().clone(), row.to_vec()));
        let wider = Expr::row(Type::tuple(members.iter().map(|_| Type::Bool).chain([ty])));
        let place = |part: &Expr| {
            if part.is_row() { Some(members.len()) } else { members.iter().position(|(_, call, _)| call == part) }
        };
        let outcomes = members.iter().map(|(test, ..)| vec![self.membership(test, row)]).collect_vec();
        flatten(
            &expr.rewrite(&|part| place(part).map(|place| wider.part(place))),
            &packed(outcomes.into_iter().chain([row_columns])),
        )
    }

    fn membership(&mut self, test: &Membership, row: &[Formula]) -> Formula {
        let ty = test.probe.ty();
        let set = if *ty == ty.unordered() {
            self.staged[&test.set].clone()
        } else {
            let canonical = self.comparable(test.set);
            self.seal(canonical)
        };
        let probe = comparable(&self.flatten(&test.probe, row), ty);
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
