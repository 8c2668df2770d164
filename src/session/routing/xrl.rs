//! A dependency whose route is an XRL+ file.

use crate::diagnostic::{Code, Diagnostic};
use crate::session::Session;
use crate::session::compile::{Checked, Pass};
use crate::syntax::tree::{Inner, Located, Word};

impl Session {
    pub(super) fn depend_on_xrl(
        &mut self,
        _name: &Word,
        _location: &Inner,
        _values: Option<&Inner>,
        located: &Located,
        _pass: &mut Pass,
    ) -> Checked<()> {
        Err(Diagnostic::new(Code::Source, "XRL+ files cannot be read", located.span, "here").into())
    }
}
