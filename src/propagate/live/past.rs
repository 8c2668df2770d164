//! Gives a source the rows that its schema came to have while no script followed it.

use itertools::Itertools;

use super::source::By;
use super::{Kind, Source};
use crate::io::BATCH_ROWS;
use crate::propagate::error::{Result, invalid};
use crate::propagate::message::{Action, Change};
use crate::propagate::turn::{Turn, fault};

/// A message of the log or the queue: when it was made, by which message, its action, body and `before`, whether it is partial,
/// and the place in the queue that it has or applies.
type Past = (i64, i64, String, String, Option<String>, bool, Option<i64>);

impl Turn<'_> {
    /// It has missed what has come in after the message `number`, and what has gone out after `seq`.
    pub(super) fn catch_up(&mut self, source: &Source, number: i64, seq: i64) -> Result<()> {
        let (store, endpoint) = (self.store, &*source.endpoint);
        let counters = *self.counters(&endpoint.system)?;
        if endpoint.table.is_some() {
            // Its adaptor tells of all that the table has, which leaves only what is yet to be applied to it.
            let is_captured = self.is_captured(source)?;
            if is_captured {
                self.copy_captured(source)?;
            }
            return self.replay(source, if is_captured { i64::MAX } else { number }, counters.acked);
        }
        let sql = "select (select seq from sqlite_sequence where name = 'log') > ?1 and not exists (select 1 from log where number = ?1 + 1)
            or ?2 < ?3 and not exists (select 1 from queue where id = ?2 + 1)";
        if let Some((Some(true),)) = store.one(sql, [number, counters.place(seq), counters.place(counters.sent)])? {
            let reason = "it may lack rows, since messages from before it was declared are past their retention; send its rows again";
            self.park_notice(endpoint, None, None, reason.into())?;
        }
        self.replay(source, number, seq)
    }

    /// Whether an adaptor has told of the rows of its table.
    pub(super) fn is_captured(&self, source: &Source) -> Result<bool> {
        let (endpoint, sql) = (&*source.endpoint, "select 1 from known_counts where endpoint = ?");
        Ok(endpoint.table.is_some() && self.store.one::<(i64,)>(sql, [&*endpoint.name])?.is_some())
    }

    /// A row from before the table's columns changed has what they still hold, until the snapshot that follows such a change.
    fn copy_captured(&mut self, source: &Source) -> Result<()> {
        let (store, endpoint, mut writes) = (self.store, &*source.endpoint, Vec::new());
        store.spaces_of(Kind::Source, &endpoint.name)?.clear()?;
        store.known_rows(&endpoint.name, |text| {
            let body = endpoint.remains(text, |_| true);
            writes.extend(body.map(|body| source.write(Change::new(Action::Insert, body, None), By::System)));
            if writes.len() < BATCH_ROWS {
                Ok(())
            } else {
                self.write_rows(source, &std::mem::take(&mut writes)).map(drop)
            }
        })?;
        self.write_rows(source, &writes).map(drop)
    }

    fn replay(&mut self, source: &Source, number: i64, seq: i64) -> Result<()> {
        let (store, endpoint) = (self.store, &*source.endpoint);
        let counters = *self.counters(&endpoint.system)?;
        let (queued, schema) = ([seq, counters.sent].map(|seq| counters.place(seq)), &*endpoint.schema);
        let mut log = store.0.prepare(
            "select at, number, action, body, before, is_partial, ?1 + cause from log where number > ?2 and system = ?3 and schema = ?4",
        )?;
        let mut queue = store.0.prepare(
            "select at, cause, action, body, before, false, id from queue where id > ? and id <= ? and schema = ?",
        )?;
        let log =
            log.query_map((counters.place(0), number, counters.id, schema), |row| Ok((Past::try_from(row)?, false)))?;
        let queue = queue.query_map((queued[0], queued[1], schema), |row| Ok((Past::try_from(row)?, true)))?;
        let time = |it: &rusqlite::Result<(Past, bool)>| it.as_ref().ok().map(|(past, _)| (past.0, past.1));
        for batch in &log.merge_by(queue, |a, b| time(a) <= time(b)).chunks(BATCH_ROWS) {
            let mut writes = Vec::new();
            for past in batch {
                let ((_, number, action, body, before, is_partial, place), is_delivery) = past?;
                let decode = |text: &String| match is_delivery && endpoint.table.is_some() {
                    true => endpoint.decode_given(text),
                    false => endpoint.decode(text, Some(&mut false)),
                };
                let change = || {
                    let Some(action) = Action::named(&action) else { invalid!("it has no action") };
                    Ok(Change {
                        action,
                        body: decode(&body)?,
                        before: before.as_ref().map(decode).transpose()?,
                        is_partial,
                    })
                };
                let by = place.map_or(By::System, if is_delivery { By::Delivery } else { By::Report });
                match fault(change())? {
                    Ok(change) => writes.push(source.write(change, by)),
                    Err(why) => {
                        self.park_notice(endpoint, None, Some(number), format!("it no longer fits its schema: {why}"))?
                    }
                }
            }
            self.write_rows(source, &writes)?;
        }
        Ok(())
    }
}
