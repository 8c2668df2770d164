//! Tells a table from a title above it and from notes below it, in text and in workbooks.

use itertools::Itertools;

use super::header::{self, MOST_TITLE_ROWS, is_period};
use super::{is_any_of, is_missing, is_number_or_date};

/// Words that often end a column's name, and are seldom a value.
const LABELS: &str = "id key name title type kind category code status description value amount price cost quantity \
    qty count number date time year month city country region address email phone customer product item";

/// A row that has a value.
pub struct Line<'a> {
    /// The cells that have a value, each with its column, in order.
    pub cells: Vec<(usize, &'a str)>,
    /// Whether a blank row is above it.
    pub is_set_apart: bool,
    /// Whether it has fewer cells than the table, the empty ones counted. No row of a sheet has.
    pub is_short: bool,
}

/// Which line is the header, when that may not be the first.
#[derive(Clone, Copy)]
pub enum Top {
    /// So many lines are a title.
    Title(usize),
    /// So many lines may be a title, or else the first is the header.
    Doubt(usize),
}

/// Judges the first lines of a table. `None` if nothing speaks against the first as its header.
pub fn find(lines: &[Line]) -> Option<Top> {
    let is_one_column = lines.iter().all(Line::is_lone);
    let is_double_spaced = lines.len() > 3 && lines[1..].iter().all(|line| line.is_set_apart);
    let top = (1..lines.len().min(MOST_TITLE_ROWS + 1)).find_map(|index| {
        let (above, header, below) = (&lines[..index], &lines[index], &lines[index + 1..]);
        let split = Split { above, header, below, is_set_apart: header.is_set_apart && !is_double_spaced };
        if !header.is_names() || below.is_empty() || split.has_rows_above() {
            None
        } else if is_one_column {
            split.in_one_column()
        } else if header.is_lone() || header.is_short {
            None
        } else if above.iter().all(Line::is_lone) {
            split.below_lone_cells()
        } else {
            split.below_several_cells()
        }
    })?;
    // A second title may be as wide as the table.
    let Top::Title(title) = top else { return Some(top) };
    Some(match find(&lines[title..]) {
        Some(Top::Title(more)) => Top::Title(title + more),
        Some(Top::Doubt(more)) => Top::Doubt(title + more),
        None => top,
    })
}

/// How many of a table's last lines are notes: all that follow a blank row, if each is a lone phrase or has words below
/// numbers or dates. A column that `is_text` by declaration may hold anything.
pub fn notes(lines: &[Line], is_text: impl Fn(usize) -> bool) -> usize {
    let is_notes = |&start: &usize| {
        let above = &lines[..start];
        let is_note = |line: &Line| {
            let mut words = line.cells.iter().filter(|(column, cell)| is_word(cell) && !is_text(*column));
            let is_alone = line.is_lone() && !above.iter().all(Line::is_lone);
            words.any(|&(column, cell)| is_alone && is_phrase(cell) || header::is_typed(cells_in(above, column)))
        };
        let is_double_spaced = start > 1 && above[1..].iter().all(|line| line.is_set_apart);
        lines[start].is_set_apart && !is_double_spaced && lines[start..].iter().all(is_note)
    };
    (lines.len().saturating_sub(MOST_TITLE_ROWS).max(1)..lines.len()).find(is_notes).map_or(0, |it| lines.len() - it)
}

impl<'a> Line<'a> {
    pub fn is_names(&self) -> bool {
        self.texts().all_unique() && header::likely_value(self.texts()).is_none() && !self.texts().all(is_missing)
    }

    fn texts(&self) -> impl Iterator<Item = &'a str> {
        self.cells.iter().map(|(_, text)| *text)
    }

    fn is_lone(&self) -> bool {
        self.cells.len() <= 1
    }

    fn has_label(&self) -> bool {
        self.texts().any(is_label)
    }
}

/// Some lines, with one of them tried as the header.
struct Split<'a> {
    above: &'a [Line<'a>],
    header: &'a Line<'a>,
    below: &'a [Line<'a>],
    is_set_apart: bool,
}

