//! The ways by which a row of an activity's input becomes part of its output.

use std::collections::HashMap;

use itertools::Itertools;

use super::Lowering;
use super::query::{Clause, Nested, Query, QueryId, Subquery};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::siql::{Expr, Kind, Op, Windowing};

const MAX_WAYS: usize = 1000;

/// `element` is built from `row` wherever the stages let it through.
#[derive(Clone)]
pub(super) struct Way {
    /// The input, perhaps with each row's place beside it; a variable for one of those; and the plain row in that.
    pub rows: QueryId,
    pub variable: Expr,
    pub row: Expr,
    pub stages: Vec<Stage>,
    pub element: Expr,
    /// Whether the bag so far has one element for each row that got through, and no others.
    is_whole: bool,
    /// Past an aggregate, the paths that hold something of its result. Only conditions may be reading the others.
    carriers: Option<Vec<Expr>>,
}

#[derive(Clone)]
pub(super) enum Stage {
    Draw(Expr, QueryId),
    Test(Expr),
    /// A clause that some element always meets.
    Given(Clause),
    Define(Expr, Expr),
    /// A value that is computed only to sort or group by.
    Compute(Expr),
    /// The bag keeps only some elements, and of equal ones perhaps only some copies.
    Cut {
        kept: QueryId,
        element: Expr,
        reason: &'static str,
    },
    /// The variable is the element after the value that a window or `positions` gives it.
    Beside {
        variable: Expr,
        pairs: QueryId,
        element: Expr,
        is_whole: bool,
    },
}

struct Finder<'a> {
    lowering: &'a mut Lowering,
    input: QueryId,
    known: HashMap<QueryId, Vec<Way>>,
}

impl Lowering {
    pub(super) fn ways(&mut self, input: QueryId, output: QueryId) -> Result<Vec<Way>> {
        let ways = Finder { lowering: self, input, known: HashMap::new() }.ways(output)?;
        let (flowing, read): (Vec<_>, Vec<_>) = ways.into_iter().partition(|way| way.carries(&way.element));
        Ok(if flowing.is_empty() { read } else { flowing })
    }

    /// A clause that lets a variable stand for a value.
    pub(super) fn definition(&mut self, variable: &Expr, value: &Expr, span: Span) -> Clause {
        Clause::Generator(variable.clone(), self.comprehension(Vec::new(), value.clone(), span))
    }
}

impl Way {
    fn carries(&self, value: &Expr) -> bool {
        let meets = |path: &Expr, carrier: &Expr| path.is_within(carrier) || carrier.is_within(path);
        self.carriers
            .as_ref()
            .is_none_or(|carriers| value.paths().iter().cartesian_product(carriers).any(|(a, b)| meets(a, b)))
    }

    /// Notes which parts of a path get a carrier's value from `value`.
    fn carry(&mut self, path: &Expr, value: &Expr) {
        match value.kind() {
            _ if self.carriers.is_none() || !self.carries(value) => {}
            Kind::Call(..) => self.carriers.get_or_insert_default().extend(path.paths()),
            _ if value.ty().is_compound() => {
                (0..value.ty().parts().len()).for_each(|index| self.carry(&path.part(index), &value.part(index)))
            }
            _ => self.carriers.get_or_insert_default().push(path.clone()),
        }
    }

    /// Goes on with the variable standing for the element.
    fn named(mut self, variable: &Expr) -> Self {
        let element = std::mem::replace(&mut self.element, variable.clone());
        self.carry(variable, &element);
        self.then([Stage::Define(variable.clone(), element)])
    }

    fn then(mut self, stages: impl IntoIterator<Item = Stage>) -> Self {
        for stage in stages {
            self.is_whole &= !matches!(stage, Stage::Draw(..) | Stage::Given(_));
            self.stages.push(stage);
        }
        self
    }

    fn after(mut self, stages: Vec<Stage>) -> Self {
        let own = std::mem::take(&mut self.stages);
        self.then(stages).then(own)
    }

    fn giving(self, element: &Expr) -> Self {
        Self { element: element.clone(), ..self }
    }

    /// Its elements are among others.
    fn mixed(self) -> Self {
        Self { is_whole: false, ..self }
    }

    /// Goes on past an aggregate, whose result is in this variable.
    fn aggregated(self, result: &Expr) -> Self {
        let carriers = Vec::from_iter(self.carries(&self.element).then(|| result.clone()));
        Self { carriers: Some(carriers), ..self.mixed() }
    }
}

