//! One version of a file on a server. What has been downloaded of it is kept, so nothing is fetched twice.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, RwLock};

use itertools::Itertools;
use object_store::GetRange;
use rayon::prelude::*;
use twox_hash::XxHash3_128;

use super::failure::Failure;
use super::transport::{Body, WAITERS, attempt};
use super::{Answer, Origin};
use crate::control::Control;
use crate::io::input::spool::{self, Shelf};
use crate::io::input::{Storage, Stored};
use crate::value::Name;

/// The end of a file, where most footers fit.
const TAIL_BYTES: u64 = 64 << 10;
/// Ranges this close together are fetched as one, as a request costs more than the bytes between them.
const MOST_GAP: u64 = 256 << 10;

pub struct Remote {
    origin: Box<dyn Origin>,
    shown: Name,
    size: u64,
    /// A file without one is downloaded whole.
    version: Option<String>,
    pub is_gzip: bool,
    /// By their start and end.
    pieces: RwLock<BTreeMap<(u64, u64), Arc<dyn Storage>>>,
    shelf: Arc<Shelf>,
    control: Control,
}

impl Remote {
    /// It is downloaded whole, unless it is wanted `by_ranges` and the server can pin those to a version.
    pub(super) fn open(
        origin: Box<dyn Origin>,
        shown: Name,
        by_ranges: bool,
        shelf: &Arc<Shelf>,
        control: &Control,
    ) -> Result<Self, Failure> {
        let (piece, answer) = attempt(|| {
            let tail = by_ranges.then(|| origin.get(Some(GetRange::Suffix(TAIL_BYTES)), control));
            let mut answer = match tail {
                Some(Ok(whole @ Answer { part: None, .. })) => whole,
                Some(Ok(tail @ Answer { version: Some(_), encoding: None, .. })) => tail,
                Some(Err(failure)) if !failure.may_blame_range() => return Err(failure),
                _ => origin.get(None, control)?,
            };
            Ok((download(&mut answer, shelf, control)?, answer))
        })?;
        let (range, size) = answer.part.unwrap_or((0..piece.size(), piece.size()));
        Ok(Self {
            origin,
            shown,
            size,
            version: answer.version,
            is_gzip: answer.encoding.is_some_and(|encoding| encoding.eq_ignore_ascii_case("gzip")),
            pieces: RwLock::new([((range.start, range.end), piece)].into()),
            shelf: shelf.clone(),
            control: control.clone(),
        })
    }

    /// A piece that holds the whole range, and where it starts.
    fn held(&self, range: &Range<u64>) -> Option<(u64, Arc<dyn Storage>)> {
        let pieces = self.pieces.read().expect("no holder panics");
        let mut earlier = pieces.range(..=(range.start, u64::MAX)).rev();
        earlier.find(|((_, end), _)| *end >= range.end).map(|((start, _), piece)| (*start, piece.clone()))
    }

    fn fetch(&self, range: &Range<u64>) -> io::Result<(u64, Arc<dyn Storage>)> {
        let fetched = attempt(|| {
            let mut answer = match self.origin.get(Some(range.clone().into()), &self.control) {
                Err(Failure::Refused { status: 404 | 410 | 416, .. }) => return Err(Failure::Changed),
                answer => answer?,
            };
            let (sent, size) = answer.part.clone().unwrap_or((0..self.size, self.size));
            if answer.version != self.version || size != self.size {
                return Err(Failure::Changed);
            }
            let piece = download(&mut answer, &self.shelf, &self.control)?;
            if sent.start > range.start || sent.start + piece.size() < range.end {
                return Err(Failure::Other("the server sent another part than the one asked for".into()));
            }
            Ok((sent.start, piece))
        });
        let (start, piece) = fetched.map_err(|why| io::Error::other(why.at(&self.shown, self.origin.access())))?;
        self.pieces.write().expect("no holder panics").insert((start, start + piece.size()), piece.clone());
        Ok((start, piece))
    }
}

fn download(answer: &mut Answer, shelf: &Shelf, control: &Control) -> Result<Arc<dyn Storage>, Failure> {
    let piece = spool::copy(&mut answer.body, u64::MAX, control).map_err(Body::failure)?;
    if answer.part.as_ref().is_some_and(|(range, _)| range.start.checked_add(piece.size()) != Some(range.end)) {
        return Err(Failure::Interrupted("a part has not the length that the server gave it".into()));
    }
    Ok(shelf.keep(piece).map_err(Failure::of)?.into())
}

fn digest(mut bytes: impl Read) -> io::Result<u128> {
    let (mut hasher, mut buffer) = (XxHash3_128::new(), vec![0; 1 << 16]);
    while let count @ 1.. = bytes.read(&mut buffer)? {
        hasher.write(&buffer[..count]);
    }
    Ok(hasher.finish_128())
}

impl Storage for Remote {
    fn tag(&self) -> Option<&str> {
        self.version.as_deref()
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let range = offset..offset.saturating_add(buffer.len() as u64);
        if range.is_empty() {
            return Ok(());
        } else if range.end > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let (start, piece) = self.held(&range).map_or_else(|| self.fetch(&range), Ok)?;
        piece.read_at(offset - start, buffer)
    }

    fn prefetch(&self, ranges: &[Range<u64>]) -> io::Result<()> {
        let ranges = ranges.iter().map(|range| range.start..range.end.min(self.size));
        let missing = ranges.filter(|range| !range.is_empty() && self.held(range).is_none());
        let merged = missing.sorted_by_key(|range| range.start).coalesce(|one, next| {
            if next.start <= one.end + MOST_GAP { Ok(one.start..one.end.max(next.end)) } else { Err((one, next)) }
        });
        let merged = merged.collect_vec();
        WAITERS.install(|| merged.par_iter().try_for_each(|range| self.fetch(range).map(drop)))
    }

    fn is_current(&self) -> bool {
        // The body is not waited for, unless only that can tell.
        let compare = || {
            let answer = self.origin.get(None, &self.control)?;
            Ok(match self.version {
                Some(_) => answer.version == self.version,
                None => digest(answer.body).map_err(Body::failure)? == digest(Stored(self, 0)).map_err(Failure::of)?,
            })
        };
        attempt(compare).unwrap_or(false)
    }
}

impl Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Remote").field(&self.shown).finish()
    }
}
