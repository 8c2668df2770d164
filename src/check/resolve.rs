//! Which outer names a statement reads, and the names that it binds twice.

use itertools::Itertools;

use super::Complaint;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::spelling::{did_you_mean, nearest};
use crate::syntax::tree::*;
use crate::value::Name;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Names {
    pub references: Vec<Reference>,
    /// Each SQL text, with the local names that are in scope there.
    pub sql: Vec<(Word, Vec<Name>)>,
    pub complaints: Vec<Complaint>,
}

/// A use of a name or scheme that the statement does not bind itself.
#[derive(Debug, PartialEq, Eq)]
pub struct Reference {
    pub name: Name,
    /// The scheme that the name is the key of.
    pub scheme: Option<Scheme>,
    pub spot: Spot,
    /// A local variable that it may be a misspelling of.
    pub near: Option<Name>,
    /// Whether it stands in the definition of that same name.
    pub recursive: bool,
}

impl Reference {
    /// The error for a name that cannot stand here, whatever is in scope.
    pub fn misplaced(&self, at: Span) -> Option<Diagnostic> {
        if self.recursive {
            let title = format!("`{}` is used in its own definition", self.name);
            return Some(
                Diagnostic::new(Code::Name, title, at, "not defined yet").hint("definitions cannot be recursive"),
            );
        }
        (&*self.name == "sql").then(|| {
            Diagnostic::new(Code::Name, "`sql` takes one text, written after it", at, "here")
                .hint("write `(sql \"\"\"select ...\"\"\")`; the SQL itself may name a `param` or any other value")
        })
    }

    /// The error for a name that is none of those `known`.
    pub fn unknown<'a>(&'a self, at: Span, known: impl Iterator<Item = &'a Name>) -> Diagnostic {
        let hint = match self.near.as_ref().or_else(|| nearest(&self.name, known)) {
            Some(near) => did_you_mean(near),
            None => "define it with `let` or `source` first; text goes in \"double quotes\"".to_owned(),
        };
        Diagnostic::new(Code::Name, format!("unknown name `{}`", self.name), at, "not defined").hint(hint)
    }
}

pub fn resolve(statement: &Statement) -> Names {
    let mut resolver = Resolver::default();
    resolver.statement(statement);
    resolver.found
}

#[derive(Default)]
struct Resolver {
    locals: Vec<Name>,
    defining: Vec<Name>,
    found: Names,
}

