//! The table that a target names, and how it is to be loaded.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::io::database::postgres::Address;
use crate::io::database::{Location, quoted};
use crate::io::write::resolve;
use crate::io::{ReadError, Request};
use crate::value::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Replace,
    Append,
    /// Rows whose key is there update the old ones.
    Merge,
}

impl Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum Database {
    Sqlite(PathBuf),
    Postgres(Address),
}

#[derive(Clone)]
pub struct Table {
    pub(super) database: Database,
    /// How messages name the database.
    pub shown: String,
    /// As the script spells it.
    pub name: String,
    pub mode: Mode,
    pub(super) key: Vec<Name>,
}

impl Table {
    /// `None` if the request is not for a database.
    pub fn of(request: &Request) -> Result<Option<Self>, ReadError> {
        const MODES: &str = r#""replace", "append" or "merge""#;
        let (database, shown) = match Location::of(request) {
            None => return Ok(None),
            Some(Location::Sqlite(_)) => (Database::Sqlite(resolve(&request.path())), request.shown()),
            Some(Location::Postgres(url)) => {
                let address = Address::parse(url, request)?;
                (Database::Postgres(address.clone()), address.shown().to_string())
            }
            Some(Location::Unusable(error)) => return Err(error),
        };
        request.allow_options(&["table", "mode"])?;
        let is_name = |name: &str| !name.is_empty() && !name.contains('\0');
        let name = request.text_option("table", "a table's name", |name| is_name(name).then(|| name.to_owned()))?;
        let mode = request.text_option("mode", MODES, |given| {
            [Mode::Replace, Mode::Append, Mode::Merge].into_iter().find(|mode| mode.to_string() == given)
        })?;
        let (Some(name), Some(mode)) = (name, mode) else {
            let error = ReadError::at(shown, "a target in a database needs both `table` and `mode`");
            return Err(error.hint(format!(r#"write `with {{table: "t", mode: "replace"}}`; the mode is {MODES}"#)));
        };
        if mode == Mode::Merge && request.key.is_empty() {
            let error = ReadError::at(shown, "`merge` needs a key to match rows by");
            return Err(error.hint("declare one, as in `target T key (id) = ...`"));
        }
        Ok(Some(Self { database, shown, name, mode, key: request.key.clone() }))
    }

    /// The file of a SQLite database.
    pub fn file(&self) -> Option<&Path> {
        if let Database::Sqlite(path) = &self.database { Some(path) } else { None }
    }

    /// Whether both are in one database, as far as their locations tell.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.database == other.database
    }

    /// The schema, if it is given, and then the table's own name, without SQL's quotes.
    fn parts(&self) -> Vec<String> {
        static PARTS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^(?:("(?:[^"]|"")+"|[^".]+)\.)?("(?:[^"]|"")+"|[^".]+)$"#).expect("it is valid")
        });
        let bare = |part: &str| match part.strip_prefix('"').and_then(|part| part.strip_suffix('"')) {
            Some(inner) => inner.replace("\"\"", "\""),
            None => part.into(),
        };
        let parts =
            PARTS.captures(&self.name).map(|it| it.iter().skip(1).flatten().map(|it| bare(it.as_str())).collect());
        // A SQLite file has one schema, so any other dot is part of the name.
        let is_usable = |parts: &Vec<String>| parts.len() == 1 || self.file().is_none() || parts[0] == "main";
        parts.filter(is_usable).unwrap_or_else(|| vec![self.name.clone()])
    }

    pub(super) fn quoted_name(&self) -> String {
        self.parts().iter().map(|part| quoted(part)).join(".")
    }

    /// What all spellings of its name have in common.
    pub(super) fn plain_name(&self) -> String {
        self.parts().pop().unwrap_or_default().to_lowercase()
    }
}
