//! Between lexer and parser: finds where statements and blocks end, and retags words by where they
//! stand, so that few words are reserved and a broken statement does not swallow the next.

use super::MAX_NESTING;
use super::token::{Spanned, Token, lex};

const MODES: [&str; 4] = ["affect", "origin", "impact", "missing"];

/// The tokens that the parser reads. Every statement has an `End`, even where its `;` is optional.
pub fn tokens(text: &str) -> Vec<Spanned> {
    let input: Vec<Spanned> = lex(text).filter(|(_, token, _)| *token != Token::Comment).collect();
    let unclosed = unclosed(&input);
    let mut layout = Layout {
        text,
        input: &input,
        output: Vec::with_capacity(input.len() + 1),
        blocks: 0,
        outermost: None,
        statement: Statement::default(),
    };
    for index in 0..input.len() {
        layout.place(index, unclosed.binary_search(&index).is_ok());
    }
    layout.end();
    layout
        .output
        .split_inclusive(|(_, token, _)| matches!(token, Token::End | Token::OpenBlock))
        .flat_map(shallow)
        .collect()
}

/// A statement whose brackets nest too deep is cut down to its head and the bracket at fault, made
/// invalid. Recovering from an error costs the parser the square of the depth.
fn shallow(statement: &[Spanned]) -> Vec<Spanned> {
    let mut depth = 0u16;
    let too_deep = statement.iter().find(|(_, token, _)| {
        depth = (depth + u16::from(token.closer().is_some())).saturating_sub(token.is_closer().into());
        depth > MAX_NESTING
    });
    let Some(&(start, _, end)) = too_deep else { return statement.to_vec() };
    let head = statement.iter().take_while(|(_, token, _)| token.closer().is_none());
    head.chain([&(start, Token::Invalid, end)]).chain(statement.last()).copied().collect()
}

/// The indexes of the opening brackets that nothing closes, ascending.
pub fn unclosed(tokens: &[Spanned]) -> Vec<usize> {
    /// How far a closer looks past brackets of other kinds; unbounded, this would be quadratic.
    const REACH: usize = 64;
    let (mut open, mut unclosed) = (Vec::<usize>::new(), Vec::new());
    for (index, (_, token, _)) in tokens.iter().enumerate() {
        if token.closer().is_some() {
            open.push(index);
        } else if token.is_closer()
            && let Some(skipped) = open.iter().rev().take(REACH).position(|&at| tokens[at].1.closer() == Some(*token))
        {
            unclosed.extend(open.drain(open.len() - skipped..));
            open.pop();
        }
    }
    unclosed.extend(open);
    unclosed.sort_unstable();
    unclosed
}

fn starts_operand(token: Token) -> bool {
    use Token::*;
    token.closer().is_some()
        || matches!(token, Name | Number | Text | Minus | Let | If | Not | True | False | Null | Splice)
}

struct Layout<'a> {
    text: &'a str,
    input: &'a [Spanned],
    output: Vec<Spanned>,
    /// How many blocks are open.
    blocks: usize,
    /// The keyword of the statement that they are in.
    outermost: Option<Token>,
    statement: Statement,
}

/// What is known of the statement so far.
#[derive(Default)]
struct Statement {
    previous: Option<Token>,
    /// Its keyword, or the last keyword of its clauses.
    clause: Option<Token>,
    /// The closer of each open bracket.
    open: Vec<Token>,
    /// Whether it has a bracket that nothing closes.
    broken: bool,
    in_lambda_head: bool,
    /// Whether it starts like `renameAtt`, whose last argument is a label.
    renames: bool,
    /// Whether it is a target, which starts like a source and ends like an export.
    is_target: bool,
}

