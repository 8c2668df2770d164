//! Cards and the arrows between them, placed for `src/web/shared/diagram.js` to draw.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::arrange::{Align, Arrangement, Block};
use super::outline::cut;
use super::panel::text_width;
use super::place::Link;
use super::svg::curve;

/// The heights of a card's title with its note, and of a row.
const HEAD: i32 = 46;
const ROW: i32 = 19;
/// What a card has beside its text, and what it leaves free round it for arrows to bend in.
const PADDING: i32 = 28;
const CLEARANCE: i32 = 10;

#[derive(Default)]
pub struct Diagram {
    pub cards: Vec<Card>,
    /// Each leads to a later card than it comes from. Others are not drawn.
    pub arrows: Vec<Arrow>,
}

#[derive(Default)]
pub struct Card {
    pub id: String,
    /// For styles, as is an arrow's.
    pub class: &'static str,
    pub title: String,
    /// A second, smaller line.
    pub note: String,
    /// Each is a label and a note.
    pub rows: Vec<(String, String)>,
}

pub struct Arrow {
    pub from: End,
    pub to: End,
    pub class: &'static str,
}

/// A card, or one of its rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct End {
    pub card: usize,
    pub row: Option<usize>,
}

impl From<usize> for End {
    fn from(card: usize) -> Self {
        Self { card, row: None }
    }
}

impl End {
    /// From the top of its card.
    fn y(self) -> i32 {
        self.row.map_or(HEAD / 2, middle)
    }
}

fn middle(row: usize) -> i32 {
    HEAD + ROW * row as i32 + ROW / 2 - 2
}

impl Card {
    fn shortened(self) -> Self {
        let rows = self.rows.iter().map(|(label, note)| (cut(label, 32), cut(note, 16))).collect();
        Self { title: cut(&self.title, 36), note: cut(&self.note, 44), rows, ..self }
    }

    fn width(&self) -> i32 {
        let rows = self.rows.iter().map(|(label, note)| text_width(label, 11) + 10 + text_width(note, 10));
        PADDING + rows.chain([text_width(&self.title, 13), text_width(&self.note, 10)]).fold(72, i32::max)
    }

    fn height(&self) -> i32 {
        HEAD + if self.rows.is_empty() { 0 } else { ROW * self.rows.len() as i32 + 3 }
    }
}

impl Diagram {
    /// Data flows from left to right. Long texts are cut.
    pub fn placed(self) -> Value {
        let cards = self.cards.into_iter().map(Card::shortened).collect_vec();

        let mut bundles = BTreeMap::<_, Vec<_>>::new();
        for arrow in self.arrows.iter().filter(|arrow| arrow.from.card < arrow.to.card) {
            bundles.entry((arrow.from.card, arrow.to.card)).or_default().push(arrow);
        }
        let link = |(&(from, to), arrows): (_, &mut Vec<&Arrow>)| {
            arrows.sort_by_key(|arrow| (arrow.from.y(), arrow.to.y()));
            let usual = arrows[arrows.len() / 2];
            Link { from, to, exit: usual.from.y(), entry: usual.to.y(), weight: arrows.len() as i64 }
        };
        let block =
            |card: &Card| Block { width: card.width() + 2 * CLEARANCE, height: card.height(), align: Align::Fill };
        let links = bundles.iter_mut().map(link).collect();
        let arrangement = Arrangement::new(&cards.iter().map(block).collect_vec(), links);
        let corners = arrangement.corners.iter().map(|(x, y)| (x + CLEARANCE, *y)).collect_vec();

        let widths = arrangement.widths.iter().map(|width| width - 2 * CLEARANCE).collect_vec();

        let mut arrows = Vec::new();
        for (link, bundle) in bundles.values().enumerate() {
            for (index, Arrow { from, to, class }) in bundle.iter().enumerate() {
                let ((left, top), (x, y), mut path) = (corners[from.card], corners[to.card], String::new());
                let (exit, entry) = ((left + widths[from.card], top + from.y()), (x - 1, y + to.y()));
                let points = arrangement.way(link, (index, bundle.len()), exit, entry);
                curve(&mut path, &points).expect("a string takes any text");
                arrows.push(json!({"from": from, "to": to, "class": class, "path": path}));
            }
        }
        let card = |((card, (x, y)), width): ((&Card, (i32, i32)), i32)| {
            let Card { id, class, title, note, rows } = card;
            let row = |(row, (label, note)): (_, &(_, _))| json!({"label": label, "note": note, "y": middle(row)});
            json!({
                "id": id, "class": class, "title": title, "note": note,
                "rows": rows.iter().enumerate().map(row).collect_vec(),
                "x": x, "y": y, "width": width, "height": card.height(),
            })
        };
        let cards = cards.iter().zip(corners).zip(widths).map(card).collect_vec();
        json!({"width": arrangement.width, "height": arrangement.height, "cards": cards, "arrows": arrows})
    }
}
