//! Every name that a statement spells, and what it does there.

use std::ops::Range;

use super::analysis::spelled;
use crate::check::inside;
use crate::session::assist::{Space, definitions};
use crate::syntax::route::{Call, Routing};
use crate::syntax::tree::*;
use crate::syntax::{self, Token};
use crate::value::{Name, Value, unquoted};

#[derive(Clone, PartialEq)]
pub enum Role {
    /// A variable, by the place where it is bound.
    Local(usize),
    /// An outer name.
    Outer(Space),
    /// The name that this statement defines.
    Own(Space),
    /// A label of a scheme, with the name of the whole if nothing is spliced into it.
    Label { is_first: bool, scheme: Option<Name> },
    /// A field or a column. After a plain name, it may also be that system's schema.
    Field(Option<Name>),
}

#[derive(Clone)]
pub struct Mention {
    pub range: Range<usize>,
    pub name: Name,
    pub role: Role,
    pub spot: Spot,
    pub defines: bool,
    /// Whether it also names a field, as in `{name}`.
    pub is_pun: bool,
}

#[derive(Default)]
pub struct Mentions {
    /// In the order of the text.
    pub all: Vec<Mention>,
    pub schemes: Vec<Scheme>,
    pub sql: Vec<Name>,
    /// The other text literals.
    pub texts: Vec<Name>,
}

struct Walk<'a> {
    text: &'a str,
    spans: &'a Spans,
    locals: Vec<(Name, Role)>,
    /// A route's messages, which last to its end.
    messages: Vec<(Name, Role)>,
    found: Mentions,
}

impl Mentions {
    /// The spans of the statement count in `text`.
    pub fn of(located: &Located, text: &str) -> Self {
        let mut walk =
            Walk { text, spans: &located.spans, locals: Vec::new(), messages: Vec::new(), found: Self::default() };
        walk.statement(&located.statement);
        // The parser repeats some names, as the argument of a route's function.
        walk.found.all.sort_by_key(|mention| mention.range.start);
        walk.found.all.dedup_by_key(|mention| mention.range.start);
        walk.found
    }
}

