//! The format and compression that a file's name, or the `format` option, says.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::{ReadError, Request};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Csv,
    Tsv,
    Excel,
    Parquet,
    Arrow,
    Json,
    JsonLines,
    Xml,
}

const EXTENSIONS: &[(&str, Format)] = &[
    ("csv", Format::Csv),
    ("txt", Format::Csv),
    ("tsv", Format::Tsv),
    ("xlsx", Format::Excel),
    ("xlsm", Format::Excel),
    ("xlsb", Format::Excel),
    ("xls", Format::Excel),
    ("ods", Format::Excel),
    ("parquet", Format::Parquet),
    ("arrow", Format::Arrow),
    ("arrows", Format::Arrow),
    ("feather", Format::Arrow),
    ("ipc", Format::Arrow),
    ("json", Format::Json),
    ("jsonl", Format::JsonLines),
    ("ndjson", Format::JsonLines),
    ("xml", Format::Xml),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Format {
    pub(super) fn of(name: &str, request: &Request) -> Result<(Self, Option<Compression>), ReadError> {
        let known = EXTENSIONS.iter().map(|(extension, _)| extension).join(", ");
        let expected = format!("one of {known}, perhaps with .gz or .zst");
        let given = request.text_option("format", &expected, |format| Self::by_name(&format!(".{format}")))?;
        let (_, compression) = Compression::split(name);
        let given = given.map(|(format, own)| (format, own.or(compression)));
        given.or_else(|| Self::by_name(if name == "-" { ".csv" } else { name })).ok_or_else(|| {
            let hint = format!("the formats are {known}; name one, as in `with {{format: \"csv\"}}`");
            ReadError::at(name, "the extension names no known format").hint(hint)
        })
    }

    /// The first of its extensions.
    pub fn extension(self) -> &'static str {
        EXTENSIONS.iter().find(|(_, format)| *format == self).map_or("", |(extension, _)| extension)
    }

    /// What the extensions say, in any letter case.
    pub fn by_name(name: &str) -> Option<(Self, Option<Compression>)> {
        let (name, compression) = Compression::split(name);
        let (_, extension) = name.rsplit_once('.')?;
        let (_, format) = EXTENSIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension))?;
        Some((*format, compression))
    }
}

impl Compression {
    /// The name without the extension of its compression, and that compression.
    fn split(name: &str) -> (&str, Option<Self>) {
        let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
        match extension.to_ascii_lowercase().as_str() {
            "gz" => (stem, Some(Self::Gzip)),
            "zst" | "zstd" => (stem, Some(Self::Zstd)),
            _ => (name, None),
        }
    }
}

impl Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Gzip { "gzip" } else { "zstd" })
    }
}
