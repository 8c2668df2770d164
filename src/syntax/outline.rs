//! How a script is written, which its tree does not say: the tree has no brackets, and several spellings give one tree.

use super::Parsed;
use super::token::Spanned;
use super::tree::{ExprKind, Operator};

pub struct Outline {
    pub parsed: Parsed,
    /// What the parser read.
    pub tokens: Vec<Spanned>,
    /// Each between its first byte and the byte after its last. Inner ones come first.
    pub phrases: Vec<(usize, Phrase, usize)>,
}

/// An expression or pattern of several parts that no brackets of its own hold together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phrase {
    Application,
    Negation,
    Comparison,
    /// Other operators of one precedence.
    Chain,
    Lambda,
    Let,
    If,
}

impl Phrase {
    /// The builder notes applications and negations by itself, since it turns some of them into other things.
    pub(super) fn of(kind: &ExprKind) -> Option<Self> {
        Some(match kind {
            ExprKind::Chain(_, links) if matches!(links[0].operator, Operator::Compare(_)) => Self::Comparison,
            ExprKind::Chain(..) => Self::Chain,
            ExprKind::Lambda(_) => Self::Lambda,
            ExprKind::Let(..) => Self::Let,
            ExprKind::If(_) => Self::If,
            _ => return None,
        })
    }
}
