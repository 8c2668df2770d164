//! Checks and lowers a script's statements in order. It goes on after an error, to report them all.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use super::answer::Question;
use super::pathway::{Declared, Locals, Taken};
use super::scope::Entry;
use super::{Script, Session};
use crate::check::{self, Definition, File, Typed};
use crate::diagnostic::{Code, Diagnostic, FileId, MAX_ERRORS, Span};
use crate::lower::{Context, Meaning};
use crate::syntax::Parsed;
use crate::syntax::route::Routing;
use crate::syntax::tree::{self, Located, Statement};
use crate::value::Name;

/// Why a statement failed. There are none if an earlier error explains it.
#[derive(Default)]
pub struct Errors(pub Vec<Diagnostic>);

pub type Checked<T> = Result<T, Errors>;

impl From<Diagnostic> for Errors {
    fn from(error: Diagnostic) -> Self {
        Self(vec![error])
    }
}

/// One script's compilation, with its imports and the pathways that it applies.
#[derive(Default)]
pub struct Pass {
    pub errors: Vec<Diagnostic>,
    pub questions: Vec<(Question, Span)>,
    pub in_library: bool,
    /// The files being imported, outermost first, and all that have been.
    pub importing: Vec<PathBuf>,
    pub imported: Vec<PathBuf>,
    /// How many `apply`s are under way, and the steps that they have taken.
    pub applying: usize,
    pub taken: Vec<Taken>,
    /// The statements that the outermost of them has carried out.
    pub work: usize,
    pub routing: super::routing::Progress,
    /// The script's own targets. Those that it imports are only read.
    pub targets: Vec<super::target::Declared>,
    /// The name of the first, even if it waits for an export.
    pub first_target: Option<Span>,
}

impl Pass {
    pub fn is_in_import(&self) -> bool {
        self.imported.iter().any(|file| self.importing.contains(file))
    }
}

/// The errors in the script's order, one for each place, and no more than can be read.
fn reported(errors: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut errors = errors.into_iter().sorted_by_key(Diagnostic::place).dedup_by(|a, b| a.place() == b.place());
    let mut reported = errors.by_ref().take(MAX_ERRORS).collect_vec();
    reported.extend(errors.next().map(|next| {
        let title = format!("there are more than {MAX_ERRORS} errors");
        Diagnostic::new(Code::Limit, title, next.place(), "the next is here").hint("mend those above to see the rest")
    }));
    reported
}

impl Session {
    pub(super) fn compile(
        &mut self,
        script: &Script,
        in_library: bool,
    ) -> Result<Vec<(Question, Span)>, Vec<Diagnostic>> {
        let (before, mut pass) = (self.scope.clone(), Pass { in_library, ..Pass::default() });
        pass.importing.extend(script.path.as_ref().and_then(|path| path.canonicalize().ok()));
        self.facts = Arc::default();
        let start = self.compile_file(script, &mut pass);
        if pass.errors.is_empty() && !in_library {
            pass.errors.extend(self.unused_parameter(start));
            pass.errors.extend(self.check_routes(&pass.routing));
            match self.guarded(start, |session| session.plan_load(&pass, start)) {
                Ok(load) => pass.questions.extend(load),
                Err(error) => pass.errors.push(error),
            }
        }
        if pass.errors.is_empty() {
            return Ok(pass.questions);
        }
        self.scope = before;
        Err(reported(pass.errors))
    }

    /// From now on, errors can point into the script.
    pub(super) fn number(&mut self, script: &Script) -> FileId {
        self.scripts.push(script.clone());
        self.engine.xml.add_script(&script.folder, &script.text);
        FileId(self.scripts.len() as u32 - 1)
    }

    /// Gives the script a number, and parses it. Also gives the place where it starts.
    pub(super) fn parse(&mut self, script: &Script) -> (Arc<Parsed>, Span) {
        let file = self.number(script);
        (
            crate::stack::grow(|| check::parse(&self.db, File::new(&self.db, file, script.text.clone()))),
            Span { file, start: 0, end: 0 },
        )
    }

    pub(super) fn compile_file(&mut self, script: &Script, pass: &mut Pass) -> Span {
        let (parsed, start) = self.parse(script);
        pass.errors.extend_from_slice(&parsed.diagnostics);
        let faults: BTreeSet<usize> = parsed.diagnostics.iter().map(|error| error.place().start).collect();
        // Past the last syntax error that the parser keeps, it is unknown which statements are whole.
        let is_cut_short = parsed.diagnostics.len() > MAX_ERRORS;
        let mut places = HashSet::new();
        for (index, located) in parsed.statements.iter().enumerate() {
            let span = located.span;
            if places.len() > MAX_ERRORS || faults.last().is_some_and(|last| is_cut_short && *last < span.end) {
                break;
            }
            let is_whole = faults.range(span.start..=span.end).next().is_none();
            pass.work = 0;
            let done = self.guarded(span, |session| Ok(session.carry_out(located, &Locals::default(), is_whole, pass)));
            if self.control.is_cancelled() {
                pass.errors = vec![Diagnostic::cancelled(span)];
                break;
            }
            let done = done.unwrap_or_else(|error| Err(error.into()));
            self.learn(located, done.is_ok(), pass);
            let errors = done.err().unwrap_or_default().0;
            let errors = errors.into_iter().filter(|error| places.insert(error.place()));
            pass.errors.extend(errors.map(|error| self.about_order(error, &parsed.statements[index..])));
        }
        start
    }

