//! Runs a plan. A stage runs when something first needs it, so each part of the plan is laid out
//! knowing the real size and keys of what it reads.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{BatchCoalescer, concat, filter_record_batch, take_arrays};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::error::Result;

use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, collect_partitioned};

use futures::executor::block_on;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Engine;
use super::evaluate::Evaluator;
use super::flow::{Flow, Stored, batch, place, schema};
use super::keys::KeySet;
use super::vector::{Vector, value_at};
use crate::io::BATCH_ROWS;
use crate::optimize::{Column, Formula, Id, Kernel, KeyColumns, Node, Origin, Stage, Term};
use crate::siql::Op;

/// The columns that the operators above still read.
pub type Wanted = HashSet<Id>;

pub struct Run<'a> {
    pub engine: &'a Engine,
    /// Whether to do exactly what was written, in that order and on one thread, and nothing that no row needs.
    pub careful: bool,
    pub threads: usize,
    waiting: BTreeMap<Id, Stage>,
    pub stored: HashMap<Id, Arc<Stored>>,
    sets: HashMap<KeyColumns, Arc<KeySet>>,
    /// For some columns, one that a join has found to be their key: rows that agree in it agree in them.
    pub key_of: HashMap<Id, Id>,
}

/// `wanted` and the columns that the formulas read.
pub fn with<'a>(wanted: &Wanted, formulas: impl IntoIterator<Item = &'a Formula>) -> Wanted {
    wanted.iter().copied().chain(formulas.into_iter().flat_map(Formula::columns)).collect()
}

impl<'a> Run<'a> {
    pub fn new(engine: &'a Engine, stages: BTreeMap<Id, Stage>, careful: bool) -> Self {
        let threads = if careful { 1 } else { engine.threads };
        Self {
            engine,
            careful,
            threads,
            waiting: stages,
            stored: HashMap::new(),
            sets: HashMap::new(),
            key_of: HashMap::new(),
        }
    }

    pub fn stage(&mut self, id: Id) -> Result<Arc<Stored>> {
        if let Some(Stage { node, outputs }) = self.waiting.remove(&id) {
            self.engine.check_cancelled()?;
            let stored = crate::stack::grow(|| match node {
                Node::Values(_, rows) => self.values(outputs.into_iter().map(|(column, _)| column).collect(), &rows),
                _ => {
                    let flow = self.flow(node, &with(&Wanted::new(), outputs.iter().map(|(_, formula)| formula)))?;
                    let flow = self.project(flow, &Wanted::new(), outputs)?;
                    self.collect(flow)
                }
            })?;
            self.stored.insert(id, Arc::new(stored));
        }
        Ok(self.stored.get(&id).unwrap_or_else(|| &self.engine.stored[&id]).clone())
    }

    /// Runs a flow to its end. One partition keeps its order.
    pub fn collect(&self, flow: Flow) -> Result<Stored> {
        let partitions = match flow.partitions() {
            1 => vec![block_on(datafusion::physical_plan::collect(flow.plan, self.engine.context.clone()))?],
            _ => block_on(collect_partitioned(flow.plan, self.engine.context.clone()))?,
        };
        let mut batches = partitions.concat();
        if batches.len() > 1 && !flow.columns.is_empty() {
            // Few rows of a batch would keep all of its memory alive.
            let mut coalescer = BatchCoalescer::new(batches[0].schema(), BATCH_ROWS)
                .with_biggest_coalesce_batch_size(Some(BATCH_ROWS / 2));
            batches.drain(..).try_for_each(|batch| coalescer.push_batch(batch))?;
            coalescer.finish_buffered_batch()?;
            batches.extend(std::iter::from_fn(|| coalescer.next_completed_batch()));
        }
        Ok(Stored { columns: flow.columns, batches })
    }

