//! Declares systems, routes and dependencies. `flow` makes steps of a route, `call` runs its functions, and `exchange`
//! sends and receives.

mod attached;
mod call;
mod consult;
mod cycles;
mod exchange;
mod flow;
mod inventory;
mod live;
mod paths;
mod setting;
mod system;
mod tool;
mod xrl;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::Session;
use super::compile::{Checked, Errors, Pass};
use super::pathway::{Declared, Locals, parameters};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::propagate::inventory::Wording;
use crate::propagate::live::{Source, View};
use crate::propagate::network::Endpoint;
use crate::propagate::route::Dependency;
use crate::spelling::suggestion;
use crate::syntax::route::Routing;
use crate::syntax::tree::{self, Inner, Located, Spans, Word};
use crate::value::Name;
pub use exchange::{Exchange, Request};
use system::Address;

/// What the scripts so far have declared.
#[derive(Clone, Default)]
pub struct Routes {
    systems: IndexMap<Name, Vec<Arc<Endpoint>>>,
    attached: IndexMap<Name, attached::Attachment>,
    templates: HashMap<Name, Declared<tree::Pathway>>,
    dependencies: IndexMap<Name, Arc<Dependency>>,
    /// For each dependency, where each of its steps is written.
    spans: HashMap<Name, Arc<[Span]>>,
    wordings: HashMap<Name, Wording>,
    /// By the names of the schemas that they follow, and of those that they are published to.
    sources: IndexMap<Name, Arc<Source>>,
    views: IndexMap<Name, Arc<View>>,
}

/// What one script has declared.
#[derive(Default)]
pub struct Progress {
    /// Each name after its kind, and where it stands.
    declared: HashMap<(&'static str, Name), Span>,
    /// The dependencies that went with the systems that it declared again.
    dropped: Vec<Name>,
}

/// What the statements of a route see.
struct Site {
    spans: Spans,
    locals: Locals,
    /// The parameters that stand for schemas.
    addresses: HashMap<Name, Vec<Address>>,
}

impl Site {
    fn plain(spans: &Spans) -> Self {
        Self { spans: spans.clone(), locals: Locals::default(), addresses: HashMap::new() }
    }
}

impl Routes {
    pub fn systems(&self) -> impl Iterator<Item = &Name> {
        self.systems.keys()
    }

    pub fn schemas(&self, system: &str) -> &[Arc<Endpoint>] {
        self.systems.get(system).map_or(&[], Vec::as_slice)
    }
}

impl Progress {
    /// A later script may replace what an earlier one declared, but within one that would silently cut a system off.
    fn declare(&mut self, kind: &'static str, name: &Word, spans: &Spans) -> Checked<()> {
        let at = spans.at(name.spot);
        let Some(first) = self.declared.insert((kind, name.name.clone()), at) else { return Ok(()) };
        let error =
            Diagnostic::new(Code::Name, format!("the {kind} `{}` is declared twice", name.name), at, "again here");
        Err(error.label(first, "first here").hint("rename or remove one of them").into())
    }
}

impl Errors {
    /// Those in a template or an XRL file also point at the dependency that uses it.
    fn for_dependency(self, dependency: Span) -> Self {
        let is_in_it =
            |place: Span| place.file == dependency.file && (dependency.start..=dependency.end).contains(&place.start);
        let placed = |error: Diagnostic| {
            if is_in_it(error.place()) { error } else { error.label(dependency, "for this dependency") }
        };
        Self(self.0.into_iter().map(placed).collect())
    }
}

impl Session {
    fn routes_mut(&mut self) -> &mut Routes {
        Arc::make_mut(&mut self.scope.routes)
    }

