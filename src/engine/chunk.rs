//! One column of one part of a source, from which any rows can be fetched.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::{UInt16Type, UInt32Type};
use datafusion_common::{DataFusionError, Result};
use itertools::Itertools;

use super::failure::wrap;
use crate::diagnostic::Span;
use crate::io::{Pages, ReadError};

/// Some rows of a part, ascending. There is at least one.
#[derive(Clone)]
pub enum Selection {
    Run(Range<u32>),
    Picked(Vec<u32>),
}

impl Selection {
    pub fn len(&self) -> usize {
        match self {
            Self::Run(rows) => rows.len(),
            Self::Picked(rows) => rows.len(),
        }
    }

    fn row(&self, index: usize) -> u32 {
        match self {
            Self::Run(rows) => rows.start + index as u32,
            Self::Picked(rows) => rows[index],
        }
    }

    /// How many of its rows are before this one.
    fn before(&self, row: u32) -> usize {
        match self {
            Self::Run(rows) => (row.clamp(rows.start, rows.end) - rows.start) as usize,
            Self::Picked(rows) => rows.partition_point(|own| *own < row),
        }
    }

    /// A function of each of the rows at these indexes.
    #[inline]
    pub fn map<T>(&self, indexes: Range<usize>, into: &mut Vec<T>, work: impl Fn(u32) -> T) {
        match self {
            Self::Run(rows) => {
                into.extend((rows.start + indexes.start as u32..rows.start + indexes.end as u32).map(work))
            }
            Self::Picked(rows) => into.extend(rows[indexes].iter().copied().map(work)),
        }
    }

    pub fn chunks(self, size: usize) -> impl Iterator<Item = Self> {
        (0..self.len()).step_by(size).map(move |start| match (&self, self.len().min(start + size)) {
            (Self::Run(_), end) => Self::Run(self.row(start)..self.row(end - 1) + 1),
            (Self::Picked(rows), end) => Self::Picked(rows[start..end].to_vec()),
        })
    }

    /// The rows whose bit is set, if any is.
    pub fn keep(self, passing: &BooleanBuffer) -> Option<Self> {
        let count = passing.count_set_bits();
        if count == self.len() || count == 0 {
            return Some(self).filter(|_| count > 0);
        }
        let mut kept = Vec::with_capacity(count);
        match &self {
            Self::Run(rows) => kept.extend(passing.set_indices_u32().map(|index| rows.start + index)),
            Self::Picked(rows) => kept.extend(passing.set_indices().map(|index| rows[index])),
        }
        Some(Self::Picked(kept))
    }
}

pub struct Chunk {
    pages: Box<dyn Pages>,
    declaration: Span,
}

/// A page, its first row, and the indexes of the selected rows in it.
type Spans = Vec<(usize, u32, Range<usize>)>;

impl Chunk {
    pub fn new(pages: Box<dyn Pages>, declaration: Span) -> Self {
        Self { pages, declaration }
    }

    /// A chunk of arrays that are decoded already.
    pub fn of(arrays: Vec<ArrayRef>, declaration: Span) -> Self {
        let ends = arrays.iter().scan(0, |end, array| Some(*end + array.len()).inspect(|next| *end = *next)).collect();
        Self::new(Box::new(Decoded { arrays, ends }), declaration)
    }

    pub fn bytes(&self) -> usize {
        self.pages.bytes()
    }

    pub fn decode_all(&self) -> Result<()> {
        let all = || {
            (0..self.pages.ends()?.len())
                .try_for_each(|page| self.pages.dictionary(page).and(self.pages.page(page)).map(drop))
        };
        all().map_err(|error| self.failure(error))
    }

    /// The dictionary, if it holds the values of all these rows.
    pub fn dictionary(&self, rows: &Selection) -> Result<Option<&ArrayRef>> {
        let dictionaries = self.spans(rows)?.into_iter().map(|(page, ..)| self.pages.dictionary(page));
        let dictionaries: Vec<_> = dictionaries.try_collect().map_err(|error| self.failure(error))?;
        Ok(dictionaries.into_iter().reduce(Option::and).flatten())
    }

    /// Each row's place in the [`Self::dictionary`].
    pub fn codes(&self, rows: &Selection) -> Result<UInt32Array> {
        self.codes_in(rows, &self.spans(rows)?)
    }

