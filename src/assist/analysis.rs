//! The quick check of a script: syntax, names and types, without lowering and without opening a source.
//!
//! It may miss an error that `iql check` finds, but is meant never to find another. Where it cannot know, it is silent.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::passage::{Passages, Unit, passages};
use super::symbols::{Symbol, Symbols};
use crate::check::{Database, Environment, Reference, Signature};
use crate::diagnostic::{Diagnostic, MAX_ERRORS, Span};
use crate::session::Script;
use crate::session::assist::{
    Buffers, Fact, Facts, Kind, Location, MAX_IMPORTS, Problem, Space, definitions, is_on_network, is_sql,
};
use crate::syntax::tree::{Ask, Expr, ExprKind, Label, Operand, Scheme, Statement, Verb, scheme_name};
use crate::value::{Name, Value};

/// How many answers salsa may hold before they are let go. Those that are in use are also with their statements.
const MOST_ANSWERS: usize = 2000;
/// For how many unknown names the nearest known one is looked for, which takes a look at all of them.
const MOST_GUESSES: usize = 3;

/// By how many statements an ordinary edit may move the others.
const NEARBY: usize = 20;

/// An analysis in a hurry follows a new type for this long, but through so many statements at least.
const SLICE: Duration = Duration::from_millis(12);
const FEWEST_FOLLOWED: usize = 64;

/// One version of a script, with all that it imports.
pub struct Analysis {
    db: Database,
    /// The script itself is the first.
    pub(super) files: Vec<File>,
    /// In the order in which they are carried out.
    pub(super) statements: Vec<Placed>,
    pub(super) symbols: Symbols,
    pub(super) facts: Arc<Facts>,
    problems: Vec<Problem>,
    checked: usize,
    is_behind: bool,
}

pub(super) struct File {
    pub script: Arc<Script>,
    pub identity: PathBuf,
    pub passages: Passages,
    /// The last version before an unclosed quote or block swallowed its statements. They will be back.
    fuller: Option<(Arc<Script>, Passages)>,
}

pub(super) struct Placed {
    pub file: usize,
    /// Where its passage starts.
    pub start: usize,
    pub unit: Arc<Unit>,
}

struct Pass<'a> {
    analysis: Analysis,
    previous: Option<&'a Analysis>,
    buffers: &'a Buffers,
    /// Whether something has happened to the scope that only a session can work out, and none has yet.
    is_uncertain: bool,
    guesses: usize,
    depth: usize,
    is_hurried: bool,
    /// When it stops following new types.
    deadline: Option<Instant>,
}

/// The name of a scheme that has nothing spliced into it.
pub(super) fn spelled(labels: &[Label]) -> Option<Name> {
    let label = |label: &Label| match label {
        Label::Name(name) => Some(name.clone()),
        Label::Nested(inner) if inner.len() > 1 => spelled(inner),
        _ => None,
    };
    labels.iter().map(label).collect::<Option<Vec<_>>>().map(|labels| scheme_name(&labels))
}

/// The path that an `import` names.
pub(super) fn imported(script: &Script, location: &Expr) -> Option<PathBuf> {
    let ExprKind::Literal(Value::Text(written)) = &location.kind else { return None };
    (!is_on_network(written)).then(|| script.folder.join(&**written))
}

impl Analysis {
    /// A statement is checked again only if it differs from the `previous` version's, or the type of a name that it reads.
    pub fn new(script: Arc<Script>, buffers: &Buffers, facts: Arc<Facts>, previous: Option<&Self>) -> Self {
        Self::after(Vec::new(), script, buffers, facts, previous, false)
    }

    /// The same, but a new type that reaches thousands of statements is followed only for a moment. Then it
    /// [is behind](Self::is_behind), and the next analysis goes on from there.
    pub fn hurried(script: Arc<Script>, buffers: &Buffers, facts: Arc<Facts>, previous: Option<&Self>) -> Self {
        Self::after(Vec::new(), script, buffers, facts, previous, true)
    }

    pub(super) fn after(
        defined: Vec<Fact>,
        script: Arc<Script>,
        buffers: &Buffers,
        facts: Arc<Facts>,
        previous: Option<&Self>,
        is_hurried: bool,
    ) -> Self {
        let mut symbols = Symbols::over_library(previous.map_or(0, |previous| previous.symbols.all.len() + 16));
        defined.into_iter().for_each(|fact| symbols.add(Symbol::new(fact, 0, None)));
        let mut pass = Pass { is_hurried, ..Pass::new(symbols, buffers, facts, previous) };
        pass.file(script);
        let mut analysis = pass.analysis;
        if analysis.db.executed() > MOST_ANSWERS {
            analysis.db = Database::default();
        }
        analysis
    }

