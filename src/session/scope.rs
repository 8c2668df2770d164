//! What the names and schemes in a statement stand for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::compile::{Checked, Errors};
use super::guard::Guard;
use super::pathway::{Application, Argument, Declared, Locals};
use super::schema::{Extent, Schema};
use super::{Session, activity, routing};
use crate::check::{Reference, Signature};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::lower::{Global, Lowering, Meaning, builtins};
use crate::siql::{Form, Target};
use crate::spelling::suggestion;
use crate::syntax::tree::{self, Ask, Label, Scheme, scheme_name};
use crate::value::{Name, Type, Value};

pub type Definitions = HashMap<Name, Entry>;

/// Everything that a faulty script must leave as it was.
#[derive(Clone)]
pub struct Scope {
    pub stdlib: Arc<Definitions>,
    /// What scripts have defined with `let`.
    pub definitions: Definitions,
    /// The latest `it` that stands for a result shown at a prompt, which is no view of the user's.
    pub last_result: Option<Global>,
    pub schema: Schema,
    pub pathways: HashMap<Name, Declared<tree::Pathway>>,
    /// The pathways applied and not yet reversed.
    pub applied: Vec<Application>,
    pub activities: Vec<activity::Declared>,
    pub targets: Vec<Target>,
    /// The folders and URLs that `allow` has named.
    pub allowed: Vec<url::Url>,
    pub routes: Arc<routing::Routes>,
    /// Names whose definition has an error. Neither they nor schemes that start with them are reported again.
    doubtful: HashSet<Name>,
    /// Whether a failed `apply` or `import` left it unknown what exists.
    pub is_uncertain: bool,
}

#[derive(Clone)]
pub struct Entry {
    pub signature: Arc<Signature>,
    /// Missing where the definition could not be lowered.
    pub meaning: Option<Global>,
}

impl Scope {
    pub fn new(lowering: &mut Lowering) -> Self {
        let entry = |(name, signature, meaning): (&str, _, _)| {
            (name.into(), Entry { signature: Arc::new(signature), meaning: Some(lowering.define(meaning)) })
        };
        let (definitions, pathways, applied, activities, targets, doubtful) = Default::default();
        Self {
            stdlib: Arc::new(builtins().map(entry).collect()),
            definitions,
            last_result: None,
            schema: Schema::new(),
            pathways,
            applied,
            activities,
            targets,
            allowed: Vec::new(),
            routes: Arc::default(),
            doubtful,
            is_uncertain: false,
        }
    }

    /// Makes what has been defined so far part of the library.
    pub fn seal(&mut self) {
        Arc::make_mut(&mut self.stdlib).extend(self.definitions.drain());
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.stdlib.keys().chain(self.definitions.keys()).chain(self.schema.names())
    }

    pub fn doubt(&mut self, name: Name) {
        self.doubtful.insert(name);
    }

    /// The error, unless an earlier one about any of these names explains it.
    pub fn unless_doubted<'a>(
        &self,
        names: impl IntoIterator<Item = &'a Name>,
        error: impl FnOnce() -> Diagnostic,
    ) -> Errors {
        if self.is_uncertain || names.into_iter().any(|name| self.doubtful.contains(name)) {
            Errors::default()
        } else {
            error().into()
        }
    }

    /// Fails without a word if a step on one of these constructs had an error, which may be why it is still there.
    pub fn expect_undoubted<'a>(&self, names: impl IntoIterator<Item = &'a Name>) -> Checked<()> {
        if names.into_iter().any(|name| self.doubtful.contains(name)) { Err(Errors::default()) } else { Ok(()) }
    }

    pub fn absent(&self, name: &Name, labels: &[Name], at: Span) -> Errors {
        self.unless_doubted([name, &labels[0]], || self.schema.absent(name, labels, at))
    }
}

impl Session {
    /// An entry for data of a known type.
    pub(super) fn entry(&mut self, (meaning, ty): (Meaning, Type)) -> Entry {
        Entry { signature: Arc::new(Signature::of(&ty)), meaning: Some(self.lowering.define(meaning)) }
    }

