//! XML Schema 1.1, by `xsd-schema`. It gets its files and its documents from our own readers.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use url::Url;
use xsd_schema::namespace::context::NamespaceContextSnapshot;
use xsd_schema::validation::{
    SchemaValidator, ValidationError, ValidationFlags, ValidationRuntime, ValidationSink, ValidationWarning,
};
use xsd_schema::{
    EmbeddedLoader, ResolverConfig, SchemaError, SchemaLoader, SchemaResolver, SchemaSet, SchemaSetBuilder, XsdVersion,
};

use super::error::{Error, Place, Result};
use super::files::{Files, Version, read_text};
use super::name::is_blank;
use super::parse::Reading;
use super::tree::{Document, Kind, Node};
use super::xpath::evaluate::check_cancelled;
use super::{dtd, markup};
use crate::control::Control;
use crate::text::offset_at;

const INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";
/// A validator keeps every name that it meets, so it is made anew after this much text.
const MAX_SEEN_BYTES: usize = 256 << 20;

/// Its files are read once. A validator cannot be shared, so each thread compiles its own from their texts.
pub struct Schema(Arc<Modules>);

struct Modules {
    url: Url,
    files: Arc<dyn Files>,
    read: Mutex<HashMap<Url, (Version, Result<String>)>>,
}

self_cell::self_cell!(
    struct Validator {
        owner: SchemaSet,
        #[not_covariant]
        dependent: SchemaValidator,
    }
);

thread_local! {
    /// Each with the bytes that it has seen.
    static VALIDATORS: RefCell<Vec<(Weak<Modules>, Validator, usize)>> = RefCell::default();
}

impl Schema {
    pub fn load(url: Url, files: Arc<dyn Files>) -> Result<Self> {
        let schema = Self(Arc::new(Modules { url, files, read: Mutex::default() }));
        schema.with_validator(0, |_, _| Ok(())).map(|()| schema)
    }

    /// Whether its files are as they were when it was loaded.
    pub fn is_current(&self) -> bool {
        let read = self.0.read.lock().expect("no holder panics");
        read.iter().all(|(url, (version, _))| version.is_some() && self.0.files.version(url) == *version)
    }

    /// The error is the first fault, at its element or attribute. The document's own `schemaLocation` is not followed.
    pub fn validate(&self, text: &str, control: &Control) -> Result<()> {
        // As with a stylesheet, the places of nodes are needed and comments are not.
        let document = Document::with_places(text)?;
        self.with_validator(text.len(), |set, validator| {
            let first = Cell::new(None);
            let mut runtime = validator.start_run(First(&first));
            runtime.set_unparsed_entities(document.entities.keys().cloned().collect());
            let mut walk = Walk { runtime, set, first: &first, control };
            let outermost = document.root().children().find(|node| node.is_element()).expect("a document has one");
            walk.element(outermost)?;
            walk.runtime.end_validation().unwrap_or_else(|error| First(&first).on_error(error));
            walk.blame(outermost)
        })
    }

    fn with_validator(
        &self,
        bytes: usize,
        work: impl FnOnce(&SchemaSet, &SchemaValidator) -> Result<()>,
    ) -> Result<()> {
        VALIDATORS.with_borrow_mut(|kept| {
            kept.retain(|(modules, _, seen)| modules.strong_count() > 0 && *seen < MAX_SEEN_BYTES);
            let own = Arc::downgrade(&self.0);
            let index = kept.iter().position(|(modules, ..)| modules.ptr_eq(&own)).unwrap_or(kept.len());
            if index == kept.len() {
                kept.push((own, crate::stack::grow(|| self.compile())?, 0));
            }
            kept[index].2 += bytes;
            kept[index].1.with_dependent(|set, validator| work(set, validator))
        })
    }

    fn compile(&self) -> Result<Validator> {
        let modules = &self.0;
        // What is read is for `Files` to decide.
        let config = ResolverConfig { allow_network: true, ..ResolverConfig::default() };
        let mut resolver = SchemaResolver::with_config_and_loader(config, Box::new(Loader(modules.clone())));
        resolver.catalog_mut().add_xml_catalog();
        let builder = SchemaSetBuilder::with_resolver(resolver, XsdVersion::V1_1);
        let compiled =
            builder.add_source(&modules.text(&modules.url)?, modules.url.as_str()).and_then(|it| it.compile());
        let set =
            compiled.map_err(|error| modules.unread().unwrap_or_else(|| modules.error(&error)))?.into_schema_set();
        if let Some(failure) = set.directive_failures().iter().find(|failure| !failure.namespace_supplied()) {
            let error = modules.unread().unwrap_or_else(|| modules.error(failure.error()));
            return Err(failure.location().and_then(|at| modules.place(at)).iter().fold(error, Error::at));
        }
        let flags = ValidationFlags::PROCESS_ASSERTIONS;
        let validator = Validator::new(set, |set| SchemaValidator::new(set, flags));
        let failure = validator.with_dependent(|_, it| Some(it.content_model_failures().first()?.1.to_owned()));
        failure.map_or(Ok(validator), |why| Err(Error::new(format!("this schema cannot be used: {why}"))))
    }
}

