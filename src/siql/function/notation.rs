//! The small languages that arguments are written in: regular expressions and date formats.
//! A mistake in a literal one is found before any row is read, where `try` cannot hide it.

use chrono::format::{Fixed, Item, Numeric, StrftimeItems};
use regex::Regex;

use super::Function;
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::siql::Expr;
use crate::value::Value;

impl Function {
    pub(super) fn check_notation(self, arguments: &[Expr], span: Span) -> Result<()> {
        let literal = |index: usize| arguments.get(index)?.as_constant();
        let place = usize::from(!matches!(self, Self::ParseDate | Self::ParseTimestamp));
        let Some(Value::Text(text)) = literal(place) else { return Ok(()) };
        match self {
            Self::Matches | Self::Extract | Self::ReplaceRegex => check_regex(text, literal(2), span),
            Self::ParseDate | Self::ParseTimestamp | Self::FormatDate => {
                self.date_format(text).map(drop).map_err(|why| {
                    Diagnostic::new(Code::Type, format!("`{}` cannot use this date format", self.name()), span, why)
                        .hint("a format looks like \"%d/%m/%Y %H:%M:%S\"")
                })
            }
            _ => Ok(()),
        }
    }

    /// The items of a date format, or why this function cannot use it.
    pub fn date_format(self, format: &str) -> Result<Vec<Item<'_>>, &'static str> {
        let items = StrftimeItems::new(format).parse().map_err(|_| "a `%` in it starts no known field")?;
        let reads = self != Self::FormatDate;
        if !items.iter().any(|item| matches!(item, Item::Numeric(..) | Item::Fixed(_))) {
            Err("it has no `%` field")
        } else if reads && !items.iter().any(gives_year) {
            Err("it has no year")
        } else if reads && items.contains(&Item::Fixed(Fixed::TimezoneName)) {
            Err("a zone's name (`%Z`) does not settle its offset (`%z`)")
        } else {
            Ok(items)
        }
    }
}

fn gives_year(item: &Item) -> bool {
    use Numeric::{IsoYear, IsoYearMod100, Timestamp, Year, YearMod100};
    matches!(
        item,
        Item::Numeric(Year | YearMod100 | IsoYear | IsoYearMod100 | Timestamp, _) | Item::Fixed(Fixed::RFC3339)
    )
}

/// `uses` is the group to extract or the replacement, if that is a literal too.
fn check_regex(pattern: &str, uses: Option<&Value>, span: Span) -> Result<()> {
    let regex = Regex::new(pattern).map_err(|error| {
        // The lines before the last draw the pattern.
        let error = error.to_string();
        let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Diagnostic::new(Code::Type, "this is not a regular expression", span, why)
            .hint(r#"a backslash makes a sign stand for itself: "\\(""#)
    })?;
    let groups = match uses {
        Some(Value::Int(group)) => vec![group.to_string()],
        Some(Value::Text(replacement)) => groups_in(replacement),
        _ => Vec::new(),
    };
    let exists = |group: &String| match group.parse::<usize>() {
        Ok(number) => number < regex.captures_len(),
        Err(_) => regex.capture_names().flatten().any(|name| name == group),
    };
    groups.iter().find(|group| !exists(group)).map_or(Ok(()), |group| {
        Err(Diagnostic::new(Code::Type, format!("the regular expression has no group `{group}`"), span, "here")
            .hint("groups count from 1, and 0 is the whole match; in a replacement write `${1}`, and `$$` for `$`"))
    })
}

/// The groups that a replacement refers to, as `$name` or `${name}`.
fn groups_in(replacement: &str) -> Vec<String> {
    let reference = Regex::new(r"\$(?:\$|\{([^}]*)\}|([0-9A-Za-z_]+))").expect("the pattern is right");
    reference
        .captures_iter(replacement)
        .filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str().into()))
        .collect()
}
