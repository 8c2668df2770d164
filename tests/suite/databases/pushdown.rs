//! What a database is asked, and that asking it never changes an answer.

use iql::Options;
use itertools::Itertools;

use super::User;
use super::server::{Database, wait_until};
use super::sqlite::File;

const INTS: &[&str] =
    &["0", "2", "-1", "2.5", "-0.5", "2.0", "40000", "9007199254740993", "99999999999999999999.0", "2e0"];
const DECIMALS: &[&str] = &["0.1", "0.10", "0.3", "0.105", "2", "-7.25", "9007199254740993", "1e-1"];
const FLOATS: &[&str] = &["0.1", "0", "16777217", "1e300", "-1e300", "1e-300"];
const TEXTS: &[&str] = &[
    r#""a""#,
    r#""A""#,
    r#""a ""#,
    r#""a  ""#,
    r#""B""#,
    r#""""#,
    r#""é""#,
    r#""5""#,
    r#""!""#,
    r#""a\u{0}""#,
    r#""'\"\\,{}""#,
    r#""glad""#,
    r#""NULL""#,
    r#""\\x61""#,
    r#""10:00:00""#,
    r#""10.0.0.1""#,
    r#""a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11""#,
    r#""A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11""#,
];
const TIMES: &[&str] = &[
    r#"(date "2024-01-31")"#,
    r#"(date "2024-02-01")"#,
    r#"(date "0001-01-01")"#,
    r#"(date "9999-12-31")"#,
    r#"(timestamp "2024-01-31T23:30:00")"#,
    r#"(timestamp "2024-02-01T01:00:00")"#,
    r#"(timestamp "1960-01-01T12:00:00")"#,
];
const BOOLS: &[&str] = &["true", "false"];

/// A column's definition, the values in it, and the constants that it is compared with.
type Column = (&'static str, &'static str, &'static [&'static str]);

const SQL_TEXTS: &str = r#"'a'|'A'|'a '|'B'|''|'é'|'!'|'''"\,{}'|'NULL'"#;
const SQL_TIMES: &str = "'2024-01-31 23:30:00'|'2024-01-31T23:00:00-02:00'|'2024-02-01 04:30:00+05:00'|'2024-02-01'";

/// A table `t` with an `id`, whose columns `c0`, `c1`, ... go round their values and null.
fn table(columns: &[Column]) -> String {
    let cell = |values: &'static str, row| values.split('|').chain(["NULL"]).cycle().nth(row).unwrap();
    let rows = (0..30).map(|row| format!("({row}, {})", columns.iter().map(|it| cell(it.1, row)).join(", ")));
    let definitions = columns.iter().enumerate().map(|(n, column)| format!("c{n} {}", column.0));
    format!("CREATE TABLE t (id int, {}); INSERT INTO t VALUES {};", definitions.format(", "), rows.format(", "))
}

fn leaf(columns: &[Column], column: usize, random: &mut fastrand::Rng) -> String {
    let (kind, operator) = (random.u8(..11), random.choice(["=", "!=", "<", "<=", ">", ">="]).unwrap());
    let (name, mut constant) = (format!("r.c{column}"), || *random.choice(columns[column].2).unwrap());
    match kind {
        0 => format!("isNull {name}"),
        1 => format!("same {name} ({})", constant()),
        2 => format!("member [{}] {name}", (0..7).map(|_| constant()).join(", ")),
        3 => format!("holds [null, {}] {name}", (0..7).map(|_| constant()).join(", ")),
        4 => format!("member [s.c{column} | s <- t; s.id < {}] {name}", random.u8(..8)),
        5 => format!("{} {operator} {name}", constant()),
        _ => format!("{name} {operator} {}", constant()),
    }
}