    pub(super) fn rows_entry(&mut self, step: crate::siql::StepId) -> Entry {
        let (meaning, ty) = (self.lowering.of_step(step), self.lowering.pathway[step].ty.clone());
        self.entry((meaning, Type::bag(ty, false)))
    }

    pub(super) fn value_entry(&mut self, value: &Value, span: Span) -> Checked<Entry> {
        let known = self.lowering.of_value(value, span)?;
        Ok(self.entry(known))
    }

    pub(super) fn look_up(&mut self, reference: &Reference, locals: &Locals, at: Span) -> Checked<Entry> {
        let name = &reference.name;
        match (&reference.scheme, locals.argument(name)) {
            (Some(scheme), _) => return self.ask(scheme, locals, at),
            (None, Some(Argument::Scheme(labels))) => return self.rows_of(labels, at),
            (None, Some(Argument::Value { entry, .. })) => return Ok(entry.clone()),
            (None, None) => {}
        }
        // In a pathway, a name means what it did where the pathway was written, if it meant anything there.
        let (written, later) = locals
            .home
            .as_ref()
            .map_or((&self.scope.definitions, None), |home| (&home.definitions, Some(&self.scope.definitions)));
        let is_relation =
            !locals.in_library() && self.scope.schema.get(&scheme_name(std::slice::from_ref(name))).is_some();
        match written.get(name) {
            Some(entry) => return Ok(entry.clone()),
            None if is_relation => return self.records_of(std::slice::from_ref(name), at),
            None => {}
        }
        self.scope.stdlib.get(name).or_else(|| later?.get(name)).cloned().ok_or_else(|| self.unknown(reference, at))
    }

    fn unknown(&self, reference: &Reference, at: Span) -> Errors {
        let name = &reference.name;
        if let Some(error) = reference.misplaced(at) {
            return error.into();
        }
        if self.scope.routes.systems().any(|system| system == name) {
            return Diagnostic::new(Code::Name, format!("`{name}` is a system, which a query cannot read"), at, "here")
                .hint(format!("`source rows from {name}.SCHEMA;` gives the rows of one of its schemas"))
                .into();
        }
        let scheme = scheme_name(std::slice::from_ref(name));
        self.scope.unless_doubted([name, &scheme], || {
            let unknown = || reference.unknown(at, self.scope.names().chain(self.scope.routes.systems()));
            self.scope.schema.taken_away(&scheme, name, at).unwrap_or_else(unknown)
        })
    }

    /// The labels of a scheme, with what is spliced into it.
    pub(super) fn labels(&self, written: &[Label], locals: &Locals, at: Span) -> Checked<Vec<Name>> {
        let mut labels = Vec::new();
        for label in written {
            match label {
                Label::Name(name) => labels.push(name.clone()),
                // It nests too deep, which the parser has reported.
                Label::Nested(inner) if inner.is_empty() => return Err(Errors::default()),
                Label::Nested(inner) => match &self.labels(inner, locals, at)?[..] {
                    [node] => labels.push(node.clone()),
                    edge => labels.push(scheme_name(edge)),
                },
                Label::Splice(name) => {
                    match locals.argument(name) {
                        Some(Argument::Scheme(inner)) => labels.extend_from_slice(inner),
                        Some(Argument::Value { text: Some(text), .. }) => labels.push(text.clone()),
                        _ => {
                            let error = Diagnostic::new(
                                Code::Name,
                                format!("`${name}` has no name to splice"),
                                at,
                                "in this scheme",
                            );
                            return Err(error.hint("`$` takes a pathway's parameter or a `for` variable that holds a scheme or some text").into());
                        }
                    }
                }
            }
        }
        Ok(labels)
    }

