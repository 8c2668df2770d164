//! A value, known only by what each of its parts rests on.

use std::rc::Rc;

use super::uses::{Role, Term, Uses};
use crate::siql::StepId;
use crate::stack::grow;
use crate::value::Type;

#[derive(Clone, Debug, Default)]
pub struct Cell {
    /// For a tuple or record, what all its parts rest on besides their own; for a bag, what decides which elements it has.
    own: Uses,
    shape: Shape,
    /// Whether only its parts tell what makes it null.
    is_veiled: bool,
    /// The step of keys whose row it is.
    key: Option<StepId>,
}

#[derive(Clone, Debug, Default)]
enum Shape {
    /// A single value, or one whose parts cannot be told apart.
    #[default]
    Whole,
    Parts(Rc<[Cell]>),
    Bag(Rc<Cell>),
}

impl Cell {
    pub fn whole(own: Uses) -> Self {
        Self { own, ..Self::default() }
    }

    pub fn of(term: Term) -> Self {
        Self::whole(Uses::of(term, Role::Identity))
    }

    pub fn pack(parts: impl IntoIterator<Item = Cell>) -> Self {
        Self { shape: Shape::Parts(parts.into_iter().collect()), ..Self::default() }
    }

    pub fn bag(element: Cell) -> Self {
        Self { shape: Shape::Bag(element.into()), ..Self::default() }
    }

    /// A row whose columns are these terms.
    pub fn row(ty: &Type, columns: &mut impl Iterator<Item = Term>) -> Self {
        match ty.parts().len() {
            0 => columns.next().map(Self::of).unwrap_or_default(),
            _ => Self::pack(ty.parts().map(|part| Self::row(part, columns).veiled(true))),
        }
    }

    pub fn veiled(self, is_veiled: bool) -> Self {
        Self { is_veiled, ..self }
    }

    pub fn as_key(&self, keys: StepId) -> Self {
        Self { key: Some(keys), ..self.clone() }
    }

    pub fn key(&self) -> Option<StepId> {
        self.key
    }

    pub fn with(&self, uses: &Uses) -> Self {
        if uses.is_empty() { self.clone() } else { Self { own: self.own.and(uses), key: None, ..self.clone() } }
    }

    pub fn part(&self, index: usize) -> Self {
        match &self.shape {
            Shape::Parts(parts) => parts[index].with(&self.own),
            _ => self.piece(),
        }
    }

    pub fn element(&self) -> Self {
        if let Shape::Bag(element) = &self.shape { Cell::clone(element) } else { self.piece() }
    }

    fn piece(&self) -> Self {
        Self::whole(self.own.within(Role::Transformation))
    }

    /// What decides how many elements a bag has.
    pub fn size(&self) -> &Uses {
        &self.own
    }

    /// What decides whether it is null.
    pub fn nullness(&self) -> Uses {
        if self.is_veiled { self.uses() } else { self.own.clone() }
    }

    pub fn uses(&self) -> Uses {
        self.uses_beside(None)
    }

    /// What it rests on, apart from the row of `keys` that it holds. That is the same in all rows of one correlated bag.
    pub fn uses_beside(&self, keys: Option<StepId>) -> Uses {
        match &self.shape {
            _ if keys.is_some() && self.key == keys => Uses::default(),
            Shape::Whole => self.own.clone(),
            Shape::Parts(parts) => self.own.and(&parts.iter().map(|part| grow(|| part.uses_beside(keys))).collect()),
            Shape::Bag(element) => self.own.and(&element.uses().within(Role::Aggregation)),
        }
    }

    /// What each column of a row rests on.
    pub fn columns(&self, ty: &Type) -> Vec<Uses> {
        match ty.parts().len() {
            0 => vec![self.uses()],
            _ => ty.parts().enumerate().flat_map(|(index, part)| self.part(index).columns(part)).collect(),
        }
    }

    /// A value that is this one or the other.
    pub fn or(&self, other: &Self) -> Self {
        let shape = match (&self.shape, &other.shape) {
            (Shape::Parts(a), Shape::Parts(b)) => {
                Shape::Parts(a.iter().zip(b.iter()).map(|(a, b)| grow(|| a.or(b))).collect())
            }
            (Shape::Bag(_), _) | (_, Shape::Bag(_)) => Shape::Bag(self.element().or(&other.element()).into()),
            (Shape::Whole, shape) | (shape, Shape::Whole) => shape.clone(),
        };
        let (is_veiled, key) = (self.is_veiled || other.is_veiled, self.key.filter(|_| self.key == other.key));
        Self { own: self.own.and(&other.own), shape, is_veiled, key }
    }

    /// One of these values, or null if there are none.
    pub fn any(cells: impl IntoIterator<Item = Cell>) -> Self {
        itertools::Itertools::tree_reduce(cells.into_iter(), |a, b| a.or(&b)).unwrap_or_else(|| Self::of(Term::Null))
    }

    /// A value of the same shape that is no longer a plain copy.
    pub fn within(&self, role: Role) -> Self {
        let shape = match &self.shape {
            Shape::Whole => Shape::Whole,
            Shape::Parts(parts) => Shape::Parts(parts.iter().map(|part| grow(|| part.within(role))).collect()),
            Shape::Bag(element) => Shape::Bag(element.within(role).into()),
        };
        Self { own: self.own.within(role), shape, is_veiled: self.is_veiled, key: None }
    }

    /// Widening keeps a value, but may reorder a record's fields.
    pub fn cast(&self, from: &Type, to: &Type) -> Self {
        let part = |parts: &[Cell], index| {
            let old = to.counterpart(index, from);
            parts[old].cast(from.part(old), to.part(index))
        };
        let shape = match &self.shape {
            Shape::Whole => Shape::Whole,
            Shape::Parts(parts) => Shape::Parts((0..parts.len()).map(|index| part(parts, index)).collect()),
            Shape::Bag(element) => Shape::Bag(element.cast(from.element(), to.element()).into()),
        };
        Self { shape, ..self.clone() }
    }
}
