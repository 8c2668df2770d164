//! The operations on single values, a column at a time. A kernel never stops at a bad row: it gives
//! null there and notes the row, and the evaluator decides whether that row matters.

mod convert;
mod format;
mod number;
mod pattern;
mod pieces;
mod real;
mod text;
mod time;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, PrimitiveArray, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::cmp;
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use datafusion_common::Result;

use super::bags::Bags;
use super::vector::Vector;
use crate::siql::{Comparison, Function, Op};
pub use number::quotient;

/// Why a value cannot be computed, and what to do about it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cause {
    pub title: &'static str,
    pub hint: &'static str,
}

const TRY: &str = "wrap the call in `try` to get null instead";

pub const OVERFLOW: Cause = Cause {
    title: "overflow: the result does not fit its type",
    hint: "an int has 64 bits and a decimal 38 digits; widen an operand with `toDecimal` or `toFloat`",
};

/// The script words this one itself.
pub const UNMET: Cause = Cause { title: "", hint: "mend the data, or narrow the rows that get here" };

/// One call of a kernel.
pub struct Call<'a> {
    pub operands: &'a [Vector],
    /// The type of the result.
    pub ty: &'a DataType,
    pub rows: usize,
    pub bags: &'a Bags,
    pub faults: Vec<(usize, Cause)>,
}

