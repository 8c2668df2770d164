//! Text to tokens. A token holds no text: its range says where to read it.

use logos::{Lexer, Logos};

/// A token between its first byte and the byte after its last.
pub type Spanned = (usize, Token, usize);

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[\s\u{feff}]+")]
pub enum Token {
    #[regex(r"#[^\n\r]*", allow_greedy = true)]
    #[token("/*", |lexer| close(lexer, "*/"))]
    Comment,

    #[regex(r"[[\p{Alphabetic}_]--λ][\p{Alphabetic}\p{N}\p{M}_]*'*")]
    #[regex(r"`([^`\n]|``)+`")]
    Name,
    #[regex(r"[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")]
    Number,
    #[regex(r#""([^"\\\n]|\\.)*""#)]
    #[token(r#"""""#, |lexer| close(lexer, r#"""""#))]
    Text,

    #[token("let")]
    Let,
    #[token("in")]
    In,
    #[token("if")]
    If,
    #[token("then")]
    Then,
    #[token("else")]
    Else,
    #[token("and")]
    And,
    #[token("or")]
    Or,
    #[token("not")]
    Not,
    #[token("true")]
    True,
    #[token("false")]
    False,
    #[token("null")]
    Null,

    #[token("(")]
    OpenRound,
    #[token(")")]
    CloseRound,
    #[token("[")]
    OpenSquare,
    #[token("]")]
    CloseSquare,
    #[token("{")]
    OpenCurly,
    #[token("}")]
    CloseCurly,
    #[token("<<")]
    #[token("⟨⟨")]
    OpenScheme,
    #[token(">>")]
    #[token("⟩⟩")]
    CloseScheme,

    #[token("_", priority = 3)]
    Wildcard,
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token(";")]
    Semicolon,
    #[token(".")]
    Dot,
    #[token("..")]
    Spread,
    #[token("$")]
    Splice,
    #[token("|")]
    Bar,
    #[token("\\")]
    #[token("λ")]
    Lambda,
    #[token("->")]
    Arrow,
    #[token("<-")]
    #[token("←")]
    Draw,

    #[token("|>")]
    Pipe,
    #[token("=")]
    Equal,
    #[token("!=")]
    #[token("≠")]
    NotEqual,
    #[token("<")]
    Less,
    #[token("<=")]
    #[token("≤")]
    LessEqual,
    #[token(">")]
    Greater,
    #[token(">=")]
    #[token("≥")]
    GreaterEqual,
    #[token("??")]
    Coalesce,
    #[token("++")]
    Append,
    #[token("--")]
    Monus,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    Times,
    #[token("/")]
    Divide,

    /// Text that is no token. Other languages' spellings are kept whole, for a better hint.
    #[regex(r"==|<>|&&|\|\||=>|//|'[^'\n]*'")]
    #[regex(r#""([^"\\\n]|\\.)*"#, allow_greedy = true)]
    Invalid,

    // The rest are names and punctuation that `layout` retags by where they stand.
    End,
    Source,
    Key,
    From,
    With,
    Trace,
    Mode,
    Where,
    On,
    At,
    Explain,
    Assert,
    Verify,
    Import,
    Allow,
    Export,
    To,
    Activity,
    Rejects,
    Require,
    Target,
    Param,
    Pathway,
    Apply,
    Reverse,
    For,
    /// The `if` of a pathway.
    When,
    Language,
    Construct,
    System,
    Schema,
    Route,
    Dependency,
    Xrl,
    Send,
    Cause,
    Receive,
    Advance,
    Publish,
    Wait,
    As,
    By,
    Timeout,
    Until,
    Transform,
    Filter,
    Propagate,
    Conflict,
    Exec,
    /// The first word of `sequence`, `parallel`, `any order` or `choice`.
    Group,
    While,
    Stop,
    Terminate,
    /// `action` or `before`, ahead of a message.
    Aspect,
    OpenBlock,
    CloseBlock,
}

impl Token {
    /// Whether this is a reserved word, which is still a name after `.` and in a few other places.
    pub fn is_reserved(self) -> bool {
        use Token::*;
        matches!(self, Let | In | If | Then | Else | And | Or | Not | True | False | Null)
    }

    /// The token that closes this opening bracket.
    pub fn closer(self) -> Option<Token> {
        match self {
            Self::OpenRound => Some(Self::CloseRound),
            Self::OpenSquare => Some(Self::CloseSquare),
            Self::OpenCurly => Some(Self::CloseCurly),
            Self::OpenScheme => Some(Self::CloseScheme),
            _ => None,
        }
    }

    pub fn is_closer(self) -> bool {
        matches!(self, Self::CloseRound | Self::CloseSquare | Self::CloseCurly | Self::CloseScheme)
    }
}

/// Extends the token through `closer`, or fails with the rest of the text.
fn close(lexer: &mut Lexer<Token>, closer: &str) -> bool {
    let found = lexer.remainder().find(closer);
    lexer.bump(found.map_or(lexer.remainder().len(), |at| at + closer.len()));
    found.is_some()
}

/// Every token of the text, comments too.
pub fn lex(text: &str) -> impl Iterator<Item = Spanned> {
    Token::lexer(text).spanned().map(|(token, range)| (range.start, token.unwrap_or(Token::Invalid), range.end))
}
