//! Servers that read and write a NATS server, which each test starts on loopback.

use std::fs::{self, File};
use std::process::{Child, Command};

use async_nats::jetstream::stream::{Config, RetentionPolicy};
use async_nats::jetstream::{self, Context};
use itertools::Itertools;
use serde_json::json;
use tokio::runtime::Runtime;

use super::{crash, forwarding, ids, insert, reasons};
use crate::cli::Folder;
use crate::install::{found_or_installed, program_folders};
use crate::server::served::{Served, eventually};

struct Broker {
    folder: Folder,
    process: Child,
    port: String,
}

fn launch(folder: &Folder, port: &str) -> (Child, String) {
    let program = found_or_installed("nats-server", "apt-get install -y nats-server", |environment| {
        let folders = program_folders(environment).into_iter().chain(["/usr/sbin".into()]);
        folders.map(|folder| folder.join("nats-server")).find(|program| program.exists())
    });
    let (log, mut command) = (folder.0.path().join("log"), Command::new(program));
    command.args([
        "--config",
        "nats.conf",
        "--addr",
        "127.0.0.1",
        "--port",
        port,
        "--jetstream",
        "--store_dir",
        "data",
    ]);
    let process = command.current_dir(&folder.0).stderr(File::create(&log).unwrap()).spawn().unwrap();
    eventually(|| fs::read_to_string(&log).unwrap().contains("Server is ready"));
    let log = fs::read_to_string(log).unwrap();
    (process, log.split_once("connections on 127.0.0.1:").unwrap().1.lines().next().unwrap().into())
}

impl Broker {
    fn new(settings: &str) -> Self {
        let folder = Folder::with(&[("nats.conf", &format!("server_name: test\n{settings}\n"))]);
        let (process, port) = launch(&folder, "-1");
        Self { folder, process, port }
    }

    fn kill(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }

    fn start(&mut self) {
        self.process = launch(&self.folder, &self.port).0;
    }