    /// Adds what some scripts define.
    pub(super) fn symbols_of(symbols: Symbols, scripts: impl IntoIterator<Item = Arc<Script>>) -> Symbols {
        let buffers = Buffers::default();
        let mut pass = Pass::new(symbols, &buffers, Arc::default(), None);
        scripts.into_iter().for_each(|script| pass.file(script));
        pass.analysis.symbols
    }

    pub fn script(&self) -> &Arc<Script> {
        &self.files[0].script
    }

    /// The script and those that it imports, each after its [`Buffers::identity`].
    pub fn scripts(&self) -> impl Iterator<Item = (&Path, &Arc<Script>)> {
        self.files.iter().map(|file| (&*file.identity, &file.script))
    }

    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// How many statements had their types inferred for this version, and how many it has.
    pub fn work(&self) -> (usize, usize) {
        (self.checked, self.statements.len())
    }

    /// Whether some definitions still have the types of an earlier version.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// Whether it took a block that is never closed to end with its indentation. A full check faults all that follows.
    pub fn has_cut_block(&self) -> bool {
        let mut inner = self.files.iter().flat_map(|file| file.passages.iter().rev().skip(1));
        inner.any(|(_, passage)| passage.units.is_empty() && !passage.errors.is_empty())
    }

    pub(super) fn locate(&self, placed: &Placed, span: Span) -> Location {
        Location {
            script: self.files[placed.file].script.clone(),
            range: placed.start + span.start..placed.start + span.end,
        }
    }

    /// What a scheme gives in the statement with this number, if that is a construct's rows or records.
    pub(super) fn asked(&self, scheme: &Scheme, order: usize) -> Option<&Symbol> {
        match (scheme.ask, &scheme.labels[..]) {
            (Ask::Rows, labels) => self.symbols.find(Space::Scheme, &spelled(labels)?, order),
            (Ask::Records, [Label::Name(name)]) => self.symbols.find(Space::Relation, name, order),
            _ => None,
        }
    }
}

impl<'a> Pass<'a> {
    fn new(symbols: Symbols, buffers: &'a Buffers, facts: Arc<Facts>, previous: Option<&'a Analysis>) -> Self {
        let db = previous.map_or_else(Database::default, |previous| previous.db.clone());
        let (files, statements, problems, checked, is_behind) = Default::default();
        let analysis = Analysis { db, files, statements, symbols, facts, problems, checked, is_behind };
        Self {
            analysis,
            previous,
            buffers,
            is_uncertain: false,
            guesses: 0,
            depth: 0,
            is_hurried: false,
            deadline: None,
        }
    }

    fn file(&mut self, script: Arc<Script>) {
        let (identity, file) = (Buffers::identity(&script), self.analysis.files.len());
        let earlier = self.previous.and_then(|previous| previous.files.iter().find(|it| it.identity == identity));
        let earlier =
            earlier.map(|it| it.fuller.as_ref().map_or((&it.script, &it.passages), |(script, all)| (script, all)));
        let all = passages(&script.text, earlier.map(|(script, all)| (&*script.text, all)), &self.analysis.db);
        let is_swallowed =
            |old: &Passages| old.len() > all.len() + NEARBY && all.iter().any(|it| !it.1.errors.is_empty());
        let fuller = earlier.filter(|(_, old)| is_swallowed(old)).map(|(script, old)| (script.clone(), old.clone()));
        self.analysis.files.push(File { script, identity, passages: Vec::new(), fuller });
        for (start, passage) in &all {
            self.report(file, *start, &passage.errors);
            for unit in &passage.units {
                self.analysis.statements.push(Placed { file, start: *start, unit: unit.clone() });
                self.statement(file, *start, unit, passage.errors.is_empty());
            }
        }
        self.analysis.files[file].passages = all;
    }

    fn report(&mut self, file: usize, start: usize, errors: &[Diagnostic]) {
        if errors.is_empty() {
            return;
        }
        let Analysis { files, problems, .. } = &mut self.analysis;
        let locate =
            |span: Span| Location { script: files[file].script.clone(), range: start + span.start..start + span.end };
        let errors = errors.iter().sorted_by_key(|error| error.place()).dedup_by(|a, b| a.place() == b.place());
        let room = MAX_ERRORS - problems.len();
        problems.extend(errors.take(room).map(|error| Problem::new(error, locate)));
    }

