//! What the rows of each form rest on.

use std::cell::RefCell;
use std::collections::HashMap;

use itertools::Itertools;

use super::cell::Cell;
use super::expression::Constants;
use super::uses::{Role, Term, Uses};
use crate::siql::{
    Aggregate, Aggregator, Expr, Form, Frame, Kind, Matching, Op, Pathway, SortKey, StepId, Window, Windowing,
};

/// A column's values stay as they are while nothing changes that its cell or the conditions use.
#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub row: Cell,
    /// What decides which rows there are.
    pub conditions: Uses,
    /// What decides their order, if they have one of their own.
    pub order: Uses,
    /// The keys that it is computed for, if it is a correlated bag.
    pub keys: Option<StepId>,
}

impl Flow {
    pub fn under(&self, conditions: &Uses) -> Self {
        Self { conditions: self.conditions.and(conditions), ..self.clone() }
    }

    pub fn giving(&self, row: Cell) -> Self {
        Self { row, ..self.clone() }
    }

    /// What tells two of its rows apart by this cell.
    fn compared(&self, cell: &Cell, role: Role) -> Uses {
        cell.uses_beside(self.keys).within(role)
    }

    /// What a test for a row in it rests on, besides that row.
    pub fn searched(&self, is_keyed: bool) -> Uses {
        element(&self.row, is_keyed).uses().within(Role::Filter).and(&self.conditions)
    }

    /// The keys that it is sorted by.
    pub fn sort_keys(&self) -> Uses {
        self.order.only(|role| role != Role::Tie)
    }
}

/// Follows terms forward, from the steps whose rows are given.
pub struct Flows<'a> {
    pub pathway: &'a Pathway,
    pub constants: Constants,
    /// While it is asked for: what decides whether the expressions met so far fail.
    pub fallible: Option<RefCell<Uses>>,
    known: HashMap<StepId, Flow>,
}

impl<'a> Flows<'a> {
    pub fn new(pathway: &'a Pathway, constants: Constants) -> Self {
        Self { pathway, constants, fallible: None, known: HashMap::new() }
    }

    pub fn give(&mut self, step: StepId, row: Cell) {
        let order = if self.pathway[step].ordered { row.uses().within(Role::Tie) } else { Uses::default() };
        self.set(step, Flow { row, order, ..Flow::default() });
    }

    pub fn set(&mut self, step: StepId, flow: Flow) {
        self.known.insert(step, flow);
    }

    pub fn of(&mut self, step: StepId) -> Flow {
        for step in self.pathway.below(&[step], |step| self.known.contains_key(&step)) {
            if !self.known.contains_key(&step) {
                let flow = self.rule(step);
                let order = if self.pathway[step].ordered { flow.order.clone() } else { Uses::default() };
                self.set(step, Flow { order, ..flow });
            }
        }
        self.known[&step].clone()
    }

