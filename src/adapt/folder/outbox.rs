//! Writes each message once, in files that appear whole. A transaction's files are written in a hidden folder, with its
//! progress. Renaming that folder commits them, and then they are moved out.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::rows::action_column;
use super::{Folder, name_of, paths_in};
use crate::adapt::{Destination, Fault, Outgoing, Progress, Result, Side, feed};
use crate::disk::sync_folder;
use crate::io::write::{Data, Staging, Target};
use crate::io::{ReadError, Request, array_of};
use crate::propagate::network::{Endpoint, Field, Form};
use crate::propagate::{Format, Writer, json};
use crate::value::{Name, Type, Value};

const STAGED: &str = "staged";
const READY: &str = "ready";
const PROGRESS: &str = ".progress";

pub struct Outbox {
    folder: Folder,
    workshop: PathBuf,
    layout: Layout,
    /// The transaction's file of lines.
    lines: Option<File>,
}

enum Layout {
    Lines(Format),
    Documents,
    /// With this extension.
    Tables(String),
}

/// Moves the files of a committed transaction out, if there is one.
pub fn hand_over(workshop: &Path, folder: &Path) -> io::Result<()> {
    let ready = workshop.join(READY);
    for file in paths_in(&ready)?.into_iter().filter(|file| !file.ends_with(PROGRESS)) {
        fs::rename(&file, folder.join(name_of(&file)))?;
    }
    sync_folder(folder);
    unless_missing(fs::rename(ready.join(PROGRESS), workshop.join(PROGRESS)))?;
    unless_missing(fs::remove_dir(ready)).map(drop)
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

impl Outbox {
    pub fn open(folder: Folder, side: &Side) -> Result<Self> {
        let (workshop, name) = (folder.workshop(side)?, folder.files.text_option("format", "text", Some)?);
        let layout = match name.map_or(Ok(Format::default()), str::parse) {
            Ok(format) => Layout::Lines(format),
            Err(()) if name == Some("xml") => Layout::Documents,
            Err(()) => Layout::Tables(name.unwrap_or_default().into()),
        };
        let outbox = Self { folder, workshop, layout, lines: None };
        let (folder, staged) = (&outbox.folder, outbox.workshop.join(STAGED));
        let recovered =
            hand_over(&outbox.workshop, &folder.path).and_then(|()| unless_missing(fs::remove_dir_all(staged)));
        recovered.map_err(|error| folder.fault(error))?;
        for to in side.endpoints.iter().filter(|to| side.network.is_written(to)) {
            match (&outbox.layout, &to.form) {
                (Layout::Tables(_), Form::Xml(_)) | (Layout::Documents, Form::Record(_)) => {
                    let cause =
                        format!("`{}` does not fit this `format`, which is `xml` for documents and no other", to.name);
                    return Err(folder.fault(io::Error::other(cause)));
                }
                (Layout::Tables(extension), _) => outbox.target(extension)?.check(&row_type(to, &[]))?,
                _ => {}
            }
        }
        Ok(outbox)
    }

    fn target(&self, name: &str) -> std::result::Result<Target, ReadError> {
        Target::new(&Request { folder: self.workshop.join(STAGED), location: name.into(), ..self.folder.files.clone() })
    }

    fn write(&mut self, side: &Side, messages: &[Outgoing]) -> Result<()> {
        let (staged, fault) = (self.workshop.join(STAGED), |error| self.folder.fault(error));
        // The names sort in the order of the messages, and differ from those that another server gives.
        let name = |stem: &str, first: &Outgoing, extension: &str| {
            let stem = stem.replace(|it: char| !it.is_alphanumeric(), "_");
            format!("{stem}-{:012}-{}.{extension}", first.seq, side.name.rsplit('_').next().unwrap_or_default())
        };
        let mut staging = Staging::default();
        match &self.layout {
            Layout::Lines(format) => {
                let mut writer = Writer::new(*format, &side.network, &side.system);
                let text: String = messages.iter().map(|it| feed::written(side, &mut writer, it) + "\n").collect();
                let new = || File::create(staged.join(name("messages", &messages[0], "jsonl")));
                let file = self.lines.take().map_or_else(new, Ok).map_err(fault)?;
                self.lines.insert(file).write_all(text.as_bytes()).map_err(fault)?;
            }
            Layout::Documents => {
                for message in messages {
                    let name = name(&message.to.schema, message, &format!("{}.xml", message.delivered.action));
                    let text = json::plain(&message.delivered.body);
                    let bytes = crate::xml::encode(&text).map_err(|error| Fault::Refused(error.to_string()))?;
                    staging.write_bytes(&staged.join(&name), &name, &bytes, &side.control)?;
                }
            }
            Layout::Tables(extension) => {
                for to in &side.endpoints {
                    let own = messages.iter().filter(|it| Arc::ptr_eq(&it.to, to)).collect_vec();
                    let Some(first) = own.first() else { continue };
                    let bags = [(self.target(&name(&to.schema, first, extension))?, table(to, &own)?)];
                    // A dry run fails only on what the format cannot hold.
                    let tried = Staging::new(true).write(&bags, &side.control);
                    side.check()?;
                    tried.map_err(|error| Fault::Refused(error.message))?;
                    staging.write(&bags, &side.control)?;
                }
            }
        }
        Ok(staging.commit()?)
    }

    fn seal(&mut self, progress: &[u8]) -> io::Result<()> {
        let staged = self.workshop.join(STAGED);
        self.lines.take().map_or(Ok(()), |file| file.sync_all())?;
        File::create(staged.join(PROGRESS))
            .and_then(|mut file| file.write_all(progress).and_then(|()| file.sync_all()))?;
        sync_folder(&staged);
        fs::rename(staged, self.workshop.join(READY))?;
        sync_folder(&self.workshop);
        hand_over(&self.workshop, &self.folder.path)
    }
}

/// The fields, and then the action. A decimal without a scale gets the largest among the rows.
fn row_type(to: &Endpoint, messages: &[&Outgoing]) -> Type {
    let scale = |place: usize| {
        let own = |it: &&Outgoing| match &it.change.body {
            Value::Record(fields) if let Value::Decimal(decimal) = fields[place].1 => decimal.scale,
            _ => 0,
        };
        messages.iter().map(own).max().unwrap_or(0)
    };
    let field = |(place, (name, field)): (usize, &(Name, Field))| {
        (name.clone(), if *field == Field::OpenDecimal { Type::Decimal(scale(place)) } else { field.ty() })
    };
    Type::Record(to.fields().iter().enumerate().map(field).chain([(action_column(to).into(), Type::Text)]).collect())
}

fn table(to: &Endpoint, messages: &[&Outgoing]) -> Result<Data> {
    let ty = row_type(to, messages);
    let row = |it: &&Outgoing| {
        let Value::Record(fields) = &it.change.body else { return Value::Null };
        let action = (ty.fields()[fields.len()].0.clone(), Value::text(it.change.action.name()));
        Value::Record(fields.iter().cloned().chain([action]).collect())
    };
    let rows = messages.iter().map(row).collect_vec();
    let array = array_of(&rows.iter().collect_vec(), &ty);
    Ok(Data::new(ty.clone(), vec![array.map_err(|value| Fault::Refused(format!("{value} does not fit its column")))?]))
}

impl Destination for Outbox {
    fn begin(&mut self, _: bool) -> Result<Option<Progress>> {
        let progress = fs::create_dir(self.workshop.join(STAGED))
            .and_then(|()| unless_missing(fs::read(self.workshop.join(PROGRESS))));
        let progress = progress.map_err(|error| self.folder.fault(error))?.map(|bytes| serde_json::from_slice(&bytes));
        progress.transpose().map_err(|error| self.folder.fault(error.into()))
    }

    fn apply(&mut self, side: &Side, messages: &[Outgoing]) -> Result<()> {
        self.write(side, messages)
    }

    fn commit(&mut self, progress: &Progress) -> Result<()> {
        self.seal(&serde_json::to_vec(progress)?).map_err(|error| self.folder.fault(error))
    }
}