    /// A flow with the `wanted` columns of the node, and perhaps more.
    pub fn flow(&mut self, node: Node, wanted: &Wanted) -> Result<Flow> {
        let below = with(wanted, node.formulas());
        crate::stack::grow(|| match node {
            Node::Unit => Stored { columns: Vec::new(), batches: vec![batch(&schema(&[]), Vec::new(), 1)?] }.flow(1),
            Node::Values(..) => unreachable!("constants are always a stage"),
            Node::Scan { origin: Origin::Stage(stage), columns, position } => {
                self.read(stage, columns, position)?.flow(self.threads)
            }
            Node::Scan { origin: Origin::Source(source), columns, position } => {
                self.scan(source, columns, position, Vec::new(), wanted)
            }
            Node::Filter(input, conditions) => match *input {
                Node::Scan { origin: Origin::Source(source), columns, position } if !self.careful => {
                    self.scan(source, columns, position, conditions, wanted)
                }
                input => {
                    let input = self.flow(input, &below)?;
                    self.filter(input, conditions, wanted)
                }
            },
            Node::Compute(input, computed) => {
                let input = self.flow(*input, &below)?;
                self.project(input, wanted, computed)
            }
            Node::Union(columns, inputs) => self.union(columns, inputs),
            Node::Join(inputs, conditions) => self.join(inputs, conditions, wanted),
            Node::Outer(sides, keys) => self.outer_join(*sides, keys, wanted),
            Node::Aggregate { input, keys, measures } => self.group(*input, keys, measures, &below),
            Node::Sorted { input, partition, order, then } => {
                let input = self.flow(*input, &below)?;
                self.sequence(input, partition, order, then, wanted)
            }
            Node::Unnest { input, bag, element } => {
                let (input, bags) = (self.flow(*input, &below)?, self.engine.bags.clone());
                let types = element.iter().map(|column| column.ty.clone()).collect_vec();
                self.multiply(input, bag, element, wanted, move |numbers| {
                    let (ranges, elements) = bags.unpack(numbers, types.clone())?;
                    Ok((ranges.iter().map(ExactSizeIterator::len).collect(), elements))
                })
            }
            Node::Repeat(input, times) => {
                let input = self.flow(*input, &below)?;
                let copies = |times: &ArrayRef| {
                    times.as_primitive::<Int64Type>().values().iter().map(|times| (*times).max(0) as usize).collect()
                };
                self.multiply(input, times, Vec::new(), wanted, move |times| Ok((copies(times), Vec::new())))
            }
        })
    }

    fn values(&mut self, columns: Vec<Column>, rows: &[Vec<Formula>]) -> Result<Stored> {
        let evaluator = self.evaluator(&[], &[])?;
        let evaluated: Vec<_> = rows.iter().map(|row| evaluator.arrays_over(row, &[], 1)).try_collect()?;
        let column = |(index, column): (usize, &Column)| match &evaluated[..] {
            [] => Ok(datafusion::arrow::array::new_empty_array(&column.ty)),
            _ => concat(&evaluated.iter().map(|row| &*row[index]).collect_vec()),
        };
        let arrays = columns.iter().enumerate().map(column).try_collect()?;
        Ok(Stored { batches: vec![batch(&schema(&columns), arrays, rows.len())?], columns })
    }

    /// Some columns of a stage, under new names.
    fn read(&mut self, stage: Id, columns: Vec<(usize, Column)>, position: Option<Column>) -> Result<Stored> {
        let stored = self.stage(stage)?;
        let places = columns.iter().map(|(id, _)| place(&stored.columns, Id(*id))).collect_vec();
        let numbered = position.is_some();
        let columns = columns.into_iter().map(|(_, column)| column).chain(position).collect_vec();
        let (schema, mut next) = (schema(&columns), 1);
        let renamed = stored.batches.iter().map(|old| {
            let positions = next..next + old.num_rows() as i64;
            next = positions.end;
            let positions = numbered.then(|| Arc::new(Int64Array::from_iter_values(positions)) as ArrayRef);
            batch(
                &schema,
                places.iter().map(|place| old.column(*place).clone()).chain(positions).collect(),
                old.num_rows(),
            )
        });
        Ok(Stored { batches: renamed.try_collect()?, columns })
    }

