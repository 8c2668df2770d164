//! The connection to a scheduler: submits jobs, and fetches what they leave on the workers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use arrow::array::RecordBatch;
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::execute_query_result::Result as Submitted;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{self, execute_query_params::Query, job_status::Status};
use ballista_core::serde::scheduler::PartitionLocation;
use ballista_core::version::insert_version_header;
use datafusion_common::{DataFusionError, Result};
use datafusion_execution::TaskContext;
use datafusion_execution::config::SessionConfig;
use datafusion_physical_plan::{ExecutionPlan, Partitioning};
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::StreamExt;
use futures::executor::block_on;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tonic::transport::{Channel, Endpoint};

use super::operator::{Codec, fault_in};
use super::{Cluster, MESSAGE_BYTES, Plan, root_cause, trouble};
use crate::control::Control;
use crate::engine::batch::schema;
use crate::engine::check_cancelled;
use crate::engine::external::Tasks;
use crate::engine::stored::Stored;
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
    /// Each with its number of rows.
    files: Vec<(PartitionLocation, usize)>,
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
        let scheduler = SchedulerGrpcClient::new(watchful(endpoint).connect_lazy())
            .max_decoding_message_size(MESSAGE_BYTES as usize);
        let http = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).timeout(PATIENCE).build();
        let http = http.map_err(|error| fail(&error))?;
        let session =
            format!("iql-{}-{}", std::process::id(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros());
        let (recipes, runtime) = (HashMap::new(), runtime.clone());
        let client = Self { settings, recipes, scheduler, http, session, control, runtime, _tasks: tasks };
        block_on(client.count_slots()).map(|_| client)
    }

    /// How many tasks the workers can run at once.
    pub(super) async fn count_slots(&self) -> Result<usize, String> {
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
                match self.count_slots().await {
                    Ok(0) | Err(_) if started.elapsed() < PATIENCE / 3 => sleep(POLL).await,
                    Err(error) => return Err(trouble(error, "check that it is still running")),
                    Ok(0) => {
                        let address = &self.settings.scheduler;
                        let hint = format!("start one with `iql cluster worker --scheduler {address}`");
                        return Err(trouble(format!("the scheduler at {address} has no worker"), &hint));
                    }
                    Ok(slots) => return Ok(slots),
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
        let (mut scheduler, runtime) = (self.scheduler.clone(), self.runtime.clone());
        let answer =
            self.wait(async { scheduler.execute_query(request).await.map_err(|status| self.refused(&status)) })?;
        let mut job = match answer.into_inner().result {
            Some(Submitted::Success(job)) => Job { id: job.job_id, is_running: true, scheduler, runtime },
            other => return Err(failure(&format!("{other:?}"))),
        };
        let (mut files, mut bytes) = (Vec::new(), 0);
        for location in self.wait(self.outcome(&mut job))? {
            let size = location.partition_stats.clone().ok_or_else(|| failure("a task has not counted its rows"))?;
            // The files are compressed.
            bytes += (size.num_bytes as usize).max(8 * size.num_rows as usize * columns.len());
            files.push((location.try_into().map_err(|error| failure(&format!("{error}")))?, size.num_rows as usize));
        }
        Ok(Remote { columns, rows: files.iter().map(|(_, rows)| rows).sum(), bytes, files, _job: job })
    }

    /// It asks, since a job that is only listened to stays without an id by which to cancel it.
    async fn outcome(&self, job: &mut Job) -> Result<Vec<protobuf::PartitionLocation>> {
        let started = Instant::now();
        loop {
            sleep((started.elapsed() / 16).min(POLL)).await;
            let asked = job.scheduler.get_job_status(protobuf::GetJobStatusParams { job_id: job.id.clone() }).await;
            let status = asked.map_err(|status| self.refused(&status))?.into_inner().status;
            match status.ok_or_else(|| failure("the scheduler has forgotten the job"))?.status {
                Some(Status::Successful(done)) => {
                    job.is_running = false;
                    return Ok(done.partition_location);
                }
                Some(Status::Failed(failed)) => return Err(failure(&failed.error)),
                _ => {}
            }
        }
    }

    fn refused(&self, status: &tonic::Status) -> DataFusionError {
        match std::error::Error::source(status) {
            Some(broken) => trouble(self.unreachable(broken), "check that it is still running"),
            None => failure(status.message()),
        }
    }

    pub fn fetch(&self, remote: &Remote) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let config = fetching().with_ballista_shuffle_reader_force_remote_read(true);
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
        // The system's own words stand within several layers of Rust's notation.
        let cause = message.split_once("message: \"").and_then(|(_, rest)| rest.split('"').next()).unwrap_or(message);
        let title = format!("the cluster could not finish this: {}", crate::text::one_line(cause, 300));
        trouble(title, "check that the workers are running and have room on disk, and run it again")
    })
}

impl Remote {
    /// A reader that gives all of the rows to every task.
    pub fn whole(&self) -> Result<ShuffleReaderExec> {
        let locations = self.files.iter().map(|(location, _)| location.clone()).collect();
        ShuffleReaderExec::try_new_broadcast(0, locations, schema(&self.columns), self.files.len())
    }

    /// A reader that gives each row to one of the shares, and how many each gets.
    pub fn dealt(&self, shares: usize) -> Result<(ShuffleReaderExec, Vec<usize>)> {
        let hand = |share| self.files.iter().skip(share).step_by(shares).cloned().unzip::<_, _, Vec<_>, Vec<_>>();
        let (hands, rows) = (0..shares).map(hand).map(|(files, rows)| (files, rows.iter().sum::<usize>())).unzip();
        let partitioning = Partitioning::UnknownPartitioning(shares);
        Ok((ShuffleReaderExec::try_new(0, hands, schema(&self.columns), partitioning)?, rows))
    }
}

/// A file that is cut short between two batches reads as if it were whole.
pub fn counted(rows: Stored, expected: usize) -> Result<Stored> {
    if rows.rows == expected { Ok(rows) } else { Err(failure("a worker's file has lost rows")) }
}

/// Fails a call once the other side has been silent for a while.
fn watchful(endpoint: Endpoint) -> Endpoint {
    endpoint.connect_timeout(PATIENCE).http2_keep_alive_interval(PATIENCE / 2).keep_alive_timeout(PATIENCE)
}

/// The settings for reading a worker's files. Ballista would wait for a silent one for ever.
pub fn fetching() -> SessionConfig {
    SessionConfig::new_with_ballista()
        .with_ballista_override_create_grpc_client_endpoint(Arc::new(|endpoint| Ok(watchful(endpoint))))
}

impl Drop for Job {
    /// If the scheduler does not hear this, the workers delete the files once they are a day old.
    fn drop(&mut self) {
        let (_inside, job_id) = (self.runtime.enter(), std::mem::take(&mut self.id));
        let _ = block_on(timeout(PATIENCE / 10, async {
            if self.is_running {
                drop(self.scheduler.cancel_job(protobuf::CancelJobParams { job_id: job_id.clone() }).await);
            }
            self.scheduler.clean_job_data(protobuf::CleanJobDataParams { job_id, remove_stage_ids: Vec::new() }).await
        }));
    }
}
