//! The parts of dbt's templates that need no program to run: `ref`, `source`, `config` and comments.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// A template that names a table.
pub struct Reference {
    pub bytes: Range<usize>,
    /// The first argument of `source`.
    pub source: Option<String>,
    pub name: String,
}

static TEMPLATE: LazyLock<Regex> = LazyLock::new(|| {
    let text = r#"\s*['"]([^'"]+)['"]\s*"#;
    let known = format!(
        r"(?<reference>ref|source)\s*\({text}(?:,{text})?\)\s*-?\}}\}}|(?<blank>config\s*\((?s:.*?)\)\s*-?\}}\}})"
    );
    let pattern = format!(
        r"\{{\{{-?\s*(?:{known}|[A-Za-z_][^}}]*\}}\}})|(?<comment>\{{#(?s:.*?)#\}})|\{{%-?\s*[a-z]+\s[^%]*%\}}"
    );
    Regex::new(&pattern).expect("the pattern is right")
});

/// The text with a name in place of each reference and blanks for the rest, byte for byte. Another template is an error.
pub fn expand(text: &str) -> Result<(String, Vec<Reference>), Range<usize>> {
    let (mut plain, mut references) = (text.to_owned(), Vec::new());
    if !text.contains('{') {
        return Ok((plain, references));
    }
    for found in TEMPLATE.captures_iter(text) {
        let (bytes, argument) = (found.get_match().range(), |index| found.get(index).map(|it| it.as_str().to_owned()));
        let line = text[..bytes.start].rsplit('\n').next().unwrap_or_default();
        let (before, comment) = line.split_once("--").map_or((line, None), |(before, rest)| (before, Some(rest)));
        let is_quoted = before.matches('\'').count() % 2 == 1;
        let filler = match (found.name("reference").map(|it| it.as_str()), argument(2), argument(3)) {
            // dbt runs a block even in a comment.
            _ if comment.is_some() && !is_quoted && !text[bytes.start..].starts_with("{%") => continue,
            _ if is_quoted && found.name("comment").is_some() => continue,
            _ if is_quoted => return Err(bytes),
            (Some("ref"), Some(name), None) | (Some("ref"), _, Some(name)) => {
                references.push(Reference { bytes: bytes.clone(), source: None, name });
                "_"
            }
            (Some(_), source, Some(name)) => {
                references.push(Reference { bytes: bytes.clone(), source, name });
                "_"
            }
            _ if found.name("blank").or(found.name("comment")).is_some() => " ",
            _ => return Err(bytes),
        };
        plain.replace_range(bytes.clone(), &filler.repeat(bytes.len()));
    }
    Ok((plain, references))
}
