//! EXSLT's common, string, math and set functions.

use std::f64::consts;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::run::Run;
use crate::xml::build::Builder;
use crate::xml::error::Result;
use crate::xml::name::Name;
use crate::xml::tree::Node;
use crate::xml::xpath::expr::Type;
use crate::xml::xpath::functions::{check_length, functions};
use crate::xml::xpath::value::{Nodes, Text, Value, to_number};

functions! { Extension:
    NodeSet "common/node-set" 1 1 Nodes;
    ObjectType "common/object-type" 1 1 Text;
    Tokenize "strings/tokenize" 1 2 Nodes;
    Split "strings/split" 1 2 Nodes;
    Replace "strings/replace" 3 3 Text;
    Padding "strings/padding" 1 2 Text;
    Align "strings/align" 2 3 Text;
    Concat "strings/concat" 1 1 Text;
    EncodeUri "strings/encode-uri" 2 3 Text;
    DecodeUri "strings/decode-uri" 1 2 Text;
    Min "math/min" 1 1 Number;
    Max "math/max" 1 1 Number;
    Lowest "math/lowest" 1 1 Nodes;
    Highest "math/highest" 1 1 Nodes;
    Constant "math/constant" 2 2 Number;
    Power "math/power" 2 2 Number;
    Atan2 "math/atan2" 2 2 Number;
    Abs "math/abs" 1 1 Number;
    Sqrt "math/sqrt" 1 1 Number;
    Log "math/log" 1 1 Number;
    Exp "math/exp" 1 1 Number;
    Sin "math/sin" 1 1 Number;
    Cos "math/cos" 1 1 Number;
    Tan "math/tan" 1 1 Number;
    Asin "math/asin" 1 1 Number;
    Acos "math/acos" 1 1 Number;
    Atan "math/atan" 1 1 Number;
    Difference "sets/difference" 2 2 Nodes;
    Intersection "sets/intersection" 2 2 Nodes;
    Distinct "sets/distinct" 1 1 Nodes;
    HasSameNode "sets/has-same-node" 2 2 Bool;
    Leading "sets/leading" 2 2 Nodes;
    Trailing "sets/trailing" 2 2 Nodes;
}

/// Each stands for itself in an address, and the second sort has a meaning there.
const MARKS: &[u8] = b"-_.!~*'()";
const RESERVED: &[u8] = b";/?:@&=+$,[]";
static ALL_ESCAPED: AsciiSet = without(NON_ALPHANUMERIC, MARKS);
static SOME_ESCAPED: AsciiSet = without(&ALL_ESCAPED, RESERVED);

const fn without(set: &AsciiSet, bytes: &[u8]) -> AsciiSet {
    match bytes {
        [] => set.union(AsciiSet::EMPTY),
        [first, rest @ ..] => without(&set.remove(*first), rest),
    }
}

impl Extension {
    pub fn of(name: Name) -> Option<Self> {
        match (name.uri, name.local) {
            (
                "urn:schemas-microsoft-com:xslt" | "http://xmlsoft.org/XSLT/namespace" | "http://icl.com/saxon",
                "node-set",
            )
            | ("http://xml.apache.org/xalan", "nodeset") => Some(Self::NodeSet),
            (uri, local) => Self::named(&format!("{}/{local}", uri.strip_prefix("http://exslt.org/")?)),
        }
    }
}

/// The texts of some nodes, or else the one text of a value.
fn texts<'a>(value: &Value<'a>) -> Vec<Text<'a>> {
    if let Value::Nodes(nodes) = value {
        nodes.iter().map(|node| node.string().into()).collect()
    } else {
        vec![value.text()]
    }
}

/// At each place, the longest of the `searches` that is there is replaced.
fn replace(mut rest: &str, searches: &[Text], replacements: &[Text]) -> Result<String> {
    let (mut text, new) = (String::new(), |place: usize| replacements.get(place).map_or("", |it| &**it));
    let (empty, mut is_after_plain) = (searches.iter().position(|search| search.is_empty()), false);
    while let Some(next) = rest.chars().next() {
        let found =
            searches.iter().enumerate().rev().filter(|(_, search)| !search.is_empty() && rest.starts_with(&***search));
        let found = found.max_by_key(|(_, search)| search.len());
        match found {
            Some((place, _)) => text.push_str(new(place)),
            None => {
                text.extend(empty.filter(|_| is_after_plain).map(new).into_iter().chain([&rest[..next.len_utf8()]]))
            }
        }
        (rest, is_after_plain) = (&rest[found.map_or(next.len_utf8(), |(_, search)| search.len())..], found.is_none());
        check_length(text.len())?;
    }
    Ok(text)
}

fn align(text: &str, padding: &str, alignment: &str) -> String {
    let (length, room) = (text.chars().count(), padding.chars().count());
    let spare = room.saturating_sub(length);
    let before = match alignment {
        "right" => spare,
        "center" => spare / 2,
        _ => 0,
    };
    padding.chars().take(before).chain(text.chars()).chain(padding.chars().skip(before + length)).take(room).collect()
}

fn constant(name: &str, characters: f64) -> f64 {
    let value = match name {
        "PI" => consts::PI,
        "E" => consts::E,
        "SQRRT2" => consts::SQRT_2,
        "LN2" => consts::LN_2,
        "LN10" => consts::LN_10,
        "LOG2E" => consts::LOG2_E,
        "SQRT1_2" => consts::FRAC_1_SQRT_2,
        _ => f64::NAN,
    };
    to_number(&value.to_string().chars().take(characters as usize).collect::<String>())
}

