//! After each batch of random changes to its sources, the destinations of a random view hold what the oracle computes.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;
use iql::propagate::{Hub, Request, Retention};
use iql::{Options, Script, Session};
use itertools::Itertools;
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::case::Case;
use super::{BUDGET, Verdict, for_seeds};
use crate::oracle::{FIELDS, Generator, Oracle, Pathway, Size, Source, Type, Value};

/// The copies of each row, as JSON.
type Counts = BTreeMap<String, i64>;

/// A schema has no tuples, so each is a record there. The last field keeps it from being empty.
fn schema(ty: &Type) -> String {
    match ty {
        Type::Tuple(parts) | Type::Record(parts) => {
            format!(
                "{{{}z: bool}}",
                parts.iter().enumerate().map(|(n, part)| format!("p{n}: {}, ", schema(part))).join("")
            )
        }
        Type::Bag(element) => format!("[{}]", schema(element)),
        Type::Text => "string".into(),
        single => format!("{single:?}").to_lowercase(),
    }
}

/// The expression that makes a variable's value fit [`schema`].
fn fitted(name: &str, ty: &Type) -> String {
    let names = (0..ty.parts().len()).map(|n| format!("{name}_{n}")).collect_vec();
    let fields = names
        .iter()
        .zip(ty.parts())
        .enumerate()
        .map(|(n, (name, ty))| format!("p{n}: {}, ", fitted(name, ty)))
        .join("");
    let value = match ty {
        Type::Tuple(_) => format!("let ({}) = {name} in {{{fields}z: true}}", names.join(", ")),
        Type::Record(_) => {
            let pattern = FIELDS.iter().zip(&names).map(|(field, name)| format!("{field}: {name}")).join(", ");
            format!("let {{{pattern}}} = {name} in {{{fields}z: true}}")
        }
        Type::Bag(element) => format!("[{} | {name}_e <- {name}]", fitted(&format!("{name}_e"), element)),
        _ => return name.into(),
    };
    format!("(if isNull {name} then null else {value})")
}

fn to_json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(bool) => json!(bool),
        Value::Int(int) => json!(int),
        Value::Decimal(_) | Value::Float(_) => json!(value.to_float()),
        Value::Text(text) => json!(text),
        Value::Bag(elements) => elements.iter().map(to_json).collect(),
        Value::Tuple(parts) | Value::Record(parts) => parts
            .iter()
            .enumerate()
            .map(|(n, part)| (format!("p{n}"), to_json(part)))
            .chain([("z".into(), json!(true))])
            .collect(),
    }
}

/// Text that is the same for equal values. A float has twelve digits, since the oracle's sums round at each term.
fn normal(value: &Json) -> String {
    match value {
        Json::Number(number) => {
            format!("{:.12}", number.as_f64().unwrap()).replace("-0.000000000000", "0.000000000000")
        }
        Json::Array(elements) => format!("[{}]", elements.iter().map(normal).sorted().format(", ")),
        Json::Object(fields) => {
            format!("({})", fields.iter().sorted_by_key(|it| it.0).map(|it| normal(it.1)).format(", "))
        }
        other => other.to_string(),
    }
}

fn add(counts: &mut Counts, row: String, times: i64) {
    *counts.entry(row).or_default() += times;
    counts.retain(|_, count| *count != 0);
}

fn record(row: &[Value]) -> Json {
    FIELDS.iter().zip(row).map(|(name, value)| (name.to_string(), to_json(value))).collect()
}

/// A pathway whose sources are systems, but for those that are files.
struct World {
    case: Case,
    rng: Rng,
    folder: TempDir,
    running: Option<(Session, Hub)>,
    /// What the destination without a key and the one with a key have.
    held: [Counts; 2],
    story: String,
}

