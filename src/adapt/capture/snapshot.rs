//! Sends all the rows of tables as one transaction. Where the hub has been told of rows before, it gets what differs.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};

use super::{Plan, Row, Version, lane, parents_first, table_of};
use crate::adapt::{Fault, Intake, Result, Role};
use crate::propagate::network::Endpoint;
use crate::propagate::{Action, Change, Incoming, json};

/// The rows that a table was known to have and is not yet seen to, in a temporary database.
struct Unseen<'e> {
    endpoint: &'e Arc<Endpoint>,
    rows: Option<Connection>,
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

/// As much of a known row as the table's columns still hold.
pub fn salvaged(endpoint: &Endpoint, text: &str) -> Row {
    let values = endpoint.remnants(text);
    Row::read(endpoint, |place, _| values[place].clone().map_err(|error| error.to_string()))
}

impl Intake<'_> {
    /// `read` gives a table's rows, all as they were at this position.
    pub(in crate::adapt) fn snapshot(
        &mut self,
        plan: &Plan,
        position: String,
        mut read: impl FnMut(&Endpoint, &mut dyn FnMut(Row) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        self.health.note_connected(self.side, Role::Source);
        self.close();
        self.send_ended()?;
        self.state.captured.is_in_snapshot = true;
        plan.tables.iter().for_each(|(endpoint, _)| self.unfollow(endpoint));
        let mut all = Vec::new();
        for (endpoint, _) in &plan.tables {
            tracing::info!(schema = &*endpoint.name, "taking a snapshot");
            self.clear_notices(lane(endpoint));
            // Without a key, a row that is sent again would be one more.
            if plan.resends && endpoint.key.is_empty() {
                self.unseen(endpoint).and_then(|unseen| self.delete(unseen))?;
            }
            let unseen = self.unseen(endpoint)?;
            read(endpoint, &mut |row| self.compare(&unseen, row, plan.resends).and_then(|()| self.make_room()))?;
            all.push(unseen);
        }
        all.into_iter().rev().try_for_each(|unseen| self.delete(unseen))?;
        for (endpoint, layout) in &plan.tables {
            let version = Version { shape: table_of(endpoint).shape(), layout: layout.clone() };
            self.state.captured.tables.insert(endpoint.schema.to_string(), version);
        }
        if plan.resends {
            self.snapshot_done();
        }
        self.state.captured.is_in_snapshot = false;
        self.end(position)?;
        self.flush()
    }

    /// All the rows of these tables are gone.
    pub(in crate::adapt) fn truncate(&mut self, endpoints: Vec<Arc<Endpoint>>) -> Result<()> {
        for endpoint in parents_first(endpoints, |it| it).iter().rev() {
            // It counts as one change once it is done. If it is cut short, the rows that are left are known.
            if self.is_next_new(&endpoint.schema) {
                self.unseen(endpoint).and_then(|unseen| self.delete(unseen))?;
            }
            self.is_new(&endpoint.schema);
        }
        Ok(())
    }

    fn unseen<'e>(&mut self, endpoint: &'e Arc<Endpoint>) -> Result<Unseen<'e>> {
        self.send_current()?;
        self.wait()?;
        let (rows, mut is_empty) = (Connection::open("")?, true);
        rows.execute_batch(
            "pragma journal_mode = off; begin; create table unseen (key text not null, row text not null)",
        )?;
        self.store.known_rows(&endpoint.name, |text| {
            is_empty = false;
            let key = if endpoint.key.is_empty() { None } else { salvaged(endpoint, text).key(endpoint) };
            rows.prepare_cached("insert into unseen values (?, ?)")?.execute([key.as_deref().unwrap_or(text), text])?;
            self.side.check()
        })?;
        rows.execute_batch("create index unseen_keys on unseen (key)")?;
        Ok(Unseen { endpoint, rows: (!is_empty).then_some(rows) })
    }

    fn compare(&mut self, Unseen { endpoint, rows }: &Unseen, row: Row, resends: bool) -> Result<()> {
        let Some(rows) = rows else { return self.put(endpoint, None, Some(row), None) };
        self.side.check()?;
        let (text, key) = (json::encode(&row.body), row.key(endpoint));
        let mut take = rows.prepare_cached(
            "delete from unseen where rowid = (select max(rowid) from unseen where key = ?) returning row",
        )?;
        let mut take = || take.query_row([key.as_ref().unwrap_or(&text)], |row| row.get::<_, String>(0)).optional();
        let old = if key.is_some() || row.fault.is_none() { take()? } else { None };
        // A key has several only after a time in which its row could not be read.
        while let Some(stale) = if key.is_some() && old.is_some() { take()? } else { None } {
            self.known(&endpoint.name).remove(&stale);
        }
        let Some(old) = old.filter(|_| row.fault.is_none()) else { return self.put(endpoint, None, Some(row), None) };
        if old == text && !resends {
            return Ok(());
        }
        self.known(&endpoint.name).remove(&old);
        self.known(&endpoint.name).add(&text);
        let change = match salvaged(endpoint, &old) {
            _ if old == text => Change::new(Action::Insert, row.body, None),
            Row { body, fault } => Change::new(Action::Update, row.body, fault.is_none().then_some(body)),
        };
        self.push(Incoming::captured(Arc::clone(endpoint), change, None)?);
        Ok(())
    }

    fn delete(&mut self, Unseen { endpoint, rows }: Unseen) -> Result<()> {
        let Some(rows) = rows else { return Ok(()) };
        for text in rows.prepare("select row from unseen order by rowid desc")?.query_map([], |row| row.get(0))? {
            let text: String = text?;
            let row = salvaged(endpoint, &text);
            self.known(&endpoint.name).remove(&text);
            if endpoint.check_key(&row.body).is_ok() {
                let change =
                    Change { action: Action::Delete, is_partial: row.fault.is_some(), body: row.body, before: None };
                self.push(Incoming::captured(endpoint.clone(), change, None)?);
            }
            self.make_room()?;
        }
        Ok(())
    }
}
