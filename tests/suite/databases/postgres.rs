//! PostgreSQL's types, names, row identities and snapshots.

use iql::{Script, Value};

use super::User;
use super::server::{Database, SERVER, wait_until};

fn query(sql: &str) -> String {
    format!("source q from db with {{query: {}}};", Value::text(sql))
}

/// A type, a literal, and what the language makes of it.
const VALUES: &[(&str, &str, &str)] = &[
    ("int2", "-32768", "-32768"),
    ("int4", "2147483647", "2147483647"),
    ("int8", "-9223372036854775808", "-9223372036854775808"),
    ("oid", "4294967295", "4294967295"),
    ("numeric(10,2)", "-0.5", "-0.50"),
    ("numeric(38,0)", "99999999999999999999999999999999999999", "99999999999999999999999999999999999999"),
    ("numeric(38,37)", "9.9999999999999999999999999999999999999", "9.9999999999999999999999999999999999999"),
    ("numeric(65,30)", "123456789012.5", "123456789012.5"),
    ("numeric", "10000.00010", "10000.00010"),
    ("numeric", "0.000000001", "0.000000001"),
    ("numeric", "1e20", "100000000000000000000"),
    ("money", "-1234.5", "-1234.50"),
    ("float4", "0.1", "1e-1"),
    ("float8", "-0", "0e0"),
    ("float8", "NaN", "NaN"),
    ("float8", "-Infinity", "-inf"),
    ("bool", "t", "true"),
    ("text", "é\"\\", r#""é\"\\""#),
    ("varchar(5)", "", r#""""#),
    ("char(4)", "ab", r#""ab  ""#),
    ("date", "0001-01-01", r#"date "0001-01-01""#),
    ("timestamp", "9999-12-31 23:59:59.999999", r#"timestamp "9999-12-31T23:59:59.999999""#),
    ("timestamptz", "1969-12-31 23:00:00.5-02", r#"timestamp "1970-01-01T01:00:00.500""#),
    ("time", "24:00", r#""24:00:00""#),
    ("timetz", "10:00:00.25+02", r#""10:00:00.25+02""#),
    ("interval", "14 months 3 days 0.5 s", r#""1 year 2 mons 3 days 00:00:00.5""#),
    ("uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", r#""a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11""#),
    ("json", r#"{"a":  1.10}"#, r#""{\"a\":  1.10}""#),
    ("jsonb", r#"{"a":  1.10}"#, r#""{\"a\": 1.10}""#),
    ("bytea", r"\x00ff", r#""\\x00ff""#),
    ("inet", "10.0.0.1", r#""10.0.0.1""#),
    ("cidr", "10.0.0.0/8", r#""10.0.0.0/8""#),
    ("mood", "glad", r#""glad""#),
    ("price", "2.5", "2.50"),
    ("daterange", "[2024-01-01,2024-02-01)", r#""[2024-01-01,2024-02-01)""#),
    ("pair", "(,)", r#""(,)""#),
    ("int[]", "{3,NULL,1}", "[3, null, 1]"),
    ("text[]", "{}", "[]"),
    ("numeric[]", "{2,1.25}", "[2.00, 1.25]"),
    ("price[]", "{2}", "[2.00]"),
    ("mood[]", "{sad,glad}", r#"["sad", "glad"]"#),
    ("inet[]", "{::1,10.0.0.0/8}", r#"["::1", "10.0.0.0/8"]"#),
    ("date[]", "{2024-02-29}", r#"[date "2024-02-29"]"#),
];

#[test]
fn every_common_type_arrives_exactly() {
    let columns = VALUES.iter().enumerate().map(|(n, (ty, literal, _))| format!("'{literal}'::{ty} AS c{n}"));
    let database = Database::new(&format!(
        "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN price AS numeric(6,2); CREATE TYPE pair AS (a int, b int);
         CREATE TABLE t AS SELECT {}; INSERT INTO t DEFAULT VALUES",
        columns.collect::<Vec<_>>().join(", ")
    ));
    let reads: String = (0..VALUES.len()).map(|n| format!("[r.c{n} | r <- q];")).collect();
    let expected: Vec<_> = VALUES.iter().map(|(_, _, value)| format!("[{value}, null]")).collect();
    for source in ["source q from db;".into(), query("TABLE t")] {
        assert_eq!(User::of(&database.url()).run(&(source + &reads)).lines().collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_value_that_cannot_arrive_is_refused_by_name_and_stops_nothing_else() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, nan numeric, long numeric, far timestamptz, old date, grid int[], shifted int[]);
         INSERT INTO t VALUES (1, 1.5, 1, '2024-01-01 10:00+00', '2024-01-01', '{1}', '{1}'),
            (2, 'NaN', 1e38, 'infinity', '0044-03-15 BC', '{{1},{2}}', '[0:0]={1}'); CREATE VIEW v AS TABLE t",
    );
    let mut user = User::of(&database.url());
    user.gives(
        r#"source t from db; source v from db with {table: "v"}; <<t, id>>; <<v, id>>;"#,
        "[(1, 1), (2, 2)]\n[(1, 1), (2, 2)]",
    );
    let causes = [
        ("nan", "NaN"),
        ("long", "38 digits"),
        ("far", "infinity"),
        ("old", "BC"),
        ("grid", "dimension"),
        ("shifted", "index"),
    ];
    for (column, cause) in causes {
        user.fails(
            &format!("[r.{column} | r <- t];"),
            &[&format!("table `t`, id = 2, column `{column}`"), cause, ": string"],
        );
    }
    user.fails("[r.nan | r <- v];", &["table `v`, row 2, column `nan`"]);
    user.gives(
        "source t(nan: string, far: string, grid: string) from db; [(r.nan, r.far, r.grid) | r <- t];",
        r#"[("1.5", "2024-01-01 10:00:00+00", "{1}"), ("NaN", "infinity", "{{1},{2}}")]"#,
    );
}

#[test]
fn declared_types_convert_or_name_the_row() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, code text, price float8, day text);
         INSERT INTO t VALUES (1, 'a', 0.5, '2024-01-31'), (2, 'b', 1.125, 'soon')",
    );
    let mut user = User::of(&database.url());
    user.gives("source t(price: decimal, day: date) key (code) from db; [r.price | r <- t];", "[0.500, 1.125]");
    user.fails("[r.day | r <- t];", &[r#"table `t`, code = "b", column `day`: "soon" does not fit the type date"#]);
    user.fails(
        "source t(id: date) from db; [r.id | r <- t];",
        &["column `id`: it holds int, which cannot be read as date"],
    );
}

#[test]
fn tables_are_found_by_any_plain_spelling() {
    let database = Database::new(
        r#"CREATE SCHEMA "Sales"; CREATE TABLE "Sales"."Order ""Items"";--" AS SELECT 1 AS "a ""b"" ?";
           CREATE TABLE people AS SELECT 2 AS "a ""b"" ?"; CREATE TABLE "People" AS SELECT 3 AS "a ""b"" ?";
           CREATE TABLE "a.b" AS SELECT 4 AS "a ""b"" ?"; CREATE TABLE "Sales".hidden ()"#,
    );
    let mut user = User::of(&database.url());
    let read = |name| {
        format!("source t from db with {{table: {}}}; [r.`a \"b\" ?` | r <- t; r.`a \"b\" ?` > 0];", Value::text(name))
    };
    let names = [r#"Sales.Order "Items";--"#, r#""Sales"."Order ""Items"";--""#, r#"sales.order "items";--"#];
    names.into_iter().for_each(|name| user.gives(&read(name), "[1]"));
    for (name, value) in [("people", "[2]"), ("public.people", "[2]"), ("People", "[3]"), ("a.b", "[4]")] {
        user.gives(&read(name), value);
    }
    user.fails(&read("public.peeple"), &["there is no table `public.peeple`", "did you mean `public.People`?"]);
    user.fails(&read("hidden"), &["did you mean `Sales.hidden`?"]);
    user.fails("source t from db;", &["name a table", "people"]);
}

#[test]
fn a_query_is_one_statement_that_reads_and_runs_once() {
    let database = Database::new("CREATE TABLE t AS SELECT 1 AS a; CREATE SEQUENCE s");
    let mut user = User::of(&database.url());
    for sql in [
        "SELECT a FROM t;",
        "SELECT a FROM t -- that's all",
        "SELECT a FROM t WHERE '; --' <> ''; -- it's done; really\n",
    ] {
        user.gives(&(query(sql) + "q;"), "[{a: 1}]");
    }
    let refusals = [
        ("DELETE FROM t RETURNING a", "only reads"),
        ("WITH gone AS (DELETE FROM t RETURNING a) SELECT a FROM gone", "only reads"),
        ("COMMIT", "only reads"),
        ("SELECT a INTO u FROM t", "only reads"),
        ("SELECT 1; DELETE FROM t", "more than one statement"),
        ("SELECT 1) AS x, (SELECT 2", "syntax error"),
        ("SELECT nextval('s')", "read-only transaction"),
        ("SELECT $1::int", "has a parameter"),
        ("SELECT a, a FROM t", "two columns named `a`"),
        ("SELECT b FROM t", "column \"b\" does not exist"),
    ];
    for (sql, cause) in refusals {
        user.fails(&(query(sql) + "q;"), &[cause]);
    }
    assert_eq!(database.sql("SELECT a, nextval('s') FROM t"), "1|1");
    let script = query("SELECT random()::numeric AS x")
        + "count [a | a <- q; b <- q; a.x = b.x]; trace affect _ in [r.x | r <- q];";
    assert_eq!(
        database.logged(|| user.gives(&script, "1\nquery row 1")).matches("execute").count(),
        2,
        "the setup, and the query"
    );
}

#[test]
fn rows_are_named_by_key_or_number_whatever_holds_them() {
    let database = Database::new(
        "CREATE TABLE keyed (a int, b text, v int, PRIMARY KEY (b, a)); INSERT INTO keyed VALUES (1, 'x', 10), (2, 'y', 20);
         CREATE TABLE heap AS SELECT generate_series(1, 1000) AS v; DELETE FROM heap WHERE v < 998;
         CREATE TABLE split (v int) PARTITION BY LIST (v); CREATE TABLE one PARTITION OF split FOR VALUES IN (10);
         CREATE TABLE two PARTITION OF split FOR VALUES IN (20); INSERT INTO split VALUES (20), (10);
         CREATE TABLE parent (v int); CREATE TABLE child () INHERITS (parent);
         INSERT INTO parent VALUES (10); INSERT INTO child VALUES (20);
         CREATE VIEW seen AS SELECT v FROM keyed ORDER BY v DESC; GRANT SELECT (v) ON parent TO guest",
    );
    let mut user = User::of(&database.url());
    let mut check = |table: &str, key: &str, numbered: &str, place: &str| {
        let script = format!(r#"source t {key} from db with {{table: "{table}"}}; [(lineOf r, r.v) | r <- t];"#);
        user.gives(&script, numbered);
        user.gives("[(n, r.v) | (n, r) <- positions t];", numbered);
        user.gives("trace affect _ in [r.v | r <- t; r.v = 20 or r.v = 999];", place);
        if key.is_empty() {
            user.gives("<<t, v>>;", numbered);
        }
    };
    check("keyed", "", "[(1, 10), (2, 20)]", r#"keyed b = "y", a = 2"#);
    check("keyed", "key (v)", "[(1, 10), (2, 20)]", "keyed v = 20");
    check("heap", "", "[(1, 998), (2, 999), (3, 1000)]", "heap row 2");
    check("split", "", "[(1, 10), (2, 20)]", "split row 2");
    check("parent", "", "[(1, 10), (2, 20)]", "parent row 2");
    check("seen", "", "[(1, 20), (2, 10)]", "seen row 1");
    check("seen", "key (v)", "[(1, 20), (2, 10)]", "seen v = 20");
    let mut guest = User::of(&SERVER.url("guest", &database.name));
    guest.gives(r#"source t from db with {table: "parent"}; <<t, v>>;"#, "[(1, 10), (2, 20)]");
    guest.fails(r#"source t from db with {table: "heap"}; t;"#, &["permission denied for table heap"]);
}

#[test]
fn a_run_reads_one_snapshot_and_the_next_reads_another() {
    let database = Database::new("CREATE TABLE a AS SELECT 1 AS v; CREATE TABLE b AS SELECT 1 AS v");
    let mut user = User::of(&database.url());
    let respelled = Value::text(&database.url().replace("postgres:", "postgresql:"));
    let script = format!(
        r#"source a from db with {{table: "a"}}; source b from {respelled} with {{query: "TABLE b"}};
           let all = [r.v | r <- a]; count a; all; b; trace affect _ in all;"#
    );
    let write = || _ = database.sql("UPDATE a SET v = v + 1; UPDATE b SET v = v + 1");
    assert_eq!(user.run_with(&script, write).unwrap(), "1\n[1]\n[{v: 1}]\na row 1");
    assert_eq!(database.connections("xact_start IS NOT NULL"), 0);
    user.gives("all; b;", "[5]\n[{v: 5}]");

    assert_eq!(user.0.check(&Script::new("check", "a;")), []);
    database.sql("SET lock_timeout = '1s'; ALTER TABLE a ADD w numeric DEFAULT 0.25");
    user.gives("[r.w | r <- a]; all;", "[0.25]\n[5]");
    database.sql("UPDATE a SET w = 0.125");
    user.gives("a;", "[{v: 5, w: 0.125}]");
    assert_eq!(user.0.control().take_notes(), [""; 0]);
}

#[test]
fn scans_share_a_connection() {
    let database = Database::new("CREATE TABLE t AS SELECT generate_series(1, 300000) AS v");
    let script = "source t from db; let vs = [r.v | r <- t]; sum (vs ++ [-v | v <- vs; v > 1]); count t; max <<t>>;";
    User::of(&database.url()).gives(script, "1\n300000\n300000");
}

#[test]
fn cancelling_stops_the_server_and_a_lost_connection_is_told() {
    let database =
        Database::new("CREATE VIEW slow AS SELECT pg_sleep(600)::text AS v; CREATE TABLE t AS SELECT 1 AS v");
    let mut user = User::of(&database.url());
    let (control, is_sleeping) = (user.0.control(), || database.connections("wait_event = 'PgSleep'") == 1);
    let terminate = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'iql'";
    let interruptions: [(&(dyn Fn() + Sync), _); 2] =
        [(&|| control.cancel(), "[cancelled]"), (&|| _ = database.sql(terminate), "the connection was lost")];
    for (interrupt, said) in interruptions {
        std::thread::scope(|scope| {
            scope.spawn(|| (wait_until(is_sleeping), interrupt()));
            user.fails(r#"source slow from db with {table: "slow"}; slow;"#, &[said]);
        });
        wait_until(|| !is_sleeping());
        user.gives("source t from db; t;", "[{v: 1}]");
    }
}
