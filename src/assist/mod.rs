//! What an editor asks about a script: colours, completions, types and where names come from.
//!
//! An [`Analysis`] answers at once, from the text. What only a session can find out, such as a file's columns, it takes
//! from the [`Facts`] of an earlier check, which a [`Checker`] makes in its own time.

mod analysis;
mod complete;
mod describe;
mod docs;
mod highlight;
mod mentions;
mod navigate;
mod passage;
mod rename;
mod repair;
mod rough;
mod site;
mod symbols;

use std::sync::Arc;

pub use crate::session::assist::{Buffers, Checker, Facts, Findings, Kind, Location, Problem, Relation, Severity};
use crate::session::{Script, Session};
pub use analysis::Analysis;
pub use complete::{Completion, Completions};
pub use describe::Description;
pub use highlight::{Class, highlight};
pub use navigate::{Heading, references};
pub use passage::Change;
pub use rename::rename;

impl Session {
    /// What could be written at an offset of a script, on top of what this session has defined. It defines nothing and
    /// opens no source, so those that the script declares have columns once the session has checked or run it.
    pub fn complete(&self, script: &Script, offset: usize) -> Completions {
        self.analysis(script.clone()).complete(offset)
    }

    /// The type and the docs of a name, a scheme or a keyword.
    pub fn describe(&self, name: &str) -> Option<Description> {
        let found = self.analysis(Script::new("", "")).describe(name)?;
        // A session keeps no comments, but it has the scripts that they are in.
        let scripts = self.scripts_read().iter().rev().filter(|script| script.text.contains(&found.name));
        let docs = scripts.filter(|_| found.docs.is_empty()).find_map(|script| {
            Analysis::new(Arc::new(script.clone()), &Buffers::default(), Arc::default(), None).describe(name)
        });
        Some(Description { docs: docs.map_or(found.docs.clone(), |written| written.docs), ..found })
    }

    fn analysis(&self, script: Script) -> Analysis {
        Analysis::after(self.defined(), Arc::new(script), self.buffers(), self.facts(), None, false)
    }
}
