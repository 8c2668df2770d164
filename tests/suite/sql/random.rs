//! Seeded random queries over small tables with nulls, against SQLite. They keep to what both engines mean alike.

use iql::{Answer, Options, Session};
use itertools::Itertools;
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::{answers, cell, rows};
use crate::seeds::{Verdict, for_seeds};

const TABLES: [&str; 3] = ["r", "s", "t"];
const COLUMNS: [&str; 3] = ["a", "b", "c"];

/// Every table and query has the three int columns.
struct Generator {
    rng: fastrand::Rng,
    aliases: usize,
}

impl Generator {
    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())].clone()
    }

    fn literal(&mut self) -> String {
        if self.rng.u32(..6) == 0 { "null".into() } else { self.rng.i64(-1..4).to_string() }
    }

    fn value(&mut self, columns: &[String], depth: u32) -> String {
        let Some(below) = depth.checked_sub(1) else {
            return if self.rng.u32(..6) == 0 { format!("(0 + {})", self.literal()) } else { self.pick(columns) };
        };
        let [a, b] = [0, below].map(|depth| self.value(columns, depth));
        match self.rng.u32(..8) {
            0 | 1 => format!("({a} {} {b})", self.pick(&["+", "-", "*"])),
            2 => format!("{}({a}, {b})", self.pick(&["coalesce", "nullif"])),
            3 => format!("case when {} then {a} else {b} end", self.condition(columns, below)),
            4 => format!("cast({} as int)", self.condition(columns, below)),
            5 => {
                let (rows, own) = self.filtered(columns, below);
                format!("(select {} {rows})", self.aggregate(&own))
            }
            _ => a,
        }
    }

    fn condition(&mut self, columns: &[String], depth: u32) -> String {
        let (below, not) = (depth.saturating_sub(1), self.pick(&["", "not "]));
        let [a, b] = [0, below].map(|depth| self.value(columns, depth));
        match self.rng.u32(..if depth == 0 { 6 } else { 12 }) {
            0..3 => format!("{a} {} {b}", self.pick(&["=", "=", "<>", "<", ">=", "is distinct from"])),
            3 => format!("{a} is {not}null"),
            4 => format!("{a} {not}between {b} and {}", self.literal()),
            5 => format!("{a} {not}in ({b}, {})", self.literal()),
            6..8 => format!(
                "{not}({} {} {})",
                self.condition(columns, below),
                self.pick(&["and", "or"]),
                self.condition(columns, below)
            ),
            8..10 => {
                let (rows, own) = self.filtered(columns, below);
                format!("{a} {not}in (select {} {rows})", self.value(&own, 0))
            }
            _ => format!("{not}exists (select 1 {})", self.filtered(columns, below).0),
        }
    }

    fn aggregate(&mut self, columns: &[String]) -> String {
        let (function, distinct) = (self.pick(&["count", "sum", "min", "max"]), self.pick(&["", "", "distinct "]));
        let call = if self.rng.u32(..5) == 0 {
            "count(*)".into()
        } else {
            format!("{function}({distinct}{})", self.pick(columns))
        };
        if self.rng.u32(..4) == 0 { format!("{call} filter (where {} > 0)", self.pick(columns)) } else { call }
    }

    /// Rows that tie in the order are alike in all of the `columns`, and so is what becomes of them.
    fn window(&mut self, columns: &[String], partition: &str) -> String {
        let key = |this: &mut Self, column: &String| {
            format!("{column} {} nulls {}", this.pick(&["asc", "desc"]), this.pick(&["first", "last"]))
        };
        let (value, first) = (self.pick(columns), self.pick(columns));
        let (first, all) = (key(self, &first), columns.iter().map(|column| key(self, column)).join(", "));
        let low = self.pick(&["unbounded preceding", "2 preceding", "1 preceding", "current row"]);
        let frame = format!("between {low} and {}", self.pick(&["current row", "1 following", "unbounded following"]));
        let aggregate = format!("{}({value})", self.pick(&["count", "sum", "min", "max"]));
        let (call, order) = match self.rng.u32(..7) {
            0 => (self.pick(&["rank()", "dense_rank()"]).into(), first),
            1 => (self.pick(&["row_number()", "ntile(3)"]).into(), all),
            2 => (format!("{}({value}, {}, 9)", self.pick(&["lag", "lead"]), self.rng.u32(..3)), all),
            3 => (
                self.pick(&["first_value(_)", "last_value(_)", "nth_value(_, 2)"]).replace("(_", &format!("({value}")),
                format!("{all} rows {frame}"),
            ),
            4 => (aggregate, format!("{all} rows {frame}")),
            _ => (aggregate, format!("{first} {} {frame}", self.pick(&["range", "groups"]))),
        };
        format!("{call} over ({partition} order by {order})")
    }

    fn table(&mut self, depth: u32) -> (String, Vec<String>) {
        let table = if depth > 0 && self.rng.u32(..3) == 0 {
            format!("({})", self.query(depth - 1))
        } else {
            self.pick(&TABLES).into()
        };
        self.aliases += 1;
        (format!("{table} as x{}", self.aliases), COLUMNS.map(|column| format!("x{}.{column}", self.aliases)).into())
    }

    /// `from` and `where`, and the tables' columns.
    fn filtered(&mut self, outer: &[String], depth: u32) -> (String, Vec<String>) {
        let (mut from, mut own) = self.table(depth);
        while own.len() < 9 && self.rng.u32(..3) == 0 {
            let ((table, more), join) =
                (self.table(depth), self.pick(&["join", "left join", "right join", "full join"]));
            let key = format!("{} = {}", self.pick(&own), self.pick(&more));
            own.extend(more);
            from = format!("{from} {join} {table} on {key} {} {}", self.pick(&["and", "or"]), self.condition(&own, 0));
        }
        let all = [&own[..], outer].concat();
        let filter = if self.rng.u32(..4) == 0 { "true".into() } else { self.condition(&all, depth) };
        (format!("from {from} where {filter}"), own)
    }

    fn query(&mut self, depth: u32) -> String {
        let (rows, columns) = self.filtered(&[], depth);
        let [key, other] = [(); 2].map(|()| self.pick(&columns));
        let (outputs, rest) = match self.rng.u32(..8) {
            0 | 1 => {
                let having = format!("group by 1 having {} is not null or {key} > 0", self.aggregate(&columns));
                ([key, self.aggregate(&columns), self.aggregate(&columns)], having)
            }
            2 => ([(); 3].map(|()| self.aggregate(&columns)), String::new()),
            3 | 4 => {
                let partition = self.pick(&[String::new(), format!("partition by {key}")]);
                ([key, other, self.window(&columns, &partition)], String::new())
            }
            _ => ([key, self.value(&columns, depth), self.value(&columns, depth)], String::new()),
        };
        let outputs = outputs.iter().zip(COLUMNS).map(|(value, name)| format!("{value} as {name}")).join(", ");
        let select = format!("select {}{outputs} {rows} {rest}", self.pick(&["", "", "distinct "]));
        match self.rng.u32(..6) {
            0 => format!(
                "{select} {} select * from {}",
                self.pick(&["union", "union all", "except", "intersect"]),
                self.table(depth).0
            ),
            1 => format!(
                "{select} order by 2 desc nulls last, 1 nulls first, 3 nulls last limit 3 offset {}",
                self.rng.u32(..3)
            ),
            _ => select,
        }
    }
}

