//! The connection to a scheduler: submits jobs, and fetches what they leave on the workers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{self, execute_query_params::Query, job_status::Status};
use ballista_core::serde::scheduler::PartitionLocation;
use ballista_core::version::insert_version_header;
use datafusion::arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::config::SessionConfig;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::StreamExt;
use futures::executor::block_on;
use itertools::Itertools;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tonic::transport::{Channel, Endpoint};

use super::operator::{Codec, fault_in};
use super::{Cluster, MESSAGE_BYTES, Plan, root_cause, trouble};
use crate::control::Control;
use crate::engine::batch::schema;
use crate::engine::check_cancelled;
use crate::engine::external::Tasks;
use crate::io::Recipe;
use crate::optimize::Column;
use crate::siql::SourceId;

/// How long a scheduler may take to answer, and a worker to turn up.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

pub struct Client {
    pub settings: Cluster,
    pub recipes: HashMap<SourceId, Recipe>,
    scheduler: SchedulerGrpcClient<Channel>,
    http: reqwest::Client,
    session: String,
    control: Control,
    runtime: Handle,
    _tasks: Tasks,
}

/// The rows that a job has left on the workers. They are deleted with it.
pub struct Remote {
    pub columns: Vec<Column>,
    pub rows: usize,
    pub bytes: usize,
    locations: Vec<PartitionLocation>,
    _job: Job,
}

struct Job {
    id: String,
    is_running: bool,
    scheduler: SchedulerGrpcClient<Channel>,
    runtime: Handle,
}

impl Client {
    pub fn connect(settings: Cluster, control: Control) -> Result<Self, String> {
        let (tasks, address) = (Tasks::default(), &settings.scheduler);
        let fail =
            |error: &dyn std::error::Error| format!("cannot reach a scheduler at {address}: {}", root_cause(error));
        let runtime = tasks.runtime(1).map_err(|error| fail(&error))?.handle().clone();
        let _inside = runtime.enter();
        let endpoint = Endpoint::from_shared(format!("http://{address}")).map_err(|error| fail(&error))?;
        let endpoint =
            endpoint.connect_timeout(PATIENCE).http2_keep_alive_interval(PATIENCE).keep_alive_timeout(PATIENCE);
        let scheduler =
            SchedulerGrpcClient::new(endpoint.connect_lazy()).max_decoding_message_size(MESSAGE_BYTES as usize);
        let http = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).timeout(PATIENCE).build();
        let http = http.map_err(|error| fail(&error))?;
        let session =
            format!("iql-{}-{}", std::process::id(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros());
        let (recipes, runtime) = (HashMap::new(), runtime.clone());
        let client = Self { settings, recipes, scheduler, http, session, control, runtime, _tasks: tasks };
        block_on(client.count_slots()).map(|_| client)
    }

    /// How many tasks the workers can run at once.
    async fn count_slots(&self) -> Result<usize, String> {
        let address = &self.settings.scheduler;
        let answer = async { self.http.get(format!("http://{address}/api/executors")).send().await?.bytes().await };
        let answer = answer.await.map_err(|error| self.unreachable(&error))?;
        let workers: Vec<serde_json::Value> =
            serde_json::from_slice(&answer).map_err(|_| format!("what answers at {address} is not a scheduler"))?;
        Ok(workers.iter().filter_map(|worker| worker["specification"]["vcores"].as_u64()).sum::<u64>() as usize)
    }

    fn unreachable(&self, error: &dyn std::error::Error) -> String {
        format!("cannot reach a scheduler at {}: {}", self.settings.scheduler, root_cause(error))
    }

    /// The same, once there is a worker.
    pub fn slots(&self) -> Result<usize> {
        let started = Instant::now();
        self.wait(async {
            loop {
                match self.count_slots().await.map_err(|error| trouble(error, "check that it is still running"))? {
                    0 if started.elapsed() < PATIENCE / 3 => sleep(POLL).await,
                    0 => {
                        let address = &self.settings.scheduler;
                        let hint = format!("start one with `iql cluster worker --scheduler {address}`");
                        return Err(trouble(format!("the scheduler at {address} has no worker"), &hint));
                    }
                    slots => return Ok(slots),
                }
            }
        })
    }

