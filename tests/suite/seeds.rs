//! Runs a property on seeded random cases. `IQL_SEEDS=1000..5000` runs those seeds in place of the usual few.

use std::ops::Range;

use itertools::Itertools;

/// What went wrong, as a script that shows it.
pub type Verdict<T = ()> = Result<T, String>;

/// Tries every seed and shows the shortest failures, which stands in for shrinking.
pub fn for_seeds(usual: Range<u64>, property: impl Fn(u64) -> Verdict) {
    let seeds = std::env::var("IQL_SEEDS").map_or(usual, |range| {
        let bounds = range.split("..").map(|bound| bound.parse().ok()).collect_tuple();
        let Some((Some(start), Some(end))) = bounds else { panic!("IQL_SEEDS is a range such as 0..500") };
        start..end
    });
    let failures = seeds.filter_map(|seed| Some(format!("# seed {seed}\n{}", property(seed).err()?))).collect_vec();
    let shortest = failures.iter().sorted_by_key(|failure| failure.len()).take(8).join("\n\n");
    assert!(failures.is_empty(), "{} seeds failed; the shortest are\n\n{shortest}", failures.len());
}
