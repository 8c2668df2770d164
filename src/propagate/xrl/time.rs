//! The `time` of a `timeout`, as a route spells it.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

/// A bare number counts seconds, and an ISO 8601 duration has its units spelled out. Anything else is left to the checker.
pub fn duration(time: &str) -> String {
    static ISO: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^P(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?$").expect("it is right")
    });
    match ISO.captures(time) {
        Some(found) => {
            let parts = found.iter().skip(1).zip(["weeks", "days", "hours", "minutes", "seconds"]);
            parts.filter_map(|(count, unit)| Some(format!("{} {unit}", count?.as_str()))).join(" ")
        }
        None if time.chars().all(|it| it.is_ascii_digit() || it == '.') => format!("{time} seconds"),
        None => time.into(),
    }
}
