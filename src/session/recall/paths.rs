//! Keeps a script's paths leading to the same files when the script moves to another folder.

use std::path::{Component, Path, PathBuf};

use itertools::Itertools;

use crate::io::write::resolve;
use crate::syntax::{Token, tokens};
use crate::value::Value;

/// The functions whose first argument is a path.
const READERS: [&str; 4] = ["xmlFile", "xslt", "xsd", "validate"];
/// What a path may follow in a location.
const SCHEMES: [&str; 2] = ["sqlite:", "dir:"];

/// Also says whether the text may compute a path, which cannot be moved.
pub fn moved(text: &str, from: &Path, to: &Path) -> (String, bool) {
    let (way, mut has_stray_path) = (way_back(&resolve(from), &resolve(to)), false);
    if way.is_empty() {
        return (text.to_owned(), has_stray_path);
    }
    let (mut moved, mut done, mut keyword) = (String::new(), 0, None);
    for ((start, token, end), (next, _, after)) in tokens(text).into_iter().tuple_windows() {
        let leads_to_path = match (*keyword.get_or_insert(token), token) {
            (Token::Source, Token::From) | (Token::Export | Token::Target, Token::To) | (Token::System, Token::At) => {
                true
            }
            (_, Token::Import | Token::Allow | Token::Xrl) => true,
            _ => READERS.contains(&&text[start..end]),
        };
        keyword = keyword.filter(|_| !matches!(token, Token::End | Token::OpenBlock));
        let literal = text[next..after].strip_prefix('"').filter(|rest| leads_to_path && !rest.starts_with('"'));
        has_stray_path |= (leads_to_path && literal.is_none()) || &text[start..end] == "xsltWith";
        let path = literal.map(|rest| SCHEMES.iter().find_map(|scheme| rest.strip_prefix(scheme)).unwrap_or(rest));
        if let Some(path) = path.filter(|path| !path.contains("://") && *path != "-\"" && Path::new(path).is_relative())
        {
            moved.extend([&text[done..after - path.len()], &way]);
            done = after - path.len();
        }
    }
    (moved + &text[done..], has_stray_path)
}

/// The path of `from` as seen from `to`, with a `/` after it and spelled as within quotes; empty if they are one folder.
fn way_back(from: &Path, to: &Path) -> String {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = to.components().skip(shared).map(|_| Component::ParentDir);
    // Folders that share only the root are unlikely to move together.
    let way: PathBuf =
        if shared > 1 || from == to { up.chain(from.components().skip(shared)).collect() } else { from.into() };
    let literal = Value::text(&way.join("").to_string_lossy()).to_string();
    literal[1..literal.len() - 1].to_owned()
}
