//! `iql token`.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use iql::output::counted;
use iql::propagate::{Bearer, Store};

use super::queue::existing_store;
use super::{Result, Stop, terminal};

#[derive(Args)]
#[command(group = ArgGroup::new("bearer").required(true))]
pub struct Token {
    /// The system whose queue it reaches
    #[arg(group = "bearer", value_parser = NonEmptyStringValueParser::new())]
    system: Option<String>,
    /// Make one that reaches everything
    #[arg(long, group = "bearer")]
    admin: bool,
    /// Make none, and end all tokens of the system or the administrator
    #[arg(long)]
    revoke: bool,
    /// The folder of the store; it is made if it is not there
    #[arg(long, value_name = "DIR")]
    store: PathBuf,
}

impl Token {
    pub fn execute(self) -> Result {
        let bearer = self.system.map_or(Bearer::Administrator, Bearer::System);
        if !self.revoke {
            return terminal::say(&Store::open(&self.store)?.new_token(&bearer)?);
        }
        let whose = bearer.system().map_or("the administrator".into(), |system| format!("`{system}`"));
        match existing_store(&self.store)?.revoke_tokens(&bearer)? {
            0 => Err(Stop::Fault(format!("{whose} has no token"))),
            count => terminal::say(&format!("revoked {} of {whose}", counted(count, "token"))),
        }
    }
}