impl World {
    fn script(&self, publishes: bool) -> String {
        let (Case { pathway, query, ty, .. }, mut script) = (&self.case, String::new());
        for source @ Source { name, columns, key, file, .. } in &pathway.sources {
            let fields = FIELDS
                .iter()
                .zip(columns)
                .map(|(name, ty)| format!("{name}: {}", schema(ty).replace("decimal", "decimal(2)")));
            let key = if *key > 0 { format!(" key ({})", FIELDS[..*key].join(", ")) } else { String::new() };
            script += &match file {
                Some(_) => format!("{source};\n"),
                None => format!(
                    "system s{name} {{ schema x = {{{}}}{key}; }} source {name} from s{name}.x;\n",
                    fields.format(", ")
                ),
            };
        }
        script += &Pathway { sources: Vec::new(), steps: pathway.steps.clone() }.to_string();
        script += &format!(
            "system dw {{ schema all = {{v: {0}}}; schema counted = {{k: {{v: {0}}}, n: int}} key (k); }}\n",
            schema(ty)
        );
        let rows = if let crate::oracle::Query::Single(_) = query { format!("[{query}]") } else { query.to_string() };
        script += &format!("let published = [{{v: {}}} | row <- {rows}];\n", fitted("row", ty));
        if publishes {
            script += "publish published to dw.all;\npublish [{k, n} | (k, n) <- gc count [(r, r) | r <- published]] to dw.counted;\n";
        }
        script
    }

    fn restart(&mut self, publishes: bool) -> Verdict {
        self.running = None;
        let script = Script { folder: self.folder.path().into(), ..Script::new("case.iql", self.script(publishes)) };
        let mut session = Session::new(Options { threads: 1.try_into().ok(), ..Options::default() }).unwrap();
        let network = session.network(&script).map_err(|errors| session.render(&errors[0], false))?;
        let mut hub = Hub::open(Some(&self.folder.path().join("store")), Retention::default()).unwrap();
        hub.load(network, &mut session, 0).map_err(|error| error.to_string())?;
        writeln!(self.story, "# a restart, {} the views", if publishes { "with" } else { "without" }).unwrap();
        self.running = Some((session, hub));
        Ok(())
    }

    /// Changes a row of a source, or adds one. Gives the message that says so.
    fn change(&mut self, source: usize, new: Option<Vec<Value>>) -> Option<Json> {
        let (Source { key, rows, .. }, rng) = (&mut self.case.pathway.sources[source], &mut self.rng);
        let picked = (!rows.is_empty() && (new.is_none() || rng.u8(..3) == 0)).then(|| rng.usize(..rows.len()));
        let keyed = |row: &Vec<Value>| (*key > 0).then(|| row[..*key].to_vec());
        let same = rows.iter().position(|row| keyed(row).is_some() && keyed(row) == new.as_ref().and_then(keyed));
        if new.as_ref().is_some_and(|row| row[..*key].contains(&Value::Null)) {
            return None;
        }
        let old = same.or(picked).map(|place| rows.remove(place));
        // A live source is in the order of its key, or else of its rows.
        rows.extend(new.clone());
        rows.sort();
        let is_terse = *key > 0 && rng.bool();
        Some(match (old, new) {
            (None, new) => json!({"action": "insert", "body": record(&new?)}),
            (Some(old), None) => {
                json!({"action": "delete", "body": record(if is_terse { &old[..*key] } else { &old })})
            }
            (Some(_), Some(new)) if is_terse && same.is_some() => json!({"action": "update", "body": record(&new)}),
            (Some(old), Some(new)) => json!({"action": "update", "body": record(&new), "before": record(&old)}),
        })
    }

    /// One transaction, with these changes to each source.
    fn commit(&mut self, changes: Vec<Vec<Option<Vec<Value>>>>) -> Verdict {
        let mut requests = Vec::new();
        for (place, changes) in changes.into_iter().enumerate() {
            if self.case.pathway.sources[place].file.is_some() {
                continue;
            }
            let lines = changes.into_iter().filter_map(|new| self.change(place, new)).join("\n");
            let system = format!("s{}", self.case.pathway.sources[place].name);
            writeln!(self.story, "# to {system}:\n{lines}").unwrap();
            requests
                .push(Request::Send(self.running.as_ref().unwrap().1.network().parse_lines(&system, &lines).unwrap()));
        }
        let (session, hub) = self.running.as_mut().unwrap();
        session.rest();
        let tally = hub.commit(&requests, session, 0).map_err(|error| error.to_string())?;
        tally.faults.iter().chain(&tally.parked).next().map_or(Ok(()), |(_, reason)| Err(reason.clone()))
    }

