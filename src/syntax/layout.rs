//! Between lexer and parser: finds where statements end and retags words by where they stand,
//! so that few words are reserved and a broken statement does not swallow the next.

use super::token::{Spanned, Token, lex};

/// The tokens that the parser reads. The last one is always an `End`.
pub fn tokens(text: &str) -> Vec<Spanned> {
    let mut tokens: Vec<Spanned> = lex(text).filter(|(_, token, _)| *token != Token::Comment).collect();
    let depths = mark_ends(text, &mut tokens);
    let mut start = 0;
    for statement in tokens.split_inclusive_mut(|(_, token, _)| *token == Token::End) {
        retag(text, statement, &depths[start..]);
        start += statement.len();
    }
    let end = tokens.last().map_or(0, |(_, _, end)| *end);
    tokens.push((end, Token::End, end));
    tokens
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

/// Turns each semicolon outside brackets into an `End`, and gives each token's depth in brackets.
/// After a bracket that nothing closes, the next unindented line after a semicolon starts a statement.
fn mark_ends(text: &str, tokens: &mut [Spanned]) -> Vec<usize> {
    let unclosed = unclosed(tokens);
    let (mut open, mut broken) = (Vec::new(), false);
    let mut depths = Vec::with_capacity(tokens.len());
    for index in 0..tokens.len() {
        let token = tokens[index].1;
        depths.push(open.len());
        if unclosed.binary_search(&index).is_ok() {
            broken = true;
        } else if let Some(closer) = token.closer() {
            open.push(closer);
        } else if open.last() == Some(&token) {
            open.pop();
        } else if token == Token::Semicolon && open.is_empty() {
            let unindented = |(start, _, _): &Spanned| text[..*start].ends_with('\n');
            if !broken || tokens.get(index + 1).is_none_or(unindented) {
                (tokens[index].1, broken) = (Token::End, false);
            }
        }
    }
    depths
}

fn retag(text: &str, statement: &mut [Spanned], depths: &[usize]) {
    let word = |(start, _, end): Spanned| &text[start..end];
    let (mut in_scheme, mut in_lambda_head) = (false, false);
    // The statement's keyword, or the last keyword of its clauses.
    let mut clause = None;
    for index in 0..statement.len() {
        let (current, outside) = (statement[index], depths[index] == 0);
        let previous = index.checked_sub(1).map(|before| statement[before].1);
        let next = statement.get(index + 1).copied().unwrap_or((0, Token::End, 0));
        let is_label = previous == Some(Token::Dot)
            || next.1 == Token::Colon
            || in_scheme
            || (matches!(clause, Some(Token::Source | Token::Key)) && !outside);
        let starts = matches!(previous, None | Some(Token::Explain));
        let token = match (current.1, word(current), clause) {
            (token, _, _) if is_label && (token == Token::Name || token.is_reserved()) => Token::Name,
            (Token::Dot, _, _) if in_lambda_head => Token::Arrow,
            (Token::Name, "source", _) if starts && next.1 == Token::Name => Token::Source,
            (Token::Name, "trace", _) if starts && next.1 == Token::Name => Token::Trace,
            (Token::Name, "explain", _) if previous.is_none() && next.1 != Token::End => Token::Explain,
            (Token::Name, "key", Some(Token::Source)) if index > 1 => Token::Key,
            (Token::Name, "from", Some(Token::Source | Token::Key)) if index > 1 => Token::From,
            (Token::Name, "with", Some(Token::From)) if outside => Token::With,
            (Token::Name, "where", Some(Token::Trace)) if outside => Token::Where,
            (token, _, _) => token,
        };
        match token {
            Token::OpenScheme => in_scheme = true,
            Token::CloseScheme => in_scheme = false,
            Token::Lambda => in_lambda_head = true,
            Token::Arrow => in_lambda_head = false,
            Token::Source | Token::Key | Token::From | Token::Trace => clause = Some(token),
            Token::Equal if matches!(clause, Some(Token::Source | Token::Key)) => clause = None,
            _ => {}
        }
        statement[index].1 = token;
    }
}
