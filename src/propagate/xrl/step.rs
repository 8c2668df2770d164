//! The elements that handle a message, in either paper's attribute names.

use itertools::Itertools;

use super::element::{Attribute, Element, wrong};
use super::{Word, Writer};
use crate::diagnostic::{Result, Span};
use crate::propagate::Action;
use crate::value::{Quoted, Value};

pub const SUBJECT: &str = "xml_in subject xml";
pub const TEST: &str = "xpath condition";
const RESULT: &str = "xml_out name result";
const SCHEMA: &str = "schema type";

/// The words that a route's statements could take for their own.
const KEYWORDS: &str = "action any before choice exec filter for parallel propagate sequence stop terminate transform \
    until wait while xpath xslt";

pub(super) fn name(name: &str, span: Span) -> Word {
    let is_keyword = KEYWORDS.split(' ').contains(name);
    Word { text: if is_keyword { format!("`{name}`") } else { Quoted(name).as_variable() }, span }
}

impl Word {
    pub(super) fn literal(text: &str, span: Span) -> Self {
        Self { text: Value::text(text).to_string(), span }
    }
}

impl Writer<'_> {
    pub(super) fn text(&mut self, Attribute { node, span }: Attribute) -> Result<String> {
        match self.placeholders.fill(node.text().trim(), span)? {
            text if text.is_empty() => Err(wrong(format!("`{}` is empty", node.name().local), span)),
            text if text.contains(char::is_control) => {
                Err(wrong(format!("`{}` has a control character", node.name().local), span))
            }
            text => Ok(text),
        }
    }

    pub(super) fn name(&mut self, attribute: Attribute) -> Result<Word> {
        Ok(name(&self.text(attribute)?, attribute.span))
    }

    pub(super) fn path(&mut self, attribute: Attribute) -> Result<Word> {
        Ok(Word::literal(&self.placeholders.fill_path(attribute)?, attribute.span))
    }

    pub(super) fn subject(&mut self, element: &Element, named: Option<Attribute>) -> Result<Word> {
        match (named, self.latest.clone()) {
            (Some(named), _) => self.name(named),
            (None, Some(text)) => Ok(Word { text, span: element.span }),
            (None, None) => Err(element.lacks("xml_in subject").hint("no one message is the latest here")),
        }
    }

    pub(super) fn event(&mut self, event: &Element, head: &str, end: &str) -> Result<()> {
        let [system, schema, result, by] = event.attributes(["system source", SCHEMA, RESULT, "by"], "id")?;
        event.children_among(&[])?;
        let system = self.name(system.ok_or_else(|| event.lacks("system source"))?)?;
        let (schema, by) = (schema.map(|it| self.name(it)).transpose()?, by.map(|it| self.path(it)).transpose()?);
        let result =
            result.map(|it| self.name(it)).transpose()?.unwrap_or_else(|| schema.as_ref().unwrap_or(&system).clone());
        let parts = [("", Some(&system)), (".", schema.as_ref()), (" as ", Some(&result)), (" by xpath ", by.as_ref())];
        self.line(event, head, &parts, end);
        self.latest = Some(result.text);
        Ok(())
    }

    pub(super) fn transform(&mut self, element: &Element) -> Result<()> {
        let [subject, result, stylesheet, path] =
            element.attributes([SUBJECT, RESULT, "xslt template", "xpath"], "id")?;
        let tool = match (stylesheet, path) {
            (Some(file), None) => (" with xslt ", Word::literal(&self.text(file)?, file.span)),
            (None, Some(path)) => (" with xpath ", self.path(path)?),
            (None, None) => return Err(element.lacks("xslt template xpath")),
            (Some(_), Some(path)) => {
                return Err(wrong("a transform takes a stylesheet or a path, not both", path.span));
            }
        };
        self.apply(element, subject, tool, result)
    }

    pub(super) fn filter(&mut self, element: &Element) -> Result<()> {
        let [subject, result, test] = element.attributes([SUBJECT, RESULT, TEST], "id")?;
        let test = self.path(test.ok_or_else(|| element.lacks("xpath"))?)?;
        self.apply(element, subject, (" with xpath ", test), result)
    }

    fn apply(
        &mut self,
        element: &Element,
        subject: Option<Attribute>,
        tool: (&str, Word),
        result: Option<Attribute>,
    ) -> Result<()> {
        element.children_among(&[])?;
        let (subject, result) = (self.subject(element, subject)?, result.map(|it| self.name(it)).transpose()?);
        let parts = [(" ", Some(&subject)), (tool.0, Some(&tool.1)), (" as ", result.as_ref())];
        self.line(element, &element.name, &parts, ";\n");
        self.latest = Some(result.unwrap_or(subject).text);
        Ok(())
    }

    pub(super) fn propagate(&mut self, element: &Element) -> Result<()> {
        let wanted = [SUBJECT, "system destination", SCHEMA, "action", "on_conflict"];
        let [subject, system, schema, action, policy] = element.attributes(wanted, "id name")?;
        element.children_among(&[])?;
        let (subject, to) =
            (self.subject(element, subject)?, system.ok_or_else(|| element.lacks("system destination"))?);
        let (queue, has_system) = (self.text(to)?, self.setting.has_system);
        // Without the systems, only the second paper's attribute is known to name a queue.
        let is_queue = |system: &&str| match has_system {
            Some(has) => has(system) && !has(&queue),
            None => !system.is_empty() && to.node.name().local.eq_ignore_ascii_case("destination"),
        };
        let owner = queue.strip_suffix('Q').filter(is_queue);
        let (system, schema) = (name(owner.unwrap_or(&queue), to.span), schema.map(|it| self.name(it)).transpose()?);
        let (action, policy) =
            (action.map(|it| self.action(it)).transpose()?, policy.map(|it| self.policy(it)).transpose()?);
        let parts = [
            (" ", Some(&subject)),
            (" to ", Some(&system)),
            (".", schema.as_ref()),
            (" as ", action.as_ref()),
            (" on conflict ", policy.as_ref()),
        ];
        self.line(element, "propagate", &parts, &owner.map_or(";\n".into(), |_| format!(";  # the queue {queue}\n")));
        Ok(())
    }

    fn action(&mut self, attribute: Attribute) -> Result<Word> {
        match Action::named(&self.text(attribute)?.to_lowercase()) {
            Some(action) => Ok(Word { text: action.name().into(), span: attribute.span }),
            None => Err(wrong("this has to be `insert`, `update` or `delete`", attribute.span)),
        }
    }

    fn policy(&mut self, attribute: Attribute) -> Result<Word> {
        let (text, span) = (self.text(attribute)?, attribute.span);
        match text.strip_prefix("newest ") {
            Some(field) => Ok(Word { text: format!("newest {}", name(field.trim(), span).text), span }),
            None if ["keep source", "keep target", "park"].contains(&&*text) => Ok(Word { text, span }),
            None => Err(wrong("this has to be `keep source`, `keep target`, `newest FIELD` or `park`", span)),
        }
    }

    /// A `command` is split into words before its placeholders are filled, so a value is never more than one.
    pub(super) fn task(&mut self, element: &Element) -> Result<()> {
        let wanted = ["address program", "command", "doc_read xml_in subject xml"];
        let remarks = "id name role domain result status start_time end_time";
        let [program, command, input] = element.attributes(wanted, remarks)?;
        let mut words = match (program, command) {
            (Some(program), None) => vec![(self.text(program)?, program.span)],
            (None, Some(Attribute { node, span })) => node
                .text()
                .split_whitespace()
                .map(|word| Ok((self.placeholders.fill(word, span)?, span)))
                .collect::<Result<_>>()?,
            (Some(_), Some(command)) => {
                return Err(wrong("a task takes a program or a command, not both", command.span));
            }
            (None, None) => Vec::new(),
        };
        let (program, span) = words.first().ok_or_else(|| element.lacks("address command"))?;
        if program.contains("://") || program.contains('@') && !program.contains('/') {
            return Err(wrong("a task runs a program, and cannot visit or write to an address", *span)
                .hint("name a program that does so, and give it the address in an `<arg value=\"...\"/>`"));
        }
        for argument in element.children_among(&["arg"])? {
            let [value] = argument.attributes(["value"], "")?;
            let Attribute { node, span } =
                argument.children_among(&[]).and(value.ok_or_else(|| argument.lacks("value")))?;
            words.push((self.placeholders.fill(node.text(), span)?, span));
        }
        let input = (input.is_some() || self.latest.is_some()).then(|| self.subject(element, input)).transpose()?;
        self.start_line(element, "exec [");
        for (place, (word, span)) in words.iter().enumerate() {
            self.write(&[(if place == 0 { "" } else { ", " }, Some(&Word::literal(word, *span)))], "");
        }
        self.write(&[], "]");
        self.write(&[(" with ", input.as_ref())], ";\n");
        self.pauses += 1;
        Ok(())
    }
}
