//! The join of two inputs, on DataFusion's hash join or cross join.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_plan::expressions::{self, BinaryExpr};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, PartitionMode};
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use itertools::Itertools;

use super::execute::{Run, Wanted, with};
use super::flow::{Flow, Stored, schema};
use crate::optimize::{Column, Formula};

/// An equality that a hash join can use: a formula on each side, and whether null matches null.
pub struct Key {
    pub probe: Formula,
    pub build: Formula,
    pub nulls: bool,
}

impl Run<'_> {
    /// Streams `probe` past `build`. `JoinType::Right` keeps every probe row.
    pub fn pair(
        &mut self,
        probe: Flow,
        build: Stored,
        keys: Vec<Key>,
        kind: JoinType,
        wanted: &Wanted,
    ) -> Result<Flow> {
        // DataFusion treats null alike in all keys, so a key in which null matches nothing loses its nulls first.
        let strict = keys.iter().filter(|key| !key.nulls).map(|key| key.build.is_present()).collect_vec();
        let named = |side: fn(&Key) -> &Formula| {
            keys.iter().map(|key| (Column::fresh(side(key).ty().clone()), side(key).clone())).collect()
        };
        let build = self.filter_at_once(build.flow(1)?, &strict, &with(wanted, keys.iter().map(|key| &key.build)))?;
        let build = self.project(build, wanted, named(|key| &key.build))?;
        let (build, probe) = (self.collect(build)?, self.project(probe, wanted, named(|key| &key.probe))?);
        let (build_kept, probe_kept) = (build.columns.len() - keys.len(), probe.columns.len() - keys.len());
        let has_nulls =
            build.batches.iter().flat_map(|batch| &batch.columns()[build_kept..]).any(|key| key.null_count() > 0);
        // One int that tells the rows apart finds them faster than several keys do, and spares later groupings too.
        let unique = (0..keys.len())
            .find(|key| !self.careful && (keys.len() > 1 || build_kept > 1) && build.is_key(build_kept + key));
        if let Some(key) = unique.and_then(|key| keys[key].build.as_column()) {
            self.key_of.extend(build.columns[..build_kept].iter().map(|column| (column.id, key)));
        }
        let (columns, build) = ([&build.columns[..build_kept], &probe.columns[..probe_kept]].concat(), build.flow(1)?);
        let plan: Arc<dyn ExecutionPlan> = if keys.is_empty() {
            Arc::new(CrossJoinExec::new(build.plan, probe.plan))
        } else {
            let (hashed, compared): (Vec<_>, Vec<_>) =
                (0..keys.len()).partition(|key| unique.is_none_or(|unique| unique == *key));
            let on = hashed.iter().map(|key| (build.expr(build_kept + key), probe.expr(probe_kept + key))).collect();
            let filter =
                all_same(compared.iter().map(|key| (build_kept + key, probe_kept + key, keys[*key].build.ty())));
            let kept = (0..build_kept).chain((0..probe_kept).map(|place| build.columns.len() + place)).collect();
            let nulls = if has_nulls { NullEquality::NullEqualsNull } else { NullEquality::NullEqualsNothing };
            Arc::new(HashJoinExec::try_new(
                build.plan,
                probe.plan,
                on,
                filter,
                &kind,
                Some(kept),
                PartitionMode::CollectLeft,
                nulls,
                false,
            )?)
        };
        Ok(Flow { plan, columns })
    }
}

/// The test that each pair of a build and a probe column, given by their places and type, is the same.
fn all_same<'a>(pairs: impl Iterator<Item = (usize, usize, &'a DataType)>) -> Option<JoinFilter> {
    let sides = pairs.flat_map(|(build, probe, ty)| [(build, JoinSide::Left, ty), (probe, JoinSide::Right, ty)]);
    let (places, columns): (Vec<_>, Vec<_>) =
        sides.map(|(index, side, ty)| (ColumnIndex { index, side }, Column::fresh(ty.clone()))).unzip();
    let schema = schema(&columns);
    let read = schema
        .fields()
        .iter()
        .enumerate()
        .map(|(place, field)| Arc::new(expressions::Column::new(field.name(), place)) as Arc<dyn PhysicalExpr>);
    let binary = |a, operator, b| Arc::new(BinaryExpr::new(a, operator, b)) as Arc<dyn PhysicalExpr>;
    let test = read
        .tuples()
        .map(|(a, b)| binary(a, Operator::IsNotDistinctFrom, b))
        .reduce(|a, b| binary(a, Operator::And, b))?;
    Some(JoinFilter::new(test, places, schema))
}
