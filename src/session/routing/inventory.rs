//! What a session tells of the script that it has made a network of.

use std::collections::HashSet;

use crate::diagnostic::{FileId, Span};
use crate::io::secret::Secrets;
use crate::propagate::inventory::{File, Inventory, Wording};
use crate::session::sql::is_sql;
use crate::session::{LIBRARY, Script, Session};

impl Session {
    /// After [`Self::network`] has succeeded.
    pub(crate) fn inventory(&self) -> Inventory {
        let (scope, first) = (&self.scope, *self.history.last().expect("it has a network"));
        let xrl =
            |wording: &Wording| if let Wording::Xrl { file, .. } = wording { Some(file.0 as usize) } else { None };
        let translated: HashSet<_> = scope.routes.wordings.values().filter_map(xrl).collect();
        let is_iql = |id: &usize| {
            *id == first || !translated.contains(id) && self.scripts[*id].path.as_ref().is_some_and(|it| !is_sql(it))
        };
        let file = |id: usize| {
            let Script { name, path, text, .. } = self.scripts[id].clone();
            File { id: FileId(id as u32), name, path, text }
        };
        let templates = LIBRARY.iter().position(|(name, _)| *name == "routes.iql");
        let functions = scope.definitions.iter().filter(|(_, entry)| entry.signature.arity() > 0);
        Inventory {
            files: (first..self.scripts.len()).filter(is_iql).chain(templates).map(file).collect(),
            wordings: scope.routes.wordings.clone(),
            names: scope.names().cloned().collect(),
            functions: functions.map(|(name, _)| name.clone()).collect(),
            secrets: self.secrets.clone(),
        }
    }

    /// The file that a diagnostic points into, and the secrets to keep out of what is shown of it.
    pub(crate) fn file_at(&self, span: Span) -> (&Script, &Secrets) {
        (self.script(span), &self.secrets)
    }
}
