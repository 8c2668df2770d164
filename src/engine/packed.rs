//! Rows that wait in less memory: an int or a decimal takes 32 or 64 bits, where its whole column fits in those.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};

use super::batch::Batch;

pub struct Packed {
    batch: Batch,
    types: Vec<DataType>,
}

impl Packed {
    pub fn new(batch: Batch) -> Self {
        let pack = |array: &ArrayRef| match array.data_type() {
            DataType::Int64 => narrowed::<Int64Type, Int32Type>(array),
            DataType::Decimal128(..) => {
                narrowed::<Decimal128Type, Int32Type>(array).or_else(|| narrowed::<Decimal128Type, Int64Type>(array))
            }
            _ => None,
        };
        let arrays = batch.arrays.iter().map(|array| pack(array).unwrap_or_else(|| array.clone())).collect();
        Self { types: batch.arrays.iter().map(|it| it.data_type().clone()).collect(), batch: Batch { arrays, ..batch } }
    }

    pub fn bytes(&self) -> usize {
        self.batch.bytes()
    }

    pub fn rows(&self) -> usize {
        self.batch.rows
    }

    pub fn unpack(&self) -> Batch {
        let unpack = |(array, ty): (&ArrayRef, &DataType)| match (array.data_type(), ty) {
            (own, _) if own == ty => array.clone(),
            (_, DataType::Int64) => widened::<Int32Type, Int64Type>(array, ty),
            (DataType::Int32, _) => widened::<Int32Type, Decimal128Type>(array, ty),
            _ => widened::<Int64Type, Decimal128Type>(array, ty),
        };
        Batch { arrays: self.batch.arrays.iter().zip(&self.types).map(unpack).collect(), rows: self.batch.rows }
    }
}

fn narrowed<Wide: ArrowPrimitiveType, Narrow: ArrowPrimitiveType<Native: TryFrom<Wide::Native>>>(
    array: &ArrayRef,
) -> Option<ArrayRef> {
    let narrow: PrimitiveArray<Narrow> = array.as_primitive::<Wide>().try_unary(TryFrom::try_from).ok()?;
    Some(Arc::new(narrow))
}

fn widened<Narrow: ArrowPrimitiveType, Wide: ArrowPrimitiveType<Native: From<Narrow::Native>>>(
    array: &ArrayRef,
    ty: &DataType,
) -> ArrayRef {
    Arc::new(array.as_primitive::<Narrow>().unary::<_, Wide>(From::from).with_data_type(ty.clone()))
}

#[cfg(test)]
mod tests {
    use arrow::array::{Decimal128Array, Int64Array};

    use super::*;

    #[test]
    fn values_come_back_as_they_were_at_the_edges_of_each_width() {
        let edges = [i32::MAX.into(), i32::MIN.into(), 1 << 31, i64::MIN.into(), 1 << 63, 10i128.pow(37)];
        for (edge, widths) in edges.into_iter().zip([(4, 4), (4, 4), (8, 8), (8, 8), (16, 4), (16, 4)]) {
            let decimals = Decimal128Array::from(vec![Some(-1), None, Some(edge)]).with_precision_and_scale(38, 2);
            let ints = Int64Array::from(vec![Some(7), None, edge.try_into().ok()]);
            let batch = Batch { arrays: vec![Arc::new(decimals.unwrap()), Arc::new(ints)], rows: 3 };
            let packed = Packed::new(batch.clone());
            assert_eq!(packed.unpack().arrays, batch.arrays);
            assert_eq!(packed.bytes(), 3 * (widths.0 + widths.1));
        }
    }
}
