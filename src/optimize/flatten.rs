//! Turns an expression over nested values into one formula for each of its columns.
//! [`Type::width`] says what those columns are; in a null, all of them are null.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::formula::{Column, Formula, Kernel};
use crate::diagnostic::Span;
use crate::io::arrow_type;
use crate::siql::{Comparison, Expr, Kind, Op};
use crate::value::{Type, Value};

/// `row` is the columns of the expression's variable.
pub fn flatten(expr: &Expr, row: &[Formula]) -> Vec<Formula> {
    let ty = expr.ty();
    match expr.kind() {
        Kind::Constant(_) if ty.is_compound() => nulls(ty),
        Kind::Constant(value) => vec![Formula::constant(value.clone(), arrow_type(ty))],
        Kind::Variable(_) => row.to_vec(),
        Kind::Part(..) if expr.root().is_some() => row[start(expr)..][..ty.width()].to_vec(),
        Kind::Part(whole, index) => part(&flatten(whole, row), whole.ty(), *index).to_vec(),
        Kind::Pack(parts) => packed(parts.iter().map(|part| flatten(part, row))),
        Kind::Call(op, operands, span) => {
            let columns = operands.iter().map(|operand| crate::stack::grow(|| flatten(operand, row))).collect_vec();
            call(*op, columns, operands.first().map_or(&Type::Null, Expr::ty), ty, *span)
        }
    }
}

/// The columns of a tuple or record that is not null, from its parts' columns.
pub fn packed(parts: impl IntoIterator<Item = Vec<Formula>>) -> Vec<Formula> {
    [Formula::bool(true)].into_iter().chain(parts.into_iter().flatten()).collect()
}

pub fn part<'a>(columns: &'a [Formula], ty: &Type, index: usize) -> &'a [Formula] {
    &columns[offset(ty, index)..][..ty.part(index).width()]
}

/// Where the columns of a part start among those of the whole.
fn offset(whole: &Type, index: usize) -> usize {
    1 + whole.parts().take(index).map(Type::width).sum::<usize>()
}

/// Where the columns of a path start among those of the row.
pub fn start(path: &Expr) -> usize {
    if let Kind::Part(whole, index) = path.kind() { start(whole) + offset(whole.ty(), *index) } else { 0 }
}

pub fn fresh_columns(ty: &Type) -> Vec<Column> {
    ty.columns().iter().map(|column| Column::fresh(arrow_type(column))).collect()
}

fn nulls(ty: &Type) -> Vec<Formula> {
    ty.columns().iter().map(|column| Formula::null(arrow_type(column))).collect()
}

