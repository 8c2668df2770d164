//! Text to statements, and the names that a query reads from outside.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use sqlparser::ast::{self, Statement};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::dialect::Analytic;
use super::places::{Places, byte};
use super::template::{self};
use super::tokens::tokens;
use super::unsupported;
use super::walk::{Node, walk};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::spelling::is_same_name;
use crate::value::Name;

const MAX_TOKENS: usize = 1_000_000;
const MAX_BRACKETS: usize = 200;

/// A parsed text. A chain of operators is as deep in it as it is long, so it is only walked with room on the stack.
pub struct Document {
    pub(super) places: Places,
    statements: Vec<(Statement, Span)>,
    /// dbt's `ref`s and, with their first argument, its `source`s, by where they start.
    references: HashMap<usize, Option<Name>>,
}

/// A statement that gives rows, perhaps under a name.
#[derive(Clone)]
pub struct Query<'a> {
    pub(super) document: &'a Document,
    pub(super) tree: &'a ast::Query,
    pub(super) name: Option<&'a ast::Ident>,
    pub(super) columns: Vec<&'a ast::Ident>,
    /// The views that only this query sees.
    pub(super) views: Vec<Query<'a>>,
    pub span: Span,
}

/// A table that a query reads and does not define.
#[derive(Clone)]
pub struct Mention {
    pub name: Name,
    /// The part before the name, or the first argument of dbt's `source`.
    pub schema: Option<Name>,
    pub is_template: bool,
    pub span: Span,
}

impl Mention {
    /// Whether `with` may have defined it.
    pub(super) fn is_bare(&self) -> bool {
        self.schema.is_none() && !self.is_template
    }

    /// The names that it may go by in a script, the likelier first.
    pub fn spellings(&self) -> impl Iterator<Item = Name> {
        self.schema.iter().map(|schema| format!("{schema}_{}", self.name).into()).chain([self.name.clone()])
    }
}

impl Drop for Document {
    fn drop(&mut self) {
        let statements = std::mem::take(&mut self.statements);
        self.with_room(|| drop(statements));
    }
}

pub(super) fn syntax(cause: &str, span: Span) -> Diagnostic {
    Diagnostic::new(Code::Syntax, "this SQL does not parse", span, cause.replace("Expected:", "expected").replace("found:", "found"))
        .hint("text goes in 'single quotes', and a name that is a keyword in \"double quotes\"; docs/sql.md lists what is supported")
}

impl Document {
    /// `place` gives the script's byte for each of the text's. A file may have dbt's templates.
    pub fn parse(text: &str, whole: Span, place: &dyn Fn(usize) -> usize, is_file: bool) -> Result<Self> {
        let (plain, references) = if is_file { template::expand(text) } else { Ok((text.to_owned(), Vec::new())) }.map_err(|bytes| {
            unsupported("this template", Span { start: bytes.start, end: bytes.end, ..whole }).hint(
                "only dbt's `ref`, `source` and `config` are understood; run `dbt compile`, and import the models under target/compiled",
            )
        })?;
        let tokens = tokens(&plain, &references, whole, place)?;
        let references = references.into_iter().map(|it| (it.bytes.start, it.source.map(Name::from))).collect();
        let mut document = Self { places: Places::new(&tokens, whole), statements: Vec::new(), references };
        if let (depth, span) = document.places.deepest
            && (depth > MAX_BRACKETS || tokens.len() > MAX_TOKENS)
        {
            let title = format!("SQL may have {MAX_TOKENS} words and signs, and brackets {MAX_BRACKETS} deep");
            return Err(Diagnostic::new(Code::Limit, title, span, "too large").hint("split it over several views"));
        }
        document.statements = document.with_room(|| document.statements(tokens))?;
        Ok(document)
    }

    pub(super) fn with_room<T>(&self, work: impl FnOnce() -> T) -> T {
        stacker::grow((64 << 20) + 512 * self.places.count(), work)
    }

    fn statements(&self, tokens: Vec<TokenWithSpan>) -> Result<Vec<(Statement, Span)>> {
        let mut parser =
            Parser::new(&Analytic).with_recursion_limit(4 * MAX_BRACKETS).with_tokens_with_locations(tokens);
        let mut statements = Vec::new();
        loop {
            while parser.consume_token(&Token::SemiColon) {}
            if parser.peek_token().token == Token::EOF {
                return Ok(statements);
            }
            let start = self.places.at(byte(parser.peek_token().span.start));
            let statement = parser.parse_statement().and_then(|statement| match parser.peek_token() {
                TokenWithSpan { token: Token::SemiColon | Token::EOF, .. } => Ok(statement),
                other => parser.expected("the end of the statement", other),
            });
            let here = Some(parser.peek_token())
                .filter(|next| next.token != Token::EOF)
                .map_or(usize::MAX, |next| byte(next.span.start));
            let statement = statement.map_err(|error| match error {
                ParserError::RecursionLimitExceeded => {
                    Diagnostic::new(Code::Limit, "this SQL nests too deep", self.places.at(here), "here")
                        .hint("split it over several views")
                }
                _ if let Some((name, span)) = self.places.unknown_to_parser(start.start, here) => {
                    unsupported(format_args!("`{name}`"), span)
                }
                ParserError::ParserError(message) | ParserError::TokenizerError(message) => {
                    let (cause, column) = message.rsplit_once(" at Line: 1, Column: ").unwrap_or((&message, ""));
                    syntax(cause, self.places.at(column.parse().map_or(here, |column| byte(Location::new(1, column)))))
                }
            })?;
            statements.push((
                statement,
                start.to(self.places.at(byte(parser.get_current_token().span.start).max(start.start))),
            ));
        }
    }