    pub(super) fn lower_routing(
        &mut self,
        routing: &Routing,
        located: &Located,
        pass: &mut Pass,
    ) -> Checked<Option<Request>> {
        let site = Site::plain(&located.spans);
        match routing {
            Routing::System(name, place, schemas) => {
                pass.routing.declare("system", name, &site.spans)?;
                self.declare_system(name, place.as_ref(), schemas, &site, pass)?
            }
            Routing::Route(route) if route.parameters.is_empty() => {
                self.depend(&route.name, &site.spans, &route.body, &site, pass)?;
                let wording = Wording::Route { route: route.clone(), spans: site.spans, arguments: Vec::new() };
                self.routes_mut().wordings.insert(route.name.name.clone(), wording);
            }
            Routing::Route(route) => {
                pass.routing.declare("template", &route.name, &site.spans)?;
                let template = Declared::new(route, located, &self.scope, pass);
                self.routes_mut().templates.insert(route.name.name.clone(), template);
            }
            Routing::Dependency(name, template, arguments) => {
                self.instantiate(name, template, arguments, located, pass)?
            }
            Routing::Xrl(name, location, values) => {
                self.depend_on_xrl(name, location, values.as_ref(), located, pass)?
            }
            Routing::Publish(query, to) => {
                self.publish(query, to, located, pass)?;
                return Ok(Some(Request::publishing(self.scope.routes.clone())));
            }
            _ => return self.lower_request(routing, &site).map(Some),
        }
        Ok(None)
    }

    fn instantiate(
        &mut self,
        name: &Word,
        template: &Word,
        arguments: &[Inner],
        located: &Located,
        pass: &mut Pass,
    ) -> Checked<()> {
        let (routes, wanted, caller) = (&self.scope.routes, &template.name, Site::plain(&located.spans));
        let template = routes.templates.get(wanted).cloned().ok_or_else(|| {
            let hint = match suggestion(wanted, routes.templates.keys()) {
                _ if routes.dependencies.contains_key(wanted) => {
                    "a route without parameters is active as it is written".into()
                }
                Some(meant) => meant,
                None => format!("declare it as `route {wanted}(source, destination) {{ ... }}`, or import it"),
            };
            let title = format!("unknown template `{wanted}`");
            self.scope.unless_doubted([wanted], || {
                Diagnostic::new(Code::Name, title, caller.spans.at(template.spot), "not declared").hint(hint)
            })
        })?;
        let mut site = Site::plain(&template.spans_for(located.span));
        site.locals.home = Some(template.home.clone());
        for (parameter, argument) in
            parameters(&template.syntax, arguments.len(), located.span)?.into_iter().zip(arguments)
        {
            match self
                .addresses(argument.expression(), &caller)
                .filter(|all| all.iter().all(|it| self.means_system(it)))
            {
                Some(addresses) => drop(site.addresses.insert(parameter, addresses)),
                None => {
                    site.locals.arguments.push((parameter, self.argument(argument, &caller.spans, &caller.locals)?))
                }
            }
        }
        self.check_xml(pass)?;
        let done = self.depend(name, &caller.spans, &template.syntax.body, &site, pass);
        done.map_err(|errors| errors.for_dependency(located.span))?;
        let arguments = arguments.iter().map(|argument| caller.spans.at(argument.spot)).collect();
        let wording = Wording::Route { route: template.syntax, spans: template.spans, arguments };
        self.routes_mut().wordings.insert(name.name.clone(), wording);
        Ok(())
    }

    /// Makes a route active under a name, which has its own `spans`.
    fn depend(&mut self, name: &Word, spans: &Spans, body: &[Inner], site: &Site, pass: &mut Pass) -> Checked<()> {
        pass.routing.declare("dependency", name, spans)?;
        let (dependency, spans) = flow::compile(self, name.name.clone(), spans.at(name.spot), body, site, pass)?;
        self.routes_mut().spans.insert(name.name.clone(), spans.into());
        self.routes_mut().dependencies.insert(name.name.clone(), Arc::new(dependency));
        Ok(())
    }

    /// The faults that only a whole script shows.
    pub(super) fn check_routes(&self, progress: &Progress) -> Vec<Diagnostic> {
        let routes = &self.scope.routes;
        let gone = progress
            .dropped
            .iter()
            .filter(|name| {
                !routes.dependencies.contains_key(*name) && !routes.views.values().any(|view| view.name == **name)
            })
            .join(", ");
        if !gone.is_empty() {
            self.control.note(format!("a system was declared again, so these have to be too: {gone}"));
        }
        if progress.declared.is_empty() {
            Vec::new()
        } else {
            [cycles::through_views(routes), cycles::faults(routes)].concat()
        }
    }
}