    fn ask(&mut self, scheme: &Scheme, locals: &Locals, at: Span) -> Checked<Entry> {
        let labels = self.labels(&scheme.labels, locals, at)?;
        let (name, schema) = (scheme_name(&labels), &self.scope.schema);
        let names = |constructs: Vec<&super::schema::Construct>| {
            Value::Bag(constructs.iter().map(|construct| Value::Text(construct.own_label().clone())).collect())
        };
        let answer = match scheme.ask {
            Ask::Rows => return self.rows_of(&labels, at),
            Ask::Records => return self.records_of(&labels, at),
            Ask::Rejects | Ask::Reasons => return self.rejects(&labels, scheme.ask, at),
            Ask::Name => Value::Text(labels[labels.len() - 1].clone()),
            Ask::Exists => Value::Bool(schema.get(&name).is_some()),
            Ask::Attributes if schema.get(&name).is_none() => return Err(self.scope.absent(&name, &labels, at)),
            Ask::Attributes => names(schema.attributes(&name)),
            Ask::Constructs => {
                self.kind(&labels[0], at)?;
                names(self.scope.schema.all(|construct| construct.kind == labels[0]))
            }
        };
        self.value_entry(&answer, at)
    }

    fn rows_of(&self, labels: &[Name], at: Span) -> Checked<Entry> {
        let name = scheme_name(labels);
        match self.scope.schema.get(&name).map(|construct| &construct.extent) {
            Some(Extent::Rows(entry, _)) => Ok(entry.clone()),
            Some(_) => {
                Err(Diagnostic::new(Code::Schema, format!("`{name}` is a constraint, and has no rows"), at, "here")
                    .hint("`verify` checks it")
                    .into())
            }
            None => Err(self.scope.absent(&name, labels, at)),
        }
    }

    fn rejects(&mut self, labels: &[Name], ask: Ask, at: Span) -> Checked<Entry> {
        let name = &labels[0];
        if let Some(index) = self.activity_named(name) {
            return Ok(self.rejected_entry(index, ask)?);
        }
        let is_relation =
            !self.scope.definitions.contains_key(name) && self.scope.schema.get(&scheme_name(labels)).is_some();
        if !is_relation || ask == Ask::Reasons {
            let hint = match suggestion(name, self.activities().map(|activity| &activity.name)) {
                _ if is_relation => {
                    format!("`rejects {name}` has the lines that the source sets aside, each with its reason")
                }
                Some(meant) => meant,
                None => format!("declare it as `activity {name}(input = ...) = ...;`"),
            };
            let title = format!("`{name}` is not an activity");
            return Err(self.scope.unless_doubted([name], || {
                Diagnostic::new(Code::Name, title, at, format!("so it has no {}", ask.word())).hint(hint)
            }));
        }
        let step = self.scope.schema.get(&scheme_name(labels)).and_then(|construct| construct.step());
        let rejects = match step.map(|step| &self.lowering.pathway[step].form) {
            Some(&Form::Source(source, _)) => self.rejects_of(source, at),
            _ => None,
        };
        rejects.ok_or_else(|| {
            Diagnostic::new(Code::Source, format!("`{}` has no rejects", labels[0]), at, "not read from a file")
                .hint("`rejects R` has the lines that a source `with {onError: \"reject\"}` sets aside")
                .into()
        })
    }

    /// A source's own rows while its constructs are as declared, and else a record for each key.
    fn records_of(&mut self, labels: &[Name], at: Span) -> Checked<Entry> {
        self.rows_of(labels, at)?;
        let (name, schema) = (scheme_name(labels), &self.scope.schema);
        if let ([_], Some(entry)) = (labels, schema.records.get(&labels[0])) {
            return Ok(entry.clone());
        }
        let keys = schema.get(&name).and_then(|construct| construct.step()).expect("it has rows");
        let attributes = schema
            .attributes(&name)
            .into_iter()
            .filter_map(|attribute| Some((attribute.own_label().clone(), attribute.step()?)))
            .collect_vec();
        let (records, repeated) = self.lowering.records(keys, &attributes, at)?;
        self.guards.insert(records, Guard::OneRecordAKey { repeated, relation: name });
        let entry = self.rows_entry(records);
        if let [relation] = labels {
            self.lowering.pathway.name_step(records, relation.clone());
            self.scope.schema.records.insert(relation.clone(), entry.clone());
        }
        Ok(entry)
    }
}
