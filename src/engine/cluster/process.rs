//! Ballista's two processes, with the codec for fragments.

use std::net::{SocketAddr, TcpListener};
use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion::execution::SessionStateBuilder;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

use super::client::{Client, fetching};
use super::fragment::Worker;
use super::operator::Codec;
use super::{Cluster, MESSAGE_BYTES, root_cause};
use crate::control::Control;
use crate::engine::memory::Memory;
use crate::engine::threads::STACK_BYTES;

/// A worker that misses this many seconds of heartbeats counts as dead.
const SILENCE_SECONDS: u64 = 15;
const HEARTBEAT_SECONDS: u64 = 3;
const DAY_SECONDS: u64 = 24 * 3600;

/// Where a process listens. Port 0 picks a free one.
pub struct Listen {
    pub address: String,
    /// The name by which other machines reach it, if that is not the address.
    pub host: Option<String>,
}

impl Listen {
    /// Also gives the host that the others are told.
    fn bind(&self) -> Result<(TcpListener, SocketAddr, String), String> {
        let refused = |error: std::io::Error| format!("cannot listen on {}: {}", self.address, root_cause(&error));
        let listener = TcpListener::bind(&self.address).map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        match &self.host {
            None if address.ip().is_unspecified() => Err(format!(
                "{} is no address that others can call; give this machine's name with --host",
                address.ip()
            )),
            host => Ok((listener, address, host.clone().unwrap_or_else(|| host_of(address)))),
        }
    }
}

/// With the brackets that an IPv6 address needs before a port.
fn host_of(address: SocketAddr) -> String {
    address.to_string().trim_end_matches(|character| character != ':').trim_end_matches(':').into()
}

fn runtime() -> Result<Runtime, String> {
    let runtime = Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build();
    runtime.map_err(|error| format!("cannot start threads: {error}"))
}

/// Runs a scheduler until the process ends. `ready` is told its address.
pub fn scheduler(listen: &Listen, ready: impl FnOnce(&str)) -> Result<(), String> {
    let (listener, address, host) = listen.bind()?;
    let called = format!("{host}:{}", address.port());
    let config = Arc::new(SchedulerConfig {
        bind_host: host_of(address),
        bind_port: address.port(),
        external_host: host,
        task_distribution: TaskDistributionPolicy::RoundRobin,
        // A client deletes a job's rows when it no longer needs them.
        finished_job_data_clean_up_interval_seconds: 0,
        executor_timeout_seconds: SILENCE_SECONDS,
        no_executors_grace_period_seconds: SILENCE_SECONDS,
        expire_dead_executor_interval_seconds: 1,
        grpc_server_max_decoding_message_size: MESSAGE_BYTES,
        grpc_server_max_encoding_message_size: MESSAGE_BYTES,
        grpc_client_max_message_size: MESSAGE_BYTES,
        // By default, pages of another site may read its records.
        cors_allowed_origins: format!("http://{called}"),
        override_physical_codec: Some(Arc::new(Codec::default())),
        // Each job gets a session, and none needs DataFusion's functions.
        override_session_builder: Some(Arc::new(|config| Ok(SessionStateBuilder::new().with_config(config).build()))),
        ..SchedulerConfig::default()
    });
    let served = runtime()?.block_on(async {
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config).await?;
        listener.set_nonblocking(true)?;
        // Connections inherit this. Without it, small answers wait 40 ms for an acknowledgement.
        socket2::SockRef::from(&listener).set_tcp_nodelay(true)?;
        ready(&called);
        start_grpc_service_with_listener(tokio::net::TcpListener::from_std(listener)?, scheduler).await
    });
    served.map_err(|error| format!("the scheduler has stopped: {}", root_cause(&error)))
}

/// Runs a worker until it is told to stop, or its scheduler is gone. `ready` is told its address once the scheduler knows it.
pub fn worker(
    cluster: Cluster,
    listen: &Listen,
    threads: Option<NonZero<usize>>,
    memory: Option<usize>,
    ready: impl FnOnce(&str),
) -> Result<(), String> {
    let client = Client::connect(cluster, Control::default())?;
    let (scheduler_host, scheduler_port) = client.settings.scheduler.rsplit_once(':').expect("it has been reached");
    let (rows, address, host) = listen.bind()?;
    let (orders, second, _) =
        Listen { address: SocketAddr::new(address.ip(), 0).to_string(), host: Some(host.clone()) }.bind()?;
    // Ballista binds the ports itself, and has to be told which they are.
    drop((rows, orders));
    let folder =
        tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {}", root_cause(&error)))?;
    let threads = threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
    let memory = Memory::new(memory).budget();
    let worker = Arc::new(Worker::new(memory / 4 * 3 / threads));
    let config = Arc::new(ExecutorProcessConfig {
        bind_host: host_of(address),
        external_host: Some(host.clone()),
        port: address.port(),
        grpc_port: second.port(),
        scheduler_host: scheduler_host.into(),
        scheduler_port: scheduler_port.parse().expect("it has been reached"),
        vcores: threads,
        work_dir: Some(folder.path().to_string_lossy().into()),
        job_data_ttl_seconds: DAY_SECONDS,
        job_data_clean_up_interval_seconds: DAY_SECONDS / 24,
        executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
        grpc_max_decoding_message_size: MESSAGE_BYTES,
        grpc_max_encoding_message_size: MESSAGE_BYTES,
        memory_pool_size: Some(memory as u64 / 4),
        override_physical_codec: Some(Arc::new(Codec::of(worker.clone()))),
        override_config_producer: Some(Arc::new(fetching)),
        ..ExecutorProcessConfig::default()
    });
    let watch = async {
        while !config.health.is_ready() {
            sleep(Duration::from_millis(10)).await;
        }
        ready(&format!("{host}:{}", address.port()));
        let mut heard = Instant::now();
        loop {
            sleep(Duration::from_secs(1)).await;
            worker.close_idle_sources();
            match client.count_slots().await {
                Ok(_) => heard = Instant::now(),
                Err(error) if heard.elapsed().as_secs() >= SILENCE_SECONDS => return Err(error),
                Err(_) => {}
            }
        }
    };
    let runtime = runtime()?;
    // Left to itself, Ballista may wait for ever to report a task to a scheduler that is gone.
    let served = runtime.block_on(async {
        tokio::select! {
            served = start_executor_process(config.clone()) => served.map_err(|error| format!("the worker has stopped: {}", root_cause(&error))),
            gone = watch => gone,
            () = told_to_stop().then(|()| sleep(Duration::from_secs(HEARTBEAT_SECONDS))) => Ok(()),
        }
    });
    runtime.shutdown_background();
    served.and_then(|()| Client::connect(client.settings.clone(), Control::default()).map(drop))
}

async fn told_to_stop() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        return tokio::select! { _ = terminate.recv() => (), _ = tokio::signal::ctrl_c() => () };
    }
    drop(tokio::signal::ctrl_c().await);
}
