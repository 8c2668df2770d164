//! The checked values at one place in some rows, and the arrays made of them.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::buffer::NullBuffer;
use foldhash::HashMap;

use super::syntax::{self, as_text, unquote};
use crate::io::cells::{Mark, Reading};
use crate::io::nested::{bags, records};
use crate::value::Type;

/// How many different names the objects at one place may have. More are the keys of a map.
pub const MOST_NAMES: usize = 1000;
const CHECKED: &str = "the value was checked";

/// Only values that are not null take room, so that many rare fields cost little.
#[derive(Default)]
pub struct Values<'a> {
    /// Each value's JSON, after the number of its row or element.
    pub present: Vec<(usize, &'a str)>,
    fields: OnceCell<Fields<'a>>,
    elements: OnceCell<Box<Elements<'a>>>,
}

#[derive(Default)]
pub struct Fields<'a> {
    pub values: Vec<(Cow<'a, str>, Values<'a>)>,
    positions: HashMap<Cow<'a, str>, usize>,
}

#[derive(Default)]
pub struct Elements<'a> {
    pub values: Values<'a>,
    /// Of each array that is present.
    lengths: Vec<usize>,
}

impl<'a> Values<'a> {
    #[inline]
    pub fn push(&mut self, slot: usize, value: &'a str) {
        if !value.starts_with('n') {
            self.present.push((slot, value));
        }
    }

    /// The members of the objects among them. One name past the limit is kept, which shows that it was passed.
    pub fn fields(&self) -> &Fields<'a> {
        self.fields.get_or_init(|| {
            let Fields { mut values, mut positions } = Fields::default();
            for &(slot, object) in self.present.iter().filter(|(_, value)| value.starts_with('{')) {
                let mut position = 0;
                let split = syntax::members(object.as_bytes(), 0, |name, start| {
                    let (name, end) = (unquote(&object[name]), syntax::value(object.as_bytes(), start, 0)?);
                    if values.get(position).is_none_or(|(next, _)| *next != name) {
                        position = positions.get(&name).copied().unwrap_or(values.len());
                    }
                    if position == values.len() && position <= MOST_NAMES {
                        positions.insert(name.clone(), position);
                        values.push((name, Values::default()));
                    }
                    values.get_mut(position).into_iter().for_each(|(_, values)| values.push(slot, &object[start..end]));
                    position += 1;
                    Ok(end)
                });
                split.expect(CHECKED);
            }
            Fields { values, positions }
        })
    }

    /// The elements of the arrays among them, numbered through all the arrays.
    pub fn elements(&self) -> &Elements<'a> {
        self.elements.get_or_init(|| {
            let (mut elements, mut count) = (Box::<Elements>::default(), 0);
            for &(_, array) in self.present.iter().filter(|(_, value)| value.starts_with('[')) {
                let before = count;
                let split = syntax::elements(array.as_bytes(), 0, |start| {
                    let end = syntax::value(array.as_bytes(), start, 0)?;
                    elements.values.push(count, &array[start..end]);
                    count += 1;
                    Ok(end)
                });
                split.expect(CHECKED);
                elements.lengths.push(count - before);
            }
            elements
        })
    }

    /// An array with so many slots. It is right if the type is that of their shape, or a wider one.
    pub fn array(&self, count: usize, ty: &Type) -> ArrayRef {
        let slots = self.slots(count);
        let scalars = |reading: Reading| reading.array(self.slots(count).map(Option::unwrap_or_default));
        let present = || self.slots(count).map(|value| value.is_some()).collect::<NullBuffer>();
        match ty {
            Type::Null | Type::Tuple(_) => scalars(Reading::Null),
            Type::Bool => scalars(Reading::Bool),
            Type::Int => scalars(Reading::Int(Mark::Point)),
            Type::Decimal(scale) => scalars(Reading::Decimal(Mark::Point, *scale)),
            Type::Float => scalars(Reading::Float(Mark::Point)),
            Type::Date | Type::Timestamp => {
                Reading::iso(*ty == Type::Timestamp).array(slots.map(|value| value.map(as_text).unwrap_or_default()))
            }
            Type::Text | Type::Xml { .. } => {
                Arc::new(slots.map(|value| value.map(as_text)).collect::<StringViewArray>())
            }
            Type::Record(fields) => {
                let (Fields { values, positions }, none) = (self.fields(), Values::default());
                let values = |name: &str| positions.get(name).map_or(&none, |position| &values[*position].1);
                records(fields.iter().map(|(name, ty)| (&**name, values(name).array(count, ty))), present())
            }
            Type::Bag { element, .. } => {
                let Elements { values, lengths } = self.elements();
                let (elements, mut lengths) = (values.array(lengths.iter().sum(), element), lengths.iter());
                let lengths = slots.map(|array| array.and_then(|_| lengths.next().copied()).unwrap_or(0));
                bags(elements, lengths.collect(), Some(present()))
            }
        }
    }

    pub fn slots(&self, count: usize) -> impl ExactSizeIterator<Item = Option<&'a str>> {
        let mut present = self.present.iter().peekable();
        (0..count).map(move |slot| present.next_if(|(own, _)| *own == slot).map(|(_, value)| *value))
    }
}
