//! How a network's script is written, for those who show it or edit it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::diagnostic::{FileId, Span};
use crate::io::secret::Secrets;
use crate::syntax::tree::{Pathway, Spans};
use crate::value::Name;

pub struct Inventory {
    /// The script, the scripts that it imports, and last the standard library's routes.
    pub files: Vec<File>,
    /// By dependency.
    pub wordings: HashMap<Name, Wording>,
    /// All names that expressions can read, and those of them that are functions.
    pub names: HashSet<Name>,
    pub functions: HashSet<Name>,
    pub secrets: Secrets,
}

pub struct File {
    pub id: FileId,
    pub name: String,
    /// The standard library has none.
    pub path: Option<PathBuf>,
    pub text: String,
}

/// The route that a dependency runs.
#[derive(Clone)]
pub enum Wording {
    /// Its own, or a template with an argument for each parameter.
    Route { route: Arc<Pathway>, spans: Spans, arguments: Vec<Span> },
    /// The text that a file has been translated to.
    Xrl { file: FileId, route: Arc<str> },
}
