//! `xsl:number`: counts nodes, and spells the counts.

use std::cell::RefCell;

use foldhash::HashMap;
use itertools::Itertools;

use super::compile::Compiler;
use super::decimal::{grouped, in_digits};
use super::instruction::Spliced;
use super::pattern::Pattern;
use super::run::Run;
use crate::xml::axis::Axis;
use crate::xml::error::Result;
use crate::xml::tree::{Kind, Node};
use crate::xml::xpath::evaluate::{Evaluator, Focus};
use crate::xml::xpath::expr::Expr;
use crate::xml::xpath::functions::round;
use crate::xml::xpath::path::until;
use crate::xml::xpath::value::{spell, to_number};

pub struct Numbering {
    level: Level,
    count: Option<Vec<Pattern>>,
    from: Vec<Pattern>,
    value: Option<Expr>,
    /// `format`, `letter-value`, `grouping-separator` and `grouping-size`.
    settings: [Option<Spliced>; 4],
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Single,
    Multiple,
    Any,
}

/// The number that an instruction gave a node last, by the instruction, the name that it counts and the depth. Counting
/// goes back only that far.
pub type Counts<'a> = RefCell<HashMap<(*const Numbering, u64, usize), (Node<'a>, u64)>>;

/// The zero of each family of decimal digits.
const ZEROS: &str = "0٠۰०০੦૦୦௦౦೦൦๐໐༠၀០᠐０";

impl<'s> Compiler<'s> {
    pub fn numbering(&mut self, element: Node<'s>) -> Result<Numbering> {
        let level = match element.choice("level", &["single", "multiple", "any"])? {
            Some("multiple") => Level::Multiple,
            Some("any") => Level::Any,
            _ => Level::Single,
        };
        let [count, from] = ["count", "from"].map(|name| element.optional(name).map(|it| self.pattern(it)).transpose());
        let [format, letters, separator, size] = ["format", "letter-value", "grouping-separator", "grouping-size"]
            .map(|name| self.optionally_spliced(element, name));
        let value = element.optional("value").map(|value| self.expr(value)).transpose()?;
        Ok(Numbering {
            level,
            count: count?,
            from: from?.unwrap_or_default(),
            value,
            settings: [format?, letters?, separator?, size?],
        })
    }
}

impl<'a> Run<'a> {
    pub fn number(&self, numbering: &'a Numbering, evaluator: &Evaluator<'_, 'a>, focus: &Focus<'a>) -> Result<String> {
        let numbers = match numbering.value.as_ref().map(|value| evaluator.number(value, focus)).transpose()? {
            Some(value) if !(-0.5..1e18).contains(&value) => return Ok(spell(value).to_string()),
            Some(value) => vec![round(value) as u64],
            None => self.count(numbering, evaluator, focus.node)?,
        };
        let [format, letters, separator, size] =
            numbering.settings.each_ref().map(|it| it.as_ref().map(|it| it.text(evaluator, focus)).transpose());
        let grouping = separator?.zip(size?).map(|(separator, size)| (separator, to_number(&size) as usize));
        let grouping = grouping.as_ref().map_or(("", 0), |(separator, size)| (&**separator, *size));
        Ok(spell_all(&numbers, format?.as_deref().unwrap_or("1"), letters?.as_deref() == Some("alphabetic"), grouping))
    }

