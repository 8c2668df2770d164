//! `sum`, `avg` and `variance`. Every total is exact until its one final rounding, so it is the same in any order
//! of rows, and overflows only if the true result does.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, Float64Builder, PrimitiveBuilder};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Field, FieldRef, Float64Type, Int64Type};
use datafusion_common::ScalarValue;
use datafusion_common::{DataFusionError, Result};
use datafusion_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility};

use super::failure::fail;
use super::frames::slides;
use super::kernels::OVERFLOW;
use super::total::{FloatTotal, Spread, Total, WholeTotal};
use super::vector::scale;
use crate::diagnostic::Span;
use crate::optimize::Measure;
use crate::siql::Aggregate;

pub fn function(measure: &Measure) -> Arc<AggregateUDF> {
    Arc::new(Sum::new(measure.function, measure.argument.ty(), measure.span).into())
}

/// The result for each range of the values.
pub fn sliding(function: Aggregate, values: &ArrayRef, frames: &[Range<usize>], span: Span) -> Result<ArrayRef> {
    Sum::new(function, values.data_type(), span).totals().sliding(values, frames)
}

pub fn too_large(span: Span) -> DataFusionError {
    fail(OVERFLOW, span, "the sum is too large".to_owned())
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Sum {
    signature: Signature,
    input: DataType,
    function: Aggregate,
    span: Span,
}

impl Sum {
    fn new(function: Aggregate, input: &DataType, span: Span) -> Self {
        Self { signature: Signature::any(1, Volatility::Immutable), input: input.clone(), function, span }
    }

    fn totals(&self) -> Box<dyn Grouped> {
        match self.input {
            _ if self.function == Aggregate::Variance => Box::new(Totals::<Float64Type, Spread>::new(self)),
            DataType::Int64 => Box::new(Totals::<Int64Type, WholeTotal>::new(self)),
            DataType::Float64 => Box::new(Totals::<Float64Type, FloatTotal>::new(self)),
            _ => Box::new(Totals::<Decimal128Type, WholeTotal>::new(self)),
        }
    }
}

impl AggregateUDFImpl for Sum {
    fn name(&self) -> &str {
        "exact_sum"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.function == Aggregate::Avg { DataType::Float64 } else { self.input.clone() })
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(format!("{}[total]", arguments.name), DataType::BinaryView, true).into()])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Ungrouped(self.totals())))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.totals())
    }
}

trait Grouped: GroupsAccumulator + Debug + Sync {
    fn sliding(&self, values: &ArrayRef, frames: &[Range<usize>]) -> Result<ArrayRef>;
}

impl<A: ArrowPrimitiveType + Debug + Send + Sync, T: Total<A::Native>> Grouped for Totals<A, T> {
    fn sliding(&self, values: &ArrayRef, frames: &[Range<usize>]) -> Result<ArrayRef> {
        let numbers = |rows: Range<usize>| {
            rows.filter(|row| values.is_valid(*row)).map(|row| values.as_primitive::<A>().value(row))
        };
        let (mut results, mut held, mut total) = (Results::<A>::new(&self.sum), 0..0, T::default());
        for frame in frames {
            if !(slides(&held, frame) && numbers(held.start..frame.start).all(|number| total.remove(number))) {
                (held, total) = (frame.start..frame.start, T::default());
            }
            numbers(held.end..frame.end).for_each(|number| total.add(number));
            held = frame.clone();
            results.push(&total)?;
        }
        Ok(results.finish())
    }
}

/// What the function makes of each total: a mean, or else a number of the input's type.
struct Results<'a, A: ArrowPrimitiveType> {
    sum: &'a Sum,
    means: Float64Builder,
    others: PrimitiveBuilder<A>,
}

impl<'a, A: ArrowPrimitiveType> Results<'a, A> {
    fn new(sum: &'a Sum) -> Self {
        Self { sum, means: Float64Builder::new(), others: PrimitiveBuilder::new().with_data_type(sum.input.clone()) }
    }

    #[inline]
    fn push(&mut self, total: &impl Total<A::Native>) -> Result<()> {
        let overflow = || too_large(self.sum.span);
        match (self.sum.function, total.count()) {
            (Aggregate::Avg, 0) => self.means.append_null(),
            (Aggregate::Avg, _) => self.means.append_value(total.mean(scale(&self.sum.input)).ok_or_else(overflow)?),
            (Aggregate::SumOrNull, 0) | (Aggregate::Variance, 0 | 1) => self.others.append_null(),
            _ => self.others.append_value(total.result().ok_or_else(overflow)?),
        }
        Ok(())
    }

    fn finish(mut self) -> ArrayRef {
        if self.sum.function == Aggregate::Avg { Arc::new(self.means.finish()) } else { Arc::new(self.others.finish()) }
    }
}

#[derive(Debug)]
struct Totals<A, T> {
    sum: Sum,
    totals: Vec<T>,
    input: std::marker::PhantomData<A>,
}

impl<A: ArrowPrimitiveType, T: Total<A::Native>> Totals<A, T> {
    fn new(sum: &Sum) -> Self {
        Self { sum: sum.clone(), totals: Vec::new(), input: std::marker::PhantomData }
    }
}

fn states<N, T: Total<N>>(totals: impl Iterator<Item = T>) -> Vec<ArrayRef> {
    let (mut states, mut bytes) = (arrow::array::BinaryViewBuilder::new(), Vec::new());
    for total in totals {
        bytes.clear();
        total.save(&mut bytes);
        states.append_value(&bytes);
    }
    vec![Arc::new(states.finish() as BinaryViewArray)]
}

impl<A: ArrowPrimitiveType + Send, T: Total<A::Native>> GroupsAccumulator for Totals<A, T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.totals.resize_with(count, T::default);
        let values = values[0].as_primitive::<A>();
        match values.nulls() {
            None => values.values().iter().zip(groups).for_each(|(value, group)| self.totals[*group].add(*value)),
            Some(valid) => valid.valid_indices().for_each(|row| self.totals[groups[row]].add(values.value(row))),
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.totals.resize_with(count, T::default);
        let states = states[0].as_binary_view();
        groups.iter().enumerate().for_each(|(row, group)| self.totals[*group].merge(states.value(row)));
        Ok(())
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(states(emit.take_needed(&mut self.totals).into_iter()))
    }

    fn convert_to_state(&self, values: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        Ok(states(values[0].as_primitive::<A>().iter().map(|value| {
            let mut total = T::default();
            value.into_iter().for_each(|value| total.add(value));
            total
        })))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let mut results = Results::<A>::new(&self.sum);
        emit.take_needed(&mut self.totals).iter().try_for_each(|total| results.push(total))?;
        Ok(results.finish())
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<T>()
    }
}

/// The totals of one group.
#[derive(Debug)]
struct Ungrouped(Box<dyn Grouped>);

impl Ungrouped {
    /// Makes the group exist even if no row came.
    fn group(&mut self) -> Result<&mut dyn Grouped> {
        self.0.merge_batch(&[Arc::new(BinaryViewArray::new_null(0))], &[], 1)?;
        Ok(&mut *self.0)
    }
}

impl Accumulator for Ungrouped {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.update_batch(values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&self.group()?.state(EmitTo::All)?[0], 0)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.group()?.evaluate(EmitTo::All)?, 0)
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
