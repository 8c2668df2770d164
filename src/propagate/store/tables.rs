//! The tables of databases as their catalogues last had them, so that a server can start while one is away.

use serde::{Deserialize, Serialize};

use super::Store;
use crate::io::database::load::Slot;
use crate::propagate::error::Result;
use crate::propagate::live::SavedType;
use crate::propagate::network::{Field, Table};

#[derive(Serialize, Deserialize)]
struct Saved {
    name: String,
    quoted: String,
    /// Each with its type, and whether a decimal in that has a scale.
    columns: Vec<(Slot, SavedType, bool)>,
    primary_key: Vec<usize>,
    parents: Vec<String>,
}

impl Store {
    /// `place` says which database and which table, and holds no secret.
    pub fn remember_table(&self, place: &str, table: &Table) -> Result<()> {
        let Table { name, quoted, fields, slots, primary_key, parents, .. } = table.clone();
        let column = |(slot, (_, field)): (Slot, (_, Field))| {
            (slot, SavedType::of(&field.ty()), Field::of(&field.ty(), true) == field)
        };
        let columns = slots.into_iter().zip(fields).map(column).collect();
        let text = serde_json::to_string(&Saved { name, quoted, columns, primary_key, parents })?;
        // Writing would have to wait for the hub.
        if self.one::<(i64,)>("select 1 from tables where place = ? and description = ?", [place, &text])?.is_none() {
            self.execute("insert or replace into tables values (?, ?)", [place, &text])?;
        }
        Ok(())
    }

    pub fn recall_table(&self, place: &str) -> Result<Option<Table>> {
        let Some((text,)): Option<(String,)> = self.one("select description from tables where place = ?", [place])?
        else {
            return Ok(None);
        };
        let Saved { name, quoted, columns, primary_key, parents } = serde_json::from_str(&text)?;
        let column = |(slot, ty, has_scale): (Slot, SavedType, _)| {
            ((slot.name.as_str().into(), Field::of(&ty.ty(), has_scale)), slot)
        };
        let (fields, slots) = columns.into_iter().map(column).unzip();
        Ok(Some(Table { name, quoted, fields, slots, primary_key, parents, uncapturable: None }))
    }
}
