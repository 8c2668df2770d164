//! What a session at a prompt remembers.

use super::{Script, Session};
use crate::diagnostic::{Diagnostic, Span};

impl Session {
    /// Makes errors that were found in a script's text alone, as the formatter's are, fit for [`Session::render`].
    pub fn adopt_errors(&mut self, script: &Script, errors: &[Diagnostic]) -> Vec<Diagnostic> {
        let file = self.number(script);
        errors.iter().map(|error| error.relocate(|span| Span { file, ..span })).collect()
    }
}
