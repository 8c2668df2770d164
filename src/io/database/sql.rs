//! The SQL that both databases speak. Names are quoted and values are bound, always.

use itertools::Itertools;

use crate::io::{Filter, ReadError, Test};
use crate::siql::Comparison;
use crate::value::Value;

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A table as the catalogue lists it.
#[derive(Clone)]
pub struct TableName {
    pub schema: String,
    pub name: String,
    /// Whether its name finds it without the schema.
    pub is_visible: bool,
    /// The database's own tables are found by name, and never offered.
    pub is_internal: bool,
    pub is_view: bool,
}

impl TableName {
    pub fn quoted(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.name))
    }

    pub fn shown(&self) -> String {
        if self.is_visible { self.name.clone() } else { format!("{}.{}", self.schema, self.name) }
    }

    /// With or without its schema, and with or without quotes.
    fn spellings(&self) -> impl Iterator<Item = String> {
        let (schemas, names) = ([self.schema.clone(), quoted(&self.schema)], [self.name.clone(), quoted(&self.name)]);
        let qualified = schemas.into_iter().cartesian_product(names.clone());
        names.into_iter().filter(|_| self.is_visible).chain(qualified.map(|(schema, name)| format!("{schema}.{name}")))
    }
}

/// Where the table with this name is among the `tables`, or without a name the only one.
/// Letter case counts only where it tells two tables apart.
pub fn table_named(tables: &[&TableName], wanted: Option<&str>) -> Option<usize> {
    let matching = |test: &dyn Fn(&TableName) -> bool| tables.iter().positions(|table| test(table)).exactly_one().ok();
    match wanted {
        None => matching(&|table| !table.is_internal && !table.is_view),
        Some(wanted) => matching(&|table| table.is_visible && table.name == wanted)
            .or_else(|| matching(&|table| table.spellings().any(|spelling| spelling == wanted)))
            .or_else(|| matching(&|table| table.spellings().any(|spelling| spelling.eq_ignore_ascii_case(wanted)))),
    }
}

/// The same, for a table that has to be there.
pub fn find_table(tables: &[&TableName], wanted: Option<&str>, database: &str) -> Result<usize, ReadError> {
    table_named(tables, wanted).ok_or_else(|| {
        let offered =
            tables.iter().filter(|table| !table.is_internal).sorted_by_key(|table| table.shown()).collect_vec();
        let (schema, name) = wanted.and_then(|wanted| wanted.split_once('.')).unzip();
        let spelled = |table: &&&TableName| match schema {
            Some(_) => format!("{}.{}", table.schema, table.name),
            None => table.shown(),
        };
        let known = offered.iter().map(spelled).collect_vec();
        let elsewhere = offered.iter().position(|table| Some(&*table.name) == name.or(wanted));
        let error = ReadError::at(
            database,
            match wanted {
                _ if known.is_empty() => return ReadError::at(database, "the database has no tables"),
                Some(wanted) => format!("there is no table `{wanted}`"),
                None => format!("name a table, as in `with {{table: {}}}`", Value::text(&known[0])),
            },
        );
        let meant = elsewhere.map_or(wanted.unwrap_or_default(), |index| &known[index]);
        error.suggest(meant, "tables", &known.iter().map(String::as_str).collect_vec())
    })
}

/// The values that a statement binds.
pub struct Parameters<P>(pub Vec<P>);

impl<P> Parameters<P> {
    /// Gives the number by which the statement refers to the value.
    pub fn bind(&mut self, value: P) -> usize {
        self.0.push(value);
        self.0.len()
    }
}

/// How one database spells the leaves of a filter. `None` lets every row pass.
pub trait Dialect {
    type Parameter;

    fn test(&self, column: usize, test: &Test, parameters: &mut Parameters<Self::Parameter>) -> Option<String>;

    fn positions(&self, positions: &[i64], parameters: &mut Parameters<Self::Parameter>) -> Option<String>;

    /// A `WHERE` clause, perhaps empty, that passes at least the rows that the filter does.
    fn where_clause(&self, filter: &Filter) -> (String, Vec<Self::Parameter>) {
        let mut parameters = Parameters(Vec::new());
        let condition = self.condition(filter, &mut parameters);
        (condition.map(|condition| format!(" WHERE {condition}")).unwrap_or_default(), parameters.0)
    }

    fn condition(&self, filter: &Filter, parameters: &mut Parameters<Self::Parameter>) -> Option<String> {
        let bound = parameters.0.len();
        let joined =
            |parts: Vec<String>, by| if let [one] = &parts[..] { one.clone() } else { format!("({})", parts.join(by)) };
        let condition = match filter {
            Filter::Any(parts) if parts.is_empty() => Some("1 = 0".into()),
            Filter::Column(_, Test::Among(values)) if values.is_empty() => Some("1 = 0".into()),
            Filter::Positions(positions) if positions.is_empty() => Some("1 = 0".into()),
            Filter::Column(column, test) => self.test(*column, test, parameters),
            Filter::Positions(positions) => self.positions(positions, parameters),
            Filter::All(parts) => {
                let known = parts.iter().filter_map(|part| self.condition(part, parameters)).collect_vec();
                (!known.is_empty()).then(|| joined(known, " AND "))
            }
            Filter::Any(parts) => {
                let all: Option<_> = parts.iter().map(|part| self.condition(part, parameters)).collect();
                all.map(|parts| joined(parts, " OR "))
            }
        };
        if condition.is_none() {
            parameters.0.truncate(bound);
        }
        condition
    }
}

/// A test on a column whose stored form is only near the value that is read. `bounds` gives two stored forms, between
/// which are all that are read as this value; `bind` gives the text that stands for one.
pub fn approximately<B: PartialOrd>(
    column: &str,
    test: &Test,
    bounds: impl Fn(&Value) -> Option<(B, B)>,
    mut bind: impl FnMut(B) -> String,
) -> Option<String> {
    /// More values than this share one range.
    const MOST_RANGES: usize = 50;
    match test {
        Test::Compare(Comparison::Less | Comparison::LessEqual, value) => {
            Some(format!("{column} <= {}", bind(bounds(value)?.1)))
        }
        Test::Compare(Comparison::Greater | Comparison::GreaterEqual, value) => {
            Some(format!("{column} >= {}", bind(bounds(value)?.0)))
        }
        Test::Among(values) => {
            let mut ranges: Vec<_> = values.iter().map(bounds).collect::<Option<_>>()?;
            if ranges.len() > MOST_RANGES {
                let hull =
                    |a: (B, B), b: (B, B)| (if b.0 < a.0 { b.0 } else { a.0 }, if b.1 > a.1 { b.1 } else { a.1 });
                ranges = ranges.into_iter().reduce(hull).into_iter().collect();
            }
            let between = |(low, high)| format!("{column} BETWEEN {} AND {}", bind(low), bind(high));
            Some(format!("({})", ranges.into_iter().map(between).join(" OR ")))
        }
        _ => None,
    }
}
