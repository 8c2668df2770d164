//! Random documents, cut into tiny parts, against what serde_json reads.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::util::display::array_value_to_string;
use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Map, Value};

use super::syntax::{self, space};
use crate::io::Table;
use crate::io::tests::Fixture;
use crate::io::text::{SETUP, Setup};
use crate::value::{Name, Type};

const NAMES: [&str; 6] = ["a", "id", "", "é\"", "a name that is longer than a block", "},{"];

fn random_type(random: &mut Rng, depth: usize) -> Type {
    match random.usize(..if depth == 0 { 5 } else { 8 }) {
        5 | 6 => random_record(random, depth - 1),
        7 => Type::bag(random_type(random, depth - 1), true),
        scalar => [Type::Bool, Type::Int, Type::Decimal(2), Type::Float, Type::Text][scalar].clone(),
    }
}

fn random_record(random: &mut Rng, depth: usize) -> Type {
    Type::Record(
        NAMES[..random.usize(1..=NAMES.len())].iter().map(|it| ((*it).into(), random_type(random, depth))).collect(),
    )
}

/// `gap` is what may stand between two tokens.
fn write(random: &mut Rng, ty: &Type, gap: &str) -> String {
    let gap_here = if random.usize(..8) == 0 { "" } else { gap };
    match ty {
        Type::Bool => random.bool().to_string(),
        Type::Int => (random.i64(..) >> random.u32(..64)).to_string(),
        Type::Decimal(_) => format!("{}.{}", random.i32(-999..999), random.u32(..100)),
        Type::Float => format!("{}e{}", random.i32(-99..99), random.i32(-9..9)),
        Type::Bag { element, .. } => {
            let elements = (0..random.usize(..4)).map(|_| or_null(random, element, gap)).collect_vec();
            format!("[{gap_here}{}]", elements.join(&format!(",{gap_here}")))
        }
        Type::Record(fields) => {
            let mut fields = fields.iter().filter(|_| random.usize(..6) > 0).collect_vec();
            if random.usize(..6) == 0 {
                random.shuffle(&mut fields);
            }
            let member =
                |(name, ty): &&(Name, Type)| format!("{}:{gap_here}{}", Value::from(&**name), or_null(random, ty, gap));
            format!("{{{gap_here}{}{gap_here}}}", fields.iter().map(member).join(&format!(",{gap_here}")))
        }
        _ => {
            let pieces =
                ["x", "é", "😀", "\\\"", "\\\\", "\\n", "\\u00e9", "\\ud83d\\ude00", "},{", ",1,", "]", "plain words"];
            format!("\"{}\"", (0..random.usize(..5)).map(|_| pieces[random.usize(..pieces.len())]).join(""))
        }
    }
}

fn or_null(random: &mut Rng, ty: &Type, gap: &str) -> String {
    if random.usize(..8) == 0 { "null".into() } else { write(random, ty, gap) }
}

/// With no null members, as a missing one is null too.
fn normal(value: Value) -> Value {
    match value {
        Value::Array(elements) => elements.into_iter().map(normal).collect(),
        Value::Object(members) => members
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, normal(value)))
            .collect(),
        other => other,
    }
}

fn cell(array: &ArrayRef, row: usize) -> Value {
    if array.is_null(row) {
        Value::Null
    } else if let Some(records) = array.as_struct_opt() {
        records.fields().iter().zip(records.columns()).map(|(field, array)| (field.name(), cell(array, row))).collect()
    } else if let Some(elements) = array.as_list_opt::<i32>().map(|bags| bags.value(row)) {
        (0..elements.len()).map(|row| cell(&elements, row)).collect()
    } else if let Some(texts) = array.as_string_view_opt() {
        texts.value(row).into()
    } else {
        serde_json::from_str(&array_value_to_string(array, row).unwrap()).unwrap()
    }
}

/// Every row, or every second one.
fn read(table: &dyn Table, step: u64) -> Vec<Value> {
    let (columns, mut rows) = ((0..table.columns().len()).collect_vec(), Vec::new());
    for (part, range) in table.parts().iter().enumerate() {
        let selection: BooleanBuffer = range.clone().map(|row| row % step == 0).collect();
        for batch in table.read(part, &columns, Some(&selection).filter(|_| step > 1)).unwrap().map(Result::unwrap) {
            let named = || table.columns().iter().zip(batch.columns());
            let row =
                |row| named().map(|((name, _), array)| (name.to_string(), cell(array, row))).collect::<Map<_, _>>();
            rows.extend((0..batch.num_rows()).map(|index| normal(row(index).into())));
        }
    }
    rows
}

