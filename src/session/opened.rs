//! Keeps the opened sources true to what they name. A large text file's types are a guess until the script says
//! which columns matter, and any source may change between two scripts.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::answer::Question;
use super::instalment::Edition;
use super::scope::{Entry, Scope};
use super::{Script, Session};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::io::{self, ReadError, Request};
use crate::siql::{self, Extent, Form, SourceId};
use crate::value::{Name, Type};

pub struct Opened {
    pub request: Request,
    pub edition: Edition,
    pub source: io::Source,
    /// The declarations that read its rows and its rejects.
    pub rows: Vec<SourceId>,
    rejects: Vec<SourceId>,
    /// The location in the latest of them.
    span: Span,
    /// The last script for which it was found current, and the last that declared it.
    checked: usize,
    declared: usize,
    has_told_rejects: bool,
}

/// A checked script, and the scope that it was checked in.
pub struct Prepared {
    pub questions: Vec<(Question, Span)>,
    pub before: Scope,
    /// Its place among the scripts read.
    pub file: usize,
}

/// For some opened sources, the columns whose types have to be certain.
type Needs = BTreeMap<usize, BTreeSet<usize>>;

impl Session {
    /// Compiles a script against the true types of its sources. A wrong guess or a changed file has it compiled again.
    pub(super) fn prepare(&mut self, script: &Script) -> Result<Prepared, Vec<Diagnostic>> {
        loop {
            let (before, first) = (self.scope.clone(), self.scripts.len());
            let compiled = self.compile(script, false);
            let rounds: Vec<Needs> = match &compiled {
                Ok(questions) => vec![self.needs(questions, first)],
                Err(errors) if errors.iter().any(|error| error.code == Code::Syntax) => Vec::new(),
                // The named columns may explain the errors, and then a fault in another is of no concern.
                Err(_) => {
                    vec![self.needs(&[], first), self.opened.iter().map(Opened::all_columns).enumerate().collect()]
                }
            };
            let (mut is_reshaped, mut errors) = (false, Vec::new());
            for needs in rounds {
                for (index, columns) in needs {
                    match self.update(index, &columns) {
                        Ok(differs) => is_reshaped |= differs,
                        Err(error) => errors.push(error),
                    }
                }
                if is_reshaped || !errors.is_empty() {
                    break;
                }
            }
            if is_reshaped {
                self.replay();
            } else if compiled.is_ok() && errors.is_empty() {
                return compiled.map(|questions| Prepared { questions, before, file: first });
            } else {
                self.scope = before;
            }
            // The compiler's errors may rest on the guessed types of a source that could not be settled.
            if !errors.is_empty() {
                return Err(errors);
            }
            if let (Err(errors), false) = (compiled, is_reshaped) {
                return Err(errors);
            }
        }
    }

    /// The source for a request, opened unless it is already. `declare` takes its row type and whether it is in a
    /// database, names it and gives its id.
    pub(super) fn open(
        &mut self,
        request: Request,
        edition: Edition,
        span: Span,
        declare: impl FnOnce(&mut Self, Type, bool) -> Result<SourceId, Diagnostic>,
    ) -> Result<SourceId, Diagnostic> {
        let is_wanted = |opened: &Opened| opened.request == request && opened.edition == edition;
        let index = self.opened.iter().position(is_wanted).unwrap_or(self.opened.len());
        if index == self.opened.len() {
            let spare = self.editing.as_mut().and_then(|editing| editing.take_spare(&request));
            let connections = &self.connections;
            let source =
                spare.map_or_else(|| self.read(&request, span, |control| connections.open(&request, control)), Ok)?;
            let (request, (rows, rejects, declared, has_told_rejects)) = (request.clone(), Default::default());
            let checked = self.runs;
            self.opened.push(Opened {
                request,
                edition,
                source,
                rows,
                rejects,
                span,
                checked,
                declared,
                has_told_rejects,
            });
        }
        let table = self.opened[index].source.table.clone();
        let id = declare(self, Type::Record(table.columns().into()), table.selectable().is_some())?;
        let opened = &mut self.opened[index];
        opened.rows.push(id);
        (opened.span, opened.declared) = (span, self.runs);
        let key_entry = opened.source.key_entry(&opened.request, &self.lowering.pathway[id].key);
        self.engine.set_source(&self.lowering.pathway, id, table, key_entry, span);
        Ok(id)
    }

