//! Regular expressions. Matching takes time in proportion to the text, whatever the pattern.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use arrow::array::{ArrayRef, BooleanArray, StringViewArray};
use arrow::datatypes::Int64Type as Int;
use regex::Regex;

use super::text::room_for;
use super::{Call, Cause, TRY};
use crate::siql::Function;

const NOT_A_REGEX: Cause = Cause { title: "this is not a regular expression", hint: TRY };
const NO_SUCH_GROUP: Cause =
    Cause { title: "the regular expression has no such group", hint: "groups count from 1, and 0 is the whole match" };

/// The most patterns that a thread keeps compiled, since a column may hold any number.
const KEPT: usize = 256;

type Compiled = Result<Rc<Regex>, Cause>;

thread_local! {
    static COMPILED: RefCell<HashMap<String, Compiled>> = RefCell::default();
}

fn compile(pattern: &str) -> Compiled {
    COMPILED.with_borrow_mut(|kept| {
        if let Some(compiled) = kept.get(pattern) {
            return compiled.clone();
        }
        if kept.len() == KEPT {
            kept.clear();
        }
        kept.entry(pattern.into()).or_insert(Regex::new(pattern).map(Rc::new).map_err(|_| NOT_A_REGEX)).clone()
    })
}

pub fn function(call: &mut Call, function: Function) -> ArrayRef {
    let operands = call.operands;
    let (text, regex) = (operands[0].texts(), super::prepared(&operands[1], compile));
    match function {
        Function::Matches => call.each_as::<BooleanArray, _>(|row| {
            let text = text(row)?;
            Some(regex(row)?.map(|regex| regex.is_match(text)))
        }),
        Function::Extract => {
            let group = operands[2].values::<Int>();
            call.each_as::<StringViewArray, _>(|row| {
                let (text, group) = (text(row)?, group(row)?);
                regex(row)?.and_then(|regex| extract(text, &regex, group)).transpose()
            })
        }
        Function::ReplaceRegex => {
            let new = operands[2].texts();
            call.each_as::<StringViewArray, _>(|row| {
                let (text, new) = (text(row)?, new(row)?);
                Some(regex(row)?.and_then(|regex| replace(text, &regex, new)))
            })
        }
        _ => unreachable!("not a function on regular expressions"),
    }
}

fn extract<'a>(text: &'a str, regex: &Regex, group: i64) -> Result<Option<&'a str>, Cause> {
    let group = usize::try_from(group).ok().filter(|group| *group < regex.captures_len()).ok_or(NO_SUCH_GROUP)?;
    Ok(regex.captures(text).and_then(|found| found.get(group)).map(|found| found.as_str()))
}

fn replace(text: &str, regex: &Regex, new: &str) -> Result<String, Cause> {
    let references = new.matches('$').count();
    let (mut result, mut copied) = (String::new(), 0);
    for groups in regex.captures_iter(text) {
        let found = groups.get_match();
        result.push_str(&text[copied..found.start()]);
        // No group is longer than the whole match.
        room_for(result.len() + new.len(), references, found.as_str())?;
        groups.expand(new, &mut result);
        copied = found.end();
    }
    Ok(result + &text[copied..])
}
