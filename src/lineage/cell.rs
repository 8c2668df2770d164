//! Which values of an input row flow into the traced cell.

use itertools::Itertools;

use super::rules::Link;
use crate::siql::{Expr, Kind, Op, widest};

/// The paths of a row whose values are followed, or `None` for the row as a whole.
pub type Cell = Option<Vec<Expr>>;

/// The cells to follow in the link's input, each in the rows that meet its conditions.
pub fn flows(link: &Link, cell: &Cell) -> Vec<(Vec<Expr>, Cell)> {
    let (Some(paths), Some((into, from))) = (cell, &link.carries) else {
        return if cell.is_none() && !link.is_covered { vec![(Vec::new(), None)] } else { Vec::new() };
    };
    let mut read = Vec::new();
    for path in paths.iter().filter(|path| path.is_within(into) || into.is_within(path)) {
        let Some(from) = from else { return vec![(Vec::new(), None)] };
        let is_copied = path.is_within(into) && from.ty() == into.ty();
        reads(&if is_copied { path.replacing(into, from) } else { from.clone() }, &[], &mut read);
    }
    let guards = read.iter().map(|(guard, _)| guard).unique();
    let under =
        |guard: &Vec<Expr>| widest(read.iter().filter(|(other, _)| other == guard).map(|(_, path)| path.clone()));
    guards.map(|guard| (guard.clone(), Some(under(guard)))).collect()
}

/// The paths that an expression reads, each with the conditions under which it does. One that is read under fewer of
/// them already is left out, as in the later branches of a long `if`.
fn reads(expr: &Expr, guard: &[Expr], found: &mut Vec<(Vec<Expr>, Expr)>) {
    match expr.kind() {
        _ if expr.root().is_some() => {
            let covers = |(under, path): &(Vec<Expr>, Expr)| expr.is_within(path) && guard.starts_with(under);
            if guard.is_empty() || !found.iter().any(covers) {
                found.push((guard.to_vec(), expr.clone()));
            }
        }
        Kind::Part(whole, index) => reads(&part_of(whole, *index).unwrap_or_else(|| whole.clone()), guard, found),
        _ => {
            for (index, operand) in expr.children().iter().enumerate() {
                reads(operand, &[guard, &expr.guards(&expr.children()[..index])].concat(), found);
            }
        }
    }
}

/// An expression that reads only what one part of `whole` needs, if there is one.
fn part_of(whole: &Expr, index: usize) -> Option<Expr> {
    match whole.kind() {
        Kind::Call(Op::If, operands, _) => {
            let branches = vec![operands[0].clone(), operands[1].part(index), operands[2].part(index)];
            Some(Expr::plain(Op::If, branches, whole.ty().part(index).clone()))
        }
        Kind::Call(Op::Cast | Op::Try, operands, _) => {
            Some(operands[0].part(whole.ty().counterpart(index, operands[0].ty())))
        }
        Kind::Part(outer, inner) => Some(part_of(outer, *inner)?.part(index)),
        _ => None,
    }
}
