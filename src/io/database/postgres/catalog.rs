//! What PostgreSQL says of a table or query before any row is read.

use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use regex::Regex;
use tokio_postgres::types::Type as Sql;
use tokio_postgres::{Client, Error, Statement, Transaction};

use super::types::Column;
use super::{Connection, Postgres};
use crate::io::database::driver::{Described, Description, Identity, Subject, not_a_query};
use crate::io::database::sql::{TableName, find_table};
use crate::io::{ReadError, Request};
use crate::value::Name;

const TABLES: &str = "
    SELECT c.oid, n.nspname, c.relname, pg_table_is_visible(c.oid) IS TRUE,
        n.nspname ~ '^pg_' OR n.nspname = 'information_schema' OR c.relname = 'iql_applied',
        c.relkind = 'v' OR c.relispartition
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')";

/// The table with all that inherit from it, if each keeps its rows here and their addresses may be read.
/// Then its primary key, and the columns that have the default collation.
const DETAILS: &str = "
    WITH RECURSIVE family (oid) AS (SELECT $1 UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = oid)
    SELECT
        (SELECT array_agg(oid ORDER BY oid) FROM family JOIN pg_class USING (oid)
         HAVING bool_and(relkind IN ('r', 'p', 'm')) AND has_table_privilege($1, 'SELECT')),
        ARRAY(SELECT attname FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS part (number, place), pg_attribute
              WHERE conrelid = $1 AND contype = 'p' AND attrelid = $1 AND attnum = number ORDER BY place),
        ARRAY(SELECT attname FROM pg_attribute JOIN pg_collation c ON c.oid = attcollation
              WHERE attrelid = $1 AND collname = 'default')";

/// A position has 15 bits for the table that a row is in.
const LARGEST_FAMILY: usize = 1 << 15;

#[derive(Default)]
struct Details {
    name: Option<Name>,
    family: Vec<u32>,
    key: Vec<String>,
    plainly_collated: Vec<String>,
}

pub fn describe(connection: Arc<Connection>, subject: Subject, request: &Request) -> Result<Described, ReadError> {
    let (from, statement, details) = match subject {
        Subject::Table(wanted) => table(&connection, wanted)?,
        Subject::Query(text) => query(&connection, text)?,
    };
    let names = statement.columns().iter().map(|column| Name::from(column.name())).collect_vec();
    let columns = statement.columns().iter().zip(request.declared_types(&names)?).map(|(column, declared)| {
        let sorts_bytes =
            connection.server.sorts_bytes && details.plainly_collated.iter().any(|it| it == column.name());
        Column::new(column, declared, sorts_bytes, connection.server)
    });
    let (columns, Details { name, family, key, .. }) = (columns.collect(), details);
    let about = Description {
        database: connection.shown().clone(),
        table: name,
        primary_key: key.iter().filter_map(|key| names.iter().position(|name| **name == **key)).collect(),
        columns: names,
        identity: if family.is_empty() { Identity::None } else { Identity::Address },
    };
    Ok((about, Box::new(Postgres { connection, from, family: family.into(), columns })))
}

/// Preparing also locks the tables against a change of their columns or their rows' addresses.
fn prepare(connection: &Connection, sql: String) -> Result<Statement, ReadError> {
    connection.attempt(async move |transaction: &Transaction| transaction.prepare(&sql).await)
}

/// Each table and view, after its oid.
pub async fn tables(client: &Client) -> Result<Vec<(u32, TableName)>, Error> {
    let listed = client.query_typed(TABLES, &[]).await?.into_iter().map(|row| {
        let (schema, name, is_visible) = (row.try_get(1)?, row.try_get(2)?, row.try_get(3)?);
        let (is_internal, is_view) = (row.try_get(4)?, row.try_get(5)?);
        Ok((row.try_get(0)?, TableName { schema, name, is_visible, is_internal, is_view }))
    });
    listed.collect()
}

fn table(connection: &Connection, wanted: Option<&str>) -> Result<(String, Statement, Details), ReadError> {
    let all = connection.tables()?;
    let (oid, table) = &all[find_table(&all.iter().map(|(_, table)| table).collect_vec(), wanted, connection.shown())?];
    let (oid, name, statement) =
        (*oid, table.shown(), prepare(connection, format!("SELECT * FROM {}", table.quoted()))?);
    let details = connection.ask(async move |transaction: &Transaction| {
        let row = transaction.query_typed_one(DETAILS, &[(&oid, Sql::OID)]).await?;
        let family = row.try_get::<_, Option<Vec<u32>>>(0)?.filter(|it| it.len() <= LARGEST_FAMILY).unwrap_or_default();
        Ok(Details { name: Some(name.into()), family, key: row.try_get(1)?, plainly_collated: row.try_get(2)? })
    })?;
    Ok((table.quoted(), statement, details))
}

/// A query is read as a subquery, and only one that cannot write may be that.
fn query(connection: &Connection, text: &str) -> Result<(String, Statement, Details), ReadError> {
    static END: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s);(\s|;|--[^\n]*|/\*.*?\*/)*$").expect("it is valid"));
    // By itself first, for errors in its own terms, and so that it cannot close the bracket.
    let alone = prepare(connection, text.into())?;
    if !alone.params().is_empty() {
        return Err(ReadError::at(connection.shown(), "the query has a parameter, and nothing gives its value"));
    }
    // What looks like a last semicolon may be inside a string.
    let ends = [text.len()].into_iter().chain(text.match_indices(';').map(|(at, _)| at).rev());
    let ends = ends.filter(|end| *end == text.len() || END.find_at(text, *end).is_some_and(|it| it.start() == *end));
    let mut wrapped = ends.map(|end| format!("({}\n) AS query", &text[..end]));
    let from =
        wrapped.find(|from| !alone.columns().is_empty() && prepare(connection, format!("SELECT FROM {from}")).is_ok());
    Ok((from.ok_or_else(|| not_a_query(connection.shown()))?, alone, Details::default()))
}
