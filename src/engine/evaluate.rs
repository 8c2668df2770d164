//! Evaluates formulas over a batch. Every operand is computed for every row, under a mask of the rows
//! that really reach it; a fault counts only in those.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, StringViewArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{interleave, nullif};
use arrow::datatypes::{DataType, Int64Type};
use datafusion_common::Result;
use itertools::Itertools;

use super::bags::Bags;
use super::batch::Batch;
use super::failure::{fail, wrap};
use super::index::Index;
use super::kernels::{Call, Cause, UNMET};
use super::vector::Vector;
use super::xml::Xml;
use super::{Sources, encoding};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::optimize::{Column, Formula, Id, Kernel, KeyColumns, Term};
use crate::siql::{Op, XmlCall};

const MOST_KNOWN: usize = 8;

/// What formulas need besides a batch: where their columns are, and the sets and bags that they read.
#[derive(Clone)]
pub struct Evaluator {
    places: HashMap<Id, usize>,
    sets: HashMap<KeyColumns, Arc<Index>>,
    bags: Bags,
    sources: Sources,
    xml: Arc<Xml>,
}

impl Evaluator {
    pub fn new(
        columns: &[Column],
        sets: HashMap<KeyColumns, Arc<Index>>,
        bags: Bags,
        sources: Sources,
        xml: Arc<Xml>,
    ) -> Self {
        Self {
            places: columns.iter().enumerate().map(|(place, column)| (column.id, place)).collect(),
            sets,
            bags,
            sources,
            xml,
        }
    }

    pub fn batch(&self, formulas: &[Formula], batch: &Batch) -> Result<Batch> {
        Ok(Batch { arrays: self.arrays_over(formulas, &batch.arrays, batch.rows)?, rows: batch.rows })
    }

    pub fn arrays_over(&self, formulas: &[Formula], columns: &[ArrayRef], rows: usize) -> Result<Vec<ArrayRef>> {
        let mut pass = Pass { evaluator: self, columns, rows, caught: None, known: Vec::new() };
        let all = BooleanBuffer::new_set(rows);
        let column = |formula: &Formula| {
            let vector = pass.evaluate(formula, &all)?;
            if !formula.operands().is_empty() {
                pass.known.truncate(MOST_KNOWN);
                pass.known.insert(0, (formula.clone(), vector.clone()));
            }
            Ok(vector.into_array(rows))
        };
        formulas.iter().map(column).collect()
    }

    /// The rows for which all the conditions are true. Each guards the next.
    pub fn passing(&self, conditions: &[Formula], batch: &Batch) -> Result<BooleanBuffer> {
        let rows = batch.rows;
        let mut pass = Pass { evaluator: self, columns: &batch.arrays, rows, caught: None, known: Vec::new() };
        conditions.iter().try_fold(BooleanBuffer::new_set(rows), |passed, condition| {
            Ok(&pass.evaluate(condition, &passed)?.rows_where(true, rows) & &passed)
        })
    }
}

struct Pass<'a> {
    evaluator: &'a Evaluator,
    columns: &'a [ArrayRef],
    rows: usize,
    /// Inside `try`, the rows that have failed.
    caught: Option<Caught>,
    /// The last few results that were computed for every row, since a later formula often builds on one.
    known: Vec<(Formula, Vector)>,
}

enum Caught {
    Rows(Vec<bool>),
    /// Each row's first error.
    Errors(Vec<Option<String>>),
}

