//! Carries out instructions.

use super::body::name_of;
use super::instruction::*;
use super::run::{Context, Run};
use crate::xml::build::Builder;
use crate::xml::error::{Result, fail};
use crate::xml::name::{Name, SPACES, is_name};
use crate::xml::tree::Kind;
use crate::xml::xpath::evaluate::{Evaluator, Focus, check_cancelled};
use crate::xml::xpath::functions::check_length;
use crate::xml::xpath::value::{Text, Value};

/// Past this many, messages are only counted.
const MAX_MESSAGES: usize = 1000;

/// The values of a template's variables that are in scope.
type Locals<'a> = Vec<Value<'a>>;

impl Spliced {
    #[inline]
    pub fn text<'a>(&'a self, evaluator: &Evaluator<'_, 'a>, focus: &Focus<'a>) -> Result<Text<'a>> {
        if let [only] = &self.0[..] {
            return evaluator.text(only, focus);
        }
        let mut whole = String::with_capacity(32);
        for part in &self.0 {
            whole.push_str(&evaluator.text(part, focus)?);
            check_length(whole.len())?;
        }
        Ok(Text::Own(whole))
    }
}

impl<'a> Run<'a> {
    pub fn body(
        &self,
        body: &'a [Instruction],
        context: &Context<'_, 'a>,
        locals: &mut Locals<'a>,
        out: &mut Builder,
    ) -> Result<()> {
        let (outer, held) = (locals.len(), self.held_bytes.get());
        for Instruction { action, place } in body {
            self.act(action, context, locals, out).map_err(|error| error.at(place))?;
        }
        locals.truncate(outer);
        self.held_bytes.set(held);
        Ok(())
    }

    /// A body inside an instruction, which may be far down in its template.
    #[inline]
    fn inner(
        &self,
        body: &'a [Instruction],
        context: &Context<'_, 'a>,
        locals: &mut Locals<'a>,
        out: &mut Builder,
    ) -> Result<()> {
        if body.is_empty() { Ok(()) } else { crate::stack::grow(|| self.body(body, context, locals, out)) }
    }

    #[inline]
    fn act(
        &self,
        action: &'a Action,
        context: &Context<'_, 'a>,
        locals: &mut Locals<'a>,
        out: &mut Builder,
    ) -> Result<()> {
        let (focus, evaluator) = (&context.focus, self.evaluator(context.focus.node, locals));
        match action {
            Action::Text(text, is_raw) => out.text(&evaluator.text(text, focus)?, *is_raw),
            Action::Literal { name, bindings, sets, attributes, body } => {
                out.start(name.get(), bindings.iter().map(|(prefix, uri)| (&**prefix, &**uri)))?;
                self.use_sets(sets, focus, out)?;
                attributes
                    .iter()
                    .try_for_each(|(name, value)| out.attribute(name.get(), &value.text(&evaluator, focus)?))?;
                self.inner(body, context, locals, out).map(|()| out.end())
            }
            Action::Element { name, sets, body } => {
                named(name, Kind::Element, &evaluator, focus, |name| out.start(name, []))?;
                self.use_sets(sets, focus, out)?;
                self.inner(body, context, locals, out).map(|()| out.end())
            }
            Action::Attribute(name, body) => {
                let value = self.text_of(body, context, locals)?;
                named(name, Kind::Attribute, &self.evaluator(focus.node, locals), focus, |name| {
                    out.attribute(name, &value)
                })
            }
            Action::Copy { sets, body } => {
                out.copy(focus.node)?;
                match focus.node.kind() {
                    Kind::Root => self.inner(body, context, locals, out),
                    Kind::Element => {
                        self.use_sets(sets, focus, out)?;
                        self.inner(body, context, locals, out).map(|()| out.end())
                    }
                    _ => Ok(()),
                }
            }
            Action::CopyOf(expr) => match evaluator.value(expr, focus)? {
                Value::Nodes(nodes) => nodes.iter().try_for_each(|node| out.copy_whole(*node)),
                Value::Fragment(root) => out.copy_whole(root),
                other => out.text(&other.text(), false),
            },
            Action::Choose(branches) => {
                for (test, body) in branches {
                    if evaluator.bool(test, focus)? {
                        return self.inner(body, context, locals, out);
                    }
                }
                Ok(())
            }
            Action::ForEach(selection, body) => {
                let nodes = selection.nodes(&evaluator, focus)?;
                nodes.iter().zip(1..).try_for_each(|(&node, position)| {
                    check_cancelled(self.control)?;
                    self.inner(body, &Context::at(Focus { node, position, size: nodes.len() as u32 }), locals, out)
                })
            }
            Action::Apply { nodes, mode, arguments } => {
                let (nodes, arguments) =
                    (nodes.nodes(&evaluator, focus)?, &self.arguments(arguments, context, locals)?);
                nodes.iter().zip(1..).try_for_each(|(&node, position)| {
                    let focus = Focus { node, position, size: nodes.len() as u32 };
                    self.apply(*mode, &Context { focus, rule: None, arguments }, out)
                })
            }
            Action::Call(template, arguments) => self.call(
                *template,
                &Context { arguments: &self.arguments(arguments, context, locals)?, ..*context },
                out,
            ),
            Action::Variable(content, parameter) => {
                let given = context.arguments.iter().rfind(|(name, _)| Some(*name) == *parameter);
                let value =
                    given.map_or_else(|| self.content(content, context, locals), |(_, value)| Ok(value.clone()))?;
                locals.push(value);
                Ok(())
            }
            _ => self.act_rarely(action, context, locals, out),
        }
    }

