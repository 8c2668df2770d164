//! The `export` statement: what it checks before anything runs, and how it writes.

use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use super::folder::{Folder, Plan};
use super::xml::constant_subject;
use super::{Session, Writes};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::io::ReadError;
use crate::io::write::{Data, Staging, Target};
use crate::lower::{Context, Meaning};
use crate::siql::{Function, StepId, XmlCall};
use crate::syntax::tree;
use crate::value::{Name, Type, Value};

pub struct Export {
    /// The file or folder that it writes.
    pub path: PathBuf,
    location: Span,
    content: Content,
}

enum Content {
    /// One bag, or one for each sheet of a workbook.
    File(Vec<(Target, StepId)>),
    Folder(Folder),
    /// One `xml` value, how messages name its file, and the call of the stylesheet that makes it.
    Document(StepId, String, Option<(XmlCall, Name)>),
}

/// The bags that go in one file.
pub type File = Vec<(Target, Data)>;

impl Export {
    pub fn steps(&self) -> Vec<StepId> {
        match &self.content {
            Content::File(bags) => bags.iter().map(|(_, step)| *step).collect(),
            Content::Folder(folder) => folder.steps(),
            Content::Document(step, ..) => vec![*step],
        }
    }
}

pub fn refused(error: ReadError, location: Span) -> Diagnostic {
    error.labelled(Code::Export, location, "while exporting to this")
}

impl Session {
    pub(super) fn lower_export(&mut self, export: &tree::Export, context: &Arc<Context>) -> Result<Export> {
        let (at, location) = (context.spans.at(export.query.spot), context.spans.at(export.location.spot));
        let (request, _) = self.request(&export.location, export.options.as_ref(), Vec::new(), context)?;
        let refuse =
            |title: &str, place: Span, hint: &str| Diagnostic::new(Code::Export, title, place, "here").hint(hint);
        if request.location.is_empty() || !request.is_path() {
            let hint = "give a path on this machine; `--format csv` and `--format json` print a result";
            return Err(refuse("an export is a file or a folder", location, hint));
        }
        let meaning = self.lowering.evaluate(&export.query, context)?;
        let (bags, path) = (self.bags_of(&meaning, at)?, request.path());
        let names_folder = request.location.ends_with(std::path::is_separator);
        if let (Meaning::Data(value), Type::Xml { .. }, false) = (&meaning, meaning.shape(), names_folder) {
            if !request.options.is_empty() || path.extension().is_some_and(|it| it == "gz" || it == "zst") {
                let hint = "for a table of one row, export `[document]`";
                return Err(refuse("a document is written as it is, with no options or compression", location, hint));
            }
            let maker =
                constant_subject(value).filter(|(it, _)| matches!(it.function, Function::Xslt | Function::XsltWith));
            let content = Content::Document(self.lowering.step(&meaning, at)?, request.shown(), maker);
            return Ok(Export { path, location, content });
        }
        let content = match (bags, Target::new(&request)) {
            (Some(bags), _) if names_folder || path.extension().is_none() => {
                Content::Folder(self.folder(request, bags).map_err(|error| refused(error, location))?)
            }
            _ if names_folder => {
                let hint = "name a file, such as \"out/rows.csv\", or export a record such as `{orders, totals}`";
                return Err(refuse("only a record of bags is exported as a folder", at, hint));
            }
            (bags, target) => {
                let target = target.map_err(|error| refused(error, location))?;
                let is_record_of_bags = bags.is_some();
                let sheets = match bags.filter(|_| target.is_workbook()) {
                    Some(bags) => bags.into_iter().map(|(name, step)| Ok((target.sheet(&name)?, step))).try_collect(),
                    None => Ok(vec![(target, self.lowering.step(&meaning, at)?)]),
                };
                let sheets = sheets.map_err(|error| refused(error, location))?;
                let checked = sheets
                    .iter()
                    .try_for_each(|(target, step)| target.check(&self.lowering.pathway[*step].ty.as_stored()));
                checked.map_err(|error| match refused(error, location) {
                    error if is_record_of_bags && sheets.len() == 1 && !sheets[0].0.is_workbook() => {
                        error.hint("export one of the bags, or all of them to a folder, such as \"out/\"")
                    }
                    error => error,
                })?;
                Content::File(sheets)
            }
        };
        Ok(Export { path, location, content })
    }

