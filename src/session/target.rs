//! Declares a target: the shape of its rows, the test of its key, and where it goes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use super::Session;
use super::compile::Pass;
use super::source::{column_type, fit};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::io::delivery::Destination;
use crate::io::fingerprint::{self, Record};
use crate::io::{Input, ReadError};
use crate::lower::{Context, Meaning};
use crate::siql::{Aggregate, Aggregator, Comparison, Expr, Form, Op, StepId, Target};
use crate::spelling::suggestion;
use crate::syntax::tree;
use crate::value::{Name, Type};

/// A target as a run writes it.
#[derive(Clone)]
pub struct Declared {
    pub name: Name,
    pub rows: StepId,
    pub key: Option<Key>,
    pub destination: Destination,
    pub location: Span,
    /// Where the fingerprints of its sources are kept.
    pub record: PathBuf,
}

#[derive(Clone)]
pub struct Key {
    /// Pairs of a key that repeats or has a null, and the number of its rows. A key is a record of its columns.
    pub faults: StepId,
    pub span: Span,
}

pub fn refused(error: ReadError, location: Span) -> Diagnostic {
    error.labelled(Code::Target, location, "while writing this target")
}

impl Session {
    pub(super) fn declare_target(
        &mut self,
        written: &tree::Target,
        context: &Arc<Context>,
        span: Span,
        pass: &mut Pass,
    ) -> Result<()> {
        let (name, location) = (written.name.name.clone(), context.spans.at(written.location.spot));
        let (mut request, _) = self.request(&written.location, written.options.as_ref(), Vec::new(), context)?;
        request.key = written.key.iter().map(|column| column.name.clone()).collect();
        let (meaning, unpopulated) = self.shaped(written, context)?;
        let (meaning, rows) = self.lowering.own_view(&meaning, name.clone(), span)?;
        let key = self.key_test(rows, &written.key, context)?;
        let destination = Destination::of(&request, &self.lowering.pathway[rows].ty.as_stored());
        let destination = destination.map_err(|error| refused(error, location))?;
        let (table, record) = (
            destination.table().map(|table| table.name.as_str().into()),
            fingerprint::place(&destination, &request.folder),
        );
        let declared = Declared { name: name.clone(), rows, key, destination, location, record };
        if !pass.is_in_import() {
            pass.targets.iter().try_for_each(|earlier| declared.expect_apart(earlier))?;
            pass.targets.push(declared.clone());
        }
        self.targets.insert(rows, declared);
        let entry = self.view_entry(meaning, rows);
        self.scope.definitions.insert(name.clone(), entry);
        self.scope.targets.retain(|earlier| earlier.name != name);
        self.scope.targets.push(Target { name, rows, location: request.shown().into(), table, unpopulated, span });
        Ok(())
    }

    /// The query's rows with the declared columns, if there are any, and those of them that it lacks.
    fn shaped(&mut self, written: &tree::Target, context: &Arc<Context>) -> Result<(Meaning, Vec<Name>)> {
        let (meaning, span) = (self.lowering.evaluate(&written.query, context)?, context.spans.at(written.query.spot));
        if written.columns.is_empty() {
            return Ok((meaning, Vec::new()));
        }
        let rows = self.lowering.step(&meaning, span)?;
        let (row, names) = (self.lowering.pathway.row(rows), written.columns.iter().map(|(column, _)| &column.name));
        let refuse =
            |title: String, hint: String| Diagnostic::new(Code::Target, title, span, "in these rows").hint(hint);
        let ty = row.ty();
        if let Some((extra, _)) = ty.fields().iter().find(|(field, _)| !names.clone().contains(field)) {
            let lacking = names.clone().filter(|name| ty.position(name).is_none());
            let hint =
                suggestion(extra, lacking).unwrap_or_else(|| "declare it too, or leave it out of the query".into());
            return Err(refuse(format!("the target declares no column `{extra}`"), hint));
        }
        if !matches!(ty, Type::Record(_) | Type::Null) && ty.parts().len().max(1) != names.len() {
            let title = format!("{} columns are declared, but a row is `{ty}`", names.len());
            return Err(refuse(title, "give each row one value for each column, or make it a record".into()));
        }
        let (mut cells, mut unpopulated) = (Vec::new(), Vec::new());
        for (index, (column, declared)) in written.columns.iter().enumerate() {
            let cell = match ty {
                Type::Record(_) => ty.position(&column.name).map(|field| row.part(field)),
                Type::Tuple(_) => Some(row.part(index)),
                _ => Some(row.clone()),
            };
            unpopulated.extend(cell.is_none().then(|| column.name.clone()));
            cells.push(fit(
                cell.unwrap_or(Expr::null(Type::Null)),
                &column_type(declared, &context.spans)?,
                &column.name,
                span,
            )?);
        }
        let shape = Type::Record(names.map(|name| (name.clone(), Type::Null)).collect());
        let rows = self.lowering.pathway.map(rows, |_| Expr::pack(&shape, cells), span);
        Ok((self.lowering.of_step(rows), unpopulated))
    }

