//! Gives the architecture graph of a script, and the warnings that it implies.

use std::collections::HashMap;

use itertools::Itertools;

use super::answer::Question;
use super::{Script, Session};
use crate::diagnostic::{Diagnostic, FileId, Result, Span};
use crate::graph::{Architecture, Load};
use crate::io::{Dataset, Request};
use crate::siql::{Extent, Form, StepId, Target};
use crate::value::{Name, Value};

impl Session {
    /// The graph of a script, and of the definitions in scope. Like [`Self::check`], it reads the sources' schemas,
    /// runs no query, and neither writes nor defines anything.
    pub fn graph(&mut self, script: &Script) -> Result<Architecture, Vec<Diagnostic>> {
        self.study(script, |session, load, is_whole| {
            if !is_whole {
                let note = "the graph lacks what rests on a source that an `export` of this script has yet to write";
                session.control.note(note.into());
            }
            load.architecture(session.datasets(load), &session.secrets, &session.control)
        })
    }

    /// Compiles a script, looks at its load, and forgets it. `look` is told whether all of it could be compiled.
    pub(super) fn study<T>(
        &mut self,
        script: &Script,
        look: impl FnOnce(&Self, &Load, bool) -> Result<T>,
    ) -> Result<T, Vec<Diagnostic>> {
        self.begin();
        let prepared = self.prepare(script);
        self.connections.close();
        let prepared = prepared?;
        let start = Span { file: FileId(prepared.file as u32), start: 0, end: 0 };
        let seen = self.guarded(start, |session| {
            let (views, mut results) = session.views();
            let (mut targets, mut is_whole) = ([session.scope.targets.clone(), session.published()].concat(), true);
            for (question, span) in &prepared.questions {
                match (question, &question.steps()[..]) {
                    (Question::Export(export), &[rows]) => targets.push(session.exported(export, rows, *span)),
                    (Question::Pause, _) => is_whole = false,
                    (Question::Trace(_) | Question::Missing(..) | Question::Verify(_), _) => {}
                    (_, steps) => results.extend(steps),
                }
            }
            let activities = session.activities().cloned().collect_vec();
            look(session, &Load::new(&session.lowering.pathway, &activities, &targets, &views, results), is_whole)
        });
        self.scope = prepared.before;
        seen.map_err(|error| vec![error])
    }

    /// The steps of all views and constructs, and of those that pathways have added and kept.
    pub(super) fn views(&mut self) -> (Vec<StepId>, Vec<StepId>) {
        let (schema, lowering) = (&self.scope.schema, &mut self.lowering);
        let defined = self.scope.definitions.values().filter_map(|entry| entry.meaning);
        let mut views = defined.filter_map(|global| lowering.lowered_step(&lowering.meaning(global))).collect_vec();
        views.extend(schema.promises.iter().map(|promise| promise.deleted));
        let (pathway, mut added) = (&mut lowering.pathway, Vec::new());
        for construct in schema.all(|_| true) {
            let Some(mut step) = construct.step() else { continue };
            // A rename takes no step, but is an activity like any other.
            if pathway.name(step) != Some(&construct.name()) {
                step = pathway.add(Form::Map(step, pathway.row(step)), construct.added);
                pathway.name_step(step, construct.name());
            }
            if let Form::Source(..) = pathway[step].form { &mut views } else { &mut added }.push(step);
        }
        (views, added)
    }

    /// An export of one bag is a target, named after its file.
    pub(super) fn exported(&mut self, export: &super::export::Export, rows: StepId, span: Span) -> Target {
        let path = export.path.strip_prefix(&self.script(span).folder).unwrap_or(&export.path);
        let (name, pathway) = (Name::from(path.to_string_lossy()), &mut self.lowering.pathway);
        let rows = pathway.add(Form::Map(rows, pathway.row(rows)), span);
        Target { location: name.clone(), name, rows, table: None, unpopulated: Vec::new(), span }
    }

    fn datasets(&self, load: &Load) -> HashMap<StepId, Dataset> {
        let sources = self.opened.iter().flat_map(|opened| {
            let named = |id| {
                Some((load.pathway.source_step(id, Extent::Rows), opened.request.dataset(&load.pathway[id].name)?))
            };
            opened.rows.iter().copied().filter_map(named)
        });
        let targets = load.targets().filter(|target| !target.location.is_empty()).filter_map(|target| {
            let options = target.table.iter().map(|table| ("table".into(), Value::Text(table.clone()))).collect();
            let (folder, location) = (self.script(target.span).folder.clone(), target.location.clone());
            let request = Request { folder, location, declared: Vec::new(), key: Vec::new(), options };
            Some((target.rows, request.dataset(&target.name)?))
        });
        let live = self.live_datasets().map(|(id, dataset)| (load.pathway.source_step(id, Extent::Rows), dataset));
        sources.chain(live).chain(targets).collect()
    }
}
