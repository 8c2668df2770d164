//! Evaluates an expression straight to the type that is wanted of it.

use super::expr::{Expr, Operation, Type};
use super::value::{Nodes, Text, Value, spell, to_number};
use crate::control::Control;
use crate::xml::error::{Result, fail};
use crate::xml::tree::Node;

/// Up to so many, the arguments of a host's function need no allocation.
const MOST_HOST_ARGUMENTS: usize = 3;

/// What an expression reads beyond its documents.
pub trait Host<'a> {
    fn global(&self, index: usize) -> Result<&Value<'a>>;

    fn call(&self, function: usize, arguments: &mut [Value<'a>], context: Node<'a>) -> Result<Value<'a>>;
}

/// What stays the same throughout an expression.
#[derive(Clone, Copy)]
pub struct Evaluator<'e, 'a> {
    pub host: &'e dyn Host<'a>,
    pub control: &'e Control,
    pub locals: &'e [Value<'a>],
    pub current: Node<'a>,
}

#[derive(Clone, Copy)]
pub struct Focus<'a> {
    pub node: Node<'a>,
    pub position: u32,
    pub size: u32,
}

impl<'a> Focus<'a> {
    pub fn on(node: Node<'a>) -> Self {
        Self { node, position: 1, size: 1 }
    }
}

#[inline]
pub fn check_cancelled(control: &Control) -> Result<()> {
    if control.is_cancelled() {
        fail!("cancelled");
    }
    Ok(())
}

impl<'a> Value<'a> {
    pub fn into_nodes(self) -> Result<Nodes<'a>> {
        match self {
            Self::Nodes(nodes) => Ok(nodes),
            Self::Fragment(_) | Self::Scrap(_) => {
                fail!("a result tree fragment is not a set of nodes; `exsl:node-set()` makes it one")
            }
            other => fail!("nodes are needed here, not the value `{:.60}`", &*other.text()),
        }
    }
}

impl<'a> Evaluator<'_, 'a> {
    /// The value of a variable, if it is one.
    #[inline]
    pub(super) fn held(&self, expr: &Expr) -> Result<Option<&Value<'a>>> {
        match expr {
            Expr::Local(place) => Ok(Some(&self.locals[*place])),
            Expr::Global(index) => self.host.global(*index).map(Some),
            _ => Ok(None),
        }
    }

    pub fn value(&self, expr: &'a Expr, focus: &Focus<'a>) -> Result<Value<'a>> {
        Ok(match (expr, expr.ty()) {
            (Expr::Local(place), _) => self.locals[*place].clone(),
            (Expr::Global(index), _) => self.host.global(*index)?.clone(),
            (Expr::Fail(error), _) => return Err(error.clone()),
            (Expr::Call(function, arguments), _) => self.call(*function, arguments, focus)?,
            (Expr::Host(function, _, arguments), _) if arguments.len() > MOST_HOST_ARGUMENTS => {
                let mut values: Vec<_> = arguments.iter().map(|it| self.value(it, focus)).collect::<Result<_>>()?;
                self.host.call(*function, &mut values, focus.node)?
            }
            (Expr::Host(function, _, arguments), _) => {
                let mut values = [const { Value::Bool(false) }; MOST_HOST_ARGUMENTS];
                values
                    .iter_mut()
                    .zip(arguments)
                    .try_for_each(|(value, argument)| self.value(argument, focus).map(|it| *value = it))?;
                self.host.call(*function, &mut values[..arguments.len()], focus.node)?
            }
            (Expr::Sideways(sideways), _) => self.sideways(sideways, focus)?,
            (Expr::Text(text), _) => Value::Text(Text::Borrowed(text)),
            (_, Type::Bool) => Value::Bool(self.bool(expr, focus)?),
            (_, Type::Number) => Value::Number(self.number(expr, focus)?),
            _ => Value::Nodes(self.nodes(expr, focus)?),
        })
    }

    pub fn bool(&self, expr: &'a Expr, focus: &Focus<'a>) -> Result<bool> {
        match expr {
            Expr::Or(operands) | Expr::And(operands) => {
                let decisive = matches!(expr, Expr::Or(_));
                for operand in operands {
                    if self.bool(operand, focus)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            Expr::Compare(comparison, operands) => self.compare(*comparison, &operands[0], &operands[1], focus),
            Expr::Path(_) | Expr::Union(_) => self.any(expr, focus, &mut |_| Ok(true)),
            _ if let Some(value) = self.held(expr)? => Ok(value.bool()),
            _ => Ok(self.value(expr, focus)?.bool()),
        }
    }

    pub fn number(&self, expr: &'a Expr, focus: &Focus<'a>) -> Result<f64> {
        match expr {
            Expr::Number(number) => Ok(*number),
            Expr::Total(total) => self.total(total, focus),
            Expr::Arithmetic(first, rest) => {
                rest.iter().try_fold(self.number(first, focus)?, |left, (operation, right)| {
                    let right = self.number(right, focus)?;
                    Ok(match operation {
                        Operation::Add => left + right,
                        Operation::Subtract => left - right,
                        Operation::Multiply => left * right,
                        Operation::Divide => left / right,
                        Operation::Remainder => left % right,
                    })
                })
            }
            Expr::Path(_) => Ok(to_number(&self.text(expr, focus)?)),
            _ if let Some(value) = self.held(expr)? => Ok(value.number()),
            _ => Ok(self.value(expr, focus)?.number()),
        }
    }

    pub fn text(&self, expr: &'a Expr, focus: &Focus<'a>) -> Result<Text<'a>> {
        Ok(match expr {
            Expr::Text(text) => Text::Borrowed(text),
            Expr::Context => focus.node.string().into(),
            Expr::Path(_) => self.first(expr, focus)?.map_or(Text::EMPTY, |node| node.string().into()),
            _ if let Some(value) = self.held(expr)? => value.text(),
            _ => match self.value(expr, focus)? {
                Value::Text(text) => text,
                Value::Number(number) => spell(number),
                other => other.text(),
            },
        })
    }

    pub fn nodes(&self, expr: &'a Expr, focus: &Focus<'a>) -> Result<Nodes<'a>> {
        match expr {
            Expr::Context => Ok(Nodes::One(focus.node)),
            Expr::Root => Ok(Nodes::One(focus.node.root())),
            Expr::Current => Ok(Nodes::One(self.current)),
            Expr::Path(path) => self.follow(path, &self.nodes(&path.start, focus)?),
            Expr::Filter(nodes, predicates) => self.filter(self.nodes(nodes, focus)?, predicates),
            Expr::Lookup(lookup) => self.look_up(lookup, focus),
            Expr::Union(_) => {
                let mut all = Nodes::None;
                self.any(expr, focus, &mut |node| {
                    all.push(node);
                    Ok(false)
                })?;
                Ok(all.sorted())
            }
            _ => self.value(expr, focus)?.into_nodes(),
        }
    }
}
