//! Unification, constraints and generalisation.

use std::collections::HashMap;
use std::mem::take;

use itertools::Itertools;

use super::Complaint;
use super::signature::{Constraint, Demand, Shape, Signature, Ty};
use crate::diagnostic::Code;
use crate::spelling::suggestion;
use crate::syntax::tree::Spot;
use crate::value::{Name, Quoted};

/// How deep a type may nest.
const MAX_DEPTH: usize = 200;
/// How many parts one type may have. It is above the columns that any source may have.
const MAX_SIZE: usize = 250_000;
/// How many parts of types one statement may visit.
const MAX_WORK: usize = 20_000_000;

enum Slot {
    /// Unknown so far. `level` is how many `let`s deep the outermost thing that mentions it is.
    Open {
        level: usize,
    },
    Bound(Ty),
}

/// A `let`'s type, polymorphic in the variables that were open deeper than `level`.
#[derive(Clone)]
pub struct General {
    pub signature: Signature,
    level: usize,
}

#[derive(Default)]
pub struct Solver {
    slots: Vec<Slot>,
    level: usize,
    pending: Vec<(Constraint, Spot)>,
    work: usize,
    /// The parts visited of the type at hand.
    size: usize,
    pub complaints: Vec<Complaint>,
}

impl Solver {
    pub fn fresh(&mut self) -> Ty {
        self.slots.push(Slot::Open { level: self.level });
        Ty::Variable(self.slots.len() - 1)
    }

    /// Whether a type grew past the limits, which leaves every answer meaningless.
    pub fn is_exhausted(&self) -> bool {
        self.work > MAX_WORK
    }

    /// Counts one visit at this depth, and says whether to go on.
    fn visit(&mut self, depth: usize) -> bool {
        self.size = if depth == 0 { 1 } else { self.size + 1 };
        self.work += if depth > MAX_DEPTH || self.size > MAX_SIZE { MAX_WORK } else { 1 };
        !self.is_exhausted()
    }

    /// The type with its outermost variable followed as far as it is known.
    pub fn shallow(&self, ty: &Ty) -> Ty {
        let mut ty = ty;
        while let Ty::Variable(id) = ty
            && let Slot::Bound(bound) = &self.slots[*id]
        {
            ty = bound;
        }
        ty.clone()
    }

    /// Rebuilds a type with everything known filled in, and each open variable replaced.
    fn rebuild(&mut self, ty: &Ty, depth: usize, open: &mut impl FnMut(&mut Self, usize) -> Ty) -> Ty {
        match self.shallow(ty) {
            _ if !self.visit(depth) => Ty::simple(Shape::Bool),
            Ty::Variable(id) => open(self, id),
            Ty::Known(shape, arguments) => Ty::new(shape, arguments.iter().map(|ty| self.rebuild(ty, depth + 1, open))),
        }
    }

    pub fn resolve(&mut self, ty: &Ty) -> Ty {
        self.rebuild(ty, 0, &mut |_, id| Ty::Variable(id))
    }

    /// Makes the types equal. It fails where they differ, or where one would contain itself.
    pub fn unify(&mut self, a: &Ty, b: &Ty, depth: usize) -> bool {
        match (self.shallow(a), self.shallow(b)) {
            _ if !self.visit(depth) => true,
            (Ty::Variable(a), Ty::Variable(b)) => a == b || self.bind(a.max(b), Ty::Variable(a.min(b))),
            (Ty::Variable(id), ty) | (ty, Ty::Variable(id)) => self.bind(id, ty),
            (Ty::Known(a, these), Ty::Known(b, those)) => {
                a == b
                    && these.len() == those.len()
                    && these.iter().zip(those.iter()).all(|(a, b)| self.unify(a, b, depth + 1))
            }
        }
    }

    fn bind(&mut self, id: usize, ty: Ty) -> bool {
        let level = self.level_of(id);
        let mut occurs = false;
        self.rebuild(&ty, 0, &mut |solver, inner| {
            occurs |= inner == id;
            solver.slots[inner] = Slot::Open { level: level.min(solver.level_of(inner)) };
            Ty::Variable(inner)
        });
        if !occurs {
            self.slots[id] = Slot::Bound(ty);
        }
        !occurs
    }

    fn level_of(&self, id: usize) -> usize {
        if let Slot::Open { level } = self.slots[id] { level } else { 0 }
    }

    /// Unifies, or reports that the expression at `spot` has the wrong type.
    pub fn expect(&mut self, spot: Spot, found: &Ty, expected: &Ty) -> bool {
        let fits = self.unify(found, expected, 0);
        if !fits {
            let (found, expected) = (self.resolve(found), self.resolve(expected));
            let title = match (&found, &expected) {
                (Ty::Variable(_), _) | (_, Ty::Variable(_)) => "this would need a type that contains itself".to_owned(),
                _ => format!("expected `{expected}`, found `{found}`"),
            };
            self.complain(spot, title, &found, advice(&found, &expected));
        }
        fits
    }

    pub fn complain(&mut self, spot: Spot, title: impl Into<String>, found: &Ty, hint: impl Into<String>) {
        let label = format!("this is `{}`", self.resolve(found));
        self.complaints.push(Complaint::new(Code::Type, title, spot, label).hint(hint));
    }

