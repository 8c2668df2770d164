//! Gives SQL the names in scope: in `sql "..."`, and in the files that `import` takes in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::compile::{Checked, Errors, Pass};
use super::pathway::Locals;
use super::scope::Entry;
use super::{Script, Session};
use crate::check::{Reference, Signature};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::lower::{Context, Lowering, Meaning, Scope};
use crate::spelling::is_same_name;
use crate::sql::{self, Document, Mention, Model, Names, Origin, Query};
use crate::syntax::offset_in_literal;
use crate::syntax::tree::{Located, Spot, Word};
use crate::value::{Name, Type};

pub fn is_sql(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql"))
}

/// The files under a folder, or under the `models` of a dbt project.
fn sql_files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let folder = if folder.join("dbt_project.yml").is_file() { folder.join("models") } else { folder.to_owned() };
    let pattern = format!("{}/**/*", glob::Pattern::escape(&folder.to_string_lossy()));
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let paths = glob::glob_with(&pattern, options).map_err(std::io::Error::other)?;
    paths.filter_ok(|path| is_sql(path) && !path.is_dir()).map(|path| path.map_err(std::io::Error::other)).collect()
}

/// The rows of SQL in which some local names hide the outer ones.
fn with_locals(
    lowering: &mut Lowering,
    document: &Document,
    names: &Names,
    locals: &[Name],
    scope: &Scope,
) -> Result<(Meaning, Type), Diagnostic> {
    let (query, mut names) = (document.query()?, names.clone());
    let locals = locals.iter().filter_map(|name| Some((name.clone(), scope.local(name)?.clone()))).collect_vec();
    for mention in query.mentions().iter().filter(|mention| mention.schema.is_none()) {
        let local = sql::named(&mention.name, &locals, |(name, _)| name);
        // A variable for a row, as in `[... | t <- t]`, does not hide the table that it is drawn from.
        let local = local.filter(|(_, it)| {
            !matches!(it.shape(), Type::Record(_)) || !names.tables.contains_key(&mention.span.start)
        });
        names.tables.extend(local.map(|(_, meaning)| (mention.span.start, meaning.clone())));
    }
    names.values.retain(|(name, _)| !locals.iter().any(|(local, _)| is_same_name(local, name)));
    names.values.extend(locals);
    rows_of(lowering, &query, &names)
}

fn rows_of(lowering: &mut Lowering, query: &Query, names: &Names) -> Result<(Meaning, Type), Diagnostic> {
    let rows = sql::translate(lowering, query, names)?;
    Ok((Meaning::Bag(rows), Type::bag(lowering.queries[rows].ty.clone(), false)))
}

impl Session {
    /// What `sql "..."` stands for. `around` are the local names there, and `read` the statement's others, if all are known.
    pub(super) fn embed_sql(
        &mut self,
        text: &Word,
        around: &[Name],
        located: &Located,
        read: Option<&Vec<(Name, Entry)>>,
        locals: &Locals,
    ) -> Checked<Entry> {
        let at = located.spans.at(text.spot);
        let literal = &self.script(at).text[at.start..at.end];
        let document = match literal.strip_prefix("\"\"\"").and_then(|rest| rest.strip_suffix("\"\"\"")) {
            Some(raw) if !raw.contains('\r') => Document::parse(raw, at, &|byte| at.start + 3 + byte, false),
            _ => {
                Document::parse(&text.name, at, &|byte| at.start + offset_in_literal(literal, byte).unwrap_or(0), false)
            }
        }?;
        let query = document.query()?;
        let (mentions, words) = (query.mentions(), query.words());
        let around = around.iter().filter(|name| words.contains(&name.to_lowercase())).cloned().collect_vec();
        let mut names = self.sql_names(&query, &mentions, locals)?;
        let explained = |this: &Self, error| this.unless_unknown(&mentions, error);
        if around.is_empty() {
            let rows = rows_of(&mut self.lowering, &query, &names).map_err(|error| explained(self, error))?;
            return Ok(self.entry(rows));
        }

        let read = read.filter(|read| self.types(located, read).complaints.is_empty()).ok_or_else(Errors::default)?;
        let globals = read.iter().map(|(name, entry)| Some((name.clone(), entry.meaning?))).collect::<Option<_>>();
        let context =
            Context { spans: located.spans.clone(), globals: globals.ok_or_else(Errors::default)?, in_library: false };
        let scope = self.lowering.scope_at(&located.statement, text.spot, &Arc::new(context))?;
        names.known.extend(around.iter().cloned());
        let (_, checked) = with_locals(&mut self.lowering, &document, &names, &around, &scope)
            .map_err(|error| explained(self, error))?;
        let signature = Signature::of(&checked);
        let lower = move |lowering: &mut Lowering, scope: &Scope| match with_locals(
            lowering, &document, &names, &around, scope,
        )? {
            (rows, ty) if Signature::of(&ty) == signature => Ok(rows),
            _ => Err(Diagnostic::new(
                Code::Type,
                "the type of a column here depends on a function's parameter",
                at,
                "in this SQL",
            )
            .hint("`cast` that column to its type")),
        };
        Ok(self.entry((Meaning::Embedded(Arc::new(lower)), checked)))
    }

    /// The error, unless it is about a name whose own definition has one.
    fn unless_unknown(&self, mentions: &[Mention], error: Diagnostic) -> Errors {
        if error.code == Code::Name {
            self.scope.unless_doubted(mentions.iter().map(|it| &it.name), || error)
        } else {
            error.into()
        }
    }

