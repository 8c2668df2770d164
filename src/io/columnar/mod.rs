//! Files that decode to Arrow arrays, one or many, as a table of the language's types.

mod convert;
mod partition;
pub mod retype;
mod schema;
#[cfg(test)]
pub mod tests;
mod text;
mod types;

use std::fmt::{Debug, Display};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::Fields;
use itertools::Itertools;
use rayon::prelude::*;

use super::{BATCH_ROWS, Batches, Input, Pages, Place, ReadError, Request, Spot, Table, batch_schema, nested_type};
use crate::control::Control;
use crate::value::{Name, Type, Value};
pub use convert::widen;
pub use convert::{ticks, too_fine};
pub use retype::value as value_at;
use schema::Stored;
pub use text::hex;
pub use types::{MOST_DEPTH, Mark, children};

/// Batches of arrays, each of any Arrow type that has its field's type in the language.
pub type Decoded = Box<dyn Iterator<Item = Result<Vec<ArrayRef>, ReadError>> + Send>;

/// Turns a decoded array into one of its column's type.
pub type Finish = Box<dyn Fn(&ArrayRef) -> Result<ArrayRef, ReadError> + Send + Sync>;

/// One file of a format. Its methods may panic on a damaged file, as decoders do.
pub trait Decoder: Debug + Send + Sync + Sized + 'static {
    const FORMAT: &str;

    fn open(input: &Input) -> Result<Self, ReadError>;

    fn fields(&self) -> &Fields;

    /// How many rows each part has.
    fn part_rows(&self) -> Vec<u64>;

    /// The least and the greatest value of a field in a part, as arrays of one, where they can be trusted.
    fn bounds(&self, _part: usize, _field: usize) -> Option<(ArrayRef, ArrayRef)> {
        None
    }

    /// Whether a field is known to have no null in a part.
    fn is_full(&self, _part: usize, _field: usize) -> bool {
        false
    }

    /// Some fields (ascending, at least one) of a part, in batches of at most [`BATCH_ROWS`]. A selection has some
    /// of the part's rows, and not all.
    fn decode(&self, part: usize, fields: &[usize], selection: Option<&BooleanBuffer>) -> Result<Decoded, ReadError>;

    /// A field of a part as pages, if it can be read so.
    fn pages(&self, _part: usize, _field: usize, _finish: Finish) -> Option<Box<dyn Pages>> {
        None
    }

    /// A file that could not be read, or was rewritten meanwhile, only seems damaged.
    fn damaged(input: &Input, cause: impl Display) -> ReadError {
        let error = || input.error(format!("the file is damaged, or is not {}: {cause}", Self::FORMAT));
        input.read_at(0, &mut []).err().unwrap_or_else(error)
    }
}

#[derive(Debug)]
pub struct ColumnarTable<D> {
    columns: Vec<(Name, Type)>,
    parts: Vec<Range<u64>>,
    /// Where each part is.
    homes: Vec<(Arc<File<D>>, usize)>,
}

#[derive(Debug)]
struct File<D> {
    input: Input,
    decoder: D,
    first_row: u64,
    /// How it holds each of the table's columns, if it does.
    columns: Vec<Option<Stored>>,
    /// What its folders give for the table's last columns, as arrays of one.
    constants: Vec<ArrayRef>,
}

