//! Seeded random bags are exported, read back and compared.

use fastrand::Rng;
use iql::{Answer, Decimal, Options, Script, Session, Type, Value};
use itertools::Itertools;
use tempfile::TempDir;

const SEEDS: u64 = 25;

const AWKWARD: [&str; 26] = [
    "a",
    "Zoë",
    "漢",
    "😀",
    " ",
    "\u{a0}",
    "\t",
    "\n",
    "\r\n",
    "\r",
    "\"",
    "'",
    ",",
    ";",
    "|",
    "\\",
    "#",
    "=1",
    "007",
    "NA",
    "<&>",
    "_x0041_",
    "\u{1}",
    "\u{feff}",
    "2024-01-31",
    "a rather long stretch of text",
];

/// What a format can carry.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Everything,
    /// Nesting, but no tuples, dates or floats.
    Json,
    /// No nesting and no empty text, and each row has a value.
    Flat,
}

struct Generator(Rng, Reach);

impl Generator {
    fn record(&mut self, depth: usize) -> Type {
        let names = ["a", "b c", "é,\"", "x;y", "item"];
        Type::Record(names[..self.0.usize(1..=5)].iter().map(|name| ((*name).into(), self.ty(depth))).collect())
    }

    fn ty(&mut self, depth: usize) -> Type {
        match (self.0.u8(..if depth == 0 { 8 } else { 12 }), self.1) {
            (0, _) => Type::Bool,
            (1, _) => Type::Int,
            (2, _) => Type::Decimal(self.0.u8(1..20)),
            (3, Reach::Everything | Reach::Flat) => Type::Float,
            (4, Reach::Everything | Reach::Flat) => Type::Date,
            (5, Reach::Everything | Reach::Flat) => Type::Timestamp,
            (6, Reach::Everything) => Type::Null,
            (..8, _) => Type::Text,
            (8, Reach::Everything) => Type::tuple([self.ty(depth - 1), self.ty(depth - 1)]),
            (8 | 9, _) => self.record(depth - 1),
            _ => Type::bag(self.ty(depth - 1), self.0.bool()),
        }
    }

    /// Source text for a value of the type, or for null.
    fn value(&mut self, ty: &Type) -> String {
        if self.0.u8(..6) == 0 { "null".into() } else { self.filled(ty) }
    }

    fn filled(&mut self, ty: &Type) -> String {
        let random = &mut self.0;
        let value = match ty {
            Type::Null => Value::Null,
            Type::Bool => Value::Bool(random.bool()),
            Type::Int => Value::Int(random.i64(-i64::MAX..) >> random.u8(..64)),
            Type::Decimal(scale) => {
                Value::Decimal(Decimal { units: random.i128(..) >> random.u8(2..128), scale: *scale })
            }
            Type::Float => Value::float((random.f64() - 0.5) * 10f64.powi(random.i32(-20..20))),
            Type::Date => Value::Date(random.i32(-719_162..=2_932_896) >> random.u8(..12)),
            Type::Timestamp => Value::Timestamp((random.i64(..) >> random.u8(8..20)) / 1000 * 1000 + random.i64(0..2)),
            Type::Text | Type::Xml { .. } => {
                let pieces = random.usize(usize::from(self.1 == Reach::Flat)..4);
                let text = (0..pieces).map(|_| AWKWARD[random.usize(..AWKWARD.len())]).join("");
                // JSON has no dates, so text that spells one reads as one.
                Value::text(if self.1 == Reach::Json { text.trim_start_matches("2024") } else { &text })
            }
            Type::Tuple(parts) => return format!("({})", parts.iter().map(|part| self.value(part)).join(", ")),
            Type::Record(fields) => {
                let fields = fields.iter().map(|(name, ty)| format!("`{name}`: {}", self.value(ty)));
                return format!("{{{}}}", fields.collect_vec().join(", "));
            }
            Type::Bag { element, ordered } => {
                let elements = (0..random.usize(..4)).map(|_| self.value(element)).join(", ");
                return if *ordered {
                    format!("(sortBy (\\x -> desc x) [{elements}])")
                } else {
                    format!("[{elements}]")
                };
            }
        };
        value.to_string()
    }
}

fn assert_round_trips(name: &str, reach: Reach, written_with: &str, read_with: &str) {
    for seed in 0..SEEDS {
        let mut generator = Generator(Rng::with_seed(seed), reach);
        let row = generator.record(if reach == Reach::Flat { 0 } else { 3 });
        let rows =
            (0..generator.0.usize(1..8)).map(|id| format!("{{..{}, id: {id}}}", generator.filled(&row))).join(", ");
        let declared = row.fields().iter().map(|(name, ty)| format!("`{name}`: {ty}")).join(", ");
        let declared = if reach == Reach::Flat { format!("({declared})") } else { String::new() };
        let text = format!(
            "let rows = [{rows}]; export rows to {name:?} with {{{written_with}}};
            source back{declared} from {name:?} with {{{read_with}}};
            sortBy (\\r -> r.id) rows; sortBy (\\r -> r.id) back;"
        );
        let folder = TempDir::new().unwrap();
        let script = Script { folder: folder.path().into(), ..Script::new("test", &text) };
        let outcomes = Session::new(Options::default()).unwrap().evaluate(&script);
        let outcomes = outcomes.unwrap_or_else(|errors| panic!("seed {seed}: {errors:?}\n{text}"));
        let [Answer::Bag(rows), Answer::Bag(back)] = [0, 1].map(|index| &outcomes[index].answer) else { panic!() };
        assert_eq!(rows.iter().collect_vec(), back.iter().collect_vec(), "seed {seed}: {text}");
        if reach == Reach::Everything {
            assert_eq!(rows.ty(), back.ty(), "seed {seed}: {text}");
        }
    }
}

#[test]
fn parquet() {
    assert_round_trips("t.parquet", Reach::Everything, "", "");
}

#[test]
fn arrow() {
    assert_round_trips("t.arrow", Reach::Everything, "", "");
}

#[test]
fn csv() {
    assert_round_trips("t.csv", Reach::Flat, r#"formulas: "keep""#, "");
}

#[test]
fn csv_in_other_dialects() {
    assert_round_trips("t.tsv.zst", Reach::Flat, r#"formulas: "keep", newline: "\n""#, "");
    let european = r#"formulas: "keep", decimal: ",", encoding: "utf-16be""#;
    assert_round_trips("t.csv.gz", Reach::Flat, european, r#"decimal: ",""#);
}

#[test]
fn json() {
    assert_round_trips("t.json", Reach::Json, "", "");
}

#[test]
fn json_lines() {
    assert_round_trips("t.jsonl.gz", Reach::Json, "", "");
}

#[test]
fn excel() {
    assert_round_trips("t.xlsx", Reach::Flat, "", "");
}
