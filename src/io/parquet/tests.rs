use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{Int8Type, Int32Type};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::data_type::{self as physical, ByteArray, Int96};
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::parser::parse_message_type;
use itertools::Itertools;

use crate::io::tests::{Fixture, rows};
use crate::value::{Decimal, Type, Value};

const GROUP_ROWS: usize = 10_000;

fn encode(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(GROUP_ROWS)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// A file whose one column, `x`, is this array.
fn column(array: impl Array + 'static) -> Fixture {
    Fixture::new("t.parquet", encode(vec![("x", Arc::new(array))]))
}

/// A file of one value, in a column that Arrow's writer does not make.
fn stored<T: physical::DataType>(field: &str, value: T::T) -> Fixture {
    let schema = Arc::new(parse_message_type(&format!("message m {{ required {field}; }}")).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(&[value], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    Fixture::new("t.parquet", writer.into_inner().unwrap())
}

fn decimals(units: Vec<i128>) -> Decimal128Array {
    Decimal128Array::from(units).with_precision_and_scale(15, 2).unwrap()
}

#[test]
fn numbers_keep_their_values() {
    column(Int8Array::from(vec![Some(-8), None])).gives("x:Int\n-8\n-");
    column(UInt32Array::from(vec![u32::MAX])).gives("x:Int\n4294967295");
    column(UInt64Array::from(vec![u64::MAX])).fails(&["`x`", "18446744073709551615"]);
    column(decimals(vec![-1250])).gives("x:Decimal(2)\n-12.50");
    column(Float32Array::from(vec![0.1, -0.0, f32::MIN_POSITIVE])).gives("x:Float\n0.1\n0.0\n1.1754944e-38");
    let table = column(Float64Array::from(vec![-0.0, -f64::NAN])).open().unwrap();
    let batch = table.read(0, &[0], None).unwrap().next().unwrap().unwrap();
    assert_eq!(batch.column(0).to_data().buffer::<u64>(0), [0, f64::NAN.to_bits()]);
}

#[test]
fn times_are_microseconds_in_utc() {
    column(Date64Array::from(vec![86_400_000])).gives("x:Date\n1970-01-02");
    column(Date32Array::from(vec![i32::MAX])).fails(&["`x`", "years 1 to 9999"]);
    column(TimestampSecondArray::from(vec![60]).with_timezone("+05:00")).gives("x:Timestamp\n1970-01-01T00:01:00");
    column(TimestampMillisecondArray::from(vec![i64::MAX])).fails(&["years 1 to 9999"]);
    column(TimestampNanosecondArray::from(vec![1000])).gives("x:Timestamp\n1970-01-01T00:00:00.000001");
    column(TimestampNanosecondArray::from(vec![1001])).fails(&["`x`", "finer than a microsecond"]);
    let last_day = |nanos| stored::<physical::Int96Type>("int96 x", Int96::from(vec![nanos, 0, 5_373_484]));
    last_day(1000).gives("x:Timestamp\n9999-12-31T00:00:00.000001");
    last_day(1001).fails(&["finer than a microsecond"]);
}

#[test]
fn other_types_are_text_or_null() {
    column(["b", "a", "b"].into_iter().collect::<DictionaryArray<Int8Type>>()).gives("x:Text\nb\na\nb");
    column(Time64MicrosecondArray::from(vec![3_600_500_000])).gives("x:Text\n01:00:00.500");
    column(NullArray::new(2)).gives("x:Null\n-\n-");
    for annotation in ["ENUM", "JSON", "UTF8"] {
        let text = |bytes: &[u8]| stored::<physical::ByteArrayType>(&format!("binary x ({annotation})"), bytes.into());
        text(b"1").gives("x:Text\n1");
        text(b"\xFF").fails(&[]);
    }
    let uuid = ByteArray::from((0..16).collect_vec()).into();
    stored::<physical::FixedLenByteArrayType>("fixed_len_byte_array(16) x (UUID)", uuid)
        .gives("x:Text\n00010203-0405-0607-0809-0a0b0c0d0e0f");
}

#[test]
fn an_unreadable_column_leaves_the_others_usable() {
    let list: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])]));
    let pair = StructArray::try_from(vec![("a", list.clone()), ("b", list)]).unwrap();
    let columns: Vec<(_, ArrayRef)> = vec![("pair", Arc::new(pair)), ("id", Arc::new(Int32Array::from(vec![7])))];
    let fixture = Fixture::new("t.parquet", encode(columns));
    fixture.fails(&["`pair`", "nested"]);
    let table = fixture.open().unwrap();
    assert_eq!(rows(&*table, 0, &[1], None).unwrap(), ["7"]);
    assert_eq!((table.bounds(0, 0), table.bounds(0, 1)), (None, Some((Value::Int(7), Value::Int(7)))));
    column(BinaryArray::from_vec(vec![b"a"])).fails(&["`x`", "binary"]);
    column(BinaryArray::from_vec(vec![b"a"])).declare("x", Type::Text).gives("x:Text\na");
    column(DurationSecondArray::from(vec![1])).fails(&["durations"]);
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
fn bounds_are_in_the_final_type_or_absent() {
    let bounds = |fixture: Fixture| fixture.open().unwrap().bounds(0, 0);
    let decimal = |units| Value::Decimal(Decimal { units, scale: 2 });
    assert_eq!(bounds(column(decimals(vec![5, -3]))), Some((decimal(-3), decimal(5))));
    assert_eq!(bounds(column(StringArray::from(vec!["é", "a"]))), Some((Value::text("a"), Value::text("é"))));
    assert_eq!(
        bounds(column(UInt32Array::from(vec![u32::MAX, 1]))),
        Some((Value::Int(1), Value::Int(u32::MAX.into())))
    );
    assert_eq!(bounds(column(Float64Array::from(vec![1.0, f64::NAN]))), None);
    assert_eq!(bounds(column(Int32Array::from(vec![None]))), None);
    assert_eq!(bounds(column(Int32Array::from(vec![9, 10])).declare("x", Type::Text)), None);
}

