//! The end of a run: its activities are counted, and its targets computed, staged and committed.

use itertools::Itertools;

use super::answer::Question;
use super::compile::Pass;
use super::outcome::{Counted, Report, Written, WrittenTable};
use super::target::{Declared, Key, refused};
use super::{Session, Writes};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::io::delivery::Delivery;
use crate::io::fingerprint::Record;
use crate::io::write::Staging;
use crate::siql::{Activity, StepId};
use crate::spelling::suggestion;
use crate::value::{Name, Value};

/// How many faulty keys an error lists.
const LISTED: usize = 10;

pub struct Load {
    pub targets: Vec<Declared>,
    /// Bags of one with each activity's rows in, out and rejected.
    activities: Vec<(Name, [StepId; 3])>,
}

impl Load {
    /// They are computed together, so that they share their work.
    pub fn steps(&self) -> Vec<StepId> {
        let targets =
            self.targets.iter().flat_map(|target| target.key.iter().map(|key| key.faults).chain([target.rows]));
        targets.chain(self.activities.iter().flat_map(|(_, counts)| *counts)).collect()
    }
}

/// The error for a run whose caller stops it before a target is written.
pub fn abandoned(target: Span) -> Diagnostic {
    let title = "no target was written, since the run's results could not be delivered";
    Diagnostic::new(Code::Target, title, target, "this is as it was")
        .hint("let the run print all of its results; `--limit` makes them shorter")
}

impl Session {
    /// The last question of the script that starts at `start`, if it has anything to write or to count.
    pub(super) fn plan_load(&mut self, pass: &Pass, start: Span) -> Result<Option<(Question, Span)>> {
        pass.expect_no_export_over_a_target()?;
        if !self.is_running || self.answered.is_none() {
            return Ok(None);
        }
        self.first_target = pass.first_target;
        // What follows a pause is compiled again, and only then is it known.
        if pass.questions.iter().any(|(question, _)| matches!(question, Question::Pause)) {
            return Ok(None);
        }
        let targets = self.selected(&pass.targets, start)?;
        let needed = self.lowering.pathway.below(&targets.iter().map(|target| target.rows).collect_vec(), |_| false);
        let is_counted = |activity: &&Activity| {
            let mut steps = [activity.output].into_iter().chain(activity.rejects).chain(activity.reasons);
            self.counts_all && self.select.is_empty() && activity.span.file == start.file
                || steps.any(|step| needed.contains(&step))
        };
        let counted = self.activities().filter(is_counted).map(|it| (it.name.clone(), it.span)).collect_vec();
        let span = targets.first().map(|target| target.location).or(counted.first().map(|(_, span)| *span));
        let activities = counted.into_iter().map(|(name, _)| self.counts(&name).map(|counts| (name, counts)));
        let load = Load { activities: activities.try_collect()?, targets };
        Ok(span.map(|span| (Question::Load(load), span)))
    }

    fn selected(&self, targets: &[Declared], start: Span) -> Result<Vec<Declared>> {
        let names = || targets.iter().map(|target| &*target.name);
        if let Some(unknown) = self.select.iter().find(|name| !names().contains(name.as_str())) {
            let hint = match suggestion(unknown, names()) {
                _ if self.scope.targets.iter().any(|target| *target.name == **unknown) => {
                    "only the script that declares a target writes it, so run that one".into()
                }
                Some(meant) => meant,
                None if targets.is_empty() => "it declares none".into(),
                None => format!("its targets are {}", names().take(40).format(", ")),
            };
            let title = format!("this script has no target `{unknown}`");
            return Err(Diagnostic::new(Code::Call, title, start, "in this script").hint(hint));
        }
        let is_selected = |it: &&Declared| self.select.is_empty() || self.select.iter().any(|name| **name == *it.name);
        Ok(targets.iter().filter(is_selected).cloned().collect())
    }

