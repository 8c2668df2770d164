//! The groups. Each aggregate stands as a variable until all are known; then one grouping binds them.

use itertools::Itertools;
use sqlparser::ast::{self};

use super::Translator;
use super::aggregate::Modifiers;
use crate::diagnostic::{Result, Span};
use crate::lower::{Clause, Nested, QueryId};
use crate::siql::{Aggregate, Aggregator, Expr, Op, widen};
use crate::value::Type;

/// The keys of one grouping set, by their places.
pub type Set = Vec<usize>;

pub struct Grouping<'a> {
    pub rows: Vec<Clause>,
    pub keys: Vec<Key<'a>>,
    pub sets: Vec<Set>,
    /// The variable for the place of a group's set.
    pub set: Expr,
    pub measures: Vec<Measure>,
    /// Whether all rows are one group, and each aggregate is a subquery over them.
    pub is_whole: bool,
}

pub struct Key<'a> {
    pub written: Option<&'a ast::Expr>,
    pub value: Expr,
    pub variable: Expr,
}

#[derive(Clone)]
pub struct Measure {
    aggregate: Aggregate,
    value: Expr,
    /// The arguments, if each counts once.
    distinct: Option<Expr>,
    result: Expr,
}

/// The aggregate for rows among which those that do not count have a null.
fn skipping_nulls(aggregate: Aggregate) -> Aggregate {
    if aggregate == Aggregate::Count { Aggregate::CountValues } else { aggregate }
}

