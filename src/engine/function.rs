//! Expressions and steps that are planned once, and then run over many small batches of whole values.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::datatypes::{DataType, UInt32Type};
use datafusion_common::Result;
use itertools::Itertools;

use super::bags::Bags;
use super::batch::Batch;
use super::evaluate::Evaluator;
use super::execute::Run;
use super::nested::nested;
use super::source::flat_column;
use super::stored::Stored;
use super::vector::Vector;
use super::{Engine, Sources, failure};
use crate::diagnostic::{self, Diagnostic, Span};
use crate::optimize::{self, Column, Formula, Id, Kernel, Shape, Stage, flatten, fresh_columns};
use crate::siql::{Expr, Pathway, StepId};
use crate::value::Type;

/// Conditions on a row, and values of the rows that pass them. None has a `member`.
pub struct Function {
    ty: Type,
    /// The flat columns of a row that it reads, and their places among all.
    columns: Vec<Column>,
    places: Vec<usize>,
    conditions: Vec<Formula>,
    /// The flat columns of all values, and the type of each value.
    formulas: Vec<Formula>,
    types: Vec<Type>,
}

#[derive(Default)]
pub struct Applied {
    /// The places of the rows that pass.
    pub passed: Vec<u32>,
    /// An array for each value, unless no row passes.
    pub values: Vec<ArrayRef>,
    pub faults: Vec<(u32, Diagnostic)>,
}

impl Function {
    /// Each value comes with which of its flat columns are wanted. The others are null, and cannot fail.
    pub fn new(ty: &Type, conditions: &[Expr], values: &[(&Expr, Vec<bool>)]) -> Self {
        let all = fresh_columns(ty);
        let row = all.iter().map(Formula::from).collect_vec();
        let conditions = conditions.iter().map(|condition| flatten(condition, &row).remove(0)).collect_vec();
        let columns = values.iter().flat_map(|(value, wanted)| flatten(value, &row).into_iter().zip(wanted));
        let formulas =
            columns.map(|(it, is_wanted)| if *is_wanted { it } else { Formula::null(it.ty().clone()) }).collect_vec();
        let read: HashSet<Id> = conditions.iter().chain(&formulas).flat_map(Formula::columns).collect();
        let (places, columns) = all.into_iter().enumerate().filter(|(_, column)| read.contains(&column.id)).unzip();
        let types = values.iter().map(|(value, _)| value.ty().clone()).collect();
        Self { ty: ty.clone(), columns, places, conditions, formulas, types }
    }

    /// The places of the flat columns that it reads.
    pub fn reads(&self) -> &[usize] {
        &self.places
    }

    /// A row that fails costs no other its values.
    pub fn apply(&self, engine: &Engine, rows: &ArrayRef, span: Span) -> diagnostic::Result<Applied> {
        engine.attempt(span, || crate::stack::grow(|| self.run(engine, rows, span)))
    }

    fn run(&self, engine: &Engine, rows: &ArrayRef, span: Span) -> Result<Applied> {
        super::check_cancelled(&engine.control)?;
        let (bags, mut applied) = (Bags::default(), Applied::default());
        let evaluator =
            Evaluator::new(&self.columns, HashMap::new(), bags.clone(), Sources::default(), engine.xml.clone());
        let arrays = self.places.iter().map(|place| flat_column(rows, &self.ty, *place, &bags)).try_collect()?;
        let numbers = Arc::new(UInt32Array::from_iter_values(0..rows.len() as u32));
        let mut batch = Batch { arrays, rows: rows.len() }.beside(vec![numbers]);
        for condition in self.conditions.chunks(1) {
            let Some(mut test) = sound(&evaluator, condition, &mut batch, &mut applied.faults, span)? else { break };
            let passing = Vector::column(test.remove(0)).rows_where(true, batch.rows);
            batch = batch.filter(&passing)?;
        }
        if let Some(columns) = sound(&evaluator, &self.formulas, &mut batch, &mut applied.faults, span)? {
            let starts = self.types.iter().scan(0, |next, ty| Some(std::mem::replace(next, *next + ty.width())));
            let values = self.types.iter().zip(starts).map(|(ty, start)| nested(&columns[start..], ty, &bags));
            (applied.values, applied.passed) = (values.try_collect()?, numbers_of(&batch).to_vec());
        }
        Ok(applied)
    }
}

fn numbers_of(batch: &Batch) -> &[u32] {
    batch.arrays[batch.arrays.len() - 1].as_primitive::<UInt32Type>().values()
}

/// The formulas' values, if any row is left once those on which they fail are taken out of the batch.
fn sound(
    evaluator: &Evaluator,
    formulas: &[Formula],
    batch: &mut Batch,
    faults: &mut Vec<(u32, Diagnostic)>,
    span: Span,
) -> Result<Option<Vec<ArrayRef>>> {
    let values = |batch: &Batch| (batch.rows > 0).then(|| evaluator.batch(formulas, batch).map(|it| it.arrays));
    if let Ok(values) = values(batch).transpose() {
        return Ok(values);
    }
    let fails = Formula::call(Kernel::Fails, formulas.to_vec(), DataType::Boolean, span);
    let failed = evaluator.passing(&[fails], batch)?;
    for row in failed.set_indices() {
        let error = evaluator.batch(formulas, &batch.slice(row..row + 1)).err();
        faults.extend(error.map(|error| (numbers_of(batch)[row], failure::unwrap(&error, span))));
    }
    *batch = batch.clone().filter(&!&failed)?;
    values(batch).transpose()
}

/// Some steps over one input, whose rows are given anew for each run.
pub struct Routine {
    input: (Id, Vec<Column>, Type),
    stages: BTreeMap<Id, Stage>,
    result: (Shape, Type),
}

impl Routine {
    pub fn new(pathway: &Pathway, input: StepId, result: StepId) -> Self {
        let (stage, columns) = (Id::fresh(), fresh_columns(&pathway[input].ty));
        let shape = Shape { stage, row: columns.iter().map(Formula::from).collect(), order: None };
        let given = |step| (step == input).then(|| shape.clone());
        let plan = optimize::plan(pathway, &[result], &given, &Default::default(), &|_| None, false);
        Self {
            input: (stage, columns, pathway[input].ty.clone()),
            result: (plan.results[&result].clone(), pathway[result].ty.clone()),
            stages: plan.stages,
        }
    }

    pub fn run(&self, engine: &Engine, rows: &ArrayRef, span: Span) -> diagnostic::Result<ArrayRef> {
        // An engine of its own forgets the bags that these rows hold.
        let mut own = Engine::new(1, Some(engine.memory.for_keeping()), false, engine.control.clone());
        own.xml = engine.xml.clone();
        let ((stage, columns, given), (shape, ty)) = (&self.input, &self.result);
        own.attempt(span, || {
            let arrays = (0..columns.len()).map(|place| flat_column(rows, given, place, &own.bags)).try_collect()?;
            let mut run = Run::new(&own, self.stages.clone(), true);
            run.stored.insert(*stage, Arc::new(Stored::of(columns.clone(), Batch { arrays, rows: rows.len() })));
            let stored = run.stage(shape.stage)?;
            let flow = run.evaluate(stored.flow(), &shape.row)?;
            nested(&run.collect(flow)?.all()?.arrays, ty, &own.bags)
        })
    }
}
