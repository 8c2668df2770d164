//! Patterns, and the tables that find the ones which could match a node.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::xml::axis::Axis;
use crate::xml::error::{Result, fail};
use crate::xml::tree::{Kind, Node};
use crate::xml::xpath::evaluate::{Evaluator, Focus, check_cancelled};
use crate::xml::xpath::expr::{Expr, Step, Test};
use crate::xml::xpath::functions::Function;
use crate::xml::xpath::path::until;
use crate::xml::xpath::plan::planned;

/// One alternative of a pattern.
pub struct Pattern {
    start: Expr,
    steps: Vec<Step>,
}

/// For each step that counts positions: the last parent that it was tried under, and the children that it picked.
pub type Picked<'a> = RefCell<HashMap<*const Step, (Node<'a>, Vec<Node<'a>>)>>;

impl Test {
    /// The priority of a pattern that has only this test.
    pub fn priority(&self) -> f64 {
        match self {
            Self::Name(_) | Self::Instruction(_) => 0.0,
            Self::Namespace(_) => -0.25,
            _ => -0.5,
        }
    }
}

impl Pattern {
    /// The alternatives of an expression that is not planned yet.
    pub fn all(expr: Expr) -> Result<Vec<Self>> {
        let alternatives = if let Expr::Union(alternatives) = expr { alternatives } else { vec![expr] };
        alternatives.into_iter().map(Self::new).collect()
    }

    fn new(expr: Expr) -> Result<Self> {
        let (start, steps) = if let Expr::Path(path) = expr { (path.start, path.steps) } else { (expr, Vec::new()) };
        let is_down =
            |step: &Step| matches!(step.axis, Axis::Child | Axis::Attribute) || step.is_any(Axis::DescendantOrSelf);
        if !matches!(start, Expr::Context | Expr::Root | Expr::Call(Function::Id, _) | Expr::Host(..) | Expr::Fail(_))
            || !steps.iter().all(is_down)
            || steps.last().is_some_and(|last| last.axis == Axis::DescendantOrSelf)
        {
            fail!(
                "this is not a pattern: only the `child` and `attribute` axes and `//` may stand outside its predicates"
            );
        }
        let steps = steps.into_iter().map(|step| Step { predicates: planned(step.predicates), ..step }).collect();
        Ok(Self { start: start.planned(), steps })
    }

    pub fn priority(&self) -> f64 {
        match (&self.start, &self.steps[..]) {
            (Expr::Context, [only]) if only.predicates.is_empty() => only.test.priority(),
            _ => 0.5,
        }
    }

    /// Whether it can match a node at one time of a transformation and not at another.
    pub fn varies(&self) -> bool {
        self.start.reads().locals || self.steps.iter().flat_map(|step| &step.predicates).any(|it| it.reads.locals)
    }

    /// Whether it matches the same nodes in every transformation.
    pub fn is_fixed(&self) -> bool {
        !self.start.reads().outside && self.steps.iter().flat_map(|step| &step.predicates).all(|it| !it.reads.outside)
    }

    /// The hash of the name that it demands, or else whether it could match a node of each kind.
    fn demand(&self) -> std::result::Result<u64, impl Fn(Kind) -> bool> {
        let last = self.steps.last();
        if let Some(Step { test: Test::Name(name), .. }) = last {
            return Ok(name.get().hash);
        }
        Err(move |kind| match last.map(|last| (&last.test, last.axis)) {
            None => kind == Kind::Root || !matches!(self.start, Expr::Root),
            Some((_, Axis::Attribute)) => kind == Kind::Attribute,
            Some((Test::Kind(own), _)) => kind == *own,
            Some((Test::Instruction(_), _)) => kind == Kind::Instruction,
            Some((Test::Node, _)) => !matches!(kind, Kind::Root | Kind::Attribute | Kind::Namespace),
            _ => kind == Kind::Element,
        })
    }

