//! Statements in, results out: the library's front door.

mod activity;
mod ahead;
mod answer;
pub(crate) mod assist;
#[cfg(feature = "cluster")]
mod cluster;
mod compile;
pub(crate) mod explore;
mod export;
mod folder;
mod graph;
mod guard;
mod instalment;
mod load;
mod opened;
mod options;
mod order;
mod outcome;
mod outside;
mod pathway;
mod pools;
mod recall;
mod render;
mod routing;
mod schema;
mod scope;
mod script;
mod source;
mod sql;
mod step;
mod target;
mod trace;
mod verify;
mod xml;

use std::collections::{HashMap, HashSet};
use std::num::NonZero;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crate::check::Database;
use crate::control::Control;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::engine::Engine;
use crate::io::Connections;
use crate::io::secret::Secrets;
use crate::lower::Lowering;
use crate::siql::{Form, SourceId, StepId};
use crate::text::{line_at, panic_message};
use crate::value::Name;
pub use options::{Options, Writes};
pub use outcome::{
    Answer, Counted, Failure, Messages, Missing, Outcome, Pool, Reason, Report, Route, Trace, Written, WrittenTable,
};
pub use recall::{Recall, Saved};
use scope::Scope;
pub use script::Script;

pub(crate) const LIBRARY: [(&str, &str); 5] = [
    ("prelude.iql", include_str!("../../stdlib/prelude.iql")),
    ("models.path", include_str!("../../stdlib/models.path")),
    ("restructure.path", include_str!("../../stdlib/restructure.path")),
    ("etl.iql", include_str!("../../stdlib/etl.iql")),
    ("routes.iql", include_str!("../../stdlib/routes.iql")),
];

/// Runs scripts one after another. Each sees what the earlier ones defined.
pub struct Session {
    limit: Option<usize>,
    uses_index: bool,
    /// Whether the running script has made a trace.
    has_traced: bool,
    control: Control,
    /// Limits the threads that read files, if the options do.
    readers: Option<rayon::ThreadPool>,
    db: Database,
    /// Every script read so far, by its `FileId`.
    scripts: Vec<Script>,
    /// The stylesheets and documents that errors point into. Their numbers count down from the last.
    cited: Vec<Script>,
    /// The scripts that have been run, by their place among those.
    history: Vec<usize>,
    /// The statements that a [`Recall`] has added to define `it`, each by its script and its first byte.
    recalled: Vec<(Script, usize)>,
    /// How many scripts have been run or checked.
    runs: usize,
    /// How many of the current script's questions its earlier instalments have answered.
    answered: Option<usize>,
    /// The scope before any script.
    first_scope: Scope,
    scope: Scope,
    opened: Vec<opened::Opened>,
    connections: Connections,
    secrets: Secrets,
    lowering: Lowering,
    guards: HashMap<StepId, guard::Guard>,
    /// For each source's bag in a trace that is a value: the source, and the set of the rows' positions.
    pooled: HashMap<StepId, (SourceId, StepId)>,
    parameters: Vec<(String, String)>,
    declared_parameters: Vec<Name>,
    engine: Engine,
    select: Vec<String>,
    writes: Writes,
    counts_all: bool,
    /// Whether the script at hand is run, and not just checked.
    is_running: bool,
    /// Every target declared so far, by the step of its rows.
    targets: HashMap<StepId, target::Declared>,
    /// The name of the running script's first target, if it has any.
    first_target: Option<Span>,
    /// The steps of the running script's load, once they have been computed ahead.
    loaded: HashSet<StepId>,
    report: Option<Report>,
    exchange: routing::Exchange,
    tables_store: Option<PathBuf>,
    /// What the last script that was checked and not run was found to define.
    facts: Arc<assist::Facts>,
    /// What it may read, if it checks a script for an editor.
    editing: Option<assist::Editing>,
    /// What `import` reads in place of some files.
    buffers: assist::Buffers,
}

impl Session {
    /// It fails only if the system refuses to start threads.
    pub fn new(options: Options) -> std::io::Result<Self> {
        Self::under(Control::default(), options)
    }

    fn under(control: Control, options: Options) -> std::io::Result<Self> {
        let threads = options.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
        let readers = options.threads.map(|_| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
        let mut lowering = Lowering::default();
        let scope = Scope::new(&mut lowering);
        let mut session = Self {
            limit: options.limit,
            has_traced: false,
            uses_index: options.index && options.optimize,
            engine: Engine::new(threads, options.memory, options.optimize, control.clone()),
            readers: readers.transpose().map_err(std::io::Error::other)?,
            control,
            db: Database::default(),
            scripts: Vec::new(),
            cited: Vec::new(),
            history: Vec::new(),
            recalled: Vec::new(),
            runs: 0,
            answered: None,
            first_scope: scope.clone(),
            scope,
            opened: Vec::new(),
            connections: Connections::default(),
            secrets: Secrets::default(),
            lowering,
            guards: HashMap::new(),
            pooled: HashMap::new(),
            parameters: options.parameters,
            declared_parameters: Vec::new(),
            select: options.select,
            writes: options.writes,
            counts_all: options.counts_all,
            is_running: false,
            targets: HashMap::new(),
            first_target: None,
            loaded: HashSet::new(),
            report: None,
            tables_store: options.tables_store,
            exchange: routing::Exchange::new(options.store, options.step_timeout),
            facts: Arc::default(),
            editing: None,
            buffers: assist::Buffers::default(),
        };
        for (name, text) in LIBRARY {
            session.compile(&Script::new(name, text), true).expect("the standard library has no errors");
        }
        session.scope.seal();
        session.first_scope = session.scope.clone();
        Ok(session)
    }

    /// The handle with which another thread watches and cancels this session's work.
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    pub fn set_limit(&mut self, limit: Option<usize>) {
        self.limit = limit;
    }

    /// The names and schemes in scope.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.scope.names()
    }

