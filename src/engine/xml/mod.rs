//! What the functions on XML keep between rows and statements: stylesheets, schemas, paths and parsed documents.

mod fault;
mod kernel;
mod memo;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use url::Url;

use crate::control::Control;
use crate::diagnostic::{FileId, Span};
use crate::io::{Permitted, locate};
use crate::siql::{Function, XmlCall};
use crate::xml::{Document, Error, File, Files, Query, Result, Schema, Stylesheet};
pub use fault::Fault;
use memo::Memo;

const ADVICE: [&str; 2] = ["allow \"", "\";"];
/// How many different runs of messages one statement tells of.
const MAX_NOTES: usize = 100;

/// A script's folder, a location as it is written there, and whether the script itself names it.
type Naming = (PathBuf, String, bool);
/// A script's folder, the file that it names, and what it allows.
type Reach = (PathBuf, Option<Url>, Vec<Url>);
type Loaded<T> = Mutex<HashMap<Naming, Arc<OnceLock<Result<Arc<T>>>>>>;

#[derive(Default)]
pub struct Xml {
    control: Control,
    /// How many threads may work, and how many do.
    threads: usize,
    busy: AtomicUsize,
    /// The folder and the text of each script, by its number.
    scripts: Mutex<Vec<(PathBuf, Arc<str>)>>,
    /// The other files that errors point into. Their numbers count down from the last.
    cited: Mutex<Vec<Arc<File>>>,
    allowed: Mutex<Vec<Url>>,
    readers: Mutex<HashMap<Reach, Arc<Permitted>>>,
    stylesheets: Loaded<Stylesheet>,
    schemas: Loaded<Schema>,
    /// The files that scripts name. Those that rows name are not kept.
    files: Loaded<String>,
    queries: Memo<Result<Arc<Query>>>,
    documents: Memo<Result<Arc<Document>>>,
    /// A `let` puts a call wherever its name stands, and a transformation is too costly to repeat.
    outputs: Memo<Result<Arc<str>>>,
    notes: Mutex<BTreeSet<Vec<String>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

/// Keeps what has loaded and is still `current`, and if it `pins`, all that a script names.
fn keep<T>(loaded: &Loaded<T>, pins: bool, is_current: impl Fn(&T) -> bool) {
    lock(loaded).retain(|(.., is_named), it| matches!(it.get(), Some(Ok(it)) if pins && *is_named || is_current(it)));
}

impl Xml {
    pub fn new(threads: usize, control: Control) -> Self {
        Self { threads, control, ..Self::default() }
    }

    /// Scripts come in the order of their numbers.
    pub fn add_script(&self, folder: &Path, text: &str) {
        lock(&self.scripts).push((folder.into(), text.into()));
    }

    /// Sets the folders and URLs that may be read besides a script's own folder.
    pub fn allow(&self, allowed: &[Url]) {
        if *lock(&self.allowed) != allowed {
            *lock(&self.allowed) = allowed.to_vec();
            lock(&self.stylesheets).clear();
            lock(&self.schemas).clear();
        }
    }

    /// Lets go of what was read from files that have changed since, and says whether there are any.
    pub fn refresh(&self) -> bool {
        self.let_go(false)
    }

    /// The same for a script that goes on running. The stylesheets and schemas that it names are part of it, and stay.
    pub fn has_changed(&self) -> bool {
        self.let_go(true)
    }

    fn let_go(&self, pins: bool) -> bool {
        let changes = lock(&self.readers).values().filter(|reader| reader.has_changed()).count();
        keep(&self.stylesheets, pins, Stylesheet::is_current);
        keep(&self.schemas, pins, Schema::is_current);
        keep(&self.files, false, |_| changes == 0);
        self.documents.clear();
        changes > 0
    }

    /// The stylesheets and schemas that scripts name, and all that those have read, by name.
    pub fn texts(&self) -> BTreeMap<String, String> {
        let mut namings: Vec<Naming> = lock(&self.stylesheets).keys().cloned().collect();
        namings.extend(lock(&self.schemas).keys().cloned());
        let allowed = lock(&self.allowed).clone();
        let reader = |(folder, location, _): Naming| {
            let named = locate(&folder, &location).ok();
            lock(&self.readers).get(&(folder, named, allowed.clone())).cloned()
        };
        namings.into_iter().filter_map(reader).flat_map(|reader| reader.texts()).collect()
    }

    /// Ends a statement, and tells its notes in an order that does not depend on the threads.
    pub fn finish(&self) {
        self.outputs.clear();
        let notes = std::mem::take(&mut *lock(&self.notes));
        let more = (notes.len() > MAX_NOTES).then(|| "further messages are left out".to_owned());
        notes.into_iter().take(MAX_NOTES).flatten().chain(more).for_each(|note| self.control.note(note));
    }

