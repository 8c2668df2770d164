//! The syntax tree. It holds no positions, only [`Spot`]s, so a statement that merely moves is equal to what it was.

use std::sync::Arc;

use itertools::Itertools;

use crate::diagnostic::Span;
use crate::value::{Name, Quoted, Value};

/// A place in a statement: an index into its [`Spans`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Spot(pub(super) u32);

/// Where each spot of one statement is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spans(pub(super) Arc<[Span]>);

impl Spans {
    pub fn at(&self, spot: Spot) -> Span {
        self.0[spot.0 as usize]
    }

    /// The same spots, all at one place.
    pub fn moved_to(&self, span: Span) -> Self {
        Self(vec![span; self.0.len()].into())
    }

    pub fn map(&self, place: impl Fn(Span) -> Span) -> Self {
        Self(self.0.iter().copied().map(place).collect())
    }

    pub fn locate(&self, inner: &Inner) -> Located {
        Located { statement: inner.statement.clone(), span: self.at(inner.spot), spans: self.clone() }
    }
}

/// A statement and its place in the script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located {
    pub statement: Arc<Statement>,
    pub span: Span,
    pub spans: Spans,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    Show(Expr),
    Let(Binding),
    Source(Source),
    Step(Step),
    Trace(Trace),
    /// `let name = trace ...`
    LetTrace(Word, Trace),
    Explain(Box<Statement>),
    Param(Binding),
    Import(Expr),
    /// A folder or URL that stylesheets and schemas may read.
    Allow(Expr),
    Export(Export),
    Activity(Activity),
    Target(Target),
    Assert(Assert),
    Verify,
    Pathway(Arc<Pathway>),
    Apply(Apply),
    /// A variable, the bag that it ranges over, and the steps.
    For(Word, Inner, Vec<Inner>),
    If(Inner, Vec<Inner>, Vec<Inner>),
    Language(Vec<Inner>),
    Construct(Arc<Construct>),
    Routing(Box<super::route::Routing>),
    /// A statement with a syntax error, and the names that it may have meant to define.
    Broken(Vec<Name>),
}

impl Statement {
    /// The blocks directly inside it.
    pub fn blocks(&self) -> impl Iterator<Item = &[Inner]> {
        let blocks: [&[Inner]; 2] = match self {
            Self::Pathway(pathway) => [&pathway.body, &[]],
            Self::Construct(construct) => [&construct.rules, &[]],
            Self::For(_, _, body) | Self::Language(body) => [body, &[]],
            Self::If(_, yes, no) => [yes, no],
            Self::Routing(routing) => routing.blocks(),
            _ => [&[], &[]],
        };
        blocks.into_iter()
    }
}

/// A statement inside another, whose spots it shares. It is checked only when it is carried out.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Inner {
    pub statement: Arc<Statement>,
    pub spot: Spot,
    pub(super) height: usize,
}

