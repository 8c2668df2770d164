//! The files of a glob may write numbers differently, and then none may settle the decimal mark of another.

use itertools::Itertools;

use super::Csv;
use super::survey::Seen;
use crate::io::cells::{Evidence, Fault, Mark, Marks, Reading, Spelling, or_as_text};

/// Fails unless each group of files that are written alike would by itself read a field's numbers as all do.
pub fn agree(
    csv: &Csv,
    seen: &Seen,
    field: usize,
    reading: &Reading,
    cell: &dyn Fn(u64) -> String,
) -> Result<(), Fault> {
    let (name, groups) = (&csv.fields[field].name, &seen.groups);
    let evidence = || groups.values().filter_map(|fields| fields.get(&field));
    let hint = || format!("read the files of each decimal mark as a source of their own, {}", or_as_text(name));
    let differs =
        |row| Err(Fault::in_cell(name, row, &cell(row), "does not have the decimal mark of the other files", hint()));
    let Some(mark) = mark_of(reading) else {
        let misfits = |it: &Evidence| it.numbers.iter().map(|number| number.misfit.get()).collect::<Option<Vec<_>>>();
        let is_numbers = !groups.is_empty() && evidence().all(|it| misfits(it).is_none());
        let last_misfit = seen.fields.get(&field).and_then(misfits).and_then(|rows| rows.into_iter().max());
        return last_misfit.filter(|_| is_numbers).map_or(Ok(()), differs);
    };
    let has_one_delimiter = csv.files.iter().map(|file| file.header.dialect.delimiter).all_equal();
    for (&first, fields) in groups {
        let (header, Some(own)) = (&csv.files[first].header, fields.get(&field)) else { continue };
        let Some(grouped) = own.numbers.iter().find_map(|number| number.grouped.get()) else { continue };
        let spelling = Spelling { leans_to_comma: header.dialect.delimiter == b';', ..csv.spelling.clone() };
        match own.reading(name, Marks::of(fields.values(), &spelling), cell) {
            Ok(own) if mark_of(&own).is_some_and(|own| own != mark) => return differs(grouped),
            // One `decimal` for all would make text of the other files' fractions.
            Err(fault) if header.has_decimal_commas && mark == Mark::Point => {
                return Err(Fault { hint: hint(), ..fault });
            }
            Err(fault) if header.has_decimal_commas || !has_one_delimiter => return Err(fault),
            _ => {}
        }
    }
    Ok(())
}

fn mark_of(reading: &Reading) -> Option<Mark> {
    match reading {
        Reading::Int(mark) | Reading::Decimal(mark, _) | Reading::Float(mark) => Some(*mark),
        _ => None,
    }
}
