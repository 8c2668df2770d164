//! A script as the tokens to print, each with the comments before it. Of the author's layout, this keeps only what
//! formatting gives back unchanged, which is why formatting twice is formatting once.

use std::collections::HashSet;
use std::mem::take;

use unicode_width::UnicodeWidthStr;

use super::WIDTH;
use crate::syntax::outline::{Outline, Phrase};
use crate::syntax::tree::{Spans, Statement};
use crate::syntax::{Token, lex};

pub struct Words<'a> {
    /// The last is empty, and has the comments at the end of the script.
    pub all: Vec<Word<'a>>,
    pub has_crlf: bool,
}

pub struct Word<'a> {
    pub token: Token,
    pub text: &'a str,
    /// Its first byte in the script.
    pub start: usize,
    pub comments: Vec<Comment<'a>>,
    /// What has to stand right before it, after any comments.
    pub space: Space,
    /// The columns at which it would start and end if all were on one line. A line break that must stay counts as more
    /// than a whole line, so nothing round it is taken to fit.
    pub left: usize,
    pub right: usize,
}

pub struct Comment<'a> {
    pub text: &'a str,
    pub space: Space,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    None,
    Blank,
    NewLine,
    EmptyLine,
}

impl Word<'_> {
    /// Whether the line has to end somewhere between the word before and this one.
    pub fn starts_line(&self) -> bool {
        self.space >= Space::NewLine || self.comments.iter().any(|comment| comment.space >= Space::NewLine)
    }

    pub fn spans_lines(&self) -> bool {
        self.text.contains('\n')
    }
}

impl Comment<'_> {
    pub fn runs_to_line_end(&self) -> bool {
        self.text.starts_with('#')
    }
}

pub fn is_opener(token: Token) -> bool {
    token.closer().is_some() || token == Token::OpenBlock
}

pub fn is_closer(token: Token) -> bool {
    token.is_closer() || token == Token::CloseBlock
}

pub fn is_separator(token: Token) -> bool {
    matches!(token, Token::Comma | Token::Semicolon | Token::End)
}

pub fn read<'a>(text: &'a str, outline: &Outline) -> Words<'a> {
    let mut reader = Reader {
        words: Vec::with_capacity(outline.tokens.len()),
        comments: Vec::new(),
        line_ends: 0,
        has_crlf: None,
        glued: glued(outline),
        keyword: Token::End,
    };
    let mut done = 0;
    for (index, &(start, token, end)) in outline.tokens.iter().enumerate() {
        reader.read_gap(&text[done..start]);
        done = end;
        let next = outline.tokens.get(index + 1).map(|(_, token, _)| *token);
        match (reader.words.last().map(|word| word.token), token) {
            (None | Some(Token::End | Token::OpenBlock), Token::End) => {}
            (_, Token::Comma | Token::Semicolon) if next.is_some_and(Token::is_closer) => {}
            (Some(Token::CloseBlock), Token::End) => reader.push(start, token, ""),
            (_, Token::End) => reader.push(start, token, ";"),
            _ => reader.push(start, token, &text[start..end]),
        }
    }
    reader.read_gap(&text[done..]);
    reader.push(text.len(), Token::CloseBlock, "");
    Words { all: reader.words, has_crlf: reader.has_crlf.unwrap_or(false) }
}

/// The first bytes of the words that no space follows, though one follows others like them: minus signs, and the names
/// of steps.
fn glued(outline: &Outline) -> HashSet<usize> {
    fn add_steps(statement: &Statement, spans: &Spans, glued: &mut HashSet<usize>) {
        if let Statement::Step(step) = statement {
            glued.insert(spans.at(step.kind.spot).start);
        }
        statement.blocks().flatten().for_each(|inner| add_steps(&inner.statement, spans, glued));
    }
    let signs = outline.phrases.iter().filter(|(_, phrase, _)| *phrase == Phrase::Negation);
    let mut glued = signs.map(|(start, ..)| *start).collect();
    outline.parsed.statements.iter().for_each(|located| add_steps(&located.statement, &located.spans, &mut glued));
    glued
}

struct Reader<'a> {
    words: Vec<Word<'a>>,
    /// Those since the last word.
    comments: Vec<Comment<'a>>,
    /// How many lines have ended in a row since the last word or comment.
    line_ends: usize,
    has_crlf: Option<bool>,
    glued: HashSet<usize>,
    /// The first token of the statement.
    keyword: Token,
}

