//! TPC-H's queries in their standard text: the rows against PostgreSQL's, and the pools against those of the same in IQL.

use std::collections::BTreeMap;
use std::path::Path;

use iql::{Answer, Options, Session};
use itertools::Itertools;
use tpchgen::csv::*;
use tpchgen::distribution::Distributions;
use tpchgen::generators::*;
use tpchgen::text::TextPool;

use super::{answers, cell, rows};
use crate::databases::server::Database;

/// A small one at which every query has rows, and a sum to trace.
pub const SCALE: f64 = 0.015;
pub const WORKLOAD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workloads/tpch");

/// Each table's name and its CSV.
fn tables() -> [(&'static str, String); 8] {
    let words = Distributions::static_default();
    let pool = TextPool::new(1 << 20, words);
    macro_rules! csv {
        ($generator:ident, $csv:ident $(, $part:expr)*) => {{
            let rows = $generator::new_with_distributions_and_text_pool($($part,)* words, &pool);
            format!("{}\n{}\n", $csv::header(), rows.iter().map($csv::new).format("\n"))
        }};
    }
    let offers = PartSuppGenerator::new_with_text_pool(SCALE, 1, 1, &pool);
    [
        ("region", csv!(RegionGenerator, RegionCsv)),
        ("nation", csv!(NationGenerator, NationCsv)),
        ("supplier", csv!(SupplierGenerator, SupplierCsv, SCALE, 1, 1)),
        ("customer", csv!(CustomerGenerator, CustomerCsv, SCALE, 1, 1)),
        ("part", csv!(PartGenerator, PartCsv, SCALE, 1, 1)),
        ("partsupp", format!("{}\n{}\n", PartSuppCsv::header(), offers.iter().map(PartSuppCsv::new).format("\n"))),
        ("orders", csv!(OrderGenerator, OrderCsv, SCALE, 1, 1)),
        ("lineitem", csv!(LineItemGenerator, LineItemCsv, SCALE, 1, 1)),
    ]
}

fn sql_type(column: &str) -> &'static str {
    let is = |endings: &[&str]| endings.iter().any(|ending| column.ends_with(ending));
    match () {
        _ if is(&["key", "size", "qty", "number", "shippriority"]) => "int",
        _ if is(&["price", "cost", "bal", "quantity", "discount", "tax"]) => "numeric",
        _ if is(&["date"]) => "date",
        _ => "text",
    }
}

/// Writes the tables as CSV and as Parquet, and gives each one's name and CSV.
pub fn write_tables(folder: &Path) -> [(&'static str, String); 8] {
    let tables = tables();
    for (table, csv) in &tables {
        let file = folder.join(table).display().to_string();
        std::fs::write(format!("{file}.csv"), csv).unwrap();
        let script = format!("source {table} from \"{file}.csv\"; export {table} to \"{file}.parquet\";");
        answers(&mut Session::new(Options::default()).unwrap(), &script).unwrap();
    }
    tables
}

/// Loads them into PostgreSQL too.
fn load(folder: &Path) -> Database<'static> {
    let database = Database::new("SELECT 1");
    for (table, csv) in write_tables(folder) {
        let file = folder.join(table).display().to_string();
        let columns = csv.lines().next().unwrap().split(',').map(|column| format!("{column} {}", sql_type(column)));
        database.sql(&format!("CREATE TABLE {table} ({})", columns.format(", ")));
        database.sql(&format!("\\copy {table} FROM '{file}.csv' CSV HEADER"));
    }
    database.sql("CREATE INDEX ON lineitem (l_partkey); CREATE INDEX ON lineitem (l_orderkey); CREATE INDEX ON partsupp (ps_partkey); ANALYZE");
    database
}

fn standard_text(number: usize) -> String {
    let line = include_str!("../../../benches/workloads/tpch/validation.txt").lines().nth(number).unwrap();
    let values = line.split('|').collect_vec();
    let text = tpchgen::q_and_a::queries::query(number as i32).unwrap().replace(":s", "0");
    let text = (1..values.len()).rev().fold(text, |text, place| text.replace(&format!(":{place}"), values[place]));
    let text = text.replace("scale", &SCALE.to_string());
    if values[0] == "all" { text } else { format!("{} limit {}", text.trim_end_matches(';'), values[0]) }
}

fn pools(answer: &Answer) -> BTreeMap<String, Vec<u64>> {
    let Answer::Trace(trace) = answer else { panic!("a trace gives a trace") };
    trace.pools.iter().filter_map(|pool| pool.source.clone().zip(pool.rows.clone())).collect()
}

#[test]
fn each_query_gives_the_peers_rows_and_the_pools_of_its_form_in_iql() {
    let folder = tempfile::tempdir().unwrap();
    let database = load(folder.path());
    let parameters = vec![("data".into(), folder.path().display().to_string()), ("scale".into(), SCALE.to_string())];
    let mut session = Session::new(Options { parameters, ..Options::default() }).unwrap();
    for number in 1..=22 {
        let sql = standard_text(number);
        let script = format!(
            "import \"{WORKLOAD}/q{number:02}.iql\"; let standard = sql \"\"\"{sql}\"\"\";
             standard; trace origin _ in standard; trace origin _ in report;"
        );
        let answers = answers(&mut session, &script).unwrap();
        // PostgreSQL takes no precision on an interval's days.
        let expected = database.sql(&format!("SET datestyle = iso; {}", sql.replace("day (3)", "day")));
        let expected = expected.lines().map(|row| row.split('|').map(|it| cell(it.trim())).join("|")).collect_vec();
        let found = rows(&answers[0]).iter().map(|row| row.split('|').map(str::trim).join("|")).collect_vec();
        assert_eq!(found, expected, "the rows of query {number}");
        assert!(!pools(&answers[1]).is_empty(), "query {number} has no pool");
        assert!(pools(&answers[1]) == pools(&answers[2]), "the pools of query {number}");
    }
}
