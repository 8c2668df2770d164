//! IQL: a language for integrating data that can explain every row it makes.
//!
//! A [`Session`] takes scripts and gives an [`Outcome`] for each statement that has a result.
//!
//! ```
//! use iql::{Answer, Options, Script, Session};
//!
//! let script = Script::new("example", r#"
//!     source sales(country: string, amount: int) = [("FR", 10), ("DE", 7), ("FR", 5)];
//!     trace origin ("FR", _) in gc sum [(s.country, s.amount) | s <- sales];
//! "#);
//! let outcomes = Session::new(Options::default())?.evaluate(&script).expect("the script is right");
//! let Answer::Trace(trace) = &outcomes[0].answer else { panic!("a trace gives a trace") };
//! assert_eq!(trace.pools[0].rows, Some(vec![1, 3]));
//! # Ok::<(), std::io::Error>(())
//! ```

mod adapt;
pub mod assist;
mod check;
mod control;
mod diagnostic;
pub mod disk;
mod engine;
pub mod explorer;
pub mod format;
pub mod graph;
mod io;
mod lineage;
mod live;
mod lower;
mod optimize;
pub mod output;
pub mod propagate;
pub mod server;
mod session;
mod siql;
pub mod spelling;
mod sql;
mod stack;
mod syntax;
mod text;
mod value;
mod web;
pub mod xml;

/// The version of Arrow that [`Rows`] are given in.
pub use arrow;
pub use control::Control;
pub use diagnostic::{Code, Diagnostic, Span};
pub use engine::Rows;
#[cfg(feature = "cluster")]
pub use engine::cluster;
pub use io::delivery::{Effect, Mode as LoadMode};
pub use io::secret::masked;
pub use io::{Permitted, Place, Spot, locate, locate_folder};
pub use lineage::{Mode, Why};
pub use session::{
    Answer, Counted, Failure, Messages, Missing, Options, Outcome, Pool, Reason, Recall, Report, Route, Saved, Script,
    Session, Trace, Writes, Written, WrittenTable,
};
pub use syntax::{Lack, lack};
pub use value::{Decimal, Float, Name, Type, Value};
