//! Why an adaptor cannot go on.

use std::fmt;

use crate::io::ReadError;
use crate::propagate;

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Clone, Debug)]
pub enum Fault {
    /// It is logged, so it quotes no row and no secret. The side is opened again after a while.
    Broken(String),
    /// The destination will not have some message.
    Refused(String),
    /// The destination has undone its transaction, which is worth trying again at once.
    RolledBack,
    Stopped,
}

impl Fault {
    pub(super) fn lacks_before() -> Self {
        Self::Refused("the table has no key, so an update needs `before` to find its row".into())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Broken(cause) | Self::Refused(cause) => f.write_str(cause),
            Self::RolledBack => f.write_str("the transaction was rolled back"),
            Self::Stopped => f.write_str("cancelled"),
        }
    }
}

impl From<ReadError> for Fault {
    fn from(ReadError { message, hint }: ReadError) -> Self {
        Self::Broken(hint.into_iter().fold(message, |message, hint| format!("{message}; {hint}")))
    }
}

impl From<propagate::Error> for Fault {
    fn from(error: propagate::Error) -> Self {
        if error == propagate::Error::Cancelled { Self::Stopped } else { Self::Broken(error.to_string()) }
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        propagate::Error::from(error).into()
    }
}
