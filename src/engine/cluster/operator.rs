//! A fragment as one of DataFusion's operators, and the codec by which it travels. The scheduler never looks inside.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{SchemaRef, UInt64Type};
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_common::{DataFusionError, Result};
use datafusion_common::{exec_datafusion_err, internal_datafusion_err};
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_physical_expr::EquivalenceProperties;
use datafusion_physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion_physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PhysicalExpr, PlanProperties,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fragment::{Fragment, Worker};
use super::{Plan, root_cause, trouble};
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::engine::batch::schema;
use crate::engine::failure::{unwrap, wrap};
use crate::engine::threads::STACK_BYTES;

/// Two builds of one version may number their operations differently.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("IQL_SOURCE_HASH"));
/// No message of Ballista's own codec starts so.
const MARK: &[u8] = b"\0iql";
/// Ballista hands on an error as text, in which a diagnostic stands between this and a `]`.
const FAULT: &str = "[iql:";

/// A fragment's bytes, and what it takes to plan with them. Every version reads this alike.
#[derive(Serialize, Deserialize)]
struct Envelope {
    version: String,
    schema: SchemaRef,
    fragment: Vec<u8>,
}

/// Its first child gives each partition the number of its share, since Ballista renumbers the partitions of a task.
pub struct FragmentExec {
    envelope: Arc<Envelope>,
    children: Vec<Plan>,
    properties: Arc<PlanProperties>,
    worker: Option<Arc<Worker>>,
}

#[derive(Debug, Default)]
pub struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    worker: Option<Arc<Worker>>,
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    crate::stack::grow(|| postcard::to_stdvec(value)).map_err(|error| internal_datafusion_err!("{error}"))
}

impl FragmentExec {
    pub fn plan(fragment: &Fragment, inputs: Vec<Plan>) -> Result<Plan> {
        let number = |share| RecordBatch::try_from_iter([("share", Arc::new(UInt64Array::from(vec![share])) as _)]);
        let numbers: Vec<_> =
            (0..fragment.shares as u64).map(|share| number(share).map(|it| vec![it])).try_collect()?;
        let numbers: Plan = MemorySourceConfig::try_new_exec(&numbers, numbers[0][0].schema(), None)?;
        let envelope =
            Envelope { version: VERSION.into(), schema: schema(&fragment.end.columns()), fragment: encode(fragment)? };
        Ok(Self::over(Arc::new(envelope), [vec![numbers], inputs].concat(), None))
    }

    fn over(envelope: Arc<Envelope>, children: Vec<Plan>, worker: Option<Arc<Worker>>) -> Plan {
        let shares = children.first().map_or(0, |numbers| numbers.output_partitioning().partition_count());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(envelope.schema.clone()),
            Partitioning::UnknownPartitioning(shares),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(Self { envelope, children, properties: Arc::new(properties), worker })
    }
}

impl Envelope {
    fn open(&self) -> Result<Fragment> {
        if self.version != VERSION {
            let title = format!("a worker runs iql {VERSION}, and this is iql {}", self.version);
            return Err(trouble(title, "run one version on every machine"));
        }
        postcard::from_bytes(&self.fragment)
            .map_err(|_| trouble("a worker runs another build of iql", "run one version on every machine"))
    }
}

impl fmt::Debug for FragmentExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FragmentExec: {} bytes", self.envelope.fragment.len())
    }
}

impl DisplayAs for FragmentExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ExecutionPlan for FragmentExec {
    fn name(&self) -> &str {
        "FragmentExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.children.iter().collect()
    }

