//! Builds the nested query for each operation on bags, widening elements where two bags meet.

use itertools::Itertools;

use super::Lowering;
use super::builtin::Primitive;
use super::meaning::{Meaning, misuse};
use super::query::{Clause, Nested, QueryId, Subquery};
use crate::diagnostic::{Result, Span};
use crate::siql::{Aggregate, Aggregator, Expr, Matching, Op, SortKey, common_type, widen};
use crate::value::Type;

impl Lowering {
    /// A new variable for an element of the bag.
    pub fn element(&mut self, bag: QueryId) -> Expr {
        let variable = self.queries.variable(self.queries[bag].ty.clone());
        self.drawn_from.insert(variable.clone(), bag);
        variable
    }

    pub fn literal(&mut self, elements: Vec<Expr>, span: Span) -> Result<QueryId> {
        let ty = common_type(&Type::Null, &elements, span)?;
        Ok(self.queries.add(
            Nested::Literal(elements.iter().map(|element| element.cast(&ty, span)).collect()),
            ty,
            span,
        ))
    }

    pub fn comprehension(&mut self, clauses: Vec<Clause>, head: Expr, span: Span) -> QueryId {
        let ty = head.ty().clone();
        let clauses = clauses.into_iter().map(|clause| match clause {
            Clause::Generator(variable, bag) => {
                let (binder, bag) = self.binder(variable, bag);
                Clause::Generator(binder, bag)
            }
            condition => condition,
        });
        self.queries.add(Nested::Comprehension(clauses.collect(), head), ty, span)
    }

    pub fn map(
        &mut self,
        bag: QueryId,
        span: Span,
        function: impl FnOnce(&mut Self, Expr) -> Result<Expr>,
    ) -> Result<QueryId> {
        let element = self.element(bag);
        let body = function(self, element.clone())?;
        let ty = body.ty().clone();
        if body == element {
            return Ok(bag);
        }
        let (binder, bag) = self.binder(element, bag);
        Ok(self.queries.add(Nested::Map(bag, binder, body), ty, span))
    }

    /// The bag with elements of the narrowest type that holds both theirs and `least`.
    fn widened(&mut self, bag: QueryId, least: &Type, span: Span) -> Result<QueryId> {
        let ty = widen(least, &self.queries[bag].ty, span)?;
        self.map(bag, span, |_, element| Ok(element.cast(&ty, span)))
    }

    fn pairs(&mut self, bag: QueryId, span: Span) -> Result<QueryId> {
        self.widened(bag, &Type::pair(Type::Null, Type::Null), span)
    }

    /// The bags with elements of one type, and that type.
    fn alike(&mut self, bags: &[QueryId], span: Span) -> Result<(Vec<QueryId>, Type)> {
        let ty = bags.iter().try_fold(Type::Null, |ty, bag| widen(&ty, &self.queries[*bag].ty, span))?;
        Ok((bags.iter().map(|bag| self.widened(*bag, &ty, span)).try_collect()?, ty))
    }

    pub fn union(&mut self, bags: &[QueryId], span: Span) -> Result<QueryId> {
        let (bags, ty) = self.alike(bags, span)?;
        Ok(self.queries.add(Nested::Union(bags), ty, span))
    }

    pub fn monus(&mut self, bags: &[QueryId], span: Span) -> Result<QueryId> {
        let (bags, ty) = self.alike(bags, span)?;
        Ok(self.queries.add(Nested::Monus(bags[0], bags[1]), ty, span))
    }

    pub fn member(&mut self, bag: &Meaning, probe: &Meaning, matching: Matching, span: Span) -> Result<Expr> {
        let (bag, probe) = (self.bag(bag, span)?, self.data(probe, span)?);
        let bag = self.widened(bag, probe.ty(), span)?;
        let probe = probe.cast(&self.queries[bag].ty, span);
        Ok(self.queries.defer(Subquery::Member(bag, probe, matching), span))
    }

    pub fn aggregate(&mut self, aggregate: Aggregate, bag: QueryId, span: Span) -> Result<Expr> {
        let bag = self.widened(bag, &aggregate.least_operand(), span)?;
        Ok(self.queries.defer(Subquery::Aggregate(aggregate, bag), span))
    }

    /// `written` is the aggregator as the user wrote it, which gives a record's fields their order.
    pub(super) fn group(
        &mut self,
        aggregator: Aggregator,
        written: &Meaning,
        bag: QueryId,
        span: Span,
    ) -> Result<QueryId> {
        fn least(aggregator: &Aggregator, written: &Meaning) -> Type {
            match (aggregator, written) {
                (Aggregator::Parts(parts), Meaning::Compound(shape, written)) => {
                    shape.with_parts(parts.iter().zip(written.iter()).map(|(part, written)| least(part, written)))
                }
                (Aggregator::One(aggregate), _) => aggregate.least_operand(),
                _ => Type::Null,
            }
        }
        let bag = self.widened(bag, &Type::pair(Type::Null, least(&aggregator, written)), span)?;
        let pair = &self.queries[bag].ty;
        let ty = Type::pair(pair.part(0).clone(), aggregator.result(pair.part(1)));
        Ok(self.queries.add(Nested::Group(aggregator, bag), ty, span))
    }