impl Pass<'_> {
    fn evaluate(&mut self, formula: &Formula, reached: &BooleanBuffer) -> Result<Vector> {
        let (kernel, operands, span) = match formula.term() {
            Term::Column(id) => return Ok(Vector::column(self.columns[self.evaluator.places[id]].clone())),
            Term::Constant(value) => return Ok(Vector::constant(value, formula.ty())),
            Term::Call(kernel, operands, span) => (kernel, operands, *span),
        };
        if let Some((_, known)) =
            self.known.iter().find(|(known, _)| known.size() == formula.size() && known == formula)
        {
            return Ok(known.clone());
        }
        let array = match kernel {
            Kernel::Op(op @ (Op::And | Op::Or)) => self.connective(*op == Op::Or, operands, reached)?,
            Kernel::Op(op @ (Op::If | Op::Coalesce)) => self.choice(*op, operands, reached)?,
            Kernel::Op(Op::Try | Op::ErrorOf) | Kernel::Fails => self.attempt(kernel, operands, reached)?,
            _ => {
                let operands: Vec<_> = operands.iter().map(|operand| self.evaluate(operand, reached)).try_collect()?;
                let repeated = operands.iter().all(|operand| operand.repeated);
                if let Kernel::Op(Op::Xml(call)) = kernel {
                    return Ok(Vector { array: self.on_xml(*call, &operands, repeated, reached, span)?, repeated });
                }
                let mut call = Call {
                    operands: &operands,
                    ty: formula.ty(),
                    rows: if repeated { 1 } else { self.rows },
                    bags: &self.evaluator.bags,
                    faults: Vec::new(),
                };
                let array = self.strict(kernel, &mut call)?;
                self.report(&call, repeated, reached, span)?;
                return Ok(Vector { array, repeated });
            }
        };
        Ok(Vector::column(array))
    }

    /// A kernel that needs all of its operands.
    fn strict(&self, kernel: &Kernel, call: &mut Call) -> Result<ArrayRef> {
        let (rows, bags) = (call.rows, &self.evaluator.bags);
        let arrays = || call.operands.iter().map(|operand| operand.clone().into_array(rows)).collect_vec();
        match kernel {
            Kernel::Op(op) => call.run(*op),
            Kernel::In(keys) => Ok(Arc::new(BooleanArray::new(
                self.evaluator.sets[keys].set.holds(&Batch { arrays: arrays(), rows }),
                None,
            ))),
            Kernel::Place(id, None)
                if let source = &self.evaluator.sources[id]
                    && let Some(table) = source.table.selectable() =>
            {
                super::select::place(source, table, arrays()[0].as_primitive(), call.ty)
            }
            Kernel::Place(source, inline) => {
                let positions = arrays()[0].as_primitive::<Int64Type>().clone();
                let known = positions.iter().flatten().map(|position| position as u64);
                let mut places = super::places(&self.evaluator.sources, *source, inline.as_ref(), known)?.into_iter();
                let places = positions.iter().map(|position| position.and_then(|_| places.next()));
                Ok(match call.ty {
                    DataType::Int64 => {
                        Arc::new(Int64Array::from_iter(places.map(|place| Some(place?.number() as i64))))
                    }
                    _ => Arc::new(StringViewArray::from_iter(places.map(|place| Some(place?.file)))),
                })
            }
            Kernel::Encode => encoding::encode(&arrays(), call.ty),
            Kernel::Decode(types, index) => Ok(encoding::decode(&arrays()[0], types)?.remove(*index)),
            Kernel::BagKey(ty) => bags.sort_keys(&arrays()[0], ty.element()),
            Kernel::Bag(element) => {
                let (arrays, width) = (arrays(), element.width());
                let length = arrays.len() / width;
                let picks = (0..rows).flat_map(|row| (0..length).map(move |element| (element, row))).collect_vec();
                let column = |index: usize| {
                    interleave(&arrays.iter().skip(index).step_by(width).map(|array| &**array).collect_vec(), &picks)
                };
                let columns: Vec<_> = (0..width.min(arrays.len())).map(column).try_collect()?;
                bags.pack(&columns, (0..rows).map(|row| Some(row * length..(row + 1) * length)), false)
            }
            Kernel::Numbered(element) => {
                let (ranges, elements) =
                    bags.unpack(&arrays()[0], element.columns().iter().map(crate::io::arrow_type))?;
                let numbers = Int64Array::from_iter_values(ranges.iter().flat_map(|range| 1..=range.len() as i64));
                let pair: [ArrayRef; 2] = [Arc::new(BooleanArray::from(vec![true; numbers.len()])), Arc::new(numbers)];
                bags.pack(&[&pair, &elements[..]].concat(), ranges.into_iter().map(Some), false)
            }
            Kernel::Recast { from, to, ordered } => {
                let ids = &arrays()[0];
                let (ranges, elements) = bags.unpack(ids, from.iter().map(|column| column.ty.clone()))?;
                let recast =
                    Evaluator::new(from, HashMap::new(), bags.clone(), Sources::default(), self.evaluator.xml.clone())
                        .arrays_over(to, &elements, elements[0].len())?;
                bags.pack(
                    &recast,
                    ranges.into_iter().enumerate().map(|(row, range)| ids.is_valid(row).then_some(range)),
                    *ordered,
                )
            }
            Kernel::Fails => unreachable!("it guards its operands"),
        }
    }

    /// Raises the first fault in a row that was reached, or notes all such rows inside `try`.
    fn report(&mut self, call: &Call, repeated: bool, reached: &BooleanBuffer, span: Span) -> Result<()> {
        let words = |row, cause: &Cause| match *cause {
            UNMET => call.operands[1].value(row).plain(),
            _ => format!("{}, for {}", cause.title, shown(call.operands, row)),
        };
        self.uncaught(&call.faults, repeated, reached, words).map_or(Ok(()), |(row, cause)| {
            Err(match *cause {
                UNMET => wrap(Diagnostic::new(Code::Data, words(row, cause), span, "here").hint(cause.hint)),
                _ => fail(*cause, span, format!("this fails for {}", shown(call.operands, row))),
            })
        })
    }

    /// The first fault in a row that was reached, unless this is inside `try`, which notes them all.
    fn uncaught<'f, F>(
        &mut self,
        faults: &'f [(usize, F)],
        repeated: bool,
        reached: &BooleanBuffer,
        words: impl Fn(usize, &F) -> String,
    ) -> Option<(usize, &'f F)> {
        let rows = self.rows;
        let faults = faults
            .iter()
            .flat_map(|(row, it)| if repeated { 0..rows } else { *row..row + 1 }.map(move |row| (row, it)));
        for (row, fault) in faults.filter(|(row, _)| reached.value(*row)) {
            match &mut self.caught {
                Some(Caught::Rows(failed)) => failed[row] = true,
                Some(Caught::Errors(errors)) => _ = errors[row].get_or_insert_with(|| words(row, fault)),
                None => return Some((row, fault)),
            }
        }
        None
    }

    fn on_xml(
        &mut self,
        call: XmlCall,
        operands: &[Vector],
        repeated: bool,
        reached: &BooleanBuffer,
        span: Span,
    ) -> Result<ArrayRef> {
        let Evaluator { xml, bags, .. } = self.evaluator;
        let (rows, wanted) = match repeated {
            true => (1, reached.set_indices().take(1).map(|_| 0).collect_vec()),
            false => (self.rows, reached.set_indices().collect()),
        };
        let (array, faults) = xml.run(call, operands, &wanted, rows, bags)?;
        let words = |_, fault: &super::Fault| fault.error().to_string();
        self.uncaught(&faults, repeated, reached, words).map_or(Ok(array), |(row, fault)| {
            let label =
                format!("this fails for {}", crate::io::secret::hidden(&shown(Xml::shown(call, operands), row)));
            Err(wrap(xml.diagnostic(fault, Code::Data, call.named_at, Some((span, label)))))
        })
    }

    /// `and` when `decisive` is false, `or` when it is true.
    fn connective(&mut self, decisive: bool, operands: &[Formula], reached: &BooleanBuffer) -> Result<ArrayRef> {
        let (mut open, mut unknown) = (BooleanBuffer::new_set(self.rows), BooleanBuffer::new_unset(self.rows));
        for operand in operands {
            let value = self.evaluate(operand, &(&open & reached))?;
            open = &open & &!&value.rows_where(decisive, self.rows);
            unknown = &unknown | &value.null_rows(self.rows);
        }
        let valid = NullBuffer::new(!&(&open & &unknown));
        Ok(Arc::new(BooleanArray::new(
            if decisive { !&open } else { open },
            Some(valid).filter(|valid| valid.null_count() > 0),
        )))
    }

    /// `if` and `??`: each row takes the first case that applies to it.
    fn choice(&mut self, op: Op, operands: &[Formula], reached: &BooleanBuffer) -> Result<ArrayRef> {
        let (last, earlier) = operands.split_last().expect("there are operands");
        let (mut open, mut cases) = (reached.clone(), Vec::new());
        for case in earlier.chunks(if op == Op::If { 2 } else { 1 }) {
            let first = self.evaluate(&case[0], &open)?;
            let (applies, value) = match case {
                [_, value] => {
                    let applies = first.rows_where(true, self.rows);
                    (applies.clone(), self.evaluate(value, &(&applies & &open))?)
                }
                _ => (!&first.null_rows(self.rows), first),
            };
            open = &open & &!&applies;
            cases.push((applies, value));
        }
        let otherwise = self.evaluate(last, &open)?;
        let chosen = cases.into_iter().try_rfold(otherwise, |otherwise, (applies, value)| {
            zip(&BooleanArray::new(applies, None), &value, &otherwise).map(Vector::column)
        });
        Ok(chosen?.into_array(self.rows))
    }

    fn attempt(&mut self, kernel: &Kernel, operands: &[Formula], reached: &BooleanBuffer) -> Result<ArrayRef> {
        let none = match kernel {
            Kernel::Op(Op::ErrorOf) => Caught::Errors(vec![None; self.rows]),
            _ => Caught::Rows(vec![false; self.rows]),
        };
        let outer = self.caught.replace(none);
        let mut values: Vec<_> = operands.iter().map(|operand| self.evaluate(operand, reached)).try_collect()?;
        Ok(match std::mem::replace(&mut self.caught, outer).expect("set above") {
            Caught::Errors(errors) => Arc::new(StringViewArray::from_iter(errors)),
            Caught::Rows(failed) if *kernel == Kernel::Fails => Arc::new(BooleanArray::from(failed)),
            Caught::Rows(failed) => nullif(&values.remove(0).into_array(self.rows), &failed.into())?,
        })
    }
}

/// The operands in one row, for a message.
fn shown(operands: &[Vector], row: usize) -> String {
    let shown = |operand: &Vector| match operand.ty() {
        DataType::Utf8View => crate::io::excerpt(operand.array.as_string_view().value(row & operand.stride())),
        _ => operand.value(row).plain(),
    };
    operands.iter().map(shown).join(" and ")
}
