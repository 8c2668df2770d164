//! The types that inference works with. All numbers are one type here, as are dates and
//! timestamps, and text and XML, because they mix freely; lowering finds the exact [`Type`] of each.

use std::fmt::{self, Display};
use std::iter::Peekable;
use std::sync::Arc;

use indexmap::IndexSet;
use itertools::Itertools;

use crate::value::{Name, Quoted, Type};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Variable(usize),
    /// A constructor and its arguments.
    Known(Shape, Arc<[Ty]>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Bool,
    Number,
    Text,
    Time,
    Bag,
    Function,
    Tuple,
    /// The fields' names, ascending.
    Record(Arc<[Name]>),
}

impl Ty {
    pub fn new(shape: Shape, arguments: impl IntoIterator<Item = Ty>) -> Self {
        Self::Known(shape, arguments.into_iter().collect())
    }

    pub fn simple(shape: Shape) -> Self {
        Self::Known(shape, Arc::default())
    }

    pub fn bag(element: Ty) -> Self {
        Self::new(Shape::Bag, [element])
    }

    pub fn function(parameter: Ty, result: Ty) -> Self {
        Self::new(Shape::Function, [parameter, result])
    }

    /// A later field replaces an earlier one of the same name.
    pub fn record(fields: impl IntoIterator<Item = (Name, Ty)>) -> Self {
        let fields: std::collections::BTreeMap<_, _> = fields.into_iter().collect();
        Self::new(Shape::Record(fields.keys().cloned().collect()), fields.into_values())
    }

    /// The type of data, with `fresh()` wherever it holds only nulls.
    pub fn of(data: &Type, fresh: &mut impl FnMut() -> Ty) -> Self {
        match data {
            Type::Null => fresh(),
            Type::Bool => Self::simple(Shape::Bool),
            Type::Int | Type::Decimal(_) | Type::Float => Self::simple(Shape::Number),
            Type::Text | Type::Xml { .. } => Self::simple(Shape::Text),
            Type::Date | Type::Timestamp => Self::simple(Shape::Time),
            Type::Tuple(parts) => Self::new(Shape::Tuple, parts.iter().map(|part| Self::of(part, fresh))),
            Type::Record(fields) => {
                Self::record(fields.iter().map(|(name, part)| (name.clone(), Self::of(part, fresh))))
            }
            Type::Bag { element, .. } => Self::bag(Self::of(element, fresh)),
        }
    }

    fn has(&self, test: fn(&Ty) -> bool) -> bool {
        test(self) || matches!(self, Self::Known(_, parts) if parts.iter().any(|part| part.has(test)))
    }

    /// The type in words, with so many `fields` of a record at most.
    fn spelled(&self, fields: usize, variable: &mut impl FnMut(usize) -> String) -> String {
        let (shape, arguments) = match self {
            Self::Variable(id) => return variable(*id),
            Self::Known(shape, arguments) => (shape, arguments),
        };
        let parts = arguments.iter().map(|part| part.spelled(fields, variable)).collect_vec();
        match shape {
            Shape::Bool => "bool".into(),
            Shape::Number => "number".into(),
            Shape::Text => "string".into(),
            Shape::Time => "date".into(),
            Shape::Bag => format!("[{}]", parts[0]),
            Shape::Tuple => format!("({})", parts.join(", ")),
            Shape::Function if matches!(arguments[0], Ty::Known(Shape::Function, _)) => {
                format!("({}) -> {}", parts[0], parts[1])
            }
            Shape::Function => parts.join(" -> "),
            Shape::Record(names) => {
                let named = names.iter().zip(parts).map(|(name, ty)| format!("{}: {ty}", Quoted(name)));
                let more = (names.len() > fields).then(|| "..".to_owned());
                format!("{{{}}}", named.take(fields).chain(more).format(", "))
            }
        }
    }
}

/// A demand on types that unification cannot state. It waits until its subject is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constraint {
    pub demand: Demand,
    /// The subject first, and the result, if there is one, last.
    pub types: Vec<Ty>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Demand {
    /// A record, and the type of its field of this name.
    Field(Name),
    /// A tuple, and the type of its part at this index.
    Part(usize),
    /// Two records, and the record with the fields of both.
    Merge,
    /// A bag or a string.
    Append,
    /// A function on bags or a tuple or record of them, the value that it aggregates, and its result.
    Aggregate,
}

/// A polymorphic type: it holds for every choice of its variables that meets the constraints.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    pub(super) ty: Ty,
    pub(super) constraints: Vec<Constraint>,
}

impl Signature {
    pub fn of(data: &Type) -> Self {
        let mut next = 0..;
        Self { ty: Ty::of(data, &mut || Ty::Variable(next.next().expect("endless"))), constraints: Vec::new() }
    }

