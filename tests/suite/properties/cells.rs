//! Traces of one cell.

use itertools::Itertools;

use super::case::Case;
use super::for_seeds;
use super::run::{MODES, by_label, positions};
use crate::oracle::{FIELDS, Size, Type, pools};

#[test]
fn a_cells_pool_is_part_of_its_rows() {
    for_seeds(0..40, |seed| {
        let case = Case::new(seed, Size::Small);
        let Some((pick, picked)) = case.fruitful_traces().next() else { return Ok(()) };
        let mut run = case.start()?;
        for (part, (word, mode)) in (0..case.ty.parts().len()).cartesian_product(MODES) {
            let cell = if let Type::Record(_) = case.ty { FIELDS[part].to_owned() } else { (part + 1).to_string() };
            let statement = format!("trace {word} {} on {cell}", pick.within(&case.query));
            let (mut beyond, whole) = (positions(&run.trace(&statement)?), by_label(pools(&picked.lineage(), mode)));
            beyond.retain(|name, pool| !whole.get(name).is_some_and(|whole| pool.is_subset(whole)));
            run.compare(&statement, beyond, Default::default())?;
        }
        Ok(())
    });
}

#[test]
fn a_cells_pool_is_the_rows_whose_values_flow_into_it() {
    for_seeds(0..40, |seed| {
        let case = Case::shaped(seed, Size::Small, |generator, pathway| generator.cells(pathway));
        let Some((pick, _)) = case.fruitful_traces().next() else { return Ok(()) };
        let mut run = case.start()?;
        for (part, (word, mode)) in (0..2).cartesian_product(MODES) {
            let statement = format!("trace {word} {} on {}", pick.within(&case.query), part + 1);
            let picked = case.oracle.pick(&case.oracle.cells(&case.query, part), pick);
            let found = positions(&run.trace(&statement)?);
            run.compare(&statement, found, pools(&picked.lineage(), mode))?;
        }
        Ok(())
    });
}
