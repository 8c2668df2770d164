//! Follows a database's stream of changes. A snapshot has its exact place in the stream: making a slot gives both.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::catalog::{Described, describe};
use super::pgoutput::{self, Cell, Message};
use super::replication::Replication;
use super::{Link, READING, slot, text};
use crate::adapt::capture::{Plan, Row, table_of};
use crate::adapt::{Fault, Intake, Result, Side, Source};
use crate::io::ReadError;
use crate::io::database::postgres::Address;
use crate::io::database::sql::quoted;
use crate::propagate::network::Endpoint;
use crate::value::{Name, Value};

/// How long one `read` goes on, and how long a gap in the stream ends it.
const SLICE: Duration = Duration::from_millis(100);
const GAP: Duration = Duration::from_millis(1);
/// How often it looks at the catalogue, and stores the position of a stream in which nothing happens to its tables.
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub struct Reader {
    address: Address,
    link: Link,
    stream: Option<Replication>,
    /// By schema, as the catalogue had them when it was last read.
    tables: HashMap<Name, Described>,
    /// By oid, the schemas of a table, each with whether the stream has the columns that it expects.
    relations: foldhash::HashMap<u32, Vec<(Arc<Endpoint>, bool)>>,
    /// The snapshots for which the link has a transaction open, and their place.
    pending: Option<(Plan, u64)>,
    /// All that was committed before `reached` has been read. It has caught up once that is past the `goal`.
    reached: u64,
    goal: u64,
    is_in_transaction: bool,
    looked: Option<Instant>,
}

/// Microseconds since 2000.
pub fn clock() -> i64 {
    (crate::propagate::now() - 946_684_800_000) * 1000
}

fn row_of<'c>(endpoint: &Endpoint, table: &Described, mut cell: impl FnMut(usize) -> Option<&'c [u8]>) -> Row {
    Row::read(endpoint, |place, field| {
        cell(place).map_or(Ok(Value::Null), |it| text::read(it, field, &table.bases[place]))
    })
}

impl Reader {
    pub fn open(address: &Address, side: &Side) -> Result<Self> {
        let link = Link::open(address, &READING, &side.control)?;
        slot::check_role(&link)?;
        let (stream, tables, relations, pending, reached, goal, is_in_transaction, looked) = Default::default();
        Ok(Self {
            address: address.clone(),
            link,
            stream,
            tables,
            relations,
            pending,
            reached,
            goal,
            is_in_transaction,
            looked,
        })
    }

    /// Reads the catalogue, and starts the stream anew if there is none or a snapshot is needed.
    fn look(&mut self, side: &Side, intake: &mut Intake) -> Result<()> {
        let (link, name, tables) = (&self.link, &*side.name, &mut self.tables);
        if self.stream.is_some() && slot::is_locked(link, name)? {
            self.looked = Some(Instant::now());
            return Ok(());
        }
        let (position, published) = (intake.position().map_or(0, slot::position), slot::published(link, name)?);
        if self.stream.is_none() && !(slot::reaches(link, name, position)? && published.is_some()) {
            intake.unfollow_all();
        }
        tables.clear();
        for endpoint in side.read() {
            match describe(link, &table_of(endpoint).quoted)? {
                Ok(described) if published.iter().flatten().contains(&described.oid) => {
                    _ = tables.insert(endpoint.name.clone(), described)
                }
                described => {
                    intake.unfollow(endpoint);
                    tables.extend(described.ok().map(|it| (endpoint.name.clone(), it)));
                }
            }
        }
        let gone = || "the table is gone".to_owned();
        let plan = intake
            .plan(|it| Ok(tables.get(&it.name).map(|it| (it.table.clone(), it.layout.clone())).ok_or_else(gone)))?;
        tables.retain(|schema, _| !intake.alarms.contains_key(schema));
        slot::withdraw(link, name, &published.unwrap_or_default(), &tables.values().collect_vec())?;
        if self.stream.is_none() || plan.is_some() {
            self.start(side, intake, plan)?;
        } else if self.reached > position && !intake.is_open() {
            intake.end(slot::spelled(self.reached))?;
        }
        self.looked = Some(Instant::now());
        Ok(())
    }