    /// `rejects R`, if `R` is read from outside the script.
    pub(super) fn rejects_of(&mut self, source: SourceId, span: Span) -> Option<Entry> {
        let opened = self.opened.iter_mut().find(|opened| opened.rows.contains(&source))?;
        let (table, pathway) = (opened.source.rejects(), &mut self.lowering.pathway);
        let name = Name::from(format!("rejects {}", pathway[source].name));
        let known = opened.rejects.iter().copied().find(|id| pathway[*id].rejected_by == Some(source));
        let id = known.unwrap_or_else(|| {
            let (row, declaration) = (Type::Record(table.columns().into()), pathway[source].declaration.clone());
            let rejected_by = Some(source);
            let rejects =
                siql::Source { name, row, key: Vec::new(), in_database: false, inline: None, declaration, rejected_by };
            opened.rejects.push(pathway.add_source(rejects, span));
            opened.rejects[opened.rejects.len() - 1]
        });
        self.engine.set_source(&self.lowering.pathway, id, table, None, opened.span);
        Some(self.rows_entry(self.lowering.pathway.source_step(id, Extent::Rows)))
    }

    fn read<T: Send>(
        &self,
        request: &Request,
        span: Span,
        work: impl FnOnce(&crate::Control) -> Result<T, ReadError> + Send,
    ) -> Result<T, Diagnostic> {
        let control = &self.control;
        control.begin(format!("reading {}", request.shown()));
        let read = self.on_threads(|| work(control));
        read.map_err(|error| if control.is_cancelled() { Diagnostic::cancelled(span) } else { error.diagnostic(span) })
    }

    /// The columns that the questions read or that the scripts from `first` on name, in each source that they touch.
    fn needs(&self, questions: &[(Question, Span)], first: usize) -> Needs {
        let (pathway, mut needs) = (&self.lowering.pathway, Needs::new());
        let owned = self.opened.iter().map(|opened| opened.rows.iter().chain(&opened.rejects)).enumerate();
        let owners: HashMap<_, _> = owned.flat_map(|(index, ids)| ids.map(move |id| (*id, index))).collect();
        let look_ups = self.exchange.look_ups().map(Question::Bag).collect_vec();
        let questions = || questions.iter().map(|(question, _)| question).chain(&look_ups);
        let steps = questions().flat_map(Question::steps).collect_vec();
        for step in pathway.below(&steps, |_| false) {
            if let Form::Source(id, _) = pathway[step].form {
                needs.extend(owners.get(&id).map(|index| (*index, BTreeSet::new())));
            }
        }
        // A view that nothing reads is checked all the same, so a column that it names needs its true type.
        // SQL may spell it in any case.
        let texts = LazyCell::new(|| self.scripts[first..].iter().map(|it| it.text.to_lowercase()).collect_vec());
        let written = LazyCell::new(|| texts.iter().flat_map(|text| words(text)).collect::<HashSet<_>>());
        let is_named = |name: &str| words(&name.to_lowercase()).all(|word| written.contains(word));
        for (index, opened) in self.opened.iter().enumerate() {
            let table = &opened.source.table;
            let named = table.columns().iter().positions(|(name, _)| is_named(name));
            let named = if table.is_settled() { Vec::new() } else { named.collect() };
            if opened.declared == self.runs || !named.is_empty() {
                needs.entry(index).or_default().extend(named);
            }
        }
        if needs.keys().any(|index| !self.opened[*index].source.table.is_settled()) {
            for (id, column) in questions().flat_map(|question| self.columns_read(question)) {
                let index = owners.get(&id).copied().filter(|index| self.opened[*index].rows.contains(&id));
                index.into_iter().for_each(|index| needs.entry(index).or_default().extend([column]));
            }
        }
        needs
    }

    /// Reads a source again if it has changed, and makes the types of some columns certain. Says whether any differs.
    fn update(&mut self, index: usize, columns: &BTreeSet<usize>) -> Result<bool, Diagnostic> {
        self.reread(index, columns).map(|reread| self.adopt(index, reread))
    }

    /// The source as it is now, and whether it has changed.
    fn reread(&self, index: usize, columns: &BTreeSet<usize>) -> Result<(io::Source, bool), Diagnostic> {
        let Opened { request, source: old, span, checked, .. } = &self.opened[index];
        let has_changed = *checked < self.runs && !old.is_current(request);
        let connections = &self.connections;
        let source = self.read(request, *span, |control| {
            let mut source = if has_changed { connections.open(request, control)? } else { old.clone() };
            let is_alike = !has_changed
                || source.table.columns().iter().map(|it| &it.0).eq(old.table.columns().iter().map(|it| &it.0));
            let relied_on = if has_changed { source.relied_on(old) } else { Vec::new() };
            let columns = columns.iter().copied().filter(|_| is_alike).merge(relied_on).dedup().collect_vec();
            source.table = source.table.settle(&columns, control)?.unwrap_or(source.table);
            Ok(source)
        })?;
        Ok((source, has_changed))
    }

