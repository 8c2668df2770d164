//! Reads what a DTD says of entities and attributes. The parser knows little of DTDs, so it gets the text with its entities put in.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use quick_xml::escape::resolve_xml_entity;
use url::Url;

use super::error::{Error, Result, fail};
use super::files::{Files, read_text, resolve};
use super::name::{SPACES, continues_name, outside_quotes, words};
use super::width::check_attributes;

/// How much text the entities of one document may stand for, and how deep they may nest.
const MAX_EXPANSION: usize = 32 << 20;
const MAX_NESTING: usize = 10;

#[derive(Default)]
pub struct Dtd<'a> {
    files: Option<&'a dyn Files>,
    general: HashMap<String, Entity>,
    parameters: HashMap<String, Entity>,
    pub unparsed: HashMap<String, String>,
    /// The attributes of each element, by their names as written.
    pub attributes: HashMap<String, Vec<Attribute>>,
    expanded: usize,
}

#[derive(Clone)]
enum Entity {
    Internal(String),
    /// Its address as written, and the base of that.
    External(String, Option<Url>),
}

pub struct Attribute {
    pub name: String,
    pub is_id: bool,
    /// Whether its spaces are collapsed.
    pub is_tokens: bool,
    pub default: Option<String>,
}

/// The words of a declaration. A literal keeps its quotes, and a list in brackets is one word.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(SPACES);
        let end = match text.chars().next()? {
            quote @ ('"' | '\'') => text[1..].find(quote).map(|end| end + 2),
            '(' => text.find(')').map(|end| end + 1),
            _ => text.find(|it| SPACES.contains(&it) || matches!(it, '"' | '\'' | '(')),
        };
        let token;
        (token, text) = text.split_at(end.unwrap_or(text.len()));
        Some(token)
    })
}

fn literal(token: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| token.strip_prefix(quote)?.strip_suffix(quote))
}

/// The name in the reference that the text starts with, after its `&` or `%`.
fn reference(text: &str) -> Option<&str> {
    let length = text[1..].find(|it| !continues_name(it) && !matches!(it, ':' | '#'))?;
    (length > 0 && text[1 + length..].starts_with(';')).then(|| &text[1..1 + length])
}

