//! `source ... from system.schema` and `publish`, and what a session does for the hub that keeps them.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Instant;

use arrow::array::ArrayRef;
use itertools::Itertools;

use super::exchange::expect_fit;
use super::system::Address;
use super::{Routes, Site};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::engine::Engine;
use crate::io::{Dataset, Request, Table};
use crate::live::Circuit;
use crate::propagate::live::{Host, Live, Source, View};
use crate::propagate::network::Endpoint;
use crate::propagate::{Error, Result, Store};
use crate::session::Session;
use crate::session::compile::{Checked, Pass};
use crate::session::guard::Guard;
use crate::siql::{self, Expr, Form, Function, Kind, Op, Printer, Shown, SourceId, StepId, Target};
use crate::syntax::tree::{self, Inner, Located, SourceRows, Statement, Word};
use crate::value::{Name, Quoted};

/// A database or a URL is read again only after so many times as long as reading it last took.
const REST: u32 = 20;

#[derive(Default)]
pub struct Followed {
    /// Each live source, and the stamp of the rows that the engine has of it.
    pub sources: HashMap<SourceId, (Arc<Source>, Option<i64>)>,
    /// Those that routes look rows up in.
    pub looked_up: BTreeSet<SourceId>,
    pub fixed: HashMap<StepId, Fixed>,
    pub epoch: Epoch,
}

/// A number that no other has, in this process or another.
#[derive(Clone, Copy)]
pub struct Epoch(i64);

/// A step of a view that reads no live source.
pub struct Fixed {
    sources: BTreeSet<SourceId>,
    /// The versions of those that the stamp stands for.
    tables: Vec<Arc<dyn Table>>,
    stamp: Epoch,
    /// For a database or a URL, when it was last read and when it is next due.
    looks: Option<[Instant; 2]>,
}

impl Default for Epoch {
    fn default() -> Self {
        Self(RandomState::new().hash_one(0) as i64 | 1)
    }
}

/// Whether it is a call that reads a file or the environment.
pub fn is_outside(expr: &Expr) -> bool {
    use Function::*;
    match expr.kind() {
        Kind::Call(Op::Xml(call), ..) => matches!(call.function, XmlFile | Xslt | XsltWith | Validate),
        Kind::Call(op, ..) => *op == Op::Function(Env),
        _ => false,
    }
}

impl Routes {
    /// The database of a schema that is a table, and its name there.
    fn table_at(&self, endpoint: &Endpoint) -> Option<(&Request, Name)> {
        let (table, request) = (endpoint.table.as_ref()?, &self.attached.get(&*endpoint.system)?.request);
        let name = if request.sqlite_file().is_some() { &table.name } else { &table.quoted };
        Some((request, name.as_str().into()))
    }

    /// The views of these routes, over the sources of the `whole` script, which so miss none of its messages.
    pub(super) fn live(&self, whole: &Self, Epoch(epoch): Epoch) -> Live {
        let sources = whole.sources.iter().chain(&self.sources).map(|(name, it)| (name.clone(), it.clone())).collect();
        let later =
            whole.views.iter().filter(|(name, _)| !self.views.contains_key(*name)).map(|(_, view)| view.clone());
        Live { sources, views: super::cycles::in_order(self), later: later.collect(), epoch }
    }
}

