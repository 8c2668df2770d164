//! What a page may ask, and the answers. `src/web/explorer/server.js` has their types.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::column::Column;
use super::spell::{Pattern, Wanted, key};
use super::table::table;
use super::{filter, lines, map};
use crate::output::escaped;
use crate::session::explore::{Exploration, Kind, Order, Page, Problem, Stop, View, Window};
use crate::session::{Missing, Reason};
use crate::value::Type;
use crate::web::highlighted;

/// The most rows on a page.
const MOST_ROWS: usize = 1000;
/// How many of a trace's ends show their rows without being asked to.
const MOST_OPEN: usize = 8;

type Answer = Result<Json, Problem>;

#[derive(Deserialize)]
#[serde(tag = "for", rename_all = "lowercase")]
pub enum Question {
    Outline,
    Diagram { views: Vec<String>, columns: bool },
    Rows(Listing),
    Trace(Tracing),
    Missing { view: String, values: BTreeMap<String, String> },
    Lines { view: Option<String>, file: String, line: u64 },
}

#[derive(Deserialize)]
pub struct Listing {
    view: String,
    #[serde(default)]
    filters: BTreeMap<String, String>,
    sort: Option<String>,
    #[serde(default)]
    descending: bool,
    #[serde(default)]
    start: usize,
    size: usize,
}

#[derive(Deserialize)]
pub struct Tracing {
    view: String,
    /// Its key, as JSON.
    row: String,
    cell: Option<String>,
    mode: Mode,
    #[serde(default)]
    forward: bool,
    /// Where the pages of some stops start, by their names, or null for those that are closed.
    #[serde(default)]
    pages: BTreeMap<String, Option<usize>>,
    size: usize,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Origin,
    Affect,
}

pub struct Explored {
    pub exploration: Exploration,
    diagram: OnceCell<Json>,
}

/// A statement is written twice: with the variables that are run, and as the script would have it.
struct Statement {
    asked: String,
    shown: Json,
}

/// How a statement spells a view, by itself and as a bag.
type Spelling<'a> = &'a dyn Fn(&View) -> (String, String);

impl Statement {
    fn about(view: &View, write: impl Fn(Spelling) -> String) -> Self {
        let asked = write(&|view| (view.asked(), view.asked()));
        let in_script = |View { written, is_single, .. }: &View| {
            (written.clone(), if *is_single { format!("[{written}]") } else { written.clone() })
        };
        let warning = format!("# Put this after {}; later, a name is gone.\n", escaped(&view.place));
        let warning = if view.is_in_scope { "" } else { &warning };
        Self { asked, shown: highlighted(&format!("{warning}{}", write(&in_script))) }
    }
}

fn window(start: usize, size: usize, order: Option<Order>) -> Window {
    Window { start, size: size.clamp(1, MOST_ROWS), order }
}

impl Explored {
    pub fn new(exploration: Exploration) -> Self {
        Self { exploration, diagram: OnceCell::new() }
    }

    pub fn answer(&mut self, question: Question) -> Answer {
        let control = self.exploration.control();
        control.resume();
        let answer = crate::stack::grow(|| match question {
            Question::Outline => Ok(self.outline()),
            Question::Diagram { views, columns } => {
                let chosen: Vec<_> = views.iter().map(|view| self.find(view).map(|(view, _)| view)).try_collect()?;
                let exploration = &self.exploration;
                Ok(if columns {
                    map::of_columns(exploration, &chosen)
                } else {
                    map::of_views(&exploration.views, &chosen)
                })
            }
            Question::Rows(listing) => self.rows(&listing),
            Question::Trace(tracing) => self.trace(&tracing),
            Question::Missing { view, values } => self.missing(&view, &values),
            Question::Lines { view, file, line } => {
                let view = view.map(|view| self.find(&view)).transpose()?.map(|(view, _)| view);
                let text = self.exploration.text(view, &file);
                let text = text.ok_or_else(|| Problem::new("these rows are from no such file"))?;
                Ok(json!({"lines": lines::around(text, line, &control)?}))
            }
        });
        let notes = control.take_notes().iter().unique().map(|note| escaped(&crate::masked(note))).collect_vec();
        answer.map(|mut answer| {
            answer["notes"] = json!(notes);
            answer
        })
    }

    /// A view's place among them all, and the type of its rows.
    fn find(&self, id: &str) -> Result<(usize, Type), Problem> {
        let found = self.exploration.views.iter().find_position(|view| view.id == id);
        let (index, view) = found.ok_or_else(|| Problem::new(format!("the script has no view `{id}`")))?;
        Ok((index, self.exploration.pathway()[view.step].ty.clone()))
    }

