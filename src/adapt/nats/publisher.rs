//! Writes each message once and in order. Its id lets the stream drop a repeat, and it names the one before it, so that
//! the stream refuses all that follow one which has gone astray.

use std::collections::HashMap;
use std::time::Duration;

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{Config, LastRawMessageErrorKind, Stream};
use bytes::Bytes;
use twox_hash::XxHash3_128;

use super::{Link, Nats, Trouble};
use crate::adapt::{Destination, Fault, Outgoing, Progress, Result, Side, feed};
use crate::propagate::{Format, Writer};

/// How long a stream that it makes keeps a message.
const KEPT: Duration = Duration::from_hours(7 * 24);
const MOST_UNDER_WAY: usize = 1024;
/// What a message's headers may take.
const HEADER_BYTES: usize = 256;

pub struct Publisher {
    subjects: Vec<String>,
    format: Format,
    most_bytes: usize,
    /// The last `seq` that the hub knew to be applied at the start, and each subject's last after that. A stream knows an id
    /// again for only two minutes.
    acknowledged: i64,
    published: HashMap<usize, i64>,
    link: Link,
}

struct Letter {
    subject: usize,
    id: String,
    payload: Bytes,
}

impl Publisher {
    pub fn open(nats: &Nats, side: &Side) -> Result<Self> {
        let (link, subject) = (nats.connect(&side.control)?, &nats.subject);
        if subject.contains(['*', '>']) {
            return Err(link.broken("a subject with a wildcard can only be read"));
        }
        let subjects =
            nats.parts.map_or(vec![subject.clone()], |it| (0..it).map(|part| format!("{subject}.{part}")).collect());
        let (stream, published) = link.run(async {
            let stream = match link.stream(&subjects[0]).await? {
                Some(stream) => stream,
                None => {
                    let name = format!("iql_{}", subject.replace(|it: char| !it.is_alphanumeric(), "-"));
                    let subjects = vec![nats.parts.map_or(subject.clone(), |_| format!("{subject}.*"))];
                    link.context.create_stream(Config { name, subjects, max_age: KEPT, ..Config::default() }).await?
                }
            };
            published(&stream, &subjects, side).await.map(|published| (stream, published))
        })?;
        let own = usize::try_from(stream.cached_info().config.max_message_size).ok().filter(|bytes| *bytes > 0);
        let most_bytes =
            link.context.client().max_payload().min(own.unwrap_or(usize::MAX)).saturating_sub(HEADER_BYTES);
        let acknowledged = side.store()?.backlog(&side.system, 0, 0)?.acked;
        Ok(Self { subjects, format: nats.format, most_bytes, acknowledged, published, link })
    }

    /// Gives how many of them the stream has. That is fewer than all if another writer has come between two.
    async fn publish(&self, letters: &[Letter]) -> std::result::Result<usize, Trouble> {
        let mut receipts = Vec::with_capacity(letters.len());
        for (place, Letter { subject, id, payload }) in letters.iter().enumerate() {
            let message = PublishMessage::build().payload(payload.clone()).message_id(id);
            let message = if place == 0 { message } else { message.expected_last_message_id(&letters[place - 1].id) };
            receipts.push(self.link.context.send_publish(self.subjects[*subject].clone(), message).await?);
        }
        for (place, receipt) in receipts.into_iter().enumerate() {
            match receipt.await {
                Err(error) if error.kind() == PublishErrorKind::WrongLastMessageId => return Ok(place),
                receipt => drop(receipt?),
            }
        }
        Ok(letters.len())
    }
}

/// The `seq` of each subject's last message, if that is this side's.
async fn published(
    stream: &Stream,
    subjects: &[String],
    side: &Side,
) -> std::result::Result<HashMap<usize, i64>, Trouble> {
    let mut published = HashMap::new();
    for (place, subject) in subjects.iter().enumerate() {
        let last = match stream.get_last_raw_message_by_subject(subject).await {
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => continue,
            last => last?,
        };
        published.extend(
            last.headers.get(NATS_MESSAGE_ID).and_then(|id| feed::seq_of(side, id.as_str())).map(|seq| (place, seq)),
        );
    }
    Ok(published)
}

impl Destination for Publisher {
    fn begin(&mut self, _: bool) -> Result<Option<Progress>> {
        Ok(None)
    }

    fn apply(&mut self, side: &Side, messages: &[Outgoing]) -> Result<()> {
        let (mut writer, mut letters) = (Writer::new(self.format, &side.network, &side.system), Vec::new());
        for message @ Outgoing { seq, to, change, .. } in messages {
            let (payload, most) = (feed::written(side, &mut writer, message), self.most_bytes);
            if payload.len() > most {
                return Err(Fault::Refused(format!(
                    "it has more than {most} bytes; raise `max_payload` in the NATS server"
                )));
            }
            let key = to.key_of(&change.body).map_or(*seq as u128, |key| XxHash3_128::oneshot(key.as_bytes()));
            let subject = (key % self.subjects.len() as u128) as usize;
            if *seq <= self.acknowledged || self.published.get(&subject).is_none_or(|last| seq > last) {
                letters.push(Letter { subject, id: feed::id_of(side, *seq), payload: payload.into() });
            }
        }
        let (mut rest, mut count) = (&letters[..], MOST_UNDER_WAY);
        while !rest.is_empty() {
            let taken = self.link.run(self.publish(&rest[..count.min(rest.len())]))?;
            (rest, count) = (&rest[taken..], (2 * taken).clamp(1, MOST_UNDER_WAY));
        }
        Ok(())
    }

    fn commit(&mut self, progress: &Progress) -> Result<()> {
        self.acknowledged = progress.seq;
        Ok(())
    }

    fn probe(&mut self) -> Result<()> {
        self.link.probe()
    }
}