    /// Demands something of `operands`, and gives the type that results.
    pub fn demand(&mut self, demand: Demand, operands: impl IntoIterator<Item = Ty>, spot: Spot) -> Ty {
        let result = self.fresh();
        self.constrain(Constraint { demand, types: operands.into_iter().chain([result.clone()]).collect() }, spot);
        result
    }

    fn constrain(&mut self, constraint: Constraint, spot: Spot) {
        if !self.settle(&constraint, spot) {
            self.pending.push((constraint, spot));
        }
    }

    /// Settles the waiting constraints until no more of them can be.
    pub fn solve(&mut self) {
        let mut progress = true;
        while take(&mut progress) && !self.is_exhausted() {
            let mut results = HashMap::new();
            for (constraint, spot) in take(&mut self.pending) {
                // The same question about the same unknown has one answer, so one copy is enough.
                let (result, operands) = constraint.types.split_last().expect("a constraint has a subject");
                let question = (constraint.demand.clone(), operands.iter().map(|ty| self.resolve(ty)).collect_vec());
                match results.insert(question, result.clone()) {
                    _ if self.settle(&constraint, spot) => progress = true,
                    Some(earlier) if !operands.is_empty() => progress |= self.expect(spot, &earlier, result),
                    _ => self.pending.push((constraint, spot)),
                }
            }
        }
    }

    /// Meets the constraint or reports it, unless its subject is still unknown.
    fn settle(&mut self, Constraint { demand, types }: &Constraint, spot: Spot) -> bool {
        let subject = self.shallow(&types[0]);
        let Ty::Known(shape, parts) = &subject else { return false };
        let result = match (demand, shape) {
            (Demand::Field(name), Shape::Record(names)) => match names.binary_search(name) {
                Ok(index) => Ok(parts[index].clone()),
                Err(_) => {
                    self.complaints.push(missing_field(name, names, spot));
                    return true;
                }
            },
            (Demand::Field(name), Shape::Bag) => Err((
                format!("a bag has no field `{name}`"),
                format!("draw its rows: `[r.{} | r <- bag]`", Quoted(name)),
            )),
            (Demand::Field(name), _) => Err((
                format!("only a record has a field `{name}`"),
                "take a tuple apart with a pattern: `(k, v) <- bag`".into(),
            )),
            (Demand::Part(index), Shape::Tuple) if *index < parts.len() => Ok(parts[*index].clone()),
            (Demand::Part(_), _) => {
                Err(("expected a tuple".into(), "`first` and `second` take a tuple; for a bag use `take`".into()))
            }
            (Demand::Append, Shape::Bag | Shape::Text) => return true,
            (Demand::Append, _) => {
                Err(("`++` joins bags or strings".into(), "add numbers with `+`, or convert with `toString`".into()))
            }
            (Demand::Merge, _) => match (shape, self.shallow(&types[1])) {
                (_, Ty::Variable(_)) => return false,
                (Shape::Record(names), Ty::Known(Shape::Record(more), others)) => Ok(Ty::record(
                    names.iter().chain(more.iter()).cloned().zip(parts.iter().chain(others.iter()).cloned()),
                )),
                (_, other) => {
                    self.complain(
                        spot,
                        "`..` copies the fields of a record",
                        &other,
                        "write `{..r, total: 3}` with a record `r`",
                    );
                    return true;
                }
            },
            (Demand::Aggregate, Shape::Function) => {
                self.expect(spot, &Ty::bag(types[1].clone()), &parts[0]);
                Ok(parts[1].clone())
            }
            (Demand::Aggregate, Shape::Tuple | Shape::Record(_)) => {
                let values = parts.iter().map(|_| self.fresh()).collect_vec();
                self.expect(spot, &types[1], &Ty::new(shape.clone(), values.clone()));
                let results = parts
                    .iter()
                    .zip(values)
                    .map(|(part, value)| self.demand(Demand::Aggregate, [part.clone(), value], spot));
                Ok(Ty::new(shape.clone(), results.collect_vec()))
            }
            (Demand::Aggregate, _) => Err((
                "expected an aggregate".into(),
                "write `gc sum pairs`, or `gc (sum, max) pairs` for several".into(),
            )),
        };
        match result {
            Ok(ty) => drop(self.expect(spot, &ty, &types[types.len() - 1])),
            Err((title, hint)) => self.complain(spot, title, &subject, hint),
        }
        true
    }

    /// Infers the value of a `let`, so that what stays unknown in it can be generalised.
    pub fn enter(&mut self) -> Vec<(Constraint, Spot)> {
        self.level += 1;
        take(&mut self.pending)
    }

    /// Ends what [`Self::enter`] began, and makes each type polymorphic.
    pub fn leave(&mut self, outer: Vec<(Constraint, Spot)>, types: &[Ty]) -> Vec<General> {
        self.solve();
        self.level -= 1;
        let constraints = self.pending.iter().map(|(constraint, _)| constraint.clone()).collect_vec();
        self.pending.extend(outer);
        let general = |ty: &Ty| General {
            signature: Signature { ty: ty.clone(), constraints: constraints.clone() },
            level: self.level,
        };
        types.iter().map(general).collect()
    }

