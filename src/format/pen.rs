//! The pieces that layouts are made of: words, the gaps between them, and the choice of where a part starts.

use pretty::{Arena, DocAllocator, DocBuilder};

use super::WIDTH;
use super::nodes::{self, Kind, Node};
use super::words::{Comment, Space, Word, is_separator};
use crate::syntax::Token;

const INDENT: usize = 2;
/// Past this, nesting indents no further, so the output grows only as the input does.
const DEEPEST_INDENT: usize = 60;

pub type Doc<'a> = DocBuilder<'a, Arena<'a>>;

#[derive(Clone, Copy)]
pub struct Pen<'a> {
    pub arena: &'a Arena<'a>,
    pub words: &'a [Word<'a>],
    pub has_crlf: bool,
}

/// Whether a line ends between two words, unless a comment decides that.
#[derive(Clone, Copy)]
pub enum Break {
    Never,
    /// If the enclosing group does not fit on one line.
    Maybe,
    Always,
}

impl<'a> Pen<'a> {
    pub fn word(self, index: usize) -> Doc<'a> {
        self.verbatim(self.words[index].text)
    }

    /// All that stands between this word and the one before.
    pub fn gap(self, index: usize, when: Break) -> Doc<'a> {
        let word = &self.words[index];
        let comment = |(at, comment): (usize, &'a Comment<'a>)| match comment.space {
            _ if index == 0 && at == 0 => self.verbatim(comment.text),
            Space::None | Space::Blank if comment.runs_to_line_end() => {
                self.weightless("  ") + self.weightless(comment.text)
            }
            space => self.space(space) + self.verbatim(comment.text),
        };
        let follows_comment = word.comments.iter().any(|comment| comment.space >= Space::NewLine);
        let space = match when {
            _ if index == 0 && word.comments.is_empty() => self.arena.nil(),
            _ if word.space >= Space::NewLine || follows_comment => self.space(word.space),
            Break::Never => self.space(word.space),
            Break::Maybe => self.new_line().flat_alt(self.space(word.space)),
            Break::Always => self.new_line(),
        };
        self.arena.concat(word.comments.iter().enumerate().map(comment)) + space
    }

    /// The node's document after the gap before it.
    pub fn after_gap(self, node: &Node, when: Break, doc: Doc<'a>) -> Doc<'a> {
        let joined = self.gap(node.first, when) + doc;
        // A line that only a comment has broken goes on further in.
        if matches!(when, Break::Never) && self.words[node.first].starts_line() { self.indent(joined) } else { joined }
    }

    pub fn indent(self, doc: Doc<'a>) -> Doc<'a> {
        let doc = self.share(doc);
        self.by_indent(|indent| indent < DEEPEST_INDENT, doc.clone().nest(INDENT as isize), doc)
    }

    /// Puts a part, such as a value after its `=`, in the first of these places that suits: whole on this line, whole on
    /// the next, from this line on and broken at its hinge, or from the next line on.
    pub fn attach(self, part: &[Node], doc: Doc<'a>) -> Doc<'a> {
        let (first, doc) = (part[0].first, self.share(doc));
        let below = self.share(self.indent(self.gap(first, Break::Always) + doc.clone()));
        if self.words[first].starts_line() {
            return below;
        }
        let beside = self.share(self.gap(first, Break::Never) + doc);
        let broken = nodes::hinge(self.words, part).map_or(below.clone(), |hinge| {
            let lead = self.words[hinge].left - self.words[first - 1].right + 2;
            self.by_column(move |column| column + lead <= WIDTH, beside.clone(), below.clone())
        });
        let follower = self.words[part[part.len() - 1].last + 1].token;
        let width = nodes::width(self.words, part) + usize::from(is_separator(follower) || follower.is_closer());
        self.by_indent(move |indent| indent + INDENT + width <= WIDTH, below, broken).flat_alt(beside).group()
    }

    pub fn by_column(self, test: impl Fn(usize) -> bool + 'a, yes: Doc<'a>, no: Doc<'a>) -> Doc<'a> {
        let (yes, no) = (yes.into_doc(), no.into_doc());
        self.arena.column(move |column| if test(column) { yes } else { no })
    }

    fn by_indent(self, test: impl Fn(usize) -> bool + 'a, yes: Doc<'a>, no: Doc<'a>) -> Doc<'a> {
        let (yes, no) = (yes.into_doc(), no.into_doc());
        self.arena.nesting(move |indent| if test(indent) { yes } else { no })
    }

    /// The same document, cheap to use in several layouts.
    pub fn share(self, doc: Doc<'a>) -> Doc<'a> {
        DocBuilder(self.arena, doc.into_doc().into())
    }

    /// The nodes one after another, with no break between them.
    pub fn row(self, nodes: &[Node]) -> Doc<'a> {
        let Some((first, rest)) = nodes.split_first() else { return self.arena.nil() };
        self.node(first)
            + self.arena.concat(rest.iter().map(|node| self.after_gap(node, Break::Never, self.node(node))))
    }

    pub fn node(self, node: &Node) -> Doc<'a> {
        match node.kind {
            Kind::Word(_) => self.word(node.first),
            Kind::Brackets(Token::OpenBlock) => crate::stack::grow(|| self.block(node, Break::Always)),
            Kind::Brackets(_) => crate::stack::grow(|| self.brackets(node)),
            Kind::Phrase(phrase) => crate::stack::grow(|| self.phrase(phrase, &node.children)),
        }
    }

    fn space(self, space: Space) -> Doc<'a> {
        match space {
            Space::None => self.arena.nil(),
            Space::Blank => self.arena.space(),
            Space::NewLine => self.new_line(),
            Space::EmptyLine => (self.new_line() + self.new_line()).nest(isize::MIN),
        }
    }

    /// `pretty` indents a new line as far as the document that follows it.
    fn new_line(self) -> Doc<'a> {
        if self.has_crlf { self.weightless("\r") + self.arena.hardline() } else { self.arena.hardline() }
    }

    /// Text whose later lines are not indented.
    fn verbatim(self, text: &'a str) -> Doc<'a> {
        if !text.contains('\n') {
            return self.arena.text(text);
        }
        let lines = text.split('\n').enumerate().map(|(at, line)| match at {
            0 => self.weightless(line),
            _ => self.arena.hardline() + self.arena.text(line),
        });
        self.arena.concat(lines).nest(isize::MIN)
    }

    /// Text at the end of a line that has no say in what fits on it.
    fn weightless(self, text: &'a str) -> Doc<'a> {
        DocBuilder(self.arena, pretty::Doc::RenderLen(0, self.arena.alloc(pretty::Doc::BorrowedText(text))).into())
    }
}