impl Walk<'_> {
    /// The words at a spot, which may take in brackets and comments, each with whether a `$` precedes it.
    fn words(&self, spot: Spot) -> Vec<(Range<usize>, bool)> {
        let (span, mut is_spliced) = (self.spans.at(spot), false);
        let tokens = syntax::lex(&self.text[span.start..span.end]).filter(|(_, token, _)| *token != Token::Comment);
        let words = tokens.filter_map(|(start, token, end)| {
            let follows_splice = std::mem::replace(&mut is_spliced, token == Token::Splice);
            let is_word = matches!(token, Token::Name | Token::Wildcard) || token.is_reserved();
            is_word.then_some((span.start + start..span.start + end, follows_splice))
        });
        words.collect()
    }

    fn push(&mut self, range: Range<usize>, spot: Spot, role: Role, defines: bool) {
        let name = unquoted(&self.text[range.clone()]);
        self.found.all.push(Mention { range, name, role, spot, defines, is_pun: false });
    }

    /// In `before m`, the name is the last word.
    fn word(&self, spot: Spot) -> Option<Range<usize>> {
        self.words(spot).pop().map(|(range, _)| range)
    }

    fn mention(&mut self, spot: Spot, role: Role, defines: bool) {
        self.word(spot).into_iter().for_each(|range| self.push(range, spot, role.clone(), defines));
    }

    fn local(&self, name: &str) -> Option<Role> {
        self.messages.iter().chain(&self.locals).rfind(|(own, _)| **own == *name).map(|(_, role)| role.clone())
    }

    fn read(&mut self, spot: Spot, space: Space) {
        let Some(range) = self.word(spot) else { return };
        let role = self.local(&unquoted(&self.text[range.clone()])).unwrap_or(Role::Outer(space));
        self.push(range, spot, role, false);
    }

    fn bind(&mut self, word: &Word) {
        let role = Role::Local(self.word(word.spot).map_or(0, |range| range.start));
        self.mention(word.spot, role.clone(), true);
        self.locals.push((word.name.clone(), role));
    }

    /// A message that is made again is still the same variable.
    fn message(&mut self, word: &Word) {
        match self.messages.iter().find(|(own, _)| *own == word.name) {
            Some((_, role)) => self.mention(word.spot, role.clone(), true),
            None => {
                self.bind(word);
                self.messages.extend(self.locals.pop());
            }
        }
    }

    fn fields<'w>(&mut self, words: impl IntoIterator<Item = &'w Word>) {
        words.into_iter().for_each(|word| self.mention(word.spot, Role::Field(None), false));
    }

    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) {
        exprs.into_iter().for_each(|expr| self.expr(expr));
    }

    fn block<'s>(&mut self, body: impl IntoIterator<Item = &'s Inner>) {
        body.into_iter().for_each(|inner| crate::stack::grow(|| self.statement(&inner.statement)));
    }

    fn statement(&mut self, statement: &Statement) {
        let outer = self.locals.len();
        let is_binding = matches!(statement, Statement::Let(_) | Statement::Param(_));
        for (word, space, _) in definitions(statement).into_iter().filter(|_| !is_binding) {
            self.mention(word.spot, Role::Own(space), true);
        }
        match statement {
            Statement::Show(expr) | Statement::Import(expr) | Statement::Allow(expr) => self.expr(expr),
            Statement::Assert(assert) => self.expr(&assert.condition),
            Statement::Let(binding) | Statement::Param(binding) => {
                self.expr(&binding.value);
                let first = self.found.all.len();
                self.pattern(&binding.pattern);
                self.found.all[first..]
                    .iter_mut()
                    .filter(|it| it.defines)
                    .for_each(|it| it.role = Role::Own(Space::Value));
            }
            Statement::Source(Source { columns, key, rows, .. }) => {
                self.fields(columns.iter().map(|(column, _)| column).chain(key));
                match rows {
                    SourceRows::Inline(rows) => self.expr(rows),
                    SourceRows::File { location, options } => self.exprs([location].into_iter().chain(options)),
                }
            }
            Statement::Target(Target { columns, key, query, location, options, .. }) => {
                self.fields(columns.iter().map(|(column, _)| column).chain(key));
                self.exprs([query, location].into_iter().chain(options));
            }
            Statement::Export(Export { query, location, options }) => {
                self.exprs([query, location].into_iter().chain(options))
            }
            Statement::Step(step) => self.step(step),
            Statement::Trace(trace) | Statement::LetTrace(_, trace) => {
                self.exprs([&trace.query].into_iter().chain(&trace.stops));
                self.fields(&trace.cell);
                self.pattern(&trace.pattern);
                self.exprs(&trace.condition);
            }
            Statement::Explain(inner) => self.statement(inner),
            Statement::Activity(Activity { name, inputs, parameters, body, rejects }) => {
                self.exprs(inputs.iter().chain(parameters).map(|(_, value)| value));
                inputs.iter().chain(parameters).for_each(|(name, _)| self.bind(name));
                self.expr(body);
                self.locals.push((name.name.clone(), Role::Own(Space::Value)));
                self.exprs(rejects);
            }
            Statement::Pathway(pathway) => {
                pathway.parameters.iter().for_each(|parameter| self.bind(parameter));
                self.block(&pathway.body);
            }
            Statement::Construct(construct) => {
                construct.labels.iter().for_each(|label| self.bind(label));
                self.ends(construct);
                self.block(&construct.rules);
            }
            Statement::Apply(apply) => {
                self.mention(apply.name.spot, Role::Outer(Space::Pathway), false);
                self.block(&apply.arguments);
            }
            Statement::For(variable, bag, body) => {
                self.block([bag]);
                self.bind(variable);
                self.block(body);
            }
            Statement::If(condition, yes, no) => self.block([condition].into_iter().chain(yes).chain(no)),
            Statement::Language(constructs) => self.block(constructs),
            Statement::Routing(routing) => self.routing(routing),
            Statement::Verify | Statement::Broken(_) => {}
        }
        self.locals.truncate(outer);
    }

    /// The tree keeps only the numbers of the labels in a construct's ends, so they are read from the text.
    fn ends(&mut self, construct: &Construct) {
        let (start, mut is_spliced) = (self.spans.at(construct.name.spot).end, false);
        let shape = syntax::lex(&self.text[start..]).filter(|(_, token, _)| *token != Token::Comment);
        for (from, token, to) in
            shape.take_while(|(_, it, _)| !matches!(it, Token::OpenCurly | Token::CloseCurly | Token::Semicolon))
        {
            let range = start + from..start + to;
            if std::mem::replace(&mut is_spliced, token == Token::Splice)
                && let Some(role) = self.local(&unquoted(&self.text[range.clone()]))
            {
                self.push(range, construct.name.spot, role, false);
            }
        }
    }

    fn step(&mut self, Step { verb, kind, scheme, operand }: &Step) {
        self.mention(kind.spot, Role::Outer(Space::Kind), false);
        self.found.all.last_mut().into_iter().for_each(|step| step.name = kind.name.clone());
        let is_node = scheme.labels.len() == 1 && &*kind.name != "Constraint";
        self.scheme(scheme, &*kind.name != "Constraint", is_node && matches!(verb, Verb::Add | Verb::Extend));
        match operand {
            Operand::Query(query) => self.expr(query),
            Operand::NewName(new) => self.scheme(new, is_node || new.labels.len() > 1, is_node),
            Operand::None => {}
        }
    }

    fn scheme(&mut self, scheme: &Scheme, starts_with_relation: bool, defines: bool) {
        let (words, whole) = (self.words(scheme.spot), spelled(&scheme.labels));
        // A name may be given as text.
        if let ([], [Label::Name(name)]) = (&words[..], &scheme.labels[..]) {
            self.found.texts.push(name.clone());
        }
        for (index, (range, is_spliced)) in words.into_iter().enumerate() {
            let role = match scheme.ask {
                _ if is_spliced => self.local(&unquoted(&self.text[range.clone()])).unwrap_or(Role::Field(None)),
                Ask::Rejects | Ask::Reasons => Role::Outer(Space::Value),
                _ => Role::Label { is_first: index == 0 && starts_with_relation, scheme: whole.clone() },
            };
            self.push(range, scheme.spot, role, defines && !is_spliced);
        }
    }

    fn routing(&mut self, routing: &Routing) {
        match routing {
            Routing::Route(route) => {
                // They are bound as messages are, since a message may take the name of one.
                for parameter in &route.parameters {
                    self.message(parameter);
                }
                self.block(&route.body);
            }
            Routing::System(.., schemas) => self.block(schemas),
            Routing::Schema { key, .. } => self.fields(key),
            Routing::Dependency(_, template, _) => self.mention(template.spot, Role::Outer(Space::Template), false),
            Routing::Send(send) => {
                self.mention(send.system.spot, Role::Outer(Space::System), false);
                send.schema
                    .iter()
                    .for_each(|it| self.mention(it.spot, Role::Field(Some(send.system.name.clone())), false));
            }
            Routing::Receive(system) => self.mention(system.spot, Role::Outer(Space::System), false),
            Routing::Publish(query, to) => {
                self.block([query]);
                self.address(to);
            }
            Routing::Arm { from, name, by } => {
                self.address(from);
                self.message(name);
                self.block(by);
            }
            Routing::Transform(Call { value, name, .. }) | Routing::Filter(Call { value, name, .. }) => {
                self.block([value]);
                name.iter().for_each(|name| self.message(name));
            }
            Routing::Propagate { message, to, policy, .. } => {
                self.read(message.spot, Space::Value);
                self.address(to);
                if let [newest, field] = &policy[..]
                    && &*newest.name == "newest"
                {
                    self.mention(field.spot, self.local(&field.name).unwrap_or(Role::Field(None)), false);
                }
            }
            Routing::Exec { command, input } => {
                self.block([command]);
                input.iter().for_each(|input| self.read(input.spot, Space::Value));
            }
            _ => {}
        }
        self.block(inside(routing));
    }

    /// One or more schemas.
    fn address(&mut self, expr: &Expr) {
        let first = self.found.all.len();
        self.expr(expr);
        let outer = self.found.all[first..].iter_mut().filter(|mention| mention.role == Role::Outer(Space::Value));
        outer.for_each(|mention| mention.role = Role::Outer(Space::System));
    }

    fn expr(&mut self, expr: &Expr) {
        let outer = self.locals.len();
        crate::stack::grow(|| match &expr.kind {
            ExprKind::Name(_) => self.read(expr.spot, Space::Value),
            ExprKind::Literal(Value::Text(text)) => self.found.texts.push(text.clone()),
            ExprKind::Sql(text) => self.found.sql.push(text.name.clone()),
            ExprKind::Scheme(scheme) => {
                self.found.schemes.push(scheme.clone());
                self.scheme(scheme, true, false);
            }
            ExprKind::Field(record, field) => {
                self.expr(record);
                let owner = if let ExprKind::Name(name) = &record.kind { Some(name.clone()) } else { None };
                self.mention(field.spot, Role::Field(owner.filter(|name| self.local(name).is_none())), false);
            }
            ExprKind::Record(entries) => entries.iter().for_each(|entry| match entry {
                Entry::Field(field, value) => {
                    self.expr(value);
                    self.label(field, value.spot);
                }
                Entry::Spread(value) => self.expr(value),
            }),
            ExprKind::Lambda(lambda) => {
                lambda.parameters.iter().for_each(|parameter| self.pattern(parameter));
                self.expr(&lambda.body);
            }
            ExprKind::Let(binding, body) => {
                self.expr(&binding.value);
                self.pattern(&binding.pattern);
                self.expr(body);
            }
            ExprKind::Comprehension(head, qualifiers) => {
                for qualifier in qualifiers {
                    self.exprs(qualifier.exprs());
                    if let Qualifier::Generator(binding) | Qualifier::Let(binding) = qualifier {
                        self.pattern(&binding.pattern);
                    }
                }
                self.expr(head);
            }
            other => self.exprs(other.children()),
        });
        self.locals.truncate(outer);
    }

    /// The name of a field whose value has just been walked.
    fn label(&mut self, field: &Word, value: Spot) {
        match self.found.all.last_mut().filter(|_| field.spot == value) {
            Some(pun) => pun.is_pun = true,
            None => self.fields([field]),
        }
    }

    fn pattern(&mut self, pattern: &Pattern) {
        crate::stack::grow(|| match pattern {
            Pattern::Wildcard => {}
            Pattern::Bind(word) => self.bind(word),
            Pattern::Constant(constant) => self.expr(constant),
            Pattern::Tuple(parts, _) => parts.iter().for_each(|part| self.pattern(part)),
            Pattern::Record(fields) => fields.iter().for_each(|(field, part)| {
                self.pattern(part);
                match part {
                    Pattern::Bind(word) => self.label(field, word.spot),
                    _ => self.fields([field]),
                }
            }),
        })
    }
}