    fn outline(&self) -> Json {
        let Exploration { views, notes, .. } = &self.exploration;
        notes.iter().for_each(|note| self.exploration.control().note(note.clone()));
        let told = |view: &View| {
            json!({
                "id": view.id, "kind": view.kind.name(), "owner": views[view.owner].id, "location": view.location,
                "isSingle": view.is_single, "isLight": view.is_light, "isSource": self.exploration.is_source(view),
            })
        };
        let first =
            views.iter().min_by_key(|view| view.printed.unwrap_or(usize::MAX)).filter(|view| view.printed.is_some());
        let first = first.or_else(|| views.iter().rfind(|view| view.kind != Kind::Rejects));
        let diagram = self.diagram.get_or_init(|| map::of_views(views, &[]));
        json!({"views": views.iter().map(told).collect_vec(), "first": first.map(|view| &view.id), "diagram": diagram})
    }

    fn rows(&mut self, Listing { view, filters, sort, descending, start, size }: &Listing) -> Answer {
        let (index, ty) = self.find(view)?;
        let view = &self.exploration.views[index];
        let given = filters.iter().filter(|(_, text)| !text.trim().is_empty());
        let conditions: Vec<_> =
            given.map(|(id, text)| filter::condition(&Column::named(&ty, id)?, text)).try_collect()?;
        let sort = sort.as_ref().map(|id| Column::named(&ty, id)).transpose()?;
        let filtered = |(whole, bag): (String, String)| match conditions.is_empty() {
            true if sort.is_none() => whole,
            true => bag,
            false => format!("[r | r <- {bag}; {}]", conditions.join("; ")),
        };
        let direction = if *descending { "desc " } else { "" };
        let sorting = sort.as_ref().map(|column| format!(" |> sortBy (\\r -> {direction}{})", column.expression));
        let shown =
            Statement::about(view, |spell| filtered(spell(view)) + sorting.as_deref().unwrap_or_default() + ";").shown;
        // The engine sorts for each page, and finds a source's rows by their positions.
        let asked = Statement::about(view, |spell| match self.exploration.is_source(view) {
            true if conditions.is_empty() => format!("trace origin _ in {};", spell(view).1),
            true => format!("trace origin r in {} where {};", spell(view).1, conditions.join(" and ")),
            false => filtered(spell(view)) + ";",
        });
        let (place, definition) = (view.place.clone(), shortened(&view.definition));
        let definition = if view.is_sql { json!([["", definition]]) } else { highlighted(&definition) };
        let order = sort.as_ref().map(|column| Order { path: column.path.clone(), descending: *descending });
        let page = self.exploration.list(index, &asked.asked, &window(*start, *size, order))?;
        Ok(
            json!({"table": table(&self.exploration, &page, Some(index)), "statement": shown, "place": place, "definition": definition}),
        )
    }

    fn trace(&mut self, tracing: &Tracing) -> Answer {
        let (index, ty) = self.find(&tracing.view)?;
        let Some(wanted) = self.picked(index, &ty, &tracing.row)? else { return Ok(json!({"stops": []})) };
        let cell = tracing.cell.as_ref().filter(|_| !tracing.forward).map(|id| Column::named(&ty, id)).transpose()?;
        let (views, Pattern { pattern, condition }) = (&self.exploration.views, wanted.pattern(&ty));
        let (view, ahead) = (&views[index], if tracing.forward { self.ahead(index) } else { Vec::new() });
        let mode = if tracing.mode == Mode::Origin { "origin" } else { "affect" };
        let write = |spell: Spelling, ahead: &[&View]| match (spell(view), &cell) {
            ((whole, _), _) if tracing.forward => {
                let at = if ahead.is_empty() { "" } else { " at " };
                let ahead = ahead.iter().map(|view| spell(view).0).format(", ");
                format!("trace impact {mode} {pattern} in {whole}{condition}{at}{ahead};")
            }
            // Only a part of a row can be followed.
            ((_, bag), Some(cell)) if cell.path.is_empty() => {
                format!(
                    "trace {mode} {{value: {pattern}}} in map (\\value -> {{value}}) {bag}{condition} on value with route;"
                )
            }
            ((whole, _), cell) => {
                let on = cell.iter().map(|cell| format!(" on {}", cell.id)).join("");
                format!("trace {mode} {pattern} in {whole}{condition}{on} with route;")
            }
        };
        let named = ahead.iter().copied().filter(|view| view.is_in_scope && view.is_named).collect_vec();
        let (asked, shown) = (
            Statement::about(view, |spell| write(spell, &ahead)).asked,
            Statement::about(view, |spell| write(spell, &named)).shown,
        );

        let (mut is_first, mut open) = (true, 0..MOST_OPEN);
        let trail = self.exploration.trace(index, &asked, |Stop { name, next, .. }| {
            let is_traced = std::mem::take(&mut is_first);
            let unasked = || (is_traced || next.is_empty() && open.next().is_some()).then_some(0);
            tracing.pages.get(name).copied().unwrap_or_else(unasked).map(|start| window(start, tracing.size, None))
        })?;
        let told = |Stop { view, name, count, next, page, .. }: &Stop| {
            let table = page.as_ref().map(|page| table(&self.exploration, page, *view));
            json!({"name": name, "isView": view.is_some(), "count": count, "next": next, "table": table})
        };
        Ok(json!({"stops": trail.stops.iter().map(told).collect_vec(), "note": trail.note, "statement": shown}))
    }