    fn key_test(&mut self, rows: StepId, key: &[tree::Word], context: &Context) -> Result<Option<Key>> {
        let (Some(first), Some(last)) = (key.first(), key.last()) else { return Ok(None) };
        let (span, pathway) =
            (context.spans.at(first.spot).to(context.spans.at(last.spot)), &mut self.lowering.pathway);
        let row = pathway.row(rows);
        let column = |word: &tree::Word| {
            let refuse =
                |title: String| Diagnostic::new(Code::Target, title, context.spans.at(word.spot), "in its key");
            match row.ty().position(&word.name).map(|index| row.part(index)) {
                Some(cell) if cell.ty().is_compound() || matches!(cell.ty(), Type::Bag { .. }) => {
                    Err(refuse(format!("the column `{}` is `{}`", word.name, cell.ty()))
                        .hint("a key is made of single values, so give each part a column of its own"))
                }
                Some(cell) => Ok(cell),
                None => {
                    let meant = suggestion(&word.name, row.ty().fields().iter().map(|(name, _)| name));
                    let listed = format!("a row is `{}`; a key names fields, or declared columns", row.ty());
                    Err(refuse(format!("this target has no column `{}`", word.name)).hint(meant.unwrap_or(listed)))
                }
            }
        };
        let shape = Type::Record(key.iter().map(|word| (word.name.clone(), Type::Null)).collect());
        let keys = Expr::pair(Expr::pack(&shape, key.iter().map(column).try_collect()?), Expr::bool(true));
        let keys = pathway.add(Form::Map(rows, keys), span);
        let counts = pathway.add(Form::Group(Aggregator::One(Aggregate::Count), keys), span);
        let pair = pathway.row(counts);
        let repeats = Expr::test(Op::Compare(Comparison::Greater), [pair.part(1), Expr::int(1)]);
        let nulls = (0..key.len()).map(|index| pair.part(0).part(index).is_null());
        let is_faulty = Expr::connect(Op::Or, nulls.chain([repeats]).collect());
        Ok(Some(Key { faults: pathway.add(Form::Join(vec![counts], vec![is_faulty]), span), span }))
    }

    /// The files that a target rests on.
    pub(super) fn files_of(&self, target: &Declared) -> std::result::Result<Vec<Input>, ReadError> {
        let pathway = &self.lowering.pathway;
        let steps = pathway.below(&[target.rows], |_| false);
        let sources = pathway.sources_among(&steps).into_iter();
        let read: BTreeSet<_> = sources.map(|id| pathway[id].rejected_by.unwrap_or(id)).collect();
        let opened = self.opened.iter().filter(|opened| opened.rows.iter().any(|id| read.contains(id)));
        let sources = opened.map(|opened| &opened.source).collect_vec();
        fingerprint::inputs(&sources, &self.named_documents(&steps), &self.control)
    }

    /// Says which of the targets among a trace's steps were written from other files than it reads.
    pub(super) fn tell_stale_targets(&self, steps: &BTreeSet<StepId>) {
        const MOST_LISTED: usize = 5;
        for target @ Declared { name, .. } in steps.iter().filter_map(|step| self.targets.get(step)) {
            let note = Record::read(&target.record).and_then(|record| {
                let Some(record) = record else { return Ok(None) };
                let (changes, written) = (record.changes(&self.files_of(target)?)?, &record.written);
                let more = (changes.len() > MOST_LISTED).then(|| format!("{} more", changes.len() - MOST_LISTED));
                let listed = changes.iter().take(MOST_LISTED).chain(&more).join(", ");
                Ok((!changes.is_empty()).then(|| {
                    format!("the sources of `{name}` have changed since it was written at {written} ({listed}); this trace is of the files as they are now")
                }))
            });
            let unknown = |error| Some(format!("it is unknown whether the sources of `{name}` have changed: {error}"));
            note.unwrap_or_else(unknown).into_iter().for_each(|note| self.control.note(note));
        }
    }
}

impl Declared {
    fn expect_apart(&self, earlier: &Self) -> Result<()> {
        let (title, hint) = match self.destination.table() {
            _ if self.name == earlier.name => (format!("two targets are named `{}`", self.name), "rename one of them"),
            _ if !self.destination.collides_with(&earlier.destination) => return Ok(()),
            Some(table) if earlier.destination.table().is_some() => {
                (format!("two targets write the table `{}`", table.name), "make one target of both, with `++`")
            }
            _ => {
                (format!("two targets write {}", self.destination.shown()), "give each a file, or join them with `++`")
            }
        };
        let error = Diagnostic::new(Code::Target, title, self.location, "the second is here");
        Err(error.label(earlier.location, "the first is here").hint(hint))
    }
}
