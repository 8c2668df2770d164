//! Why a request failed, in words that hold no part of its URL.

use std::error::Error;
use std::fmt::{self, Display};

use object_store::client::{HttpError, HttpErrorKind};

use super::transport::PATIENCE;
use crate::io::ReadError;

#[derive(Clone, Debug)]
pub enum Failure {
    /// The server's answer is not the file.
    Refused {
        status: u16,
        /// The status in words, or S3's code for the error.
        reason: String,
        /// Where S3 says that the bucket is.
        region: Option<String>,
    },
    Unreachable(String),
    Interrupted(String),
    Silent,
    Changed,
    Cancelled,
    Other(String),
}

impl Failure {
    /// Finds the failure among an error's causes, or else words the last of them.
    pub fn of(error: impl Error + 'static) -> Self {
        let causes = || std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        if let Some(known) = causes().find_map(|cause| cause.downcast_ref::<Self>()) {
            return known.clone();
        }
        let root = causes().last().map(ToString::to_string).unwrap_or_default();
        match causes().find_map(|cause| cause.downcast_ref::<HttpError>()).map(HttpError::kind) {
            Some(HttpErrorKind::Timeout) => Self::Silent,
            Some(HttpErrorKind::Connect) => Self::Unreachable(root),
            Some(HttpErrorKind::Request | HttpErrorKind::Interrupted | HttpErrorKind::Decode) => {
                Self::Interrupted(root)
            }
            _ => Self::Other(root),
        }
    }

    /// Whether asking again may help.
    pub fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_) | Self::Interrupted(_) | Self::Refused { status: 429 | 500 | 502..=504, .. }
        )
    }

    /// Whether a server that knows no ranges, or has an empty file, may answer so.
    pub fn may_blame_range(&self) -> bool {
        matches!(self, Self::Refused { status: 400 | 416 | 500 | 501, .. } | Self::Other(_))
    }

    /// `access` says what to do if access is denied.
    pub fn at(&self, shown: &str, access: &str) -> ReadError {
        let hint = match self {
            Self::Refused { status: 401 | 403, .. } => Some(access),
            Self::Unreachable(cause) if cause.contains("certificate") => {
                Some("to trust another authority, name a file of its certificates in SSL_CERT_FILE")
            }
            Self::Changed => Some("run this again once the file is whole"),
            _ => None,
        };
        ReadError { hint: hint.map(String::from), ..ReadError::at(shown, self) }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused { status, reason, .. } => {
                let meaning = match (status, reason.as_str()) {
                    (401 | 403, _) => "access is denied",
                    (_, "NoSuchBucket") => "there is no such bucket",
                    (404 | 410, _) => "there is no such file",
                    _ => "the request failed",
                };
                write!(f, "{meaning}: the server answered {status} {reason}")
            }
            Self::Unreachable(cause) if cause.contains("certificate") => {
                write!(f, "the server's certificate is not trusted: {cause}")
            }
            Self::Unreachable(cause) => write!(f, "the server cannot be reached: {cause}"),
            Self::Interrupted(cause) => write!(f, "the connection broke: {cause}"),
            Self::Silent => write!(f, "the server did not answer within {} seconds", PATIENCE.as_secs()),
            Self::Changed => f.write_str("the file changed while it was being read"),
            Self::Cancelled => f.write_str("reading was cancelled"),
            Self::Other(cause) => write!(f, "the file cannot be read: {cause}"),
        }
    }
}

impl Error for Failure {}
