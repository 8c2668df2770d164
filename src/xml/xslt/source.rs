//! Reads a stylesheet's modules, and checks the attributes of their elements.

use std::sync::{Arc, Mutex};

use typed_arena::Arena;
use url::Url;

use crate::spelling::suggesting;
use crate::xml::error::{Error, Result};
use crate::xml::files::{Files, Version, read_text, resolve};
use crate::xml::name::{Name, OwnedName, is_blank, split};
use crate::xml::parse::Reading;
use crate::xml::tree::{Document, Kind, Node};

pub const XSLT: &str = "http://www.w3.org/1999/XSL/Transform";
const MAX_MODULES: usize = 5000;
const MAX_NESTING: usize = 100;

/// XSLT's elements, each with its attributes.
const ELEMENTS: [(&str, &str); 35] = [
    ("apply-imports", ""),
    ("apply-templates", "select mode"),
    ("attribute", "name namespace"),
    ("call-template", "name"),
    ("choose", ""),
    ("comment", ""),
    ("copy", "use-attribute-sets"),
    ("copy-of", "select"),
    ("element", "name namespace use-attribute-sets"),
    ("fallback", ""),
    ("for-each", "select"),
    ("if", "test"),
    ("message", "terminate"),
    ("number", "level count from value format lang letter-value grouping-separator grouping-size"),
    ("processing-instruction", "name"),
    ("text", "disable-output-escaping"),
    ("value-of", "select disable-output-escaping"),
    ("variable", "name select"),
    // The rest are not instructions.
    ("attribute-set", "name use-attribute-sets"),
    (
        "decimal-format",
        "name decimal-separator grouping-separator infinity minus-sign NaN percent per-mille zero-digit digit pattern-separator",
    ),
    ("import", "href"),
    ("include", "href"),
    ("key", "name match use"),
    ("namespace-alias", "stylesheet-prefix result-prefix"),
    ("otherwise", ""),
    (
        "output",
        "method version encoding omit-xml-declaration standalone doctype-public doctype-system cdata-section-elements indent media-type",
    ),
    ("param", "name select"),
    ("preserve-space", "elements"),
    ("sort", "select lang data-type order case-order"),
    ("strip-space", "elements"),
    ("stylesheet", "id version extension-element-prefixes exclude-result-prefixes"),
    ("template", "match name priority mode"),
    ("transform", "id version extension-element-prefixes exclude-result-prefixes"),
    ("when", "test"),
    ("with-param", "name select"),
];
const INSTRUCTIONS: usize = 18;

const LATER_ELEMENTS: &str = "accumulator analyze-string assert break catch character-map context-item document evaluate expose \
    for-each-group fork function global-context-item import-schema iterate map map-entry matching-substring merge mode namespace \
    next-iteration next-match non-matching-substring on-completion on-empty on-non-empty package perform-sort result-document \
    sequence source-document try use-package where-populated";
const LATER_ATTRIBUTES: &str = "as collation copy-namespaces default-collation default-mode expand-text inherit-namespaces ordinal \
    required select separator start-at static tunnel type use-character-maps use-when validation xpath-default-namespace";

fn has_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|own| own == word)
}

pub fn is_instruction(local: &str) -> bool {
    ELEMENTS[..INSTRUCTIONS].iter().any(|(name, _)| *name == local)
}

/// An element at the top of a module.
#[derive(Clone, Copy)]
pub struct Declaration<'s> {
    pub element: Node<'s>,
    pub precedence: u32,
    /// The lowest precedence among the modules that its own imports.
    pub floor: u32,
}

pub struct Loader<'s> {
    pub files: &'s Watched,
    pub modules: &'s Arena<Document>,
    /// By precedence, and then as written.
    pub declarations: Vec<Declaration<'s>>,
    pub next_precedence: u32,
    pub open: Vec<Url>,
}

/// Notes the version of each file that is read.
pub struct Watched {
    pub files: Arc<dyn Files>,
    pub versions: Mutex<Vec<(Url, Version)>>,
}

impl Files for Watched {
    fn read(&self, url: &Url) -> std::result::Result<Vec<u8>, String> {
        self.versions.lock().expect("no holder panics").push((url.clone(), self.files.version(url)));
        self.files.read(url)
    }

