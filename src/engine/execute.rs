//! Runs a plan. A stage runs when something first needs it, so each part of the plan is laid out
//! knowing the real size and keys of what it reads.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::datatypes::{DataType, Int64Type};
use datafusion_common::{DataFusionError, Result};
use itertools::Itertools;

use super::Engine;
use super::batch::Batch;
use super::evaluate::Evaluator;
use super::flow::Flow;
use super::stored::Stored;
use super::vector::{Vector, value_at};
use crate::optimize::{Column, Formula, Id, Kernel, Node, Origin, Stage, Term};
use crate::siql::Op;

/// The columns that the operators above still read.
pub type Wanted = HashSet<Id>;

pub struct Run<'a> {
    pub engine: &'a Engine,
    /// Whether to do exactly what was written, in that order and on one thread, and nothing that no row needs.
    pub careful: bool,
    /// Whether a step is left out if its rows have to be in an empty set.
    pub skips_unreached: bool,
    pub threads: usize,
    pub waiting: BTreeMap<Id, Stage>,
    pub stored: HashMap<Id, Arc<Stored>>,
    failed: HashMap<Id, Arc<DataFusionError>>,
    /// For some stages, the rows past which it gives up.
    pub limits: HashMap<Id, usize>,
    #[cfg(feature = "cluster")]
    pub away: Option<super::cluster::Away>,
}

/// `wanted` and the columns that the formulas read.
pub fn with<'a>(wanted: &Wanted, formulas: impl IntoIterator<Item = &'a Formula>) -> Wanted {
    wanted.iter().copied().chain(formulas.into_iter().flat_map(Formula::columns)).collect()
}

impl<'a> Run<'a> {
    pub fn new(engine: &'a Engine, stages: BTreeMap<Id, Stage>, careful: bool) -> Self {
        let threads = if careful { 1 } else { engine.threads.count };
        Self {
            engine,
            careful,
            skips_unreached: false,
            threads,
            waiting: stages,
            stored: HashMap::new(),
            failed: HashMap::new(),
            limits: HashMap::new(),
            #[cfg(feature = "cluster")]
            away: None,
        }
    }

    pub fn stage(&mut self, id: Id) -> Result<Arc<Stored>> {
        #[cfg(feature = "cluster")]
        self.bring_stage(id)?;
        if let Some(Stage { node, outputs }) = self.waiting.remove(&id)
            && let Err(error) = self.compute_here(id, node, outputs)
        {
            self.failed.insert(id, Arc::new(error));
        }
        if let Some(error) = self.failed.get(&id) {
            return Err(DataFusionError::Shared(error.clone()));
        }
        Ok(self.stored.get(&id).unwrap_or_else(|| self.engine.kept.stage(id)).clone())
    }

    pub fn compute_here(&mut self, id: Id, node: Node, outputs: Vec<(Column, Formula)>) -> Result<()> {
        super::check_cancelled(&self.engine.control)?;
        let stored = crate::stack::grow(|| match node {
            Node::Values(_, rows) => self.values(outputs.into_iter().map(|(column, _)| column).collect(), &rows),
            _ => {
                let flow = self.flow(node, &with(&Wanted::new(), outputs.iter().map(|(_, formula)| formula)))?;
                let flow = self.project(flow, &Wanted::new(), outputs)?;
                self.collect_at_most(flow, self.limits.get(&id).copied().unwrap_or(usize::MAX))
            }
        })?;
        self.stored.insert(id, Arc::new(stored));
        Ok(())
    }

    /// A flow with the `wanted` columns of the node, and perhaps more.
    pub fn flow(&mut self, node: Node, wanted: &Wanted) -> Result<Flow> {
        let below = with(wanted, node.formulas());
        crate::stack::grow(|| match node {
            Node::Unit => Ok(Stored::of(Vec::new(), Batch { arrays: Vec::new(), rows: 1 }).into_flow()),
            Node::Values(..) => unreachable!("constants are always a stage"),
            Node::Scan { .. } => self.filtered(node, Vec::new(), wanted),
            Node::Filter(input, conditions) if !self.careful => self.filtered(*input, conditions, wanted),
            Node::Filter(input, conditions)
                if self.skips_unreached && conditions.iter().any(|it| self.is_in_empty_set(it)) =>
            {
                Ok(Flow::empty(input.columns()))
            }
            Node::Filter(input, conditions) => {
                let input = self.flow(*input, &below)?;
                self.filter(input, conditions, wanted)
            }
            Node::Compute(input, computed) => {
                let input = self.flow(*input, &below)?;
                self.project(input, wanted, computed)
            }
            Node::Union(columns, inputs) => self.union(columns, inputs),
            Node::Join(inputs, conditions) => self.join(inputs, conditions, wanted),
            Node::Outer(sides, keys) => self.outer_join(*sides, keys, wanted),
            Node::Aggregate { input, keys, measures } if !self.careful => {
                self.group_by_fewest(*input, keys, measures, wanted)
            }
            Node::Aggregate { input, keys, measures } => {
                let input = self.flow(*input, &below)?;
                self.group(input, keys, measures)
            }
            Node::Sorted { input, partition, order, then } => {
                let input = self.flow(*input, &below)?;
                self.sequence(input, partition, order, then, wanted)
            }
            Node::Unnest { input, bag, element } => {
                let (input, bags) = (self.flow(*input, &below)?, self.engine.bags.clone());
                let types = element.iter().map(|column| column.ty.clone()).collect_vec();
                self.multiply(input, bag, element, wanted, move |numbers| {
                    let (ranges, elements) = bags.unpack(numbers, types.clone())?;
                    Ok((ranges.iter().map(ExactSizeIterator::len).collect(), elements))
                })
            }
            Node::Repeat(input, times) => {
                let input = self.flow(*input, &below)?;
                let copies = |times: &ArrayRef| {
                    times.as_primitive::<Int64Type>().values().iter().map(|times| (*times).max(0) as usize).collect()
                };
                self.multiply(input, times, Vec::new(), wanted, move |times| Ok((copies(times), Vec::new())))
            }
        })
    }

