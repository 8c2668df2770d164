//! XPath's values, and how one type becomes another.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;

use super::lookup::Uses;
use crate::xml::name::SPACES;
use crate::xml::tree::Node;

#[derive(Clone)]
pub enum Value<'a> {
    Nodes(Nodes<'a>),
    Bool(bool),
    Number(f64),
    Text(Text<'a>),
    /// XSLT's result tree fragment, by its root.
    Fragment(Node<'a>),
    /// A fragment that has only text.
    Scrap(Text<'a>),
}

/// Distinct nodes in document order.
#[derive(Clone, Default)]
pub enum Nodes<'a> {
    #[default]
    None,
    One(Node<'a>),
    Own(Vec<Node<'a>>),
    Shared(Rc<Set<'a>>),
}

/// Nodes that a variable or a key holds, and the look-ups among them.
pub struct Set<'a> {
    nodes: Vec<Node<'a>>,
    pub(super) lookups: RefCell<Vec<(u64, Uses<Node<'a>>)>>,
}

#[derive(Clone)]
pub enum Text<'a> {
    Borrowed(&'a str),
    Own(String),
    Shared(Rc<str>),
}

impl<'a> Deref for Nodes<'a> {
    type Target = [Node<'a>];

    #[inline]
    fn deref(&self) -> &[Node<'a>] {
        match self {
            Self::None => &[],
            Self::One(node) => std::slice::from_ref(node),
            Self::Own(nodes) => nodes,
            Self::Shared(set) => &set.nodes,
        }
    }
}

impl<'a> Nodes<'a> {
    /// The order is put right by [`Self::sorted`].
    #[inline]
    pub fn push(&mut self, node: Node<'a>) {
        match self {
            Self::Own(nodes) => nodes.push(node),
            Self::None => *self = Self::One(node),
            _ => {
                let mut nodes = Vec::with_capacity(self.len() + 7);
                nodes.extend(self.iter().chain([&node]));
                *self = Self::Own(nodes);
            }
        }
    }

    pub fn sorted(mut self) -> Self {
        if let Self::Own(nodes) = &mut self
            && !nodes.is_sorted_by(|a, b| a < b)
        {
            // It finds the runs that are in order already.
            nodes.sort();
            nodes.dedup();
        }
        self
    }

    /// The same, but cheap to clone.
    pub fn shared(self) -> Self {
        if let Self::Own(nodes) = self {
            Self::Shared(Rc::new(Set { nodes, lookups: RefCell::default() }))
        } else {
            self
        }
    }
}

impl<'a> FromIterator<Node<'a>> for Nodes<'a> {
    fn from_iter<I: IntoIterator<Item = Node<'a>>>(nodes: I) -> Self {
        let mut all = Self::None;
        nodes.into_iter().for_each(|node| all.push(node));
        all.sorted()
    }
}

impl Deref for Text<'_> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Own(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl<'a> From<Cow<'a, str>> for Text<'a> {
    #[inline]
    fn from(text: Cow<'a, str>) -> Self {
        match text {
            Cow::Borrowed(text) => Self::Borrowed(text),
            Cow::Owned(text) => Self::Own(text),
        }
    }
}

impl<'a> Text<'a> {
    pub const EMPTY: Self = Self::Borrowed("");

    /// A part of it, copied only if need be.
    pub fn part(&self, part: impl FnOnce(&str) -> &str) -> Self {
        if let Self::Borrowed(text) = self { Self::Borrowed(part(text)) } else { Self::Own(part(self).into()) }
    }

    fn shared(self) -> Self {
        if let Self::Own(text) = self { Self::Shared(text.into()) } else { self }
    }
}

impl<'a> Value<'a> {
    /// The same, but cheap to clone.
    pub fn shared(self) -> Self {
        match self {
            Self::Nodes(nodes) => Self::Nodes(nodes.shared()),
            Self::Text(text) => Self::Text(text.shared()),
            Self::Scrap(text) => Self::Scrap(text.shared()),
            other => other,
        }
    }

    pub fn text(&self) -> Text<'a> {
        match self {
            Self::Nodes(nodes) => nodes.first().map_or(Text::EMPTY, |first| first.string().into()),
            Self::Fragment(root) => root.string().into(),
            Self::Bool(bool) => Text::Borrowed(if *bool { "true" } else { "false" }),
            Self::Number(number) => spell(*number),
            Self::Text(text) | Self::Scrap(text) => text.clone(),
        }
    }

    pub fn number(&self) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Bool(bool) => u8::from(*bool).into(),
            Self::Text(text) | Self::Scrap(text) => to_number(text),
            _ => to_number(&self.text()),
        }
    }

    pub fn bool(&self) -> bool {
        match self {
            Self::Nodes(nodes) => !nodes.is_empty(),
            Self::Bool(bool) => *bool,
            Self::Number(number) => *number != 0.0 && !number.is_nan(),
            Self::Text(text) => !text.is_empty(),
            Self::Fragment(_) | Self::Scrap(_) => true,
        }
    }
}

/// With as many digits as tell it from any other number, and no exponent.
pub fn spell(number: f64) -> Text<'static> {
    match number {
        f64::INFINITY => Text::Borrowed("Infinity"),
        f64::NEG_INFINITY => Text::Borrowed("-Infinity"),
        _ if number as i32 as f64 == number => Text::Own(itoa::Buffer::new().format(number as i32).into()),
        _ => Text::Own(number.to_string()),
    }
}

/// A plain decimal, with neither an exponent nor a plus sign. Anything else is NaN.
pub fn to_number(text: &str) -> f64 {
    let text = text.trim_matches(SPACES);
    let is_plain = text.strip_prefix('-').unwrap_or(text).bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    if is_plain { text.parse().unwrap_or(f64::NAN) } else { f64::NAN }
}
