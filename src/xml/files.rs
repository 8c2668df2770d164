//! The files that a stylesheet reads, behind whatever decides which it may.

use url::Url;

use super::encoding::decode;
use super::error::{Error, Result, fail};

/// Stands for one state of a file. A file without one is read again each time.
pub type Version = Option<u128>;

pub trait Files: Send + Sync {
    /// The error says why not, as words to follow the file's name.
    fn read(&self, url: &Url) -> std::result::Result<Vec<u8>, String>;

    fn version(&self, url: &Url) -> Version;

    /// What messages call it.
    fn name(&self, url: &Url) -> String;
}

pub fn read_text(files: &dyn Files, url: &Url) -> Result<String> {
    let refused = |why: &str| Error::new(format!("{} cannot be read: {why}", files.name(url)));
    let bytes = files.read(url).map_err(|why| refused(&why))?;
    Ok(decode(&bytes).map_err(|error| refused(error.message()))?.into_owned())
}

/// The whole document that a reference stands for.
pub(super) fn resolve(base: &Url, reference: &str) -> Result<Url> {
    let mut url = base.join(reference).map_err(|why| Error::new(format!("`{reference}` is not an address: {why}")))?;
    if url.fragment().is_some_and(|fragment| !fragment.is_empty()) {
        fail!("`{reference}` names a part of a document, and only whole ones can be read; select the part with a path");
    }
    url.set_fragment(None);
    Ok(url)
}
