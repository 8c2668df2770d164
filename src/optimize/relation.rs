//! A step's rows as formulas over an operator, and the pieces that forms are translated with.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::flatten::{flatten, fresh_columns, packed, part, partitioning, sortable};
use super::formula::{Column, Formula, Id, Kernel};
use super::node::{Measure, Node, Order, Sequence, Shape};
use crate::diagnostic::Span;
use crate::io::arrow_type;
use crate::siql::{Aggregate, Aggregator, Comparison, Op, SortKey, Window, Windowing};
use crate::value::Type;

/// A step's rows as formulas over an operator's columns.
pub struct Relation {
    pub node: Node,
    pub row: Vec<Formula>,
    pub order: Option<Order>,
}

/// Gives each distinct formula that `needs` one a column, and rewrites the formulas to read those.
pub fn name_columns<'a>(
    formulas: impl IntoIterator<Item = &'a mut Formula>,
    needs: impl Fn(&Formula) -> bool,
) -> Vec<(Column, Formula)> {
    let (mut named, mut columns) = (Vec::new(), HashMap::new());
    for formula in formulas.into_iter().filter(|formula| needs(formula)) {
        let column = columns.entry(formula.clone()).or_insert_with(|| {
            named.push((Column::fresh(formula.ty().clone()), formula.clone()));
            Formula::from(&named[named.len() - 1].0)
        });
        *formula = column.clone();
    }
    named
}

pub fn varies(formula: &Formula) -> bool {
    formula.as_constant().is_none()
}

impl Relation {
    pub fn new(node: Node, row: Vec<Formula>) -> Self {
        Self { node, row, order: None }
    }

    pub fn formulas(&mut self) -> impl Iterator<Item = &mut Formula> {
        self.row.iter_mut().chain(self.order.iter_mut().flatten().map(|(key, _)| key))
    }

    pub fn compute(mut self, needs: impl Fn(&Formula) -> bool) -> Self {
        let computed = name_columns(self.formulas(), needs);
        if !computed.is_empty() {
            self.node = Node::Compute(Box::new(self.node), computed);
        }
        self
    }

    pub fn keys(&self, keys: &[SortKey]) -> Order {
        let columns = |key: &SortKey| sortable(&flatten(&key.value, &self.row), key.value.ty());
        keys.iter().flat_map(|key| columns(key).into_iter().map(|column| (column, key.descending))).collect()
    }

    /// `ty` is the type of these rows.
    pub fn window(self, window: &Window, ty: &Type, span: Span) -> Self {
        let (keys, number, mut results) = (self.keys(&window.order), Column::fresh(DataType::Int64), None);
        let then = match &window.function {
            Windowing::Number => Sequence::Number(number),
            Windowing::Rank { dense } => {
                Sequence::Rank { rank: number, peers: keys.iter().map(|(key, _)| key.clone()).collect(), dense: *dense }
            }
            Windowing::Neighbour { earlier } => {
                Sequence::Neighbour { columns: fresh_columns(ty), values: self.row.clone(), earlier: *earlier }
            }
            Windowing::Framed(frame) => {
                let (value, mut measures) = (flatten(&frame.value, &self.row), Vec::new());
                let (result, value) = if let Aggregate::Collect { .. } = frame.aggregate {
                    (number, value)
                } else {
                    results =
                        Some(measure(&Aggregator::One(frame.aggregate), &value, frame.value.ty(), &mut measures, span));
                    let (result, measure) = measures.remove(0);
                    (result, vec![measure.argument])
                };
                let bounds = frame.low.iter().chain(&frame.high).flat_map(|bound| flatten(bound, &self.row));
                let operands = [keys[0].0.clone()].into_iter().chain(bounds).chain(value).collect();
                let open = [frame.low.is_none(), frame.high.is_none()];
                Sequence::Framed { result, function: frame.aggregate, open, operands, span }
            }
            Windowing::Latest => Sequence::Take(Shape { stage: Id::fresh(), row: vec![Formula::int(1)], order: None }),
        };
        let partition = partitioning(&flatten(&window.partition, &self.row), window.partition.ty());
        let order = [keys, self.order_or_ascending(ty)].concat();
        let row = if let Windowing::Latest = window.function {
            self.row
        } else {
            packed([results.unwrap_or_else(|| then.added().iter().map(Formula::from).collect()), self.row])
        };
        Self::new(Node::Sorted { input: Box::new(self.node), partition, order, then }, row)
    }

    /// The order in which its rows print.
    pub fn order_or_ascending(&self, ty: &Type) -> Order {
        self.order.clone().unwrap_or_else(|| sortable(&self.row, ty).into_iter().map(|key| (key, false)).collect())
    }
}