    /// Each `select` and `create view`. Views are never dropped, since they hold no data.
    pub fn queries(&self) -> Result<Vec<Query<'_>>> {
        let queries = self.statements.iter().map(|(statement, span)| {
            let (tree, name, columns) = match statement {
                Statement::Query(tree) => (tree, None, Vec::new()),
                Statement::CreateView(view) if view.to.is_none() && view.columns.iter().all(|it| it.data_type.is_none()) => {
                    (&view.query, view.name.0.last(), view.columns.iter().map(|column| &column.name).collect())
                }
                Statement::CreateTable(ast::CreateTable { query: Some(tree), name, columns, with_data: None, .. }) if columns.is_empty() => {
                    (tree, name.0.last(), Vec::new())
                }
                Statement::Drop { object_type: ast::ObjectType::View | ast::ObjectType::Table, .. } => return Ok(None),
                other => {
                    let text = self.with_room(|| other.to_string());
                    let words = text.split(' ').take(2).take_while(|word| word.chars().all(|it| it.is_ascii_uppercase())).join(" ");
                    return Err(unsupported(format_args!("`{words}`"), self.places.at(span.start))
                        .hint("only queries and `create view` are; declare a table with `source`, and write one with `target`"));
                }
            };
            let name = name.and_then(ast::ObjectNamePart::as_ident);
            Ok(Some(Query { document: self, tree, name, columns, views: Vec::new(), span: *span }))
        });
        queries.flatten_ok().collect()
    }

    /// The one `select` of the text, with the views that it creates.
    pub fn query(&self) -> Result<Query<'_>> {
        let (views, mut queries): (Vec<_>, Vec<_>) =
            self.queries()?.into_iter().partition(|query| query.name.is_some());
        match queries.pop() {
            Some(query) if queries.is_empty() && views.iter().all(|view| view.span < query.span) => {
                Ok(Query { views, ..query })
            }
            other => Err(Diagnostic::new(
                Code::Syntax,
                "`sql` takes one query",
                other.map_or(self.places.whole, |it| it.span),
                "here",
            )
            .hint("write one `select`, after any `create view`s; `import` takes a file of views")),
        }
    }

    pub(super) fn mention(&self, name: &ast::ObjectName) -> Mention {
        let words = name.0.iter().filter_map(ast::ObjectNamePart::as_ident).collect_vec();
        let span = self.places.of_start(name).to(self.places.of_start(&name.0[name.0.len() - 1]));
        let mut parts = words.iter().rev().map(|word| Name::from(&*word.value));
        let (name, reference) = (parts.next().unwrap_or_default(), self.references.get(&span.start));
        Mention { name, schema: reference.cloned().flatten().or(parts.next()), is_template: reference.is_some(), span }
    }
}

impl Query<'_> {
    pub fn mentions(&self) -> Vec<Mention> {
        let mut mentions = self.views.iter().flat_map(Self::mentions).collect_vec();
        // For each enclosing query: the bodies of its `with` that are still to come, the last first, and how many names were defined before it.
        let (mut open, mut defined) = (Vec::<(Vec<(*const ast::Query, String)>, usize)>::new(), Vec::new());
        let visit = |node: Node| match node {
            Node::Enter(query) => {
                let views = query.with.iter().flat_map(|with| &with.cte_tables);
                let views =
                    views.rev().map(|view| (&raw const *view.query, view.alias.name.value.clone())).collect_vec();
                open.push((views.clone(), defined.len()));
                defined.extend(
                    views
                        .into_iter()
                        .map(|(_, name)| name)
                        .filter(|_| query.with.as_ref().is_some_and(|with| with.recursive)),
                );
            }
            Node::Leave(query) => {
                defined.truncate(open.pop().map_or(0, |(_, count)| count));
                let view = open.last_mut().and_then(|(views, _)| views.pop_if(|(body, _)| std::ptr::eq(*body, query)));
                defined.extend(view.map(|(_, name)| name));
            }
            Node::Table(name) => {
                let mention = self.document.mention(name);
                let is_own = mention.is_bare() && defined.iter().rev().any(|name| is_same_name(name, &mention.name));
                mentions.extend((!is_own).then_some(mention));
            }
            _ => {}
        };
        self.document.with_room(|| walk(self.tree, visit));
        mentions
    }

    /// Every name in it, in lower case.
    pub fn words(&self) -> HashSet<String> {
        let mut words: HashSet<_> = self.views.iter().flat_map(Self::words).collect();
        let visit =
            |node: Node| words.extend(if let Node::Word(word) = node { Some(word.value.to_lowercase()) } else { None });
        self.document.with_room(|| walk(self.tree, visit));
        words
    }
}
