//! The syntax tree. It holds no positions, only [`Spot`]s, so a statement that merely moves is equal to what it was.

use std::sync::Arc;

use itertools::Itertools;

use crate::diagnostic::Span;
use crate::value::{Name, Quoted, Value};

/// A place in a statement: an index into its [`Spans`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spot(pub(super) u32);

/// Where each spot of one statement is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spans(pub(super) Arc<[Span]>);

impl Spans {
    pub fn at(&self, spot: Spot) -> Span {
        self.0[spot.0 as usize]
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
    Explain(Box<Statement>),
    /// A statement with a syntax error, and the names that it may have meant to define.
    Broken(Vec<Name>),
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

/// A change to the schema, such as `addAtt(<<person, salary>>, query)`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub verb: Verb,
    pub kind: Word,
    pub scheme: Scheme,
    pub query: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Add,
    Del,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Trace {
    pub mode: Word,
    pub pattern: Pattern,
    pub query: Expr,
    pub condition: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Word {
    pub name: Name,
    pub spot: Spot,
}

/// `<<person, salary>>`
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scheme {
    pub parts: Vec<Name>,
    pub spot: Spot,
}

impl Scheme {
    pub fn name(&self) -> Name {
        scheme_name(&self.parts)
    }
}

/// The one spelling of a scheme, under which its construct is in scope.
pub fn scheme_name(parts: &[Name]) -> Name {
    format!("<<{}>>", parts.iter().map(|part| Quoted(part)).format(", ")).into()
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
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

impl Comparison {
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
    Condition(Expr),
}

impl Qualifier {
    pub fn expr(&self) -> &Expr {
        match self {
            Self::Generator(binding) | Self::Let(binding) => &binding.value,
            Self::Condition(condition) => condition,
        }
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
            Self::Literal(_) | Self::Name(_) | Self::Scheme(_) | Self::Wildcard | Self::Broken => vec![],
            Self::Tuple(items) | Self::Bag(items) => items.iter().collect(),
            Self::Record(entries) => {
                entries.iter().map(|(Entry::Field(_, value) | Entry::Spread(value))| value).collect()
            }
            Self::Comprehension(head, qualifiers) => qualifiers.iter().map(Qualifier::expr).chain([&**head]).collect(),
            Self::Field(inner, _) | Self::Not(inner) | Self::Negate(inner) => vec![inner],
            Self::Apply(function, arguments) => [&**function].into_iter().chain(arguments).collect(),
            Self::Lambda(lambda) => vec![&lambda.body],
            Self::Let(binding, body) => vec![&binding.value, body],
            Self::If(parts) => parts.iter().collect(),
            Self::Chain(first, links) => [&**first].into_iter().chain(links.iter().map(|link| &link.operand)).collect(),
        }
    }
}
