//! The types of expressions, and the list of what can be queried.

use itertools::Itertools;

use crate::diagnostic::{Code, Diagnostic};
use crate::session::answer::Question;
use crate::session::pathway::Locals;
use crate::session::schema::Construct;
use crate::session::{Script, Session};
use crate::siql::Form;
use crate::syntax::tree::Statement;
use crate::value::{Name, Quoted, Type};

/// A source, a view, or a construct that is not an attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    /// As a script spells it.
    pub name: String,
    /// `source`, `view`, or the kind of a construct.
    pub kind: String,
    /// The name and the type of each field, if its rows are records.
    pub columns: Vec<(String, String)>,
    pub key: Vec<String>,
    /// It is empty for a constraint.
    pub ty: String,
}

impl Relation {
    fn new(name: String, kind: &str, row: Option<&Type>) -> Self {
        let columns = row.iter().flat_map(|row| row.fields()).map(|(name, ty)| (name.to_string(), ty.to_string()));
        let ty = row.map(|row| format!("[{row}]")).unwrap_or_default();
        Self { name, kind: kind.into(), columns: columns.collect(), key: Vec::new(), ty }
    }
}

impl Session {
    /// The type of a script that is one expression: exact for data, and general for a function. It runs no query.
    pub fn type_of(&mut self, expression: &Script) -> Result<String, Vec<Diagnostic>> {
        self.begin();
        let (parsed, start) = self.parse(expression);
        let located = match &parsed.statements[..] {
            _ if !parsed.diagnostics.is_empty() => return Err(parsed.diagnostics.clone()),
            [only] if matches!(*only.statement, Statement::Show(_)) => only,
            others => {
                let place = others.last().map_or(start, |last| last.span);
                let error = Diagnostic::new(Code::Syntax, "only one expression has a type", place, "here");
                return Err(vec![error.hint("write an expression, such as `map upper` or `[o.id | o <- orders]`")]);
            }
        };
        let checked =
            self.guarded(located.span, |session| Ok(session.check_statement(located, &Locals::default(), false)));
        let (typed, context) = checked.map_err(|error| vec![error])?;
        let general = typed.shown.as_ref().map(ToString::to_string).unwrap_or_default();
        if context.is_ok() && typed.shown.as_ref().is_some_and(|shown| shown.has_function()) {
            return Ok(general);
        }
        // This settles the types of the columns that it reads.
        let prepared = self.prepare(expression);
        self.connections.close();
        let pathway = &self.lowering.pathway;
        Ok(match &prepared?.questions[..] {
            [(Question::Single(step), _)] => pathway[*step].ty.to_string(),
            [(Question::Bag(rows) | Question::Held { rows, .. }, _)] => format!("[{}]", pathway[*rows].ty),
            _ => general,
        })
    }

    /// The sources and other constructs in the order in which they came, and then the views by name.
    pub fn relations(&self) -> Vec<Relation> {
        let schema = &self.scope.schema;
        let is_column = |construct: &Construct| {
            construct.owner().and_then(|owner| schema.get(owner)).is_some_and(|owner| owner.ends.is_empty())
        };
        let constructs = schema.all(|construct| !is_column(construct)).into_iter().map(|it| self.relation(it));
        let views = self.scope.definitions.iter().sorted_by_key(|(name, _)| *name).filter_map(|(name, entry)| {
            let Type::Bag { element, .. } = self.exact_type(entry)? else { return None };
            Some(Relation::new(Quoted(name).as_variable(), "view", Some(&element)))
        });
        constructs.chain(views).collect()
    }

    fn relation(&self, construct: &Construct) -> Relation {
        let pathway = &self.lowering.pathway;
        let step = construct.step().map(|step| &pathway[step]);
        let (name, record): (&Name, _) = match &construct.labels[..] {
            [name] if step.is_some() => (name, self.record_type(name)),
            _ => return Relation::new(construct.name().to_string(), &construct.kind, step.map(|step| &step.ty)),
        };
        let bare = Quoted(name).as_variable();
        match step.map(|step| &step.form) {
            Some(Form::Source(id, _)) => {
                let key = pathway[*id].key.iter().map(|column| &pathway[*id].row.fields()[*column].0);
                let key = key.filter(|column| record.position(column).is_some()).map(ToString::to_string).collect();
                Relation { key, ..Relation::new(bare, "source", Some(&record)) }
            }
            _ if record.fields().is_empty() => {
                Relation::new(construct.name().to_string(), &construct.kind, step.map(|step| &step.ty))
            }
            _ => Relation::new(bare, &construct.kind, Some(&record)),
        }
    }
}
