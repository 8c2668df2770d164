//! The grammar's actions for statements that are parsed as expressions, or that hold other statements.

use std::sync::Arc;

use super::build::Builder;
use super::outline::Phrase;
use super::tree::*;
use crate::value::Value;

/// The one argument of `f(a, b)` as a list, with the name `f`.
fn call(expr: &Expr) -> Option<(&str, &[Expr])> {
    let ExprKind::Apply(function, arguments) = &expr.kind else { return None };
    let (ExprKind::Name(name), [argument]) = (&function.kind, &arguments[..]) else { return None };
    Some((name, if let ExprKind::Tuple(parts) = &argument.kind { parts } else { arguments }))
}

fn into_last_argument(expr: Expr) -> Option<Expr> {
    let ExprKind::Apply(_, mut arguments) = expr.kind else { return None };
    if let ExprKind::Tuple(mut parts) = arguments.pop()?.kind { parts.pop() } else { None }
}

/// What a step or a rename names: a scheme, or a bare, quoted or spliced name.
fn as_scheme(expr: &Expr) -> Option<Scheme> {
    match &expr.kind {
        ExprKind::Scheme(scheme @ Scheme { ask: Ask::Rows | Ask::Name, .. }) => {
            Some(Scheme { ask: Ask::Rows, ..scheme.clone() })
        }
        ExprKind::Name(name) | ExprKind::Literal(Value::Text(name)) => {
            Some(Scheme { labels: vec![Label::Name(name.clone())], ask: Ask::Rows, spot: expr.spot })
        }
        _ => None,
    }
}

/// The verb and kind in a name like `addRel`.
fn step_name(name: &str) -> Option<(Verb, &str)> {
    let (verb, kind) = Verb::ALL.into_iter().find_map(|verb| Some((verb, name.strip_prefix(verb.name())?)))?;
    kind.starts_with(char::is_uppercase).then_some((verb, kind))
}

