//! What only shows in files of many parts, on many threads.

use std::cmp::Reverse;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use iql::output::{Style, write_table};
use iql::{Answer, Options, Script, Session, Value};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

const ROWS: i64 = 90_000;

/// Row `n` has the id `n`. Each three floats in turn sum to exactly 1, which adding them in any order would lose.
fn write_parquet(folder: &Path) {
    let ids = 1..=ROWS;
    let floats = ids.clone().map(|id| [1e100, 1.0, -1e100][(id % 3) as usize]);
    let columns: [(&str, ArrayRef); 4] = [
        ("id", Arc::new(Int64Array::from_iter_values(ids.clone()))),
        ("x", Arc::new(Float64Array::from_iter_values(floats))),
        ("rest", Arc::new(ids.clone().map(|id| Some(id % 1000).filter(|rest| *rest > 0)).collect::<Int64Array>())),
        ("name", Arc::new(StringArray::from_iter_values(ids.map(|id| format!("n{}", id % 7))))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(7_000)).build();
    let file = File::create(folder.join("t.parquet")).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

/// The answers on one thread and on four.
fn answers(folder: &Path, text: &str) -> [Vec<Answer>; 2] {
    [1, 4].map(|threads| {
        let mut session = Session::new(Options { threads: threads.try_into().ok(), ..Options::default() }).unwrap();
        let outcomes = session.evaluate(&Script { folder: folder.into(), ..Script::new("test.iql", text) }).unwrap();
        outcomes.into_iter().map(|outcome| outcome.answer).collect()
    })
}

#[test]
fn a_float_sum_is_exact_on_any_number_of_threads() {
    let folder = tempfile::tempdir().unwrap();
    write_parquet(folder.path());
    let script = r#"source t from "t.parquet";
        sum [r.x | r <- t];
        sum (map second (gc sum [(div (r.id - 1) 300, r.x) | r <- t]));"#;
    for answer in answers(folder.path(), script).iter().flatten() {
        assert!(matches!(answer, Answer::Value(sum) if *sum == Value::float((ROWS / 3) as f64)), "{answer:?}");
    }
}

#[test]
fn positions_are_right_where_parts_and_rows_are_skipped() {
    let folder = tempfile::tempdir().unwrap();
    write_parquet(folder.path());
    type Wanted = fn(&u64) -> bool;
    let cases: [(&str, Wanted); 6] = [
        ("s <- t; (s.id = r.id and r.id = 5) or (s.id = r.id and member [7] s.rest)", |id| *id == 5 || id % 1000 == 7),
        ("r.id = 77001", |id| *id == 77_001),
        ("r.id > 13999; r.id <= 14001", |id| (14_000..=14_001).contains(id)),
        ("same r.rest null", |id| id % 1000 == 0),
        (r#"r.name = "n3"; r.id < 50000"#, |id| id % 7 == 3 && *id < 50_000),
        ("s <- t; s.id = 2 * r.id; s.id = 60000; r.rest ?? 0 = 0", |id| [30_000, 60_000].contains(id)),
    ];
    for (conditions, is_in_pool) in cases {
        let script = format!(r#"source t from "t.parquet"; trace origin _ in count [r | r <- t; {conditions}];"#);
        let expected: Vec<u64> = (1..=ROWS as u64).filter(is_in_pool).collect();
        for answer in answers(folder.path(), &script).into_iter().flatten() {
            let Answer::Trace(trace) = answer else { panic!("a trace gives a trace") };
            let ids = trace.pools[0].values.iter().map(|row| match row {
                Value::Record(fields) => fields[0].1.to_string(),
                other => panic!("not a record: {other}"),
            });
            assert!(ids.eq(expected.iter().map(u64::to_string)), "{conditions}");
            assert_eq!(trace.pools[0].rows.as_ref(), Some(&expected), "{conditions}");
        }
    }
}

#[test]
fn lines_are_right_after_many_quoted_newlines() {
    let folder = tempfile::tempdir().unwrap();
    let rows = (1..=ROWS).map(|id| format!("{id},\"a note that runs\n{id},over two lines\"\n"));
    std::fs::write(folder.path().join("t.csv"), ["id,note\n".to_owned()].into_iter().chain(rows).collect::<String>())
        .unwrap();
    for answers in answers(folder.path(), r#"source t from "t.csv"; count t; trace origin {id: 88888} in t;"#) {
        let [Answer::Value(count), Answer::Trace(trace)] = &answers[..] else { panic!("{answers:?}") };
        assert_eq!(*count, Value::Int(ROWS));
        assert_eq!(trace.pools[0].rows, Some(vec![88_888]));
        assert_eq!(trace.pools[0].places.as_ref().unwrap()[0].number(), 2 * 88_888);
    }
}

#[test]
fn sorts_windows_joins_and_groups_are_the_same_on_disk_and_on_any_threads() {
    let folder = tempfile::tempdir().unwrap();
    write_parquet(folder.path());
    let ids = || 1..=ROWS;
    let by_name = ids().sorted_by_key(|id| (Reverse(id % 7), id % 1000 == 0, id % 1000, *id));
    let by_text = ids().sorted_by_key(|id| format!("row {}", id * 7919 % ROWS));
    let cases: [(&str, Vec<i64>); 6] = [
        ("map second (gc countDistinct [(r.name, r.rest) | r <- t])", vec![999; 7]),
        (r"map (\r -> r.id) (sortBy (\r -> (desc r.name, r.rest)) t)", by_name.collect()),
        (r#"sortBy (\id -> "row " ++ toString (mod (id * 7919) 90000)) [r.id | r <- t]"#, by_text.collect()),
        (r"[r.id | r <- latestBy (\r -> div r.id 20000) (\r -> r.id) t]", vec![19_999, 39_999, 59_999, 79_999, 90_000]),
        ("[s.id | r <- t; s <- t; s.id = 3 * r.id; s.name = r.name]", (21..=ROWS).step_by(21).collect()),
        (
            "[n | (_, n) <- gc sum [((toString (mod r.id 45000), 1), r.id) | r <- t]]",
            (1..=45_000).map(|id| 2 * id + 45_000).collect(),
        ),
    ];
    for (threads, memory) in [(1, None), (4, None), (2, Some(1 << 20))] {
        let mut session =
            Session::new(Options { threads: threads.try_into().ok(), memory, ..Options::default() }).unwrap();
        for (query, expected) in &cases {
            let script = Script {
                folder: folder.path().into(),
                ..Script::new("", format!(r#"source t from "t.parquet"; {query};"#))
            };
            let Answer::Bag(rows) = &session.evaluate(&script).unwrap()[0].answer else { panic!("{query} is a bag") };
            assert!(rows.iter().eq(expected.iter().copied().map(Value::Int)), "{query} in {memory:?}");
        }
    }
}

#[test]
fn wide_rows_are_sorted_and_grouped_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let texts = StringArray::from_iter_values((0..9000).map(|n| format!("{:04}", n * 7 % 9000).repeat(1600)));
    let batch = RecordBatch::try_from_iter([("text", Arc::new(texts) as ArrayRef)]).unwrap();
    let mut writer =
        ArrowWriter::try_new(File::create(folder.path().join("t.parquet")).unwrap(), batch.schema(), None).unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
    let script = r#"source t from "t.parquet"; count (distinct t);
        count [1 | (n, r) <- numbered (sort t); toInt (left r.text 4) = n - 1];"#;
    let mut session =
        Session::new(Options { memory: Some(16 << 20), threads: 2.try_into().ok(), ..Options::default() }).unwrap();
    for outcome in session.evaluate(&Script { folder: folder.path().into(), ..Script::new("", script) }).unwrap() {
        assert!(matches!(outcome.answer, Answer::Value(Value::Int(9000))), "{outcome:?}");
    }
}

#[test]
fn an_export_of_partitions_by_bags_is_the_same_on_any_threads() {
    let folder = tempfile::tempdir().unwrap();
    write_parquet(folder.path());
    let export = |threads: usize| {
        let script = r#"source t from "t.parquet";
            export rowNumber (\(r, _) -> [div r.id 3]) second [({id: r.id}, k) | r <- t; k <- [1, 2]] to "out.jsonl";"#;
        let mut session = Session::new(Options { threads: threads.try_into().ok(), ..Options::default() }).unwrap();
        session.evaluate(&Script { folder: folder.path().into(), ..Script::new("", script) }).unwrap();
        std::fs::read(folder.path().join("out.jsonl")).unwrap()
    };
    assert!(export(1) == export(4));
}

#[test]
fn a_source_that_cannot_be_settled_causes_no_other_error() {
    let folder = tempfile::tempdir().unwrap();
    let rows = format!("{{\"m\": 1, \"pad\": \"{}\"}}\n", "x".repeat(200)).repeat(ROWS as usize);
    std::fs::write(folder.path().join("t.jsonl"), rows + r#"{"m": [1], "new": 2}"#).unwrap();
    let check = |queries: &str| {
        let script = Script::new("test.iql", format!(r#"source t from "t.jsonl"; {queries}"#));
        Session::new(Options::default()).unwrap().check(&Script { folder: folder.path().into(), ..script })
    };
    let errors = check("sum [r.new | r <- t]; [r.m | r <- t];");
    assert!(matches!(&errors[..], [only] if only.title.contains("`m`")), "{errors:?}");
    let errors = check("sum [r.new | r <- t];");
    assert!(errors.is_empty(), "{errors:?}");
}

#[test]
fn groups_too_many_for_one_table_are_merged() {
    let folder = tempfile::tempdir().unwrap();
    write_parquet(folder.path());
    let script = r#"source t from "t.parquet";
        let groups = gc (count, sum, max) [((toString r.id, toString (mod k 3)), (1, k, k)) | r <- t; k <- [0, 1, 2, 3]];
        gc count [(totals, 1) | (_, totals) <- groups];"#;
    for answer in answers(folder.path(), script).iter().flatten() {
        let Answer::Bag(rows) = answer else { panic!("{answer:?}") };
        assert_eq!(rows.iter().join(" "), "((1, 1, 1), 90000) ((1, 2, 2), 90000) ((2, 3, 3), 90000)");
    }
}

#[test]
fn a_declared_key_shortens_a_grouping_only_if_it_holds() {
    let folder = tempfile::tempdir().unwrap();
    write_parquet(folder.path());
    let pairs = (1..=ROWS).filter(|id| id % 1000 != 0).map(|id| (id % 1000, id % 7));
    let script = r#"source t key (id) from "t.parquet"; source u key (rest) from "t.parquet";
        count [1 | ((id, name), n) <- gc count [((r.id, r.name), 1) | r <- t; s <- t; s.rest = r.id];
          n = 90; name = "n" ++ toString (mod id 7)];
        count (distinct [(r.id, r.name) | r <- t]);
        count (gc count [((r.rest, r.name), 1) | r <- u; s <- t; s.id = r.rest]);
        count (distinct [(r.rest, r.name) | r <- u; r.rest > 0]);"#;
    let expected = [999, ROWS, pairs.clone().unique().count() as i64, pairs.unique().count() as i64];
    for answers in answers(folder.path(), script) {
        let counts =
            answers.iter().map(|answer| if let Answer::Value(count) = answer { Some(count.clone()) } else { None });
        assert_eq!(counts.collect_vec(), expected.map(|count| Some(Value::Int(count))));
    }
}

#[test]
fn a_join_compares_every_key_where_one_tells_the_rows_apart() {
    let folder = tempfile::tempdir().unwrap();
    write_parquet(folder.path());
    let script = r#"source t from "t.parquet";
        count [1 | r <- t; s <- t; r.id < 50000; r.id = s.id - 21000; r.name = s.name; r.rest = s.rest];
        count [1 | r <- t; s <- t; r.id < 50000; r.id = s.id - 1000; r.name = s.name; r.rest = s.rest];"#;
    for answers in answers(folder.path(), script) {
        assert!(
            matches!(&answers[..], [Answer::Value(Value::Int(49_950)), Answer::Value(Value::Int(0))]),
            "{answers:?}"
        );
    }
}

#[test]
fn a_checked_key_is_remembered_until_its_file_changes() {
    let folder = tempfile::tempdir().unwrap();
    let count_pairs = |ids: Vec<i64>| {
        let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(ids)) as ArrayRef)]).unwrap();
        let file = File::create(folder.path().join("t.parquet")).unwrap();
        let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
        writer.write(&batch).and_then(|()| writer.close()).unwrap();
        // Nothing is remembered of a file that could still change within its timestamp.
        std::thread::sleep(std::time::Duration::from_millis(50));
        let script =
            r#"source t key (id) from "t.parquet"; count [a | (a, _) <- <<t, id>>; (b, _) <- <<t, id>>; a = b]"#;
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_iql"));
        command.args(["run", "-e", script]).current_dir(folder.path()).env("XDG_CACHE_HOME", folder.path());
        [(); 2].map(|()| String::from_utf8(command.output().unwrap().stdout).unwrap())
    };
    assert_eq!(count_pairs((0..120_000).collect()), ["120000\n"; 2]);
    assert_eq!(std::fs::read_dir(folder.path().join("iql/schemas")).unwrap().count(), 1);
    assert_eq!(count_pairs((0..120_000).map(|id| id.max(1)).collect()), ["120002\n"; 2]);
}

#[test]
fn a_count_of_values_passes_over_nulls_whether_or_not_its_column_is_read() {
    let folder = tempfile::tempdir().unwrap();
    write_parquet(folder.path());
    let script = r#"source t from "t.parquet";
        sql """select count(id), count(rest), count(name) from t""";
        sql """select count(a.id), count(b.id), count(a.rest) from t a left join t b on b.id = a.id + 89990""";
        sql """select count(id), count(rest), count(name) from t where id < 0""";"#;
    for answers in answers(folder.path(), script) {
        let counts = |answer: &Answer| match answer {
            Answer::Bag(rows) if let Some(Value::Record(row)) = rows.iter().next() => {
                row.iter().map(|(_, count)| count).join(" ")
            }
            other => panic!("{other:?}"),
        };
        assert_eq!(answers.iter().map(counts).collect_vec(), ["90000 89910 90000", "90000 10 89910", "0 0 0"]);
    }
}

#[test]
fn traces_are_right_through_a_large_join_that_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    write_parquet(folder.path());
    let traces = (1..=4).map(|id| format!("trace origin ({id}, _) in totals;")).join("");
    let script = format!(
        r#"source t from "t.parquet";
        let totals = gc sum [(r.id, s.id * 100000) | r <- t; r.id <= 5000; s <- t; s.rest = r.rest]; {traces}"#
    );
    for (answer, id) in answers(folder.path(), &script).iter().flat_map(|answers| answers.iter().zip(1..)) {
        let Answer::Trace(trace) = answer else { panic!("a trace gives a trace") };
        assert_eq!(trace.pools[0].rows, Some((id..ROWS as u64).step_by(1000).collect()));
    }
}

#[test]
fn a_long_table_is_as_wide_as_its_widest_cells() {
    let folder = tempfile::tempdir().unwrap();
    write_parquet(folder.path());
    let script = r#"source t from "t.parquet"; [(r.id, r.rest, [r.name]) | r <- t];"#;
    let script = Script { folder: folder.path().into(), ..Script::new("test.iql", script) };
    let outcomes = Session::new(Options::default()).unwrap().evaluate(&script).unwrap();
    let (mut printed, style) = (Vec::new(), Style { is_numbered: true, skip: 10, ..Style::default() });
    write_table(&mut printed, &outcomes[0], &style).unwrap();
    let rest = |id: i64| if id % 1000 == 0 { "null".into() } else { (id % 1000).to_string() };
    let expected = (11..=ROWS).map(|id| format!("{id:5}  {id:5}  {:>4}  [\"n{}\"]", rest(id), id % 7));
    let lines = expected.chain(["(11 to 90,000 of 90,000 rows)".into()]);
    itertools::assert_equal(String::from_utf8(printed).unwrap().lines().skip(2), lines);
}
