//! Patterns, for generators, functions and traces.

use super::{Generator, Scope};
use crate::oracle::tree::{Expr, Pattern, Pick};
use crate::oracle::value::{Type, Value};

impl Generator {
    /// A pattern that matches every row. It adds its variables to the scope.
    pub(super) fn binder(&mut self, ty: &Type, scope: &mut Scope) -> Pattern {
        self.pattern(ty, scope, 0)
    }

    /// `literals` is the chance in a hundred that a part is one.
    pub(super) fn pattern(&mut self, ty: &Type, scope: &mut Scope, literals: u32) -> Pattern {
        let mut part = |this: &mut Self, ty: &Type| match ty {
            _ if ty.is_scalar() && this.chance(literals) => Pattern::Literal(this.nullable_value(ty)),
            _ if this.chance(10) => Pattern::Any,
            _ => this.pattern(ty, scope, literals),
        };
        match ty {
            Type::Tuple(parts) if self.chance(80) => Pattern::Tuple(parts.iter().map(|ty| part(self, ty)).collect()),
            Type::Record(parts) if self.chance(25) => {
                let named = parts.iter().enumerate().skip(self.rng.usize(..parts.len()));
                Pattern::Record(named.map(|(index, ty)| (index, part(self, ty))).collect())
            }
            _ => Pattern::Variable(self.variable(ty, scope)),
        }
    }

    pub(super) fn variable(&mut self, ty: &Type, scope: &mut Scope) -> String {
        self.variables += 1;
        let name = format!("x{}", self.variables);
        scope.add(Expr::Variable(name.clone()), ty);
        name
    }

    /// A pasted row, a row with parts left out, and a `where`, which alone may pick nothing.
    pub fn picks(&mut self, rows: &[Value], ty: &Type) -> Vec<Pick> {
        let mut picks = Vec::new();
        for omitted in [0, 40] {
            let pattern = self.any(rows).map(|row| self.pasted(&row, omitted));
            picks.extend(pattern.map(|pattern| Pick { pattern, condition: None }));
        }
        let mut scope = Scope::default();
        let pattern = self.binder(ty, &mut scope);
        picks.push(Pick { pattern, condition: Some(self.condition(&scope, 1)) });
        picks
    }

    /// Picks of rows that may well not be there.
    pub fn guesses(&mut self, ty: &Type) -> Vec<Pick> {
        let rows = self.several(2..=2, |this| this.nullable_value(ty));
        self.picks(&rows, ty)
    }

    /// The type of a construct's rows.
    pub fn type_of(&self, construct: &str) -> Type {
        self.constructs.iter().find(|(name, _)| name == construct).expect("it was generated").1.clone()
    }

    fn pasted(&mut self, value: &Value, omitted: u32) -> Pattern {
        match value {
            Value::Tuple(parts) => Pattern::Tuple(parts.iter().map(|part| self.pasted(part, omitted)).collect()),
            Value::Record(parts) => {
                Pattern::Record(parts.iter().map(|part| self.pasted(part, omitted)).enumerate().collect())
            }
            Value::Bag(_) => Pattern::Any,
            _ if self.chance(omitted) => Pattern::Any,
            _ => Pattern::Literal(value.clone()),
        }
    }
}
