//! The pathway: every query as steps in the paper's simple IQL (SIQL), plus the few forms it lacks.
//! A step reads earlier steps only, and never changes.

mod expr;
mod function;
mod op;
mod print;

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;

use crate::diagnostic::Span;
pub use crate::syntax::tree::Comparison;
use crate::syntax::tree::scheme_name;
use crate::value::{Name, Quoted, Type};
pub use expr::{Expr, Kind, Variable, widest};
pub use function::Function;
pub use op::{Op, common_type, widen};
pub use print::{Printer, Shown};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StepId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceId(usize);

#[derive(Debug)]
pub struct Step {
    pub form: Form,
    /// The type of its rows.
    pub ty: Type,
    /// Whether its rows have an order of their own to print in.
    pub ordered: bool,
    /// The steps on the longest way down to a source.
    pub height: usize,
    pub span: Span,
}

/// Each expression in a form is a function of one row of the form's input.
#[derive(Clone, Debug)]
pub enum Form {
    Source(SourceId, Extent),
    /// The paper's form 1.
    Constant(Vec<Expr>),
    /// Form 2.
    Union(Vec<StepId>),
    /// Form 3. When `keyed`, rows are pairs, and those with one first part are a bag of their own.
    Monus {
        left: StepId,
        right: StepId,
        keyed: bool,
    },
    /// Forms 4 and 8: `group` is the aggregate that collects.
    Group(Aggregator, StepId),
    /// Form 5. Ties break by the whole row.
    Sort(StepId, Vec<SortKey>),
    /// Form 6.
    Distinct(StepId),
    /// Form 7, as a bag of one.
    Aggregate(Aggregate, StepId),
    /// Form 9. A row is the [`Expr::bundle`] of the inputs' rows; each condition guards the next.
    Join(Vec<StepId>, Vec<Expr>),
    /// Forms 10 and 11.
    Member(StepId, Membership),
    /// Form 12.
    Map(StepId, Expr),
    /// The first rows, as many as the bag of one `count` says. When `keyed`, that many for each first part.
    Take {
        input: StepId,
        count: StepId,
        keyed: bool,
    },
    /// Pairs of a row and each element of a bag that it holds.
    Unnest(StepId, Expr),
    /// Pairs of a `left` row and each `right` pair whose first part is its `key`, or of the row and null.
    Outer {
        left: StepId,
        right: StepId,
        key: Expr,
    },
    /// The distinct values that a correlated bag is computed for. No trace passes through it.
    Keys(StepId),
    /// Pairs `(n, row)`, from 1: as a source or constant bag holds them, else in the order they print.
    Positions(StepId),
    /// Pairs of a value and the row that it is for; for `Latest`, the winning rows themselves.
    Window(StepId, Window),
    /// Pairs of a source's row and its `(file, line)`.
    Located(StepId),
    /// One empty row, for a comprehension without a generator.
    Unit,
}

/// Which of a source's three constructs a step is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    Rows,
    Keys,
    Attribute(usize),
}

#[derive(Clone, Debug)]
pub struct SortKey {
    pub value: Expr,
    pub descending: bool,
}

/// Ordered work on the rows of each partition. Ties in `order` break as the input prints.
#[derive(Clone, Debug)]
pub struct Window {
    pub partition: Expr,
    pub order: Vec<SortKey>,
    pub function: Windowing,
}