impl Resolver {
    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Show(query)
            | Statement::Step(Step { operand: Operand::Query(query), .. })
            | Statement::Assert(Assert { condition: query, .. }) => self.expr(query),
            Statement::Let(binding) | Statement::Param(binding) => self.binding(binding),
            Statement::Source(source) => {
                self.distinct(source.columns.iter().map(|(column, _)| column), "column");
                self.distinct(&source.key, "key column");
                match &source.rows {
                    SourceRows::Inline(rows) => self.expr(rows),
                    SourceRows::File { location, options } => {
                        [location].into_iter().chain(options).for_each(|expr| self.expr(expr))
                    }
                }
            }
            Statement::Trace(trace) | Statement::LetTrace(_, trace) => {
                [&trace.query].into_iter().chain(&trace.stops).for_each(|query| self.expr(query));
                self.bind(&trace.pattern);
                trace.condition.iter().for_each(|condition| self.expr(condition));
            }
            Statement::Export(Export { query, location, options }) => {
                [query, location].into_iter().chain(options).for_each(|expr| self.expr(expr))
            }
            Statement::Target(Target { name, columns, key, query, location, options }) => {
                self.distinct(columns.iter().map(|(column, _)| column), "column");
                self.distinct(key, "key column");
                self.defining.push(name.name.clone());
                [query, location].into_iter().chain(options).for_each(|expr| self.expr(expr))
            }
            Statement::Activity(Activity { name, inputs, parameters, body, rejects }) => {
                let named = || inputs.iter().chain(parameters);
                self.distinct(named().map(|(name, _)| name), "name");
                self.defining.push(name.name.clone());
                named().for_each(|(_, value)| self.expr(value));
                self.locals.extend(named().map(|(name, _)| name.name.clone()));
                self.expr(body);
                self.locals.push(name.name.clone());
                rejects.iter().for_each(|rejects| self.expr(rejects));
            }
            Statement::Explain(inner) => self.statement(inner),
            Statement::Pathway(pathway) => self.distinct(&pathway.parameters, "parameter"),
            // What the others hold is checked when it is carried out.
            _ => {}
        }
    }

    fn expr(&mut self, expr: &Expr) {
        let outer = self.locals.len();
        crate::stack::grow(|| match &expr.kind {
            ExprKind::Name(name) if self.locals.contains(name) => {}
            ExprKind::Name(name) => self.refer(name.clone(), None, expr.spot),
            ExprKind::Scheme(scheme) => self.refer(scheme.key(), Some(scheme.clone()), expr.spot),
            ExprKind::Sql(text) => self.found.sql.push((text.clone(), self.locals.clone())),
            ExprKind::Wildcard => {
                let error = Complaint::new(Code::Name, "`_` is not a value", expr.spot, "only a pattern may hold `_`");
                self.found.complaints.push(error.hint("give the part a name in its pattern, and use that name here"));
            }
            ExprKind::Lambda(lambda) => {
                self.distinct(lambda.parameters.iter().flat_map(Pattern::variables), "variable");
                lambda.parameters.iter().for_each(|parameter| self.bind_always(parameter));
                self.expr(&lambda.body);
            }
            ExprKind::Let(binding, body) => {
                self.binding(binding);
                self.expr(body);
            }
            ExprKind::Comprehension(head, qualifiers) => {
                self.qualifiers(qualifiers);
                self.expr(head);
            }
            other => {
                if let ExprKind::Record(entries) = other {
                    let fields = entries
                        .iter()
                        .filter_map(|entry| if let Entry::Field(field, _) = entry { Some(field) } else { None });
                    self.distinct(fields, "field");
                }
                other.children().into_iter().for_each(|child| self.expr(child));
            }
        });
        self.locals.truncate(outer);
    }

    fn refer(&mut self, name: Name, scheme: Option<Scheme>, spot: Spot) {
        let (near, recursive) = (nearest(&name, &self.locals).cloned(), self.defining.contains(&name));
        self.found.references.push(Reference { name, scheme, spot, near, recursive });
    }

    fn binding(&mut self, binding: &Binding) {
        let outer = self.defining.len();
        self.defining.extend(binding.pattern.variables().map(|word| word.name.clone()));
        self.expr(&binding.value);
        self.defining.truncate(outer);
        self.bind_always(&binding.pattern);
    }

    fn qualifiers(&mut self, qualifiers: &[Qualifier]) {
        let mut drawn: Vec<&Word> = Vec::new();
        for qualifier in qualifiers {
            qualifier.exprs().for_each(|expr| self.expr(expr));
            if let Qualifier::Generator(Binding { pattern, .. }) = qualifier {
                for word in pattern.variables() {
                    if let Some(earlier) = drawn.iter().find(|earlier| earlier.name == word.name) {
                        let name = &word.name;
                        let error = Complaint::new(
                            Code::Name,
                            format!("two generators bind `{name}`"),
                            word.spot,
                            "bound again here",
                        );
                        let hint =
                            format!("to join on it, call this one `{name}'` and add the condition `{name} = {name}'`");
                        self.found.complaints.push(error.label(earlier.spot, "first bound here").hint(hint));
                    }
                }
                drawn.extend(pattern.variables());
            }
            if let Qualifier::Generator(binding) | Qualifier::Let(binding) = qualifier {
                self.bind(&binding.pattern);
            }
        }
    }

    fn bind(&mut self, pattern: &Pattern) {
        self.distinct(pattern.variables(), "variable");
        for leaf in pattern.leaves() {
            match leaf {
                Pattern::Bind(word) => self.locals.push(word.name.clone()),
                Pattern::Constant(constant) => self.expr(constant),
                _ => {}
            }
        }
    }

    /// Binds a pattern that has no row to skip, and so has to match.
    fn bind_always(&mut self, pattern: &Pattern) {
        for leaf in pattern.leaves() {
            if let Pattern::Constant(constant) = leaf {
                let error = Complaint::new(Code::Name, "this pattern may not match", constant.spot, "a literal");
                let hint = "only a comprehension or a trace can skip a row: `[x | (\"a\", x) <- bag]`";
                self.found.complaints.push(error.hint(hint));
            }
        }
        self.bind(pattern);
    }

    fn distinct<'a>(&mut self, words: impl IntoIterator<Item = &'a Word>, what: &str) {
        for word in words.into_iter().duplicates_by(|word| &word.name) {
            let error =
                Complaint::new(Code::Name, format!("the {what} `{}` stands twice", word.name), word.spot, "again here");
            self.found.complaints.push(error.hint("rename or remove one of them"));
        }
    }
}
