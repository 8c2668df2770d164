//! Runs a route's IQL function over a batch of messages, as one query whose source is the batch.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use crate::control::Control;
use crate::diagnostic::{self, Code, Diagnostic, Span};
use crate::io::{MemoryTable, Place, Spot, array_of};
use crate::lower::{Lowering, Meaning};
use crate::propagate::{Error, Functions, Result};
use crate::session::Session;
use crate::siql::{Expr, Extent, Form, Pathway, Source, SourceId, StepId};
use crate::value::{Type, Value};

pub struct Function {
    batch: SourceId,
    /// Pairs of a row's number and its value.
    pub step: StepId,
    /// The other sources that it reads, and the steps over those that need not be computed for each batch.
    pub look_ups: BTreeSet<SourceId>,
    hubs: Vec<StepId>,
}

impl Function {
    pub fn new(lowering: &mut Lowering, row: Expr, value: &Meaning, span: Span) -> diagnostic::Result<Self> {
        let (key, in_database, inline, rejected_by, declaration) = Default::default();
        let source = Source {
            name: "messages".into(),
            row: row.ty().clone(),
            key,
            in_database,
            inline,
            rejected_by,
            declaration,
        };
        let batch = lowering.pathway.add_source(source, span);
        let step = lowering.for_each(row, lowering.pathway.source_step(batch, Extent::Rows), value, span)?;

        let (pathway, mut varying) = (&lowering.pathway, BTreeSet::new());
        let below = pathway.below(&[step], |_| false);
        for step in &below {
            let is_fresh = matches!(pathway[*step].form, Form::Source(id, _) if id == batch || pathway[id].in_database);
            if is_fresh || pathway[*step].form.inputs().iter().any(|input| varying.contains(input)) {
                varying.insert(*step);
            }
        }
        let hubs =
            varying.iter().flat_map(|step| pathway[*step].form.inputs()).filter(|input| !varying.contains(input));
        let look_ups = pathway.sources_among(&below).into_iter().filter(|source| *source != batch).collect();
        Ok(Self { batch, step, look_ups, hubs: hubs.unique().collect() })
    }

    pub fn ty<'p>(&self, pathway: &'p Pathway) -> &'p Type {
        pathway[self.step].ty.part(1)
    }
}

impl Functions for Session {
    fn prepare(&mut self, function: usize) -> Result<()> {
        let function = self.exchange.function(function);
        if function.look_ups.is_empty() {
            return Ok(());
        }
        let span = self.lowering.pathway[function.step].span;
        let prepared = self.guarded(span, |session| {
            if let Some(name) = session.freshen(&function.look_ups)? {
                session.exchange.is_reshaped = true;
                let title =
                    format!("the columns of {name} or their types have changed, so the script has to be loaded again");
                return Err(Diagnostic::new(Code::Source, title, span, "here"));
            }
            session.test_guards(&session.lowering.pathway.below(&[function.step], |_| false), span)
        });
        prepared.map_err(|error| reason(&error))
    }

    fn call(&mut self, function: usize, columns: &[Vec<&Value>], rows: usize) -> Vec<Result<Value>> {
        let function = self.exchange.function(function);
        let span = self.lowering.pathway[function.step].span;
        let mut values = vec![Ok(Value::Null); rows];
        if let Err(error) = self.guarded(span, |session| session.call_on(&function, columns, 0, &mut values, span)) {
            values.fill(Err(reason(&error)));
        }
        values
    }

    fn control(&self) -> Control {
        self.control.clone()
    }

    fn time_limit(&self) -> Option<Duration> {
        self.exchange.time_limit
    }
}

fn reason(error: &Diagnostic) -> Error {
    match error.code {
        Code::Cancelled => Error::Cancelled,
        Code::Source => Error::Deferred(error.title.clone()),
        _ => Error::invalid(&error.title),
    }
}

impl Session {
    /// Computes the `values` of the rows from the `first` on. A fault in the data is tracked down to its row by halving.
    fn call_on(
        &mut self,
        function: &Function,
        columns: &[Vec<&Value>],
        first: usize,
        values: &mut [Result<Value>],
        span: Span,
    ) -> diagnostic::Result<()> {
        let (pathway, numbers) = (&self.lowering.pathway, (0..values.len() as i64).map(Value::Int).collect_vec());
        let (fields, numbers) = (pathway[function.batch].row.fields(), numbers.iter().collect_vec());
        let own = [&numbers[..]].into_iter().chain(columns.iter().map(|column| &column[first..][..values.len()]));
        let arrays = own.zip(fields).map(|(column, (name, ty))| {
            let unfit = |value: &Value| format!("`{name}` holds {:.60}, which does not fit `{ty}`", value.to_string());
            array_of(column, ty).map_err(|value| Diagnostic::new(Code::Data, unfit(value), span, "here"))
        });
        let pairs = arrays.try_collect().and_then(|arrays| {
            let places = vec![Place { file: "messages".into(), spot: Spot::Row(0) }; values.len()];
            let table = Arc::new(MemoryTable::new(fields.to_vec(), arrays, places, Vec::new()));
            self.engine.apply(pathway, function.step, &function.hubs, function.batch, table)
        });
        match (pairs, values) {
            (Ok(pairs), values) => pairs.iter().for_each(|pair| {
                let Value::Tuple(mut pair) = pair else { unreachable!("the step makes pairs") };
                if let (Some(value), Some(Value::Int(number))) = (pair.pop(), pair.pop()) {
                    values[number as usize] = Ok(value);
                }
            }),
            (Err(error), _) if error.code != Code::Data => return Err(error),
            (Err(error), [only]) => *only = Err(reason(&error)),
            (Err(_), values) => {
                let (early, late) = values.split_at_mut(values.len() / 2);
                self.call_on(function, columns, first, early, span)?;
                self.call_on(function, columns, first + early.len(), late, span)?;
            }
        }
        Ok(())
    }
}
