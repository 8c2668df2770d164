use std::fs;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Int8Type, Int32Type, Schema, i256};
use arrow_ipc::writer::FileWriter;
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::Mark;
use crate::io::tests::{Fixture, rows};
use crate::value::Type;

pub const GROUP_ROWS: usize = 10_000;

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

pub fn parquet(batch: &RecordBatch) -> Vec<u8> {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(GROUP_ROWS)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn arrow(batch: &RecordBatch) -> Vec<u8> {
    let mut writer = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn decimals(units: Vec<i128>) -> Decimal128Array {
    Decimal128Array::from(units).with_precision_and_scale(15, 2).unwrap()
}

/// Reading must end, in rows or in an error, whichever byte is wrong.
pub fn survives_damage(name: &str, whole: &[u8]) {
    for (position, byte) in (0..whole.len()).cartesian_product([0, 0x7F]) {
        let mut damaged = whole.to_vec();
        damaged[position] = byte;
        if let Err(error) = Fixture::new(name, damaged).try_show() {
            assert!(error.message.starts_with(name), "{error}");
        }
    }
}

/// The same rows in each format.
struct Both([Fixture; 2]);

impl Both {
    fn new(batch: &RecordBatch) -> Self {
        Self([Fixture::new("t.parquet", parquet(batch)), Fixture::new("t.arrow", arrow(batch))])
    }

    fn declare(self, column: &str, ty: Type) -> Self {
        Self(self.0.map(|fixture| fixture.declare(column, ty.clone())))
    }

    #[track_caller]
    fn gives(&self, expected: &str) {
        for fixture in &self.0 {
            fixture.gives(expected);
        }
    }

    /// The one column's type as a script spells it, and its values.
    #[track_caller]
    fn holds(&self, ty: &str, values: &[&str]) {
        for fixture in &self.0 {
            let table = fixture.open().unwrap();
            assert_eq!(table.columns()[0].1.to_string(), ty);
            assert_eq!(rows(&*table, 0, &[0], None).unwrap(), values);
        }
    }

    #[track_caller]
    fn fails(&self, mentions: &[&str]) {
        for fixture in &self.0 {
            fixture.fails(mentions);
        }
    }
}

/// Files whose one column, `x`, is this array.
fn column(array: impl Array + 'static) -> Both {
    Both::new(&batch([("x", Arc::new(array))]))
}

fn marked(mark: Mark, array: ArrayRef) -> Both {
    let field = mark.put_on(Field::new("x", array.data_type().clone(), true));
    Both::new(&RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![array]).unwrap())
}

fn ints(values: &[i32]) -> ArrayRef {
    Arc::new(Int32Array::from(values.to_vec()))
}

fn lists() -> ListArray {
    ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(2), None, Some(1)]), None, Some(vec![])])
}

/// The files `0.parquet`, `1.parquet` and so on.
fn glob(batches: &[RecordBatch]) -> Fixture {
    let fixture = Fixture::new("0.parquet", "");
    for (number, batch) in batches.iter().enumerate() {
        fs::write(fixture.path().with_file_name(format!("{number}.parquet")), parquet(batch)).unwrap();
    }
    fixture.at("*.parquet")
}

#[test]
fn numbers_keep_their_values() {
    column(Int8Array::from(vec![Some(-8), None])).gives("x:Int\n-8\n-");
    column(UInt32Array::from(vec![u32::MAX])).gives("x:Int\n4294967295");
    column(UInt64Array::from(vec![u64::MAX])).fails(&["`x`", "18446744073709551615"]);
    column(decimals(vec![-1250])).gives("x:Decimal(2)\n-12.50");
    column(Float32Array::from(vec![0.1, -0.0, f32::MIN_POSITIVE])).gives("x:Float\n0.1\n0.0\n1.1754944e-38");
    column(UInt64Array::from(vec![u64::MAX]))
        .declare("x", Type::Decimal(0))
        .gives("x:Decimal(0)\n18446744073709551615");
    let wide = |scale| {
        Decimal256Array::from(vec![i256::from_i128(5) * i256::from_i128(10).wrapping_pow(38)])
            .with_precision_and_scale(76, scale)
            .unwrap()
    };
    column(wide(2)).fails(&["`x`", "38 digits", "`string`"]);
    column(wide(38)).gives(&format!("x:Text\n5.{}", "0".repeat(38)));
    let table = column(Float64Array::from(vec![-0.0, -f64::NAN])).0[0].open().unwrap();
    let batch = table.read(0, &[0], None).unwrap().next().unwrap().unwrap();
    assert_eq!(batch.column(0).to_data().buffer::<u64>(0), [0, f64::NAN.to_bits()]);
}

