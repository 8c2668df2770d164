//! The columns of several files as those of one table.

use arrow::datatypes::Fields;
use foldhash::HashMap;
use itertools::Itertools;

use super::types::{Mark, language_type};
use super::{column_error, retype};
use crate::io::{Input, ReadError, Request};
use crate::value::{Name, Type};

pub const DECLARE: &str = "declare one type for the column, as in `source t(amount: decimal, code: string)`";

/// How a file holds a column.
#[derive(Debug)]
pub struct Stored {
    pub field: usize,
    pub mark: Option<Mark>,
    pub ty: Type,
    /// The file that gave the table's column its type, unless that is declared.
    pub widened_by: Option<Name>,
}

/// The table's columns, and how each file holds each of them.
type United = (Vec<(Name, Type)>, Vec<Vec<Option<Stored>>>);

pub fn unite(files: &[(&Input, &Fields)], request: &Request) -> Result<United, ReadError> {
    let fills = |action| ["fail", "null"].contains(&action).then_some(action == "null");
    let fills = request.text_option("missingColumns", r#""fail" or "null""#, fills)?;
    let names = files.iter().flat_map(|(_, fields)| fields.iter().map(|field| field.name().as_str()));
    let names = names.unique().map(Name::from).collect_vec();
    let positions: HashMap<&str, usize> = names.iter().map(|name| &**name).zip(0..).collect();
    let declared = request.declared_types(&names)?;

    let mut stored = Vec::new();
    for (input, fields) in files {
        let mut columns = names.iter().map(|_| None).collect_vec();
        for (index, field) in fields.iter().enumerate() {
            let (name, column) = (field.name(), positions[field.name().as_str()]);
            let mark = Mark::of(field).or(declared[column].and_then(Mark::asked_by));
            let ty = language_type(field.data_type(), mark).map_err(|cause| column_error(input, name, cause))?;
            if let Some(declared) = declared[column].filter(|declared| !retype::is_possible(&ty, declared)) {
                return Err(column_error(input, name, format!("its type, {ty}, does not convert to {declared}")));
            }
            if columns[column].replace(Stored { field: index, mark, ty, widened_by: None }).is_some() {
                return Err(input.error(format!("two columns are named `{name}`")));
            }
        }
        stored.push(columns);
    }

    let mut columns = Vec::new();
    for (column, (name, declared)) in names.into_iter().zip(declared).enumerate() {
        let cells = files.iter().zip(&mut stored).map(|((input, _), columns)| (*input, columns[column].as_mut()));
        let (mut holders, lacking): (Vec<_>, Vec<_>) =
            cells.map(|(input, stored)| stored.map(|stored| (input, stored)).ok_or(input)).partition_result();
        if let (Some(input), false) = (lacking.first(), fills == Some(true)) {
            let error = input.error(format!("there is no column `{name}`, which {} has", holders[0].0.shown()));
            return Err(error.hint("to read it as null here, add `with {missingColumns: \"null\"}`"));
        }
        let ty = match declared {
            Some(Type::Decimal(_)) => Type::Decimal(holders.iter().map(|(_, it)| it.ty.scale()).max().unwrap_or(0)),
            Some(declared) => declared.clone(),
            None => widest(&name, &mut holders)?,
        };
        columns.push((name, ty));
    }
    Ok((columns, stored))
}

fn widest(name: &str, holders: &mut [(&Input, &mut Stored)]) -> Result<Type, ReadError> {
    let (mut ty, mut origin) = (Type::Null, 0);
    for (index, (input, stored)) in holders.iter().enumerate() {
        let wider = ty.widen(&stored.ty).ok_or_else(|| {
            let cause = format!("its type is {} here, but {ty} in {}", stored.ty, holders[origin].0.shown());
            let hint = retype::is_possible(&ty, &Type::Text).then(|| DECLARE.into());
            ReadError { hint, ..column_error(input, name, cause) }
        })?;
        if wider != ty {
            (ty, origin) = (wider, index);
        }
    }
    let origin = holders[origin].0.shown();
    holders.iter_mut().for_each(|(_, stored)| stored.widened_by = Some(origin.clone()));
    Ok(ty)
}