    pub fn set(&mut self, keys: &KeyColumns) -> Result<Arc<KeySet>> {
        if !self.sets.contains_key(keys) {
            let set = KeySet::new(&self.stage(keys.stage)?.arrays(&keys.columns)?)?;
            self.sets.insert(keys.clone(), Arc::new(set));
        }
        Ok(self.sets[keys].clone())
    }

    /// The formula with what is known by now worked in: constant parts, and sets of few keys.
    pub fn specialise(&mut self, formula: &Formula) -> Result<Formula> {
        let Term::Call(kernel, operands, _) = formula.term() else { return Ok(formula.clone()) };
        let operands: Vec<_> = operands.iter().map(|operand| self.specialise(operand)).try_collect()?;
        match kernel {
            Kernel::In(keys) => {
                let stored = self.stage(keys.stage)?;
                if stored.rows() == 0 || keys.columns.is_empty() {
                    return Ok(Formula::bool(stored.rows() > 0));
                }
                if let Some(rows) = self.set(keys)?.few() {
                    let columns = stored.arrays(&keys.columns)?;
                    let is_key = |row: usize| {
                        let key = columns
                            .iter()
                            .map(|column| Formula::constant(value_at(column, row), column.data_type().clone()));
                        Formula::test(
                            Op::And,
                            operands
                                .iter()
                                .zip(key)
                                .map(|(operand, key)| Formula::test(Op::Same, [operand.clone(), key])),
                        )
                    };
                    return Ok(Formula::test(Op::Or, rows.into_iter().map(is_key)));
                }
            }
            Kernel::Op(_) if operands.iter().all(|operand| operand.as_constant().is_some()) => {
                // One that fails stays as it is, since no row may ever reach it.
                if let Ok(value) =
                    self.evaluator(&[], &[])?.arrays_over(&[formula.with_operands(operands.clone())], &[], 1)
                {
                    return Ok(Formula::constant(Vector::column(value[0].clone()).value(0), formula.ty().clone()));
                }
            }
            _ => {}
        }
        Ok(formula.with_operands(operands))
    }

    pub fn specialise_conditions(&mut self, conditions: &[Formula]) -> Result<Vec<Formula>> {
        conditions.iter().map(|condition| Ok(self.specialise(condition)?.conjuncts())).flatten_ok().collect()
    }

    /// An evaluator for specialised formulas over these columns.
    pub fn evaluator(&mut self, columns: &[Column], formulas: &[Formula]) -> Result<Evaluator> {
        let mut read = Vec::new();
        for formula in formulas {
            formula.walk(&mut |part| {
                read.extend(if let Term::Call(Kernel::In(keys), ..) = part.term() { Some(keys.clone()) } else { None })
            });
        }
        let sets = read.into_iter().map(|keys| Ok((keys.clone(), self.set(&keys)?))).collect::<Result<_>>()?;
        Ok(Evaluator::new(columns, sets, self.engine.bags.clone(), self.engine.sources.clone()))
    }

    /// Keeps the wanted columns, and adds the computed ones after them.
    pub fn project(&mut self, input: Flow, wanted: &Wanted, computed: Vec<(Column, Formula)>) -> Result<Flow> {
        let kept = input
            .columns
            .iter()
            .filter(|column| wanted.contains(&column.id))
            .map(|column| (column.clone(), column.into()));
        let (columns, formulas): (Vec<_>, Vec<_>) = kept.chain(computed).unzip();
        let formulas: Vec<_> = formulas.iter().map(|formula| self.specialise(formula)).try_collect()?;
        let (evaluator, control) = (self.evaluator(&input.columns, &formulas)?, self.engine.control.clone());
        input.transform(columns, move |batch| {
            super::check_cancelled(&control)?;
            Ok((evaluator.arrays(&formulas, &batch)?, batch.num_rows()))
        })
    }

