//! A table, view or query as a source: its columns' types, its rows' positions and their places.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, Int64Array, LargeBinaryArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use itertools::Itertools;

use super::driver::{Chunk, Description, Driver, Identity};
use super::narrow;
use crate::control::Control;
use crate::io::columnar::retype;
use crate::io::selection::Selected;
use crate::io::{Batches, Filter, Place, ReadError, Request, Selectable, Spot, Table, batch_schema};
use crate::value::{Name, Quoted, Type, Value};

type Chunks = Box<dyn Iterator<Item = Result<Chunk, ReadError>> + Send>;

#[derive(Clone)]
pub struct Relation {
    shared: Arc<Shared>,
    columns: Arc<[(Name, Type)]>,
    certain: Arc<[bool]>,
}

/// What does not change as columns are settled.
struct Shared {
    about: Description,
    driver: Box<dyn Driver>,
    declared: Vec<Option<Type>>,
    /// The columns that a person finds a row by.
    key: Vec<usize>,
    /// Every cell, once a query has run or rows without an identity have been numbered.
    held: OnceLock<Result<Arc<[Chunk]>, ReadError>>,
    /// Every row's identity, ascending.
    identities: OnceLock<Result<Vec<i64>, ReadError>>,
    size: OnceLock<Result<u64, ReadError>>,
}

impl Relation {
    pub fn new(about: Description, driver: Box<dyn Driver>, request: &Request) -> Result<Self, ReadError> {
        if let Some(name) = about.columns.iter().duplicates().next() {
            let error = ReadError::at(&about.database, format!("the query has two columns named `{name}`"));
            return Err(error.hint("rename one with `AS`"));
        }
        let declared = request.declared_types(&about.columns)?.into_iter().map(Option::<&Type>::cloned).collect_vec();
        let listed = request.key.iter().filter_map(|name| about.columns.iter().position(|column| column == name));
        let mut key = if request.key.is_empty() { about.primary_key.clone() } else { listed.collect() };
        if key.iter().any(|column| matches!(driver.stored(*column), Type::Bag { .. })) {
            key.clear();
        }
        let ty = |column: usize| declared[column].clone().unwrap_or_else(|| driver.stored(column));
        let columns = about.columns.iter().enumerate().map(|(column, name)| (name.clone(), ty(column))).collect();
        let certain =
            (0..declared.len()).map(|column| driver.is_certain(column) && declared[column].is_none()).collect();
        let (held, identities, size) = Default::default();
        Ok(Self { shared: Arc::new(Shared { about, driver, declared, key, held, identities, size }), columns, certain })
    }
}

impl Shared {
    fn name(&self) -> Name {
        self.about.table.clone().unwrap_or_else(|| "query".into())
    }

    fn error(&self, row: Option<&str>, column: usize, cause: &str) -> ReadError {
        let table = self.about.table.as_ref().map_or("the query".into(), |name| format!("table `{name}`"));
        let (row, name) = (row.map(|row| format!(", {row}")).unwrap_or_default(), &self.about.columns[column]);
        let error = ReadError::at(&self.about.database, format!("{table}{row}, column `{name}`: {cause}"));
        match self.declared[column] {
            Some(Type::Text) => error.hint("convert the column in a `query`"),
            _ => error.hint(format!("declare it as `{}: string` to read its text", Quoted(name))),
        }
    }

    /// The rows as they are held, if they are or have to be.
    fn held(&self, with_positions: bool) -> Result<Option<Arc<[Chunk]>>, ReadError> {
        let must_hold = self.about.table.is_none() || with_positions && self.about.identity == Identity::None;
        let hold = || {
            let (all, mut last) = ((0..self.declared.len()).collect_vec(), 0);
            let numbered = self.driver.fetch(&all, false, &Filter::EVERYTHING).map_ok(|chunk| {
                let numbers = last + 1..=last + chunk.rows as i64;
                last = *numbers.end();
                Chunk { positions: Some(Int64Array::from_iter_values(numbers)), ..chunk }
            });
            numbered.collect()
        };
        if must_hold { Some(self.held.get_or_init(hold)) } else { self.held.get() }.cloned().transpose()
    }

