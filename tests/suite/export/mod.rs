//! The `export` statement.

mod files;
mod folders;
mod formats;
mod round_trip;

use std::fs;

use itertools::Itertools;

use crate::cli::{Folder, Ran};

impl Folder {
    fn run(&self, statements: &str) -> Ran {
        self.iql(&["run", "--format", "csv", "-e", statements])
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    /// Every file and folder in it, hidden ones too.
    pub fn listing(&self) -> Vec<String> {
        let paths = glob::glob(&format!("{}/**/*", self.0.path().display())).unwrap().map(Result::unwrap);
        paths.map(|path| path.strip_prefix(self.0.path()).unwrap().display().to_string()).sorted().collect()
    }
}

/// Statements that give a bag `numbers` of the ints below `side` squared.
pub fn numbers(side: usize) -> String {
    format!("let side = {:?}; let numbers = [a * {side} + b | a <- side; b <- side];", (0..side).collect_vec())
}
