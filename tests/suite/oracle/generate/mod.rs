//! Random pathways that are well typed and divide by zero only under `try`.

mod data;
mod expr;
mod pattern;
mod query;
mod restructure;
mod scope;
mod shape;
mod window;

use fastrand::Rng;

use super::tree::{Pathway, Query, Step, StepKind};
use super::value::Type;
use scope::Scope;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    /// A few rows a source, mostly written in the script.
    Small,
    /// One source is a file with enough rows to be read and computed in several parts.
    Large,
}

pub struct Generator {
    rng: Rng,
    /// The names that a query can read, with the types of their rows.
    constructs: Vec<(String, Type)>,
    /// The sources that are files, with the types of their records.
    files: Vec<(String, Type)>,
    variables: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), constructs: Vec::new(), files: Vec::new(), variables: 0 }
    }

    pub fn pathway(&mut self, size: Size) -> Pathway {
        let mut pathway = Pathway::default();
        for (name, size) in
            [("R", size), ("S", Size::Small), ("T", Size::Small)].into_iter().take(self.rng.usize(1..=3))
        {
            pathway.sources.push(self.source(name, size));
        }
        for number in 1..=self.choose(&[0, 0, 1, 1, 2, 3]) {
            let depth = self.rng.u32(1..=2);
            let (query, ty) = self.query(&Scope::default(), depth);
            if self.chance(60) {
                pathway.steps.push(self.step(StepKind::Let, format!("v{number}"), query, ty));
                continue;
            }
            pathway.steps.push(self.step(StepKind::AddRel, format!("<<v{number}>>"), query, ty.clone()));
            if self.chance(40) {
                let pair = Type::Tuple(vec![ty, self.scalar_type()]);
                let query = self.query_of(&pair, &Scope::default(), 1);
                pathway.steps.push(self.step(StepKind::AddAtt, format!("<<v{number}, a>>"), query, pair));
            }
        }
        pathway
    }

    /// A query over the pathway, with the type of its rows.
    pub fn question(&mut self) -> (Query, Type) {
        let depth = self.choose(&[1, 2, 2, 3, 3, 4]);
        if self.chance(8) {
            let ty = self.scalar_type();
            return (Query::Single(self.subquery(&ty, &Scope::default(), depth).into()), ty);
        }
        self.query(&Scope::default(), depth)
    }

    /// A bag that reads the pathway's views, if it has any.
    pub fn view(&mut self) -> (Query, Type) {
        let depth = self.rng.u32(1..=3);
        self.query(&Scope::default(), depth)
    }

    /// A bag of ints, any of which may be zero.
    pub fn divisors(&mut self) -> Query {
        self.query_of(&Type::Int, &Scope::default(), 2)
    }

    fn step(&mut self, kind: StepKind, name: String, query: Query, ty: Type) -> Step {
        // Listed several times, a view is likely to be read, and read twice.
        self.constructs.extend(std::iter::repeat_n((name.clone(), ty), 6));
        Step { kind, name, query }
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn choose<T: Clone>(&mut self, options: &[T]) -> T {
        self.any(options).expect("there is an option")
    }

    fn any<T: Clone>(&mut self, options: &[T]) -> Option<T> {
        self.rng.choice(options).cloned()
    }

    fn several<T>(&mut self, counts: std::ops::RangeInclusive<usize>, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.usize(counts)).map(|_| make(self)).collect()
    }
}