#[derive(Clone, Debug)]
pub enum Windowing {
    /// 1, 2, 3, ...
    Number,
    /// Rows that tie in the order share a rank. Unless `dense`, ranks are skipped after them.
    Rank { dense: bool },
    /// The row before or after, or null.
    Neighbour { earlier: bool },
    /// The sum of this value up to and including the row.
    Total(Expr),
    /// Only the first row.
    Latest,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Membership {
    pub set: StepId,
    pub probe: Expr,
    pub matching: Matching,
    pub negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Matching {
    /// As `=` does: a null matches nothing.
    Equal,
    /// Null matches null.
    Same,
    /// Pairs from a correlated bag: their keys are the same, and their elements are equal or, with `nulls`, the same.
    Keyed { nulls: bool },
}

impl Matching {
    /// The same test within the pairs that have the row's key.
    pub fn keyed(self) -> Self {
        Self::Keyed { nulls: self == Self::Same }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Aggregate {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    /// The values themselves, as a bag held in a row.
    Collect {
        ordered: bool,
    },
}

/// One aggregate, or one for each part of a tuple or record.
#[derive(Clone, Debug)]
pub enum Aggregator {
    One(Aggregate),
    Parts(Vec<Aggregator>),
}

#[derive(Debug)]
pub struct Source {
    pub name: Name,
    /// A record type.
    pub row: Type,
    /// The key's columns. Without any, a row's key is its position.
    pub key: Vec<usize>,
    /// The constant step that holds an inline source's rows.
    pub inline: Option<StepId>,
    /// The file that a person finds its rows in: its own, or the script that holds them.
    pub file: Name,
    /// The line of each row that is written in a script.
    pub lines: Option<std::sync::Arc<[u64]>>,
    /// The statement that declares it, with its expressions evaluated.
    pub declaration: String,
}

#[derive(Debug, Default)]
pub struct Pathway {
    steps: Vec<Step>,
    /// Each source, and the first of its steps.
    sources: Vec<(Source, StepId)>,
    /// The first view or construct that each named step was given to.
    names: HashMap<StepId, Name>,
    /// The constructs whose rows are known only in part.
    partial: BTreeSet<StepId>,
    /// The unions whose branches share out the rows of one step and pair each with a value, and that step.
    parted: HashMap<StepId, StepId>,
}

impl Extent {
    pub fn all(columns: usize) -> impl Iterator<Item = Self> {
        [Self::Rows, Self::Keys].into_iter().chain((0..columns).map(Self::Attribute))
    }
}

impl Aggregate {
    pub fn result(self, value: &Type) -> Type {
        match self {
            Self::Count => Type::Int,
            Self::Avg => Type::Float,
            Self::Sum | Self::Min | Self::Max => value.clone(),
            Self::Collect { ordered } => Type::bag(value.clone(), ordered),
        }
    }

    /// What it gives when there is nothing to aggregate.
    pub fn of_nothing(self, value: &Type) -> Expr {
        let ty = self.result(value);
        match self {
            Self::Count | Self::Sum => Expr::int(0).cast(&ty, Span::default()),
            Self::Avg | Self::Min | Self::Max => Expr::null(ty),
            Self::Collect { .. } => Expr::plain(Op::Bag, Vec::new(), ty),
        }
    }
}

impl Aggregator {
    pub fn result(&self, value: &Type) -> Type {
        match self {
            Self::One(aggregate) => aggregate.result(value),
            Self::Parts(parts) => value.with_parts(parts.iter().zip(value.parts()).map(|(part, ty)| part.result(ty))),
        }
    }

    /// Each aggregate, with the part of `value` that it reads.
    pub fn leaves(&self, value: Expr) -> Vec<(Aggregate, Expr)> {
        match self {
            Self::One(aggregate) => vec![(*aggregate, value)],
            Self::Parts(parts) => {
                parts.iter().enumerate().flat_map(|(index, part)| part.leaves(value.part(index))).collect()
            }
        }
    }
}

impl Windowing {
    /// The type of the window's rows, from that of its input's.
    pub fn result(&self, row: &Type) -> Type {
        match self {
            Self::Number | Self::Rank { .. } => Type::pair(Type::Int, row.clone()),
            Self::Neighbour { .. } => Type::pair(row.clone(), row.clone()),
            Self::Total(added) => Type::pair(added.ty().clone(), row.clone()),
            Self::Latest => row.clone(),
        }
    }
}

impl SortKey {
    pub fn of(&self, argument: &Expr) -> Self {
        Self { value: self.value.of(argument), descending: self.descending }
    }
}

impl Form {
    pub fn inputs(&self) -> Vec<StepId> {
        [self.streams(), self.tables()].concat()
    }

    /// The inputs that it looks values up in.
    pub fn tables(&self) -> Vec<StepId> {
        let (own, exprs) = match self {
            Self::Member(_, test) => (Some(test.set), std::slice::from_ref(&test.probe)),
            Self::Take { count, .. } => (Some(*count), &[][..]),
            Self::Join(_, conditions) => (None, &conditions[..]),
            Self::Map(_, function) => (None, std::slice::from_ref(function)),
            _ => (None, &[][..]),
        };
        own.into_iter().chain(exprs.iter().flat_map(Expr::members).map(|(test, ..)| test.set)).collect()
    }

    /// Whether computing it from its inputs could be an error.
    fn can_fail(&self) -> bool {
        match self {
            Self::Constant(exprs) | Self::Join(_, exprs) => exprs.iter().any(Expr::can_fail),
            Self::Map(_, expr)
            | Self::Unnest(_, expr)
            | Self::Outer { key: expr, .. }
            | Self::Member(_, Membership { probe: expr, .. }) => expr.can_fail(),
            Self::Sort(_, keys) => keys.iter().any(|key| key.value.can_fail()),
            Self::Group(Aggregator::One(aggregate), _) | Self::Aggregate(aggregate, _) => *aggregate == Aggregate::Sum,
            Self::Group(..) | Self::Window(..) => true,
            Self::Source(..)
            | Self::Union(_)
            | Self::Monus { .. }
            | Self::Distinct(_)
            | Self::Take { .. }
            | Self::Keys(_)
            | Self::Positions(_)
            | Self::Located(_)
            | Self::Unit => false,
        }
    }

    /// The inputs whose rows it goes through.
    fn streams(&self) -> Vec<StepId> {
        match self {
            Self::Source(..) | Self::Constant(_) | Self::Unit => vec![],
            Self::Union(inputs) | Self::Join(inputs, _) => inputs.clone(),
            Self::Monus { left, right, .. } | Self::Outer { left, right, .. } => vec![*left, *right],
            Self::Member(input, _)
            | Self::Take { input, .. }
            | Self::Group(_, input)
            | Self::Sort(input, _)
            | Self::Distinct(input)
            | Self::Aggregate(_, input)
            | Self::Map(input, _)
            | Self::Unnest(input, _)
            | Self::Keys(input)
            | Self::Window(input, _)
            | Self::Located(input)
            | Self::Positions(input) => vec![*input],
        }
    }

    /// Whether its rows are data that a trace ends at.
    pub fn is_base(&self) -> bool {
        matches!(self, Self::Source(..) | Self::Constant(_))
    }
}

impl Source {
    /// The row of one of its constructs, from a record and its position.
    pub fn extent(&self, extent: Extent, position: Expr, record: Expr) -> Expr {
        let key = || {
            if self.key.is_empty() {
                position
            } else {
                Expr::bundle(self.key.iter().map(|&column| record.part(column)).collect())
            }
        };
        match extent {
            Extent::Rows => record,
            Extent::Keys => key(),
            Extent::Attribute(column) => Expr::pair(key(), record.part(column)),
        }
    }

    /// `orders`, `<<orders>>` or `<<orders, total>>`.
    pub fn construct(&self, extent: Extent) -> Name {
        match extent {
            Extent::Rows => self.name.clone(),
            Extent::Keys => scheme_name(std::slice::from_ref(&self.name)),
            Extent::Attribute(column) => scheme_name(&[self.name.clone(), self.row.fields()[column].0.clone()]),
        }
    }

    /// The construct as an expression spells it.
    fn spelling(&self, extent: Extent) -> String {
        if extent == Extent::Rows { Quoted(&self.name).as_variable() } else { self.construct(extent).to_string() }
    }
}

impl Pathway {
    /// Adds a source, and a step for each of its constructs.
    pub fn add_source(&mut self, source: Source, span: Span) -> SourceId {
        let (id, columns) = (SourceId(self.sources.len()), source.row.parts().len());
        self.sources.push((source, StepId(self.steps.len())));
        for extent in Extent::all(columns) {
            let step = self.add(Form::Source(id, extent), span);
            self.name_step(step, self[id].construct(extent));
        }
        id
    }

    pub fn source_step(&self, source: SourceId, extent: Extent) -> StepId {
        let offset = match extent {
            Extent::Rows => 0,
            Extent::Keys => 1,
            Extent::Attribute(column) => 2 + column,
        };
        StepId(self.sources[source.0].1.0 + offset)
    }

    pub fn add(&mut self, form: Form, span: Span) -> StepId {
        let ty = self.row_type(&form);
        self.add_typed(form, ty, span)
    }

    /// The union of branches that between them have each of `rows` once, as a pair `(row, value)`.
    pub fn reunite(&mut self, rows: StepId, branches: Vec<StepId>, span: Span) -> StepId {
        let step = self.union(branches, span);
        self.parted.insert(step, rows);
        step
    }

    /// The rows that a step reunites.
    pub fn parted(&self, step: StepId) -> Option<StepId> {
        self.parted.get(&step).copied()
    }

    /// Adds a step whose form may not tell its type, as an empty constant bag does not.
    pub fn add_typed(&mut self, form: Form, ty: Type, span: Span) -> StepId {
        let ordered = match &form {
            Form::Sort(..) => true,
            Form::Map(input, _) | Form::Take { input, .. } => self[*input].ordered,
            _ => false,
        };
        let height = form.inputs().iter().map(|input| self[*input].height + 1).max().unwrap_or(0);
        self.steps.push(Step { form, ty, ordered, height, span });
        StepId(self.steps.len() - 1)
    }

    fn row_type(&self, form: &Form) -> Type {
        let of = |step: &StepId| self[*step].ty.clone();
        match form {
            Form::Source(source, extent) => {
                self[*source].extent(*extent, Expr::int(0), Expr::row(self[*source].row.clone())).ty().clone()
            }
            Form::Constant(rows) => rows.first().map_or(Type::Null, |row| row.ty().clone()),
            Form::Unit => Type::tuple([]),
            Form::Group(aggregator, input) => {
                Type::pair(of(input).part(0).clone(), aggregator.result(of(input).part(1)))
            }
            Form::Aggregate(aggregate, input) => aggregate.result(&of(input)),
            Form::Join(inputs, _) => self.joined_row(inputs).ty().clone(),
            Form::Map(_, function) => function.ty().clone(),
            Form::Unnest(input, bag) => Type::pair(of(input), bag.ty().element().clone()),
            Form::Outer { left, right, .. } => Type::pair(of(left), of(right)),
            Form::Positions(input) => Type::pair(Type::Int, of(input)),
            Form::Window(input, window) => window.function.result(&of(input)),
            Form::Located(input) => Type::pair(of(input), Type::pair(Type::Text, Type::Int)),
            Form::Union(_)
            | Form::Monus { .. }
            | Form::Sort(..)
            | Form::Distinct(_)
            | Form::Member(..)
            | Form::Take { .. }
            | Form::Keys(_) => of(&form.inputs()[0]),
        }
    }

    /// The variable for a row of this step.
    pub fn row(&self, step: StepId) -> Expr {
        Expr::row(self[step].ty.clone())
    }

    /// The variable for a row of the join of these steps.
    pub fn joined_row(&self, inputs: &[StepId]) -> Expr {
        Expr::row(Expr::bundle(inputs.iter().map(|input| self.row(*input)).collect()).ty().clone())
    }

    /// A step that maps each row, or `input` itself where the function changes nothing.
    pub fn map(&mut self, input: StepId, function: impl FnOnce(Expr) -> Expr, span: Span) -> StepId {
        let function = function(self.row(input));
        if function.is_row() { input } else { self.add(Form::Map(input, function), span) }
    }

    /// The pairs `(position, row)` of a source's construct or constant bag at the positions in `set`.
    pub fn at_positions(&mut self, base: StepId, set: StepId, span: Span) -> StepId {
        let numbered = self.add(Form::Positions(base), span);
        let probe = self.row(numbered).part(0);
        self.add(Form::Member(numbered, Membership { set, probe, matching: Matching::Same, negated: false }), span)
    }

    /// The union of one or more steps.
    pub fn union(&mut self, inputs: Vec<StepId>, span: Span) -> StepId {
        if let [only] = inputs[..] { only } else { self.add(Form::Union(inputs), span) }
    }

    pub fn name_step(&mut self, step: StepId, name: Name) {
        self.names.entry(step).or_insert(name);
    }

    pub fn name(&self, step: StepId) -> Option<&Name> {
        self.names.get(&step)
    }

    pub fn can_fail(&self, step: StepId) -> bool {
        self.below(&[step], |_| false).iter().any(|step| self[*step].form.can_fail())
    }

    pub fn mark_partial(&mut self, step: StepId) {
        self.partial.insert(step);
    }

    /// The names of the partial constructs among these steps.
    pub fn partial(&self, steps: &BTreeSet<StepId>) -> Vec<Name> {
        self.partial.intersection(steps).filter_map(|step| self.name(*step).cloned()).collect()
    }

    /// The steps that `roots` rest on, themselves included, inputs first. Nothing below a `stop` is visited.
    pub fn below(&self, roots: &[StepId], stop: impl Fn(StepId) -> bool) -> BTreeSet<StepId> {
        let (mut found, mut waiting) = (BTreeSet::new(), roots.to_vec());
        while let Some(step) = waiting.pop() {
            if found.insert(step) && !stop(step) {
                waiting.extend(self[step].form.inputs());
            }
        }
        found
    }
}

impl Index<StepId> for Pathway {
    type Output = Step;

    fn index(&self, step: StepId) -> &Step {
        &self.steps[step.0]
    }
}

impl Index<SourceId> for Pathway {
    type Output = Source;

    fn index(&self, source: SourceId) -> &Source {
        &self.sources[source.0].0
    }
}
