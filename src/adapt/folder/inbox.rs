//! Takes each file in once. It is first moved to a folder with a number, which becomes the position once its messages are
//! stored. So after a crash the number says whether it is yet to be read, and no one can replace it meanwhile.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::settling::{Settling, Stamp, is_temporary};
use super::{Folder, name_of, paths_in, rows};
use crate::adapt::{Fault, Intake, Result, Side, Source};
use crate::disk::sync_folder;
use crate::propagate::now;

const DONE: &str = "done";
pub const FAILED: &str = "failed";

pub struct Inbox {
    folder: Folder,
    workshop: PathBuf,
    settling: Settling,
    /// The files that are left alone, and have been told of.
    strangers: HashSet<PathBuf>,
}

/// A file in its numbered folder.
pub struct Claim(PathBuf);

impl Claim {
    pub fn find(workshop: &Path) -> io::Result<Option<Self>> {
        for folder in paths_in(workshop)?.into_iter().filter(|it| name_of(it).parse::<i64>().is_ok()) {
            match paths_in(&folder)?.pop() {
                Some(file) => return Ok(Some(Self(file))),
                None => fs::remove_dir(folder)?,
            }
        }
        Ok(None)
    }

    fn folder(&self) -> &Path {
        self.0.parent().expect("it is in one")
    }

    /// It keeps its name unless that is taken. Gives its new place.
    pub fn move_to(&self, folder: &Path, reason: Option<&str>) -> io::Result<PathBuf> {
        fs::create_dir_all(folder)?;
        let (name, number) = (name_of(&self.0), name_of(self.folder()));
        // The reason's name is longer, and has to be one too.
        let short = &name[name.ceil_char_boundary(name.len().saturating_sub(200))..];
        let place =
            Some(folder.join(short)).filter(|it| !it.exists()).unwrap_or(folder.join(format!("{number}-{short}")));
        reason.map_or(Ok(()), |reason| fs::write(place.with_added_extension("reason"), format!("{reason}\n")))?;
        fs::rename(&self.0, &place)?;
        sync_folder(folder);
        fs::remove_dir(self.folder()).map(|()| place)
    }
}

impl Inbox {
    /// It waits for the files that are there to settle, so that a run which only catches up takes them too.
    pub fn open(folder: Folder, side: &Side) -> Result<Self> {
        let (workshop, settling) = (folder.workshop(side)?, Settling::new(&folder.path, folder.settle));
        let mut inbox = Self { folder, workshop, settling, strangers: HashSet::new() };
        inbox.whole(side).map_err(|error| inbox.folder.fault(error))?;
        if inbox.settling.has_any() {
            side.pause(inbox.folder.settle)?;
        }
        Ok(inbox)
    }

    fn marker(&self, path: &Path) -> Option<PathBuf> {
        self.folder.marker.as_ref().map(|marker| path.with_file_name(name_of(path) + marker))
    }

    fn whole(&mut self, side: &Side) -> io::Result<Vec<(Stamp, PathBuf)>> {
        fs::metadata(&self.workshop)?;
        let (Folder { path, files, marker, .. }, claim) = (&self.folder, Claim::find(&self.workshop)?);
        let is_marker = |name: &str| marker.as_ref().is_some_and(|marker| name.ends_with(marker));
        let paths = paths_in(path)?
            .into_iter()
            .filter(|it| !(is_temporary(&name_of(it)) || is_marker(&name_of(it)) || it.is_dir()));
        let (mut paths, strangers): (Vec<_>, Vec<_>) = paths.partition(|it| {
            !it.is_symlink() && (files.given("format").is_some() || crate::io::has_known_format(&name_of(it)))
        });
        for file in strangers.iter().filter(|it| !self.strangers.contains(*it)).map(|it| name_of(it)) {
            tracing::warn!(
                system = &*side.system,
                file,
                "a link, or a file whose extension names no format, is left alone"
            );
        }
        self.strangers = strangers.into_iter().collect();
        paths.retain(|path| self.marker(path).is_none_or(|marker| marker.exists()));
        // One that has been claimed holds the others back.
        Ok(self.settling.whole(claim.map_or(paths, |claim| vec![claim.0])))
    }

    /// It gives nothing if the file has gone, perhaps to another server.
    fn claim(&self, path: &Path, intake: &Intake) -> io::Result<Option<Claim>> {
        if path.starts_with(&self.workshop) {
            return Ok(Some(Claim(path.into())));
        }
        let number = now().max(intake.position().and_then(|it| it.parse().ok()).unwrap_or(0) + 1);
        let claim = Claim(self.workshop.join(number.to_string()).join(name_of(path)));
        fs::create_dir(claim.folder())?;
        match fs::rename(path, &claim.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return fs::remove_dir(claim.folder()).map(|()| None),
            renamed => renamed?,
        }
        self.marker(path).into_iter().for_each(|marker| _ = fs::remove_file(marker));
        [claim.folder(), &self.workshop, &self.folder.path].into_iter().for_each(sync_folder);
        Ok(Some(claim))
    }

    fn take(&self, claim: &Claim, side: &Side, intake: &mut Intake) -> Result<()> {
        let (number, folder) = (name_of(claim.folder()), &self.folder);
        let move_to =
            |name, reason| claim.move_to(&folder.path.join(name), reason).map_err(|error| folder.fault(error));
        if intake.position() != Some(&number) {
            intake.begin(&number);
            let file = rows::File::open(&claim.0, folder, side);
            // Nothing can be taken back, so it is read twice.
            let objection = |message| {
                intake
                    .objection(&message)?
                    .map_or(Ok(()), |it| Err(Fault::Refused(format!("{}: {it}", name_of(&claim.0)))))
            };
            let checked = file.and_then(|file| file.read(side, objection).map(|()| file));
            side.check()?;
            match checked {
                Ok(file) => file.read(side, |message| intake.add(message)).map_err(|fault| match fault {
                    Fault::Refused(_) => folder.fault(io::Error::other("a file has changed while it was read")),
                    other => other,
                })?,
                Err(Fault::Refused(reason)) => {
                    let name = name_of(&move_to(FAILED, Some(&reason))?);
                    intake.park(format!("{reason}; it is now {FAILED}/{name}, to be mended and moved back"))?;
                    return intake.end(number).and_then(|()| intake.flush());
                }
                Err(fault) => return Err(fault),
            }
            intake.end(number).and_then(|()| intake.flush())?;
        }
        move_to(DONE, None).map(drop)
    }
}

impl Source for Inbox {
    fn read(&mut self, side: &Side, intake: &mut Intake) -> Result<bool> {
        let files = self.whole(side).map_err(|error| self.folder.fault(error))?;
        for (stamp, path) in files.iter().filter(|(stamp, path)| Stamp::of(path) == Some(*stamp)) {
            side.check()?;
            match self.claim(path, intake).map_err(|error| self.folder.fault(error))? {
                Some(claim) if Stamp::of(&claim.0) == Some(*stamp) => self.take(&claim, side, intake)?,
                // It was replaced at the last moment, and has to settle again.
                Some(_) => break,
                None => {}
            }
            if path.starts_with(&self.workshop) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn pause(&self) -> Duration {
        Duration::from_millis(100)
    }
}
