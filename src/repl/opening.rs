//! The files that the REPL is started with, and `:load`.

use std::path::Path;

use iql::assist::{Class, highlight};
use iql::{Answer, Options, Script, Value};
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::Repl;
use crate::cli::scripts::is_script;
use crate::cli::{Result, Stop, new_session, read_script};

const TABLES: &str = "select name from sqlite_schema where type = 'table' and name not like 'sqlite\\_%' escape '\\'";

/// A mistyped name is better told at once than from within the REPL. A glob or a URL is left to its source.
pub fn expect_there(file: &Path) -> Result {
    let is_plain = !file.to_string_lossy().contains(['*', '?', '[', ':']);
    file.metadata().err().filter(|_| is_plain).map_or(Ok(()), |error| Err(Stop::cannot("read", file, &error)))
}

impl Repl {
    /// With no extension to tell its format, a file can only be a script.
    pub fn load(&mut self, file: &Path) -> Result {
        expect_there(file)?;
        if file.is_file() && file.extension().is_none() { self.run(&read_script(file)?) } else { self.open(file) }
    }

    /// Loads a script, imports SQL, and declares anything else as a source.
    pub fn open(&mut self, file: &Path) -> Result {
        if is_script(file) {
            return self.run(&read_script(file)?);
        }
        let location = file.to_str().ok_or_else(|| Stop::Fault(format!("the name {} is not UTF-8", file.display())))?;
        let (quoted, extension) = (literal(location), file.extension().unwrap_or_default().to_ascii_lowercase());
        if extension == "sql" || file.is_dir() {
            return self.enter_for_user(format!("import {quoted};"));
        }
        let is_sqlite =
            location.starts_with("sqlite:") || ["sqlite", "sqlite3", "db"].iter().any(|it| extension == *it);
        match if is_sqlite { tables(&quoted)? } else { Vec::new() } {
            tables if tables.len() > 1 => tables.iter().try_for_each(|table| {
                let name = self.free_name(table);
                self.enter_for_user(format!("source {name} from {quoted} with {{table: {}}};", literal(table)))
            }),
            _ => self.enter_for_user(format!("source {} from {quoted};", self.free_name(&stem(location)))),
        }
    }

    /// A name like the text that needs no quotes, and that hides no function, view or source.
    fn free_name(&self, text: &str) -> String {
        let session = &self.runner.borrow().session;
        // Some file systems store an accent apart from its letter, and a keyboard does not.
        let text: String = text.nfc().collect();
        let parts = text.split(|character: char| !character.is_alphanumeric() && !is_combining_mark(character));
        let words = parts.filter(|word| !word.is_empty()).join("_");
        let taken = session.relations();
        let is_free = |name: &String| taken.iter().all(|relation| relation.name != *name);
        let is_reserved = words == "it"
            || matches!(highlight(&words)[..], [(_, Class::Keyword | Class::Constant)])
            || (is_free(&words) && session.names().any(|name| **name == *words));
        let name = match words.chars().next() {
            None => "data".to_owned(),
            Some(first) if !first.is_alphabetic() || first == 'λ' => format!("_{words}"),
            Some(_) if is_reserved => format!("{words}_"),
            Some(_) => words,
        };
        let mut names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
        names.find(is_free).expect("there is no end to them")
    }
}

/// What a location is called: its last part that has a letter or digit, without the extensions of its format.
fn stem(location: &str) -> String {
    let masked = iql::masked(location);
    let path = if location.contains("://") { masked.split('?').next().unwrap_or_default() } else { location };
    let mut stems = path.rsplit(['/', ':']).map(|part| {
        let (stem, extension) = part.rsplit_once('.').unwrap_or((part, ""));
        let is_compressed = ["gz", "zst"].contains(&&*extension.to_lowercase());
        stem.rsplit_once('.').filter(|_| is_compressed).map_or(stem, |(stem, _)| stem)
    });
    stems.find(|stem| stem.contains(char::is_alphanumeric)).unwrap_or_default().to_owned()
}

/// The text in quotes, with an escape for whatever a terminal would obey.
fn literal(text: &str) -> String {
    iql::output::escaped(&Value::text(text).to_string())
}

/// None if they cannot be listed; declaring the source then says why.
fn tables(location: &str) -> Result<Vec<String>> {
    let text = format!("source tables from {location} with {{query: {}}}; [t.name | t <- tables];", literal(TABLES));
    let outcomes = new_session(Options::default())?.evaluate(&Script::new("<tables>", text)).unwrap_or_default();
    let names = outcomes.iter().filter_map(|it| if let Answer::Bag(rows) = &it.answer { Some(rows) } else { None });
    Ok(names.flat_map(|rows| rows.iter().map(|name| name.plain())).collect())
}
