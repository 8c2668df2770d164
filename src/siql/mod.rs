//! The pathway: every query as steps in the paper's simple IQL (SIQL), plus the few forms it lacks.
//! A step reads earlier steps only, and never changes.

mod expr;
mod form;
mod function;
mod load;
mod op;
mod print;

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;

use itertools::Itertools;

use crate::diagnostic::Span;
pub use crate::syntax::tree::Comparison;
use crate::syntax::tree::scheme_name;
use crate::value::{Name, Quoted, Type};
pub use expr::{Expr, Kind, Variable, widest};
pub use form::{Aggregate, Aggregator, Extent, Form, Frame, Matching, Membership, SortKey, Window, Windowing};
pub use function::{CONVERTED_SCALE, Function};
pub use load::{Activity, Parameter, Target};
pub use op::{Op, XmlCall, common_type, widen};
pub use print::{Printer, Shown};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct StepId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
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

#[derive(Debug)]
pub struct Source {
    pub name: Name,
    /// A record type.
    pub row: Type,
    /// The key's columns. Without any, a row's key is its number.
    pub key: Vec<usize>,
    /// Whether its positions are a database's own names for its rows, and not their numbers.
    pub in_database: bool,
    pub inline: Option<Inline>,
    /// The source that set these rows aside, if they are its rejects.
    pub rejected_by: Option<SourceId>,
    /// The statement that declares it, with its expressions evaluated.
    pub declaration: String,
}

/// The rows of a source that is written in a script.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Inline {
    /// The constant step that holds them.
    pub rows: StepId,
    /// The script's name, and the line of each row.
    pub script: Name,
    pub lines: std::sync::Arc<[u64]>,
}

#[derive(Debug, Default)]
pub struct Pathway {
    steps: Vec<Step>,
    /// Each source, and the first of its steps.
    sources: Vec<(Source, StepId)>,
    /// The first view or construct that each named step was given to.
    names: HashMap<StepId, Name>,
    /// Where each view is defined.
    definitions: HashMap<StepId, Span>,
    /// The constructs whose rows are known only in part.
    partial: BTreeSet<StepId>,
    /// The unions whose branches share out the rows of one step and pair each with a value, and that step.
    parted: HashMap<StepId, StepId>,
    /// The steps whose rows every trace of whole rows also reaches another way.
    covered: BTreeSet<StepId>,
    /// The steps that traces share, by their forms.
    shared: HashMap<Form, StepId>,
    /// For some steps, one that a trace made with the same rows and their positions, and the first's row from the second's.
    twins: HashMap<StepId, (StepId, Expr)>,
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
        match self.name.strip_prefix("rejects ").filter(|_| self.rejected_by.is_some()) {
            Some(source) => format!("(rejects {})", Quoted(source).as_variable()),
            None if extent == Extent::Rows => Quoted(&self.name).as_variable(),
            None => self.construct(extent).to_string(),
        }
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

    /// The same rows, as a step that only the trace of a cell has to pass.
    pub fn cover(&mut self, input: StepId, span: Span) -> StepId {
        let step = self.add(Form::Map(input, self.row(input)), span);
        self.covered.insert(step);
        step
    }

    pub fn is_covered(&self, step: StepId) -> bool {
        self.covered.contains(&step)
    }

    /// The step of this form that an earlier call made, or else a new one.
    pub fn share(&mut self, form: Form, span: Span) -> StepId {
        let step = self.shared.get(&form).copied().unwrap_or_else(|| self.add(form.clone(), span));
        *self.shared.entry(form).or_insert(step)
    }

    pub fn set_twin(&mut self, step: StepId, twin: StepId, row: Expr) {
        self.twins.insert(step, (twin, row));
    }

    pub fn twin(&self, step: StepId) -> Option<&(StepId, Expr)> {
        self.twins.get(&step)
    }

    /// The id that the next step gets.
    pub fn next(&self) -> StepId {
        StepId(self.steps.len())
    }

    /// The steps from this one on.
    pub fn since(&self, first: StepId) -> impl Iterator<Item = StepId> + use<> {
        (first.0..self.steps.len()).map(StepId)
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

    /// The pairs `(n, row)` that `positions` gives, in which a database's rows too count from 1.
    pub fn row_numbers(&mut self, input: StepId, span: Span) -> Form {
        if !matches!(self[input].form, Form::Source(source, _) if self[source].in_database) {
            return Form::Positions(input);
        }
        let located = self.add(Form::Located(input), span);
        let pair = self.row(located);
        Form::Map(located, Expr::pair(pair.part(1).part(1), pair.part(0)))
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

    pub fn set_definition(&mut self, step: StepId, statement: Span) {
        self.definitions.insert(step, statement);
    }

    /// The statement that defines a view, or else the step's own text.
    pub fn definition(&self, step: StepId) -> Span {
        self.definitions.get(&step).copied().unwrap_or(self[step].span)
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

    /// The inputs of these steps that they only join to something else or look up in it, which may rule out many of their rows.
    pub fn read_only_by_joins(&self, steps: impl Iterator<Item = StepId>) -> BTreeSet<StepId> {
        let (mut joined, mut others) = (BTreeSet::new(), BTreeSet::new());
        for form in steps.map(|step| &self[step].form) {
            let is_join = match form {
                Form::Join(inputs, _) => inputs.len() > 1 && inputs.iter().all_unique(),
                Form::Member(_, test) => !test.negated,
                _ => false,
            };
            if is_join { &mut joined } else { &mut others }.extend(form.inputs());
        }
        &joined - &others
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

    /// The expressions of these steps, and every part of those.
    pub fn exprs(&self, steps: &BTreeSet<StepId>) -> impl Iterator<Item = &Expr> + use<'_> {
        let (mut waiting, mut seen) =
            (steps.iter().flat_map(|step| self[*step].form.exprs()).collect_vec(), BTreeSet::new());
        std::iter::from_fn(move || {
            let expr = waiting.pop()?;
            waiting.extend(expr.children().iter().filter(|child| seen.insert(child.identity())));
            Some(expr)
        })
    }

    pub fn sources_among(&self, steps: &BTreeSet<StepId>) -> BTreeSet<SourceId> {
        steps
            .iter()
            .filter_map(|step| if let Form::Source(id, _) = self[*step].form { Some(id) } else { None })
            .collect()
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
