//! Checks messages as their systems send them. None of this needs the store, so it may run on any thread.

use std::borrow::Cow;
use std::sync::Arc;

use super::error::{Error, Result, invalid};
use super::json;
use super::message::{Action, Change};
use super::network::{Endpoint, Network};
use crate::value::Value;

const MAX_ID_BYTES: usize = 256;

/// What comes with a body.
#[derive(Default)]
pub struct Envelope<'a> {
    pub id: Option<Cow<'a, str>>,
    /// It may be left out if the system has only one.
    pub schema: Option<Cow<'a, str>>,
    pub action: Option<Cow<'a, str>>,
    /// The `seq` of the message that this change applies.
    pub cause: Option<Cow<'a, str>>,
}

/// A message that fits its schema.
pub struct Incoming {
    pub(super) id: Option<String>,
    pub(super) from: Arc<Endpoint>,
    pub(super) change: Arc<Change>,
    pub(super) cause: Option<i64>,
    /// Its body and its `before` as JSON.
    pub(super) texts: (String, Option<String>),
}

impl Incoming {
    pub(crate) fn new(
        from: Arc<Endpoint>,
        action: Action,
        body: &Value,
        before: Option<&Value>,
        cause: Option<i64>,
    ) -> Result<Self> {
        let before = before.map(|before| from.fit(before).map_err(|error| error.within("before"))).transpose()?;
        let whole = from.fit(body)?;
        let is_partial =
            matches!((body, &whole), (Value::Record(given), Value::Record(all)) if given.len() < all.len());
        Self::checked(None, Change { action, body: whole, before, is_partial }, from, cause)
    }

    pub fn system(&self) -> &str {
        &self.from.system
    }

    fn checked(id: Option<String>, change: Change, from: Arc<Endpoint>, cause: Option<i64>) -> Result<Self> {
        if change.before.is_some() && change.action != Action::Update {
            invalid!("only an update has `before`");
        }
        let texts = (json::encode(&change.body), change.before.as_ref().map(json::encode));
        Ok(Self { id, from, change: Arc::new(change), cause, texts })
    }
}

impl Network {
    /// The messages in JSON Lines. An error names its line.
    pub fn parse_lines(&self, system: &str, text: &str) -> Result<Vec<Incoming>> {
        let lines =
            text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty());
        lines
            .map(|(line, number)| {
                self.parse_line(system, line).map_err(|error| error.within(format_args!("line {number}")))
            })
            .collect()
    }

    fn parse_line(&self, system: &str, line: &str) -> Result<Incoming> {
        let (mut envelope, mut body, mut before) = (Envelope::default(), None, None);
        json::members(line, |name, value| {
            let text = || json::string(value).unwrap_or(value.into());
            let is_repeated = match name {
                _ if value == "null" && matches!(name, "id" | "schema" | "cause" | "before") => false,
                "id" | "cause" if value.starts_with(['{', '[', 't', 'f']) => {
                    invalid!("`{name}` is a string or a number")
                }
                "id" => envelope.id.replace(text()).is_some(),
                "schema" => envelope.schema.replace(text()).is_some(),
                "action" => envelope.action.replace(text()).is_some(),
                "cause" => envelope.cause.replace(text()).is_some(),
                "body" => body.replace(value).is_some(),
                "before" => before.replace(value).is_some(),
                _ => invalid!(
                    "a message has no `{name:.60}`, but `id`, `schema`, `action`, `body`, `before` and `cause`"
                ),
            };
            if is_repeated { Err(Error::invalid(format!("`{name}` stands twice"))) } else { Ok(()) }
        })?;
        self.open(system, envelope, |from, action| {
            let (body, mut is_partial) = (body.ok_or_else(|| Error::invalid("the message has no `body`"))?, false);
            let body = from
                .decode(body, (action == Action::Delete).then_some(&mut is_partial))
                .map_err(|error| error.within("body"))?;
            let before =
                before.map(|before| from.decode(before, None).map_err(|error| error.within("before"))).transpose()?;
            Ok(Change { action, body, before, is_partial })
        })
    }

    /// The message whose body is an XML document, in any encoding.
    pub fn parse_document(
        &self,
        system: &str,
        envelope: Envelope,
        bytes: &[u8],
        before: Option<&str>,
    ) -> Result<Incoming> {
        self.open(system, envelope, |from, action| {
            let before = before
                .map(|before| from.fit(&Value::text(before)).map_err(|error| error.within("before")))
                .transpose()?;
            Ok(Change::new(action, from.fit(&Value::text(&crate::xml::decode(bytes)?))?, before))
        })
    }

    fn open(
        &self,
        system: &str,
        envelope: Envelope,
        change: impl FnOnce(&Endpoint, Action) -> Result<Change>,
    ) -> Result<Incoming> {
        let Envelope { id, schema, action, cause } = envelope;
        let from = self.endpoint(system, schema.as_deref())?;
        let Some(action) = action.as_deref().and_then(Action::named) else {
            invalid!("`action` has to be `insert`, `update` or `delete`");
        };
        if id.as_ref().is_some_and(|id| id.is_empty() || id.len() > MAX_ID_BYTES) {
            invalid!("an `id` has 1 to {MAX_ID_BYTES} bytes");
        }
        let cause = cause
            .map(|seq| seq.parse().map_err(|_| Error::invalid("`cause` is the `seq` of a message")))
            .transpose()?;
        Incoming::checked(id.map(Cow::into_owned), change(from, action)?, from.clone(), cause)
    }
}