    fn start(&mut self, side: &Side, intake: &mut Intake, plan: Option<Plan>) -> Result<()> {
        self.stream = None;
        self.relations.clear();
        // The store has to know which tables are not followed before the publication has them again.
        intake.save()?;
        let (link, name, mut position) = (&self.link, &*side.name, intake.position().map_or(0, slot::position));
        slot::publish(link, name, &self.tables.values().collect_vec())?;
        let is_fresh = !side.read().any(|endpoint| intake.follows(endpoint));
        if is_fresh {
            slot::drop(link, name)?
        } else {
            slot::reaches(link, name, position).map(drop)?
        }
        let mut stream = Replication::open(&self.address, link)?;
        if is_fresh || plan.is_some() {
            let slot = if is_fresh { name.into() } else { format!("{name}_snapshot TEMPORARY") };
            tracing::info!(system = &*side.system, "a snapshot starts once the transactions that are open have ended");
            let made = stream.command(&format!("CREATE_REPLICATION_SLOT {slot} LOGICAL pgoutput EXPORT_SNAPSHOT"))?;
            let [_, place, snapshot, ..] = &made[..] else { return Err(self.malformed()) };
            if let Some(plan) = plan {
                self.open_snapshot(&plan, snapshot)?;
                self.pending = Some((plan, slot::position(place)));
            }
            if is_fresh {
                position = slot::position(place)
            } else {
                _ = stream.command(&format!("DROP_REPLICATION_SLOT {name}_snapshot"))?
            }
        }
        // Unlike a position in the log, a commit is sure to be flushed and sent.
        let goal = match &self.pending {
            Some((_, place)) => *place,
            None => slot::position(self.link.row("SELECT pg_logical_emit_message(true, 'iql', '')::text", &[])?.get(0)),
        };
        stream.start(name, &slot::spelled(position))?;
        (self.stream, self.reached, self.goal) = (Some(stream), position, goal);
        Ok(())
    }

