use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use itertools::Itertools;
use parquet::data_type::{self as physical, ByteArray, Int96};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::io::columnar::tests::{GROUP_ROWS, batch, decimals, parquet, survives_damage};
use crate::io::tests::{Fixture, rows};
use crate::value::{Decimal, Type, Value};

/// A file whose one column, `x`, is this array.
fn column(array: impl Array + 'static) -> Fixture {
    Fixture::new("t.parquet", parquet(&batch([("x", Arc::new(array))])))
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

#[test]
fn int96_timestamps_are_exact() {
    let last_day = |nanos| stored::<physical::Int96Type>("int96 x", Int96::from(vec![nanos, 0, 5_373_484]));
    last_day(1000).gives("x:Timestamp\n9999-12-31T00:00:00.000001");
    last_day(1001).fails(&["finer than a microsecond"]);
}

#[test]
fn annotated_bytes_are_text() {
    for annotation in ["ENUM", "JSON", "UTF8"] {
        let text = |bytes: &[u8]| stored::<physical::ByteArrayType>(&format!("binary x ({annotation})"), bytes.into());
        text(b"1").gives("x:Text\n1");
        text(b"\xFF").fails(&[]);
    }
    let uuid = ByteArray::from((0..16).collect_vec()).into();
    stored::<physical::FixedLenByteArrayType>("fixed_len_byte_array(16) x (UUID)", uuid)
        .gives("x:Text\n00010203-0405-0607-0809-0a0b0c0d0e0f");
    let interval = ByteArray::from([14, 3, 90_500].map(u32::to_le_bytes).concat()).into();
    stored::<physical::FixedLenByteArrayType>("fixed_len_byte_array(12) x (INTERVAL)", interval)
        .gives("x:Text\nP14M3DT90.5S");
}

#[test]
fn a_dictionary_entry_that_no_row_uses_need_not_fit() {
    let file = parquet(&batch([(
        "x",
        Arc::new(TimestampNanosecondArray::from(vec![1000, 1001, 1000, 1001, 1000, 1001, 1000, 1001])),
    )]));
    // The codes 0, 1, 0, 1, ... are one byte, after their width and the header of their run.
    let codes = file.windows(3).position(|bytes| bytes == [1, 3, 0b1010_1010]).unwrap() + 2;
    let only_first = [&file[..codes], &[0], &file[codes + 1..]].concat();
    Fixture::new("t.parquet", file).fails(&["finer than a microsecond"]);
    Fixture::new("t.parquet", only_first).gives(&format!("x:Timestamp{}", "\n1970-01-01T00:00:00.000001".repeat(8)));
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
fn a_column_is_full_only_if_no_row_group_has_a_null() {
    let is_full = |fixture: Fixture| fixture.open().unwrap().is_full(0);
    let ints = |null: i32| Int32Array::from_iter((0..25_000).map(|int| (int != null).then_some(int)));
    assert!(is_full(column(ints(-1))));
    assert!(!is_full(column(ints(0))) && !is_full(column(ints(24_999))));
    assert!(!is_full(column(StringArray::from(vec![Some("a"), None]))));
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
fn deep_nesting_is_refused() {
    // A footer in Thrift's compact form: a root, groups within one another, and an int. `fields` counts them all.
    let nested = |groups: usize, fields: &[u8]| {
        let (root, group) = (b"\x48\x01r\x15\x02\0", b"\x35\x02\x18\x01g\x15\x02\0".repeat(groups));
        let footer =
            [b"\x15\x02\x19\xFC", fields, root, &group, b"\x15\x02\x25\x02\x18\x01x\0\x16\0\x19\x0C\0"].concat();
        Fixture::new("t.parquet", [b"PAR1", &*footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat())
    };
    assert_eq!(nested(59, &[61]).open().unwrap().columns()[0].1.width(), 60);
    nested(60, &[62]).fails(&["`g`", "60 deep"]);
    nested((1 << 14) - 2, &[0x80, 0x80, 1]).fails(&["`g`", "60 deep"]);
    nested(0, &[0x80, 0x80, 0x80, 1]).fails(&["200000 columns"]);
}

#[test]
fn a_damaged_file_never_panics() {
    Fixture::new("t.parquet", "").fails(&["not Parquet"]);
    Fixture::new("t.parquet", "id,name\n1,Ann\n").fails(&["not Parquet"]);
    let whole = parquet(&batch([
        ("price", Arc::new(decimals(vec![1, 2, 1]))),
        ("name", Arc::new(StringArray::from(vec![Some("a"), None, Some("longer than twelve bytes")]))),
    ]));
    survives_damage("t.parquet", &whole);
}

#[test]
fn a_globs_named_folders_are_columns() {
    let files = |folders: &[&str]| {
        let fixture = column(Int64Array::from(vec![7]));
        for folder in folders.iter().map(|folder| fixture.path().with_file_name(folder)) {
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::copy(fixture.path(), folder.join("t.parquet")).unwrap();
        }
        fixture.at("*/**/*.parquet")
    };
    let folders = ["y=1/c=a%2Fb/x=0", "y=2/c=NULL/x=0", "y=__HIVE_DEFAULT_PARTITION__/c=3/x=0"];
    let table = files(&folders).open().unwrap();
    assert_eq!(Type::Record(table.columns().into()).to_string(), "{x: int, y: int, c: string}");
    let bounds = |column| (0..3).map(|part| table.bounds(part, column)).collect_vec();
    let only = |value: Value| Some((value.clone(), value));
    assert_eq!(bounds(1), [only(Value::Int(1)), only(Value::Int(2)), None]);
    assert_eq!(bounds(2), [only(Value::text("a/b")), None, only(Value::text("3"))]);
    files(&["y=1", "y=2"]).declare("y", Type::Text).gives("x:Int y:Text\n7|1\n7|2");
    files(&["y=1", "z=2"]).gives("x:Int\n7\n7");
    files(&["y=1"]).at("y=1/t.parquet").gives("x:Int\n7");
    let misfit = files(&["y=a"]).declare("y", Type::Int).try_show().unwrap_err();
    assert!(misfit.message.contains("column `y` does not fit"), "{}", misfit.message);
}
