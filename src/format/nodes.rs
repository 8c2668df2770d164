//! The words of a script, nested by its brackets and by the phrases that the parser found.

use std::cmp::Reverse;
use std::iter::Peekable;

use itertools::Itertools;

use super::WIDTH;
use super::words::{Space, Word, Words, is_closer, is_opener};
use crate::syntax::Token;
use crate::syntax::outline::Phrase;

/// Brackets that take no more columns than this are never broken.
const SHORT_BRACKETS: usize = 24;
/// The most columns that may follow the closing bracket of a hinge.
const SHORT_TAIL: usize = 40;

pub struct Node {
    pub kind: Kind,
    /// The indexes of its first and last word.
    pub first: usize,
    pub last: usize,
    /// Of brackets, what is between them.
    pub children: Vec<Node>,
    /// The word after which it can break, so that it may start on a line that is too short for it: the `[` of `sum [...]`.
    pub hinge: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word(Token),
    /// With the opening token.
    Brackets(Token),
    Phrase(Phrase),
}

impl Node {
    pub fn is(&self, token: Token) -> bool {
        self.kind == Kind::Word(token)
    }
}

/// The columns that the nodes take on one line.
pub fn width(words: &[Word], nodes: &[Node]) -> usize {
    nodes.first().zip(nodes.last()).map_or(0, |(first, last)| words[last.last].right - words[first.first].left)
}

/// The place of the node at whose hinge these nodes break: the first that fits on no line, or else the last.
pub fn pivot(words: &[Word], nodes: &[Node]) -> Option<usize> {
    let last = nodes.iter().rposition(|node| node.hinge.is_some())?;
    let too_wide = (0..last).find(|at| nodes[*at].hinge.is_some() && width(words, &nodes[*at..=*at]) > WIDTH);
    (width(words, &nodes[last + 1..]) <= SHORT_TAIL).then(|| too_wide.unwrap_or(last))
}

pub fn hinge(words: &[Word], nodes: &[Node]) -> Option<usize> {
    nodes[pivot(words, nodes)?].hinge
}

/// Whether these are round brackets that only wrap what has a hinge, as in `(\x -> ...)`.
pub fn is_wrapper(words: &[Word], brackets: &Node) -> bool {
    let (first, last) = (brackets.first, brackets.last);
    // Brackets right after a name list its arguments or columns.
    let follows_name = first > 0 && words[first - 1].token == Token::Name && words[first].space == Space::None;
    let is_list =
        follows_name || brackets.children.iter().any(|child| child.is(Token::Comma) || child.is(Token::Equal));
    let is_broken = words[first + 1].starts_line() || words[last].starts_line();
    brackets.kind == Kind::Brackets(Token::OpenRound)
        && !is_list
        && !is_broken
        && hinge(words, &brackets.children).is_some()
}

/// The nodes of each statement in turn, so that those of a long script are not all in memory.
pub fn statements<'a>(
    words: &'a Words,
    mut phrases: Vec<(usize, Phrase, usize)>,
) -> impl Iterator<Item = Vec<Node>> + 'a {
    phrases.sort_by_key(|(start, _, end)| (*start, Reverse(*end)));
    let mut builder = Builder { words: &words.all, next: 0, phrases: phrases.into_iter().peekable() };
    std::iter::from_fn(move || {
        let nodes = std::iter::from_fn(|| (!is_closer(builder.words[builder.next].token)).then(|| builder.node()));
        Some(nodes.take_while_inclusive(|node| !node.is(Token::End)).collect_vec()).filter(|nodes| !nodes.is_empty())
    })
}

struct Builder<'a> {
    words: &'a [Word<'a>],
    next: usize,
    /// Outer ones come first.
    phrases: Peekable<std::vec::IntoIter<(usize, Phrase, usize)>>,
}

impl Builder<'_> {
    fn nodes_while(&mut self, belongs: impl Fn(&Word) -> bool) -> Vec<Node> {
        crate::stack::grow(|| std::iter::from_fn(|| belongs(&self.words[self.next]).then(|| self.node())).collect())
    }

    fn node(&mut self) -> Node {
        let (first, Word { token, start, .. }) = (self.next, &self.words[self.next]);
        // The end of a statement may take no bytes, and so start where the next statement does.
        let (kind, children) = match self.phrases.next_if(|phrase| phrase.0 == *start && *token != Token::End) {
            Some((_, phrase, end)) => (Kind::Phrase(phrase), self.nodes_while(|word| word.start < end)),
            None if is_opener(*token) => {
                self.next += 1;
                (Kind::Brackets(*token), self.nodes_while(|word| !is_closer(word.token)))
            }
            None => (Kind::Word(*token), Vec::new()),
        };
        self.next += usize::from(!matches!(kind, Kind::Phrase(_)));
        let node = Node { kind, first, last: self.next - 1, children, hinge: None };
        Node { hinge: self.hinge_of(&node), ..node }
    }

    fn hinge_of(&self, node: &Node) -> Option<usize> {
        let (words, Node { first, children, .. }) = (self.words, node);
        match node.kind {
            Kind::Word(_) => words[*first].spans_lines().then_some(*first),
            Kind::Brackets(_) if self.is_rigid(node) => None,
            Kind::Brackets(_) if !is_wrapper(words, node) => Some(*first),
            Kind::Phrase(Phrase::Lambda) => children.iter().find(|it| it.is(Token::Arrow)).map(|arrow| arrow.first),
            Kind::Phrase(Phrase::Chain | Phrase::If | Phrase::Let) => None,
            _ => hinge(words, children),
        }
    }

    fn is_rigid(&self, brackets: &Node) -> bool {
        let inside = &self.words[brackets.first + 1..=brackets.last];
        let is_one_name = brackets.kind == Kind::Brackets(Token::OpenScheme)
            || (brackets.first > 0 && self.words[brackets.first - 1].token == Token::Key);
        width(self.words, std::slice::from_ref(brackets)) <= SHORT_BRACKETS
            || (is_one_name && !inside.iter().any(Word::starts_line))
    }
}