impl<'a> Translator<'a> {
    pub(super) fn grouping(&self, level: usize) -> &Grouping<'a> {
        self.levels[level].grouping.as_ref().expect("a level with aggregates is grouped")
    }

    /// The result of one of the core's aggregates.
    pub(super) fn measure(
        &mut self,
        aggregate: Aggregate,
        value: Expr,
        modifiers: &Modifiers,
        span: Span,
    ) -> Result<Expr> {
        let value = match &modifiers.filter {
            Some(filter) => self.op(Op::If, [filter.clone(), value, Expr::null(Type::Null)], span)?,
            None => value,
        };
        let aggregate = if modifiers.filter.is_some() { skipping_nulls(aggregate) } else { aggregate };
        let value = value.cast(&widen(&aggregate.least_operand(), value.ty(), span)?, span);
        let (level, distinct) = (modifiers.level, modifiers.distinct.clone());
        if let Some(over) = &modifiers.over {
            if distinct.is_none() {
                return self.framed(aggregate, value, over, span);
            }
            let values = self.values_of(value, distinct, modifiers, span)?;
            return self.lowering.aggregate(aggregate, values, span);
        }
        let is_same = |known: &&Measure| {
            known.aggregate == aggregate
                && self.alike(&known.value, &value)
                && self.alike(&Expr::tuple(known.distinct.clone()), &Expr::tuple(distinct.clone()))
        };
        let result = match self.grouping(level).measures.iter().find(is_same) {
            Some(known) => known.result.clone(),
            None => {
                let result = if self.grouping(level).is_whole {
                    let values = self.values_of(value.clone(), distinct.clone(), modifiers, span)?;
                    self.lowering.aggregate(aggregate, values, span)?
                } else {
                    self.lowering.queries.variable(aggregate.result(value.ty()))
                };
                let measure = Measure { aggregate, value, distinct, result: result.clone() };
                self.levels[level].grouping.iter_mut().for_each(|grouping| grouping.measures.push(measure.clone()));
                result
            }
        };
        Ok(self.staged(level, result))
    }

    /// The bag of a value in each row of the group or frame, once for each `distinct` value.
    pub(super) fn values_of(
        &mut self,
        value: Expr,
        distinct: Option<Expr>,
        modifiers: &Modifiers,
        span: Span,
    ) -> Result<QueryId> {
        if let Some(distinct) = distinct {
            let pairs = self.values_of(Expr::pair(distinct, value), None, modifiers, span)?;
            let pairs = self.over(pairs, Nested::Distinct, span);
            return self.lowering.map(pairs, span, |_, pair| Ok(pair.part(1)));
        }
        if let Some(over) = &modifiers.over {
            let bag = self.framed(Aggregate::Collect { ordered: false }, value, over, span)?;
            return self.lowering.bag(&crate::lower::Meaning::Data(bag), span);
        }
        let Grouping { rows, keys, sets, set, .. } = self.grouping(modifiers.level);
        let (rows, sets, set) = (rows.clone(), sets.clone(), set.clone());
        let (mut keys, variables): (Vec<_>, Vec<_>) =
            keys.iter().map(|key| (key.value.clone(), key.variable.clone())).unzip();
        if keys.is_empty() {
            return Ok(self.lowering.comprehension(rows, value, span));
        }
        let mut value = value;
        let (row, rows) = self.seal(rows, keys.iter_mut().chain([&mut value]).collect(), span);
        let mut bags = Vec::new();
        for (place, own) in sets.iter().enumerate() {
            let is_its_set = (sets.len() > 1).then(|| (Expr::int(place as i64), set.clone()));
            let equal =
                is_its_set.into_iter().chain(own.iter().map(|key| (keys[*key].clone(), variables[*key].clone())));
            let equal = equal
                .map(|(own, key)| Clause::Condition(Expr::test(Op::Same, [own, self.staged(modifiers.level, key)])));
            let clauses = [Clause::Generator(row.clone(), rows)].into_iter().chain(equal).collect();
            bags.push(self.lowering.comprehension(clauses, value.clone(), span));
        }
        if let [only] = bags[..] { Ok(only) } else { self.lowering.union(&bags, span) }
    }

    /// The clauses that bind the keys and the aggregates, if the level is grouped.
    pub(super) fn finish_grouping(&mut self, span: Span) -> Result<Option<Vec<Clause>>> {
        let Some(Grouping { mut rows, keys, sets, set, mut measures, is_whole }) = self.level().grouping.take() else {
            return Ok(None);
        };
        if is_whole {
            return Ok(Some(Vec::new()));
        }
        // With no other aggregate, or with subtotals of 0, it is a count that keeps the whole group in the origin.
        if measures.is_empty() || self.count_partners(&mut rows, &keys, &mut measures, span)? {
            let result = self.lowering.queries.variable(Type::Int);
            measures.push(Measure { aggregate: Aggregate::Count, value: Expr::bool(true), distinct: None, result });
        }
        let (mut keys, variables): (Vec<_>, Vec<_>) = keys.into_iter().map(|key| (key.value, key.variable)).unzip();
        if sets.len() > 1 || measures.iter().any(|measure| measure.distinct.is_some()) {
            let read =
                measures.iter_mut().flat_map(|measure| [&mut measure.value].into_iter().chain(&mut measure.distinct));
            let (row, bag) = self.seal(rows, keys.iter_mut().chain(read).collect(), span);
            rows = vec![Clause::Generator(row, bag)];
        }
        let results = Expr::bundle(measures.iter().map(|measure| measure.result.clone()).collect());
        if sets.len() == 1 && !keys.is_empty() {
            let groups = self.groups(&rows, Expr::bundle(keys), &measures, span)?;
            return Ok(Some(vec![Clause::Generator(Expr::pair(Expr::bundle(variables), results), groups)]));
        }
        let mut all = Vec::new();
        for (place, own) in sets.iter().enumerate() {
            let mut groups =
                self.groups(&rows, Expr::bundle(own.iter().map(|key| keys[*key].clone()).collect()), &measures, span)?;
            // Without keys there is one group even of no rows.
            groups = if own.is_empty() { self.over(groups, Nested::Optional, span) } else { groups };
            let group = self.lowering.element(groups);
            let key = |(place, key): (usize, &Expr)| {
                own.binary_search(&place)
                    .map_or(Expr::null(key.ty().clone()), |it| group.part(0).unbundle(it, own.len()))
            };
            let result = |(place, measure): (usize, &Measure)| {
                let (result, nothing) =
                    (group.part(1).unbundle(place, measures.len()), measure.aggregate.of_nothing(measure.value.ty()));
                let is_null = nothing == Expr::null(nothing.ty().clone());
                if own.is_empty() && !is_null {
                    Expr::plain(Op::Coalesce, vec![result, nothing.clone()], nothing.ty().clone())
                } else {
                    result
                }
            };
            let (keys, results) =
                (keys.iter().enumerate().map(key).collect(), measures.iter().enumerate().map(result).collect());
            let head = Expr::tuple([Expr::int(place as i64), Expr::bundle(keys), Expr::bundle(results)]);
            all.push(self.lowering.comprehension(vec![Clause::Generator(group, groups)], head, span));
        }
        let all = if let [only] = all[..] { only } else { self.lowering.union(&all, span)? };
        Ok(Some(vec![Clause::Generator(Expr::tuple([set, Expr::bundle(variables), results]), all)]))
    }

    /// Where a left join only serves to count the partners, adds up each row's count instead, and says so. The
    /// joined rows are then never made.
    fn count_partners(
        &mut self,
        rows: &mut Vec<Clause>,
        keys: &[Key],
        measures: &mut [Measure],
        span: Span,
    ) -> Result<bool> {
        let queries = &self.lowering.queries;
        if let [count @ Measure { aggregate: Aggregate::CountValues, distinct: None, .. }] = measures
            && let Some(Clause::Generator(partner, optional)) = rows.last()
            && let Nested::Optional(partners) = queries[*optional].form
            && count.value.is_within(partner)
            && !keys.iter().flat_map(|key| queries.free(&key.value)).any(|path| partner.binds(&path))
        {
            let values = self.lowering.map(partners, span, |_, row| Ok(count.value.replacing(partner, &row)))?;
            (count.aggregate, count.value) =
                (Aggregate::Sum, self.lowering.aggregate(Aggregate::CountValues, values, span)?);
            rows.pop();
            return Ok(true);
        }
        Ok(false)
    }

    /// Pairs of a key and its results. Measures that see different rows each have a bag, in which the others' values are null.
    fn groups(&mut self, rows: &[Clause], key: Expr, measures: &[Measure], span: Span) -> Result<QueryId> {
        let kinds = measures.iter().map(|measure| &measure.distinct).unique().collect_vec();
        let mut bags = Vec::new();
        for kind in &kinds {
            let value =
                |it: &Measure| if it.distinct == **kind { it.value.clone() } else { Expr::null(it.value.ty().clone()) };
            let pair = Expr::pair(key.clone(), Expr::bundle(measures.iter().map(value).collect()));
            bags.push(match kind {
                None => self.lowering.comprehension(rows.to_vec(), pair, span),
                Some(distinct) => {
                    let rows = self.lowering.comprehension(rows.to_vec(), Expr::pair(distinct.clone(), pair), span);
                    let rows = self.over(rows, Nested::Distinct, span);
                    self.lowering.map(rows, span, |_, row| Ok(row.part(1)))?
                }
            });
        }
        let pairs = if let [only] = bags[..] { only } else { self.lowering.union(&bags, span)? };
        let each = measures
            .iter()
            .map(|it| Aggregator::One(if kinds.len() > 1 { skipping_nulls(it.aggregate) } else { it.aggregate }));
        let aggregator = each.exactly_one().unwrap_or_else(|several| Aggregator::Parts(several.collect()));
        let ty = Type::pair(key.ty().clone(), aggregator.result(self.row_type(pairs).part(1)));
        Ok(self.lowering.queries.add(Nested::Group(aggregator, pairs), ty, span))
    }
}