impl Session {
    /// The statement and the schema that it names, if it declares a live source.
    pub(in crate::session) fn live_source<'l>(&self, located: &'l Located) -> Option<(&'l tree::Source, Address)> {
        let Statement::Source(source @ tree::Source { rows: SourceRows::File { location, .. }, .. }) =
            &*located.statement
        else {
            return None;
        };
        let address = self.addresses(location, &Site::plain(&located.spans))?.into_iter().exactly_one().ok()?;
        self.means_system(&address).then_some((source, address))
    }

    pub(in crate::session) fn declare_live(
        &mut self,
        written: &tree::Source,
        address: &Address,
        located: &Located,
    ) -> Checked<()> {
        let (endpoint, span) = (self.endpoint(address)?, located.span);
        if !written.columns.is_empty()
            || !written.key.is_empty()
            || matches!(written.rows, SourceRows::File { options: Some(_), .. })
        {
            let error =
                Diagnostic::new(Code::Source, "a live source has the columns and the key of its schema", span, "here");
            return Err(error
                .hint(format!("write `source {} from {};`", Quoted(&written.name.name), endpoint.name))
                .into());
        }
        let (name, key) = (written.name.name.clone(), endpoint.key.clone());
        let declaration = format!(
            "source {} from {}.{};",
            Quoted(&name).as_variable(),
            Quoted(&endpoint.system).as_variable(),
            Quoted(&endpoint.schema)
        );
        let source = Arc::new(Source::new(endpoint));
        let (row, (in_database, inline, rejected_by)) = (source.ty.clone(), Default::default());
        let id = self
            .lowering
            .pathway
            .add_source(siql::Source { name, row, key, in_database, inline, rejected_by, declaration }, span);
        self.engine.set_source(&self.lowering.pathway, id, source.without_rows(), None, span);
        self.routes_mut().sources.insert(source.endpoint.name.clone(), source.clone());
        self.exchange.live.sources.insert(id, (source, None));
        self.name_source(id, located.spans.at(written.name.spot), span);
        Ok(())
    }

    pub(super) fn publish(
        &mut self,
        query: &Inner,
        to: &tree::Expr,
        located: &Located,
        pass: &mut Pass,
    ) -> Checked<()> {
        let (site, span) = (Site::plain(&located.spans), located.span);
        let context = self.check_statement(&site.spans.locate(query), &site.locals, false).1?;
        let meaning = self.lowering.evaluate(query.expression(), &context)?;
        let step = self.lowering.step(&meaning, site.spans.at(query.spot))?;
        for endpoint in self.endpoints(to, &site)? {
            pass.routing.declare("view for", &Word { name: endpoint.name.clone(), spot: to.spot }, &site.spans)?;
            expect_fit(&self.lowering.pathway[step].ty, &endpoint, site.spans.at(query.spot))?;
            let view = self.view(step, endpoint, span)?;
            self.routes_mut().views.insert(view.to.name.clone(), Arc::new(view));
        }
        Ok(())
    }

    fn view(&mut self, step: StepId, to: Arc<Endpoint>, span: Span) -> Checked<View> {
        let (pathway, live) = (&mut self.lowering.pathway, &mut self.exchange.live);
        let below = pathway.below(&[step], |_| false);
        let is_current = |source: &Source| {
            self.scope
                .routes
                .sources
                .get(&source.endpoint.name)
                .is_some_and(|it| Arc::ptr_eq(&it.endpoint, &source.endpoint))
        };
        let mut followed =
            pathway.sources_among(&below).into_iter().filter_map(|id| Some((id, &live.sources.get(&id)?.0)));
        if let Some((id, source)) = followed.find(|(_, source)| !is_current(source)) {
            let title = format!(
                "`{}` has been declared anew since the source `{}` was",
                source.endpoint.system, pathway[id].name
            );
            return Err(Diagnostic::new(Code::Name, title, span, "here")
                .hint("declare the source and its views again")
                .into());
        }
        let check = |step: &StepId| {
            let Guard::OneRecordAKey { repeated, relation } = self.guards.get(step)? else { return None };
            let label = format!("so `{relation}` has no one record for it");
            Some((*repeated, Diagnostic::new(Code::Data, "a key repeats", pathway[*step].span, label)))
        };
        let checks = below.iter().filter_map(check).collect_vec();
        let circuit = Circuit::new(pathway, step, &checks, &|id| Some(live.sources.get(&id)?.0.endpoint.name.clone()));
        let mut reads_files = false;
        for (_, step, _) in circuit.fixed() {
            let sources = pathway.sources_among(&pathway.below(&[step], |_| false)).into_iter();
            let sources =
                sources.filter(|id| pathway[*id].inline.is_none()).map(|id| pathway[id].rejected_by.unwrap_or(id));
            let fixed = Fixed { sources: sources.collect(), tables: Vec::new(), stamp: Epoch::default(), looks: None };
            reads_files |= !live.fixed.entry(step).or_insert(fixed).sources.is_empty();
        }
        Ok(View {
            name: pathway.name(step).unwrap_or(&to.name).clone(),
            sources: circuit.sources().cloned().collect(),
            outline: Printer::script(pathway, &[(step, Shown::Bag(None))], |_| false) + &circuit.outline(),
            reads_outside: pathway.exprs(&below).any(is_outside),
            step,
            to,
            circuit,
            reads_files,
            span,
        })
    }

    fn freshen_fixed(&mut self, sources: &BTreeSet<SourceId>) -> Result<()> {
        let Some(name) = self.freshen(sources).map_err(|error| own(&error))? else { return Ok(()) };
        self.exchange.is_reshaped = true;
        Err(Error::Invalid(format!(
            "the columns of {name} or their types have changed, so the script has to be loaded again"
        )))
    }

    /// Each view as a target that is named after its schema.
    pub(in crate::session) fn published(&mut self) -> Vec<Target> {
        let target = |view: &Arc<View>| {
            let (location, table) = self.scope.routes.table_at(&view.to).unzip();
            let (pathway, span) = (&mut self.lowering.pathway, view.span);
            let rows = pathway.add(Form::Map(view.step, pathway.row(view.step)), span);
            let location = location.map(|it| it.shown()).unwrap_or_default().into();
            Target { name: view.to.name.clone(), rows, location, table, unpopulated: Vec::new(), span }
        };
        self.scope.routes.views.values().map(target).collect()
    }

    /// The table of each live source that follows one.
    pub(in crate::session) fn live_datasets(&self) -> impl Iterator<Item = (SourceId, Dataset)> {
        self.exchange.live.sources.iter().filter_map(|(id, (source, _))| {
            let (request, table) = self.scope.routes.table_at(&source.endpoint)?;
            Some((*id, request.dataset(&table)?))
        })
    }

    /// Gives the engine the rows that these live sources have in the store.
    pub(super) fn read_live(&mut self, store: &Store, sources: &BTreeSet<SourceId>) -> Result<()> {
        let pathway = &self.lowering.pathway;
        for id in sources {
            let Some((source, known)) = self.exchange.live.sources.get_mut(id) else { continue };
            let stamp = Some(store.stamp(source)?);
            if *known != stamp {
                let span = pathway[pathway.source_step(*id, siql::Extent::Rows)].span;
                self.engine.set_source(pathway, *id, store.table(source, &self.control)?, None, span);
                self.engine.forget();
                *known = stamp;
            }
        }
        Ok(())
    }
}

