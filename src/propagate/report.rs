//! What adaptors tell the hub, and the marks in a queue at which source transactions end.
//!
//! A huge transaction comes in pieces, each with a commit of its own. Until its last, it *holds* the queues that it has
//! reached, and they get no mark.

use std::sync::Arc;

use super::error::Result;
use super::hub::{Reply, Request};
use super::intake::Incoming;
use super::parking::{Event, HELD};
use super::store::{Delivered, Known};
use super::turn::{Arrival, Turn};
use crate::value::Name;

pub enum Report {
    Captured(Capture),
    /// A destination will not have these, or has to wait with them.
    Refused(Name, Vec<Refused>),
    /// A destination has applied its queue up to `seq`, and the parked messages that were `replayed`.
    Applied {
        system: Name,
        seq: i64,
        replayed: Vec<i64>,
    },
}

/// Changes at a source, and where to go on after them.
pub struct Capture {
    pub system: Name,
    pub piece: Arc<Piece>,
    pub state: String,
    /// Whether its last transaction is yet to end.
    pub is_open: bool,
}

#[derive(Default)]
pub struct Piece {
    pub messages: Vec<Incoming>,
    /// What the messages do to the rows of each table, by the name of its schema.
    pub known: Vec<(Name, Known)>,
    /// The lanes whose notices no longer hold.
    pub cleared: Vec<Name>,
    pub notices: Vec<Notice>,
}

/// Something at a source that could not be made a message.
pub struct Notice {
    pub lane: Name,
    pub key: Option<String>,
    pub reason: String,
}

pub struct Refused {
    pub message: Delivered,
    pub key: Option<String>,
    /// Without one, it is held behind an earlier message.
    pub reason: Option<String>,
}

impl Request {
    /// The system whose transaction it leaves open, if it does.
    fn opener(&self) -> Option<&Name> {
        if let Self::Report(Report::Captured(Capture { system, is_open: true, .. })) = self {
            Some(system)
        } else {
            None
        }
    }
}

impl Turn<'_> {
    /// Serves a piece of an open transaction by itself, so that it holds only the queues that it has reached.
    pub fn serve_all(&mut self, requests: &[Request]) -> Result<Vec<Result<Reply>>> {
        let mut replies = Vec::new();
        for run in requests.chunk_by(|a, b| a.opener().is_none() && b.opener().is_none()) {
            let Some(source) = run[0].opener() else {
                replies.extend(self.serve(run)?);
                continue;
            };
            let earlier = self.publish().and_then(|()| self.mark_ends())?;
            replies.extend(self.serve(run)?);
            self.publish()?;
            for (system, sent) in self.network.attached.keys().zip(earlier) {
                if self.counters(system)?.sent > sent {
                    self.store.execute("insert or ignore into holds values (?, ?)", [&**system, &**source])?;
                }
            }
        }
        Ok(replies)
    }

    /// Marks the end of each adaptor's queue that nothing holds. Gives the last `seq` of each.
    pub fn mark_ends(&mut self) -> Result<Vec<i64>> {
        let sql = "insert or ignore into ends select ? where not exists (select 1 from holds where destination = ?)";
        let mut all = Vec::new();
        for system in self.network.attached.keys() {
            let counters = *self.counters(system)?;
            if counters.sent > counters.acked {
                self.store.execute(sql, (counters.place(counters.sent), &**system))?;
            }
            all.push(counters.sent);
        }
        Ok(all)
    }

    /// Lets go of the queues that are held by a source which the script no longer has.
    pub fn release_lost(&self) -> Result<()> {
        for (source,) in self.store.all::<(String,)>("select distinct source from holds", [])? {
            if !self.network.is_source(&source) {
                self.store.execute("delete from holds where source = ?", [source])?;
            }
        }
        Ok(())
    }

    pub fn take_report(&mut self, report: &Report, arrivals: &mut Vec<Arrival>) -> Result<Reply> {
        match report {
            Report::Captured(capture) => return self.capture(capture, arrivals),
            Report::Refused(system, all) => all.iter().try_for_each(|refused| self.park_refused(system, refused))?,
            Report::Applied { system, seq, replayed } => {
                self.acknowledge(system, *seq)?;
                let counters = *self.counters(system)?;
                self.store
                    .execute("delete from ends where id between ? and ?", [0, *seq].map(|it| counters.place(it)))?;
                for seq in replayed {
                    self.store.execute("delete from parked where place = ?", [counters.place(*seq)])?;
                }
            }
        }
        Ok(Reply::default())
    }

    fn capture(&mut self, capture: &Capture, arrivals: &mut Vec<Arrival>) -> Result<Reply> {
        let (Capture { system, piece, state, is_open }, store) = (capture, self.store);
        let reply = self.accept(&piece.messages, arrivals)?;
        let sql = "insert into sources (system, state) values (?1, ?2) on conflict do update set state = ?2";
        store.execute(sql, (&**system, state))?;
        if !is_open {
            store.execute("delete from holds where source = ?", [&**system])?;
        }
        piece.known.iter().try_for_each(|(endpoint, known)| store.note_known(endpoint, known))?;
        for lane in &piece.cleared {
            store.execute("delete from parked where lane = ?", [&**lane])?;
        }
        for Notice { lane, key, reason } in &piece.notices {
            self.park(lane, [key.clone(), None], &Event::Notice(reason.clone()), None, Some(reason.clone()), None)?;
        }
        Ok(reply)
    }

    /// One that is parked already keeps its place, and its reason unless it has a new one.
    fn park_refused(&mut self, system: &str, Refused { message, key, reason }: &Refused) -> Result<()> {
        let sql = "insert into parked (lane, key, event, message, reason, is_held, at, place)
            values (?1, ?2, ?3, (select cause from queue where id = ?7), ?4, ?5, ?6, ?7)
            on conflict do update set resolution = null, reason = iif(?5, reason, ?4), is_held = is_held and ?5";
        let (lane, text) = (format!("to {system}.{}", message.schema), reason.as_deref().unwrap_or(HELD));
        let (event, place) = (serde_json::to_string(message)?, self.counters(system)?.place(message.seq));
        self.store.execute(sql, (&lane, key, event, text, reason.is_none(), self.now, place))?;
        self.tally.parked.push((lane.into(), text.into()));
        Ok(())
    }
}
