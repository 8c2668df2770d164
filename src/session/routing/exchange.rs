//! `send`, `receive` and `advance`, on a hub of the session's own; and the network that a server runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::call::Function;
use super::consult::Guest;
use super::live::Followed;
use super::system::Address;
use super::{Routes, Site};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::engine::Rows;
use crate::propagate::network::{Endpoint, Form};
use crate::propagate::{self, Action, Delivered, Error, Hub, Incoming, Millis, Network, Retention, Tally};
use crate::session::compile::Checked;
use crate::session::{Answer, LIBRARY, Messages, Script, Session, Writes};
use crate::siql::StepId;
use crate::syntax::route::{Routing, Send};
use crate::syntax::tree::{Inner, Spans, Word};
use crate::value::{Name, Type, Value};

#[derive(Default)]
pub struct Exchange {
    pub(super) folder: Option<PathBuf>,
    functions: Vec<Arc<Function>>,
    pub time_limit: Option<Duration>,
    /// Whether a source that functions read has had its columns change under them.
    pub is_reshaped: bool,
    /// With what its network was made of.
    hub: Option<(Hub, Arc<Routes>)>,
    /// How far `advance` has put the clock forward.
    lead: Millis,
    /// The system and the last `seq` of the messages that are being printed.
    received: Option<(Name, i64)>,
    /// The script and the offset whose line was last counted, and that line.
    pub cursor: (Span, u64),
    pub live: Followed,
    /// What had been declared at the statement at hand, for a query that needs the hub.
    pub routes: Arc<Routes>,
    pub(super) guest: Option<Guest>,
    /// Whether the running script has used the hub.
    is_used: bool,
}

/// A statement that is ready to run, with the routes that were declared ahead of it.
pub struct Request(Order, Arc<Routes>);

enum Order {
    Send { to: Arc<Endpoint>, action: Action, bodies: StepId, before: Option<StepId>, cause: Option<i64> },
    Receive(Name),
    Advance(Millis),
    Publish,
}

impl Exchange {
    pub fn new(folder: Option<PathBuf>, time_limit: Option<Duration>) -> Self {
        Self { folder, time_limit, ..Self::default() }
    }

    pub(super) fn add(&mut self, function: Function) -> usize {
        self.live.looked_up.extend(function.look_ups.iter().filter(|id| self.live.sources.contains_key(id)));
        self.functions.push(Arc::new(function));
        self.functions.len() - 1
    }

    pub(super) fn function(&self, number: usize) -> Arc<Function> {
        self.functions[number].clone()
    }

    /// Has the views that read stylesheets or documents computed anew.
    pub fn outdate_documents(&mut self) {
        self.live.epoch = Default::default();
        self.hub.iter_mut().for_each(|(_, loaded)| *loaded = Arc::default());
    }

    /// The steps of the functions that read sources, and those of views that read no live one.
    pub fn look_ups(&self) -> impl Iterator<Item = StepId> {
        self.functions
            .iter()
            .filter(|function| !function.look_ups.is_empty())
            .map(|function| function.step)
            .chain(self.live.fixed.keys().copied())
    }
}

impl Request {
    pub(super) fn publishing(routes: Arc<Routes>) -> Self {
        Self(Order::Publish, routes)
    }

    pub fn is_publishing(&self) -> bool {
        matches!(self.0, Order::Publish)
    }

    pub fn steps(&self) -> Vec<StepId> {
        let Order::Send { bodies, before, .. } = self.0 else { return Vec::new() };
        [bodies].into_iter().chain(before).collect()
    }
}

pub fn action(word: &Word, spans: &Spans) -> Result<Action> {
    Action::named(&word.name).ok_or_else(|| {
        let error = Diagnostic::new(Code::Name, format!("unknown action `{}`", word.name), spans.at(word.spot), "here");
        error.hint("an action is `insert`, `update` or `delete`")
    })
}