    /// A set that fails counts only once a row reaches it.
    fn is_in_empty_set(&mut self, condition: &Formula) -> bool {
        let Term::Call(Kernel::In(keys), ..) = condition.term() else { return false };
        self.stage(keys.stage).is_ok_and(|set| set.rows == 0)
    }

    /// A scan tests its conditions itself.
    fn filtered(&mut self, node: Node, conditions: Vec<Formula>, wanted: &Wanted) -> Result<Flow> {
        match node {
            Node::Scan { origin: Origin::Stage(stage), columns, positions } => {
                self.read(stage, columns, positions, conditions, wanted)
            }
            Node::Scan { origin: Origin::Source(source), columns, positions } => {
                self.scan(source, columns, positions, conditions, wanted)
            }
            _ => {
                let input = self.flow(node, &with(wanted, &conditions))?;
                self.filter(input, conditions, wanted)
            }
        }
    }

    fn values(&mut self, columns: Vec<Column>, rows: &[Vec<Formula>]) -> Result<Stored> {
        let (evaluator, one) = (self.evaluator(&[], &[])?, Batch { arrays: Vec::new(), rows: 1 });
        let rows: Vec<_> = rows.iter().map(|row| evaluator.batch(row, &one)).try_collect()?;
        Ok(if rows.is_empty() { Stored::none(columns) } else { Stored::of(columns, Batch::concat(&rows)?) })
    }

    /// The formula with what is known by now worked in: constant parts, and sets of few keys.
    pub fn specialise(&mut self, formula: &Formula) -> Result<Formula> {
        let Term::Call(kernel, operands, _) = formula.term() else { return Ok(formula.clone()) };
        let operands: Vec<_> = operands.iter().map(|operand| self.specialise(operand)).try_collect()?;
        match kernel {
            Kernel::In(keys) => {
                let stored = self.stage(keys.stage)?;
                if stored.rows == 0 || keys.columns.is_empty() {
                    return Ok(Formula::bool(stored.rows > 0));
                }
                // Comparing with a few keys is faster than a look-up, except among ints.
                let (index, is_int) = (self.set(keys)?, matches!(&operands[..], [one] if *one.ty() == DataType::Int64));
                let few = if index.set.count() == 1 { 1 } else { stored.rows };
                if few <= if is_int { 1 } else { 4 } {
                    let columns = &index.keys.arrays;
                    let is_key = |row: usize| {
                        let key = columns
                            .iter()
                            .map(|column| Formula::constant(value_at(column, row), column.data_type().clone()));
                        Formula::test(
                            Op::And,
                            operands
                                .iter()
                                .zip(key)
                                .map(|(operand, key)| Formula::test(Op::Same, [operand.clone(), key])),
                        )
                    };
                    return Ok(Formula::test(Op::Or, (0..few).map(is_key)));
                }
            }
            Kernel::Op(_) if operands.iter().all(|operand| operand.as_constant().is_some()) => {
                // One that fails stays as it is, since no row may ever reach it.
                if let Ok(value) =
                    self.evaluator(&[], &[])?.arrays_over(&[formula.with_operands(operands.clone())], &[], 1)
                {
                    return Ok(Formula::constant(Vector::column(value[0].clone()).value(0), formula.ty().clone()));
                }
            }
            _ => {}
        }
        Ok(formula.with_operands(operands))
    }

    pub fn specialise_conditions(&mut self, conditions: &[Formula]) -> Result<Vec<Formula>> {
        conditions.iter().map(|condition| Ok(self.specialise(condition)?.conjuncts())).flatten_ok().collect()
    }

