//! Expressions.

use itertools::Itertools;
use sqlparser::ast::{self, BinaryOperator as Binary, Expr as Written, UnaryOperator as Unary};

use super::interval::{is_interval, no_value};
use super::scope::fields;
use super::walk::{Node, search};
use super::{Translator, mistake, record, unsupported};
use crate::diagnostic::{Result, Span};
use crate::lower::Clause;
use crate::siql::{Comparison, Expr, Kind, Op};
use crate::value::{Type, Value};

pub fn comparison(operator: &Binary) -> Option<Comparison> {
    Some(match operator {
        Binary::Eq => Comparison::Equal,
        Binary::NotEq => Comparison::NotEqual,
        Binary::Lt => Comparison::Less,
        Binary::LtEq => Comparison::LessEqual,
        Binary::Gt => Comparison::Greater,
        Binary::GtEq => Comparison::GreaterEqual,
        _ => return None,
    })
}

/// The operands of a chain of one operator, however long.
fn operands<'a>(mut chain: &'a Written, operator: &Binary) -> Vec<&'a Written> {
    let mut operands = Vec::new();
    while let Written::BinaryOp { left, op, right } = chain
        && op == operator
    {
        operands.push(&**right);
        chain = left;
    }
    operands.into_iter().chain([chain]).rev().collect()
}

fn has_query(written: &Written) -> bool {
    search(written, |node| matches!(node, Node::Enter(_)).then_some(())).is_some()
}

pub fn text(text: &str) -> Expr {
    Expr::constant(Value::text(text))
}