impl Builder<'_> {
    pub fn inner(&mut self, start: usize, end: usize, statement: Statement) -> Inner {
        let height = 1 + statement.blocks().flatten().map(|inner| inner.height).max().unwrap_or(0);
        let (statement, height) =
            if self.is_too_deep(start, end, height) { (Statement::Broken(Vec::new()), 1) } else { (statement, height) };
        Inner { statement: Arc::new(statement), spot: self.spot(start, end), height }
    }

    /// An expression that is checked by itself, when its statement is carried out.
    pub fn alone(&self, expr: Expr) -> Inner {
        Inner { spot: expr.spot, statement: Arc::new(Statement::Show(expr)), height: 1 }
    }

    pub fn nested(&mut self, start: usize, end: usize, labels: Vec<Label>) -> Label {
        let nested = Label::Nested(labels);
        if self.is_too_deep(start, end, nested.height()) { Label::Nested(Vec::new()) } else { nested }
    }

    /// A step looks like a call, `addRel(<<r>>, q)`, so it is told apart here.
    pub fn step_or_show(&mut self, expr: Expr) -> Statement {
        let Some((name, arguments)) = call(&expr) else { return Statement::Show(expr) };
        if matches!(arguments, [Expr { kind: ExprKind::Broken, .. }]) && step_name(name).is_some() {
            return self.broken_around(expr.spot);
        }
        let has_scheme = matches!(arguments.first(), Some(Expr { kind: ExprKind::Scheme(_), .. }));
        let is_step =
            |(_, kind): &(Verb, &str)| has_scheme || matches!(*kind, "Rel" | "Att" | "Node" | "Edge" | "Constraint");
        let Some((verb, kind)) = step_name(name).filter(is_step) else { return Statement::Show(expr) };
        let (kind, spot) = (Word { name: kind.into(), spot: expr.kind.children()[0].spot }, expr.spot);
        let scheme = arguments.first().filter(|_| has_scheme || &*kind.name == "Constraint").and_then(as_scheme);
        let operand = match (verb, arguments) {
            (Verb::Rename, [_, new]) => as_scheme(new).map(Operand::NewName),
            (Verb::Rename, _) => None,
            (_, [_]) => Some(Operand::None),
            (_, [_, _]) => into_last_argument(expr).map(Operand::Query),
            _ => None,
        };
        let (Some(scheme), Some(operand)) = (scheme, operand) else {
            let example = "write `addAtt(<<person, pay>>, query)` or `renameAtt(<<person, pay>>, salary)`";
            self.report(
                spot,
                "a step takes a scheme, and then a query or a new name",
                "this has other arguments",
                example,
            );
            return self.broken_around(spot);
        };
        Statement::Step(Step { verb, kind, scheme, operand })
    }

    /// Reports the statements that a block of this sort may not hold.
    fn block(&mut self, statements: Vec<Inner>, allowed: fn(&Statement) -> bool, holds: &str) -> Vec<Inner> {
        for inner in statements
            .iter()
            .filter(|inner| !allowed(&inner.statement) && !matches!(*inner.statement, Statement::Broken(_)))
        {
            self.report(inner.spot, "this statement cannot stand here", "not in this block", holds);
        }
        statements
    }

    pub fn steps(&mut self, statements: Vec<Inner>) -> Vec<Inner> {
        use Statement::*;
        let allowed = |statement: &Statement| matches!(statement, Step(_) | Apply(_) | For(..) | If(..) | Assert(_));
        self.block(
            statements,
            allowed,
            "a pathway holds steps, `apply`, `for`, `if` and `assert`; inside a query, write `let ... in`",
        )
    }

    /// `node`, `edge(<<$a>>, _)` or `constraint(<<$a>>, <<$b>>)`.
    pub fn construct(&mut self, name: Word, labels: Vec<Word>, shape: Expr, rules: Vec<Inner>) -> Statement {
        let rules = self.block(
            rules,
            |rule| matches!(rule, Statement::Assert(_)),
            "a construct's block holds its rules, each an `assert`",
        );
        let place = |label: &Label| labels.iter().position(|word| *label == Label::Splice(word.name.clone()));
        let end = |end: &Expr| match &end.kind {
            ExprKind::Wildcard => Some(None),
            ExprKind::Scheme(scheme) => scheme.labels.iter().map(place).collect::<Option<_>>().map(Some),
            _ => None,
        };
        let parsed = match (&shape.kind, call(&shape)) {
            (ExprKind::Name(word), _) if &**word == "node" => Some((true, Vec::new())),
            (_, Some((word @ ("edge" | "constraint"), ends))) if word != "edge" || ends.len() > 1 => {
                ends.iter().map(end).collect::<Option<_>>().map(|ends| (word == "edge", ends))
            }
            _ => None,
        };
        let Some((has_rows, ends)) = parsed else {
            let hint = "write `node`, `edge(<<$a>>, <<$b>>)` or `constraint(<<$a>>, <<$b>>)` over the construct's labels; an edge's end may be `_`, for plain values";
            self.report(shape.spot, "this is not a part of the hypergraph model", "here", hint);
            return Statement::Broken(Vec::new());
        };
        Statement::Construct(Arc::new(Construct { name, labels, has_rows, ends, rules }))
    }

    pub fn assert(&self, condition: Expr, message: Option<Expr>) -> Statement {
        let message =
            if let Some(Expr { kind: ExprKind::Literal(Value::Text(text)), .. }) = message { Some(text) } else { None };
        Statement::Assert(Assert { condition, message })
    }

    pub fn let_trace(&mut self, head: Expr, trace: Trace) -> Statement {
        let ExprKind::Name(name) = head.kind else {
            self.report(
                head.spot,
                "a trace is given one name",
                "not a name",
                "write `let bad = trace origin ...;`, and then `bad.orders`",
            );
            return self.broken_around(head.spot);
        };
        Statement::LetTrace(Word { name, spot: head.spot }, trace)
    }

    pub fn trace(&mut self, modes: Vec<Word>, pattern: Pattern, query: Expr, clauses: Vec<(Clause, Spot)>) -> Trace {
        let mut trace =
            Trace { modes, pattern, query, condition: None, cell: Vec::new(), stops: Vec::new(), route: false };
        for (clause, spot) in clauses {
            let repeated = match clause {
                Clause::Where(condition) => trace.condition.replace(condition).is_some(),
                Clause::On(cell) => !std::mem::replace(&mut trace.cell, cell).is_empty(),
                Clause::At(stops) => !std::mem::replace(&mut trace.stops, stops).is_empty(),
                Clause::With(option) => {
                    if &*option.name != "route" {
                        self.report(
                            option.spot,
                            "a trace has no such option",
                            "unknown",
                            "`with route` shows the views that the trace passes",
                        );
                    }
                    std::mem::replace(&mut trace.route, true)
                }
            };
            if repeated {
                self.report(
                    spot,
                    "a trace takes each clause once",
                    "a second one",
                    "join conditions with `and`, and views with commas",
                );
            }
        }
        trace
    }

    /// `attributes <<r>>` and its like ask about the schema, and do not read the construct.
    pub fn application(&mut self, start: usize, end: usize, function: Expr, arguments: Vec<Expr>) -> Expr {
        self.phrases.push((start, Phrase::Application, end));
        if let (ExprKind::Name(name), [Expr { kind: ExprKind::Literal(Value::Text(text)), spot, .. }]) =
            (&function.kind, &arguments[..])
            && &**name == "sql"
        {
            return self.expr(start, end, ExprKind::Sql(Word { name: text.clone(), spot: *spot }));
        }
        let ask = if let ExprKind::Name(name) = &function.kind {
            Ask::NAMED.into_iter().find(|ask| ask.word() == &**name)
        } else {
            None
        };
        let subject = match (ask, &arguments[..]) {
            (Some(Ask::Constructs), [kind @ Expr { kind: ExprKind::Literal(_), .. }]) => as_scheme(kind),
            (Some(Ask::Rejects | Ask::Reasons), [name @ Expr { kind: ExprKind::Name(_), .. }]) => as_scheme(name),
            (Some(_), [Expr { kind: ExprKind::Scheme(scheme), .. }]) => Some(scheme.clone()),
            _ => None,
        };
        let kind = subject.zip(ask).map(|(subject, ask)| ExprKind::Scheme(Scheme { ask, ..subject }));
        self.expr(start, end, kind.unwrap_or_else(|| ExprKind::Apply(Box::new(function), arguments)))
    }
}

/// A clause of a trace, before the clauses are gathered.
pub enum Clause {
    Where(Expr),
    On(Vec<Word>),
    At(Vec<Expr>),
    With(Word),
}
