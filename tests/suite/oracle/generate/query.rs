//! Queries. Any of them may mention the variables in scope, which makes it correlated.

use super::{Generator, Scope};
use crate::oracle::tree::{Aggregate, Aggregates, Expr, Operator, Pattern, Qualifier, Query};
use crate::oracle::value::{Type, Value};

impl Generator {
    /// Any query, with the type of its rows.
    pub(super) fn query(&mut self, scope: &Scope, depth: u32) -> (Query, Type) {
        let Some(below) = depth.checked_sub(1) else { return self.leaf(scope) };
        match self.rng.u32(..24) {
            0..7 => {
                let (qualifiers, inner) = self.qualifiers(scope, below);
                let ty = self.row_type(&inner);
                (Query::Comprehension(self.expr(&ty, &inner, below).into(), qualifiers), ty)
            }
            7..9 => {
                let ((input, ty), mut inner) = (self.query(scope, below), scope.clone());
                let pattern = self.binder(&ty, &mut inner);
                let ty = self.row_type(&inner);
                (Query::Map(pattern, self.expr(&ty, &inner, below).into(), input.into()), ty)
            }
            9 => {
                let (key, value) = (self.key_type(), self.key_type());
                let input = self.query_of(&Type::Tuple(vec![key.clone(), value.clone()]), scope, below);
                (Query::Group(input.into()), Type::Tuple(vec![key, Type::Bag(value.into())]))
            }
            10..13 => self.gc(scope, below),
            13 if self.chance(40) => {
                let ty = self.scalar_type();
                (Query::Flatten(self.query_of(&Type::Bag(ty.clone().into()), scope, below).into()), ty)
            }
            20.. => {
                let (input, ty) = self.query(scope, below);
                self.window(input, ty)
            }
            _ => {
                let (input, ty) = self.query(scope, below);
                (self.same_type(input, &ty, scope, below), ty)
            }
        }
    }

    /// A query whose rows have this type.
    pub(super) fn query_of(&mut self, ty: &Type, scope: &Scope, depth: u32) -> Query {
        if depth > 0 && self.chance(30) {
            let input = self.query_of(ty, scope, depth - 1);
            return self.same_type(input, ty, scope, depth - 1);
        }
        let named = self.constructs.iter().filter(|(_, row)| row == ty).map(|(name, _)| Query::Named(name.clone()));
        let held = scope.bags().into_iter().filter(|(_, row)| row == ty).map(|(path, _)| Query::Held(path.into()));
        let ready: Vec<_> = named.chain(held).collect();
        match self.any(&ready) {
            Some(query) if self.chance(45) => query,
            _ if self.chance(10) => self.constant(ty),
            _ if depth > 0 && matches!(ty, Type::Decimal | Type::Float) && self.chance(20) => {
                let (narrow, wide) = (self.query_of(&Type::Int, scope, depth - 1), self.query_of(ty, scope, depth - 1));
                let (narrow, wide) = (Query::Widened(narrow.into(), ty.clone()).into(), wide.into());
                if self.rng.bool() { Query::Union(narrow, wide) } else { Query::Monus(narrow, wide) }
            }
            _ => {
                let (qualifiers, inner) = self.qualifiers(scope, depth.saturating_sub(1));
                Query::Comprehension(self.expr(ty, &inner, depth.saturating_sub(1)).into(), qualifiers)
            }
        }
    }

    fn leaf(&mut self, scope: &Scope) -> (Query, Type) {
        match (self.any(&scope.bags()), self.any(&scope.drawn)) {
            (Some((path, ty)), _) if self.chance(60) => (Query::Held(path.into()), ty),
            (_, Some((path, ty))) if self.chance(6) => (Query::Written(vec![path, self.atom(&ty, scope)]), ty),
            _ if !self.files.is_empty() && self.chance(20) => {
                let (source, record) = self.choose(&self.files.clone());
                (Query::Lines(source), Type::Tuple(vec![Type::Int, record]))
            }
            _ if self.chance(8) => {
                let ty = self.key_type();
                (self.constant(&ty), ty)
            }
            _ => {
                let (name, ty) = self.choose(&self.constructs.clone());
                (Query::Named(name), ty)
            }
        }
    }

    pub(super) fn constant(&mut self, ty: &Type) -> Query {
        let mut values = self.several(0..=3, |this| this.nullable_value(ty));
        values.insert(self.rng.usize(..=values.len()), self.value(ty));
        Query::Constant(values)
    }

    /// One more step, which keeps the type of the rows.
    pub(super) fn same_type(&mut self, input: Query, ty: &Type, scope: &Scope, depth: u32) -> Query {
        let (input, mut inner) = (Box::new(input), scope.clone());
        match self.rng.u32(..14) {
            0..3 => Query::Union(input, self.query_of(ty, scope, depth).into()),
            3..6 => Query::Monus(input, self.query_of(ty, scope, depth).into()),
            6..8 => Query::Distinct(input),
            8 => Query::Sort(input),
            9 => Query::Take(self.rng.usize(..5), input),
            10 => Query::Filter(self.binder(ty, &mut inner), self.condition(&inner, depth).into(), input),
            _ => {
                let pattern = self.binder(ty, &mut inner);
                let keys = self.several(1..=2, |this| this.sort_key(&inner));
                let sorted = Query::SortBy(pattern, keys, input);
                if self.chance(60) { Query::Take(self.rng.usize(1..4), sorted.into()) } else { sorted }
            }
        }
    }