#[test]
fn a_selection_picks_rows_of_one_row_group() {
    let table = column(Int32Array::from_iter_values(0..25_000)).open().unwrap();
    assert_eq!(table.parts(), [0..10_000, 10_000..20_000, 20_000..25_000]);
    for step in [1, 2, 997, usize::MAX] {
        // Sliced, so that the bits do not start at the buffer's start.
        let selection = BooleanBuffer::collect_bool(GROUP_ROWS + 3, |bit| bit % step == 0).slice(3, GROUP_ROWS);
        let expected = selection.set_indices().map(|row| (GROUP_ROWS + row).to_string()).collect_vec();
        assert_eq!(rows(&*table, 1, &[0], Some(&selection)).unwrap(), expected);
    }
}

#[test]
fn a_changed_file_is_an_error() {
    let fixture = column(Int32Array::from(vec![1]));
    let table = fixture.open().unwrap();
    std::fs::write(fixture.path(), encode(vec![("x", Arc::new(Int32Array::from(vec![1, 2])))])).unwrap();
    assert!(rows(&*table, 0, &[0], None).unwrap_err().message.contains("changed"));
}

#[test]
fn a_damaged_file_never_panics() {
    Fixture::new("t.parquet", "").fails(&["not Parquet"]);
    Fixture::new("t.parquet", "id,name\n1,Ann\n").fails(&["not Parquet"]);
    let whole = encode(vec![
        ("price", Arc::new(decimals(vec![1, 2, 1]))),
        ("name", Arc::new(StringArray::from(vec![Some("a"), None, Some("longer than twelve bytes")]))),
    ]);
    for (position, byte) in (0..whole.len()).cartesian_product([0, 0x7F]) {
        let mut damaged = whole.clone();
        damaged[position] = byte;
        let _ = Fixture::new("t.parquet", damaged).try_show();
    }
}
