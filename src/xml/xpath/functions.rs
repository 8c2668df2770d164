//! XPath's own functions.

use itertools::Itertools;

use super::evaluate::{Evaluator, Focus};
use super::expr::{Expr, Type};
use super::value::{Nodes, Text, Value, to_number};
use crate::xml::build::MAX_BYTES;
use crate::xml::error::{Result, fail};
use crate::xml::name::{SPACES, words};

/// Declares an enum of functions, each with its name, its least and most arguments, and the type of its result.
macro_rules! functions {
    ($enum:ident: $($variant:ident $name:literal $least:literal $most:literal $result:ident;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum $enum { $($variant),* }

        impl $enum {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|function| function.name() == name)
            }

            pub fn arity(self) -> (usize, usize) {
                match self { $(Self::$variant => ($least, $most)),* }
            }

            #[inline]
            pub fn result(self) -> Type {
                match self { $(Self::$variant => Type::$result),* }
            }
        }
    };
}
pub(in crate::xml) use functions;

functions! { Function:
    Last "last" 0 0 Number;
    Position "position" 0 0 Number;
    Count "count" 1 1 Number;
    Id "id" 1 1 Nodes;
    LocalName "local-name" 0 1 Text;
    NamespaceUri "namespace-uri" 0 1 Text;
    Name "name" 0 1 Text;
    String "string" 0 1 Text;
    Concat "concat" 2 1_000_000 Text;
    StartsWith "starts-with" 2 2 Bool;
    Contains "contains" 2 2 Bool;
    SubstringBefore "substring-before" 2 2 Text;
    SubstringAfter "substring-after" 2 2 Text;
    Substring "substring" 2 3 Text;
    StringLength "string-length" 0 1 Number;
    NormalizeSpace "normalize-space" 0 1 Text;
    Translate "translate" 3 3 Text;
    Boolean "boolean" 1 1 Bool;
    Not "not" 1 1 Bool;
    True "true" 0 0 Bool;
    False "false" 0 0 Bool;
    Lang "lang" 1 1 Bool;
    Number "number" 0 1 Number;
    Sum "sum" 1 1 Number;
    Floor "floor" 1 1 Number;
    Ceiling "ceiling" 1 1 Number;
    Round "round" 1 1 Number;
}

impl Function {
    pub fn takes_nodes(self) -> bool {
        matches!(self, Self::Count | Self::LocalName | Self::NamespaceUri | Self::Name | Self::Sum)
    }
}

/// A half goes up, and what rounds to zero keeps its sign.
pub fn round(number: f64) -> f64 {
    let floor = number.floor();
    if number - floor >= 0.5 { floor + 1.0 } else { floor }.copysign(number)
}

/// Fails if a text is about to grow past what a document could hold.
pub fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        fail!("a text may have 1 GiB, and this one grows past that");
    }
    Ok(())
}

/// The characters from `start` up to `end`, which count from 1.
fn substring(text: &str, start: f64, end: f64) -> &str {
    let (skipped, count) = (start.max(1.0) - 1.0, if start < end { end - start.max(1.0) } else { 0.0 });
    let offset = |text: &str, count: usize| match text.as_bytes().get(..count) {
        Some(before) if before.is_ascii() => count,
        Some(_) => text.char_indices().nth(count).map_or(text.len(), |(at, _)| at),
        None => text.len(),
    };
    let rest = &text[offset(text, skipped as usize)..];
    &rest[..offset(rest, count as usize)]
}

fn translate(text: &str, from: &str, to: &str) -> String {
    if !from.is_ascii() || !to.is_ascii() {
        let new = |old: char| from.chars().position(|it| it == old).map_or(Some(old), |place| to.chars().nth(place));
        return text.chars().filter_map(new).collect();
    }
    let mut table: [Option<u8>; 128] = std::array::from_fn(|byte| Some(byte as u8));
    from.bytes().enumerate().rev().for_each(|(place, byte)| table[byte as usize] = to.as_bytes().get(place).copied());
    let mut translated = String::with_capacity(text.len());
    translated
        .extend(text.chars().filter_map(|old| table.get(old as usize).map_or(Some(old), |new| new.map(char::from))));
    translated
}

