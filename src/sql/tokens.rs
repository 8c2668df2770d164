//! The tokens of a text, mended where the parser would misread them.

use std::collections::HashSet;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::dialect::Analytic;
use super::parse::syntax;
use super::places::{byte, location};
use super::template::Reference;
use super::unsupported;
use crate::diagnostic::{Result, Span};

/// The tokens without white space, each placed in the script.
pub(super) fn tokens(
    text: &str,
    references: &[Reference],
    whole: Span,
    place: &dyn Fn(usize) -> usize,
) -> Result<Vec<TokenWithSpan>> {
    let (mut characters, mut at, mut here) = (text.chars(), Location::new(1, 1), 0);
    let mut byte_at = |wanted: Location| {
        while at < wanted
            && let Some(character) = characters.next()
        {
            at = if character == '\n' { Location::new(at.line + 1, 1) } else { Location::new(at.line, at.column + 1) };
            here += character.len_utf8();
        }
        place(here)
    };
    let mut tokens = Tokenizer::new(&Analytic, text).tokenize_with_location().map_err(|error| {
        let start = byte_at(error.location);
        syntax(&error.message, Span { start, end: start, ..whole })
    })?;
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    for TokenWithSpan { token, span } in &mut tokens {
        (span.start, span.end) = (location(byte_at(span.start)), location(byte_at(span.end)));
        if let Ok(index) = references.binary_search_by_key(&byte(span.start), |it| it.bytes.start) {
            if references[index].bytes.end != byte(span.end) {
                return Err(unsupported(
                    "a name that is partly a template",
                    Span { start: byte(span.start), end: byte(span.end), ..whole },
                ));
            }
            *token = Token::make_word(&references[index].name, Some('"'));
        }
    }
    Ok(with_stars(with_plain_names(tokens)))
}

/// Puts `select *` before each `from` that has no `select`, since the parser takes no other clause after such a one.
fn with_stars(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    /// A query so far: whether it starts as one without `select` may, and where its `from` is.
    #[derive(Default)]
    struct Open {
        is_bare: Option<bool>,
        from: Option<usize>,
    }
    let (mut open, mut stars, mut before) = (vec![Open::default()], HashSet::new(), Keyword::NoKeyword);
    for (place, token) in tokens.iter().map(|it| &it.token).chain([&Token::SemiColon]).enumerate() {
        let (keyword, is_nested) =
            (if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }, open.len() > 1);
        let query = open.last_mut().expect("the outermost stays");
        query.is_bare.get_or_insert(matches!(keyword, Keyword::FROM | Keyword::WITH | Keyword::CREATE | Keyword::ALL));
        match (token, keyword) {
            (_, Keyword::SELECT) => query.is_bare = Some(false),
            (_, Keyword::FROM) => _ = query.from.get_or_insert(place),
            (Token::LParen, _) => open.push(Open { is_bare: (before == Keyword::TRIM).then_some(false), from: None }),
            (Token::RParen | Token::SemiColon, _) | (_, Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT) => {
                stars.extend(query.from.filter(|_| query.is_bare == Some(true)));
                *query = Open::default();
                open.pop_if(|_| is_nested && *token == Token::RParen);
            }
            _ => {}
        }
        before = keyword;
    }
    let starred = tokens.into_iter().enumerate().flat_map(|(place, token)| {
        let star = stars
            .contains(&place)
            .then(|| [Token::make_keyword("SELECT"), Token::Mul].map(|it| TokenWithSpan::new(it, token.span)));
        star.into_iter().flatten().chain([token])
    });
    starred.collect()
}

/// Takes the keyword from each word that can only be a name where it stands, and spells out PostgreSQL's `isnull`, which
/// would pass for an alias.
fn with_plain_names(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::{AS, CEIL, EXTRACT, FLOOR, PRIOR, SUBSTR, SUBSTRING, TOP, TRIM, USER};
    let mut mended = Vec::<TokenWithSpan>::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter().peekable();
    while let Some(mut own) = tokens.next() {
        let (before, after) = (mended.last().map(|it| &it.token), tokens.peek().map(|it| &it.token));
        if let Token::Word(word) = &mut own.token {
            let is_named = [before, after].contains(&Some(&Token::Period));
            let has_operand = matches!(after, Some(Token::LParen | Token::Number(..)));
            if is_named
                || (!has_operand
                    && matches!(word.keyword, CEIL | EXTRACT | FLOOR | PRIOR | SUBSTR | SUBSTRING | TOP | TRIM | USER))
            {
                word.keyword = Keyword::NoKeyword;
            }
            let is_alias = matches!(before, Some(Token::Word(before)) if before.keyword == AS);
            if word.quote_style.is_none()
                && word.value.eq_ignore_ascii_case("isnull")
                && !(is_named || has_operand || is_alias)
            {
                mended.push(TokenWithSpan::new(Token::make_keyword("IS"), own.span));
                own.token = Token::make_keyword("NULL");
            }
        }
        mended.push(own);
    }
    mended
}