    pub fn filter(&mut self, mut input: Flow, conditions: Vec<Formula>, wanted: &Wanted) -> Result<Flow> {
        if !self.careful || conditions.is_empty() {
            return self.filter_at_once(input, &conditions, wanted);
        }
        let wanted = with(wanted, &conditions);
        for condition in conditions {
            let mut reads_stage = false;
            condition.walk(&mut |part| reads_stage |= matches!(part.term(), Term::Call(Kernel::In(_), ..)));
            if reads_stage {
                // The bag of a `member` that no row reaches is not computed, and so cannot fail.
                let stored = self.collect(input)?;
                if stored.rows() == 0 {
                    return stored.flow(1);
                }
                input = stored.flow(1)?;
            }
            input = self.filter_at_once(input, &[condition], &wanted)?;
        }
        Ok(input)
    }

    pub fn filter_at_once(&mut self, input: Flow, conditions: &[Formula], wanted: &Wanted) -> Result<Flow> {
        let conditions = self.specialise_conditions(conditions)?;
        let (evaluator, control) = (self.evaluator(&input.columns, &conditions)?, self.engine.control.clone());
        let (places, columns): (Vec<_>, Vec<_>) =
            input.columns.iter().cloned().enumerate().filter(|(_, column)| wanted.contains(&column.id)).unzip();
        input.transform(columns, move |batch| {
            super::check_cancelled(&control)?;
            let kept = filter_record_batch(
                &batch.project(&places)?,
                &BooleanArray::new(evaluator.passing(&conditions, &batch)?, None),
            )?;
            Ok((kept.columns().to_vec(), kept.num_rows()))
        })
    }

    fn union(&mut self, columns: Vec<Column>, inputs: Vec<(Node, Vec<Formula>)>) -> Result<Flow> {
        let plans = inputs.into_iter().map(|(input, formulas)| {
            let input = self.flow(input, &with(&Wanted::new(), &formulas))?;
            Ok(self.project(input, &Wanted::new(), columns.iter().cloned().zip(formulas).collect())?.plan)
        });
        let plans: Vec<Arc<dyn ExecutionPlan>> = plans.collect::<Result<_>>()?;
        let parts = plans
            .iter()
            .flat_map(|plan| {
                (0..plan.output_partitioning().partition_count()).map(move |partition| (plan.clone(), partition))
            })
            .collect_vec();
        // Each thread reads its share one after another, so that on one thread the same error comes first on every run.
        let threads = self.threads.min(parts.len());
        Flow::generate(columns, threads, move |thread, context| {
            let share = parts.iter().skip(thread).step_by(threads).cloned().collect_vec();
            stream::iter(share)
                .map(move |(plan, partition)| plan.execute(partition, context.clone()))
                .try_flatten()
                .boxed()
        })
    }

    /// Gives each row several times. From the formula's values, `copies` says how often, and gives the `added` columns.
    fn multiply(
        &mut self,
        input: Flow,
        formula: Formula,
        added: Vec<Column>,
        wanted: &Wanted,
        copies: impl Fn(&ArrayRef) -> Result<(Vec<usize>, Vec<ArrayRef>)> + Send + Sync + 'static,
    ) -> Result<Flow> {
        let input = self.project(input, wanted, vec![(Column::fresh(formula.ty().clone()), formula)])?;
        let kept = input.columns.len() - 1;
        let columns = input.columns[..kept].iter().cloned().chain(added).collect();
        input.transform(columns, move |batch: RecordBatch| {
            let (copies, added) = copies(batch.column(kept))?;
            let picks: UInt32Array =
                copies.iter().enumerate().flat_map(|(row, copies)| std::iter::repeat_n(row as u32, *copies)).collect();
            Ok(([take_arrays(&batch.columns()[..kept], &picks, None)?, added].concat(), picks.len()))
        })
    }
}
