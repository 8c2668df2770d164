//! Reads a subject once and in order. The store has the position, and a message is acknowledged only once it is there.
//!
//! A consumer would deliver what was under way at a crash late and out of order, so each connection makes a new one.

use std::time::Duration;

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::Message;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::stream::{RetentionPolicy, Stream};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Link, Nats, Trouble, remove_consumers};
use crate::adapt::{Intake, Result, Side, Source, feed};
use crate::propagate::{self, Envelope, Error, Incoming, now};

/// How many messages are fetched at once, and how many bytes of them unless one may be larger.
const BATCH: (usize, usize) = (4096, 8 << 20);
/// A consumer that has been removed may give no answer at all.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Consumer {
    subject: String,
    stream: Stream,
    reading: Option<Reading>,
    link: Link,
}

struct Reading {
    consumer: PullConsumer,
    /// How many deliveries have come.
    count: u64,
    /// The last message that has been taken.
    last: Position,
}

/// A message's number in its stream, and the nanosecond at which it came there.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Position {
    /// It is 0 if the stream has since given the number to another message, and then the time decides.
    sequence: u64,
    time: i128,
}

impl Position {
    fn is_before(self, other: Self) -> bool {
        if self.sequence == 0 { self.time < other.time } else { self.sequence < other.sequence }
    }
}

impl Consumer {
    pub fn open(nats: &Nats, side: &Side) -> Result<Self> {
        let link = nats.connect(&side.control)?;
        let Some(stream) = link.run(link.stream(&nats.subject))? else {
            let mend = format!(
                "make one, as with `nats stream add --subjects '{}'`, or start a server that sends there",
                nats.subject
            );
            return Err(link.broken(format!("no stream keeps this subject; {mend}")));
        };
        Ok(Self { subject: nats.subject.clone(), stream, reading: None, link })
    }

    async fn start(&self, side: &Side, mut last: Position) -> std::result::Result<Reading, Trouble> {
        let (stream, info) = (&self.stream, self.stream.cached_info());
        // The stream may have been made anew, or have lost its end in a power cut.
        let is_kept = (info.state.first_sequence.max(1)..=info.state.last_sequence).contains(&last.sequence);
        let time = if is_kept { stream.get_raw_message(last.sequence).await.ok().map(|it| it.time) } else { None };
        if info.state.last_sequence < last.sequence || time.unwrap_or(info.created).unix_timestamp_nanos() > last.time {
            last.sequence = 0;
        }
        let (name, is_queue) =
            (format!("{}_{}", side.name, now()), info.config.retention == RetentionPolicy::WorkQueue);
        let is_earlier =
            |other: &str| other != name && other.strip_prefix(&side.name).is_some_and(|it| it.starts_with('_'));
        let from = DeliverPolicy::ByStartSequence { start_sequence: last.sequence + 1 };
        let config = pull::Config {
            durable_name: Some(name.clone()),
            filter_subject: self.subject.clone(),
            deliver_policy: if is_queue { DeliverPolicy::All } else { from },
            ack_policy: AckPolicy::Explicit,
            max_ack_pending: 4 * BATCH.0 as i64,
            ..pull::Config::default()
        };
        // A work queue allows one consumer of a subject, and a stream that keeps messages by interest must never have none.
        remove_consumers(stream, |other| is_queue && is_earlier(other)).await?;
        let consumer = stream.create_consumer(config).await?;
        remove_consumers(stream, is_earlier).await?;
        Ok(Reading { consumer, count: 0, last })
    }

    fn resume(&self, side: &Side, intake: &mut Intake) -> Result<Reading> {
        let last = intake.position().map(serde_json::from_str).transpose()?.unwrap_or_default();
        let (mut reading, info) = (self.link.run(self.start(side, last))?, self.stream.cached_info());
        let (next, first) = (reading.last.sequence + 1, info.state.first_sequence);
        if (2..first).contains(&next) && info.config.retention == RetentionPolicy::Limits {
            let (name, gone) = (&info.config.name, first - 1);
            intake.park(format!(
                "the stream `{name}` has let go of its messages {next} to {gone}; any of this subject are lost"
            ))?;
            reading.last.sequence = gone;
            intake.end(serde_json::to_string(&reading.last)?)?;
        }
        Ok(reading)
    }
}

/// The payload is an XML document, one message or event, or lines of them.
fn parse(side: &Side, payload: &[u8]) -> propagate::Result<Vec<Incoming>> {
    let Side { network, system, .. } = side;
    if payload.trim_ascii_start().starts_with(b"<") {
        let envelope = Envelope { action: Some("insert".into()), ..Envelope::default() };
        return Ok(vec![network.parse_document(system, envelope, (payload, None), None)?]);
    }
    let text = str::from_utf8(payload).map_err(|_| Error::invalid("this is not UTF-8 text"))?.trim();
    network.parse_line(system, text).map(Vec::from_iter).or_else(|_| network.parse_lines(system, text))
}

fn take(message: &Message, sequence: u64, side: &Side, intake: &mut Intake) -> Result<()> {
    let id = message.headers.as_ref().and_then(|headers| headers.get(NATS_MESSAGE_ID));
    if id.is_some_and(|id| feed::seq_of(side, id.as_str()).is_some()) {
        return Ok(());
    }
    let mut parsed = parse(side, &message.payload);
    let objections = parsed.iter().flatten().map(|it| intake.objection(it)).collect::<Result<Vec<_>>>()?;
    objections.into_iter().flatten().take(1).for_each(|error| parsed = Err(error));
    match parsed {
        Ok(messages) => messages.into_iter().try_for_each(|message| intake.add(message)),
        Err(error) => {
            let (subject, text) = (&message.subject, String::from_utf8_lossy(&message.payload));
            intake.park(format!("message {sequence} on `{subject}`: {error}; it is {text}"))
        }
    }
}

impl Source for Consumer {
    fn read(&mut self, side: &Side, intake: &mut Intake) -> Result<bool> {
        let reading = self.reading.take().map_or_else(|| self.resume(side, intake), Ok)?;
        let (Reading { consumer, count, last }, link) = (self.reading.insert(reading), &self.link);
        let bytes = BATCH.1.max(2 * link.context.client().max_payload());
        let messages = link.run(async {
            let mut batch = consumer.fetch().max_messages(BATCH.0).max_bytes(bytes).messages().await?;
            let mut messages = Vec::new();
            loop {
                match timeout(PATIENCE, batch.try_next()).await.map_err(|_| "its consumer does not answer")? {
                    Ok(Some(message)) => messages.push(message),
                    // A batch that is full of bytes ends in an error.
                    Err(error) if messages.is_empty() => return Err(error),
                    _ => return Ok(messages),
                }
            }
        })?;
        let mut is_last = true;
        for message in &messages {
            let info = message.info().map_err(|error| link.broken(error))?;
            let own = Position { sequence: info.stream_sequence, time: info.published.unix_timestamp_nanos() };
            (*count, is_last) = (*count + 1, info.pending == 0);
            if info.consumer_sequence != *count {
                return Err(link.broken("a delivery has gone astray"));
            } else if last.is_before(own) {
                intake.begin(&own.time.to_string());
                take(message, own.sequence, side, intake)?;
                intake.end(serde_json::to_string(&own)?)?;
                *last = own;
            }
        }
        intake.set_lag(if is_last { 0 } else { now() / 1000 - (last.time / 1_000_000_000) as i64 });
        if !messages.is_empty() {
            intake.flush()?;
            link.run(async {
                for message in &messages {
                    message.ack().await?;
                }
                Ok(link.context.client().flush().await?)
            })?;
        }
        Ok(is_last)
    }
}
