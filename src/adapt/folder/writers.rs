//! Which files some program has open to write, however long it pauses. Only Linux tells.

#[cfg(target_os = "linux")]
pub use linux::Writers;

#[cfg(not(target_os = "linux"))]
pub struct Writers;

#[cfg(not(target_os = "linux"))]
impl Writers {
    pub fn new(_: &std::path::Path) -> Self {
        Self
    }

    pub fn look(&mut self, _: bool) -> impl Fn(&std::path::Path) -> bool {
        |_| false
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashSet;
    use std::ffi::OsString;
    use std::fs;
    use std::os::unix::fs::PermissionsExt;
    use std::path::{Path, PathBuf};

    use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify};

    /// `/proc` shows the files of the same user's programs. Notifications show everyone's, but only from now on.
    pub struct Writers {
        watch: Option<Inotify>,
        /// The names that have been written to, and not closed since.
        unclosed: HashSet<OsString>,
    }

    /// The link for a descriptor has the permissions that the file was opened with.
    fn open_to_write() -> HashSet<PathBuf> {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let links = entries("/proc".into()).flat_map(|process| entries(process.join("fd")));
        let links =
            links.filter(|link| fs::symlink_metadata(link).is_ok_and(|it| it.permissions().mode() & 0o200 != 0));
        links.filter_map(|link| fs::read_link(link).ok()).collect()
    }

    impl Writers {
        pub fn new(folder: &Path) -> Self {
            let events = Flags::IN_MODIFY | Flags::IN_CLOSE_WRITE | Flags::IN_DELETE | Flags::IN_MOVE;
            let watch = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC);
            let watch = watch.and_then(|watch| watch.add_watch(folder, events).map(|_| watch));
            let watch =
                watch.inspect_err(|error| tracing::warn!(%error, "other users' writes to a folder cannot be watched"));
            Self { watch: watch.ok(), unclosed: HashSet::new() }
        }

        /// Gives the test of a file, if that is `wanted`.
        pub fn look(&mut self, is_wanted: bool) -> impl Fn(&Path) -> bool {
            let (watch, unclosed) = (self.watch.as_ref(), &mut self.unclosed);
            for event in std::iter::from_fn(|| watch?.read_events().ok()).flatten() {
                match event.name {
                    Some(name) if event.mask.contains(Flags::IN_MODIFY) => _ = unclosed.insert(name),
                    Some(name) => _ = unclosed.remove(&name),
                    // Events have been lost.
                    None => unclosed.clear(),
                }
            }
            let open = if is_wanted { open_to_write() } else { HashSet::new() };
            move |path| {
                path.file_name().is_some_and(|name| unclosed.contains(name))
                    || path.canonicalize().is_ok_and(|path| open.contains(&path))
            }
        }
    }
}
