//! Files come in and go out, whole and once.

use std::fs;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::json;

use super::{ROW, crash, forwarding, ids, insert, reasons};
use crate::cli::Folder;
use crate::server::served::{Served, eventually};

const INBOX: &str = r#"at "dir:inbox/" with {settle: "50ms"}"#;

fn path(folder: &Folder, name: &str) -> PathBuf {
    folder.0.path().join(name)
}

/// The files that are not hidden.
fn names(folder: &Folder, name: &str) -> Vec<String> {
    let files = fs::read_dir(path(folder, name)).into_iter().flatten().flatten().filter(|it| !it.path().is_dir());
    files.map(|it| it.file_name().into_string().unwrap()).filter(|it| !it.starts_with('.')).sorted().collect()
}

/// It appears whole.
fn drop_in(folder: &Folder, name: &str, contents: impl AsRef<[u8]>) {
    folder.write("inbox/.new", contents);
    fs::rename(path(folder, "inbox/.new"), path(folder, "inbox").join(name)).unwrap();
}

#[test]
fn files_of_each_format_come_in_as_people_save_them_and_a_bad_one_is_set_aside() {
    let served = Served::new(&forwarding(INBOX, ""), &[]);
    served
        .folder
        .write("e.iql", r#"export [{id: 4, name: "007"}] to "4.xlsx"; export [{name: "007", id: 5}] to "5.parquet";"#);
    assert_eq!(served.folder.iql(&["run", "e.iql"]).status, 0);
    let exported = |name| fs::read(path(&served.folder, name)).unwrap();
    let files = [
        ("1.CSV", b"\xef\xbb\xbfName;ID\r\n007;1\r\n".to_vec()),
        ("1.CSV", b"id,name,action\n2,007,Insert\n".into()),
        ("3.xml", b"<rows><row id='3'><name>007</name></row></rows>".into()),
        ("4.xlsx", exported("4.xlsx")),
        ("5.parquet", exported("5.parquet")),
        ("6.json", br#"[{"id": 6, "name": "007"}]"#.into()),
        ("7.jsonl", b"\n{\"action\": \"insert\", \"body\": {\"id\": 7, \"name\": \"007\"}}\r\n \n".into()),
        ("8.jsonl", br#"{"op": "c", "after": {"id": 8, "name": "007"}}"#.into()),
    ];
    for ((name, contents), id) in files.into_iter().zip(1..) {
        drop_in(&served.folder, name, contents);
        assert_eq!(served.take("b", 1)[0]["body"], json!({"id": id, "name": "007"}), "{name}");
    }
    let bad = [
        ("a.csv", "id,name\n1,x\nmany,y\n", "a.csv, line 3"),
        ("b.csv", "id,name\n1,x\n,y\n", "b.csv:3: the key's field `id`"),
        ("c.csv", "id,name,age\n1,x,2\n", "c.csv: the schema has no field `age`"),
        ("d.jsonl", &format!("{}\n{{\"action\"", insert(1)), "d.jsonl:2"),
        ("e.jsonl", r#"{"action": "delete", "body": {"id": 1}, "cause": 5}"#, "the `cause` 5"),
    ];
    bad.iter().for_each(|(name, text, _)| drop_in(&served.folder, name, text));
    eventually(|| reasons(&served).lines().count() == bad.len());
    for (name, text, words) in bad {
        assert_eq!(served.read(&format!("inbox/failed/{name}")), text);
        assert!(served.read(&format!("inbox/failed/{name}.reason")).contains(words), "{}", reasons(&served));
    }
    assert_eq!((served.pending("b").len(), names(&served.folder, "inbox/done").len()), (0, 8));
}

#[test]
fn a_line_past_the_limit_is_refused_as_such() {
    let folder = Folder::with(&[("hub.iql", &forwarding(r#"at "dir:inbox" with {marker: ".ok"}"#, ""))]);
    folder.write("inbox/a.jsonl", format!("{}\n{}{}\n", insert(1), insert(2), "x".repeat(256 << 20)));
    folder.write("inbox/a.jsonl.ok", "");
    let said = folder.iql(&["run", "hub.iql", "--store", "store"]).err;
    assert!(said.contains("a.jsonl:2: a line may have 256 MiB"), "{said}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_is_not_read_while_it_is_written() {
    use std::io::Write;

    let folder = Folder::with(&[("hub.iql", &forwarding(INBOX, "")), ("secret.csv", "id,name\n9,x\n")]);
    ["a.csv.part", ".b.csv", "~$c.csv", "d.tmp.csv", "e.csv.Xa81k"]
        .iter()
        .for_each(|it| folder.write(&format!("inbox/{it}"), "id,name\n9,x\n"));
    std::os::unix::fs::symlink(path(&folder, "secret.csv"), path(&folder, "inbox/link.csv")).unwrap();
    let begin = |folder: &Folder, name, id| {
        let mut file = fs::File::create(path(folder, name)).unwrap();
        write!(file, "id,name\n{id},ha").map(|()| file).unwrap()
    };
    let early = begin(&folder, "inbox/early.csv", 2);
    let served = Served::within(folder, &[]);
    let late = begin(&served.folder, "inbox/late.csv", 3);
    for _ in 0..3 {
        drop_in(&served.folder, "whole.csv", "id,name\n1,whole\n");
        assert_eq!(ids(&served.take("b", 1)), [1]);
    }
    for (mut file, id) in [(early, 2), (late, 3)] {
        writeln!(file, "lf").unwrap();
        drop(file);
        assert_eq!(served.take("b", 1)[0]["body"], json!({"id": id, "name": "half"}));
    }
    assert_eq!(served.pending("b").len(), 0);
}

#[test]
fn a_run_takes_the_files_that_have_their_markers_by_the_names_of_their_schemas() {
    let script = format!(
        r#"system a at "dir:inbox" with {{marker: ".ok", extraColumns: "ignore"}} {{ schema row = {ROW}; schema rowNote = xml; }}
        system b {{ schema row = {ROW}; schema note = xml; }}
        dependency d = forward(a.row, b.row); dependency e = forward(a.rowNote, b.note); receive b;"#
    );
    let files = [
        ("inbox/Row 1.csv", "id,remark,name,action\n1,gone,,delete\n"),
        ("inbox/rownote.update.xml", "<n/>"),
        ("inbox/x.csv", "id\n1\n"),
    ];
    let folder = Folder::with(&files);
    folder.write("hub.iql", script);
    let run = |name: &str| {
        folder.write(&format!("{name}.ok"), "");
        (0..2)
            .map(|_| folder.iql(&["run", "hub.iql", "--store", "store", "--format", "csv"]))
            .map(|it| it.out + &it.err)
            .join("")
    };
    let expected =
        [r#"1,row,delete,"{""id"":1,""name"":null}""#, "2,note,update,<n/>", "has to start with that of a schema"];
    files.iter().zip(expected).for_each(|((name, _), words)| assert_eq!(run(name).matches(words).count(), 1, "{name}"));
    assert_eq!(names(&folder, "inbox"), [""; 0]);
}

#[test]
fn tables_and_documents_are_written_so_that_a_folder_reads_them_back() {
    let record = "{id: int, price: decimal, day: date, action: string} key (id)";
    let changes = r#"send a insert {id: 1, price: 1.5, day: date "2024-01-31", action: "007"}; send a delete {id: 1};"#;
    let cases = ["csv", "xlsx", "parquet", "jsonl.gz", "messages"].map(|format| (format, record, changes));
    for (format, schema, changes) in cases.into_iter().chain([("xml", "xml", r#"send a delete "<a>é</a>";"#)]) {
        let systems = |a: &str, b: &str| {
            format!(
                "system a {a} {{ schema s = {schema}; }} system b {b} {{ schema s = {schema}; }} dependency d = forward(a, b);"
            )
        };
        let scripts = [
            ("direct", systems("", "") + changes + "receive b;"),
            ("out", systems("", &format!(r#"at "dir:between/" with {{format: "{format}"}}"#)) + changes),
            ("in", systems(r#"at "dir:between/" with {settle: "0s"}"#, "") + "receive b;"),
        ];
        let folder = Folder::with(&[]);
        let [direct, _, read] = scripts.map(|(name, script)| {
            folder.write("s.iql", script);
            let ran = folder.iql(&["run", "s.iql", "--store", name]);
            assert_eq!((ran.status, &*ran.err), (0, ""), "{format} {name}");
            ran.out
        });
        assert_eq!(read, direct, "{format}");
    }
}

#[test]
fn each_row_passes_from_folder_to_folder_once_whatever_crashes() {
    // Every third file comes in several pieces.
    let sizes = (0..12).map(|file| if file % 3 == 0 { 5000 } else { 10 });
    let mut served = Served::new(&forwarding(INBOX, r#"at "dir:outbox/""#), &[]);
    let (mut random, mut count, mut seen) = (fastrand::Rng::with_seed(1), 0, Vec::new());
    // It takes the files away, as a receiver would.
    let mut collect = |folder: &Folder| {
        for file in names(folder, "outbox").iter().map(|name| path(folder, "outbox").join(name)) {
            let text = fs::read_to_string(&file).unwrap();
            seen.extend(ids(&text.lines().map(|line| serde_json::from_str(line).unwrap()).collect_vec()));
            fs::remove_file(file).unwrap();
        }
    };
    for (file, size) in sizes.enumerate() {
        drop_in(
            &served.folder,
            &format!("{file:02}.csv"),
            format!("id,name\n{},x\n", (count..count + size).join(",x\n")),
        );
        count += size;
        crash(&mut served, &mut random);
        collect(&served.folder);
    }
    eventually(|| {
        names(&served.folder, "inbox/done").len() == 12 && served.metric(r#"iql_queue_depth{system="b"}"#) == Some(0)
    });
    collect(&served.folder);
    assert!(seen.into_iter().eq(0..count));
}