impl<'a> Run<'a> {
    pub fn extension(&self, function: Extension, arguments: &mut [Value<'a>]) -> Result<Value<'a>> {
        use Extension::*;
        let text = |index: usize, default: &'a str| arguments.get(index).map_or(Text::Borrowed(default), Value::text);
        let own = |text: String| Value::Text(Text::Own(text));
        let real = |function: fn(f64) -> f64| Value::Number(function(arguments[0].number()));
        Ok(match function {
            NodeSet => Value::Nodes(match &mut arguments[0] {
                nodes @ (Value::Nodes(_) | Value::Fragment(_)) => nodes.take_nodes()?,
                single => {
                    let mut builder = Builder::default();
                    builder.text(&single.text(), false)?;
                    let root = self.keep(builder)?;
                    if let Value::Scrap(_) = single { Nodes::One(root) } else { root.children().collect() }
                }
            }),
            ObjectType => Value::Text(Text::Borrowed(match arguments[0] {
                Value::Nodes(_) => "node-set",
                Value::Bool(_) => "boolean",
                Value::Number(_) => "number",
                Value::Text(_) => "string",
                Value::Fragment(_) | Value::Scrap(_) => "RTF",
            })),
            Tokenize | Split => {
                let (whole, marks) = (text(0, ""), text(1, if function == Split { " " } else { "\t\r\n " }));
                let is_split = function == Split || marks.is_empty();
                Value::Nodes(if is_split {
                    self.tokens(whole.split(&*marks))
                } else {
                    self.tokens(whole.split(|it| marks.contains(it)))
                }?)
            }
            Replace => own(replace(&text(0, ""), &texts(&arguments[1]), &texts(&arguments[2]))?),
            Padding => {
                let (length, fill) = (arguments[0].number() as usize, text(1, " "));
                check_length(length.saturating_mul(fill.chars().map(char::len_utf8).max().unwrap_or(0)))?;
                own(fill.chars().cycle().take(length).collect())
            }
            Align => own(align(&text(0, ""), &text(1, ""), &text(2, ""))),
            Concat => own(texts(&arguments[0]).iter().map(|text| &**text).collect()),
            EncodeUri => {
                own(utf8_percent_encode(&text(0, ""), if arguments[1].bool() { &ALL_ESCAPED } else { &SOME_ESCAPED })
                    .collect())
            }
            DecodeUri => own(percent_decode_str(&text(0, "")).decode_utf8().unwrap_or_default().into()),
            Min | Max | Lowest | Highest => {
                let (nodes, number) = (arguments[0].take_nodes()?, |node: &Node| to_number(&node.string()));
                let pick = if matches!(function, Min | Lowest) { f64::min } else { f64::max };
                let best = nodes
                    .iter()
                    .map(number)
                    .reduce(|a, b| if a.is_nan() || b.is_nan() { f64::NAN } else { pick(a, b) });
                match function {
                    Min | Max => Value::Number(best.unwrap_or(f64::NAN)),
                    _ => Value::Nodes(nodes.iter().filter(|node| Some(number(node)) == best).copied().collect()),
                }
            }
            Constant => Value::Number(constant(&text(0, ""), arguments[1].number())),
            Power => Value::Number(arguments[0].number().powf(arguments[1].number())),
            Atan2 => Value::Number(arguments[0].number().atan2(arguments[1].number())),
            Abs => real(f64::abs),
            Sqrt => real(f64::sqrt),
            Log => real(f64::ln),
            Exp => real(f64::exp),
            Sin => real(f64::sin),
            Cos => real(f64::cos),
            Tan => real(f64::tan),
            Asin => real(f64::asin),
            Acos => real(f64::acos),
            Atan => real(f64::atan),
            Distinct => {
                Value::Nodes(arguments[0].take_nodes()?.iter().copied().unique_by(|node| node.string()).collect())
            }
            Difference | Intersection | HasSameNode | Leading | Trailing => {
                let (nodes, others) = (arguments[0].take_nodes()?, arguments[1].take_nodes()?);
                let is_shared = |node: &Node<'a>| others.binary_search(node).is_ok();
                let mark = others.first().map(|first| nodes.binary_search(first).map(|_| first));
                let is_kept = |node: &Node<'a>| match (function, mark) {
                    (Difference, _) => !is_shared(node),
                    (Leading | Trailing, None) => true,
                    (Leading, Some(mark)) => mark.is_ok_and(|mark| node < mark),
                    (Trailing, Some(mark)) => mark.is_ok_and(|mark| node > mark),
                    _ => is_shared(node),
                };
                let kept: Nodes = nodes.iter().copied().filter(is_kept).collect();
                if function == HasSameNode { Value::Bool(!kept.is_empty()) } else { Value::Nodes(kept) }
            }
        })
    }

    /// An element `token` for each part that is not empty.
    fn tokens<'t>(&self, parts: impl Iterator<Item = &'t str>) -> Result<Nodes<'a>> {
        let mut builder = Builder::default();
        for part in parts.filter(|part| !part.is_empty()) {
            builder.start(Name::plain("token"), [])?;
            builder.text(part, false)?;
            builder.end();
        }
        Ok(self.keep(builder)?.children().collect())
    }
}