impl Split<'_> {
    /// A title may have a date or two, but no column of them.
    fn has_rows_above(&self) -> bool {
        let starts_with_value = |line: &Line| line.texts().next().is_some_and(is_number_or_date);
        let (first, rest) = (&self.above[0], &self.above[1..]);
        first.is_lone() && starts_with_value(first) && !self.is_set_apart
            || rest.iter().any(|line| !line.is_lone() && starts_with_value(line))
            || rest.len() > 1
                && first.cells.iter().any(|(column, _)| {
                    cells_in(rest, *column).count() == rest.len() && header::is_typed(cells_in(rest, *column))
                })
    }

    /// Whether the cell is above numbers or dates, and cannot be one of them.
    fn heads(&self, &(column, name): &(usize, &str)) -> bool {
        let below = || cells_in(self.below, column);
        header::is_typed(below()) && (is_word(name) || is_period(name) && !below().any(is_period))
    }

    fn headed_columns(&self) -> usize {
        self.header.cells.iter().filter(|cell| self.heads(cell)).count()
    }

    /// Whether the names are all in lower case, above a column that is not.
    fn differs_in_case(&self) -> bool {
        let is_capitalized = |&(column, _): &(usize, &str)| {
            let mut cells = cells_in(self.below, column).peekable();
            cells.peek().is_some() && cells.all(|cell| cell.starts_with(char::is_uppercase))
        };
        self.header.texts().all(|name| name.starts_with(char::is_lowercase))
            && self.header.cells.iter().any(is_capitalized)
    }

    fn starts_with_name(&self) -> bool {
        self.above[0].texts().any(|cell| is_label(cell) || !is_phrase(cell) && cell.starts_with(char::is_lowercase))
    }

    fn starts_with_phrase(&self) -> bool {
        self.above[0].texts().any(is_phrase) && !self.above[0].has_label()
    }

    fn verdict(&self, is_title: bool, may_be_title: bool) -> Option<Top> {
        let lines = self.above.len();
        if is_title { Some(Top::Title(lines)) } else { may_be_title.then_some(Top::Doubt(lines)) }
    }

    fn in_one_column(&self) -> Option<Top> {
        let (heads, is_label, is_second) = (self.headed_columns() > 0, self.header.has_label(), self.above.len() == 1);
        if self.starts_with_name() {
            return self.verdict(false, heads && (self.is_set_apart || is_label && is_second));
        }
        let is_code = self.header.texts().any(|name| name.contains(|it: char| it.is_ascii_digit()));
        let is_phrase = self.starts_with_phrase();
        self.verdict(
            heads && (self.is_set_apart || is_label) || self.is_set_apart && is_label && is_phrase,
            is_second && (heads && !is_code && self.below.len() > 1 || is_phrase && (self.is_set_apart || is_label)),
        )
    }

    fn below_lone_cells(&self) -> Option<Top> {
        let (first, names, headed) = (&self.above[0], &self.header.cells, self.headed_columns());
        let is_next = self.above.len() == 1 && !self.is_set_apart;
        // A data frame of one column is saved with no name above its row labels.
        if is_next && matches!((&first.cells[..], &names[..]), ([(named, _)], [_, (last, _)]) if named == last) {
            return self.verdict(false, headed == 2 || headed == 1 && self.header.has_label());
        }
        if headed == 0 && 2 * self.below.iter().filter(|line| !line.is_lone()).count() <= self.below.len() {
            return None;
        }
        let is_plain = self.heads(&names[0]) || headed > 1 || headed > 0 && self.is_set_apart;
        let is_likely = headed > 0
            || self.is_set_apart
            || self.differs_in_case()
            || is_next && self.starts_with_phrase() && !first.is_short;
        let is_labelled = self.header.has_label() && (headed > 0 || !self.starts_with_name());
        self.verdict(is_plain || is_labelled || is_likely && !self.starts_with_name(), true)
    }

    fn below_several_cells(&self) -> Option<Top> {
        let (width, headed) = (self.header.cells.len(), self.headed_columns());
        if self.is_set_apart && headed > 0 && self.above.iter().all(|line| line.cells.len() < width) {
            return self.verdict(true, true);
        }
        let is_header = self.header.texts().all(is_word) && (headed > 0 || self.header.texts().all(is_label));
        let signs = [self.starts_with_phrase(), self.header.has_label(), headed > 1 && self.below.len() > 1];
        let signs = if is_header && !self.above[0].has_label() { signs.iter().filter(|it| **it).count() } else { 0 };
        let is_second = self.above.len() == 1;
        self.verdict(
            is_second && signs == 3 && headed == width,
            is_second && (signs > 1 || self.is_set_apart && headed > 0),
        )
    }
}

fn cells_in<'a>(lines: &[Line<'a>], column: usize) -> impl Iterator<Item = &'a str> {
    let cell = move |line: &Line<'a>| Some(line.cells[line.cells.binary_search_by_key(&column, |it| it.0).ok()?].1);
    lines.iter().filter_map(cell)
}

fn is_word(cell: &str) -> bool {
    !is_missing(cell) && !is_number_or_date(cell)
}

fn is_phrase(cell: &str) -> bool {
    cell.contains(' ') && is_word(cell)
}

/// Whether it is such as `Name` or `order_id`.
fn is_label(cell: &str) -> bool {
    let mut words = cell.rsplit([' ', '_']);
    words.next().is_some_and(|last| LABELS.split(' ').any(|label| is_any_of(last, &[label]))) && words.count() < 2
}