/// Columns for rows of type `ty`, but none where every row has the same constant; those are removed from the rows.
pub fn unify(ty: &Type, mut rows: Vec<&mut Vec<Formula>>) -> (Vec<Column>, Vec<Formula>) {
    let shared = |index: usize| {
        rows.iter().map(|row| &row[index]).all_equal_value().ok().filter(|value| !varies(value)).cloned()
    };
    let shared = (0..ty.width()).map(shared).collect_vec();
    for row in &mut rows {
        let mut shared = shared.iter();
        row.retain(|_| shared.next().is_some_and(Option::is_none));
    }
    let columns = fresh_columns(ty);
    let row =
        columns.iter().zip(&shared).map(|(column, shared)| shared.clone().unwrap_or_else(|| column.into())).collect();
    (columns.into_iter().zip(&shared).filter(|(_, shared)| shared.is_none()).map(|(column, _)| column).collect(), row)
}

pub fn union(mut inputs: Vec<Relation>, ty: &Type) -> Relation {
    let (columns, row) = unify(ty, inputs.iter_mut().map(|input| &mut input.row).collect());
    Relation::new(Node::Union(columns, inputs.into_iter().map(|input| (input.node, input.row)).collect()), row)
}

/// One row for each distinct key, and the key in that row.
pub fn grouped(
    input: Node,
    mut key: Vec<Formula>,
    mut measures: Vec<(Column, Measure)>,
    span: Span,
) -> (Node, Vec<Formula>) {
    let (keys, mut conditions) = (name_columns(&mut key, varies), Vec::new());
    if keys.is_empty() {
        // A constant key still has no group when there are no rows.
        let rows = Column::fresh(DataType::Int64);
        conditions.push(Formula::test(Op::Compare(Comparison::Greater), [(&rows).into(), Formula::int(0)]));
        measures.push((rows, Measure { function: Aggregate::Count, argument: Formula::bool(true), span }));
    }
    (Node::Aggregate { input: Box::new(input), keys, measures }.filter(conditions), key)
}

pub fn collect(
    input: Node,
    partition: Vec<Formula>,
    order: Option<Order>,
    element: Vec<Formula>,
    total: bool,
) -> Relation {
    let bag = Column::fresh(DataType::Int64);
    let (row, then) = (vec![(&bag).into()], Sequence::Collect { bag, element, ordered: order.is_some(), total });
    Relation::new(Node::Sorted { input: Box::new(input), partition, order: order.unwrap_or_default(), then }, row)
}

/// Adds the measures that aggregate `value`, and gives the result's columns.
pub fn measure(
    aggregator: &Aggregator,
    value: &[Formula],
    ty: &Type,
    measures: &mut Vec<(Column, Measure)>,
    span: Span,
) -> Vec<Formula> {
    let function = match aggregator {
        Aggregator::One(function) => *function,
        Aggregator::Parts(parts) => {
            let parts = parts
                .iter()
                .enumerate()
                .map(|(index, inner)| measure(inner, part(value, ty, index), ty.part(index), measures, span));
            return packed(parts.collect_vec());
        }
    };
    let mut add = |argument: Formula, ty: DataType| {
        let column = Column::fresh(ty);
        measures.push((column.clone(), Measure { function, argument, span }));
        Formula::from(&column)
    };
    match (function, ty) {
        (Aggregate::CountValues, _) => vec![add(value[0].clone(), DataType::Int64)],
        (Aggregate::Count, _) => vec![add(Formula::bool(true), DataType::Int64)],
        (Aggregate::Sum | Aggregate::SumOrNull | Aggregate::Avg | Aggregate::Variance, _)
        | (_, Type::Int | Type::Decimal(_) | Type::Text | Type::Xml { .. } | Type::Date | Type::Timestamp) => {
            vec![add(value[0].clone(), arrow_type(&function.result(ty)))]
        }
        // DataFusion orders these otherwise or not at all, so they are encoded as something that it orders rightly.
        _ => {
            let keys = sortable(value, ty);
            let operands = if keys == value { keys } else { [keys, value.to_vec()].concat() };
            let types: std::sync::Arc<[_]> = operands.iter().map(|operand| operand.ty().clone()).collect();
            let encoding = if *ty == Type::Float { DataType::Int64 } else { DataType::LargeBinary };
            let extreme = add(Formula::call(Kernel::Encode, operands, encoding.clone(), span), encoding);
            let decode = |index: usize| {
                Formula::call(Kernel::Decode(types.clone(), index), vec![extreme.clone()], types[index].clone(), span)
            };
            (types.len() - value.len()..types.len()).map(decode).collect()
        }
    }
}