    /// `read` has what the statement's outer names stand for.
    pub(super) fn types(&self, located: &Located, read: &[(Name, Entry)]) -> Arc<Typed> {
        let environment =
            read.iter().unique_by(|(name, _)| name).map(|(name, entry)| (name.clone(), entry.signature.clone()));
        check::types(&self.db, Definition::new(&self.db, located.statement.clone()), environment.collect())
    }

    /// Checks a statement's names and types. There is a context only if it can be lowered.
    pub(super) fn check_statement(
        &mut self,
        located: &Located,
        locals: &Locals,
        in_library: bool,
    ) -> (Arc<Typed>, Checked<Arc<Context>>) {
        let (names, spans) =
            (check::names(&self.db, Definition::new(&self.db, located.statement.clone())), &located.spans);
        let (mut read, mut errors, mut is_known) = (Vec::new(), Vec::new(), true);
        for reference in &names.references {
            match self.look_up(reference, locals, spans.at(reference.spot)) {
                Ok(entry) => read.push((reference.name.clone(), entry)),
                Err(unknown) => {
                    errors.extend(unknown.0);
                    is_known = false;
                }
            }
            if errors.len() > MAX_ERRORS {
                break;
            }
        }
        for (text, around) in &names.sql {
            // What encloses it is evaluated to find the types of the local names, so that has to be right.
            let is_right = is_known && names.complaints.is_empty();
            match self.embed_sql(text, around, located, is_right.then_some(&read), locals) {
                Ok(entry) => read.push((text.sql_key(), entry)),
                Err(wrong) => {
                    errors.extend(wrong.0);
                    is_known = false;
                }
            }
        }
        let typed = self.types(located, &read);
        errors.extend(
            names.complaints.iter().chain(&typed.complaints).map(|complaint| complaint.relocate(|spot| spans.at(spot))),
        );
        let globals: Option<_> = read.into_iter().map(|(name, entry)| Some((name, entry.meaning?))).collect();
        let context = globals
            .filter(|_| is_known && errors.is_empty())
            .map(|globals| Arc::new(Context { spans: spans.clone(), globals, in_library }));
        (typed, context.ok_or(Errors(errors)))
    }

    /// A statement that is not `whole` has a syntax error, and is only checked.
    pub(super) fn carry_out(
        &mut self,
        located: &Located,
        locals: &Locals,
        is_whole: bool,
        pass: &mut Pass,
    ) -> Checked<()> {
        if let (Statement::Target(target), None) = (&*located.statement, pass.first_target) {
            pass.first_target = (!pass.is_in_import()).then(|| located.spans.at(target.name.spot));
        }
        let (is_confined, first) = (self.is_asked(located.span), self.lowering.pathway.next());
        if is_confined {
            Self::expect_reading(&located.statement, located.span)?;
        }
        let (typed, context) = self.check_statement(located, locals, pass.in_library);
        let context = context.and_then(|context| if is_whole { Ok(context) } else { Err(Errors::default()) });
        self.engine.xml.allow(&self.scope.allowed);
        let context = context.and_then(|context| self.expect_within_reach(located, &context).map(|()| context));
        let mut question = match self.live_source(located).filter(|_| is_whole) {
            Some((source, address)) => self.declare_live(source, &address, located).map(|()| None),
            None => context.and_then(|context| self.lower(located, &located.statement, &typed, &context, locals, pass)),
        };
        if is_confined {
            question = self.expect_confined(first, located.span).map_err(Errors::from).and(question);
        }
        let checked = self.check_xml(pass);
        let question = question.and_then(|question| checked.map(|()| question));
        if question.is_err() {
            self.give_up_on(&located.statement, &typed, locals, located.span);
        }
        // An imported script's results are not the importer's, but its demands and its views are.
        let is_asked = |question: &Question| match question {
            Question::Exchange(request) if request.is_publishing() => true,
            _ => !pass.is_in_import() || matches!(question, Question::Assert(_)),
        };
        let question = question?.filter(is_asked);
        pass.questions.extend(question.map(|question| (question, located.span)));
        Ok(())
    }