impl<'a> Translator<'a> {
    pub(super) fn exprs(&mut self, written: &'a [Written]) -> Result<Vec<Expr>> {
        written.iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn expr(&mut self, written: &'a Written) -> Result<Expr> {
        let span = self.span(written);
        self.deeper(span, |this| this.as_key(written).map_or_else(|| this.compute(written, span), Ok))
    }

    pub(super) fn conditions(&mut self, written: Option<&'a Written>) -> Result<Vec<Clause>> {
        let condition = written.map(|written| self.outcome(written, true)).transpose()?;
        Ok(condition.iter().flat_map(Expr::conjuncts).map(Clause::Condition).collect())
    }

    /// A test that is true just where the condition has the `wanted` outcome. It need not tell null from the
    /// other outcome, which saves most of the work of `in` and `all`.
    fn outcome(&mut self, written: &'a Written, wanted: bool) -> Result<Expr> {
        let span = self.span(written);
        self.deeper(span, |this| match (this.as_key(written), written) {
            (None, Written::Nested(inner)) => this.outcome(inner, wanted),
            (None, Written::UnaryOp { op: Unary::Not, expr }) if has_query(expr) => this.outcome(expr, !wanted),
            (None, Written::BinaryOp { op: op @ (Binary::And | Binary::Or), .. }) => {
                let parts: Vec<_> =
                    operands(written, op).into_iter().map(|part| this.outcome(part, wanted)).try_collect()?;
                this.op(if (*op == Binary::And) == wanted { Op::And } else { Op::Or }, parts, span)
            }
            (None, _) if let Some(test) = this.quantified(written, span)? => this.decided(&test, wanted, span),
            _ => {
                let value = this.truth(written)?;
                Ok(match value.kind() {
                    _ if !wanted => this.op(Op::Not, [value], span)?,
                    // A bare column has no span of its own for `trace missing` to point at.
                    Kind::Part(..) | Kind::Constant(_) => {
                        Expr::new(Kind::Call(Op::Cast, vec![value], span), Type::Bool)
                    }
                    _ => value,
                })
            }
        })
    }

    fn truth(&mut self, written: &'a Written) -> Result<Expr> {
        let (value, span) = (self.expr(written)?, self.span(written));
        if *value.ty() == Type::Bool { Ok(value) } else { self.library("_bool", vec![value], span) }
    }

    fn negated_if(&mut self, negated: bool, test: Expr, span: Span) -> Result<Expr> {
        if negated { self.op(Op::Not, [test], span) } else { Ok(test) }
    }

    fn call(&mut self, name: &str, arguments: impl IntoIterator<Item = &'a Written>, span: Span) -> Result<Expr> {
        let arguments = arguments.into_iter().map(|argument| self.expr(argument)).try_collect()?;
        self.library(name, arguments, span)
    }

    fn compute(&mut self, written: &'a Written, span: Span) -> Result<Expr> {
        if let Some(test) = self.quantified(written, span)? {
            return self.three_valued(&test, span);
        }
        match written {
            Written::Identifier(word) => self.name(std::slice::from_ref(word), span),
            Written::CompoundIdentifier(words) => self.name(words, span),
            Written::CompoundFieldAccess { root, access_chain } => {
                // In `t.list[1]`, the name goes on past the root.
                let words = access_chain.iter().map_while(|access| {
                    if let ast::AccessExpr::Dot(Written::Identifier(word)) = access { Some(word) } else { None }
                });
                let (root, access_chain) = match &**root {
                    Written::Identifier(first) => {
                        let words = [first].into_iter().chain(words).cloned().collect_vec();
                        (self.name(&words, span)?, &access_chain[words.len() - 1..])
                    }
                    other => (self.expr(other)?, &access_chain[..]),
                };
                access_chain.iter().try_fold(root, |value, access| match access {
                    ast::AccessExpr::Dot(Written::Identifier(field)) => {
                        fields(value, std::slice::from_ref(field), span)
                    }
                    ast::AccessExpr::Subscript(ast::Subscript::Index { index }) => {
                        self.expr(index).and_then(|index| self.library("list_extract", vec![value, index], span))
                    }
                    _ => Err(unsupported("a slice or a chained call", span)),
                })
            }
            Written::Value(literal) => self.constant(&literal.value, span),
            Written::TypedString(ast::TypedString { data_type, value, uses_odbc_syntax: _ }) => {
                self.cast(&ast::CastKind::Cast, self.constant(&value.value, span)?, data_type, span)
            }
            Written::Nested(inner) => self.expr(inner),
            _ if is_interval(written) => Err(no_value(span)),
            Written::Cast { kind, expr, data_type, format: None } => {
                self.expr(expr).and_then(|value| self.cast(kind, value, data_type, span))
            }
            Written::BinaryOp { left, op, right } => self.binary(written, left, op, right, span),
            Written::UnaryOp { op: Unary::Not, expr } => {
                self.truth(expr).and_then(|value| self.op(Op::Not, [value], span))
            }
            Written::UnaryOp { op: Unary::Plus, expr } => self.call("+", [&**expr], span),
            Written::UnaryOp { op: Unary::Minus, expr } => {
                let value = self.call("+", [&**expr], span)?;
                let negative = value.as_constant().and_then(|it| super::cast::number(&format!("-{it}")));
                negative.map_or_else(|| self.op(Op::Negate, [value], span), |it| Ok(Expr::constant(it)))
            }
            Written::IsNull(value)
            | Written::IsUnknown(value)
            | Written::IsNotNull(value)
            | Written::IsNotUnknown(value) => {
                let test = self.expr(value).and_then(|value| self.op(Op::IsNull, [value], span))?;
                self.negated_if(matches!(written, Written::IsNotNull(_) | Written::IsNotUnknown(_)), test, span)
            }
            Written::IsTrue(value)
            | Written::IsNotTrue(value)
            | Written::IsFalse(value)
            | Written::IsNotFalse(value) => {
                let wanted = Expr::bool(matches!(written, Written::IsTrue(_) | Written::IsNotTrue(_)));
                let test = self.truth(value).and_then(|value| self.op(Op::Same, [value, wanted], span))?;
                self.negated_if(matches!(written, Written::IsNotTrue(_) | Written::IsNotFalse(_)), test, span)
            }
            Written::IsDistinctFrom(left, right) | Written::IsNotDistinctFrom(left, right) => {
                let sides = vec![self.expr(left)?, self.expr(right)?];
                let test = self.mix(sides, true, span).and_then(|sides| self.op(Op::Same, sides, span))?;
                self.negated_if(matches!(written, Written::IsDistinctFrom(..)), test, span)
            }
            Written::Between { expr, negated, low, high } => {
                self.call("_between", [&**expr, low, high], span).and_then(|test| self.negated_if(*negated, test, span))
            }
            Written::Like { negated, any: false, expr, pattern, escape_char }
            | Written::ILike { negated, any: false, expr, pattern, escape_char } => {
                let test =
                    self.like(expr, pattern, escape_char.as_deref(), matches!(written, Written::ILike { .. }), span)?;
                self.negated_if(*negated, test, span)
            }
            Written::SimilarTo { negated, expr, pattern, escape_char: None } => self
                .call("regexp_full_match", [&**expr, pattern], span)
                .and_then(|test| self.negated_if(*negated, test, span)),
            Written::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), span)
            }
            Written::Function(function) => self.function(function, span),
            Written::Extract { field, syntax: _, expr } => self.part_of(&field.to_string(), expr, span),
            Written::Ceil { expr, field } | Written::Floor { expr, field }
                if *field == ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime) =>
            {
                self.call(if matches!(written, Written::Ceil { .. }) { "ceil" } else { "floor" }, [&**expr], span)
            }
            Written::Position { expr, r#in } => self.call("strpos", [&**r#in, expr], span),
            Written::Substring { expr, substring_from, substring_for, special: _, shorthand: _ } => {
                let name = if substring_from.is_some() { "substring" } else { "left" };
                self.call(name, [expr].into_iter().chain(substring_from).chain(substring_for).map(|it| &**it), span)
            }
            Written::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    Some(ast::TrimWhereField::Both) | None => "trim",
                };
                self.call(
                    name,
                    [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()),
                    span,
                )
            }
            Written::Exists { subquery, negated } => self.exists(subquery, !negated, span),
            Written::Subquery(query) => self.only_value(query, span),
            Written::Tuple(parts) => self.exprs(parts).map(Expr::bundle),
            Written::Array(list) => {
                let elements = self.exprs(&list.elem).and_then(|elements| self.mix(elements, false, span))?;
                self.op(Op::Bag, elements, span)
            }
            Written::Dictionary(entries) if entries.iter().map(|entry| &entry.key.value).all_unique() => {
                let fields =
                    entries.iter().map(|entry| Ok((entry.key.value.as_str().into(), self.expr(&entry.value)?)));
                Ok(record(fields.collect::<Result<Vec<_>>>()?))
            }
            Written::Collate { .. } => self.refuse(&[(true, "COLLATE")], span).map(|()| text("")),
            Written::AtTimeZone { .. } => Err(unsupported("`AT TIME ZONE`", span).hint("every timestamp is in UTC")),
            other => {
                Err(unsupported(format_args!("`{}`", other.to_string().chars().take(80).collect::<String>()), span))
            }
        }
    }

    fn binary(
        &mut self,
        whole: &'a Written,
        left: &'a Written,
        operator: &Binary,
        right: &'a Written,
        span: Span,
    ) -> Result<Expr> {
        let (name, negated) = match operator {
            Binary::And | Binary::Or => {
                let parts: Vec<_> = operands(whole, operator).into_iter().map(|part| self.truth(part)).try_collect()?;
                return self.op(if *operator == Binary::And { Op::And } else { Op::Or }, parts, span);
            }
            Binary::StringConcat => {
                // The start of a chain may be a key of `group by`.
                let parts = if self.level().grouping.is_some() { vec![left, right] } else { operands(whole, operator) };
                let parts: Vec<_> = parts.into_iter().map(|part| self.call("_text", [part], span)).try_collect()?;
                let flat = |part: &Expr| {
                    if let Kind::Call(Op::Concat, inner, _) = part.kind() { inner.clone() } else { vec![part.clone()] }
                };
                return self.op(Op::Concat, parts.iter().flat_map(flat), span);
            }
            _ if let Some(comparison) = comparison(operator) => {
                let (left, right) = if is_interval(left) || is_interval(right) {
                    (self.seconds(left)?, self.seconds(right)?)
                } else {
                    (self.expr(left)?, self.expr(right)?)
                };
                return self.compare(comparison, left, right, span);
            }
            Binary::Plus if is_interval(left) => {
                return self.expr(right).and_then(|start| self.moved(start, left, false, span));
            }
            Binary::Plus | Binary::Minus => {
                return self.expr(left).and_then(|start| self.moved(start, right, *operator == Binary::Minus, span));
            }
            Binary::PGLikeMatch | Binary::PGNotLikeMatch | Binary::PGILikeMatch | Binary::PGNotILikeMatch => {
                let test = self.like(
                    left,
                    right,
                    None,
                    matches!(operator, Binary::PGILikeMatch | Binary::PGNotILikeMatch),
                    span,
                )?;
                return self.negated_if(
                    matches!(operator, Binary::PGNotLikeMatch | Binary::PGNotILikeMatch),
                    test,
                    span,
                );
            }
            Binary::Multiply => ("*", false),
            Binary::Divide => ("/", false),
            Binary::DuckIntegerDivide => ("//", false),
            Binary::Modulo => ("mod", false),
            Binary::BitwiseXor | Binary::PGExp => ("power", false),
            Binary::PGStartsWith => ("starts_with", false),
            Binary::PGRegexMatch | Binary::PGRegexNotMatch => ("regexp_matches", *operator == Binary::PGRegexNotMatch),
            Binary::PGRegexIMatch | Binary::PGRegexNotIMatch => {
                ("_matches_in_any_case", *operator == Binary::PGRegexNotIMatch)
            }
            _ => return Err(unsupported(format_args!("the operator `{operator}`"), span)),
        };
        self.call(name, [left, right], span).and_then(|value| self.negated_if(negated, value, span))
    }

    /// Unlike in IQL, a backslash escapes only if `escape` says so.
    fn like(
        &mut self,
        subject: &'a Written,
        pattern: &'a Written,
        escape: Option<&'a Written>,
        any_case: bool,
        span: Span,
    ) -> Result<Expr> {
        let (subject, pattern, escape) =
            (self.expr(subject)?, self.expr(pattern)?, escape.map(|it| self.expr(it)).transpose()?);
        let escape = match escape.as_ref().map(Expr::as_constant) {
            None => None,
            Some(Some(Value::Text(escape))) if escape.chars().count() <= 1 => escape.chars().next(),
            _ => return Err(mistake("`escape` takes one character", span, "write it as a literal")),
        };
        let pattern = match (pattern.as_constant(), escape) {
            (_, Some('\\')) => pattern,
            (Some(Value::Text(written)), _) => {
                let (mut characters, mut escaped) = (written.chars(), String::new());
                while let Some(character) = characters.next() {
                    escaped.extend((Some(character) == escape || character == '\\').then_some('\\'));
                    escaped.push(if Some(character) == escape { characters.next().unwrap_or('\\') } else { character });
                }
                text(&escaped)
            }
            (_, None) => self.library("replace", vec![pattern, text("\\"), text("\\\\")], span)?,
            _ => {
                return Err(
                    unsupported("`ESCAPE` with a pattern that is not a literal", span).hint("escape with a backslash")
                );
            }
        };
        self.library(if any_case { "_ilike" } else { "_like" }, vec![subject, pattern], span)
    }

    fn case(
        &mut self,
        operand: Option<&'a Written>,
        cases: &'a [ast::CaseWhen],
        otherwise: Option<&'a Written>,
        span: Span,
    ) -> Result<Expr> {
        let operand = operand.map(|operand| self.expr(operand).map(|value| self.reused(value, span))).transpose()?;
        let (mut tests, mut results) = (Vec::new(), Vec::new());
        for ast::CaseWhen { condition, result } in cases {
            tests.push(match &operand {
                Some(operand) => {
                    self.expr(condition).and_then(|it| self.compare(Comparison::Equal, operand.clone(), it, span))?
                }
                None => self.truth(condition)?,
            });
            results.push(self.expr(result)?);
        }
        results.push(otherwise.map_or(Ok(Expr::null(Type::Null)), |otherwise| self.expr(otherwise))?);
        let mut results = self.mix(results, false, span)?;
        let last = results.pop().expect("there is an `else`");
        tests
            .into_iter()
            .zip(results)
            .try_rfold(last, |otherwise, (test, result)| self.op(Op::If, [test, result, otherwise], span))
    }
}
