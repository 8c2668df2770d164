//! Reads a source: skips the parts that its conditions rule out, tests the sharpest conditions on
//! their own columns first, and reads the other columns only where rows are left.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{concat_batches, filter_record_batch};
use datafusion::error::Result;
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::repartition::RepartitionExec;
use futures::{FutureExt, StreamExt, stream};
use itertools::Itertools;

use super::bags::Bags;
use super::evaluate::Evaluator;
use super::execute::{Run, Wanted, with};
use super::flow::{Flow, ROWS_PER_THREAD, batch, schema};
use super::source::Source;
use crate::control::Control;

use crate::io::BATCH_ROWS;
use crate::optimize::{Column, Formula, Kernel, Term};
use crate::siql::{Comparison, Op, SourceId};
use crate::value::Value;

/// Skipping rows pays only when fewer than one in this many are read.
const SPARSE: usize = 48;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Some columns of a table by their index, and perhaps the rows' positions after them.
#[derive(Clone)]
struct Columns {
    read: Vec<(usize, Column)>,
    position: Option<Column>,
}

struct Scan {
    source: Arc<Source>,
    bags: Bags,
    control: Control,
    /// The conditions tested first, the columns that they read, and the places of those that are needed afterwards.
    sieve: Vec<Formula>,
    tested: Columns,
    kept: Vec<usize>,
    evaluator: Evaluator,
    others: Columns,
    output: Vec<Column>,
}

impl Columns {
    fn all(&self) -> Vec<Column> {
        self.read.iter().map(|(_, column)| column).chain(&self.position).cloned().collect()
    }

    fn only(&self, keep: impl Fn(&Column) -> bool) -> Self {
        Self {
            read: self.read.iter().filter(|(_, column)| keep(column)).cloned().collect(),
            position: self.position.clone().filter(keep),
        }
    }
}

impl Run<'_> {
    pub fn scan(
        &mut self,
        source: SourceId,
        read: Vec<(usize, Column)>,
        position: Option<Column>,
        conditions: Vec<Formula>,
        wanted: &Wanted,
    ) -> Result<Flow> {
        let source = self.engine.sources[&source].clone();
        let table = source.table.clone();
        if table.selectable().is_some() {
            return self.select(source, read, position, &conditions, wanted);
        }
        let (columns, conditions) = (Columns { read, position }, self.specialise_conditions(&conditions)?);
        let mut parts = (0..table.parts().len()).collect_vec();
        for condition in &conditions {
            parts = self.possible_parts(&source, &columns, condition, parts)?;
        }

        let (mut sieve, mut later): (Vec<_>, Vec<_>) = conditions.into_iter().partition(is_sharp);
        if sieve.is_empty() && later.iter().all(|condition| !condition.can_fail()) {
            std::mem::swap(&mut sieve, &mut later);
        }
        let (sieved, needed) = (with(&Wanted::new(), &sieve), with(wanted, &later));
        let tested = columns.only(|column| sieved.contains(&column.id));
        let others = columns.only(|column| needed.contains(&column.id) && !sieved.contains(&column.id));
        let (kept, output): (Vec<_>, Vec<_>) =
            tested.all().into_iter().enumerate().filter(|(_, column)| needed.contains(&column.id)).unzip();
        let (output, evaluator) = ([output, others.all()].concat(), self.evaluator(&tested.all(), &sieve)?);

        let rows: u64 = parts.iter().map(|part| table.parts()[*part].end - table.parts()[*part].start).sum();
        let threads = self.threads.min(rows as usize / ROWS_PER_THREAD).max(1);
        let scan = Arc::new(Scan {
            source,
            bags: self.engine.bags.clone(),
            control: self.engine.control.clone(),
            sieve,
            tested,
            kept,
            evaluator,
            others,
            output,
        });
        let (partitions, queue) = (threads.min(parts.len()).max(1), Arc::new((parts, AtomicUsize::new(0))));
        let mut flow = Flow::generate(scan.output.clone(), partitions, move |_, _| {
            let (scan, queue) = (scan.clone(), queue.clone());
            let parts = std::iter::from_fn(move || queue.0.get(queue.1.fetch_add(1, Relaxed)).copied());
            // Reading never waits, so without a yield a task that is queued behind this one would not move to an idle thread.
            let parts = stream::iter(parts).then(|part| tokio::task::yield_now().map(move |()| part));
            parts
                .flat_map(move |part| {
                    stream::iter(scan.part(part).unwrap_or_else(|error| Box::new([Err(error)].into_iter())))
                })
                .boxed()
        })?;
        if partitions < threads {
            flow.plan = Arc::new(RepartitionExec::try_new(flow.plan, Partitioning::RoundRobinBatch(threads))?);
        }
        if later.is_empty() { Ok(flow) } else { self.filter_at_once(flow, &later, wanted) }
    }

    /// The parts whose bounds leave room for a row that meets the condition.
    fn possible_parts(
        &mut self,
        source: &Source,
        columns: &Columns,
        condition: &Formula,
        mut parts: Vec<usize>,
    ) -> Result<Vec<usize>> {
        let bounds = |formula: &Formula, part: usize| match (formula.term(), &source.table.parts()[part]) {
            (Term::Constant(value), _) => Some((value.clone(), value.clone())),
            (Term::Column(id), rows) => match columns.read.iter().find(|(_, column)| column.id == *id) {
                Some((index, _)) => source.bounds(part, *index),
                None => Some((Value::Int(rows.start as i64 + 1), Value::Int(rows.end as i64))),
            },
            _ => None,
        };
        match condition.term() {
            Term::Constant(_) => parts.clear(),
            Term::Call(Kernel::In(keys), probe, _) if probe.len() == 1 => {
                let set = self.set(keys)?;
                parts.retain(|part| !matches!(bounds(&probe[0], *part), Some((Value::Int(low), Value::Int(high))) if !set.may_meet(low, high)));
            }
            // Bounds say nothing of nulls, so two columns could be the same outside them.
            Term::Call(Kernel::Op(op), sides, _)
                if sides.len() == 2 && sides.iter().any(|side| side.as_constant().is_some()) =>
            {
                parts.retain(|part| {
                    bounds(&sides[0], *part)
                        .zip(bounds(&sides[1], *part))
                        .and_then(|(a, b)| may_hold(*op, &a, &b))
                        .unwrap_or(true)
                });
            }
            _ => {}
        }
        Ok(parts)
    }
}

