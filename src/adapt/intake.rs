//! Takes a source's changes to the hub, many transactions together or a huge one in pieces, each time with the place to go
//! on from.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::capture::{Captured, Echoes};
use super::side::Courier;
use super::{Health, Host, Result, Side};
use crate::propagate::report::{Capture, Notice, Piece, Report};
use crate::propagate::{Incoming, Known, Store};
use crate::value::Name;

/// A piece is full with so many messages, or so many bytes of them.
const FULL: (usize, usize) = (4096, 2 << 20);

type Counts = BTreeMap<String, u64>;

/// What is stored with the messages.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    position: Option<String>,
    /// The name of the transaction after that, if part of it is stored, and how many changes of each schema that is.
    open: Option<(String, Counts)>,
    pub captured: Captured,
    /// How many requests for a snapshot have been met.
    snapshots: i64,
}

pub struct Intake<'a> {
    pub(super) side: &'a Side,
    pub(super) store: Store,
    pub(super) health: &'a Health,
    pub(super) courier: Courier<'a>,
    pub(super) state: State,
    pub(super) echoes: Echoes,
    /// Why each table that is not followed now is not.
    pub(super) alarms: BTreeMap<Name, String>,
    /// The transactions that have ended and are not sent, if there are any, and the one under way.
    ended: Option<Piece>,
    current: Piece,
    /// The messages and bytes in each of those.
    sizes: [(usize, usize); 2],
    /// The piece that was last sent. Freeing it here spares the hub, and keeps both threads off the same counts of references.
    lent: Option<Arc<Piece>>,
    /// The name of the one under way, and the changes that it has had.
    given: Option<(String, Counts)>,
    /// The positions of what was last sent, and of what is on disk.
    sent: Option<String>,
    stored: Option<String>,
    /// How many snapshots had been asked for when it last looked.
    asked: i64,
}

impl<'a> Intake<'a> {
    pub(super) fn new(side: &'a Side, host: &'a mut dyn Host, health: &'a Health) -> Result<Self> {
        let store = side.store()?;
        let (state, asked): (State, _) = match store.source(&side.system)? {
            Some((state, asked)) => (serde_json::from_str(&state)?, asked),
            None => Default::default(),
        };
        let (courier, sent, stored) = (Courier::new(host), state.position.clone(), state.position.clone());
        let (echoes, alarms, ended, current, sizes, lent, given) = Default::default();
        Ok(Self {
            side,
            store,
            health,
            courier,
            state,
            echoes,
            alarms,
            ended,
            current,
            sizes,
            lent,
            given,
            sent,
            stored,
            asked,
        })
    }

    /// As it was last given to [`Self::end`].
    pub fn position(&self) -> Option<&str> {
        self.state.position.as_deref()
    }

    /// The last that is known to be on disk. The source need keep nothing from before it.
    pub fn stored_position(&self) -> Option<&str> {
        self.stored.as_deref()
    }

    /// Whether the store has part of a transaction, whose rest has to come before any other position.
    pub fn is_open(&self) -> bool {
        self.state.open.is_some()
    }

    /// Names the transaction that starts. If it was cut short before, what the store has of it is dropped as it comes again.
    pub fn begin(&mut self, name: &str) {
        self.given = Some((name.into(), Counts::new()));
    }

    pub fn add(&mut self, message: Incoming) -> Result<()> {
        if self.is_new(&message.endpoint().schema) {
            self.push(message);
        }
        self.make_room()
    }

    /// Sets aside something that cannot be read. The reason may quote it.
    pub fn park(&mut self, reason: String) -> Result<()> {
        if self.is_new("") {
            self.notify(Notice { lane: format!("from {}", self.side.system).into(), key: None, reason });
        }
        self.make_room()
    }

    /// Ends a source transaction.
    pub fn end(&mut self, position: String) -> Result<()> {
        self.state.position = Some(position);
        self.close();
        self.make_room()
    }

    /// Waits until all that has ended is on disk.
    pub fn flush(&mut self) -> Result<()> {
        self.send_ended()?;
        self.wait().map(|()| self.lent = None)
    }

    pub fn wants_snapshot(&self) -> bool {
        self.asked > self.state.snapshots
    }

    /// The transaction that ends next meets the request.
    pub fn snapshot_done(&mut self) {
        self.state.snapshots = self.asked;
    }

    /// How long ago the changes were made that are being read.
    pub fn set_lag(&self, seconds: i64) {
        self.health.lag.set(seconds.max(0));
    }

