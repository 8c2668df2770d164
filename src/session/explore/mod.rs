//! A script that is held open, so that any of its views can be paged through and traced. None of its statements runs.

mod atlas;
mod files;
mod page;
mod trail;

use std::collections::BTreeMap;

use super::answer::Question;
use super::opened::Prepared;

use super::{Answer, Missing, Options, Script, Session, Writes};
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic, FileId, Result, Span};
use crate::siql::{Form, Pathway, StepId};
pub use atlas::{Kind, View};
pub use files::Text;
pub use page::{Order, Page, Window};
pub use trail::Stop;

/// What diagnostics call a statement that is asked.
const ASKED: &str = "explorer";
/// Statements leave their steps behind. Past so many, it is time for a new session.
const MOST_STEPS: usize = 100_000;

pub struct Exploration {
    /// Each comes after those that it reads.
    pub views: Vec<View>,
    /// What loading the script gave cause to say.
    pub notes: Vec<String>,
    session: Session,
    watched: files::Watched,
    /// The first step that is not the script's.
    first_asked: StepId,
    /// The last statement of each purpose.
    latest: [Option<Asked>; 2],
}

/// A listing and a trace are on show together, so the engine keeps the rows of both.
#[derive(Clone, Copy)]
enum Purpose {
    Listing,
    Tracing,
}

struct Asked {
    text: String,
    question: Question,
    span: Span,

    /// A trace only counts the rows that it reaches in a view. These are the steps of those rows.
    reached: Option<BTreeMap<StepId, StepId>>,
    kept: Vec<StepId>,
}

/// Errors, as a person reads them.
#[derive(Clone, Debug)]
pub struct Problem {
    pub code: Code,
    pub text: String,
}

impl Problem {
    pub fn new(text: impl Into<String>) -> Self {
        Self { code: Code::Data, text: text.into() }
    }
}

impl Exploration {
    pub fn new(script: &Script, options: Options) -> Result<Self, Problem> {
        let session = Session::new(Options { writes: Writes::Nothing, ..options });
        let mut session = session.map_err(|error| Problem::new(format!("cannot start threads: {error}")))?;
        let charted = session.hold(script).and_then(|prepared| {
            let start = Span { file: FileId(prepared.file as u32), start: 0, end: 0 };
            session.guarded(start, |session| Ok(session.chart(&prepared.questions))).map_err(|error| vec![error])
        });
        session.connections.close();
        let views = charted.map_err(|errors| session.problem(&errors))?;
        let definitions = views.iter().map(|view| (view.variable.clone(), session.rows_entry(view.step))).collect();
        let own = std::mem::replace(&mut session.scope, session.first_scope.clone());
        (session.scope.definitions, session.scope.allowed, session.scope.routes) =
            (definitions, own.allowed, own.routes);
        let (notes, watched) = (session.control.take_notes(), files::Watched::of(&session));
        let first_asked = session.lowering.pathway.next();
        Ok(Self { views, notes, session, watched, first_asked, latest: [None, None] })
    }

    pub fn control(&self) -> Control {
        self.session.control()
    }

    pub fn pathway(&self) -> &Pathway {
        &self.session.lowering.pathway
    }

    /// Whether a view's rows are a source's own, which have places.
    pub fn is_source(&self, view: &View) -> bool {
        matches!(self.pathway()[view.step].form, Form::Source(..))
    }

    /// Whether the script, or anything that it reads from this machine, is no longer as it was.
    pub fn is_stale(&self) -> bool {
        // A source whose columns have changed takes the views' names with it.
        let is_reshaped = self.session.scope.definitions.len() < self.views.len();
        is_reshaped || self.session.is_stale() || self.watched.has_changed()
    }

    pub fn is_worn(&self) -> bool {
        self.pathway().since(self.first_asked).nth(MOST_STEPS).is_some()
    }

    /// Answers a `trace missing`.
    pub fn missing(&mut self, statement: &str) -> Result<Missing, Problem> {
        self.ask(statement, Purpose::Tracing, |session, Asked { question, span, .. }| {
            match session.answer(question, &[], *span)?.answer {
                Some(Answer::Missing(missing)) => Ok(missing),
                _ => Err(Diagnostic::internal("this is no `trace missing`", *span)),
            }
        })
    }

