//! Evaluates the syntax tree as far as it can without data: functions are applied and names replaced.

use std::sync::Arc;

use itertools::Itertools;

use super::Lowering;
use super::meaning::{Meaning, Scope, misuse};
use super::query::{Clause, Subquery};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::siql::{Expr, Kind, Op};
use crate::syntax::tree::{self, Entry, ExprKind, Link, Operator, Pattern, Qualifier, Spot};
use crate::value::{Name, Type, Value};

/// How many expressions one statement's functions may expand to.
const MAX_WORK: usize = 1_000_000;
/// Past these, an expression is computed by a step of its own, which keeps every expression small.
const SHARED_SIZE: usize = 300;
const SHARED_HEIGHT: usize = 100;

impl Lowering {
    fn at(&self, spot: Spot, scope: &Scope) -> Span {
        if scope.context.in_library { self.call_site } else { scope.context.spans.at(spot) }
    }

    pub(super) fn inline(&mut self, expr: &tree::Expr, scope: &Scope) -> Result<Meaning> {
        let span = self.at(expr.spot, scope);
        // What stands outside every function is inlined once, however long it is.
        if scope.in_function {
            self.spend(span)?;
        }
        crate::stack::grow(|| self.inline_kind(&expr.kind, scope, span))
    }

    fn spend(&mut self, span: Span) -> Result<()> {
        self.work += 1;
        if self.work > MAX_WORK {
            let error = Diagnostic::new(
                Code::Limit,
                "this grows too large when its functions are applied",
                span,
                "while applying this",
            );
            return Err(
                error.hint("a statement's functions may expand to a million operations; keep large data outside them")
            );
        }
        Ok(())
    }

    fn inline_kind(&mut self, kind: &ExprKind, scope: &Scope, span: Span) -> Result<Meaning> {
        Ok(match kind {
            ExprKind::Literal(value) => {
                let literal = Expr::constant(value.clone());
                if let Value::Text(_) = value {
                    self.literals.insert(literal.identity(), (literal.clone(), span));
                }
                Meaning::Data(literal)
            }
            ExprKind::Name(name) => self.lookup(name, scope),
            ExprKind::Scheme(scheme) => self.lookup(&scheme.key(), scope),
            ExprKind::Sql(text) => match self.lookup(&text.sql_key(), scope) {
                Meaning::Embedded(query) => query(self, scope)?,
                rows => rows,
            },
            ExprKind::Wildcard | ExprKind::Broken => unreachable!("a statement with errors is not lowered"),
            ExprKind::Tuple(parts) => {
                Meaning::Compound(Type::tuple(parts.iter().map(|_| Type::Null)), self.inline_all(parts, scope)?.into())
            }
            ExprKind::Record(entries) => self.record(entries, scope, span)?,
            ExprKind::Bag(elements) => {
                let elements =
                    elements.iter().map(|element| self.inline_data(element, scope)).collect::<Result<_>>()?;
                Meaning::Bag(self.literal(elements, span)?)
            }
            ExprKind::Comprehension(head, qualifiers) => {
                let mut scope = scope.clone();
                let clauses = self.clauses(qualifiers, &mut scope)?;
                let head = self.inline_data(head, &scope)?;
                Meaning::Bag(self.comprehension(clauses, head, span))
            }
            ExprKind::Field(record, field) => self.inline(record, scope)?.field(&field.name, span)?,
            ExprKind::Apply(function, arguments) => {
                let function = self.inline(function, scope)?;
                self.inline_all(arguments, scope)?
                    .into_iter()
                    .try_fold(function, |function, argument| self.apply(&function, argument, span))?
            }
            ExprKind::Lambda(lambda) => Meaning::Closure(lambda.clone(), Arc::new(scope.clone()), 0),
            ExprKind::Let(binding, body) => {
                let (value, mut scope) = (self.inline(&binding.value, scope)?, scope.clone());
                self.bind(&binding.pattern, value, &mut scope, &mut Vec::new())?;
                self.inline(body, &scope)?
            }
            ExprKind::If(parts) => {
                let condition = self.condition(&parts[0], scope)?;
                let (yes, no) = (self.inline(&parts[1], scope)?, self.inline(&parts[2], scope)?);
                self.choose(condition, yes, no, span)?
            }
            ExprKind::Not(operand) | ExprKind::Negate(operand) => {
                let operand = self.inline(operand, scope)?;
                self.operate(if matches!(kind, ExprKind::Not(_)) { Op::Not } else { Op::Negate }, &[operand], span)?
            }
            ExprKind::Chain(first, links) => self.chain(first, links, scope)?,
        })
    }

    fn inline_all(&mut self, exprs: &[tree::Expr], scope: &Scope) -> Result<Vec<Meaning>> {
        exprs.iter().map(|expr| self.inline(expr, scope)).collect()
    }

