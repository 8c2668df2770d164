//! The `iql` binary, driven as a user drives it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use iql::output::{Style, write_table};
use iql::{Options, Script, Session};
use tempfile::TempDir;

/// A folder to run `iql` in.
pub struct Folder(pub TempDir);

#[derive(Debug, PartialEq)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn new(status: i32, out: &str, err: &str) -> Self {
        Self { status, out: out.into(), err: err.into() }
    }

    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// The first line of each error.
    pub fn errors(&self) -> Vec<&str> {
        self.err.lines().filter(|line| line.contains("Error: ")).collect()
    }
}

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_iql"));
        command
            .args(arguments)
            .current_dir(&self.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn iql(&self, arguments: &[&str]) -> Ran {
        self.pipe("", arguments)
    }

    pub fn pipe(&self, input: &str, arguments: &[&str]) -> Ran {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Ran::of(child)
    }
}

fn run(statements: &str, flags: &[&str]) -> Ran {
    Folder::with(&[("orders.csv", ORDERS)]).iql(&[&["run", "-e", statements], flags].concat())
}

fn csv(statements: &str) -> Ran {
    run(statements, &["--format", "csv"])
}

pub fn done(out: &str) -> Ran {
    Ran::new(0, out, "")
}

/// A script whose last result sums or lists 300 to the power of `generators` rows.
fn cross_join(wrapper: &str, generators: usize) -> String {
    let numbers: Vec<_> = (0..300).collect();
    let generators: Vec<_> = (0..generators).map(|index| format!("x{index} <- d")).collect();
    format!("let d = {numbers:?}; 7; {wrapper} [x0 * x1 | {}]", generators.join("; "))
}

const ORDERS: &str = "id,country,total\n1,FR,10.50\n2,DE,7.00\n3,FR,105.25\n";
const TRACE: &str = r#"source orders from "orders.csv"; source rates(country: string, rate: int) = [("FR", 2)];
    trace origin _ in gc sum [(o.country, o.total * r.rate) | o <- orders; r <- rates; o.country = r.country]"#;