impl Finder<'_> {
    fn ways(&mut self, bag: QueryId) -> Result<Vec<Way>> {
        if bag < self.input {
            return Ok(Vec::new());
        }
        if !self.known.contains_key(&bag) {
            let query = self.lowering.queries[bag].clone();
            let ways = crate::stack::grow(|| self.through(bag, &query))?;
            if ways.len() > MAX_WAYS {
                let title = format!("this activity uses its input in more than {MAX_WAYS} ways");
                return Err(Diagnostic::new(Code::Limit, title, query.span, "too many to find its rejects")
                    .hint("split it into several activities, or end it in `rejects QUERY`"));
            }
            self.known.insert(bag, ways);
        }
        Ok(self.known[&bag].clone())
    }

    fn each(&mut self, bag: QueryId, change: impl FnMut(Way) -> Way) -> Result<Vec<Way>> {
        Ok(self.ways(bag)?.into_iter().map(change).collect())
    }

    fn through(&mut self, bag: QueryId, query: &Query) -> Result<Vec<Way>> {
        let variable = self.lowering.queries.variable(query.ty.clone());
        let cut =
            |reason| move |way: Way| Way::then(way.clone(), [Stage::Cut { kept: bag, element: way.element, reason }]);
        let computing = |functions: Vec<Expr>| {
            move |way: Way| Way::then(way.clone(), functions.iter().map(|it| Stage::Compute(it.of(&way.element))))
        };
        let beside = |mut way: Way| {
            let (element, is_whole) = (way.element.clone(), way.is_whole);
            way.carry(&variable.part(1), &element);
            way.then([Stage::Beside { variable: variable.clone(), pairs: bag, element, is_whole }]).giving(&variable)
        };
        match &query.form {
            _ if self.lowering.entrances.get(&bag) == Some(&self.input) => {
                let (row, element) =
                    (if bag == self.input { variable.clone() } else { variable.part(0) }, variable.clone());
                Ok(vec![Way { rows: bag, variable, row, stages: Vec::new(), element, is_whole: true, carriers: None }])
            }
            Nested::Step(_) | Nested::Covered(_) => Ok(Vec::new()),
            Nested::Alias(input) => self.ways(*input),
            Nested::Distinct(input) | Nested::Optional(input) => self.each(*input, Way::mixed),
            Nested::Union(inputs) => inputs.iter().map(|input| self.each(*input, Way::mixed)).flatten_ok().collect(),
            Nested::Sort(input, keys) => {
                self.each(*input, computing(keys.iter().map(|key| key.value.clone()).collect()))
            }
            Nested::Monus(left, _) => self.each(*left, cut("taken away by `--`")),
            Nested::Take { input, .. } => self.each(*input, cut("cut off by `take`")),
            Nested::Positions(input) => self.each(*input, beside),
            Nested::Window(input, window) => {
                let ways = self.each(*input, computing(window.exprs().into_iter().cloned().collect()))?.into_iter();
                Ok(match window.function {
                    Windowing::Latest => ways.map(cut("not the latest")).collect(),
                    _ => ways.map(beside).collect(),
                })
            }
            Nested::Group(_, input) => self.each(*input, |way| {
                let is_its_group = Expr::test(Op::Same, [variable.part(0), way.element.part(0)]);
                let group = [Clause::Generator(variable.clone(), bag), Clause::Condition(is_its_group)];
                let stages = [Stage::Compute(way.element.clone())].into_iter().chain(group.map(Stage::Given));
                way.aggregated(&variable).then(stages).giving(&variable)
            }),
            Nested::Literal(elements) => {
                elements.iter().map(|element| self.comprehension(&[], element)).flatten_ok().collect()
            }
            Nested::Held(held) => {
                let ways = self.comprehension(&[], held)?.into_iter();
                Ok(ways
                    .map(|way| way.aggregated(&variable).then([Stage::Draw(variable.clone(), bag)]).giving(&variable))
                    .collect())
            }
            Nested::Map(input, binder, body) => self.comprehension(&[Clause::Generator(binder.clone(), *input)], body),
            Nested::Comprehension(clauses, head) => self.comprehension(clauses, head),
        }
    }

    /// The ways through its generators, and through the subqueries of its head.
    fn comprehension(&mut self, clauses: &[Clause], head: &Expr) -> Result<Vec<Way>> {
        let stage = |clause: &Clause| match clause {
            Clause::Generator(_, bag) if let Nested::Optional(_) = self.lowering.queries[*bag].form => {
                Stage::Given(clause.clone())
            }
            Clause::Generator(variable, bag) => Stage::Draw(variable.clone(), *bag),
            Clause::Condition(condition) => Stage::Test(condition.clone()),
        };
        let (stages, mut ways) = (clauses.iter().map(stage).collect_vec(), Vec::new());
        for (index, clause) in clauses.iter().enumerate() {
            let Clause::Generator(variable, bag) = clause else { continue };
            let (earlier, is_correlated) = (&stages[..index], !self.lowering.queries[*bag].free.is_empty());
            ways.extend(self.each(*bag, |way| {
                let way = way.named(variable);
                let way = if is_correlated { way.after(earlier.to_vec()) } else { way.then(earlier.to_vec()) };
                way.then(stages[index + 1..].to_vec()).giving(head)
            })?);
        }
        for (result, bag) in self.aggregates(head) {
            ways.extend(self.each(bag, |way| {
                let computed = Stage::Compute(way.element.clone());
                way.after(stages.clone()).then([computed]).aggregated(&result).giving(head)
            })?);
        }
        Ok(ways)
    }

    /// The bags that an expression aggregates, each after the variable through which it reads the result.
    fn aggregates(&self, expr: &Expr) -> Vec<(Expr, QueryId)> {
        let of_variable = |variable: &Expr| match self.lowering.queries.subquery(variable) {
            Some((Subquery::Aggregate(_, bag), _)) => vec![(variable.clone(), bag)],
            Some((Subquery::Shared(inner), _)) => {
                let bags = crate::stack::grow(|| self.aggregates(&inner)).into_iter();
                bags.map(|(_, bag)| (variable.clone(), bag)).collect()
            }
            _ => Vec::new(),
        };
        expr.paths().iter().filter_map(Expr::variable).unique().flat_map(of_variable).unique().collect()
    }
}
