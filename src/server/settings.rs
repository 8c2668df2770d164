//! Where a server listens and keeps its store, and its limits.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::propagate::Retention;

#[derive(Args, Clone, Debug)]
#[group(skip)]
pub struct Settings {
    /// The folder of the store; it is made if it is not there
    #[arg(long, value_name = "DIR")]
    pub store: PathBuf,
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7070")]
    pub listen: String,
    /// Speak HTTPS, with the chain of certificates in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The PEM file of the certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Let the console make these edits to the script
    #[arg(long, value_enum, value_name = "WHICH", default_value = "confined")]
    pub edits: Edits,

    /// Put no further request in a transaction that has N messages
    #[arg(long, value_name = "N", default_value = "10000", help_heading = "Tuning")]
    pub batch: NonZero<usize>,
    /// Keep a message this long, to trace it and to know its id again
    #[arg(long, value_name = "TIME", default_value = "7days", value_parser = time, help_heading = "Tuning")]
    pub retention: Duration,
    /// Keep a message only until N newer ones have come
    #[arg(long, value_name = "N", default_value_t = Retention::default().messages)]
    #[arg(value_parser = count, help_heading = "Tuning")]
    pub retain_messages: i64,

    /// Refuse a larger request with 413
    #[arg(long, value_name = "SIZE", default_value = "16MiB", value_parser = body_size, help_heading = "Limits")]
    pub max_body: u32,
    /// Refuse a system's messages with 429 past N a second [default: no limit]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub max_rate: Option<NonZero<u32>>,
    /// Refuse a system's requests with 429 past N at once
    #[arg(long, value_name = "N", default_value = "256", help_heading = "Limits")]
    pub max_requests: NonZero<u16>,
    /// Let further connections wait while N are open
    #[arg(long, value_name = "N", default_value = "4096", help_heading = "Limits")]
    pub max_connections: NonZero<u16>,
    /// Refuse messages with 507 once the store is this large [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    pub max_store: Option<u64>,
    /// Give a client this long to send a request's head, to send its body, and to read the answer
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = time, help_heading = "Limits")]
    pub timeout: Duration,
    /// Park a message that one transform, filter or condition takes longer for
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = time, help_heading = "Limits")]
    pub step_timeout: Duration,
    /// Stop a program that `exec` runs after this long
    #[arg(long, value_name = "TIME", default_value = "5min", value_parser = time, help_heading = "Limits")]
    pub exec_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Edits {
    None,
    /// Those that name no new program, file, database or environment variable
    Confined,
    /// Any, so the administrator's token can run programs on this machine
    Any,
}

impl Settings {
    pub(super) fn retention(&self) -> Retention {
        Retention { time: self.retention.as_millis().try_into().unwrap_or(i64::MAX), messages: self.retain_messages }
    }

    /// A flag's value as the command line spells it. It is empty if there is none.
    pub(super) fn spelled(&self, flag: &str) -> String {
        let time = |time| humantime::format_duration(time).to_string();
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string()).unwrap_or_default();
        let size = |bytes: u64| {
            let units = [("GiB", 30), ("MiB", 20), ("KiB", 10)].into_iter();
            let (unit, bits) =
                units.chain([("B", 0)]).find(|(_, bits)| bytes.trailing_zeros() >= *bits).unwrap_or_default();
            format!("{}{unit}", bytes >> bits)
        };
        match flag {
            "store" => self.store.display().to_string(),
            "listen" => self.listen.clone(),
            "tls-cert" => path(&self.tls_cert),
            "tls-key" => path(&self.tls_key),
            "edits" => format!("{:?}", self.edits).to_lowercase(),
            "batch" => self.batch.to_string(),
            "retention" => time(self.retention),
            "retain-messages" => self.retain_messages.to_string(),
            "max-body" => size(self.max_body.into()),
            "max-rate" => self.max_rate.map(|rate| rate.to_string()).unwrap_or_default(),
            "max-requests" => self.max_requests.to_string(),
            "max-connections" => self.max_connections.to_string(),
            "max-store" => self.max_store.map(size).unwrap_or_default(),
            "timeout" => time(self.timeout),
            "step-timeout" => time(self.step_timeout),
            "exec-timeout" => time(self.exec_timeout),
            _ => unreachable!("each flag has an arm"),
        }
    }

    /// Gives nothing for a flag that is read only at the start.
    pub(super) fn set(&mut self, flag: &str, text: &str) -> Option<Result<(), &'static str>> {
        let limit = Some(text).filter(|text| !text.is_empty());
        Some(match flag {
            "batch" => text.parse().map(|it| self.batch = it).map_err(|_| COUNT),
            "retention" => time(text).map(|it| self.retention = it),
            "retain-messages" => count(text).map(|it| self.retain_messages = it),
            "max-rate" => limit.map(str::parse).transpose().map(|it| self.max_rate = it).map_err(|_| COUNT),
            "max-store" => limit.map(size).transpose().map(|it| self.max_store = it),
            "step-timeout" => time(text).map(|it| self.step_timeout = it),
            "exec-timeout" => time(text).map(|it| self.exec_timeout = it),
            _ => return None,
        })
    }
}

const COUNT: &str = "expected a whole number from 1";

fn count(text: &str) -> Result<i64, &'static str> {
    text.parse().ok().filter(|count| *count > 0).ok_or(COUNT)
}

fn time(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero());
    time.ok_or("expected a length of time, such as 30s, 5min or 7days")
}

fn size(text: &str) -> Result<u64, &'static str> {
    let bytes = text.parse().ok().map(|ByteSize(bytes)| bytes).filter(|bytes| *bytes > 0);
    bytes.ok_or("expected a size, such as 64KiB, 500M or 2G")
}

/// SQLite holds no row of a gigabyte.
fn body_size(text: &str) -> Result<u32, &'static str> {
    size(text)?.try_into().ok().filter(|bytes| *bytes <= 256 << 20).ok_or("the most is 256MiB")
}
