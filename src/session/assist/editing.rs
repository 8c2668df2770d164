//! What a script may read when it is merely open in an editor: files on this machine, as the editor has them. It may be a
//! stranger's, so it gets to contact no server, and nothing that would wait for a writer is opened.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::watch::{Watch, found};
use super::{Fact, Facts};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::io::write::resolve;
use crate::io::{Request, Source};
use crate::lower::Context;
use crate::session::compile::{Checked, Errors};
use crate::session::pathway::Locals;
use crate::session::{Script, Session};
use crate::syntax::route::Routing;
use crate::syntax::tree::{self, Located, SourceRows, Statement};

/// The scripts that are open in an editor, saved or not.
#[derive(Clone, Default)]
pub struct Buffers(HashMap<PathBuf, Arc<Script>>);

impl Buffers {
    /// What tells a file from all others, by whatever path it is reached.
    pub fn identity(script: &Script) -> PathBuf {
        script.path.as_deref().map_or_else(|| script.name.clone().into(), resolve)
    }

    pub fn insert(&mut self, script: Arc<Script>) {
        self.0.insert(Self::identity(&script), script);
    }

    fn has(&self, path: &Path) -> bool {
        !self.0.is_empty() && self.0.contains_key(&resolve(path))
    }

    /// The version of a script that is open.
    pub fn get(&self, script: &Script) -> Option<&Arc<Script>> {
        self.0.get(&Self::identity(script))
    }

    pub fn remove(&mut self, script: &Script) {
        self.0.remove(&Self::identity(script));
    }

    /// A file as an editor has it or would show it, which is without a byte order mark.
    pub fn read(&self, path: &Path) -> io::Result<Script> {
        if let Some(open) = self.0.get(&resolve(path)) {
            return Ok(Script::of_file(path, open.text.clone()));
        }
        let found = path.metadata()?;
        if !found.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let text = Script::text_of(std::fs::File::open(path)?.take(found.len()))?;
        Ok(Script::of_file(path, text.strip_prefix('\u{feff}').map(Into::into).unwrap_or(text)))
    }
}

/// Whether a path names another machine, as it can on Windows.
pub fn is_on_network(written: &str) -> bool {
    cfg!(windows) && written.bytes().take_while(|byte| b"/\\".contains(byte)).count() > 1
}

pub struct Editing {
    /// Whether the user has let this check contact servers.
    pub may_connect: bool,
    /// The sources that earlier checks opened.
    pub spare: Vec<(Request, Source)>,
    pub earlier: Arc<Facts>,
    /// For each statement that is left unchecked, where it stands and why.
    pub withheld: Vec<(Span, Diagnostic)>,
    pub is_whole: bool,
    pub watch: Watch,
}

impl Editing {
    pub fn take_spare(&mut self, request: &Request) -> Option<Source> {
        let index = self.spare.iter().position(|(own, _)| own == request)?;
        Some(self.spare.remove(index).1).filter(|source| source.is_current(request))
    }

    /// What an earlier check found of a statement that has just been withheld. Then there is no need to tell of that.
    pub fn recall(&mut self, located: &Located) -> Option<Arc<[Fact]>> {
        self.withheld.last().filter(|(statement, _)| *statement == located.span)?;
        let facts = self.earlier.statements.get(&located.statement)?.clone()?;
        self.withheld.pop();
        Some(facts)
    }
}

const REMOTE: &str = "the setting `remoteSources` lets it, each time that a script is opened or saved";
const NEVER: &str = "`iql check` reads it";

/// Whether a path or a glob leads to a pipe or a device.
fn is_stream(folder: &Path, location: &str) -> bool {
    found(folder, location).any(|it| !it.is_file() && !it.is_dir())
}

/// What an editor does not do with this source, and what can be done about that.
fn objection(request: &Request, may_connect: bool) -> Option<(&'static str, &'static str)> {
    let file = request.sqlite_file().unwrap_or(&request.location);
    match () {
        _ if file == "-" => Some(("read standard input", NEVER)),
        _ if !request.is_path() || is_on_network(file) => (!may_connect).then_some(("contact a server", REMOTE)),
        _ if is_stream(&request.folder, file) => Some(("read a pipe or a device", NEVER)),
        _ if request.given("query").is_some() && !may_connect => Some(("run a database's query", REMOTE)),
        _ => None,
    }
}

impl Session {
    /// Fails without a word if an editor may not read what the statement names.
    pub(in crate::session) fn expect_within_reach(&mut self, located: &Located, context: &Arc<Context>) -> Checked<()> {
        let Some(may_connect) = self.editing.as_ref().map(|editing| editing.may_connect) else { return Ok(()) };
        let (spans, folder) = (&located.spans, self.script(located.span).folder.clone());
        let request = |location: String| Request {
            folder: folder.clone(),
            location: location.into(),
            declared: Vec::new(),
            key: Vec::new(),
            options: Vec::new(),
        };
        let mut file = None;
        let mut of_file = |written: String| {
            let is_refused = is_on_network(&written) || is_stream(&folder, &written);
            file = Some(written);
            is_refused.then_some(("read anything but a file on this machine", NEVER))
        };
        let (spot, objection) = match &*located.statement {
            Statement::Source(tree::Source { rows: SourceRows::File { location, options }, .. }) => {
                let (request, _) = self.request(location, options.as_ref(), Vec::new(), context)?;
                file = request.is_path().then(|| request.sqlite_file().unwrap_or(&request.location).to_owned());
                (location.spot, objection(&request, may_connect))
            }
            Statement::Import(location) => (location.spot, of_file(self.constant(location, context)?.plain())),
            Statement::Routing(routing) => match &**routing {
                Routing::Xrl(_, place, _) => {
                    (place.spot, of_file(self.header(place, spans, &Locals::default())?.plain()))
                }
                // The other adaptors have no tables to ask for.
                Routing::System(_, Some((place, _)), _) => {
                    let request = request(self.header(place, spans, &Locals::default())?.plain());
                    (place.spot, objection(&request, may_connect).filter(|_| request.is_for_database()))
                }
                _ => return Ok(()),
            },
            _ => return Ok(()),
        };
        let Some(editing) = &mut self.editing else { return Ok(()) };
        let Some((deed, remedy)) = objection else {
            file.iter().filter(|file| !is_on_network(file)).for_each(|file| editing.watch.add(&folder, file));
            return Ok(());
        };
        let title = format!("this is not checked, since an editor does not {deed}");
        let note = Diagnostic::new(Code::Source, title, spans.at(spot), "nor is what reads it").hint(remedy);
        editing.withheld.push((located.span, note));
        editing.is_whole = false;
        Err(Errors::default())
    }

    /// From now on, `import` reads this text in place of a file's.
    pub fn overlay(&mut self, path: PathBuf, text: String) {
        self.buffers.insert(Arc::new(Script::of_file(&path, text)));
    }

    pub(crate) fn buffers(&self) -> &Buffers {
        &self.buffers
    }

    /// The identity of a script that is imported.
    pub(in crate::session) fn find_script(&self, path: &Path) -> io::Result<PathBuf> {
        if self.buffers.has(path) { Ok(resolve(path)) } else { path.canonicalize() }
    }

    pub(in crate::session) fn read_script(&self, path: &Path) -> io::Result<Script> {
        if self.editing.is_some() || self.buffers.has(path) { self.buffers.read(path) } else { Script::read(path) }
    }
}