    fn chunks(&self, columns: &[usize], with_positions: bool, filter: &Filter) -> Result<Chunks, ReadError> {
        let Some(held) = self.held(with_positions)? else {
            if columns.is_empty() && !with_positions {
                let (rows, step) = (self.driver.count()? as usize, crate::io::BATCH_ROWS);
                let empty =
                    move |start| Ok(Chunk { rows: step.min(rows - start), columns: Vec::new(), positions: None });
                return Ok(Box::new((0..rows).step_by(step).map(empty)));
            }
            return Ok(Box::new(self.driver.fetch(columns, with_positions, filter)));
        };
        let part = |chunk: &Chunk| Chunk {
            rows: chunk.rows,
            columns: columns.iter().map(|column| chunk.columns[*column].clone()).collect(),
            positions: chunk.positions.clone().filter(|_| with_positions),
        };
        Ok(Box::new(held.iter().map(part).collect_vec().into_iter().map(Ok)))
    }

    fn survey(&self, columns: &[usize]) -> Result<(), ReadError> {
        let open = columns.iter().copied().filter(|column| !self.driver.is_certain(*column)).collect_vec();
        if open.is_empty() { Ok(()) } else { self.driver.survey(&open, self.held(false)?.as_deref()) }
    }

    /// The type that a surveyed column is read as.
    fn final_type(&self, column: usize) -> Result<Type, ReadError> {
        Ok(match (self.driver.stored(column), &self.declared[column]) {
            (stored, Some(declared)) if !retype::is_possible(&stored, declared) => {
                return Err(self.error(
                    None,
                    column,
                    &format!("it holds {stored}, which cannot be read as {declared}"),
                ));
            }
            (Type::Text | Type::Float, Some(Type::Decimal(_))) => {
                let scale =
                    |chunk: Chunk| self.driver.decode(column, &chunk.columns[0]).map_or(0, |it| retype::scale(&it));
                Type::Decimal(self.chunks(&[column], false, &Filter::EVERYTHING)?.map_ok(scale).fold_ok(0, u8::max)?)
            }
            (stored @ Type::Decimal(_), Some(Type::Decimal(_))) | (stored, None) => stored,
            (_, Some(declared)) => declared.clone(),
        })
    }

    /// How a person finds each of these rows: by its key, or failing that by its rowid or number.
    fn keys(&self, positions: &[i64]) -> Result<Vec<String>, ReadError> {
        let mut found = HashMap::new();
        if !self.key.is_empty() && !positions.is_empty() {
            found.extend(positions.iter().map(|position| (*position, None)));
            self.survey(&self.key)?;
            for chunk in self.chunks(&self.key, true, &Filter::Positions(positions.to_vec()))? {
                let Chunk { columns, positions, .. } = chunk?;
                for (row, position) in positions.iter().flat_map(|positions| positions.values()).enumerate() {
                    found.entry(*position).and_modify(|key| *key = self.spell_key(&columns, row));
                }
            }
        }
        let key = |position: &i64| match found.get(position) {
            Some(Some(key)) => Ok(key.clone()),
            _ if self.about.identity == Identity::Rowid => Ok(format!("rowid = {position}")),
            _ => Ok(format!("row {}", self.numbering()?(*position))),
        };
        positions.iter().map(key).collect()
    }

    fn spell_key(&self, cells: &[LargeBinaryArray], row: usize) -> Option<String> {
        let parts = self.key.iter().zip(cells).map(|(column, cells)| {
            let value = retype::value(&self.driver.decode(*column, &cells.slice(row, 1)).ok()?, 0);
            Some(format!("{} = {}", Quoted(&self.about.columns[*column]), value.unwrap_or(Value::Null)))
        });
        Some(parts.collect::<Option<Vec<_>>>()?.join(", "))
    }

    /// From a row's position to its number.
    fn numbering(&self) -> Result<impl Fn(i64) -> i64, ReadError> {
        let read = || {
            let mut all = Vec::new();
            for chunk in self.driver.fetch(&[], true, &Filter::EVERYTHING) {
                all.extend(chunk?.positions.iter().flat_map(|positions| positions.values()));
            }
            all.sort_unstable();
            Ok(all)
        };
        let all = (self.about.identity != Identity::None).then(|| self.identities.get_or_init(read).as_ref());
        let all = all.transpose().map_err(Clone::clone)?;
        Ok(move |position| all.map_or(position, |all| all.partition_point(|other| *other <= position) as i64))
    }
}

impl Relation {
    fn convert(&self, column: usize, cells: &LargeBinaryArray) -> Result<ArrayRef, String> {
        let driver = &self.shared.driver;
        retype::array(driver.decode(column, cells)?, &driver.stored(column), &self.columns[column].1)
    }

