//! What a `source` statement asks for, and the checks on it that every format needs.

use std::fmt::Display;
use std::path::PathBuf;

use encoding_rs::Encoding;
use itertools::Itertools;

use super::format::Format;
use super::{ReadError, secret};
use crate::control::Control;
use crate::value::{Name, Type, Value};

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Request {
    /// What follows `from`.
    pub location: Name,
    /// Where a relative path starts.
    pub folder: PathBuf,
    /// Columns whose type overrides the file's. A decimal takes its scale from the data.
    pub declared: Vec<(Name, Type)>,
    /// The key's columns, by which a database's rows are named. For files it is empty.
    pub key: Vec<Name>,
    /// The `with {...}` record.
    pub options: Vec<(Name, Value)>,
}

impl Request {
    /// How messages name the source.
    pub fn shown(&self) -> String {
        if &*self.location == "-" { "standard input".into() } else { secret::hidden(&self.location).into() }
    }

    /// Whether the location is on this machine's file system.
    pub fn is_path(&self) -> bool {
        self.sqlite_file().is_some() || &*self.location != "-" && !self.location.contains("://")
    }

    pub fn is_for_xml(&self) -> bool {
        matches!(Format::of(&self.location, self), Ok((Format::Xml, _)))
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(self.sqlite_file().unwrap_or(&self.location))
    }

    /// The same request for a file in the folder that this one names.
    pub fn within(&self, file: &str) -> Self {
        Self { location: std::path::Path::new(&*self.location).join(file).to_string_lossy().into(), ..self.clone() }
    }

    pub fn error(&self, cause: impl Display) -> ReadError {
        ReadError::at(self.shown(), cause)
    }

    pub(super) fn stop_if_cancelled(&self, control: &Control) -> Result<(), ReadError> {
        if control.is_cancelled() { Err(self.error("reading was cancelled")) } else { Ok(()) }
    }

    pub fn allow_options(&self, known: &[&str]) -> Result<(), ReadError> {
        match self.options.iter().find(|(name, _)| !known.contains(&&**name) && &**name != "format") {
            Some((name, _)) => Err(self.error(format!("unknown option `{name}`")).suggest(name, "options", known)),
            None => Ok(()),
        }
    }

    pub fn given(&self, option: &str) -> Option<&Value> {
        self.options.iter().find(|(given, _)| **given == *option).map(|(_, value)| value)
    }

    /// The option's value, if it is given. `expected` describes the values that `read` accepts.
    pub fn option<'a, T>(
        &'a self,
        name: &str,
        expected: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, ReadError> {
        let Some(value) = self.given(name) else { return Ok(None) };
        read(value).map(Some).ok_or_else(|| self.error(format!("option `{name}` must be {expected}, not {value}")))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, ReadError> {
        self.option(name, "true or false", |value| if let Value::Bool(flag) = value { Some(*flag) } else { None })
    }

    pub fn text_option<'a, T>(
        &'a self,
        name: &str,
        expected: &str,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<Option<T>, ReadError> {
        self.option(name, expected, |value| if let Value::Text(text) = value { read(text) } else { None })
    }

    pub(super) fn encoding(&self) -> Result<Option<&'static Encoding>, ReadError> {
        self.text_option("encoding", r#"an encoding, such as "latin1" or "utf-16le""#, |label| {
            Encoding::for_label_no_replacement(label.as_bytes())
        })
    }

    /// Whether the option `onError` has bad rows set aside. By default they are errors.
    pub(super) fn rejects_bad_rows(&self) -> Result<bool, ReadError> {
        let read = |action| ["fail", "reject"].contains(&action).then_some(action == "reject");
        Ok(self.text_option("onError", r#""fail" or "reject""#, read)?.unwrap_or(false))
    }

    /// The declared type, if any, of each of the file's columns.
    pub(super) fn declared_types(&self, columns: &[Name]) -> Result<Vec<Option<&Type>>, ReadError> {
        let mut types = vec![None; columns.len()];
        for (name, ty) in &self.declared {
            let Some(column) = columns.iter().position(|column| column == name) else {
                let known = columns.iter().map(|column| &**column).collect_vec();
                return Err(self.error(format!("there is no column `{name}`")).suggest(name, "columns", &known));
            };
            if ty.is_compound() || matches!(ty, Type::Null | Type::Bag { .. }) {
                return Err(self.error(format!("column `{name}` cannot be read as {ty}")));
            }
            types[column] = Some(ty);
        }
        Ok(types)
    }
}
