//! Random cases, with the oracle's answers.

use std::rc::Rc;

use iql::{Mode, Options};

use super::run::Run;
use super::{BUDGET, Verdict};
use crate::oracle::{Bag, Generator, Oracle, Pathway, Pick, Query, Size, Step, StepKind, Type, pools};

/// A pathway, a query over it and some traces.
pub struct Case {
    pub pathway: Pathway,
    pub query: Query,
    pub ty: Type,
    pub expected: Rc<Bag>,
    pub traces: Vec<(Pick, Bag)>,
    pub oracle: Oracle,
    pub generator: Generator,
}

/// Makes a query and the type of its rows, and may add steps for it.
type Shape = fn(&mut Generator, &mut Pathway) -> (Query, Type);

impl Case {
    pub fn new(seed: u64, size: Size) -> Self {
        Self::shaped(seed, size, |generator, _| generator.question())
    }

    /// A case whose query is the name of its last view, `result`.
    pub fn of_view(seed: u64) -> Self {
        Self::shaped(seed, Size::Small, |generator, pathway| {
            let (query, ty) = generator.view();
            pathway.steps.push(Step { kind: StepKind::Let, name: "result".into(), query });
            (Query::Named("result".into()), ty)
        })
    }

    /// The seed's first case that is worth running and that the oracle can afford.
    pub fn shaped(seed: u64, size: Size, shape: Shape) -> Self {
        let mut seeds = fastrand::Rng::with_seed(seed);
        std::iter::repeat_with(|| Self::attempt(Generator::new(seeds.u64(..)), size, shape)).flatten().next().unwrap()
    }

    fn attempt(mut generator: Generator, size: Size, shape: Shape) -> Option<Self> {
        let mut pathway = generator.pathway(size);
        let (query, ty) = shape(&mut generator, &mut pathway);
        // A trial on the first rows tells cheaply whether the work grows no faster than a large file.
        let (trial_budget, budget) = if size == Size::Large { (2_000, 500_000) } else { (BUDGET, BUDGET) };
        let trial = Oracle::new(&pathway.truncated(400), trial_budget)?.evaluate(&query)?;
        // An empty result tests little, and so does a large file that no row comes from.
        let telling = match size {
            Size::Small => !trial.rows.is_empty() || generator.chance(20),
            Size::Large => pools(&trial.lineage(), Mode::Affect).values().any(|pool| pool.last() > Some(&20)),
        };
        let oracle = telling.then(|| Oracle::new(&pathway, budget))??;
        let expected = oracle.evaluate(&query)?;
        let picks = generator.picks(&expected.values(), &ty);
        let traces = picks.into_iter().map(|pick| (pick.clone(), oracle.pick(&expected, &pick))).collect();
        oracle.is_within_budget().then_some(Self { pathway, query, ty, expected, traces, oracle, generator })
    }

    /// The traces that pick some row.
    pub fn fruitful_traces(&self) -> impl Iterator<Item = &(Pick, Bag)> {
        self.traces.iter().filter(|(_, picked)| !picked.rows.is_empty())
    }

    pub fn start(&self) -> Verdict<Run> {
        Run::start(&self.pathway, Options::default())
    }

    /// Each trace is asked twice, since the second of a view goes through its index.
    pub fn agrees(&self, options: Options) -> Verdict {
        self.agrees_in(Run::start(&self.pathway, options)?, 2)
    }

    pub fn agrees_in(&self, mut run: Run, times: usize) -> Verdict {
        run.expect_values(&self.query.to_string(), &self.expected.values())?;
        for (pick, picked) in std::iter::repeat_n(&self.traces, times).flatten() {
            let subject = pick.within(&self.query);
            let affect = run.expect_pools(&format!("trace affect {subject}"), Mode::Affect, picked)?;
            let origin = run.expect_pools(&format!("trace origin {subject}"), Mode::Origin, picked)?;
            let within = origin.iter().all(|(name, rows)| affect.get(name).is_some_and(|all| rows.is_subset(all)));
            run.compare(&format!("# origin is part of affect for {subject}"), within, true)?;
        }
        Ok(())
    }
}
