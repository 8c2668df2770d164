//! Where the parts of a tree are written. `sqlparser` keeps the places of names and literals only, so the brackets and
//! keywords round them are found among the tokens.

use sqlparser::ast::{self, Expr, InTarget};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{self, Location, Token, TokenWithSpan};

use super::walk::{Node, search};
use crate::diagnostic::Span;

/// A token's place holds its byte in the script, rather than its line and column.
pub fn location(byte: usize) -> Location {
    Location::new(1, byte as u64 + 1)
}

pub fn byte(location: Location) -> usize {
    location.column.saturating_sub(1) as usize
}

struct Mark {
    span: Span,
    keyword: Keyword,
    /// The opening bracket that it stands in.
    within: usize,
    /// For an opening bracket the closing one, and else the token itself.
    end: usize,
}

pub struct Places {
    pub whole: Span,
    marks: Vec<Mark>,
    /// How deep its brackets nest, and where they do.
    pub deepest: (usize, Span),
}

impl Places {
    pub fn new(tokens: &[TokenWithSpan], whole: Span) -> Self {
        let (mut marks, mut open, mut deepest) = (Vec::<Mark>::new(), Vec::new(), (0, whole));
        for (index, TokenWithSpan { token, span }) in tokens.iter().enumerate() {
            let span = Span { start: byte(span.start), end: byte(span.end), ..whole };
            let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
            marks.push(Mark { span, keyword, within: open.last().copied().unwrap_or(0), end: index });
            match token {
                Token::LParen | Token::LBracket | Token::LBrace => open.push(index),
                Token::RParen | Token::RBracket | Token::RBrace if let Some(opener) = open.pop() => {
                    marks[opener].end = index
                }
                _ => {}
            }
            deepest = if open.len() > deepest.0 { (open.len(), span) } else { deepest };
        }
        Self { whole, marks, deepest }
    }

    pub fn count(&self) -> usize {
        self.marks.len()
    }

    /// The token at a byte, or else the last one.
    pub fn at(&self, byte: usize) -> Span {
        self.between(self.after(byte), self.after(byte))
    }

    pub fn of_start(&self, node: &impl ast::Visit) -> Span {
        let first = self.first_in(node);
        self.between(first, first)
    }

    pub fn of_expr(&self, expr: &Expr) -> Span {
        self.between(self.first(expr), self.last(expr))
    }

    /// The next keyword that starts this phrase.
    pub fn of_keyword(&self, phrase: &str, near: Span) -> Span {
        let is_it = |mark: &&Mark| phrase.split(' ').next() == Some(&format!("{:?}", mark.keyword));
        self.marks[self.after(near.start)..].iter().find(is_it).map_or(near, |mark| mark.span)
    }

    /// A construct of DuckDB's between two bytes that the parser does not know, and so may have failed at.
    pub fn unknown_to_parser(&self, start: usize, end: usize) -> Option<(&'static str, Span)> {
        use Keyword::{ASOF, CURRENT, EXCLUDE, GROUP, NO, PIVOT, SAMPLE, TIES, UNPIVOT, USING};
        (self.after(start)..self.marks.len().min(self.after(end) + 1)).find_map(|index| {
            let name = match self.marks[index].keyword {
                ASOF => "ASOF JOIN",
                USING if self.is(index + 1, &[SAMPLE]) => "USING SAMPLE",
                EXCLUDE if self.is(index + 1, &[CURRENT, GROUP, TIES, NO]) => "EXCLUDE in a frame",
                PIVOT => "PIVOT",
                UNPIVOT => "UNPIVOT",
                _ => return None,
            };
            Some((name, self.marks[index].span))
        })
    }

    fn after(&self, byte: usize) -> usize {
        self.marks.partition_point(|mark| mark.span.start < byte)
    }

    fn index(&self, span: tokenizer::Span) -> usize {
        self.after(byte(span.start))
    }

    fn mark(&self, index: usize) -> Option<&Mark> {
        self.marks.get(index).or(self.marks.last())
    }

    fn between(&self, first: usize, last: usize) -> Span {
        self.mark(first).zip(self.mark(last.max(first))).map_or(self.whole, |(first, last)| first.span.to(last.span))
    }

    fn first_in(&self, node: &impl ast::Visit) -> usize {
        let first = search(node, |node| match node {
            Node::Word(&ast::Ident { span, .. }) | Node::Token(span) if span != tokenizer::Span::empty() => Some(span),
            _ => None,
        });
        first.map_or(0, |span| self.index(span))
    }

    fn within(&self, index: usize) -> usize {
        self.mark(index).map_or(0, |mark| mark.within)
    }

    fn end(&self, index: usize) -> usize {
        self.mark(index).map_or(0, |mark| mark.end)
    }

