//! Scripts, blocks, and statements with their clauses.

use pretty::{Arena, DocAllocator};

use super::WIDTH;
use super::nodes::{Kind, Node, width};
use super::pen::{Break, Doc, Pen};
use super::words::Words;
use crate::syntax::Token;

pub fn write_script(out: &mut String, words: &Words, statements: impl Iterator<Item = Vec<Node>>) {
    // The end of the script is a statement of no words, so that the comments before it are written.
    for statement in statements.map(Some).chain([None]) {
        let (arena, statement) = (Arena::new(), statement.as_deref());
        let pen = Pen { arena: &arena, words: &words.all, has_crlf: words.has_crlf };
        let first = statement.map_or(words.all.len() - 1, |statement| statement[0].first);
        let doc = pen.gap(first, Break::Always) + statement.map(|statement| pen.statement(statement));
        doc.render_fmt(WIDTH, out).expect("writing to memory cannot fail");
    }
}

fn statements(nodes: &[Node]) -> impl Iterator<Item = &[Node]> {
    nodes.split_inclusive(|node| node.is(Token::End))
}

fn starts_clause(node: &Node) -> bool {
    use Token::*;
    matches!(
        node.kind,
        Kind::Word(From | To | With | In | Where | On | At | Rejects | Else | As | By | Timeout | Cause)
    )
}

impl<'a> Pen<'a> {
    fn statement(self, nodes: &[Node]) -> Doc<'a> {
        let (end, nodes) = nodes.split_last().expect("a statement has an end");
        let is_block = |node: &Node| node.kind == Kind::Brackets(Token::OpenBlock);
        let parts = nodes.chunk_by(|before, after| !is_block(before) && !is_block(after)).map(|part| {
            let doc = match part {
                // A system with one schema reads well on one line.
                [block]
                    if is_block(block) && nodes[0].is(Token::System) && statements(&block.children).count() == 1 =>
                {
                    self.block(block, Break::Maybe).group()
                }
                _ => self.clauses(part),
            };
            if part[0].first == nodes[0].first { doc } else { self.gap(part[0].first, Break::Never) + doc }
        });
        self.arena.concat(parts) + self.gap(end.first, Break::Never) + self.word(end.first)
    }

    pub fn block(self, block: &Node, when: Break) -> Doc<'a> {
        let lines = statements(&block.children).map(|it| self.gap(it[0].first, when) + self.statement(it));
        let last_gap = self.gap(block.last, if block.children.is_empty() { Break::Never } else { when });
        self.word(block.first) + self.indent(self.arena.concat(lines) + last_gap) + self.word(block.last)
    }

    /// A statement or an item of a list: perhaps a head and a sign such as `=`, and clauses on either side of that.
    pub fn clauses(self, nodes: &[Node]) -> Doc<'a> {
        let is_sign =
            |node: &Node| matches!(node.kind, Kind::Word(Token::Equal | Token::Colon | Token::Draw | Token::Arrow));
        let (head, value) = nodes.split_at(nodes.iter().position(is_sign).map_or(nodes.len(), |sign| sign + 1));
        let split = |nodes| <[Node]>::chunk_by(nodes, |_, next| !starts_clause(next));
        let attached = |part| self.attach(part, self.on_own_lines(part));
        let mut parts = split(head);
        let first = parts.next().unwrap_or_default();
        let value = self.arena.concat(split(value).map(attached));
        // Where the sign has gone to a line of its own with its clause, the value is laid out from that line.
        let has_moved = width(self.words, first) <= WIDTH && width(self.words, head) > WIDTH;
        self.row(first) + self.arena.concat(parts.map(attached)) + if has_moved { self.indent(value) } else { value }
    }
}
