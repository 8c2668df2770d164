//! Grouping, on DataFusion's hash aggregation.

use std::sync::Arc;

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
use crate::optimize::{Column, Formula, Measure};
use crate::siql::Aggregate;

impl Run<'_> {
    pub fn aggregate(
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
