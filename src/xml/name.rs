//! The names of elements, attributes and all else that a namespace qualifies.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::LazyLock;

use foldhash::fast::RandomState;

pub const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";
pub const SPACES: [char; 4] = [' ', '\t', '\n', '\r'];

/// Two names are equal whatever their prefixes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Name<'a> {
    pub prefix: &'a str,
    pub local: &'a str,
    /// It is empty for no namespace.
    pub uri: &'a str,
    pub hash: u64,
}

#[derive(Clone, Debug)]
pub struct OwnedName {
    prefix: Box<str>,
    local: Box<str>,
    uri: Box<str>,
    hash: u64,
}

impl<'a> Name<'a> {
    #[inline]
    pub fn new(prefix: &'a str, local: &'a str, uri: &'a str) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        // Namespaces are long, and mostly differ near their ends.
        let mut hasher = HASHER.build_hasher();
        hasher.write(local.as_bytes());
        if !uri.is_empty() {
            hasher.write(&uri.as_bytes()[uri.len().saturating_sub(16)..]);
        }
        Self { prefix, local, uri, hash: hasher.finish() }
    }

    pub fn plain(local: &'a str) -> Self {
        Self::new("", local, "")
    }

    pub fn owned(self) -> OwnedName {
        OwnedName { prefix: self.prefix.into(), local: self.local.into(), uri: self.uri.into(), hash: self.hash }
    }
}

impl OwnedName {
    #[inline]
    pub fn get(&self) -> Name<'_> {
        Name { prefix: &self.prefix, local: &self.local, uri: &self.uri, hash: self.hash }
    }
}

/// Equality of texts that are mostly short or empty, for which a call of `memcmp` costs more than the comparing.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && if a.len() <= 8 { a.iter().zip(b).all(|(a, b)| a == b) } else { a == b }
}

impl PartialEq for Name<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && self.local == other.local && self.uri == other.uri
    }
}

impl PartialEq for OwnedName {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for OwnedName {}

impl Hash for OwnedName {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.prefix, if self.prefix.is_empty() { "" } else { ":" }, self.local)
    }
}

pub fn starts_name(character: char) -> bool {
    matches!(character, 'A'..='Z' | '_' | 'a'..='z' | '\u{c0}'..='\u{d6}' | '\u{d8}'..='\u{f6}' | '\u{f8}'..='\u{2ff}'
        | '\u{370}'..='\u{37d}' | '\u{37f}'..='\u{1fff}' | '\u{200c}' | '\u{200d}' | '\u{2070}'..='\u{218f}'
        | '\u{2c00}'..='\u{2fef}' | '\u{3001}'..='\u{d7ff}' | '\u{f900}'..='\u{fdcf}' | '\u{fdf0}'..='\u{fffd}'
        | '\u{10000}'..='\u{effff}')
}

pub fn continues_name(character: char) -> bool {
    starts_name(character)
        || matches!(character, '-' | '.' | '0'..='9' | '\u{b7}' | '\u{300}'..='\u{36f}' | '\u{203f}' | '\u{2040}')
}

/// Whether it is a name without a colon.
pub fn is_name(text: &str) -> bool {
    text.starts_with(starts_name) && text.chars().all(continues_name)
}

/// The prefix, which may be empty, and the local part.
pub fn split(qualified: &str) -> Option<(&str, &str)> {
    match qualified.split_once(':') {
        Some((prefix, local)) => (is_name(prefix) && is_name(local)).then_some((prefix, local)),
        None => is_name(qualified).then_some(("", qualified)),
    }
}

pub fn is_blank(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'))
}

/// The parts between XML's white space.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(SPACES).filter(|word| !word.is_empty())
}

/// The text up to the first of the `ends` that is outside quotes, and the text from there.
pub fn outside_quotes<'t>(text: &'t str, ends: &[char]) -> Option<(&'t str, &'t str)> {
    let mut quote = None;
    let (at, _) = text.char_indices().find(|(_, character)| {
        quote = if quote == Some(*character) {
            None
        } else {
            quote.or(matches!(character, '"' | '\'').then_some(*character))
        };
        quote.is_none() && ends.contains(character)
    })?;
    Some(text.split_at(at))
}