    fn statement(&mut self, file: usize, start: usize, unit: &Unit, is_whole: bool) {
        let (order, statement, spans) = (self.analysis.statements.len(), &unit.located.statement, &unit.located.spans);
        let (mut environment, mut errors, mut is_sound) = (Environment::new(), Vec::new(), is_whole);
        for reference in &unit.names.references {
            let found = match &reference.scheme {
                Some(scheme) => self.analysis.asked(scheme, order),
                None => self.analysis.symbols.find(Space::Value, &reference.name, order),
            };
            match found {
                Some(symbol) => {
                    environment.extend(symbol.fact.signature.clone().map(|it| (reference.name.clone(), it)))
                }
                // A source's location may be a system's schema.
                None if reference.scheme.is_some() || matches!(**statement, Statement::Source(_)) => {}
                None => {
                    errors.extend(self.unknown(reference, spans.at(reference.spot), order));
                    is_sound = false;
                }
            }
        }
        let executed = self.analysis.db.executed();
        let typed = (!self.puts_off(unit, &environment)).then(|| unit.typed(&self.analysis.db, &environment));
        self.analysis.checked += self.analysis.db.executed() - executed;
        let complaints = typed.iter().flat_map(|typed| &typed.complaints).filter(|_| !self.is_uncertain);
        errors.extend(unit.names.complaints.iter().chain(complaints).map(|it| it.relocate(|spot| spans.at(spot))));
        self.report(file, start, &errors);

        // A plain `let` is told by its text alone. For the rest, the last check knows better if it has seen them.
        let is_plain = matches!(**statement, Statement::Let(_) | Statement::Param(_) | Statement::Show(_));
        let checked = (!is_plain || !unit.names.sql.is_empty()).then(|| self.analysis.facts.statements.get(statement));
        let checked: Option<Option<Arc<[Fact]>>> = checked.flatten().cloned();
        let facts = checked.as_ref().and_then(Option::as_deref);
        let is_sound = is_sound && errors.is_empty() && unit.names.sql.is_empty();
        let inferred = |name: &Name| {
            let (_, signature) = typed.as_ref()?.defined.iter().find(|(own, _)| own == name).filter(|_| is_sound)?;
            // Along a chain of views over a source that is not yet known, the demands on it would pile up.
            let lighter = signature.unconstrained().filter(|_| signature.arity() == 0);
            Some(lighter.map_or_else(|| signature.clone(), Arc::new))
        };
        self.define(unit, facts, checked.is_some() && facts.is_none(), &inferred);

        match &**statement {
            Statement::Import(location) => self.import(file, location, facts.is_some()),
            Statement::Step(step) if step.verb != Verb::Rename => {}
            Statement::Step(_) | Statement::Apply(_) | Statement::For(..) | Statement::If(..) => {
                self.is_uncertain |= facts.is_none()
            }
            _ => {}
        }
    }

    /// Whether there is no time to check a statement against the new types of what it reads.
    fn puts_off(&mut self, unit: &Unit, environment: &Environment) -> bool {
        if !self.is_hurried || self.analysis.checked < FEWEST_FOLLOWED || !unit.is_outdated(environment) {
            return false;
        }
        let now = Instant::now();
        self.analysis.is_behind |= now > *self.deadline.get_or_insert(now + SLICE);
        self.analysis.is_behind
    }

    fn unknown(&mut self, reference: &Reference, at: Span, order: usize) -> Option<Diagnostic> {
        let symbols = &self.analysis.symbols;
        // The session has more to say of these.
        let is_known = |space| symbols.last(space, &reference.name, order).is_some();
        if self.is_uncertain
            || is_known(Space::Relation)
            || is_known(Space::System)
            || self.analysis.problems.len() >= MAX_ERRORS
        {
            return None;
        }
        self.guesses += 1;
        let known =
            (self.guesses <= MOST_GUESSES).then(|| symbols.visible(Space::Value, order).map(|it| &it.fact.name));
        Some(reference.misplaced(at).unwrap_or_else(|| reference.unknown(at, known.into_iter().flatten())))
    }

    fn import(&mut self, file: usize, location: &Expr, is_checked: bool) {
        let path = imported(&self.analysis.files[file].script, location).filter(|path| !is_sql(path));
        match path.filter(|_| self.depth < MAX_IMPORTS).and_then(|path| self.buffers.read(&path).ok()) {
            None => self.is_uncertain |= !is_checked,
            Some(script) => {
                let identity = Buffers::identity(&script);
                if self.analysis.files.iter().all(|known| known.identity != identity) {
                    self.depth += 1;
                    self.file(Arc::new(script));
                    self.depth -= 1;
                }
            }
        }
    }

