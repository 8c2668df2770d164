//! Parses an expression, and resolves its names as it goes.

use std::ops::Range;

use lalrpop_util::ParseError;

use super::expr::*;
use super::functions::Function;
use super::token::{Spanned, Token, tokens};
use crate::spelling::suggesting;
use crate::text::plural;
use crate::xml::axis::Axis;
use crate::xml::error::{Error, Place, Result};
use crate::xml::name::{Name, XML_NAMESPACE, is_name, split};
use crate::xml::tree::Kind;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::type_complexity)]
    grammar,
    "/xpath.rs"
);

const MAX_NESTING: usize = 64;
const MAX_STEPS: usize = 256;

const LATER_WORDS: &str = "if for let some every to eq ne lt le gt ge is idiv union intersect except instance treat cast castable map array || => << >> ! ?";
const LATER_FUNCTIONS: &str = "abs analyze-string avg base-uri codepoints-to-string compare current-date current-dateTime \
    current-group current-grouping-key current-time data deep-equal distinct-values doc doc-available document-node element empty \
    encode-for-uri ends-with error exists format-date format-dateTime format-integer head index-of insert-before lower-case matches \
    max min node-name normalize-unicode parse-json parse-xml regex-group remove replace resolve-uri reverse root \
    round-half-to-even serialize sort string-join string-to-codepoints subsequence tail tokenize unparsed-text upper-case";

/// What the names in an expression mean.
pub trait Names {
    fn namespace(&self, prefix: &str) -> Option<&str>;

    fn variable(&self, name: Name) -> Option<Expr>;

    /// A call of a function that is not XPath's own, if there is one by that name.
    fn call(&mut self, name: Name, arguments: Vec<Expr>) -> Result<Option<Expr>>;

    /// Where some bytes of the expression are.
    fn place(&self, bytes: Range<usize>) -> Place;
}

pub struct Builder<'a, 'b> {
    pub text: &'a str,
    names: &'b mut dyn Names,
    /// How many comparisons so far have another as their left side.
    chained: usize,
}

/// The expression, still to be planned.
pub fn parse(text: &str, names: &mut dyn Names) -> Result<Expr> {
    let (tokens, mut builder, mut depth) = (tokens(text), Builder { text, names, chained: 0 }, 0usize);
    for (start, token, end) in &tokens {
        depth += usize::from(matches!(token, Token::OpenRound | Token::OpenSquare));
        depth = depth.saturating_sub(matches!(token, Token::CloseRound | Token::CloseSquare).into());
        if depth > MAX_NESTING {
            return Err(builder.error(*start..*end, format!("the brackets of a path may nest {MAX_NESTING} deep")));
        }
    }
    grammar::ExprParser::new().parse(&mut builder, tokens.iter().copied()).map_err(|error| match error {
        ParseError::User { error } => error,
        ParseError::UnrecognizedToken { token, .. } | ParseError::ExtraToken { token } => {
            builder.unexpected(token, &tokens)
        }
        _ => builder.error(0..text.len(), "this path ends too soon".into()),
    })
}

pub fn check_arity(name: Name, (least, most): (usize, usize), given: usize) -> Result<()> {
    let takes = match most - least {
        _ if (least..=most).contains(&given) => return Ok(()),
        0 => format!("{least}"),
        1..10 => format!("{least} to {most}"),
        _ => format!("{least} or more"),
    };
    Err(Error::new(format!("`{name}()` takes {takes} argument{}, not {given}", plural(most))))
}