    fn is(&self, index: usize, keywords: &[Keyword]) -> bool {
        self.marks.get(index).is_some_and(|mark| keywords.contains(&mark.keyword))
    }

    /// The bracket that the expression's last token closes.
    fn bracket(&self, expr: &Expr) -> Option<usize> {
        Some(self.within(match expr {
            Expr::Cast { kind: ast::CastKind::DoubleColon, .. } => return None,
            Expr::Nested(inner)
            | Expr::Cast { expr: inner, .. }
            | Expr::Extract { expr: inner, .. }
            | Expr::Ceil { expr: inner, .. }
            | Expr::Floor { expr: inner, .. }
            | Expr::Position { expr: inner, .. }
            | Expr::Substring { expr: inner, .. }
            | Expr::Overlay { expr: inner, .. }
            | Expr::Trim { expr: inner, .. } => self.first(inner),
            Expr::Tuple(items) | Expr::In { target: InTarget::List(items), .. } => self.first(items.first()?),
            Expr::Subquery(query)
            | Expr::Exists { subquery: query, .. }
            | Expr::In { target: InTarget::Subquery(query), .. } => self.first_in(query),
            _ => return None,
        }))
    }

    fn first(&self, mut expr: &Expr) -> usize {
        while let Expr::BinaryOp { left, .. }
        | Expr::AnyOp { left, .. }
        | Expr::AllOp { left, .. }
        | Expr::IsNull(left)
        | Expr::IsNotNull(left)
        | Expr::IsDistinctFrom(left, _)
        | Expr::IsNotDistinctFrom(left, _)
        | Expr::In { expr: left, .. }
        | Expr::Between { expr: left, .. }
        | Expr::Like { expr: left, .. }
        | Expr::ILike { expr: left, .. }
        | Expr::Cast { kind: ast::CastKind::DoubleColon, expr: left, .. } = expr
        {
            expr = left;
        }
        match (expr, self.bracket(expr)) {
            (Expr::Nested(_) | Expr::Tuple(_) | Expr::Subquery(_), Some(bracket)) => bracket,
            (Expr::Exists { negated: true, .. }, Some(bracket)) => bracket.saturating_sub(2),
            (_, Some(bracket)) => bracket.saturating_sub(1),
            (Expr::UnaryOp { expr: inner, .. } | Expr::Interval(ast::Interval { value: inner, .. }), _) => {
                self.first(inner).saturating_sub(1)
            }
            (Expr::TypedString(typed), _) => self.index(typed.value.span).saturating_sub(1),
            (Expr::Case { case_token, .. }, _) => self.index(case_token.0.span),
            _ => self.first_in(expr),
        }
    }

    fn last(&self, expr: &Expr) -> usize {
        use Keyword::{FALSE, FILTER, GROUP, IS, NOT, NULL, OVER, TRUE, UNKNOWN, WITHIN};
        if let Some(bracket) = self.bracket(expr) {
            return self.end(bracket);
        }
        match expr {
            Expr::BinaryOp { right, .. }
            | Expr::IsDistinctFrom(_, right)
            | Expr::IsNotDistinctFrom(_, right)
            | Expr::UnaryOp { expr: right, .. }
            | Expr::Between { high: right, .. }
            | Expr::Like { pattern: right, .. }
            | Expr::ILike { pattern: right, .. }
            | Expr::SimilarTo { pattern: right, .. }
            | Expr::AnyOp { right, .. }
            | Expr::AllOp { right, .. } => self.last(right),
            Expr::IsNull(left)
            | Expr::IsNotNull(left)
            | Expr::IsTrue(left)
            | Expr::IsNotTrue(left)
            | Expr::IsFalse(left)
            | Expr::IsNotFalse(left) => {
                let last = self.last(left);
                (last..last + 3).find(|at| !self.is(at + 1, &[IS, NOT, NULL, TRUE, FALSE, UNKNOWN])).unwrap_or(last + 3)
            }
            Expr::Cast { expr: left, .. } => {
                let name = self.last(left) + 2;
                if self.end(name + 1) > name + 1 { self.end(name + 1) } else { name }
            }
            Expr::Interval(interval) => self.last(&interval.value) + usize::from(interval.leading_field.is_some()),
            Expr::TypedString(typed) => self.index(typed.value.span),
            Expr::Case { end_token, .. } => self.index(end_token.0.span),
            Expr::CompoundIdentifier(words) => words.last().map_or(0, |word| self.index(word.span)),
            Expr::Function(function) if function.args != ast::FunctionArguments::None => {
                let mut last = self.end(self.first_in(&function.name) + 2 * function.name.0.len() - 1);
                while self.is(last + 1, &[FILTER, OVER, WITHIN]) {
                    last = self.end(last + 2 + usize::from(self.is(last + 2, &[GROUP])));
                }
                last
            }
            _ => self.first_in(expr),
        }
    }
}
