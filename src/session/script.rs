//! The text of some statements, and where it is from.

use std::path::{Path, PathBuf};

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

    pub fn read(path: &Path) -> std::io::Result<Self> {
        std::fs::read_to_string(path).map(|text| Self::of_file(path, text))
    }

    /// An XML file, in the encoding that it declares.
    pub fn read_xml(path: &Path) -> std::io::Result<Self> {
        let bytes = std::fs::read(path)?;
        Ok(Self::of_file(path, crate::xml::decode(&bytes).map_err(std::io::Error::other)?.into_owned()))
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
