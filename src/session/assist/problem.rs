//! A diagnostic that needs no session to say where it is.

use std::ops::Range;
use std::sync::Arc;

use crate::diagnostic::{Code, Diagnostic, Span};
use crate::io::secret::masked;
use crate::session::Script;

/// Some bytes of one version of a script.
#[derive(Clone, Debug)]
pub struct Location {
    pub script: Arc<Script>,
    pub range: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
    /// Something that an editor has left unchecked.
    Note,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub severity: Severity,
    pub code: Code,
    pub title: String,
    /// The first is where the problem is; the others explain it.
    pub labels: Vec<(Location, String)>,
    pub hint: Option<String>,
}

impl Problem {
    pub(crate) fn new(diagnostic: &Diagnostic, mut locate: impl FnMut(Span) -> Location) -> Self {
        let Diagnostic { code, title, labels, hint } = diagnostic;
        Self {
            severity: if code.is_warning() { Severity::Warning } else { Severity::Error },
            code: *code,
            title: masked(title).into(),
            labels: labels.iter().map(|(span, label)| (locate(*span), masked(label).into())).collect(),
            hint: hint.as_ref().map(|hint| masked(hint).into()),
        }
    }

    pub fn location(&self) -> &Location {
        &self.labels[0].0
    }
}