    /// An evaluator for specialised formulas over these columns.
    pub fn evaluator(&mut self, columns: &[Column], formulas: &[Formula]) -> Result<Evaluator> {
        let mut read = Vec::new();
        for formula in formulas {
            formula.walk(&mut |part| {
                read.extend(if let Term::Call(Kernel::In(keys), ..) = part.term() { Some(keys.clone()) } else { None })
            });
        }
        let sets = read.into_iter().map(|keys| Ok((keys.clone(), self.set(&keys)?))).collect::<Result<_>>()?;
        Ok(Evaluator::new(
            columns,
            sets,
            self.engine.bags.clone(),
            self.engine.sources.clone(),
            self.engine.xml.clone(),
        ))
    }

    /// Keeps the wanted columns, and adds the computed ones after them.
    pub fn project(&mut self, input: Flow, wanted: &Wanted, computed: Vec<(Column, Formula)>) -> Result<Flow> {
        let kept = input
            .columns
            .iter()
            .filter(|column| wanted.contains(&column.id))
            .map(|column| (column.clone(), column.into()));
        let (columns, formulas): (Vec<_>, Vec<_>) = kept.chain(computed).unzip();
        self.evaluate_as(input, columns, &formulas)
    }

    /// A column for each formula, and no other.
    pub fn evaluate(&mut self, input: Flow, formulas: &[Formula]) -> Result<Flow> {
        self.evaluate_as(input, formulas.iter().map(|formula| Column::fresh(formula.ty().clone())).collect(), formulas)
    }

    fn evaluate_as(&mut self, mut input: Flow, columns: Vec<Column>, formulas: &[Formula]) -> Result<Flow> {
        if formulas.iter().map(Formula::as_column).eq(input.columns.iter().map(|column| Some(column.id))) {
            input.columns = columns;
            return Ok(input);
        }
        let formulas: Vec<_> = formulas.iter().map(|formula| self.specialise(formula)).try_collect()?;
        let evaluator = self.evaluator(&input.columns, &formulas)?;
        Ok(input.map(columns, move |batch| evaluator.batch(&formulas, &batch)))
    }

    pub fn filter(&mut self, mut input: Flow, conditions: Vec<Formula>, wanted: &Wanted) -> Result<Flow> {
        if !self.careful || conditions.is_empty() {
            return self.filter_at_once(input, &conditions, wanted);
        }
        let wanted = with(wanted, &conditions);
        for condition in conditions {
            let mut reads_stage = false;
            condition.walk(&mut |part| reads_stage |= matches!(part.term(), Term::Call(Kernel::In(_), ..)));
            if reads_stage {
                // The bag of a `member` that no row reaches is not computed, and so cannot fail.
                let stored = self.collect(input)?;
                if stored.rows == 0 {
                    return Ok(stored.into_flow());
                }
                input = stored.into_flow();
            }
            input = self.filter_at_once(input, &[condition], &wanted)?;
        }
        Ok(input)
    }

    pub fn filter_at_once(&mut self, input: Flow, conditions: &[Formula], wanted: &Wanted) -> Result<Flow> {
        let conditions = self.specialise_conditions(conditions)?;
        if conditions.is_empty() {
            return Ok(input.only(|column| wanted.contains(&column.id)));
        }
        let (evaluator, control) = (self.evaluator(&input.columns, &conditions)?, self.engine.control.clone());
        let (places, columns): (Vec<_>, Vec<_>) =
            input.columns.iter().cloned().enumerate().filter(|(_, column)| wanted.contains(&column.id)).unzip();
        if conditions.contains(&Formula::bool(false)) && !self.careful {
            return Ok(Flow::empty(columns));
        }
        Ok(input.map(columns, move |batch| {
            // A join may go on for long without a row that passes.
            super::check_cancelled(&control)?;
            batch.project(&places).filter(&evaluator.passing(&conditions, &batch)?)
        }))
    }

    fn union(&mut self, columns: Vec<Column>, inputs: Vec<(Node, Vec<Formula>)>) -> Result<Flow> {
        let flows = inputs.into_iter().map(|(input, formulas)| {
            let input = self.flow(input, &with(&Wanted::new(), &formulas))?;
            self.evaluate_as(input, columns.clone(), &formulas)
        });
        let flows = flows.try_collect()?;
        Ok(Flow::chain(columns, flows))
    }

    /// Gives each row several times. From the formula's values, `copies` says how often, and gives the `added` columns.
    fn multiply(
        &mut self,
        input: Flow,
        formula: Formula,
        added: Vec<Column>,
        wanted: &Wanted,
        copies: impl Fn(&ArrayRef) -> Result<(Vec<usize>, Vec<ArrayRef>)> + Send + Sync + 'static,
    ) -> Result<Flow> {
        let input = self.project(input, wanted, vec![(Column::fresh(formula.ty().clone()), formula)])?;
        let kept = input.columns.len() - 1;
        let columns = input.columns[..kept].iter().cloned().chain(added).collect();
        Ok(input.flat_map(columns, move |mut batch| {
            let (copies, added) = copies(&batch.arrays.remove(kept))?;
            let picks: UInt32Array =
                copies.iter().enumerate().flat_map(|(row, copies)| std::iter::repeat_n(row as u32, *copies)).collect();
            Ok(batch.take(&picks)?.beside(added).chunks().map(Ok))
        }))
    }
}
