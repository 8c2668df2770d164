//! Why a message or a whole transaction did not go through.

use std::fmt;

use rusqlite::ErrorCode;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// One message or request is at fault, and others may go on.
    Invalid(String),
    /// A message cannot go on yet, through no fault of its own.
    Deferred(String),
    /// The disk has no room. Nothing of the transaction is kept.
    Full,
    Store(String),
    Cancelled,
}

impl Error {
    pub fn invalid(cause: impl fmt::Display) -> Self {
        Self::Invalid(cause.to_string())
    }

    /// Says where an invalid thing is.
    pub fn within(self, place: impl fmt::Display) -> Self {
        match self {
            Self::Invalid(cause) => Self::Invalid(format!("{place}: {cause}")),
            Self::Deferred(cause) => Self::Deferred(format!("{place}: {cause}")),
            other => other,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(cause) | Self::Deferred(cause) | Self::Store(cause) => f.write_str(cause),
            Self::Full => f.write_str("the store's disk is full"),
            Self::Cancelled => f.write_str("cancelled"),
        }
    }
}

impl std::error::Error for Error {}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            _ => Self::Store(format!("the store fails: {error}")),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Store(format!("the store is damaged: {error}"))
    }
}

impl From<crate::xml::Error> for Error {
    fn from(error: crate::xml::Error) -> Self {
        Self::invalid(error)
    }
}

/// Returns [`Error::Invalid`] with a formatted cause.
macro_rules! invalid {
    ($($cause:tt)*) => { return Err($crate::propagate::Error::Invalid(format!($($cause)*))) };
}
pub(super) use invalid;
