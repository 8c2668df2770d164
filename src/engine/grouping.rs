//! The groups of one thread, and the states of their aggregates.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::SchemaRef;
use datafusion_common::Result;
use datafusion_expr::{EmitTo, GroupsAccumulator};
use datafusion_functions_aggregate::{count::count_udaf, min_max::max_udaf, min_max::min_udaf};
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use itertools::Itertools;

use super::batch::{Batch, schema};
use super::external::column;
use super::groups::Groups;
use super::sum;
use crate::optimize::{Column, Formula, Measure};
use crate::siql::Aggregate;

/// A grouping of batches that have the keys and then the arguments.
pub struct Grouping {
    pub keys: usize,
    pub operands: Vec<Formula>,
    pub schema: SchemaRef,
    /// Each function, and the place of its argument.
    pub functions: Vec<(Arc<AggregateFunctionExpr>, usize)>,
    /// The keys' columns, with one for each function's state or for its result.
    pub states: Vec<Column>,
    pub results: Vec<Column>,
}

/// One thread's groups.
pub struct Table {
    pub groups: Groups,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    /// The group of each row of the last batch.
    assigned: Vec<usize>,
    pub rows: usize,
    /// Whether nearly every row has been a group of its own, so that rows are better passed on as they are.
    pub is_futile: bool,
}

impl Grouping {
    pub fn new(keys: &[(Column, Formula)], measures: &[(Column, Measure)]) -> Result<Self> {
        let arguments = measures.iter().map(|(_, measure)| measure.argument.clone()).unique().collect_vec();
        let with_keys = |others: Vec<Column>| keys.iter().map(|(column, _)| column.clone()).chain(others).collect_vec();
        let schema = schema(&with_keys(arguments.iter().map(|it| Column::fresh(it.ty().clone())).collect()));
        let (mut functions, mut states) = (Vec::new(), Vec::new());
        for (result, measure) in measures {
            let function = match measure.function {
                Aggregate::Count | Aggregate::CountValues => count_udaf(),
                Aggregate::Min => min_udaf(),
                Aggregate::Max => max_udaf(),
                _ => sum::function(measure),
            };
            let place =
                keys.len() + arguments.iter().position(|it| *it == measure.argument).expect("it is an argument");
            let builder = AggregateExprBuilder::new(function, vec![column(&schema, place)]).schema(schema.clone());
            let function = builder.alias(format!("c{}", result.id.0)).build()?;
            states.push(Column::fresh(function.state_fields()?[0].data_type().clone()));
            functions.push((Arc::new(function), place));
        }
        Ok(Self {
            keys: keys.len(),
            operands: keys.iter().map(|(_, key)| key.clone()).chain(arguments).collect(),
            schema,
            functions,
            states: with_keys(states),
            results: with_keys(measures.iter().map(|(column, _)| column.clone()).collect()),
        })
    }

    /// Without keys, the one group exists even if no row has come.
    pub fn completed(&self, mut table: Table) -> Result<Table> {
        if self.keys == 0 {
            // Every function passes over a null.
            let nulls = self.schema.fields().iter().map(|field| new_null_array(field.data_type(), 1));
            self.update(&mut table, &Batch { arrays: nulls.collect(), rows: 1 })?;
        }
        Ok(table)
    }

    pub fn table(&self) -> Result<Table> {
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

    pub fn update(&self, table: &mut Table, batch: &Batch) -> Result<()> {
        self.assign(table, batch)?;
        table.accumulators.iter_mut().zip(&self.functions).try_for_each(|(accumulator, (_, argument))| {
            accumulator.update_batch(&batch.arrays[*argument..=*argument], &table.assigned, None, table.groups.count)
        })
    }

    /// Each row as the keys and states of a group.
    pub fn singly(&self, table: &Table, batch: &Batch) -> Result<Batch> {
        let states = table.accumulators.iter().zip(&self.functions).map(|(accumulator, (_, argument))| {
            Ok(accumulator.convert_to_state(&batch.arrays[*argument..=*argument], None)?.remove(0))
        });
        Ok(batch.project(&(0..self.keys).collect_vec()).beside(states.collect::<Result<_>>()?))
    }

    /// Takes in a batch of keys and states.
    pub fn merge(&self, table: &mut Table, batch: &Batch) -> Result<()> {
        self.assign(table, batch)?;
        table.accumulators.iter_mut().zip(&batch.arrays[self.keys..]).try_for_each(|(accumulator, states)| {
            accumulator.merge_batch(std::slice::from_ref(states), &table.assigned, table.groups.count)
        })
    }
}

impl Table {
    pub fn bytes(&self) -> usize {
        self.groups.bytes() + self.accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>()
    }

    /// The keys, and after them what `emit` makes of each accumulator.
    fn rows(mut self, emit: impl Fn(&mut dyn GroupsAccumulator) -> Result<ArrayRef>) -> Result<Option<Batch>> {
        let Groups { keys, count: rows @ 1.., .. } = self.groups else { return Ok(None) };
        let keys = if keys.is_empty() { Batch { arrays: Vec::new(), rows } } else { Batch::concat(&keys)? };
        Ok(Some(keys.beside(self.accumulators.drain(..).map(|mut accumulator| emit(&mut *accumulator)).try_collect()?)))
    }

    pub fn results(self) -> Result<Option<Batch>> {
        self.rows(|accumulator| accumulator.evaluate(EmitTo::All))
    }

    pub fn states(self) -> Result<impl Iterator<Item = Batch>> {
        Ok(self.rows(|accumulator| Ok(accumulator.state(EmitTo::All)?.remove(0)))?.into_iter().flat_map(Batch::chunks))
    }
}
