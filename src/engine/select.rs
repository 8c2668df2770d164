//! Reads a table of a database. The database is told what it can use of the conditions, and all of them are tested
//! again on the rows that it sends.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringViewArray};
use arrow::datatypes::DataType;
use datafusion_common::Result;

use itertools::Itertools;

use super::batch::Batch;
use super::execute::{Run, Wanted, with};
use super::flow::Flow;
use super::source::Source;
use super::vector::value_at;
use crate::io::{Filter, Selectable, Test};
use crate::optimize::{Column, Formula, Kernel, KeyColumns, Term};
use crate::siql::{Comparison, Op};
use crate::value::{Type, Value};

/// Sending more keys than this costs about as much as reading the table.
const MOST_KEYS: usize = 100_000;

/// What a test is about: a column of the table, or else the position.
type Subject = Option<usize>;

impl Run<'_> {
    pub fn select(
        &mut self,
        source: Arc<Source>,
        mut read: Vec<(usize, Column)>,
        mut positions: Vec<Column>,
        conditions: &[Formula],
        wanted: &Wanted,
    ) -> Result<Flow> {
        let conditions = self.specialise_conditions(conditions)?;
        let needed = with(wanted, &conditions);
        read.retain(|(_, column)| needed.contains(&column.id));
        positions.retain(|column| needed.contains(&column.id));

        let mut translation = Translation { run: self, source: &source, read: &read };
        let filter = Filter::All(conditions.iter().map(|it| translation.rows_where(it, true)).try_collect()?);
        let leaves = read.iter().map(|(leaf, _)| *leaf).sorted().dedup().collect_vec();
        let places = read.iter().map(|(leaf, _)| leaves.partition_point(|other| other < leaf));
        let places = places.chain(positions.iter().map(|_| leaves.len())).collect_vec();
        let (is_numbered, size) = (!positions.is_empty(), source.size()?);
        let columns = read.into_iter().map(|(_, column)| column).chain(positions).collect();

        let (bags, control) = (self.engine.bags.clone(), self.engine.control.clone());
        let flow = Flow::new(columns, 1, size, move |_| {
            let (places, control) = (places.clone(), control.clone());
            Ok(Box::new(source.select(&leaves, is_numbered, &filter, &bags)?.map_ok(move |(arrays, rows)| {
                control.count_rows(rows);
                Batch { arrays, rows }.project(&places)
            })))
        });
        self.filter_at_once(flow, &conditions, wanted)
    }
}

/// As text the file, and as an int the row number, of a database's rows at these positions.
pub fn place(source: &Source, table: &dyn Selectable, positions: &Int64Array, ty: &DataType) -> Result<ArrayRef> {
    if *ty == DataType::Int64 {
        return Ok(Arc::new(table.numbers(positions).map_err(|error| source.failure(error))?));
    }
    let location = table.location();
    Ok(Arc::new(StringViewArray::from_iter(positions.iter().map(|position| position.map(|_| &*location)))))
}

struct Translation<'a, 'run> {
    run: &'a mut Run<'run>,
    source: &'a Source,
    read: &'a [(usize, Column)],
}