#[test]
fn a_script_comes_from_a_file_a_flag_or_standard_input() {
    let folder = Folder::with(&[("a/orders.csv", ORDERS), ("a/n.iql", r#"source o from "orders.csv"; count o"#)]);
    assert_eq!(folder.iql(&["run", "a/n.iql", "--threads", "1"]), done("3\n"));
    assert_eq!(folder.iql(&["run", "-e", "-1; \"two\""]), done("-1\n\ntwo\n"));
    assert_eq!(folder.pipe("(1, 2.5e0)", &["run", "-"]), done("(1, 2.5)\n"));
    assert_eq!(folder.iql(&["--version"]), done(concat!("iql ", env!("CARGO_PKG_VERSION"), "\n")));
}

#[test]
fn a_wrong_call_has_status_2() {
    let calls =
        ["run", "run a -e 1", "run a --limit x", "run a --threads 0", "run a --format xml", "check", "test", "fly"];
    for call in calls {
        let ran = Folder::with(&[]).iql(&call.split(' ').collect::<Vec<_>>());
        assert_eq!((ran.status, &*ran.out), (2, ""), "{call}");
    }
}

#[test]
fn a_fault_has_status_1_and_keeps_earlier_results() {
    let ran = run("1; [1 / x | x <- [0]]; 2", &[]);
    assert_eq!((ran.status, &*ran.out, ran.errors()), (1, "1\n", vec!["[data] Error: division by zero"]));
    assert!(!ran.err.contains('\x1b'));

    let folder = Folder::with(&[]);
    folder.write("latin.iql", b"\"\xe9\"");
    assert_eq!(
        folder.iql(&["run", "latin.iql"]),
        Ran::new(1, "", "Error: cannot read latin.iql: it is not UTF-8 text\n")
    );
    assert_eq!(folder.iql(&["run", "gone.iql"]).status, 1);
}

#[test]
fn check_reports_every_error_and_runs_nothing() {
    let folder = Folder::with(&[("late.iql", "1; [1 / x | x <- [0]]"), ("bad.iql", "aaa; bbb;")]);
    assert_eq!(folder.iql(&["check", "late.iql"]), done(""));
    let ran = folder.iql(&["check", "bad.iql", "gone.iql", "bad.iql"]);
    assert_eq!((ran.status, &*ran.out, ran.errors().len()), (1, "", 5));
}

#[test]
fn a_limit_cuts_rows_and_not_counts() {
    assert_eq!(run("[3, 1, 2]", &["--limit", "1"]), done("value\n─────\n    1\n(first 1 of 3 rows)\n"));
    let json = run("[3, 1, 2]", &["--limit", "2", "--format", "json"]);
    assert_eq!(json, done("{\"kind\":\"value\",\"count\":3,\"value\":[1,2]}\n"));
}

#[test]
fn timing_stays_out_of_tables() {
    let ran = run("1", &["--timing"]);
    assert_eq!((&*ran.out, &ran.err[..6]), ("1\n", "Time: "));
    assert!(run("1", &["--timing", "--format", "json"]).out.starts_with(r#"{"kind":"value","value":1,"ms":"#));
}

#[test]
fn a_table_aligns_and_escapes_its_cells() {
    let rows = r#"[{n: 1, s: "null", b: [1.5e0]}, {n: 20, s: null, b: []}, {n: 300, s: "日本", b: []}, {n: 301, s: "a\n", b: []}]"#;
    let table = r#"  n  s       b
───  ──────  ─────
  1  "null"  [1.5]
 20  null    []
300  日本    []
301  "a\n"   []
(4 rows)
"#;
    assert_eq!(run(rows, &[]), done(table));
}

#[test]
fn data_cannot_drive_the_terminal() {
    let folder = Folder::with(&[("t.csv", "a\x1bb\nx\x1b[2J\u{202e}\n")]);
    let table = format!("a\\u{{1b}}b\n{}\n\"x\\u{{1b}}[2J\\u{{202e}}\"\n(1 row)\n", "─".repeat(20));
    assert_eq!(folder.iql(&["run", "-e", r#"source t from "t.csv"; t"#]), done(&table));
}

#[test]
fn a_table_shortens_text_and_then_drops_columns() {
    let script = Script::new("wide", r#"[{id: 123456, note: "a rather long line of text", total: 1000000}]"#);
    let outcomes = Session::new(Options::default()).unwrap().evaluate(&script).unwrap();
    let from_first_row = |width| {
        let mut table = Vec::new();
        write_table(&mut table, &outcomes[0], &Style { width: Some(width), ..Style::default() }).unwrap();
        String::from_utf8(table).unwrap().splitn(3, '\n').last().unwrap().to_owned()
    };
    assert_eq!(from_first_row(43), "123456  a rather long line of text  1000000\n(1 row)\n");
    assert_eq!(from_first_row(35), "123456  a rather long lin…  1000000\n(1 row; cells shortened to fit)\n");
    let narrow = "123456  a rather long line of…\n(1 row; cells shortened to\nfit; no room for 1 column:\ntotal)\n";
    assert_eq!(from_first_row(30), narrow);
}

#[test]
fn a_trace_shows_where_its_rows_are() {
    let table = "\
Traced
1        2
──  ──────
FR  231.50
(1 row)

  orders: 2 rows in the origin pool
  at            id  country   total
  ────────────  ──  ───────  ──────
  orders.csv:2   1  FR        10.50
  orders.csv:4   3  FR       105.25

  rates: 1 row in the origin pool
  at        country  rate
  ────────  ───────  ────
  <eval>:1  FR          2
";
    assert_eq!(run(TRACE, &[]), done(table));
    let flat = "construct,file,line,row,orders.id,orders.country,orders.total,rates.country,rates.rate\r\n\
        orders,orders.csv,2,1,1,FR,10.50,,\r\norders,orders.csv,4,3,3,FR,105.25,,\r\nrates,<eval>,1,1,,,,FR,2\r\n";
    assert_eq!(csv(TRACE), done(flat));
    assert!(run("trace origin _ in sum [0]", &[]).out.contains("\n\n  Note: no row is an origin"));
}

#[test]
fn an_explanation_runs() {
    let query = "gc sum [(1, 2), (1, 3)]";
    assert_eq!(run(&run(&format!("explain {query}"), &[]).out, &[]), run(query, &[]));
}

#[test]
fn csv_quotes_flattens_and_keeps_null_rows() {
    let rows = r#"[(1, {a: "", b: null}), (2, {a: " x", b: "p,\"q\""}), (3, null)]"#;
    assert_eq!(csv(rows), done("1,2.a,2.b\r\n1,\"\",\r\n2,\" x\",\"p,\"\"q\"\"\"\r\n3,,\r\n"));
    assert_eq!(csv("[1, null]; {a: 2}"), done("value\r\n1\r\n\"\"\r\n\r\na\r\n2\r\n"));
}

#[test]
fn csv_defuses_formulas() {
    let note = "Note: 3 cells that a spreadsheet would run as a formula got a leading '\n";
    assert_eq!(csv(r#"[{`=h`: "=1+1", n: -5, t: "\tx"}]"#), Ran::new(0, "'=h,n,t\r\n'=1+1,-5,\"'\tx\"\r\n", note));
}

#[test]
fn csv_refuses_a_nested_bag() {
    let error = "Error: cannot write the output: CSV cannot hold the nested bag in column `2`; \
        flatten it, or use the JSON format\n";
    assert_eq!(csv("group [(1, 2)]"), Ran::new(1, "", error));
}

/// Starts the script and waits for its first result, which shows that results are not held back.
fn started(script: &str) -> (Child, Folder) {
    let folder = Folder::with(&[]);
    let mut child = folder.command(&["run", "-e", script]).spawn().unwrap();
    let mut first = String::new();
    BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).read_line(&mut first).unwrap();
    assert_eq!(first, "7\n");
    (child, folder)
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (mut child, _folder) = started(&cross_join("", 2));
    drop(child.stdout.take());
    assert_eq!(Ran::of(child), done(""));
}

#[cfg(unix)]
#[test]
fn an_interrupt_cancels_the_statement() {
    let (child, _folder) = started(&cross_join("sum", 5));
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    let ran = Ran::of(child);
    assert_eq!((ran.status, &*ran.out, ran.errors()), (1, "", vec!["[cancelled] Error: cancelled"]));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    let (folder, full) = (Folder::with(&[]), fs::File::options().write(true).open("/dev/full").unwrap());
    let ran = Ran::of(folder.command(&["run", "-e", "1"]).stdout(full).spawn().unwrap());
    assert_eq!(ran, Ran::new(1, "", "Error: cannot write the output: No space left on device\n"));
}

#[test]
fn golden_files_are_blessed_and_compared() {
    let scripts = [("t/b.iql", "1 + 1"), ("t/a/c.path", "source o from \"gone.csv\""), ("t/lib/d.iql", "4")];
    let folder = Folder::with(&scripts);
    let missing = "FAILED t/b.iql: t/b.out is missing; `--bless` writes it\n0 passed, 1 failed\n";
    assert_eq!(folder.iql(&["test", "t/b.iql"]), Ran::new(1, missing, ""));
    assert_eq!(
        folder.iql(&["test", "t", "--bless"]),
        done("blessed t/a/c.path\nblessed t/b.iql\n2 passed, 0 failed\n")
    );
    assert_eq!(folder.iql(&["test", "./t/a/../a"]), done("ok ./t/a/../a/c.path\n1 passed, 0 failed\n"));

    folder.write("t/b.iql", "1 + 2");
    let report = "ok t/a/c.path\nFAILED t/b.iql\n--- expected\n+++ actual\n@@ -1 +1 @@\n-2\n+3\n1 passed, 1 failed\n";
    assert_eq!(folder.iql(&["test", "t"]), Ran::new(1, report, ""));
}

#[test]
fn finding_no_script_to_test_is_a_failure() {
    let report = "FAILED .: no .iql or .path script is there\n0 passed, 1 failed\n";
    assert_eq!(Folder::with(&[("notes.txt", "")]).iql(&["test", "."]), Ran::new(1, report, ""));
}

#[test]
fn init_writes_a_project_that_passes_its_test_and_overwrites_nothing() {
    let folder = Folder::with(&[("used/payments.csv", "mine")]);
    let ran = folder.iql(&["init", "a/b"]);
    assert!(ran.status == 0 && ran.out.contains("In a/b, try:\n  iql run revenue.iql"), "{ran:?}");
    assert_eq!(folder.iql(&["test", "a"]), done("ok a/b/revenue.iql\n1 passed, 0 failed\n"));

    let refusal = "Error: used/payments.csv is there already, so nothing was written; name a new folder\n";
    assert_eq!(folder.iql(&["init", "used"]), Ran::new(1, "", refusal));
    assert_eq!(fs::read_dir(folder.0.path().join("used")).unwrap().count(), 1);
}

#[test]
fn completions_the_manual_page_and_the_docs_have_every_command() {
    let folder = Folder::with(&[]);
    let (help, man) = (folder.iql(&["--help"]).out, folder.iql(&["man"]).out);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|it| *it != "help").collect();
    assert!(commands.contains(&"fmt") && man.contains("\\-\\-dry\\-run"));
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = folder.iql(&["completions", shell]).out;
        assert!(commands.iter().chain(&["dry-run"]).all(|word| script.contains(word)), "{shell}");
    }
    for command in commands {
        assert!(man.contains(&format!(".SH \"IQL {}\"", command.to_uppercase())), "{command}");
        assert!(include_str!("../../docs/commands.md").contains(&format!("`iql {command}")), "{command}");
    }
    let complete = "source <(\"$0\" completions bash); COMP_WORDS=(iql fmt --ch); COMP_CWORD=2; _iql iql --ch fmt; echo $COMPREPLY";
    let bash = Command::new("bash").args(["-c", complete, env!("CARGO_BIN_EXE_iql")]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&bash.stdout), "--check\n");
}
