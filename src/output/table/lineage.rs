//! Traces, the reasons for a missing row, and what `verify` found.

use std::io::{Result, Write};

use super::grid::Grid;
use super::indent::{INDENT, Indented};
use super::{BOLD, Style, counted};
use crate::{Failure, Missing, Reason, Route, Rows, Trace, Why};

/// A titled part of an answer. It stands in from the margin, so it cannot be taken for the next statement's result.
fn section(out: &mut impl Write, style: &Style, title: &str, grid: Option<Grid>) -> Result<()> {
    let style = &Style { width: style.width.map(|width| width.saturating_sub(INDENT.len()).max(1)), ..*style };
    writeln!(out)?;
    let out = &mut Indented::new(out);
    style.line(out, if grid.is_some() { BOLD } else { "" }, title)?;
    grid.map_or(Ok(()), |grid| grid.write(out, style))
}

pub fn write_trace(out: &mut impl Write, trace: &Trace, style: &Style) -> Result<()> {
    let is_due = |rows: &Rows| style.skip == 0 || rows.count() > style.skip;
    if is_due(&trace.traced) {
        style.line(out, BOLD, "Traced")?;
        Grid::of_rows(&trace.traced).write(out, style)?;
    }
    if let Some(route) = trace.route.as_ref().filter(|_| style.skip == 0) {
        writeln!(out)?;
        write_route(&mut Indented::new(&mut *out), route, "", "")?;
    }
    let role = if trace.is_impact { "reached".to_owned() } else { format!("in the {} pool", trace.mode.name()) };
    for pool in trace.pools.iter().filter(|pool| is_due(&pool.values)) {
        section(
            out,
            style,
            &format!("{}: {} {role}", pool.construct, counted(pool.values.count(), "row")),
            Some(Grid::of_pool(pool)),
        )?;
    }
    trace.note.iter().try_for_each(|note| section(out, style, &format!("Note: {note}"), None))
}

/// `branch` leads to this view's line, and `trunk` to the lines below it.
fn write_route<W: Write>(out: &mut W, route: &Route, branch: &str, trunk: &str) -> Result<()> {
    writeln!(out, "{branch}{}: {}", crate::text::escaped(&route.name), counted(route.count, "row"))?;
    for (index, input) in route.inputs.iter().enumerate() {
        let (branch, below) = if index + 1 == route.inputs.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        crate::stack::grow(|| write_route(out, input, &format!("{trunk}{branch}"), &format!("{trunk}{below}")))?;
    }
    Ok(())
}

pub fn write_missing(out: &mut impl Write, missing: &Missing, style: &Style) -> Result<()> {
    match (missing.present, missing.reasons.len()) {
        (0, reasons) => style.line(out, BOLD, &format!("Missing, for {}", counted(reasons, "reason")))?,
        (present, _) => {
            style.line(out, BOLD, &format!("Not missing: the pattern picks {}", counted(present, "row")))?
        }
    }
    for Reason { why, file, line, text, side, dropped } in &missing.reasons {
        let (rows, side) = (counted(dropped.count(), "row"), side.as_deref().unwrap_or_default());
        let story = match why {
            Why::Condition => format!("the condition `{text}` drops {rows}"),
            Why::NoPartner => format!("`{text}` finds no partner in {side} for {rows}"),
            Why::NoSourceRow => format!("no row of {side} fits"),
            Why::Subtracted => format!("`{text}` subtracts {rows}"),
            Why::CutOff => format!("`{text}` cuts off {rows}"),
            Why::OtherValue => format!("the key is there with another value, in {rows}"),
        };
        section(out, style, &format!("{file}:{line}: {story}"), (dropped.count() > 0).then(|| Grid::of_rows(dropped)))?;
    }
    Ok(())
}

pub fn write_verification(out: &mut impl Write, failures: &[Failure], style: &Style) -> Result<()> {
    style.line(
        out,
        BOLD,
        &if failures.is_empty() {
            "Verified".to_owned()
        } else {
            format!("Not verified: {}", counted(failures.len(), "failure"))
        },
    )?;
    for Failure { construct, reason, missing, extra } in failures {
        section(out, style, &format!("{construct}: {reason}"), None)?;
        for (title, rows) in [("Missing", missing), ("At fault", extra)] {
            rows.iter().try_for_each(|rows| section(out, style, title, Some(Grid::of_rows(rows))))?;
        }
    }
    Ok(())
}
