//! Compiles an expression over a route's messages. One that is just a stylesheet or a path needs no engine.

use std::collections::HashMap;

use itertools::Itertools;

use super::Site;
use super::call::Function as Batched;
use crate::check::{self, Definition};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::lower::Meaning;
use crate::propagate::route::{Aspect, Kind, Tool};
use crate::session::Session;
use crate::session::compile::{Checked, Pass};
use crate::session::pathway::Argument;
use crate::session::xml::constant_subject;
use crate::siql::{Expr, Function};
use crate::syntax::route::aspect_name;
use crate::syntax::tree::{ExprKind, Inner, Pattern};
use crate::value::{Name, Type};

/// The slot and the type of each message that exists at some step.
pub type Messages = HashMap<Name, (usize, Type)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Transform,
    Filter,
    Condition,
    Key,
    Command,
}

const SHELLS: [&str; 12] =
    ["sh", "ash", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish", "cmd", "powershell", "pwsh"];

/// A name that an expression reads of a message.
#[derive(Clone)]
struct Read {
    name: Name,
    slot: usize,
    aspect: Aspect,
    ty: Type,
}

/// An expression as a function of a row, which has a number and then all that it reads.
struct Evaluated {
    reads: Vec<Read>,
    row: Expr,
    value: Meaning,
}

impl Session {
    /// Also gives the type of its value.
    pub(super) fn tool(
        &mut self,
        inner: &Inner,
        purpose: Purpose,
        messages: &Messages,
        site: &Site,
        pass: &Pass,
    ) -> Checked<(Tool, Type)> {
        let (reads, span) = (self.reads(inner, messages, site), site.spans.at(inner.spot));
        let evaluated = self.evaluate_over(inner, reads.clone(), site).or_else(|errors| {
            // A record that meets XSLT or XPath is an element.
            let as_xml = |read: Read| {
                if read.aspect == Aspect::Body {
                    Read { aspect: Aspect::Document, ty: Type::XML, ..read }
                } else {
                    read
                }
            };
            self.evaluate_over(inner, reads.into_iter().map(as_xml).collect(), site).map_err(|_| errors)
        });
        self.check_xml(pass)?;
        let evaluated = evaluated?;
        let reads = evaluated.reads.iter().map(|read| (read.slot, read.aspect)).collect();
        if let Some((kind, ty)) = self.native(&evaluated, purpose, span)? {
            return Ok((Tool { kind, reads }, ty));
        }
        if purpose == Purpose::Command {
            self.check_command(&evaluated.value, inner, site)?;
        }
        let function = Batched::new(&mut self.lowering, evaluated.row, &evaluated.value, span)?;
        let ty = checked(function.ty(&self.lowering.pathway), purpose, span)?;
        Ok((Tool { kind: Kind::Function(self.exchange.add(function)), reads }, ty))
    }

    fn reads(&self, inner: &Inner, messages: &Messages, site: &Site) -> Vec<Read> {
        // In `transform p with \q -> ...`, `before q` is `before p`.
        let alias = || {
            let ExprKind::Apply(function, arguments) = &inner.expression().kind else { return None };
            let (ExprKind::Lambda(lambda), ExprKind::Name(message)) = (&function.kind, &arguments[0].kind) else {
                return None;
            };
            let Pattern::Bind(parameter) = &lambda.parameters[0] else { return None };
            Some((&parameter.name, messages.get(message)?))
        };
        let read = |name: &Name| {
            let (slot, aspect, ty) =
                messages.get(name).map(|(slot, ty)| (*slot, Aspect::Body, ty.clone())).or_else(|| {
                    alias().into_iter().chain(messages).find_map(|(message, (slot, ty))| match () {
                        _ if **name == aspect_name("action", message) => Some((*slot, Aspect::Action, Type::Text)),
                        _ => (**name == aspect_name("before", message)).then(|| (*slot, Aspect::Before, ty.clone())),
                    })
                })?;
            Some(Read { name: name.clone(), slot, aspect, ty })
        };
        let names = check::names(&self.db, Definition::new(&self.db, site.spans.locate(inner).statement));
        names.references.iter().map(|reference| &reference.name).unique().filter_map(read).collect()
    }

    fn evaluate_over(&mut self, inner: &Inner, reads: Vec<Read>, site: &Site) -> Checked<Evaluated> {
        let fields =
            [("\n".into(), Type::Int)].into_iter().chain(reads.iter().map(|read| (read.name.clone(), read.ty.clone())));
        let (row, mut locals) = (self.lowering.any_row(Type::Record(fields.collect())), site.locals.clone());
        for (read, place) in reads.iter().zip(1..) {
            let entry = self.entry((Meaning::Data(row.part(place)), read.ty.clone()));
            locals.arguments.push((read.name.clone(), Argument::Value { entry, text: None, identity: String::new() }));
        }
        let context = self.check_statement(&site.spans.locate(inner), &locals, false).1?;
        Ok(Evaluated { value: self.lowering.evaluate(inner.expression(), &context)?, reads, row })
    }

    fn native(
        &mut self,
        Evaluated { reads, row, value }: &Evaluated,
        purpose: Purpose,
        span: Span,
    ) -> Checked<Option<(Kind, Type)>> {
        let (Meaning::Data(value), [Read { aspect: Aspect::Body | Aspect::Document, .. }]) = (value, &reads[..]) else {
            return Ok(None);
        };
        let Some((call, subject)) = constant_subject(value).filter(|_| value.children().last() == Some(&row.part(1)))
        else {
            return Ok(None);
        };
        let xml = self.engine.xml.clone();
        let refuse = |error: crate::xml::Error| {
            Diagnostic::new(Code::Type, error.message(), span, "here")
                .hint("a transform by a path goes on once for each element that it selects")
        };
        let query = |function| xml.query(function, &subject).map_err(refuse);
        Ok(Some(match (call.function, purpose) {
            (Function::Xslt, Purpose::Transform | Purpose::Filter | Purpose::Condition) => (
                Kind::Stylesheet(xml.stylesheet(&xml.folder(call.named_at), call, &subject).map_err(refuse)?),
                Type::XML,
            ),
            (Function::XPath, Purpose::Filter | Purpose::Condition) => {
                (Kind::Test(query(Function::XPath)?), Type::Bool)
            }
            (Function::XPath, Purpose::Key) => (Kind::Text(query(Function::XPath)?), Type::Text),
            (Function::XPath, Purpose::Transform) => (Kind::Select(query(Function::XPathNodes)?), Type::XML),
            _ => return Ok(None),
        }))
    }

    /// No message may choose the program, or be the text that a shell runs.
    fn check_command(&self, command: &Meaning, inner: &Inner, site: &Site) -> Checked<()> {
        let (Meaning::Compound(_, parts), mut starts_program) = (command, true) else {
            unreachable!("the grammar makes it a tuple")
        };
        for (part, written) in parts.iter().zip(inner.expression().kind.children()) {
            let refuse = |title: &str, hint: &str| {
                Err(Diagnostic::new(Code::Type, title, site.spans.at(written.spot), "here").hint(hint).into())
            };
            let text = match part {
                Meaning::Data(part) if !part.ty().is_compound() && !matches!(part.ty(), Type::Bag { .. }) => {
                    if starts_program && self.lowering.varies(part) {
                        return refuse(
                            "a message cannot say what to run",
                            "give its text as a later argument, which a shell's script reads as \"$1\"",
                        );
                    }
                    part.as_constant().map(|text| text.plain().to_lowercase()).unwrap_or_default()
                }
                _ => {
                    return refuse(
                        "an argument is one value",
                        "`exec [...] with m` gives the program the whole message as its input",
                    );
                }
            };
            let is_shell =
                std::path::Path::new(&text).file_stem().is_some_and(|name| SHELLS.iter().any(|shell| name == *shell));
            starts_program = is_shell || starts_program && (text.starts_with('-') || text == "/c");
        }
        Ok(())
    }
}

/// The type of what a tool gives, or of each message that it makes, if that serves its purpose.
fn checked(ty: &Type, purpose: Purpose, span: Span) -> Result<Type, Diagnostic> {
    let each = if let Type::Bag { element, .. } = ty { element } else { ty };
    let (title, hint) = match (purpose, each) {
        (Purpose::Transform, Type::Record(_)) => return Ok(each.clone()),
        (Purpose::Transform, Type::Xml { .. }) => return Ok(Type::XML),
        (Purpose::Transform, _) => (
            "a transform gives a record or XML, or a bag of those",
            "write `\\p -> {id: p.id}`; `toXml` makes XML of a text",
        ),
        (Purpose::Filter | Purpose::Condition, _) if *ty != Type::Bool => {
            ("this has to be true or false", "compare it, as in `p.age >= 18`")
        }
        _ => return Ok(ty.clone()),
    };
    Err(Diagnostic::new(Code::Type, title, span, format!("this gives `{ty}`")).hint(hint))
}