    /// The sources, relations and definitions, with a later one hiding an earlier.
    fn sql_scope<'a>(&'a self, locals: &'a Locals) -> impl Iterator<Item = &'a Name> {
        let relations = self.scope.schema.names().filter(|name| !name.starts_with("<<")).sorted();
        relations.chain(self.scope.definitions.keys().sorted()).chain(locals.arguments.iter().map(|(name, _)| name))
    }

    fn sql_meaning(&mut self, name: Name, locals: &Locals, at: Span) -> Checked<Meaning> {
        let reference = Reference { name, scheme: None, spot: Spot::default(), near: None, recursive: false };
        let meaning = self.look_up(&reference, locals, at)?.meaning.ok_or_else(Errors::default)?;
        Ok(self.lowering.meaning(meaning))
    }

    fn sql_names(&mut self, query: &Query, mentions: &[Mention], locals: &Locals) -> Checked<Names> {
        let (known, words) = (self.sql_scope(locals).cloned().collect_vec(), query.words());
        let mut names = Names::default();
        for mention in mentions {
            if let Some(name) = mention.spellings().find_map(|name| sql::named(&name, &known, |it| it)) {
                names.tables.insert(mention.span.start, self.sql_meaning(name.clone(), locals, mention.span)?);
            }
        }
        let is_value =
            |this: &Self, name: &Name| this.scope.definitions.contains_key(name) || locals.argument(name).is_some();
        for name in known.iter().filter(|name| words.contains(&name.to_lowercase())) {
            if is_value(self, name) {
                // A column of that name may be all that the SQL means.
                names
                    .values
                    .extend(self.sql_meaning(name.clone(), locals, query.span).ok().map(|it| (name.clone(), it)));
            }
        }
        Ok(Names { known, ..names })
    }

    /// Defines the views of a `.sql` file or of a folder of them. `shown` is what diagnostics call the path.
    pub(super) fn import_sql(&mut self, path: &Path, shown: &str, at: Span, pass: &mut Pass) -> Checked<()> {
        let unreadable = |shown: &str, cause: &dyn std::fmt::Display| {
            Diagnostic::new(Code::Source, format!("cannot import {shown}: {cause}"), at, "here")
                .hint("`import` takes a script, a .sql file in UTF-8, or a folder of those files")
        };
        let paths = if path.is_dir() {
            sql_files(path).map_err(|error| unreadable(shown, &error))?
        } else {
            vec![path.to_owned()]
        };
        if paths.is_empty() {
            return Err(unreadable(shown, &"it has no .sql file").into());
        }
        let (mut files, mut errors) = (Vec::new(), Vec::new());
        for file in paths {
            let inner = file.strip_prefix(path).ok().filter(|inner| *inner != Path::new(""));
            let name = inner.map_or(shown.to_owned(), |inner| Path::new(shown).join(inner).display().to_string());
            let (script, identity) = self
                .read_script(&file)
                .and_then(|it| Ok((it, file.canonicalize()?)))
                .map_err(|error| unreadable(&name, &error))?;
            if pass.imported.contains(&identity) {
                continue;
            }
            pass.imported.push(identity);
            // The tokenizer ends a comment only at a line feed.
            let script = Script {
                name,
                text: script.text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"),
                ..script
            };
            let whole = Span { file: self.number(&script), start: 0, end: script.text.len() };
            match Document::parse(&script.text, whole, &|byte| byte, true) {
                Ok(document) => files.push((file.file_stem().unwrap_or_default().to_string_lossy().into(), document)),
                Err(error) => errors.push(error),
            }
        }
        if !errors.is_empty() {
            return Err(Errors(errors));
        }

        // A view may take the name of a table that others read, so all names are looked up before any is defined.
        let (locals, mut views) = (Locals::default(), HashMap::<Name, Meaning>::new());
        let known = self.sql_scope(&locals).cloned().collect_vec();
        let models = sql::models(&files, &|name| sql::named(name, &known, |it| it).is_some())?;
        let outer = |model: &Model| {
            model.reads.iter().filter(|(_, origin)| *origin == Origin::Script).map(|(it, _)| it.clone()).collect_vec()
        };
        let names = models.iter().map(|model| self.sql_names(&model.query, &outer(model), &locals)).collect_vec();
        for (model, names) in models.iter().zip(names) {
            let defined = names.and_then(|mut names| {
                names.known.extend(models.iter().map(|model| model.name.clone()));
                for (mention, origin) in &model.reads {
                    if let Origin::Model(name) = origin {
                        names.tables.insert(mention.span.start, views.get(name).ok_or_else(Errors::default)?.clone());
                    }
                }
                let (rows, _) = rows_of(&mut self.lowering, &model.query, &names)
                    .map_err(|error| self.unless_unknown(&outer(model), error))?;
                Ok(self.lowering.view(&rows, model.name.clone(), model.query.span)?)
            });
            match defined {
                Ok((meaning, step)) => {
                    let entry = self.view_entry(meaning.clone(), step);
                    self.scope.definitions.insert(model.name.clone(), entry);
                    views.insert(model.name.clone(), meaning);
                }
                Err(wrong) => errors.extend(wrong.0),
            }
        }
        if views.len() == models.len() { Ok(()) } else { Err(Errors(errors)) }
    }
}
