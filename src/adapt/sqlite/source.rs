//! Reads the table of changes. SQLite does not say where a transaction ends, but a reader sees only whole ones, so all
//! that is there at one moment goes on as one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rusqlite::types::ValueRef;

use super::triggers::{self, DELETED, INSERTED, MARKER, OLD, REPLACED};
use super::{File, cells};
use crate::adapt::capture::{Plan, Row, table_of};
use crate::adapt::{Fault, Intake, Result, Side, Source};
use crate::io::database::sql::quoted;
use crate::propagate::network::Endpoint;

/// How many changes, and bytes of them, are read under one lock.
const PAGE: (usize, usize) = (2000, 2 << 20);
/// Trimming takes the write lock, so it is not done after each read.
const TRIM_EVERY: Duration = Duration::from_secs(1);

pub struct Reader {
    file: File,
    name: String,
    /// The `schema_version` for which the triggers are right.
    version: Option<i64>,
    trimmed: (i64, Instant),
}

/// A row of the table of changes. Its nonce tells it from one with the same id in a file that was restored.
#[derive(Clone, Copy, Default)]
struct Position {
    id: i64,
    nonce: i64,
}

enum Entry<'s> {
    Marker(Vec<u8>),
    Row(i64, &'s Arc<Endpoint>, Row),
}

impl Position {
    fn of(text: Option<&str>) -> Self {
        let numbers = text.and_then(|text| text.split(' ').flat_map(str::parse).collect_tuple());
        numbers.map(|(id, nonce)| Self { id, nonce }).unwrap_or_default()
    }

    fn spelled(self) -> String {
        format!("{} {}", self.id, self.nonce)
    }
}

fn row_of(endpoint: &Endpoint, row: &rusqlite::Row, first: usize) -> Row {
    Row::read(endpoint, |place, field| cells::read(row.get_ref(first + place).map_err(|it| it.to_string())?, field))
}

impl Reader {
    pub fn new(file: File, side: &Side) -> Self {
        Self { file, name: side.name.clone(), version: None, trimmed: (0, Instant::now()) }
    }

    fn schema_version(&self) -> Result<i64> {
        self.file.ask(|it| it.prepare_cached("PRAGMA schema_version")?.query_row([], |row| row.get(0)))
    }

    fn latest(&self) -> Result<Position> {
        let rows =
            self.file.all(&format!("SELECT id, nonce FROM {}_changes ORDER BY id DESC LIMIT 1", self.name), [])?;
        Ok(rows.first().map(|&(id, nonce)| Position { id, nonce }).unwrap_or_default())
    }