#[test]
fn declared_types_convert_exactly_or_fail() {
    column(Int32Array::from(vec![7])).declare("x", Type::Text).gives("x:Text\n7");
    column(Int32Array::from(vec![7])).declare("x", Type::Decimal(9)).gives("x:Decimal(0)\n7");
    column(Int32Array::from(vec![7])).declare("x", Type::Date).fails(&["`x`", "int", "date"]);
    column(Int64Array::from(vec![(1 << 53) + 1])).declare("x", Type::Float).fails(&["9007199254740993"]);
    column(decimals(vec![1200])).declare("x", Type::Int).gives("x:Int\n12");
    column(decimals(vec![1250])).declare("x", Type::Int).fails(&["12.50", "int"]);
    column(Float64Array::from(vec![0.1, 2.25])).declare("x", Type::Decimal(0)).gives("x:Decimal(2)\n0.10\n2.25");
    column(StringArray::from(vec![Some("2024-01-31"), None])).declare("x", Type::Date).gives("x:Date\n2024-01-31\n-");
    column(TimestampSecondArray::from(vec![1])).declare("x", Type::Date).fails(&["00:00:01", "date"]);
    column(NullArray::new(1)).declare("x", Type::Int).gives("x:Int\n-");
}

#[test]
fn times_are_microseconds_in_utc() {
    column(Date64Array::from(vec![86_400_000])).gives("x:Date\n1970-01-02");
    column(Date32Array::from(vec![i32::MAX])).fails(&["`x`", "years 1 to 9999"]);
    column(TimestampSecondArray::from(vec![60]).with_timezone("+05:00")).gives("x:Timestamp\n1970-01-01T00:01:00");
    column(TimestampMillisecondArray::from(vec![i64::MAX])).fails(&["years 1 to 9999"]);
    column(TimestampNanosecondArray::from(vec![1000])).gives("x:Timestamp\n1970-01-01T00:00:00.000001");
    column(TimestampNanosecondArray::from(vec![1001])).fails(&["`x`", "finer than a microsecond"]);
    column(TimestampNanosecondArray::from(vec![1001]).with_timezone("Asia/Tokyo"))
        .declare("x", Type::Text)
        .gives("x:Text\n1970-01-01T00:00:00.000001001");
}

#[test]
fn other_types_are_exact_text_or_null() {
    column(["b", "a", "b"].into_iter().collect::<DictionaryArray<Int8Type>>()).gives("x:Text\nb\na\nb");
    column(Time64MicrosecondArray::from(vec![3_600_500_000])).gives("x:Text\n01:00:00.500");
    column(NullArray::new(2)).gives("x:Null\n-\n-");
    let bytes = || BinaryArray::from_vec(vec![b"a\n", b""]);
    column(bytes()).gives("x:Text\n\\x610a\n\\x");
    column(bytes()).declare("x", Type::Text).gives("x:Text\na\n\n");
    column(BinaryArray::from_vec(vec![b"\xFF"])).declare("x", Type::Text).fails(&["`x`", "UTF-8"]);
    let durations = || DurationMillisecondArray::from(vec![90_500, 0, -10_000]);
    column(durations()).gives("x:Text\nPT90.5S\nPT0S\nPT-10S");
    column(durations()).declare("x", Type::Decimal(0)).gives("x:Decimal(3)\n90.500\n0.000\n-10.000");
}