/// Without the optimiser, the whole table is read and the engine tests every row.
fn answers_agree(location: &str, declared: &str, columns: &[Column]) {
    let mut random = fastrand::Rng::with_seed(4);
    let conditions = (0..columns.len() * 25).map(|case| {
        let (own, other) = (leaf(columns, case % columns.len(), &mut random), random.usize(..columns.len()));
        let other = leaf(columns, other, &mut random);
        match random.u8(..10) {
            0 => format!("{own} or {other}"),
            1 => format!("not ({own} and {other})"),
            2 => format!("not ({own} or not ({other}))"),
            3 | 4 => format!("not ({own})"),
            _ => own,
        }
    });
    let conditions = conditions.collect_vec();
    let queries = conditions.iter().map(|condition| format!("[r.id | r <- t; {condition}];\n")).join("");
    let [pushed, plain] = [true, false].map(|optimize| {
        User::with(location, Options { optimize, ..Options::default() })
            .run(&format!("source t{declared} from db;\n{queries}"))
    });
    assert!(plain.lines().unique().count() > 50, "the conditions tell rows apart");
    for (condition, (pushed, plain)) in conditions.iter().zip_eq(pushed.lines().zip_eq(plain.lines())) {
        assert_eq!(pushed, plain, "{condition}");
    }
}

#[test]
fn postgres_passes_every_row_that_the_engine_would() {
    let columns: &[Column] = &[
        ("int2", "0|2|3|-1", INTS),
        ("int8", "9007199254740993|9007199254740992|2", INTS),
        ("int4", "0|2|-1", INTS),
        ("int4", "5|2", TEXTS),
        ("numeric", "0.1|0.105|2|-7.25", DECIMALS),
        ("money", "0.1|0.11|2|-7.25", DECIMALS),
        ("float4", "0.1|16777216|'NaN'|'Infinity'|'-Infinity'|'-0'", FLOATS),
        ("float8", "0.1|1e300|'NaN'|'-Infinity'|'-0'", FLOATS),
        ("bool", "true|false", BOOLS),
        ("text", SQL_TEXTS, TEXTS),
        ("varchar COLLATE \"und-x-icu\"", SQL_TEXTS, TEXTS),
        ("text COLLATE caseless", SQL_TEXTS, TEXTS),
        ("char(3)", "'a'|'B'|''", TEXTS),
        ("feeling", "'sad'|'glad'|'a'", TEXTS),
        ("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", TEXTS),
        ("bytea", "'a'|''", TEXTS),
        ("json", "'5'|'null'", TEXTS),
        ("time", "'10:00'|'24:00'", TEXTS),
        ("inet", "'10.0.0.1'|'10.0.0.1/8'", TEXTS),
        ("pair", "'(,)'|'(1,)'", TEXTS),
        ("date", "'2024-01-31'|'2024-02-01'|'1960-01-01'", TIMES),
        ("timestamp", SQL_TIMES, TIMES),
        ("timestamptz", SQL_TIMES, TIMES),
    ];
    let types = "CREATE TYPE mood AS ENUM ('sad', 'glad', 'a'); CREATE DOMAIN feeling AS mood; CREATE TYPE pair AS (a int, b int);
                 CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);";
    answers_agree(&Database::new(&(types.to_owned() + &table(columns))).url(), "(c2: decimal, c3: string)", columns);
}

#[test]
fn sqlite_passes_every_row_that_the_engine_would() {
    let columns: &[Column] = &[
        ("INTEGER", "9007199254740993|9007199254740992|2|-1", INTS),
        ("TEXT", "'007'|'2'|'-1'", INTS),
        ("TEXT", "'2024-01-31'|'2024-02-01'", TIMES),
        ("NUMERIC(10,2)", "0.1|0.1 + 0.2|0.3|2|-7.25|9007199254740993", DECIMALS),
        ("REAL", "0.1|1e300|9e999|-0.0|16777217", FLOATS),
        ("", "0.1|0|16777217", FLOATS),
        ("BOOLEAN", "1|0", BOOLS),
        ("BOOLEAN", "1|'false'|'true'", BOOLS),
        ("TEXT", SQL_TEXTS, TEXTS),
        ("TEXT COLLATE NOCASE", SQL_TEXTS, TEXTS),
        ("TEXT COLLATE RTRIM", SQL_TEXTS, TEXTS),
        ("STRING", SQL_TEXTS, TEXTS),
        ("TEXT", "'a'|x'61'|x''|5", TEXTS),
        ("TEXT", "'a'|CAST(x'6100' AS TEXT)|CAST(x'610062' AS TEXT)", TEXTS),
        ("", "5|'5'|'a'|x'61'|0.5", TEXTS),
        ("DATE", "'2024-01-31'|'2024-02-01'|'1960-01-01'", TIMES),
        ("DATETIME", SQL_TIMES, TIMES),
    ];
    answers_agree(&File::new(&table(columns)).location(), "(c1: int, c2: date)", columns);
}

