//! The steps that the schema needs: a view's own step, a relation's records, and what `verify` compares.

use itertools::Itertools;

use super::query::Nested;
use super::{Lowering, Meaning};
use crate::diagnostic::{Result, Span};
use crate::siql::{Aggregate, Aggregator, Comparison, Expr, Form, Op, Pathway, StepId, widen};
use crate::value::{Name, Type, Value};

impl Lowering {
    /// Lowers a bag and names its step. A step has one name, so a second name gets a step of its own.
    pub fn view(&mut self, meaning: &Meaning, name: Name, span: Span) -> Result<(Meaning, StepId)> {
        let mut query = self.bag_in_order(meaning, span)?;
        let mut step = self.decompose(query, None)?;
        if self.pathway.name(step).is_some() {
            query = self.queries.add(Nested::Alias(query), self.queries[query].ty.clone(), span);
            step = self.decompose(query, None)?;
        }
        self.pathway.name_step(step, name);
        self.pathway.set_definition(step, span);
        Ok((Meaning::Bag(query), step))
    }

    /// The same, with a step that nothing else stands for.
    pub fn own_view(&mut self, meaning: &Meaning, name: Name, span: Span) -> Result<(Meaning, StepId)> {
        let bag = self.bag_in_order(meaning, span)?;
        let alias = self.queries.add(Nested::Alias(bag), self.queries[bag].ty.clone(), span);
        self.view(&Meaning::Bag(alias), name, span)
    }

    /// The step of a bag that has been lowered.
    pub fn lowered_step(&self, meaning: &Meaning) -> Option<StepId> {
        if let Meaning::Bag(bag) = meaning { self.lowered.get(bag).copied() } else { None }
    }

    /// The rows of `left` without those of `right`.
    pub fn difference(&mut self, left: StepId, right: StepId, span: Span) -> Result<StepId> {
        let ty = widen(&self.pathway[left].ty, &self.pathway[right].ty, span)?;
        let [left, right] = [left, right].map(|step| self.pathway.map(step, |row| row.cast(&ty, span), span));
        Ok(self.pathway.add(Form::Monus { left, right, keyed: false }, span))
    }

    /// A record for each key, with null where an attribute has no pair. Also gives a step with a pair
    /// `(construct, key)` for each key that repeats, which would make the records wrong.
    pub fn records(&mut self, keys: StepId, attributes: &[(Name, StepId)], span: Span) -> Result<(StepId, StepId)> {
        let key = attributes.iter().try_fold(self.pathway[keys].ty.clone(), |key, (_, pairs)| {
            widen(&key, self.pathway[*pairs].ty.part(0), span)
        })?;
        let pathway = &mut self.pathway;
        let bare = pathway.map(keys, |row| Expr::pair(row.cast(&key, span), Expr::tuple([])), span);
        let widened = |row: Expr| row.cast(&Type::pair(key.clone(), row.ty().part(1).clone()), span);
        let columns =
            attributes.iter().map(|(name, pairs)| (name.clone(), pathway.map(*pairs, widened, span))).collect_vec();
        let rows = gather(pathway, bare, &columns, span);
        let keyed = [(keys, bare)]
            .into_iter()
            .chain(attributes.iter().zip(&columns).map(|(given, widened)| (given.1, widened.1)));
        let repeated = keyed.map(|(construct, pairs)| {
            let counts = pathway.add(Form::Group(Aggregator::One(Aggregate::Count), pairs), span);
            let several = Expr::test(Op::Compare(Comparison::Greater), [pathway.row(counts).part(1), Expr::int(1)]);
            let (several, name) = (
                pathway.add(Form::Join(vec![counts], vec![several]), span),
                pathway.name(construct).cloned().unwrap_or_default(),
            );
            pathway.map(several, |row| Expr::pair(Expr::constant(Value::Text(name)), row.part(0)), span)
        });
        let repeated = repeated.collect();
        let record = |row: Expr| {
            if attributes.is_empty() { Expr::pack(&Type::Record([].into()), Vec::new()) } else { row.part(1) }
        };
        Ok((pathway.map(rows, record, span), pathway.union(repeated, span)))
    }

    /// The meaning and type of a value that is already known.
    pub fn of_value(&mut self, value: &Value, span: Span) -> Result<(Meaning, Type)> {
        let expr = constant(value, span)?;
        let meaning = Meaning::Data(expr.clone());
        Ok((if meaning.is_bag() { Meaning::Bag(self.bag(&meaning, span)?) } else { meaning }, expr.ty().clone()))
    }

    /// The meaning and type of a record of bags.
    pub fn of_bags(&mut self, bags: &[(Name, StepId)]) -> (Meaning, Type) {
        let ty = Type::Record(
            bags.iter().map(|(name, step)| (name.clone(), Type::bag(self.pathway[*step].ty.clone(), false))).collect(),
        );
        (Meaning::Compound(ty.clone(), bags.iter().map(|(_, step)| self.of_step(*step)).collect()), ty)
    }
}

/// Each key of `bare` with a record of its values in the `columns`. Every join copies the fields so far,
/// so many columns are gathered by halves.
fn gather(pathway: &mut Pathway, bare: StepId, columns: &[(Name, StepId)], span: Span) -> StepId {
    const ONE_BY_ONE: usize = 32;
    let Some(((_, last), _)) = columns.split_last() else { return bare };
    let by_halves = columns.len() > ONE_BY_ONE;
    let (earlier, later) = columns.split_at(if by_halves { columns.len() / 2 } else { columns.len() - 1 });
    let left = gather(pathway, bare, earlier, span);
    let right = if by_halves { gather(pathway, bare, later, span) } else { *last };
    let joined = pathway.add(Form::Outer { left, right, key: pathway.row(left).part(0) }, span);
    let shape = Type::Record(columns.iter().map(|(name, _)| (name.clone(), Type::Null)).collect());
    let record = |row: Expr| {
        let (old, new) = (row.part(0).part(1), row.part(1).part(1));
        let old = (0..earlier.len()).map(|index| old.part(index));
        let new = (0..later.len()).map(|index| new.unbundle(index, later.len()));
        Expr::pair(row.part(0).part(0), Expr::pack(&shape, old.chain(new).collect()))
    };
    pathway.map(joined, record, span)
}

fn constant(value: &Value, span: Span) -> Result<Expr> {
    let all = |values: &mut dyn Iterator<Item = &Value>| {
        values.map(|value| constant(value, span)).collect::<Result<Vec<_>>>()
    };
    Ok(match value {
        Value::Tuple(parts) => Expr::tuple(all(&mut parts.iter())?),
        Value::Bag(elements) => Op::Bag.call(all(&mut elements.iter())?, span)?,
        Value::Record(fields) => {
            let shape = Type::Record(fields.iter().map(|(name, _)| (name.clone(), Type::Null)).collect());
            Expr::pack(&shape, all(&mut fields.iter().map(|(_, value)| value))?)
        }
        single => Expr::constant(single.clone()),
    })
}
