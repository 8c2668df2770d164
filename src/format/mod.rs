//! The standard layout of a script.