    fn count(&self, numbering: &'a Numbering, evaluator: &Evaluator<'_, 'a>, current: Node<'a>) -> Result<Vec<u64>> {
        let matches =
            |patterns: &'a [Pattern], node| until(patterns, |pattern| pattern.matches(node, evaluator, &self.picked));
        let counts = |node: Node<'a>| match &numbering.count {
            Some(patterns) => matches(patterns, node),
            None => Ok(node.kind() == current.kind() && node.name() == current.name()),
        };
        let varies = numbering.count.iter().flatten().chain(&numbering.from).any(Pattern::varies);
        let like = if numbering.count.is_some() { 0 } else { current.name().hash ^ current.kind() as u64 };
        // Counts back from a node through the `earlier` ones, up to one that `stops` it.
        let count_back =
            |node: Node<'a>, depth: usize, earlier: &mut dyn Iterator<Item = Node<'a>>, stops: &'a [Pattern]| {
                let (key, mut number) = ((numbering as _, like, depth), 0);
                let is_alike = |(known, _): &(Node, u64)| numbering.count.is_some() || known.name() == current.name();
                let known = self.counts.borrow().get(&key).copied().filter(|known| !varies && is_alike(known));
                for other in [node].into_iter().chain(earlier) {
                    if let Some((_, before)) = known.filter(|(known, _)| *known == other) {
                        number += before;
                        break;
                    }
                    number += u64::from(counts(other)?);
                    if matches(stops, other)? {
                        break;
                    }
                }
                self.counts.borrow_mut().insert(key, (node, number));
                Result::Ok(number)
            };
        if numbering.level == Level::Any {
            let before = (0..current.id + u32::from(current.binding != 0)).rev().map(|id| current.document.node(id));
            return Ok(vec![count_back(
                current,
                0,
                &mut before.filter(|node| node.kind() != Kind::Attribute),
                &numbering.from,
            )?]);
        }
        let (mut numbers, depth) = (Vec::new(), current.lineage().count());
        for (height, node) in current.lineage().enumerate() {
            if (numbering.level == Level::Single && !numbers.is_empty()) || matches(&numbering.from, node)? {
                break;
            } else if counts(node)? {
                numbers.insert(0, count_back(node, depth - height, &mut node.along(Axis::PrecedingSibling), &[])?);
            }
        }
        Ok(numbers)
    }
}

fn spell_all(numbers: &[u64], format: &str, is_alphabetic: bool, grouping: (&str, usize)) -> String {
    let runs = format.chars().chunk_by(|character| character.is_alphanumeric());
    let mut runs = runs.into_iter().map(|(_, run)| run.collect::<String>()).collect_vec();
    let is_mark = |run: &mut String| !run.starts_with(char::is_alphanumeric);
    let mut text = if runs.first_mut().is_some_and(is_mark) { runs.remove(0) } else { String::new() };
    let suffix = runs.pop_if(is_mark).unwrap_or_default();
    // What is left starts and ends with a token, and the last one and its separator serve for all further numbers.
    for (index, number) in numbers.iter().enumerate() {
        let place = (2 * index).min(runs.len().saturating_sub(1));
        if index > 0 {
            text.push_str(if place == 0 { "." } else { &runs[place - 1] });
        }
        text.push_str(&spell_one(*number, runs.get(place).map_or("1", |token| token), is_alphabetic, grouping));
    }
    if numbers.is_empty() { String::new() } else { text + &suffix }
}

fn spell_one(number: u64, token: &str, is_alphabetic: bool, (separator, size): (&str, usize)) -> String {
    let alphabet = match token {
        "i" if !is_alphabetic && (1..=5000).contains(&number) => return roman(number),
        "I" if !is_alphabetic && (1..=5000).contains(&number) => return roman(number).to_uppercase(),
        _ if number == 0 => "",
        "a" => "abcdefghijklmnopqrstuvwxyz",
        "A" => "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
        "α" => "αβγδεζηθικλμνξοπρστυφχψω",
        "Α" => "ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ",
        _ => "",
    };
    if let letters @ [_, ..] = &alphabet.chars().collect_vec()[..] {
        let places = std::iter::successors(Some(number - 1), |rest| (rest / letters.len() as u64).checked_sub(1));
        return places.map(|rest| letters[rest as usize % letters.len()]).collect_vec().into_iter().rev().collect();
    }
    let is_family = |zero: &char| {
        token.chars().rev().enumerate().all(|(place, it)| it as u32 == *zero as u32 + u32::from(place == 0))
    };
    let (zero, width) = ZEROS.chars().find(is_family).map_or(('0', 1), |zero| (zero, token.chars().count()));
    in_digits(
        &grouped(&format!("{}{number}", "0".repeat(width.saturating_sub(number.to_string().len()))), size),
        zero,
        separator,
    )
}

fn roman(mut number: u64) -> String {
    const VALUES: [u64; 13] = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut text = String::new();
    for (value, numeral) in VALUES.into_iter().zip("m cm d cd c xc l xl x ix v iv i".split(' ')) {
        (text, number) = (text + &numeral.repeat((number / value) as usize), number % value);
    }
    text
}
