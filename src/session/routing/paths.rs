//! What holds on all the ways through a route's steps.

use std::collections::BTreeSet;

use crate::diagnostic::Span;
use crate::propagate::route::{Arm, Dependency, Join, Step};

/// Whether the fork at this place, whose steps are the last ones, waits for a branch that always ends its instance.
pub fn terminates(steps: &[(Step, Span)], arms: &[(Arm, Span)], fork: usize) -> bool {
    // A step on a message that has not come ends its branch.
    let may_lack = |slot: &usize| {
        steps.iter().any(|(step, _)| match step {
            Step::Wait { arms: own, count, timeout, .. } => {
                (timeout.is_some() || *count < own.len()) && own.iter().any(|arm| arms[*arm].0.slot == *slot)
            }
            Step::Fork { shares, .. } => shares.contains(slot),
            _ => false,
        })
    };
    let mut is_doomed = vec![false; steps.len() + 1];
    for (place, (step, _)) in steps.iter().enumerate().skip(fork).rev() {
        is_doomed[place] = match step {
            Step::Terminate => true,
            Step::Claim | Step::Exec { .. } => is_doomed[place + 1],
            Step::Propagate { from, .. } => is_doomed[place + 1] && !may_lack(from),
            Step::Wait { next, timeout: None, .. } | Step::Jump(next) => is_doomed[*next],
            Step::Wait { next, .. } | Step::Unless { next, .. } => is_doomed[*next] && is_doomed[place + 1],
            Step::Fork { branches, join: Join::All | Join::AnyOrder, next, .. } => {
                branches.iter().chain([next]).any(|start| is_doomed[*start])
            }
            _ => false,
        };
    }
    is_doomed[fork]
}

/// For each step and each slot, the arms whose messages the one in that slot may be made of.
pub fn origins(Dependency { steps, arms, slots, .. }: &Dependency) -> Vec<Vec<BTreeSet<usize>>> {
    let mut all = vec![vec![BTreeSet::new(); slots.len()]; steps.len()];
    let mut left: BTreeSet<_> = (0..steps.len()).collect();
    while let Some(place) = left.pop_first() {
        let mut after = all[place].clone();
        let following = match &steps[place].0 {
            Step::Wait { arms: own, timeout, next, .. } => {
                own.iter().for_each(|arm| after[arms[*arm].slot].clear());
                own.iter().for_each(|arm| _ = after[arms[*arm].slot].insert(*arm));
                timeout.map(|_| place + 1).into_iter().chain([*next]).collect()
            }
            Step::Transform { tool, from, to } => {
                let read = tool.reads.iter().map(|(slot, _)| slot).chain([from]);
                after[*to] = read.flat_map(|slot| &all[place][*slot]).copied().collect();
                vec![place + 1]
            }
            Step::Filter { from, to, .. } => {
                after[*to] = after[*from].clone();
                vec![place + 1]
            }
            Step::Propagate { .. } | Step::Exec { .. } | Step::Claim => vec![place + 1],
            Step::Unless { next, .. } => vec![place + 1, *next],
            Step::Jump(next) => vec![*next],
            Step::Fork { branches, join: Join::Choice, .. } => branches.clone(),
            Step::Fork { branches, next, .. } => branches.iter().chain([next]).copied().collect(),
            Step::Finish => {
                let fork = steps[..place].iter().rev().find_map(|(step, _)| match step {
                    Step::Fork { shares, next, .. } if *next > place => Some((shares, *next)),
                    _ => None,
                });
                let Some((shares, next)) = fork else { continue };
                after.iter_mut().enumerate().filter(|(slot, _)| !shares.contains(slot)).for_each(|(_, it)| it.clear());
                vec![next]
            }
            Step::Stop | Step::Terminate => continue,
        };
        for next in following {
            for (known, new) in all[next].iter_mut().zip(&after).filter(|(known, new)| !new.is_subset(known)) {
                known.extend(new);
                left.insert(next);
            }
        }
    }
    all
}
