//! What PostgreSQL says of a table, and whether its changes can be captured.

use itertools::Itertools;
use tokio_postgres::types::Type as Sql;

use super::Link;
use crate::adapt::Result;
use crate::io::ReadError;
use crate::io::database::load::Slot;
use crate::io::database::postgres::connection::Server;
use crate::io::database::postgres::types::Column;
use crate::io::database::postgres::{catalog, holds};
use crate::io::database::sql::{TableName, find_table, quoted};
use crate::propagate::network::{Field, Table};

/// Generated columns are left out: the stream lacks them, and nothing can be written to them.
const DETAILS: &str = "
    WITH own AS (SELECT * FROM pg_class WHERE oid = to_regclass($1)),
        columns AS (SELECT a.* FROM pg_attribute a JOIN own ON attrelid = own.oid
                    WHERE attnum > 0 AND NOT attisdropped AND attgenerated = ''),
        family AS (SELECT * FROM own UNION ALL
                   SELECT c.* FROM own, pg_partition_tree(own.oid) JOIN pg_class c ON c.oid = relid WHERE level > 0 AND isleaf)
    SELECT oid, relname::text, relkind IN ('r', 'p'),
        ARRAY(SELECT attname::text FROM columns ORDER BY attnum),
        ARRAY(SELECT format_type(atttypid, atttypmod) FROM columns ORDER BY attnum),
        ARRAY(SELECT atttypid FROM columns ORDER BY attnum),
        ARRAY(SELECT atttypmod FROM columns ORDER BY attnum),
        ARRAY(SELECT attname::text FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS part (number, place), pg_attribute
              WHERE conrelid = own.oid AND contype = 'p' AND attrelid = own.oid AND attnum = number ORDER BY place),
        ARRAY(SELECT oid::regclass::text FROM family WHERE relreplident <> 'f'),
        ARRAY(SELECT oid::regclass::text FROM family WHERE relpersistence <> 'p'),
        relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = own.oid),
        concat((SELECT string_agg(concat(oid, ':', pg_relation_filenode(oid)), ' ' ORDER BY oid) FROM family), ' ',
               (SELECT max(attnum) FROM columns)),
        scale(0::money::numeric), current_setting('wal_level'), current_setting('server_version_num')::int,
        least(current_setting('max_replication_slots')::int, current_setting('max_wal_senders')::int),
        EXISTS (SELECT FROM pg_attribute WHERE attrelid = own.oid AND attgenerated <> '' AND NOT attisdropped)
    FROM own";

const PARENTS: &str = "
    SELECT nspname::text, relname::text FROM pg_constraint JOIN pg_class p ON p.oid = confrelid
    JOIN pg_namespace n ON n.oid = relnamespace WHERE conrelid = to_regclass($1)";

pub struct Described {
    pub table: Table,
    pub oid: u32,
    /// The oid and the modifier of each column's type, as the stream gives them.
    pub types: Vec<(u32, i32)>,
    /// The type of each column, under any domains.
    pub bases: Vec<Sql>,
    /// It changes when the table is rewritten, or gains or loses a partition. The stream tells of neither.
    pub layout: String,
}

/// The quoted name of the table that a script means.
pub fn find(link: &Link, wanted: &str) -> Result<String> {
    let all = link.ask(catalog::tables(&link.client))?;
    let names: Vec<&TableName> = all.iter().map(|(_, table)| table).collect();
    Ok(names[find_table(&names, Some(wanted), &link.shown)?].quoted())
}

/// The inner error says why there is no such table.
pub fn describe(link: &Link, table: &str) -> Result<std::result::Result<Described, ReadError>> {
    let refuse = |cause: String| ReadError::at(&link.shown, cause);
    let row = match link.query(DETAILS, &[table])?.pop() {
        Some(row) if row.get(2) => row,
        Some(_) => return Ok(Err(refuse(format!("{table} is a view or a foreign table")))),
        None => return Ok(Err(refuse(format!("there is no table {table}")))),
    };
    let (names, spellings, key): (Vec<String>, Vec<String>, Vec<String>) = (row.get(3), row.get(4), row.get(7));
    let select = format!("SELECT {} FROM {table}", names.iter().map(|name| quoted(name)).join(", "));
    let statement = link.ask(link.client.prepare(&select))?;
    let server = Server { is_utf8: true, sorts_bytes: false, money_scale: row.get::<_, i32>(12) as u8 };
    let columns = statement.columns().iter().map(|column| Column::new(column, None, false, server)).collect_vec();
    let slot = |(column, spelled): (&tokio_postgres::Column, String)| Slot {
        name: column.name().into(),
        spelled,
        holds: holds(column),
        is_loose: false,
    };

    let mend = |cause: &str, tables: Vec<String>, how: &str| {
        let statements = tables.iter().map(|table| format!("ALTER TABLE {table} {how};")).join(" ");
        (!tables.is_empty()).then(|| refuse(format!("{table} {cause}")).hint(format!("run `{statements}`")))
    };
    let uncapturable = match (row.get::<_, &str>(13), row.get::<_, i32>(14), row.get::<_, i32>(15)) {
        (_, ..140_000, _) => Some(refuse("changes are captured from PostgreSQL 14 on".into())),
        (level @ ("minimal" | "replica"), ..) => Some(
            refuse(format!("the server has `wal_level = {level}`, and logical replication needs `wal_level = logical`"))
                .hint("run `ALTER SYSTEM SET wal_level = logical;` and restart the server"),
        ),
        (.., 0) => Some(refuse("the server allows no replication".into()).hint(
            "run `ALTER SYSTEM SET max_replication_slots = 10;` and `ALTER SYSTEM SET max_wal_senders = 10;`, and restart the server",
        )),
        // Publishing it would make the server refuse its updates.
        (_, 180_000.., _) if row.get(16) => {
            Some(refuse(format!("{table} has a generated column, and cannot be captured from PostgreSQL 18 on")))
        }
        _ if row.get(10) => Some(refuse(format!("other tables inherit from {table}")).hint("name each of them instead")),
        _ => mend("is not logged", row.get(9), "SET LOGGED")
            .or_else(|| mend("does not give whole rows for updates and deletes", row.get(8), "REPLICA IDENTITY FULL")),
    };
    let parents = link.query(PARENTS, &[table])?;
    Ok(Ok(Described {
        table: Table {
            name: row.get(1),
            quoted: table.into(),
            fields: names
                .iter()
                .zip(&columns)
                .map(|(name, it)| (name.as_str().into(), Field::of(&it.ty(), it.is_certain())))
                .collect(),
            slots: statement.columns().iter().zip(spellings).map(slot).collect(),
            primary_key: key
                .iter()
                .map(|part| names.iter().position(|name| name == part))
                .collect::<Option<_>>()
                .unwrap_or_default(),
            parents: parents.iter().map(|row| format!("{}.{}", quoted(row.get(0)), quoted(row.get(1)))).collect(),
            uncapturable,
        },
        oid: row.get(0),
        types: row.get::<_, Vec<u32>>(5).into_iter().zip(row.get::<_, Vec<i32>>(6)).collect(),
        bases: columns.into_iter().map(|column| column.base).collect(),
        layout: row.get(11),
    }))
}
