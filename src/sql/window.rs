//! Window functions. Only the values that are read afterwards go through them, each as a variable of its own.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use sqlparser::ast::{self};

use super::aggregate::Modifiers;
use super::scope::Phase;
use super::{Translator, unsupported};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::lower::{Clause, QueryId, framing};
use crate::siql::{Aggregate, Expr, Frame, Kind, Op, SortKey, Window, Windowing};
use crate::value::Type;

/// The work of putting them together grows with the cube of their number. A frame's order is one more.
const MAX_WINDOWS: usize = 400;

#[derive(Default)]
pub struct Windows {
    /// Each value of the rows before the windows, and its variable.
    carried: Vec<(Expr, Expr)>,
    /// Each window over those variables and earlier windows' numbers, and its variable.
    asked: Vec<(Window, Expr)>,
}

/// What follows `over`, in the variables of its level's windows.
#[derive(Clone)]
pub struct Over {
    pub level: usize,
    pub partition: Expr,
    pub order: Vec<SortKey>,
    pub place: Place,
    /// The frame's distances from the row's place. A missing one is unbounded.
    pub reach: [Option<Expr>; 2],
}

#[derive(Clone)]
pub enum Place {
    Row,
    Peers,
    /// For a `range` with offsets: the place, and the two bounds themselves.
    Value(Expr),
}

impl Over {
    fn reaching(&self, place: Place, reach: [Option<Expr>; 2]) -> Self {
        Self { place, reach, ..self.clone() }
    }
}

impl<'a> Translator<'a> {
    /// A value of the level's rows or groups, as its present phase has it.
    pub(super) fn staged(&mut self, level: usize, value: Expr) -> Expr {
        if self.levels[level].phase == Phase::Results { self.carry(level, value) } else { value }
    }

    /// The same value after the windows, if there are any.
    pub(super) fn carry(&mut self, level: usize, value: Expr) -> Expr {
        let Some(windows) = self.levels[level].windows.as_ref().filter(|_| value.as_constant().is_none()) else {
            return value;
        };
        if let Some((_, variable)) = windows.carried.iter().find(|(known, _)| self.alike(known, &value)) {
            return variable.clone();
        }
        let variable = self.variable(&value);
        self.levels[level].windows.get_or_insert_default().carried.push((value, variable.clone()));
        variable
    }

    /// The value of an argument or key of a window.
    pub(super) fn carried(&mut self, written: &'a ast::Expr) -> Result<Expr> {
        let value = self.during(Phase::Groups, |this| this.expr(written))?;
        Ok(self.carry(self.levels.len() - 1, value))
    }

    fn ask(&mut self, level: usize, window: Window) -> Expr {
        let asked = &self.levels[level].windows.as_ref().expect("a level with windows has them").asked;
        let is_same = |known: &Window| {
            let blank = |window: &Window| window.map(|_| Expr::int(0));
            blank(known) == blank(&window)
                && known.exprs().into_iter().zip(window.exprs()).all(|(a, b)| self.alike(a, b))
        };
        if let Some((_, variable)) = asked.iter().find(|(known, _)| is_same(known)) {
            return variable.clone();
        }
        let variable = self.lowering.queries.variable(window.function.result(&Type::Null).part(0).clone());
        self.levels[level].windows.get_or_insert_default().asked.push((window, variable.clone()));
        variable
    }

    pub(super) fn number(&mut self, function: Windowing, over: &Over) -> Expr {
        self.ask(over.level, Window { partition: over.partition.clone(), order: over.order.clone(), function })
    }

    pub(super) fn framed(&mut self, aggregate: Aggregate, value: Expr, over: &Over, span: Span) -> Result<Expr> {
        let place = match &over.place {
            _ if over.reach == [None, None] => Expr::int(0),
            Place::Row => self.number(Windowing::Number, over),
            Place::Peers => self.number(Windowing::Rank { dense: true }, over),
            Place::Value(place) => place.clone(),
        };
        let bound = |reach: &Expr| match over.place {
            Place::Value(_) => Ok(reach.clone()),
            _ if *reach == Expr::int(0) => Ok(place.clone()),
            _ => Op::Add.call(vec![place.clone(), reach.clone()], span),
        };
        let [low, high] = over.reach.each_ref().map(|reach| reach.as_ref().map(bound).transpose());
        let frame = Frame { aggregate, value, low: low?, high: high? };
        // A window reads its row alone, and a very large expression has become a subquery.
        let window = framing(over.partition.clone(), place, frame, span)?;
        if window.exprs().into_iter().any(|expr| self.lowering.queries.has_subquery(expr)) {
            return Err(unsupported("a window over so large an expression", span));
        }
        Ok(self.ask(over.level, window))
    }