    /// Every error that can be found without running a query or, if there is none, every warning. It reads the sources'
    /// schemas, and defines nothing.
    pub fn check(&mut self, script: &Script) -> Vec<Diagnostic> {
        self.study(script, |session, load, _| Ok([session.uncapturable(), load.warnings()].concat()))
            .unwrap_or_else(|errors| errors)
    }

    /// Checks the whole script and, if it has no errors, runs it until a statement fails or `emit` breaks.
    /// A script that does not check defines nothing. It reads one snapshot of each database. Its targets are written
    /// after its last statement, or not at all.
    pub fn run(
        &mut self,
        script: &Script,
        emit: impl FnMut(Outcome) -> ControlFlow<()>,
    ) -> Result<(), Vec<Diagnostic>> {
        (self.is_running, self.connections.may_recover, self.report) = (true, self.writes != Writes::Nothing, None);
        let outcome = self.run_statements(script, emit);
        (self.is_running, self.connections.may_recover) = (false, false);
        self.loaded.clear();
        self.connections.close();
        outcome
    }

    /// What the last run's activities and targets did, if it had any and came to its end.
    pub fn report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    fn run_statements(
        &mut self,
        script: &Script,
        mut emit: impl FnMut(Outcome) -> ControlFlow<()>,
    ) -> Result<(), Vec<Diagnostic>> {
        let mut started = Instant::now();
        self.begin();
        let mut questions = self.instalment(script)?;
        self.has_traced = false;
        // Only a script that is compiled whole has all of its routes.
        let mut is_behind = self.answered.is_some();
        if !is_behind {
            self.catch_up()?;
        }
        while let Some((question, span)) = questions.next() {
            if let answer::Question::Pause = question {
                questions = self.instalment(script)?;
                continue;
            }
            is_behind |= matches!(question, answer::Question::Exchange(_) | answer::Question::Load(_));
            self.control.begin(format!("running line {}", self.line(span)));
            #[cfg(feature = "cluster")]
            self.share_sources();
            let answer = self.guarded(span, |session| session.answer(&question, questions.as_slice(), span));
            let pathway = &self.lowering.pathway;
            self.engine.release(|step| match &pathway[step].form {
                _ if self.loaded.contains(&step) => true,
                Form::Constant(rows) => rows.len() > 100,
                form => pathway.name(step).is_some() || matches!(form, Form::Take { .. }),
            });
            let answer::Answered { answer, partial, errors } = answer.map_err(|error| vec![error])?;
            if let Some(answer) = answer {
                if emit(Outcome { answer, partial, elapsed: started.elapsed() }).is_break() {
                    return self.first_target.map_or(Ok(()), |target| Err(vec![load::abandoned(target)]));
                }
                self.guarded(span, |session| session.acknowledge(span)).map_err(|error| vec![error])?;
                started = Instant::now();
            }
            if !errors.is_empty() {
                return Err(errors);
            }
        }
        if is_behind {
            self.catch_up()?;
        }
        self.expect_whole_views().map_err(|error| vec![error])
    }

    /// Runs the script and collects its outcomes.
    pub fn evaluate(&mut self, script: &Script) -> Result<Vec<Outcome>, Vec<Diagnostic>> {
        let mut outcomes = Vec::new();
        self.run(script, |outcome| {
            outcomes.push(outcome);
            ControlFlow::Continue(())
        })?;
        Ok(outcomes)
    }

    /// Turns a panic into an error, so that a fault in iql costs one statement and not the session.
    fn guarded<T>(&mut self, statement: Span, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let done = catch_unwind(AssertUnwindSafe(|| crate::stack::grow(|| work(self))));
        self.engine.xml.finish();
        self.adopt_cited();
        done.unwrap_or_else(|panic| Err(Diagnostic::internal(panic_message(&*panic), statement)))
    }

    /// Does work that may spread over threads, on no more of them than the options allow.
    fn on_threads<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.readers {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    fn script(&self, span: Span) -> &Script {
        self.scripts.get(span.file.0 as usize).unwrap_or_else(|| &self.cited[(u32::MAX - span.file.0) as usize])
    }

    /// The line on which a span starts, from 1.
    fn line(&self, span: Span) -> u64 {
        line_at(&self.script(span).text, span.start) as u64
    }
}
