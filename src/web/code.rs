//! IQL for a page to show.

use crate::assist::highlight;

/// The text in pieces, each after its class, as `shared/code.js` takes it.
pub fn highlighted(text: &str) -> serde_json::Value {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (range, class) in highlight(text) {
        pieces.extend([("", &text[done..range.start]), (class.name(), &text[range.clone()])]);
        done = range.end;
    }
    pieces.push(("", &text[done..]));
    pieces.retain(|(_, piece)| !piece.is_empty());
    serde_json::json!(pieces)
}
