//! What keeps a destination from being all of its view. A fault is kept for as long as the row that has it.

use super::View;
use crate::live::{Fault, Faults, Spaces};
use crate::propagate::error::Result;
use crate::propagate::hub::Millis;
use crate::propagate::store::{Logged, Store};
use crate::propagate::turn::Turn;

#[derive(Debug)]
pub struct Faulty {
    /// The schema that the view is published to.
    pub destination: String,
    /// `file:line`
    pub place: String,
    pub reason: String,
    /// The row, as far as the view reads it.
    pub row: String,
    pub copies: i64,
    /// One that brought it.
    pub message: Option<Logged>,
    pub at: Millis,
}

impl Store {
    /// The oldest first.
    pub fn faults(&self, count: usize) -> Result<Vec<Faulty>> {
        let sql =
            "select name, place, reason, subject, count, message, at from live_faults join live_owners on id = owner
            order by at, message, subject limit ?";
        let faulty = |(destination, place, reason, row, copies, message, at): (_, _, _, _, _, Option<i64>, _)| {
            let message = message.map(|number| self.logged(number)).transpose()?.flatten();
            Ok(Faulty { destination, place, reason, row, copies, message, at })
        };
        self.all(sql, [count.min(1 << 40) as i64])?.into_iter().map(faulty).collect()
    }

    /// The destination of each view, and how many faults it has.
    pub fn fault_counts(&self) -> Result<Vec<(String, i64)>> {
        let sql = "select name, (select count(*) from live_faults where owner = id) from live_owners where kind = 'view' order by name";
        self.all(sql, [])
    }
}

impl Turn<'_> {
    pub(super) fn has_faults(&self, spaces: Spaces) -> Result<bool> {
        Ok(self.store.one::<(i64,)>("select 1 from live_faults where owner = ?", [spaces.owner])?.is_some())
    }

    pub(super) fn count_faults(&mut self, view: &View, spaces: Spaces, faults: Faults) -> Result<()> {
        let sql = "update live_faults set count = count + ? where owner = ? and identity = ? returning count";
        for (identity, fault) in faults.0.into_iter().filter(|(_, fault)| fault.times != 0) {
            match self.store.one::<(i64,)>(sql, (fault.times, spaces.owner, identity))? {
                Some((1..,)) => {}
                _ => self.set_fault(view, spaces, identity, Some(fault).filter(|fault| fault.times > 0))?,
            }
        }
        Ok(())
    }

    /// Only one that is new is told of.
    pub(super) fn set_fault(
        &mut self,
        view: &View,
        spaces: Spaces,
        identity: [u8; 16],
        fault: Option<Fault>,
    ) -> Result<()> {
        let Some(Fault { error, subject, times, cause }) = fault else {
            let sql = "delete from live_faults where owner = ? and identity = ?";
            return self.store.execute(sql, (spaces.owner, identity)).map(drop);
        };
        let (place, reason) = (self.functions.place(error.place()), format!("{}: {}", error.title, error.labels[0].1));
        let message = self.live.causes.messages(cause, 1).pop().map(|it| self.live.origins[it].number);
        let row = (spaces.owner, identity, times, &place, &reason, &subject, message, self.now);
        if self.store.execute("insert or ignore into live_faults values (?, ?, ?, ?, ?, ?, ?, ?)", row)? > 0 {
            self.tally.faults.push((view.to.name.clone(), told(&place, &reason, &subject)));
        }
        Ok(())
    }
}

fn told(place: &str, reason: &str, row: &str) -> String {
    if row.is_empty() { format!("{place}: {reason}") } else { format!("{place}: {reason}, in {row}") }
}

impl std::fmt::Display for Faulty {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&told(&self.place, &self.reason, &self.row))
    }
}
