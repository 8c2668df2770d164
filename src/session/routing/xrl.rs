//! A dependency whose route is an XRL+ file.

use std::path::Path;

use super::Site;
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::propagate::inventory::Wording;
use crate::propagate::xrl::{Setting, Translation, translate};
use crate::session::compile::{Checked, Errors, Pass};
use crate::session::{Script, Session};
use crate::syntax::route::Routing;
use crate::syntax::tree::{Inner, Located, Statement, Word};
use crate::value::{Decimal, Value};

/// The `route` statement, with every place in the XML.
fn parsed(route: &Translation) -> Result<Located, Vec<Diagnostic>> {
    let mut parsed = crate::stack::grow(|| crate::syntax::parse(Default::default(), &route.text));
    if !parsed.diagnostics.is_empty() {
        return Err(parsed.diagnostics.iter().map(|error| error.relocate(|span| route.origin(span))).collect());
    }
    let Located { statement, span, spans } = parsed.statements.remove(0);
    Ok(Located { statement, span: route.origin(span), spans: spans.map(|span| route.origin(span)) })
}

impl Session {
    /// The text of the route that an XRL+ script is, with the parameters as its placeholders' values.
    pub fn xrl_as_route(&mut self, script: &Script) -> Result<String, Vec<Diagnostic>> {
        let value = |text: &str| {
            Decimal::parse(text).filter(|it| it.to_string() == text).map_or(Value::text(text), Value::Decimal)
        };
        let values: Vec<_> = self.parameters.iter().map(|(name, text)| (name.as_str().into(), value(text))).collect();
        let name =
            script.path.as_deref().and_then(Path::file_stem).map_or("main".into(), |stem| stem.to_string_lossy());
        let setting = Setting { name: &name, values: &values, given_at: None, has_system: None };
        let route = translate(self.number(script), &script.text, &setting).map_err(|error| vec![error])?;
        parsed(&route).map(|_| route.text)
    }

    pub(super) fn depend_on_xrl(
        &mut self,
        name: &Word,
        location: &Inner,
        given: Option<&Inner>,
        located: &Located,
        pass: &mut Pass,
    ) -> Checked<()> {
        let Site { spans, locals, .. } = Site::plain(&located.spans);
        let (at, given_at) = (spans.at(location.spot), spans.at(given.unwrap_or(location).spot));
        let written = self.header(location, &spans, &locals)?.plain();
        let values = match given.map(|given| self.header(given, &spans, &locals)).transpose()? {
            None => Vec::new(),
            Some(Value::Record(values)) => values,
            Some(_) => {
                let error =
                    Diagnostic::new(Code::Type, "the placeholders' values are a record", given_at, "this is not one");
                return Err(error.hint("write `with {limit: 5}`").into());
            }
        };
        let script = Script::read_xml(&self.script(at).folder.join(&written)).map_err(|error| {
            Diagnostic::new(Code::Source, format!("cannot read {written}: {error}"), at, "here")
                .hint("the path starts at this script's folder")
        })?;
        let script = Script { name: self.script(at).name_beside(&written), ..script };
        let (file, systems) = (self.number(&script), &self.scope.routes.systems);
        let has_system = |system: &str| systems.contains_key(system);
        let setting =
            Setting { name: &name.name, values: &values, given_at: Some(given_at), has_system: Some(&has_system) };
        let route = translate(file, &script.text, &setting).map_err(|error| vec![error]);
        let route = route.and_then(|translation| Ok((parsed(&translation)?, translation.text)));
        let done = route.map_err(Errors).and_then(|(route, text)| {
            let Statement::Routing(routing) = &*route.statement else { unreachable!("it is translated to a route") };
            let Routing::Route(syntax) = &**routing else { unreachable!("it is translated to a route") };
            self.depend(name, &spans, &syntax.body, &Site::plain(&route.spans), pass)?;
            self.routes_mut().wordings.insert(name.name.clone(), Wording::Xrl { file, route: text.into() });
            Ok(())
        });
        done.map_err(|errors| errors.for_dependency(located.span))
    }
}
