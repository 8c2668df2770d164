//! The text of some statements, and where it is from.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// Parsing takes up to a hundred times as much memory, and a larger file is mostly data that was named by mistake.
const MAX_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    /// What diagnostics call it.
    pub name: String,
    pub text: String,
    /// Where its relative paths start.
    pub folder: PathBuf,
    /// The file that it was read from.
    pub path: Option<PathBuf>,
}

impl Script {
    /// A script whose paths are relative to the current folder.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), folder: PathBuf::new(), path: None }
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        Self::text_of(File::open(path)?).map(|text| Self::of_file(path, text))
    }

    /// All that a reader gives, unless that is too long for a script.
    pub fn text_of(reader: impl Read) -> io::Result<String> {
        io::read_to_string(&*bytes_of(reader)?)
    }

    /// An XML file, in the encoding that it declares.
    pub fn read_xml(path: &Path) -> io::Result<Self> {
        let bytes = bytes_of(File::open(path)?)?;
        Ok(Self::of_file(path, crate::xml::decode(&bytes).map_err(io::Error::other)?.into_owned()))
    }

    /// The script at a path, whatever the file holds now.
    pub fn of_file(path: &Path, text: String) -> Self {
        let folder = path.parent().map(Path::to_path_buf).unwrap_or_default();
        Self { name: path.display().to_string(), text, folder, path: Some(path.to_owned()) }
    }

    /// What diagnostics call a file that it names.
    pub(super) fn name_beside(&self, written: &str) -> String {
        Path::new(&self.name).with_file_name(written).display().to_string()
    }
}

fn bytes_of(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("a script may have {} MiB; read data with `source`", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}
