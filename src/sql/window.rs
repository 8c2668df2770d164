//! Window functions. Only the values that are read afterwards go through them, each as a variable of its own.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use sqlparser::ast::{self, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowType};

use super::call::Modifiers;
use super::scope::{Level, Phase};
use super::{Translator, is_same_name, mistake, unsupported};
use crate::diagnostic::{Result, Span};
use crate::lower::{Clause, QueryId, framing};
use crate::siql::{Aggregate, Expr, Frame, Kind, Op, SortKey, Window, Windowing};
use crate::value::{Type, Value};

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
    level: usize,
    partition: Expr,
    order: Vec<SortKey>,
    place: Place,
    /// The frame's distances from the row's place. A missing one is unbounded.
    reach: [Option<Expr>; 2],
}

#[derive(Clone)]
enum Place {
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

/// A window as written, with the parts that it takes from a named one.
#[derive(Default)]
struct Written<'a> {
    partition: &'a [ast::Expr],
    order: &'a [ast::OrderByExpr],
    frame: Option<&'a ast::WindowFrame>,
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

    fn spelled_out(
        &self,
        window: &'a WindowType,
        mut defined: &'a [ast::NamedWindowDefinition],
        span: Span,
    ) -> Result<Written<'a>> {
        let (mut written, mut next) = match window {
            WindowType::NamedWindow(name) => (Written::default(), Some(name)),
            WindowType::WindowSpec(own) => (Written::default().with(own), own.window_name.as_ref()),
        };
        while let Some(name) = next {
            let place = defined.iter().rposition(|it| is_same_name(&it.0.value, &name.value));
            let place = place.ok_or_else(|| {
                mistake(format!("unknown window `{}`", name.value), span, "define it in a `window` clause")
            })?;
            (written, next) = match &defined[place].1 {
                NamedWindowExpr::NamedWindow(name) => (written, Some(name)),
                NamedWindowExpr::WindowSpec(base) => (written.with(base), base.window_name.as_ref()),
            };
            defined = &defined[..place];
        }
        Ok(written)
    }

    pub(super) fn window(&mut self, window: &'a WindowType, span: Span) -> Result<Over> {
        let Level { phase: Phase::Results, windows: Some(_), named_windows, .. } = *self.level() else {
            return Err(mistake(
                "a window function cannot stand here",
                span,
                "it belongs in the outputs, `qualify` or `order by`; or use a subquery",
            ));
        };
        let Written { partition, order, frame } = self.spelled_out(window, named_windows, span)?;
        let partition = Expr::bundle(partition.iter().map(|key| self.carried(key)).try_collect()?);
        let keys = self.sort_keys(order, Self::carried)?;
        let (units, bounds) = frame.map_or(
            (WindowFrameUnits::Range, [&WindowFrameBound::Preceding(None), &WindowFrameBound::CurrentRow]),
            |frame| {
                (frame.units, [&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow)])
            },
        );
        if let [WindowFrameBound::Following(None), _] | [_, WindowFrameBound::Preceding(None)] = bounds {
            return Err(mistake(
                "this frame runs backwards",
                span,
                "it may start at `unbounded preceding`, and end at `unbounded following`",
            ));
        }
        let mut over =
            Over { level: self.levels.len() - 1, partition, order: keys, place: Place::Peers, reach: [None, None] };
        let by_value = units == WindowFrameUnits::Range && bounds.iter().any(|bound| offset(bound).is_some());
        if by_value {
            let [key] = order else {
                return Err(mistake("a `range` with an offset needs one `order by` key", span, "or use `rows`"));
            };
            over.place = Place::Value(self.on_axis(key, &WindowFrameBound::CurrentRow, span)?);
        } else if units == WindowFrameUnits::Rows {
            over.place = Place::Row;
        } else if order.is_empty() && units == WindowFrameUnits::Range {
            return Ok(over);
        }
        for (reach, bound) in over.reach.iter_mut().zip(bounds) {
            *reach = match (bound, offset(bound)) {
                (WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None), _) => None,
                _ if by_value => Some(self.on_axis(&order[0], bound, span)?),
                (_, None) => Some(Expr::int(0)),
                (_, Some((written, is_before))) => {
                    let distance =
                        self.carried(written).and_then(|distance| self.library("_count", vec![distance], span))?;
                    if let Some(Value::Int(..0) | Value::Null) = distance.as_constant() {
                        return Err(mistake(
                            "a frame's offset cannot be negative or null",
                            span,
                            "choose `preceding` or `following`",
                        ));
                    }
                    Some(if is_before { Op::Subtract.call(vec![Expr::int(0), distance], span)? } else { distance })
                }
            };
        }
        Ok(over)
    }

    /// A bound of a `range` frame, as a number that ascends with the order, and on which the nulls lie far out.
    fn on_axis(&mut self, key: &'a ast::OrderByExpr, bound: &'a WindowFrameBound, span: Span) -> Result<Expr> {
        let is_descending = key.options.sort == Some(ast::OrderBySort::Desc);
        let number = self.during(Phase::Groups, |this| {
            let mut value = this.expr(&key.expr)?;
            if let Some((offset, is_before)) = offset(bound) {
                value = this.moved(value, offset, is_before != is_descending, span)?;
            }
            let signs = [!is_descending, key.options.nulls_first != Some(true)]
                .map(|is_up| Expr::int(if is_up { 1 } else { -1 }));
            this.library("_axis", [&[value], &signs[..]].concat(), span)
        })?;
        Ok(self.carry(self.levels.len() - 1, number))
    }

    /// The clauses that bind the windows' variables. A window's pool must not pass through another's, so only
    /// the numberings of its own partitions lie below it, and the results are joined.
    pub(super) fn finish_windows(&mut self, clauses: Vec<Clause>, span: Span) -> Result<Vec<Clause>> {
        let Some(Windows { carried, asked }) = self.level().windows.take() else { return Ok(clauses) };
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

impl<'a> Written<'a> {
    fn with(self, base: &'a ast::WindowSpec) -> Self {
        Self {
            partition: if self.partition.is_empty() { &base.partition_by } else { self.partition },
            order: if self.order.is_empty() { &base.order_by } else { self.order },
            frame: self.frame.or(base.window_frame.as_ref()),
        }
    }
}

/// A bound's distance, and whether it lies before the row.
fn offset(bound: &WindowFrameBound) -> Option<(&ast::Expr, bool)> {
    match bound {
        WindowFrameBound::Preceding(distance) => Some((distance.as_deref()?, true)),
        WindowFrameBound::Following(distance) => Some((distance.as_deref()?, false)),
        WindowFrameBound::CurrentRow => None,
    }
}
