//! Checks messages as their systems send them. None of this needs the store, so it may run on any thread.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::debezium::{Event, is_event};
use super::error::{Error, Result, invalid};
use super::hub::Request;
use super::json;
use super::message::{Action, Change};
use super::network::{Endpoint, Network};
use crate::text::line_at;
use crate::value::Value;

const MAX_ID_BYTES: usize = 256;
/// How much of a large request is made into messages at once.
const PIECE_BYTES: usize = 256 << 10;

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
    /// Its line in a request, or 0.
    pub(super) line: usize,
    /// What it is yet to be completed with, if it was an event of Debezium's.
    pub(super) event: Option<Box<Event>>,
}

/// JSON Lines that have been checked. They are held as text, since messages take up to 25 times as much room.
pub struct Lines {
    pub(super) system: String,
    pub(super) count: usize,
    /// The greatest `cause`, and its line.
    pub(super) cause: Option<(i64, usize)>,
    text: Bytes,
}

impl Lines {
    pub(super) fn pieces(&self, network: &Network) -> impl Iterator<Item = Result<Vec<Incoming>>> {
        let mut rest = &self.text[..];
        std::iter::from_fn(move || {
            let end = rest.get(PIECE_BYTES..).and_then(|late| memchr::memchr(b'\n', late));
            let piece =
                rest.split_off(..end.map_or(rest.len(), |end| PIECE_BYTES + end)).filter(|it| !it.is_empty())?;
            Some(text_of(piece).and_then(|text| network.parse_lines(&self.system, text)))
        })
    }
}

fn text_of(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        let line = line_at(bytes, error.valid_up_to());
        Error::Invalid(format!("line {line}: this is not UTF-8 text"))
    })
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

    /// A change to a table, whose adaptor has read it in the schema's types.
    pub(crate) fn captured(from: Arc<Endpoint>, change: Change, cause: Option<i64>) -> Result<Self> {
        Self::checked(None, change, from, cause)
    }

    pub(crate) fn endpoint(&self) -> &Arc<Endpoint> {
        &self.from
    }

    pub(crate) fn texts(&self) -> (&str, Option<&str>) {
        (&self.texts.0, self.texts.1.as_deref())
    }

    pub fn system(&self) -> &str {
        &self.from.system
    }

    pub(crate) fn placed_cause(&self) -> Option<(i64, usize)> {
        self.cause.map(|seq| (seq, self.line))
    }

    /// `cause` is the greatest in a request, with its line, and `sent` the system's last `seq`.
    pub(crate) fn check_cause(system: &str, cause: Option<(i64, usize)>, sent: i64) -> Result<()> {
        let Some((seq, line)) = cause.filter(|(seq, _)| *seq > sent) else { return Ok(()) };
        let error = Error::Invalid(format!("the `cause` {seq} is no message that `{system}` has been sent"));
        Err(if line > 0 { error.within(format_args!("line {line}")) } else { error })
    }

    pub(super) fn checked(id: Option<String>, change: Change, from: Arc<Endpoint>, cause: Option<i64>) -> Result<Self> {
        if change.before.is_some() && change.action != Action::Update {
            invalid!("only an update has `before`");
        }
        let texts = (json::encode(&change.body), change.before.as_ref().map(json::encode));
        Ok(Self { id, from, change: Arc::new(change), cause, texts, line: 0, event: None })
    }
}

impl Network {
    /// The messages in JSON Lines. An error names its line.
    pub fn parse_lines(&self, system: &str, text: &str) -> Result<Vec<Incoming>> {
        self.messages_in(system, text).collect()
    }

    /// The request that sends the messages in JSON Lines. Past so many bytes, it holds only their text.
    pub fn request_of(&self, system: &str, text: &Bytes, most_bytes: usize) -> Result<Request> {
        if text.len() <= most_bytes {
            return self.parse_lines(system, text_of(text)?).map(Request::Send);
        }
        let mut lines = Lines { system: system.into(), count: 0, cause: None, text: text.clone() };
        for message in self.messages_in(system, text_of(text)?) {
            (lines.count, lines.cause) = (lines.count + 1, lines.cause.max(message?.placed_cause()));
        }
        Ok(Request::Lines(Box::new(lines)))
    }

    fn messages_in(&self, system: &str, text: &str) -> impl Iterator<Item = Result<Incoming>> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        lines.filter_map(move |(text, line)| match self.parse_line(system, text) {
            Ok(message) => message.map(|message| Ok(Incoming { line, ..message })),
            Err(error) => Some(Err(error.within(format_args!("line {line}")))),
        })
    }

    /// The message that a line is, or the one that it stands for if it is an event of Debezium's.
    pub(crate) fn parse_line(&self, system: &str, line: &str) -> Result<Option<Incoming>> {
        match self.parse_message(system, line) {
            Err(_) if line.is_empty() => Ok(None),
            Err(_) if is_event(line) => self.parse_event(system, line, None),
            message => message.map(Some),
        }
    }

    fn parse_message(&self, system: &str, line: &str) -> Result<Incoming> {
        let (mut envelope, mut body, mut before) = (Envelope::default(), None, None);
        json::members(line, |name, value| {
            let text = || json::string(value).unwrap_or(value.into());
            let is_repeated = match name {
                _ if value == "null" && matches!(name, "id" | "schema" | "cause" | "before") => false,
                "id" | "cause" if value.starts_with(['{', '[', 't', 'f']) => {
                    invalid!("`{name}` is a string or a number")
                }
                // It is there in a message that another server has delivered.
                "seq" => false,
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

    /// The message whose body is an XML document, in the encoding that `charset` or else the document names.
    pub fn parse_document(
        &self,
        system: &str,
        envelope: Envelope,
        (bytes, charset): (&[u8], Option<&str>),
        before: Option<&str>,
    ) -> Result<Incoming> {
        self.open(system, envelope, |from, action| {
            let before = before
                .map(|before| from.fit(&Value::text(before)).map_err(|error| error.within("before")))
                .transpose()?;
            Ok(Change::new(action, from.fit(&Value::text(&crate::xml::decode_as(bytes, charset)?))?, before))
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
        let seq = |text: Cow<str>| text.parse().ok().filter(|seq| *seq > 0);
        let cause =
            cause.map(|it| seq(it).ok_or_else(|| Error::invalid("`cause` is the `seq` of a message"))).transpose()?;
        Incoming::checked(id.map(Cow::into_owned), change(from, action)?, from.clone(), cause)
    }
}
