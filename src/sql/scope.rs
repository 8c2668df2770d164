//! What a name means. A column is read differently before grouping, after it, and after the windows.

use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;
use sqlparser::ast::{self, Ident};

use super::aggregate::Modifiers;
use super::group::Grouping;
use super::window::Windows;
use super::{Translator, mistake, named, record};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::lower::Clause;
use crate::siql::Expr;
use crate::spelling::{is_same_name, suggestion};
use crate::value::Name;

#[derive(Clone)]
pub struct Column {
    pub table: Option<Name>,
    pub name: Name,
    /// The name of the function that gave it, where the table's alias names it too.
    pub function: Option<Name>,
    pub value: Expr,
    /// Whether `using` has merged it with another, so that only its table's name leads to it.
    pub is_merged: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Phase {
    /// `where`, `group by`, and the arguments of aggregates.
    #[default]
    Rows,
    /// `having`, and the arguments of windows.
    Groups,
    Results,
}

/// A `select`, or a function of the library with its arguments as the columns.
#[derive(Default)]
pub struct Level<'a> {
    pub columns: Vec<Column>,
    pub aliases: Vec<(&'a Ident, &'a ast::Expr)>,
    /// The value of each alias that has been read. It has none while it is being translated.
    pub known: HashMap<(*const ast::Expr, Phase), Option<Expr>>,
    pub phase: Phase,
    pub grouping: Option<Grouping<'a>>,
    pub windows: Option<Windows>,
    /// Each row's place in the sorted table that it comes from, if that decides anything.
    pub position: Option<Expr>,
    /// The generator for an `unnest` among the outputs.
    pub unnested: Option<Clause>,
    pub named_windows: &'a [ast::NamedWindowDefinition],
    /// In an aggregate or window function of the library, those of the user's call.
    pub modifiers: Option<Rc<Modifiers>>,
    /// How often its columns have been read.
    pub reads: usize,
}

impl Column {
    pub fn new(table: Option<Name>, name: Name, value: Expr) -> Self {
        Self { table, name, function: None, value, is_merged: false }
    }

    pub fn is_of(&self, table: &str) -> bool {
        self.table.as_ref().is_some_and(|own| is_same_name(own, table))
    }
}

/// The place of the column with this name, in this table or in any.
pub fn find(columns: &[Column], table: Option<&str>, name: &str, span: Span) -> Result<Option<usize>> {
    let is_named = |column: &Column| column.function.iter().chain([&column.name]).any(|own| is_same_name(own, name));
    let fits = |column: &Column| is_named(column) && table.map_or(!column.is_merged, |it| column.is_of(it));
    let mut found = columns.iter().positions(fits).collect_vec();
    if found.len() > 1 && found.iter().map(|place| &columns[*place].table).all_equal() {
        let exact = found.iter().copied().filter(|place| *columns[*place].name == *name).collect_vec();
        found = if exact.len() == 1 { exact } else { found };
    }
    if found.len() > 1 {
        let spelled = |column: &Column| {
            format!("`{}{}`", column.table.as_ref().map_or(String::new(), |it| format!("{it}.")), column.name)
        };
        let hint = format!("it may be {}", found.iter().map(|place| spelled(&columns[*place])).join(" or "));
        return Err(
            Diagnostic::new(Code::Name, format!("the column `{name}` is ambiguous"), span, "which one?").hint(hint)
        );
    }
    Ok(found.pop())
}

pub fn unknown_column<'c>(name: &str, candidates: impl IntoIterator<Item = &'c str>, span: Span) -> Diagnostic {
    let candidates = candidates.into_iter().unique().collect_vec();
    let hint = match suggestion(name, &candidates) {
        Some(meant) => meant,
        None if candidates.is_empty() => "text goes in 'single quotes'".to_owned(),
        None => format!("the columns are {}; text goes in 'single quotes'", candidates.iter().take(40).format(", ")),
    };
    Diagnostic::new(Code::Name, format!("unknown column `{name}`"), span, "no such column").hint(hint)
}