/// Whether a condition is of a kind that few rows usually meet.
fn is_sharp(condition: &Formula) -> bool {
    let is_lookup = condition.as_equality().is_some() || matches!(condition.term(), Term::Call(Kernel::In(_), ..));
    !condition.can_fail()
        && condition
            .alternatives()
            .map_or(is_lookup, |alternatives| alternatives.iter().all(|demands| demands.iter().any(is_sharp)))
}

/// Whether some value within the bounds `a` compares so with some value within `b`, where that can be told.
fn may_hold(op: Op, a: &(Value, Value), b: &(Value, Value)) -> Option<bool> {
    let (lowest, highest) = (compare(&a.0, &b.1)?, compare(&a.1, &b.0)?);
    match op {
        Op::Same | Op::Compare(Comparison::Equal) => Some(lowest.is_le() && highest.is_ge()),
        Op::Compare(Comparison::Less) => Some(lowest.is_lt()),
        Op::Compare(Comparison::LessEqual) => Some(lowest.is_le()),
        Op::Compare(Comparison::Greater) => Some(highest.is_gt()),
        Op::Compare(Comparison::GreaterEqual) => Some(highest.is_ge()),
        _ => None,
    }
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) | (Value::Timestamp(a), Value::Timestamp(b)) => Some(a.cmp(b)),
        (Value::Date(a), Value::Date(b)) => Some(a.cmp(b)),
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        (Value::Decimal(a), Value::Decimal(b)) if a.scale == b.scale => Some(a.units.cmp(&b.units)),
        _ => None,
    }
}

impl Scan {
    fn part(&self, part: usize) -> Result<Batches> {
        let Range { start, end } = self.source.table.parts()[part];
        self.control.count_rows((end - start) as usize);
        if self.sieve.is_empty() {
            return self.read(part, &self.others, None);
        }
        let (mut passed, mut survivors) = (BooleanBufferBuilder::new((end - start) as usize), Vec::new());
        for tested in self.read(part, &self.tested, None)? {
            let tested = tested?;
            let passing = self.evaluator.passing(&self.sieve, &tested)?;
            passed.append_buffer(&passing);
            survivors.push(filter_record_batch(&tested.project(&self.kept)?, &BooleanArray::new(passing, None))?);
        }
        let passed = passed.finish();
        let count = passed.count_set_bits();
        if count == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        let survivors = concat_batches(&survivors[0].schema(), &survivors)?;
        let others: Batches = if count * SPARSE < passed.len() || self.others.read.is_empty() {
            self.read(part, &self.others, Some(passed))?
        } else {
            let mut offset = 0;
            Box::new(self.read(part, &self.others, None)?.map(move |others| {
                let others = others?;
                offset += others.num_rows();
                Ok(filter_record_batch(
                    &others,
                    &BooleanArray::new(passed.slice(offset - others.num_rows(), others.num_rows()), None),
                )?)
            }))
        };
        let (schema, mut offset) = (schema(&self.output), 0);
        Ok(Box::new(others.map(move |others| {
            let others = others?;
            let beside = survivors.slice(offset, others.num_rows());
            offset += others.num_rows();
            batch(&schema, [beside.columns(), others.columns()].concat(), others.num_rows())
        })))
    }

    fn read(&self, part: usize, columns: &Columns, selection: Option<BooleanBuffer>) -> Result<Batches> {
        let (rows, control) = (self.source.table.parts()[part].clone(), self.control.clone());
        let count = selection.as_ref().map_or((rows.end - rows.start) as usize, BooleanBuffer::count_set_bits);
        let positions = columns.position.as_ref().map(|_| match &selection {
            Some(selection) => {
                Int64Array::from_iter_values(selection.set_indices().map(|row| (rows.start + 1) as i64 + row as i64))
            }
            None => Int64Array::from_iter_values((rows.start + 1) as i64..=rows.end as i64),
        });

        let arrays: Box<dyn Iterator<Item = Result<(Vec<ArrayRef>, usize)>> + Send> = if columns.read.is_empty() {
            Box::new((0..count).step_by(BATCH_ROWS).map(move |start| Ok((Vec::new(), BATCH_ROWS.min(count - start)))))
        } else {
            let leaves = columns.read.iter().map(|(leaf, _)| *leaf).collect_vec();
            let batches = self.source.read(part, &leaves, selection.as_ref(), &self.bags)?;
            Box::new(batches.map_ok(|arrays| (arrays[0].len(), arrays)).map_ok(|(rows, arrays)| (arrays, rows)))
        };
        let (schema, mut offset) = (schema(&columns.all()), 0);
        Ok(Box::new(arrays.map(move |read| {
            super::check_cancelled(&control)?;
            let (mut arrays, rows) = read?;
            arrays.extend(positions.as_ref().map(|positions| Arc::new(positions.slice(offset, rows)) as ArrayRef));
            offset += rows;
            batch(&schema, arrays, rows)
        })))
    }
}
