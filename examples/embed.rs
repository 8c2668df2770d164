//! Runs a query from Rust, reads its rows as Arrow, and asks where one of them came from.

use iql::arrow::array::AsArray;
use iql::arrow::datatypes::Int64Type;
use iql::{Answer, Options, Script, Session};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut session = Session::new(Options::default())?;
    let mut ask = |statements: &str| {
        let script = Script {
            folder: concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop").into(),
            ..Script::new("embed", statements)
        };
        match session.evaluate(&script) {
            Ok(mut outcomes) => outcomes.pop().map(|outcome| outcome.answer).ok_or_else(|| "no result".to_owned()),
            Err(errors) => Err(errors.iter().map(|error| session.render(error, false)).collect()),
        }
    };

    let counts = r#"source orders from "orders.csv";
        let counts = [{country: c, orders: n} | (c, n) <- gc count [(o.country, o.id) | o <- orders]];
        counts;"#;
    let Answer::Bag(rows) = ask(counts)? else { unreachable!("a comprehension gives a bag") };
    for batch in rows.record_batches() {
        let (countries, orders) = (batch["country"].as_string_view(), batch["orders"].as_primitive::<Int64Type>());
        countries.iter().zip(orders).for_each(|row| println!("{row:?}"));
    }

    let Answer::Trace(trace) = ask(r#"trace origin {country: "ES"} in counts;"#)? else {
        unreachable!("it is a trace")
    };
    for pool in trace.pools {
        for (place, row) in pool.places.iter().flatten().zip(pool.values.iter()) {
            println!("{place}: {row}");
        }
    }
    Ok(())
}