impl Inner {
    pub fn expression(&self) -> &Expr {
        let Statement::Show(expr) = &*self.statement else { unreachable!("the grammar puts an expression here") };
        expr
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Assert {
    pub condition: Expr,
    pub message: Option<Name>,
}

/// A pathway, or a route.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Pathway {
    pub name: Word,
    pub parameters: Vec<Word>,
    pub body: Vec<Inner>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Apply {
    pub reverse: bool,
    pub name: Word,
    pub arguments: Vec<Inner>,
}

/// A kind of construct in a modelling language, in terms of the hypergraph model.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Construct {
    pub name: Word,
    /// What each label of its scheme is called in its rules.
    pub labels: Vec<Word>,
    /// A node or an edge has rows, and a constraint has none.
    pub has_rows: bool,
    /// For each construct that it links, which of its labels make that one's scheme. `None` stands for plain values.
    pub ends: Vec<Option<Vec<usize>>>,
    pub rules: Vec<Inner>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub name: Word,
    /// Each listed column and its type.
    pub columns: Vec<(Word, Word)>,
    pub key: Vec<Word>,
    pub rows: SourceRows,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum SourceRows {
    Inline(Expr),
    File { location: Expr, options: Option<Expr> },
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Export {
    pub query: Expr,
    pub location: Expr,
    pub options: Option<Expr>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Activity {
    pub name: Word,
    pub inputs: Vec<(Word, Expr)>,
    pub parameters: Vec<(Word, Expr)>,
    pub body: Expr,
    pub rejects: Option<Expr>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub name: Word,
    /// Each listed column and its type.
    pub columns: Vec<(Word, Word)>,
    pub key: Vec<Word>,
    pub query: Expr,
    pub location: Expr,
    pub options: Option<Expr>,
}

/// A change to the schema, such as `addAtt(<<person, salary>>, query)`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub verb: Verb,
    pub kind: Word,
    pub scheme: Scheme,
    pub operand: Operand,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    None,
    Query(Expr),
    NewName(Scheme),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Add,
    Del,
    Extend,
    Contract,
    Rename,
}

impl Verb {
    pub const ALL: [Self; 5] = [Self::Add, Self::Del, Self::Extend, Self::Contract, Self::Rename];

    pub fn name(self) -> &'static str {
        ["add", "del", "extend", "contract", "rename"][self as usize]
    }

    pub fn reversed(self) -> Self {
        [Self::Del, Self::Add, Self::Contract, Self::Extend, Self::Rename][self as usize]
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Trace {
    /// `origin`, or `impact origin`.
    pub modes: Vec<Word>,
    pub pattern: Pattern,
    pub query: Expr,
    pub condition: Option<Expr>,
    /// The fields and parts after `on`.
    pub cell: Vec<Word>,
    /// The views and constructs after `at`.
    pub stops: Vec<Expr>,
    pub route: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Word {
    pub name: Name,
    pub spot: Spot,
}

/// `<<person, salary>>`, or a question about it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scheme {
    pub labels: Vec<Label>,
    pub ask: Ask,
    pub spot: Spot,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Label {
    Name(Name),
    /// `$x`: the name or scheme that a parameter holds.
    Splice(Name),
    /// The scheme of an edge that another edge links.
    Nested(Vec<Label>),
}

/// What an expression wants of a scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ask {
    Rows,
    /// `$x` by itself: the name, as text.
    Name,
    Records,
    Attributes,
    Exists,
    /// The names of all constructs of a kind.
    Constructs,
    Rejects,
    Reasons,
}

impl Ask {
    pub const NAMED: [Self; 6] =
        [Self::Records, Self::Attributes, Self::Exists, Self::Constructs, Self::Rejects, Self::Reasons];

    pub fn word(self) -> &'static str {
        ["", "$", "records", "attributes", "exists", "constructs", "rejects", "reasons"][self as usize]
    }
}

impl Label {
    pub(super) fn height(&self) -> usize {
        if let Self::Nested(labels) = self { 1 + labels.iter().map(Self::height).max().unwrap_or(0) } else { 0 }
    }
}

impl Scheme {
    /// What the checker and the inliner call it. No name can be spelled so.
    pub fn key(&self) -> Name {
        format!("\n{:?} {:?}", self.ask, self.labels).into()
    }
}

impl Word {
    /// What the checker and the inliner call the SQL that it holds.
    pub fn sql_key(&self) -> Name {
        format!("\nsql {}", self.spot.0).into()
    }
}

/// The one spelling of a scheme, under which its construct is in scope. A label may be such a spelling itself.
pub fn scheme_name(labels: &[Name]) -> Name {
    let spelled = |label: &Name| {
        if label.starts_with("<<") || &**label == "_" { label.to_string() } else { Quoted(label).to_string() }
    };
    format!("<<{}>>", labels.iter().map(spelled).format(", ")).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    pub kind: ExprKind,
    pub spot: Spot,
    /// The height of the tree, which the parser bounds so that no reader overflows its stack.
    pub(super) height: u16,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum ExprKind {
    Literal(Value),
    Name(Name),
    Scheme(Scheme),
    /// `sql "select ..."`, with the literal as its word.
    Sql(Word),
    Wildcard,
    Tuple(Vec<Expr>),
    Record(Vec<Entry>),
    Bag(Vec<Expr>),
    Comprehension(Box<Expr>, Vec<Qualifier>),
    Field(Box<Expr>, Word),
    Apply(Box<Expr>, Vec<Expr>),
    Lambda(Arc<Lambda>),
    Let(Box<Binding>, Box<Expr>),
    If(Box<[Expr; 3]>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    /// Operators of one precedence, applied left to right. It is flat however long it is.
    Chain(Box<Expr>, Vec<Link>),
    /// Stands where a syntax error was reported.
    Broken,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Entry {
    Field(Word, Expr),
    Spread(Expr),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub operator: Operator,
    pub operand: Expr,
    /// From the start of the chain through this operand.
    pub spot: Spot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Pipe,
    Or,
    And,
    Compare(Comparison),
    Coalesce,
    Append,
    Monus,
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

impl Comparison {
    /// The test that is true where this one is false.
    pub fn opposite(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterEqual,
            Self::LessEqual => Self::Greater,
            Self::Greater => Self::LessEqual,
            Self::GreaterEqual => Self::Less,
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessEqual => "<=",
            Self::Greater => ">",
            Self::GreaterEqual => ">=",
        }
    }

    /// The same test with its operands swapped.
    pub fn flipped(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessEqual => Self::GreaterEqual,
            Self::Greater => Self::Less,
            Self::GreaterEqual => Self::LessEqual,
            symmetric => symmetric,
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Lambda {
    pub parameters: Vec<Pattern>,
    pub body: Expr,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    pub pattern: Pattern,
    pub value: Expr,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Qualifier {
    Generator(Binding),
    Let(Binding),
    /// With the reason that `require` gives it.
    Condition(Expr, Option<Expr>),
}

impl Qualifier {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let (first, reason) = match self {
            Self::Generator(binding) | Self::Let(binding) => (&binding.value, &None),
            Self::Condition(condition, reason) => (condition, reason),
        };
        [first].into_iter().chain(reason)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    Wildcard,
    Bind(Word),
    /// A literal, a bag of them, or a date or timestamp: matches the same value.
    Constant(Expr),
    Tuple(Vec<Pattern>, Spot),
    Record(Vec<(Word, Pattern)>),
}

impl Pattern {
    /// The variables and constants in this pattern, left to right.
    pub fn leaves(&self) -> Vec<&Pattern> {
        match self {
            Self::Tuple(parts, _) => parts.iter().flat_map(Self::leaves).collect(),
            Self::Record(fields) => fields.iter().flat_map(|(_, part)| part.leaves()).collect(),
            leaf => vec![leaf],
        }
    }

    pub fn variables(&self) -> impl Iterator<Item = &Word> {
        self.leaves().into_iter().filter_map(|leaf| if let Self::Bind(word) = leaf { Some(word) } else { None })
    }
}

impl ExprKind {
    /// The expressions directly inside this one.
    pub fn children(&self) -> Vec<&Expr> {
        match self {
            Self::Literal(_) | Self::Name(_) | Self::Scheme(_) | Self::Sql(_) | Self::Wildcard | Self::Broken => vec![],
            Self::Tuple(items) | Self::Bag(items) => items.iter().collect(),
            Self::Record(entries) => {
                entries.iter().map(|(Entry::Field(_, value) | Entry::Spread(value))| value).collect()
            }
            Self::Comprehension(head, qualifiers) => {
                qualifiers.iter().flat_map(Qualifier::exprs).chain([&**head]).collect()
            }
            Self::Field(inner, _) | Self::Not(inner) | Self::Negate(inner) => vec![inner],
            Self::Apply(function, arguments) => [&**function].into_iter().chain(arguments).collect(),
            Self::Lambda(lambda) => vec![&lambda.body],
            Self::Let(binding, body) => vec![&binding.value, body],
            Self::If(parts) => parts.iter().collect(),
            Self::Chain(first, links) => [&**first].into_iter().chain(links.iter().map(|link| &link.operand)).collect(),
        }
    }
}