impl Translation<'_, '_> {
    /// A filter that passes at least the rows in which the condition has this outcome, and so is not null.
    fn rows_where(&mut self, condition: &Formula, outcome: bool) -> Result<Filter> {
        let (op, operands) = match condition.term() {
            Term::Constant(value) if *value != Value::Bool(outcome) => return Ok(Filter::NOTHING),
            Term::Column(_) => return Ok(self.test(condition, Test::Among(vec![Value::Bool(outcome)]))),
            Term::Call(Kernel::In(keys), probe, _) if outcome => return self.among(keys, probe),
            Term::Call(Kernel::Op(op), operands, _) => (*op, &operands[..]),
            _ => return Ok(Filter::EVERYTHING),
        };
        Ok(match (op, operands) {
            (Op::Not, [inner]) => self.rows_where(inner, !outcome)?,
            (Op::And | Op::Or, _) => {
                let parts = operands.iter().map(|operand| self.rows_where(operand, outcome)).try_collect()?;
                if (op == Op::And) == outcome { Filter::All(parts) } else { Filter::Any(parts) }
            }
            (Op::IsNull, [operand]) => self.test(operand, if outcome { Test::Null } else { Test::Present }),
            (Op::Same | Op::Compare(_), [a, b]) => match (a.as_constant(), b.as_constant()) {
                (_, Some(value)) => self.comparison(op, a, value, outcome),
                (Some(value), _) => {
                    let flipped = if let Op::Compare(comparison) = op { Op::Compare(comparison.flipped()) } else { op };
                    self.comparison(flipped, b, value, outcome)
                }
                _ => Filter::EVERYTHING,
            },
            _ => Filter::EVERYTHING,
        })
    }

    fn comparison(&self, op: Op, operand: &Formula, value: &Value, outcome: bool) -> Filter {
        let compared = |comparison: Comparison| match if outcome { comparison } else { comparison.opposite() } {
            Comparison::Equal => self.test(operand, Test::Among(vec![value.clone()])),
            comparison => self.test(operand, Test::Compare(comparison, value.clone())),
        };
        match (op, value) {
            (Op::Compare(_), Value::Null) => Filter::NOTHING,
            (Op::Compare(comparison), _) => compared(comparison),
            (_, Value::Null) => self.test(operand, if outcome { Test::Null } else { Test::Present }),
            _ if outcome => compared(Comparison::Equal),
            _ => Filter::Any(vec![compared(Comparison::Equal), self.test(operand, Test::Null)]),
        }
    }

    /// Each part of the probe is tested by itself.
    fn among(&mut self, keys: &KeyColumns, probe: &[Formula]) -> Result<Filter> {
        let (stored, mut tests) = (self.run.stage(keys.stage)?, Vec::new());
        for (column, operand) in keys.columns.iter().zip(probe).filter(|(_, it)| self.subject(it).is_some()) {
            let array = stored.arrays(&[*column])?.remove(0);
            let mut values =
                (0..array.len()).map(|row| value_at(&array, row)).unique().take(MOST_KEYS + 1).collect_vec();
            if values.len() <= MOST_KEYS {
                values.retain(|value| *value != Value::Null);
                let null = (array.null_count() > 0).then(|| self.test(operand, Test::Null));
                tests.push(Filter::Any([self.test(operand, Test::Among(values))].into_iter().chain(null).collect()));
            }
        }
        Ok(Filter::All(tests))
    }

    fn test(&self, operand: &Formula, test: Test) -> Filter {
        match (self.subject(operand), test) {
            (Some(Some(column)), test) => Filter::Column(column, test),
            (Some(None), Test::Among(values)) => {
                let ints = values.iter().map(|value| if let Value::Int(int) = value { Some(*int) } else { None });
                ints.collect::<Option<_>>().map_or(Filter::EVERYTHING, Filter::Positions)
            }
            _ => Filter::EVERYTHING,
        }
    }

    /// It sees through the casts that keep every value as it is.
    fn subject(&self, operand: &Formula) -> Option<Subject> {
        match operand.term() {
            Term::Call(Kernel::Op(Op::Cast), inner, _)
                if matches!(operand.ty(), DataType::Decimal128(..) | DataType::Timestamp(..)) =>
            {
                self.subject(&inner[0])
            }
            Term::Column(id) => {
                let Some((leaf, _)) = self.read.iter().find(|(_, column)| column.id == *id) else { return Some(None) };
                let column = self.source.column_of(*leaf);
                let ty = &self.source.table.columns()[column].1;
                (!ty.is_compound() && !matches!(ty, Type::Bag { .. })).then_some(Some(column))
            }
            _ => None,
        }
    }
}