    fn has(&self, Position { id, nonce }: Position) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {}_changes WHERE id = ? AND nonce = ?", self.name);
        Ok(!self.file.all::<(i64,)>(&sql, [id, nonce])?.is_empty())
    }

    /// Gives the tables the triggers that they need now, and says which need a snapshot.
    fn prepare(&mut self, side: &Side, intake: &mut Intake) -> Result<Option<Plan>> {
        let (file, name) = (&self.file, &self.name);
        file.execute("BEGIN IMMEDIATE")?;
        triggers::make_tables(file, name, 0)?;
        if !self.has(Position::of(intake.position()))? {
            intake.unfollow_all();
        }
        let (mut seen, mut kept, mut made) = (HashMap::new(), Vec::new(), HashMap::new());
        for endpoint in side.read() {
            let described = file.describe(&table_of(endpoint).name)?;
            let mut root = String::new();
            if let Ok((table, listed)) = &described
                && let Ok(wanted) = triggers::wanted(file, name, table, listed)?
            {
                root = format!(
                    "{:?}",
                    file.all::<(i64,)>(
                        "SELECT rootpage FROM sqlite_schema WHERE type = 'table' AND name = ?",
                        [&table.name]
                    )?
                );
                if triggers::are_in_place(file, name, &table.name, &wanted)? {
                    kept.extend(wanted.into_iter().map(|(trigger, _)| trigger));
                } else {
                    intake.unfollow(endpoint);
                    made.insert(table.name.clone(), (table.clone(), wanted));
                }
            }
            seen.insert(&endpoint.name, described.map(|(table, _)| (table, root)).map_err(|error| error.message));
        }
        let plan = intake.plan(|endpoint| Ok(seen[&endpoint.name].clone()))?;
        for (trigger,) in file.all::<(String,)>("SELECT name FROM sqlite_schema WHERE type = 'trigger'", [])? {
            if trigger.starts_with(name) && !kept.contains(&trigger) {
                file.execute(&format!("DROP TRIGGER {}", quoted(&trigger)))?;
            }
        }
        if !made.is_empty() {
            // Once the triggers are back, only the store can tell that they were gone.
            intake.save()?;
            file.execute(&format!("DELETE FROM {name}_suspects"))?;
        }
        made.values().try_for_each(|(table, wanted)| triggers::install(file, name, table, wanted))?;
        self.version = Some(self.schema_version()?);
        self.file.execute("COMMIT").map(|()| plan)
    }

    /// The changes after one id and up to another, and the last id among them. The lock is let go before they are sent.
    fn page<'s>(&self, side: &'s Side, intake: &Intake, ids: [i64; 2]) -> rusqlite::Result<(Vec<Entry<'s>>, i64)> {
        let sql = format!("SELECT * FROM {}_changes WHERE id > ? AND id <= ?", self.name);
        let (mut statement, followed) =
            (self.file.connection.prepare_cached(&sql)?, side.read().filter(|it| intake.follows(it)).collect_vec());
        let (mut rows, mut entries, mut bytes) = (statement.query(ids)?, Vec::new(), 0);
        while let Some(row) = rows.next()? {
            let (table, kind) = (row.get_ref(2)?, row.get(3)?);
            if kind == MARKER {
                entries.push(Entry::Marker(row.get_ref(4)?.as_bytes().unwrap_or_default().into()));
            }
            for endpoint in followed.iter().filter(|it| table == ValueRef::Text(table_of(it).name.as_bytes())) {
                entries.push(Entry::Row(kind, endpoint, row_of(endpoint, row, 4)));
                let cells = (0..endpoint.fields().len()).filter_map(|place| row.get_ref(4 + place).ok());
                bytes += cells.map(|cell| cell.as_bytes().map_or(8, <[u8]>::len)).sum::<usize>();
            }
            if entries.len() >= PAGE.0 || bytes >= PAGE.1 {
                return Ok((entries, row.get(0)?));
            }
        }
        Ok((entries, ids[1]))
    }

    fn stream(&self, side: &Side, intake: &mut Intake, latest: Position) -> Result<()> {
        let start = Position::of(intake.position());
        if start.id == latest.id {
            return Ok(());
        }
        intake.begin(&start.spelled());
        // By schema, the rows that the next one takes the place of.
        let (mut reached, mut earlier) = (start.id, HashMap::<_, Vec<(i64, Row)>>::new());
        while reached < latest.id {
            side.check()?;
            let (entries, last) = self.file.ask(|_| self.page(side, intake, [reached, latest.id]))?;
            reached = last;
            for entry in entries {
                match entry {
                    Entry::Marker(marker) => intake.applying(&marker)?,
                    Entry::Row(DELETED, endpoint, row) => intake.change(endpoint, Some(row), None)?,
                    Entry::Row(kind @ (OLD | REPLACED), endpoint, row) => {
                        earlier.entry(&endpoint.name).or_default().push((kind, row))
                    }
                    Entry::Row(kind, endpoint, row) => {
                        let mut gone = earlier.remove(&endpoint.name).unwrap_or_default();
                        let is_old =
                            |(own, old): &(i64, Row)| *own == OLD || kind == INSERTED && old.has_key_of(&row, endpoint);
                        let old = gone.iter().position(is_old).map(|place| gone.remove(place).1);
                        gone.into_iter().try_for_each(|(_, gone)| intake.change(endpoint, Some(gone), None))?;
                        intake.change(endpoint, old, Some(row))?;
                    }
                }
            }
        }
        intake.applied()?;
        intake.end(latest.spelled())
    }

    /// The row of the position stays, so that ids go on ascending.
    fn trim(&mut self, intake: &Intake) -> Result<()> {
        let id = Position::of(intake.stored_position()).id;
        if std::mem::replace(&mut self.trimmed, (id, Instant::now())).0 == id {
            return Ok(());
        }
        let sql = format!("DELETE FROM {0}_changes WHERE id < {id}; DELETE FROM {0}_suspects", self.name);
        self.file.execute(&format!("BEGIN IMMEDIATE; {sql}; COMMIT"))
    }
}

impl Source for Reader {
    fn read(&mut self, side: &Side, intake: &mut Intake) -> Result<bool> {
        self.file.check_identity()?;
        let plan = if self.version.is_none() || intake.wants_snapshot() { self.prepare(side, intake)? } else { None };
        self.file.execute("BEGIN")?;
        let (position, follows) = (Position::of(intake.position()), side.read().any(|it| intake.follows(it)));
        if Some(self.schema_version()?) != self.version || follows && !self.has(position)? {
            self.version = None;
            return self.file.execute("COMMIT").map(|()| false);
        }
        // A copy takes far less time than sending does, and unless the file is in WAL mode its writers have to wait.
        let tables = plan.iter().flat_map(|plan| &plan.tables).map(|(endpoint, _)| endpoint).collect_vec();
        let copy = |endpoint: &Endpoint| format!("temp.{}", quoted(&format!("iql_{}", endpoint.schema)));
        for endpoint in &tables {
            let (table, copy) = (table_of(endpoint), copy(endpoint));
            let columns = table.slots.iter().map(|slot| format!("+{}", quoted(&slot.name))).join(", ");
            self.file.execute(&format!("CREATE TABLE {copy} AS SELECT {columns} FROM main.{}", table.quoted))?;
        }
        let latest = self.latest()?;
        self.file.execute("COMMIT")?;
        if follows {
            self.stream(side, intake, latest)?;
        } else if plan.is_none() && latest.id != position.id {
            intake.end(latest.spelled())?;
        }
        if let Some(plan) = &plan {
            intake.snapshot(plan, latest.spelled(), |endpoint, give| {
                let mut statement = self.file.connection.prepare(&format!("SELECT * FROM {}", copy(endpoint)))?;
                let mut rows = statement.query_map([], |row| Ok(row_of(endpoint, row, 0)))?;
                rows.try_for_each(|row| row.map_err(Fault::from).and_then(&mut *give))
            })?;
            tables.iter().try_for_each(|endpoint| self.file.execute(&format!("DROP TABLE {}", copy(endpoint))))?;
        }
        if self.trimmed.1.elapsed() >= TRIM_EVERY {
            self.trim(intake)?;
        }
        Ok(true)
    }

    fn close(&mut self, intake: &Intake) -> Result<()> {
        self.trim(intake)
    }
}
