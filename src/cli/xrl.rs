//! `iql xrl`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use iql::{Options, Script};

use super::runner::new_session;
use super::{Result, Stop};

#[derive(Args)]
pub struct Xrl {
    /// The XRL+ script
    file: PathBuf,
    /// Give the placeholder NAME a value
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = super::run::parameter)]
    parameters: Vec<(String, String)>,
}

impl Xrl {
    pub fn execute(self) -> Result {
        let script = Script::read_xml(&self.file).map_err(|error| Stop::cannot("read", &self.file, &error))?;
        let mut session = new_session(Options { parameters: self.parameters, ..Options::default() })?;
        let route = session.xrl_as_route(&script).map_err(|errors| Stop::for_errors(&errors, &session))?;
        std::io::stdout().write_all(route.as_bytes()).map_err(Stop::of_output)
    }
}