    /// A function that is not a builtin aggregate is applied to each bag of `group`.
    pub(super) fn gc(&mut self, function: &Meaning, bag: QueryId, span: Span) -> Result<QueryId> {
        if let Some(aggregator) = aggregator(function) {
            return self.group(aggregator, function, bag, span);
        }
        // No group is built as a value. The count makes each group the pool of its key, whatever the function reads of it.
        let bag = self.pairs(bag, span)?;
        let groups = self.group(Aggregator::One(Aggregate::Count), function, bag, span)?;
        let bag = self.queries.add(Nested::Covered(bag), self.queries[bag].ty.clone(), span);
        self.map(groups, span, |this, group| {
            let pair = this.element(bag);
            let is_in_group = Clause::Condition(Expr::test(Op::Same, [pair.part(0), group.part(0)]));
            let values =
                this.comprehension(vec![Clause::Generator(pair.clone(), bag), is_in_group], pair.part(1), span);
            Ok(Expr::pair(group.part(0), this.summarise(function, values, span)?))
        })
    }

    fn summarise(&mut self, function: &Meaning, values: QueryId, span: Span) -> Result<Expr> {
        let Meaning::Compound(shape, functions) = function else {
            let result = self.apply(function, Meaning::Bag(values), span)?;
            return self.data(&result, span);
        };
        let parts = functions.iter().enumerate().map(|(index, function)| {
            let part = self.map(values, span, |_, value| Ok(value.part(shape.counterpart(index, value.ty()))))?;
            self.summarise(function, part, span)
        });
        Ok(Expr::pack(shape, parts.try_collect()?))
    }

    pub(super) fn uncorrelated(&self, bag: QueryId, what: &str, span: Span) -> Result<QueryId> {
        match self.queries[bag].free.is_empty() {
            true => Ok(bag),
            false => Err(misuse(
                &format!("{what} may not depend on a row"),
                span,
                "use only constants, sources and views in it",
            )),
        }
    }

    pub fn take(&mut self, count: &Meaning, bag: QueryId, keyed: bool, span: Span) -> Result<QueryId> {
        let count = self.data(count, span)?;
        if !matches!(count.ty(), Type::Int | Type::Null) {
            return Err(misuse(&format!("`take` needs an int, not a {}", count.ty()), span, "convert it with `toInt`"));
        }
        let count = self.literal(vec![count.cast(&Type::Int, span)], span)?;
        let count = self.uncorrelated(count, "the count of `take`", span)?;
        let input = if keyed { self.pairs(bag, span)? } else { bag };
        Ok(self.queries.add(Nested::Take { input, count, keyed }, self.queries[input].ty.clone(), span))
    }

    pub(super) fn sort_by(&mut self, function: &Meaning, bag: QueryId, span: Span) -> Result<QueryId> {
        let (element, mut keys) = (self.element(bag), Vec::new());
        let key = self.apply(function, Meaning::Data(element.clone()), span)?;
        self.sort_keys(&key, false, &mut keys, span)?;
        let of_row = keys.iter().map(|key| Some(SortKey { value: self.function_of(&element, &key.value)?, ..*key }));
        if let Some(keys) = of_row.collect() {
            return Ok(self.queries.add(Nested::Sort(bag, keys), element.ty().clone(), span));
        }
        // The key reads more than the row, so it is computed beside the row first.
        let beside = Expr::pair(Expr::bundle(keys.iter().map(|key| key.value.clone()).collect()), element.clone());
        let (ty, count) = (beside.ty().clone(), keys.len());
        let keys = keys
            .iter()
            .enumerate()
            .map(|(index, key)| SortKey { value: Expr::row(ty.clone()).part(0).unbundle(index, count), ..*key });
        let (binder, bag) = self.binder(element, bag);
        let keyed = self.queries.add(Nested::Map(bag, binder, beside), ty.clone(), span);
        let sorted = self.queries.add(Nested::Sort(keyed, keys.collect()), ty, span);
        self.map(sorted, span, |_, pair| Ok(pair.part(1)))
    }

    pub(super) fn sort_keys(
        &mut self,
        key: &Meaning,
        descending: bool,
        keys: &mut Vec<SortKey>,
        span: Span,
    ) -> Result<()> {
        match key {
            Meaning::Descending(inner) => self.sort_keys(inner, !descending, keys, span)?,
            Meaning::Compound(_, parts) => {
                parts.iter().try_for_each(|part| self.sort_keys(part, descending, keys, span))?
            }
            _ => keys.push(SortKey { value: self.data(key, span)?, descending }),
        }
        Ok(())
    }
}

pub(super) fn aggregator(function: &Meaning) -> Option<Aggregator> {
    match function {
        Meaning::Builtin(builtin, _) if let Primitive::Aggregate(aggregate) = builtin.primitive => {
            Some(Aggregator::One(aggregate))
        }
        Meaning::Compound(_, parts) => parts.iter().map(aggregator).collect::<Option<_>>().map(Aggregator::Parts),
        _ => None,
    }
}