    /// Apart from the rest, these keep its frame on the stack small.
    #[inline(never)]
    fn act_rarely(
        &self,
        action: &'a Action,
        context: &Context<'_, 'a>,
        locals: &mut Locals<'a>,
        out: &mut Builder,
    ) -> Result<()> {
        let (focus, evaluator) = (&context.focus, self.evaluator(context.focus.node, locals));
        match action {
            Action::Number(numbering) => out.text(&self.number(numbering, &evaluator, focus)?, false),
            Action::Block(body) => self.inner(body, context, locals, out),
            Action::Fail(error) => Err(error.clone()),
            Action::Return(content) => match self.result.replace(Some(self.content(content, context, locals)?)) {
                Some(_) => fail!("this function has a result already"),
                None => Ok(()),
            },
            Action::ApplyImports => match context.rule {
                Some((_, mode)) => self.apply(mode, &Context { arguments: &[], ..*context }, out),
                None => fail!("`xsl:apply-imports` needs a template rule, and there is none inside `xsl:for-each`"),
            },
            Action::Comment(body) => {
                let text = self.text_of(body, context, locals)?.replace("--", "- -").replace("--", "- -");
                out.leaf(Kind::Comment, None, &if text.ends_with('-') { text + " " } else { text })
            }
            Action::Instruction(name, body) => {
                let name = name.text(&evaluator, focus)?;
                if !is_name(&name) || name.eq_ignore_ascii_case("xml") {
                    fail!("`{:.60}` cannot be the name of a processing instruction", &*name);
                }
                let text = self.text_of(body, context, locals)?.replace("?>", "? >");
                out.leaf(Kind::Instruction, Some(Name::plain(&name)), text.trim_start_matches(SPACES))
            }
            Action::Message { body, terminates } => {
                let text = self.text_of(body, context, locals)?;
                if *terminates {
                    fail!("the stylesheet stops: {}", text.trim());
                }
                let (messages, more) = &mut *self.messages.borrow_mut();
                if messages.len() < MAX_MESSAGES {
                    messages.push(text.to_string())
                } else {
                    *more += 1
                }
                Ok(())
            }
            _ => unreachable!("the others are not rare"),
        }
    }

    fn use_sets(&self, sets: &[usize], focus: &Focus<'a>, out: &mut Builder) -> Result<()> {
        sets.iter().flat_map(|set| &self.program.sets[*set]).try_for_each(|(used, attributes)| {
            self.nested(|| {
                self.use_sets(used, focus, out)?;
                self.body(attributes, &Context::at(*focus), &mut Vec::new(), out)
            })
        })
    }

    #[inline]
    fn arguments(
        &self,
        arguments: &'a [Argument],
        context: &Context<'_, 'a>,
        locals: &mut Locals<'a>,
    ) -> Result<Vec<(usize, Value<'a>)>> {
        let mut values = Vec::with_capacity(arguments.len());
        for (name, content) in arguments {
            values.push((*name, self.content(content, context, locals)?));
        }
        Ok(values)
    }

    #[inline(never)]
    pub fn content(
        &self,
        content: &'a Content,
        context: &Context<'_, 'a>,
        locals: &mut Locals<'a>,
    ) -> Result<Value<'a>> {
        let evaluator = self.evaluator(context.focus.node, locals);
        let value = match content {
            Content::Select(expr) => evaluator.value(expr, &context.focus)?,
            Content::Fragment(body) if let [Instruction { action: Action::Text(text, false), .. }] = &body[..] => {
                Value::Scrap(evaluator.text(text, &context.focus)?)
            }
            Content::Fragment(body) => {
                let mut out = Builder::default();
                self.inner(body, context, locals, &mut out)?;
                out.take_text()
                    .map_or_else(|| self.keep(out).map(Value::Fragment), |text| Ok(Value::Scrap(Text::Own(text))))?
            }
        };
        self.hold(value)
    }

    #[inline(never)]
    fn text_of(&self, body: &'a [Instruction], context: &Context<'_, 'a>, locals: &mut Locals<'a>) -> Result<Text<'a>> {
        if let [Instruction { action: Action::Text(text, _), place }] = body {
            return self
                .evaluator(context.focus.node, locals)
                .text(text, &context.focus)
                .map_err(|error| error.at(place));
        }
        let mut out = Builder::default();
        self.inner(body, context, locals, &mut out)?;
        Ok(Text::Own(out.take_text().unwrap_or_else(|| out.finish().root().string().into_owned())))
    }
}

#[inline]
fn named<'a>(
    naming: &'a Naming,
    kind: Kind,
    evaluator: &Evaluator<'_, 'a>,
    focus: &Focus<'a>,
    work: impl FnOnce(Name) -> Result<()>,
) -> Result<()> {
    match naming {
        Naming::Fixed(name) => work(name.get()),
        Naming::Computed { name, namespace, bindings } => {
            let (name, uri) =
                (name.text(evaluator, focus)?, namespace.as_ref().map(|it| it.text(evaluator, focus)).transpose()?);
            work(name_of(&name, uri.as_deref(), bindings, kind)?)
        }
    }
}