    pub(super) fn look_for_requests(&mut self) -> Result<()> {
        self.asked = self.store.source(&self.side.system)?.map_or(0, |(_, asked)| asked);
        Ok(())
    }

    pub(super) fn close(&mut self) {
        let (ended, Piece { messages, known, cleared, notices }) =
            (self.ended.get_or_insert_default(), &mut self.current);
        ended.messages.append(messages);
        known.drain(..).for_each(|(name, later)| known_in(ended, &name).append(&later));
        ended.notices.retain(|notice| cleared.is_empty() || !cleared.contains(&notice.lane));
        ended.cleared.append(cleared);
        ended.notices.append(notices);
        let [ended, current] = self.sizes;
        self.sizes = [(ended.0 + current.0, ended.1 + current.1), (0, 0)];
        (self.state.open, self.given) = (None, None);
    }

    /// Whether the next change of a schema is not in the store yet.
    pub(super) fn is_next_new(&self, schema: &str) -> bool {
        let (Some((name, given)), Some((open, stored))) = (&self.given, &self.state.open) else { return true };
        name != open || given.get(schema) >= stored.get(schema)
    }

    /// The same, and counts it.
    pub(super) fn is_new(&mut self, schema: &str) -> bool {
        let is_new = self.is_next_new(schema);
        if let Some((_, counts)) = &mut self.given {
            match counts.get_mut(schema) {
                Some(count) => *count += 1,
                None => _ = counts.insert(schema.into(), 1),
            }
        }
        is_new
    }

    pub(super) fn push(&mut self, message: Incoming) {
        let (body, before) = message.texts();
        self.weigh(body.len() + before.map_or(0, str::len));
        self.current.messages.push(message);
    }

    pub(super) fn notify(&mut self, notice: Notice) {
        self.weigh(notice.reason.len());
        self.current.notices.push(notice);
    }

    pub(super) fn clear_notices(&mut self, lane: Name) {
        self.current.notices.retain(|notice| notice.lane != lane);
        self.current.cleared.push(lane);
    }

    pub(super) fn known(&mut self, endpoint: &Name) -> &mut Known {
        known_in(&mut self.current, endpoint)
    }

    fn weigh(&mut self, bytes: usize) {
        self.sizes[1] = (self.sizes[1].0 + 1, self.sizes[1].1 + bytes);
    }

    /// A transaction is cut only if it fills a piece by itself.
    pub(super) fn make_room(&mut self) -> Result<()> {
        let [ended, current] = self.sizes;
        match &self.ended {
            _ if ended.0 + current.0 < FULL.0 && ended.1 + current.1 < FULL.1 => Ok(()),
            Some(_) => self.send_ended(),
            None => self.send_current(),
        }
    }

    pub(super) fn send_ended(&mut self) -> Result<()> {
        self.sizes[0] = (0, 0);
        self.ended.take().map_or(Ok(()), |piece| self.send(piece))
    }

    /// Sends what there is of the transaction under way.
    pub(super) fn send_current(&mut self) -> Result<()> {
        self.send_ended()?;
        let (name, mut counts) = self.given.clone().or(self.state.open.clone()).unwrap_or_default();
        // A schema that is no longer captured, or whose changes are yet to come again, keeps its count.
        for (schema, stored) in self.state.open.take().filter(|(open, _)| *open == name).unwrap_or_default().1 {
            counts.entry(schema).and_modify(|count| *count = stored.max(*count)).or_insert(stored);
        }
        (self.state.open, self.sizes[1]) = (Some((name, counts)), (0, 0));
        let piece = std::mem::take(&mut self.current);
        self.send(piece)
    }

    fn send(&mut self, piece: Piece) -> Result<()> {
        self.side.check()?;
        self.wait()?;
        let (system, state) = (self.side.system.clone(), serde_json::to_string(&self.state)?);
        let is_open = self.is_open() || self.state.captured.is_in_snapshot;
        self.sent.clone_from(&self.state.position);
        let piece = Arc::new(piece);
        let _earlier = self.lent.replace(piece.clone());
        self.courier.send(Report::Captured(Capture { system, piece, state, is_open }))
    }

    pub(super) fn wait(&mut self) -> Result<()> {
        self.courier.wait().map(|()| self.stored.clone_from(&self.sent))
    }
}

fn known_in<'p>(piece: &'p mut Piece, endpoint: &Name) -> &'p mut Known {
    let place = piece.known.iter().position(|(name, _)| name == endpoint).unwrap_or_else(|| {
        piece.known.push((endpoint.clone(), Known::default()));
        piece.known.len() - 1
    });
    &mut piece.known[place].1
}