fn expected(peer: &Connection, sql: &str) -> rusqlite::Result<Vec<String>> {
    let text = |value: ValueRef| value.as_i64().map_or(String::new(), |int| cell(&int.to_string()));
    peer.prepare(sql)?
        .query_map([], |row| Ok((0..COLUMNS.len()).map(|column| text(row.get_ref_unwrap(column))).join("|")))?
        .collect()
}

fn agree(seed: u64) -> Verdict {
    let (mut generator, peer) =
        (Generator { rng: fastrand::Rng::with_seed(seed), aliases: 0 }, Connection::open_in_memory().unwrap());
    let mut sources = String::new();
    for table in TABLES {
        let rows = (0..generator.rng.u32(..8))
            .map(|_| format!("({})", COLUMNS.map(|_| generator.literal()).join(", ")))
            .collect_vec();
        let inserts = rows.iter().map(|row| format!("insert into {table} values {row};")).join("");
        peer.execute_batch(&format!("create table {table} (a int, b int, c int); {inserts}")).unwrap();
        sources += &format!("source {table}(a: int, b: int, c: int) = [{}];\n", rows.join(", "));
    }
    let sql = generator.query(2);
    let script = format!("{sources}let q = sql \"\"\"{sql}\"\"\";\nq; explain q;");
    let run = |script: &str| {
        answers(&mut Session::new(Options::default()).unwrap(), script).map_err(|error| format!("{script}\n{error}"))
    };
    let expected =
        expected(&peer, &sql).map_err(|error| format!("{sql}\nSQLite: {error}"))?.into_iter().sorted().collect_vec();
    let found = run(&format!("{script} {}", if expected.is_empty() { "" } else { "trace affect _ in q;" }))?;
    let Answer::Explanation(steps) = &found[1] else { panic!("`explain` gives steps") };
    for answer in [&found[0], &run(steps)?[0]] {
        let found = rows(answer).into_iter().sorted().collect_vec();
        if found != expected {
            return Err(format!("{script}\n# gives {found:?}\n# SQLite gives {expected:?}"));
        }
    }
    Ok(())
}

#[test]
fn a_query_and_its_explanation_give_sqlites_rows() {
    for_seeds(0..120, agree);
}
