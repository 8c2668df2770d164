//! Tells from the start of each file how its rows are framed. The extension only breaks ties.

use itertools::Itertools;
use memchr::memchr2;

use super::frame::{Frame, Walk};
use super::syntax::{self, peek, space, unquote};
use crate::control::Control;
use crate::io::text::{Piece, TextFile, in_parallel};
use crate::io::{ReadError, Request};
use crate::value::Value;

/// A first value that goes on past this many bytes is not taken for a row.
const LONG_BYTES: usize = 16 << 20;

/// What a file's start says.
struct Head {
    /// Its frame if no object is a wrapper.
    frame: Frame,
    /// If the file is one object: the paths in it to arrays of objects.
    arrays: Vec<Vec<String>>,
    /// Whether the object holds nothing but one of those.
    is_wrapper: bool,
    is_long: bool,
    is_blank: bool,
}

/// `is_lines` says that the extension promises JSON Lines.
pub fn frames(
    files: &[TextFile],
    is_lines: bool,
    request: &Request,
    control: &Control,
) -> Result<Vec<Frame>, ReadError> {
    let path = path(request)?;
    if let Some(path) = path.clone().filter(|path| !path.is_empty()) {
        return Ok(vec![Frame::Arrays { path, is_assumed: false }; files.len()]);
    }
    let heads = in_parallel(files, |file| {
        request.stop_if_cancelled(control)?;
        file.head(|piece| Head::of(piece, is_lines, !is_lines && path.is_none()))
    });
    let heads: Vec<Head> = heads.into_iter().try_collect()?;
    if !is_lines && heads.iter().all(|head| head.is_blank) {
        return Err(files[0].error("the file is empty").hint("JSON with no rows is `[]`"));
    }
    if heads.iter().all(|head| head.is_wrapper && head.arrays == heads[0].arrays) {
        return Ok(vec![Frame::Arrays { path: heads[0].arrays[0].clone(), is_assumed: true }; files.len()]);
    }
    if let Some((file, head)) = files.iter().zip(&heads).find(|(_, head)| !head.arrays.is_empty()) {
        let options = head.arrays.iter().take(4).map(|path| format!("`with {{path: {}}}`", written(path))).join(" or ");
        if head.is_long {
            let hint = format!("use {options} for the rows in it, or `with {{path: \"\"}}` for one row");
            return Err(file.error("the file is one large object").hint(hint));
        }
        let shown = file.shown();
        control.note(format!("{shown} is one object, and so one row; for the rows in it, use {options}"));
    }
    Ok(heads.into_iter().map(|head| head.frame).collect())
}

fn written(path: &[String]) -> Value {
    let has_dot = path.iter().any(|name| name.contains('.'));
    Value::text(&if has_dot { format!("/{}", path.join("/")) } else { path.join(".") })
}

impl Head {
    /// `None` if more of the file is needed.
    fn of(piece: &Piece, is_lines: bool, may_unwrap: bool) -> Option<Self> {
        let (bytes, start) = (piece.as_bytes(), space(piece.as_bytes(), 0));
        let first = syntax::value(bytes, start, 0);
        let end = first.unwrap_or_else(|defect| defect.at);
        let (next, inner) = (space(bytes, end), space(bytes, start + 1));
        let on_one_line = |end: usize| memchr2(b'\n', b'\r', &bytes[start..end.min(bytes.len())]).is_none();
        let (is_array, holds_objects) = (peek(bytes, start) == b'[', peek(bytes, inner) == b'{');
        let is_long = next == bytes.len() && !piece.is_last;
        if is_long && bytes.len() < LONG_BYTES && !(is_array && holds_objects && !is_lines) {
            return None;
        }
        let has_more = first.is_ok() && next < bytes.len();
        let is_row = !is_array
            || on_one_line(end)
                && !is_long
                && match (is_lines, holds_objects) {
                    (true, true) => has_more,
                    (true, false) => peek(bytes, inner) != b']' || has_more,
                    (false, true) => false,
                    (false, false) => has_more,
                };
        let frame = match is_row {
            false => Frame::Arrays { path: Vec::new(), is_assumed: false },
            true if on_one_line(if first.is_ok() { end } else { inner }) => Frame::Lines,
            true => Frame::Sequence,
        };
        let mut head = Self { frame, arrays: Vec::new(), is_wrapper: false, is_long, is_blank: start == bytes.len() };
        if may_unwrap && peek(bytes, start) == b'{' && !has_more && (first.is_ok() || is_long) {
            let mut arrays = Vec::new();
            head.is_wrapper = explore(piece, start, &mut Vec::new(), &mut arrays);
            // An empty array beside other fields is no sign of rows.
            arrays.retain(|(_, is_empty)| head.is_wrapper || !is_empty);
            head.arrays = arrays.into_iter().map(|(path, _)| path).collect();
        }
        Some(head)
    }
}

/// Lists the arrays of objects in a value, as far as the text goes, each with whether it is empty.
/// Says whether the value holds one of them and nothing else.
fn explore(text: &str, at: usize, path: &mut Vec<String>, arrays: &mut Vec<(Vec<String>, bool)>) -> bool {
    const MOST_STEPS: usize = 4;
    let (bytes, mut members, mut is_bare) = (text.as_bytes(), 0, false);
    match (peek(bytes, at), peek(bytes, space(bytes, at + 1))) {
        (b'[', first @ (b'{' | b']')) => {
            arrays.push((path.clone(), first == b']'));
            true
        }
        (b'{', _) if path.len() < MOST_STEPS => {
            let _cut_short = syntax::members(bytes, at, |name, start| {
                path.push(unquote(&text[name]).into());
                (members, is_bare) = (members + 1, explore(text, start, path, arrays));
                path.pop();
                syntax::value(bytes, start, 0)
            });
            members == 1 && is_bare
        }
        _ => false,
    }
}

/// Whether the first rows hold an object, and whether they hold anything else but null.
pub fn first_kinds(file: &TextFile, frame: &Frame) -> Result<(bool, bool), ReadError> {
    file.head(|piece| {
        let (mut walk, mut has_object, mut has_other) = (Walk::new(frame, piece, piece), false, false);
        // A row that is broken or cut short still shows that it is an object.
        let mut read = |at: usize| {
            has_object |= piece[at..].starts_with('{');
            syntax::value(piece.as_bytes(), at, 0)
        };
        let is_stuck = loop {
            match walk.next(&mut read) {
                Ok(Some(row)) => has_other |= !piece[row].starts_with(['{', 'n']),
                Ok(None) => break !piece.rejects() && !walk.defects.is_empty(),
                Err(_) => break true,
            }
        };
        (has_object || has_other || is_stuck || piece.is_last).then_some((has_object, has_other))
    })
}

/// The option `path`.
pub fn path(request: &Request) -> Result<Option<Vec<String>>, ReadError> {
    request.text_option("path", r#"the fields that lead to the rows, such as "data""#, |path| {
        let path = path.strip_prefix("$.").unwrap_or(path);
        let names = path.strip_prefix('/').map_or(path.split('.'), |pointer| pointer.split('/'));
        Some(names.filter(|_| !path.is_empty()).map(String::from).collect_vec())
    })
}
