//! Systems that are `at` a place: their tables, and what a run does with their adaptors.

use std::path::Path;

use super::exchange::failure;
use super::{Routes, Site};
use crate::adapt::{self, Adaptor, Fault, Host, Receipt};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::io::Request;
use crate::propagate::network::Table;
use crate::propagate::{self, Hub, Retention, Store};
use crate::session::compile::{Checked, Errors};
use crate::session::{Script, Session, Writes};
use crate::syntax::tree::Inner;
use crate::value::Value;

/// Where a system is.
#[derive(Clone)]
pub struct Attachment {
    pub request: Request,
    pub span: Span,
}

/// The hub of a run, which does each request at once.
struct Running<'a>(&'a mut Session, &'a mut Hub);

impl Host for Running<'_> {
    fn submit(&mut self, request: propagate::Request) -> Receipt {
        let outcome = self.0.settle(self.1, vec![request]);
        self.0.rest();
        Box::new(|| Ok(outcome?))
    }
}

fn diagnostic(fault: Fault, span: Span) -> Diagnostic {
    match fault {
        Fault::Stopped => Diagnostic::cancelled(span),
        other => Diagnostic::new(Code::Source, other.to_string(), span, "here"),
    }
}

impl Session {
    pub(super) fn attach(
        &mut self,
        (location, options): &(Inner, Option<Inner>),
        site: &Site,
    ) -> Checked<(Attachment, Box<dyn Adaptor>)> {
        let span = site.spans.at(location.spot);
        let refuse =
            |title: &str, span, hint: &str| Errors::from(Diagnostic::new(Code::Source, title, span, "here").hint(hint));
        let Value::Text(text) = self.header(location, &site.spans, &site.locals)? else {
            return Err(refuse(
                "a system's place is text",
                span,
                "write `at \"sqlite:shop.db\"` or `at env \"SHOP_URL\"`",
            ));
        };
        self.secrets.learn(&text);
        let options = match options {
            None => Vec::new(),
            Some(options) => match self.header(options, &site.spans, &site.locals)? {
                Value::Record(fields) => fields,
                _ => {
                    return Err(refuse(
                        "`with` takes a record of options",
                        site.spans.at(options.spot),
                        "write `with {name: value}`",
                    ));
                }
            },
        };
        let folder = self.script(span).folder.clone();
        let request = Request { folder, location: text, declared: Vec::new(), key: Vec::new(), options };
        let adaptor = adapt::of(&request).map_err(|error| error.diagnostic(span))?;
        Ok((Attachment { request, span }, adaptor))
    }

    /// The table that a schema names, if its system is at a database.
    pub(super) fn table(
        &self,
        adaptor: Option<&dyn Adaptor>,
        name: Option<&Value>,
        span: Span,
    ) -> Result<Option<Table>> {
        let refuse = |title: &str, hint: &str| Err(Diagnostic::new(Code::Schema, title, span, "here").hint(hint));
        match (adaptor.filter(|adaptor| adaptor.has_tables()), name) {
            (None, None) => Ok(None),
            (Some(adaptor), Some(Value::Text(name))) => {
                let store =
                    self.tables_store.as_deref().map(Store::open).transpose().map_err(|error| failure(error, span))?;
                adaptor.table(name, store.as_ref(), &self.control).map(Some).map_err(|fault| diagnostic(fault, span))
            }
            (Some(_), _) => refuse("a database's schemas are its tables", "write `table \"orders\"`"),
            (None, Some(_)) => {
                refuse("only a system at a database has tables", "write `system shop at \"sqlite:shop.db\" { ... }`")
            }
        }
    }

    /// An error for each table that the script reads, and whose changes cannot be captured.
    pub(in crate::session) fn uncapturable(&self) -> Vec<Diagnostic> {
        let routes: &Routes = &self.scope.routes;
        if routes.attached.is_empty() {
            return Vec::new();
        }
        let (network, mut errors) = (self.network_of(routes), Vec::<Diagnostic>::new());
        for (system, Attachment { span, .. }) in &routes.attached {
            let read = routes.systems[system].iter().filter(|endpoint| network.is_read(endpoint));
            for error in read.filter_map(|endpoint| endpoint.table.as_ref()?.uncapturable.clone()) {
                if errors.iter().all(|known| known.title != error.message) {
                    errors.push(error.diagnostic(*span));
                }
            }
        }
        errors
    }

    /// With a store that lasts, a run passes on what has changed at its systems until all is quiet.
    pub(in crate::session) fn catch_up(&mut self) -> Result<(), Vec<Diagnostic>> {
        let (routes, folder) =
            (self.scope.routes.clone(), self.exchange.folder.clone().filter(|_| self.writes == Writes::Everything));
        let (Some((_, Attachment { span, .. })), Some(folder)) = (routes.attached.first(), folder) else {
            return Ok(());
        };
        if let errors @ [_, ..] = &self.uncapturable()[..] {
            return Err(errors.into());
        }
        self.control.begin("catching up with the systems".into());
        let done = self.guarded(*span, |session| {
            let outcome = session.with_hub(&routes, *span, |session, hub| {
                let (network, control) = (hub.network().clone(), session.control());
                session.settle(hub, Vec::new())?;
                Ok(adapt::catch_up(&network, &folder, &mut Running(session, hub), &control))
            });
            outcome?.map_err(|fault| {
                Diagnostic { labels: Vec::new(), ..diagnostic(fault, *span) }.label(*span, "while catching up")
            })
        });
        done.map_err(|error| vec![error])
    }

    /// Removes what adaptors have made at these systems of a script, or without any at all of them. With a store, which no
    /// server may be using, only what was made for that. Gives a line for each thing.
    pub fn detach(
        &mut self,
        script: &Script,
        systems: &[String],
        store: Option<&Path>,
    ) -> Result<Vec<String>, Vec<Diagnostic>> {
        self.begin();
        self.answered = None;
        let prepared = self.prepare(script);
        self.rest();
        let start = Span { file: crate::diagnostic::FileId(prepared?.file as u32), start: 0, end: 0 };
        let (routes, network, mut lines) = (&self.scope.routes, self.network_of(&self.scope.routes), Vec::new());
        if let Some(name) = systems.iter().find(|name| !routes.attached.contains_key(&***name)) {
            return Err(vec![Diagnostic::new(
                Code::Name,
                format!("no system `{name}` is `at` a place"),
                start,
                "in this script",
            )]);
        }
        let hub = store.map(|folder| Hub::open(Some(folder), Retention::default())).transpose();
        let hub = hub.map_err(|error| vec![failure(error, start)])?;
        for (system, Attachment { span, .. }) in &routes.attached {
            if systems.is_empty() || systems.iter().any(|name| **name == **system) {
                let removed = adapt::detach(&network, system, hub.as_ref().map(Hub::store), &self.control);
                let removed = removed.map_err(|fault| vec![diagnostic(fault, *span)])?;
                lines.extend(removed.iter().map(|thing| format!("{system}: removed {thing}")));
            }
        }
        Ok(lines)
    }
}