pub fn open<D: Decoder>(inputs: &[Input], request: &Request, control: &Control) -> Result<ColumnarTable<D>, ReadError> {
    request.allow_options(&["missingColumns"])?;
    let open = |input| request.stop_if_cancelled(control).and_then(|()| guard::<D, _>(input, || D::open(input)));
    let decoders: Vec<D> = inputs.par_iter().map(open).collect::<Vec<_>>().into_iter().try_collect()?;
    let fields = inputs.iter().zip(decoders.iter().map(D::fields)).collect_vec();
    let is_stored = |name: &str| fields.iter().any(|(_, fields)| fields.find(name).is_some());
    let partitions = partition::find(inputs, request, is_stored)?;
    let mut of_files = request.clone();
    of_files.declared.retain(|(name, _)| partitions.iter().all(|partition| partition.name != *name));
    let (mut columns, stored) = schema::unite(&fields, &of_files)?;
    columns.extend(partitions.iter().map(|partition| (partition.name.clone(), partition.ty.clone())));

    let (mut table, mut end) = (ColumnarTable { columns, parts: Vec::new(), homes: Vec::new() }, 0u64);
    for (index, input, decoder, mut columns) in itertools::izip!(0.., inputs, decoders, stored) {
        columns.resize_with(table.columns.len(), || None);
        let constants = partitions.iter().map(|partition| partition.values.slice(index, 1)).collect();
        let file = Arc::new(File { input: input.clone(), decoder, first_row: end, columns, constants });
        for (part, rows) in file.decoder.part_rows().into_iter().enumerate().filter(|(_, rows)| *rows > 0) {
            if rows > u32::MAX.into() {
                return Err(D::damaged(input, format!("one part of it is said to have {rows} rows")));
            }
            table.parts.push(end..end + rows);
            table.homes.push((file.clone(), part));
            end += rows;
        }
    }
    for column in 0..table.columns.len() {
        let (name, ty) = &table.columns[column];
        if matches!(ty, Type::Decimal(_)) && request.declared.iter().any(|(declared, _)| declared == name) {
            table.columns[column].1 = Type::Decimal(table.scale(column, request, control)?);
        }
    }
    Ok(table)
}

impl<D: Decoder> ColumnarTable<D> {
    /// The scale of a column that is declared a decimal. Floats and text have to be read for it.
    fn scale(&self, column: usize, request: &Request, control: &Control) -> Result<u8, ReadError> {
        let mut scale = self.columns[column].1.scale();
        for (part, (file, _)) in self.homes.iter().enumerate() {
            let Some(Stored { ty: ty @ (Type::Float | Type::Text), .. }) = &file.columns[column] else { continue };
            for arrays in self.read_as(part, vec![(column, ty.clone())], None)? {
                request.stop_if_cancelled(control)?;
                let array = &arrays?[0];
                control.count_rows(array.len());
                scale = scale.max(retype::scale(array));
            }
        }
        Ok(scale)
    }

    fn read_as(
        &self,
        part: usize,
        columns: Vec<(usize, Type)>,
        selection: Option<&BooleanBuffer>,
    ) -> Result<Decoded, ReadError> {
        let (file, own_part) = self.homes[part].clone();
        let all = (self.parts[part].end - self.parts[part].start) as usize;
        let mut remaining = selection.map_or(all, BooleanBuffer::count_set_bits);
        let selection = selection.filter(|_| remaining < all);
        let stored = columns.iter().filter_map(|(column, _)| file.columns[*column].as_ref());
        let fields = stored.map(|stored| stored.field).sorted().collect_vec();
        let mut decoded = if fields.is_empty() || remaining == 0 {
            Box::new(std::iter::repeat(Ok(Vec::new())))
        } else {
            guard::<D, _>(&file.input, || file.decoder.decode(own_part, &fields, selection))?
        };
        Ok(Box::new(std::iter::from_fn(move || {
            // After an error, none remain.
            let most = Some(std::mem::take(&mut remaining)).filter(|most| *most > 0)?;
            Some(guard::<D, _>(&file.input, || {
                let miscounted = || D::damaged(&file.input, "it does not have the rows that it counts");
                let arrays = decoded.next().ok_or_else(miscounted)??;
                let rows = arrays.first().map_or(most.min(BATCH_ROWS), |array| array.len());
                let left = most.checked_sub(rows).filter(|_| rows > 0).ok_or_else(miscounted)?;
                let finish = |(column, ty): &(usize, Type)| match &file.columns[*column] {
                    Some(stored) => file.convert(&arrays[fields.partition_point(|it| *it < stored.field)], stored, ty),
                    None => Ok(match file.constant(*column) {
                        Some(one) => take(one, &UInt32Array::from_value(0, rows), None).expect("it has a value"),
                        None => new_null_array(&nested_type(ty), rows),
                    }),
                };
                columns.iter().map(finish).try_collect().inspect(|_| remaining = left)
            }))
        })))
    }
}

