//! The type and the docs of a name.

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::analysis::spelled;
use super::mentions::{Mention, Mentions, Role};
use super::navigate::Occurrence;
use super::rough::Mended;
use super::symbols::Symbol;
use super::{Analysis, Class, Kind, docs, highlight};
use crate::check::{Environment, Observed, Signature, observe};
use crate::diagnostic::FileId;
use crate::session::assist::Space;
use crate::syntax;
use crate::syntax::tree::{ExprKind, Spot, Statement};
use crate::value::{Name, Type, unquoted};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub name: String,
    pub kind: Kind,
    /// It is empty if it is unknown. That of a pathway or a route is its list of parameters.
    pub ty: String,
    /// Markdown.
    pub docs: String,
}

impl Description {
    /// The name and its type.
    pub fn heading(&self) -> String {
        match self.kind {
            Kind::Pathway | Kind::Route => format!("{} {}{}", self.kind.name(), self.name, self.ty),
            Kind::Type => format!("construct {}{}", self.name, self.ty),
            _ if self.ty.is_empty() => self.name.clone(),
            _ => format!("{} : {}", self.name, self.ty),
        }
    }
}

impl Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let docs = self.docs.lines().filter(|line| !line.starts_with("```")).join("\n");
        write!(f, "{}{}{docs}", self.heading(), if docs.is_empty() { "" } else { "\n\n" })
    }
}

/// What is known at one place of a statement.
pub(super) struct View {
    pub seen: Observed,
    /// The exact types of the data that the statement reads, and of all their parts.
    exact: Vec<Type>,
}

impl View {
    /// Inference has one type for all numbers, but a record that looks like one of the data's and no other is taken for it.
    fn exactly(&self, signature: &Signature) -> Option<&Type> {
        self.exact.iter().filter(|ty| !ty.fields().is_empty() && Signature::of(ty) == *signature).all_equal_value().ok()
    }

    pub fn spelled(&self, signature: &Signature) -> String {
        match (self.exactly(signature), signature.parts()) {
            (Some(exact), _) => exact.to_string(),
            (None, None) => String::new(),
            _ => signature.to_string(),
        }
    }

    /// The name and the type of each part. An unknown type has no list.
    pub fn parts(&self, signature: &Signature) -> Option<Vec<(Name, String)>> {
        match self.exactly(signature) {
            Some(exact) => Some(fields_of(exact)),
            None => Some(signature.parts()?.into_iter().map(|(name, part)| (name, self.spelled(&part))).collect()),
        }
    }
}

pub(super) fn fields_of(record: &Type) -> Vec<(Name, String)> {
    record.fields().iter().map(|(name, ty)| (name.clone(), ty.to_string())).collect()
}

fn with_parts(ty: &Type, all: &mut Vec<Type>) {
    match ty {
        Type::Bag { element, .. } => with_parts(element, all),
        _ if ty.is_compound() => {
            all.push(ty.clone());
            ty.parts().for_each(|part| with_parts(part, all));
        }
        _ => {}
    }
}

impl Analysis {
    /// What the last check found a symbol to be, unless the text has since made it something else.
    pub(super) fn exact<'a>(&'a self, Symbol { fact, order, .. }: &'a Symbol) -> Option<&'a Type> {
        let checked = || {
            let statement = &self.statements.get(order.checked_sub(1)?)?.unit.located.statement;
            let facts = self.facts.statements.get(statement)?.as_ref()?;
            facts.iter().find(|it| it.space == fact.space && it.name == fact.name)?.exact.as_ref()
        };
        let fits =
            |ty: &&Type| fact.signature.as_ref().is_none_or(|own| !own.is_closed() || **own == Signature::of(ty));
        fact.exact.as_ref().or_else(|| checked().filter(fits))
    }

    pub(super) fn type_of(&self, symbol: &Symbol) -> String {
        match (self.exact(symbol), &symbol.fact.signature, &symbol.place) {
            (Some(exact), ..) => exact.to_string(),
            (_, Some(signature), _) => signature.to_string(),
            (_, _, Some((name, whole)))
                if matches!(symbol.fact.space, Space::Pathway | Space::Template | Space::Kind) =>
            {
                let rest = name.script.text[name.range.end..whole.end].trim_start();
                rest.split_inclusive(')').next().filter(|list| list.starts_with('(')).unwrap_or_default().into()
            }
            _ => String::new(),
        }
    }