    /// Puts the names of the latest statement in scope.
    fn define(
        &mut self,
        unit: &Unit,
        facts: Option<&[Fact]>,
        has_failed: bool,
        inferred: &dyn Fn(&Name) -> Option<Arc<Signature>>,
    ) {
        let (order, located) = (self.analysis.statements.len(), &unit.located);
        let (statement, spans) = (&*located.statement, &located.spans);
        let mut spelled_out: Vec<(Space, Name, Kind, Span, Span)> = Vec::new();
        for (word, space, kind) in definitions(statement) {
            spelled_out.push((space, word.name.clone(), kind, spans.at(word.spot), located.span));
        }
        for inner in statement.blocks().flatten() {
            for (word, space, kind) in definitions(&inner.statement) {
                let name = match spelled_out.first().filter(|_| space == Space::Schema) {
                    Some((_, system, ..)) => format!("{system}.{}", word.name).into(),
                    None => word.name.clone(),
                };
                spelled_out.push((space, name, kind, spans.at(word.spot), spans.at(inner.spot)));
            }
        }
        match statement {
            Statement::Step(step) => {
                let new = match (&step.operand, step.verb) {
                    (Operand::NewName(new), _) => Some(new).filter(|_| step.scheme.labels.len() == 1),
                    (_, verb) => matches!(verb, Verb::Add | Verb::Extend).then_some(&step.scheme),
                };
                if let Some(Scheme { labels, spot, .. }) = new.filter(|_| &*step.kind.name != "Constraint") {
                    let mut add =
                        |space, name, kind| spelled_out.push((space, name, kind, spans.at(*spot), located.span));
                    spelled(labels).into_iter().for_each(|name| add(Space::Scheme, name, Kind::Scheme));
                    if let [Label::Name(name)] = &labels[..] {
                        add(Space::Relation, name.clone(), Kind::View);
                    }
                }
            }
            Statement::Broken(names) => {
                let new = names.iter().filter(|name| self.analysis.symbols.find(Space::Value, name, order).is_none());
                spelled_out
                    .extend(new.map(|name| (Space::Value, name.clone(), Kind::Value, located.span, located.span)));
            }
            _ => {}
        }

        let place = |analysis: &Analysis, name: Span, whole: Span| {
            let placed = &analysis.statements[order - 1];
            Some((analysis.locate(placed, name), placed.start + whole.start..placed.start + whole.end))
        };
        let is_spelled_out = |fact: &Fact| spelled_out.iter().any(|it| it.0 == fact.space && it.1 == fact.name);
        for fact in facts.unwrap_or_default().iter().filter(|fact| !is_spelled_out(fact)) {
            // A relation that only gains or loses an attribute is still from where it was.
            let earlier =
                self.analysis.symbols.find(fact.space, &fact.name, order).filter(|it| it.fact.space == Space::Relation);
            let name = spelled_out.first().map_or(located.span, |it| it.3);
            let place = match earlier {
                Some(earlier) if fact.space == Space::Relation => earlier.place.clone(),
                _ => place(&self.analysis, name, located.span),
            };
            self.analysis.symbols.add(Symbol::new(fact.clone(), order, place));
        }
        if let (Statement::Step(step), None) = (statement, facts)
            && let [Label::Name(relation), _] = &step.scheme.labels[..]
            && let Some(changed) = self.analysis.symbols.find(Space::Relation, relation, order)
        {
            let fact = Fact { signature: None, ..changed.fact.clone() };
            self.analysis.symbols.add(Symbol::new(fact, order, changed.place.clone()));
        }
        for (space, name, kind, at, whole) in spelled_out {
            let told =
                facts.unwrap_or_default().iter().find(|it| it.space == space && it.name == name && it.kind.is_some());
            let fact = match (told, inferred(&name)) {
                (Some(told), _) => told.clone(),
                (None, Some(signature)) => Fact {
                    space,
                    name,
                    kind: Some(Kind::of_value(&signature)),
                    signature: Some(signature),
                    exact: None,
                },
                (None, None) => self.as_it_was(Fact::new(space, name, Some(kind)), order, has_failed),
            };
            if kind == Kind::Source && self.analysis.symbols.last(Space::Value, &fact.name, order).is_some() {
                self.analysis.symbols.add(Symbol::new(Fact::new(Space::Value, fact.name.clone(), None), order, None));
            }
            let place = place(&self.analysis, at, whole);
            self.analysis.symbols.add(Symbol::new(fact, order, place));
        }
    }

    /// A definition that is being edited keeps its last type, so that what reads it is not checked again at each key.
    fn as_it_was(&self, fact: Fact, order: usize, has_failed: bool) -> Fact {
        let earlier = match self.previous {
            Some(previous) => [0, NEARBY].into_iter().find_map(|reach| {
                let found = previous.symbols.find(fact.space, &fact.name, order + reach + 1);
                found.filter(|found| found.order.abs_diff(order) <= reach)
            }),
            None => self.analysis.symbols.find(fact.space, &fact.name, 1),
        };
        let Some(Symbol { fact: earlier, .. }) = earlier.filter(|earlier| !earlier.is_library) else { return fact };
        let signature = earlier.signature.clone().filter(|_| !has_failed);
        let kind = if fact.kind == Some(Kind::Value) { earlier.kind } else { fact.kind };
        Fact { kind, signature, exact: earlier.exact.clone(), ..fact }
    }
}
