//! Systems at real databases, through the real binary.

mod capture;
mod cycles;
mod faults;
mod live;
mod postgres;
mod sqlite;

use std::sync::LazyLock;
use std::time::Duration;

use itertools::Itertools;
use rusqlite::Connection;
use rusqlite::types::Value as Stored;
use serde_json::Value;

use crate::cli::{Folder, Ran};
use crate::databases::server::{self, Database, Server};
use crate::server::served::Served;

const LOGICAL: &str = "
    wal_level = logical
    max_replication_slots = 100
    max_wal_senders = 100
    max_connections = 300
    log_statement = none";

static SERVER: LazyLock<Server> = LazyLock::new(|| start(LOGICAL));

/// Its usual user has an MD5 password, since SCRAM takes long without optimisation.
fn start(settings: &str) -> Server {
    let server = server::start(settings);
    server.sql("postgres", &format!("SET password_encryption = md5; ALTER ROLE ann PASSWORD '{}'", server::PASSWORD));
    server
}

/// Statements give their rows as `psql` does: `|` between cells, and nothing for null.
trait Sql {
    fn at(&self) -> String;

    fn ask(&self, statements: &str) -> String;

    /// Waits until a query gives these rows.
    #[track_caller]
    fn comes_to(&self, query: &str, expected: &str) {
        let mut answers = (0..2400).map(|_| self.ask(query));
        if !answers.any(|answer| answer == expected || (std::thread::sleep(Duration::from_millis(50)), false).1) {
            assert_eq!(self.ask(query), expected, "{query}");
        }
    }
}

/// Its tables give whole rows.
fn postgres(statements: &str) -> Database<'static> {
    let database = Database::on(&SERVER, statements);
    give_whole_rows(&database);
    database
}

fn give_whole_rows(database: &Database) {
    let tables = "pg_class WHERE relkind IN ('r', 'p') AND relnamespace = 'public'::regnamespace";
    database
        .sql(&database.sql(&format!("SELECT format('ALTER TABLE %I REPLICA IDENTITY FULL;', relname) FROM {tables}")));
}

impl Sql for Database<'_> {
    fn at(&self) -> String {
        self.url()
    }

    #[track_caller]
    fn ask(&self, statements: &str) -> String {
        self.sql(statements)
    }
}

struct File(Connection, Folder);

fn sqlite(statements: &str) -> File {
    let folder = Folder::with(&[]);
    let file = File(Connection::open(folder.0.path().join("data.db")).unwrap(), folder);
    file.0.busy_timeout(Duration::from_secs(120)).unwrap();
    file.ask(statements);
    file
}

impl Sql for File {
    fn at(&self) -> String {
        format!("sqlite:{}", self.1.0.path().join("data.db").display())
    }

    #[track_caller]
    fn ask(&self, statements: &str) -> String {
        if !statements.starts_with("SELECT") {
            self.0.execute_batch(statements).unwrap();
            return String::new();
        }
        let cell = |cell| match cell {
            Stored::Null => String::new(),
            Stored::Integer(int) => int.to_string(),
            Stored::Real(float) => format!("{float:?}"),
            Stored::Text(text) => text,
            Stored::Blob(bytes) => format!("{bytes:?}"),
        };
        let mut statement = self.0.prepare(statements).unwrap();
        let width = statement.column_count();
        let rows = statement.query_map([], |row| Ok((0..width).map(|place| cell(row.get_unwrap(place))).join("|")));
        rows.unwrap().map(Result::unwrap).join("\n")
    }
}

/// Declares a system with a schema for each table, of the same name.
fn system(name: &str, database: &dyn Sql, tables: &[&str]) -> String {
    let schemas = tables.iter().map(|table| format!("schema {table} = table \"{table}\";")).join(" ");
    format!("system {name} at \"{}\" {{ {schemas} }}\n", database.at())
}

/// A script in which `a`'s tables are forwarded to `b`'s.
fn forwarding(a: &dyn Sql, b: &dyn Sql, tables: &[&str]) -> String {
    let routes = tables.iter().map(|table| format!("dependency copy_{table} = forward(a.{table}, b.{table});\n"));
    system("a", a, tables) + &system("b", b, tables) + &routes.collect::<String>()
}

/// A script and its store, without a server.
struct Job(Folder);

impl Job {
    fn new(script: &str) -> Self {
        Self(Folder::with(&[("hub.iql", script)]))
    }

    fn iql(&self, arguments: &[&str]) -> Ran {
        self.0.iql(&[arguments, &["--store", "store"]].concat())
    }

    fn try_run(&self) -> Ran {
        self.iql(&["run", "hub.iql", "--format", "json"])
    }

    /// Gives the messages that the script receives, each as its action, its body and its `before`.
    #[track_caller]
    fn run(&self) -> Vec<String> {
        let ran = self.try_run();
        assert_eq!(ran.status, 0, "{}", ran.err);
        let answers = ran.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        answers.flat_map(|answer| answer["messages"].as_array().unwrap().iter().map(spelled).collect_vec()).collect()
    }

    /// The id and the reason of each.
    fn parked(&self) -> Vec<(String, String)> {
        let lines = self.iql(&["queue", "parked", "--format", "json"]).out;
        let all = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.map(|it| (it["id"].to_string(), it["reason"].as_str().unwrap().into())).collect()
    }
}

/// The cells are in the order of their names.
fn spelled(message: &Value) -> String {
    let row =
        |row: &Value| row.as_object().unwrap().iter().sorted_by_key(|(name, _)| *name).map(|(_, cell)| cell).join(",");
    let before = message.get("before").map(|before| format!(" from {}", row(before))).unwrap_or_default();
    format!("{} {}{before}", message["action"].as_str().unwrap(), row(&message["body"]))
}

/// A script that receives the changes of a table `t` with these fields.
fn watching(a: &dyn Sql, fields: &str) -> String {
    let rest = format!("system out {{ schema t = {{{fields}}}; }} dependency watch = forward(a, out); receive out;");
    system("a", a, &["t"]) + &rest
}

fn of_side(served: &Served, metric: &str, system: &str, side: &str) -> i64 {
    served.metric(&format!("iql_adaptor_{metric}{{system=\"{system}\",side=\"{side}\"}}")).unwrap_or(0)
}

fn sent(served: &Served, system: &str) -> i64 {
    served.metric(&format!("iql_messages_delivered_total{{system=\"{system}\"}}")).unwrap_or(0)
}

#[track_caller]
fn assert_mentions(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}
