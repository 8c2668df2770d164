//! Whatever the spacing and wherever the comments, formatting keeps the tokens and the comments, and settles at once.

use std::sync::LazyLock;

use fastrand::Rng;
use iql::Code;
use iql::format::format;
use itertools::Itertools;
use regex::Regex;

use crate::oracle::{Generator, Size};
use crate::seeds::{Verdict, for_seeds};

/// The manual's table of words, read apart from the lexer.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r#"#[^\r\n]*|(?s:/\*.*?\*/|""".*?""")|"(?:[^"\\]|\\.)*"|`(?:[^`]|``)+`"#,
        r"[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|λ|\w+'*",
        r"<<|>>|⟨⟨|⟩⟩|\.\.|->|<-|\|>|!=|<=|>=|\?\?|\+\+|--|\S",
    ];
    Regex::new(&kinds.join("|")).unwrap()
});

/// The comments, and the other tokens.
fn split(text: &str) -> (Vec<&str>, Vec<&str>) {
    let tokens = TOKEN.find_iter(text).map(|token| token.as_str().trim_end());
    tokens.partition(|token| token.starts_with('#') || token.starts_with("/*"))
}

fn respaced(tokens: &[&str], random: &mut Rng, gaps: &[&str]) -> String {
    let rarity = random.choice([1, 4, 30]).unwrap();
    let mut gap = |at: usize| match random.usize(..rarity) {
        0 => random.choice(gaps).unwrap().replace('@', &at.to_string()),
        _ => " ".to_owned(),
    };
    tokens.iter().chain(&[""]).enumerate().map(|(at, token)| gap(at) + token).collect()
}

fn expect(holds: bool, what: &str, text: &str, formatted: &str) -> Verdict {
    if holds { Ok(()) } else { Err(format!("# {what}\n{text}\n# formatted\n{formatted}")) }
}

fn formats_soundly(text: &str) -> Verdict<String> {
    let formatted = format(text).map_err(|errors| format!("# {}\n{text}", errors[0].title))?;
    let ((comments, tokens), (kept_comments, kept_tokens)) = (split(text), split(&formatted));
    let is_needed = |token: &&&str| !matches!(**token, ";" | ",");
    expect(comments == kept_comments, "a comment changed", text, &formatted)?;
    expect(
        tokens.iter().filter(is_needed).eq(kept_tokens.iter().filter(is_needed)),
        "a token changed",
        text,
        &formatted,
    )?;
    let between = TOKEN.split(&formatted).collect_vec();
    let is_untidy = |gap: &&str| gap.contains(" \n") || gap.contains(" \r") || gap.matches('\n').count() > 2;
    expect(!between.iter().any(is_untidy), "there is space to spare", text, &formatted)?;
    let again = format(&formatted).map_err(|errors| format!("# {}\n{formatted}", errors[0].title))?;
    expect(again == formatted, "it has not settled", &formatted, &again)?;
    Ok(formatted)
}

fn holds_for_any_spacing(script: &str, random: &mut Rng) -> Verdict {
    const BLANKS: [&str; 4] = ["  ", "\n", "\t", "\n      "];
    const ANY: [&str; 12] = [
        "\n",
        "\n\n\n",
        "\r\n",
        " # @\n",
        "#@ \n\n",
        "\n# @\n",
        "\n\n  # @\n# \"@ */\n\n",
        " /* @ */ ",
        "\n/* @ */ ",
        " /* @ */\n",
        "\n/* @ */ /* # */\n",
        " /* @\n  @ */ ",
    ];
    formats_soundly(script)?;
    let (_, tokens) = split(script);
    let (plain, spaced) = (formats_soundly(&tokens.join(" "))?, respaced(&tokens, random, &BLANKS));
    expect(formats_soundly(&spaced)? == plain, "the spacing shows", &spaced, &plain)?;
    // Without its comments, it is the script that it was, separators and all.
    let commented = formats_soundly(&respaced(&tokens, random, &ANY))?;
    expect(format(&split(&commented).1.join(" ")).as_ref() == Ok(&plain), "comments changed it", &commented, &plain)
}

#[test]
fn the_scripts_of_the_project_hold_in_any_spacing() {
    let is_sound = |script: &String| format(script).err().is_none_or(|errors| errors[0].code == Code::Internal);
    let scripts = super::all_scripts().into_iter().filter(is_sound).collect_vec();
    assert!(scripts.len() > 100);
    for_seeds(0..scripts.len() as u64, |seed| {
        holds_for_any_spacing(&scripts[seed as usize % scripts.len()], &mut Rng::with_seed(seed))
    });
}

#[test]
fn random_pathways_hold_in_any_spacing() {
    for_seeds(0..60, |seed| {
        let mut generator = Generator::new(seed);
        let (pathway, (query, ty)) = (generator.pathway(Size::Small), generator.question());
        let traces = generator.guesses(&ty).into_iter().map(|pick| format!("trace origin {};", pick.within(&query)));
        holds_for_any_spacing(&format!("{pathway}{query};{}", traces.format("\n")), &mut Rng::with_seed(seed))
    });
}
