//! The bags that rows hold. Each distinct bag is stored once and stands in a column as its number,
//! so copying, joining and grouping on one cost the same whatever its size.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, LargeBinaryArray};
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::Rows;
use datafusion_common::Result;
use itertools::Itertools;

use super::encoding::{from_rows, to_rows};
use crate::io::arrow_type;
use crate::value::Type;

/// Each element's encoded columns, after their length.
type Stored = Arc<[u8]>;

#[derive(Clone, Debug, Default)]
pub struct Bags(Arc<Mutex<Store>>);

#[derive(Debug, Default)]
struct Store {
    numbers: HashMap<Stored, i64, foldhash::fast::RandomState>,
    bags: Vec<Stored>,
    bytes: usize,
}

impl Bags {
    fn store(&self) -> std::sync::MutexGuard<'_, Store> {
        self.0.lock().expect("no holder panics")
    }

    pub fn bytes(&self) -> usize {
        self.store().bytes
    }

    /// A bag, or null, for each range of the elements. Unless `ordered`, equal bags get equal numbers.
    pub fn pack(
        &self,
        elements: &[ArrayRef],
        ranges: impl Iterator<Item = Option<Range<usize>>>,
        ordered: bool,
    ) -> Result<ArrayRef> {
        let rows = elements.first().map(|_| to_rows(elements)).transpose()?;
        let encode = |range: Range<usize>| {
            let mut elements = range.filter_map(|index| Some(rows.as_ref()?.row(index).data())).collect_vec();
            if !ordered {
                elements.sort_unstable();
            }
            let mut bytes = Vec::new();
            for element in elements {
                bytes.extend((element.len() as u32).to_le_bytes());
                bytes.extend(element);
            }
            Stored::from(bytes)
        };
        let encoded = ranges.map(|range| range.map(encode)).collect_vec();
        let Store { numbers, bags, bytes } = &mut *self.store();
        let mut number = |bag: Stored| {
            *numbers.entry(bag).or_insert_with_key(|bag| {
                *bytes += bag.len();
                bags.push(bag.clone());
                bags.len() as i64 - 1
            })
        };
        Ok(Arc::new(encoded.into_iter().map(|bag| bag.map(&mut number)).collect::<Int64Array>()))
    }

    /// The elements of all the bags as columns of these types, and each bag's range in them. A null bag is empty.
    pub fn unpack(
        &self,
        numbers: &ArrayRef,
        types: impl IntoIterator<Item = DataType>,
    ) -> Result<(Vec<Range<usize>>, Vec<ArrayRef>)> {
        let bags = {
            let store = self.store();
            numbers
                .as_primitive::<Int64Type>()
                .iter()
                .map(|number| number.map(|number| store.bags[number as usize].clone()))
                .collect_vec()
        };
        let (mut ranges, mut elements) = (Vec::new(), Vec::new());
        for bag in &bags {
            let (start, mut rest) = (elements.len(), bag.as_deref().unwrap_or_default());
            while let Some((length, after)) = rest.split_first_chunk() {
                let element;
                (element, rest) = after.split_at(u32::from_le_bytes(*length) as usize);
                elements.push(element);
            }
            ranges.push(start..elements.len());
        }
        Ok((ranges, from_rows(elements, types)?))
    }

    /// Bytes for each element that sort as the elements do. Numbers of bags would not.
    pub fn element_keys(&self, columns: &[ArrayRef], element: &Type) -> Result<Rows> {
        let key = |(column, ty): (&ArrayRef, Type)| {
            if let Type::Bag { element, .. } = ty { self.sort_keys(column, &element) } else { Ok(column.clone()) }
        };
        to_rows(&columns.iter().zip(element.columns()).map(key).collect::<Result<Vec<_>>>()?)
    }

    /// Bytes for each bag that sort as its ascending elements do, one after another.
    pub fn sort_keys(&self, numbers: &ArrayRef, element: &Type) -> Result<ArrayRef> {
        let (ranges, columns) = self.unpack(numbers, element.columns().iter().map(arrow_type))?;
        let keys = self.element_keys(&columns, element)?;
        let key =
            |range: Range<usize>| range.map(|index| keys.row(index).data()).sorted_unstable().collect_vec().concat();
        Ok(Arc::new(
            ranges
                .into_iter()
                .enumerate()
                .map(|(row, range)| numbers.is_valid(row).then(|| key(range)))
                .collect::<LargeBinaryArray>(),
        ))
    }
}
