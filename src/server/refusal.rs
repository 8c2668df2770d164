//! Why a request is not carried out, as its client hears it.

use std::time::Duration;

use axum::http::header::{CONNECTION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::propagate::Error;
use crate::web::json;

pub type Result<T = Response> = std::result::Result<T, Refusal>;

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub reason: String,
    retry_after: Option<Duration>,
}

impl Refusal {
    pub fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), retry_after: None }
    }

    pub fn invalid(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, reason)
    }

    pub fn not_found(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, reason)
    }

    pub fn too_fast(reason: impl Into<String>, retry_after: Duration) -> Self {
        Self { retry_after: Some(retry_after), ..Self::new(StatusCode::TOO_MANY_REQUESTS, reason) }
    }

    /// After a panic, whose text is kept back, since it may quote a message.
    pub fn internal() -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "iql failed; this is a fault in iql, please report it")
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let (status, reason) = match error {
            Error::Invalid(reason) | Error::Deferred(reason) => return Self::invalid(reason),
            Error::Full => (StatusCode::INSUFFICIENT_STORAGE, "the store is full, so nothing of this request is kept"),
            Error::Cancelled => (StatusCode::SERVICE_UNAVAILABLE, "the server is stopping"),
            Error::Store(cause) => {
                tracing::error!(cause, "the store fails");
                (StatusCode::SERVICE_UNAVAILABLE, "the store cannot be used now; the server's log says why")
            }
        };
        Self { retry_after: Some(Duration::from_secs(5)), ..Self::new(status, reason) }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, json(serde_json::json!({"error": self.reason}))).into_response();
        let headers = response.headers_mut();
        headers.extend(self.retry_after.map(|time| (RETRY_AFTER, (time.as_secs_f64().ceil() as u64).into())));
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        // The request's body may be unread, and then no other can follow it.
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        response
    }
}
