//! The grammar's actions. None fails: each records a diagnostic and goes on, so recovery always works.

use std::mem::take;
use std::sync::Arc;

use super::complaint::{self, ParseError};
use super::outline::Phrase;
use super::token::{Spanned, Token};
use super::tree::*;
use super::{MAX_BLOCKS, MAX_NESTING, literal};
use crate::diagnostic::{Code, Diagnostic, FileId, MAX_ERRORS, Span};
use crate::value::{Name, Value, unquoted};

pub struct Builder<'a> {
    file: FileId,
    text: &'a str,
    tokens: &'a [Spanned],
    /// The spans of the statement being built.
    spans: Vec<Span>,
    too_deep: bool,
    pub diagnostics: Vec<Diagnostic>,
    pub phrases: Vec<(usize, Phrase, usize)>,
}

impl<'a> Builder<'a> {
    pub fn new(file: FileId, text: &'a str, tokens: &'a [Spanned]) -> Self {
        Self { file, text, tokens, spans: Vec::new(), too_deep: false, diagnostics: Vec::new(), phrases: Vec::new() }
    }

    fn span(&self, start: usize, end: usize) -> Span {
        Span { file: self.file, start, end }
    }

    pub fn spot(&mut self, start: usize, end: usize) -> Spot {
        self.spans.push(self.span(start, end));
        Spot(self.spans.len() as u32 - 1)
    }

    fn at(&self, spot: Spot) -> Span {
        self.spans[spot.0 as usize]
    }

    pub(super) fn report(&mut self, spot: Spot, title: &str, label: &str, hint: &str) {
        self.diagnostics.push(Diagnostic::new(Code::Syntax, title, self.at(spot), label).hint(hint));
    }

    pub fn statement(&mut self, start: usize, end: usize, statement: Statement) -> Located {
        self.too_deep = false;
        Located {
            statement: Arc::new(statement),
            span: self.span(start, end),
            spans: Spans(take(&mut self.spans).into()),
        }
    }

