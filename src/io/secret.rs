//! Keeps the passwords in locations out of whatever is shown. A location may be malformed and a password may hold any
//! character, so these patterns hide too much rather than too little.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

/// In each, the first group that takes part is a secret. `{c}` is a character that does not end the location.
const PATTERNS: &[&str] = &[
    // `://user:secret@`, up to the last `@`. After a port, one in a web path or a later literal does not count.
    r#"(?i)https?://[^:/@"\s]*:\d+/|://[^:/"\s]*:\d+/[^"@\s\\]*"[ ;]|://[^:/"\n]*:({line}*)@"#,
    // The same with a mistyped scheme, or none.
    r#"(?i)https?://[^:/@"\s]*:\d+/|\w:([^\s"/](?:\\.|[^\s"\\])*)@|\w:/[^\s"/:]*:((?:\\.|[^\s"\\])*)@"#,
    // Cut off before its `@`, so that the secret stands where a port would.
    r#"://[^:/@"\[\s]*:(?:\d*(?:[/?,"\s]|$)|{c}*@|({c}+))"#,
    // A parameter of a URL or of a connection string, with all that follows it.
    r"(?i)(?:password|passwd|pwd)=((?:\\.|[^=\x22\n]){c}*)|[?&;](?:password|passwd|pwd)=(={c}*)",
    r#"(?i)\b(?:host|dbname|user)\s*=[^"\n]*password\s+=({c}+)"#,
    // On the web, the user may be a token, and the query string a signature.
    r#"(?i)https?://([^/?"\s]+)@"#,
    r#"(?i)(?:(?:^|")https?://[^?"\n]*|https?://[^?"\s]*)\?(?:\*\*\*|({c}+))"#,
];

fn compile(character: &str, line: &str) -> Vec<Regex> {
    let spelled = PATTERNS.iter().map(|pattern| pattern.replace("{c}", character).replace("{line}", line));
    spelled.map(|pattern| Regex::new(&pattern).expect("the patterns are valid")).collect()
}

static IN_LOCATION: LazyLock<Vec<Regex>> = LazyLock::new(|| compile("(?s:.)", "(?s:.)"));
static IN_TEXT: LazyLock<Vec<Regex>> = LazyLock::new(|| compile(r#"(?:\\.|[^"\\\n])"#, "."));

/// A location with `***` for each of its secrets.
pub fn hidden(location: &str) -> Cow<'_, str> {
    replace(location, &IN_LOCATION, |_| 3)
}

/// A message or a part of a script, with a `*` for each character of a secret, so that the others keep their columns.
pub fn masked(text: &str) -> Cow<'_, str> {
    replace(text, &IN_TEXT, |secret| secret.chars().count())
}

fn replace<'a>(text: &'a str, patterns: &LazyLock<Vec<Regex>>, stars: impl Fn(&str) -> usize) -> Cow<'a, str> {
    // Most runs never compile the patterns.
    if !text.contains(['@', '=']) && !text.contains("://") {
        return text.into();
    }
    let matches = patterns.iter().flat_map(|pattern| pattern.captures_iter(text));
    let secrets = matches.filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.range()));
    let merged = secrets
        .sorted_by_key(|secret| secret.start)
        .coalesce(|a: Range<usize>, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) });
    let (mut shown, mut done) = (String::new(), 0);
    for secret in merged {
        shown += &text[done..secret.start];
        done = secret.end;
        shown += &"*".repeat(stars(&text[secret]));
    }
    (shown + &text[done..]).into()
}

#[cfg(test)]
mod tests {
    use super::{hidden, masked};
    use crate::value::Value;

    #[test]
    fn no_part_of_a_password_is_shown() {
        let passwords =
            ["QZ", "Q@Z", "Q/Z", "Q:Z", "Q?Z#Q", "Q Z", "Q\"Z", "Q\\Z", "12/QZ", "Q&x=Z", "=QZ", "Q%Z", "QéZ", "Q\nZ"];
        let locations = [
            "postgres://ann:{}@db:5432/shop",
            "postgresql://ann@corp:{}@[::1]/shop?sslmode=require",
            "postgres://:{}@db",
            "mysql://ann:{}@db/shop",
            "postgres://db/shop?user=ann&password={}&sslmode=require",
            "jdbc:postgresql://db/shop?PASSWORD={}",
            "host=db password = {} dbname=shop",
            "Server=db;Pwd={};",
            "https://web/my files/a.csv?sig={}",
        ];
        let mistyped = [
            "postgres:/ann:QZ@db",
            "postgres//ann:Q@Z@db",
            "ann:QZ@db/shop",
            "postgres://ann:QZ",
            "https://ann:QZ@web/a.csv",
            "https://QZ@web/a.csv",
        ];
        let spelled = locations.iter().flat_map(|location| passwords.map(|password| location.replace("{}", password)));
        for location in spelled.chain(mistyped.map(String::from)) {
            let line = format!("source s from {} with {{table: \"t\"}};", Value::text(&location));
            let (alone, quoted) = (hidden(&location), masked(&line));
            assert!(!alone.contains(['Q', 'Z']) && !quoted.contains(['Q', 'Z']), "{alone}\n{quoted}");
            assert!(quoted.ends_with("\" with {table: \"t\"};") && quoted.chars().count() == line.chars().count());
        }
    }

    #[test]
    fn the_rest_is_shown() {
        assert_eq!(hidden("postgres://ann:secret@db:5432/shop"), "postgres://ann:***@db:5432/shop");
        let plain = [
            "postgres://ann@db:5432/shop?sslmode=require",
            "postgres://[::1]:5432/shop",
            "\"postgres://db:5432/shop\" with {query: \"select 'ann@example.com'\"}",
            "https://web:8080/@ann/a.csv",
            "https://web/a.csv?***: access is denied",
            "s3://shop/202?.csv",
            "C:\\data\\orders.csv",
            "[{to: \"ann@example.com\"} | u <- users, u.password == \"\"]",
            "let password = env \"PASSWORD\";",
        ];
        for text in plain {
            assert_eq!((&*hidden(text), &*masked(text)), (text, text));
        }
    }
}
