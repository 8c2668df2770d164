//! Grouping, on DataFusion's hash aggregation.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::functions_aggregate::{count::count_udaf, min_max::max_udaf, min_max::min_udaf};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::expressions::lit;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use itertools::Itertools;

use super::execute::{Run, Wanted};
use super::flow::Flow;
use super::sum;
use crate::diagnostic::Span;
use crate::optimize::{Column, Formula, Measure, Node};
use crate::siql::Aggregate;

/// The most rows that are held in memory just to see whether they are distinct already.
const HELD_ROWS: usize = 4_000_000;

impl Run<'_> {
    /// Grouping on several columns is slow, so it is avoided where one of them is a key of the others.
    pub fn group(
        &mut self,
        input: Node,
        mut keys: Vec<(Column, Formula)>,
        mut measures: Vec<(Column, Measure)>,
        read: &Wanted,
    ) -> Result<Flow> {
        let is_number = |(column, _): &(Column, Formula)| {
            matches!(column.ty, DataType::Int64 | DataType::Decimal128(..) | DataType::Date32)
        };
        let may_be_distinct = keys.len() > 1
            && measures.is_empty()
            && keys.iter().any(is_number)
            && input.is_scan()
            && !self.careful
            && self.size(&input)? <= HELD_ROWS;
        let mut input = self.flow(input, read)?;
        if may_be_distinct {
            let rows = self.project(input, &Wanted::new(), keys.clone())?;
            let rows = self.collect(rows)?;
            if (0..keys.len()).any(|place| rows.is_key(place)) {
                return rows.flow(self.threads);
            }
            (input, keys) = (
                rows.flow(self.threads)?,
                keys.into_iter().map(|(column, _)| (column.clone(), Formula::from(&column))).collect(),
            );
        }
        let decides = |key: &Formula, other: &Formula| {
            key == other
                || other
                    .as_column()
                    .and_then(|other| self.key_of.get(&other))
                    .is_some_and(|id| Some(*id) == key.as_column())
        };
        let deciding =
            keys.iter().position(|(_, key)| keys.iter().all(|other| is_number(other) && decides(key, &other.1)));
        if let Some(deciding) = deciding {
            let key = keys.remove(deciding);
            let others = std::mem::replace(&mut keys, vec![key]).into_iter();
            measures.extend(others.map(|(column, argument)| {
                (column, Measure { function: Aggregate::Min, argument, span: Span::default() })
            }));
        }
        self.aggregate(input, keys, measures)
    }

    fn aggregate(
        &mut self,
        input: Flow,
        keys: Vec<(Column, Formula)>,
        measures: Vec<(Column, Measure)>,
    ) -> Result<Flow> {
        let read = measures.iter().map(|(_, measure)| measure).filter(|measure| measure.function != Aggregate::Count);
        let arguments = read.map(|measure| measure.argument.clone()).unique().collect_vec();
        let named = arguments.iter().map(|argument| (Column::fresh(argument.ty().clone()), argument.clone()));
        let input = self.project(input, &Wanted::new(), keys.iter().cloned().chain(named).collect())?;
        let schema = input.plan.schema();

        let aggregates = measures.iter().map(|(column, measure)| {
            let function = match measure.function {
                Aggregate::Count => count_udaf(),
                Aggregate::Min => min_udaf(),
                Aggregate::Max => max_udaf(),
                _ => sum::function(measure),
            };
            let place = arguments
                .iter()
                .position(|argument| *argument == measure.argument)
                .filter(|_| measure.function != Aggregate::Count);
            let argument = place.map_or_else(|| lit(1i64), |place| input.expr(keys.len() + place));
            AggregateExprBuilder::new(function, vec![argument])
                .schema(schema.clone())
                .alias(format!("c{}", column.id.0))
                .build()
                .map(Arc::new)
        });
        let aggregates: Vec<_> = aggregates.try_collect()?;
        let key_exprs = (0..keys.len()).map(|place| input.expr(place)).collect_vec();
        let group_by = PhysicalGroupBy::new_single(
            key_exprs.iter().cloned().zip(schema.fields().iter().map(|field| field.name().clone())).collect(),
        );
        let step = |mode, input| -> Result<Arc<dyn ExecutionPlan>> {
            Ok(Arc::new(AggregateExec::try_new(
                mode,
                group_by.clone(),
                aggregates.clone(),
                vec![None; aggregates.len()],
                input,
                schema.clone(),
            )?))
        };

        let plan = match input.partitions() {
            1 => step(AggregateMode::Single, input.plan)?,
            _ if keys.is_empty() => step(
                AggregateMode::Final,
                Arc::new(CoalescePartitionsExec::new(step(AggregateMode::Partial, input.plan)?)),
            )?,
            _ => {
                let by_key = RepartitionExec::try_new(
                    step(AggregateMode::Partial, input.plan)?,
                    Partitioning::Hash(key_exprs, self.threads),
                )?;
                step(AggregateMode::FinalPartitioned, Arc::new(by_key))?
            }
        };
        Ok(Flow {
            plan,
            columns: keys
                .into_iter()
                .map(|(column, _)| column)
                .chain(measures.into_iter().map(|(column, _)| column))
                .collect(),
        })
    }
}
