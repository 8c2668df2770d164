//! Computes what routes ask of their messages, for many at once.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use itertools::Itertools;
use rayon::prelude::*;

use super::error::{Error, Result, invalid};
use super::live::Host;
use super::message::{Action, Message};
use super::record::to_xml;
use super::route::{Aspect, Kind, Tool};
use crate::control::Control;
use crate::value::Value;
use crate::xml::{self, Document};

/// Runs the IQL functions of a network.
pub trait Functions: Host {
    /// Gets what the function looks rows up in ready, for which there is no time limit.
    fn prepare(&mut self, function: usize) -> Result<()>;

    /// The function's value for each row. `columns` has the values of each thing that it reads.
    fn call(&mut self, function: usize, columns: &[Vec<&Value>], rows: usize) -> Vec<Result<Value>>;

    fn control(&self) -> Control;

    /// How long a step may take for one message.
    fn time_limit(&self) -> Option<Duration>;
}

/// The messages in the slots that a tool reads.
pub struct Call {
    pub messages: Vec<Option<Message>>,
    /// Whether it is asked of how they were before.
    pub is_before: bool,
}

impl Call {
    fn read(&self, place: usize, aspect: Aspect) -> Cow<'_, Value> {
        static ACTIONS: LazyLock<[Value; 3]> = LazyLock::new(|| Action::ALL.map(|action| Value::text(action.name())));
        let Some(Message { change, tag, .. }) = &self.messages[place] else { return Cow::Borrowed(&Value::Null) };
        let body = change.before.as_ref().filter(|_| self.is_before).unwrap_or(&change.body);
        Cow::Borrowed(match aspect {
            Aspect::Document if let Value::Record(_) = body => {
                let mut text = String::with_capacity(256);
                to_xml(tag, body, &mut text);
                return Cow::Owned(Value::Text(text.into()));
            }
            Aspect::Body | Aspect::Document => body,
            Aspect::Action => &ACTIONS[change.action as usize],
            Aspect::Before => change.before.as_ref().unwrap_or(&Value::Null),
        })
    }
}

impl Tool {
    pub fn call(&self, slots: &[Option<Message>], is_before: bool) -> Call {
        Call { messages: self.reads.iter().map(|(slot, _)| slots[*slot].clone()).collect(), is_before }
    }

    pub fn evaluate(&self, calls: &[&Call], functions: &mut dyn Functions) -> Vec<Result<Value>> {
        if let Kind::Function(function) = self.kind {
            let column = |(place, (_, aspect)): (usize, &(usize, Aspect))| {
                calls.iter().map(|call| call.read(place, *aspect)).collect_vec()
            };
            let columns = self.reads.iter().enumerate().map(column).collect_vec();
            return functions.call(
                function,
                &columns.iter().map(|column| column.iter().map(|it| &**it).collect()).collect_vec(),
                calls.len(),
            );
        }
        let control = functions.control();
        let each = |call: &&Call| {
            if control.is_cancelled() {
                return Err(Error::Cancelled);
            }
            crate::stack::grow(|| self.of_document(call, &control))
                .map_err(|error| if control.is_cancelled() { Error::Cancelled } else { error })
        };
        if calls.len() < 8 { calls.iter().map(each).collect() } else { calls.par_iter().map(each).collect() }
    }

    fn of_document(&self, call: &Call, control: &Control) -> Result<Value> {
        let body = call.read(0, Aspect::Document);
        let Value::Text(text) = &*body else { return Ok(Value::Null) };
        let query = match &self.kind {
            Kind::Function(_) => unreachable!("the host runs those"),
            Kind::Stylesheet(stylesheet) => {
                let output = stylesheet.transform(text, &[], control)?;
                output.messages.into_iter().for_each(|message| control.note(message));
                return Ok(Value::Text(output.text.into()));
            }
            Kind::Test(query) | Kind::Text(query) | Kind::Select(query) => query,
        };
        let document = Document::parse(text)?;
        let (path, root) = (query.within(&document)?, document.root());
        let element = |node: xml::Node| match node.kind() {
            xml::Kind::Element | xml::Kind::Root => Ok(Value::Text(xml::markup(node)?.into())),
            _ => invalid!("the path selects something that is not an element, and so cannot be a message"),
        };
        Ok(match self.kind {
            Kind::Test(_) => Value::Bool(path.bool(root, control)?),
            Kind::Text(_) => Value::text(&path.text(root, control)?),
            _ => Value::Bag(path.nodes(root, control)?.into_iter().map(element).collect::<Result<_>>()?),
        })
    }
}
