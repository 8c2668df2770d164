//! Reads the objects at one place in the rows. They mostly have the same names in the same order,
//! so the text from one value to the next is compared with what it was last time, and not parsed.

use std::ops::Range;

use foldhash::HashMap;
use wide::u8x16;

use super::defect::{Cause, Scanned};
use super::syntax::{self, peek, space, unquote};
use crate::io::nested::{MOST_DEPTH, MOST_FIELDS};
use crate::value::Name;

#[derive(Default)]
pub struct Objects {
    pub members: Vec<Member>,
    /// The members whose values are taken as text, so that the names in them may repeat.
    pub opaque: Vec<Name>,
    positions: HashMap<Name, usize>,
    first: Guess,
    /// How many have been begun.
    count: u64,
}

pub struct Member {
    pub name: Name,
    is_opaque: bool,
    /// The last object that had it.
    seen_in: u64,
    next: Guess,
    inner: Objects,
}

/// The member that came at some point last time, and the text that led up to its value.
#[derive(Default)]
struct Guess {
    member: usize,
    length: usize,
    start: u8x16,
    /// A bit for each byte of `start` that counts.
    mask: u32,
    rest: Vec<u8>,
}

impl Guess {
    fn learn(&mut self, lead: &[u8], member: usize) {
        let (mut start, (first, rest)) = ([0; 16], lead.split_at(lead.len().min(16)));
        start[..first.len()].copy_from_slice(first);
        (self.member, self.length, self.start, self.mask) = (member, lead.len(), start.into(), (1 << first.len()) - 1);
        rest.clone_into(&mut self.rest);
    }

    #[inline(always)]
    fn fits(&self, bytes: &[u8], at: usize) -> bool {
        let Some((start, rest)) = bytes[at..].split_first_chunk() else { return false };
        self.length > 0
            && u8x16::from_array(*start).simd_eq(self.start).to_bitmask() & self.mask == self.mask
            && (self.length <= 16 || rest.starts_with(&self.rest))
            && peek(bytes, at + self.length) > b' '
    }
}

impl Member {
    #[inline(always)]
    fn value(&mut self, text: &str, at: usize, depth: usize) -> Scanned {
        match peek(text.as_bytes(), at) {
            b'{' | b'[' if !self.is_opaque => self.inner.nested(text, at, depth),
            _ => syntax::value(text.as_bytes(), at, depth),
        }
    }
}

impl Objects {
    /// Checks the object at an offset, and tells `found` each member's position and value.
    #[inline(always)]
    pub fn read(&mut self, text: &str, at: usize, depth: usize, mut found: impl FnMut(usize, Range<usize>)) -> Scanned {
        let (bytes, mut at, mut last) = (text.as_bytes(), at + 1, None::<usize>);
        self.count += 1;
        while peek(bytes, at) != b'}' {
            let guess = last.map_or(&self.first, |last| &self.members[last].next);
            let (position, start) = if guess.fits(bytes, at) {
                (guess.member, at + guess.length)
            } else if let Some(next) = self.parse_lead(text, at, last)? {
                next
            } else {
                return Ok(space(bytes, at) + 1);
            };
            let member = &mut self.members[position];
            if std::mem::replace(&mut member.seen_in, self.count) == self.count {
                return Cause::Repeated.at(at + text[at..].find('"').unwrap_or(0));
            }
            at = member.value(text, start, depth + 1)?;
            found(position, start..at);
            last = Some(position);
        }
        Ok(at + 1)
    }

    /// Reads any value as if it were the one member of an object.
    pub fn read_as(&mut self, name: &str, text: &str, at: usize, found: impl FnOnce(usize, Range<usize>)) -> Scanned {
        let position = if self.members.is_empty() { self.position(name).unwrap_or(0) } else { 0 };
        self.members[position].value(text, at, 0).inspect(|end| found(position, at..*end))
    }

    /// Checks any value, with the names of the objects in it.
    #[inline(always)]
    fn value(&mut self, text: &str, at: usize, depth: usize) -> Scanned {
        match peek(text.as_bytes(), at) {
            b'{' | b'[' => self.nested(text, at, depth),
            _ => syntax::value(text.as_bytes(), at, depth),
        }
    }

    fn nested(&mut self, text: &str, at: usize, depth: usize) -> Scanned {
        let bytes = text.as_bytes();
        if depth >= MOST_DEPTH || self.members.len() >= MOST_FIELDS {
            return syntax::value(bytes, at, depth);
        }
        if bytes[at] == b'[' {
            return syntax::elements(bytes, at, |at| self.value(text, at, depth + 1));
        }
        // So many names can be read only as text, and that is no fault until a script asks for them.
        self.read(text, at, depth, |_, _| {})
            .or_else(|defect| if defect.cause == Cause::Fields { syntax::value(bytes, at, depth) } else { Err(defect) })
    }

    /// The member after `last` and the start of its value, unless the object ends.
    #[inline(never)]
    fn parse_lead(&mut self, text: &str, at: usize, last: Option<usize>) -> Scanned<Option<(usize, usize)>> {
        let (bytes, next) = (text.as_bytes(), space(text.as_bytes(), at));
        let name = match (peek(bytes, next), last) {
            (b'}', _) => return Ok(None),
            (_, None) => next,
            (b',', _) => space(bytes, next + 1),
            _ => return Cause::MemberEnd.at(next),
        };
        let (name_end, start) = syntax::name(bytes, name)?;
        let Some(member) = self.position(&unquote(&text[name..name_end])) else { return Cause::Fields.at(name) };
        last.map_or(&mut self.first, |last| &mut self.members[last].next).learn(&bytes[at..start], member);
        Ok(Some((member, start)))
    }

    /// Adds the member if it is new, unless there are too many.
    fn position(&mut self, name: &str) -> Option<usize> {
        self.positions.get(name).copied().or_else(|| {
            let (position, name) =
                ((self.members.len() < MOST_FIELDS).then_some(self.members.len())?, Name::from(name));
            let (is_opaque, (seen_in, next, inner)) = (self.opaque.contains(&name), Default::default());
            self.positions.insert(name.clone(), position);
            self.members.push(Member { name, is_opaque, seen_in, next, inner });
            Some(position)
        })
    }
}
