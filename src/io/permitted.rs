//! The files that a stylesheet or a schema may read: those under some folders and URLs, and the one that was named.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use twox_hash::XxHash3_128;
use url::Url;

use super::input::{fetch, local_version, scheme};
use super::secret::hidden;
use super::write::resolve;
use crate::control::{Control, NOT_FETCHED};
use crate::xml::{Files, Version};

const MAX_BYTES: u64 = 1 << 30;
/// How long a server's answer stands before it is asked again.
const FRESH_FOR: Duration = Duration::from_secs(10);

type Fetched = Result<(Arc<[u8]>, u128), String>;

pub struct Permitted {
    /// Where names start.
    folder: PathBuf,
    reach: Arc<Reach>,
    /// What a refusal says to write, before and after the folder.
    advice: [&'static str; 2],
    control: Control,
    fetched: Mutex<HashMap<Url, (Instant, Fetched)>>,
    /// The version of each file when it was first read.
    seen: Mutex<HashMap<Url, Version>>,
}

struct Reach {
    roots: Vec<Url>,
    named: Option<Url>,
}

/// The address of a path that starts at a folder, or of a web URL.
pub fn locate(folder: &Path, location: &str) -> Result<Url, String> {
    let url = match scheme(location).as_deref() {
        Some("http" | "https" | "file") => Url::parse(location).map_err(|why| why.to_string()),
        Some(_) => Err("the URLs that can be read start with https:// or http://".into()),
        // Parsing it again takes out each `..`.
        None => Url::from_file_path(resolve(folder).join(location))
            .map_err(|()| "this is not a path".into())
            .and_then(|url| Url::parse(url.as_str()).map_err(|why| why.to_string())),
    };
    url.map_err(|why| format!("{} cannot be read: {why}", hidden(location)))
}

/// The same, for a folder that is to be allowed.
pub fn locate_folder(folder: &Path, location: &str) -> Result<Url, String> {
    match locate(folder, location)? {
        url if local(&url).is_some_and(|path| !path.exists()) => Err(format!("there is no folder {location}")),
        url => Ok(url),
    }
}

impl Reach {
    /// `real` has no links.
    fn has_file(&self, real: &Path) -> bool {
        let real_path = |url: &Url| local(url).map(|path| resolve(&path));
        self.roots.iter().filter_map(real_path).any(|root| real.starts_with(root))
            || self.named.as_ref().and_then(real_path).is_some_and(|named| named == real)
    }

    fn has_page(&self, url: &Url) -> bool {
        let is_under = |root: &Url| {
            let rest = url.path().strip_prefix(root.path().trim_end_matches('/')).map(str::to_ascii_lowercase);
            // Some servers read these as a step to the parent.
            let stays = |rest: &str| ["%2f", "%5c", ".;", "%2e;", "%25"].iter().all(|it| !rest.contains(it));
            url.origin() == root.origin()
                && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') && stays(&rest))
        };
        matches!(url.scheme(), "http" | "https")
            && (self.named.as_ref() == Some(url) || self.roots.iter().any(is_under))
    }
}

impl Permitted {
    /// It reads what is under the `folder` or one of those `allowed`, and the `named` file.
    pub fn new(
        folder: &Path,
        allowed: &[Url],
        named: Option<Url>,
        advice: [&'static str; 2],
        control: Control,
    ) -> Self {
        let folder = resolve(folder);
        let roots = allowed.iter().cloned().chain(Url::from_file_path(&folder)).collect();
        let (fetched, seen) = Default::default();
        Self { folder, reach: Arc::new(Reach { roots, named }), advice, control, fetched, seen }
    }

    /// Whether a file that it has read is no longer as it was then. Each change is told once.
    pub fn has_changed(&self) -> bool {
        self.fetched.lock().expect("no holder panics").clear();
        let mut has_changed = false;
        for (url, seen) in self.seen.lock().expect("no holder panics").iter_mut() {
            let now = self.version(url);
            has_changed |= std::mem::replace(seen, now) != now || now.is_none();
        }
        has_changed
    }

    /// The name and the text of each file that it has read.
    pub fn texts(&self) -> Vec<(String, String)> {
        let urls: Vec<Url> = self.seen.lock().expect("no holder panics").keys().cloned().collect();
        urls.iter().filter_map(|url| Some((self.name(url), crate::xml::read_text(self, url).ok()?))).collect()
    }

    fn refusal(&self, folder: &str) -> String {
        let [before, after] = self.advice;
        format!("it is outside the folders and URLs that are allowed; add `{before}{folder}{after}`")
    }

    fn read_file(&self, path: &Path) -> io::Result<Vec<u8>> {
        // A missing file is refused as any other, so that nothing is learned of what is outside.
        let real = path.canonicalize();
        let place = real.as_ref().map_or_else(|_| resolve(path), PathBuf::clone);
        if !self.reach.has_file(&place) {
            return Err(io::Error::other(self.refusal(&self.shown(place.parent().unwrap_or(&place)))));
        }
        // Opening a pipe would wait for its writer.
        match fs::metadata(real?)? {
            found if !found.is_file() => Err(io::Error::other("it is not a regular file")),
            found if found.len() > MAX_BYTES => Err(too_large()),
            _ => read_bounded(File::open(place)?),
        }
    }

    fn fetch(&self, url: &Url) -> Fetched {
        if self.control.is_confined() {
            return Err(NOT_FETCHED.into());
        }
        if !self.reach.has_page(url) {
            return Err(match url.join(".") {
                Ok(folder) if url.scheme().starts_with("http") => self.refusal(&hidden(folder.as_str())),
                _ => "the URLs that can be read start with https:// or http://".into(),
            });
        }
        let mut fetched = self.fetched.lock().expect("no holder panics");
        fetched.retain(|_, (when, _)| when.elapsed() < FRESH_FOR);
        let download = || {
            let reach = self.reach.clone();
            let bytes = fetch(url, move |next| reach.has_page(next), read_bounded, &self.control);
            (Instant::now(), bytes.map(|bytes| (Arc::from(&*bytes), XxHash3_128::oneshot(&bytes))))
        };
        fetched.entry(url.clone()).or_insert_with(download).1.clone()
    }

    fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.folder).unwrap_or(path).display().to_string()
    }
}

fn too_large() -> io::Error {
    io::Error::other("a document may have 1 GiB")
}

fn read_bounded(from: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if from.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn local(url: &Url) -> Option<PathBuf> {
    url.to_file_path().ok().filter(|_| url.scheme() == "file")
}

impl Files for Permitted {
    fn read(&self, url: &Url) -> Result<Vec<u8>, String> {
        let version = self.version(url);
        self.seen.lock().expect("no holder panics").entry(url.clone()).or_insert(version);
        match local(url) {
            Some(path) => self.read_file(&path).map_err(crate::text::cause),
            None => self.fetch(url).map(|(bytes, _)| bytes.to_vec()),
        }
    }

    /// A link that comes to lead elsewhere changes the version, and reading again checks where.
    fn version(&self, url: &Url) -> Version {
        local(url).map_or_else(|| self.fetch(url).ok().map(|(_, digest)| digest), |path| local_version(&path))
    }

    fn name(&self, url: &Url) -> String {
        local(url).map_or_else(|| hidden(url.as_str()).into(), |path| self.shown(&path))
    }
}
