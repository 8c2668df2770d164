//! Settles each column's type from the evidence, or says why the files leave it in doubt.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Json;
use super::shape::{Conflict, Kind, Shape};
use super::syntax::{self, as_text};
use super::values::Values;
use crate::io::ReadError;
use crate::io::cells::{self, Evidence, Fault, Mark, Marks, Spelling};
use crate::io::nested::MOST_FIELDS;
use crate::io::text::{Column, Names, Rows};
use crate::value::{Quoted, Type};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    /// As the column's type, which this spells out.
    Shaped(String),
    Converted(cells::Reading),
}

/// What some rows say.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seen {
    pub has_rows: bool,
    /// Of all the columns, examined or not. One past the limit is kept, which shows that it was passed.
    pub names: Vec<String>,
    pub shapes: BTreeMap<String, Shape>,
    pub declared: BTreeMap<String, Evidence>,
}

impl Seen {
    pub fn merge(&mut self, other: Self) {
        self.has_rows |= other.has_rows;
        let known: HashSet<_> = self.names.iter().collect();
        let new = other.names.into_iter().filter(|name| !known.contains(name)).collect_vec();
        self.names.extend(new);
        self.names.truncate(MOST_FIELDS + 1);
        for (name, shape) in other.shapes.into_iter().filter(|_| self.names.len() <= MOST_FIELDS) {
            self.shapes.entry(name).and_modify(|whole| whole.merge(&shape)).or_insert(shape);
        }
        for (name, evidence) in other.declared {
            self.declared.entry(name).and_modify(|whole| whole.merge(&evidence)).or_insert(evidence);
        }
    }
}

/// A column with a declared type, whose values are converted as text cells are.
#[derive(Clone, Serialize, Deserialize)]
pub struct Declared {
    blank: Evidence,
    /// The option `decimal`, which is about strings alone.
    decimal: Option<Mark>,
}

impl Declared {
    pub fn new(ty: &Type, spelling: &Spelling) -> Self {
        let certain = Spelling { decimal: spelling.decimal.or(Some(Mark::Point)), ..spelling.clone() };
        Self { blank: Evidence::new(Some(ty), &certain), decimal: spelling.decimal }
    }

    fn ty(&self) -> Type {
        self.blank.declared.clone().expect("it is declared")
    }

    pub fn cell<'a>(&self, value: &'a str) -> Cow<'a, str> {
        let is_respelled = self.decimal == Some(Mark::Comma) && Kind::of(value) == Kind::Number;
        if is_respelled { value.replace('.', ",").into() } else { as_text(value) }
    }

    pub fn examine(&self, values: &Values, position: impl Fn(&str) -> u64) -> Evidence {
        let (mut evidence, present) = (self.blank.clone(), &values.present);
        if self.ty() != Type::Text {
            evidence.see_all(present.iter().map(|(_, value)| self.cell(value)), |index| position(present[index].1));
        }
        evidence
    }

    /// The values that cannot be of the type, each after its row.
    pub fn misfits<'a>(&self, name: &str, values: &Values<'a>) -> Vec<(usize, &'a str, Fault)> {
        let (ty, all_fit) = (self.ty(), self.examine(values, |_| 0).misfit().never());
        // `1,234` could be a fraction or thousands.
        let is_unsure = ty.is_number() && self.decimal.is_none();
        let fits =
            |value: &str| !(is_unsure && value.contains(',')) && (all_fit || self.blank.admits(&self.cell(value)));
        let misfits = values.present.iter().filter(|(_, value)| ty != Type::Text && !fits(value));
        misfits.map(|&(row, value)| (row, value, Fault::misfit(name, &ty, 0, &as_text(value)))).collect()
    }

    fn reading(&self, name: &str, seen: &Seen, cell: &dyn Fn(u64) -> String) -> Result<cells::Reading, Fault> {
        let evidence = seen.declared.get(name).unwrap_or(&self.blank);
        let spelling = Spelling { decimal: self.decimal, ..Spelling::default() };
        evidence.reading(name, Marks::of([], &spelling), cell)
    }
}

/// The columns in the order met, and then the declared ones that were not. One in doubt is text.
pub fn columns(json: &Json, seen: &Seen) -> Vec<Column<Reading>> {
    let column = |name: &String| {
        let converted = json.declared.get(name).map(|declared| declared.reading(name, seen, &|_| String::new()));
        let ty = match converted {
            Some(Ok(reading)) if reading != cells::Reading::Text => {
                return Column { name: name.as_str().into(), ty: reading.ty(), reading: Reading::Converted(reading) };
            }
            Some(_) => Type::Text,
            None => seen.shapes.get(name).map_or(Type::Null, |shape| shape.ty().unwrap_or(Type::Text)),
        };
        Column { name: name.as_str().into(), reading: Reading::Shaped(format!("{ty:?}")), ty }
    };
    seen.names.iter().chain(json.declared.keys()).unique().map(column).collect()
}

pub fn check(json: &Json, seen: &Seen, asked: &Names, rows: &Rows) -> Result<(), ReadError> {
    if seen.names.len() > MOST_FIELDS {
        return Err(ReadError::at(rows.shown(), too_many_columns()));
    }
    for (name, declared) in &json.declared {
        if seen.has_rows && !seen.names.contains(name) {
            let error = ReadError::at(rows.shown(), format!("there is no column `{name}`"));
            return Err(error.suggest(name, "columns", &seen.names.iter().map(String::as_str).collect_vec()));
        }
        let cell = |position| {
            let text = rows.text(position).unwrap_or_default().1;
            syntax::value(text.as_bytes(), 0, 0).map_or_else(|_| String::new(), |end| as_text(&text[..end]).into())
        };
        if let Err(fault) = declared.reading(name, seen, &cell) {
            let place = fault.row.map_or(Ok(rows.shown()), |position| rows.place(position))?;
            return Err(fault.at(place));
        }
    }
    for (name, shape) in
        seen.names.iter().filter(|name| asked.contains(*name)).filter_map(|it| seen.shapes.get_key_value(it))
    {
        let (position, cause) = match shape.ty() {
            Ok(_) => continue,
            Err(Conflict::Kinds(path, [(first, was), (position, is)])) => (
                position,
                format!("`{name}{path}` is {} here, and {} at {}", is.noun(), was.noun(), rows.place(first)?),
            ),
            Err(Conflict::Fields(path, limit)) => {
                let position = shape.first_nested().expect("it has objects");
                (position, format!("`{name}{path}` has over {limit} different fields, which is the limit"))
            }
        };
        let hint = format!("declare the column as ({}: string), which gives any value as text", Quoted(name));
        return Err(ReadError::at(rows.place(position)?, cause).hint(hint));
    }
    Ok(())
}

pub fn too_many_columns() -> String {
    format!("the rows have over {MOST_FIELDS} different fields, which is the limit")
}
