//! What could be written at a place.

use std::ops::Range;

use itertools::Itertools;

use super::describe::{View, fields_of};
use super::mentions::Role;
use super::repair::{CURSOR, Repaired, repair};
use super::rough::{Stretch, is_in_word};
use super::site::{Site, Wanted, site};
use super::symbols::Symbol;
use super::{Analysis, Kind, docs};
use crate::session::assist::{COLUMN_TYPES, Space, is_on_network};
use crate::syntax::route::Routing;
use crate::syntax::tree::{Entry, ExprKind, Source, SourceRows, Spot, Statement, Verb};
use crate::syntax::{self, Token};
use crate::value::{Name, Quoted, Value};

const MOST_ITEMS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Completions {
    /// What an item replaces. It ends at the offset.
    pub range: Range<usize>,
    /// Those that start with what is there, the likeliest first.
    pub items: Vec<Completion>,
    /// Whether there were too many to list.
    pub is_cut: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Completion {
    /// As a script spells it.
    pub text: String,
    pub kind: Kind,
    /// Its type, if that is known.
    pub detail: String,
    /// Markdown.
    pub docs: String,
}

/// A symbol is described only if it is offered.
enum Candidate<'a> {
    Ready(Completion),
    Symbol(String, &'a Symbol),
}

impl Candidate<'_> {
    fn new(text: impl Into<String>, kind: Kind, detail: String, docs: &str) -> Self {
        Self::Ready(Completion { text: text.into(), kind, detail, docs: docs.into() })
    }

    fn keyword(word: &str) -> Self {
        Self::new(word, Kind::Keyword, String::new(), docs::of_keyword(word).unwrap_or_default())
    }

    fn text(&self) -> &str {
        match self {
            Self::Ready(Completion { text, .. }) | Self::Symbol(text, _) => text,
        }
    }
}

fn fields<'a>(all: impl IntoIterator<Item = (Name, String)>) -> Vec<Candidate<'a>> {
    all.into_iter().map(|(name, ty)| Candidate::new(Quoted(&name).to_string(), Kind::Field, ty, "")).collect()
}

/// What is compared to tell whether a candidate starts with what is typed.
fn bare(text: &str) -> String {
    text.replace(['`', ' '], "").replace("⟨⟨", "<<")
}

/// The place in its statement where completions are asked for.
struct Cursor<'a> {
    analysis: &'a Analysis,
    /// The number of that statement.
    order: usize,
    /// Its text before the word at the cursor, and after it.
    before: &'a str,
    after: &'a str,
}

impl Analysis {
    /// What could be written at an offset of the script, which may be broken anywhere.
    pub fn complete(&self, offset: usize) -> Completions {
        let text = &self.script().text;
        let offset = text.floor_char_boundary(offset);
        let Some(Stretch { order, range: Range { start: first, end } }) = self.stretch(offset) else {
            return Completions::default();
        };
        let Site { start, wanted } = site(&text[first..offset]);
        let mut range = first + start..offset;
        let after = text[offset..end].trim_start_matches(|it| is_in_word(it) || "'`".contains(it));
        let cursor = Cursor { analysis: self, order, before: &text[first..range.start], after };
        let candidates = match wanted {
            Wanted::Path => {
                let written = &text[range.clone()];
                let path = ["sqlite:", "dir:"].iter().find_map(|it| written.strip_prefix(it)).unwrap_or(written);
                let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
                range.start = offset - name.len();
                cursor.files(folder, name.starts_with('.'))
            }
            other => cursor.candidates(other),
        };

        // Letter case counts if anything fits in it.
        let typed = bare(&text[range.clone()]);
        let (lower, candidates) =
            (typed.to_lowercase(), candidates.into_iter().filter(|it| !it.text().contains(char::is_control)));
        let mut fitting = candidates.filter(|it| bare(it.text()).to_lowercase().starts_with(&lower)).collect_vec();
        if fitting.iter().any(|it| bare(it.text()).starts_with(&typed)) {
            fitting.retain(|it| bare(it.text()).starts_with(&typed));
        }
        let mut items = fitting.into_iter().unique_by(|it| it.text().to_owned()).map(|candidate| match candidate {
            Candidate::Ready(completion) => completion,
            Candidate::Symbol(text, symbol) => {
                let described = self.description(symbol);
                Completion { text, kind: described.kind, detail: described.ty, docs: described.docs }
            }
        });
        Completions { range, items: items.by_ref().take(MOST_ITEMS).collect(), is_cut: items.next().is_some() }
    }
}

