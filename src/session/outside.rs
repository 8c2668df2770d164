//! What a script takes from outside itself: other scripts, and its parameters' values.

use std::sync::Arc;

use itertools::Itertools;

use super::compile::{Checked, Errors, Pass};
use super::pathway::Locals;
use super::{Script, Session};
use crate::check::Typed;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::lower::Context;
use crate::spelling::suggestion;
use crate::syntax::tree::{self, Statement};
use crate::value::{Name, Type, Value, time};

/// How long a chain of imports may be.
pub const MAX_IMPORTS: usize = 100;

impl Session {
    /// A file is imported once, however many ways lead to it.
    pub(super) fn import(&mut self, location: &tree::Expr, context: &Arc<Context>, pass: &mut Pass) -> Checked<()> {
        let (written, at) = (self.constant(location, context)?.plain(), context.spans.at(location.spot));
        let path = self.script(at).folder.join(&written);
        let unreadable = |error| {
            Diagnostic::new(Code::Source, format!("cannot import {written}: {error}"), at, "here")
                .hint("the path starts at this script's folder")
        };
        let file = self.find_script(&path).map_err(unreadable)?;
        if let Some(first) = pass.importing.iter().position(|open| *open == file) {
            let cycle = pass.importing[first..]
                .iter()
                .chain([&file])
                .map(|file| file.file_name().unwrap_or_default().display())
                .join(" imports ");
            return Err(Diagnostic::new(Code::Source, "these imports form a cycle", at, cycle)
                .hint("move what they share into a script that imports neither")
                .into());
        }
        if pass.importing.len() > MAX_IMPORTS {
            return Err(Diagnostic::new(
                Code::Limit,
                format!("imports nest more than {MAX_IMPORTS} deep"),
                at,
                "too deep",
            )
            .hint("import the files side by side")
            .into());
        }
        if !pass.imported.contains(&file) && (file.is_dir() || super::sql::is_sql(&file)) {
            return self.import_sql(&path, &self.script(at).name_beside(&written), at, pass);
        }
        if !pass.imported.contains(&file) {
            let name = self.script(at).name_beside(&written);
            let script = Script { name, ..self.read_script(&path).map_err(unreadable)? };
            pass.imported.push(file.clone());
            pass.importing.push(file);
            self.compile_file(&script, pass);
            pass.importing.pop();
        }
        Ok(())
    }

    pub(super) fn define_parameter(
        &mut self,
        binding: &tree::Binding,
        typed: &Typed,
        context: &Arc<Context>,
        span: Span,
    ) -> Checked<()> {
        let name = binding.pattern.variables().next().expect("a parameter has a name").name.clone();
        self.declared_parameters.push(name.clone());
        let Some((_, given)) = self.parameters.iter().rfind(|(given, _)| **given == *name).cloned() else {
            return self.define(binding, typed, context, span);
        };
        let default = self.lowering.evaluate(&binding.value, context)?;
        let (is_bag, step) = (default.is_bag(), self.lowering.step(&default, span)?);
        let row = self.lowering.pathway[step].ty.clone();
        let wanted = if is_bag { Type::bag(row, false) } else { row };
        let value = match wanted {
            Type::Text | Type::Xml { .. } => Some(Value::text(&given)),
            Type::Date => time::parse_date(&given).map(Value::Date),
            Type::Timestamp => time::parse_timestamp(&given).map(Value::Timestamp),
            Type::Null => self.literal(&name, &given).or_else(|| Some(Value::text(&given))),
            _ => self.literal(&name, &given),
        };
        let fitting = value
            .and_then(|value| self.lowering.of_value(&value, span).ok())
            .filter(|(_, ty)| ty.widen(&wanted).is_some());
        let known = fitting.ok_or_else(|| {
            let error = Diagnostic::new(
                Code::Call,
                format!("the parameter `{name}` is given {}", Value::text(&given)),
                span,
                format!("this is `{wanted}`"),
            );
            error.hint("give a value of that type; text and dates need no quotes")
        })?;
        let entry = self.entry(known);
        self.scope.definitions.insert(name, entry);
        Ok(())
    }

    /// The value that some text spells, if it is one constant expression and nothing else.
    fn literal(&mut self, parameter: &Name, text: &str) -> Option<Value> {
        let (parsed, _) = self.parse(&Script::new(format!("--param {parameter}"), text));
        let ([located], []) = (&parsed.statements[..], &parsed.diagnostics[..]) else { return None };
        let Statement::Show(expr) = &*located.statement else { return None };
        let context: Result<_, Errors> = self.check_statement(located, &Locals::default(), false).1;
        self.constant(expr, &context.ok()?).ok()
    }

    pub(super) fn unused_parameter(&self, start: Span) -> Option<Diagnostic> {
        let (name, _) =
            self.parameters.iter().find(|(given, _)| !self.declared_parameters.iter().any(|name| **name == **given))?;
        let hint = suggestion(name, &self.declared_parameters)
            .unwrap_or_else(|| format!("declare it with `param {name} = ...;`"));
        Some(
            Diagnostic::new(Code::Call, format!("this script has no parameter `{name}`"), start, "in this script")
                .hint(hint),
        )
    }
}
