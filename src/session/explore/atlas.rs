//! Finds everything in a script that has rows, and what each of those reads.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use crate::diagnostic::Span;
use crate::lower::Meaning;
use crate::session::Session;
use crate::session::answer::Question;
use crate::session::sql::is_sql;
use crate::session::trace::Traced;
use crate::siql::{Extent, Form, StepId};
use crate::syntax::tree::{Ask, Statement};
use crate::value::{Name, Quoted};

/// Over sources of at most so many rows, a trace is quick enough to follow the pointer.
const LIGHT: usize = 200_000;

pub struct View {
    /// Its name, with a number after it if another has that too.
    pub id: String,
    pub kind: Kind,
    pub(super) variable: Name,
    /// The expression that gives it in the script.
    pub written: String,
    /// Whether that expression still gives it at the script's end.
    pub is_in_scope: bool,
    /// Whether that expression is a name, and not a query.
    pub is_named: bool,
    /// Its place among the script's questions, if one prints or traces it.
    pub printed: Option<usize>,
    /// Whether it is one value, held as a bag of one.
    pub is_single: bool,
    pub is_light: bool,
    pub step: StepId,
    pub inputs: Vec<usize>,
    /// The source or activity that it is a side of, as a scheme and rejects are; else its own place among the views.
    pub owner: usize,
    /// The file or database of a source or target, without secrets.
    pub location: Option<String>,
    /// The file and line of its definition, and the text there without secrets.
    pub place: String,
    pub definition: String,
    pub is_sql: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Source,
    Construct,
    Activity,
    Rejects,
    Target,
    View,
    Value,
    Result,
}

impl View {
    /// What a statement that is asked calls it.
    pub fn asked(&self) -> String {
        Quoted(&self.variable).in_backticks()
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Construct => "construct",
            Self::Activity => "activity",
            Self::Rejects => "rejects",
            Self::Target => "target",
            Self::View => "view",
            Self::Value => "value",
            Self::Result => "result",
        }
    }
}

/// What the scope and the statements tell of a step, which its name does not.
#[derive(Default)]
struct Facts {
    kind: Option<Kind>,
    is_in_scope: bool,
    is_query: bool,
    printed: Option<usize>,
    is_single: bool,
    written: Option<String>,
    owner: Option<StepId>,
    location: Option<String>,
}

type Known = BTreeMap<StepId, Facts>;

/// The nearest steps that pass a test, going on from a step by `next`.
pub fn nearest(
    from: StepId,
    next: impl Fn(StepId) -> Vec<StepId>,
    is_end: impl Fn(StepId) -> bool,
) -> BTreeSet<StepId> {
    let (mut waiting, mut seen, mut found) = (next(from), HashSet::new(), BTreeSet::new());
    while let Some(step) = waiting.pop() {
        if is_end(step) {
            found.insert(step);
        } else if seen.insert(step) {
            waiting.extend(next(step));
        }
    }
    found
}

