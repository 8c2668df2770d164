//! Keeps the passwords in locations out of whatever is shown. A location may be malformed and a password may hold any
//! character, so these patterns hide too much rather than too little.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::syntax::{self, Token};
use crate::value::Value;

/// In each, the first group that takes part is a secret. `{c}` is a character that does not end the location.
const PATTERNS: &[&str] = &[
    // `://user:secret@`, up to the last `@`. After a port, one in a web path or a later literal does not count.
    r#"(?i)https?://[^:/@"\s]*:\d+/|://[^:/"\s]*:\d+/[^"@\s\\]*"[ ;]|://[^:/"\n]*:({line}*)@"#,
    // The same with a mistyped scheme, or none. In a call or a stylesheet, an XPath such as `m:item/@id` is no such thing.
    concat!(
        r#"\b(?:xpath(?:Nodes|Texts)?\s+|(?:select|test|match|use)=)(?:""".*?"""|"(?:\\.|[^"\\\n])*")|"#,
        r#"(?i)https?://[^:/@"\s]*:\d+/|\w:([^\s"/](?:\\.|[^\s"\\])*)@|\w:/[^\s"/:]*:((?:\\.|[^\s"\\])*)@"#,
    ),
    // Cut off before its `@`, so that the secret stands where a port would.
    r#"://[^:/@"\[\s]*:(?:\d*(?:[/?,"\s]|$)|{c}*@|({c}+))"#,
    // A parameter of a URL or of a connection string, with all that follows it.
    r"(?i)(?:password|passwd|pwd)=((?:\\.|[^=\x22\n]){c}*)|[?&;](?:password|passwd|pwd)=(={c}*)",
    r#"(?i)\b(?:host|dbname|user)\s*=[^"\n]*password\s+=({c}+)"#,
    // On the web and at NATS, the user may be a token. On the web, the query string may be a signature.
    r#"(?i)https?://([^/?"\s]+)@|(?:nats|tls)://([^:"\s]+)@"#,
    r#"(?i)(?:(?:^|")https?://[^?"\n]*|https?://[^?"\s]*)\?(?:\*\*\*|({c}+))"#,
];

fn compile(character: &str, line: &str) -> Vec<Regex> {
    let spelled = PATTERNS.iter().map(|pattern| pattern.replace("{c}", character).replace("{line}", line));
    spelled.map(|pattern| Regex::new(&pattern).expect("the patterns are valid")).collect()
}

