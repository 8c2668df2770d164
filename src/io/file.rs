//! Opens a file, and loads the whole of one for the formats that are kept in memory.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::{ReadError, Request};
use crate::control::Control;
use crate::diagnostic::nearest;

const GIB: u64 = 1 << 30;
const MOST_BYTES: u64 = 16 * GIB;
/// Past its first GiB, a file may expand this many times. Real tables expand 3 to 30 times.
const MOST_EXPANSION: u64 = 200;
/// How much is read between two looks at whether the work is cancelled.
const STEP_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    None,
    Gzip,
}

pub fn open(request: &Request) -> Result<File, ReadError> {
    if request.path.is_dir() {
        return Err(request.error("this is a folder, not a file").hint("name one of the files in it"));
    }
    File::open(request.path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            let hint = nearest_neighbour(request.path).map(|name| format!("did you mean `{name}`?"));
            ReadError { hint, ..request.error("there is no such file") }
        }
        _ => request.error(format!("the file cannot be opened: {error}")),
    })
}

fn nearest_neighbour(path: &Path) -> Option<String> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let names = fs::read_dir(folder).ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    nearest(path.file_name()?.to_str()?, names)
}

/// Every byte of the file, decompressed.
pub fn load(file: File, compression: Compression, request: &Request, control: &Control) -> Result<Vec<u8>, ReadError> {
    let failed = |error: io::Error| request.error(describe(&error, compression));
    let too_large = |limit: u64| {
        let error = request.error(format!("the text is over the limit of {:.1} GiB", limit as f64 / GIB as f64));
        error.hint(if limit < MOST_BYTES {
            format!("gzip data may expand {MOST_EXPANSION} times; decompress the file first")
        } else {
            "split the file, or convert it to Parquet".into()
        })
    };
    let size = file.metadata().map_err(failed)?.len();
    if size > MOST_BYTES {
        return Err(too_large(MOST_BYTES));
    }
    let (mut reader, likely_size, limit): (Box<dyn Read>, _, _) = match compression {
        Compression::None => (Box::new(file), size, MOST_BYTES),
        Compression::Gzip => {
            let limit = (size * MOST_EXPANSION).clamp(GIB, MOST_BYTES);
            (Box::new(MultiGzDecoder::new(file)), (size * 5).min(GIB), limit)
        }
    };
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(likely_size as usize + 1).map_err(|error| failed(error.into()))?;
    while reader.by_ref().take(STEP_BYTES).read_to_end(&mut bytes).map_err(failed)? as u64 == STEP_BYTES {
        request.stop_if_cancelled(control)?;
        if bytes.len() as u64 > limit {
            return Err(too_large(limit));
        }
    }
    Ok(bytes)
}

fn describe(error: &io::Error, compression: Compression) -> String {
    match (error.kind(), compression) {
        (ErrorKind::OutOfMemory, _) => "the text does not fit in memory".into(),
        (ErrorKind::UnexpectedEof, Compression::Gzip) => "the gzip data is truncated".into(),
        (ErrorKind::InvalidInput | ErrorKind::InvalidData, Compression::Gzip) => {
            format!("the file is not gzip data, or is damaged: {error}")
        }
        _ => format!("the file cannot be read: {error}"),
    }
}
