//! Bags of traced rows, and the steps that need no expression.

use std::collections::BTreeMap;

use super::aggregate::aggregate_all;
use super::lineage::Lineage;
use super::operator::equal;
use super::tree::Aggregates;
use super::value::{Type, Value};

#[derive(Clone)]
pub struct Row {
    pub value: Value,
    pub lineage: Lineage,
}

impl Row {
    /// A value that no row is behind.
    pub fn plain(value: Value) -> Self {
        Self { value, lineage: Lineage::none() }
    }

    /// Another value with the same rows behind it.
    pub fn giving(&self, value: Value) -> Self {
        Self { value, lineage: self.lineage.clone() }
    }

    pub fn widened(&self, ty: &Type) -> Self {
        self.giving(match (&self.value, ty) {
            (Value::Int(int), Type::Decimal) => Value::Decimal(int * 100),
            (Value::Int(int), Type::Float) => Value::float(*int as f64),
            (other, _) => other.clone(),
        })
    }

    pub fn part(&self, index: usize) -> Self {
        self.giving(self.value.part(index).clone())
    }
}

pub fn lineage_of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Lineage {
    rows.into_iter().map(|row| row.lineage.clone()).collect()
}

#[derive(Clone)]
pub struct Bag {
    /// In the order in which they print.
    pub rows: Vec<Row>,
    /// Whether a sort gave that order, so that `map` keeps it.
    pub sorted: bool,
}

impl Bag {
    /// Tracing goes by value, so each copy of a value gets the lineage of them all.
    pub fn in_order(mut rows: Vec<Row>) -> Self {
        let mut copies: Vec<_> = rows.iter_mut().collect();
        copies.sort_by(|left, right| left.value.cmp(&right.value));
        for copies in copies.chunk_by_mut(|left, right| left.value == right.value) {
            let lineage = lineage_of(copies.iter().map(|row| &**row));
            copies.iter_mut().for_each(|row| row.lineage = lineage.clone());
        }
        Self { rows, sorted: true }
    }

    pub fn base(construct: &str, values: impl IntoIterator<Item = Value>) -> Self {
        let construct = std::rc::Rc::<str>::from(construct);
        let row = |(value, position)| Row { value, lineage: Lineage::base(construct.clone(), position) };
        values.into_iter().zip(1..).map(row).collect()
    }

    /// The same rows as a view, which a trace can stop at.
    pub fn named(&self, construct: &str) -> Self {
        let construct = std::rc::Rc::<str>::from(construct);
        let row = |(row, position): (&Row, _)| Row {
            value: row.value.clone(),
            lineage: row.lineage.clone().through(construct.clone(), position),
        };
        Self { sorted: self.sorted, ..Self::in_order(self.rows.iter().zip(1..).map(row).collect()) }
    }

    pub fn values(&self) -> Vec<Value> {
        self.rows.iter().map(|row| row.value.clone()).collect()
    }

    pub fn lineage(&self) -> Lineage {
        lineage_of(&self.rows)
    }

    pub fn unsorted(&self) -> Self {
        self.rows.iter().cloned().collect()
    }

    pub fn union(&self, other: &Self) -> Self {
        self.rows.iter().chain(&other.rows).cloned().collect()
    }

    pub fn monus(&self, other: &Self) -> Self {
        let (all, mut removed) = (other.lineage().affect_only(), BTreeMap::new());
        for row in &other.rows {
            removed.entry(&row.value).or_insert((0, &row.lineage)).0 += 1;
        }
        let survivor = |row: &Row| {
            let same = match removed.get_mut(&row.value) {
                None => Lineage::none(),
                Some((0, same)) => same.clone(),
                Some((copies, _)) => {
                    *copies -= 1;
                    return None;
                }
            };
            Some(Row { value: row.value.clone(), lineage: row.lineage.and(same).and(all.clone()) })
        };
        self.rows.iter().filter_map(survivor).collect()
    }

    pub fn distinct(&self) -> Self {
        let mut bag = self.unsorted();
        bag.rows.dedup_by(|left, right| left.value == right.value);
        bag
    }

    pub fn take(&self, count: usize) -> Self {
        Self { rows: self.rows.iter().take(count).cloned().collect(), sorted: self.sorted }
    }

    pub fn optional(&self) -> Self {
        if self.rows.is_empty() { Self::from_iter([Row::plain(Value::Null)]) } else { self.unsorted() }
    }

    pub fn group(&self) -> Self {
        self.per_group(|group| group.iter().cloned().collect::<Self>().nested())
    }

    pub fn gc(&self, aggregates: &Aggregates) -> Self {
        self.per_group(|group| aggregate_all(aggregates, group))
    }

    /// Pairs each first part with a summary of the second parts that go with it.
    fn per_group(&self, summarize: impl Fn(&[Row]) -> Row) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for row in &self.rows {
            groups.entry(row.value.part(0)).or_default().push(row.part(1));
        }
        let summaries = groups.iter().map(|(&key, group)| (key.clone(), summarize(group)));
        summaries.map(|(key, Row { value, lineage })| Row { value: Value::pair(key, value), lineage }).collect()
    }

    /// The whole bag as one value.
    pub fn nested(&self) -> Row {
        Row { value: Value::Bag(self.unsorted().values()), lineage: self.lineage() }
    }

    /// The elements of a row's bag. They have only that row behind them.
    pub fn elements(holder: &Row) -> Vec<Row> {
        let Value::Bag(elements) = &holder.value else { return Vec::new() };
        elements.iter().map(|element| holder.giving(element.clone())).collect()
    }

    pub fn member(&self, probe: &Value) -> Row {
        let found: Vec<_> = self.rows.iter().filter(|row| equal(&row.value, probe) == Some(true)).collect();
        match found.is_empty() {
            false => Row { value: Value::Bool(true), lineage: lineage_of(found) },
            true => Row { value: Value::Bool(false), lineage: self.lineage().affect_only() },
        }
    }
}

impl FromIterator<Row> for Bag {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let mut rows = Vec::from_iter(rows);
        rows.sort_by(|left, right| left.value.cmp(&right.value));
        Self { sorted: false, ..Self::in_order(rows) }
    }
}
