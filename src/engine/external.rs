//! Runs DataFusion's operators over flows. They sort and group more than fits in memory.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::config::SessionConfig;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr, execute_stream, expressions};
use futures::executor::block_on_stream;
use futures::{FutureExt, StreamExt, stream};
use tokio::runtime::{Builder, Runtime};

use super::batch::schema;
use super::execute::Run;
use super::flow::Flow;
use super::stored::{Collector, Stored, Waiting};
use super::threads::STACK_BYTES;
use crate::control::Control;
use crate::optimize::Column;

/// The threads of DataFusion's tasks, which start when they are first needed.
#[derive(Default)]
pub struct Tasks(OnceLock<Runtime>);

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
        let morsels = std::iter::from_fn(move || Some(next.fetch_add(1, Relaxed)));
        let morsels = stream::iter(morsels.take_while({
            let count = flow.morsels;
            move |morsel| *morsel < count
        }));
        // A flow never waits, so without a yield a task that is queued behind this one would not move to an idle thread.
        let batches = morsels
            .then(|morsel| tokio::task::yield_now().map(move |()| morsel))
            .flat_map(move |morsel| stream::iter(flow.batches(morsel)))
            .map(move |batch| super::check_cancelled(&control).and(batch)?.compact().into_record(&schema));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

/// The column at `place`, as DataFusion's operators take it.
pub fn column(schema: &SchemaRef, place: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(expressions::Column::new(schema.field(place).name(), place))
}

impl Run<'_> {
    pub fn plan(&self, flow: Flow) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, next, control) = (schema(&flow.columns), Arc::<AtomicUsize>::default(), &self.engine.control);
        let partition = |_| {
            Arc::new(Partition {
                schema: schema.clone(),
                flow: flow.clone(),
                next: next.clone(),
                control: control.clone(),
            }) as _
        };
        let partitions = (0..self.threads_for(&flow)).map(partition).collect();
        Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, None)?))
    }

    /// Runs a plan to its end. One with a single partition keeps its order.
    pub fn execute(&self, plan: Arc<dyn ExecutionPlan>, columns: Vec<Column>) -> Result<Stored> {
        /// DataFusion's operators fail with less than this for each thread.
        const LEAST_BYTES: usize = 32 << 20;
        let engine = self.engine;
        if engine.tasks.0.get().is_none() {
            let runtime = Builder::new_multi_thread()
                .worker_threads(engine.threads.count)
                .thread_stack_size(STACK_BYTES)
                .build()?;
            drop(engine.tasks.0.set(runtime));
        }
        let _inside = engine.tasks.0.wait().enter();
        let pool = FairSpillPool::new(engine.memory.for_an_operator().max(LEAST_BYTES * self.threads));
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool)).with_max_temp_directory_size(u64::MAX);
        let context =
            TaskContext::default().with_session_config(SessionConfig::new()).with_runtime(runtime.build_arc()?);

        let (collector, mut waiting) = (Collector::new(columns, &engine.memory), Waiting::default());
        for batch in block_on_stream(execute_stream(plan, Arc::new(context))?) {
            super::check_cancelled(&engine.control)?;
            collector.add(&mut waiting, 0, batch?.into())?;
        }
        collector.flush(&mut waiting)?;
        Ok(collector.finish(false))
    }
}
