//! A schema that is a table of a database. What is delivered to one may lack columns, which then stay as they are.

use std::borrow::Cow;

use itertools::Itertools;

use super::error::Result;
use super::network::Endpoint;
use super::record::{Field, field_of, in_field};
use crate::io::ReadError;
use crate::io::database::load::{Slot, slot_named};
use crate::value::{Name, Type, Value};

/// A table as its database's catalogue has it.
#[derive(Clone)]
pub struct Table {
    pub name: String,
    /// Its name in a statement.
    pub quoted: String,
    pub fields: Vec<(Name, Field)>,
    pub slots: Vec<Slot>,
    pub primary_key: Vec<usize>,
    /// The quoted names of the tables that it refers to.
    pub parents: Vec<String>,
    /// Why its changes cannot be captured, if they cannot.
    pub uncapturable: Option<ReadError>,
}

impl Table {
    /// Its columns and their types.
    pub fn shape(&self) -> String {
        itertools::join(self.slots.iter().map(|slot| format!("{} {}", slot.name, slot.spelled)), ", ")
    }
}

impl Endpoint {
    /// Why records of a type could not be delivered to its table, if they could not.
    pub fn mismatch_with(&self, table: &Table, ty: &Type) -> Option<String> {
        let places = ty.fields().iter().map(|(name, _)| slot_named(&table.slots, name)).collect_vec();
        if let Some(place) = self.key.iter().find(|place| !places.contains(&Some(**place))) {
            let advice = "give it, or match rows on other columns with `key (...)` after the table's name";
            return Some(format!("the key's field `{}` is missing; {advice}", table.fields[*place].0));
        }
        if let Some(place) = places.iter().flatten().duplicates().next() {
            return Some(format!("two fields would go in the column `{}`", table.fields[*place].0));
        }
        ty.fields().iter().zip(places).find_map(|((name, ty), place)| match place {
            Some(place) => table.fields[place].1.mismatch(ty, name).filter(|_| !table.slots[place].takes(ty)),
            None => Some(format!("the table has no column `{name}`")),
        })
    }

    /// A record with its fields named as the table spells their columns.
    pub(super) fn respelled<'v>(&self, body: &'v Value) -> Cow<'v, Value> {
        let (Some(table), Value::Record(given)) = (&self.table, body) else { return Cow::Borrowed(body) };
        let is_column = |(place, (name, _)): (usize, &(Name, Value))| {
            table.fields.get(place).into_iter().chain(&table.fields).any(|(own, _)| own == name)
        };
        if given.iter().enumerate().all(is_column) {
            return Cow::Borrowed(body);
        }
        let column = |name: &Name| slot_named(&table.slots, name).map_or(name, |place| &table.fields[place].0).clone();
        Cow::Owned(Value::Record(given.iter().map(|(name, value)| (column(name), value.clone())).collect()))
    }

    /// Like [`Self::fit`], but a table gets only the fields that are given. XML gives those that are not null.
    pub fn fit_given(&self, body: &Value) -> Result<Value> {
        let body = &*self.respelled(body);
        let (Some(table), Value::Record(given)) = (&self.table, body) else {
            let mut fitted = self.fit(body)?;
            if let (Some(_), Value::Record(fields)) = (&self.table, &mut fitted) {
                fields.retain(|(_, value)| *value != Value::Null);
            }
            return Ok(fitted);
        };
        let mut fields = Vec::with_capacity(given.len());
        for (place, (name, field)) in table.fields.iter().enumerate() {
            let Some(value) = field_of(given, place, name) else { continue };
            let fitted = field.fit(value).or_else(|misfit| match (field, value) {
                (Field::Single(Type::Int | Type::Decimal(_)) | Field::OpenDecimal, Value::Bool(it)) => {
                    field.fit(&Value::Int((*it).into()))
                }
                (Field::OpenDecimal, Value::Date(_) | Value::Timestamp(_))
                | (_, Value::Bag(_) | Value::Record(_) | Value::Tuple(_)) => Err(misfit),
                _ if table.slots[place].takes(&Type::of_scalar(value)) => field.parse(&value.plain()),
                _ => Err(misfit),
            });
            fields.push((name.clone(), fitted.map_err(|error| in_field(error, name))?));
        }
        let fitted = Value::Record(fields);
        self.check_key(&fitted).map(|()| fitted)
    }

    /// XML has no null, so a field that is in a table's `before` and not in its body has become that.
    pub fn with_vanished(&self, body: Value, before: Option<&Value>) -> Value {
        let (Some(table), Value::Record(new), Some(Value::Record(old))) = (&self.table, &body, before) else {
            return body;
        };
        if new.iter().map(|it| &it.0).eq(old.iter().map(|it| &it.0)) {
            return body;
        }
        let field = |(name, _): &(Name, Field)| {
            let value = field_of(new, 0, name).or(field_of(old, 0, name).and(Some(&Value::Null)))?;
            Some((name.clone(), value.clone()))
        };
        Value::Record(table.fields.iter().filter_map(field).collect())
    }
}