    /// Runs the plan as a job, to its end.
    pub fn run(&self, plan: Plan, columns: Vec<Column>) -> Result<Remote> {
        let mut bytes = Vec::new();
        PhysicalPlanNode::try_from_physical_plan(plan, &Codec::default())?.try_encode(&mut bytes)?;
        let setting = |key: &str, value: String| protobuf::KeyValuePair { key: key.into(), value: Some(value) };
        let mut request = tonic::Request::new(protobuf::ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(bytes)),
            settings: vec![setting("ballista.job.name", self.control.progress().0)],
            session_id: self.session.clone(),
            operation_id: String::new(),
        });
        insert_version_header(request.metadata_mut());
        let lost = |status: tonic::Status| trouble(self.unreachable(&status), "check that it is still running");
        let mut job = None;
        let locations = self.wait(async {
            let mut news = self.scheduler.clone().execute_query_push(request).await.map_err(lost)?.into_inner();
            while let Some(protobuf::GetJobStatusResult { status, .. }) = news.message().await.map_err(lost)? {
                let Some(protobuf::JobStatus { job_id: id, status, .. }) = status else { continue };
                let (scheduler, runtime) = (self.scheduler.clone(), self.runtime.clone());
                let job = job.get_or_insert_with(|| Job { id, is_running: true, scheduler, runtime });
                job.is_running = !matches!(status, Some(Status::Successful(_) | Status::Failed(_)));
                match status {
                    Some(Status::Successful(done)) => return Ok(done.partition_location),
                    Some(Status::Failed(failed)) => return Err(failure(&failed.error)),
                    _ => {}
                }
            }
            Err(failure("the scheduler stopped before the job was done"))
        })?;
        let sizes = || locations.iter().filter_map(|location| location.partition_stats.as_ref());
        let rows = sizes().map(|size| size.num_rows as usize).sum::<usize>();
        // The files are compressed.
        let bytes = sizes().map(|size| size.num_bytes as usize).sum::<usize>().max(8 * rows * columns.len());
        let locations =
            locations.into_iter().map(TryInto::try_into).try_collect().map_err(|error| failure(&format!("{error}")))?;
        Ok(Remote { columns, rows, bytes, locations, _job: job.expect("it has had news") })
    }

    pub fn fetch(&self, remote: &Remote) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let config = SessionConfig::new_with_ballista().with_ballista_shuffle_reader_force_remote_read(true);
        let context = Arc::new(TaskContext::default().with_session_config(config));
        let reader = remote.whole()?.with_work_dir(String::new());
        let mut batches = self.wait(async { reader.execute(0, context) })?;
        let mut next = async move || batches.next().await.transpose().map_err(|error| failure(&root_cause(&error)));
        Ok(std::iter::from_fn(move || self.wait(next()).transpose()))
    }

    /// Blocks until the work is done or cancelled.
    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _inside = self.runtime.enter();
        let mut work = std::pin::pin!(work);
        loop {
            check_cancelled(&self.control)?;
            if let Ok(done) = block_on(timeout(POLL, &mut work)) {
                return done;
            }
        }
    }
}

/// What a worker found wrong, or else what Ballista did.
fn failure(message: &str) -> DataFusionError {
    fault_in(message).unwrap_or_else(|| {
        let cause = message.lines().next().unwrap_or_default().chars().take(300).collect::<String>();
        trouble(
            format!("the cluster could not finish this: {cause}"),
            "a worker may have stopped; check them, and run it again",
        )
    })
}

impl Remote {
    /// A reader that gives all of the rows to every task.
    pub fn whole(&self) -> Result<ShuffleReaderExec> {
        ShuffleReaderExec::try_new_broadcast(0, self.locations.clone(), schema(&self.columns), self.locations.len())
    }

    /// A reader that gives each row to one of the shares.
    pub fn dealt(&self, shares: usize) -> Result<ShuffleReaderExec> {
        let hands = (0..shares).map(|share| self.locations.iter().skip(share).step_by(shares).cloned().collect());
        ShuffleReaderExec::try_new(0, hands.collect(), schema(&self.columns), Partitioning::UnknownPartitioning(shares))
    }
}

impl Drop for Job {
    /// If the scheduler does not hear this, the workers delete the files once they are a day old.
    fn drop(&mut self) {
        let (_inside, job_id) = (self.runtime.enter(), std::mem::take(&mut self.id));
        let _ = block_on(timeout(PATIENCE / 10, async {
            match self.is_running {
                true => drop(self.scheduler.cancel_job(protobuf::CancelJobParams { job_id }).await),
                false => {
                    let all = protobuf::CleanJobDataParams { job_id, remove_stage_ids: Vec::new() };
                    drop(self.scheduler.clean_job_data(all).await)
                }
            }
        }));
    }
}
