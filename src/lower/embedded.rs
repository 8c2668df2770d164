//! The local names round a SQL text. Its columns follow from their exact types, and the checker needs those columns.

use std::sync::Arc;

use super::meaning::{Meaning, Scope};
use super::{Context, Lowering};
use crate::diagnostic::Result;
use crate::siql;
use crate::syntax::tree::{self, Expr, ExprKind, Operand, SourceRows, Spot, Statement};
use crate::value::Type;

fn holds(expr: &Expr, sql: Spot) -> bool {
    matches!(&expr.kind, ExprKind::Sql(text) if text.spot == sql)
        || crate::stack::grow(|| expr.kind.children().into_iter().any(|child| holds(child, sql)))
}

impl Lowering {
    /// The scope of the SQL at a spot of the statement. A function's parameters are null in it.
    pub fn scope_at(&mut self, statement: &Statement, sql: Spot, context: &Arc<Context>) -> Result<Scope> {
        let mut scope = Scope::new(context);
        let outermost = match statement {
            Statement::Explain(inner) => return self.scope_at(inner, sql, context),
            Statement::Let(binding) | Statement::Param(binding) => vec![&binding.value],
            Statement::Show(query)
            | Statement::Step(tree::Step { operand: Operand::Query(query), .. })
            | Statement::Assert(tree::Assert { condition: query, .. })
            | Statement::Source(tree::Source { rows: SourceRows::Inline(query), .. })
            | Statement::Export(tree::Export { query, .. })
            | Statement::Target(tree::Target { query, .. }) => vec![query],
            Statement::Trace(trace) | Statement::LetTrace(_, trace) => {
                if trace.condition.as_ref().is_some_and(|condition| holds(condition, sql)) {
                    let meaning = self.evaluate(&trace.query, context)?;
                    let rows = self.rows(&meaning, context.spans.at(sql))?;
                    let row = Meaning::Data(self.element(rows));
                    self.bind(&trace.pattern, row, &mut scope, &mut Vec::new())?;
                }
                [&trace.query].into_iter().chain(&trace.condition).collect()
            }
            Statement::Activity(tree::Activity { name, inputs, parameters, body, rejects }) => {
                let named = || inputs.iter().chain(parameters);
                if !named().any(|(_, value)| holds(value, sql)) {
                    for (name, value) in named() {
                        scope.bind(name.name.clone(), self.evaluate(value, context)?);
                    }
                    if !holds(body, sql) {
                        let output = self.inline(body, &scope)?;
                        scope.bind(name.name.clone(), output);
                    }
                }
                named().map(|(_, value)| value).chain([body]).chain(rejects).collect()
            }
            _ => Vec::new(),
        };
        let mut inner = outermost;
        while let Some(expr) = inner.into_iter().find(|expr| holds(expr, sql)) {
            match &expr.kind {
                ExprKind::Lambda(lambda) => {
                    let names = lambda.parameters.iter().flat_map(tree::Pattern::variables);
                    names.for_each(|word| scope.bind(word.name.clone(), Meaning::Data(siql::Expr::null(Type::Null))));
                }
                ExprKind::Let(binding, body) if holds(body, sql) => {
                    let value = self.inline(&binding.value, &scope)?;
                    self.bind(&binding.pattern, value, &mut scope, &mut Vec::new())?;
                }
                ExprKind::Comprehension(_, qualifiers) => {
                    let before = qualifiers.iter().take_while(|it| !it.exprs().any(|expr| holds(expr, sql))).count();
                    self.clauses(&qualifiers[..before], &mut scope)?;
                }
                _ => {}
            }
            inner = expr.kind.children();
        }
        Ok(scope)
    }
}