    /// Says whether it has other columns than the version that it replaces.
    fn adopt(&mut self, index: usize, (source, has_changed): (io::Source, bool)) -> bool {
        let old = &self.opened[index].source;
        let is_reshaped = source.table.columns() != old.table.columns();
        let is_new = !std::sync::Arc::ptr_eq(&source.table, &old.table);

        let opened = &mut self.opened[index];
        (opened.source, opened.checked) = (source, self.runs);
        if has_changed {
            if !opened.request.is_for_database() {
                self.control.note(format!("{} has changed, and was read again", opened.request.shown()));
            }
            self.engine.forget();
            opened.has_told_rejects = false;
        }
        opened.tell_rejects(&self.lowering.pathway, &self.control);
        if is_reshaped {
            opened.rows.drain(..).chain(opened.rejects.drain(..)).for_each(|id| self.engine.remove_source(id));
        } else if is_new {
            opened.rows.iter().for_each(|id| {
                let key_entry = opened.source.key_entry(&opened.request, &self.lowering.pathway[*id].key);
                self.engine.set_source(&self.lowering.pathway, *id, opened.source.table.clone(), key_entry, opened.span)
            });
            opened.rejects.iter().for_each(|id| {
                self.engine.set_source(&self.lowering.pathway, *id, opened.source.rejects(), None, opened.span)
            });
        }
        is_reshaped
    }

    /// Reads these sources again if they have changed. One that has other columns now is left as it was, and named.
    pub(super) fn freshen(&mut self, sources: &BTreeSet<SourceId>) -> Result<Option<String>, Diagnostic> {
        let is_due = |it: &Opened| it.checked < self.runs && it.rows.iter().any(|id| sources.contains(id));
        for index in self.opened.iter().positions(is_due).collect_vec() {
            let (reread, old) = (self.reread(index, &BTreeSet::new())?, &self.opened[index]);
            if reread.0.table.columns() != old.source.table.columns() {
                return Ok(Some(old.request.shown()));
            }
            self.adopt(index, reread);
        }
        Ok(None)
    }

    /// Says which of these sources' files are no longer as they were read, since a trace names places in them.
    pub(super) fn tell_changes(&mut self, sources: &BTreeSet<SourceId>) {
        let is_file =
            |opened: &Opened| !opened.request.location.contains("://") && opened.source.table.selectable().is_none();
        for opened in self.opened.iter().filter(|it| is_file(it) && it.rows.iter().any(|id| sources.contains(id))) {
            if !opened.source.is_current(&opened.request) {
                self.control.note(format!(
                    "{} has changed; this trace is of the version that was read",
                    opened.request.shown()
                ));
            }
        }
    }

    /// Defines again what the earlier scripts defined, now that a source has other columns.
    fn replay(&mut self) {
        self.scope = self.first_scope.clone();
        let declared = self.opened.iter().map(|opened| opened.declared).collect_vec();
        let answered = self.answered.take();
        for file in self.history.clone() {
            let script = self.scripts[file].clone();
            if let Err(errors) = self.compile(&script, false) {
                let (name, cause) = (&script.name, &errors[0].title);
                self.control.note(format!("what {name} defined is left out until its sources fit it again: {cause}"));
            }
        }
        self.answered = answered;
        self.opened.iter_mut().zip(declared).for_each(|(opened, declared)| opened.declared = declared);
    }
}

impl Opened {
    fn all_columns(&self) -> BTreeSet<usize> {
        (0..self.source.table.columns().len()).collect()
    }

    fn tell_rejects(&mut self, pathway: &siql::Pathway, control: &crate::Control) {
        let ([first, others @ ..], Some(id)) = (self.source.table.rejects(), self.rows.last()) else { return };
        if !std::mem::replace(&mut self.has_told_rejects, true) {
            let name = crate::value::Quoted(&pathway[*id].name).as_variable();
            let count = if others.is_empty() { "1 row was".into() } else { format!("{} rows were", others.len() + 1) };
            control
                .note(format!("{count} set aside as `rejects {name}`, starting at {}: {}", first.place, first.reason));
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric() && character != '_')
}
