//! The open scripts, and the problems that the editor has been told of.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Instant;

use iql::Script;
use iql::assist::{Analysis, Buffers};
use itertools::Itertools;
use lsp_types::notification::{LogTrace, PublishDiagnostics};
use lsp_types::{Diagnostic, LogTraceParams, PublishDiagnosticsParams, TextDocumentContentChangeEvent, Uri};

use super::Event;
use super::convert::{Places, path_of};
use super::document::{Checked, Document};
use super::lines::{Encoding, Lines};
use super::transport::notify;

/// How many files and folders are looked at for scripts that import a file.
const MOST_ENTRIES: usize = 50_000;

#[derive(Default)]
pub struct Settings {
    pub encoding: Encoding,
    pub folders: Vec<PathBuf>,
    /// Whether a script that is opened or saved may have servers contacted.
    pub remote_sources: bool,
    pub is_tracing: bool,
    pub nests_symbols: bool,
}

pub struct Workspace {
    pub settings: Settings,
    pub buffers: Buffers,
    pub documents: Vec<Document>,
    events: Sender<Event>,
    /// What was last sent for each file that has problems, by its URI.
    published: BTreeMap<String, Vec<Diagnostic>>,
    has_news: bool,
    log: Vec<String>,
}

impl Workspace {
    pub fn new(events: Sender<Event>) -> Self {
        let (settings, buffers, documents, published, has_news, log) = Default::default();
        Self { settings, buffers, documents, events, published, has_news, log }
    }

    pub fn document(&self, uri: &Uri) -> Option<&Document> {
        self.documents.iter().find(|document| document.uri == *uri)
    }

    pub fn open(&mut self, uri: Uri, version: i32, text: String) -> io::Result<()> {
        self.close(&uri);
        let script = match path_of(&uri) {
            Some(path) => Script::of_file(&path, text),
            None => Script {
                folder: self.settings.folders.first().cloned().unwrap_or_default(),
                ..Script::new(uri.as_str(), text)
            },
        };
        self.outdate_all();
        let mut document = Document::open(uri, version, script, self.events.clone())?;
        document.may_connect = self.settings.remote_sources;
        self.buffers.insert(document.script.clone());
        self.documents.push(document);
        Ok(())
    }

    pub fn change(&mut self, uri: &Uri, version: i32, changes: Vec<TextDocumentContentChangeEvent>) {
        let Some(document) = self.documents.iter_mut().find(|document| document.uri == *uri) else { return };
        let mut script = Script::clone(&document.script);
        for change in changes {
            let replaced = change.range.map_or(0..script.text.len(), |range| {
                let lines = Lines::new(&script.text, self.settings.encoding);
                let (start, end) = (lines.offset(range.start), lines.offset(range.end));
                start.min(end)..start.max(end)
            });
            script.text.replace_range(replaced, &change.text);
        }
        let identity = Buffers::identity(&script);
        (document.script, document.version, document.is_edited) = (Arc::new(script), version, true);
        self.buffers.insert(document.script.clone());
        for document in self.documents.iter_mut().filter(|it| it.uri == *uri || it.imports(&identity)) {
            // A half-written address is not to be contacted.
            document.may_connect = false;
            document.outdate();
        }
    }

    pub fn save(&mut self, uri: &Uri) {
        self.outdate_all();
        let saved = self.documents.iter_mut().filter(|it| it.uri == *uri && self.settings.remote_sources);
        saved.for_each(|document| document.may_connect = true);
    }

    pub fn close(&mut self, uri: &Uri) {
        if let Some(index) = self.documents.iter().position(|document| document.uri == *uri) {
            self.buffers.remove(&self.documents.remove(index).script);
            // Its last problems are cleared, even if it has none.
            self.published.entry(uri.as_str().into()).or_default().push(Diagnostic::default());
            self.has_news = true;
            self.outdate_all();
        }
    }

    pub fn outdate(&mut self, uri: &Uri) {
        self.documents.iter_mut().filter(|document| document.uri == *uri).for_each(Document::outdate);
    }

    /// Some file may have changed.
    pub fn outdate_all(&mut self) {
        self.documents.iter_mut().for_each(Document::outdate);
    }