#[test]
fn postgres_is_asked_for_few_columns_and_rows_and_uses_its_indexes() {
    let database = Database::new(
        "CREATE TYPE mood AS ENUM ('sad', 'glad');
         CREATE TABLE t AS SELECT n AS id, 'name' || n AS name, md5(n::text)::uuid AS tag, date '2000-01-01' + n AS day,
            (CASE n WHEN 7 THEN 'glad' ELSE 'sad' END)::mood AS mood, 'unread' AS wide FROM generate_series(1, 50000) n;
         ALTER TABLE t ADD PRIMARY KEY (id); CREATE INDEX ON t (name); CREATE INDEX ON t (tag); CREATE INDEX ON t (day);
         CREATE INDEX ON t (mood); ANALYZE t; CREATE VIEW v AS TABLE t",
    );
    let statistic = |name: &str| -> u64 {
        database.sql(&format!("SELECT {name} FROM pg_stat_user_tables WHERE relname = 't'")).parse().unwrap()
    };
    wait_until(|| statistic("seq_scan") >= 5);
    let (scans, mut user) = (statistic("seq_scan"), User::of(&database.url()));
    user.gives(r#"source t from db; source v from db with {table: "v"};"#, "");
    let conditions = [
        "r.id = 7",
        "r.id > 6.5 and not (r.id >= 8)",
        r#"r.name = "name7" or r.name = "'; DROP TABLE t; --""#,
        r#"r.name > "name69999" and r.name < "name70""#,
        r#"r.tag = "8f14e45f-ceea-167a-5a36-dedd4bea2543""#,
        r#"r.day = date "2000-01-08""#,
        r#"r.mood = "glad""#,
        "member [7, -1, -2, -3, -4, -5] r.id",
        "(k, w) <- [(7, 0), (-1, 0), (1, 1), (2, 1), (3, 1)]; w = 0; r.id = k",
    ];
    let script =
        conditions.map(|condition| format!("[r.id | r <- t; {condition}];")).concat() + "[r.id | r <- v; r.id = 7];";
    let log = database.logged(|| user.gives(&script, &["[7]"; 10].join("\n")));
    assert!(log.contains(r#"SELECT "id" FROM "public"."t" WHERE "id" = ANY($1)"#) && !log.contains("wide"), "{log}");
    assert!(log.lines().filter(|line| line.contains("DROP")).all(|line| line.starts_with("DETAIL")), "{log}");

    let log = database.logged(|| user.gives(r#"trace affect _ in [r.day | r <- t; r.name = "name7"];"#, "t id = 7"));
    assert!(log.contains("ctid = ANY($1)"), "{log}");
    wait_until(|| database.connections("true") == 0 && statistic("idx_scan") > 10);
    assert_eq!(statistic("seq_scan"), scans);
}

/// The column `parsed` fails in the second row, which an index spares SQLite from looking at.
#[test]
fn sqlite_uses_its_indexes() {
    let file = File::new(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT, text TEXT, parsed TEXT AS (text));
         CREATE INDEX by_name ON t (name); INSERT INTO t VALUES (1, 'a', '1'), (2, 'b', 'not JSON');
         PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, 'AS (text)', 'AS (json(text))')",
    );
    let mut user = User::of(&file.location());
    user.fails("source t from db; [r.parsed | r <- t];", &["malformed JSON"]);
    user.gives(r#"[r.parsed | r <- t; r.parsed = "1"; r.name = "a"];"#, r#"["1"]"#);
    user.gives(r#"trace affect _ in [r.parsed | r <- t; r.parsed = "1"; r.id < 2];"#, "t id = 1");
}
