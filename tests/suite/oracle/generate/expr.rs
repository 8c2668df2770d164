//! Expressions of a given type. `depth` bounds their subqueries; chance alone ends their operators.

use super::{Generator, Scope};
use crate::oracle::tree::Operator::{self, *};
use crate::oracle::tree::{Expr, Query};
use crate::oracle::value::{Type, Value};

impl Generator {
    pub(super) fn expr(&mut self, ty: &Type, scope: &Scope, depth: u32) -> Expr {
        match self.rng.u32(..100) {
            0..15 if depth > 0 && ty.is_scalar() => self.subquery(ty, scope, depth),
            15..20 => {
                let (condition, then) = (self.condition(scope, depth), self.expr(ty, scope, depth));
                let null = self.chance(30);
                let otherwise = if null { Expr::Literal(Value::Null) } else { self.expr(ty, scope, depth) };
                Expr::If(condition.into(), then.into(), otherwise.into())
            }
            20..24 => self.expr(ty, scope, depth).binary(Coalesce, self.expr(ty, scope, depth)),
            24..28 if matches!(ty, Type::Decimal | Type::Float) => {
                let narrow = Expr::Widened(self.expr(&Type::Int, scope, depth).into(), ty.clone());
                Expr::If(self.condition(scope, depth).into(), narrow.into(), self.expr(ty, scope, depth).into())
            }
            24..38 if ty.is_scalar() => self.operation(ty, scope, depth),
            38..60 if matches!(ty, Type::Int | Type::Float) && !scope.divisors.is_empty() => {
                let divisor = self.choose(&scope.divisors);
                self.quotient(ty, divisor, scope)
            }
            60..63 if ty.is_scalar() => {
                let mut unguarded = scope.clone();
                unguarded.divisors.push(self.atom(&Type::Int, scope));
                Expr::Try(self.expr(ty, &unguarded, 0).into())
            }
            _ => match (ty, self.any(&scope.paths_of(ty))) {
                (_, Some(path)) if self.chance(85) => path,
                (Type::Tuple(parts), _) => Expr::Tuple(parts.iter().map(|ty| self.expr(ty, scope, depth)).collect()),
                (Type::Record(parts), _) => Expr::Record(parts.iter().map(|ty| self.expr(ty, scope, depth)).collect()),
                (Type::Bag(element), _) => Expr::Bag(match self.query_of(element, scope, depth) {
                    // Written out inside a row, it is part of that row and no pool.
                    Query::Constant(values) => Query::Written(values.into_iter().map(Expr::Literal).collect()),
                    query @ Query::Comprehension(..) => query,
                    // A union forgets any order, which the oracle does not keep for a bag in a row.
                    query => Query::Union(query.into(), Query::Constant(Vec::new()).into()),
                }),
                _ => self.atom(ty, scope),
            },
        }
    }

    /// A path if there is one, or else a literal.
    pub(super) fn atom(&mut self, ty: &Type, scope: &Scope) -> Expr {
        let path = self.any(&scope.paths_of(ty)).filter(|_| self.chance(70));
        path.unwrap_or_else(|| Expr::Literal(self.value(ty)))
    }

    pub(super) fn subquery(&mut self, ty: &Type, scope: &Scope, depth: u32) -> Expr {
        let (function, input) = self.aggregate_giving(ty);
        let scope = if self.chance(30) { &Scope::default() } else { scope };
        Expr::Aggregate(function, self.query_of(&input, scope, depth - 1))
    }

    fn operation(&mut self, ty: &Type, scope: &Scope, depth: u32) -> Expr {
        let (operator, right) = match ty {
            Type::Bool => return self.condition(scope, depth),
            Type::Text => (Concatenate, Type::Text),
            Type::Int | Type::Float if self.chance(25) => {
                let divisor = self.atom(&Type::Int, scope);
                let guard = divisor.clone().binary(Unequal, Expr::Literal(Value::Int(0)));
                return Expr::If(guard.into(), self.quotient(ty, divisor, scope).into(), self.atom(ty, scope).into());
            }
            Type::Float => (self.choose(&[Add, Subtract]), self.number_type()),
            _ if self.chance(25) => (Multiply, Type::Int),
            _ => (self.choose(&[Add, Subtract]), self.choose(&[Type::Int, ty.clone()])),
        };
        self.expr(ty, scope, depth).binary(operator, self.expr(&right, scope, depth))
    }

    fn quotient(&mut self, ty: &Type, divisor: Expr, scope: &Scope) -> Expr {
        let (operator, dividend) = match ty {
            Type::Int => (self.choose(&[Div, Mod]), Type::Int),
            _ => (Divide, self.number_type()),
        };
        self.atom(&dividend, scope).binary(operator, divisor)
    }

    pub(super) fn condition(&mut self, scope: &Scope, depth: u32) -> Expr {
        let (path, ty) = self.any(&scope.paths).unwrap_or((Expr::Literal(Value::Int(1)), Type::Int));
        match self.rng.u32(..20) {
            0..3 => self.condition(scope, depth).binary(self.choose(&[Or, Or, And]), self.condition(scope, depth)),
            3 => Expr::Not(self.condition(scope, depth).into()),
            4 => Expr::IsNull(path.into()),
            5..9 if depth > 0 => self.member(scope, depth - 1),
            9 if depth > 0 => Expr::IsEmpty(self.query(scope, depth - 1).0),
            10 | 11 if ty == Type::Int => {
                let (test, connective) = self.choose(&[(Unequal, And), (Equal, Or)]);
                let guard = path.clone().binary(test, Expr::Literal(Value::Int(0)));
                guard.binary(connective, self.quotient(&ty, path, scope).binary(AtMost, self.atom(&ty, scope)))
            }
            12..15 if depth > 0 && ty.is_scalar() => {
                path.binary(self.comparison(&ty), self.subquery(&ty, scope, depth))
            }
            _ => {
                let other = if ty.is_number() && self.chance(15) { self.number_type() } else { ty.clone() };
                let right =
                    if self.rng.bool() { Expr::Literal(self.value(&other)) } else { self.expr(&other, scope, depth) };
                path.binary(self.comparison(&ty), right)
            }
        }
    }

    pub(super) fn member(&mut self, scope: &Scope, depth: u32) -> Expr {
        let ty = self.any(&scope.paths).map_or(Type::Int, |(_, ty)| ty);
        let probe = self.expr(&ty, scope, 0);
        let scope = if self.chance(40) { &Scope::default() } else { scope };
        Expr::Member(self.query_of(&ty, scope, depth), probe.into())
    }

    pub(super) fn comparison(&mut self, ty: &Type) -> Operator {
        let operators = [Equal, Unequal, Less, AtMost, Greater, AtLeast];
        self.choose(if ty.holds_bag() { &operators[..2] } else { &operators })
    }
}