    fn gc(&mut self, scope: &Scope, depth: u32) -> (Query, Type) {
        let results = if self.chance(65) { vec![self.scalar_type()] } else { self.several(2..=3, Self::scalar_type) };
        let (functions, inputs): (Vec<_>, Vec<_>) = results.iter().map(|ty| self.aggregate_giving(ty)).unzip();
        let (aggregates, input, result) = match &functions[..] {
            [only] => (Aggregates::One(only.clone()), inputs[0].clone(), results[0].clone()),
            _ if self.rng.bool() => (Aggregates::Tuple(functions), Type::Tuple(inputs), Type::Tuple(results)),
            _ => (Aggregates::Record(functions), Type::Record(inputs), Type::Record(results)),
        };
        let key = self.key_type();
        let input = self.query_of(&Type::Tuple(vec![key.clone(), input]), scope, depth);
        (Query::Gc(aggregates, input.into()), Type::Tuple(vec![key, result]))
    }

    /// An aggregate with this result, and the type that it takes.
    pub(super) fn aggregate_giving(&mut self, result: &Type) -> (Aggregate, Type) {
        match result {
            Type::Int if self.chance(30) => {
                (self.choose(&[Aggregate::Count, Aggregate::Count, Aggregate::CountValues]), self.key_type())
            }
            Type::Float if self.chance(50) => (Aggregate::Avg, self.number_type()),
            _ if result.is_number() && self.chance(20) => (Aggregate::SumOrNull, result.clone()),
            _ if result.is_number() && self.chance(45) => (Aggregate::Sum(result.clone()), result.clone()),
            _ => (self.choose(&[Aggregate::Max, Aggregate::Min]), result.clone()),
        }
    }

    /// An aggregate whose result has the type that it takes.
    pub(super) fn aggregate_keeping(&mut self, ty: &Type) -> Aggregate {
        if ty.is_number() && self.rng.bool() {
            return Aggregate::Sum(ty.clone());
        }
        self.choose(&[Aggregate::Max, Aggregate::Min])
    }

    /// A comprehension's qualifiers, and the scope of its head.
    fn qualifiers(&mut self, outer: &Scope, depth: u32) -> (Vec<Qualifier>, Scope) {
        let (mut qualifiers, mut scope) = (Vec::new(), outer.clone());
        for generator in 0..self.choose(&[1, 1, 1, 1, 2, 2, 3]) {
            let (before, input_depth) = (scope.clone(), self.rng.u32(..=depth));
            let (mut input, ty) = self.query(&before, input_depth);
            if self.chance(if generator == 0 { 3 } else { 20 }) {
                let mut inner = before.clone();
                let pattern = self.binder(&ty, &mut inner);
                let link = self.link(&before, &inner).unwrap_or_else(|| self.condition(&inner, 0));
                input = Query::Optional(Query::Filter(pattern, link.into(), input.into()).into());
            }
            qualifiers.push(Qualifier::Draw(self.pattern(&ty, &mut scope, 6), input));
            qualifiers.extend(self.link(&before, &scope).filter(|_| self.chance(65)).map(Qualifier::Condition));
            while self.chance(35) {
                qualifiers.push(self.further_qualifier(&mut scope, depth));
            }
        }
        (qualifiers, scope)
    }

    fn further_qualifier(&mut self, scope: &mut Scope, depth: u32) -> Qualifier {
        let nonzero = |int: Expr| int.binary(Operator::Unequal, Expr::Literal(Value::Int(0)));
        match (self.rng.u32(..10), self.any(&scope.paths_of(&Type::Int))) {
            (0 | 1, _) => {
                let ty = self.scalar_type();
                let (value, drawn) = (self.expr(&ty, scope, depth), scope.drawn.len());
                let pattern = self.binder(&ty, scope);
                scope.drawn.truncate(drawn);
                Qualifier::Let(pattern, value)
            }
            (2, Some(int)) => {
                scope.divisors.push(int.clone());
                Qualifier::Condition(nonzero(int))
            }
            (3, Some(int)) => {
                let (ints, name) = (self.query_of(&Type::Int, scope, 0), String::from("n"));
                let set =
                    Query::Filter(Pattern::Variable(name.clone()), nonzero(Expr::Variable(name)).into(), ints.into());
                scope.divisors.push(int.clone());
                Qualifier::Condition(Expr::Member(set, int.into()))
            }
            (4 | 5, _) => {
                let member = self.member(scope, depth);
                Qualifier::Condition(if self.rng.bool() { member } else { Expr::Not(member.into()) })
            }
            _ => Qualifier::Condition(self.condition(scope, depth)),
        }
    }

    /// A condition that joins a variable of the outer scope to one that the inner scope added.
    pub(super) fn link(&mut self, outer: &Scope, inner: &Scope) -> Option<Expr> {
        let added = &inner.paths[outer.paths.len()..];
        let pairs = added.iter().flat_map(|(new, ty)| outer.paths_of(ty).into_iter().map(move |old| (new, old, ty)));
        let (new, old, ty) = self.any(&pairs.collect::<Vec<_>>())?;
        let operator = if self.chance(75) { Operator::Equal } else { self.comparison(ty) };
        Some(new.clone().binary(operator, old))
    }

    pub(super) fn key_type(&mut self) -> Type {
        if self.chance(85) { self.scalar_type() } else { Type::Tuple(self.several(2..=2, Self::scalar_type)) }
    }

    /// A type for a head, mostly made of what is in scope.
    fn row_type(&mut self, scope: &Scope) -> Type {
        let part = |this: &mut Self| match this.any(&scope.paths) {
            Some((_, ty)) if this.chance(70) => ty,
            _ if this.chance(20) => Type::Bag(this.key_type().into()),
            _ => this.scalar_type(),
        };
        match self.rng.u32(..10) {
            0..3 => part(self),
            3..7 => Type::Tuple(self.several(2..=2, part)),
            7 => Type::Tuple(self.several(3..=3, part)),
            _ => Type::Record(self.several(1..=3, part)),
        }
    }
}