    pub fn is_unsettled(&self) -> bool {
        self.has_news || self.documents.iter().any(Document::is_unsettled)
    }

    pub fn take(&mut self, checked: Checked) {
        if let Some(document) = self.documents.iter_mut().find(|document| document.is_waiting_for(&checked))
            && document.take(checked, &self.buffers)
        {
            self.has_news = true;
            self.log.push(format!("{} version {}: checked in full", document.uri.as_str(), document.version));
        }
    }

    /// Does what is due, and says when more will be.
    pub fn advance(&mut self) -> io::Result<Option<Instant>> {
        for document in &mut self.documents {
            if document.advance(&self.buffers) {
                self.has_news = true;
                let (inferred, all) = document.analysis().map(Analysis::work).unwrap_or_default();
                let (uri, version) = (document.uri.as_str(), document.version);
                self.log.push(format!("{uri} version {version}: inferred the types of {inferred} of {all} statements"));
            }
        }
        if std::mem::take(&mut self.has_news) {
            self.publish()?;
        }
        for message in self.log.drain(..).filter(|_| self.settings.is_tracing) {
            notify::<LogTrace>(LogTraceParams { message, verbose: None })?;
        }
        Ok(self.documents.iter().filter_map(Document::deadline).min())
    }

    /// A file has the problems that any open script finds in it.
    fn publish(&mut self) -> io::Result<()> {
        let (mut places, mut files) = (Places::new(self), BTreeMap::<String, Vec<Diagnostic>>::new());
        for problem in self.documents.iter().flat_map(|document| &document.problems) {
            if let Some((uri, diagnostic)) = places.diagnostic(problem) {
                files.entry(uri.as_str().into()).or_default().push(diagnostic);
            }
        }
        let edited = self.documents.iter().filter(|it| it.is_edited).map(|it| it.uri.as_str().to_owned());
        let uris = files.keys().chain(self.published.keys()).cloned().chain(edited).unique().collect_vec();
        for uri in uris {
            let mut open = self.documents.iter_mut().find(|document| document.uri.as_str() == uri);
            if open.as_ref().is_some_and(|document| document.is_unsettled()) {
                continue;
            }
            let is_edited = open.as_mut().is_some_and(|document| std::mem::take(&mut document.is_edited));
            let place = |it: &Diagnostic| (it.range.start, it.range.end, it.message.clone());
            let diagnostics =
                files.remove(&uri).into_iter().flatten().sorted_by_key(place).dedup_by(|a, b| place(a) == place(b));
            let diagnostics = diagnostics.collect_vec();
            let earlier = self.published.remove(&uri).unwrap_or_default();
            if let (Ok(uri), true) = (uri.parse(), is_edited || earlier != diagnostics) {
                let (diagnostics, version) = (diagnostics.clone(), open.map(|document| document.version));
                notify::<PublishDiagnostics>(PublishDiagnosticsParams { uri, diagnostics, version })?;
            }
            self.published.extend((!diagnostics.is_empty()).then_some((uri, diagnostics)));
        }
        Ok(())
    }

    /// The scripts that import anything and are not open, in the editor's folders or in and under this one's.
    pub fn closed_importers(&self, script: &Script) -> Vec<Analysis> {
        let beside = script.path.is_some().then(|| script.folder.clone());
        let mut folders: VecDeque<_> = beside.into_iter().chain(self.settings.folders.clone()).collect();
        let (mut seen, mut importers) = (HashSet::new(), Vec::new());
        while let Some(folder) = folders.pop_front().filter(|_| seen.len() < MOST_ENTRIES) {
            for entry in folder.read_dir().into_iter().flatten().flatten().filter(|entry| seen.insert(entry.path())) {
                let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
                if name.starts_with('.') || name == "node_modules" || path.join("CACHEDIR.TAG").exists() {
                    continue;
                } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push_back(path);
                } else if name.ends_with(".iql") || name.ends_with(".path") {
                    let script = self.buffers.read(&path).ok();
                    let script = script.filter(|it| it.text.contains("import") && self.buffers.get(it).is_none());
                    importers.extend(script.map(|it| Analysis::new(Arc::new(it), &self.buffers, Arc::default(), None)));
                }
            }
        }
        importers
    }
}