    fn rule(&self, step: StepId) -> Flow {
        let (of, unchanged) = (|input: &StepId| &self.known[input], Flow::default());
        match &self.pathway[step].form {
            Form::Source(..) | Form::Unit => unchanged,
            Form::Constant(rows) => unchanged.giving(self.constant_row(step, rows)),
            Form::Union(inputs) => match self.pathway.parted(step) {
                Some(rows) => self.reunited(of(&rows), inputs),
                None => self.together(inputs, Cell::any(inputs.iter().map(|input| of(input).row.clone()))),
            },
            Form::Monus { left, right, keyed } => {
                let compared = element(&of(left).row, *keyed).uses().within(Role::Filter);
                of(left).under(&compared.and(&of(right).searched(*keyed)))
            }
            Form::Member(input, test) => {
                let is_keyed = matches!(test.matching, Matching::Keyed { .. });
                let probe = element(&self.value(&test.probe, &of(input).row), is_keyed).uses().within(Role::Filter);
                of(input).under(&probe.and(&self.as_set(test.set).searched(is_keyed)))
            }
            Form::Distinct(input) => of(input).under(&of(input).compared(&of(input).row, Role::GroupBy)),
            Form::Group(aggregator, input) => {
                let (flow, key) = (of(input), of(input).row.part(0));
                let values = self.aggregated(aggregator, &flow.row.part(1), *input);
                flow.under(&flow.compared(&key, Role::GroupBy)).giving(Cell::pack([key, values]))
            }
            // There is always one row, so the conditions bear on its value alone.
            Form::Aggregate(aggregate, input) => {
                let value = self.aggregated(&Aggregator::One(*aggregate), &of(input).row, *input);
                unchanged.giving(value.with(&of(input).conditions))
            }
            Form::Sort(input, keys) => {
                let flow = of(input);
                let order = self.sorted_by(keys, flow, Role::Sort).and(&flow.compared(&flow.row, Role::Tie));
                Flow { order, ..flow.clone() }
            }
            Form::Take { input, count, keyed } => {
                let (flow, count) = (of(input), of(count).searched(false));
                let groups = if *keyed { flow.compared(&flow.row.part(0), Role::GroupBy) } else { Uses::default() };
                flow.under(&[self.printed(*input, Role::Sort), count, groups].into_iter().collect())
            }
            Form::Join(inputs, conditions) => {
                let rows = inputs.iter().map(|input| of(input).row.clone());
                let row = rows.exactly_one().unwrap_or_else(Cell::pack);
                let tests = conditions.iter().flat_map(Expr::conjuncts).map(|test| self.tested(&test, &row, inputs));
                self.together(inputs, row.clone()).under(&tests.collect())
            }
            Form::Map(input, function) => of(input).giving(self.value(function, &of(input).row)),
            Form::Unnest(input, bag) => {
                let (flow, bag) = (of(input), self.value(bag, &of(input).row));
                flow.under(&bag.size().within(Role::Join)).giving(Cell::pack([flow.row.clone(), bag.element()]))
            }
            Form::Outer { left, right, key } => {
                let is_grouped = matches!(self.pathway[*right].form, Form::Group(..));
                let (left, right) = (of(left), of(right));
                let paired = |partner: Cell| left.giving(Cell::pack([left.row.clone(), partner]));
                match right.keys {
                    // A subquery's aggregate has at most one row for a key, so it leaves the rows as they are.
                    Some(_) if is_grouped => paired(right.row.with(&right.conditions)),
                    Some(_) => paired(right.row.clone()).under(&right.conditions),
                    None => {
                        let matched = self.value(key, &left.row).uses().and(&right.row.part(0).uses());
                        paired(right.row.clone()).under(&matched.within(Role::Join).and(&right.conditions))
                    }
                }
            }
            // What a correlated bag is for one key does not depend on which other keys there are.
            Form::Keys(input) => Flow { row: of(input).row.as_key(step), keys: Some(step), ..unchanged },
            Form::Positions(input) => {
                let is_stored = self.pathway[*input].form.is_base();
                let order = if is_stored { Uses::default() } else { self.printed(*input, Role::Sort) };
                of(input).giving(Cell::pack([called("positions").with(&order), of(input).row.clone()]))
            }
            Form::Located(input) => {
                of(input).giving(Cell::pack([of(input).row.clone(), Cell::pack([called("fileOf"), called("lineOf")])]))
            }
            Form::Window(input, window) => self.window(*input, window),
        }
    }

    /// Rows that rest on the conditions of all the inputs.
    fn together(&self, inputs: &[StepId], row: Cell) -> Flow {
        let conditions = inputs.iter().map(|input| self.known[input].conditions.clone()).collect();
        Flow { row, conditions, order: Uses::default(), keys: inputs.first().and_then(|first| self.known[first].keys) }
    }

    /// Every row comes back from one branch, so what parts them only decides the value that it is paired with.
    fn reunited(&self, rows: &Flow, branches: &[StepId]) -> Flow {
        let is_outcome = |branch: &&StepId| matches!(&self.pathway[**branch].form, Form::Map(_, pair) if pair.part(1).as_constant().is_some());
        let values = branches.iter().filter(|it| !is_outcome(it)).map(|branch| self.known[branch].row.part(1));
        let parting = self.together(branches, Cell::default()).conditions.without(&rows.conditions);
        let parting =
            parting.iter().map(|(term, role)| (term, if role == Role::Filter { Role::Conditional } else { role }));
        let value = values.reduce(|a, b| a.or(&b)).unwrap_or_else(|| called("member"));
        rows.giving(Cell::pack([rows.row.clone(), value.with(&parting.collect())]))
    }

    /// A trace's rows are looked up in keys. There it matters which keys there are.
    pub fn as_set(&self, step: StepId) -> &Flow {
        let inner = if let Form::Keys(input) = &self.pathway[step].form { self.known.get(input) } else { None };
        inner.unwrap_or(&self.known[&step])
    }