impl Call<'_> {
    pub fn run(&mut self, op: Op) -> Result<ArrayRef> {
        let operands = self.operands;
        Ok(match op {
            Op::Add | Op::Subtract | Op::Multiply | Op::Divide | Op::Negate => number::arithmetic(self, op),
            Op::Compare(comparison) => Arc::new(match comparison {
                Comparison::Equal => cmp::eq,
                Comparison::NotEqual => cmp::neq,
                Comparison::Less => cmp::lt,
                Comparison::LessEqual => cmp::lt_eq,
                Comparison::Greater => cmp::gt,
                Comparison::GreaterEqual => cmp::gt_eq,
            }(&operands[0], &operands[1])?),
            Op::Same => Arc::new(cmp::not_distinct(&operands[0], &operands[1])?),
            Op::IsNull => Arc::new(arrow::compute::is_null(&operands[0].array)?),
            Op::Not => Arc::new(arrow::compute::not(arrow::array::as_boolean_array(&operands[0].array))?),
            Op::Concat => text::concat(self),
            Op::Cast => convert::convert(self),
            Op::Function(function) => self.function(function)?,
            Op::And
            | Op::Or
            | Op::Coalesce
            | Op::If
            | Op::Try
            | Op::ErrorOf
            | Op::Bag
            | Op::Numbered
            | Op::Xml(_)
            | Op::Member(..) => {
                unreachable!("the evaluator runs these itself")
            }
        })
    }

    fn function(&mut self, function: Function) -> Result<ArrayRef> {
        use Function::*;
        Ok(match function {
            Div | Mod | Abs | Round | Divide | Floor | Ceil => number::function(self, function),
            FloatDivide => number::float_divide(self),
            Demand => self.demand(),
            StripStart | StripEnd | Translate | Repeat | CodePoint | ByteLength | Md5 => {
                text::function(self, function)?
            }
            Character => text::character(self),
            Sqrt | Power | Exp | Ln | Log10 | Sin | Cos | Tan | Asin | Acos | Atan2 => real::function(self, function),
            Like | StartsWith | EndsWith | Contains | IndexOf | Length | EditDistance | Upper | Lower | Trim
            | TrimStart | TrimEnd | PadLeft | PadRight | Reverse | Replace | Substring => {
                text::function(self, function)?
            }
            Env => text::variable(self),
            Split => pieces::split(self)?,
            SplitPart => pieces::split_part(self),
            JoinWith => pieces::join(self)?,
            Matches | Extract | ReplaceRegex => pattern::function(self, function),
            Year | Month | Day | Hour | Minute | SecondOf | Weekday | Week | DayOfYear | DaysBetween
            | SecondsBetween | AddSeconds | AddDays | AddMonths | MakeDate => time::function(self, function),
            ParseDate | ParseTimestamp => format::read(self, function),
            FormatDate => format::write(self),
            ToDate | ToTimestamp | ToInt | ToDecimal | ToFloat | ToString => convert::convert(self),
            ToXml | XmlFile | XPath | XPathTexts | XPathNodes | Xslt | XsltWith | Validate => {
                unreachable!("these are lowered to `Op::Xml`")
            }
        })
    }

    fn demand(&mut self) -> ArrayRef {
        let (operands, rows) = (self.operands, self.rows);
        let unmet = operands[0].rows_where(false, rows);
        self.each_as::<BooleanArray, _>(|row| Some(if unmet.value(row) { Err(UNMET) } else { Ok(true) }))
    }

    /// Computes each row by itself. `None` is a null.
    fn each<T: ArrowPrimitiveType>(&mut self, compute: impl Fn(usize) -> Option<Result<T::Native, Cause>>) -> ArrayRef {
        let values: PrimitiveArray<T> = self.noting_faults(compute).collect();
        Arc::new(values.with_data_type(self.ty.clone()))
    }

    /// Like [`Self::each`], for texts and bools.
    fn each_as<A, T>(&mut self, compute: impl Fn(usize) -> Option<Result<T, Cause>>) -> ArrayRef
    where
        A: Array + FromIterator<Option<T>> + 'static,
    {
        Arc::new(self.noting_faults(compute).collect::<A>())
    }

    fn noting_faults<T>(
        &mut self,
        compute: impl Fn(usize) -> Option<Result<T, Cause>>,
    ) -> impl Iterator<Item = Option<T>> {
        (0..self.rows).map(move |row| compute(row)?.map_err(|cause| self.faults.push((row, cause))).ok())
    }

    fn each_text<S: AsRef<str>>(&self, compute: impl Fn(usize) -> Option<S>) -> ArrayRef {
        Arc::new((0..self.rows).map(compute).collect::<StringViewArray>())
    }

    /// Like [`Self::each`] over the first and last operand, but in a tight loop unless a row fails.
    fn pairwise<A: ArrowPrimitiveType, R: ArrowPrimitiveType>(
        &mut self,
        compute: impl Fn(A::Native, A::Native) -> Result<R::Native, Cause>,
    ) -> ArrayRef {
        use arrow::array::AsArray;
        let (a, b) = (&self.operands[0], &self.operands[self.operands.len() - 1]);
        let (these, those) = (a.array.as_primitive::<A>().values(), b.array.as_primitive::<A>().values());
        let mut failed = false;
        let mut one = |a: &A::Native, b: &A::Native| {
            let result = compute(*a, *b);
            failed |= result.is_err();
            result.unwrap_or_default()
        };
        let values: Vec<R::Native> = match (a.repeated, b.repeated) {
            (true, false) => those.iter().map(|b| one(&these[0], b)).collect(),
            (false, true) => these.iter().map(|a| one(a, &those[0])).collect(),
            _ => these.iter().zip(those).map(|(a, b)| one(a, b)).collect(),
        };
        if failed {
            let (a, b) = (a.values::<A>(), b.values::<A>());
            return self.each::<R>(|row| Some(compute(a(row)?, b(row)?)));
        }
        let nulls = NullBuffer::union(a.nulls(self.rows).as_ref(), b.nulls(self.rows).as_ref());
        Arc::new(PrimitiveArray::<R>::new(values.into(), nulls).with_data_type(self.ty.clone()))
    }
}

/// Reads what `prepare` makes of a row's text. It runs only once where all rows have the same text.
fn prepared<'a, T: Clone>(texts: &'a Vector, prepare: impl Fn(&'a str) -> T) -> impl Fn(usize) -> Option<T> {
    let text = texts.texts();
    let shared = texts.repeated.then(|| text(0).map(&prepare));
    move |row| shared.clone().unwrap_or_else(|| text(row).map(&prepare))
}