/// `operand` is the type of the first operand.
fn call(op: Op, operands: Vec<Vec<Formula>>, operand: &Type, ty: &Type, span: Span) -> Vec<Formula> {
    let choose =
        |operands: Vec<Formula>| Formula::call(Kernel::Op(Op::If), operands.clone(), operands[1].ty().clone(), span);
    match op {
        Op::Cast => cast(&operands[0], operand, ty, span),
        Op::IsNull => vec![Formula::test(op, [operands[0][0].clone()])],
        Op::Same | Op::Compare(Comparison::Equal) => vec![all_equal(op, &operands, operand)],
        Op::Compare(Comparison::NotEqual) if operand.width() > 1 || matches!(operand, Type::Bag { .. }) => {
            vec![Formula::test(Op::Not, [all_equal(Op::Compare(Comparison::Equal), &operands, operand)])]
        }
        Op::Compare(_) => {
            // The first columns that differ, or are null, decide.
            let mut pairs =
                sortable(&operands[0], operand).into_iter().zip(sortable(&operands[1], operand)).collect_vec();
            let last = Formula::test(op, <[Formula; 2]>::from(pairs.pop().expect("a value has a column")));
            let cases = pairs.into_iter().flat_map(|(a, b)| {
                let equal = Formula::test(Op::Compare(Comparison::Equal), [a.clone(), b.clone()]);
                [
                    Formula::test(Op::Not, [Formula::test(Op::Same, [equal, Formula::bool(true)])]),
                    Formula::test(op, [a, b]),
                ]
            });
            let cases = cases.chain([last]).collect_vec();
            vec![if cases.len() == 1 { cases[0].clone() } else { choose(cases) }]
        }
        Op::If => operands[1]
            .iter()
            .zip(&operands[2])
            .map(|(yes, no)| choose(vec![operands[0][0].clone(), yes.clone(), no.clone()]))
            .collect(),
        Op::Coalesce if ty.is_compound() => {
            let (last, earlier) = operands.split_last().expect("there are operands");
            let column = |index: usize| {
                earlier
                    .iter()
                    .flat_map(|operand| [operand[0].is_present(), operand[index].clone()])
                    .chain([last[index].clone()])
                    .collect()
            };
            (0..last.len()).map(|index| choose(column(index))).collect()
        }
        Op::Try if ty.is_compound() => {
            let fails = Formula::call(Kernel::Fails, operands[0].clone(), DataType::Boolean, span);
            operands[0]
                .iter()
                .map(|column| choose(vec![fails.clone(), Formula::null(column.ty().clone()), column.clone()]))
                .collect()
        }
        Op::Numbered => {
            vec![Formula::call(Kernel::Numbered(operand.element().clone()), operands.concat(), arrow_type(ty), span)]
        }
        Op::Xml(_) => {
            // Columns have no names, so those of a stylesheet's parameters follow the operands.
            let names = operand.fields().iter().map(|(name, _)| Value::Text(name.clone()));
            let operands =
                operands.concat().into_iter().chain(names.map(|it| Formula::constant(it, DataType::Utf8View)));
            vec![Formula::call(Kernel::Op(op), operands.collect(), arrow_type(ty), span)]
        }
        Op::Bag => vec![Formula::call(Kernel::Bag(ty.element().clone()), operands.concat(), arrow_type(ty), span)],
        _ => vec![Formula::call(Kernel::Op(op), operands.concat(), arrow_type(ty), span)],
    }
}

fn all_equal(op: Op, operands: &[Vec<Formula>], ty: &Type) -> Formula {
    let pairs = comparable(&operands[0], ty).into_iter().zip(comparable(&operands[1], ty));
    Formula::test(Op::And, pairs.map(|(a, b)| Formula::test(op, [a, b])))
}

fn cast(columns: &[Formula], from: &Type, to: &Type, span: Span) -> Vec<Formula> {
    match (from, to) {
        _ if from == to => columns.to_vec(),
        (Type::Xml { .. }, _) => columns.to_vec(),
        (Type::Null, _) => nulls(to),
        (Type::Bag { element: from, .. }, Type::Bag { element: to, ordered }) => {
            let element = fresh_columns(from);
            let to = cast(&element.iter().map(Formula::from).collect_vec(), from, to, span);
            vec![Formula::call(
                Kernel::Recast { from: element, to, ordered: *ordered },
                columns.to_vec(),
                DataType::Int64,
                span,
            )]
        }
        _ if to.is_compound() => {
            let parts = to.parts().enumerate().flat_map(|(index, ty)| {
                let source = to.counterpart(index, from);
                cast(part(columns, from, source), from.part(source), ty, span)
            });
            [columns[0].clone()].into_iter().chain(parts).collect()
        }
        _ => vec![Formula::call(Kernel::Op(Op::Cast), columns.to_vec(), arrow_type(to), span)],
    }
}

/// The columns in a form in which equal values have equal columns.
pub fn comparable(columns: &[Formula], ty: &Type) -> Vec<Formula> {
    cast(columns, ty, &ty.unordered(), Span::default())
}

/// The columns in a form that is equal for equal values, and that sorts alike on every run.
pub fn partitioning(columns: &[Formula], ty: &Type) -> Vec<Formula> {
    sortable(&comparable(columns, ty), &ty.unordered())
}

/// The columns in a form that sorts as the values do.
pub fn sortable(columns: &[Formula], ty: &Type) -> Vec<Formula> {
    let key = |(column, ty): (&Formula, Type)| match ty {
        Type::Bag { .. } => {
            Formula::call(Kernel::BagKey(ty), vec![column.clone()], DataType::LargeBinary, Span::default())
        }
        _ => column.clone(),
    };
    columns.iter().zip(ty.columns()).map(key).collect()
}
