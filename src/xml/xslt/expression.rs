//! Compiles the expressions, patterns and spliced values in a stylesheet's attributes.

use std::ops::Range;

use super::compile::Compiler;
use super::defined::with_focus;
use super::functions::{Callee, Site};
use super::instruction::Spliced;
use super::pattern::Pattern;
use crate::xml::error::{Place, Result};
use crate::xml::name::{Name, outside_quotes};
use crate::xml::tree::Node;
use crate::xml::xpath::expr::Expr;
use crate::xml::xpath::syntax::{Names, check_arity, parse};

/// An expression that starts at an offset in an attribute's value.
struct Within<'c, 's> {
    compiler: &'c mut Compiler<'s>,
    attribute: Node<'s>,
    offset: usize,
}

impl<'s> Within<'_, 's> {
    fn element(&self) -> Node<'s> {
        self.attribute.parent().expect("an attribute has an element")
    }

    fn site(&mut self, callee: Callee, arguments: Vec<Expr>) -> Expr {
        let (site, sites) = (Site::new(callee, self.element()), &mut self.compiler.program.sites);
        sites.push(site);
        Expr::Host(sites.len() - 1, callee.result(), arguments)
    }
}

impl Names for Within<'_, '_> {
    fn namespace(&self, prefix: &str) -> Option<&str> {
        self.element().namespace(prefix)
    }

    fn variable(&self, name: Name) -> Option<Expr> {
        let local = self.compiler.locals.iter().rposition(|local| local.get() == name).map(Expr::Local);
        local.or_else(|| self.compiler.globals.get_index_of(&name.owned()).map(Expr::Global))
    }

    fn call(&mut self, name: Name, arguments: Vec<Expr>) -> Result<Option<Expr>> {
        if let Some((function, _, element)) = self.compiler.functions.get_full(&name.owned()) {
            let parameters = element.content().take_while(|child| child.instruction() == Some("param")).count();
            check_arity(name, (0, parameters), arguments.len())?;
            return Ok(Some(self.site(Callee::Defined(function), with_focus(arguments))));
        }
        let Some(callee) = Callee::named(name) else { return Ok(None) };
        check_arity(name, callee.arity(), arguments.len())?;
        if callee == Callee::CURRENT {
            return Ok(Some(Expr::Current));
        }
        Ok(Some(self.site(callee, arguments)))
    }

    /// Where the value is not as written, as it is not after an entity, this is all of the attribute.
    fn place(&self, bytes: Range<usize>) -> Place {
        let (whole, end) = (self.attribute.place(), self.offset + bytes.end);
        let written = whole.file.text[whole.bytes.clone()].get(..end).filter(|written| !written.contains(['&', '\r']));
        let start = whole.bytes.start;
        match written.filter(|written| written.is_char_boundary(self.offset + bytes.start)) {
            Some(_) => Place { bytes: start + self.offset + bytes.start..start + end, ..whole },
            None => whole,
        }
    }
}

impl<'s> Compiler<'s> {
    pub fn unplanned(&mut self, attribute: Node<'s>, text: &str, offset: usize) -> Result<Expr> {
        parse(text, &mut Within { compiler: self, attribute, offset })
    }

    pub fn expr(&mut self, attribute: Node<'s>) -> Result<Expr> {
        Ok(self.unplanned(attribute, attribute.text(), 0)?.planned())
    }

    pub fn pattern(&mut self, attribute: Node<'s>) -> Result<Vec<Pattern>> {
        Pattern::all(self.unplanned(attribute, attribute.text(), 0)?).map_err(|error| error.at(&attribute.place()))
    }

    pub fn optionally_spliced(&mut self, element: Node<'s>, name: &str) -> Result<Option<Spliced>> {
        element.optional(name).map(|attribute| self.spliced(attribute)).transpose()
    }

    pub fn spliced(&mut self, attribute: Node<'s>) -> Result<Spliced> {
        let (mut rest, mut parts, mut plain) = (attribute.text(), Vec::new(), String::new());
        while let Some(at) = rest.find(['{', '}']) {
            plain.push_str(&rest[..at]);
            let (brace, after) = rest[at..].split_at(1);
            if let Some(after) = after.strip_prefix(brace) {
                (plain, rest) = (plain + brace, after);
                continue;
            }
            let (inside, after) = outside_quotes(after, &['}']).filter(|_| brace == "{").ok_or_else(|| {
                attribute.error(format!("a `{brace}` has no partner; write `{brace}{brace}` for the character itself"))
            })?;
            parts.extend((!plain.is_empty()).then(|| Expr::Text(std::mem::take(&mut plain).into())));
            parts.push(
                self.unplanned(attribute, inside, attribute.text().len() - after.len() - inside.len())?.planned(),
            );
            rest = &after[1..];
        }
        plain.push_str(rest);
        parts.extend((!plain.is_empty()).then(|| Expr::Text(plain.into())));
        Ok(Spliced(parts))
    }
}
