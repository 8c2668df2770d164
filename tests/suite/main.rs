//! The one integration binary, since each further one would link DataFusion again.

mod cli;
mod databases;
mod export;
mod functions;
mod golden;
mod large;
mod limits;
mod oracle;
mod properties;
mod regressions;
mod remote;