    /// Compiles one statement over the views' variables, and works on it. One that is asked again has its earlier steps.
    fn ask<T>(
        &mut self,
        text: &str,
        purpose: Purpose,
        work: impl FnOnce(&mut Session, &mut Asked) -> Result<T>,
    ) -> Result<T, Problem> {
        let (session, latest) = (&mut self.session, &mut self.latest[purpose as usize]);
        session.begin();
        let done = session.prepare(&Script::new(ASKED, text)).and_then(|mut prepared| {
            let (question, span) = prepared.questions.remove(0);

            let asked = latest.take().filter(|asked| asked.text == text);
            let asked = latest.insert(asked.unwrap_or(Asked {
                text: text.into(),
                question,
                span,
                reached: None,
                kept: Vec::new(),
            }));
            asked.kept.clear();
            session.control.begin("computing".into());
            session
                .guarded(span, |session| session.make_ready(asked).and_then(|()| work(session, asked)))
                .map_err(|it| vec![it])
        });
        session.connections.close();
        let (pathway, latest) = (&session.lowering.pathway, &self.latest);
        let is_scripts_take = |step: StepId| step < self.first_asked && matches!(pathway[step].form, Form::Take { .. });
        let is_on_show = |step| latest.iter().flatten().any(|asked| asked.kept.contains(&step));
        session.engine.release(|step| is_scripts_take(step) || is_on_show(step));
        done.map_err(|errors| session.problem(&errors))
    }
}

impl Session {
    /// Compiles a script, and leaves its definitions in scope.
    fn hold(&mut self, script: &Script) -> Result<Prepared, Vec<Diagnostic>> {
        self.begin();
        // A source that reads an export has the file as an earlier run left it. If there is none, it is left out.
        self.answered = None;
        let prepared = self.prepare(script).or_else(|errors| {
            self.answered = Some(0);
            if errors.iter().any(|error| error.code == Code::Source) { self.prepare(script) } else { Err(errors) }
        })?;
        if prepared.questions.iter().any(|(question, _)| matches!(question, Question::Pause)) {
            self.control.note(
                "what rests on a file that an `export` has yet to write is left out; run the script first".into(),
            );
        }
        if !self.settle_sources() {
            return Ok(prepared);
        }
        self.scope = prepared.before;
        self.prepare(script)
    }

    /// Any column may be shown, so no type may stay a guess. Says whether there was one. A fault waits for its reader.
    fn settle_sources(&mut self) -> bool {
        let mut has_settled = false;
        for index in 0..self.opened.len() {
            let (table, control) = (&self.opened[index].source.table, &self.control);
            let all = Vec::from_iter(0..table.columns().len());
            if let Ok(Some(settled)) = self.on_threads(|| table.settle(&all, control)) {
                let opened = &mut self.opened[index];
                (opened.source.table, has_settled) = (settled, true);
                opened.rows.drain(..).for_each(|id| self.engine.remove_source(id));
            }
        }
        has_settled
    }

    /// What comes before any answer.
    fn make_ready(&mut self, Asked { question, span, .. }: &Asked) -> Result<()> {
        let pathway = &self.lowering.pathway;
        let below = pathway.below(&question.steps(), |_| false);
        let live = pathway.sources_among(&below).into_iter().filter(|id| self.exchange.live.sources.contains_key(id));
        for name in live.map(|id| &pathway[id].name) {
            self.control.note(format!("`{name}` gets its rows from a system, so it has none here"));
        }
        if let Some(note) = self.partial_note("this", &question.steps()) {
            self.control.note(note);
        }
        self.follow_live(&below, &[], *span)?;
        self.test_guards(&below, *span)
    }

    fn problem(&self, errors: &[Diagnostic]) -> Problem {
        let text = errors.iter().map(|error| self.render(error, false)).collect();
        Problem { code: errors.first().map_or(Code::Internal, |error| error.code), text }
    }
}
