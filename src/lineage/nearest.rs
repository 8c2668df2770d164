//! The rows to show when a trace picks none.

use crate::diagnostic::{Result, Span};
use crate::lower::Picked;
use crate::siql::{Comparison, Expr, Form, Function, Kind, Op, Pathway, SortKey, StepId};
use crate::value::Type;

const SHOWN: i64 = 3;

/// A step with the rows that fail the fewest conditions, and of those the closest to the pattern's constants.
pub fn nearest_rows(pathway: &mut Pathway, picked: &Picked, span: Span) -> Result<StepId> {
    let conditions = picked.conditions.iter().filter(|condition| !condition.can_fail());
    let misses = conditions.clone().try_fold(Expr::int(0), |misses, condition| {
        Op::Add.call(vec![misses, Op::If.call(vec![condition.clone(), Expr::int(0), Expr::int(1)], span)?], span)
    })?;
    let distances = conditions.filter_map(|condition| distance(condition, span).transpose());
    let keys = [Ok(misses)].into_iter().chain(distances).map(|value| Ok(SortKey { value: value?, descending: false }));
    let input = pathway.add(Form::Sort(picked.from, keys.collect::<Result<_>>()?), span);
    let count = pathway.add(Form::Constant(vec![Expr::int(SHOWN)]), span);
    Ok(pathway.add(Form::Take { input, count, keyed: false }, span))
}

/// How far apart the two sides of an equality are, for texts and numbers.
fn distance(condition: &Expr, span: Span) -> Result<Option<Expr>> {
    let Kind::Call(Op::Same | Op::Compare(Comparison::Equal), sides, _) = condition.kind() else { return Ok(None) };
    Ok(match sides[0].ty() {
        Type::Text => Some(Op::Function(Function::EditDistance).call(sides.clone(), span)?.lenient()),
        ty if ty.is_number() => {
            let difference =
                Op::Subtract.call(sides.iter().map(|side| side.cast(&Type::Float, span)).collect(), span)?;
            Some(Op::Try.call(vec![Op::Function(Function::Abs).call(vec![difference], span)?], span)?)
        }
        _ => None,
    })
}