/// Fails if bodies of a type could never fit a schema.
pub fn expect_fit(ty: &Type, to: &Endpoint, span: Span) -> Result<()> {
    let why = match (&to.form, ty) {
        (_, Type::Text | Type::Xml { .. }) | (Form::Xml(_), Type::Record(_)) => None,
        (_, Type::Record(_)) if let Some(table) = &to.table => to.mismatch_with(table, ty),
        (Form::Record(field), _) => field.mismatch(ty, ""),
        (Form::Xml(_), _) => Some(format!("this is `{ty}`, not XML or a record")),
    };
    let Some(why) = why else { return Ok(()) };
    let hint = if let Form::Record(field) = &to.form {
        format!("its schema is `{}`", field.ty())
    } else {
        "its schema is XML".into()
    };
    Err(Diagnostic::new(Code::Type, format!("this does not fit `{}`", to.name), span, why).hint(hint))
}

pub(super) fn failure(error: Error, span: Span) -> Diagnostic {
    match error {
        Error::Cancelled => Diagnostic::cancelled(span),
        Error::Invalid(cause) | Error::Deferred(cause) => Diagnostic::new(Code::Data, cause, span, "nothing was sent"),
        Error::Full | Error::Store(_) => Diagnostic::new(Code::Target, error.to_string(), span, "here"),
    }
}

impl Session {
    /// Checks a script whole, and gives its systems and dependencies, whose [`propagate::Functions`] this session then is.
    /// It runs no statement.
    pub fn network(&mut self, script: &Script) -> Result<Arc<Network>, Vec<Diagnostic>> {
        self.begin();
        self.answered = None;
        let prepared = self.prepare(script);
        self.rest();
        self.history.push(prepared?.file);
        let errors = self.uncapturable();
        if errors.is_empty() { Ok(self.network_of(&self.scope.routes)) } else { Err(errors) }
    }

    pub(crate) fn set_step_timeout(&mut self, time: Duration) {
        self.exchange.time_limit = Some(time);
    }

    /// Ends a transaction's reading, so that the next one looks rows up in the sources as they are then.
    pub fn rest(&mut self) {
        self.runs += 1;
        self.engine.xml.finish();
        self.connections.close();
    }

    /// Whether its network has to be made anew, by a new session. That is so for as long as a script differs from its
    /// file, and once after each change to another file.
    pub fn is_stale(&self) -> bool {
        let differs = |script: &Script| {
            // An XRL file may be in another encoding than its text.
            let is_same = |bytes: &[u8]| {
                bytes == script.text.as_bytes() || crate::xml::decode(bytes).is_ok_and(|text| text == script.text)
            };
            script.path.as_ref().is_some_and(|path| std::fs::read(path).is_ok_and(|bytes| !is_same(&bytes)))
        };
        self.engine.xml.has_changed()
            || self.exchange.is_reshaped
            || self.scripts.iter().unique_by(|script| &script.path).any(differs)
    }

    /// What the rest of the script declares gets no messages yet, but keeps the instances that it has in the store.
    pub(super) fn network_of(&self, routes: &Routes) -> Arc<Network> {
        let (whole, mut systems, mut dependencies) =
            (&self.scope.routes, routes.systems.clone(), routes.dependencies.clone());
        whole.systems.iter().for_each(|(name, it)| _ = systems.entry(name.clone()).or_insert_with(|| it.clone()));
        whole
            .dependencies
            .iter()
            .for_each(|(name, it)| _ = dependencies.entry(name.clone()).or_insert_with(|| it.clone()));
        let scripts = self.scripts[LIBRARY.len()..].iter().unique_by(|script| (&script.name, &script.text));
        let scripts = scripts.map(|script| (script.name.clone(), self.secrets.masked_code(&script.text).into_owned()));
        let files = scripts.chain(self.engine.xml.texts()).collect();
        let network =
            Network::new(systems, dependencies, routes.dependencies.len(), super::cycles::mirrored(routes), files);
        let attached = whole.attached.iter().map(|(name, it)| (name.clone(), it.request.clone())).collect();
        Arc::new(Network { live: routes.live(whole, self.exchange.live.epoch), attached, ..network })
    }