    #[inline]
    pub fn matches<'a>(&'a self, node: Node<'a>, evaluator: &Evaluator<'_, 'a>, picked: &Picked<'a>) -> Result<bool> {
        self.ends_at(&self.steps, node, &Evaluator { current: node, ..*evaluator }, picked)
    }

    fn ends_at<'a>(
        &'a self,
        steps: &'a [Step],
        node: Node<'a>,
        evaluator: &Evaluator<'_, 'a>,
        picked: &Picked<'a>,
    ) -> Result<bool> {
        let Some((last, earlier)) = steps.split_last() else {
            return Ok(match self.start {
                Expr::Context => true,
                Expr::Root => node.kind() == Kind::Root,
                _ => evaluator.nodes(&self.start, &Focus::on(node))?.binary_search(&node).is_ok(),
            });
        };
        if last.axis == Axis::DescendantOrSelf {
            // Each `//` multiplies the ways to try.
            check_cancelled(evaluator.control)?;
            let is_anywhere = earlier.is_empty() && matches!(self.start, Expr::Root);
            return Ok(is_anywhere || until(node.lineage(), |above| self.ends_at(earlier, above, evaluator, picked))?);
        }
        let is_on_axis =
            node.kind() != Kind::Namespace && (node.kind() == Kind::Attribute) == (last.axis == Axis::Attribute);
        let Some(parent) = node.parent().filter(|_| is_on_axis && last.test.admits(node, last.axis.principal())) else {
            return Ok(false);
        };
        if !self.ends_at(earlier, parent, evaluator, picked)? {
            return Ok(false);
        }
        if !last.is_positional() {
            return Ok(!until(&last.predicates, |predicate| Ok(!evaluator.passes(predicate, &Focus::on(node))?))?);
        }
        if let Some((_, children)) = picked.borrow().get(&(last as _)).filter(|(known, _)| *known == parent) {
            return Ok(children.binary_search(&node).is_ok());
        }
        let mut children = Vec::new();
        evaluator.step(last, parent, &mut |child| {
            children.push(child);
            Ok(false)
        })?;
        let is_picked = children.contains(&node);
        if !last.predicates.iter().any(|predicate| predicate.reads.locals) {
            picked.borrow_mut().insert(last, (parent, children));
        }
        Ok(is_picked)
    }
}

/// Patterns, each with what it stands for. The earlier of two that match wins.
pub struct Table<T> {
    entries: Vec<(Pattern, T)>,
    /// The places of those to try: for a name that some pattern demands, and otherwise for each kind of node.
    named: HashMap<u64, Vec<usize>>,
    others: [Vec<usize>; 7],
}

impl<T> Table<T> {
    pub fn new(entries: Vec<(Pattern, T)>) -> Self {
        use Kind::*;
        let (mut named, mut others) = (HashMap::<_, Vec<_>>::default(), <[Vec<_>; 7]>::default());
        for (place, (pattern, _)) in entries.iter().enumerate() {
            match pattern.demand() {
                Ok(hash) => named.entry(hash).or_default().push(place),
                Err(takes) => [Root, Element, Attribute, Namespace, Text, Comment, Instruction]
                    .into_iter()
                    .filter(|kind| takes(*kind))
                    .for_each(|kind| others[kind as usize].push(place)),
            }
        }
        for places in named.values_mut() {
            places.extend(others[Element as usize].iter().chain(&others[Attribute as usize]));
            places.sort_unstable();
            places.dedup();
        }
        Self { entries, named, others }
    }

    #[inline]
    pub fn candidates(&self, node: Node) -> impl Iterator<Item = &(Pattern, T)> + use<'_, T> {
        let named =
            matches!(node.kind(), Kind::Element | Kind::Attribute).then(|| self.named.get(&node.stored_name().hash));
        named.flatten().unwrap_or(&self.others[node.kind() as usize]).iter().map(|place| &self.entries[*place])
    }
}