impl<'a> Evaluator<'_, 'a> {
    pub(super) fn call(&self, function: Function, arguments: &'a [Expr], focus: &Focus<'a>) -> Result<Value<'a>> {
        let (text, number) =
            (|index: usize| self.text(&arguments[index], focus), |index: usize| self.number(&arguments[index], focus));
        // libxslt lets these take a fragment for its root.
        let fragment =
            || Result::Ok(self.held(&arguments[0])?.filter(|it| matches!(it, Value::Fragment(_) | Value::Scrap(_))));
        Ok(match function {
            Function::Last => Value::Number(focus.size.into()),
            Function::Position => Value::Number(focus.position.into()),
            Function::Count if fragment()?.is_some() => Value::Number(1.0),
            Function::Count => Value::Number(self.nodes(&arguments[0], focus)?.len() as f64),
            Function::Sum if fragment()?.is_some() => Value::Number(number(0)?),
            Function::Sum => Value::Number(
                self.nodes(&arguments[0], focus)?.iter().fold(0.0, |sum, node| sum + to_number(&node.string())),
            ),
            Function::Id => {
                let document = focus.node.document;
                let texts = match self.value(&arguments[0], focus)? {
                    Value::Nodes(nodes) => nodes.iter().map(|node| node.string().into()).collect(),
                    other => vec![other.text()],
                };
                let ids = texts.iter().flat_map(|text| words(text)).filter_map(|id| document.ids.get(id));
                Value::Nodes(ids.map(|id| document.node(*id)).collect::<Nodes>())
            }
            Function::LocalName | Function::NamespaceUri | Function::Name => {
                let node = if fragment()?.is_some() { None } else { self.first(&arguments[0], focus)? };
                Value::Text(match (function, node.map(|node| node.name()).unwrap_or_default()) {
                    (Function::NamespaceUri, name) => Text::Borrowed(name.uri),
                    (Function::Name, name) if !name.prefix.is_empty() => {
                        Text::Own([name.prefix, ":", name.local].concat())
                    }
                    (_, name) => Text::Borrowed(name.local),
                })
            }
            Function::String => Value::Text(text(0)?),
            Function::Concat => {
                let mut whole = String::with_capacity(32);
                for part in (0..arguments.len()).map(text) {
                    let part = part?;
                    check_length(whole.len() + part.len())?;
                    whole.push_str(&part);
                }
                Value::Text(Text::Own(whole))
            }
            Function::StartsWith => Value::Bool(text(0)?.starts_with(&*text(1)?)),
            Function::Contains => Value::Bool(text(0)?.contains(&*text(1)?)),
            Function::SubstringBefore | Function::SubstringAfter => {
                let (whole, mark) = (text(0)?, text(1)?);
                let pick = |(before, after)| {
                    if function == Function::SubstringBefore { 0..before } else { after..whole.len() }
                };
                let part =
                    memchr::memmem::find(whole.as_bytes(), mark.as_bytes()).map(|at| pick((at, at + mark.len())));
                Value::Text(whole.part(|whole| &whole[part.unwrap_or_default()]))
            }
            Function::Substring => {
                let (whole, start) = (text(0)?, round(number(1)?));
                let end = if arguments.len() > 2 { start + round(number(2)?) } else { f64::INFINITY };
                Value::Text(whole.part(|whole| substring(whole, start, end)))
            }
            Function::StringLength => Value::Number(text(0)?.chars().count() as f64),
            Function::NormalizeSpace => {
                let whole = text(0)?;
                let inner = whole.trim_matches(SPACES).as_bytes();
                let is_tidy =
                    inner.iter().zip(inner.iter().skip(1)).all(|(a, b)| *a > b' ' || (*a == b' ' && *b > b' '));
                Value::Text(if is_tidy {
                    whole.part(|it| it.trim_matches(SPACES))
                } else {
                    Text::Own(words(&whole).join(" "))
                })
            }
            Function::Translate => Value::Text(Text::Own(translate(&text(0)?, &text(1)?, &text(2)?))),
            Function::Boolean => Value::Bool(self.bool(&arguments[0], focus)?),
            Function::Not => Value::Bool(!self.bool(&arguments[0], focus)?),
            Function::True | Function::False => Value::Bool(function == Function::True),
            Function::Lang => {
                let wanted = text(0)?.to_lowercase();
                let own = focus.node.inherited("lang").map(str::to_lowercase);
                Value::Bool(own.is_some_and(|own| {
                    own.strip_prefix(&wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
                }))
            }
            Function::Number => Value::Number(number(0)?),
            Function::Floor => Value::Number(number(0)?.floor()),
            Function::Ceiling => Value::Number(number(0)?.ceil()),
            Function::Round => Value::Number(round(number(0)?)),
        })
    }
}
