//! What an expression can mention.

use crate::oracle::tree::Expr;
use crate::oracle::value::Type;

#[derive(Clone, Default)]
pub struct Scope {
    /// Each variable and each of its parts.
    pub paths: Vec<(Expr, Type)>,
    /// The paths that come from rows. A `let` may be a constant, and a bag of those is a constant bag.
    pub drawn: Vec<(Expr, Type)>,
    /// Ints that something written earlier keeps from being zero.
    pub divisors: Vec<Expr>,
}

impl Scope {
    pub fn add(&mut self, path: Expr, ty: &Type) {
        for (index, part) in ty.parts().iter().enumerate() {
            match ty {
                Type::Record(_) => self.add(Expr::Field(path.clone().into(), index), part),
                Type::Tuple(parts) if parts.len() == 2 => self.add(Expr::Part(path.clone().into(), index), part),
                _ => {}
            }
        }
        self.drawn.push((path.clone(), ty.clone()));
        self.paths.push((path, ty.clone()));
    }

    pub fn paths_of(&self, wanted: &Type) -> Vec<Expr> {
        self.paths.iter().filter(|(_, ty)| ty == wanted).map(|(path, _)| path.clone()).collect()
    }

    /// The bags that rows hold, with the types of their elements.
    pub fn bags(&self) -> Vec<(Expr, Type)> {
        let bag = |(path, ty): &(Expr, Type)| match ty {
            Type::Bag(element) => Some((path.clone(), (**element).clone())),
            _ => None,
        };
        self.paths.iter().filter_map(bag).collect()
    }
}