impl<'a> Cursor<'a> {
    fn candidates(&self, wanted: Wanted) -> Vec<Candidate<'a>> {
        match wanted {
            Wanted::Nothing | Wanted::Path => Vec::new(),
            Wanted::Words(keywords, spaces) => {
                let (own, given) = self.names(spaces);
                let locals = if spaces.is_empty() { Vec::new() } else { self.locals() };
                let keywords = keywords.into_iter().map(Candidate::keyword);
                locals.into_iter().chain(own).chain(keywords).chain(given).collect()
            }
            Wanted::Statement(keywords) => {
                let (own, given) = self.names(&[Space::Value]);
                let kinds = self.analysis.symbols.visible(Space::Kind, self.order).map(|kind| &kind.fact.name).sorted();
                let steps = kinds.cartesian_product(Verb::ALL).map(|(kind, verb)| format!("{}{kind}", verb.name()));
                let steps = steps.map(|step| Candidate::keyword(&step));
                keywords.iter().map(|word| Candidate::keyword(word)).chain(own).chain(given).chain(steps).collect()
            }
            Wanted::Sql => self.in_sql(),
            Wanted::Scheme => {
                let is_closed = self.after.trim_start().starts_with(">>");
                let schemes = self.analysis.symbols.visible(Space::Scheme, self.order).map(|symbol| {
                    let name = &symbol.fact.name;
                    Candidate::Symbol(name[..name.len() - if is_closed { 2 } else { 0 }].into(), symbol)
                });
                schemes.collect()
            }
            Wanted::Field(owner) => self.fields(&owner),
            Wanted::Column => fields(self.columns().unwrap_or_default()),
            Wanted::Cell(path) => self.cells(&path).unwrap_or_default(),
            Wanted::Type => {
                COLUMN_TYPES.iter().map(|(name, _)| Candidate::new(*name, Kind::Type, String::new(), "")).collect()
            }
            Wanted::Option(keyword) => {
                let options = docs::options(&keyword, &location(self.before).unwrap_or_default());
                options
                    .into_iter()
                    .map(|(name, docs)| Candidate::new(name, Kind::Option, String::new(), &docs))
                    .collect()
            }
            Wanted::Schema(system) => self.schemas(&system),
        }
    }

    /// The script's own, the latest first, and the library's by name.
    fn names(&self, spaces: &[Space]) -> (Vec<Candidate<'a>>, Vec<Candidate<'a>>) {
        let all = spaces.iter().flat_map(|space| self.analysis.symbols.visible(*space, self.order));
        let all = all.sorted_by_key(|symbol| (std::cmp::Reverse(symbol.order), &symbol.fact.name));
        let (given, own): (Vec<_>, Vec<_>) = all.partition(|symbol| symbol.is_library);
        let offer = |symbol: &'a Symbol| Candidate::Symbol(Quoted(&symbol.fact.name).as_variable(), symbol);
        (own.into_iter().map(offer).collect(), given.into_iter().map(offer).collect())
    }

    fn repaired(&self) -> Option<Repaired> {
        repair(format!("{} {CURSOR} {}", self.before, self.after), self.before.len() + 1)
    }

    /// After `o.`, the columns of the table that is called so. Elsewhere those of all that are named, and the tables.
    fn in_sql(&self) -> Vec<Candidate<'a>> {
        let words = [self.before, self.after].into_iter().flat_map(|text| text.split(|it| !is_in_word(it)));
        let words = words.filter(|word| !word.is_empty() && !word.eq_ignore_ascii_case("as")).collect_vec();
        let named = || self.columns_of(|name| words.iter().any(|word| word.eq_ignore_ascii_case(name)));
        let Some(alias) = self.before.strip_suffix('.').and_then(|it| it.rsplit(|it| !is_in_word(it)).next()) else {
            return named().into_iter().chain(self.names(&[Space::Value]).0).collect();
        };
        let tables = words.iter().tuple_windows().filter(|(_, next)| next.eq_ignore_ascii_case(alias));
        let tables = tables.map(|(table, _)| *table).chain([alias]).collect_vec();
        let own = self.columns_of(|name| tables.iter().any(|table| table.eq_ignore_ascii_case(name)));
        if own.is_empty() { named() } else { own }
    }

    fn view(&self, repaired: &Repaired, spot: Spot) -> View {
        self.analysis.view(&repaired.located.statement, &repaired.mentions, spot, self.order)
    }

    /// In a record pattern, these are the fields that it can have.
    fn locals(&self) -> Vec<Candidate<'a>> {
        let Some(repaired) = self.repaired() else { return Vec::new() };
        let view = self.view(&repaired, repaired.mention.spot);
        if let Some(parts) = view.seen.record.as_ref().and_then(|record| view.parts(record)) {
            return fields(parts);
        }
        // The checker's own names, such as `before m`, are not for typing.
        let is_written = |name: &Name| repaired.mentions.all.iter().any(|it| it.name == *name && &**name != CURSOR);
        let locals = view.seen.locals.iter().rev().filter(|(name, _)| is_written(name));
        locals
            .map(|(name, ty)| Candidate::new(Quoted(name).as_variable(), Kind::Variable, view.spelled(ty), ""))
            .collect()
    }

    fn fields(&self, owner: &Name) -> Vec<Candidate<'a>> {
        let repaired = self.repaired();
        let is_local = repaired.as_ref().is_some_and(|it| it.mention.role == Role::Field(None));
        let schemas = if is_local { Vec::new() } else { self.schemas(owner) };
        if !schemas.is_empty() {
            return schemas;
        }
        let view = repaired.map(|repaired| self.view(&repaired, repaired.mention.spot));
        if let Some((record, parts)) =
            view.as_ref().and_then(|view| view.seen.record.as_ref().and_then(|it| Some((it, view.parts(it)?))))
        {
            return fields(parts.into_iter().filter(|_| record.is_record()));
        }
        // A comprehension's head is written before its generators. Variables tend to be named after what they range over.
        let alike = self.columns_of(|name| name.to_lowercase().starts_with(&owner.to_lowercase()));
        if alike.is_empty() { self.columns_of(|_| true) } else { alike }
    }

    /// Those of the latest views and sources whose names pass a test.
    fn columns_of(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Candidate<'a>> {
        const MOST_VIEWS: usize = 50;
        let views =
            self.analysis.symbols.visible(Space::Value, self.order).filter(|it| is_wanted(&it.fact.name)).collect_vec();
        let rows = views.into_iter().rev().filter_map(|view| self.analysis.exact(view)).take(MOST_VIEWS);
        fields(rows.flat_map(|bag| fields_of(bag.element())))
    }

    fn schemas(&self, system: &str) -> Vec<Candidate<'a>> {
        let schemas = self.analysis.symbols.visible(Space::Schema, self.order).filter_map(|symbol| {
            let own = symbol.fact.name.strip_prefix(system)?.strip_prefix('.')?;
            Some(Candidate::Symbol(Quoted(own).to_string(), symbol))
        });
        schemas.collect()
    }

    fn columns(&self) -> Option<Vec<(Name, String)>> {
        if let Some(row) = location(self.after).and_then(|location| self.analysis.facts.rows.get(&location))
            && self.before.contains("source")
        {
            return Some(fields_of(row));
        }
        let repaired = self.repaired()?;
        let untyped = |name: &Name| (name.clone(), String::new());
        let (columns, query) = match &*repaired.located.statement {
            Statement::Source(Source { columns, rows: SourceRows::Inline(query), .. }) => (columns, Some(query)),
            Statement::Source(Source { columns, .. }) => (columns, None),
            Statement::Target(target) => (&target.columns, Some(&target.query)),
            system => {
                return system.blocks().flatten().find_map(|inner| {
                    let Statement::Routing(schema) = &*inner.statement else { return None };
                    let Routing::Schema { form, key, .. } = &**schema else { return None };
                    let ExprKind::Record(entries) = &form.kind else { return None };
                    let names = entries
                        .iter()
                        .filter_map(|it| if let Entry::Field(name, _) = it { Some(&name.name) } else { None });
                    key.iter().any(|word| word.spot == repaired.mention.spot).then(|| names.map(untyped).collect())
                });
            }
        };
        match query.filter(|_| columns.is_empty()) {
            Some(query) => {
                let view = self.view(&repaired, query.spot);
                view.parts(&view.seen.ty.as_ref()?.row())
            }
            None => Some(columns.iter().map(|(name, ty)| (name.name.clone(), ty.name.to_string())).collect()),
        }
    }

    fn cells(&self, path: &[Name]) -> Option<Vec<Candidate<'a>>> {
        let repaired = self.repaired()?;
        let statement = match &*repaired.located.statement {
            Statement::Explain(inner) => inner,
            plain => plain,
        };
        let (Statement::Trace(trace) | Statement::LetTrace(_, trace)) = statement else { return None };
        let view = self.view(&repaired, trace.query.spot);
        let part = path.iter().try_fold(view.seen.ty.as_ref()?.row(), |whole, name| {
            whole.parts()?.into_iter().find(|(own, _)| own == name).map(|(_, part)| part)
        })?;
        let spelled = |name: &Name| if part.is_record() { Quoted(name).to_string() } else { name.to_string() };
        Some(
            view.parts(&part)?
                .into_iter()
                .map(|(name, ty)| Candidate::new(spelled(&name), Kind::Field, ty, ""))
                .collect(),
        )
    }

    fn files(&self, folder: &str, with_hidden: bool) -> Vec<Candidate<'a>> {
        let path = self.analysis.script().folder.join(if folder.is_empty() { "." } else { folder });
        let entries = (!is_on_network(folder)).then(|| path.read_dir().ok()).flatten().into_iter().flatten().flatten();
        let named = entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
        let shown = named.filter(|(name, _)| with_hidden || !name.starts_with('.')).sorted();
        let files = shown.map(|(name, path)| {
            let literal = Value::text(&name).to_string();
            let (slash, kind) = if path.is_dir() { ("/", Kind::Folder) } else { ("", Kind::File) };
            Candidate::new(format!("{}{slash}", &literal[1..literal.len() - 1]), kind, String::new(), "")
        });
        files.collect()
    }
}

/// The text that follows `from`, `to` or `at`.
fn location(text: &str) -> Option<Name> {
    let mut pairs = syntax::lex(text).map(|(start, token, end)| (token, &text[start..end])).tuple_windows();
    let (_, (_, literal)) =
        pairs.find(|((_, word), (token, _))| ["from", "to", "at"].contains(word) && *token == Token::Text)?;
    Some(literal.trim_matches('"').into())
}