    fn inline_data(&mut self, expr: &tree::Expr, scope: &Scope) -> Result<Expr> {
        let meaning = self.inline(expr, scope)?;
        self.data(&meaning, self.at(expr.spot, scope))
    }

    pub(super) fn condition(&mut self, expr: &tree::Expr, scope: &Scope) -> Result<Expr> {
        Ok(self.inline_data(expr, scope)?.cast(&Type::Bool, self.at(expr.spot, scope)))
    }

    fn lookup(&self, name: &Name, scope: &Scope) -> Meaning {
        scope.local(name).unwrap_or_else(|| &self.globals[scope.context.globals[name].0]).clone()
    }

    fn record(&mut self, entries: &[Entry], scope: &Scope, span: Span) -> Result<Meaning> {
        let mut written = Vec::new();
        for entry in entries {
            match entry {
                Entry::Field(field, value) => written.push((field.name.clone(), self.inline(value, scope)?)),
                Entry::Spread(record) => {
                    let record = self.inline(record, scope)?;
                    if !matches!(record.shape(), Type::Record(_)) {
                        return Err(misuse(
                            "`..` needs a record with known fields",
                            span,
                            "this one is always null, or from an empty bag",
                        ));
                    }
                    for (index, (name, _)) in record.shape().fields().iter().enumerate() {
                        written.push((name.clone(), record.part(Some(index), span)?));
                    }
                }
            }
        }
        // A field keeps its first place and takes its last value.
        let names = written.iter().map(|(name, _)| name.clone()).unique().collect_vec();
        let values: std::collections::HashMap<_, _> = written.into_iter().collect();
        let parts = names.iter().map(|name| values[name].clone()).collect();
        Ok(Meaning::Compound(Type::Record(names.into_iter().map(|name| (name, Type::Null)).collect()), parts))
    }

    pub(super) fn clauses(&mut self, qualifiers: &[Qualifier], scope: &mut Scope) -> Result<Vec<Clause>> {
        let mut clauses = Vec::new();
        for qualifier in qualifiers {
            let mut conditions = Vec::new();
            match qualifier {
                Qualifier::Generator(binding) => {
                    let bag = self.inline(&binding.value, scope)?;
                    let bag = self.bag(&bag, self.at(binding.value.spot, scope))?;
                    let element = self.element(bag);
                    clauses.push(Clause::Generator(element.clone(), bag));
                    self.bind(&binding.pattern, Meaning::Data(element), scope, &mut conditions)?;
                }
                Qualifier::Let(binding) => {
                    let value = self.inline(&binding.value, scope)?;
                    self.bind(&binding.pattern, value, scope, &mut conditions)?;
                }
                Qualifier::Condition(written, reason) => {
                    let (condition, span) = (self.condition(written, scope)?, self.at(written.spot, scope));
                    // A bare field has no span of its own for `trace missing` to point at.
                    let placed = |condition: Expr| match condition.kind() {
                        Kind::Part(..) | Kind::Constant(_) => {
                            Expr::new(Kind::Call(Op::Cast, vec![condition], span), Type::Bool)
                        }
                        _ => condition,
                    };
                    conditions = condition.conjuncts().into_iter().map(placed).collect();
                    if let Some(reason) = reason {
                        let reason = self.inline_data(reason, scope)?.cast(&Type::Text, span);
                        self.reasons.extend(conditions.iter().map(|condition| (condition.clone(), reason.clone())));
                    }
                }
            }
            clauses.extend(conditions.into_iter().map(Clause::Condition));
        }
        Ok(clauses)
    }

    /// Binds a pattern's variables, and adds a condition for each of its constants.
    pub(super) fn bind(
        &mut self,
        pattern: &Pattern,
        value: Meaning,
        scope: &mut Scope,
        conditions: &mut Vec<Expr>,
    ) -> Result<()> {
        match pattern {
            Pattern::Wildcard => {}
            Pattern::Bind(word) => {
                let value = match value {
                    Meaning::Data(large) if large.size() > SHARED_SIZE => {
                        Meaning::Data(self.queries.defer(Subquery::Shared(large), self.at(word.spot, scope)))
                    }
                    other => other,
                };
                scope.bind(word.name.clone(), value);
            }
            Pattern::Constant(constant) => {
                let span = self.at(constant.spot, scope);
                conditions
                    .push(Op::Same.call(vec![self.data(&value, span)?, self.inline_data(constant, scope)?], span)?);
            }
            Pattern::Tuple(parts, spot) => {
                for (index, part) in parts.iter().enumerate() {
                    self.bind(part, value.part(Some(index), self.at(*spot, scope))?, scope, conditions)?;
                }
            }
            Pattern::Record(fields) => {
                for (field, part) in fields {
                    self.bind(part, value.field(&field.name, self.at(field.spot, scope))?, scope, conditions)?;
                }
            }
        }
        Ok(())
    }