    /// Its steps have been computed.
    pub(super) fn load(&mut self, load: &Load, span: Span) -> Result<()> {
        let (mut report, targets) =
            (Report { is_dry: self.writes != Writes::Everything, ..Report::default() }, &load.targets);
        for (name, counts) in &load.activities {
            let mut count =
                |step| self.single(step, span).map(|it| if let Value::Int(rows) = it { rows as u64 } else { 0 });
            let (rows_in, rows_out, rejected) = (count(counts[0])?, count(counts[1])?, count(counts[2])?);
            report.activities.push(Counted { name: name.to_string(), rows_in, rows_out, rejected });
        }
        for target in targets {
            target.key.iter().try_for_each(|key| self.expect_key(key, &target.name))?;
        }
        let (pathway, mut contents) = (&self.lowering.pathway, Vec::new());
        for Declared { rows, destination, location, .. } in targets {
            contents.push((destination, self.engine.data(pathway, *rows, destination.table().is_none(), *location)?));
        }
        // The sources have been read, and their snapshots would only hold up a load into the same database.
        self.connections.close();

        let (control, is_dry) = (&self.control, report.is_dry);
        let (mut records, mut notes) = (Staging::default(), Vec::new());
        let delivery = self.on_threads(|| Delivery::stage(&contents, is_dry, control));
        for target in targets.iter().filter(|_| !is_dry && delivery.is_ok()) {
            let staged =
                self.files_of(target).and_then(|files| Record::stage(&files, &target.record, &mut records, control));
            notes.extend(
                staged.err().map(|error| format!("the sources of `{}` are not recorded: {error}", target.name)),
            );
        }
        if control.is_cancelled() {
            return Err(Diagnostic::cancelled(span));
        }
        let mut delivery = delivery.map_err(|(number, error)| refused(error, targets[number].location))?;
        for (number, (target, (destination, data))) in targets.iter().zip(&contents).enumerate() {
            let table = destination.table().zip(delivery.effect(number));
            let table =
                table.map(|(table, effect)| WrittenTable { name: table.name.clone(), mode: table.mode, effect });
            let (name, location) = (target.name.to_string(), destination.shown().into());
            notes.extend(self.partial_note(&format!("`{name}`"), &[target.rows]));
            report.targets.push(Written { name, location, rows: data.count() as u64, table });
        }
        notes.append(&mut delivery.notes);

        delivery.commit().map_err(|((number, error), committed)| {
            let error = refused(error, targets[number].location);
            committed
                .into_iter()
                .fold(error, |error, done| error.label(targets[done].location, "this has its new rows"))
        })?;
        notes.extend(records.commit().err().map(|error| format!("the targets' sources are not recorded: {error}")));
        notes.into_iter().for_each(|note| control.note(note));
        self.report = Some(report);
        Ok(())
    }

    fn expect_key(&mut self, key: &Key, target: &Name) -> Result<()> {
        let faults = self.rows(key.faults, Some(LISTED), key.span)?;
        let told = |fault: Value| {
            let Value::Tuple(pair) = &fault else { return fault.to_string() };
            match &pair[0] {
                Value::Record(parts) if parts.iter().any(|(_, part)| *part == Value::Null) => {
                    format!("{} has a null", pair[0])
                }
                key => format!("{key} is a duplicate, in {} rows", pair[1]),
            }
        };
        let listed = faults.iter().map(told).collect_vec();
        let Some((first, others)) = listed.split_first() else { return Ok(()) };
        let more = (faults.count() > LISTED).then(|| format!("{} more keys are at fault", faults.count() - LISTED));
        let advice = "reject such rows in an activity, or keep one for each key with `latestBy`".to_owned();
        let error =
            Diagnostic::new(Code::Target, format!("in `{target}`, the key {first}"), key.span, "this is its key");
        Err(error.hint(others.iter().chain(&more).chain([&advice]).join("\n")))
    }
}

impl Pass {
    fn expect_no_export_over_a_target(&self) -> Result<()> {
        for (question, span) in &self.questions {
            let Question::Export(export) = question else { continue };
            let path = crate::io::write::resolve(&export.path);
            if let Some(target) = self.targets.iter().find(|target| target.destination.file() == Some(&path)) {
                let title = format!("an export and a target both write {}", target.destination.shown());
                let error = Diagnostic::new(Code::Target, title, target.location, "the target is here");
                return Err(error.label(*span, "the export is here").hint("keep one of them"));
            }
        }
        Ok(())
    }
}
