//! The REPL, on a pseudo-terminal and down a pipe.

mod piped;
mod rows;
#[cfg(unix)]
mod terminal;
#[cfg(unix)]
mod typed;

use crate::cli::Folder;

fn shop() -> Folder {
    Folder::with(&[("orders.csv", "id,country,total\n1,FR,10.50\n2,DE,7.00\n3,FR,105.25\n")])
}

fn read(folder: &Folder, name: &str) -> String {
    std::fs::read_to_string(folder.0.path().join(name)).unwrap()
}
