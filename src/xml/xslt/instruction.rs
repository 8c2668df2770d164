//! A compiled template.

use super::number::Numbering;
use crate::xml::error::{Error, Place};
use crate::xml::name::OwnedName;
use crate::xml::xpath::expr::Expr;

pub type Body = Vec<Instruction>;

pub struct Instruction {
    pub action: Action,
    pub place: Place,
}

/// An attribute's value, with an expression for each part in braces.
pub struct Spliced(pub Vec<Expr>);

pub enum Action {
    /// Also whether it is written without escapes.
    Text(Expr, bool),
    Literal {
        name: OwnedName,
        bindings: Vec<(String, String)>,
        sets: Vec<usize>,
        attributes: Vec<(OwnedName, Spliced)>,
        body: Body,
    },
    Element {
        name: Naming,
        sets: Vec<usize>,
        body: Body,
    },
    Attribute(Naming, Body),
    Comment(Body),
    Instruction(Spliced, Body),
    Copy {
        sets: Vec<usize>,
        body: Body,
    },
    CopyOf(Expr),
    Choose(Vec<(Expr, Body)>),
    ForEach(Selection, Body),
    Apply {
        nodes: Selection,
        mode: usize,
        arguments: Vec<Argument>,
    },
    ApplyImports,
    Call(usize, Vec<Argument>),
    /// It puts its value after the other variables in scope. With the number of a name, it is a parameter.
    Variable(Content, Option<usize>),
    Number(Box<Numbering>),
    Message {
        body: Body,
        terminates: bool,
    },
    /// `func:result`
    Return(Content),
    Block(Body),
    /// An error only if it is reached.
    Fail(Error),
}

pub enum Content {
    Select(Expr),
    Fragment(Body),
}

/// The number of a parameter's name, and its value.
pub type Argument = (usize, Content);

pub enum Naming {
    Fixed(OwnedName),
    /// The bindings are those in scope in the stylesheet.
    Computed {
        name: Spliced,
        namespace: Option<Spliced>,
        bindings: Vec<(String, String)>,
    },
}

pub struct Selection {
    pub nodes: Expr,
    pub keys: Vec<SortKey>,
}

pub struct SortKey {
    pub value: Expr,
    pub data_type: Option<Spliced>,
    pub order: Option<Spliced>,
    pub case_order: Option<Spliced>,
    pub has_language: bool,
}

impl Spliced {
    pub fn as_constant(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Expr::Text(text)] => Some(text),
            _ => None,
        }
    }
}