    pub(super) fn description(&self, symbol: &Symbol) -> Description {
        let docs = match &symbol.place {
            Some((name, whole)) => docs::above(&name.script.text, whole.start),
            None if symbol.is_library => docs::of_builtin(&symbol.fact.name).unwrap_or_default().into(),
            None => String::new(),
        };
        Description { name: symbol.fact.name.to_string(), kind: symbol.kind(), ty: self.type_of(symbol), docs }
    }

    /// Looks at a spot of a statement that stands in place of the one with this number.
    pub(super) fn view(&self, statement: &Statement, mentions: &Mentions, spot: Spot, order: usize) -> View {
        let names =
            mentions.all.iter().unique_by(|it| (&it.name, matches!(it.role, Role::Outer(_)))).filter_map(|it| {
                let Role::Outer(space) = it.role else { return None };
                let symbol =
                    [space, Space::System].into_iter().find_map(|space| self.symbols.find(space, &it.name, order));
                Some((it.name.clone(), symbol?))
            });
        let schemes = mentions.schemes.iter().filter_map(|scheme| Some((scheme.key(), self.asked(scheme, order)?)));
        let (mut environment, mut exact) = (Environment::new(), Vec::new());
        for (name, symbol) in names.chain(schemes) {
            let known = self.exact(symbol).inspect(|ty| with_parts(ty, &mut exact));
            let signature = known.map(|ty| Arc::new(Signature::of(ty))).or_else(|| symbol.fact.signature.clone());
            environment.extend(signature.map(|signature| (name, signature)));
        }
        View { seen: crate::stack::grow(|| observe(statement, &environment, spot)), exact }
    }

    /// The word at an offset of the script, and what is known of it.
    pub fn hover(&self, offset: usize) -> Option<(Range<usize>, Description)> {
        if let Some(occurrence @ Occurrence { order, placed, mention }) = self.occurrence(offset) {
            let statement = &placed.unit.located.statement;
            return Some((occurrence.range(), self.mentioned(mention, statement, self.mentions(placed), order)?));
        } else if let Some(Mended { name, stretch, repaired: it }) = self.mended(offset) {
            return Some((name, self.mentioned(&it.mention, &it.located.statement, &it.mentions, stretch.order)?));
        } else if let Some((name, table)) = self.table(offset) {
            return Some((name, self.description(table)));
        }
        let (start, passage) = self.passage(offset)?;
        let text = &self.script().text[start..start + passage.length];
        let (range, class) = highlight(text).into_iter().find(|(range, _)| range.contains(&(offset - start)))?;
        let keyword = keyword(&text[range.clone()]).filter(|_| matches!(class, Class::Keyword | Class::Function))?;
        Some((start + range.start..start + range.end, keyword))
    }

    fn mentioned(&self, mention: &Mention, statement: &Statement, all: &Mentions, order: usize) -> Option<Description> {
        if let Some(symbol) = self.meant(mention, statement, order) {
            return Some(self.description(symbol));
        }
        let kind = match mention.role {
            Role::Local(_) => Kind::Variable,
            Role::Field(_) => Kind::Field,
            _ => return None,
        };
        let view = self.view(statement, all, mention.spot, order);
        let parts = view.seen.record.as_ref().and_then(|record| view.parts(record)).unwrap_or_default();
        let ty = parts.into_iter().find(|(name, _)| *name == mention.name).map(|(_, ty)| ty);
        let ty = ty.or_else(|| view.seen.ty.as_ref().map(|ty| view.spelled(ty))).unwrap_or_default();
        Some(Description { name: mention.name.to_string(), kind, ty, docs: String::new() })
    }

    /// What a name, a scheme or a keyword is at the end of the script.
    pub(super) fn describe(&self, written: &str) -> Option<Description> {
        let written = written.trim();
        let parsed = syntax::parse(FileId(0), written);
        let scheme = parsed.statements.first().and_then(|only| match &*only.statement {
            Statement::Show(expr) if let ExprKind::Scheme(scheme) = &expr.kind => spelled(&scheme.labels),
            _ => None,
        });
        let name = scheme.unwrap_or_else(|| unquoted(written));
        let spaces =
            [Space::Value, Space::Scheme, Space::Pathway, Space::Template, Space::System, Space::Schema, Space::Kind];
        let symbol = spaces.into_iter().find_map(|space| self.symbols.find(space, &name, usize::MAX));
        symbol.map(|symbol| self.description(symbol)).or_else(|| keyword(written))
    }
}

fn keyword(word: &str) -> Option<Description> {
    Some(Description {
        name: word.into(),
        kind: Kind::Keyword,
        ty: String::new(),
        docs: docs::of_keyword(word)?.into(),
    })
}
