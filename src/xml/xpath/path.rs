//! Follows paths: depth first where that meets no node twice, and otherwise a step at a time.

use foldhash::HashSet;

use super::evaluate::{Evaluator, Focus, check_cancelled};
use super::expr::{Expr, Path, Predicate, Step, Type};
use super::value::{Nodes, Value};
use crate::xml::axis::Axis;
use crate::xml::error::Result;
use crate::xml::tree::{Kind, Node};

/// Takes nodes until it says that it has found what it wants.
pub type Visit<'v, 'a> = &'v mut dyn FnMut(Node<'a>) -> Result<bool>;

/// How many predicates of one step can count positions as the nodes go by.
const MOST_COUNTED: usize = 4;

impl Path {
    /// Whether following it depth first from each of these meets no node twice.
    fn streams_from(&self, starts: &[Node]) -> bool {
        let is_downward = |step: &Step| matches!(step.axis, Axis::Child | Axis::Attribute | Axis::Itself);
        if starts.len() <= 1 { self.is_distinct } else { self.steps.iter().all(is_downward) }
    }
}

impl<'a> Evaluator<'_, 'a> {
    /// Whether `visit` wants one of the nodes. They come in any order, and from a union perhaps twice.
    pub fn any(&self, expr: &'a Expr, focus: &Focus<'a>, visit: Visit<'_, 'a>) -> Result<bool> {
        match expr {
            Expr::Path(path) if path.is_distinct && matches!(path.start, Expr::Context) => {
                self.walk(&path.steps, focus.node, visit)
            }
            Expr::Path(path) => match self.nodes(&path.start, focus)? {
                starts if path.streams_from(&starts) => {
                    until(starts.iter(), |start| self.walk(&path.steps, *start, visit))
                }
                starts => until(self.follow(path, &starts)?.iter().copied(), visit),
            },
            Expr::Union(operands) => until(operands, |operand| self.any(operand, focus, visit)),
            _ => until(self.nodes(expr, focus)?.iter().copied(), visit),
        }
    }

    /// The first node in document order.
    pub fn first(&self, expr: &'a Expr, focus: &Focus<'a>) -> Result<Option<Node<'a>>> {
        let Expr::Path(path) = expr else { return Ok(self.nodes(expr, focus)?.first().copied()) };
        let (starts, mut first) = (self.nodes(&path.start, focus)?, None);
        let (&[start], true) = (&starts[..], path.is_ordered) else {
            return Ok(self.follow(path, &starts)?.first().copied());
        };
        self.walk(&path.steps, start, &mut |node| {
            first = Some(node);
            Ok(true)
        })?;
        Ok(first)
    }

    pub(super) fn follow(&self, path: &'a Path, starts: &[Node<'a>]) -> Result<Nodes<'a>> {
        if !path.streams_from(starts) {
            let mut steps = path.steps.iter();
            let first = self.step_from_all(steps.next().expect("without steps it streams"), starts)?;
            return steps.try_fold(first, |nodes, step| self.step_from_all(step, &nodes));
        }
        let mut found = Nodes::None;
        for start in starts {
            self.walk(&path.steps, *start, &mut |node| {
                found.push(node);
                Ok(false)
            })?;
        }
        Ok(if path.is_ordered && starts.len() == 1 { found } else { found.sorted() })
    }

    pub(super) fn walk(&self, steps: &'a [Step], from: Node<'a>, visit: Visit<'_, 'a>) -> Result<bool> {
        match steps {
            [] => visit(from),
            [last] => self.step(last, from, visit),
            [first, rest @ ..] => self.step(first, from, &mut |node| self.walk(rest, node, visit)),
        }
    }

    /// Visits what one step reaches from a node, in the order of its axis.
    pub fn step(&self, step: &'a Step, from: Node<'a>, visit: Visit<'_, 'a>) -> Result<bool> {
        let (principal, predicates) = (step.axis.principal(), &step.predicates[..]);
        let nodes = from.along(step.axis).filter(|node| step.test.admits(*node, principal));
        if predicates.is_empty() {
            return until(nodes, visit);
        }
        check_cancelled(self.control)?;
        crate::stack::grow(|| {
            if predicates.len() > MOST_COUNTED || predicates.iter().any(|predicate| predicate.reads.size) {
                return until(self.filter(Nodes::Own(nodes.collect()), predicates)?.iter().copied(), visit);
            }
            let mut positions = [0; MOST_COUNTED];
            for node in nodes {
                let (mut passes, mut is_last) = (true, false);
                for (predicate, position) in predicates.iter().zip(&mut positions) {
                    *position += 1;
                    passes = self.passes(predicate, &Focus { node, position: *position, size: 0 })?;
                    is_last |= passes && matches!(predicate.condition, Expr::Number(_));
                    if !passes {
                        break;
                    }
                }
                if passes && visit(node)? {
                    return Ok(true);
                } else if is_last {
                    break;
                }
            }
            Ok(false)
        })
    }

    #[inline]
    pub fn passes(&self, predicate: &'a Predicate, focus: &Focus<'a>) -> Result<bool> {
        if !matches!(predicate.condition.ty(), Type::Number | Type::Unknown) {
            return self.bool(&predicate.condition, focus);
        }
        Ok(match self.value(&predicate.condition, focus)? {
            Value::Number(position) => position == f64::from(focus.position),
            other => other.bool(),
        })
    }

    /// The nodes keep their order, in which they have their positions.
    pub(super) fn filter(&self, nodes: Nodes<'a>, predicates: &'a [Predicate]) -> Result<Nodes<'a>> {
        predicates.iter().try_fold(nodes, |nodes, predicate| {
            check_cancelled(self.control)?;
            let (mut passing, size, reads) = (Nodes::None, nodes.len() as u32, predicate.reads);
            let is_same_for_all =
                !reads.node && !reads.position && nodes.first().map(|it| it.root()) == nodes.last().map(|it| it.root());
            if let (true, Some(&node)) = (is_same_for_all, nodes.first()) {
                return Ok(match self.value(&predicate.condition, &Focus { node, position: 1, size })? {
                    Value::Number(position) => {
                        let picked = nodes.get((position as usize).wrapping_sub(1)).filter(|_| position.fract() == 0.0);
                        picked.copied().map_or(Nodes::None, Nodes::One)
                    }
                    other => {
                        if other.bool() {
                            nodes
                        } else {
                            Nodes::None
                        }
                    }
                });
            }
            for (&node, position) in nodes.iter().zip(1..) {
                if self.passes(predicate, &Focus { node, position, size })? {
                    passing.push(node);
                }
            }
            Ok(passing)
        })
    }

    /// Without positions, a node that one start reaches need not be reached from another, nor what lies beyond it.
    fn step_from_all(&self, step: &'a Step, starts: &[Node<'a>]) -> Result<Nodes<'a>> {
        let (mut found, mut seen, mut covered) = (Nodes::None, HashSet::default(), (0, 0));
        let (is_positional, principal) = (step.is_positional(), step.axis.principal());
        for (index, &start) in starts.iter().enumerate() {
            check_cancelled(self.control)?;
            let is_apart = matches!(start.kind(), Kind::Attribute | Kind::Namespace);
            match step.axis {
                _ if is_positional => {}
                Axis::Descendant | Axis::DescendantOrSelf if is_apart => {}
                Axis::Descendant | Axis::DescendantOrSelf if (start.document.rank, start.id) < covered => continue,
                Axis::Descendant | Axis::DescendantOrSelf => covered = (start.document.rank, start.record().end),
                Axis::Preceding if starts.get(index + 1).is_some_and(|next| next.root() == start.root()) => continue,
                Axis::Ancestor
                | Axis::AncestorOrSelf
                | Axis::Following
                | Axis::FollowingSibling
                | Axis::PrecedingSibling => {
                    let new = start.along(step.axis).take_while(|node| seen.insert(node.key()));
                    let new = Nodes::Own(new.filter(|node| step.test.admits(*node, principal)).collect());
                    self.filter(new, &step.predicates)?.iter().for_each(|node| found.push(*node));
                    continue;
                }
                _ => {}
            }
            self.step(step, start, &mut |node| {
                found.push(node);
                Ok(false)
            })?;
            // Many starts may each reach nearly every node.
            if found.len() > 2 * start.document.records.len() && index % 64 == 0 {
                found = found.sorted();
            }
        }
        Ok(found.sorted())
    }
}

/// Whether `test` is true of some item.
#[inline(always)]
pub fn until<T>(items: impl IntoIterator<Item = T>, mut test: impl FnMut(T) -> Result<bool>) -> Result<bool> {
    for item in items {
        if test(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}
