//! Systems and what flows between them, as a graph. Senders are on the left and receivers on the right, so a system that is
//! both is there twice, and no cycle has to be drawn. A card's id is the kind and the name of what it stands for.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use super::catalog::{Catalog, Flow, Kind};
use crate::graph::draw::{Arrow, Card, Diagram, End};
use crate::output::counted;
use crate::propagate::inventory::Wording;
use crate::propagate::network::Endpoint;
use crate::value::Name;

/// More cards of flows could not be read, and nor could more schemas on one card.
pub const MOST_FLOWS: usize = 24;
const MOST_ROWS: usize = 12;

pub type Named<'c> = (&'c (Kind, Name), &'c Flow);

/// The cards on one side, each with the schemas that are its rows.
struct Side<'c> {
    systems: IndexMap<&'c Name, Vec<&'c Name>>,
    first: usize,
}

impl<'c> Side<'c> {
    fn add(diagram: &mut Diagram, catalog: &Catalog, class: &'static str, all: Vec<&'c Arc<Endpoint>>) -> Self {
        let (mut systems, first) = (IndexMap::<_, Vec<_>>::new(), diagram.cards.len());
        all.into_iter().unique_by(|it| &it.name).for_each(|it| systems.entry(&it.system).or_default().push(&it.schema));
        for (system, schemas) in &mut systems {
            schemas.truncate(if schemas.len() > MOST_ROWS { 0 } else { MOST_ROWS });
            let rows = schemas.iter().map(|schema| (schema.to_string(), String::new())).collect();
            let note = catalog.network.attached.get(*system).map_or("over HTTP".into(), |place| place.shown());
            diagram.cards.push(Card { id: format!("system {system}"), class, title: system.to_string(), note, rows });
        }
        Self { systems, first }
    }

    fn end(&self, endpoint: &Endpoint) -> End {
        let (place, _, schemas) = self.systems.get_full(&endpoint.system).expect("it has a card");
        End { card: self.first + place, row: schemas.iter().position(|schema| **schema == endpoint.schema) }
    }
}

/// What a flow is made by, in a word or two.
pub fn maker(catalog: &Catalog, (kind, name): &(Kind, Name)) -> String {
    match catalog.inventory.wordings.get(name) {
        _ if *kind == Kind::View => "live view".into(),
        Some(Wording::Route { route, .. }) if !route.parameters.is_empty() => route.name.name.to_string(),
        Some(Wording::Xrl { .. }) => "XRL".into(),
        _ => "route".into(),
    }
}

/// Gives the graph, and how many of the flows it shows. If they are many, those between the same systems share a card.
pub fn draw(catalog: &Catalog, flows: &[Named]) -> (Value, usize) {
    let mut groups = IndexMap::<_, Vec<Named>>::new();
    for (place, named @ (_, Flow { from, to })) in flows.iter().enumerate() {
        let systems = [from, to].map(|side| side.iter().map(|it| &it.system).unique().collect_vec());
        groups.entry((systems, (flows.len() <= MOST_FLOWS).then_some(place))).or_default().push(*named);
    }
    groups.truncate(MOST_FLOWS);
    let (shown, mut diagram) = (groups.values().flatten().map(|(_, flow)| flow).collect_vec(), Diagram::default());
    let senders = Side::add(&mut diagram, catalog, "source", shown.iter().flat_map(|flow| &flow.from).collect());
    let middle = diagram.cards.len();
    diagram.cards.extend(groups.values().map(|group| {
        let (id, title, note) = match group[..] {
            [(key @ (kind, name), _)] => {
                let title = catalog.queries.get(name).filter(|_| *kind == Kind::View).unwrap_or(name);
                (format!("{} {name}", kind.word()), title.to_string(), maker(catalog, key))
            }
            _ => {
                let sender = group[0].1.from.first().map_or("", |it| &it.system);
                (format!("dependencies {sender}"), counted(group.len(), "flow"), format!("from {sender}"))
            }
        };
        Card { id, class: "activity", title, note, rows: Vec::new() }
    }));
    let receivers = Side::add(&mut diagram, catalog, "target", shown.iter().flat_map(|flow| &flow.to).collect());
    let ends = groups
        .values()
        .zip(middle..)
        .flat_map(|(group, card)| group.iter().map(move |(_, flow)| (flow, End::from(card))));
    let ends = ends.flat_map(|(flow, card)| {
        let read = flow.from.iter().map(|it| (senders.end(it), card));
        read.chain(flow.to.iter().map(|it| (card, receivers.end(it)))).collect_vec()
    });
    diagram.arrows = ends.unique().map(|(from, to)| Arrow { from, to, class: "" }).collect();
    (diagram.placed(), shown.len())
}
