//! Grouping. Each thread gathers groups of its own. If they are many, they are split by their keys
//! and merged a part at a time, and past memory by DataFusion, which can spill.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::functions_aggregate::{count::count_udaf, min_max::max_udaf, min_max::min_udaf};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use itertools::Itertools;

use super::batch::{Batch, schema};
use super::execute::Run;
use super::external::column;
use super::flow::Flow;
use super::groups::Groups;
use super::scatter::{Rests, Scatter};
use super::stored::Stored;
use super::sum;
use crate::io::BATCH_ROWS;
use crate::optimize::{Column, Formula, Measure};
use crate::siql::Aggregate;

/// More hashed groups than this miss the cache so often that they are better split up before they are merged.
const MOST_HASHED: usize = 1 << 17;
const PARTS: usize = 32;

/// A grouping of batches that have the keys and then the arguments.
struct Grouping {
    keys: usize,
    schema: SchemaRef,
    /// Each function, and the place of its argument.
    functions: Vec<(Arc<AggregateFunctionExpr>, usize)>,
}

/// One thread's groups.
struct Table {
    groups: Groups,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    /// The group of each row of the last batch.
    assigned: Vec<usize>,
    rows: usize,
    /// Whether nearly every row has been a group of its own, so that rows are better passed on as they are.
    is_futile: bool,
}

impl Grouping {
    fn table(&self) -> Result<Table> {
        let accumulators = self.functions.iter().map(|(function, _)| function.create_groups_accumulator());
        Ok(Table {
            groups: Groups::default(),
            accumulators: accumulators.try_collect()?,
            assigned: Vec::new(),
            rows: 0,
            is_futile: false,
        })
    }

    fn assign(&self, table: &mut Table, batch: &Batch) -> Result<()> {
        table
            .groups
            .assign(&Batch { arrays: batch.arrays[..self.keys].to_vec(), rows: batch.rows }, &mut table.assigned)
    }

    fn update(&self, table: &mut Table, batch: &Batch) -> Result<()> {
        self.assign(table, batch)?;
        table.accumulators.iter_mut().zip(&self.functions).try_for_each(|(accumulator, (_, argument))| {
            accumulator.update_batch(&batch.arrays[*argument..=*argument], &table.assigned, None, table.groups.count)
        })
    }

    /// Each row as the keys and states of a group.
    fn singly(&self, table: &Table, batch: &Batch) -> Result<Batch> {
        let states = table.accumulators.iter().zip(&self.functions).map(|(accumulator, (_, argument))| {
            Ok(accumulator.convert_to_state(&batch.arrays[*argument..=*argument], None)?.remove(0))
        });
        Ok(batch.project(&(0..self.keys).collect_vec()).beside(states.collect::<Result<_>>()?))
    }

    /// Takes in a batch of keys and states.
    fn merge(&self, table: &mut Table, batch: &Batch) -> Result<()> {
        self.assign(table, batch)?;
        table.accumulators.iter_mut().zip(&batch.arrays[self.keys..]).try_for_each(|(accumulator, states)| {
            accumulator.merge_batch(std::slice::from_ref(states), &table.assigned, table.groups.count)
        })
    }
}

impl Table {
    fn bytes(&self) -> usize {
        self.groups.bytes() + self.accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>()
    }

    /// The keys, and after them what `emit` makes of each accumulator.
    fn rows(mut self, emit: impl Fn(&mut dyn GroupsAccumulator) -> Result<ArrayRef>) -> Result<Option<Batch>> {
        let Groups { keys, count: rows @ 1.., .. } = self.groups else { return Ok(None) };
        let keys = if keys.is_empty() { Batch { arrays: Vec::new(), rows } } else { Batch::concat(&keys)? };
        Ok(Some(keys.beside(self.accumulators.drain(..).map(|mut accumulator| emit(&mut *accumulator)).try_collect()?)))
    }

    fn results(self) -> Result<Option<Batch>> {
        self.rows(|accumulator| accumulator.evaluate(EmitTo::All))
    }

    fn states(self) -> Result<impl Iterator<Item = Batch>> {
        Ok(self.rows(|accumulator| Ok(accumulator.state(EmitTo::All)?.remove(0)))?.into_iter().flat_map(Batch::chunks))
    }
}

