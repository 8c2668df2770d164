//! Limits the time that a step takes for one message, though it computes many at once.

use std::time::{Duration, Instant};

use super::error::{Error, Result};
use super::route::{Kind, Tool};
use super::tool::Call;
use super::turn::Turn;
use crate::value::Value;

/// Once a step has run out of time so often in a transaction, its other messages wait, and other work has its turn.
const MOST_OVERRUNS: usize = 2;

impl Turn<'_> {
    /// Calls that are slow together are tried in smaller groups. Only one that is by itself gets the whole time.
    pub fn evaluate(&mut self, tool: &Tool, calls: &[&Call]) -> Vec<Result<Value>> {
        let (control, functions) = (self.functions.control(), &mut *self.functions);
        if let Kind::Function(function) = tool.kind
            && let Err(error) = functions.prepare(function)
        {
            return vec![Err(error); calls.len()];
        }
        let Some(limit) = functions.time_limit() else { return tool.evaluate(calls, functions) };
        let overruns = self.overruns.entry(std::ptr::from_ref(tool).addr()).or_default();
        let (mut values, mut size, mut time, mut last) = (Vec::new(), calls.len(), limit / 4, Duration::ZERO);
        while values.len() < calls.len() && *overruns < MOST_OVERRUNS {
            let (group, started) = (&calls[values.len()..calls.len().min(values.len() + size)], Instant::now());
            match control.within(if group.len() == 1 { limit } else { time }, || tool.evaluate(group, functions)) {
                Some(own) => {
                    values.extend(own);
                    (size, last) = (2 * size, started.elapsed());
                }
                None if group.len() > 1 => size = group.len().div_ceil(4),
                None => {
                    let limit = humantime::format_duration(limit);
                    values.push(Err(Error::Invalid(format!("this takes longer than {limit}; see `--step-timeout`"))));
                    *overruns += 1;
                }
            }
            time = (4 * last).clamp(limit / 100, limit);
        }
        values.resize_with(calls.len(), || Err(Error::Deferred("other messages ran out of time here".into())));
        values
    }
}
