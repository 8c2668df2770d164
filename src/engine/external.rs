//! Runs DataFusion's operators over flows. They sort and group more than fits in memory.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;
use datafusion_common::Result;
use datafusion_execution::config::SessionConfig;

use datafusion_execution::runtime_env::RuntimeEnvBuilder;
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion_physical_plan::{ExecutionPlan, PhysicalExpr, execute_stream, expressions};
use futures::executor::block_on_stream;
use futures::{FutureExt, StreamExt, stream};
use itertools::Itertools;
use tokio::runtime::{Builder, Runtime};

use super::batch::{Batch, schema};
use super::execute::Run;
use super::flow::Flow;
use super::memory::SpillPool;
use super::stored::{Collector, Stored, Waiting};
use super::threads::STACK_BYTES;
use crate::control::Control;
use crate::io::BATCH_ROWS;
use crate::optimize::Column;

type Plan = Arc<dyn ExecutionPlan>;

/// The threads of DataFusion's tasks, which start when they are first needed.
#[derive(Default)]
pub struct Tasks(OnceLock<Runtime>);

impl Tasks {
    pub fn runtime(&self, threads: usize) -> std::io::Result<&Runtime> {
        if self.0.get().is_none() {
            let runtime = Builder::new_multi_thread()
                .worker_threads(threads)
                .thread_stack_size(STACK_BYTES)
                .enable_all()
                .build()?;
            drop(self.0.set(runtime));
        }
        Ok(self.0.wait())
    }
}

impl Drop for Tasks {
    /// Does not wait for the threads, so that a session may be dropped inside another async runtime.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// The morsels of a flow that no other partition has taken.
struct Partition {
    schema: SchemaRef,
    flow: Flow,
    next: Arc<AtomicUsize>,
    batch_bytes: usize,
    control: Control,
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a share of {} morsels", self.flow.morsels)
    }
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (schema, flow, next, control) =
            (self.schema.clone(), self.flow.clone(), self.next.clone(), self.control.clone());
        let batch_bytes = self.batch_bytes;
        let morsels = std::iter::from_fn(move || Some(next.fetch_add(1, Relaxed)));
        let morsels = stream::iter(morsels.take_while({
            let count = flow.morsels;
            move |morsel| *morsel < count
        }));
        // A flow never waits, so without a yield a task that is queued behind this one would not move to an idle thread.
        let batches = morsels
            .then(|morsel| tokio::task::yield_now().map(move |()| morsel))
            .flat_map(move |morsel| {
                stream::iter(
                    flow.batches(morsel).map_ok(move |batch| cut(batch, batch_bytes)).flatten_ok().map(Result::flatten),
                )
            })
            .map(move |batch| super::check_cancelled(&control).and(batch)?.compact().into_record(&schema));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

/// The rows in batches of about so many bytes. They are copies, since DataFusion counts all that a slice keeps alive.
fn cut(batch: Batch, bytes: usize) -> impl Iterator<Item = Result<Batch>> {
    let rows = batch.rows.div_ceil(batch.bytes().div_ceil(bytes).max(1));
    (0..batch.rows)
        .step_by(rows)
        .map(move |start| batch.take(&UInt32Array::from_iter_values(start as u32..batch.rows.min(start + rows) as u32)))
}

/// The column at `place`, as DataFusion's operators take it.
pub fn column(schema: &SchemaRef, place: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(expressions::Column::new(schema.field(place).name(), place))
}

impl Run<'_> {
    /// Runs the plan that `operate` makes of the rows to its end. One with a single partition keeps its order.
    pub fn apart(
        &self,
        parts: Vec<Stored>,
        columns: Vec<Column>,
        operate: impl FnOnce(Plan) -> Result<Plan>,
    ) -> Result<Stored> {
        /// DataFusion's operators fail with less than this for each thread, or if a batch is much of it.
        const LEAST_BYTES: usize = 32 << 20;
        let room = self.engine.memory.for_an_operator().max(LEAST_BYTES * self.threads);
        let (batch_bytes, width) =
            (room / self.threads / 64, parts.iter().map(|part| part.bytes / part.rows.max(1)).max());
        let config =
            SessionConfig::new().with_batch_size((batch_bytes / width.unwrap_or(0).max(1)).clamp(1, BATCH_ROWS));
        let rows = Flow::chain(parts[0].columns.clone(), parts.into_iter().map(Stored::into_flow).collect());
        self.execute(operate(self.plan(rows, batch_bytes)?)?, columns, room, config)
    }

    fn plan(&self, flow: Flow, batch_bytes: usize) -> Result<Plan> {
        let (schema, next, control) = (schema(&flow.columns), Arc::<AtomicUsize>::default(), &self.engine.control);
        let partition = |_| {
            Arc::new(Partition {
                schema: schema.clone(),
                flow: flow.clone(),
                next: next.clone(),
                batch_bytes,
                control: control.clone(),
            }) as _
        };
        let partitions = (0..self.threads_for(&flow)).map(partition).collect();
        Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, None)?))
    }

    fn execute(&self, plan: Plan, columns: Vec<Column>, room: usize, config: SessionConfig) -> Result<Stored> {
        let _inside = self.engine.tasks.runtime(self.engine.threads.count)?.enter();
        let pool = SpillPool::new(room, self.threads);
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool)).with_max_temp_directory_size(u64::MAX);
        let context = TaskContext::default().with_session_config(config).with_runtime(runtime.build_arc()?);
        self.collect_records(block_on_stream(execute_stream(plan, Arc::new(context))?), columns)
    }

    pub fn collect_records(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        columns: Vec<Column>,
    ) -> Result<Stored> {
        let (engine, mut waiting) = (self.engine, Waiting::default());
        let collector = Collector::new(columns, &engine.memory);
        for batch in batches {
            super::check_cancelled(&engine.control)?;
            collector.add(&mut waiting, 0, batch?.into())?;
        }
        collector.flush(&mut waiting)?;
        Ok(collector.finish(false))
    }
}