impl Session {
    pub(super) fn chart(&mut self, questions: &[(Question, Span)]) -> Vec<View> {
        let mut known = Known::new();
        self.note_definitions(&mut known);
        self.note_load(&mut known);
        self.note_results(questions, &mut known);
        self.note_sources(&mut known);

        let pathway = &self.lowering.pathway;
        let places: HashMap<StepId, usize> = known.keys().copied().zip(0..).collect();
        let (mut ids, mut namesakes) = (HashMap::new(), HashMap::new());
        let is_source = |step: StepId| matches!(pathway[step].form, Form::Source(..));
        for (step, _) in known.iter().sorted_by_key(|(step, facts)| (!is_source(**step), !facts.is_in_scope)) {
            let name = self.construct(*step);
            let number = *namesakes.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            ids.insert(*step, if number == 1 { name } else { format!("{name} ({number})") });
        }
        let mut views: Vec<View> = Vec::new();
        for (step, facts) in known {
            let (id, name) = (ids.remove(&step).unwrap_or_default(), self.construct(step));
            let read = nearest(step, |step| pathway[step].form.inputs(), |step| places.contains_key(&step));
            let inputs = read.iter().map(|input| places[input]).collect_vec();
            let is_light = match pathway[step].form {
                Form::Source(id, _) => !pathway[id].in_database && self.engine.largest(&[id].into()) <= LIGHT,
                _ => inputs.iter().all(|input| views[*input].is_light),
            };
            let (is_scheme, span) = (name.starts_with("<<"), pathway.definition(facts.owner.unwrap_or(step)));
            let spelled = || if is_scheme { name.clone() } else { Quoted(&name).as_variable() };
            views.push(View {
                kind: facts.kind.unwrap_or(if is_scheme { Kind::Construct } else { Kind::View }),
                // Statements that are asked use the library, so no view may hide a part of it.
                variable: if self.scope.stdlib.contains_key(&*id) { format!("{id} (1)").into() } else { (*id).into() },
                id,
                written: facts.written.unwrap_or_else(spelled),
                is_in_scope: facts.is_in_scope
                    && (!facts.is_query || inputs.iter().all(|input| views[*input].is_in_scope)),
                is_named: !facts.is_query,
                printed: facts.printed,
                is_single: facts.is_single,
                is_light,
                step,
                inputs,
                owner: facts.owner.and_then(|owner| places.get(&owner).copied()).unwrap_or(views.len()),
                location: facts.location,
                place: format!("{}:{}", self.script(span).name, self.line(span)),
                definition: self.quoted(span),
                is_sql: self.script(span).path.as_deref().is_some_and(is_sql),
            });
        }
        views
    }

    fn quoted(&self, span: Span) -> String {
        self.secrets.masked_code(&self.script(span).text[span.start..span.end]).into()
    }

    /// Views, constructs, relations' records, and the single values that rest on any of those.
    fn note_definitions(&mut self, known: &mut Known) {
        let (views, added) = self.views();
        let deleted: HashSet<_> = self.scope.schema.promises.iter().map(|promise| promise.deleted).collect();
        for step in views.into_iter().chain(added) {
            let pathway = &self.lowering.pathway;
            // Every source has a scheme for each column. Only those that something reads are worth showing.
            let (step, is_in_scope) = match pathway[step].form {
                Form::Source(id, _) => (pathway.source_step(id, Extent::Rows), false),
                _ => (step, !deleted.contains(&step)),
            };
            known.entry(step).or_default().is_in_scope |= is_in_scope;
        }
        let named = self.scope.definitions.iter().chain(&self.scope.schema.records);
        for (global, name) in named.filter_map(|(name, entry)| Some((entry.meaning?, name.clone()))).sorted() {
            let meaning = self.lowering.meaning(global);
            let span = match &meaning {
                Meaning::Bag(_) => None,
                Meaning::Data(value) => value.span().or_else(|| Some(self.lowering.queries.subquery(value)?.1)),
                _ => continue,
            };
            let Ok(step) = self.lowering.step(&meaning, span.unwrap_or_default()) else { continue };
            let pathway = &mut self.lowering.pathway;
            if pathway.below(&[step], |step| pathway.name(step).is_some()).iter().any(|it| pathway.name(*it).is_some())
            {
                let (is_single, facts) = (!meaning.is_bag(), known.entry(step).or_default());
                (facts.kind, facts.is_single, facts.is_in_scope) = (is_single.then_some(Kind::Value), is_single, true);
                pathway.name_step(step, name);
            }
        }
    }

    /// Activities with their rejects, and targets.
    fn note_load(&mut self, known: &mut Known) {
        for index in 0..self.scope.activities.len() {
            // This makes the steps of its reasons. Where that is past a limit, it goes without.
            let _ = self.rejected_entry(index, Ask::Reasons);
        }
        for activity in self.activities() {
            let facts = known.entry(activity.output).or_default();
            facts.kind = Some(Kind::Activity);
            let is_in_scope = facts.is_in_scope;
            for (ask, step) in [(Ask::Rejects, activity.rejects), (Ask::Reasons, activity.reasons)] {
                let written = Some(format!("({} {})", ask.word(), Quoted(&activity.name).as_variable()));
                let (kind, owner) = (Some(Kind::Rejects), Some(activity.output));
                known.extend(step.map(|step| (step, Facts { kind, is_in_scope, written, owner, ..Facts::default() })));
            }
        }
        for target in &self.scope.targets {
            let facts = known.entry(target.rows).or_default();
            (facts.kind, facts.location) = (Some(Kind::Target), Some(target.location.to_string()));
        }
        for published in self.published() {
            self.lowering.pathway.name_step(published.rows, published.name);
            known.entry(published.rows).or_insert(Facts { kind: Some(Kind::Target), ..Facts::default() });
        }
    }

