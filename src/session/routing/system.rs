//! A system's schemas, and the ways in which a route names them.

use std::sync::Arc;

use itertools::Itertools;

use super::Site;
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::propagate::live::View;
use crate::propagate::network::{Endpoint, Field, Form, find};
use crate::propagate::route::Step;
use crate::session::Session;
use crate::session::compile::{Checked, Pass};
use crate::session::source::column_type;
use crate::siql::{Function, XmlCall};
use crate::spelling::suggestion;
use crate::syntax::route::Routing;
use crate::syntax::tree::{Entry, Expr, ExprKind, Inner, Spans, Statement, Word, scheme_name};
use crate::value::{Decimal, Name, Type, Value};

/// The store keeps a schema's type in JSON, where a record takes three of the 128 levels that can be read.
const MAX_DEPTH: usize = 40;

/// A schema as it is written. Without its name, it is the system's only one.
#[derive(Clone)]
pub struct Address {
    pub system: Name,
    pub schema: Option<Name>,
    pub span: Span,
}

/// The literal in `name literal`.
fn literal_after<'e>(name: &str, expr: &'e Expr) -> Option<(&'e Value, &'e Expr)> {
    let ExprKind::Apply(function, arguments) = &expr.kind else { return None };
    match (&function.kind, &arguments[..]) {
        (ExprKind::Name(own), [argument @ Expr { kind: ExprKind::Literal(value), .. }]) if **own == *name => {
            Some((value, argument))
        }
        _ => None,
    }
}

/// `depth` is the number of records and bags round it.
fn field(written: &Expr, depth: usize, spans: &Spans) -> Result<Field> {
    if depth > MAX_DEPTH {
        let title = format!("a schema may nest {MAX_DEPTH} deep");
        return Err(Diagnostic::new(Code::Limit, title, spans.at(written.spot), "too deep").hint("make it a `string`"));
    }
    let refuse = |title: &str| {
        let hint = "a type is `int`, `string`, `decimal(2)` and the like, a record such as `{city: string}`, or a bag such as `[string]`";
        Diagnostic::new(Code::Type, title, spans.at(written.spot), "here").hint(hint)
    };
    Ok(match &written.kind {
        ExprKind::Name(name) => match column_type(&Word { name: name.clone(), spot: written.spot }, spans)? {
            Type::Decimal(_) => Field::OpenDecimal,
            Type::Xml { .. } => return Err(refuse("a field cannot be `xml`; make it a `string`, which `toXml` reads")),
            ty => Field::Single(ty),
        },
        ExprKind::Bag(element) if element.len() == 1 => Field::Bag(Box::new(field(&element[0], depth + 1, spans)?)),
        ExprKind::Record(entries) if !entries.is_empty() => {
            let named = entries.iter().map(|entry| match entry {
                Entry::Field(name, ty) => Ok((name.name.clone(), field(ty, depth + 1, spans)?)),
                Entry::Spread(_) => Err(refuse("a type takes no `..`")),
            });
            let fields: Vec<_> = named.try_collect()?;
            if let Some(name) = fields.iter().map(|(name, _)| name).duplicates().next() {
                return Err(refuse(&format!("the field `{name}` stands twice")));
            }
            Field::Record(fields)
        }
        _ => match literal_after("decimal", written) {
            Some((&Value::Int(scale), _)) if (0..=Decimal::DIGITS.into()).contains(&scale) => {
                Field::Single(Type::Decimal(scale as u8))
            }
            _ => return Err(refuse("this is not a type")),
        },
    })
}

fn key_of(form: &Form, key: &[Word], spans: &Spans) -> Result<Vec<usize>> {
    let place = |word: &Word| {
        let refuse = |title: String, hint: String| {
            Diagnostic::new(Code::Schema, title, spans.at(word.spot), "in this key").hint(hint)
        };
        let Form::Record(Field::Record(fields)) = form else {
            return Err(refuse("an XML schema has no key".into(), "only a record has fields to make one of".into()));
        };
        fields.iter().position(|(name, _)| *name == word.name).ok_or_else(|| {
            let names = || fields.iter().map(|(name, _)| name);
            let hint =
                suggestion(&word.name, names()).unwrap_or_else(|| format!("its fields are {}", names().format(", ")));
            refuse(format!("this schema has no field `{}`", word.name), hint)
        })
    };
    key.iter().map(place).collect()
}