impl<D: Decoder> File<D> {
    fn constant(&self, column: usize) -> Option<&ArrayRef> {
        self.constants.get(column.checked_sub(self.columns.len() - self.constants.len())?)
    }

    fn convert(&self, array: &ArrayRef, stored: &Stored, ty: &Type) -> Result<ArrayRef, ReadError> {
        let error = |cause| column_error(&self.input, self.decoder.fields()[stored.field].name(), cause);
        let array = convert::array(array, stored.mark, &stored.ty).map_err(error)?;
        retype::array(array, &stored.ty, ty).map_err(|cause| match &stored.widened_by {
            Some(other) => error(format!("{cause}, which the column has in {other}")).hint(schema::DECLARE),
            None => error(cause),
        })
    }
}

impl<D: Decoder> Table for ColumnarTable<D> {
    fn columns(&self) -> &[(Name, Type)] {
        &self.columns
    }

    fn parts(&self) -> &[Range<u64>] {
        &self.parts
    }

    fn bounds(&self, part: usize, column: usize) -> Option<(Value, Value)> {
        let ((file, part), ty) = (&self.homes[part], &self.columns[column].1);
        if let Some(one) = file.constant(column).filter(|_| *ty != Type::Float) {
            return retype::value(one, 0).map(|value| (value.clone(), value));
        }
        let stored = file.columns[column].as_ref()?;
        let find = || {
            let (least, greatest) = file.decoder.bounds(*part, stored.field)?;
            retype::keeps_order(least.data_type(), &stored.ty, ty).then_some(())?;
            let value = |bound| retype::value(&file.convert(&bound, stored, ty).ok()?, 0);
            Some((value(least)?, value(greatest)?))
        };
        catch_unwind(AssertUnwindSafe(find)).ok()?
    }

    fn is_full(&self, column: usize) -> bool {
        let is_full = |(file, part): &(Arc<File<D>>, usize)| {
            file.columns[column].as_ref().is_some_and(|it| it.ty != Type::Null && file.decoder.is_full(*part, it.field))
        };
        self.homes.iter().all(is_full)
    }

    fn read(&self, part: usize, columns: &[usize], selection: Option<&BooleanBuffer>) -> Result<Batches, ReadError> {
        let schema = batch_schema(self, columns);
        let columns = columns.iter().map(|&column| (column, self.columns[column].1.clone())).collect();
        let input = self.homes[part].0.input.clone();
        let batch = move |arrays| RecordBatch::try_new(schema.clone(), arrays).map_err(|why| D::damaged(&input, why));
        Ok(Box::new(self.read_as(part, columns, selection)?.map(move |arrays| batch(arrays?))))
    }

    fn pages(&self, part: usize, column: usize) -> Option<Box<dyn Pages>> {
        let ((file, part), ty) = (&self.homes[part], self.columns[column].1.clone());
        let (field, own) = (file.columns[column].as_ref()?.field, file.clone());
        let finish =
            move |array: &ArrayRef| own.convert(array, own.columns[column].as_ref().expect("it is there"), &ty);
        file.decoder.pages(*part, field, Box::new(finish))
    }

    fn places(&self, rows: &[u64]) -> Result<Vec<Place>, ReadError> {
        let place = |row: &u64| {
            let (file, _) = &self.homes[self.parts.partition_point(|part| part.end <= *row)];
            Place { file: file.input.shown().clone(), spot: Spot::Row(row - file.first_row + 1) }
        };
        Ok(rows.iter().map(place).collect())
    }
}

pub fn column_error(input: &Input, column: &str, cause: impl Display) -> ReadError {
    ReadError::at(format!("{}, column `{column}`", input.shown()), cause)
}

pub fn guard<D: Decoder, T>(input: &Input, work: impl FnOnce() -> Result<T, ReadError>) -> Result<T, ReadError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(D::damaged(input, "its data cannot be decoded")))
}