impl<'a> Builder<'a, '_> {
    fn error(&self, at: Range<usize>, message: String) -> Error {
        Error::new(message).at(&self.names.place(at))
    }

    fn later(&self, at: Range<usize>, what: &str) -> Error {
        self.error(at, format!("{what} is XPath 2.0 or later, and only XPath 1.0 is supported"))
    }

    fn unexpected(&self, (start, token, end): Spanned, tokens: &[Spanned]) -> Error {
        let previous = tokens.iter().rfind(|(other, ..)| *other < start);
        let follows = |wanted: &str| previous.is_some_and(|(start, _, end)| &self.text[*start..*end] == wanted);
        let is_exponent = previous.is_some_and(|(_, kind, last)| (*kind, *last) == (Token::Number, start));
        let before = previous.filter(|_| token == Token::Variable || &self.text[start..end] == "{");
        let mut words = std::iter::once(start..end).chain(before.map(|(start, _, end)| *start..*end));
        match (
            words.find(|word| LATER_WORDS.split(' ').any(|later| *later == self.text[word.clone()])),
            &self.text[start..end],
        ) {
            (Some(word), _) => self.later(word.clone(), &format!("`{}`", &self.text[word])),
            (_, "then") => self.later(start..end, "`if ... then ... else`"),
            (_, ",") => self.later(start..end, "a sequence with `,`"),
            (_, ")") if follows("(") => self.later(start..end, "the empty sequence `()`"),
            (_, "(") if follows("/") || follows("//") => self.later(start..end, "an expression in brackets as a step"),
            (_, ":") if follows("*") => self.later(start..end, "`*:name`"),
            (_, ":") if follows("(") => self.later(start..end, "a comment in `(: :)`"),
            (_, found) if is_exponent && found.starts_with(['e', 'E']) => {
                self.later(start..end, "a number with an exponent")
            }
            (_, found) if token == Token::Function && (follows("/") || follows("//")) => {
                self.later(start..end, &format!("the call of `{found}()` as a step"))
            }
            (_, found) if token == Token::Invalid && found.starts_with(['"', '\'']) => {
                self.error(start..end, "this text is never closed".into())
            }
            (_, found) => self.error(start..end, format!("unexpected `{found}` in this path")),
        }
    }

    fn namespace(&self, at: Range<usize>, prefix: &str) -> Result<String> {
        let uri = match prefix {
            "" => Some(""),
            "xml" => Some(XML_NAMESPACE),
            _ => self.names.namespace(prefix),
        };
        uri.map(String::from).ok_or_else(|| self.error(at, format!("the prefix `{prefix}` has no namespace")))
    }

    /// Its prefix, its local part and its namespace.
    fn name(&self, at: Range<usize>) -> Result<(&'a str, &'a str, String)> {
        let text = &self.text[at.clone()];
        let (prefix, local) = split(text).ok_or_else(|| self.error(at.clone(), format!("`{text}` is not a name")))?;
        Ok((prefix, local, self.namespace(at, prefix)?))
    }

    pub fn number(&self, at: Range<usize>) -> Expr {
        Expr::Number(self.text[at].parse().expect("the lexer knows a number"))
    }

    pub fn axis(&self, at: Range<usize>) -> Result<Axis> {
        let word = &self.text[at.clone()];
        let axis = Axis::NAMES.into_iter().find(|(name, _)| *name == word).map(|(_, axis)| axis);
        axis.ok_or_else(|| self.error(at, unknown("axis", word, Axis::NAMES.map(|(name, _)| name))))
    }

    pub fn name_test(&self, at: Range<usize>) -> Result<Test> {
        Ok(match &self.text[at.clone()] {
            "*" => Test::Principal,
            text if let Some(prefix) = text.strip_suffix(":*").filter(|it| is_name(it)) => {
                Test::Namespace(self.namespace(at, prefix)?.into())
            }
            _ => self.name(at).map(|(prefix, local, uri)| Test::Name(Name::new(prefix, local, &uri).owned()))?,
        })
    }

    pub fn kind_test(&self, at: Range<usize>, target: Option<&str>) -> Result<Test> {
        Ok(match (&self.text[at.clone()], target) {
            ("node", None) => Test::Node,
            ("text", None) => Test::Kind(Kind::Text),
            ("comment", None) => Test::Kind(Kind::Comment),
            (_, None) => Test::Kind(Kind::Instruction),
            ("processing-instruction", Some(target)) => Test::Instruction(target.into()),
            (word, _) => return Err(self.error(at, format!("`{word}()` takes no arguments"))),
        })
    }

    pub fn variable(&self, at: Range<usize>) -> Result<Expr> {
        let (prefix, local, uri) = self.name(at.start + 1..at.end)?;
        let name = Name::new(prefix, local, &uri);
        self.names.variable(name).ok_or_else(|| self.error(at, format!("the variable `${name}` is not defined")))
    }

    pub fn call(&mut self, at: Range<usize>, mut arguments: Vec<Expr>) -> Result<Expr> {
        let (prefix, local, uri) = self.name(at.clone())?;
        let name = Name::new(prefix, local, &uri);
        if let Some(function) = Function::named(local).filter(|_| uri.is_empty()) {
            check_arity(name, function.arity(), arguments.len())
                .map_err(|error| error.at(&self.names.place(at.clone())))?;
            if function.takes_nodes() {
                arguments
                    .iter()
                    .try_for_each(|argument| self.expect_nodes(at.clone(), argument, &format!("`{local}()`")))?;
            }
            if arguments.is_empty() && function.arity().1 == 1 {
                arguments.push(Expr::Context);
            }
            return Ok(Expr::Call(function, arguments));
        }
        match self.names.call(name, arguments).map_err(|error| error.at(&self.names.place(at.clone())))? {
            Some(call) => Ok(call),
            None if !uri.is_empty() => {
                Ok(Expr::Fail(self.error(at, format!("the function `{name}()` of {uri} is not supported"))))
            }
            None if local == "if" => Err(self.later(at, "`if ... then ... else`")),
            None if LATER_FUNCTIONS.split(' ').any(|later| later == local) => {
                Err(self.later(at, &format!("`{local}()`")))
            }
            None => {
                Err(self.error(at, unknown("function", local, Function::ALL.iter().map(|function| function.name()))))
            }
        }
    }

    fn expect_nodes(&self, at: Range<usize>, operand: &Expr, what: &str) -> Result<()> {
        match operand.ty() {
            Type::Nodes | Type::Unknown => Ok(()),
            _ => Err(self.error(at, format!("{what} needs nodes, and gets a text, a number or a boolean"))),
        }
    }

    pub fn compare(&mut self, at: Range<usize>, comparison: Comparison, left: Expr, right: Expr) -> Result<Expr> {
        self.chained += usize::from(matches!(left, Expr::Compare(..)));
        if self.chained > MAX_NESTING {
            return Err(self.error(at, format!("a path may chain {MAX_NESTING} comparisons")));
        }
        Ok(Expr::Compare(comparison, Box::new([left, right])))
    }

    pub fn union(&self, at: Range<usize>, paths: Vec<Expr>) -> Result<Expr> {
        paths.iter().filter(|_| paths.len() > 1).try_for_each(|path| self.expect_nodes(at.clone(), path, "`|`"))?;
        Ok(Expr::joined(paths, Expr::Union))
    }

    pub fn filter(&self, at: Range<usize>, nodes: Expr, predicates: Vec<Predicate>) -> Result<Expr> {
        if predicates.is_empty() {
            return Ok(nodes);
        }
        self.expect_nodes(at, &nodes, "a predicate").map(|()| Expr::Filter(Box::new(nodes), predicates))
    }

    pub fn path(&self, at: Range<usize>, start: Expr, first: Option<Step>, mut steps: Vec<Step>) -> Result<Expr> {
        self.expect_nodes(at.clone(), &start, "`/`")?;
        if steps.len() > MAX_STEPS {
            return Err(self.error(at, format!("a path may have {MAX_STEPS} steps")));
        }
        steps.splice(..0, first);
        Ok(Expr::Path(Box::new(Path { start, steps, is_distinct: false, is_ordered: false })))
    }
}

fn unknown(what: &str, word: &str, known: impl IntoIterator<Item = &'static str>) -> String {
    suggesting(format!("unknown {what} `{word}`"), word, known)
}