    fn version(&self, url: &Url) -> Version {
        self.files.version(url)
    }

    fn name(&self, url: &Url) -> String {
        self.files.name(url)
    }
}

impl<'s> Loader<'s> {
    /// Reads a module, which outranks all that are read before it is done.
    pub fn import(&mut self, url: Url) -> Result<()> {
        let (floor, mut elements) = (self.next_precedence, Vec::new());
        self.include(url, &mut elements)?;
        let precedence = self.next_precedence;
        self.declarations.extend(elements.into_iter().map(|element| Declaration { element, precedence, floor }));
        self.next_precedence += 1;
        Ok(())
    }

    fn include(&mut self, url: Url, elements: &mut Vec<Node<'s>>) -> Result<()> {
        if self.open.contains(&url) {
            return Err(Error::new(format!("{} includes or imports itself", self.files.name(&url))));
        } else if self.modules.len() >= MAX_MODULES || self.open.len() >= MAX_NESTING {
            return Err(Error::new(format!("a stylesheet may have {MAX_MODULES} modules, nested {MAX_NESTING} deep")));
        }
        let reading = Reading { from: Some((&url, self.files)), strips: None, is_stylesheet: true };
        let module = &*self.modules.alloc(Document::read(&read_text(self.files, &url)?, reading)?);
        let top = module.root().children().find(|node| node.is_element()).expect("a document has an element");
        if top.name().uri != XSLT && top.attribute(XSLT, "version").is_some() {
            elements.push(top);
            return Ok(());
        }
        if !matches!(top.instruction(), Some("stylesheet" | "transform")) {
            return Err(match top.name().uri {
                XSLT => top.unknown(),
                _ => top.error(format!(
                    "this is not a stylesheet: it has to start with `xsl:stylesheet`, in the namespace {XSLT}"
                )),
            });
        }
        top.check_attributes().and(top.required("version"))?;
        self.open.push(url);
        let mut is_past_imports = false;
        for child in top.content() {
            let linked = || {
                let href = child.check_attributes().and(child.required("href"))?;
                resolve(&child.base().ok_or_else(|| child.error("`xml:base` is not an address"))?, href.text())
            };
            match child.instruction() {
                Some("import") if is_past_imports => {
                    Err(child.error("`xsl:import` has to come before the other declarations"))
                }
                Some("import") => linked().and_then(|url| self.import(url)),
                Some("include") => linked().and_then(|url| self.include(url, elements)),
                Some(_) => {
                    elements.push(child);
                    Ok(())
                }
                None if child.is_of_functions("function") => {
                    elements.push(child);
                    Ok(())
                }
                None if !child.is_element() => Err(child.error("text cannot stand outside a template")),
                None if child.name().uri.is_empty() && !child.is_forwards_compatible() => {
                    Err(child.error("an element at the top of a stylesheet needs a namespace"))
                }
                None => Ok(()),
            }
            .map_err(|error| error.at(&child.place()))?;
            is_past_imports |= child.instruction().is_some_and(|name| name != "import");
        }
        self.open.pop();
        Ok(())
    }
}

/// These are for the nodes of a stylesheet.
impl<'s> Node<'s> {
    pub(super) fn error(self, message: impl Into<String>) -> Error {
        Error::new(message).at(&self.place())
    }