    /// The tokens of the statement that holds the byte `at`, with its `End`.
    fn statement_around(&self, at: usize) -> &'a [Spanned] {
        let index = self.tokens.partition_point(|(start, _, _)| *start < at).min(self.tokens.len() - 1);
        let is_end = |(_, token, _): &Spanned| *token == Token::End;
        let first = self.tokens[..index].iter().rposition(is_end).map_or(0, |end| end + 1);
        let length = self.tokens[index..].iter().position(is_end).unwrap_or(0);
        &self.tokens[first..=index + length]
    }

    pub fn broken(&mut self, error: ParseError) -> ExprKind {
        if self.diagnostics.len() <= MAX_ERRORS {
            let statement = self.statement_around(complaint::position(&error));
            self.diagnostics.push(complaint::explain(self.file, self.text, statement, &error));
        }
        ExprKind::Broken
    }

    /// The statement that ends at `end`, and where it starts.
    pub fn broken_statement(&mut self, error: ParseError, end: usize) -> (usize, Statement) {
        self.broken(error);
        let tokens = self.statement_around(end);
        (tokens[0].0, self.defining_nothing(tokens))
    }

    /// Stands in for the faulty statement that holds this spot.
    pub(super) fn broken_around(&self, spot: Spot) -> Statement {
        self.defining_nothing(self.statement_around(self.at(spot).start))
    }

    /// A broken statement, with the names that it was probably meant to define.
    fn defining_nothing(&self, tokens: &[Spanned]) -> Statement {
        let defining = |(start, token, end): Spanned| {
            matches!(
                token,
                Token::Let
                    | Token::OpenScheme
                    | Token::Param
                    | Token::Pathway
                    | Token::Activity
                    | Token::Target
                    | Token::System
                    | Token::Route
            ) || &self.text[start..end] == "source"
        };
        let named = tokens.windows(2).filter(|pair| defining(pair[0]) && pair[1].1 == Token::Name);
        let pattern = match tokens {
            [(_, Token::Let, _), (_, Token::OpenRound | Token::OpenCurly, _), rest @ ..] => rest,
            _ => &[],
        };
        let bound = pattern
            .iter()
            .take_while(|(_, token, _)| *token != Token::Equal)
            .filter(|(_, token, _)| *token == Token::Name);
        Statement::Broken(
            named.map(|pair| &pair[1]).chain(bound).map(|(start, _, end)| self.name(*start, *end)).collect(),
        )
    }

    pub fn name(&self, start: usize, end: usize) -> Name {
        unquoted(&self.text[start..end])
    }

    pub fn word(&mut self, start: usize, end: usize) -> Word {
        Word { name: self.name(start, end), spot: self.spot(start, end) }
    }

    pub fn scheme(&mut self, start: usize, end: usize, labels: Vec<Label>, ask: Ask) -> ExprKind {
        ExprKind::Scheme(Scheme { labels, ask, spot: self.spot(start, end) })
    }

    /// Counts a level of blocks or of schemes in schemes, and says whether there are too many.
    pub fn is_too_deep(&mut self, start: usize, end: usize, height: usize) -> bool {
        if height > MAX_BLOCKS && !std::mem::replace(&mut self.too_deep, true) {
            let error = Diagnostic::new(
                Code::Limit,
                format!("this nests more than {MAX_BLOCKS} levels deep"),
                self.span(start, end),
                "too deep",
            );
            self.diagnostics.push(error.hint("give its inner parts names of their own"));
        }
        height > MAX_BLOCKS
    }

    pub fn expr(&mut self, start: usize, end: usize, kind: ExprKind) -> Expr {
        let spot = self.spot(start, end);
        self.phrases.extend(Phrase::of(&kind).map(|phrase| (start, phrase, end)));
        let height = 1 + kind.children().iter().map(|child| child.height).max().unwrap_or(0);
        if height <= MAX_NESTING {
            return Expr { kind, spot, height };
        }
        if !std::mem::replace(&mut self.too_deep, true) {
            self.diagnostics.push(complaint::too_deep(self.at(spot)));
        }
        Expr { kind: ExprKind::Broken, spot, height: 1 }
    }

    pub fn number(&mut self, start: usize, end: usize) -> ExprKind {
        let value = literal::number(&self.text[start..end], self.span(start, end));
        self.literal(value)
    }

    pub fn text(&mut self, start: usize, end: usize) -> ExprKind {
        let value = literal::text(&self.text[start..end], self.span(start, end));
        self.literal(value)
    }

    fn literal(&mut self, value: Result<Value, Diagnostic>) -> ExprKind {
        value.map(ExprKind::Literal).unwrap_or_else(|error| {
            self.diagnostics.push(error);
            ExprKind::Broken
        })
    }

    /// A minus sign before a number is part of it, which patterns and the lowest int need.
    pub fn negate(&mut self, start: usize, end: usize, operand: Expr) -> Expr {
        self.phrases.push((start, Phrase::Negation, end));
        let span = self.at(operand.spot);
        let digits = &self.text[span.start..span.end];
        let is_number = matches!(operand.kind, ExprKind::Literal(_) | ExprKind::Broken);
        let negative = is_number.then(|| literal::number(&format!("-{digits}"), span).ok()).flatten();
        if negative.is_some() {
            self.diagnostics.pop_if(|error| error.place() == span);
        }
        self.expr(start, end, negative.map_or_else(|| ExprKind::Negate(Box::new(operand)), ExprKind::Literal))
    }

    pub fn parenthesised(&mut self, start: usize, end: usize, parts: Vec<Expr>) -> Expr {
        match <[Expr; 1]>::try_from(parts) {
            Ok([inner]) => Expr { spot: self.spot(start, end), ..inner },
            Err(parts) => self.expr(start, end, ExprKind::Tuple(parts)),
        }
    }

    pub fn punned(&mut self, field: Word) -> Entry {
        let value = Expr { kind: ExprKind::Name(field.name.clone()), spot: field.spot, height: 1 };
        Entry::Field(field, value)
    }

    pub fn chain(&mut self, leading: Vec<(Expr, Operator)>, last: Expr) -> Expr {
        let (start, end) = (self.at(leading[0].0.spot).start, self.at(last.spot).end);
        let (mut operands, operators): (Vec<_>, Vec<_>) = leading.into_iter().unzip();
        operands.push(last);
        let first = operands.remove(0);
        let link = |(operator, operand): (Operator, Expr)| Link {
            operator,
            spot: self.spot(start, self.at(operand.spot).end),
            operand,
        };
        let links: Vec<Link> = operators.into_iter().zip(operands).map(link).collect();
        if let [Link { operator: Operator::Compare(_), .. }, second, ..] = &links[..] {
            self.report(second.spot, "comparisons do not chain", "more than one comparison", "write `a < b and b < c`");
            return self.expr(start, end, ExprKind::Broken);
        }
        self.expr(start, end, ExprKind::Chain(Box::new(first), links))
    }

    pub fn lambda(&mut self, start: usize, end: usize, parameters: Vec<Expr>, body: Expr) -> Expr {
        // Each parameter is one more level of function.
        if parameters.len() > MAX_NESTING.into() {
            self.diagnostics.push(complaint::too_deep(self.span(start, end)));
            return self.expr(start, end, ExprKind::Broken);
        }
        let parameters = parameters.into_iter().map(|parameter| self.pattern(parameter)).collect();
        self.expr(start, end, ExprKind::Lambda(Arc::new(Lambda { parameters, body })))
    }

    /// Each generator and `let` is one more level of scope.
    pub fn comprehension(&mut self, start: usize, end: usize, head: Expr, qualifiers: Vec<Qualifier>) -> ExprKind {
        let levels = qualifiers.iter().filter(|qualifier| !matches!(qualifier, Qualifier::Condition(..))).count();
        if levels > MAX_NESTING.into() {
            self.diagnostics.push(complaint::too_deep(self.span(start, end)));
            return ExprKind::Broken;
        }
        ExprKind::Comprehension(Box::new(head), qualifiers)
    }

    /// `let f x y = e` is `let f = \x y -> e`.
    pub fn binding(&mut self, head: Expr, value: Expr) -> Binding {
        match head.kind {
            ExprKind::Apply(function, parameters) if matches!(function.kind, ExprKind::Name(_)) => {
                let value = self.lambda(self.at(head.spot).start, self.at(value.spot).end, parameters, value);
                // This function is not written as one.
                self.phrases.pop();
                Binding { pattern: self.pattern(*function), value }
            }
            _ => Binding { pattern: self.pattern(head), value },
        }
    }

    pub fn pattern(&mut self, expr: Expr) -> Pattern {
        if is_constant(&expr) {
            return Pattern::Constant(expr);
        }
        match expr.kind {
            ExprKind::Wildcard | ExprKind::Broken => Pattern::Wildcard,
            ExprKind::Name(name) => Pattern::Bind(Word { name, spot: expr.spot }),
            ExprKind::Tuple(parts) => {
                Pattern::Tuple(parts.into_iter().map(|part| self.pattern(part)).collect(), expr.spot)
            }
            ExprKind::Record(entries) => {
                Pattern::Record(entries.into_iter().filter_map(|entry| self.field_pattern(entry)).collect())
            }
            _ => {
                let hint = "a pattern is a name, `_`, a literal, or a tuple or record of patterns; compare anything else in a condition";
                self.report(expr.spot, "this is not a pattern", "a pattern is expected here", hint);
                Pattern::Wildcard
            }
        }
    }

    fn field_pattern(&mut self, entry: Entry) -> Option<(Word, Pattern)> {
        match entry {
            Entry::Field(field, value) => Some((field, self.pattern(value))),
            Entry::Spread(rest) => {
                self.report(
                    rest.spot,
                    "a pattern takes no `..`",
                    "remove this",
                    "a record pattern names only the fields that it needs",
                );
                None
            }
        }
    }
}

/// Whether a pattern matches this expression whole, as it does a value pasted from the output.
fn is_constant(expr: &Expr) -> bool {
    fn is_data(expr: &Expr) -> bool {
        let compound = matches!(expr.kind, ExprKind::Tuple(_) | ExprKind::Record(_));
        is_constant(expr) || (compound && expr.kind.children().into_iter().all(is_data))
    }
    match &expr.kind {
        ExprKind::Literal(_) => true,
        ExprKind::Bag(elements) => elements.iter().all(is_data),
        ExprKind::Apply(function, arguments) => {
            matches!(&function.kind, ExprKind::Name(name) if matches!(&**name, "date" | "timestamp"))
                && matches!(&arguments[..], [Expr { kind: ExprKind::Literal(_), .. }])
        }
        _ => false,
    }
}
