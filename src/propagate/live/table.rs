//! A live source as queries read it: a copy of its rows at one moment, in the order of their keys.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use itertools::Itertools;

use super::{Kind, Source};
use crate::control::Control;
use crate::io::{BATCH_ROWS, Batches, Place, ReadError, Spot, Table};
use crate::live::row;
use crate::propagate::error::{Error, Result, invalid};
use crate::propagate::store::Store;
use crate::value::{Name, Type};

#[derive(Debug)]
struct Copy {
    name: Name,
    ty: Type,
    parts: Vec<Range<u64>>,
    /// The rows of each part, one after another. They take least room so, and most columns are never decoded.
    bytes: Vec<Vec<u8>>,
}

impl Source {
    fn copy(&self) -> Copy {
        Copy { name: self.endpoint.name.clone(), ty: self.ty.clone(), parts: Vec::new(), bytes: Vec::new() }
    }

    pub fn without_rows(&self) -> Arc<dyn Table> {
        Arc::new(self.copy())
    }

    /// A schema without a key has its rows for keys.
    pub(super) fn row_in<'e>(key: &'e [u8], value: &'e [u8]) -> &'e [u8] {
        if value.is_empty() { key } else { value }
    }
}

impl Store {
    /// Has `work` see the store as it is at one moment.
    pub(crate) fn at_one_moment<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _reading = self.0.unchecked_transaction()?;
        work()
    }

    /// A number that is new whenever a source's rows are.
    pub(crate) fn stamp(&self, source: &Source) -> Result<i64> {
        let sql = "select stamp from live_owners where kind = ? and name = ? and outline = ? and left_at is null";
        match self.one(sql, (Kind::Source.word(), &*source.endpoint.name, source.outline()))? {
            Some((stamp,)) => Ok(stamp),
            None => invalid!("`{}` has been declared anew since this source was", source.endpoint.name),
        }
    }

    pub(crate) fn table(&self, source: &Source, control: &Control) -> Result<Arc<dyn Table>> {
        let (mut copy, mut rows) = (source.copy(), 0);
        self.spaces_of(Kind::Source, &copy.name)?.get(0).scan([&[], &[row::BEYOND]], |key, count, value| {
            for _ in 0..count {
                if rows % BATCH_ROWS as u64 == 0 {
                    copy.bytes.last_mut().into_iter().for_each(Vec::shrink_to_fit);
                    copy.bytes.push(Vec::new());
                    copy.parts.push(rows..rows);
                }
                let last = copy.parts.len() - 1;
                copy.bytes[last].extend(Source::row_in(key, value));
                (copy.parts[last].end, rows) = (rows + 1, rows + 1);
            }
            Ok(!control.is_cancelled())
        })?;
        if control.is_cancelled() { Err(Error::Cancelled) } else { Ok(Arc::new(copy)) }
    }
}

impl Table for Copy {
    fn columns(&self) -> &[(Name, Type)] {
        self.ty.fields()
    }

    fn parts(&self) -> &[Range<u64>] {
        &self.parts
    }

    fn read(
        &self,
        part: usize,
        columns: &[usize],
        selection: Option<&BooleanBuffer>,
    ) -> std::result::Result<Batches, ReadError> {
        let mut rest = &self.bytes[part][..];
        let rows = self.parts[part].clone().map(|_| row::take(&mut rest, &self.ty)).enumerate();
        let rows = rows.filter(|(row, _)| selection.is_none_or(|it| it.value(*row))).map(|(_, row)| row).collect_vec();
        let wanted = self.ty.parts().enumerate().flat_map(|(column, ty)| vec![columns.contains(&column); ty.width()]);
        let records = row::decode(&rows, &self.ty, &[true].into_iter().chain(wanted).collect_vec());
        let batch = RecordBatch::from(records.as_struct()).project(columns).expect("they are its columns");
        Ok(Box::new((!rows.is_empty()).then_some(Ok(batch)).into_iter()))
    }

    fn places(&self, rows: &[u64]) -> std::result::Result<Vec<Place>, ReadError> {
        Ok(rows.iter().map(|row| Place { file: self.name.clone(), spot: Spot::Row(row + 1) }).collect())
    }
}
