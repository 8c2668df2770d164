//! What a session does for XML: `allow`, the check of constant paths and stylesheets, and the export of a document.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use super::answer::Question;
use super::compile::{Checked, Errors, Pass};
use super::{Script, Session};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::engine::Fault;
use crate::io::write::resolve;
use crate::lower::Context;
use crate::siql::{Expr, Function, Kind, Op, StepId, XmlCall};
use crate::syntax::tree;
use crate::value::{Name, Value};

/// A call on XML and its path or location, if that is a constant.
pub fn constant_subject(call: &Expr) -> Option<(XmlCall, Name)> {
    let Kind::Call(Op::Xml(xml), operands, _) = call.kind() else { return None };
    let Value::Text(subject) = operands[xml.function.subject()].as_constant()? else { return None };
    Some((*xml, subject.clone()))
}

impl Session {
    pub(super) fn allow(&mut self, location: &tree::Expr, context: &Arc<Context>) -> Result<()> {
        let (written, at) = (self.constant(location, context)?.plain(), context.spans.at(location.spot));
        self.secrets.learn(&written);
        let url = crate::io::locate_folder(&self.script(at).folder, &written).map_err(|why| {
            Diagnostic::new(Code::Source, why, at, "here").hint("a path starts at this script's folder")
        })?;
        if !self.scope.allowed.contains(&url) {
            self.scope.allowed.push(url);
        }
        self.engine.xml.allow(&self.scope.allowed);
        Ok(())
    }

    /// Compiles the constant paths, stylesheets and schemas of the calls that have just been lowered.
    pub(super) fn check_xml(&mut self, pass: &Pass) -> Checked<()> {
        let calls = std::mem::take(&mut self.lowering.xml_calls);
        let errors = calls.iter().unique().filter_map(|expr| {
            let ((call, subject), span) = (constant_subject(expr)?, expr.span()?);
            let path = || resolve(&self.script(call.named_at).folder.join(&*subject));
            let writes_it =
                |(it, _): &(Question, Span)| matches!(it, Question::Export(it) if resolve(&it.path) == path());
            if pass.questions.iter().any(writes_it) {
                return None;
            }
            let parameters = expr.children()[0].ty().fields().iter().map(|(name, _)| &**name).collect_vec();
            let fault = self.engine.xml.check(call, &subject, &parameters).err()?;
            let code = if let Fault::InPath(_) = fault { Code::Syntax } else { Code::Source };
            Some(self.engine.xml.diagnostic(&fault, code, call.named_at, Some((span, "here".into()))))
        });
        match errors.collect_vec() {
            errors if errors.is_empty() => Ok(()),
            errors => Err(Errors(errors)),
        }
    }

    /// The documents, stylesheets and schemas that these steps name by a constant, each after its script's folder.
    pub(super) fn named_documents(&self, steps: &BTreeSet<StepId>) -> Vec<(PathBuf, Name)> {
        let mut named = BTreeSet::new();
        for expr in self.lowering.pathway.exprs(steps) {
            if let Some((call, location)) = constant_subject(expr)
                && call.is_named
                && !matches!(call.function, Function::XPath | Function::XPathNodes | Function::XPathTexts)
            {
                named.insert((self.engine.xml.folder(call.named_at), location));
            }
        }
        named.into_iter().collect()
    }

    /// Forgets the results that may rest on a stylesheet or a document that has changed.
    pub(super) fn refresh_xml(&mut self) {
        if self.engine.xml.refresh() {
            self.engine.forget();
            self.exchange.outdate_documents();
        }
    }

    /// Makes the files that errors point into ready to be drawn.
    pub(super) fn adopt_cited(&mut self) {
        let new = self.engine.xml.cited(self.cited.len());
        self.cited.extend(new.iter().map(|file| Script::new(&file.name, &file.text)));
    }

    /// An error of [`crate::xml`] as one that [`Self::render`] draws, if it has a place in a file.
    pub fn xml_diagnostic(&mut self, error: &crate::xml::Error) -> Option<Diagnostic> {
        let diagnostic = self.engine.xml.diagnostic(&error.clone().into(), Code::Source, Span::default(), None);
        self.adopt_cited();
        Some(diagnostic).filter(|diagnostic| !diagnostic.labels.is_empty())
    }
}