impl<'a> Translator<'a> {
    pub(super) fn level(&mut self) -> &mut Level<'a> {
        self.levels.last_mut().expect("every expression stands in a level")
    }

    pub(super) fn within<T>(&mut self, level: Level<'a>, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.levels.push(level);
        let done = work(self);
        self.levels.pop();
        done
    }

    pub(super) fn seeing<T>(&mut self, columns: Vec<Column>, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.within(Level { columns, ..Level::default() }, work)
    }

    pub(super) fn during<T>(&mut self, phase: Phase, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = std::mem::replace(&mut self.level().phase, phase);
        let done = work(self);
        self.level().phase = before;
        done
    }

    /// A column's value as a level's present phase has it.
    pub(super) fn read(&mut self, level: usize, column: &Column, span: Span) -> Result<Expr> {
        self.levels[level].reads += 1;
        let Level { grouping: Some(_), phase: Phase::Groups | Phase::Results, .. } = self.levels[level] else {
            return Ok(self.staged(level, column.value.clone()));
        };
        let key = self.key_like(level, &column.value).ok_or_else(|| {
            let hint = format!("add it to `group by`, or write `any_value({})`", column.name);
            mistake(format!("`{}` is neither grouped by nor in an aggregate", column.name), span, hint)
        })?;
        Ok(self.staged(level, key))
    }

    pub(super) fn name(&mut self, words: &[Ident], span: Span) -> Result<Expr> {
        for level in (0..self.levels.len()).rev() {
            let column = self.column(level, words, span);
            if let ([word], Ok(None) | Err(_), true) = (words, &column, level + 1 == self.levels.len())
                && let Some((_, written)) = self.alias(word)
            {
                return self.aliased(written);
            }
            if let Some(value) = column? {
                return Ok(value);
            }
        }
        if let Some(row) = self.whole_row(words, span)? {
            return Ok(row);
        }
        match named(&words[0].value, &self.names.values, |(name, _)| name).filter(|(_, it)| !it.is_function()) {
            Some((_, meaning)) if words.len() == 1 || !meaning.is_bag() => {
                let value = self.lowering.data(meaning, span)?;
                fields(value, &words[1..], span)
            }
            _ => Err(self.unknown(words, span)),
        }
    }

    /// The words are a column, perhaps after its schema and table, and then any fields of it.
    fn column(&mut self, level: usize, words: &[Ident], span: Span) -> Result<Option<Expr>> {
        for place in (0..words.len().min(4)).rev() {
            let (columns, table) =
                (&self.levels[level].columns, place.checked_sub(1).map(|table| &*words[table].value));
            if let Some(found) = find(columns, table, &words[place].value, span)? {
                let value = self.read(level, &columns[found].clone(), span)?;
                return fields(value, &words[place + 1..], span).map(Some);
            }
        }
        Ok(None)
    }

    fn alias(&mut self, word: &Ident) -> Option<(&'a Ident, &'a ast::Expr)> {
        let Level { aliases, known, phase, .. } = self.level();
        let is_open = |written: &ast::Expr| matches!(known.get(&(written as *const _, *phase)), Some(None));
        named(&word.value, aliases.iter().copied().filter(|(_, written)| !is_open(written)), |(alias, _)| &alias.value)
    }

    /// The output that this is the alias of, or else itself.
    pub(super) fn unaliased(&mut self, written: &'a ast::Expr) -> &'a ast::Expr {
        match written {
            ast::Expr::Identifier(word)
                if !self.level().columns.iter().any(|it| is_same_name(&it.name, &word.value)) =>
            {
                self.alias(word).map_or(written, |(_, output)| output)
            }
            _ => written,
        }
    }

    /// The value of an output, which is translated once however often its alias is read.
    pub(super) fn aliased(&mut self, written: &'a ast::Expr) -> Result<Expr> {
        let key = (written as *const _, self.level().phase);
        if let Some(Some(value)) = self.level().known.insert(key, None) {
            self.level().known.insert(key, Some(value.clone()));
            return Ok(value);
        }
        let value = self.expr(written).map(|value| self.reused(value, self.span(written)));
        match &value {
            Ok(value) => self.level().known.insert(key, Some(value.clone())),
            Err(_) => self.level().known.remove(&key),
        };
        value
    }

    /// A table's name by itself is its row.
    fn whole_row(&mut self, words: &[Ident], span: Span) -> Result<Option<Expr>> {
        let [table] = words else { return Ok(None) };
        let Some(level) = self.levels.iter().rposition(|it| it.columns.iter().any(|it| it.is_of(&table.value))) else {
            return Ok(None);
        };
        let columns = self.levels[level].columns.iter().filter(|it| it.is_of(&table.value)).cloned().collect_vec();
        let fields = columns.iter().map(|column| Ok((column.name.clone(), self.read(level, column, span)?)));
        Ok(Some(record(fields.collect::<Result<Vec<_>>>()?)))
    }

    fn unknown(&self, words: &[Ident], span: Span) -> Diagnostic {
        let columns = self.levels.iter().rev().flat_map(|level| &level.columns);
        match words {
            [.., table, _] if !columns.clone().any(|column| column.is_of(&table.value)) => {
                self.unknown_alias(&table.value, span)
            }
            [.., table, name] => {
                unknown_column(&name.value, columns.filter(|it| it.is_of(&table.value)).map(|it| &*it.name), span)
            }
            _ => unknown_column(&words[0].value, columns.map(|column| &*column.name), span),
        }
    }

    pub(super) fn unknown_alias(&self, table: &str, span: Span) -> Diagnostic {
        let tables = self.levels.iter().flat_map(|level| &level.columns).filter_map(|it| it.table.as_ref()).unique();
        Diagnostic::new(Code::Name, format!("no table here is called `{table}`"), span, "not in `from`")
            .hint(format!("the tables here are {}", tables.format(", ")))
    }
}

pub fn fields(value: Expr, names: &[Ident], span: Span) -> Result<Expr> {
    names.iter().try_fold(value, |value, name| {
        let fields = value.ty().fields();
        match named(&name.value, fields.iter().enumerate(), |(_, (field, _))| field) {
            Some((place, _)) => Ok(value.part(place)),
            None if *value.ty() == crate::value::Type::Null => Ok(value),
            None => Err(mistake(
                format!("`{}` has no field `{}`", value.ty(), name.value),
                span,
                "only a record has fields",
            )),
        }
    })
}
