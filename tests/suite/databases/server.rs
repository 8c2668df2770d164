//! A PostgreSQL server of the tests' own, on loopback, with TLS and passwords. It is installed if there is none.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::install::{found_or_installed, program_folders};

pub const PASSWORD: &str = "s3cr@t/QZ";
pub const ENCODED_PASSWORD: &str = "s3cr%40t%2FQZ";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// Each line of its input starts the server or has it crash, in turn. That input closes when the tests end, however they end.
const KEEPER: &str = r#"trap '' INT TERM HUP
    while read _; do "$0/postgres" -D data 2>>log & read _; kill -QUIT $!; wait; done; rm -rf "$PWD""#;

const SETTINGS: &str = "
    listen_addresses = '127.0.0.1'
    unix_socket_directories = ''
    ssl = on
    ssl_cert_file = '../server.crt'
    ssl_key_file = '../server.key'
    fsync = off
    timezone = 'Asia/Kolkata'
    datestyle = 'German'
    log_statement = all
    log_line_prefix = '<%d %a> '
";
const RULES: &str = "
    hostssl all only_tls 127.0.0.1/32 scram-sha-256
    hostnossl all never_tls 127.0.0.1/32 scram-sha-256
    host all ann,guest 127.0.0.1/32 md5
";

pub struct Server {
    pub programs: PathBuf,
    pub folder: PathBuf,
    pub port: u16,
    keeper: Child,
}

pub static SERVER: LazyLock<Server> = LazyLock::new(|| start(""));

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// The folder of PostgreSQL's programs. The path comes first, so that it can choose the version that is tested.
fn programs() -> PathBuf {
    // Unlike `postgresql-common` by default, this starts no server.
    let apt = r#"apt-get install --yes postgresql-common &&
        echo "create_main_cluster = false" >> /etc/postgresql-common/createcluster.conf && apt-get install --yes postgresql"#;
    found_or_installed("postgresql", apt, |environment| {
        let packaged =
            fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin"));
        let mut folders = program_folders(environment).into_iter().chain(packaged);
        folders.find(|folder| ["postgres", "initdb", "psql"].iter().all(|program| folder.join(program).exists()))
    })
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The server's certificate is for 127.0.0.1, and `root` signed it.
fn certificates() -> [(&'static str, String); 4] {
    let [root, stranger] = ["root", "stranger"].map(|name| {
        let mut own = CertificateParams::default();
        own.distinguished_name.push(DnType::CommonName, name);
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap()
    });
    let key = KeyPair::generate().unwrap();
    let server = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &root).unwrap();
    [
        ("root.crt", root.pem()),
        ("stranger.crt", stranger.pem()),
        ("server.crt", server.pem()),
        ("server.key", key.serialize_pem()),
    ]
}

/// The `settings` overrule the usual ones.
pub fn start(settings: &str) -> Server {
    let (programs, folder, port) = (programs(), tempfile::tempdir().unwrap().keep(), free_port());
    let owner = (folder.metadata().unwrap().uid() == 0).then_some(NOBODY);
    chown(&folder, owner, owner).unwrap();
    let command = |program: &Path| {
        let mut command = Command::new(program);
        command.current_dir(&folder);
        if let Some(owner) = owner {
            command.uid(owner).gid(owner);
        }
        command
    };

    let secrets = certificates().into_iter().chain([("password", PASSWORD.into())]);
    for (name, text) in secrets {
        fs::write(folder.join(name), text).unwrap();
        fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o600)).unwrap();
        chown(folder.join(name), owner, owner).unwrap();
    }
    let arguments = "-D data -U ann --pwfile password -A scram-sha-256 -E UTF8 --locale C --no-sync";
    output(command(&programs.join("initdb")).args(arguments.split(' ')));
    let mut file = fs::OpenOptions::new().append(true).open(folder.join("data/postgresql.conf")).unwrap();
    writeln!(file, "{SETTINGS}\n{settings}\nport = {port}").unwrap();
    fs::write(folder.join("data/pg_hba.conf"), RULES).unwrap();

    let mut keeper = command(Path::new("sh"));
    keeper.args(["-c", KEEPER]).arg(&programs).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let server = Server { keeper: keeper.spawn().unwrap(), programs, folder, port };
    server.start();
    let roles =
        ["only_tls", "never_tls", "guest"].map(|name| format!("CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}';"));
    server.sql("postgres", &roles.concat());
    server
}

#[track_caller]
pub fn wait_until(is_done: impl Fn() -> bool) {
    let mut tries = (0..2400).inspect(|_| std::thread::sleep(Duration::from_millis(50)));
    assert!(tries.any(|_| is_done()), "it never happened");
}

impl Server {
    pub fn start(&self) {
        self.switch(&["ready to accept connections", "could not create any"]);
    }

    /// It ends at once, and has to recover from its log.
    pub fn crash(&self) {
        self.switch(&["database system is shut down"]);
    }

    fn switch(&self, signs: &[&str]) {
        let before = self.log().len();
        writeln!(self.keeper.stdin.as_ref().unwrap()).unwrap();
        wait_until(|| signs.iter().any(|sign| self.log()[before..].contains(sign)));
    }

    fn log(&self) -> String {
        fs::read(self.folder.join("log")).map(|log| String::from_utf8_lossy(&log).into()).unwrap_or_default()
    }

    #[track_caller]
    pub fn sql(&self, database: &str, statements: &str) -> String {
        let mut psql = Command::new(self.programs.join("psql"));
        psql.env_clear().env("PGCLIENTENCODING", "UTF8").args(["-XAtq", "-v", "ON_ERROR_STOP=1"]);
        output(psql.args([&self.url("ann", database), "-c", statements]))
    }

    pub fn url(&self, user: &str, database: &str) -> String {
        format!("postgres://{user}:{ENCODED_PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }
}

/// A database for one test.
pub struct Database<'s> {
    pub server: &'s Server,
    pub name: String,
}

impl<'s> Database<'s> {
    #[track_caller]
    pub fn new(statements: &str) -> Self {
        Self::on(&SERVER, statements)
    }

    #[track_caller]
    pub fn on(server: &'s Server, statements: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let database = Self { server, name: format!("test{}", COUNT.fetch_add(1, Relaxed)) };
        server.sql("postgres", &format!("CREATE DATABASE {} TEMPLATE template0", database.name));
        database.sql(statements);
        database
    }

    pub fn url(&self) -> String {
        self.server.url("ann", &self.name)
    }

    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.server.sql(&self.name, statements)
    }

    /// What the server logs about iql's connections to it while `work` runs.
    pub fn logged(&self, work: impl FnOnce()) -> String {
        let before = self.server.log().len();
        work();
        let (log, own) = (self.server.log(), format!("{} iql> ", self.name));
        format!("\n{}", &log[before..])
            .split("\n<")
            .filter_map(|entry| entry.strip_prefix(&own))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// How many of iql's connections to it meet the condition.
    pub fn connections(&self, condition: &str) -> usize {
        let own = "datname = current_database() AND application_name = 'iql'";
        self.sql(&format!("SELECT count(*) FROM pg_stat_activity WHERE {own} AND {condition}")).parse().unwrap()
    }
}
