//! The functions of `functions.sql`, each of which is parsed when it is first called.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use itertools::Itertools;
use sqlparser::ast;
use sqlparser::parser::Parser;

use super::dialect::Analytic;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Scalar,
    Aggregate,
    Window,
}

pub struct Definition {
    pub role: Role,
    /// Each parameter's name, and its kind or the 'word' that it has to be.
    pub parameters: Vec<(&'static str, &'static str)>,
    pub text: &'static str,
    body: OnceLock<ast::Expr>,
}

static DEFINITIONS: LazyLock<HashMap<&str, Vec<Definition>>> = LazyLock::new(|| {
    let statements =
        include_str!("functions.sql").split("\ndefine ").skip(1).filter_map(|text| text.split(";\n").next());
    let definitions = statements.flat_map(|statement| {
        let (head, text) = statement.split_once(" =").expect("a definition has a body");
        let (names, parameters) = head.trim_end_matches(')').split_once('(').expect("a definition has parameters");
        let (role, names) = match names.split_once(' ') {
            Some(("aggregate", names)) => (Role::Aggregate, names),
            Some(("window", names)) => (Role::Window, names),
            _ => (Role::Scalar, names),
        };
        let parameters =
            parameters.split_terminator(", ").map(|it| it.split_once(' ').unwrap_or((it, ""))).collect_vec();
        names
            .split('|')
            .map(move |name| (name, Definition { role, parameters: parameters.clone(), text, body: OnceLock::new() }))
    });
    definitions.into_group_map()
});

pub fn definitions(name: &str) -> &'static [Definition] {
    DEFINITIONS.get(name).map_or(&[], Vec::as_slice)
}

/// Those that start with `_` are the library's own.
pub fn names() -> impl Iterator<Item = &'static str> {
    DEFINITIONS.keys().copied().filter(|name| !name.starts_with('_'))
}

pub fn role(name: &str) -> Option<Role> {
    match name {
        "grouping" | "grouping_id" => Some(Role::Aggregate),
        "row_number" | "rank" | "dense_rank" | "lag" | "lead" | "first_value" | "last_value" | "nth_value" => {
            Some(Role::Window)
        }
        "_rows" | "_rows_so_far" => Some(Role::Window),
        _ => definitions(name).first().map(|definition| definition.role),
    }
}

/// Whether an aggregate's result depends on the order of its rows.
pub fn minds_order(name: &str) -> bool {
    matches!(name, "first" | "arbitrary" | "last" | "list" | "array_agg" | "string_agg" | "listagg" | "group_concat")
}

impl Definition {
    pub fn body(&self) -> &ast::Expr {
        let parsed = || Parser::new(&Analytic).try_with_sql(self.text)?.parse_expr();
        self.body.get_or_init(|| parsed().expect("the library has no errors"))
    }
}
