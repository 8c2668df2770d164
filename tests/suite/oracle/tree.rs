//! The scripts that the oracle understands.

use super::value::{FIELDS, Type, Value};

#[derive(Clone, Debug, Default)]
pub struct Pathway {
    pub sources: Vec<Source>,
    pub steps: Vec<Step>,
}

impl Pathway {
    /// The same steps over each source's first rows.
    pub fn truncated(&self, rows: usize) -> Self {
        let mut pathway = self.clone();
        pathway.sources.iter_mut().for_each(|source| source.rows.truncate(rows));
        pathway
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub columns: Vec<Type>,
    /// How many of the leading columns are the key. With none, the row number is.
    pub key: usize,
    pub rows: Vec<Vec<Value>>,
    /// The CSV file that holds the rows, unless the script does.
    pub file: Option<String>,
}

impl Source {
    pub fn key_scheme(&self) -> String {
        format!("<<{}>>", self.name)
    }

    /// Its records, its keys and each of its attributes.
    pub fn constructs(&self) -> Vec<String> {
        let attributes = (0..self.columns.len()).map(|column| self.column_scheme(column));
        [self.name.clone(), self.key_scheme()].into_iter().chain(attributes).collect()
    }

    pub fn column_scheme(&self, column: usize) -> String {
        format!("<<{}, {}>>", self.name, FIELDS[column])
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    pub kind: StepKind,
    /// As a query spells it: `v`, `<<v>>` or `<<v, a>>`.
    pub name: String,
    pub query: Query,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepKind {
    Let,
    AddRel,
    AddAtt,
    AddNode,
}

/// An expression whose value is a bag.
#[derive(Clone, Debug)]
pub enum Query {
    /// A source's construct or a step's.
    Named(String),
    Constant(Vec<Value>),
    /// A bag written out from a row's values.
    Written(Vec<Expr>),
    /// A bag that a row holds.
    Held(Box<Expr>),
    /// A scalar as a bag of one. Only a whole statement can be this.
    Single(Box<Expr>),
    /// Ints that meet wider numbers. The script does not spell the conversion.
    Widened(Box<Query>, Type),
    Union(Box<Query>, Box<Query>),
    Monus(Box<Query>, Box<Query>),
    Group(Box<Query>),
    Gc(Aggregates, Box<Query>),
    Distinct(Box<Query>),
    Sort(Box<Query>),
    SortBy(Pattern, Vec<SortKey>, Box<Query>),
    Take(usize, Box<Query>),
    Map(Pattern, Box<Expr>, Box<Query>),
    Filter(Pattern, Box<Expr>, Box<Query>),
    Flatten(Box<Query>),
    Optional(Box<Query>),
    Comprehension(Box<Expr>, Vec<Qualifier>),
    Window(Box<Window>, Box<Query>),
    Numbered(Box<Query>),
    /// The pairs `(line, record)` of a source that is a file.
    Lines(String),
}

/// Its functions share one pattern.
#[derive(Clone, Debug)]
pub struct Window {
    pub function: Windowing,
    pub pattern: Pattern,
    pub partition: Expr,
    pub order: Vec<SortKey>,
}

#[derive(Clone, Debug)]
pub enum Windowing {
    RowNumber,
    Rank,
    DenseRank,
    Lag,
    Lead,
    RunningSum(Expr, Type),
    /// An aggregate of a value, over the rows whose one order key is within these distances of the row's.
    Framed(Aggregate, Expr, [Option<i64>; 2]),
    Latest,
}

#[derive(Clone, Debug)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
}

#[derive(Clone, Debug)]
pub enum Qualifier {
    Draw(Pattern, Query),
    Condition(Expr),
    Let(Pattern, Expr),
}

#[derive(Clone, Debug)]
pub enum Pattern {
    Any,
    Variable(String),
    Literal(Value),
    Tuple(Vec<Pattern>),
    /// The fields that it names.
    Record(Vec<(usize, Pattern)>),
}

#[derive(Clone, Debug)]
pub enum Expr {
    Literal(Value),
    Variable(String),
    Tuple(Vec<Expr>),
    Record(Vec<Expr>),
    /// `first` or `second`.
    Part(Box<Expr>, usize),
    Field(Box<Expr>, usize),
    /// An int that meets a wider number. The script does not spell the conversion.
    Widened(Box<Expr>, Type),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    Try(Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    If(Box<Expr>, Box<Expr>, Box<Expr>),
    Aggregate(Aggregate, Query),
    Member(Query, Box<Expr>),
    IsEmpty(Query),
    Bag(Query),
}

impl Expr {
    pub fn binary(self, operator: Operator, right: Self) -> Self {
        Self::Binary(operator, self.into(), right.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Or,
    And,
    Coalesce,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Concatenate,
    Add,
    Subtract,
    Multiply,
    Divide,
    Div,
    Mod,
}

#[derive(Clone, Debug)]
pub enum Aggregate {
    Count,
    CountValues,
    /// It knows its type, for the zero that it gives of nothing.
    Sum(Type),
    SumOrNull,
    Avg,
    Max,
    Min,
}

#[derive(Clone, Debug)]
pub enum Aggregates {
    One(Aggregate),
    Tuple(Vec<Aggregate>),
    Record(Vec<Aggregate>),
}

/// The part of a trace that picks its rows.
#[derive(Clone, Debug)]
pub struct Pick {
    pub pattern: Pattern,
    pub condition: Option<Expr>,
}
