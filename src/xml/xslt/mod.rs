//! XSLT 1.0. A stylesheet is compiled once, and then runs on any number of threads.

mod body;
mod compile;
mod decimal;
mod defined;
mod execute;
mod expression;
mod exslt;
mod functions;
mod instruction;
mod number;
mod pattern;
mod run;
mod sort;
mod source;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, RwLock};

use typed_arena::Arena;
use url::Url;

use super::build::Builder;
use super::encoding::Charset;
use super::error::Result;
use super::files::{Files, Version, read_text};
use super::name::Name;
use super::parse::Reading;
use super::tree::Document;
use super::xpath::evaluate::Focus;
use super::xpath::expr::Test;
use crate::control::Control;
use crate::spelling::suggesting;
use compile::{Compiler, Program};
use run::{Context, Run};
use source::{Loader, Watched};

/// The documents that a stylesheet looks up stay parsed up to this size in all.
const MAX_CACHED_BYTES: usize = 1 << 30;

pub struct Stylesheet {
    program: Program,
    charset: Charset,
    files: Arc<dyn Files>,
    /// The files that it was compiled from.
    modules: Vec<(Url, Version)>,
    /// By address, and by how many others the transformation had read before.
    documents: RwLock<HashMap<(Url, u64), Cached>>,
}

/// A document, and the files that it was read from.
type Cached = (Arc<Document>, Vec<(Url, Version)>);

pub struct Output {
    /// It has only characters that its encoding has, unless the method is `text`.
    pub text: String,
    pub messages: Vec<String>,
    charset: Charset,
}

impl Output {
    /// The text in the encoding that the stylesheet asks for.
    pub fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        self.charset.encode(&self.text)
    }
}

impl Watched {
    fn new(files: &Arc<dyn Files>) -> Self {
        Self { files: files.clone(), versions: Default::default() }
    }

    fn into_versions(self) -> Vec<(Url, Version)> {
        self.versions.into_inner().expect("no holder panics")
    }
}

impl Stylesheet {
    pub fn load(url: Url, files: Arc<dyn Files>) -> Result<Self> {
        let (watched, modules) = (Watched::new(&files), Arena::new());
        let mut loader = Loader {
            files: &watched,
            modules: &modules,
            declarations: Vec::new(),
            next_precedence: 0,
            open: Vec::new(),
        };
        crate::stack::grow(|| loader.import(url))?;
        let program = Compiler::default().compile(&loader.declarations)?;
        Ok(Self {
            charset: program.style.charset()?,
            program,
            files,
            modules: watched.into_versions(),
            documents: RwLock::default(),
        })
    }

    /// Whether its files are as they were when it was compiled.
    pub fn is_current(&self) -> bool {
        self.are_current(&self.modules)
    }

    fn are_current(&self, files: &[(Url, Version)]) -> bool {
        files.iter().all(|(url, version)| version.is_some() && self.files.version(url) == *version)
    }

    /// Refuses a name that is none of its parameters, which a transformation would ignore.
    pub fn expect_parameters(&self, names: &[&str]) -> Result<()> {
        let own = || self.program.globals.iter().filter(|it| it.is_parameter).map(|it| it.name.get().local);
        let Some(name) = names.iter().find(|name| own().all(|own| own != **name)) else { return Ok(()) };
        super::error::fail!("{}", suggesting(format!("the stylesheet has no parameter `{name}`"), name, own()))
    }

    /// Some of its output, in the encoding that it asks for.
    pub fn encode<'t>(&self, text: &'t str) -> Result<Cow<'t, [u8]>> {
        self.charset.encode(text)
    }

    /// The `parameters` give texts to the stylesheet's own, by name.
    pub fn transform(&self, text: &str, parameters: &[(&str, &str)], control: &Control) -> Result<Output> {
        let (source, arena) = (self.parse(text, None)?, Arena::with_capacity(2));
        let mut result = Builder::with_room(source.records.len().min(1 << 16), source.text.len().min(1 << 20));
        let run = Run::new(self, &source, parameters, &arena, control);
        run.apply(0, &Context::at(Focus::on(source.root())), &mut result)?;
        let (mut messages, more) = run.messages.take();
        messages.extend((more > 0).then(|| format!("and {more} more messages")));
        let text = crate::stack::grow(|| self.program.style.write(result.finish().root(), self.charset))?;
        Ok(Output { text, messages, charset: self.charset })
    }

    fn parse(&self, text: &str, from: Option<(&Url, &dyn Files)>) -> Result<Document> {
        let strips = |name: Name| {
            let admits = |test: &Test| match test {
                Test::Name(own) => own.get() == name,
                Test::Namespace(uri) => **uri == *name.uri,
                _ => true,
            };
            self.program.spaces.iter().find(|(test, _)| admits(test)).is_some_and(|(_, strips)| *strips)
        };
        Document::read(
            text,
            Reading { from, strips: (!self.program.spaces.is_empty()).then_some(&strips), is_stylesheet: false },
        )
    }

    /// A document that it looks up, read again if its files have changed.
    fn document(&self, url: &Url, place: u64) -> Result<Arc<Document>> {
        let key = (url.clone(), place);
        if let Some((document, _)) =
            self.documents.read().expect("no holder panics").get(&key).filter(|(_, files)| self.are_current(files))
        {
            return Ok(document.clone());
        }
        let watched = Watched::new(&self.files);
        // Documents come in the order in which they are read, after the trees that a transformation makes.
        let rank = place | 1 << 63;
        let document = Arc::new(Document { rank, ..self.parse(&read_text(&watched, url)?, Some((url, &watched)))? });
        let mut documents = self.documents.write().expect("no holder panics");
        if documents.values().map(|(document, _)| document.bytes()).sum::<usize>() > MAX_CACHED_BYTES {
            documents.clear();
        }
        documents.insert(key, (document.clone(), watched.into_versions()));
        Ok(document)
    }
}
