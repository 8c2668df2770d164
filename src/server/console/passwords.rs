//! A page has stars in place of each secret. This puts the secrets back into the text that it returns.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use itertools::Itertools;

use super::document::hidden_in;

/// How many bytes on each side tell one row of stars from another.
const CONTEXT: usize = 300;

fn star_rows(text: &str) -> impl Iterator<Item = Range<usize>> {
    let stars = memchr::memchr_iter(b'*', text.as_bytes()).map(|at| at..at + 1);
    stars.coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) })
}

/// Stars stand for a secret only if they are as many, between the same two characters.
fn shape(text: &str, stars: &Range<usize>) -> (Option<char>, usize, Option<char>) {
    (text[..stars.start].chars().next_back(), stars.len(), text[stars.end..].chars().next())
}

fn likeness((one, here): (&str, &Range<usize>), (other, there): (&str, &Range<usize>)) -> usize {
    let before = one[..here.start].bytes().rev().zip(other[..there.start].bytes().rev());
    let after = one[here.end..].bytes().zip(other[there.end..].bytes());
    before.take(CONTEXT).take_while(|(a, b)| a == b).count() + after.take(CONTEXT).take_while(|(a, b)| a == b).count()
}

/// `masked` is the `original` as it was shown, and `edited` what has been made of that. Each secret is put back at most once,
/// where the text round it is most like it was. Also gives where they now are.
pub fn restore(original: &str, masked: &str, edited: &str) -> (String, Vec<Range<usize>>) {
    let (mut characters, mut done) = (original.chars(), 0);
    let stood_for = |stars: Range<usize>| {
        let own: String =
            characters.by_ref().skip(masked[done..stars.start].chars().count()).take(stars.len()).collect();
        done = stars.end;
        (stars, own)
    };
    let old = star_rows(masked).map(stood_for).collect_vec();
    let is_secret = |(stars, own): &&(Range<usize>, String)| *own != masked[stars.clone()];
    let shapes: HashSet<_> = old.iter().filter(is_secret).map(|(stars, _)| shape(masked, stars)).collect();
    let new = star_rows(edited).map(|stars| (shape(edited, &stars), stars));
    let new = new.filter(|(shape, _)| shapes.contains(shape)).into_group_map();
    let pairs =
        old.iter().flat_map(|row| new.get(&shape(masked, &row.0)).into_iter().flatten().map(move |to| (row, to)));
    let (mut used, mut matched) = (HashSet::new(), BTreeMap::new());
    for (row, to) in pairs.sorted_by_cached_key(|((from, _), to)| Reverse(likeness((masked, from), (edited, to)))) {
        if !matched.contains_key(&to.start) && used.insert(row.0.start) {
            matched.insert(to.start, row);
        }
    }
    let (mut text, mut hidden, mut done) = (String::new(), Vec::new(), 0);
    for (start, (stars, secret)) in matched.into_iter().filter(|(_, row)| is_secret(row)) {
        text += &edited[done..start];
        hidden.push(text.len()..text.len() + secret.len());
        text += secret;
        done = start + stars.len();
    }
    (text + &edited[done..], hidden)
}

/// Stars that are left where a password belongs, as in a copy of a masked URL.
pub fn stray_stars(text: &str) -> Vec<Range<usize>> {
    let probe = text.replace('*', "x");
    let passwords = hidden_in(&probe, &crate::masked(&probe));
    passwords.into_iter().filter(|it| &text[it.clone()] == "**" || text[it.clone()].contains("***")).collect()
}

#[cfg(test)]
mod tests {
    use super::{restore, stray_stars};

    #[test]
    fn each_secret_goes_back_where_it_was() {
        let original = "a \"pg://ann:é*1@one\" 2 * 3\nb \"pg://ann:xyz@two\" \"***\"";
        let masked = crate::masked(original.lines().next().unwrap()) + "\nb \"pg://ann:***@two\" \"***\"";
        let restored = |edited: &str| restore(original, &masked, edited).0;
        assert_eq!(restored(&masked), original);
        assert_eq!(restored("b \"pg://ann:***@two/shop\" \"***\""), "b \"pg://ann:xyz@two/shop\" \"***\"");
        assert_eq!(restored("pg://ann:***@two pg://ann:***@one"), "pg://ann:xyz@two pg://ann:é*1@one");
        assert_eq!(restored("a \"pg://ann:new@one\" 2 * 3"), "a \"pg://ann:new@one\" 2 * 3");
    }

    #[test]
    fn stars_are_no_password() {
        assert_eq!(stray_stars("\"pg://ann:****@db\"").pop(), Some(10..14));
        assert_eq!(stray_stars("\"pg://db?password=****&user=ann\"").len(), 1);
        assert_eq!(stray_stars("\"pg://ann:a**b@db\" ++ \"***\"").pop(), None);
    }
}
