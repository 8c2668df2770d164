//! Bearer tokens. Only their hashes are stored.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};

use super::Store;
use crate::propagate::error::{Error, Result};
use crate::propagate::hub::now;

/// Whose a token is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bearer {
    System(String),
    Administrator,
}

impl Bearer {
    pub fn system(&self) -> Option<&str> {
        if let Self::System(name) = self { Some(name) } else { None }
    }
}

impl Store {
    pub fn new_token(&self, bearer: &Bearer) -> Result<String> {
        let random = generate::<[u8; 32]>(&SystemRandom::new())
            .map_err(|_| Error::Store("the system gives no random bytes".into()))?;
        let token = format!("iql_{}", BASE64_URL_SAFE_NO_PAD.encode(random.expose()));
        self.execute(
            "insert into tokens values (?, ?, ?)",
            (digest(&SHA256, token.as_bytes()).as_ref(), bearer.system(), now()),
        )?;
        Ok(token)
    }

    /// Gives how many tokens the bearer had.
    pub fn revoke_tokens(&self, bearer: &Bearer) -> Result<usize> {
        self.execute("delete from tokens where system is ?", [bearer.system()])
    }

    pub fn bearer(&self, token: &str) -> Result<Option<Bearer>> {
        let row: Option<(Option<String>,)> =
            self.one("select system from tokens where hash = ?", [digest(&SHA256, token.as_bytes()).as_ref()])?;
        Ok(row.map(|(system,)| system.map_or(Bearer::Administrator, Bearer::System)))
    }
}
