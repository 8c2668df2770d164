//! How another process opens the very version of a source that this one has.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{ReadError, Request, Source};
use crate::control::Control;
use crate::value::{Name, Type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    request: Request,
    stamp: String,
    columns: Vec<(Name, Type)>,
}

impl Source {
    /// A database has none, nor has a pipe, a file that has been replaced, or one on the web whose server names no version.
    pub fn recipe(&self, request: &Request) -> Option<Recipe> {
        let is_own = ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|own| request.path().starts_with(own));
        if request.is_path() && (is_own || !self.is_current(request)) {
            return None;
        }
        let request = Request { folder: std::path::absolute(request.folder.join(".")).ok()?, ..request.clone() };
        Some(Recipe { request, stamp: self.stamp()?, columns: self.table.columns().to_vec() })
    }

    fn stamp(&self) -> Option<String> {
        let stamps: Option<Vec<_>> = self.files.as_ref()?.inputs.iter().map(|input| input.stamp()).collect();
        Some(super::cache::digest(stamps?.join("\n").as_bytes()))
    }
}

impl Recipe {
    /// The source, with these columns (ascending) settled. It has to have so many rows. `known` is from an earlier call.
    pub fn open(&self, known: Option<Source>, columns: &[usize], rows: u64) -> Result<Source, ReadError> {
        let (Self { request, .. }, control) = (self, Control::default());
        let mut source =
            known.filter(|it| it.is_current(request)).map_or_else(|| super::open(request, &control), Ok)?;
        let differs = || request.error("this is not the version that the script has read");
        if source.stamp().as_ref() != Some(&self.stamp) {
            return Err(differs());
        }
        // Settling may find more columns, and a type that is not the first guess was settled by the script too.
        for _ in 0..2 {
            let is_due = |(place, own): (usize, _)| self.columns.get(place) != Some(own) || columns.contains(&place);
            let due = source.table.columns().iter().enumerate().positions(is_due).collect_vec();
            source.table = source.table.settle(&due, &control)?.unwrap_or(source.table);
        }
        let is_alike =
            source.table.columns() == self.columns && source.table.parts().last().map_or(0, |it| it.end) == rows;
        if is_alike { Ok(source) } else { Err(differs()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_version_of_a_file_is_refused() {
        let (folder, control) = (tempfile::tempdir().unwrap(), Control::default());
        std::fs::write(folder.path().join("t.csv"), "id\n1\n").unwrap();
        let (declared, key, options) = Default::default();
        let request = Request { folder: folder.path().into(), location: "t.csv".into(), declared, key, options };
        let recipe = crate::io::open(&request, &control).unwrap().recipe(&request).unwrap();
        assert!(recipe.open(None, &[0], 1).is_ok());
        std::fs::write(folder.path().join("t.csv"), "id\n22\n").unwrap();
        assert!(format!("{:?}", recipe.open(None, &[0], 1).unwrap_err()).contains("not the version"));
    }
}