    /// What the script prints or exports without naming it. The views behind a trace are wanted too.
    fn note_results(&mut self, questions: &[(Question, Span)], known: &mut Known) {
        let mut results = 0;
        for (place, (question, span)) in questions.iter().enumerate() {
            let (step, name, kind) = match (question, &question.steps()[..]) {
                (Question::Bag(_) | Question::Held { .. } | Question::Single(_), &[step]) => {
                    (step, format!("result {}", results + 1).into(), Kind::Result)
                }
                (Question::Trace(Traced { picked, .. }) | Question::Missing(picked, _), _) => {
                    (picked.from, format!("result {}", results + 1).into(), Kind::Result)
                }
                (Question::Export(export), &[rows]) => {
                    let target = self.exported(export, rows, *span);
                    (target.rows, target.name, Kind::Target)
                }
                _ => continue,
            };
            let (written, pathway) = (self.query_at(*span), &mut self.lowering.pathway);
            let is_new = pathway.name(step).is_none();
            let facts = known.entry(step).or_default();
            if is_new {
                pathway.name_step(step, name);
                pathway.set_definition(step, *span);
                results += usize::from(kind == Kind::Result);
                let is_single = matches!(question, Question::Single(_));
                *facts = Facts {
                    kind: Some(kind),
                    is_in_scope: true,
                    is_query: true,
                    is_single,
                    written,
                    ..Facts::default()
                };
            }
            facts.printed.get_or_insert(place);
        }
    }

    /// The query of a statement, in brackets.
    fn query_at(&self, statement: Span) -> Option<String> {
        let parsed = crate::syntax::parse(statement.file, &self.script(statement).text[statement.start..statement.end]);
        let located = parsed.statements.first()?;
        let Span { start, end, .. } = located.spans.at(match &*located.statement {
            Statement::Show(query) => query.spot,
            Statement::Trace(trace) => trace.query.spot,
            Statement::Export(export) => export.query.spot,
            _ => return None,
        });
        Some(format!(
            "({})",
            self.quoted(Span { start: statement.start + start, end: statement.start + end, ..statement })
        ))
    }

    /// Takes in the named steps that the known ones rest on, and tells of the sources among them.
    fn note_sources(&mut self, known: &mut Known) {
        let rejecting = self.opened.iter().filter(|opened| !opened.source.table.rejects().is_empty());
        for id in rejecting.filter_map(|opened| opened.rows.last().copied()).collect_vec() {
            let rejects = self.rejects_of(id, Span::default()).and_then(|entry| entry.meaning);
            let step = rejects.and_then(|it| self.lowering.step(&self.lowering.meaning(it), Span::default()).ok());
            known.extend(step.map(|step| (step, Facts::default())));
        }
        let pathway = &self.lowering.pathway;
        for step in pathway.below(&known.keys().copied().collect_vec(), |_| false) {
            let Some(name) = pathway.name(step) else { continue };
            let facts = known.entry(step).or_default();
            let Form::Source(id, extent) = pathway[step].form else { continue };
            let records = pathway.source_step(pathway[id].rejected_by.unwrap_or(id), Extent::Rows);
            facts.owner = Some(records);
            if let Some(source) = pathway[id].rejected_by {
                let written = Some(format!("(rejects {})", Quoted(&pathway[source].name).as_variable()));
                (facts.kind, facts.written, facts.is_in_scope) = (Some(Kind::Rejects), written, true);
            } else if extent != Extent::Rows {
                facts.is_in_scope = self.scope.schema.get(name).is_some_and(|it| it.step() == Some(step));
            }
            let (facts, opened) =
                (known.entry(records).or_default(), self.opened.iter().find(|it| it.rows.contains(&id)));
            facts.kind = Some(Kind::Source);
            facts.location = opened.map(|opened| opened.request.shown()).or(facts.location.take());
        }
    }
}