#[test]
fn random_files_give_the_rows_and_lines_that_were_written() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        SETUP.set(Setup { part_bytes: 32 << random.usize(..8), kept_bytes: random.usize(..2) << 20, cache: None });
        let (ty, newline) = (random_record(random, 2), ["\n", "\r\n"][random.usize(..2)]);
        let indented = format!("{newline}  ");
        let (gap, rejects) = (["", " ", &indented][random.usize(..3)], random.bool());
        let (open, between, close) = match random.usize(..4) {
            0 => ("[", format!(",{gap}"), "]"),
            1 => ("{\"n\":[0],\"rows\":[", format!(",{gap}"), "],\"m\":1}"),
            _ => ("", newline.repeat(random.usize(1..3)), ["", newline][random.usize(..2)]),
        };
        let (mut text, mut expected, mut places, mut bad) = (open.to_string(), Vec::new(), Vec::new(), Vec::new());
        for index in 0..random.usize(2..40) {
            text.push_str(if index == 0 { "" } else { &between });
            let (line, row) = (text.matches('\n').count() + 1, write(random, &ty, gap));
            let row = if index == 0 { format!("{{{gap}\"first\":1}}") } else { row };
            if rejects && index > 0 && random.usize(..5) == 0 {
                let rows = ["{\"z\":1,\"z\":2}", "17", "{\"z\":[", "{\"z\":\"é"];
                bad.push((line as u64, rows[random.usize(..if open.is_empty() && gap != indented { 4 } else { 2 })]));
                text.push_str(bad[bad.len() - 1].1);
            } else {
                expected.push(normal(serde_json::from_str(&row).unwrap()));
                places.push(format!("t.json:{line}"));
                text.push_str(&row);
            }
        }
        let fixture =
            Fixture::new("t.json", text + close).with_text("onError", if rejects { "reject" } else { "fail" });
        let fixture = fixture.with_text("path", if open.starts_with('{') { "rows" } else { "" });
        let table = fixture.open().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(read(&*table, 1), expected, "seed {seed}");
        assert_eq!(read(&*table, 2), expected.into_iter().step_by(2).collect_vec(), "seed {seed}");
        assert_eq!(fixture.places(), places, "seed {seed}");
        assert_eq!(table.rejects().iter().map(|it| (it.place.number(), &*it.text)).collect_vec(), bad, "seed {seed}");
    }
}

#[test]
fn damaged_text_is_refused_just_when_serde_json_refuses_it() {
    for seed in 0..1500 {
        let random = &mut Rng::with_seed(seed);
        let ty = random_record(random, 1);
        let mut text = format!("[{}]", (0..3).map(|_| write(random, &ty, " ")).join(",")).chars().collect_vec();
        let (at, stray) = (random.usize(1..text.len()), random.choice(*b"{}[],:\"\\ -.0etu\t").unwrap().into());
        match random.usize(..4) {
            0 => text.truncate(at),
            1 => text.insert(at, stray),
            2 => text[at] = stray,
            _ => drop(text.remove(at)),
        }
        let text = String::from_iter(text);
        let parsed = serde_json::from_str::<Value>(&text).map_err(|error| error.to_string());
        if parsed.as_ref().is_err_and(|error| error.contains("out of range")) {
            continue;
        }
        let end = syntax::value(text.as_bytes(), 0, 0).map(|end| space(text.as_bytes(), end));
        assert_eq!(end.is_ok_and(|end| end == text.len()), parsed.is_ok(), "{text}");
        SETUP.set(Setup { part_bytes: 32 << random.usize(..6), kept_bytes: 0, cache: None });
        // Two arrays in a row are no document to serde_json, and are rows here.
        let is_sequence = serde_json::Deserializer::from_str(&text).into_iter::<Value>().all(|value| value.is_ok());
        assert!(Fixture::new("t.json", &text).open().is_err() || is_sequence, "{text}");
    }
}
