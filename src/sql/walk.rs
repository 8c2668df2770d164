//! One visitor for every search of the tree, since each kind of visitor compiles all of `sqlparser`'s again.

use std::ops::ControlFlow;

use sqlparser::ast::{self, Visit, Visitor};
use sqlparser::tokenizer::Span;

pub enum Node<'a> {
    Enter(&'a ast::Query),
    Leave(&'a ast::Query),
    Select(&'a ast::Select),
    Table(&'a ast::ObjectName),
    Call(&'a ast::Function),
    Word(&'a ast::Ident),
    /// A keyword or a literal.
    Token(Span),
}

struct Walk<'a>(&'a mut dyn FnMut(Node) -> ControlFlow<()>);

pub fn walk(tree: &impl Visit, mut visit: impl FnMut(Node)) {
    search(tree, |node| {
        visit(node);
        None::<()>
    });
}

/// The first answer that `find` gives.
pub fn search<T>(tree: &impl Visit, mut find: impl FnMut(Node) -> Option<T>) -> Option<T> {
    let mut found = None;
    _ = tree.visit(&mut Walk(&mut |node| {
        found = find(node);
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }));
    found
}

impl Visitor for Walk<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        self.0(Node::Enter(query))?;
        query.with.as_ref().map_or(ControlFlow::Continue(()), |with| self.0(Node::Token(with.with_token.0.span)))
    }

    fn post_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        self.0(Node::Leave(query))
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<()> {
        self.0(Node::Select(select))?;
        self.0(Node::Token(select.select_token.0.span))
    }

    fn pre_visit_table_factor(&mut self, table: &ast::TableFactor) -> ControlFlow<()> {
        match table {
            ast::TableFactor::Table { name, args: None, .. } => self.0(Node::Table(name)),
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
        if let ast::Expr::Function(function) = expr { self.0(Node::Call(function)) } else { ControlFlow::Continue(()) }
    }

    fn pre_visit_value(&mut self, value: &ast::ValueWithSpan) -> ControlFlow<()> {
        self.0(Node::Token(value.span))
    }

    fn pre_visit_ident(&mut self, word: &ast::Ident) -> ControlFlow<()> {
        self.0(Node::Word(word))
    }
}
