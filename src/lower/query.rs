//! The nested form between the syntax tree and the steps: no functions are left and types are exact,
//! but bags still stand inside one another and may read an outer row.

use std::collections::{HashMap, HashSet};
use std::ops::Index;

use crate::diagnostic::Span;
use crate::siql::{Aggregate, Aggregator, Expr, Kind, Matching, Op, SortKey, Step, StepId, Variable, Window, widest};
use crate::value::Type;

/// A query reads only earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct QueryId(usize);

#[derive(Clone, Debug)]
pub struct Query {
    pub form: Nested,
    /// The type of its elements.
    pub ty: Type,
    pub ordered: bool,
    /// The paths that it reads from outer rows. It is correlated if there are any.
    pub free: Vec<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Nested {
    Step(StepId),
    /// The same bag under another name.
    Alias(QueryId),
    /// The same bag, which a trace of whole rows need not enter: it reaches those rows another way too, or they are no data.
    Covered(QueryId),
    Literal(Vec<Expr>),
    /// A bag that a row holds.
    Held(Expr),
    Union(Vec<QueryId>),
    Monus(QueryId, QueryId),
    Distinct(QueryId),
    Optional(QueryId),
    Positions(QueryId),
    /// The keys are functions of the row alone.
    Sort(QueryId, Vec<SortKey>),
    Take {
        input: QueryId,
        count: QueryId,
        keyed: bool,
    },
    Group(Aggregator, QueryId),
    Window(QueryId, Window),
    /// A variable for the element, and what it is mapped to. Unlike a comprehension, it keeps the order.
    Map(QueryId, Expr, Expr),
    Comprehension(Vec<Clause>, Expr),
}

#[derive(Clone, Debug)]
pub enum Clause {
    /// A variable, or a pair of them, and the bag that it draws from.
    Generator(Expr, QueryId),
    Condition(Expr),
}

/// A value that an expression cannot compute from one row. It stands there as a variable, until
/// steps put it in the row.
#[derive(Clone, Debug)]
pub enum Subquery {
    Aggregate(Aggregate, QueryId),
    Member(QueryId, Expr, Matching),
    /// An expression too large to copy to each of its uses.
    Shared(Expr),
}

#[derive(Default)]
pub struct Queries {
    queries: Vec<Query>,
    /// Each subquery, with the paths that it reads from outer rows.
    subqueries: HashMap<Variable, (Subquery, Vec<Expr>, Span)>,
    variables: usize,
}

impl Nested {
    /// The bags that it reads directly, apart from a comprehension's, which each depend on the clauses before.
    pub fn inputs_mut(&mut self) -> Vec<&mut QueryId> {
        match self {
            Self::Step(_) | Self::Literal(_) | Self::Held(_) | Self::Comprehension(..) => Vec::new(),
            Self::Union(inputs) => inputs.iter_mut().collect(),
            Self::Monus(a, b) | Self::Take { input: a, count: b, .. } => vec![a, b],
            Self::Alias(input)
            | Self::Window(input, _)
            | Self::Covered(input)
            | Self::Distinct(input)
            | Self::Optional(input)
            | Self::Positions(input)
            | Self::Sort(input, _)
            | Self::Group(_, input)
            | Self::Map(input, ..) => vec![input],
        }
    }
}

impl Queries {
    pub fn variable(&mut self, ty: Type) -> Expr {
        self.variables += 1;
        Expr::new(Kind::Variable(Variable(self.variables)), ty)
    }

    pub fn add(&mut self, mut form: Nested, ty: Type, span: Span) -> QueryId {
        let of = |query: &QueryId| self[*query].free.clone();
        let unbound = |paths: Vec<Expr>, variables: &[&Expr]| {
            let is_bound = Expr::bound_by(variables.iter().copied());
            paths.into_iter().filter(|path| !is_bound(path)).collect()
        };
        let of_inputs: Vec<Expr> = form.inputs_mut().into_iter().flat_map(|input| of(input)).collect();
        let own: Vec<Expr> = match &form {
            Nested::Literal(elements) => elements.iter().flat_map(|element| self.free(element)).collect(),
            Nested::Held(bag) => self.free(bag),
            Nested::Map(_, variable, body) => unbound(self.free(body), &[variable]),
            Nested::Comprehension(clauses, head) => {
                let (mut paths, mut variables) = (self.free(head), Vec::new());
                for clause in clauses {
                    match clause {
                        Clause::Generator(variable, bag) => {
                            variables.push(variable);
                            paths.extend(of(bag));
                        }
                        Clause::Condition(condition) => paths.extend(self.free(condition)),
                    }
                }
                unbound(paths, &variables)
            }
            _ => Vec::new(),
        };
        let ordered = match &form {
            Nested::Sort(..) => true,
            Nested::Alias(input) | Nested::Map(input, ..) | Nested::Take { input, .. } => self[*input].ordered,
            _ => false,
        };
        self.queries.push(Query { form, ty, ordered, free: widest([of_inputs, own].concat()), span });
        QueryId(self.queries.len() - 1)
    }