    pub fn values(&self, rows: &Selection) -> Result<ArrayRef> {
        let spans = self.spans(rows)?;
        if let Some(dictionary) = self.dictionary(rows)? {
            return Ok(take(dictionary, &self.codes_in(rows, &spans)?, None)?);
        }
        let in_page = |span @ (page, first, indexes): &(usize, u32, Range<usize>)| -> Result<ArrayRef> {
            if let Some(dictionary) = self.pages.dictionary(*page).map_err(|error| self.failure(error))? {
                return Ok(take(dictionary, &self.codes_in(rows, std::slice::from_ref(span))?, None)?);
            }
            let (values, mut picks) = (self.page(*page)?, Vec::new());
            if let Selection::Run(_) = rows {
                return Ok(values.slice((rows.row(indexes.start) - first) as usize, indexes.len()));
            }
            rows.map(indexes.clone(), &mut picks, |row| row - first);
            Ok(take(values, &UInt32Array::from(picks), None)?)
        };
        let arrays: Vec<_> = spans.iter().map(in_page).try_collect()?;
        Ok(if let [only] = &arrays[..] {
            only.clone()
        } else {
            concat(&arrays.iter().map(|array| &**array).collect_vec())?
        })
    }

    fn codes_in(&self, rows: &Selection, spans: &[(usize, u32, Range<usize>)]) -> Result<UInt32Array> {
        fn gather<T: Copy + Into<u32>>(
            codes: &[T],
            first: u32,
            rows: &Selection,
            indexes: Range<usize>,
            into: &mut Vec<u32>,
        ) {
            match rows {
                Selection::Run(_) => {
                    let codes = &codes[(rows.row(indexes.start) - first) as usize..][..indexes.len()];
                    into.extend(codes.iter().map(|code| (*code).into()));
                }
                Selection::Picked(_) => rows.map(indexes, into, |row| codes[(row - first) as usize].into()),
            }
        }
        let (mut codes, mut valid) = (Vec::with_capacity(rows.len()), None::<BooleanBufferBuilder>);
        for (page, first, indexes) in spans {
            let (page, start) = (self.page(*page)?, codes.len());
            match page.as_primitive_opt::<UInt16Type>() {
                Some(narrow) => gather(narrow.values(), *first, rows, indexes.clone(), &mut codes),
                None => gather(page.as_primitive::<UInt32Type>().values(), *first, rows, indexes.clone(), &mut codes),
            }
            if let Some(own) = page.nulls() {
                let is_valid = |index| own.is_valid((rows.row(indexes.start + index) - first) as usize);
                let valid = valid.get_or_insert_with(|| BooleanBufferBuilder::new(rows.len()));
                valid.append_n(start - valid.len(), true);
                valid.append_buffer(&BooleanBuffer::collect_bool(indexes.len(), is_valid));
            }
        }
        let valid = valid.map(|mut valid| {
            valid.append_n(codes.len() - valid.len(), true);
            NullBuffer::new(valid.finish())
        });
        Ok(UInt32Array::new(codes.into(), valid))
    }

    fn spans(&self, rows: &Selection) -> Result<Spans> {
        let (ends, mut spans, mut start) = (self.pages.ends().map_err(|error| self.failure(error))?, Vec::new(), 0);
        while start < rows.len() {
            let page = ends.partition_point(|end| *end <= rows.row(start) as usize);
            let (first, end) = (page.checked_sub(1).map_or(0, |before| ends[before]), rows.before(ends[page] as u32));
            spans.push((page, first as u32, std::mem::replace(&mut start, end)..end));
        }
        Ok(spans)
    }

    fn page(&self, page: usize) -> Result<&ArrayRef> {
        self.pages.page(page).map_err(|error| self.failure(error))
    }

    fn failure(&self, error: ReadError) -> DataFusionError {
        wrap(error.diagnostic(self.declaration))
    }
}

struct Decoded {
    arrays: Vec<ArrayRef>,
    ends: Vec<usize>,
}

impl Pages for Decoded {
    fn ends(&self) -> Result<&[usize], ReadError> {
        Ok(&self.ends)
    }

    fn dictionary(&self, _: usize) -> Result<Option<&ArrayRef>, ReadError> {
        Ok(None)
    }

    fn page(&self, page: usize) -> Result<&ArrayRef, ReadError> {
        Ok(&self.arrays[page])
    }

    fn bytes(&self) -> usize {
        super::batch::Batch { arrays: self.arrays.clone(), rows: 0 }.bytes()
    }
}

pub type Chunks = Vec<Arc<Chunk>>;