    /// Its children's partitions belong together as they are.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::over(self.envelope.clone(), children, self.worker.clone()))
    }

    /// The engine blocks, so it gets a thread of its own.
    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let worker = self.worker.clone().ok_or_else(|| internal_datafusion_err!("only a worker runs a fragment"))?;
        let children: Vec<_> =
            self.children.iter().map(|child| child.execute(partition, context.clone())).try_collect()?;
        let (envelope, runtime, stop) = (self.envelope.clone(), tokio::runtime::Handle::current(), Stop::default());
        let ((sender, mut receiver), control) = (tokio::sync::mpsc::channel(2), stop.0.clone());
        let work = move || {
            let _inside = runtime.enter();
            let lost = |error: DataFusionError| {
                trouble(
                    format!("a worker's rows are lost: {}", root_cause(&error)),
                    "check the workers, and run it again",
                )
            };
            let mut children =
                children.into_iter().map(|child| futures::executor::block_on_stream(child.map_err(lost)));
            let number = children.next().and_then(|mut numbers| numbers.next());
            let number = number.ok_or_else(|| internal_datafusion_err!("a task has no share")).flatten();
            let run = || {
                let share = number?.column(0).as_primitive::<UInt64Type>().value(0) as usize;
                worker.run(envelope.open()?, share, children, control, |batch| {
                    let batch = batch.with_own_text().into_record(&envelope.schema)?;
                    sender.blocking_send(Ok(batch)).map_err(|_| exec_datafusion_err!("cancelled"))
                })
            };
            let done =
                catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(internal_datafusion_err!("it panicked")));
            done.err().into_iter().for_each(|error| drop(sender.blocking_send(Err(as_text(&error)))));
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work)?;
        let batches = stream::poll_fn(move |waker| {
            let _until_dropped = &stop;
            receiver.poll_recv(waker)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.fuse())))
    }
}

/// Cancels the work once nobody waits for its rows.
#[derive(Default)]
struct Stop(Control);

impl Drop for Stop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// A failed fetch is made text too. Ballista would run its stage again, which may belong to an earlier job.
fn as_text(error: &DataFusionError) -> DataFusionError {
    let mut diagnostic = unwrap(error, Span::default());
    if diagnostic.code == Code::Data {
        // The client finds the row by itself, and the scheduler's records need not quote it.
        diagnostic = Diagnostic::new(Code::Data, "a row fails", Span::default(), "here");
    }
    let bytes = BASE64_STANDARD.encode(
        encode(&(diagnostic.code == Code::Cluster, &diagnostic.title, &diagnostic.hint, &diagnostic))
            .unwrap_or_default(),
    );
    exec_datafusion_err!("{FAULT}{bytes}] {}", diagnostic.title)
}

/// The diagnostic in the text of a job's error.
pub fn fault_in(message: &str) -> Option<DataFusionError> {
    let bytes = BASE64_STANDARD.decode(message.split_once(FAULT)?.1.split_once(']')?.0).ok()?;
    // The first parts are read alike by every version.
    let ((is_trouble, title, hint), rest) = postcard::take_from_bytes::<(bool, String, Option<String>)>(&bytes).ok()?;
    if is_trouble {
        return Some(trouble(title, &hint.unwrap_or_default()));
    }
    postcard::from_bytes::<Diagnostic>(rest).ok().map(wrap)
}

impl Codec {
    pub fn of(worker: Arc<Worker>) -> Self {
        Self { worker: Some(worker), ..Self::default() }
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let Some(bytes) = bytes.strip_prefix(MARK) else {
            return self.ballista.try_decode(bytes, inputs, context, converter);
        };
        let envelope = postcard::from_bytes(bytes).map_err(|error| internal_datafusion_err!("{error}"))?;
        Ok(FragmentExec::over(Arc::new(envelope), inputs.to_vec(), self.worker.clone()))
    }

    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(fragment) = plan.downcast_ref::<FragmentExec>() else {
            return self.ballista.try_encode(plan, bytes, converter);
        };
        bytes.extend([MARK, &encode(&fragment.envelope)?].concat());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_of_another_version_says_so_through_ballistas_text() {
        let envelope = Envelope { version: "0.0.7".into(), schema: schema(&[]), fragment: Vec::new() };
        let text = format!("Job 7 failed: {:?}", as_text(&envelope.open().err().unwrap()));
        let told = unwrap(&fault_in(&text).unwrap(), Span::default());
        assert_eq!(told.title, format!("a worker runs iql {VERSION}, and this is iql 0.0.7"));
    }
}
