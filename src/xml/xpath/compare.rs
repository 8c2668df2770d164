//! Comparisons, which hold for a set of nodes if they hold for any of them.

use foldhash::HashSet;

use super::evaluate::{Evaluator, Focus};
use super::expr::{Comparison, Expr};
use super::path::until;
use super::value::{Value, to_number};
use crate::xml::error::Result;
use crate::xml::name::same;
use crate::xml::tree::Node;

impl Comparison {
    fn is_order(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    fn of_numbers(self, a: f64, b: f64) -> bool {
        match self {
            Self::Equal => a == b,
            Self::NotEqual => a != b,
            Self::Less => a < b,
            Self::LessEqual => a <= b,
            Self::Greater => a > b,
            Self::GreaterEqual => a >= b,
        }
    }

    fn of_texts(self, a: &str, b: &str) -> bool {
        same(a.as_bytes(), b.as_bytes()) == (self == Self::Equal)
    }

    /// Neither value is a set of nodes.
    fn of_singles<'a>(self, a: &Value<'a>, b: &Value<'a>) -> bool {
        let has_bool = matches!((a, b), (Value::Bool(_), _) | (_, Value::Bool(_)));
        let has_fragment = [a, b].iter().any(|it| matches!(it, Value::Fragment(_) | Value::Scrap(_)));
        match (a, b) {
            _ if has_bool && (has_fragment || !self.is_order()) => {
                self.of_numbers(u8::from(a.bool()).into(), u8::from(b.bool()).into())
            }
            (Value::Number(_), _) | (_, Value::Number(_)) => self.of_numbers(a.number(), b.number()),
            _ if self.is_order() => self.of_numbers(a.number(), b.number()),
            (Value::Text(a) | Value::Scrap(a), Value::Text(b) | Value::Scrap(b)) => self.of_texts(a, b),
            _ => self.of_texts(&a.text(), &b.text()),
        }
    }

    /// Compares the nodes that `any` goes through with a value.
    fn of_nodes<'a>(
        self,
        any: impl FnOnce(&mut dyn FnMut(Node<'a>) -> Result<bool>) -> Result<bool>,
        other: &Value<'a>,
    ) -> Result<bool> {
        let number = match other {
            Value::Bool(_) => return Ok(self.of_singles(&Value::Bool(any(&mut |_| Ok(true))?), other)),
            Value::Nodes(nodes) if nodes.is_empty() => return Ok(false),
            Value::Nodes(nodes) if self.is_order() => {
                let furthest = if matches!(self, Self::Less | Self::LessEqual) { f64::max } else { f64::min };
                nodes.iter().map(|node| to_number(&node.string())).fold(f64::NAN, furthest)
            }
            Value::Nodes(nodes) if nodes.len() > 1 => {
                // A table of the other side's texts pays only from the second node on.
                let (mut texts, mut is_first) = (None, true);
                return any(&mut |node| {
                    let text = node.string();
                    if std::mem::take(&mut is_first) {
                        return Ok(nodes.iter().any(|other| self.of_texts(&text, &other.string())));
                    }
                    let texts: &HashSet<_> =
                        texts.get_or_insert_with(|| nodes.iter().map(|other| other.string()).collect());
                    Ok(if self == Self::Equal {
                        texts.contains(&text)
                    } else {
                        texts.len() > 1 || !texts.contains(&text)
                    })
                });
            }
            Value::Number(number) => *number,
            _ if self.is_order() => other.number(),
            Value::Text(text) | Value::Scrap(text) => return any(&mut |node| Ok(self.of_texts(&node.string(), text))),
            _ => {
                let text = other.text();
                return any(&mut |node| Ok(self.of_texts(&node.string(), &text)));
            }
        };
        any(&mut |node| Ok(self.of_numbers(to_number(&node.string()), number)))
    }
}

impl<'a> Evaluator<'_, 'a> {
    pub(super) fn compare(
        &self,
        comparison: Comparison,
        left: &'a Expr,
        right: &'a Expr,
        focus: &Focus<'a>,
    ) -> Result<bool> {
        match (right, left) {
            (Expr::Path(_), Expr::Path(_)) => {}
            (Expr::Path(_), _) => return self.compare(comparison.flipped(), right, left, focus),
            _ => {}
        }
        match self.held(right)? {
            Some(right) => self.compare_with(comparison, left, right, focus),
            None => self.compare_with(comparison, left, &self.value(right, focus)?, focus),
        }
    }

    pub(super) fn compare_with(
        &self,
        comparison: Comparison,
        left: &'a Expr,
        right: &Value<'a>,
        focus: &Focus<'a>,
    ) -> Result<bool> {
        if let Expr::Path(_) = left {
            return comparison.of_nodes(|visit| self.any(left, focus, visit), right);
        }
        let among = |nodes: &[Node<'a>], comparison: Comparison, other| {
            comparison.of_nodes(|visit| until(nodes.iter().copied(), visit), other)
        };
        match (&self.value(left, focus)?, right) {
            (Value::Nodes(nodes), _) => among(nodes, comparison, right),
            (left, Value::Nodes(nodes)) => among(nodes, comparison.flipped(), left),
            (left, _) => Ok(comparison.of_singles(left, right)),
        }
    }
}
