//! What stands in brackets: lists, comprehensions, and the arguments of steps.

use itertools::Itertools;
use pretty::DocAllocator;

use super::nodes::{self, Kind, Node};
use super::pen::{Break, Doc, Pen};
use super::words::{Space, is_separator};
use crate::syntax::Token;
use crate::syntax::outline::Phrase;

const SHORT_WORD: usize = 24;

/// The items of a list, each with the separator after it.
fn items(nodes: &[Node]) -> Vec<&[Node]> {
    nodes.split_inclusive(|node| node.is(Token::Comma) || node.is(Token::Semicolon)).collect()
}

impl<'a> Pen<'a> {
    pub fn brackets(self, brackets: &Node) -> Doc<'a> {
        let (open, close, inside) = (self.word(brackets.first), self.word(brackets.last), &brackets.children[..]);
        let tight = |doc| {
            let first_gap = inside.first().map(|first| self.gap(first.first, Break::Never));
            open.clone() + first_gap + doc + self.gap(brackets.last, Break::Never) + close.clone()
        };
        if brackets.hinge.is_none() {
            return tight(self.unbroken(inside));
        }
        if nodes::is_wrapper(self.words, brackets) {
            return tight(self.clauses(inside));
        }
        let items = items(inside);
        let lines = match (inside.iter().position(|node| node.is(Token::Bar)), &items[..]) {
            (Some(bar), _) => self.comprehension(&inside[..bar], &inside[bar], &inside[bar + 1..]),
            (_, [scheme, query]) if self.is_step(brackets) => {
                return tight(self.row(scheme) + self.attach(query, self.on_own_lines(query)));
            }
            (_, [only]) if brackets.kind == Kind::Brackets(Token::OpenRound) => {
                let doc = if only.len() == 1 { self.on_own_lines(only) } else { self.clauses(only) };
                self.gap(only[0].first, Break::Maybe) + doc
            }
            _ => self.list(&items),
        };
        (open + self.indent(lines + self.gap(brackets.last, Break::Maybe)) + close).group()
    }

    fn is_step(self, brackets: &Node) -> bool {
        brackets.kind == Kind::Brackets(Token::OpenRound)
            && self.words[brackets.first].space == Space::None
            && brackets.children[0].kind == Kind::Brackets(Token::OpenScheme)
            && !self.words[brackets.first + 1].starts_line()
            && !self.words[brackets.last].starts_line()
    }

    /// All the words of the nodes, on one line.
    fn unbroken(self, nodes: &[Node]) -> Doc<'a> {
        let Some((first, last)) = nodes.first().zip(nodes.last()) else { return self.arena.nil() };
        let rest = (first.first + 1..=last.last).map(|index| self.gap(index, Break::Never) + self.word(index));
        self.word(first.first) + self.arena.concat(rest)
    }

    /// A line for each item, unless all are short words, which fill their lines.
    fn list(self, items: &[&[Node]]) -> Doc<'a> {
        let is_word = |node: &Node| matches!(node.kind, Kind::Word(_) | Kind::Phrase(Phrase::Negation));
        let is_short = |item: &[Node]| item.len() <= 2 && nodes::width(self.words, item) <= SHORT_WORD;
        let fills = items.iter().all(|item| is_short(item) && item.iter().all(is_word));
        let lines = items.iter().enumerate().map(|(at, item)| {
            let line = self.gap(item[0].first, Break::Maybe) + self.item(item);
            if fills && at > 0 { line.group() } else { line }
        });
        self.arena.concat(lines) + (!items.is_empty()).then(|| self.arena.text(",").flat_alt(self.arena.nil()))
    }

    fn item(self, item: &[Node]) -> Doc<'a> {
        match item.split_last() {
            Some((last @ Node { kind: Kind::Word(token), .. }, rest)) if is_separator(*token) => {
                self.clauses(rest) + self.gap(last.first, Break::Never) + self.node(last)
            }
            _ => self.clauses(item),
        }
    }

    /// Qualifiers that do not fit on one line get a line for each generator, which the conditions after it fill.
    fn comprehension(self, head: &[Node], bar: &Node, qualifiers: &[Node]) -> Doc<'a> {
        let has = |item: &[Node], token| item.iter().any(|node| node.is(token));
        let qualifiers = items(qualifiers);
        let lines = qualifiers.iter().tuple_windows().map(|(before, item)| {
            let line = self.gap(item[0].first, Break::Maybe) + self.item(item);
            if has(item, Token::Draw) || has(item, Token::Let) || has(before, Token::Let) { line } else { line.group() }
        });
        let first = self.gap(qualifiers[0][0].first, Break::Never) + self.item(qualifiers[0]);
        let qualifiers = self.node(bar) + self.indent(first + self.arena.concat(lines)).group();
        self.gap(head[0].first, Break::Maybe) + self.row(head) + self.gap(bar.first, Break::Maybe) + qualifiers
    }
}
