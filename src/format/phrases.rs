//! Calls, operators, functions, `let` and `if`.

use itertools::Itertools;
use pretty::DocAllocator;

use super::WIDTH;
use super::nodes::{self, Kind, Node};
use super::pen::{Break, Doc, Pen};
use super::words::Space;
use crate::syntax::Token;
use crate::syntax::outline::Phrase;

fn is_operator(node: &Node) -> bool {
    use Token::*;
    let Kind::Word(token) = node.kind else { return false };
    matches!(token, Pipe | Or | And | Coalesce | Append | Monus | Plus | Minus | Times | Divide)
        || matches!(token, Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual)
}

/// What stands before a keyword, the keyword, and what follows it.
fn split_at(nodes: &[Node], is_keyword: impl Fn(&Node) -> bool) -> (&[Node], &Node, &[Node]) {
    let at = nodes.iter().position(is_keyword).expect("the grammar puts it there");
    (&nodes[..at], &nodes[at], &nodes[at + 1..])
}

impl<'a> Pen<'a> {
    pub fn phrase(self, phrase: Phrase, nodes: &[Node]) -> Doc<'a> {
        match phrase {
            Phrase::Application => self.application(nodes),
            Phrase::Negation => self.row(nodes),
            Phrase::Comparison => {
                let (left, _, right) = split_at(nodes, is_operator);
                self.row(&nodes[..=left.len()]) + self.attach(right, self.on_own_lines(right))
            }
            Phrase::Chain => {
                let (first, rest) = self.chain(nodes);
                (first + self.indent(rest)).group()
            }
            Phrase::Lambda => self.clauses(nodes),
            Phrase::Let => self.definitions(nodes).group(),
            Phrase::If => self.cases(nodes).group(),
        }
    }

    /// Nodes that start a line whenever they take several, so that a chain's operators need no indent to stand out.
    pub fn on_own_lines(self, nodes: &[Node]) -> Doc<'a> {
        let [Node { kind: Kind::Phrase(Phrase::Chain), children, .. }] = nodes else { return self.row(nodes) };
        let (first, rest) = crate::stack::grow(|| self.chain(children));
        (first + rest).group()
    }

    /// The first operand, and a line for each of the others with its operator.
    fn chain(self, nodes: &[Node]) -> (Doc<'a>, Doc<'a>) {
        let mut links = nodes.chunk_by(|_, next| !is_operator(next));
        let first = self.row(links.next().expect("a chain has operands"));
        (first, self.arena.concat(links.map(|link| self.gap(link[0].first, Break::Maybe) + self.row(link))))
    }

    /// The last argument that can break does so, if those before it fit. Otherwise the arguments fill lines.
    fn application(self, nodes: &[Node]) -> Doc<'a> {
        let atoms = nodes.chunk_by(|_, next| self.words[next.first].space == Space::None).collect_vec();
        if atoms.len() == 1 || (atoms.len() == 2 && !atoms[1].iter().any(|it| it.hinge.is_some() && it.first < it.last))
        {
            return self.row(nodes);
        }
        let docs = atoms.iter().map(|atom| self.share(self.row(atom))).collect_vec();
        let after_gap = |at: usize, when| self.after_gap(&atoms[at][0], when, docs[at].clone());
        let arguments = self.arena.concat((1..atoms.len()).map(|at| after_gap(at, Break::Maybe).group()));
        let filled = docs[0].clone() + self.indent(arguments);

        let Some(pivot) = nodes::pivot(self.words, nodes) else { return filled };
        let split = atoms.partition_point(|atom| atom[0].first <= nodes[pivot].first) - 1;
        if split == 0 {
            return filled;
        }
        let row = |from: usize, to| {
            docs[from].clone() + self.arena.concat((from + 1..to).map(|at| after_gap(at, Break::Never)))
        };
        let (head, tail) = nodes.split_at(atoms[..split].iter().map(|atom| atom.len()).sum());
        let width = nodes::width(self.words, head);
        let hinged = row(0, split) + self.attach(tail, row(split, atoms.len()));
        self.by_column(move |column| column + width <= WIDTH, hinged, filled)
    }

    /// A line for each `let ... in`, and one for the body.
    fn definitions(self, nodes: &[Node]) -> Doc<'a> {
        let (binding, keyword, body) = split_at(nodes, |node| node.is(Token::In));
        let rest = match body {
            [Node { kind: Kind::Phrase(Phrase::Let), children, .. }] => {
                crate::stack::grow(|| self.definitions(children))
            }
            _ => self.on_own_lines(body),
        };
        let keyword = self.gap(keyword.first, Break::Never) + self.node(keyword);
        self.clauses(binding) + keyword + self.gap(body[0].first, Break::Maybe) + rest
    }

    /// A line for each `if ... then ...`, and one for the last `else`.
    fn cases(self, nodes: &[Node]) -> Doc<'a> {
        let (condition, then, branches) = split_at(nodes, |node| node.is(Token::Then));
        let (yes, otherwise, no) = split_at(branches, |node| node.is(Token::Else));
        let branch = |nodes| self.attach(nodes, self.on_own_lines(nodes));
        let rest = match no {
            [next @ Node { kind: Kind::Phrase(Phrase::If), children, .. }] => {
                self.after_gap(next, Break::Never, crate::stack::grow(|| self.cases(children)))
            }
            _ => branch(no),
        };
        let test = (self.row(condition) + self.gap(then.first, Break::Maybe) + self.node(then)).group();
        test + branch(yes) + self.gap(otherwise.first, Break::Maybe) + self.node(otherwise) + rest
    }
}
