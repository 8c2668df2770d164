//! Carries a diagnostic through DataFusion's errors.

use std::fmt;

use datafusion::error::DataFusionError;

use super::kernels::Cause;
use crate::diagnostic::{Code, Diagnostic, Span};

#[derive(Debug)]
struct Failure(Diagnostic);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.title)
    }
}

impl std::error::Error for Failure {}

pub fn wrap(diagnostic: Diagnostic) -> DataFusionError {
    DataFusionError::External(Box::new(Failure(diagnostic)))
}

/// A fault in the data, at the expression that met it.
pub fn fail(cause: Cause, span: Span, label: String) -> DataFusionError {
    wrap(Diagnostic::new(Code::Data, cause.title, span, label).hint(cause.hint))
}

/// The diagnostic inside the error. Any other error is blamed on the `statement` as a whole.
pub fn unwrap(error: &DataFusionError, statement: Span) -> Diagnostic {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes
        .find_map(|cause| cause.downcast_ref::<Failure>())
        .map_or_else(|| Diagnostic::internal(error, statement), |failure| failure.0.clone())
}
