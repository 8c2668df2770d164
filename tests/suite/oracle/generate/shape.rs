//! Queries of the particular shapes that some properties speak of.

use super::{Generator, Scope};
use crate::oracle::tree::{Aggregates, Expr, Pathway, Pattern, Qualifier, Query, Step, StepKind};
use crate::oracle::value::Type;

impl Generator {
    /// Joins of source constructs, perhaps aggregated, whose rows have two cells.
    pub fn cells(&mut self, pathway: &Pathway) -> (Query, Type) {
        self.constructs.retain(|(name, _)| pathway.steps.iter().all(|step| step.name != *name));
        let (key, result) = (self.scalar_type(), self.scalar_type());
        let (function, input) = self.aggregate_giving(&result);
        let pair = Type::Tuple(vec![key.clone(), input]);
        let pairs = match self.rng.u32(..10) {
            0 => Query::Union(self.join(&pair).into(), self.join(&pair).into()),
            1 => Query::Distinct(self.join(&pair).into()),
            _ => self.join(&pair),
        };
        if self.rng.bool() {
            return (pairs, pair);
        }
        (Query::Gc(Aggregates::One(function), pairs.into()), Type::Tuple(vec![key, result]))
    }

    fn join(&mut self, ty: &Type) -> Query {
        let (mut qualifiers, mut scope) = (Vec::new(), Scope::default());
        for _ in 0..self.rng.usize(1..=3) {
            let ((name, row), before) = (self.choose(&self.constructs.clone()), scope.clone());
            qualifiers.push(Qualifier::Draw(self.binder(&row, &mut scope), Query::Named(name)));
            qualifiers.extend(self.link(&before, &scope).filter(|_| self.chance(60)).map(Qualifier::Condition));
        }
        let head = Expr::Tuple(ty.parts().iter().map(|part| self.expr(part, &scope, 0)).collect());
        Query::Comprehension(head.into(), qualifiers)
    }

    /// Adds the views `left` and `right`, and gives one step over them.
    pub fn single_step(&mut self, pathway: &mut Pathway) -> (Query, Type) {
        let (key, value) = (self.key_type(), self.number_type());
        let ty = Type::Tuple(vec![key.clone(), value.clone()]);
        let [left, right] = ["left", "right"].map(|name| {
            // A union has no order, and neither has a pool.
            let query = Query::Union(self.query_of(&ty, &Scope::default(), 0).into(), self.constant(&ty).into());
            pathway.steps.push(Step { kind: StepKind::Let, name: name.into(), query });
            Box::new(Query::Named(name.into()))
        });
        let mut scope = Scope::default();
        let name = self.variable(&ty, &mut scope);
        let (pattern, row) = (Pattern::Variable(name.clone()), Box::new(Expr::Variable(name)));
        let query = match self.rng.u32(..12) {
            0 => Query::Union(left, right),
            1 => Query::Monus(left, right),
            2 => Query::Distinct(left),
            3 => Query::Take(self.rng.usize(1..4), left),
            4 => Query::Map(pattern, self.expr(&ty, &scope, 0).into(), left),
            5 => Query::Filter(pattern, Expr::Member(*right, row).into(), left),
            6 => Query::Filter(pattern, Expr::Not(Expr::Member(*right, row).into()).into(), left),
            7 => return (Query::Group(left), Type::Tuple(vec![key, Type::Bag(value.into())])),
            8 => Query::Gc(Aggregates::One(self.aggregate_keeping(&value)), left),
            9 => {
                let mut both = scope.clone();
                let other = self.variable(&ty, &mut both);
                let link = self.link(&scope, &both).expect("both sides have one type");
                let draws =
                    [Qualifier::Draw(pattern, *left), Qualifier::Draw(Pattern::Variable(other.clone()), *right)];
                let head = Expr::Tuple(vec![*row, Expr::Variable(other)]);
                let query = Query::Comprehension(head.into(), [&draws[..], &[Qualifier::Condition(link)]].concat());
                return (query, Type::Tuple(vec![ty.clone(), ty]));
            }
            _ => return self.window(*left, ty),
        };
        (query, ty)
    }

    /// Adds a node, and gives it with a query that may or may not give back its rows.
    pub fn lossy(&mut self, pathway: &mut Pathway) -> (String, Query) {
        let (name, scope) = (String::from("<<gone>>"), Scope::default());
        let (query, ty) = self.query(&scope, 1);
        pathway.steps.push(Step { kind: StepKind::AddNode, name: name.clone(), query: query.clone() });
        (name, self.same_type(query, &ty, &scope, 1))
    }

    /// Adds the relation `derived`, whose keys may repeat, with attributes that may lack a key or have a stray one.
    pub fn relation(&mut self, pathway: &mut Pathway, attributes: &[&str]) {
        let (key, scope) = (self.key_type(), Scope::default());
        let keys = self.query_of(&key, &scope, 1);
        let query = if self.chance(85) { Query::Distinct(keys.into()) } else { keys };
        pathway.steps.push(self.step(StepKind::AddRel, "<<derived>>".into(), query, key.clone()));
        for attribute in attributes {
            let value = self.scalar_type();
            let pair = Type::Tuple(vec![key.clone(), value.clone()]);
            let pairs = self.query_of(&pair, &scope, 1);
            let query = Query::Gc(Aggregates::One(self.aggregate_keeping(&value)), pairs.into());
            pathway.steps.push(self.step(StepKind::AddAtt, format!("<<derived, {attribute}>>"), query, pair));
        }
    }
}
