//! The publication and the replication slot of a source.

use itertools::Itertools;

use super::Link;
use super::catalog::Described;
use crate::adapt::side::POLL;
use crate::adapt::{Fault, Result};
use crate::io::ReadError;

/// A role of a cloud service may have the right through another.
const MAY_REPLICATE: &str = "
    SELECT quote_ident(session_user) FROM pg_roles WHERE rolname = session_user AND NOT rolsuper AND NOT rolreplication
        AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname LIKE '%replication%' AND pg_has_role(session_user, oid, 'member'))";

pub fn spelled(position: u64) -> String {
    format!("{:X}/{:X}", position >> 32, position as u32)
}

pub fn position(text: &str) -> u64 {
    text.split('/').fold(0, |position, half| position << 32 | u64::from_str_radix(half, 16).unwrap_or(0))
}

pub fn check_role(link: &Link) -> Result<()> {
    link.texts(MAY_REPLICATE, &[])?.pop().map_or(Ok(()), |role| {
        let error = ReadError::at(&link.shown, format!("the role {role} may not replicate"));
        Err(error.hint(format!("run `ALTER ROLE {role} REPLICATION;`")).into())
    })
}

/// The oids of the tables in the publication, if there is one.
pub fn published(link: &Link, name: &str) -> Result<Option<Vec<u32>>> {
    let sql = "SELECT ARRAY(SELECT prrelid FROM pg_publication_rel WHERE prpubid = p.oid) FROM pg_publication p WHERE pubname = $1";
    Ok(link.query(sql, &[name])?.pop().map(|row| row.get(0)))
}

/// Whether asking about one of the publication's tables would have to wait.
pub fn is_locked(link: &Link, name: &str) -> Result<bool> {
    let sql = "SELECT FROM pg_locks, pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
        WHERE pubname = $1 AND prrelid IN (relation, pg_partition_root(relation)) AND mode = 'AccessExclusiveLock'
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    Ok(!link.query(sql, &[name])?.is_empty())
}

/// Takes out the tables that are not followed, if the role may. One that no longer gives whole rows could not be updated.
pub fn withdraw(link: &Link, name: &str, published: &[u32], tables: &[&Described]) -> Result<()> {
    for oid in published.iter().filter(|oid| tables.iter().all(|table| table.oid != **oid)) {
        let sql = "SELECT format('ALTER PUBLICATION %I DROP TABLE %s', pubname, $2::oid::regclass) FROM pg_publication
            WHERE pubname = $1 AND pg_has_role(pubowner, 'USAGE')";
        link.texts(sql, &[name, &oid.to_string()])?.iter().try_for_each(|statement| link.execute(statement))?;
    }
    Ok(())
}

/// Has the publication hold these tables.
pub fn publish(link: &Link, name: &str, tables: &[&Described]) -> Result<()> {
    let list = tables.iter().map(|it| &it.table.quoted).unique().join(", ");
    let sql = match published(link, name)? {
        Some(oids) if tables.iter().all(|table| oids.contains(&table.oid)) => return Ok(()),
        Some(_) => format!("ALTER PUBLICATION {name} SET TABLE {list}"),
        None => {
            let tables = if tables.is_empty() { String::new() } else { format!("FOR TABLE {list}") };
            format!("CREATE PUBLICATION {name} {tables} WITH (publish_via_partition_root = true)")
        }
    };
    link.execute(&sql).map_err(|fault| match fault {
        Fault::Broken(cause) if cause.contains("permission denied") || cause.contains("must be owner") => {
            Fault::Broken(format!(
                "{cause}; have the tables' owner run `{sql};`, or own the tables and have `CREATE` on the database"
            ))
        }
        other => other,
    })
}

/// Waits a little for the slot's last reader to go. Says whether it still has all that follows a position.
pub fn reaches(link: &Link, name: &str, position: u64) -> Result<bool> {
    let sql =
        "SELECT active, wal_status <> 'lost' AND database = current_database() AND confirmed_flush_lsn <= $2::pg_lsn
            AND $2::pg_lsn <= pg_current_wal_insert_lsn()
        FROM pg_replication_slots WHERE slot_name = $1";
    for _ in 0..250 {
        match link.query(sql, &[name, &spelled(position)])?.pop() {
            Some(row) if row.get(0) => std::thread::sleep(POLL),
            row => return Ok(row.and_then(|row| row.get(1)).unwrap_or(false)),
        }
    }
    Err(ReadError::at(&link.shown, format!("another connection is reading the replication slot {name}")).into())
}

pub fn drop(link: &Link, name: &str) -> Result<()> {
    reaches(link, name, 0)?;
    link.query("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", &[name])?;
    Ok(())
}
