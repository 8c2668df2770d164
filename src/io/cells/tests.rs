use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Decimal128Type;

use super::{Spelling, TextColumn, convert};
use crate::value::Type;

#[test]
fn columns_in_memory_share_their_decimal_mark() {
    let column = |name, cells| TextColumn { name, declared: None, cells };
    let columns = [column("a", &["", "1,234"]), column("b", &["0,5", "NA"])];
    let (ty, values) = &convert(&columns, &Spelling::default()).unwrap()[0];
    assert_eq!(*ty, Type::Decimal(3));
    assert_eq!(Vec::from_iter(values.as_primitive::<Decimal128Type>()), [None, Some(1234)]);

    let fault = convert(&columns[..1], &Spelling::default()).unwrap_err();
    assert_eq!((fault.row, &*fault.cause), (Some(1), r#""1,234" in column `a` could be a fraction or thousands"#));
}

#[test]
fn every_cell_that_cannot_be_of_the_declared_type_is_listed() {
    let column = TextColumn { name: "n", declared: Some(&Type::Int), cells: &["x", "007", "", "1.5", "NA"] };
    let rows = Vec::from_iter(column.misfits(&Spelling::default()).iter().map(|fault| fault.row));
    assert_eq!(rows, [Some(0), Some(3)]);
}
