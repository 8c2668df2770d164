//! `count`, `sum`, `avg`, `min` and `max` of each key, at a cost that does not grow with its rows. A sum is the engine's exact
//! total, and the values of a `min` or `max` are kept in order.

use itertools::Itertools;

use super::Result;
use super::circuit::Work;
use super::delta::{Delta, Diff, by_key};
use super::node::{Need, part_of};
use super::row::{self, MARK, NULL, Row};
use super::space::Space;
use crate::diagnostic::{self, Span};
use crate::engine::Running;
use crate::siql::{Aggregate, Aggregator, Expr, Op};
use crate::value::Type;

pub struct Totals {
    aggregator: Aggregator,
    aggregates: Vec<Aggregate>,
    /// The type of a payload, which has the value of each aggregate.
    values: Type,
    /// Without one it gives one value, even of no rows.
    key: Option<Type>,
}

struct Group<'g> {
    key: &'g [u8],
    rows: i64,
    /// One for each aggregate that adds up.
    totals: Vec<Option<Running>>,
}

impl Totals {
    /// Also gives the payload for a `value`. There are none for other aggregates, nor for values whose bytes may differ
    /// though they are equal.
    pub fn new(aggregator: &Aggregator, key: Option<&Type>, value: &Expr) -> Option<(Self, Expr)> {
        let leaves = aggregator.leaves(value.clone()).into_iter().map(|(aggregate, value)| match aggregate {
            Aggregate::CountValues => {
                (Aggregate::Sum, Expr::plain(Op::If, vec![value.is_null(), Expr::int(0), Expr::int(1)], Type::Int))
            }
            _ => (aggregate, value),
        });
        let (aggregates, values): (Vec<_>, Vec<_>) = leaves.unzip();
        let read = aggregates.iter().zip(values).map(|(aggregate, value)| match aggregate {
            Aggregate::Count => Some(Expr::null(Type::Null)),
            Aggregate::Sum | Aggregate::SumOrNull | Aggregate::Avg | Aggregate::Min | Aggregate::Max => {
                (*value.ty() == value.ty().unordered()).then_some(value)
            }
            _ => None,
        });
        let payload = Expr::tuple(read.collect::<Option<Vec<_>>>()?);
        let (aggregator, values) = (aggregator.clone(), payload.ty().clone());
        Some((Self { aggregator, aggregates, values, key: key.cloned() }, payload))
    }

    /// A value is needed if any of its result is.
    pub fn need(&self, own: &[bool], ty: &Type) -> Need {
        fn results(aggregator: &Aggregator, need: &[bool], ty: &Type) -> Vec<bool> {
            let Aggregator::Parts(parts) = aggregator else { return vec![need[0]] };
            let each = parts.iter().enumerate();
            each.flat_map(|(index, part)| results(part, part_of(need, ty, index), ty.part(index))).collect()
        }
        let (need, ty) = if self.key.is_some() { (part_of(own, ty, 1), ty.part(1)) } else { (own, ty) };
        let values = results(&self.aggregator, need, ty).into_iter().zip(self.values.parts());
        [true].into_iter().chain(values.flat_map(|(is_needed, ty)| vec![is_needed; ty.width()])).collect()
    }

    pub fn step(&self, delta: &Delta, spaces: [Space; 2], node: usize, span: Span, work: &mut Work) -> Result<Delta> {
        let ([groups, ordered], mut out) = (spaces, Delta::new());
        let is_new = work.is_first && self.key.is_none();
        for (key, diffs) in by_key(delta).chain((is_new && delta.is_empty()).then_some((&[][..], &[][..]))) {
            let mut group = self.load(key, groups.value(key)?);
            let old = if is_new { None } else { self.result(&group, ordered, span)? };
            diffs.iter().try_for_each(|diff| self.apply(&mut group, diff, ordered))?;
            groups.set(key, group.rows.signum(), Some(&group.saved()))?;
            let new = self.result(&group, ordered, span)?;
            if old == new {
                continue;
            }
            let cause = work.causes.of_all(diffs);
            for (result, times) in [(old, -1), (new, 1)] {
                match result {
                    Some(Ok(row)) => out.push(Diff::new(row, times, cause)),
                    Some(Err(error)) => {
                        let subject = (key, self.key.as_ref().unwrap_or(&Type::Null));
                        work.faults.add([node, 1], subject, error, times, cause)
                    }
                    None => {}
                }
            }
        }
        Ok(out)
    }