#[test]
fn structs_are_records_and_lists_are_bags() {
    column(lists()).holds("[int]", &["[2, -, 1]", "-", "[]"]);
    column(LargeListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])])).holds("[int]", &["[1]"]);
    column(FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)]), None], 1))
        .holds("[int]", &["[1]", "-"]);
    let (fields, parts, _) =
        StructArray::try_from(vec![("a", ints(&[1, 2, 3])), ("b", Arc::new(lists()))]).unwrap().into_parts();
    column(StructArray::new(fields, parts, Some(vec![true, true, false].into())))
        .holds("{a: int, b: [int]}", &["{a: 1, b: [2, -, 1]}", "{a: 2, b: -}", "-"]);
    column(MapArray::new_from_strings(["a", "b"].into_iter(), &ints(&[1, 2]), &[0, 2, 2]).unwrap())
        .holds("[{key: string, value: int}]", &["[{key: a, value: 1}, {key: b, value: 2}]", "[]"]);
    column(StructArray::try_from(vec![("a", ints(&[1])), ("a", ints(&[2]))]).unwrap()).fails(&["`x`", "named `a`"]);
    column(lists()).declare("x", Type::Text).fails(&["`x`", "[int]", "string"]);
}

#[test]
fn marks_restore_tuples_bags_and_nulls() {
    let pair: ArrayRef = Arc::new(StructArray::try_from(vec![("1", ints(&[1])), ("2", ints(&[2]))]).unwrap());
    let item = Mark::Tuple.put_on(Field::new("item", pair.data_type().clone(), true));
    let pairs = ListArray::new(item.into(), OffsetBuffer::from_lengths([1]), pair, None);
    for (files, ordered) in [(marked(Mark::Bag, Arc::new(pairs.clone())), false), (column(pairs), true)] {
        for fixture in files.0 {
            assert_eq!(fixture.open().unwrap().columns()[0].1, Type::bag(Type::pair(Type::Int, Type::Int), ordered));
        }
    }
    marked(Mark::Null, new_null_array(&DataType::Boolean, 1)).holds("null", &["-"]);
    marked(Mark::Null, ints(&[1])).fails(&["`x`", "holds values"]);
}

#[test]
fn a_glob_matches_columns_by_name_and_widens_them() {
    let record = |fields: Vec<(&str, ArrayRef)>| Arc::new(StructArray::try_from(fields).unwrap());
    let first = batch([("n", ints(&[1, 2])), ("r", record(vec![("a", ints(&[3, 4])), ("b", ints(&[5, 6]))]))]);
    let price = || Arc::new(decimals(vec![150]));
    let second = batch([("r", record(vec![("b", price()), ("a", Arc::new(NullArray::new(1)))])), ("n", price())]);
    let table = glob(&[first.clone(), first.slice(0, 0), second]).open().unwrap();
    assert_eq!(rows(&*table, 0, &[0, 1], None).unwrap(), ["1.00|{a: 3, b: 5.00}", "2.00|{a: 4, b: 6.00}"]);
    assert_eq!(rows(&*table, 1, &[0, 1], None).unwrap(), ["1.50|{a: -, b: 1.50}"]);
    assert_eq!(table.places(&[1, 2]).unwrap().iter().join(", "), "0.parquet row 2, 2.parquet row 1");
}

#[test]
fn files_that_disagree_are_both_named() {
    let x = |array: ArrayRef| batch([("x", array)]);
    let mixed = || glob(&[x(ints(&[1])), x(Arc::new(StringArray::from(vec!["a"])))]);
    assert_eq!(
        mixed().open().unwrap_err().message,
        "1.parquet, column `x`: its type is string here, but int in 0.parquet"
    );
    mixed().declare("x", Type::Text).gives("x:Text\n1\na");
    let inexact = glob(&[x(Arc::new(Int64Array::from(vec![i64::MAX]))), x(Arc::new(Float64Array::from(vec![0.5])))]);
    let message = inexact.try_show().unwrap_err().message;
    assert!(
        message.starts_with("0.parquet") && message.ends_with("float, which the column has in 1.parquet"),
        "{message}"
    );
    let grown = || glob(&[x(ints(&[1])), batch([("x", ints(&[2])), ("y", ints(&[3]))])]);
    assert_eq!(grown().open().unwrap_err().message, "0.parquet: there is no column `y`, which 1.parquet has");
    let filled = grown().with_text("missingColumns", "null");
    filled.gives("x:Int y:Int\n1|-\n2|3");
    assert_eq!(rows(&*filled.open().unwrap(), 0, &[1], None).unwrap(), ["-"]);
}
