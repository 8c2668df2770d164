//! The files behind an exploration.

use std::path::PathBuf;
use std::time::SystemTime;

use encoding_rs::{Encoding, UTF_8};
use itertools::Itertools;

use super::Exploration;
use crate::io::{self, Input, Request, fingerprint};
use crate::session::Session;
use crate::session::sql::is_sql;

/// What the sources on this machine were when the script was loaded. Remote ones are not asked again and again.
pub struct Watched {
    files: Vec<(Request, io::Source)>,
    /// SQLite's files, and the folders in which a new SQL model may appear.
    others: Vec<(PathBuf, Stamp)>,
}

type Stamp = Option<(SystemTime, u64)>;

/// A reader of a database may make an empty log, which is as good as none.
fn stamp(path: &PathBuf) -> Stamp {
    let file = std::fs::metadata(path).ok().filter(|file| file.is_dir() || file.len() > 0)?;
    Some((file.modified().ok()?, file.len()))
}

impl Watched {
    pub fn of(session: &Session) -> Self {
        let local = session.opened.iter().filter(|opened| opened.request.is_path());
        let (databases, files): (Vec<_>, Vec<_>) = local.partition(|opened| opened.request.is_for_database());
        let with_log = |path: PathBuf| [format!("{}-wal", path.display()).into(), path];
        let models = session.scripts.iter().filter(|script| script.path.as_deref().is_some_and(is_sql));
        let others = databases.iter().flat_map(|opened| with_log(opened.request.path()));
        let others = others.chain(models.map(|script| script.folder.clone())).unique();
        Self {
            files: files.iter().map(|opened| (opened.request.clone(), opened.source.clone())).collect(),
            others: others.map(|path| (stamp(&path), path)).map(|(stamp, path)| (path, stamp)).collect(),
        }
    }

    pub fn has_changed(&self) -> bool {
        self.files.iter().any(|(request, source)| !source.is_current(request))
            || self.others.iter().any(|(path, then)| stamp(path) != *then)
    }
}

/// What the lines that a place counts are lines of.
pub enum Text {
    /// The version of a file that was read.
    File(Input, &'static Encoding),
    /// Without its secrets.
    Script(String),
}

impl Exploration {
    /// The file that a place among a view's rows names. It is one that the script has read, or none.
    pub fn text(&self, view: Option<usize>, file: &str) -> Option<Text> {
        let (session, pathway) = (&self.session, self.pathway());
        let sources =
            pathway.sources_among(&view.map(|view| self.views[self.views[view].owner].step).into_iter().collect());
        let Some(opened) = session.opened.iter().find(|opened| opened.rows.iter().any(|id| sources.contains(id)))
        else {
            let script = session.scripts.iter().find(|script| script.name == file)?;
            return Some(Text::Script(session.secrets.masked_code(&script.text).into()));
        };
        let label = opened.request.given("encoding").map(|label| label.plain());
        let encoding = label.and_then(|label| Encoding::for_label(label.as_bytes())).unwrap_or(UTF_8);
        let inputs = fingerprint::inputs(&[&opened.source], &[], &session.control).ok()?;
        Some(Text::File(inputs.into_iter().find(|input| **input.shown() == *file)?, encoding))
    }
}