    /// The functions that only a window has, unless the library defines them.
    pub(super) fn navigate(
        &mut self,
        name: &str,
        arguments: &[Expr],
        modifiers: &Modifiers,
        span: Span,
    ) -> Result<Option<Expr>> {
        let Some(over) = &modifiers.over else { return Ok(None) };
        let null = Expr::null(Type::Null);
        // The value in the first or last row of a frame, after that row's number.
        let pick = |this: &mut Self, aggregate, value: &Expr, over: &Over| {
            let pair = Expr::pair(this.number(Windowing::Number, over), value.clone());
            let pair = if modifiers.ignores_nulls {
                Op::If.call(vec![value.is_null(), null.clone(), pair], span)?
            } else {
                pair
            };
            this.framed(aggregate, pair, over, span)
        };
        Ok(Some(match (name, arguments) {
            ("row_number", []) => self.number(Windowing::Number, over),
            ("rank" | "dense_rank", []) => self.number(Windowing::Rank { dense: name != "rank" }, over),
            ("_rows", []) => {
                self.framed(Aggregate::Count, Expr::bool(true), &over.reaching(Place::Row, [None, None]), span)?
            }
            ("_rows_so_far", []) => self.framed(
                Aggregate::Count,
                Expr::bool(true),
                &over.reaching(Place::Peers, [None, Some(Expr::int(0))]),
                span,
            )?,
            ("first_value" | "first", [value]) => pick(self, Aggregate::Min, value, over)?.part(1),
            ("last_value" | "last", [value]) => pick(self, Aggregate::Max, value, over)?.part(1),
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let (is_lag, distance) = (name == "lag", rest.first().cloned().unwrap_or(Expr::int(1)));
                let distance = self.library("_count", vec![distance], span)?;
                let step = Some(if is_lag {
                    Op::Subtract.call(vec![Expr::int(0), distance.clone()], span)?
                } else {
                    distance.clone()
                });
                let found = match (modifiers.ignores_nulls, is_lag) {
                    (false, _) => pick(self, Aggregate::Max, value, &over.reaching(Place::Row, [step.clone(), step]))?,
                    _ if distance != Expr::int(1) => {
                        return Err(unsupported("`IGNORE NULLS` with an offset other than 1", span));
                    }
                    (true, true) => pick(self, Aggregate::Max, value, &over.reaching(Place::Row, [None, step]))?,
                    (true, false) => pick(self, Aggregate::Min, value, &over.reaching(Place::Row, [step, None]))?,
                };
                let Some(default) = rest.get(1) else { return Ok(Some(found.part(1))) };
                let is_absent = Expr::connect(Op::And, vec![found.is_null(), distance.is_null().negated()]);
                let branches = self.mix(vec![default.clone(), found.part(1)], false, span)?;
                self.op(Op::If, [is_absent].into_iter().chain(branches), span)?
            }
            ("nth_value", [value, place]) if !modifiers.ignores_nulls => {
                let (number, place) =
                    (self.number(Windowing::Number, over), self.library("_count", vec![place.clone()], span)?);
                match (&over.place, &over.reach) {
                    (_, [None, _]) if place.as_constant().is_some() => {
                        let is_it = Expr::test(Op::Same, [number, place]);
                        self.framed(Aggregate::Max, Op::If.call(vec![is_it, value.clone(), null], span)?, over, span)?
                    }
                    (Place::Row, [low, high]) => {
                        let bounds = [low, high].map(|reach| reach.clone().unwrap_or(null.clone()));
                        let step = Some(self.library("_nth_step", [&[number, place], &bounds[..]].concat(), span)?);
                        pick(self, Aggregate::Max, value, &over.reaching(Place::Row, [step.clone(), step]))?.part(1)
                    }
                    _ => return Err(unsupported("`nth_value` over this frame", span).hint("give it a `rows` frame")),
                }
            }
            _ => return Ok(None),
        }))
    }

    /// The clauses that bind the windows' variables. A window's pool must not pass through another's, so only
    /// the numberings of its own partitions lie below it, and the results are joined.
    pub(super) fn finish_windows(&mut self, clauses: Vec<Clause>, span: Span) -> Result<Vec<Clause>> {
        let Some(Windows { carried, asked }) = self.level().windows.take() else { return Ok(clauses) };
        if asked.len() > MAX_WINDOWS {
            let title = format!("a `select` may have {MAX_WINDOWS} windows, and this one needs {}", asked.len());
            return Err(Diagnostic::new(Code::Limit, title, span, "too large").hint("split it over several views"));
        }
        let (values, variables): (Vec<_>, Vec<_>) = carried.into_iter().unzip();
        let (mut base, mut identity) =
            ((Expr::bundle(variables), self.project(clauses, Expr::bundle(values), span)), None);
        let partitions = asked.iter().map(|(window, _)| &window.partition).unique().map(|partition| {
            let own = asked.iter().filter(|(window, _)| window.partition == *partition);
            own.partition::<Vec<_>, _>(|(window, _)| matches!(window.function, Windowing::Framed(_)))
        });
        let partitions = partitions.collect_vec();
        if partitions.iter().map(|(frames, _)| frames.len().max(1)).sum::<usize>() > 1 {
            let number = self.lowering.queries.variable(Type::Int);
            let (row, numbered) = (Expr::pair(number.clone(), base.0), self.positions(base.1, span));
            identity = Some(if numbered.is_some() { number } else { row.clone() });
            base = (row, numbered.unwrap_or_else(|| self.copies(base.1, span)));
        }
        let mut branches = Vec::new();
        for (frames, numberings) in partitions {
            let numbered = numberings.into_iter().fold(base.clone(), |below, window| self.stack(below, window, span));
            branches.extend(frames.is_empty().then(|| numbered.clone()));
            branches.extend(frames.into_iter().map(|frame| self.stack(numbered.clone(), frame, span)));
        }
        branches.extend(branches.is_empty().then_some(base));
        let (mut bound, mut clauses) = (HashSet::new(), Vec::new());
        for (row, rows) in branches {
            let again = row.paths().into_iter().filter(|variable| !bound.insert(variable.clone())).collect_vec();
            let again: HashMap<_, _> =
                again.into_iter().map(|variable| (variable.clone(), self.variable(&variable))).collect();
            let renamed = |expr: &Expr| expr.rewrite(&|part| again.get(part).cloned());
            clauses.push(Clause::Generator(renamed(&row), rows));
            let is_same_row =
                identity.iter().filter(|_| clauses.len() > 1).map(|it| Expr::test(Op::Same, [it.clone(), renamed(it)]));
            clauses.extend(is_same_row.collect_vec().into_iter().map(Clause::Condition));
        }
        Ok(clauses)
    }

    /// A window over some rows, each with the tuple of variables that stands for one.
    fn stack(
        &mut self,
        (row, rows): (Expr, QueryId),
        (window, variable): &(Window, Expr),
        span: Span,
    ) -> (Expr, QueryId) {
        fn locate(binder: &Expr, path: Expr, paths: &mut HashMap<Expr, Expr>) {
            match binder.kind() {
                Kind::Pack(parts) => {
                    parts.iter().enumerate().for_each(|(place, part)| locate(part, path.part(place), paths))
                }
                _ => drop(paths.insert(binder.clone(), path)),
            }
        }
        let mut paths = HashMap::new();
        locate(&row, Expr::row(row.ty().clone()), &mut paths);
        let window = window.map(|expr| expr.rewrite(&|part| paths.get(part).cloned()));
        (Expr::pair(variable.clone(), row), self.lowering.add_window(rows, window, span))
    }
}