    /// Reads a builtin's signature, such as `( a -> b ) -> [ a ] -> [ b ]`, perhaps with one
    /// constraint after `where`. Spaces separate its words.
    pub fn parse(text: &str) -> Self {
        let (ty, constraint) = text.split_once(" where ").map_or((text, None), |(ty, rest)| (ty, Some(rest)));
        let constraint = constraint.map(|constraint| {
            let mut words = constraint.split(' ');
            let demand = match words.next() {
                Some("first") => Demand::Part(0),
                Some("second") => Demand::Part(1),
                Some("append") => Demand::Append,
                _ => Demand::Aggregate,
            };
            Constraint { demand, types: words.map(variable).collect() }
        });
        Self { ty: parse_type(&mut ty.split(' ').peekable()), constraints: constraint.into_iter().collect() }
    }

    /// How many arguments it takes.
    pub fn arity(&self) -> usize {
        let results = std::iter::successors(Some(&self.ty), |ty| match ty {
            Ty::Known(Shape::Function, sides) => Some(&sides[1]),
            _ => None,
        });
        results.count() - 1
    }

    pub fn is_bag(&self) -> bool {
        matches!(self.ty, Ty::Known(Shape::Bag, _))
    }

    pub fn is_record(&self) -> bool {
        matches!(self.ty, Ty::Known(Shape::Record(_), _))
    }

    /// Whether it is the type of data, and known in every part.
    pub fn is_closed(&self) -> bool {
        !self.ty.has(|part| matches!(part, Ty::Variable(_) | Ty::Known(Shape::Function, _)))
    }

    pub fn has_function(&self) -> bool {
        self.ty.has(|part| matches!(part, Ty::Known(Shape::Function, _)))
    }

    /// The same type with no demands on what is unknown in it. It fits wherever this one does.
    pub fn unconstrained(&self) -> Option<Self> {
        (!self.constraints.is_empty()).then(|| Self::plain(&self.ty))
    }

    pub(super) fn plain(ty: &Ty) -> Self {
        Self { ty: ty.clone(), constraints: Vec::new() }
    }

    /// The type of a bag's elements. Any other type is its own.
    pub fn row(&self) -> Self {
        Self::plain(if let Ty::Known(Shape::Bag, element) = &self.ty { &element[0] } else { &self.ty })
    }

    /// A record's fields, or a tuple's parts by their numbers from 1. An unknown type may have any.
    pub fn parts(&self) -> Option<Vec<(Name, Self)>> {
        let Ty::Known(shape, parts) = &self.ty else { return None };
        let names = match shape {
            Shape::Record(names) => names.to_vec(),
            Shape::Tuple => (1..=parts.len()).map(|number| number.to_string().into()).collect(),
            _ => Vec::new(),
        };
        Some(names.into_iter().zip(parts.iter().map(Self::plain)).collect())
    }
}

fn variable(letter: &str) -> Ty {
    Ty::Variable(usize::from(letter.as_bytes()[0] - b'a'))
}

fn parse_type<'a>(words: &mut Peekable<impl Iterator<Item = &'a str>>) -> Ty {
    let ty = match words.next().expect("a signature is whole") {
        "bool" => Ty::simple(Shape::Bool),
        "number" => Ty::simple(Shape::Number),
        "string" => Ty::simple(Shape::Text),
        "date" => Ty::simple(Shape::Time),
        opener @ ("(" | "[") => {
            let mut parts = vec![parse_type(words)];
            while words.next() == Some(",") {
                parts.push(parse_type(words));
            }
            match (opener, parts.len()) {
                ("[", _) => Ty::new(Shape::Bag, parts),
                (_, 1) => parts.remove(0),
                _ => Ty::new(Shape::Tuple, parts),
            }
        }
        letter => variable(letter),
    };
    if words.next_if_eq(&"->").is_some() { Ty::function(ty, parse_type(words)) } else { ty }
}

/// As an error shows it.
impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const FIELDS_SHOWN: usize = 8;
        f.write_str(&self.spelled(FIELDS_SHOWN, &mut |_| "_".into()))
    }
}

/// In full, with a letter for each variable: `[a] -> [b] where a.total: b`.
impl Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut met = IndexSet::new();
        let mut letter = |id| {
            let (number, _) = met.insert_full(id);
            format!("{}{}", char::from(b'a' + (number % 26) as u8), "'".repeat(number / 26))
        };
        let mut spell = |ty: &Ty| ty.spelled(usize::MAX, &mut letter);
        f.write_str(&spell(&self.ty))?;
        for (index, Constraint { demand, types }) in self.constraints.iter().enumerate() {
            let types = types.iter().map(&mut spell).collect_vec();
            let (subject, result) = (&types[0], &types[types.len() - 1]);
            f.write_str(if index == 0 { " where " } else { ", " })?;
            match demand {
                Demand::Field(name) => write!(f, "{subject}.{}: {result}", Quoted(name)),
                Demand::Part(index) => write!(f, "part {} of {subject}: {result}", index + 1),
                Demand::Merge => write!(f, "{{..{subject}, ..{}}}: {result}", types[1]),
                Demand::Append => write!(f, "{subject} is a bag or a string"),
                Demand::Aggregate => write!(f, "{subject} aggregates {} to {result}", types[1]),
            }?;
        }
        Ok(())
    }
}
