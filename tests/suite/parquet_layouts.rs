//! Parquet files in every layout that a writer may choose give the values that were written.

use std::fs::File;
use std::sync::Arc;

use arrow::array::*;
use fastrand::Rng;
use iql::{Answer, Decimal, Options, Script, Session, Value};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};

/// The same numbers in each type, as arrays and as the values that they should give.
fn columns(numbers: &[Option<i64>]) -> Vec<(&'static str, ArrayRef, Vec<Value>)> {
    let each = |value: fn(i64) -> Value| numbers.iter().map(|number| number.map_or(Value::Null, value)).collect_vec();
    let all = || numbers.iter().copied();
    let decimals = |digits| {
        let units = all().map(|number| number.map(i128::from)).collect::<Decimal128Array>();
        Arc::new(units.with_precision_and_scale(digits, 2).unwrap())
    };
    let exact = each(|number| Value::Decimal(Decimal { units: number.into(), scale: 2 }));
    fn text(number: i64) -> String {
        "é".repeat(number.unsigned_abs() as usize % 70) + &(number % 9).to_string().repeat(number as usize % 2)
    }
    vec![
        ("n", Arc::new(all().collect::<Int64Array>()), each(Value::Int)),
        ("narrow", Arc::new(all().map(|it| Some(it? as i32)).collect::<Int32Array>()), each(Value::Int)),
        ("day", Arc::new(all().map(|it| Some(it? as i32)).collect::<Date32Array>()), each(|it| Value::Date(it as i32))),
        ("at", Arc::new(all().collect::<TimestampMillisecondArray>()), each(|it| Value::Timestamp(it * 1000))),
        ("x", Arc::new(all().map(|it| Some(it? as f64)).collect::<Float64Array>()), each(|it| Value::float(it as f64))),
        ("small", decimals(9), exact.clone()),
        ("medium", decimals(18), exact.clone()),
        ("large", decimals(30), exact),
        ("text", Arc::new(all().map(|it| it.map(text)).collect::<StringArray>()), each(|it| Value::text(&text(it)))),
    ]
}

fn layout(random: &mut Rng) -> WriterProperties {
    let compressions = [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::ZSTD(Default::default())];
    WriterProperties::builder()
        .set_writer_version(if random.bool() { WriterVersion::PARQUET_1_0 } else { WriterVersion::PARQUET_2_0 })
        .set_compression(random.choice(compressions).unwrap())
        .set_dictionary_enabled(random.u8(..4) > 0)
        .set_dictionary_page_size_limit(random.choice([100, 3000, 1 << 20]).unwrap())
        .set_max_row_group_row_count(random.choice([700, 1 << 20]))
        .set_write_batch_size(random.usize(1..100))
        .set_data_page_row_count_limit(random.usize(20..3000))
        .build()
}

#[test]
fn any_layout_gives_the_rows_that_were_written() {
    for seed in 0..24 {
        let (mut random, folder) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let (rows, spread) =
            (if seed < 3 { 9000 } else { random.usize(1..1500) }, random.choice([1, 5, 300, 100_000]).unwrap());
        let (nulls, mut numbers) = (random.choice([0, 0, 10, 90, 100]).unwrap(), Vec::new());
        while numbers.len() < rows {
            let number = (random.u8(..100) >= nulls).then(|| random.i64(-spread..spread));
            numbers.extend(std::iter::repeat_n(number, if random.u8(..20) == 0 { random.usize(..60) } else { 1 }));
        }
        let columns = columns(&numbers);
        let batch = RecordBatch::try_from_iter(columns.iter().map(|(name, array, _)| (name, array.clone()))).unwrap();
        let file = File::create(folder.path().join("t.parquet")).unwrap();
        let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(layout(&mut random))).unwrap();
        writer.write(&batch).and_then(|()| writer.close()).unwrap();

        type Passes = fn(Option<i64>) -> bool;
        let conditions: [(&str, Passes); 4] = [
            ("true", |_| true),
            ("r.n >= 0; r.small < 1.00", |number| number.is_some_and(|number| (0..100).contains(&number))),
            ("isNull r.text", |number| number.is_none()),
            ("r.narrow != 0; mod 1000 r.n = 0", |number| {
                number.is_some_and(|number| number != 0 && 1000 % number == 0)
            }),
        ];
        let mut session = Session::new(Options::default()).unwrap();
        for (condition, passes) in conditions {
            let text = format!(r#"source t from "t.parquet"; trace origin _ in count [r | r <- t; {condition}];"#);
            let outcomes = session.evaluate(&Script { folder: folder.path().into(), ..Script::new("", text) }).unwrap();
            let Answer::Trace(trace) = &outcomes[0].answer else { panic!("a trace gives a trace") };
            let found = trace.pools.iter().flat_map(|pool| pool.rows.iter().flatten().copied().zip(pool.values.iter()));
            let record =
                |row: usize| columns.iter().map(|(name, _, values)| ((*name).into(), values[row].clone())).collect();
            let expected =
                numbers.iter().positions(|it| passes(*it)).map(|row| (row as u64 + 1, Value::Record(record(row))));
            assert!(found.eq(expected), "seed {seed}: {condition}");
        }
    }
}