impl Session {
    pub(super) fn declare_system(
        &mut self,
        system: &Word,
        place: Option<&(Inner, Option<Inner>)>,
        schemas: &[Inner],
        site: &Site,
        pass: &mut Pass,
    ) -> Checked<()> {
        let (system, mut endpoints) = (&system.name, Vec::new());
        let (attachment, adaptor) = place.map(|place| self.attach(place, site)).transpose()?.unzip();
        for inner in schemas {
            let Statement::Routing(schema) = &*inner.statement else { continue };
            let Routing::Schema { name, form, key } = &**schema else { unreachable!("the grammar puts a schema here") };
            let whole = Word { name: format!("{system}.{}", name.name).into(), spot: name.spot };
            pass.routing.declare("schema", &whole, &site.spans)?;
            let wanted = literal_after("table", form).map(|(name, _)| name);
            let table = self.table(adaptor.as_deref(), wanted, site.spans.at(form.spot))?;
            let form = match &table {
                Some(table) => Form::Record(Field::Record(table.fields.clone())),
                None => self.form(form, &site.spans)?,
            };
            let key = match &table {
                Some(table) if key.is_empty() => table.primary_key.clone(),
                _ => key_of(&form, key, &site.spans)?,
            };
            endpoints.push(Arc::new(Endpoint {
                system: system.clone(),
                schema: name.name.clone(),
                name: whole.name,
                form,
                key,
                table,
            }));
        }
        let routes = self.routes_mut();
        routes.attached.shift_remove(system);
        routes.attached.extend(attachment.map(|attachment| (system.clone(), attachment)));
        if routes.systems.insert(system.clone(), endpoints).is_some() {
            let writes_it =
                |(step, _): &(Step, Name)| matches!(step, Step::Propagate { to, .. } if to.system == *system);
            let using = routes.dependencies.extract_if(.., |_, it| {
                it.arms.iter().any(|arm| arm.from.system == *system) || it.steps.iter().any(writes_it)
            });
            pass.routing.dropped.extend(using.map(|(name, _)| name));
            routes.sources.retain(|_, source| source.endpoint.system != *system);
            let is_cut_off = |view: &View| {
                view.to.system == *system || view.sources.iter().any(|it| !routes.sources.contains_key(it))
            };
            pass.routing
                .dropped
                .extend(routes.views.extract_if(.., |_, view| is_cut_off(view)).map(|(_, view)| view.name.clone()));
        }
        Ok(())
    }

    fn form(&mut self, written: &Expr, spans: &Spans) -> Result<Form> {
        match (&written.kind, literal_after("xsd", written)) {
            (ExprKind::Name(name), _) if &**name == "xml" => Ok(Form::Xml(None)),
            (ExprKind::Record(_), _) => field(written, 0, spans).map(Form::Record),
            (_, Some((Value::Text(location), literal))) => {
                let (xml, named_at) = (&self.engine.xml, spans.at(literal.spot));
                let call = XmlCall { function: Function::Validate, named_at, is_named: true, is_on_node: false };
                let schema = xml.schema(&xml.folder(named_at), call, location);
                let schema = schema.map_err(|error| {
                    xml.diagnostic(&error.into(), Code::Source, named_at, Some((named_at, "it is named here".into())))
                })?;
                Ok(Form::Xml(Some(schema)))
            }
            _ => {
                let error = Diagnostic::new(Code::Type, "this is not a schema", spans.at(written.spot), "here");
                Err(error.hint("write a record such as `{id: int, name: string}`, or `xml`, or `xsd \"file.xsd\"`"))
            }
        }
    }

    /// What an expression names, if it is written as one or more schemas.
    pub(super) fn addresses(&self, expr: &Expr, site: &Site) -> Option<Vec<Address>> {
        let span = site.spans.at(expr.spot);
        match &expr.kind {
            ExprKind::Name(name) if site.locals.argument(name).is_some() => None,
            ExprKind::Name(name) => Some(
                site.addresses
                    .get(name)
                    .cloned()
                    .unwrap_or_else(|| vec![Address { system: name.clone(), schema: None, span }]),
            ),
            ExprKind::Field(system, schema) => {
                let named = |it: Address| {
                    it.schema.is_none().then(|| Address { schema: Some(schema.name.clone()), span, ..it })
                };
                self.addresses(system, site)?.into_iter().map(named).collect()
            }
            ExprKind::Bag(all) if !all.is_empty() => {
                all.iter().map(|it| self.addresses(it, site)).collect::<Option<Vec<_>>>().map(|all| all.concat())
            }
            _ => None,
        }
    }

    /// Whether an argument that looks like a schema is one. A name by itself may also be a value's or a source's.
    pub(super) fn means_system(&self, Address { system, schema, .. }: &Address) -> bool {
        let scope = &self.scope;
        let is_value = scope.definitions.contains_key(system)
            || scope.schema.get(&scheme_name(std::slice::from_ref(system))).is_some();
        match scope.routes.systems.contains_key(system) {
            true => schema.is_some() || !is_value,
            false => schema.is_some() && !is_value,
        }
    }

    pub(super) fn endpoint(&self, Address { system, schema, span }: &Address) -> Checked<Arc<Endpoint>> {
        find(&self.scope.routes.systems, system, schema.as_deref()).cloned().map_err(|why| {
            let hint = "a schema is named after its system, as in `hr.person`, once `system hr { schema person = ...; }` has declared it";
            self.scope.unless_doubted([system], || Diagnostic::new(Code::Name, why.to_string(), *span, "here").hint(hint))
        })
    }

    pub(super) fn endpoints(&self, expr: &Expr, site: &Site) -> Checked<Vec<Arc<Endpoint>>> {
        let addresses = self.addresses(expr, site).ok_or_else(|| {
            let error = Diagnostic::new(Code::Type, "this is not a system's schema", site.spans.at(expr.spot), "here");
            error.hint("write `crm.contact`; a template's parameter has to be given one")
        })?;
        addresses.iter().map(|address| self.endpoint(address)).collect()
    }
}