    fn note(&self, run: Vec<String>) {
        let mut notes = lock(&self.notes);
        if notes.insert(run) && notes.len() > MAX_NOTES + 1 {
            notes.pop_last();
        }
    }

    /// Compiles the constant path, stylesheet or schema of a call. `parameters` are those that it passes.
    pub fn check(&self, call: XmlCall, subject: &str, parameters: &[&str]) -> std::result::Result<(), Fault> {
        let folder = self.folder(call.named_at);
        match call.function {
            Function::XPath | Function::XPathNodes | Function::XPathTexts => {
                return self.query(call.function, subject).map(drop).map_err(Fault::InPath);
            }
            Function::Xslt | Function::XsltWith => {
                self.stylesheet(&folder, call, subject).and_then(|it| it.expect_parameters(parameters))?;
            }
            Function::Validate => drop(self.schema(&folder, call, subject)?),
            _ => {}
        }
        Ok(())
    }

    /// The bytes of a document, in the encoding of the stylesheet that made it or else in the one that it declares.
    pub fn encode(&self, text: &str, maker: Option<(XmlCall, &str)>) -> Result<Vec<u8>> {
        let Some((call, location)) = maker else { return Ok(crate::xml::encode(text)?.into_owned()) };
        Ok(self.stylesheet(&self.folder(call.named_at), call, location)?.encode(text)?.into_owned())
    }

    pub fn folder(&self, span: Span) -> PathBuf {
        lock(&self.scripts)[span.file.0 as usize].0.clone()
    }

    pub fn query(&self, function: Function, path: &str) -> Result<Arc<Query>> {
        let query = self.queries.get(&[path], || Query::new(path).map(Arc::new))?;
        if function == Function::XPath { Ok(query) } else { query.expect_nodes().map(|()| query) }
    }

    pub fn stylesheet(&self, folder: &Path, call: XmlCall, location: &str) -> Result<Arc<Stylesheet>> {
        self.load(&self.stylesheets, folder, call, location, Stylesheet::load)
    }

    pub fn schema(&self, folder: &Path, call: XmlCall, location: &str) -> Result<Arc<Schema>> {
        self.load(&self.schemas, folder, call, location, Schema::load)
    }

    fn file(&self, folder: &Path, call: XmlCall, location: &str) -> Result<Arc<String>> {
        let read = |url: Url, files: Arc<dyn Files>| {
            let text = crate::xml::read_text(&*files, &url)?;
            self.document(&text, false).map_err(|error| error.in_file(&files.name(&url)))?;
            Ok(text)
        };
        match call.is_named {
            true => self.load(&self.files, folder, call, location, read),
            false => self.reader(folder, call, location).and_then(|(url, files)| read(url, files)).map(Arc::new),
        }
    }

    fn document(&self, text: &str, is_node: bool) -> Result<Arc<Document>> {
        let parse = if is_node { Document::of_detached } else { Document::parse };
        self.documents.get(&[text, ""][..1 + usize::from(is_node)], || parse(text).map(Arc::new))
    }

    fn load<T>(
        &self,
        loaded: &Loaded<T>,
        folder: &Path,
        call: XmlCall,
        location: &str,
        load: impl FnOnce(Url, Arc<dyn Files>) -> Result<T>,
    ) -> Result<Arc<T>> {
        let cell = lock(loaded).entry((folder.into(), location.into(), call.is_named)).or_default().clone();
        let load = || self.reader(folder, call, location).and_then(|(url, files)| load(url, files));
        cell.get_or_init(|| load().map(Arc::new)).clone()
    }

    fn reader(&self, folder: &Path, call: XmlCall, location: &str) -> Result<(Url, Arc<dyn Files>)> {
        let url = locate(folder, location).map_err(Error::new)?;
        let (named, allowed) = (call.is_named.then(|| url.clone()), lock(&self.allowed).clone());
        let new = || Arc::new(Permitted::new(folder, &allowed, named.clone(), ADVICE, self.control.clone()));
        let reader =
            lock(&self.readers).entry((folder.into(), named.clone(), allowed.clone())).or_insert_with(new).clone();
        Ok((url, reader))
    }

    /// The number under which a file that is no script can be pointed into.
    fn cite(&self, file: &Arc<File>) -> FileId {
        let mut cited = lock(&self.cited);
        let index = cited.iter().position(|it| it.name == file.name && it.text == file.text).unwrap_or(cited.len());
        if index == cited.len() {
            cited.push(file.clone());
        }
        FileId(u32::MAX - index as u32)
    }

    /// The files that have been cited, after the first so many.
    pub fn cited(&self, known: usize) -> Vec<Arc<File>> {
        lock(&self.cited)[known..].to_vec()
    }
}
