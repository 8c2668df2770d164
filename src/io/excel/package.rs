//! A look through the zip archive of a workbook, in constant memory, before the parser is let at it.

use std::io::{self, BufReader, Cursor, Read};

use bytes::Bytes;
use calamine::Dimensions;
use memchr::memmem;
use zip::ZipArchive;

use super::{damaged, encrypted, ods, over_limit};
use crate::control::Control;
use crate::io::{Input, ReadError};

pub const MOST_BYTES: u64 = 2 << 30;
/// Past this size, a workbook may expand [`MOST_EXPANSION`] times. Real ones expand 5 to 30 times.
const ANY_EXPANSION_BYTES: u64 = 100 << 20;
const MOST_EXPANSION: u64 = 200;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Flavour {
    #[default]
    Xlsx,
    Xlsb,
    Ods,
}

#[derive(Default)]
pub struct Package {
    pub flavour: Flavour,
    /// Whether any `.xlsx` sheet may have merged cells, which take a second pass to find.
    pub has_merges: bool,
    /// Whether its writer left the formulas for the spreadsheet to compute.
    pub awaits_computing: bool,
    /// Whether `export` wrote it.
    pub is_exported: bool,
    /// The merged cells of each `.ods` sheet, which the parser does not give.
    pub merges: Vec<Vec<Dimensions>>,
}

impl Package {
    /// Decompresses every part, as the sizes that an archive declares may be false.
    pub fn survey(input: &Input, bytes: &Bytes, control: &Control) -> Result<Self, ReadError> {
        let mut archive = ZipArchive::new(Cursor::new(bytes.clone())).map_err(|error| damaged(input, error))?;
        let most = (bytes.len() as u64 * MOST_EXPANSION).clamp(ANY_EXPANSION_BYTES, MOST_BYTES);
        let (mut package, mut left) = (Self::default(), most);
        for index in 0..archive.len() {
            if archive.by_index_raw(index).is_ok_and(|part| part.encrypted()) {
                return Err(encrypted(input));
            }
            let part = archive.by_index(index).map_err(|error| damaged(input, error))?;
            let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
            let mut is_encrypted = false;
            let (word, flag) = match name.rsplit(['/', '\\']).next().unwrap_or_default() {
                "workbook.xml" => ("fullCalcOnLoad=\"1\"", &mut package.awaits_computing),
                "custom.xml" => (super::EXPORT_PROPERTY, &mut package.is_exported),
                "manifest.xml" => ("encryption-data", &mut is_encrypted),
                _ => ("mergeCell", &mut package.has_merges),
            };
            let mut part = part.take(left + 1);
            *flag |= holds(&mut part, word, control).map_err(|error| damaged(input, error))?;
            left = part
                .limit()
                .checked_sub(1)
                .ok_or_else(|| over_limit(input, format!("{} MiB decompressed", most >> 20)))?;
            match name.as_str() {
                _ if is_encrypted => return Err(encrypted(input)),
                "content.xml" => package.flavour = Flavour::Ods,
                _ if name.ends_with("workbook.bin") => package.flavour = Flavour::Xlsb,
                _ => {}
            }
        }
        if package.flavour == Flavour::Ods {
            let content = archive.by_name("content.xml").map_err(|error| damaged(input, error))?;
            package.merges = ods::survey(BufReader::new(content), input)?;
        }
        Ok(package)
    }
}

/// Reads a part to its end.
fn holds(part: &mut impl Read, word: &str, control: &Control) -> io::Result<bool> {
    const STEP_BYTES: u64 = 1 << 18;
    let (mut window, mut is_found) = (Vec::new(), false);
    while part.take(STEP_BYTES).read_to_end(&mut window)? > 0 {
        if control.is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        is_found |= memmem::find(&window, word.as_bytes()).is_some();
        window.drain(..window.len().saturating_sub(word.len()));
    }
    Ok(is_found)
}
