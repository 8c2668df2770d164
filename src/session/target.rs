//! Declares a target.

use std::sync::Arc;

use super::Session;
use crate::diagnostic::{Result, Span};
use crate::lower::Context;
use crate::siql::Target;
use crate::syntax::tree;

impl Session {
    pub(super) fn declare_target(&mut self, written: &tree::Target, context: &Arc<Context>, span: Span) -> Result<()> {
        let (request, _) = self.request(&written.location, written.options.as_ref(), Vec::new(), context)?;
        let (name, meaning) = (written.name.name.clone(), self.lowering.evaluate(&written.query, context)?);
        let (meaning, rows) = self.lowering.own_view(&meaning, name.clone(), span)?;
        let (entry, location) = (self.view_entry(meaning, rows), crate::io::secret::hidden(&request.location));
        self.scope.definitions.insert(name.clone(), entry);
        self.scope.targets.push(Target {
            name,
            rows,
            location: (*location).into(),
            table: None,
            unpopulated: Vec::new(),
            span,
        });
        Ok(())
    }
}
