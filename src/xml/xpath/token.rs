//! XPath's tokens. What a name or a star is depends on its neighbours.

use logos::Logos;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n]+")]
#[logos(subpattern name = r"[A-Za-z_\u{c0}-\u{1fff}\u{200c}-\u{10ffff}][-.0-9A-Za-z_\u{b7}-\u{1fff}\u{200c}-\u{10ffff}]*")]
pub enum Token {
    /// The builder checks its characters.
    #[regex(r"(?&name)(:((?&name)|\*))?|\*")]
    Name,
    #[regex(r"\$(?&name)(:(?&name))?")]
    Variable,
    #[regex(r"[0-9]+(\.[0-9]*)?|\.[0-9]+")]
    Number,
    #[regex(r#""[^"]*"|'[^']*'"#)]
    Literal,
    #[token("(")]
    OpenRound,
    #[token(")")]
    CloseRound,
    #[token("[")]
    OpenSquare,
    #[token("]")]
    CloseSquare,
    #[token(".")]
    Dot,
    #[token("..")]
    Dots,
    #[token("@")]
    At,
    #[token(",")]
    Comma,
    #[token("::")]
    Colons,
    #[token("/")]
    Slash,
    #[token("//")]
    Slashes,
    #[token("|")]
    Bar,
    #[token("=")]
    Equal,
    #[token("!=")]
    NotEqual,
    #[token("<")]
    Less,
    #[token("<=")]
    LessEqual,
    #[token(">")]
    Greater,
    #[token(">=")]
    GreaterEqual,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    /// Operators of later versions are kept whole, to be refused by name.
    #[regex(r"\|\||=>|<<|>>|:=")]
    Invalid,

    // The rest are names, retagged.
    Or,
    And,
    Times,
    Div,
    Mod,
    Function,
    Kind,
    Axis,
}

pub type Spanned = (usize, Token, usize);

pub fn tokens(text: &str) -> Vec<Spanned> {
    use Token::*;
    let spanned = Token::lexer(text).spanned().map(|(token, range)| (range.start, token.unwrap_or(Invalid), range.end));
    let mut tokens: Vec<_> = spanned.collect();
    for index in 0..tokens.len() {
        let (start, Name, end) = tokens[index] else { continue };
        let follows_operand = index > 0
            && matches!(
                tokens[index - 1].1,
                Name | Variable | Number | Literal | CloseRound | CloseSquare | Dot | Dots
            );
        tokens[index].1 = match (&text[start..end], follows_operand, tokens.get(index + 1).map(|next| next.1)) {
            ("or", true, _) => Or,
            ("and", true, _) => And,
            ("*", true, _) => Times,
            ("div", true, _) => Div,
            ("mod", true, _) => Mod,
            ("node" | "text" | "comment" | "processing-instruction", _, Some(OpenRound)) => Kind,
            (_, _, Some(OpenRound)) => Function,
            (_, _, Some(Colons)) => Axis,
            _ => Name,
        };
    }
    tokens
}