    /// Its local name, if it is one of XSLT's elements.
    pub(super) fn instruction(self) -> Option<&'s str> {
        (self.is_element() && self.name().uri == XSLT).then(|| self.name().local)
    }

    /// Its children, but for text that is only white space.
    pub(super) fn content(self) -> impl Iterator<Item = Self> {
        self.children().filter(|child| child.kind() != Kind::Text || !is_blank(child.text()))
    }

    pub(super) fn optional(self, name: &str) -> Option<Self> {
        self.attribute("", name)
    }

    pub(super) fn required(self, name: &str) -> Result<Self> {
        self.optional(name).ok_or_else(|| self.error(format!("`{}` needs the attribute `{name}`", self.name())))
    }

    /// An attribute that the stylesheet's element has plainly, and any other element with XSLT's prefix.
    pub(super) fn directive(self, name: &str) -> Option<Self> {
        match self.instruction() {
            Some("stylesheet" | "transform") => self.optional(name),
            Some(_) => None,
            None => self.attribute(XSLT, name),
        }
    }

    pub(super) fn is_forwards_compatible(self) -> bool {
        self.lineage()
            .find_map(|node| node.directive("version"))
            .is_some_and(|version| version.text().trim().parse() != Ok(1.0))
    }

    /// An attribute's value among a few. A later version's is as good as none.
    pub(super) fn choice(self, name: &str, allowed: &[&str]) -> Result<Option<&'s str>> {
        match self.optional(name) {
            Some(attribute) if !allowed.contains(&attribute.text()) && !self.is_forwards_compatible() => {
                Err(attribute.error(format!("`{name}` has to be `{}`", allowed.join("` or `"))))
            }
            attribute => Ok(attribute.map(Self::text).filter(|value| allowed.contains(value))),
        }
    }

    pub(super) fn flag(self, name: &str) -> Result<Option<bool>> {
        Ok(self.choice(name, &["yes", "no"])?.map(|value| value == "yes"))
    }

    /// A name that this attribute holds, which without a prefix is in no namespace.
    pub(super) fn resolve(self, written: &str) -> Result<OwnedName> {
        let (prefix, local) = split(written.trim()).ok_or_else(|| match written.starts_with('#') {
            true => self.later(&format!("`{written}`")),
            false => self.error(format!("`{written}` is not a name")),
        })?;
        let uri =
            if prefix.is_empty() { Some("") } else { self.parent().and_then(|element| element.namespace(prefix)) };
        Ok(Name::new(prefix, local, uri.ok_or_else(|| self.error(format!("the prefix `{prefix}` has no namespace")))?)
            .owned())
    }

    pub(super) fn named(self) -> Result<OwnedName> {
        self.required("name").and_then(|name| name.resolve(name.text()))
    }

    pub(super) fn later(self, what: &str) -> Error {
        self.error(format!("{what} is XSLT 2.0 or later, and only XSLT 1.0 is supported"))
    }

    /// Whether it is an element that a later version of XSLT defines.
    pub(super) fn is_later(self) -> bool {
        has_word(LATER_ELEMENTS, self.name().local)
    }

    pub(super) fn is_known(self) -> bool {
        ELEMENTS.iter().any(|(name, _)| *name == self.name().local)
    }

    /// The error for an element of XSLT's namespace that is not expected.
    pub(super) fn unknown(self) -> Error {
        let (name, parent) = (self.name(), self.parent().map(Self::name).unwrap_or_default());
        if !self.is_element() {
            self.error(format!("text cannot stand in `{parent}`"))
        } else if name.uri != XSLT || self.is_known() {
            self.error(format!("`{name}` cannot stand here, in `{parent}`"))
        } else if self.is_later() {
            self.later(&format!("`{name}`"))
        } else {
            self.error(suggesting(format!("XSLT has no `{name}`"), name.local, ELEMENTS.map(|(name, _)| name)))
        }
    }

    /// Passing over an attribute of a later version would change the result, so those are refused even there.
    pub(super) fn check_attributes(self) -> Result<()> {
        let (known, namespace) = match self.instruction() {
            Some(local) => (ELEMENTS.iter().find(|(name, _)| *name == local).map_or("", |(_, known)| known), ""),
            None => ("version extension-element-prefixes exclude-result-prefixes use-attribute-sets", XSLT),
        };
        for attribute in self.attributes().filter(|it| it.name().uri == namespace && !has_word(known, it.name().local))
        {
            let (name, own) = (attribute.name(), self.name());
            match name.local {
                local if has_word(LATER_ATTRIBUTES, local) => {
                    return Err(attribute.later(&format!("`{name}` on `{own}`")));
                }
                "version" | "exclude-result-prefixes" | "extension-element-prefixes" => {}
                _ if self.is_forwards_compatible() => {}
                _ => {
                    let message = format!("`{own}` has no attribute `{name}`");
                    return Err(attribute.error(suggesting(message, name.local, known.split(' '))));
                }
            }
        }
        Ok(())
    }
}
