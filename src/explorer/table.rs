//! A page of rows as the browser shows it. Every cell is text by then.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::column::Column;
use super::map;
use super::spell::key;
use crate::io::{Place, Spot};
use crate::output::{escaped, one_line};
use crate::session::explore::{Exploration, Page};
use crate::value::Value;

const LONGEST_CELL: usize = 300;

/// The `view` is the one whose rows they are.
pub fn table(exploration: &Exploration, page: &Page, view: Option<usize>) -> Json {
    let columns = Column::all(&page.ty);
    let hints = view.map(|view| map::hints(exploration, &exploration.views[view], 0)).unwrap_or_default();
    let column = |(index, column): (usize, &Column)| {
        json!({
            "id": column.id, "heading": escaped(&column.heading()), "hint": hints.get(index),
            "type": column.ty.to_string(), "isNumber": column.ty.is_number(),
        })
    };
    let row = |(index, row): (usize, &Value)| {
        let paths = page.marks.get(index).map_or(&[][..], Vec::as_slice);
        let is_marked = |column: &Column| paths.iter().any(|path| path.iter().zip(&column.path).all(|(a, b)| a == b));
        json!({
            "key": key(row).to_string(),
            "cells": columns.iter().map(|column| cell(column.of(row))).collect_vec(),
            "place": page.places.get(index).map(place),
            "marks": columns.iter().positions(is_marked).collect_vec(),
        })
    };
    json!({
        "columns": columns.iter().enumerate().map(column).collect_vec(),
        "rows": page.rows.iter().enumerate().map(row).collect_vec(),
        "count": page.count,
        "start": page.start,
    })
}

fn cell(value: &Value) -> Option<String> {
    (*value != Value::Null)
        .then(|| one_line(&value.plain().chars().take(2 * LONGEST_CELL).collect::<String>(), LONGEST_CELL))
}

fn place(place: &Place) -> Json {
    let line = if let Spot::Line(line) = place.spot { Some(line) } else { None };
    json!({"text": escaped(&place.to_string()), "file": &*place.file, "line": line})
}
