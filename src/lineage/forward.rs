//! `impact`: follows the same rules upward, to the rows whose pools hold the picked ones.

use std::collections::HashMap;

use super::rules::{Bound, Link, links};
use super::selecting::{End, Selecting};
use super::selector::Selector;
use super::{Found, Mode, Reached};
use crate::diagnostic::Span;
use crate::lower::Picked;
use crate::siql::{Extent, Form, Pathway, StepId};

/// Adds the steps that compute the rows reached in each of the `views`.
pub fn impact(pathway: &mut Pathway, picked: &Picked, mode: Mode, views: &[StepId], span: Span) -> Reached {
    let steps = pathway.below(views, |step| step == picked.from);
    let (mut selecting, start) = Selecting::from(pathway, picked, span);
    let mut touched = HashMap::from([(picked.from, start.clone())]);
    for &step in steps.iter().filter(|step| **step != picked.from) {
        let form = selecting.pathway[step].form.clone();
        // A source's record is also its key and each of its attributes' pairs.
        if let (Form::Source(source, _), Form::Source(picked_source, Extent::Rows)) =
            (&form, &selecting.pathway[picked.from].form)
            && source == picked_source
        {
            let (positions, numbered) =
                (selecting.positions(picked.from, &start), selecting.add(Form::Positions(step)));
            let pair = selecting.pathway.row(numbered);
            let rows = selecting.values(numbered, &Selector::among(positions, pair.part(0)), pair.part(1));
            touched.insert(step, selecting.sampled(step, rows));
        }
        let mut ways = Vec::new();
        for (index, link) in
            links(selecting.pathway, step, mode).iter().enumerate().filter(|(_, link)| !link.is_covered)
        {
            ways.extend(touched.get(&link.input).map(|input| ahead(&mut selecting, step, &form, index, link, input)));
        }
        if !ways.is_empty() {
            let samples = ways.iter().map(|way| selecting.sample(step, way)).collect::<Option<_>>();
            let selector = match samples.map(|samples| selecting.pathway.union(samples, span)) {
                Some(sample) => selecting.sampled(step, sample),
                None => selecting.merge(step, ways),
            };
            touched.insert(step, selector);
        }
    }
    let pools = views.iter().filter_map(|view| Some((*view, Found::Rows(selecting.rows(*view, touched.get(view)?)))));
    Reached { pools: pools.collect(), ..Reached::default() }
}

/// The rows of `step` that the link's touched input rows are behind.
fn ahead(
    selecting: &mut Selecting,
    step: StepId,
    form: &Form,
    index: usize,
    link: &Link,
    input: &Selector,
) -> Selector {
    let selector = input.clone().then(Selector::all_of(link.only.as_slice()));
    // Where the step's row holds the input's row itself, the same tests apply to that part.
    let holds_input = link.behind.is_row()
        && (index == 0 || !matches!(form, Form::Monus { .. }))
        && !matches!(form, Form::Union(_) | Form::Aggregate(..) | Form::Window(..));
    if holds_input && link.bounds.is_empty() {
        let is_padded = matches!(form, Form::Outer { .. }) && index == 1;
        let present = Selector::all_of(is_padded.then(|| link.traced.is_null().negated()).as_slice());
        return present.then(selector.replacing(&link.behind, &link.traced));
    }
    if let Form::Map(..) | Form::Union(_) = form {
        let sample = selecting.values(link.input, input, link.behind.clone());
        return selecting.sampled(step, sample);
    }
    let (from, to) = (End { step: link.input, key: link.behind.clone() }, End { step, key: link.traced.clone() });
    selecting.across(from, &selector, to, &link.bounds.iter().map(Bound::flipped).collect::<Vec<_>>())
}
