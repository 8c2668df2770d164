use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int8Type, Int32Type, Int64Type, IntervalMonthDayNano};
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{DictionaryHandling, FileWriter, IpcWriteOptions, StreamWriter};
use itertools::Itertools;

use crate::io::columnar::tests::{arrow, batch, survives_damage};
use crate::io::tests::{Fixture, rows};

fn stream(batches: &[RecordBatch], options: IpcWriteOptions) -> Vec<u8> {
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), &batches[0].schema(), options).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

fn column(array: impl Array + 'static) -> Fixture {
    Fixture::new("t.feather", arrow(&batch([("x", Arc::new(array))])))
}

fn words(words: &[&str]) -> RecordBatch {
    batch([("x", Arc::new(words.iter().copied().collect::<DictionaryArray<Int8Type>>()))])
}

#[test]
fn files_and_streams_are_read_however_they_are_compressed() {
    let rows = words(&["a", "b", "a"]);
    for codec in [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)] {
        let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
        let mut file = FileWriter::try_new_with_options(Vec::new(), &rows.schema(), options.clone()).unwrap();
        file.write(&rows).unwrap();
        Fixture::new("t.ipc", file.into_inner().unwrap()).gives("x:Text\na\nb\na");
        Fixture::new("t.arrow", stream(std::slice::from_ref(&rows), options)).gives("x:Text\na\nb\na");
    }
}

#[test]
fn a_stream_may_extend_or_replace_a_dictionary() {
    for handling in [DictionaryHandling::Resend, DictionaryHandling::Delta] {
        let options = IpcWriteOptions::default().with_dictionary_handling(handling);
        Fixture::new("t.arrows", stream(&[words(&["a"]), words(&["a", "b"]), words(&["c"])], options))
            .gives("x:Text\na\na\nb\nc");
    }
}

#[test]
fn types_that_parquet_lacks_are_read() {
    column([Some("a"), Some("a"), None].into_iter().collect::<RunArray<Int32Type>>()).gives("x:Text\na\na\n-");
    column(IntervalMonthDayNanoArray::from(vec![
        IntervalMonthDayNano::new(1, 0, 0),
        IntervalMonthDayNano::new(0, 2, 1),
    ]))
    .gives("x:Text\nP1M\nP2DT0.000000001S");
    column(Decimal128Array::from(vec![12]).with_precision_and_scale(5, -2).unwrap()).gives("x:Decimal(0)\n1200");
    let mut union = UnionBuilder::new_dense();
    union.append::<Int32Type>("a", 1).unwrap();
    union.append::<Int64Type>("b", 2).unwrap();
    let table = column(union.build().unwrap()).open().unwrap();
    assert_eq!(rows(&*table, 0, &[0], None).unwrap(), ["{a: 1, b: -}", "{a: -, b: 2}"]);
}

#[test]
fn a_selection_picks_rows_across_batches() {
    let batches = [0..3, 3..3, 3..20_000, 20_000..70_000, 70_000..70_001]
        .map(|range| batch([("x", Arc::new(Int32Array::from_iter_values(range)))]));
    let table = Fixture::new("t.arrows", stream(&batches, IpcWriteOptions::default())).open().unwrap();
    assert_eq!(table.parts(), [0..70_000, 70_000..70_001]);
    for step in [1, 2, 30_000] {
        let selection = BooleanBuffer::collect_bool(70_000, |row| row % step == 0);
        let expected = selection.set_indices().map(|row| row.to_string()).collect_vec();
        assert_eq!(rows(&*table, 0, &[0], Some(&selection)).unwrap(), expected);
    }
}

#[test]
fn a_damaged_file_is_an_error() {
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD)).unwrap();
    let whole = stream(&[words(&["a"; 200])], options);
    for content in [b"".as_slice(), b"id,name\n1,Ann\n", &whole[..whole.len() - 12], &whole.repeat(2), b"ARROW1"] {
        Fixture::new("t.arrow", content).fails(&["not Arrow"]);
    }
    Fixture::new("t.feather", "FEA1....").fails(&["version 1"]);
    survives_damage("t.arrows", &whole);
    survives_damage("t.arrow", &arrow(&words(&["a"])));
}

#[test]
fn a_file_past_a_limit_is_not_called_damaged() {
    let wrap = |inner: ArrayRef, _| Arc::new(StructArray::from(batch([("x", inner)]))) as ArrayRef;
    let deep = batch([("x", (0..62).fold(Arc::new(Int32Array::from(vec![1])) as ArrayRef, wrap))]);
    let (file, streamed) = crate::stack::grow(|| (arrow(&deep), stream(&[deep], IpcWriteOptions::default())));
    Fixture::new("t.arrow", file).fails(&["more than 60 deep"]);
    Fixture::new("t.arrows", streamed).fails(&["more than 60 deep"]);
}
