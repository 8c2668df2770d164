//! What the values at one place in the rows say about its type.

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::syntax::unquote;
use super::values::{MOST_NAMES, Values};
use crate::io::cells::{Mark, Number, Plain, iso_has_time};
use crate::io::nested::MOST_FIELDS;
use crate::value::{Decimal, Name, Type};

/// A float holds every whole number of this many digits.
const FLOAT_DIGITS: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Bool,
    Number,
    String,
    Object,
    Array,
}

impl Kind {
    const ALL: [Self; 5] = [Self::Bool, Self::Number, Self::String, Self::Object, Self::Array];

    /// The kind of a value that is not null.
    #[inline]
    pub fn of(value: &str) -> Self {
        match value.as_bytes()[0] {
            b't' | b'f' => Self::Bool,
            b'"' => Self::String,
            b'{' => Self::Object,
            b'[' => Self::Array,
            _ => Self::Number,
        }
    }

    pub fn noun(self) -> &'static str {
        ["a bool", "a number", "a string", "an object", "an array"][self as usize]
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shape {
    /// The offset of the first value of each kind.
    firsts: [Option<u64>; 5],
    numbers: Numbers,
    /// Some string is no ISO date or timestamp.
    has_words: bool,
    has_time: bool,
    fields: Vec<(String, Shape)>,
    element: Option<Box<Shape>>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Numbers {
    whole_digits: usize,
    scale: usize,
    is_float: bool,
    beyond_int: bool,
    /// A float would change a whole number, or has no room for an exponent.
    beyond_float: bool,
}

/// Why a column has no type.
pub enum Conflict {
    /// Two kinds with their offsets, the earlier first, at a path such as `.items[].price`.
    Kinds(String, [(u64, Kind); 2]),
    /// The objects at a path have too many different names, or the column as a whole has.
    Fields(String, usize),
}

impl Shape {
    /// `offset` gives a value's.
    pub fn of(values: &Values, offset: &impl Fn(&str) -> u64) -> Self {
        let mut shape = Self::default();
        for (_, value) in &values.present {
            let kind = Kind::of(value);
            shape.firsts[kind as usize].get_or_insert_with(|| offset(value));
            match kind {
                Kind::Number => shape.numbers.see(value),
                Kind::String if !shape.has_words => match iso_has_time(&unquote(value)) {
                    Some(has_time) => shape.has_time |= has_time,
                    None => shape.has_words = true,
                },
                _ => {}
            }
        }
        if shape.firsts[Kind::Object as usize].is_some() {
            let fields = values.fields().values.iter();
            shape.fields = fields.map(|(name, values)| (name.to_string(), Self::of(values, offset))).collect();
        }
        if shape.firsts[Kind::Array as usize].is_some() {
            shape.element = Some(Box::new(Self::of(&values.elements().values, offset)));
        }
        shape
    }

    /// Adds what later rows say. Once there are too many fields, nothing more matters.
    pub fn merge(&mut self, later: &Self) {
        if self.field_count() <= MOST_FIELDS {
            self.widen(later);
        }
    }

    fn widen(&mut self, later: &Self) {
        self.firsts
            .iter_mut()
            .zip(later.firsts)
            .for_each(|(first, later)| *first = first.iter().chain(&later).min().copied());
        self.numbers.widen(later.numbers);
        self.has_words |= later.has_words;
        self.has_time |= later.has_time;
        let positions: HashMap<String, usize> = self.fields.iter().map(|(name, _)| name.clone()).zip(0..).collect();
        for (name, shape) in &later.fields {
            match positions.get(name) {
                Some(position) => self.fields[*position].1.widen(shape),
                None => self.fields.push((name.clone(), shape.clone())),
            }
        }
        if let Some(element) = &later.element {
            self.element.get_or_insert_default().widen(element);
        }
    }

    fn field_count(&self) -> usize {
        let below = self.fields.iter().map(|(_, shape)| shape).chain(self.element.as_deref());
        self.fields.len() + below.map(Self::field_count).sum::<usize>()
    }

    /// When it first was an object or an array.
    pub fn first_nested(&self) -> Option<u64> {
        self.firsts[Kind::Object as usize..].iter().flatten().min().copied()
    }

    pub fn ty(&self) -> Result<Type, Conflict> {
        let ty = self.type_at("")?;
        if self.field_count() > MOST_FIELDS { Err(Conflict::Fields(String::new(), MOST_FIELDS)) } else { Ok(ty) }
    }

    fn type_at(&self, path: &str) -> Result<Type, Conflict> {
        let kinds = self.firsts.iter().zip(Kind::ALL).filter_map(|(first, kind)| Some(((*first)?, kind)));
        Ok(match kinds.sorted_by_key(|(first, _)| *first).collect_vec()[..] {
            [] => Type::Null,
            [first, second, ..] => return Err(Conflict::Kinds(path.into(), [first, second])),
            [(_, Kind::Bool)] => Type::Bool,
            [(_, Kind::Number)] => self.numbers.ty(),
            [(_, Kind::String)] if self.has_words => Type::Text,
            [(_, Kind::String)] if self.has_time => Type::Timestamp,
            [(_, Kind::String)] => Type::Date,
            [(_, Kind::Object)] if self.fields.len() > MOST_NAMES => {
                return Err(Conflict::Fields(path.into(), MOST_NAMES));
            }
            [(_, Kind::Object)] => {
                let field = |(name, shape): &(String, Self)| {
                    Ok((Name::from(&**name), shape.type_at(&format!("{path}.{name}"))?))
                };
                Type::Record(self.fields.iter().map(field).try_collect()?)
            }
            [(_, Kind::Array)] => {
                let element = self.element.as_ref().expect("it has arrays");
                Type::bag(element.type_at(&format!("{path}[]"))?, true)
            }
        })
    }
}

impl Numbers {
    #[inline]
    fn see(&mut self, number: &str) {
        match Plain::parse(number, Mark::Point) {
            Some(Plain { whole_digits, scale, .. }) if whole_digits <= FLOAT_DIGITS => {
                self.widen(Self { whole_digits, scale, ..Self::default() });
            }
            _ => self.examine(number),
        }
    }

    fn examine(&mut self, number: &str) {
        let Some(parsed) = Number::parse(number, Mark::Point) else {
            return self.widen(Self { is_float: true, beyond_float: true, ..*self });
        };
        let (shape, is_float) = (parsed.shape, parsed.shape.float);
        // `Display` gives the fewest digits that tell a float from the others, and then zeros.
        let beyond_float = shape.whole_digits > FLOAT_DIGITS
            && !(is_float || self.beyond_float)
            && parsed
                .to_float()
                .is_none_or(|float| float.trunc().to_string() != number.split('.').next().unwrap_or(""));
        let (whole_digits, scale, beyond_int) = (shape.whole_digits, shape.scale, shape.beyond_int);
        self.widen(Self { whole_digits, scale, is_float, beyond_int, beyond_float });
    }

    #[inline]
    fn widen(&mut self, other: Self) {
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
        self.is_float |= other.is_float;
        self.beyond_int |= other.beyond_int;
        self.beyond_float |= other.beyond_float;
    }

    /// Digits that no type of number holds stay text.
    fn ty(self) -> Type {
        match self {
            Self { is_float: true, beyond_float: false, .. } => Type::Float,
            _ if self.is_float || self.whole_digits + self.scale > Decimal::DIGITS.into() => Type::Text,
            Self { scale: 0, beyond_int: false, .. } => Type::Int,
            _ => Type::Decimal(self.scale as u8),
        }
    }
}
