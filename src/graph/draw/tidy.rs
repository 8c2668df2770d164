//! A layered layout joins the middles of boxes. This adjusts one for lines that join their rows.

use std::ops::Range;

use itertools::Itertools;

use super::place::{LANE, Link, SPACE, Slot};

const SWEEPS: usize = 4;

/// A link between a slot and one in the next column, as the first sees it.
#[derive(Clone, Copy)]
struct Tie {
    is_provider: bool,
    weight: i64,
    other: usize,
    /// How far down each it is fastened.
    here: i32,
    there: i32,
}

/// `slots` are the boxes and then the lanes, one column long; `chains` has each link's lanes.
pub fn tidy(slots: &mut [Slot], links: &[Link], chains: &[Range<usize>]) {
    let mut ties = vec![Vec::new(); slots.len()];
    for (&Link { from, to, exit, entry, weight }, chain) in links.iter().zip(chains) {
        let stops = [(from, exit)].into_iter().chain(chain.clone().map(|lane| (lane, LANE / 2))).chain([(to, entry)]);
        for ((left, exit), (right, entry)) in stops.tuple_windows() {
            ties[right].push(Tie { is_provider: true, weight, other: left, here: entry, there: exit });
            ties[left].push(Tie { is_provider: false, weight, other: right, here: exit, there: entry });
        }
    }
    // Each follows its largest provider, or else its largest consumer.
    let leaders = ties.iter().map(|ties| ties.iter().max_by_key(|tie| (tie.is_provider, tie.weight))).collect_vec();
    let order = (0..slots.len()).sorted_by_key(|&index| (slots[index].first, slots[index].top)).collect_vec();
    let mut columns = order.chunk_by(|&a, &b| slots[a].first == slots[b].first).map(<[_]>::to_vec).collect_vec();
    for _ in 0..SWEEPS {
        for column in &mut columns {
            untangle(slots, column, &ties);
            (0..column.len()).for_each(|position| level(slots, column, position, &leaders));
        }
    }
}

/// Swaps neighbours whose lines then cross less.
fn untangle(slots: &mut [Slot], column: &mut [usize], ties: &[Vec<Tie>]) {
    for position in 1..column.len() {
        let (upper, lower) = (column[position - 1], column[position]);
        let end = |tie: &Tie| slots[tie.other].top + tie.there;
        let pairs = ties[upper].iter().cartesian_product(&ties[lower]).filter(|(a, b)| a.is_provider == b.is_provider);
        if pairs.map(|(a, b)| i64::from((end(a) - end(b)).signum()) * a.weight.min(b.weight)).sum::<i64>() > 0 {
            column.swap(position - 1, position);
            slots[lower].top = slots[upper].top;
            for (&above, &below) in column[position.saturating_sub(2)..].iter().tuple_windows() {
                let least = slots[above].top + slots[above].height + space(&slots[above], &slots[below]);
                slots[below].top = slots[below].top.max(least);
            }
        }
    }
}

/// Moves a slot towards the level of its leader, pushing aside those with fewer lines.
fn level(slots: &mut [Slot], column: &[usize], position: usize, leaders: &[Option<&Tie>]) {
    let index = column[position];
    let Some(leader) = leaders[index] else { return };
    let wish = slots[leader.other].top + leader.there - leader.here - slots[index].top;
    let ahead: &mut dyn Iterator<Item = &usize> =
        if wish > 0 { &mut column[position..].iter() } else { &mut column[..=position].iter().rev() };
    // Each that it pushes, with how far it gets before it touches that one.
    let (mut pushed, mut free, mut distance) = (vec![(index, 0)], 0, wish.abs());
    for (&near, &far) in ahead.tuple_windows() {
        let (a, b) = (&slots[near], &slots[far]);
        free += ((b.top - a.top - a.height).max(a.top - b.top - b.height) - space(a, b)).max(0);
        if free >= distance || leaders[far].is_some_and(|other| other.weight >= leader.weight) {
            distance = distance.min(free);
            break;
        }
        pushed.push((far, free));
    }
    pushed.into_iter().for_each(|(it, free)| slots[it].top += wish.signum() * (distance - free));
}

fn space(a: &Slot, b: &Slot) -> i32 {
    if a.height == LANE || b.height == LANE { 8 } else { SPACE }
}
