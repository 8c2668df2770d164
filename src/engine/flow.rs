//! Rows on their way through DataFusion, and rows at rest.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{concat_batches, max, min};
use datafusion::arrow::datatypes::{Field, Fields, Int64Type, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::expressions;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PhysicalExpr};
use futures::stream::{self, BoxStream, StreamExt};

use crate::optimize::{Column, Id};

/// Below this many rows, a second thread costs more than it saves.
pub const ROWS_PER_THREAD: usize = 16_384;

/// A DataFusion plan that has not run yet. It runs at most once.
#[derive(Clone)]
pub struct Flow {
    pub plan: Arc<dyn ExecutionPlan>,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub columns: Vec<Column>,
    pub batches: Vec<RecordBatch>,
}

pub fn schema(columns: &[Column]) -> SchemaRef {
    Arc::new(Schema::new(
        columns
            .iter()
            .map(|column| Field::new(format!("c{}", column.id.0), column.ty.clone(), true))
            .collect::<Fields>(),
    ))
}

/// A batch knows its number of rows even without columns.
pub fn batch(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        arrays,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

pub fn place(columns: &[Column], id: Id) -> usize {
    columns.iter().position(|column| column.id == id).expect("a plan reads only columns that it has")
}

type Start = dyn Fn(usize, Arc<TaskContext>) -> BoxStream<'static, Result<RecordBatch>> + Send + Sync;

struct Partition {
    schema: SchemaRef,
    index: usize,
    start: Arc<Start>,
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {}", self.index)
    }
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), (self.start)(self.index, context)))
    }
}

impl Flow {
    /// A flow whose partitions are the streams that `start` makes.
    pub fn generate(
        columns: Vec<Column>,
        partitions: usize,
        start: impl Fn(usize, Arc<TaskContext>) -> BoxStream<'static, Result<RecordBatch>> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (schema, start): (_, Arc<Start>) = (schema(&columns), Arc::new(start));
        let partitions = (0..partitions)
            .map(|index| Arc::new(Partition { schema: schema.clone(), index, start: start.clone() }) as _)
            .collect();
        Ok(Self { plan: Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, None)?), columns })
    }

    /// Turns each batch into the arrays of the `columns`, and their length.
    pub fn transform(
        self,
        columns: Vec<Column>,
        work: impl Fn(RecordBatch) -> Result<(Vec<ArrayRef>, usize)> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (schema, work) = (schema(&columns), Arc::new(work));
        Self::generate(columns, self.partitions(), move |partition, context| {
            let (schema, work) = (schema.clone(), work.clone());
            let input = self
                .plan
                .execute(partition, context)
                .map_or_else(|error| stream::iter([Err(error)]).boxed(), StreamExt::boxed);
            let output = input.map(move |input| work(input?).and_then(|(arrays, rows)| batch(&schema, arrays, rows)));
            output.filter(|batch| std::future::ready(!matches!(batch, Ok(batch) if batch.num_rows() == 0))).boxed()
        })
    }

    pub fn partitions(&self) -> usize {
        self.plan.output_partitioning().partition_count()
    }

    /// The column at `place`, as DataFusion's operators take it.
    pub fn expr(&self, place: usize) -> Arc<dyn PhysicalExpr> {
        Arc::new(expressions::Column::new(self.plan.schema().field(place).name(), place))
    }
}

impl Stored {
    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn bytes(&self) -> usize {
        self.batches.iter().map(RecordBatch::get_array_memory_size).sum()
    }

    /// Some of its columns, each whole in one array.
    pub fn arrays(&self, ids: &[Id]) -> Result<Vec<ArrayRef>> {
        let places: Vec<_> = ids.iter().map(|id| place(&self.columns, *id)).collect();
        let batches = self.batches.iter().map(|batch| batch.project(&places)).collect::<Result<Vec<_>, _>>()?;
        Ok(concat_batches(&Arc::new(schema(&self.columns).project(&places)?), &batches)?.columns().to_vec())
    }

    /// Whether the column at `place` is a key: ints close together, none null and none repeated.
    pub fn is_key(&self, place: usize) -> bool {
        /// How far apart they may be on average, which bounds the memory of this test.
        const SPREAD: u64 = 16;
        let arrays = self
            .batches
            .iter()
            .map(|batch| batch.column(place).as_primitive_opt::<Int64Type>().filter(|ints| ints.null_count() == 0));
        let Some(arrays) = arrays.collect::<Option<Vec<_>>>() else { return false };
        let (Some(low), Some(high)) =
            (arrays.iter().filter_map(|ints| min(ints)).min(), arrays.iter().filter_map(|ints| max(ints)).max())
        else {
            return false;
        };
        high.abs_diff(low) < SPREAD * self.rows() as u64 && {
            let mut seen = vec![false; high.abs_diff(low) as usize + 1];
            arrays
                .iter()
                .flat_map(|ints| ints.values())
                .all(|int| !std::mem::replace(&mut seen[int.abs_diff(low) as usize], true))
        }
    }

    /// Its batches, dealt out to at most `threads` partitions.
    pub fn flow(self, threads: usize) -> Result<Flow> {
        let partitions = threads.min(self.rows() / ROWS_PER_THREAD).max(1);
        let Self { columns, batches } = self;
        Flow::generate(columns, partitions, move |partition, _| {
            let share: Vec<_> = batches.iter().skip(partition).step_by(partitions).cloned().map(Ok).collect();
            stream::iter(share).boxed()
        })
    }
}