    fn load<'g>(&self, key: &'g [u8], saved: Option<Row>) -> Group<'g> {
        let mut rest = saved.as_deref().unwrap_or_default();
        let rows = row::whole(row::take(&mut rest, &Type::Int)).unwrap_or(0) as i64;
        let totals = self.aggregates.iter().zip(self.values.parts()).map(|(aggregate, ty)| {
            matches!(aggregate, Aggregate::Sum | Aggregate::SumOrNull | Aggregate::Avg).then(|| {
                let length = row::whole(row::take(&mut rest, &Type::Int));
                Running::new(ty, length.and_then(|length| rest.split_off(..length as usize)))
            })
        });
        Group { key, rows, totals: totals.collect() }
    }

    fn apply(&self, group: &mut Group, diff: &Diff, ordered: Space) -> Result<()> {
        group.rows += diff.times;
        for (place, value) in row::parts(diff.payload(), &self.values).enumerate().filter(|(_, it)| it[0] != NULL) {
            match &mut group.totals[place] {
                Some(total) => total.add(&row::number(value, self.values.part(place)), diff.times),
                None => ordered.add(&[&group.prefix(place), value].concat(), diff.times)?,
            }
        }
        Ok(())
    }

    /// The group's row if it has one, or why that cannot be had.
    fn result(&self, group: &Group, ordered: Space, span: Span) -> Result<Option<diagnostic::Result<Row>>> {
        if group.rows == 0 && self.key.is_some() {
            return Ok(None);
        }
        let mut results = vec![Row::new(); self.aggregates.len()];
        for (place, (aggregate, result)) in self.aggregates.iter().zip(&mut results).enumerate() {
            match (&group.totals[place], aggregate) {
                (Some(total), _) => match total.result(*aggregate, span) {
                    Ok(number) => row::put_number(&number, result),
                    Err(error) => return Ok(Some(Err(error))),
                },
                (_, Aggregate::Count) => row::put_whole(group.rows.into(), result),
                _ => {
                    let prefix = group.prefix(place);
                    let best =
                        if *aggregate == Aggregate::Min { ordered.first(&prefix) } else { ordered.last(&prefix) };
                    *result = best?.map_or(vec![NULL], |(mut key, _)| key.split_off(prefix.len()));
                }
            }
        }
        let value = assembled(&self.aggregator, &mut results.into_iter());
        Ok(Some(Ok(if self.key.is_some() { row::pair(group.key, &value) } else { value })))
    }
}

fn assembled(aggregator: &Aggregator, results: &mut std::vec::IntoIter<Row>) -> Row {
    match aggregator {
        Aggregator::One(_) => results.next().expect("each aggregate has a result"),
        Aggregator::Parts(parts) => {
            [MARK].into_iter().chain(parts.iter().flat_map(|part| assembled(part, results))).collect_vec()
        }
    }
}

impl Group<'_> {
    /// What the ordered values of one of its aggregates start with.
    fn prefix(&self, aggregate: usize) -> Row {
        let mut prefix = self.key.to_vec();
        row::put_whole(aggregate as i128, &mut prefix);
        prefix
    }

    fn saved(&self) -> Row {
        let (mut saved, mut own) = (Row::new(), Row::new());
        row::put_whole(self.rows.into(), &mut saved);
        for total in self.totals.iter().flatten() {
            total.save(&mut own);
            row::put_whole(own.len() as i128, &mut saved);
            saved.append(&mut own);
        }
        saved
    }
}
