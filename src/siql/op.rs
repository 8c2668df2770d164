//! The operations on single values, and the exact type that each gives.

use super::{Comparison, Expr, Function, Kind, Matching, StepId};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::value::{Decimal, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    Negate,
    /// SQL's comparison: null when a null decides it.
    Compare(Comparison),
    /// Equality in which null equals null.
    Same,
    IsNull,
    Not,
    /// These four take any number of operands. `And`, `Or` and `Coalesce` stop once they know the answer.
    And,
    Or,
    Coalesce,
    Concat,
    If,
    Try,
    /// The text of the error that its operand meets, or null.
    ErrorOf,
    /// Widens its operand to the type of the call.
    Cast,
    /// The bag of its operands.
    Bag,
    /// The pairs `(n, element)` of a bag that has an order.
    Numbered,
    /// A `member` that is only a part of a join's condition. Its bag cannot fail, so nothing has to guard it.
    Member(StepId, Matching),
    Function(Function),
    /// A function on XML, which has to know more of its call than the operands' values.
    Xml(XmlCall),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct XmlCall {
    pub function: Function,
    /// The literal that is its path or location, or else the call. A location starts at that script's folder.
    pub named_at: Span,
    /// Whether the script settles the location, rather than a row.
    pub is_named: bool,
    pub is_on_node: bool,
}

impl Op {
    pub fn can_fail(self) -> bool {
        match self {
            Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Negate | Self::Xml(_) => true,
            Self::Function(function) => function.can_fail(),
            _ => false,
        }
    }

    /// Arithmetic on literals is done at once, so that a long chain of it stays one constant.
    fn on_ints(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            _ => None,
        }
    }

    /// The call, with its operands widened to what the operation needs.
    pub fn call(self, operands: Vec<Expr>, span: Span) -> Result<Expr> {
        let all_as =
            |operands: &[Expr], ty: &Type| operands.iter().map(|operand| operand.cast(ty, span)).collect::<Vec<_>>();
        let (operands, ty) = match self {
            Self::Function(function) => return function.call(operands, span),
            Self::Xml(xml) => {
                let call = xml.function.call(operands, span)?;
                (call.children().to_vec(), call.ty().clone())
            }
            Self::Add | Self::Subtract | Self::Negate => {
                let ty = common_type(&Type::Int, &operands, span)?;
                (all_as(&operands, &ty), ty)
            }
            Self::Multiply | Self::Divide => {
                let common = common_type(&Type::Int, &operands, span)?;
                let operands = if let Type::Decimal(_) = common {
                    as_decimals(&operands, span)
                } else {
                    all_as(&operands, &common)
                };
                let ty = match common {
                    _ if self == Self::Divide => Type::Float,
                    Type::Decimal(_) => {
                        decimal(operands.iter().map(|operand| i64::from(operand.ty().scale())).sum(), span)?
                    }
                    other => other,
                };
                (operands, ty)
            }
            Self::Compare(_) | Self::Same => {
                (all_as(&operands, &common_type(&Type::Null, &operands, span)?), Type::Bool)
            }
            Self::IsNull | Self::Member(..) => (operands, Type::Bool),
            Self::ErrorOf => (operands, Type::Text),
            Self::Numbered => return Ok(operands[0].numbered()),
            Self::Not | Self::And | Self::Or | Self::Concat => {
                let ty = common_type(if self == Self::Concat { &Type::Text } else { &Type::Bool }, &operands, span)?;
                (all_as(&operands, &ty), ty)
            }
            Self::Coalesce | Self::Try | Self::Cast | Self::Bag => {
                let ty = common_type(&Type::Null, &operands, span)?;
                (all_as(&operands, &ty), if self == Self::Bag { Type::bag(ty, false) } else { ty })
            }
            Self::If => {
                let ty = common_type(&Type::Null, &operands[1..], span)?;
                ([vec![operands[0].cast(&Type::Bool, span)], all_as(&operands[1..], &ty)].concat(), ty)
            }
        };
        if let [Some(Value::Int(a)), Some(Value::Int(b))] =
            operands.iter().take(3).map(Expr::as_constant).collect::<Vec<_>>()[..]
            && let Some(known) = self.on_ints(*a, *b)
        {
            return Ok(Expr::int(known));
        }
        Ok(Expr::new(Kind::Call(self, operands, span), ty))
    }
}

/// The narrowest type that holds `least` and every operand.
pub fn common_type(least: &Type, operands: &[Expr], span: Span) -> Result<Type> {
    operands.iter().try_fold(least.clone(), |ty, operand| widen(&ty, operand.ty(), span))
}

pub fn widen(a: &Type, b: &Type, span: Span) -> Result<Type> {
    a.widen(b).ok_or_else(|| {
        Diagnostic::new(Code::Type, format!("`{a}` and `{b}` do not mix"), span, "here")
            .hint("one type is needed throughout")
    })
}

/// Each exact number as a decimal of its own scale.
pub(super) fn as_decimals(operands: &[Expr], span: Span) -> Vec<Expr> {
    operands.iter().map(|operand| operand.cast(&Type::Decimal(operand.ty().scale()), span)).collect()
}

pub(super) fn decimal(scale: i64, span: Span) -> Result<Type> {
    let fitting = u8::try_from(scale).ok().filter(|scale| *scale <= Decimal::DIGITS);
    fitting.map(Type::Decimal).ok_or_else(|| {
        let error = Diagnostic::new(
            Code::Type,
            format!("overflow: a decimal cannot have {scale} digits after the point"),
            span,
            "here",
        );
        error.hint("a decimal has 38 digits: `round` an operand, or use `toFloat`")
    })
}
