//! Where a server listens and keeps its store, and its limits.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, value_parser};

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

    /// Put no further request in a transaction that has N messages
    #[arg(long, value_name = "N", default_value = "10000", help_heading = "Tuning")]
    pub batch: NonZero<usize>,
    /// Keep a message this long, to trace it and to know its id again
    #[arg(long, value_name = "TIME", default_value = "7days", value_parser = time, help_heading = "Tuning")]
    pub retention: Duration,
    /// Keep a message only until N newer ones have come
    #[arg(long, value_name = "N", default_value_t = Retention::default().messages)]
    #[arg(value_parser = value_parser!(i64).range(1..), help_heading = "Tuning")]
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
