//! Times the library as a program that embeds it would call it, with the system's allocator.
//!
//! `library run|check SETUP STATEMENTS` prints the milliseconds that the statements take, up to their last Arrow batch.
//! Without a setup, making the session counts too.

use std::hint::black_box;
use std::time::Instant;

use iql::{Answer, Options, Script, Session};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, mode, setup, statements] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: library run|check SETUP STATEMENTS".into());
    };
    let mut started = Instant::now();
    let mut session = Session::new(Options { limit: Some(20), ..Options::default() })?;
    if !setup.is_empty() {
        session.evaluate(&Script::new("setup", setup)).map_err(|errors| session.render(&errors[0], false))?;
        started = Instant::now();
    }
    let script = Script::new("timed", statements);
    let outcomes = match mode.as_str() {
        "check" => Some(session.check(&script)).filter(|errors| !errors.is_empty()).map_or(Ok(Vec::new()), Err),
        _ => session.evaluate(&script),
    };
    for outcome in outcomes.map_err(|errors| session.render(&errors[0], false))? {
        if let Answer::Bag(rows) = outcome.answer {
            black_box(rows.record_batches());
        }
    }
    println!("{}", started.elapsed().as_secs_f64() * 1000.0);
    Ok(())
}
