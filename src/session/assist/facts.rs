//! What each statement was found to define. Much of it, such as a file's columns, cannot be told from the text.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use crate::check::Signature;
use crate::lower::Meaning;
use crate::propagate::network::Form;
use crate::session::compile::Pass;
use crate::session::scope::Entry;
use crate::session::{Script, Session};
use crate::siql;
use crate::syntax::route::Routing;
use crate::syntax::tree::{Located, Statement, Word, scheme_name};
use crate::value::{Name, Type};

/// Names in different spaces do not hide each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Value,
    /// The bare names of sources and other nodes.
    Relation,
    Scheme,
    Pathway,
    /// The kinds of construct.
    Kind,
    System,
    /// Each as `system.schema`.
    Schema,
    Template,
    Dependency,
}

/// What a name or a word is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Keyword,
    /// A local name.
    Variable,
    Value,
    Function,
    View,
    Source,
    Scheme,
    Field,
    Type,
    Option,
    File,
    Folder,
    Pathway,
    System,
    Schema,
    Route,
}

impl Kind {
    pub fn name(self) -> &'static str {
        const NAMES: [&str; 16] = [
            "keyword", "variable", "value", "function", "view", "source", "scheme", "field", "type", "option", "file",
            "folder", "pathway", "system", "schema", "route",
        ];
        NAMES[self as usize]
    }

    pub(crate) fn of_value(signature: &Signature) -> Self {
        match signature.arity() {
            0 if signature.is_bag() => Self::View,
            0 => Self::Value,
            _ => Self::Function,
        }
    }
}

/// What one name stands for from some statement on.
#[derive(Clone)]
pub struct Fact {
    pub space: Space,
    pub name: Name,
    /// It has none if the name is gone.
    pub kind: Option<Kind>,
    pub signature: Option<Arc<Signature>>,
    pub exact: Option<Type>,
}

impl Fact {
    pub fn new(space: Space, name: Name, kind: Option<Kind>) -> Self {
        Self { space, name, kind, signature: None, exact: None }
    }

    fn typed(space: Space, name: Name, kind: Kind, ty: Type) -> Self {
        Self { space, name, kind: Some(kind), signature: Some(Arc::new(Signature::of(&ty))), exact: Some(ty) }
    }
}

#[derive(Clone, Default)]
pub struct Facts {
    /// A statement that failed has none.
    pub(crate) statements: HashMap<Arc<Statement>, Option<Arc<[Fact]>>>,
    /// The record type of each source that has been opened, by its location.
    pub(crate) rows: HashMap<Name, Type>,
}