impl<'a> Reader<'a> {
    fn read_gap(&mut self, gap: &'a str) {
        let mut done = 0;
        for (start, _, end) in lex(gap) {
            self.read_blanks(&gap[done..start]);
            done = end;
            let previous = self.words.last().map(|word| word.token).filter(|_| self.comments.is_empty());
            let is_first = self.words.is_empty() && self.comments.is_empty();
            let space = match take(&mut self.line_ends) {
                _ if is_first => Space::NewLine,
                0 if previous.is_some_and(|token| token.closer().is_some()) => Space::None,
                0 => Space::Blank,
                2.. if !previous.is_some_and(is_opener) => Space::EmptyLine,
                _ => Space::NewLine,
            };
            self.comments.push(Comment { text: gap[start..end].trim_end(), space });
        }
        self.read_blanks(&gap[done..]);
    }

    fn read_blanks(&mut self, blanks: &str) {
        let line_ends = blanks.matches('\n').count().max(blanks.contains('\r').into());
        self.line_ends = self.line_ends.max(line_ends);
        self.has_crlf = self.has_crlf.or_else(|| Some(blanks.split_once('\n')?.0.ends_with('\r')));
    }

    fn push(&mut self, start: usize, token: Token, text: &'a str) {
        if self.words.last().is_none_or(|word| matches!(word.token, Token::End | Token::OpenBlock)) {
            self.keyword = token;
        }
        let breaks_line = |comment: &Comment| comment.runs_to_line_end() || comment.space >= Space::NewLine;
        // A separator moves ahead of such comments, and does not get a line to itself.
        let (space, comments) = if is_separator(token) && self.comments.iter().any(breaks_line) {
            (Space::None, Vec::new())
        } else {
            let space = self.space_before(token, text);
            self.line_ends = 0;
            (space, take(&mut self.comments))
        };
        let pieces = comments.iter().map(|comment| columns(comment.space, comment.text));
        let left = self.words.last().map_or(0, |word| word.right) + pieces.sum::<usize>() + columns(space, "");
        self.words.push(Word { token, text, start, comments, space, left, right: left + columns(Space::None, text) });
    }

    fn space_before(&self, token: Token, text: &str) -> Space {
        let has_empty_line = self.line_ends > 1 && !is_closer(token);
        let Some(last) = self.comments.last() else {
            return match self.words.last() {
                Some(word) if has_empty_line && is_separator(word.token) => Space::EmptyLine,
                Some(_) if !self.is_tight(token, text) => Space::Blank,
                _ => Space::None,
            };
        };
        let stands_alone = self.comments.iter().any(|comment| comment.space >= Space::NewLine);
        let follows_separator = self.words.last().is_some_and(|word| is_separator(word.token));
        match last.runs_to_line_end() || (stands_alone && (self.line_ends > 0 || is_closer(token))) {
            _ if has_empty_line && (stands_alone || follows_separator) => Space::EmptyLine,
            true => Space::NewLine,
            false if token.is_closer() || is_separator(token) => Space::None,
            false => Space::Blank,
        }
    }

    /// Whether no space stands between the last word and this one.
    fn is_tight(&self, token: Token, text: &str) -> bool {
        use Token::*;
        let (last, earlier) = self.words.split_last().expect("there is a word before");
        let second_last = earlier.last().map(|word| word.token);
        match (second_last, last.token, token) {
            // These would run together into other tokens.
            (_, Minus, Minus) | (Some(Number), Dot, Number) => false,
            (_, Minus, _) | (_, Name, OpenRound) if self.glued.contains(&last.start) => true,
            (Some(Source | Target | Activity | Pathway | Apply | Reverse | Construct | Route), Name, OpenRound) => true,
            (Some(Equal), Name, OpenRound) if self.keyword == Construct => true,
            (Some(Equal), Name, OpenRound) => matches!(earlier, [.., Word { token: Dependency, .. }, _, _]),
            (_, Name, OpenRound) => self.keyword == Schema && last.text == "decimal",
            (_, _, Arrow) => text == ".",
            (_, Dot | Spread | Splice | Lambda, _) | (_, _, Dot | Colon) | (_, OpenBlock, CloseBlock) => true,
            _ => last.token.closer().is_some() || token.is_closer() || is_separator(token),
        }
    }
}

fn columns(space: Space, text: &str) -> usize {
    let breaks_line = space >= Space::NewLine || text.contains('\n');
    if breaks_line { WIDTH + 1 } else { usize::from(space == Space::Blank) + text.width() }
}