    /// The file gets a line more, since a change in place may go unseen within one tick of the clock.
    fn change_files(&mut self) {
        let Case { pathway, generator, .. } = &mut self.case;
        for source in pathway.sources.iter_mut().filter(|source| source.file.is_some() && !source.rows.is_empty()) {
            source.rows.push(generator.choose(&source.rows));
            source.rows.swap(0, self.rng.usize(..2));
            std::fs::write(self.folder.path().join(source.file.as_ref().unwrap()), source.csv()).unwrap();
            writeln!(self.story, "# {} is now:\n{}", source.name, source.csv()).unwrap();
        }
    }

    /// Applies what waits for the destinations. It has to be all that they lack, and no more.
    fn compare(&mut self) -> Verdict {
        let (session, hub) = self.running.as_mut().unwrap();
        let (messages, was, mut counts) =
            (hub.store().pending("dw", usize::MAX, usize::MAX).unwrap(), self.held.clone(), [0; 2]);
        for message in &messages {
            let (side, row) =
                (usize::from(message.schema == "counted"), |text: &str| normal(&serde_json::from_str(text).unwrap()));
            add(&mut self.held[side], row(&message.body), if message.action == "delete" { -1 } else { 1 });
            message.before.iter().for_each(|before| add(&mut self.held[side], row(before), -1));
            counts[side] += 1;
        }
        let acks = Vec::from_iter(messages.last().map(|last| Request::Ack { system: "dw".into(), seq: last.seq }));
        hub.commit(&acks, session, 0).unwrap();

        let Some(bag) = Oracle::new(&self.case.pathway, 5 * BUDGET).and_then(|it| it.evaluate(&self.case.query)) else {
            return Ok(());
        };
        let mut expected = [Counts::new(), Counts::new()];
        bag.values().iter().for_each(|value| add(&mut expected[0], normal(&json!({"v": to_json(value)})), 1));
        expected[1] =
            expected[0].iter().map(|(row, count)| (format!("({row}, {})", normal(&json!(count))), 1)).collect();
        let count = |counts: &Counts, row: &String| counts.get(row).copied().unwrap_or(0);
        let rows = was[0].keys().chain(expected[0].keys()).unique();
        let changes = rows.map(|row| count(&was[0], row).abs_diff(count(&expected[0], row))).collect_vec();
        let fewest = [changes.iter().sum(), changes.iter().filter(|change| **change > 0).count() as u64];
        if (&self.held, counts) == (&expected, fewest) {
            return Ok(());
        }
        Err(format!("# found    {:?} by {counts:?}\n# expected {expected:?} by {fewest:?}", self.held))
    }

    fn run(&mut self) -> Verdict {
        let mut first = Vec::new();
        for source in &mut self.case.pathway.sources {
            source.file.iter().for_each(|file| std::fs::write(self.folder.path().join(file), source.csv()).unwrap());
            first.push(if source.file.is_some() { Vec::new() } else { source.rows.drain(..).map(Some).collect() });
        }
        self.restart(true)?;
        self.compare()?;
        self.commit(first)?;
        self.compare()?;
        for _ in 0..6 {
            // Views that were gone for a while are built anew.
            let (restarts, publishes) = (self.rng.u8(..8) == 0, self.rng.u8(..8) > 0);
            if restarts || !publishes {
                self.restart(publishes)?;
            }
            if self.rng.bool() {
                self.change_files();
            }
            let (Case { pathway, generator, .. }, rng) = (&mut self.case, &mut self.rng);
            let changes = |source: &Source| {
                (0..rng.usize(..4)).map(|_| generator.chance(60).then(|| generator.row(&source.columns))).collect()
            };
            let changes = pathway.sources.iter().map(changes).collect();
            self.commit(changes)?;
            if !publishes {
                self.restart(true)?;
            }
            self.compare()?;
        }
        Ok(())
    }
}

fn follows(seed: u64, case: Case) -> Verdict {
    let (rng, folder, (running, held, story)) = (Rng::with_seed(seed), TempDir::new().unwrap(), Default::default());
    let mut world = World { case, rng, folder, running, held, story };
    world.run().map_err(|error| format!("{}{}{error:.3000}", world.script(true), world.story))
}

#[test]
fn a_destination_follows_any_view() {
    for_seeds(0..50, |seed| follows(seed, Case::new(seed, Size::Small)));
}

#[test]
fn a_destination_follows_each_form() {
    for_seeds(0..30, |seed| follows(seed, Case::shaped(seed, Size::Small, Generator::single_step)));
}