impl Run<'_> {
    /// Without keys, it gives one row even of no input.
    pub fn group(
        &mut self,
        input: Flow,
        keys: Vec<(Column, Formula)>,
        measures: Vec<(Column, Measure)>,
    ) -> Result<Flow> {
        let arguments = measures.iter().map(|(_, measure)| measure.argument.clone()).unique().collect_vec();
        let input = self.evaluate(input, &keys.iter().map(|(_, key)| key).chain(&arguments).cloned().collect_vec())?;
        let grouping = grouping(&input.columns, keys.len(), &arguments, &measures)?;
        let keys = keys.into_iter().map(|(column, _)| column).collect_vec();

        let state = |(function, _): &(Arc<AggregateFunctionExpr>, _)| {
            Ok(Column::fresh(function.state_fields()?[0].data_type().clone()))
        };
        let states: Vec<_> = grouping.functions.iter().map(state).collect::<Result<_>>()?;
        let overflow = Scatter::new(&[&input.columns[..keys.len()], &states].concat(), PARTS, &self.engine.memory);
        let put = |rests: &mut Rests, states: Batch| overflow.add(rests, &states.arrays[..keys.len()], &states);
        let set_aside = |rests: &mut Rests, table: Table| table.states()?.try_for_each(|states| put(rests, states));
        // Growing, merging and emitting each need as much again.
        let (threads, room) = (self.threads_for(&input), self.engine.memory.for_an_operator() / 2);
        let gathered = self.drain(
            &input,
            || Ok((grouping.table()?, None)),
            |(table, rests), _, batch| {
                if table.is_futile {
                    return put(rests.get_or_insert_default(), grouping.singly(table, &batch)?);
                }
                grouping.update(table, &batch)?;
                table.rows += batch.rows;
                let is_crowded = table.groups.is_hashed() && table.groups.count > MOST_HASHED;
                if is_crowded || (table.groups.count > BATCH_ROWS && table.bytes() > room / threads) {
                    let is_futile = is_crowded && table.groups.count > table.rows / 5 * 4;
                    set_aside(
                        rests.get_or_insert_default(),
                        std::mem::replace(table, Table { is_futile, ..grouping.table()? }),
                    )?;
                }
                Ok(())
            },
        )?;

        let columns = keys.iter().cloned().chain(measures.into_iter().map(|(column, _)| column)).collect_vec();
        let (mut tables, rests): (Vec<_>, Vec<_>) = gathered.into_iter().unzip();
        let mut rests = rests.into_iter().flatten().collect_vec();
        if !rests.is_empty() {
            tables.into_iter().try_for_each(|table| set_aside(&mut rests[0], table))?;
            let parts = overflow.finish(rests)?;
            if parts.iter().all(|part| 3 * part.bytes <= room / threads) {
                return Ok(merge_each(grouping, parts, columns));
            }
            return Ok(self.apart(parts, columns, |states| merge_plan(&grouping, states, self.threads))?.into_flow());
        }
        tables.sort_by_key(|table| table.groups.count);
        let mut whole = tables.pop().expect("some thread ran");
        for table in tables {
            table.states()?.try_for_each(|states| grouping.merge(&mut whole, &states))?;
        }
        if keys.is_empty() {
            // Every function passes over a null, but it makes the one group exist.
            let nulls = grouping.schema.fields().iter().map(|field| new_null_array(field.data_type(), 1));
            grouping.update(&mut whole, &Batch { arrays: nulls.collect(), rows: 1 })?;
        }
        let Some(rows) = whole.results()? else {
            return Ok(Flow::empty(columns));
        };
        Ok(Stored::of(columns, rows).into_flow().steady(keys.is_empty()))
    }
}

fn merge_plan(grouping: &Grouping, states: Arc<dyn ExecutionPlan>, threads: usize) -> Result<Arc<dyn ExecutionPlan>> {
    let keys = (0..grouping.keys).map(|place| column(&grouping.schema, place)).collect_vec();
    let names = grouping.schema.fields().iter().map(|field| field.name().clone());
    let merged = AggregateExec::try_new(
        AggregateMode::FinalPartitioned,
        PhysicalGroupBy::new_single(keys.iter().cloned().zip(names).collect()),
        grouping.functions.iter().map(|(function, _)| function.clone()).collect(),
        vec![None; grouping.functions.len()],
        Arc::new(RepartitionExec::try_new(states, Partitioning::Hash(keys, threads))?),
        grouping.schema.clone(),
    )?;
    Ok(Arc::new(merged))
}

/// A morsel for each part, whose groups are in no other.
fn merge_each(grouping: Grouping, parts: Vec<Stored>, columns: Vec<Column>) -> Flow {
    Flow::new(columns, parts.len(), parts.iter().map(|part| part.rows).sum(), move |part| {
        let mut table = grouping.table()?;
        parts[part].batches().try_for_each(|states| grouping.merge(&mut table, &states?))?;
        Ok(Box::new(table.results()?.into_iter().flat_map(Batch::chunks).map(Ok)))
    })
}

fn grouping(
    columns: &[Column],
    keys: usize,
    arguments: &[Formula],
    measures: &[(Column, Measure)],
) -> Result<Grouping> {
    let schema = schema(columns);
    let function = |(result, measure): &(Column, Measure)| {
        let function = match measure.function {
            Aggregate::Count | Aggregate::CountValues => count_udaf(),
            Aggregate::Min => min_udaf(),
            Aggregate::Max => max_udaf(),
            _ => sum::function(measure),
        };
        let place = keys + arguments.iter().position(|it| *it == measure.argument).expect("it is an argument");
        let argument = column(&schema, place);
        let builder = AggregateExprBuilder::new(function, vec![argument]).schema(schema.clone());
        Ok((Arc::new(builder.alias(format!("c{}", result.id.0)).build()?), place))
    };
    Ok(Grouping { keys, functions: measures.iter().map(function).collect::<Result<_>>()?, schema })
}