/// A fault of one view, unless all work has to stop.
fn own(error: &Diagnostic) -> Error {
    if error.code == Code::Cancelled { Error::Cancelled } else { Error::invalid(&error.title) }
}

impl Host for Session {
    fn engine(&self) -> &Engine {
        &self.engine
    }

    fn stamp(&mut self, step: StepId) -> Result<i64> {
        let (fixed, started) = (&self.exchange.live.fixed[&step], Instant::now());
        if fixed.sources.is_empty() || !self.is_running && fixed.looks.is_some_and(|[_, due]| started < due) {
            return Ok(fixed.stamp.0);
        }
        let sources = fixed.sources.clone();
        let freshened = self.freshen_fixed(&sources);
        let opened = self.opened.iter().filter(|it| it.rows.iter().any(|id| sources.contains(id))).collect_vec();
        let fixed = self.exchange.live.fixed.get_mut(&step).expect("it was just there");
        let is_far = opened.iter().any(|it| it.request.is_for_database() || it.request.location.contains("://"));
        fixed.looks = (is_far && freshened.is_ok()).then(|| [started, started + REST * started.elapsed()]);
        freshened?;
        let tables = opened.iter().map(|it| it.source.table.clone()).collect_vec();
        if tables.len() != fixed.tables.len() || tables.iter().zip(&fixed.tables).any(|(a, b)| !Arc::ptr_eq(a, b)) {
            (fixed.tables, fixed.stamp) = (tables, Epoch::default());
        }
        Ok(fixed.stamp.0)
    }

    fn rows(&mut self, step: StepId) -> Result<Vec<ArrayRef>> {
        // Its stamp may be from a look in an earlier transaction, whose connections are closed.
        self.freshen_fixed(&self.exchange.live.fixed[&step].sources.clone())?;
        let span = self.lowering.pathway[step].span;
        let rows = self.guarded(span, |session| session.engine.once(&session.lowering.pathway, step));
        if let Some([started, due]) = self.exchange.live.fixed.get_mut(&step).and_then(|it| it.looks.as_mut()) {
            *due = *started + REST * started.elapsed();
        }
        rows.map(|rows| rows.arrays()).map_err(|error| own(&error).within(self.place(error.place())))
    }

    fn follow(&mut self, store: &Store) -> Result<()> {
        self.read_live(store, &self.exchange.live.looked_up.clone())
    }

    fn place(&self, span: Span) -> String {
        match self.scripts.get(span.file.0 as usize) {
            Some(script) => format!("{}:{}", script.name, self.line(span)),
            None => "a stylesheet or a document".into(),
        }
    }
}
