//! Docs, from the comments above definitions and from the tables of the manual.

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

const FUNCTIONS: [&str; 2] = [include_str!("../../docs/functions.md"), include_str!("../../docs/xml.md")];
const LANGUAGE: &str = include_str!("../../LANGUAGE.md");
const TEXT: &str = include_str!("../../docs/formats/text.md");
const JSON: &str = include_str!("../../docs/formats/json.md");
const XML: &str = include_str!("../../docs/formats/xml.md");
const EXCEL: &str = include_str!("../../docs/formats/excel.md");
const DATABASES: &str = include_str!("../../docs/formats/databases.md");
const EXPORT: &str = include_str!("../../docs/export.md");
const FEEDS: &str = include_str!("../../docs/feeds.md");

/// A word, and the Markdown that explains it.
pub type Entry = (&'static str, String);

/// The rows of the tables whose first heading is among these. Each piece of code in a first cell starts with a word.
fn entries(page: &'static str, headings: &[&str]) -> Vec<Entry> {
    static LINK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[([^\[\]]+)\]\([\w./#-]+\)").expect("it is valid"));
    let tables = page
        .split("\n\n")
        .map(|table| table.lines().map(|row| row.trim_matches(['|', ' ']).split(" | ").collect_vec()));
    let rows = tables.filter_map(|mut rows| {
        let header = rows.next().filter(|header| headings.contains(&header[0]))?;
        Some(rows.skip(1).filter(|row| row.len() > 1).map(move |row| (header.last() == Some(&"Example"), row)))
    });
    let entries = rows.flatten().flat_map(|(has_example, row)| {
        let example = if has_example { format!("\n\n{}", row[row.len() - 1]) } else { String::new() };
        let text = LINK.replace_all(&format!("{}: {}{example}", row[0], row[1]), "$1").replace("\\|", "|");
        let words = row[0].split('`').skip(1).step_by(2).filter_map(|code| code.split([' ', '(', ';']).next());
        words.map(move |word| (word, text.clone()))
    });
    entries.unique_by(|(word, _)| *word).collect()
}

pub fn of_builtin(name: &str) -> Option<&'static str> {
    static ALL: LazyLock<HashMap<&str, String>> =
        LazyLock::new(|| FUNCTIONS.iter().rev().flat_map(|page| entries(page, &["Function", "Call"])).collect());
    ALL.get(name).map(String::as_str)
}

pub fn of_keyword(word: &str) -> Option<&'static str> {
    static ALL: LazyLock<HashMap<&str, String>> =
        LazyLock::new(|| entries(LANGUAGE, &["Statement", "Form", "Qualifier", "Mode"]).into_iter().collect());
    ALL.get(word).map(String::as_str)
}

/// The options of the statement that starts with this keyword and names this location.
pub fn options(keyword: &str, location: &str) -> Vec<Entry> {
    let location = location.to_lowercase();
    let is = |marks: &[&str]| marks.iter().any(|mark| location.contains(mark));
    let listed = |page| entries(page, &["Option"]);
    let plain = |names: &[&'static str]| names.iter().map(|name| (*name, String::new())).collect_vec();
    let is_database = is(&["postgres", "sqlite", ".db"]);
    let own = match keyword {
        "system" => listed(FEEDS),
        "source" if is_database => return listed(DATABASES),
        "source" if is(&[".json", ".ndjson"]) => listed(JSON),
        "source" if is(&[".xml"]) => listed(XML),
        "source" if is(&[".xls", ".ods"]) => listed(EXCEL),
        "source" if is(&[".parquet", ".arrow", ".feather", ".ipc"]) => plain(&["missingColumns"]),
        "source" if location.is_empty() => [listed(TEXT), listed(DATABASES)].concat(),
        "source" => listed(TEXT),
        "target" if is_database => return plain(&["table", "mode"]),
        _ => listed(EXPORT),
    };
    own.into_iter().chain(plain(&["format"])).unique_by(|(name, _)| *name).collect()
}

/// The lines of the comment that a text ends in, unless it shares its first with code.
fn comment(text: &str) -> Vec<&str> {
    let text = text.trim_start_matches('\u{feff}');
    let lines = text.rsplit('\n').map_while(|line| line.trim().strip_prefix('#'));
    let lines = lines.map(|line| line.trim_start_matches('#')).collect_vec();
    let block = text.trim_end_matches([' ', '\t', '\r']).strip_suffix("*/").and_then(|it| it.rsplit_once("/*"));
    match block.filter(|(code, _)| lines.is_empty() && code.rsplit('\n').take(1).all(|it| it.trim().is_empty())) {
        Some((_, block)) => block.trim().lines().map(|line| line.trim().trim_start_matches('*')).collect(),
        None => lines.into_iter().rev().collect(),
    }
}

/// The comment on the lines right above an offset, as Markdown. Its indented lines are examples.
pub fn above(text: &str, offset: usize) -> String {
    let Some((before, indent)) = text[..offset].rsplit_once('\n') else { return String::new() };
    let lines = comment(before).into_iter().filter(|_| indent.trim().is_empty());
    let runs = lines.chunk_by(|line| line.starts_with("   "));
    let mut paragraphs = runs.into_iter().map(|(is_example, lines)| {
        let text = lines.map(str::trim).join("\n");
        if is_example { format!("```iql\n{text}\n```") } else { text }
    });
    crate::masked(&paragraphs.join("\n\n")).into()
}
