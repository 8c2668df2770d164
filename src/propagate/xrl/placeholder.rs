//! Puts a dependency's values in the placeholders of its script. That is done within each attribute, after parsing,
//! so no value is ever read as markup.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::element::{Attribute, wrong};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::spelling::suggestion;
use crate::value::{Name, Quoted, Value};
use crate::xml;

const NAME: &str = r"[\p{L}_][\w.-]*";

/// Where a placeholder matches, its name is the first group that does.
fn regex(pattern: &str) -> Regex {
    let pattern = pattern.replace("MARKED", r"\$?\{(NAME)\}|%(NAME)%").replace("NAME", NAME);
    Regex::new(&pattern).expect("it is right")
}

static MARKED: LazyLock<Regex> = LazyLock::new(|| regex("MARKED"));
static WHOLE: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*(?:MARKED|\$(NAME))\s*$"));
static IN_PATH: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"MARKED|\$(NAME)|(?<literal>"[^"]*"|'[^']*')|(?<prefix>NAME):[\p{L}_*]"#));

pub struct Placeholders<'a> {
    values: &'a [(Name, Value)],
    are_used: Vec<bool>,
}

fn replace(text: &str, regex: &Regex, mut by: impl FnMut(&Captures) -> Result<String>) -> Result<String> {
    let (mut replaced, mut done) = (String::new(), 0);
    for found in regex.captures_iter(text) {
        replaced.extend([&text[done..found.get_match().start()], &by(&found)?]);
        done = found.get_match().end();
    }
    Ok(replaced + &text[done..])
}

/// XPath has no escapes.
fn literal(text: &str) -> String {
    match (text.contains('\''), text.contains('"')) {
        (false, _) => format!("'{text}'"),
        (true, false) => format!("\"{text}\""),
        (true, true) => format!("concat('{}')", text.replace('\'', r#"', "'", '"#)),
    }
}

fn operand(value: &Value) -> String {
    match value {
        Value::Bool(bool) => format!("{bool}()"),
        Value::Int(_) | Value::Decimal(_) => value.plain(),
        Value::Float(float) => format!("number('{}')", float.get()),
        _ => literal(&value.plain()),
    }
}

impl<'a> Placeholders<'a> {
    pub fn new(values: &'a [(Name, Value)]) -> Self {
        Self { values, are_used: vec![false; values.len()] }
    }

    fn value(&mut self, found: &Captures, span: Span) -> Result<&'a Value> {
        let name = found.iter().skip(1).flatten().next().expect("a placeholder has a name").as_str();
        let Some(place) = self.values.iter().position(|(own, _)| **own == *name) else {
            let hint = match suggestion(name, self.values.iter().map(|(name, _)| name)) {
                Some(meant) => meant,
                None => {
                    format!("add `with {{{}: ...}}` to the dependency, or give `iql xrl` a `--param`", Quoted(name))
                }
            };
            return Err(
                Diagnostic::new(Code::Name, format!("the placeholder `{name}` has no value"), span, "here").hint(hint)
            );
        };
        self.are_used[place] = true;
        match &self.values[place].1 {
            value @ (Value::Null | Value::Tuple(_) | Value::Record(_) | Value::Bag(_)) => {
                let title = format!("the placeholder `{name}` needs a single value, and has {value}");
                Err(Diagnostic::new(Code::Type, title, span, "here"))
            }
            value => Ok(value),
        }
    }

    fn marked(&mut self, text: &str, span: Span) -> Result<String> {
        replace(text, &MARKED, |found| Ok(self.value(found, span)?.plain()))
    }

    pub fn fill(&mut self, text: &str, span: Span) -> Result<String> {
        match WHOLE.captures(text) {
            Some(found) => Ok(self.value(&found, span)?.plain()),
            None => self.marked(text, span),
        }
    }

    /// A value is the whole path, or else one operand or name in it. The path starts with the namespaces that the
    /// script gives its prefixes.
    pub fn fill_path(&mut self, Attribute { node, span }: Attribute) -> Result<String> {
        let path = node.text();
        if let Some(found) = WHOLE.captures(path) {
            return self
                .value(&found, span)
                .map(|it| if let Value::Text(path) = it { path.to_string() } else { operand(it) });
        }
        let mut bindings = Vec::new();
        let path = replace(path, &IN_PATH, |found| {
            if let Some(quoted) = found.name("literal").map(|it| it.as_str()) {
                return Ok(literal(&self.marked(&quoted[1..quoted.len() - 1], span)?));
            } else if let Some(prefix) = found.name("prefix") {
                let (prefix, element) = (prefix.as_str(), node.parent().expect("an attribute has an element"));
                bindings.extend(element.namespace(prefix).map(|uri| format!("xmlns({prefix}={uri}) ")));
                return Ok(found[0].into());
            }
            let (value, place) = (self.value(found, span)?, found.get_match());
            let (before, after) = (path[..place.start()].trim_end(), path[place.end()..].trim_start());
            match value.plain() {
                _ if !before.ends_with(['/', '@', ':']) && !after.starts_with(['/', '[']) => Ok(operand(value)),
                name if xml::is_name(&name) => Ok(name),
                _ => Err(wrong(format!("`{}` stands for a name in this path, and {value} is none", &found[0]), span)),
            }
        })?;
        Ok(bindings.into_iter().unique().chain([path]).collect())
    }

    pub fn expect_all_used(&self, given_at: Option<Span>, root: Span) -> Result<()> {
        let unused = self.values.iter().zip(&self.are_used).filter(|(_, is_used)| !**is_used);
        let names = unused.map(|((name, _), _)| format!("`{name}`")).join(" or ");
        if names.is_empty() {
            return Ok(());
        }
        let (code, span) = given_at.map_or((Code::Call, root), |span| (Code::Name, span));
        Err(Diagnostic::new(code, format!("the XRL script has no placeholder {names}"), span, "here")
            .hint("a placeholder is written `${name}`, `{name}` or `%name%`, in an attribute"))
    }
}
