//! `iql fmt`.
