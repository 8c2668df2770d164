//! The files that an `s3://`, `https://` or `http://` location names.

mod failure;
mod file;
mod s3;
mod transport;
mod web;

use std::fmt::{self, Debug};
use std::ops::Range;
use std::sync::Arc;

use glob::Pattern;
use object_store::path::Path;
use object_store::{GetRange, ObjectMeta};
use rayon::prelude::*;

use super::find::WILDCARDS;
use super::spool::Shelf;
use super::{Input, Storage};
use crate::control::Control;
use crate::io::format::{Compression, Format};
use crate::io::{ReadError, Request};
use crate::value::Name;
use failure::Failure;
use file::Remote;
use s3::{Bucket, Object};
use transport::{Body, WAITERS};
use web::Web;
pub use web::fetch;

/// Where a file is asked for. `get` is called only within [`transport::attempt`].
trait Origin: Send + Sync {
    fn get(&self, range: Option<GetRange>, control: &Control) -> Result<Answer, Failure>;

    /// What to do if access is denied.
    fn access(&self) -> &'static str;
}

struct Answer {
    /// The bytes sent and the file's size, unless the body is the whole file.
    part: Option<(Range<u64>, u64)>,
    /// Text that changes whenever the file does.
    version: Option<String>,
    encoding: Option<String>,
    body: Body,
}

/// What a glob matched in a bucket. One listing tells whether any of it has changed.
#[derive(Clone)]
pub struct Listing {
    bucket: Bucket,
    glob: Pattern,
    objects: Vec<ObjectMeta>,
    control: Control,
}

impl Listing {
    pub fn is_current(&self) -> bool {
        self.bucket.list(&self.glob, &self.control).is_ok_and(|now| now == self.objects)
    }
}

impl Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listing").field(&self.objects).finish()
    }
}

type Found = (Vec<(Format, Input)>, Option<Listing>);

/// The scheme of a location that is a URL, in lower case.
pub fn scheme(location: &str) -> Option<String> {
    let (scheme, _) = location.split_once("://")?;
    (scheme.len() > 1 && scheme.chars().all(|it| it.is_ascii_alphanumeric() || it == '+'))
        .then(|| scheme.to_lowercase())
}

pub fn find(scheme: &str, request: &Request, control: &Control) -> Result<Found, ReadError> {
    let finder = Finder { request, control, shelf: Arc::default() };
    let found = match scheme {
        "s3" => match finder.in_bucket(None) {
            Err(Miss { region: Some(region), .. }) => finder.in_bucket(Some(&region)),
            found => found,
        },
        "http" | "https" => {
            let name = request.shown().split(['?', '#']).next().unwrap_or_default().into();
            finder.open(Box::new(Web::new(request)?), name).map(|file| (vec![file], None))
        }
        _ => {
            let hint = "the URLs that can be read start with https://, http://, s3:// or postgres://";
            return Err(request.error(format!("`{scheme}` is no known kind of URL")).hint(hint));
        }
    };
    found.map_err(|miss| miss.error)
}

/// An error, and the region in which S3 says to look instead.
struct Miss {
    error: ReadError,
    region: Option<String>,
}

impl Miss {
    fn new(failure: Failure, shown: &str, access: &str) -> Self {
        let error = failure.at(shown, access);
        let region = if let Failure::Refused { status: 301 | 400, region, .. } = failure { region } else { None };
        Self { error, region: region.filter(|name| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '-')) }
    }
}

impl From<ReadError> for Miss {
    fn from(error: ReadError) -> Self {
        Self { error, region: None }
    }
}

struct Finder<'a> {
    request: &'a Request,
    control: &'a Control,
    shelf: Arc<Shelf>,
}

impl Finder<'_> {
    fn in_bucket(&self, region: Option<&str>) -> Result<Found, Miss> {
        let Self { request, control, .. } = *self;
        let path = &request.location["s3://".len()..];
        let (name, key) = path.split_once('/').unwrap_or((path, ""));
        let bucket = Bucket::new(name, region, request)?;
        let open =
            |key: &Path| self.open(Box::new(Object(bucket.clone(), key.clone())), format!("s3://{name}/{key}").into());
        if key.is_empty() || key.ends_with('/') {
            let hint = format!("name an object in it, or several, as in \"s3://{name}/{key}*.parquet\"");
            return Err(request.error("this is a folder, not a file").hint(hint).into());
        }
        if !key.contains(WILDCARDS) {
            let key = Path::parse(key).map_err(|error| request.error(format!("the key cannot be read: {error}")))?;
            return Ok((vec![open(&key)?], None));
        }
        let glob = Pattern::new(key).map_err(|error| request.error(format!("this is no glob: {}", error.msg)))?;
        let objects = bucket.list(&glob, control).map_err(|why| Miss::new(why, &request.shown(), bucket.access()))?;
        if objects.is_empty() {
            return Err(request.error("no object matches").into());
        }
        let files =
            WAITERS.install(|| objects.par_iter().map(|object| open(&object.location)).collect::<Result<_, _>>());
        Ok((files?, Some(Listing { bucket, glob, objects, control: control.clone() })))
    }

    fn open(&self, origin: Box<dyn Origin>, name: Name) -> Result<(Format, Input), Miss> {
        let (format, compression) = Format::of(&name, self.request)?;
        let (by_ranges, access) = (format == Format::Parquet && compression.is_none(), origin.access());
        let file = Remote::open(origin, name.clone(), by_ranges, &self.shelf, self.control);
        let file = file.map_err(|failure| Miss::new(failure, &name, access))?;
        if !by_ranges && is_web_page(&file) {
            let error = ReadError::at(name, "the server sent a web page, not the data");
            return Err(error
                .hint("use the link that downloads the raw file, and one that needs no signing in")
                .into());
        }
        let compression = compression.or(file.is_gzip.then_some(Compression::Gzip));
        Ok((format, Input::new(name, Box::new(file), compression, &self.shelf, self.control)))
    }
}

fn is_web_page(file: &Remote) -> bool {
    let mut start = vec![0; file.size().min(256) as usize];
    let starts_with =
        |start: &[u8], tag: &str| start.trim_ascii_start().to_ascii_lowercase().starts_with(tag.as_bytes());
    file.read_at(0, &mut start).is_ok() && (starts_with(&start, "<!doctype html") || starts_with(&start, "<html"))
}