static IN_LOCATION: LazyLock<Vec<Regex>> = LazyLock::new(|| compile("(?s:.)", "(?s:.)"));
static IN_TEXT: LazyLock<Vec<Regex>> = LazyLock::new(|| compile(r#"(?:\\.|[^"\\\n])"#, "."));

static LITERAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""(?:\\.|[^"\\\n])*""#).expect("it is valid"));
/// The code between two literals that are joined, as in `"ann:" ++ password ++ "@db"`.
static JOINT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""\s*\+\+(?:env\s*"\w*"|[^"\\])*\+\+\s*""#).expect("it is valid"));

/// A query string that may be a signature, by a parameter's name or by a long value.
static SIGNED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)(?:sig|token|key|secret|auth|pass|pwd|code)[\w-]*=[^&]|=[^&]*[a-z\d]{12}|^[^=]{12,}$";
    Regex::new(pattern).expect("it is valid")
});

/// A location with `***` for each of its secrets.
pub fn hidden(location: &str) -> Cow<'_, str> {
    replace(location, find(location, &IN_LOCATION), |_| 3)
}

/// A message or a part of a script, with a `*` for each character of a secret, so that the others keep their columns.
pub fn masked(text: &str) -> Cow<'_, str> {
    Secrets::default().masked(text)
}

/// The secrets of the locations that have been evaluated. A script may spell one far from its location, or in pieces.
#[derive(Clone, Default)]
pub struct Secrets(Vec<Secret>);

#[derive(Clone, PartialEq)]
struct Secret {
    /// As a literal spells it, without the quotes.
    location: String,
    place: Range<usize>,
    /// The secret as it is in there, and without its percent-encoding.
    spellings: [String; 2],
}

impl Secrets {
    pub fn learn(&mut self, location: &str) {
        let spelled = |text: &str| {
            let literal = Value::text(text).to_string();
            literal[1..literal.len() - 1].to_string()
        };
        for found in find(location, &IN_LOCATION).into_iter().filter(|found| !found.is_empty()) {
            let place = spelled(&location[..found.start]).len()..spelled(&location[..found.end]).len();
            let secret = &location[found];
            let spellings = [spelled(secret), spelled(&percent_decode_str(secret).decode_utf8_lossy())];
            let secret = Secret { location: spelled(location), place, spellings };
            if !self.0.contains(&secret) {
                self.0.push(secret);
            }
        }
    }

    /// Like [`masked`], and also without these secrets.
    pub fn masked<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.0.iter().flat_map(|secret| secret.find_in(text));
        starred(text, known.chain(suspected(text, 0..text.len())).collect())
    }

    /// The same for IQL or JSON that people go on to read, run or edit. Its tokens tell where a location ends, and a name
    /// spells no secret. A link that no source reads keeps a plain query string.
    pub fn masked_code<'a>(&self, code: &'a str) -> Cow<'a, str> {
        use Token::*;
        let (mut spelling, mut borders) = (Vec::new(), vec![0]);
        for (start, token, end) in syntax::lex(code) {
            // A quote in a password may have ended its literal.
            if token == Invalid {
                return self.masked(code);
            }
            if matches!(token, Text | Number | Comment) {
                spelling.push((start..end, token));
            }
            if matches!(token, OpenCurly | CloseCurly | Semicolon | Colon | Comment) {
                borders.extend([start, end]);
            }
        }
        let holder = |secret: &Range<usize>| {
            let (range, token) = spelling.get(spelling.partition_point(|(range, _)| range.end <= secret.start))?;
            range.contains(&secret.start).then_some(*token)
        };
        let known = self.0.iter().flat_map(|secret| {
            let (mut found, is_whole) = (secret.find_in(code), |it: &Range<usize>| secret.is(&code[it.clone()]));
            // Where one literal has all of it, others are like pieces of it by chance.
            if found.iter().any(|it| is_whole(it) && holder(it) == Some(Text)) {
                found.retain(is_whole);
            }
            found
        });
        let is_link = |it: &Range<usize>| {
            let (ahead, own) = (&code[..it.start], &code[it.clone()]);
            ahead.ends_with("mailto:") || ahead.ends_with('?') && !SIGNED.is_match(own)
        };
        let pieces = borders.into_iter().chain([code.len()]).tuple_windows();
        let others = pieces.flat_map(|(start, end)| suspected(code, start..end)).filter(|it| !is_link(it));
        starred(code, known.chain(others).filter(|it| holder(it).is_some()).collect())
    }
}

/// What looks like a secret in a part of a text, without the code that joins its literals.
fn suspected(text: &str, part: Range<usize>) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    for found in find(&text[part.clone()], &IN_TEXT) {
        let (first, end) = (part.start + found.start, part.start + found.end);
        let mut start = first;
        for joint in JOINT.find_iter(&text[first..end]) {
            secrets.push(start..first + joint.start());
            start = first + joint.end();
        }
        secrets.push(start..end);
    }
    secrets
}

fn starred(text: &str, secrets: Vec<Range<usize>>) -> Cow<'_, str> {
    replace(text, secrets, |secret| secret.chars().count())
}

impl Secret {
    fn is(&self, text: &str) -> bool {
        self.spellings.iter().any(|own| own == text)
    }

    fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        /// A shorter literal is within a password by chance.
        const SHORTEST_PIECE: usize = 3;
        let (mut found, mut parts) = (Vec::new(), Vec::new());
        for literal in LITERAL.find_iter(text).filter(|literal| literal.len() > 2) {
            let inside = literal.start() + 1..literal.end() - 1;
            for (at, part) in self.location.match_indices(&text[inside.clone()]) {
                let (start, end) = (at.max(self.place.start), self.place.end.min(at + part.len()));
                if start < end && (start == self.place.start || end == self.place.end || end - start >= SHORTEST_PIECE)
                {
                    found.push(inside.start + start - at..inside.start + end - at);
                }
                parts.push(inside.clone());
            }
        }
        // In the rest of the location, stars would tell that the password is the user's name, say.
        let is_elsewhere = |word: &Range<usize>| {
            !parts.iter().any(|part| part.contains(&word.start))
                && !text[..word.start].ends_with(char::is_alphanumeric)
                && !text[word.end..].starts_with(char::is_alphanumeric)
        };
        let words = self.spellings.iter().flat_map(|spelling| text.match_indices(spelling.as_str()));
        found.extend(words.map(|(at, word)| at..at + word.len()).filter(is_elsewhere));
        found
    }
}