    /// A variable's type that is the same at every use.
    pub fn monomorphic(ty: Ty) -> General {
        General { signature: Signature { ty, constraints: Vec::new() }, level: usize::MAX }
    }

    /// A copy of a local type with new variables in place of the general ones.
    pub fn instantiate(&mut self, general: &General, spot: Spot) -> Ty {
        if general.level == usize::MAX {
            return general.signature.ty.clone();
        }
        let mut copies = HashMap::new();
        let mut open = |solver: &mut Self, id| match solver.level_of(id) > general.level {
            true => copies.entry(id).or_insert_with(|| solver.fresh()).clone(),
            false => Ty::Variable(id),
        };
        let copy = map_types(&general.signature, |ty| self.rebuild(ty, 0, &mut open));
        self.assume(copy, spot)
    }

    /// A copy of an outer name's type, whose variables are not this solver's.
    pub fn import(&mut self, signature: &Signature, spot: Spot) -> Ty {
        fn copy(ty: &Ty, open: &mut impl FnMut(usize) -> Ty) -> Ty {
            match ty {
                Ty::Variable(id) => open(*id),
                Ty::Known(shape, arguments) => Ty::new(shape.clone(), arguments.iter().map(|ty| copy(ty, open))),
            }
        }
        let mut copies = HashMap::new();
        let copy =
            map_types(signature, |ty| copy(ty, &mut |id| copies.entry(id).or_insert_with(|| self.fresh()).clone()));
        self.assume(copy, spot)
    }

    fn assume(&mut self, signature: Signature, spot: Spot) -> Ty {
        self.pending.extend(signature.constraints.into_iter().map(|constraint| (constraint, spot)));
        signature.ty
    }

    /// The signature with its variables numbered in order, so that equal types compare equal.
    pub fn export(&mut self, signature: &Signature) -> Signature {
        let mut numbers = HashMap::new();
        let mut open = |_: &mut Self, id| {
            let next = numbers.len();
            Ty::Variable(*numbers.entry(id).or_insert(next))
        };
        map_types(signature, |ty| self.rebuild(ty, 0, &mut open))
    }
}

fn map_types(signature: &Signature, mut map: impl FnMut(&Ty) -> Ty) -> Signature {
    let ty = map(&signature.ty);
    let constraints = signature.constraints.iter().map(|constraint| Constraint {
        demand: constraint.demand.clone(),
        types: constraint.types.iter().map(&mut map).collect(),
    });
    Signature { ty, constraints: constraints.collect() }
}

fn missing_field(name: &str, names: &[Name], spot: Spot) -> Complaint {
    let hint = suggestion(name, names)
        .unwrap_or_else(|| format!("its fields are {}", names.iter().take(40).map(|name| Quoted(name)).format(", ")));
    Complaint::new(Code::Type, format!("this record has no field `{name}`"), spot, "no such field").hint(hint)
}

/// What most likely mends the first difference between two types.
fn advice(found: &Ty, expected: &Ty) -> String {
    use Shape::*;
    let (Ty::Known(have, these), Ty::Known(want, those)) = (found, expected) else {
        return "a value cannot hold itself, and a function cannot take itself".into();
    };
    let differs = |(a, b): &(&Ty, &Ty)| matches!((a, b), (Ty::Known(..), Ty::Known(..))) && a != b;
    match (have, want) {
        (Tuple, Tuple) if these.len() != those.len() => {
            format!("one tuple has {} parts and the other {}", these.len(), those.len())
        }
        (Record(a), Record(b)) if a != b => {
            let odd = a.iter().chain(b.iter()).filter(|name| !(a.contains(name) && b.contains(name)));
            format!("only one of the records has {}", odd.map(|name| format!("`{name}`")).format(", "))
        }
        _ if have == want => match these.iter().zip(those.iter()).find(differs) {
            Some((a, b)) => advice(a, b),
            None => "one type is needed throughout".into(),
        },
        (Function, _) => "is an argument missing? A negative one goes in brackets: `abs (-1)`".into(),
        (_, Function) => "are the arguments in the right order? The function comes first, the bag last".into(),
        (Text, Time) | (Time, Text) => "make a date from text with `date \"2024-01-31\"`".into(),
        (Text, Number) => "convert text with `toInt` or `toDecimal`; `++` joins strings".into(),
        (Number, Text) => "put it in quotes, or convert it with `toString`".into(),
        (Time, Number) => "move a date with `addDays`, or take its `year`, `month` or `day`".into(),
        (_, Bool) => "a condition is true or false, like `x > 0`".into(),
        (Bag, _) => "draw its elements with `x <- bag`, or aggregate it".into(),
        (Record(_), Tuple) => {
            "a row of a source is a record: pick fields as in `[(r.a, r.b) | r <- rows]`, or match `{a, b}`".into()
        }
        (_, Bag) => "a bag of one value is written `[x]`".into(),
        _ => "one type is needed throughout".into(),
    }
}
