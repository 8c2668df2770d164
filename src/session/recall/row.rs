//! The trace that a row's number stands for.

use super::{Last, Recall};
use crate::diagnostic::FileId;
use crate::session::Session;
use crate::syntax::{self, tree::scheme_name};
use crate::text::{counted, is_unsafe};
use crate::value::{Quoted, Type, Value};

/// A row with more characters than this is picked by its number.
const LONGEST_PATTERN: usize = 1000;

impl Recall {
    /// The statement that traces a row of the last result, counted from 1. `rest` is empty, a column's name or number, or
    /// the clauses of a trace.
    pub fn trace(&self, session: &Session, mode: &str, row: Option<usize>, rest: &str) -> Result<String, String> {
        let Some(Last { rows, extent, name }) = &self.last else {
            return Err("there is no result to trace; show one first".into());
        };
        let number = row.or((extent.count == 1).then_some(1)).filter(|number| (1..=extent.count).contains(number));
        let number = number.ok_or_else(|| match extent.count {
            0 | 1 => format!("the last result has {}", counted(extent.count, "row")),
            count => format!("give the number of a row of the last result, from 1 to {count}"),
        })?;
        let pattern = match rows {
            Some(rows) => rows.iter().nth(number - 1).filter(|row| is_exact(row, session)).map(|row| row.to_string()),
            None => Some("_".into()),
        };
        let pattern = pattern.filter(|pattern| pattern.len() <= LONGEST_PATTERN && !pattern.contains(is_unsafe));
        let mut picks = pattern
            .iter()
            .flat_map(|pattern| name.as_deref().into_iter().chain(["it"]).map(move |it| format!("{pattern} in {it}")));
        let pick =
            picks.find(|pick| syntax::parse(FileId::default(), &format!("trace origin {pick}")).diagnostics.is_empty());
        let pick =
            pick.unwrap_or_else(|| format!("row in it where holds [r | (n, r) <- numbered it; n = {number}] row"));
        Ok(format!("trace {mode} {pick}{};", clauses(rest, rows.as_ref().map(|rows| rows.ty()))))
    }
}

/// Whether the value's text, as a pattern, matches it and nothing else.
fn is_exact(value: &Value, session: &Session) -> bool {
    let is_library_function = |name: &str| {
        !session.scope.definitions.contains_key(name)
            && session.scope.schema.get(&scheme_name(&[name.into()])).is_none()
    };
    // The parts of null are null, so some part has to tell the two apart.
    let is_whole = |mut parts: Vec<&Value>| {
        parts.retain(|part| **part != Value::Null);
        !parts.is_empty() && parts.iter().all(|part| is_exact(part, session))
    };
    match value {
        Value::Float(float) => float.get().is_finite(),
        Value::Date(_) => is_library_function("date"),
        Value::Timestamp(_) => is_library_function("timestamp"),
        Value::Tuple(_) | Value::Record(_) => is_whole(value.parts()),
        Value::Bag(elements) => elements.iter().all(|element| is_exact(element, session)),
        _ => true,
    }
}

fn clauses(rest: &str, row: Option<&Type>) -> String {
    let fields = row.map_or(&[][..], Type::fields);
    let numbered = || fields.get(rest.parse::<usize>().ok()?.checked_sub(1)?);
    match (fields.iter().find(|(name, _)| **name == *rest).or_else(numbered), rest.split_once(' ')) {
        (Some((name, _)), _) => format!(" on {}", Quoted(name)),
        // Rows of single values have one column, which is the row.
        _ if rest.is_empty() || (matches!(rest, "value" | "1") && row.is_some_and(|row| !row.is_compound())) => {
            String::new()
        }
        (_, Some(("on" | "at" | "with", _))) => format!(" {rest}"),
        _ => format!(" on {rest}"),
    }
}