fn find(text: &str, patterns: &LazyLock<Vec<Regex>>) -> Vec<Range<usize>> {
    // Most runs never compile the patterns.
    if !text.contains(['@', '=']) && !text.contains("://") {
        return Vec::new();
    }
    let matches = patterns.iter().flat_map(|pattern| pattern.captures_iter(text));
    matches.filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.range())).collect()
}

fn replace(text: &str, secrets: Vec<Range<usize>>, stars: impl Fn(&str) -> usize) -> Cow<'_, str> {
    if secrets.is_empty() {
        return text.into();
    }
    let merged = secrets
        .into_iter()
        .sorted_by_key(|secret| secret.start)
        .coalesce(|a, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) });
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
    use super::{Secrets, hidden, masked};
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
            "ann:QZ/@db",
        ];
        let spelled = locations.iter().flat_map(|location| passwords.map(|password| location.replace("{}", password)));
        for location in spelled.chain(mistyped.map(String::from)) {
            let line = format!("source s from {} with {{table: \"t\"}};", Value::text(&location));
            let (alone, quoted) = (hidden(&location), masked(&line));
            assert!(!alone.contains(['Q', 'Z']) && !quoted.contains(['Q', 'Z']), "{alone}\n{quoted}");
            assert!(quoted.ends_with("\" with {table: \"t\"};") && quoted.chars().count() == line.chars().count());
            assert_eq!(Secrets::default().masked_code(&line), quoted);
        }
    }

    #[test]
    fn a_known_password_is_hidden_however_it_is_put_together() {
        let cases = [
            ("QZ", r#"let p="QZ"; "pg://ann:"++p++"@db""#, r#"let p="**"; "pg://ann:"++p++"@db""#),
            ("Q\"Zé", r#"let p = "Q\"Zé"; {table: "t"}"#, r#"let p = "*****"; {table: "t"}"#),
            ("QQQZZ", r#"["ann:QQQ", "ZZ@db"]"#, r#"["ann:***", "**@db"]"#),
            ("Q%40Z", r#"encode "Q@Z""#, r#"encode "***""#),
            ("1234", "toString 1234 ++ x12345", "toString **** ++ x12345"),
            ("ann", r#"let p = "ann"; "pg://ann:" ++ p"#, r#"let p = "***"; "pg://ann:" ++ p"#),
        ];
        for (password, text, shown) in cases {
            let mut secrets = Secrets::default();
            secrets.learn(&format!("pg://ann:{password}@db"));
            assert_eq!((&*secrets.masked(text), &*secrets.masked_code(text)), (shown, shown));
        }
    }

    #[test]
    fn code_keeps_all_but_its_secrets() {
        let mut secrets = Secrets::default();
        ["pg://ann:shop@db", "https://web/a.csv?v=QZ"].into_iter().for_each(|location| secrets.learn(location));
        let cases = [
            r#"system shop at "pg://ann:«shop»@db" { schema s = table "s"; } # ask ann@corp"#,
            r#"system a at "nats://host:4222" { schema s = xml; } # ask ann@corp"#,
            r#"source s from "pg://bo:«Q@Z»@db" with {query: "select 'a@b'"};"#,
            r#"source s from "https://web/a.csv?«v=QZ»";"#,
            r#"{link: "https://web/item?lang=en&key=" ++ k, to: "mailto:ann@corp", same: p.pwd=p.old}"#,
            r#"{"home":"http://web:80","mail":"ann@corp"}"#,
            r#"exec ["curl", "https://web/hook?«token=QZ»", "https://web/?«t=0123456789abcdef»"];"#,
            "# https://web/page?id=3\r\n# https://web/page?«sig=QZ»\r\n",
            r#"source s from "pg://bo:«Q";Z»@db";"#,
        ];
        for case in cases {
            let shown =
                |(index, part): (usize, &str)| if index % 2 == 0 { part.into() } else { "*".repeat(part.len()) };
            let expected: String = case.split(['«', '»']).enumerate().map(shown).collect();
            assert_eq!(secrets.masked_code(&case.replace(['«', '»'], "")), expected);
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
            r#"xpath "//m:item/@id" d ++ xpathTexts """child::a[@b="c"]/@d""" d"#,
            r#"<xsl:value-of select="m:item[@id=1]"/>"#,
        ];
        for text in plain {
            assert_eq!((&*hidden(text), &*masked(text)), (text, text));
        }
    }
}