impl Modules {
    /// A file's text, without a DTD.
    fn text(&self, url: &Url) -> Result<String> {
        let read = || {
            let text = read_text(&*self.files, url)?;
            let document = Document::read(&text, Reading { from: Some((url, &*self.files)), ..Reading::default() })?;
            if dtd::start(&text).is_some() { markup(document.root()) } else { Ok(text) }
        };
        let mut known = self.read.lock().expect("no holder panics");
        known.entry(url.clone()).or_insert_with(|| (self.files.version(url), read())).1.clone()
    }

    /// Why a file could not be read, which explains whatever is missing after that.
    fn unread(&self) -> Option<Error> {
        let read = self.read.lock().expect("no holder panics");
        let failed = read.iter().filter_map(|(url, (_, text))| Some((url, text.as_ref().err()?)));
        failed.min_by_key(|(url, _)| *url).map(|(_, error)| error.clone())
    }

    fn error(&self, error: &SchemaError) -> Error {
        let (location, message) = (error.location(), error.to_string());
        let message = location.map_or(message.clone(), |location| message.replace(&format!(" at {location}"), ""));
        location.and_then(|at| self.place(at)).iter().fold(Error::new(message), Error::at)
    }

    fn place(&self, location: &xsd_schema::parser::location::SourceLocation) -> Option<Place> {
        let url = Url::parse(&location.base_uri).ok()?;
        let text = self.read.lock().expect("no holder panics").get(&url)?.1.clone().ok()?;
        let start = offset_at(&text, location.line, location.column);
        let length = text[start..].find([' ', '\t', '\r', '\n', '>']).unwrap_or(0);
        Some(Place::new(&self.files.name(&url), &text, start..start + length))
    }
}

struct Loader(Arc<Modules>);

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Loader")
    }
}

impl SchemaLoader for Loader {
    fn load(&self, location: &str) -> std::result::Result<String, SchemaError> {
        if EmbeddedLoader.can_load(location) {
            return EmbeddedLoader.load(location);
        }
        let text = super::files::resolve(&self.0.url, location).and_then(|url| self.0.text(&url));
        text.map_err(|error| SchemaError::resolution(error.message()))
    }

    fn can_load(&self, _: &str) -> bool {
        true
    }
}

/// Keeps the first error.
struct First<'a>(&'a Cell<Option<ValidationError>>);

impl ValidationSink for First<'_> {
    fn on_error(&mut self, error: ValidationError) {
        self.0.set(self.0.take().or(Some(error)));
    }

    fn on_warning(&mut self, _: ValidationWarning) {}
}

/// Tells a validator of a document's nodes in order.
struct Walk<'a> {
    runtime: ValidationRuntime<'a, First<'a>>,
    set: &'a SchemaSet,
    first: &'a Cell<Option<ValidationError>>,
    control: &'a Control,
}

impl Walk<'_> {
    fn element(&mut self, element: Node) -> Result<()> {
        check_cancelled(self.control)?;
        let (name, hint) = (element.name(), |local| element.attribute(INSTANCE, local).map(Node::text));
        let namespaces = self.namespaces(element);
        self.runtime.validate_element_novalue(name.local, name.uri, hint("type"), hint("nil"), &namespaces);
        self.blame(element)?;
        for attribute in element.attributes() {
            self.runtime.validate_attribute(attribute.name().local, attribute.name().uri, attribute.text());
            self.blame(attribute)?;
        }
        self.runtime.validate_end_of_attributes_novalue();
        self.runtime.take_deferred_attribute_results();
        self.blame(element)?;
        for child in element.children() {
            match child.kind() {
                Kind::Element => crate::stack::grow(|| self.element(child))?,
                _ if is_blank(child.text()) => self.runtime.validate_whitespace(child.text()),
                _ => self.runtime.validate_text(child.text()),
            }
            self.blame(child)?;
        }
        self.runtime.validate_end_element_novalue();
        self.blame(element)
    }

    fn namespaces(&self, element: Node) -> NamespaceContextSnapshot {
        let (mut snapshot, names) = (NamespaceContextSnapshot::default(), &self.set.name_table);
        for binding in element.bindings() {
            match element.document.binding(binding) {
                ("", uri) => snapshot.default_ns = Some(names.add(uri)),
                (prefix, uri) => snapshot.bindings.push((names.add(prefix), names.add(uri))),
            }
        }
        snapshot
    }

    /// Fails at this node if the validator has complained.
    fn blame(&self, node: Node) -> Result<()> {
        let invalid = |error: ValidationError| Error::new(format!("the document is invalid: {}", error.message));
        self.first.take().map_or(Ok(()), |error| Err(invalid(error).at(&node.place())))
    }
}