    /// Reads the column again with its rows' positions, to name the row that does not convert.
    fn misfit(&self, column: usize, filter: &Filter, cause: &str) -> Result<ReadError, ReadError> {
        for chunk in self.shared.chunks(&[column], true, filter)? {
            let Chunk { columns, positions: Some(positions), .. } = chunk? else { break };
            let fault = |row| Some((row, self.convert(column, &columns[0].slice(row, 1)).err()?));
            if self.convert(column, &columns[0]).is_err()
                && let Some((row, cause)) = (0..positions.len()).find_map(fault)
            {
                return Ok(self.shared.error(Some(&self.shared.keys(&[positions.value(row)])?[0]), column, &cause));
            }
        }
        Ok(self.shared.error(None, column, cause))
    }

    /// The filter over the stored values.
    fn narrowed(&self, filter: &Filter) -> Filter {
        match filter {
            Filter::All(parts) => Filter::All(parts.iter().map(|part| self.narrowed(part)).collect()),
            Filter::Any(parts) => Filter::Any(parts.iter().map(|part| self.narrowed(part)).collect()),
            Filter::Column(column, test) => {
                let test = narrow::test(test, &self.shared.driver.stored(*column), &self.columns[*column].1);
                test.map_or(Filter::EVERYTHING, |test| Filter::Column(*column, test))
            }
            Filter::Positions(_) => filter.clone(),
        }
    }
}

impl Table for Relation {
    fn columns(&self) -> &[(Name, Type)] {
        &self.columns
    }

    fn is_settled(&self) -> bool {
        !self.certain.contains(&false)
    }

    fn settle(&self, columns: &[usize], _: &Control) -> Result<Option<Arc<dyn Table>>, ReadError> {
        let open = columns.iter().copied().filter(|column| !self.certain[*column]).collect_vec();
        if open.is_empty() {
            return Ok(None);
        }
        self.shared.survey(&open)?;
        let (mut columns, mut certain) = (self.columns.to_vec(), self.certain.to_vec());
        for column in open {
            (columns[column].1, certain[column]) = (self.shared.final_type(column)?, true);
        }
        Ok(Some(Arc::new(Self { shared: self.shared.clone(), columns: columns.into(), certain: certain.into() })))
    }

    fn selectable(&self) -> Option<&dyn Selectable> {
        Some(self)
    }

    fn parts(&self) -> &[Range<u64>] {
        &[]
    }

    fn read(&self, _: usize, _: &[usize], _: Option<&BooleanBuffer>) -> Result<Batches, ReadError> {
        unreachable!("it has no parts")
    }

    fn places(&self, positions: &[u64]) -> Result<Vec<Place>, ReadError> {
        let keys = self.shared.keys(&positions.iter().map(|position| *position as i64).collect_vec())?;
        let table = self.shared.name();
        let place = |key| Place { file: self.location(), spot: Spot::Key { table: table.clone(), key } };
        Ok(keys.into_iter().map(place).collect())
    }
}

impl Selectable for Relation {
    fn location(&self) -> Name {
        self.shared.about.database.clone()
    }

    fn is_certain(&self, column: usize) -> bool {
        self.certain[column]
    }

    fn size(&self) -> Result<u64, ReadError> {
        match self.shared.held(false)? {
            Some(held) => Ok(held.iter().map(|chunk| chunk.rows as u64).sum()),
            None => self.shared.size.get_or_init(|| self.shared.driver.estimate()).clone(),
        }
    }

    fn select(&self, columns: &[usize], with_positions: bool, filter: &Filter) -> Result<Selected, ReadError> {
        let (this, columns, filter) = (self.clone(), columns.to_vec(), self.narrowed(filter));
        let (chunks, schema) = (self.shared.chunks(&columns, with_positions, &filter)?, batch_schema(self, &columns));
        Ok(Box::new(chunks.map(move |chunk| {
            let Chunk { rows, columns: cells, positions } = chunk?;
            let arrays = columns.iter().zip(&cells).map(|(column, cells)| {
                let blame = |cause: String| this.misfit(*column, &filter, &cause).unwrap_or_else(|error| error);
                this.convert(*column, cells).map_err(blame)
            });
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            let batch = RecordBatch::try_new_with_options(schema.clone(), arrays.try_collect()?, &options);
            Ok((batch.expect("each array has its column's type"), positions))
        })))
    }

    fn numbers(&self, positions: &Int64Array) -> Result<Int64Array, ReadError> {
        Ok(positions.unary(self.shared.numbering()?))
    }
}

impl fmt::Debug for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.shared.name(), self.location())
    }
}
