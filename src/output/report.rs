//! What a run did, as a line for each activity and target.

use super::escaped;
use crate::text::plural;
use crate::{Counted, Effect, LoadMode, Report, Written, WrittenTable};

pub fn report_lines(report: &Report) -> Vec<String> {
    let activities = report.activities.iter().map(|Counted { name, rows_in, rows_out, rejected }| {
        format!("activity {name}: {rows_in} in, {rows_out} out, {rejected} rejected")
    });
    let targets = report.targets.iter().map(|Written { name, location, rows, table }| {
        let table = table.as_ref().map(|table| about(table, *rows, report.is_dry)).unwrap_or_default();
        format!("target {name}: {rows} row{} to {location}{table}", plural(*rows as usize))
    });
    let is_told = report.is_dry && !report.targets.is_empty();
    let lines = activities.chain(targets).chain(is_told.then(|| "Dry run: no target was written".into()));
    lines.map(|line| escaped(&line)).collect()
}

fn about(WrittenTable { name, mode, effect }: &WrittenTable, rows: u64, is_dry: bool) -> String {
    let Effect { is_created, removed, updated } = effect;
    match mode {
        _ if *is_created => format!(", new table {name}"),
        LoadMode::Replace if !is_dry => format!(", table {name} ({mode}: {removed} removed)"),
        LoadMode::Merge if !is_dry => format!(", table {name} ({mode}: {} added, {updated} updated)", rows - updated),
        _ => format!(", table {name} ({mode})"),
    }
}