    /// What picks the row with this key and its copies, unless it is known that there is none.
    fn picked(&mut self, index: usize, ty: &Type, row: &str) -> Result<Option<Wanted>, Problem> {
        let Ok(row) = &serde_json::from_str::<Json>(row) else { return Ok(None) };
        let wanted = Wanted::of_key(row, ty);
        let Some(partly @ (Wanted::Any | Wanted::Parts(_))) = &wanted else { return Ok(wanted) };
        // The key has digests. The other cells mostly tell the row apart, and then the long ones need not be spelled.
        let Pattern { pattern, condition } = partly.pattern(ty);
        let variable = self.exploration.views[index].asked();
        let statement = format!("trace origin {pattern} in {variable}{condition} at {variable};");
        for start in (0..).step_by(MOST_ROWS) {
            let mut first = Some(window(start, MOST_ROWS, None));
            let trail = self.exploration.trace(index, &statement, |_| first.take())?;
            let Some(page) = trail.stops.into_iter().find_map(|stop| stop.page).filter(|page| page.start == start)
            else {
                break;
            };
            if let Some(found) = page.rows.into_iter().find(|candidate| key(candidate) == *row) {
                return Ok(if page.count == 1 { wanted } else { Some(Wanted::Is(found)) });
            }
        }
        Ok(None)
    }

    /// The views that rest on one. Those that read a source's schemes rest on its records.
    fn ahead(&self, start: usize) -> Vec<&View> {
        let (views, mut rests) = (&self.exploration.views, Vec::new());
        for (index, view) in views.iter().enumerate() {
            let is_scheme = view.owner == start && view.kind == Kind::Construct;
            rests.push(index == start || is_scheme || view.inputs.iter().any(|input| rests[*input]));
        }
        let later = views.iter().zip(rests).skip(start + 1);
        later.filter(|(view, rests)| *rests && !self.exploration.is_source(view)).map(|(view, _)| view).collect()
    }

    fn missing(&mut self, view: &str, values: &BTreeMap<String, String>) -> Answer {
        let ((index, ty), mut wanted) = (self.find(view)?, Wanted::Any);
        for (id, text) in values.iter().filter(|(_, text)| !text.trim().is_empty()) {
            let column = Column::named(&ty, id)?;
            wanted.fix(&column.path, &ty, filter::typed(&column, text)?);
        }
        let (view, Pattern { pattern, condition }) = (&self.exploration.views[index], wanted.pattern(&ty));
        let statement =
            Statement::about(view, |spell| format!("trace missing {pattern} in {}{condition};", spell(view).0));
        let Missing { present, reasons } = self.exploration.missing(&statement.asked)?;
        let told = |Reason { why, file, line, text, side, dropped }: &Reason| {
            let table = table(
                &self.exploration,
                &Page::of(dropped.ty().clone(), dropped.count(), 0, dropped.iter().collect()),
                None,
            );
            let code = highlighted(&shortened(text));
            json!({"why": why.name(), "place": format!("{file}:{line}"), "code": code, "side": side, "table": table})
        };
        Ok(json!({"present": present, "reasons": reasons.iter().map(told).collect_vec(), "statement": statement.shown}))
    }
}

/// A source may have all its rows in its definition.
fn shortened(code: &str) -> String {
    const LONGEST: usize = 5000;
    crate::text::shortened(code, LONGEST, " …")
}