    /// Defines a faulty statement's names as far as they are known, so that their uses are not errors too.
    fn give_up_on(&mut self, statement: &Statement, typed: &Typed, locals: &Locals, span: Span) {
        match statement {
            Statement::Let(binding) | Statement::Param(binding) => {
                binding.pattern.variables().for_each(|word| self.scope.doubt(word.name.clone()));
                let entries = typed
                    .defined
                    .iter()
                    .map(|(name, signature)| (name.clone(), Entry { signature: signature.clone(), meaning: None }));
                self.scope.definitions.extend(entries);
            }
            Statement::Source(tree::Source { name, .. })
            | Statement::Activity(tree::Activity { name, .. })
            | Statement::Target(tree::Target { name, .. })
            | Statement::LetTrace(name, _) => self.scope.doubt(name.name.clone()),
            Statement::Pathway(pathway) => self.scope.doubt(pathway.name.name.clone()),
            Statement::Routing(routing) => match &**routing {
                Routing::System(name, ..) => self.scope.doubt(name.name.clone()),
                Routing::Route(route) => self.scope.doubt(route.name.name.clone()),
                _ => {}
            },
            Statement::Step(step) if step.verb != tree::Verb::Rename => {
                let labels = self.labels(&step.scheme.labels, locals, span);
                labels.into_iter().for_each(|labels| self.scope.doubt(tree::scheme_name(&labels)));
            }
            Statement::Step(_) | Statement::Apply(_) | Statement::Import(_) | Statement::Language(_) => {
                self.scope.is_uncertain = true
            }
            Statement::Broken(names) => names.iter().for_each(|name| self.scope.doubt(name.clone())),
            _ => {}
        }
    }

    fn lower(
        &mut self,
        located: &Located,
        statement: &Statement,
        typed: &Typed,
        context: &Arc<Context>,
        locals: &Locals,
        pass: &mut Pass,
    ) -> Checked<Option<Question>> {
        let span = located.span;
        match statement {
            Statement::Show(query) => {
                let meaning = self.lowering.evaluate(query, context)?;
                let step = self.lowering.step(&meaning, span)?;
                return Ok(Some(match &meaning {
                    Meaning::Data(held) if meaning.is_bag() => Question::Held {
                        rows: step,
                        is_null: self.lowering.step(&Meaning::Data(held.is_null()), span)?,
                    },
                    Meaning::Bag(_) => Question::Bag(step),
                    _ => Question::Single(step),
                }));
            }
            Statement::Trace(trace) => return Ok(Some(self.lower_trace(trace, context, span)?)),
            Statement::Assert(assert) => {
                return Ok(Some(Question::Assert(self.assertion(
                    &assert.condition,
                    assert.message.clone(),
                    context,
                )?)));
            }
            Statement::Export(export) => return Ok(Some(Question::Export(self.lower_export(export, context)?))),
            Statement::Verify => return Ok(Some(Question::Verify(self.checks(span)?))),
            Statement::Explain(inner) if let Statement::Step(_) = **inner => {
                return Err(Diagnostic::new(
                    Code::Syntax,
                    "`explain` takes a query or a trace",
                    span,
                    "this is a step",
                )
                .hint("explain the construct that it adds")
                .into());
            }
            Statement::Explain(inner) => {
                return Ok(self
                    .lower(located, inner, typed, context, locals, pass)?
                    .map(|question| Question::Explained(self.explain(&question, span))));
            }
            Statement::Let(binding) => self.define(binding, typed, context, span)?,
            Statement::Param(binding) => self.define_parameter(binding, typed, context, span)?,
            Statement::LetTrace(name, trace) => self.define_trace(&name.name, trace, context, span)?,
            Statement::Source(source) => self.declare(source, context, span, pass)?,
            Statement::Activity(activity) => self.declare_activity(activity, context, span)?,
            Statement::Target(target) => self.declare_target(target, context, span, pass)?,
            Statement::Import(location) => self.import(location, context, pass)?,
            Statement::Allow(location) => self.allow(location, context)?,
            Statement::Step(step) => {
                self.take_step(step, context, locals, span)?;
                pass.taken.extend((pass.applying > 0).then(|| Taken { step: located.clone(), locals: locals.clone() }));
            }
            Statement::Pathway(pathway) => {
                let declared = Declared::new(pathway, located, &self.scope, pass);
                self.scope.pathways.insert(pathway.name.name.clone(), declared);
            }
            Statement::Language(constructs) => constructs
                .iter()
                .try_for_each(|inner| self.carry_out(&located.spans.locate(inner), locals, true, pass))?,
            Statement::Construct(construct) => {
                self.declare_kind(Declared::new(construct, located, &self.scope, pass))?
            }
            Statement::Apply(apply) => self.apply(apply, located, locals, pass)?,
            Statement::For(..) | Statement::If(..) => self.expand(located, locals, pass)?,
            Statement::Routing(routing) => {
                return Ok(self.lower_routing(routing, located, pass)?.map(Question::Exchange));
            }
            Statement::Broken(_) => {}
        }
        Ok(None)
    }

    pub(super) fn define(
        &mut self,
        binding: &tree::Binding,
        typed: &Typed,
        context: &Arc<Context>,
        span: Span,
    ) -> Checked<()> {
        for ((name, mut meaning), (_, signature)) in
            self.lowering.bindings(binding, context)?.into_iter().zip(&typed.defined)
        {
            if let Meaning::Bag(_) = meaning {
                (meaning, _) = self.lowering.view(&meaning, name.clone(), span)?;
            }
            let global = self.lowering.define(meaning);
            self.note_last_result(&name, global, span);
            self.scope.definitions.insert(name, Entry { signature: signature.clone(), meaning: Some(global) });
        }
        Ok(())
    }
}
