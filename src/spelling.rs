//! Which of the known names a written one means, or was meant to be.

use std::fmt::Display;

use itertools::Itertools;

/// Whether two names differ at most in letter case.
pub fn is_same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!a.is_ascii() && a.to_lowercase() == b.to_lowercase())
}

/// The place of the name among some. Letter case counts only where it tells two apart.
pub fn place_among<'a>(name: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    let exact = names.clone().position(|own| own == name);
    exact.or_else(|| names.positions(|own| is_same_name(own, name)).exactly_one().ok())
}

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let name = name.to_lowercase();
    let length = name.chars().count();
    let allowed = (length + 1) / 3;
    candidates
        .into_iter()
        // The distance takes the product of the lengths to find.
        .filter(|candidate| length <= 200 && candidate.as_ref().chars().count().abs_diff(length) <= allowed)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, candidate)| candidate)
}

pub fn did_you_mean(near: impl Display) -> String {
    format!("did you mean `{near}`?")
}

/// The hint for a name that looks like a misspelling.
pub fn suggestion<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    nearest(name, candidates).map(|near| did_you_mean(near.as_ref()))
}

/// The message, and after it any [`suggestion`].
pub fn suggesting<S: AsRef<str>>(message: String, name: &str, candidates: impl IntoIterator<Item = S>) -> String {
    [message].into_iter().chain(suggestion(name, candidates)).join("; ")
}
