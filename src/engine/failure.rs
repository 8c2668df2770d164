//! Carries a diagnostic through DataFusion's errors.

use std::fmt;

use datafusion_common::DataFusionError;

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
    // A cluster does not know which statement it works for.
    let placed = |failure: &Failure| failure.0.relocate(|span| if span == Span::default() { statement } else { span });
    causes.find_map(|cause| cause.downcast_ref::<Failure>()).map(placed).unwrap_or_else(|| {
        let limit =
            |title: String, hint| Diagnostic::new(Code::Limit, title, statement, "while running this").hint(hint);
        match error.find_root() {
            DataFusionError::ResourcesExhausted(cause) => {
                limit(format!("this does not fit in memory: {cause}"), "raise `--memory`, or filter the rows earlier")
            }
            DataFusionError::IoError(cause) => limit(
                format!("rows that do not fit in memory cannot be set aside on disk: {cause}"),
                "make room in the temporary folder, name another with TMPDIR, or raise `--memory`",
            ),
            _ => Diagnostic::internal(error, statement),
        }
    })
}