    /// The fields of a record that has nothing but bags.
    fn bags_of(&mut self, meaning: &Meaning, span: Span) -> Result<Option<Vec<(Name, StepId)>>> {
        let Type::Record(fields) = meaning.shape() else { return Ok(None) };
        let parts: Vec<_> = (0..fields.len()).map(|index| meaning.part(Some(index), span)).try_collect()?;
        if parts.is_empty() || !parts.iter().all(Meaning::is_bag) {
            return Ok(None);
        }
        let bags = fields.iter().zip(&parts).map(|((name, _), bag)| Ok((name.clone(), self.lowering.step(bag, span)?)));
        bags.try_collect().map(Some)
    }

    pub(super) fn export(&mut self, export: &Export, span: Span) -> Result<()> {
        let mut plan = Plan::default();
        match &export.content {
            Content::File(bags) => {
                let bags = bags.iter().map(|(target, step)| Ok((target.clone(), self.data(*step, span)?)));
                plan.files.push(bags.collect::<Result<_>>()?);
            }
            Content::Folder(folder) => plan = self.plan(folder, export.location)?,
            Content::Document(..) => {}
        }
        let mut notes = std::mem::take(&mut plan.notes);
        let (mut staging, path) = (self.stage(&plan.files, &mut notes, export.location)?, export.path.display());
        if let Content::Document(step, shown, maker) = &export.content {
            let bytes = match self.single(*step, span)? {
                Value::Text(text) => self.engine.xml.encode(&text, maker.as_ref().map(|(call, at)| (*call, &**at))),
                _ => Err(crate::xml::Error::new("the document is null")),
            };
            let bytes = bytes.map_err(|why| ReadError { message: format!("{shown}: {why}"), hint: None });
            let written = bytes.and_then(|bytes| staging.write_bytes(&export.path, shown, &bytes, &self.control));
            written.map_err(|error| refused(error, export.location))?;
        }
        if self.writes == Writes::Nothing {
            notes.push(format!("this is a dry run, so {path} is not exported"));
        } else {
            staging.commit().map_err(|error| refused(error, export.location))?;
            self.refresh_xml();
            notes.extend(self.read_back(&plan).map_err(|error| refused(error, export.location))?);
        }
        notes.extend(self.partial_note(&path.to_string(), &export.steps()));
        notes.into_iter().for_each(|note| self.control.note(note));
        Ok(())
    }

    /// What to say of something that is written from these steps, if they rest on partial constructs.
    pub(super) fn partial_note(&self, written: &str, steps: &[StepId]) -> Option<String> {
        let partial = self.lowering.pathway.partial(&self.lowering.pathway.below(steps, |_| false));
        (!partial.is_empty())
            .then(|| format!("{written} may lack rows: it rests on the partial {}", partial.join(", ")))
    }

    /// All the rows of a step, whatever the limit.
    pub(super) fn data(&mut self, step: StepId, span: Span) -> Result<Data> {
        self.engine.compute(&self.lowering.pathway, &[step], span)?;
        self.engine.data(&self.lowering.pathway, step, true, span)
    }

    fn stage(&self, files: &[File], notes: &mut Vec<String>, location: Span) -> Result<Staging> {
        let (control, mut staging) = (&self.control, Staging::new(self.writes == Writes::Nothing));
        for file in files {
            control.begin(format!("writing {}", file[0].0.shown));
            let written = self.on_threads(|| staging.write(file, control));
            let stopped =
                |error| if control.is_cancelled() { Diagnostic::cancelled(location) } else { refused(error, location) };
            notes.extend(written.map_err(stopped)?);
        }
        Ok(staging)
    }
}
