//! Seeded damage to sample texts.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use itertools::Itertools;
use regex::Regex;

use crate::seeds::{Verdict, for_seeds};

/// What parsers tend to get wrong, between spaces.
const AWKWARD: &str = "0 -1 1e400 0.5 99999999999999999999 4294967296 é 𝄞 λ \u{feff} \u{301} \u{2028} \0 \r \n \r\n \t \\ \\u{ ` ' \" \"\"\" \
    # /* */ ( ) [ ] { } << >> ; , . .. : :: $ @ | - * / // _ &#10; &#x10FFFF; &quot; &lt; {{ }}";

/// Checks a damaged sample for each seed. A panic is a failure like any other.
pub fn fuzz(seeds: Range<u64>, samples: &[String], check: impl Fn(&str) -> Verdict) {
    assert!(samples.len() > 5);
    // Small pieces reach a lexer's corners. Whole tags and attributes leave XML well-formed, and reach what reads it.
    let cutters = [r"\w+|\s+|(?s:.)", r#"<[^<>]*/>|[\w:-]+="[^"]*"|[^<\s]+|(?s:.)"#, r#""[^"]*"|\w+|(?s:.)"#];
    let cuts = cutters.map(|cutter| {
        let cutter = Regex::new(cutter).unwrap();
        samples.iter().map(|sample| cutter.find_iter(sample).map(|it| it.as_str()).collect_vec()).collect_vec()
    });
    for_seeds(seeds, |seed| {
        let mut random = Rng::with_seed(seed);
        let text = damaged(random.choice(&cuts).unwrap(), &mut random);
        let verdict = catch_unwind(AssertUnwindSafe(|| check(&text))).unwrap_or_else(|_| Err("it panics".into()));
        verdict.map_err(|why| format!("{text:?}\n{why}"))
    });
}

fn damaged(samples: &[Vec<&str>], random: &mut Rng) -> String {
    let (mut pieces, awkward) = (random.choice(samples).unwrap().clone(), AWKWARD.split(' ').collect_vec());
    for _ in 0..random.choice([1, 1, 2, 4]).unwrap() {
        let (other, start) = (random.choice(samples).unwrap(), random.usize(..=pieces.len()));
        let mut run = |start: usize, length: usize| start..length.min(start + random.choice([1, 1, 1, 3, 12]).unwrap());
        let (own, borrowed) = (run(start, pieces.len()), run(start % other.len().max(1), other.len()));
        let first = pieces.get(start).and_then(|piece| piece.chars().next());
        let is_alike = |piece: &&str| {
            piece.chars().next().zip(first).is_some_and(|(a, b)| a == b || (a.is_alphanumeric() && b.is_alphanumeric()))
        };
        let (place, new) = match random.u8(..10) {
            0 => (own, Vec::new()),
            1 => (start..pieces.len(), Vec::new()),
            2 => (start..start, pieces[own].repeat(random.choice([1, 2, 150]).unwrap())),
            3 => (start..start, other[borrowed].to_vec()),
            4 => (start..start, vec![*random.choice(&awkward).unwrap()]),
            5 => (own, vec![*random.choice(&awkward).unwrap()]),
            _ => (
                start..pieces.len().min(start + 1),
                Vec::from_iter(random.choice(other.iter().copied().filter(is_alike).collect_vec())),
            ),
        };
        pieces.splice(place, new);
    }
    pieces.concat()
}