impl Layout<'_> {
    fn token(&self, index: usize) -> Token {
        self.input.get(index).map_or(Token::Semicolon, |(_, token, _)| *token)
    }

    fn word(&self, index: usize) -> &str {
        self.input.get(index).map_or("", |(start, _, end)| &self.text[*start..*end])
    }

    fn is_in_route(&self) -> bool {
        self.blocks > 0 && self.outermost == Some(Token::Route)
    }

    fn follows_operand(&self) -> bool {
        use Token::*;
        self.statement
            .previous
            .is_some_and(|it| it.is_closer() || matches!(it, Name | Number | Text | True | False | Null))
    }

    fn end(&mut self) {
        let at = self.output.last().map_or(0, |(_, _, end)| *end);
        self.output.push((at, Token::End, at));
        self.statement = Statement::default();
    }

    fn place(&mut self, index: usize, is_unclosed: bool) {
        let ((start, _, end), token) = (self.input[index], self.retag(index));
        if token == Token::CloseBlock {
            self.end();
        }
        self.output.push((start, token, end));
        self.statement.renames |= self.statement.previous.is_none() && self.word(index).starts_with("rename");
        let statement = &mut self.statement;
        if self.blocks == 0 && statement.previous.is_none() {
            self.outermost = Some(token);
        }
        statement.previous = Some(token);
        match token {
            Token::End | Token::OpenBlock => {
                self.blocks += usize::from(token == Token::OpenBlock);
                *statement = Statement::default();
            }
            Token::CloseBlock => {
                self.blocks -= 1;
                if self.token(index + 1) == Token::Else {
                    self.statement.clause = Some(Token::When)
                } else if self.is_in_route() && self.word(index + 1) == "timeout" {
                    self.statement.clause = Some(Token::Wait)
                } else {
                    self.end()
                }
            }
            _ if is_unclosed => statement.broken = true,
            _ if let Some(closer) = token.closer() => statement.open.push(closer),
            _ if statement.open.last() == Some(&token) => drop(statement.open.pop()),
            Token::Lambda | Token::Arrow => statement.in_lambda_head = token == Token::Lambda,
            Token::Equal if statement.is_target && matches!(statement.clause, Some(Token::Source | Token::Key)) => {
                statement.clause = Some(Token::Export)
            }
            Token::Equal if statement.clause == Some(Token::Activity) && statement.open.is_empty() => {
                statement.clause = Some(Token::Rejects)
            }
            Token::Target => (statement.clause, statement.is_target) = (Some(Token::Source), true),
            Token::Equal if matches!(statement.clause, Some(Token::Source | Token::Key)) => statement.clause = None,
            Token::Source
            | Token::Key
            | Token::From
            | Token::Export
            | Token::To
            | Token::Activity
            | Token::Trace
            | Token::Pathway
            | Token::For
            | Token::When
            | Token::Language
            | Token::Construct
            | Token::System
            | Token::Schema
            | Token::Route
            | Token::Dependency
            | Token::Send
            | Token::Publish
            | Token::Wait
            | Token::Timeout
            | Token::Transform
            | Token::Filter
            | Token::Propagate
            | Token::Exec
            | Token::Group
            | Token::While => {
                statement.clause = Some(token);
            }
            Token::Mode if statement.clause == Some(Token::Wait) => statement.clause = Some(Token::Group),
            _ => {}
        }
    }

    fn retag(&self, index: usize) -> Token {
        use Token::*;
        let Statement { previous, clause, ref open, broken, in_lambda_head, renames, .. } = self.statement;
        let (token, next, outside) = (self.token(index), self.token(index + 1), open.is_empty());
        let is_pun = open.last() == Some(&CloseCurly)
            && matches!(previous, Some(OpenCurly | Comma))
            && matches!(next, Comma | CloseCurly);
        let is_new_name = renames
            && previous == Some(Comma)
            && matches!(next, CloseRound | Comma)
            && matches!(self.input[..index], [.., (_, CloseScheme, _), _]);
        let is_label = matches!(previous, Some(Dot | Source | Target | Activity | Splice | Aspect | Schema))
            || (previous, clause) == (Some(On), Some(Trace))
            || is_pun
            || is_new_name
            || next == Colon
            || open.last() == Some(&CloseScheme)
            || (matches!(clause, Some(Source | Key)) && !outside);
        // After a bracket that nothing closes, the next unindented line starts a statement.
        let is_last_in_line =
            || self.input.get(index + 1).is_none_or(|(start, _, _)| self.text[..*start].ends_with('\n'));
        match token {
            _ if is_label && (token == Name || token.is_reserved()) => Name,
            Wildcard if open.last() == Some(&CloseScheme) => Name,
            Dot if in_lambda_head => Arrow,
            Semicolon if outside && (!broken || self.blocks > 0 || is_last_in_line()) => End,
            OpenCurly if outside && matches!(clause, Some(Pathway | For | When | Language | Construct)) => OpenBlock,
            OpenCurly if (previous, clause) == (Some(With), Some(System)) => OpenCurly,
            OpenCurly if outside && matches!(clause, Some(System | Route | Timeout | Group | While)) => OpenBlock,
            CloseCurly if outside && self.blocks > 0 => CloseBlock,
            If if self.blocks > 0
                && (previous.is_none() || (previous, clause, outside) == (Some(Else), Some(When), true)) =>
            {
                When
            }
            Name if self.word(index) == "require"
                && open.last() == Some(&CloseSquare)
                && matches!(previous, Some(Bar | Semicolon))
                && starts_operand(next) =>
            {
                Require
            }
            Name if self.is_in_route() => self.word_of_route(index).unwrap_or(Name),
            Name if outside => self.keyword(index).unwrap_or(Name),
            _ => token,
        }
    }

    /// The keyword that a name is here, if any.
    fn keyword(&self, index: usize) -> Option<Token> {
        use Token::*;
        let Statement { previous, clause, .. } = self.statement;
        let (next, after) = (self.token(index + 1), self.token(index + 2));
        let ends = |token| matches!(token, Semicolon | CloseCurly);
        let follows_operand = self.follows_operand();
        let reverses = |at: usize| self.word(at) == "reverse" && self.token(at + 1) == Name;
        Some(match (self.word(index), previous, clause) {
            ("source", None, _) if next == Name => Source,
            ("key", _, Some(Source)) => Key,
            ("from", _, Some(Source | Key)) => From,
            ("with", _, Some(From | To | Trace | Activity)) => With,

            ("export", None, _) if starts_operand(next) => Export,
            ("to", _, Some(Export)) if previous != Some(Export) => To,

            ("activity", None, _) if next == Name && matches!(after, OpenRound | Equal) => Activity,
            ("rejects", _, Some(Rejects)) if follows_operand => Rejects,
            ("target", None, _)
                if next == Name && (matches!(after, OpenRound | Equal) || self.word(index + 2) == "key") =>
            {
                Target
            }

            ("trace", None | Some(Explain), _) if next == Name => Trace,
            ("trace", Some(Equal), None) if MODES.contains(&self.word(index + 1)) && !ends(after) => Trace,
            (_, Some(Trace), _) => Mode,
            ("origin" | "affect", Some(Mode), _) if next != In => Mode,
            ("where", _, Some(Trace)) => Where,
            ("on", _, Some(Trace)) => On,
            ("at", _, Some(Trace)) => At,

            ("explain", None, _) if !ends(next) => Explain,
            ("assert", None, _) if !ends(next) => Assert,
            ("verify", None, _) if ends(next) => Verify,
            ("import", None, _) if next == Text => Import,
            ("allow", None, _) if next == Text => Allow,
            ("param", None, _) if next == Name && after == Equal => Param,
            ("pathway", None, _) if next == Name => Pathway,
            ("language", None, _) if next == Name && after == OpenCurly => Language,
            ("apply", None, _) if reverses(index + 1) || (next == Name && (ends(after) || after == OpenRound)) => Apply,
            (_, Some(Apply), _) if reverses(index) => Reverse,
            ("for", None, _) if next == Name && after == In => For,
            ("construct", None, _) if self.blocks > 0 => Construct,

            ("system", None, _) if next == Name && (after == OpenCurly || self.word(index + 2) == "at") => System,
            ("at", Some(Name), Some(System)) if self.word(index - 2) == "system" => At,
            ("with", _, Some(System)) if follows_operand => With,
            ("schema", None, _) if self.blocks > 0 && self.outermost == Some(System) => Schema,
            ("key", _, Some(Schema)) if follows_operand => Key,
            ("route", None, _) if next == Name && matches!(after, OpenCurly | OpenRound) => Route,
            ("dependency", None, _) if next == Name && after == Equal => Dependency,
            ("xrl", Some(Equal), Some(Dependency)) => Xrl,
            ("with", _, Some(Dependency)) if follows_operand => With,
            ("send", None, _) if next == Name && matches!(after, Dot | Name) => Send,
            ("from", _, Some(Send)) if follows_operand => From,
            ("cause", _, Some(Send | From)) if follows_operand && self.outermost == Some(Send) && !ends(next) => Cause,
            ("receive", None, _) if next == Name && ends(after) => Receive,
            ("advance", None, _) if next == Text => Advance,
            ("publish", None, _) if starts_operand(next) => Publish,
            ("to", _, Some(Publish)) if follows_operand => To,
            _ => return None,
        })
    }

    /// The keyword that a name is here in a route, if any.
    fn word_of_route(&self, index: usize) -> Option<Token> {
        use Token::*;
        let Statement { previous, clause, ref open, in_lambda_head, .. } = self.statement;
        let (next, follows_operand) = (self.token(index + 1), self.follows_operand());
        Some(match (self.word(index), previous, clause) {
            ("action" | "before", Some(Transform | Filter | Propagate | Wait | As | Let) | None, _) => return None,
            ("action" | "before", ..) if next == Name && !follows_operand && !in_lambda_head => Aspect,
            ("with", _, Some(When | While)) if follows_operand && open.len() == 1 => With,
            _ if !open.is_empty() => return None,

            ("wait", None, _) => Wait,
            ("all" | "any", Some(Wait), _) if next == OpenCurly => Mode,
            ("first", Some(Wait), _) if self.token(index + 2) == OpenCurly || next == OpenRound => Mode,
            ("for", Some(Wait), _) if next != Dot => For,
            ("until", Some(Wait | Timeout), _) if starts_operand(next) => Until,
            ("timeout", Some(CloseBlock), Some(Wait)) => Timeout,
            ("transform", None, _) => Transform,
            ("filter", None, _) => Filter,
            ("propagate", None, _) => Propagate,
            ("exec", None, _) => Exec,
            ("sequence" | "parallel" | "any" | "choice", None, _) if next != Dot => Group,
            ("while", None, _) => While,
            ("stop", None, _) => Stop,
            ("terminate", None, _) => Terminate,
            ("conflict", Some(On), _) => Conflict,
            _ if !follows_operand => return None,

            ("as", ..) => As,
            ("by", _, Some(Wait) | None) => By,
            ("timeout", _, Some(Wait)) => Timeout,
            ("with", _, Some(Transform | Filter | Exec)) => With,
            ("to", _, Some(Propagate)) => To,
            ("on", _, Some(To)) => On,
            _ => return None,
        })
    }
}