    /// A table that was rewritten before its lock was taken would look empty.
    fn open_snapshot(&self, plan: &Plan, snapshot: &str) -> Result<()> {
        let (link, snapshot) = (&self.link, snapshot.replace(['\'', '\\'], ""));
        link.execute(&format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT '{snapshot}'"
        ))?;
        for (endpoint, layout) in &plan.tables {
            let table = table_of(endpoint);
            link.execute(&format!("LOCK {} IN ACCESS SHARE MODE", table.quoted))?;
            if !describe(link, &table.quoted)?
                .is_ok_and(|now| now.layout == *layout && now.table.shape() == table.shape())
            {
                return Err(
                    ReadError::at(&link.shown, format!("{} has changed as its snapshot began", table.quoted)).into()
                );
            }
        }
        Ok(())
    }

    /// Takes the pending snapshots if the stream has come to their place.
    fn pass(&mut self, position: u64, intake: &mut Intake) -> Result<()> {
        let Some((plan, place)) = self.pending.take_if(|(_, place)| *place <= position) else { return Ok(()) };
        let link = &self.link;
        self.reached = self.reached.max(place);
        intake.snapshot(&plan, slot::spelled(self.reached), |endpoint, give| {
            let (table, described) = (table_of(endpoint), &self.tables[&endpoint.name]);
            let columns = table.slots.iter().map(|slot| quoted(&slot.name)).join(", ");
            let lines =
                link.ask(link.client.copy_out(&format!("COPY (SELECT {columns} FROM {}) TO STDOUT", table.quoted)))?;
            let mut chunks = pin!(lines.ready_chunks(256).map(|it| it.into_iter().try_collect::<_, Vec<_>, _>()));
            while let Some(lines) = link.ask(chunks.try_next())? {
                let mut cells = Vec::new();
                for line in &lines {
                    cells.clear();
                    cells.extend(text::cells(line));
                    give(row_of(endpoint, described, |place| cells.get(place)?.as_deref()))?;
                }
            }
            Ok(())
        })?;
        link.execute("COMMIT")
    }

    fn malformed(&self) -> Fault {
        ReadError::at(&self.link.shown, "the server has sent something that is not of the replication protocol").into()
    }

    fn take(&mut self, message: Message, side: &Side, intake: &mut Intake) -> Result<()> {
        match message {
            Message::Keepalive(position) if !self.is_in_transaction => {
                self.reached = self.reached.max(position);
                intake.set_lag(0);
            }
            Message::Begin { commit, time } => {
                self.pass(commit, intake)?;
                self.is_in_transaction = true;
                intake.set_lag((clock() - time) / 1_000_000);
                intake.begin(&slot::spelled(commit));
            }
            Message::Commit(position) => {
                (self.is_in_transaction, self.reached) = (false, position);
                intake.applied()?;
                intake.end(slot::spelled(position))?;
            }
            Message::Relation { oid, columns } => {
                let own =
                    side.read().filter_map(|it| Some((it, self.tables.get(&it.name).filter(|it| it.oid == oid)?)));
                let fits = |it: &Described| {
                    it.table.slots.iter().map(|slot| slot.name.as_bytes()).zip(it.types.clone()).eq(columns.clone())
                };
                self.relations.insert(oid, own.map(|(endpoint, table)| (endpoint.clone(), fits(table))).collect());
            }
            Message::Change { oid, is_insert, old, new } => {
                for (endpoint, fits) in self.relations.get(&oid).into_iter().flatten() {
                    let Some(table) = self.tables.get(&endpoint.name).filter(|_| intake.follows(endpoint)) else {
                        continue;
                    };
                    if !fits || old.is_none() && !is_insert {
                        intake.unfollow(endpoint);
                        self.looked = None;
                        continue;
                    }
                    let read = |cells: &Vec<Cell>| {
                        row_of(endpoint, table, |place| match (*cells.get(place)?, &old) {
                            (Cell::Text(text), _) => Some(text),
                            (Cell::Unchanged, Some(old)) if let Cell::Text(text) = *old.get(place)? => Some(text),
                            _ => None,
                        })
                    };
                    intake.change(endpoint, old.as_ref().map(read), new.as_ref().map(read))?;
                }
            }
            Message::Truncate(oids) => {
                let all = oids.iter().filter_map(|oid| self.relations.get(oid)).flatten().map(|(endpoint, _)| endpoint);
                intake.truncate(all.filter(|endpoint| intake.follows(endpoint)).cloned().collect())?;
            }
            Message::Note { prefix, content } if prefix == side.name.as_bytes() => intake.applying(content)?,
            _ => {}
        }
        Ok(())
    }
}

impl Source for Reader {
    fn read(&mut self, side: &Side, intake: &mut Intake) -> Result<bool> {
        let is_due = self.looked.is_none_or(|looked| looked.elapsed() > LOOK_EVERY) || intake.wants_snapshot();
        if self.stream.is_none()
            || is_due && !self.is_in_transaction && self.pending.is_none() && self.reached >= self.goal
        {
            self.look(side, intake)?;
        }
        let (since, mut patience) = (Instant::now(), SLICE);
        loop {
            if !self.is_in_transaction {
                self.pass(self.reached, intake)?;
            }
            let stream = self.stream.as_mut().expect("it has started");
            if !self.is_in_transaction && since.elapsed() > SLICE {
                break;
            }
            let Some(frame) = stream.next(patience)? else { break };
            self.take(pgoutput::parse(&frame).ok_or_else(|| self.malformed())?, side, intake)?;
            patience = if self.is_in_transaction { SLICE } else { GAP };
        }
        let stored = intake.stored_position().map_or(0, slot::position);
        self.stream.iter().for_each(|stream| stream.confirm(stored.min(self.reached)));
        let is_settled = !self.is_in_transaction && self.pending.is_none() && self.looked.is_some();
        Ok(is_settled && self.reached >= self.goal)
    }

    fn pause(&self) -> Duration {
        Duration::ZERO
    }

    fn close(&mut self, intake: &Intake) -> Result<()> {
        self.stream = None;
        let (link, name) = (&self.link, &*intake.side.name);
        if let Some(position) = intake.stored_position()
            && slot::reaches(link, name, slot::position(position))?
        {
            link.query("SELECT pg_replication_slot_advance($1::name, $2::pg_lsn)", &[name, position])?;
        }
        Ok(())
    }
}
