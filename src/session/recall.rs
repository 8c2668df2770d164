//! Results that were shown, for the REPL to come back to.