    pub fn of_step(&mut self, id: StepId, step: &Step) -> QueryId {
        self.queries.push(Query {
            form: Nested::Step(id),
            ty: step.ty.clone(),
            ordered: step.ordered,
            free: Vec::new(),
            span: step.span,
        });
        QueryId(self.queries.len() - 1)
    }

    /// The variable that stands for a subquery.
    pub fn defer(&mut self, subquery: Subquery, span: Span) -> Expr {
        let (ty, free) = match &subquery {
            Subquery::Aggregate(aggregate, bag) => (aggregate.result(&self[*bag].ty), self[*bag].free.clone()),
            Subquery::Member(bag, probe, _) => (Type::Bool, [self[*bag].free.clone(), self.free(probe)].concat()),
            Subquery::Shared(expr) => (expr.ty().clone(), self.free(expr)),
        };
        let variable = self.variable(ty);
        self.subqueries.insert(Variable(self.variables), (subquery, widest(free), span));
        variable
    }

    /// The subquery that this very expression stands for.
    pub fn subquery(&self, expr: &Expr) -> Option<(Subquery, Span)> {
        let Kind::Variable(variable) = expr.kind() else { return None };
        self.subqueries.get(variable).map(|(subquery, _, span)| (subquery.clone(), *span))
    }

    /// Whether a bag is computed from another in any way.
    pub fn reads(&self, bag: QueryId, other: QueryId) -> bool {
        let (mut seen, mut bags, mut exprs) = (HashSet::new(), vec![bag], Vec::<Expr>::new());
        while let Some(bag) = bags.pop() {
            if !seen.insert(bag) || bag <= other {
                continue;
            }
            let mut form = self[bag].form.clone();
            bags.extend(form.inputs_mut().into_iter().map(|input| *input));
            match form {
                Nested::Literal(elements) => exprs.extend(elements),
                Nested::Held(expr) | Nested::Map(_, _, expr) => exprs.push(expr),
                Nested::Comprehension(clauses, head) => {
                    exprs.push(head);
                    clauses.into_iter().for_each(|clause| match clause {
                        Clause::Generator(_, bag) => bags.push(bag),
                        Clause::Condition(condition) => exprs.push(condition),
                    });
                }
                _ => {}
            }
            while let Some(expr) = exprs.pop() {
                for (subquery, _) in expr.paths().iter().filter_map(|path| self.subquery(path.variable()?)) {
                    match subquery {
                        Subquery::Aggregate(_, bag) | Subquery::Member(bag, ..) => bags.push(bag),
                        Subquery::Shared(inner) => exprs.push(inner),
                    }
                }
            }
        }
        seen.contains(&other)
    }

    pub fn has_subquery(&self, expr: &Expr) -> bool {
        expr.paths().iter().filter_map(Expr::root).any(|variable| self.subqueries.contains_key(&variable))
    }

    /// The paths that an expression reads from rows, those of its subqueries included.
    pub fn free(&self, expr: &Expr) -> Vec<Expr> {
        match (expr.root(), expr.kind()) {
            (Some(root), _) => {
                self.subqueries.get(&root).map_or_else(|| vec![expr.clone()], |(_, free, _)| free.clone())
            }
            // Keys that differ only in a bag's order are the same, so the order is read before the bag becomes a key.
            (_, Kind::Call(Op::Numbered, ..)) if !self.has_subquery(expr) && expr.children()[0].root().is_some() => {
                vec![expr.clone()]
            }
            _ => expr.children().iter().flat_map(|child| self.free(child)).collect(),
        }
    }
}

impl Index<QueryId> for Queries {
    type Output = Query;

    fn index(&self, query: QueryId) -> &Query {
        &self.queries[query.0]
    }
}
