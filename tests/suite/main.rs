//! The one integration binary, since each further one would link DataFusion again.

mod adaptors;
mod changes;
mod cli;
mod convergence;
mod databases;
mod export;
mod feeds;
mod functions;
mod golden;
mod graph;
mod hub;
mod install;
mod large;
mod limits;
mod oracle;
mod pages;
mod properties;
mod regressions;
mod remote;
mod routes;
mod seeds;
mod server;
mod sql;
mod targets;
mod xml;
mod xml_language;