    fn at(&self, subject: &str) -> String {
        format!(r#"at "nats://127.0.0.1:{}/{subject}""#, self.port)
    }

    fn with<T>(&self, work: impl AsyncFnOnce(Context) -> T) -> T {
        Runtime::new().unwrap().block_on(async {
            work(jetstream::new(async_nats::connect(format!("127.0.0.1:{}", self.port)).await.unwrap())).await
        })
    }

    /// Makes the stream `s`, for the subjects under `s`.
    fn make(&self, config: Config) {
        let config = Config { name: "s".into(), subjects: vec!["s.>".into()], ..config };
        self.with(async |context| drop(context.create_stream(config).await.unwrap()));
    }

    fn publish(&self, subject: &str, payloads: &[impl ToString]) {
        self.with(async |context| {
            for payload in payloads {
                context.publish(subject.to_owned(), payload.to_string().into()).await.unwrap().await.unwrap();
            }
        });
    }

    /// How many messages and consumers `s` has.
    fn counts(&self) -> (u64, usize) {
        let state = self.with(async |context| context.get_stream("s").await.unwrap().cached_info().state.clone());
        (state.messages, state.consumer_count)
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
    }
}

fn connected(served: &Served, system: &str, side: &str) -> bool {
    served.metric(&format!(r#"iql_adaptor_connected{{system="{system}",side="{side}"}}"#)) == Some(1)
}

fn is_drained(served: &Served) -> bool {
    served.metric(r#"iql_queue_depth{system="b"}"#) == Some(0)
}

#[test]
fn each_message_passes_once_and_in_order_whatever_crashes() {
    let (mut broker, mut random) = (Broker::new(""), fastrand::Rng::with_seed(2));
    // So short a window drops no repeat.
    broker.make(Config { duplicate_window: std::time::Duration::from_millis(100), ..Config::default() });
    let mut sender = Served::new(&forwarding("", &broker.at("s.rows")), &[]);
    let mut receiver = Served::new(&forwarding(&broker.at("s.rows"), ""), &[]);
    for round in 0..9 {
        sender.send("a", &(round * 700..(round + 1) * 700).map(insert).collect_vec());
        match round % 3 {
            0 => crash(&mut sender, &mut random),
            1 => crash(&mut receiver, &mut random),
            _ => {
                std::thread::sleep(std::time::Duration::from_millis(random.u64(..50)));
                broker.kill();
                eventually(|| !connected(&sender, "b", "destination") && !connected(&receiver, "a", "source"));
                broker.start();
            }
        }
    }
    sender.send("a", &[insert(6300)]);
    assert!(ids(&receiver.take("b", 6301)).into_iter().eq(0..=6300));
    eventually(|| connected(&receiver, "a", "source") && broker.counts().1 == 1);
    assert_eq!(broker.counts(), (6301, 1));
    receiver.kill();
    assert!(receiver.iql(&["detach", "hub.iql"]).out.contains("removed the consumer iql_a_"));
    assert_eq!(broker.counts().1, 0);
}

#[test]
fn servers_share_work_by_key_while_two_write() {
    let broker = Broker::new("");
    let worker = |part| Served::new(&forwarding(&broker.at(&format!("work.{part}")), ""), &[]);
    let workers = [0, 1].map(worker);
    let senders = [(); 2].map(|()| Served::new(&forwarding("", &(broker.at("work") + " with {parts: 2}")), &[]));
    let update = |id: i64, version: i64| json!({"action": "update", "body": {"id": id, "name": version.to_string()}});
    std::thread::scope(|scope| {
        for (sender, first) in senders.iter().zip([0, 20]) {
            let messages =
                (0..25).flat_map(|version| (first..first + 20).map(move |id| update(id, version))).collect_vec();
            scope.spawn(move || sender.send("a", &messages));
        }
    });
    eventually(|| workers.iter().map(|worker| worker.pending("b").len()).sum::<usize>() >= 1000);
    let shares = workers.each_ref().map(|worker| {
        let messages = worker.pending("b");
        ids(&messages).into_iter().zip(messages.iter().map(|it| it["body"]["name"].clone())).into_group_map()
    });
    assert!(shares.iter().all(|share| share.len() > 5) && shares[0].len() + shares[1].len() == 40);
    assert!(
        shares.iter().flatten().all(|(_, versions)| *versions == (0..25).map(|it| json!(it.to_string())).collect_vec())
    );
}

#[test]
fn other_programs_events_are_read_from_each_kind_of_stream_and_a_bad_one_is_parked() {
    for retention in [RetentionPolicy::Limits, RetentionPolicy::WorkQueue, RetentionPolicy::Interest] {
        let broker = Broker::new("");
        broker.make(Config { retention, ..Config::default() });
        let mut served = Served::new(&forwarding(&broker.at("s.public.*"), ""), &[]);
        eventually(|| broker.counts().1 == 1);
        let event = json!({"op": "c", "after": {"id": 1, "name": "x"}, "source": {"table": "row"}});
        let payloads =
            [format!("{event:#}"), String::new(), "{\"id\": 5}".into(), format!("{}\n{}", insert(2), insert(3))];
        broker.publish("s.public.row", &payloads);
        assert_eq!(ids(&served.take("b", 3)), [1, 2, 3]);
        assert!(reasons(&served).starts_with("message 3 on `s.public.row`: line 1: "), "{}", reasons(&served));
        served.kill();
        broker.publish("s.public.row", &["<row id='4'/>"]);
        served.restart(&[]);
        assert_eq!(ids(&served.take("b", 1)), [4]);
        eventually(|| broker.counts() == (if retention == RetentionPolicy::Limits { 5 } else { 0 }, 1));
    }
}

#[test]
fn a_stream_that_is_made_anew_is_read_from_its_start_and_one_that_has_let_go_is_reported() {
    let broker = Broker::new("");
    broker.make(Config::default());
    broker.publish("s.rows", &[insert(1), insert(2)]);
    let mut served = Served::new(&forwarding(&broker.at("s.rows"), ""), &[]);
    assert_eq!(ids(&served.take("b", 2)), [1, 2]);
    broker.with(async |context| context.delete_stream("s").await.unwrap());
    broker.make(Config { max_messages: 3, ..Config::default() });
    broker.publish("s.rows", &[3, 4, 5].map(insert));
    assert_eq!(ids(&served.take("b", 3)), [3, 4, 5]);
    served.kill();
    broker.publish("s.rows", &[6, 7, 8, 9].map(insert));
    served.restart(&[]);
    assert_eq!(ids(&served.take("b", 3)), [7, 8, 9]);
    assert!(reasons(&served).contains("let go of its messages 4 to 4"));
}

#[test]
fn a_system_does_not_read_its_own_messages_and_one_that_is_too_large_is_parked() {
    let broker = Broker::new("max_payload: 8192");
    let script =
        forwarding("", &(broker.at("both") + r#" with {format: "debezium"}"#)) + "dependency back = forward(b, a);";
    let served = Served::new(&script, &[]);
    served.send("a", &[insert(1), json!({"action": "insert", "body": {"id": 2, "name": "x".repeat(9000)}}), insert(3)]);
    eventually(|| is_drained(&served));
    assert!(reasons(&served).contains("max_payload"));
    broker.publish("both", &[insert(4)]);
    assert_eq!(ids(&served.take("a", 1)), [4]);
    let other = Served::new(&forwarding(&broker.at("both"), ""), &[]);
    assert_eq!(ids(&other.take("b", 3)), [1, 3, 4]);
}

#[test]
fn passwords_tokens_and_tls_are_used_and_never_shown() {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let keys = Folder::with(&[("cert.pem", &pair.cert.pem()), ("key.pem", &pair.signing_key.serialize_pem())]);
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| keys.0.path().join(name));
    let tls = format!("tls {{ cert_file: {cert:?}, key_file: {key:?} }}");
    let logins = [("user: ann, password: \"s3c/ret\"", "ann:s3c%2Fret"), ("token: s3cret", "s3cret")];
    for (authorization, login) in logins {
        let broker = Broker::new(&format!("{tls}\nauthorization {{ {authorization} }}"));
        let run = |login: &str, options: &str| {
            let place = format!(r#"at "tls://{login}@127.0.0.1:{}/rows" {options}"#, broker.port);
            let folder = Folder::with(&[("s.iql", &(forwarding("", &place) + r#"send a insert {id: 1, name: "x"};"#))]);
            let ran = folder.iql(&["run", "s.iql", "--store", "store"]);
            assert!(
                !ran.err.contains("s3c")
                    && !folder.iql(&["queue", "script", "1", "--store", "store"]).out.contains("s3c")
            );
            ran.err
        };
        let trusting = format!("with {{tlsCa: {cert:?}}}");
        assert_eq!(run(login, &trusting), "");
        assert!(run(&format!("{login}x"), &trusting).contains("authorization violation"));
        assert!(run(login, "").contains("certificate"));
    }
}
