//! The rows on which a view fails. They come and go as other rows do, so correcting a row takes its fault away.

use indexmap::IndexMap;
use twox_hash::XxHash3_128;

use super::delta::Cause;
use super::row;
use crate::diagnostic::Diagnostic;
use crate::value::{Type, Value};

/// How much of a row a report shows.
const MOST_SHOWN: usize = 500;

pub struct Fault {
    pub error: Diagnostic,
    /// The row or the key that it is about.
    pub subject: String,
    pub times: i64,
    pub cause: Cause,
}

/// By what tells each from all others of its view.
#[derive(Default)]
pub struct Faults(pub IndexMap<[u8; 16], Fault>);

impl Fault {
    /// It is the same for as long as the same `place` in a view fails on the same bytes.
    pub fn identity(place: [usize; 2], subject: &[u8]) -> [u8; 16] {
        let place = place.map(|number| (number as u64).to_le_bytes());
        XxHash3_128::oneshot(&[&place[0], &place[1], subject].concat()).to_le_bytes()
    }

    pub fn shown(subject: &[u8], ty: &Type) -> String {
        let value = (!subject.is_empty()).then(|| without_nulls(row::to_values(&[subject], ty).remove(0)));
        value.flatten().map_or(String::new(), |value| value.to_string().chars().take(MOST_SHOWN).collect())
    }
}

/// What a view does not read of a row is null by the time that it fails, and would only mislead.
fn without_nulls(value: Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Tuple(parts) => match parts.into_iter().filter_map(without_nulls).collect::<Vec<_>>() {
            mut few if few.len() < 2 => few.pop(),
            parts => Some(Value::Tuple(parts)),
        },
        Value::Record(fields) => {
            let fields = fields.into_iter().filter_map(|(name, field)| Some((name, without_nulls(field)?)));
            Some(fields.collect::<Vec<_>>()).filter(|fields| !fields.is_empty()).map(Value::Record)
        }
        other => Some(other),
    }
}

impl Faults {
    pub fn add(
        &mut self,
        place: [usize; 2],
        (subject, ty): (&[u8], &Type),
        error: Diagnostic,
        times: i64,
        cause: Cause,
    ) {
        let new = || Fault { error, subject: Fault::shown(subject, ty), times: 0, cause };
        self.0.entry(Fault::identity(place, subject)).or_insert_with(new).times += times;
    }
}