    pub(super) fn lower_request(&mut self, routing: &Routing, site: &Site) -> Checked<Request> {
        let order = match routing {
            Routing::Send(send) => self.lower_send(send, site)?,
            Routing::Receive(system) => {
                if !self.scope.routes.systems.contains_key(&system.name) {
                    self.endpoint(&Address {
                        system: system.name.clone(),
                        schema: None,
                        span: site.spans.at(system.spot),
                    })?;
                }
                Order::Receive(system.name.clone())
            }
            Routing::Advance(time) if self.exchange.folder.is_some() => {
                let error =
                    Diagnostic::new(Code::Call, "a store that lasts keeps real time", site.spans.at(time.spot), "here");
                return Err(error.hint("`advance` is for trying routes without `--store`").into());
            }
            Routing::Advance(time) => Order::Advance(self.duration(time, site)?),
            _ => unreachable!("the grammar puts the others in blocks"),
        };
        Ok(Request(order, self.scope.routes.clone()))
    }

    fn lower_send(
        &mut self,
        Send { system, schema, action: verb, body, before, cause }: &Send,
        site: &Site,
    ) -> Checked<Order> {
        let (spans, action) = (&site.spans, action(verb, &site.spans)?);
        let span = spans.at(system.spot).to(spans.at(schema.as_ref().unwrap_or(system).spot));
        let to = self.endpoint(&Address {
            system: system.name.clone(),
            schema: schema.as_ref().map(|it| it.name.clone()),
            span,
        })?;
        let mut lower = |inner: &Inner| -> Checked<StepId> {
            let (span, context) =
                (spans.at(inner.spot), self.check_statement(&spans.locate(inner), &site.locals, false).1?);
            let meaning = self.lowering.evaluate(inner.expression(), &context)?;
            if before.is_some() && (meaning.is_bag() || action != Action::Update) {
                let error = Diagnostic::new(Code::Type, "only one update has a `from`", span, "here");
                return Err(error.hint("write `send hr.person update NEW from OLD;`").into());
            }
            let step = self.lowering.step(&meaning, span)?;
            let ty = &self.lowering.pathway[step].ty;
            expect_fit(&if action == Action::Delete { to.completed(ty) } else { ty.clone() }, &to, span)?;
            Ok(step)
        };
        let (bodies, before) = (lower(body)?, before.as_ref().map(lower).transpose()?);
        let cause = cause.as_ref().map(|seq| self.count(seq, site)).transpose()?.map(|seq| seq as i64);
        Ok(Order::Send { to, action, bodies, before, cause })
    }

    pub(in crate::session) fn exchange(
        &mut self,
        Request(order, routes): &Request,
        is_last: bool,
        span: Span,
    ) -> Result<Option<Answer>> {
        self.exchange.routes = routes.clone();
        // One load of the hub does for all views up to the next use of it.
        if matches!(order, Order::Publish) && !is_last {
            return Ok(None);
        }
        let mut requests = Vec::new();
        if let Order::Send { to, action, bodies, before, cause } = order {
            let before = before.map(|before| self.single(before, span)).transpose()?;
            let incoming = |body: Value| Incoming::new(to.clone(), *action, &body, before.as_ref(), *cause);
            let messages = self.rows(*bodies, None, span)?.iter().map(incoming).try_collect();
            requests.push(propagate::Request::Send(messages.map_err(|error| failure(error, span))?));
        }
        self.with_hub(routes, span, |session, hub| {
            session.settle(hub, requests)?;
            match order {
                Order::Send { .. } | Order::Publish => {}
                Order::Receive(system) => {
                    let delivered = hub.store().pending(system, usize::MAX, usize::MAX)?;
                    session.exchange.received = delivered.last().map(|last| (system.clone(), last.seq));
                    return Ok(Some(Answer::Messages(Messages { rows: table(&delivered), delivered })));
                }
                Order::Advance(time) => {
                    let lead = session.exchange.lead.saturating_add(*time);
                    while let Some(due) = hub.next_due()?.map(|due| due - propagate::now()).filter(|due| *due <= lead) {
                        session.exchange.lead = due.max(session.exchange.lead);
                        session.settle(hub, Vec::new())?;
                    }
                    session.exchange.lead = lead;
                }
            }
            Ok(None)
        })
    }