    pub fn apply(&mut self, function: &Meaning, argument: Meaning, span: Span) -> Result<Meaning> {
        self.spend(span)?;
        match function {
            Meaning::Closure(lambda, scope, given) => {
                let (outer_site, mut scope) = (std::mem::replace(&mut self.call_site, span), Scope::clone(scope));
                scope.in_function = true;
                self.bind(&lambda.parameters[*given], argument, &mut scope, &mut Vec::new())?;
                let result = match given + 1 {
                    given if given < lambda.parameters.len() => {
                        Ok(Meaning::Closure(lambda.clone(), Arc::new(scope), given))
                    }
                    _ => self.inline(&lambda.body, &scope),
                };
                self.call_site = outer_site;
                result
            }
            Meaning::Builtin(builtin, given) => {
                let arguments: Arc<[Meaning]> = given.iter().cloned().chain([argument]).collect();
                if arguments.len() < builtin.arity {
                    Ok(Meaning::Builtin(*builtin, arguments))
                } else {
                    self.call(*builtin, &arguments, span)
                }
            }
            Meaning::Choice(condition, functions) => {
                let mut branch =
                    |function| crate::stack::grow(|| self.apply(&self.meaning(function), argument.clone(), span));
                let (yes, no) = (branch(functions[0])?, branch(functions[1])?);
                self.choose(condition.clone(), yes, no, span)
            }
            _ => Err(misuse("this is not a function", span, "null cannot be applied to an argument")),
        }
    }

    fn choose(&mut self, condition: Expr, yes: Meaning, no: Meaning, span: Span) -> Result<Meaning> {
        match (condition.as_constant(), &yes, &no) {
            (Some(known), ..) if yes.is_function() || yes.is_bag() => {
                Ok(if *known == Value::Bool(true) { yes } else { no })
            }
            _ if yes.is_function() => Ok(Meaning::Choice(condition, [yes, no].map(|function| self.define(function)))),
            (_, Meaning::Bag(yes), Meaning::Bag(no)) => {
                let branches = [(condition.clone(), *yes), (condition.is_true().negated(), *no)].map(|(guard, bag)| {
                    let element = self.element(bag);
                    self.comprehension(
                        vec![Clause::Condition(guard), Clause::Generator(element.clone(), bag)],
                        element,
                        span,
                    )
                });
                let union = self.union(&branches, span)?;
                self.choices.insert(union, [Meaning::Data(condition), Meaning::Bag(*yes), Meaning::Bag(*no)]);
                Ok(Meaning::Bag(union))
            }
            _ => self.operate(Op::If, &[Meaning::Data(condition), yes, no], span),
        }
    }

    pub fn operate(&mut self, op: Op, operands: &[Meaning], span: Span) -> Result<Meaning> {
        let operands = operands.iter().map(|operand| self.data(operand, span)).collect::<Result<_>>()?;
        let call = op.call(operands, span)?;
        Ok(Meaning::Data(if call.height() > SHARED_HEIGHT {
            self.queries.defer(Subquery::Shared(call), span)
        } else {
            call
        }))
    }

    fn chain(&mut self, first: &tree::Expr, links: &[Link], scope: &Scope) -> Result<Meaning> {
        let associative = |a: &Link, b: &Link| {
            a.operator == b.operator
                && matches!(a.operator, Operator::Or | Operator::And | Operator::Coalesce | Operator::Append)
        };
        let mut left = self.inline(first, scope)?;
        for run in links.chunk_by(associative) {
            let span = self.at(run[run.len() - 1].spot, scope);
            let operands: Vec<_> =
                [Ok(left)].into_iter().chain(run.iter().map(|link| self.inline(&link.operand, scope))).try_collect()?;
            left = self.infix(run[0].operator, &operands, span)?;
        }
        Ok(left)
    }

    fn infix(&mut self, operator: Operator, operands: &[Meaning], span: Span) -> Result<Meaning> {
        let op = match operator {
            Operator::Pipe => return self.apply(&operands[1], operands[0].clone(), span),
            Operator::Append if !operands.iter().any(Meaning::is_bag) => Op::Concat,
            Operator::Append | Operator::Monus => {
                let bags: Vec<_> = operands.iter().map(|operand| self.bag(operand, span)).try_collect()?;
                return if operator == Operator::Append { self.union(&bags, span) } else { self.monus(&bags, span) }
                    .map(Meaning::Bag);
            }
            Operator::Or => Op::Or,
            Operator::And => Op::And,
            Operator::Compare(comparison) => Op::Compare(comparison),
            Operator::Coalesce => Op::Coalesce,
            Operator::Add => Op::Add,
            Operator::Subtract => Op::Subtract,
            Operator::Multiply => Op::Multiply,
            Operator::Divide => Op::Divide,
        };
        self.operate(op, operands, span)
    }
}