fn replace(text: &str, mark: char, mut by: impl FnMut(&str) -> Result<Option<String>>) -> Result<String> {
    let (mut replaced, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(mark) {
        if let Some(name) = reference(&text[at..])
            && let Some(new) = by(name)?
        {
            replaced.extend([&text[done..at], &new]);
            done = at + name.len() + 2;
        }
    }
    Ok(replaced + &text[done..])
}

fn character(reference: &str) -> Option<String> {
    let digits = reference.strip_prefix('#')?;
    let code = digits.strip_prefix('x').map_or_else(|| digits.parse(), |hex| u32::from_str_radix(hex, 16));
    char::from_u32(code.ok()?).map(String::from)
}

/// Where the document type declaration starts, if there is one.
pub fn start(text: &str) -> Option<usize> {
    let mut rest = text.trim_start_matches('\u{feff}').trim_start_matches(SPACES);
    while let Some((_, end)) = [("<?", "?>"), ("<!--", "-->")].into_iter().find(|(start, _)| rest.starts_with(start)) {
        rest = rest.split_once(end)?.1.trim_start_matches(SPACES);
    }
    rest.starts_with("<!DOCTYPE").then(|| text.len() - rest.len())
}

impl<'a> Dtd<'a> {
    /// Reads the declaration at the start of the text. Also gives the text after it. Without `files`, nothing else is read.
    pub fn read<'t>(text: &'t str, url: Option<&Url>, files: Option<&'a dyn Files>) -> Result<(Self, &'t str)> {
        let unclosed = || Error::new("the DOCTYPE is never closed");
        let (mut dtd, (head, mut rest)) =
            (Self { files, ..Self::default() }, outside_quotes(text, &['[', '>']).ok_or_else(unclosed)?);
        if let Some(subset) = rest.strip_prefix('[') {
            rest = dtd.declarations(subset, url, 0)?.strip_prefix(']').ok_or_else(unclosed)?.trim_start_matches(SPACES);
        }
        // Most outer subsets are on the web, and nothing in the document needs them.
        let outer =
            tokens(head).filter_map(literal).last().map(|address| Entity::External(address.into(), url.cloned()));
        if let Some(Ok((text, base))) = outer.map(|outer| dtd.content("", &outer)) {
            dtd.declarations(&text, base.as_ref(), 1)?;
        }
        Ok((dtd, rest.strip_prefix('>').ok_or_else(unclosed)?))
    }

    fn spend(&mut self, bytes: usize, depth: usize) -> Result<()> {
        self.expanded = self.expanded.saturating_add(bytes.max(16));
        if self.expanded > MAX_EXPANSION || depth > MAX_NESTING {
            fail!("entities may stand for 32 MiB of text and nest {MAX_NESTING} deep, and these go past that");
        }
        Ok(())
    }

    /// The text of an entity, and where that is from.
    fn content(&self, name: &str, entity: &Entity) -> Result<(String, Option<Url>)> {
        match (entity, self.files) {
            (Entity::Internal(text), _) => Ok((text.clone(), None)),
            (Entity::External(address, Some(base)), Some(files)) => {
                let url = resolve(base, address)?;
                let text = read_text(files, &url)?;
                let declared = text.strip_prefix("<?xml").filter(|rest| rest.starts_with(SPACES));
                Ok((
                    declared.and_then(|rest| rest.split_once("?>")).map_or(&*text, |(_, rest)| rest).to_owned(),
                    Some(url),
                ))
            }
            _ => fail!("the entity `{name}` is outside the document, and data may load no such entity"),
        }
    }

    fn parameter(&mut self, name: &str, depth: usize) -> Result<(String, Option<Url>)> {
        let content = match self.parameters.get(name) {
            // In data, what it would have declared stays unknown.
            None | Some(Entity::External(..)) if self.files.is_none() => (String::new(), None),
            Some(entity) => self.content(name, entity)?,
            None => fail!("the parameter entity `{name}` is not declared"),
        };
        self.spend(content.0.len(), depth).map(|()| content)
    }

    fn with_parameters(&mut self, text: &str, depth: usize) -> Result<String> {
        replace(text, '%', |name| {
            let (text, _) = self.parameter(name, depth)?;
            self.with_parameters(&text, depth + 1).map(Some)
        })
    }

    /// Reads up to a `]` or the end, and gives the rest.
    fn declarations<'t>(&mut self, mut text: &'t str, base: Option<&Url>, depth: usize) -> Result<&'t str> {
        let broken =
            |at: &str| Error::new(format!("the DTD cannot be read from `{}`", at.chars().take(30).collect::<String>()));
        let after = |text: &'t str, end: &str| text.split_once(end).map(|(_, rest)| rest).ok_or_else(|| broken(text));
        loop {
            text = text.trim_start_matches(SPACES);
            text = if text.is_empty() || text.starts_with(']') {
                return Ok(text);
            } else if let Some(comment) = text.strip_prefix("<!--") {
                after(comment, "-->")?
            } else if text.starts_with("<?") {
                after(text, "?>")?
            } else if let Some((name, rest)) = text.strip_prefix('%').and_then(|rest| rest.split_once(';')) {
                let (inner, url) = self.parameter(name, depth)?;
                self.declarations(&inner, url.as_ref().or(base), depth + 1)?;
                rest
            } else if let Some((keyword, section)) = text.strip_prefix("<![").and_then(|rest| rest.split_once('[')) {
                self.spend(0, depth)?;
                if self.with_parameters(keyword, depth)?.trim() == "INCLUDE" {
                    after(self.declarations(section, base, depth + 1)?, "]]>")?
                } else {
                    skip_section(section).ok_or_else(|| broken(text))?
                }
            } else {
                let (declaration, rest) =
                    text.strip_prefix("<!").and_then(|it| outside_quotes(it, &['>'])).ok_or_else(|| broken(text))?;
                self.declare(declaration, base, depth)?.ok_or_else(|| broken(text))?;
                &rest[1..]
            };
        }
    }

    /// It gives nothing if the declaration is malformed.
    fn declare(&mut self, declaration: &str, base: Option<&Url>, depth: usize) -> Result<Option<()>> {
        let (is_parameter, name, definition) = match &tokens(declaration).collect_vec()[..] {
            ["ENTITY", "%", name, definition @ ..] => (true, *name, definition.to_vec()),
            ["ENTITY", name, definition @ ..] => (false, *name, definition.to_vec()),
            ["ATTLIST", ..] => {
                let declaration = self.with_parameters(declaration, depth)?;
                return self.declare_attributes(tokens(&declaration).skip(1));
            }
            ["ELEMENT" | "NOTATION", ..] => return Ok(Some(())),
            _ => return Ok(None),
        };
        let Some(last) = definition.iter().copied().filter_map(literal).next_back() else { return Ok(None) };
        if definition.contains(&"NDATA") {
            let address = base.and_then(|base| base.join(last).ok()).map_or(last.to_owned(), String::from);
            self.unparsed.entry(name.into()).or_insert(address);
            return Ok(Some(()));
        }
        let entity = match definition.len() {
            1 => Entity::Internal(replace(&self.with_parameters(last, depth)?, '&', |name| Ok(character(name)))?),
            _ => Entity::External(last.into(), base.cloned()),
        };
        if is_parameter { &mut self.parameters } else { &mut self.general }.entry(name.into()).or_insert(entity);
        Ok(Some(()))
    }

    fn declare_attributes<'t>(&mut self, tokens: impl Iterator<Item = &'t str>) -> Result<Option<()>> {
        let mut tokens = tokens.filter(|token| !matches!(*token, "#FIXED" | "NOTATION"));
        let Some(element) = tokens.next() else { return Ok(None) };
        for (name, ty, default) in tokens.tuples() {
            let default = literal(default).map(|text| self.attribute_value(text, 0)).transpose()?;
            let known = self.attributes.entry(element.into()).or_default();
            check_attributes(known.len())?;
            if known.iter().all(|earlier| earlier.name != name) {
                let default = default.map(|text| if ty == "CDATA" { text } else { words(&text).join(" ") });
                known.push(Attribute { name: name.into(), is_id: ty == "ID", is_tokens: ty != "CDATA", default });
            }
        }
        Ok(Some(()))
    }

    fn attribute_value(&mut self, text: &str, depth: usize) -> Result<String> {
        self.spend(text.len(), depth)?;
        replace(&text.replace(SPACES, " "), '&', |name| match self.general.get(name).cloned() {
            Some(Entity::Internal(text)) => self.attribute_value(&text, depth + 1).map(Some),
            _ => Ok(character(name).or(resolve_xml_entity(name).map(String::from))),
        })
    }

    /// Appends the text with its entities put in. `note` gets the place of each reference, and of what stands for it.
    pub fn expand(
        &mut self,
        text: &str,
        out: &mut String,
        note: &mut dyn FnMut(Range<usize>, Range<usize>),
    ) -> Result<()> {
        self.expand_within(text, false, 0, out, note)
    }

    fn expand_within(
        &mut self,
        text: &str,
        is_value: bool,
        depth: usize,
        out: &mut String,
        note: &mut dyn FnMut(Range<usize>, Range<usize>),
    ) -> Result<()> {
        // Up to `skipped` no reference counts, and up to `tag_end` one is in an attribute's value.
        let (mut done, mut skipped, mut tag_end) = (0, 0, if is_value { usize::MAX } else { 0 });
        let copy = |out: &mut String, part: &str| match is_value {
            true => out.push_str(&part.replace('"', "&quot;").replace('\'', "&apos;")),
            false => out.push_str(part),
        };
        for at in memchr::memchr2_iter(b'<', b'&', text.as_bytes()) {
            let rest = &text[at..];
            if at < skipped {
                continue;
            } else if rest.starts_with('<') && at >= tag_end {
                match [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>")]
                    .into_iter()
                    .find(|(start, _)| rest.starts_with(start))
                {
                    Some((_, end)) => skipped = rest.find(end).map_or(usize::MAX, |end| at + end),
                    None => tag_end = outside_quotes(rest, &['>']).map_or(usize::MAX, |(tag, _)| at + tag.len()),
                }
            } else if let Some(name) =
                reference(rest).filter(|name| rest.starts_with('&') && resolve_xml_entity(name).is_none())
                && let Some(entity) = self.general.get(name)
            {
                let (inner, _) = self.content(name, entity)?;
                self.spend(inner.len(), depth + 1)?;
                copy(out, &text[done..at]);
                let start = out.len();
                self.expand_within(&inner, at < tag_end, depth + 1, out, &mut |_, _| ())?;
                done = at + name.len() + 2;
                note(at..done, start..out.len());
            }
        }
        copy(out, &text[done..]);
        Ok(())
    }
}

/// The text after a conditional section, which may hold others.
fn skip_section(mut text: &str) -> Option<&str> {
    let mut open = 1;
    while open > 0 {
        let (inside, rest) = text.split_once("]]>")?;
        (open, text) = (open + inside.matches("<![").count() - 1, rest);
    }
    Some(text)
}
