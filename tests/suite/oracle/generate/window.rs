//! Windows. Their functions read only their own row.

use super::{Generator, Scope};
use crate::oracle::tree::{Expr, Query, SortKey, Window, Windowing};
use crate::oracle::value::Type;

impl Generator {
    pub(super) fn window(&mut self, input: Query, row: Type) -> (Query, Type) {
        if self.chance(10) {
            return (Query::Numbered(input.into()), Type::Tuple(vec![Type::Int, row]));
        }
        let mut scope = Scope::default();
        let pattern = self.binder(&row, &mut scope);
        let partition = Expr::Tuple(self.several(0..=2, |this| this.sort_key(&scope).expr));
        let mut order = self.several(1..=2, |this| this.sort_key(&scope));
        let (function, computed) = match self.rng.u32(..12) {
            0..3 => (self.choose(&[Windowing::RowNumber, Windowing::Rank, Windowing::DenseRank]), Some(Type::Int)),
            3 | 4 => (self.choose(&[Windowing::Lag, Windowing::Lead]), Some(row.clone())),
            5 | 6 => {
                let ty = self.number_type();
                (Windowing::RunningSum(self.expr(&ty, &scope, 0), ty.clone()), Some(ty))
            }
            7..10 => {
                order = vec![SortKey { expr: self.expr(&Type::Int, &scope, 0), descending: false }];
                let result = self.number_type();
                let (aggregate, ty) = self.aggregate_giving(&result);
                let distances = [-2..2, -1..3].map(|range| self.chance(70).then(|| self.rng.i64(range)));
                (Windowing::Framed(aggregate, self.expr(&ty, &scope, 0), distances), Some(result))
            }
            _ => (Windowing::Latest, None),
        };
        let query = Query::Window(Window { function, pattern, partition, order }.into(), input.into());
        (query, computed.map_or(row.clone(), |computed| Type::Tuple(vec![computed, row])))
    }

    pub(super) fn sort_key(&mut self, scope: &Scope) -> SortKey {
        let ty = self.any(&scope.paths).map(|(_, ty)| ty).filter(Type::is_scalar).unwrap_or(Type::Int);
        SortKey { expr: self.expr(&ty, scope, 0), descending: self.rng.bool() }
    }
}
