//! The library's places, problems and kinds as the protocol has them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use etcetera::BaseStrategy;
use iql::Script;
use iql::assist::{self, Buffers, Class, Kind, Problem, Severity};
use itertools::Itertools;
use lsp_types::*;
use url::Url;

use super::lines::Lines;
use super::workspace::Workspace;

pub fn path_of(uri: &Uri) -> Option<PathBuf> {
    Url::parse(uri.as_str()).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

fn uri_of(path: &Path) -> Option<Uri> {
    // A URL may hold these as they are, but a URI may not.
    let url = String::from(Url::from_file_path(path).ok()?);
    ['[', ']', '^', '|'].iter().fold(url, |url, it| url.replace(*it, &format!("%{:02X}", *it as u8))).parse().ok()
}

/// The library is inside the binary, so an editor is shown a copy in the user's cache.
pub fn library_file(script: &Script) -> Option<Script> {
    let cache = etcetera::choose_base_strategy().ok()?.cache_dir();
    let folder = cache.join("iql").join(concat!("library-", env!("CARGO_PKG_VERSION")));
    let path = folder.join(&script.name);
    if std::fs::read_to_string(&path).ok().as_ref() != Some(&script.text) {
        std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&path, &script.text)).ok()?;
    }
    Some(Script::of_file(&path, script.text.clone()))
}

/// Finds the URI and the lines of each script once.
pub struct Places<'a> {
    workspace: &'a Workspace,
    known: HashMap<*const Script, Option<(Uri, Lines<'a>)>>,
}

impl<'a> Places<'a> {
    pub fn new(workspace: &'a Workspace) -> Self {
        Self { workspace, known: HashMap::new() }
    }

    /// There is none in a version that has been edited since.
    pub fn location(&mut self, assist::Location { script, range }: &'a assist::Location) -> Option<Location> {
        let Workspace { documents, buffers, settings, .. } = self.workspace;
        let known = self.known.entry(Arc::as_ptr(script)).or_insert_with(|| {
            let own =
                documents.iter().find(|document| document.script.path.is_some() && document.script.path == script.path);
            let open =
                || buffers.get(script).and_then(|open| documents.iter().find(|it| Arc::ptr_eq(&it.script, open)));
            let uri = match own.or_else(open) {
                Some(document) => Some(document.uri.clone()).filter(|_| document.script.text == script.text),
                None => script.path.as_ref().and_then(|_| uri_of(&Buffers::identity(script))),
            };
            Some((uri?, Lines::new(&script.text, settings.encoding)))
        });
        known.as_ref().map(|(uri, lines)| Location::new(uri.clone(), lines.range(range)))
    }

    pub fn diagnostic(&mut self, problem: &'a Problem) -> Option<(Uri, Diagnostic)> {
        let ((place, label), others) = problem.labels.split_first()?;
        let Location { uri, range } = self.location(place)?;
        let related = others.iter().filter_map(|(place, message)| {
            Some(DiagnosticRelatedInformation { location: self.location(place)?, message: message.clone() })
        });
        let label = Some(label).filter(|label| *label != "here");
        let diagnostic = Diagnostic {
            range,
            severity: Some(match problem.severity {
                Severity::Error => DiagnosticSeverity::ERROR,
                Severity::Warning => DiagnosticSeverity::WARNING,
                Severity::Note => DiagnosticSeverity::INFORMATION,
            }),
            code: Some(NumberOrString::String(problem.code.name())),
            source: Some("iql".into()),
            message: [&problem.title].into_iter().chain(label).chain(&problem.hint).join("\n"),
            related_information: Some(related.collect_vec()).filter(|related| !related.is_empty()),
            ..Diagnostic::default()
        };
        Some((uri, diagnostic))
    }
}

pub fn markdown(value: String) -> MarkupContent {
    MarkupContent { kind: MarkupKind::Markdown, value }
}

/// What a kind is called in a list of completions, in an outline, and as a colour.
pub fn kinds(kind: Kind) -> (CompletionItemKind, SymbolKind, SemanticTokenType) {
    use {CompletionItemKind as Item, SemanticTokenType as Colour, SymbolKind as Symbol};
    match kind {
        Kind::Keyword => (Item::KEYWORD, Symbol::KEY, Colour::KEYWORD),
        Kind::Variable => (Item::VARIABLE, Symbol::VARIABLE, Colour::PARAMETER),
        Kind::Value => (Item::CONSTANT, Symbol::CONSTANT, Colour::VARIABLE),
        Kind::View => (Item::VARIABLE, Symbol::VARIABLE, Colour::VARIABLE),
        Kind::Function | Kind::Pathway | Kind::Route => (Item::FUNCTION, Symbol::FUNCTION, Colour::FUNCTION),
        Kind::Source | Kind::Schema => (Item::STRUCT, Symbol::STRUCT, Colour::STRUCT),
        Kind::Scheme | Kind::Type => (Item::CLASS, Symbol::CLASS, Colour::TYPE),
        Kind::Field => (Item::FIELD, Symbol::FIELD, Colour::PROPERTY),
        Kind::Option => (Item::PROPERTY, Symbol::PROPERTY, Colour::PROPERTY),
        Kind::File => (Item::FILE, Symbol::FILE, Colour::STRING),
        Kind::Folder => (Item::FOLDER, Symbol::FILE, Colour::STRING),
        Kind::System => (Item::MODULE, Symbol::NAMESPACE, Colour::NAMESPACE),
    }
}

pub const COLOURS: [SemanticTokenType; 12] = [
    SemanticTokenType::KEYWORD,
    SemanticTokenType::VARIABLE,
    SemanticTokenType::PARAMETER,
    SemanticTokenType::FUNCTION,
    SemanticTokenType::PROPERTY,
    SemanticTokenType::STRUCT,
    SemanticTokenType::TYPE,
    SemanticTokenType::NAMESPACE,
    SemanticTokenType::STRING,
    SemanticTokenType::NUMBER,
    SemanticTokenType::COMMENT,
    SemanticTokenType::OPERATOR,
];

/// Its place among the [`COLOURS`], if it has one.
pub fn colour(class: Class, kind: Option<Kind>) -> Option<u32> {
    let colour = match (kind, class) {
        (Some(kind), _) => kinds(kind).2,
        (_, Class::Keyword | Class::Constant) => SemanticTokenType::KEYWORD,
        (_, Class::Name) => SemanticTokenType::VARIABLE,
        (_, Class::Function) => SemanticTokenType::FUNCTION,
        (_, Class::Field) => SemanticTokenType::PROPERTY,
        (_, Class::Scheme) => SemanticTokenType::TYPE,
        (_, Class::String) => SemanticTokenType::STRING,
        (_, Class::Number) => SemanticTokenType::NUMBER,
        (_, Class::Comment) => SemanticTokenType::COMMENT,
        (_, Class::Operator) => SemanticTokenType::OPERATOR,
        (_, Class::Punctuation | Class::Invalid) => return None,
    };
    COLOURS.iter().position(|own| *own == colour).map(|index| index as u32)
}