    /// Acknowledges the messages that have just been given out, if any.
    pub(in crate::session) fn acknowledge(&mut self, span: Span) -> Result<()> {
        let (Some((system, seq)), Some((_, routes))) = (self.exchange.received.take(), &self.exchange.hub) else {
            return Ok(());
        };
        let request = propagate::Request::Ack { system: system.to_string(), seq };
        self.with_hub(&routes.clone(), span, |session, hub| session.settle(hub, vec![request]))
    }

    /// Fails if the script has used the hub, and leaves a destination without some of its view.
    pub(in crate::session) fn expect_whole_views(&mut self) -> Result<()> {
        let (true, Some((hub, routes))) = (std::mem::take(&mut self.exchange.is_used), &self.exchange.hub) else {
            return Ok(());
        };
        let Some(any) = routes.views.values().next() else { return Ok(()) };
        let Some(first) = hub.store().faults(1).map_err(|error| failure(error, any.span))?.pop() else { return Ok(()) };
        let title = format!("`{}` lacks some of its view", first.destination);
        let error = Diagnostic::new(
            Code::Data,
            title,
            routes.views.get(&*first.destination).unwrap_or(any).span,
            "published here",
        );
        Err(error.hint(format!("{first}\nit mends itself once that is corrected")))
    }

    pub(super) fn with_hub<T>(
        &mut self,
        routes: &Arc<Routes>,
        span: Span,
        work: impl FnOnce(&mut Self, &mut Hub) -> propagate::Result<T>,
    ) -> Result<T> {
        let folder = self.exchange.folder.as_deref().filter(|_| self.writes != Writes::Nothing);
        let open = || {
            Hub::open(folder, Retention::default())
                .map(|hub| (hub, Arc::default()))
                .map_err(|error| failure(error, span))
        };
        let (mut hub, mut loaded) = self.exchange.hub.take().map_or_else(open, Ok)?;
        let load = || {
            if !Arc::ptr_eq(&loaded, routes) {
                let (network, now) = (self.network_of(routes), propagate::now() + self.exchange.lead);
                let tally = hub.load(network, self, now)?;
                self.tell(tally);
                loaded = routes.clone();
            }
            work(self, &mut hub)
        };
        let done = load().map_err(|error| failure(error, span));
        (self.exchange.hub, self.exchange.is_used) = (Some((hub, loaded)), true);
        done
    }

    pub(super) fn settle(&mut self, hub: &mut Hub, requests: Vec<propagate::Request>) -> propagate::Result<()> {
        let (lead, runs_programs) = (self.exchange.lead, self.writes != Writes::Nothing);
        hub.settle(requests, self, &|| propagate::now().saturating_add(lead), runs_programs)
            .map(|tally| self.tell(tally))
    }

    fn tell(&self, Tally { parked, faults, .. }: Tally) {
        const MOST_TOLD: usize = 10;
        let rest =
            parked.len().checked_sub(MOST_TOLD + 1).map(|more| format!("{} more messages were parked", more + 1));
        let told =
            parked.iter().take(MOST_TOLD).map(|(lane, reason)| format!("a message for `{lane}` was parked: {reason}"));
        told.chain(rest).for_each(|note| self.control.note(note));
        let rest = faults.len().checked_sub(MOST_TOLD + 1).map(|more| format!("{} more rows have faults", more + 1));
        let told = faults.iter().take(MOST_TOLD).map(|(to, fault)| format!("`{to}` lacks some of its view: {fault}"));
        told.chain(rest).for_each(|note| self.control.note(note));
    }
}

fn table(messages: &[Delivered]) -> Rows {
    let body = |json: &String| Value::text(&propagate::plain(json));
    let row = |it: &Delivered| {
        [
            Value::Int(it.seq),
            Value::text(&it.schema),
            Value::text(&it.action),
            body(&it.body),
            it.before.as_ref().map_or(Value::Null, body),
        ]
    };
    let width = 4 + usize::from(messages.iter().any(|it| it.before.is_some()));
    Rows::of_table(&["seq", "schema", "action", "body", "before"][..width], &messages.iter().map(row).collect_vec())
}
