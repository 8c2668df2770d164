//! Functions on text. Places and lengths count characters, not bytes.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::like;
use datafusion::arrow::datatypes::Int64Type as Int;
use datafusion::error::Result;
use itertools::Itertools;

use super::Call;
use crate::siql::Function;

pub fn concat(call: &Call) -> ArrayRef {
    let parts = call.operands.iter().map(|operand| operand.texts()).collect_vec();
    call.each_text(|row| parts.iter().map(|part| part(row)).collect::<Option<String>>())
}

pub fn function(call: &mut Call, function: Function) -> Result<ArrayRef> {
    let operands = call.operands;
    let text = operands[0].texts();
    Ok(match function {
        Function::Like => Arc::new(like(&operands[0], &operands[1])?),
        Function::Upper => call.each_text(|row| Some(text(row)?.to_uppercase())),
        Function::Lower => call.each_text(|row| Some(text(row)?.to_lowercase())),
        Function::Trim => call.each_text(|row| Some(text(row)?.trim())),
        Function::Length => call.each::<Int>(|row| Some(Ok(text(row)?.chars().count() as i64))),
        Function::Replace => {
            let (old, new) = (operands[1].texts(), operands[2].texts());
            call.each_text(|row| {
                let (text, old, new) = (text(row)?, old(row)?, new(row)?);
                Some(if old.is_empty() { text.to_owned() } else { text.replace(old, new) })
            })
        }
        Function::Substring => {
            let (start, length) = (operands[1].values::<Int>(), operands[2].values::<Int>());
            call.each_text(|row| Some(substring(text(row)?, start(row)?, length(row)?)))
        }
        Function::EditDistance => {
            let other = operands[1].texts();
            call.each::<Int>(|row| Some(Ok(strsim::levenshtein(text(row)?, other(row)?) as i64)))
        }
        _ => unreachable!("not a function on text"),
    })
}

/// As in SQL, the places before the first count towards the length.
fn substring(text: &str, start: i64, length: i64) -> &str {
    let offset =
        |place: i64| text.char_indices().nth((place.max(1) - 1) as usize).map_or(text.len(), |(offset, _)| offset);
    &text[offset(start)..offset(start.saturating_add(length.max(0)))]
}