    /// What one of a join's conditions uses. It is a filter, unless it compares the rows of several bags.
    fn tested(&self, test: &Expr, row: &Cell, inputs: &[StepId]) -> Uses {
        if let (Kind::Call(Op::Same, sides, _), None) = (test.kind(), test.span())
            && let Some(keys) = self.value(&sides[1], row).key()
            && (self.known[&inputs[0]].keys != Some(keys) || inputs.iter().any(|it| self.pathway.is_covered(*it)))
        {
            // This only hands a row the correlated bag that was computed for it, or a group its own rows.
            return Uses::default();
        }
        let (paths, joined) = (test.paths(), self.pathway.joined_row(inputs));
        let is_read = |(index, input): &(usize, &StepId)| {
            !matches!(self.pathway[**input].form, Form::Aggregate(..))
                && paths.iter().any(|path| path.is_within(&joined.unbundle(*index, inputs.len())))
        };
        let is_join = inputs.len() > 1 && inputs.iter().enumerate().filter(is_read).count() > 1;
        self.value(test, row).uses().within(if is_join { Role::Join } else { Role::Filter })
    }

    fn sorted_by(&self, keys: &[SortKey], flow: &Flow, role: Role) -> Uses {
        keys.iter().map(|key| flow.compared(&self.value(&key.value, &flow.row), role)).collect()
    }

    /// What decides the order in which a step's rows print. Without one of their own, the whole row has this role.
    fn printed(&self, step: StepId, role: Role) -> Uses {
        let flow = &self.known[&step];
        if self.pathway[step].ordered { flow.order.clone() } else { flow.compared(&flow.row, role) }
    }

    fn aggregated(&self, aggregator: &Aggregator, value: &Cell, input: StepId) -> Cell {
        let folded = |name| Cell::or(&value.within(Role::Aggregation), &called(name));
        // Whole tuples are compared, so each part of the winner rests on all the others.
        let extreme = |name| Cell::whole(folded(name).uses());
        match aggregator {
            Aggregator::Parts(parts) => Cell::pack(
                parts.iter().enumerate().map(|(index, part)| self.aggregated(part, &value.part(index), input)),
            ),
            Aggregator::One(Aggregate::Count) => called("count"),
            Aggregator::One(total @ (Aggregate::Sum | Aggregate::SumOrNull | Aggregate::Avg | Aggregate::Variance)) => {
                folded(total.name())
            }
            Aggregator::One(Aggregate::CountValues) => extreme("countValues"),
            Aggregator::One(Aggregate::Min) => extreme("min"),
            Aggregator::One(Aggregate::Max) => extreme("max"),
            Aggregator::One(Aggregate::Collect { ordered: false }) => Cell::bag(value.clone()),
            Aggregator::One(Aggregate::Collect { ordered: true }) => {
                Cell::bag(value.clone()).with(&self.printed(input, Role::Sort))
            }
        }
    }

    fn window(&self, input: StepId, Window { partition, order, function }: &Window) -> Flow {
        let (flow, row) = (&self.known[&input], &self.known[&input].row);
        let frame =
            flow.compared(&self.value(partition, row), Role::Window).and(&self.sorted_by(order, flow, Role::Window));
        let place = frame.and(&self.printed(input, Role::Tie));
        let value = match function {
            Windowing::Latest => return flow.under(&place),
            Windowing::Rank { dense } => called(if *dense { "denseRank" } else { "rank" }).with(&frame),
            Windowing::Number => called("rowNumber").with(&place),
            Windowing::Neighbour { earlier } => {
                row.within(Role::Transformation).or(&called(if *earlier { "lag" } else { "lead" })).with(&place)
            }
            Windowing::Framed(Frame { aggregate, value, low, high }) => {
                let bounds = low.iter().chain(high).map(|bound| flow.compared(&self.value(bound, row), Role::Window));
                let frame = bounds.fold(frame, |frame, bound| frame.and(&bound));
                // It may be ordered by a row number, which is no function of the script's.
                let frame: Uses = frame.iter().filter(|(term, _)| *term != Term::Function("rowNumber")).collect();
                self.aggregated(&Aggregator::One(*aggregate), &self.value(value, row), input).with(&frame)
            }
        };
        flow.giving(Cell::pack([value, row.clone()]))
    }
}

/// A function's result, apart from its arguments.
pub fn called(function: &'static str) -> Cell {
    Cell::whole(Uses::of(Term::Function(function), Role::Transformation))
}

fn element(row: &Cell, is_keyed: bool) -> Cell {
    if is_keyed { row.part(1) } else { row.clone() }
}
