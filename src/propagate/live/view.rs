//! Takes the changes of a transaction through each view that they reach.

use std::collections::HashMap;

use super::publish::Touched;
use super::{Kind, Source, View};
use crate::diagnostic::{Code, Diagnostic};
use crate::live::{Cause, Circuit, Delta, Diff, Fault, Faults, Spaces, Work, consolidate, row};
use crate::propagate::error::{Error, Result};
use crate::propagate::turn::{Turn, fault};
use crate::value::Name;

/// Faults wait for the end of a build, since later rows may take them away, unless they are so many.
const MOST_HELD_FAULTS: usize = 100_000;

impl Turn<'_> {
    /// Brings each destination to its view. What is sent to one may change the sources of later views.
    pub fn publish(&mut self) -> Result<()> {
        let looks = !std::mem::replace(&mut self.live.has_looked_at_files, true);
        self.keep_rows()?;
        for view in &self.network.live.views {
            let is_touched = self.is_touched(view);
            let looks = looks && (view.reads_files || self.live.is_loading);
            let done = match self.live.fresh.remove(&view.to.name) {
                true => self.build(view),
                false if is_touched || looks => self.update(view, looks),
                false => continue,
            };
            done.map_err(|error| error.within(format_args!("the view for `{}`", view.to.name)))?;
            self.keep_rows()?;
        }
        for view in self.network.live.later.iter().filter(|view| self.is_touched(view)) {
            let owner =
                self.store.one("select id from live_owners where kind = 'view' and name = ?", [&*view.to.name])?;
            owner.into_iter().try_for_each(|(id,)| self.remove_owner(id))?;
        }
        (self.live.deltas, self.live.causes, self.live.origins) = Default::default();
        Ok(())
    }

    fn is_touched(&self, view: &View) -> bool {
        view.sources.iter().any(|name| self.live.deltas.get(name).is_some_and(|delta| !delta.is_empty()))
    }

    fn update(&mut self, view: &View, looks: bool) -> Result<()> {
        let (spaces, mut faults) = (self.store.spaces_of(Kind::View, &view.to.name)?, Faults::default());
        let fixed = if looks { self.fixed_changes(view, spaces, false)? } else { HashMap::new() };
        let deltas = std::mem::take(&mut self.live.deltas);
        let touched = self.step(view, spaces, &deltas, fixed, false, &mut faults);
        self.live.deltas = deltas;
        self.count_faults(view, spaces, faults)?;
        self.send_changes(view, spaces, touched?)
    }

    /// Fills its state from all rows of its sources, and only then compares the destination with it.
    fn build(&mut self, view: &View) -> Result<()> {
        let (store, mut faults) = (self.store, Faults::default());
        let spaces = store.spaces_of(Kind::View, &view.to.name)?;
        let fixed = self.fixed_changes(view, spaces, true)?;
        self.step(view, spaces, &HashMap::new(), fixed, true, &mut faults)?;
        let mut sources = Vec::new();
        for name in &view.sources {
            let rows = store.spaces_of(Kind::Source, name)?.get(0);
            sources.push((
                store.one::<(i64,)>("select count(*) from live where space = ?", [rows.number])?,
                name,
                rows,
            ));
        }
        // A page of a small source that came late would meet most rows of a large one at once.
        sources.sort_by_key(|(size, ..)| *size);
        for (_, name, rows) in sources {
            rows.pages(|page| {
                let rows = page.iter().map(|(key, count, value)| (Source::row_in(key, value).to_vec(), *count));
                let delta = rows.map(|(row, count)| Diff::new(row, count, Cause::default())).collect();
                self.step(view, spaces, &HashMap::from([(name.clone(), delta)]), HashMap::new(), false, &mut faults)?;
                match faults.0.len() {
                    ..MOST_HELD_FAULTS => Ok(()),
                    _ => self.count_faults(view, spaces, std::mem::take(&mut faults)),
                }
            })?;
        }
        self.count_faults(view, spaces, faults)?;
        self.send_all_changes(view, spaces)
    }

    fn step(
        &mut self,
        view: &View,
        spaces: Spaces,
        sources: &HashMap<Name, Delta>,
        fixed: HashMap<usize, Delta>,
        is_first: bool,
        faults: &mut Faults,
    ) -> Result<Touched> {
        let mut work = Work { engine: self.functions.engine(), causes: &mut self.live.causes, faults, is_first };
        let mut delta = view.circuit.step(sources, fixed, spaces, &mut work)?;
        consolidate(&mut delta, work.causes);
        view.want(&delta, spaces, &mut work)
    }

    /// How the steps that read no live source have changed. One that cannot be computed keeps its rows, if it has had any.
    fn fixed_changes(&mut self, view: &View, spaces: Spaces, is_first: bool) -> Result<HashMap<usize, Delta>> {
        let mut changes = HashMap::new();
        for (node, step, ty) in view.circuit.fixed() {
            let [rows, stamps, ..] = Circuit::spaces(spaces, node);
            let (known, stamp) = (stamps.count(&[])?, fault(self.functions.stamp(step))?);
            let now = *stamp.as_ref().unwrap_or(&0);
            if stamp.is_ok() && now == known {
                continue;
            }
            stamps.set(&[], now, None)?;
            let failure = match fault(stamp.map_err(Error::Invalid).and_then(|_| self.functions.rows(step)))? {
                Ok(arrays) => {
                    let all = arrays.iter().flat_map(|array| row::encode(array, ty));
                    changes.insert(node, Circuit::replace(rows, all, &mut self.live.causes)?);
                    None
                }
                Err(reason) if is_first => return Err(Error::Invalid(reason)),
                Err(reason) => {
                    Some(Diagnostic::new(Code::Source, reason, view.span, "so the rows last read still count"))
                }
            };
            let failure =
                failure.map(|error| Fault { error, subject: String::new(), times: 1, cause: Cause::default() });
            self.set_fault(view, spaces, Fault::identity([node, 0], &[]), failure)?;
        }
        Ok(changes)
    }
}
