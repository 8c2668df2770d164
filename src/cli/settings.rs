//! The choices that `run` and the REPL share.

use std::fmt;
use std::num::NonZero;
use std::str::FromStr;

use bytesize::ByteSize;
use clap::{Args, ValueEnum};

use super::terminal;

const ROWS_ON_A_TERMINAL: usize = 40;

#[derive(Args, Clone, Copy)]
pub struct Settings {
    /// How to print results
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,
    /// Print the first N rows of each result, or `all` [default: 40 for a table on a terminal, else all]
    #[arg(long, value_name = "N")]
    pub limit: Option<Limit>,
    /// Show how long each statement takes
    #[arg(long)]
    pub timing: bool,
    #[command(flatten)]
    pub resources: Resources,
}

#[derive(Args, Clone, Copy)]
pub struct Resources {
    /// Compute on N threads [default: one a core]
    #[arg(long, value_name = "N", value_parser = threads)]
    pub threads: Option<NonZero<usize>>,
    /// Work in this much memory, such as 2G, and put the rest on disk [default: four fifths of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    pub memory: Option<usize>,
}

impl Settings {
    pub fn limit(&self) -> Limit {
        let is_watched = self.format == Format::Table && terminal::width().is_some();
        self.limit.unwrap_or(Limit(is_watched.then_some(ROWS_ON_A_TERMINAL)))
    }
}

fn threads(text: &str) -> Result<NonZero<usize>, String> {
    const MOST: usize = 1024;
    let count = text.parse::<NonZero<usize>>().ok().filter(|count| count.get() <= MOST);
    count.ok_or_else(|| format!("expected a number from 1 to {MOST}"))
}

fn memory(text: &str) -> Result<usize, &'static str> {
    const LEAST: ByteSize = ByteSize::mb(16);
    let size = text.parse::<ByteSize>().ok().filter(|size| *size >= LEAST);
    size.and_then(|size| size.0.try_into().ok()).ok_or("expected a size of at least 16M, such as 500M, 2G or 1.5GiB")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum TableOrJson {
    Table,
    Json,
}

/// The most rows to print, if there is a most.
#[derive(Clone, Copy)]
pub struct Limit(pub Option<usize>);

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "all" => Ok(Self(None)),
            rows => rows.parse().map(|rows| Self(Some(rows))).map_err(|_| "expected a number of rows, or `all`"),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(rows) => write!(f, "{rows}"),
            None => f.write_str("all"),
        }
    }
}
