//! The script as a diagram of its views, or of their columns. A source's schemes and an activity's rejects are on its card.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use serde_json::Value;

use super::column::Column;
use crate::graph::draw::{Arrow, Card, Diagram, End};
use crate::graph::{Feed, Role, feeds};
use crate::output::counted;
use crate::session::explore::{Exploration, Kind, View};
use crate::siql::StepId;

/// A diagram of columns has the nearest so many views, and so many columns of each.
const MOST_CARDS: usize = 24;
const MOST_ROWS: usize = 30;

fn owners(views: &[View]) -> impl Iterator<Item = usize> {
    (0..views.len()).filter(|view| views[*view].owner == *view)
}

fn card(view: &View) -> Card {
    let location = view.location.as_deref().map(|location| location.rsplit('/').next().unwrap_or(location));
    let line = view.place.rsplit(':').next().filter(|_| view.kind == Kind::Result).map(|line| format!("line {line}"));
    let note = [view.kind.name()].into_iter().chain(location).chain(line.as_deref()).join(" · ");
    Card { id: view.id.clone(), class: view.kind.name(), title: view.id.clone(), note, rows: Vec::new() }
}

/// What each card reads: from which owner to which, and whether it is rejects.
fn links(views: &[View]) -> impl Iterator<Item = (usize, usize, bool)> {
    let read = owners(views).flat_map(move |to| views[to].inputs.iter().map(move |input| (&views[*input], to)));
    read.map(|(input, to)| (input.owner, to, input.kind == Kind::Rejects)).unique()
}

/// Of the cards that the `chosen` views are on, or of all if there are none.
pub fn of_views(views: &[View], chosen: &[usize]) -> Value {
    let shown: BTreeSet<_> = if chosen.is_empty() {
        owners(views).collect()
    } else {
        chosen.iter().map(|view| views[*view].owner).collect()
    };
    let cards: HashMap<_, usize> = shown.iter().copied().zip(0..).collect();
    let arrow = |(from, to, is_rejects)| {
        let class = if is_rejects { "bad dashed" } else { "" };
        Some(Arrow { from: (*cards.get(&from)?).into(), to: (*cards.get(&to)?).into(), class })
    };
    let arrows = links(views).filter_map(arrow).collect();
    Diagram { cards: shown.iter().map(|view| card(&views[*view])).collect(), arrows }.placed()
}

/// The owners that are fewest links away from one, or all if they are few.
fn near(views: &[View], centre: usize) -> BTreeSet<usize> {
    if owners(views).count() <= MOST_CARDS {
        return owners(views).collect();
    }
    let neighbours = links(views).flat_map(|(from, to, _)| [(from, to), (to, from)]).into_group_map();
    let (mut found, mut visited) = (vec![centre], 0);
    while visited < found.len() && found.len() < MOST_CARDS {
        let new = neighbours.get(&found[visited]).into_iter().flatten().filter(|it| !found.contains(it));
        found.extend(new.copied().unique().collect_vec());
        visited += 1;
    }
    found.into_iter().take(MOST_CARDS).collect()
}

fn feeds_of(exploration: &Exploration, view: &View) -> Vec<(usize, Feed)> {
    let (views, pathway) = (&exploration.views, exploration.pathway());
    // A source's scheme reads its records.
    let records = (view.kind == Kind::Construct && exploration.is_source(view)).then_some(&view.owner);
    let inputs = view.inputs.iter().chain(records).map(|input| views[*input].step).collect_vec();
    let place = |step: StepId| views.binary_search_by_key(&step, |view| view.step).ok();
    feeds(pathway, view.step, &inputs).into_iter().filter_map(|feed| Some((place(feed.input)?, feed))).collect()
}

/// For each column that only a number names, the name of the one column that it comes from, if there is one.
pub fn hints(exploration: &Exploration, view: &View, depth: usize) -> Vec<Option<String>> {
    const DEEPEST: usize = 3;
    let columns = |view: &View| Column::all(&exploration.pathway()[view.step].ty);
    let (own, mut known) = (columns(view), HashMap::new());
    let is_wanted = depth < DEEPEST && own.iter().any(Column::is_nameless);
    let feeds = if is_wanted { feeds_of(exploration, view) } else { Vec::new() };
    let mut name = |(input, feed): &(usize, Feed)| {
        let input = &exploration.views[*input];
        let (columns, hints) =
            known.entry(input.step).or_insert_with(|| (columns(input), hints(exploration, input, depth + 1)));
        if columns[feed.from].is_nameless() { hints[feed.from].clone() } else { Some(columns[feed.from].heading()) }
    };
    let hint = |(index, column): (usize, &Column)| {
        let feeding = feeds.iter().filter(|(_, feed)| feed.to == Some(index) && column.is_nameless());
        feeding.map(&mut name).all_equal_value().ok()?
    };
    own.iter().enumerate().map(hint).collect()
}

/// Of the first of the `chosen` views or, if there is only one, of those round it.
pub fn of_columns(exploration: &Exploration, chosen: &[usize]) -> Value {
    let (views, mut diagram) = (&exploration.views, Diagram::default());
    let shown = match chosen {
        [centre] => near(views, views[*centre].owner),
        _ => chosen.iter().map(|view| views[*view].owner).unique().take(MOST_CARDS).collect(),
    };
    let cards: HashMap<_, usize> = shown.iter().copied().zip(0..).collect();
    for (to, view) in shown.iter().map(|view| &views[*view]).enumerate() {
        let columns = Column::all(&exploration.pathway()[view.step].ty);
        let row = |(column, hint): (&Column, Option<String>)| {
            ([column.heading()].into_iter().chain(hint).join(" "), column.ty.to_string())
        };
        let rows = columns.iter().zip(hints(exploration, view, 0)).take(MOST_ROWS).map(row);
        let more =
            (columns.len() > MOST_ROWS).then(|| (counted(columns.len() - MOST_ROWS, "more column"), String::new()));
        diagram.cards.push(Card { rows: rows.chain(more).collect(), ..card(view) });

        let end = |card, column: Option<usize>| End { card, row: column.map(|column| column.min(MOST_ROWS)) };
        let arrows =
            feeds_of(exploration, view).into_iter().filter_map(|(input, Feed { from, to: column, role, .. })| {
                let (input, card) = (&views[input], *cards.get(&views[input].owner)?);
                Some(match column {
                    _ if input.kind == Kind::Rejects => (end(card, None), end(to, column), "bad dashed"),
                    None => (end(card, Some(from)), end(to, None), "decides"),
                    Some(_) => {
                        (end(card, Some(from)), end(to, column), if role == Role::Identity { "" } else { "computes" })
                    }
                })
            });
        let mut arrows = arrows.unique().collect_vec();
        // A count reads no column of its input.
        let read = view.inputs.iter().filter_map(|input| cards.get(&views[*input].owner)).unique();
        let unread = read.filter(|card| arrows.iter().all(|(from, ..)| from.card != **card)).collect_vec();
        arrows.extend(unread.into_iter().map(|card| (end(*card, None), end(to, None), "decides")));
        diagram.arrows.extend(arrows.into_iter().map(|(from, to, class)| Arrow { from, to, class }));
    }
    diagram.placed()
}
