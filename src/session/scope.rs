//! The names and constructs that exist at one point of a script.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use crate::check::{Reference, Signature};
use crate::diagnostic::{Code, Diagnostic, Span, nearest};
use crate::lower::{Global, Lowering, builtins};
use crate::siql::StepId;
use crate::syntax::tree::scheme_name;
use crate::value::Name;

#[derive(Clone, Default)]
pub struct Scope {
    entries: HashMap<Name, Entry>,
    /// The step that took each deleted construct away.
    deleted: HashMap<Name, Span>,
    /// Names whose definition has an error. Neither they nor schemes that start with them are reported again.
    doubtful: HashSet<Name>,
}

#[derive(Clone)]
pub struct Entry {
    pub signature: Arc<Signature>,
    /// Missing where the definition could not be lowered.
    pub meaning: Option<Global>,
    pub construct: Option<Construct>,
}

/// A part of the schema.
#[derive(Clone)]
pub struct Construct {
    pub scheme: Vec<Name>,
    pub step: StepId,
    pub added: Span,
}

impl Scope {
    pub fn with_builtins(lowering: &mut Lowering) -> Self {
        let entry = |(name, signature, meaning): (&str, _, _)| {
            (
                name.into(),
                Entry { signature: Arc::new(signature), meaning: Some(lowering.define(meaning)), construct: None },
            )
        };
        Self { entries: builtins().map(entry).collect(), ..Self::default() }
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.entries.keys()
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name)
    }

    pub fn construct(&self, scheme: &[Name]) -> Option<&Construct> {
        self.get(&scheme_name(scheme))?.construct.as_ref()
    }

    /// The attributes of a relation, in the order in which they were added.
    pub fn attributes(&self, relation: &str) -> Vec<&Construct> {
        let constructs = self.entries.values().filter_map(|entry| entry.construct.as_ref());
        constructs
            .filter(|construct| matches!(&construct.scheme[..], [owner, _] if **owner == *relation))
            .sorted_by_key(|construct| (construct.added, construct.step))
            .collect()
    }

    pub fn define(&mut self, name: Name, entry: Entry) {
        self.entries.insert(name, entry);
    }

    /// Gives a step's rows a name. `scheme` is empty unless that name is a scheme.
    pub fn define_rows(&mut self, name: Name, scheme: Vec<Name>, step: StepId, added: Span, lowering: &mut Lowering) {
        let signature = Arc::new(Signature::of(&crate::value::Type::bag(lowering.pathway[step].ty.clone(), false)));
        let meaning = lowering.of_step(step);
        lowering.pathway.name_step(step, name.clone());
        self.define(
            name,
            Entry {
                signature,
                meaning: Some(lowering.define(meaning)),
                construct: Some(Construct { scheme, step, added }),
            },
        );
    }

    pub fn delete(&mut self, name: Name, step: Span) {
        self.entries.remove(&name);
        self.deleted.insert(name, step);
    }

    pub fn doubt(&mut self, name: Name) {
        self.entries.remove(&name);
        self.doubtful.insert(name);
    }

    pub fn is_doubtful(&self, parts: &[Name]) -> bool {
        self.doubtful.contains(&parts[0]) || self.doubtful.contains(&scheme_name(parts))
    }

    /// Why a name is not in scope, unless an earlier error already explains it.
    pub fn missing(&self, reference: &Reference, span: Span) -> Option<Diagnostic> {
        let name = &reference.name;
        if reference.recursive {
            let error =
                Diagnostic::new(Code::Name, format!("`{name}` is used in its own definition"), span, "not defined yet");
            return Some(error.hint("definitions cannot be recursive"));
        }
        self.absent(name, &reference.parts, reference.near.as_ref(), span)
    }

    pub fn absent(&self, name: &Name, parts: &[Name], local: Option<&Name>, span: Span) -> Option<Diagnostic> {
        if self.is_doubtful(parts) {
            return None;
        }
        if let Some(step) = self.deleted.get(name) {
            let error = Diagnostic::new(Code::Schema, format!("`{name}` was deleted"), span, "no longer in the schema")
                .label(*step, "by this step");
            return Some(error.hint("move this before that step, or use what the step's query reads"));
        }
        let is_scheme = *name != parts[0];
        let error = Diagnostic::new(
            Code::Name,
            format!("unknown {} `{name}`", if is_scheme { "construct" } else { "name" }),
            span,
            "not defined",
        );
        let near =
            if is_scheme { self.nearest_scheme(parts) } else { local.or_else(|| nearest(name, self.names())).cloned() };
        Some(error.hint(match (near, parts) {
            (Some(near), _) => format!("did you mean `{near}`?"),
            (None, [relation, _]) if self.construct(&parts[..1]).is_some() => {
                format!(
                    "the attributes of `{relation}` are {}",
                    self.attributes(relation).iter().take(40).map(|attribute| &attribute.scheme[1]).format(", ")
                )
            }
            (None, [_]) if self.construct(parts).is_some() => format!("did you mean `{}`?", scheme_name(parts)),
            _ if is_scheme => "declare a source, or add it with `addRel` or `addAtt`".to_owned(),
            _ => "define it with `let` or `source` first; text goes in \"double quotes\"".to_owned(),
        }))
    }

    fn nearest_scheme(&self, parts: &[Name]) -> Option<Name> {
        let schemes = self.entries.iter().filter_map(|(name, entry)| Some((name, &entry.construct.as_ref()?.scheme)));
        let alike = schemes.filter(|(_, scheme)| {
            scheme.len() == parts.len()
                && parts.iter().zip(*scheme).all(|(part, other)| nearest(part, [other]).is_some())
        });
        nearest(&scheme_name(parts), alike.map(|(name, _)| name)).cloned()
    }
}
