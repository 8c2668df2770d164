//! `iql init`.

use std::fs;
use std::path::Path;

use super::terminal::{say, shown};
use super::{Result, Stop};

use iql::disk::{self, Readers};

/// The shop example, which the tests keep right.
const FILES: [(&str, &str); 4] = [
    ("revenue.iql", include_str!("../../examples/shop/revenue.iql")),
    ("revenue.out", include_str!("../../examples/shop/revenue.out")),
    ("orders.csv", include_str!("../../examples/shop/orders.csv")),
    ("payments.csv", include_str!("../../examples/shop/payments.csv")),
];

const NEXT: &str = "  iql run revenue.iql   print the revenue by country, and the rows behind one total
  iql ui revenue.iql    click on a number to see where it came from
  iql revenue.iql       go on from there in the REPL
  iql test .            compare what the script prints with revenue.out";

pub fn init(folder: &Path) -> Result {
    let paths = FILES.map(|(name, _)| folder.join(name));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        let taken = taken.display();
        return Err(Stop::Fault(format!("{taken} is there already, so nothing was written; name a new folder")));
    }
    fs::create_dir_all(folder).map_err(|error| Stop::cannot("make", folder, &error))?;
    for (path, (_, text)) in paths.iter().zip(FILES) {
        disk::create(path, text, Readers::Usual).map_err(|error| Stop::cannot("write", path, &error))?;
    }
    let names = FILES.map(|(name, _)| name).join(", ");
    let place = if folder == Path::new(".") { "this folder".to_owned() } else { shown(folder) };
    say(&format!("Wrote {names}.\n\nIn {place}, try:\n{NEXT}"))
}