/// The names that a statement spells out as it defines them.
pub fn definitions(statement: &Statement) -> Vec<(&Word, Space, Kind)> {
    let one = |word, space, kind| vec![(word, space, kind)];
    match statement {
        Statement::Let(binding) | Statement::Param(binding) => {
            binding.pattern.variables().map(|word| (word, Space::Value, Kind::Value)).collect()
        }
        Statement::LetTrace(name, _) => one(name, Space::Value, Kind::Value),
        Statement::Activity(activity) => one(&activity.name, Space::Value, Kind::View),
        Statement::Target(target) => one(&target.name, Space::Value, Kind::View),
        Statement::Source(source) => one(&source.name, Space::Relation, Kind::Source),
        Statement::Pathway(pathway) => one(&pathway.name, Space::Pathway, Kind::Pathway),
        Statement::Construct(construct) => one(&construct.name, Space::Kind, Kind::Type),
        Statement::Routing(routing) => match &**routing {
            Routing::System(name, ..) => one(name, Space::System, Kind::System),
            Routing::Schema { name, .. } => one(name, Space::Schema, Kind::Schema),
            Routing::Route(route) if !route.parameters.is_empty() => one(&route.name, Space::Template, Kind::Route),
            Routing::Route(route) => one(&route.name, Space::Dependency, Kind::Route),
            Routing::Dependency(name, ..) | Routing::Xrl(name, ..) => one(name, Space::Dependency, Kind::Route),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

impl Session {
    pub(crate) fn facts(&self) -> Arc<Facts> {
        self.facts.clone()
    }

    /// The scripts that it has read after the library, in order.
    pub(crate) fn scripts_read(&self) -> &[Script] {
        &self.scripts[crate::session::LIBRARY.len()..]
    }

    /// Everything that scripts have put in scope.
    pub(crate) fn defined(&self) -> Vec<Fact> {
        let scope = &self.scope;
        let constructs = scope.schema.all(|_| true).into_iter().map(|construct| construct.labels.clone()).collect_vec();
        let values = scope.definitions.iter().map(|(name, entry)| self.value_fact(name, entry));
        let systems = scope.routes.systems().flat_map(|system| self.system_facts(system));
        let pathways = scope.pathways.iter().filter(|(name, own)| {
            !self.first_scope.pathways.get(*name).is_some_and(|given| Arc::ptr_eq(&given.syntax, &own.syntax))
        });
        let pathways = pathways.map(|(name, _)| Fact::new(Space::Pathway, name.clone(), Some(Kind::Pathway)));
        let kinds = scope.schema.kinds.keys().filter(|name| !self.first_scope.schema.kinds.contains_key(*name));
        let kinds = kinds.map(|name| Fact::new(Space::Kind, name.clone(), Some(Kind::Type)));
        self.schema_facts(&constructs).into_iter().chain(values).chain(systems).chain(pathways).chain(kinds).collect()
    }

    /// Notes what an outermost statement has just defined.
    pub(in crate::session) fn learn(&mut self, located: &Located, is_done: bool, pass: &Pass) {
        let (changed, statement) = (std::mem::take(&mut self.scope.schema.changed), &located.statement);
        if self.is_running || pass.in_library {
            return;
        }
        let facts = match self.editing.as_mut().and_then(|editing| editing.recall(located)) {
            Some(earlier) => Some(earlier),
            None => is_done.then(|| [self.schema_facts(&changed), self.own_facts(statement)].concat().into()),
        };
        Arc::make_mut(&mut self.facts).statements.insert(statement.clone(), facts);
    }

    fn own_facts(&self, statement: &Statement) -> Vec<Fact> {
        let values = &self.scope.definitions;
        let is_sql = |script: &Script| script.path.as_deref().is_some_and(super::is_sql);
        if matches!(statement, Statement::Import(_)) && self.scripts.last().is_some_and(is_sql) {
            let is_model = |entry: &Entry| match entry.meaning.map(|global| self.lowering.meaning(global)) {
                Some(Meaning::Bag(query)) => is_sql(self.script(self.lowering.queries[query].span)),
                _ => false,
            };
            return values.iter().filter(|(_, it)| is_model(it)).map(|(name, it)| self.value_fact(name, it)).collect();
        }
        let facts = definitions(statement).into_iter().flat_map(|(Word { name, .. }, space, _)| match space {
            Space::Value => values.get(name).map(|entry| self.value_fact(name, entry)).into_iter().collect(),
            Space::System => self.system_facts(name),
            _ => Vec::new(),
        });
        facts.collect()
    }

    fn value_fact(&self, name: &Name, entry: &Entry) -> Fact {
        let (kind, signature) = (Some(Kind::of_value(&entry.signature)), Some(entry.signature.clone()));
        Fact { space: Space::Value, name: name.clone(), kind, signature, exact: self.exact_type(entry) }
    }

    pub(super) fn exact_type(&self, entry: &Entry) -> Option<Type> {
        fn of(session: &Session, meaning: &Meaning) -> Option<Type> {
            match meaning {
                Meaning::Data(data) => Some(data.ty().clone()),
                Meaning::Bag(query) => Some(Type::bag(session.lowering.queries[*query].ty.clone(), false)),
                Meaning::Compound(shape, parts) => {
                    Some(shape.with_parts(parts.iter().map(|part| of(session, part)).collect::<Option<Vec<_>>>()?))
                }
                _ => None,
            }
        }
        of(self, &self.lowering.meaning(entry.meaning?))
    }

    /// A system's type is a record of its schemas.
    fn system_facts(&self, system: &Name) -> Vec<Fact> {
        let ty = |form: &Form| if let Form::Record(field) = form { field.ty() } else { Type::XML };
        let schemas = self.scope.routes.schemas(system);
        let whole = Type::Record(schemas.iter().map(|it| (it.schema.clone(), ty(&it.form))).collect());
        let each = schemas.iter().map(|it| Fact::typed(Space::Schema, it.name.clone(), Kind::Schema, ty(&it.form)));
        [Fact::typed(Space::System, system.clone(), Kind::System, whole)].into_iter().chain(each).collect()
    }

    /// What the constructs with these labels are now, and the relations that they belong to.
    fn schema_facts(&self, changed: &[Vec<Name>]) -> Vec<Fact> {
        let rows = |name: &Name| Some(&self.lowering.pathway[self.scope.schema.get(name)?.step()?]);
        let schemes = changed.iter().unique().map(|labels| scheme_name(labels)).map(|name| match rows(&name) {
            Some(step) => Fact::typed(Space::Scheme, name, Kind::Scheme, Type::bag(step.ty.clone(), false)),
            None => Fact::new(Space::Scheme, name, None),
        });
        let relations = changed.iter().map(|labels| &labels[0]).unique().map(|name| {
            let Some(step) = rows(&scheme_name(std::slice::from_ref(name))) else {
                return Fact::new(Space::Relation, name.clone(), None);
            };
            let kind = if matches!(step.form, siql::Form::Source(..)) { Kind::Source } else { Kind::View };
            Fact::typed(Space::Relation, name.clone(), kind, Type::bag(self.record_type(name), false))
        });
        schemes.chain(relations).collect()
    }

    /// That of the rows which a relation's bare name gives.
    pub(super) fn record_type(&self, relation: &Name) -> Type {
        let schema = &self.scope.schema;
        if let Some(records) = schema.records.get(relation).and_then(|entry| self.exact_type(entry)) {
            return records.element().clone();
        }
        let attributes = schema.attributes(&scheme_name(std::slice::from_ref(relation)));
        let fields = attributes.into_iter().filter_map(|attribute| {
            Some((attribute.own_label().clone(), self.lowering.pathway[attribute.step()?].ty.part(1).clone()))
        });
        Type::Record(fields.collect())
    }
}
