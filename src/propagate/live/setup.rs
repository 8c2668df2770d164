//! Brings what the store keeps for sources and views in line with a script that is being loaded.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::source::{By, Write};
use super::{Kind, Source, View};
use crate::live::{Cause, row};
use crate::propagate::error::{Error, Result};
use crate::propagate::message::{Action, Change};
use crate::propagate::turn::Turn;
use crate::value::{Type, Value};

/// The type of a source's stored rows.
#[derive(Serialize, Deserialize)]
pub enum SavedType {
    Single(String),
    Decimal(u8),
    Record(Vec<(String, SavedType)>),
    Bag(Box<SavedType>),
}

impl SavedType {
    pub fn of(ty: &Type) -> Self {
        match ty {
            Type::Decimal(scale) => Self::Decimal(*scale),
            Type::Record(fields) => {
                Self::Record(fields.iter().map(|(name, ty)| (name.to_string(), Self::of(ty))).collect())
            }
            Type::Bag { element, .. } => Self::Bag(Box::new(Self::of(element))),
            single => Self::Single(single.to_string()),
        }
    }

    pub fn ty(&self) -> Type {
        const SINGLES: [Type; 7] =
            [Type::Bool, Type::Int, Type::Float, Type::Text, Type::XML, Type::Date, Type::Timestamp];
        match self {
            Self::Single(name) => SINGLES.into_iter().find(|ty| ty.to_string() == *name).unwrap_or(Type::Null),
            Self::Decimal(scale) => Type::Decimal(*scale),
            Self::Record(fields) => {
                Type::Record(fields.iter().map(|(name, it)| (name.as_str().into(), it.ty())).collect())
            }
            Self::Bag(element) => Type::bag(element.ty(), true),
        }
    }
}

impl Source {
    pub(super) fn outline(&self) -> String {
        serde_json::to_string(&(SavedType::of(&self.ty), &self.endpoint.key)).expect("it is JSON")
    }

    pub(super) fn write(&self, change: Change, by: By) -> Write {
        Write { schema: self.endpoint.name.clone(), change: Arc::new(change), by, cause: Cause::default() }
    }
}

impl Turn<'_> {
    pub fn set_up_live(&mut self) -> Result<()> {
        let (store, live) = (self.store, &self.network.live);
        self.live.is_loading = true;
        // A source that the script no longer has keeps its rows, and catches up if it comes back.
        let leave = "update live_owners set left_at = (select coalesce(max(number), 0) from log),
            left_sent = (select sent from systems where name = ?2) where id = ?1";
        let sql = "select id, name, system from live_owners where kind = 'source' and left_at is null";
        for (id, name, system) in store.all::<(i64, String, String)>(sql, [])? {
            if !live.sources.contains_key(&*name) {
                store.execute(leave, (id, system))?;
            }
        }
        live.sources.values().try_for_each(|source| self.set_up_source(source))?;

        let outlines: std::collections::HashMap<_, _> =
            live.views.iter().chain(&live.later).map(|it| (&*it.to.name, self.outline(it))).collect();
        let sql = "select id, name, outline from live_owners where kind = 'view'";
        for (id, name, outline) in store.all::<(i64, String, String)>(sql, [])? {
            if outlines.get(&*name) != Some(&outline) {
                self.remove_owner(id)?;
            }
        }
        for view in &live.views {
            if self.add_owner(Kind::View, &view.to, &outlines[&*view.to.name])? {
                self.live.fresh.insert(view.to.name.clone());
                self.set_up_published(&view.to)?;
            }
        }
        Ok(())
    }

    /// Another version of iql may make other operators of the same steps.
    fn outline(&self, view: &View) -> String {
        let live = &self.network.live;
        let schemas = view.sources.iter().map(|name| live.sources[name].outline());
        let (schemas, to) = (schemas.format(" "), Source::new(view.to.clone()).outline());
        let epoch = view.reads_outside.then_some(live.epoch);
        let all = format!("{} {} {schemas} {to} {epoch:?}", env!("CARGO_PKG_VERSION"), view.outline);
        format!("{:x}", XxHash3_128::oneshot(all.as_bytes()))
    }

    /// Says whether it is new.
    pub(super) fn add_owner(&self, kind: Kind, endpoint: &super::Endpoint, outline: &str) -> Result<bool> {
        let sql =
            "insert or ignore into live_owners (kind, name, system, outline, stamp) values (?, ?, ?, ?, random())";
        Ok(self.store.execute(sql, (kind.word(), &*endpoint.name, &*endpoint.system, outline))? > 0)
    }

    pub(super) fn remove_owner(&self, id: i64) -> Result<()> {
        self.store.execute("delete from live_owners where id = ?", [id])?;
        self.store.execute("delete from live_faults where owner = ?", [id])?;
        Ok(self.store.spaces(id).clear()?)
    }

    fn set_up_source(&mut self, source: &Source) -> Result<()> {
        let (store, endpoint, outline) = (self.store, &*source.endpoint, source.outline());
        let sql = "select id, outline, left_at, left_sent from live_owners where kind = 'source' and name = ?";
        let Some((id, old, left_at, left_sent)): Option<(i64, String, Option<i64>, Option<i64>)> =
            store.one(sql, [&*endpoint.name])?
        else {
            self.add_owner(Kind::Source, endpoint, &outline)?;
            let since = store.one("select since from systems where name = ?", [&*endpoint.system])?;
            return self.catch_up(source, since.map_or(0, |(number,)| number), 0);
        };
        if old != outline {
            store.execute("delete from live_owners where id = ?", [id])?;
            self.add_owner(Kind::Source, endpoint, &outline)?;
            // A database has changed its table, and no script could keep that as it was.
            if self.is_captured(source)? {
                self.remove_owner(id)?;
                return self.catch_up(source, 0, 0);
            }
            self.convert(source, id, &serde_json::from_str::<(SavedType, Vec<usize>)>(&old)?.0.ty())?;
            self.remove_owner(id)?;
        }
        let Some(left_at) = left_at else { return Ok(()) };
        store
            .execute("update live_owners set left_at = null, left_sent = null, stamp = random() where id = ?", [id])?;
        self.catch_up(source, left_at, left_sent.unwrap_or(0))
    }

    /// Gives the rows of an `owner` the source's new schema. A field that is new is null.
    fn convert(&mut self, source: &Source, owner: i64, old: &Type) -> Result<()> {
        let endpoint = &*source.endpoint;
        let refused = |why: &dyn std::fmt::Display| {
            let advice = "keep the schema as it was, or give the new one another name and send its rows again";
            Error::Invalid(format!(
                "the rows that are kept of `{}` do not fit its new schema: {why}; {advice}",
                endpoint.name
            ))
        };
        self.store.spaces(owner).get(0).pages(|page| {
            let rows =
                page.iter().map(|(key, count, value)| std::iter::repeat_n(Source::row_in(key, value), *count as usize));
            let insert = |row: Value| {
                let body = match row {
                    Value::Record(mut fields) if *old.part(0) == Type::XML => fields.remove(0).1,
                    record => record,
                };
                let body = endpoint.fit(&body).map_err(|why| refused(&why))?;
                Ok(source.write(Change::new(Action::Insert, body, None), By::System))
            };
            let writes = row::to_values(&rows.flatten().collect_vec(), old)
                .into_iter()
                .map(insert)
                .collect::<Result<Vec<_>>>()?;
            match self.write_rows(source, &writes)?.iter().map(|diff| diff.times).sum::<i64>() == writes.len() as i64 {
                true => Ok(()),
                false => Err(refused(&"two have one key, or a value has too many digits")),
            }
        })
    }
}
