//! The rows of an activity's input that nothing is built from, each with the first thing that stopped it.

use itertools::Itertools;

use super::Lowering;
use super::query::{Clause, Nested, QueryId, Subquery};
use super::way::{Stage, Way};
use crate::diagnostic::{Result, Span};
use crate::siql::{Aggregate, Comparison, Expr, Kind, Matching, Op, Window, Windowing};
use crate::value::{Type, Value};

/// Gives the script's text at a place.
pub type Quote<'a> = &'a dyn Fn(Span) -> String;

/// Follows the rows along one way, and sets aside those that drop out.
struct Sieve<'a> {
    lowering: &'a mut Lowering,
    quote: Quote<'a>,
    span: Span,
    way: &'a Way,
    /// The clauses that give each row which has got this far once.
    passed: Vec<Clause>,
    /// The variables that a row alone decides, those that stand for the row itself, and the clauses that define them.
    own: Vec<Expr>,
    aliases: Vec<Expr>,
    definitions: Vec<Clause>,
    /// Whether a definition reads the value of a window, which no other bag has beside the row.
    is_windowed: bool,
    /// Tests without subqueries that are still to be made in one pass, with their reasons.
    tests: Vec<(Expr, Expr)>,
    /// The clauses that involve other rows. A row goes on if they can be met somehow.
    partners: Vec<Clause>,
    demand: Option<Demand>,
    /// Bags of pairs `(reason, row)`.
    dropped: Vec<QueryId>,
}

/// What the first `clauses` of the partners' demand, beyond what rows are known to meet.
#[derive(Default)]
struct Demand {
    clauses: usize,
    draws: bool,
    conditions: Vec<Expr>,
    reason: Option<Expr>,
}

pub(super) fn text(text: &str) -> Expr {
    Expr::constant(Value::text(text))
}

impl Lowering {
    /// The pairs `(reason, row)`. If the activity `rejects_errors`, a reason that fails gives way to its error.
    pub(super) fn dropped(
        &mut self,
        input: QueryId,
        output: QueryId,
        rejects_errors: bool,
        quote: Quote,
        span: Span,
    ) -> Result<QueryId> {
        let (ways, mut bags) = (self.ways(input, output)?, Vec::new());
        for way in &ways {
            match Sieve::new(self, way, quote, span).sift(rejects_errors)?[..] {
                [] => {
                    let pair = Type::pair(Type::Text, self.queries[input].ty.clone());
                    return Ok(self.queries.add(Nested::Literal(Vec::new()), pair, span));
                }
                [only] => bags.push(only),
                ref several => bags.push(self.union(several, span)?),
            }
        }
        let Some((&first, others)) = bags.split_first() else {
            return self.map(input, span, |_, row| Ok(Expr::pair(text("not used"), row)));
        };
        let pair = self.element(first);
        let mut clauses = vec![Clause::Generator(pair.clone(), first)];
        for other in others {
            let rows = self.map(*other, span, |_, pair| Ok(pair.part(1)))?;
            clauses.push(Clause::Condition(self.holds(rows, pair.part(1), span)));
        }
        Ok(self.comprehension(clauses, pair, span))
    }

    pub(super) fn holds(&mut self, bag: QueryId, value: Expr, span: Span) -> Expr {
        self.queries.defer(Subquery::Member(bag, value, Matching::Same), span)
    }
}

/// The clauses that find the pair which has `element` as its second part.
pub(super) fn finding(variable: &Expr, pairs: QueryId, element: &Expr) -> [Clause; 2] {
    [
        Clause::Generator(variable.clone(), pairs),
        Clause::Condition(Expr::test(Op::Same, [variable.part(1), element.clone()])),
    ]
}

impl<'a> Sieve<'a> {
    fn new(lowering: &'a mut Lowering, way: &'a Way, quote: Quote<'a>, span: Span) -> Self {
        let (passed, own) = (vec![Clause::Generator(way.variable.clone(), way.rows)], vec![way.variable.clone()]);
        let (definitions, is_windowed, tests, partners, demand, dropped) = Default::default();
        Self {
            lowering,
            quote,
            span,
            way,
            passed,
            aliases: own.clone(),
            own,
            definitions,
            is_windowed,
            tests,
            partners,
            demand,
            dropped,
        }
    }

    fn sift(mut self, rejects_errors: bool) -> Result<Vec<QueryId>> {
        for stage in &self.way.stages {
            match stage {
                Stage::Compute(_) => {}
                Stage::Define(variable, value) => self.define(variable, value),
                Stage::Test(condition) => {
                    let reason = match self.lowering.reasons.get(condition).cloned() {
                        Some(reason) if rejects_errors => Some(self.lowering.text_or_error(&reason, self.span)?),
                        reason => reason,
                    };
                    self.test(condition, reason)?
                }
                Stage::Given(clause) => self.partners.push(clause.clone()),
                Stage::Draw(variable, bag) => {
                    self.meet_conditions()?;
                    self.partners.push(Clause::Generator(variable.clone(), *bag));
                    self.demand = Some(Demand { clauses: self.partners.len(), draws: true, ..Demand::default() });
                }
                Stage::Cut { kept, element, reason } => self.cut(*kept, element, text(reason))?,
                Stage::Beside { variable, pairs, element, is_whole: true }
                    if self.is_alone(*pairs) && self.aliases.contains(element) =>
                {
                    let pair = Expr::pair(
                        self.lowering.queries.variable(variable.ty().part(0).clone()),
                        self.way.variable.clone(),
                    );
                    self.start_again(pair.clone(), *pairs);
                    self.define(variable, &pair);
                    self.is_windowed = true;
                }
                Stage::Beside { variable, pairs, element, .. } => {
                    self.partners.extend(finding(variable, *pairs, element))
                }
            }
        }
        self.meet()?;
        self.make_tests();
        Ok(self.dropped)
    }

    fn is_own(&self, expr: &Expr) -> bool {
        self.lowering.queries.free(expr).iter().all(|path| self.own.iter().any(|variable| path.is_within(variable)))
    }

    /// Whether no other row has a part in the way up to this bag.
    fn is_alone(&self, bag: QueryId) -> bool {
        self.partners.is_empty() && !self.is_windowed && self.lowering.queries[bag].free.is_empty()
    }

    fn define(&mut self, variable: &Expr, value: &Expr) {
        let (clause, has_subquery) =
            (self.lowering.definition(variable, value, self.span), self.lowering.queries.has_subquery(value));
        if !self.is_own(value) || (has_subquery && !self.partners.is_empty()) {
            return self.partners.push(clause);
        }
        // A subquery is computed where it is defined, so the tests have to guard it.
        if has_subquery {
            self.make_tests();
        }
        self.aliases.extend(self.aliases.contains(value).then(|| variable.clone()));
        self.own.extend(variable.paths());
        self.passed.push(clause.clone());
        self.definitions.push(clause);
    }

    fn test(&mut self, condition: &Expr, reason: Option<Expr>) -> Result<()> {
        let is_safe = !condition.can_fail() && !self.lowering.queries.has_subquery(condition);
        let is_own = self.is_own(condition) && reason.iter().all(|reason| self.is_own(reason));
        let is_direct = is_own && (is_safe || self.partners.is_empty());
        if self.demand.as_ref().is_some_and(|demand| demand.reason != reason) && (reason.is_some() || !is_direct) {
            self.meet_conditions()?;
        }
        if is_direct {
            let reason = self.reason(reason, "fails", std::slice::from_ref(condition))?;
            self.demand_of_row(condition.clone(), reason);
            return Ok(());
        }
        self.partners.push(Clause::Condition(condition.clone()));
        let demand = self.demand.get_or_insert_default();
        demand.conditions.push(condition.clone());
        (demand.clauses, demand.reason) = (self.partners.len(), reason);
        Ok(())
    }

    /// The reason that is given. Where there is none or it is null, the conditions are quoted.
    fn reason(&self, given: Option<Expr>, verb: &str, conditions: &[Expr]) -> Result<Expr> {
        match given {
            Some(given) if matches!(given.as_constant(), Some(Value::Text(_))) => Ok(given),
            Some(given) => Op::Coalesce.call(vec![given, self.wording(verb, conditions)], self.span),
            None => Ok(self.wording(verb, conditions)),
        }
    }

    fn wording(&self, verb: &str, conditions: &[Expr]) -> Expr {
        let span = |it: &Expr| it.span().or_else(|| Some(self.lowering.queries.subquery(it)?.1));
        match conditions.iter().filter_map(span).dedup().map(self.quote).join("; ") {
            quoted if quoted.is_empty() => text("has no partner"),
            quoted => text(&format!("{verb} `{quoted}`")),
        }
    }

    /// A generator without conditions yet waits for them, since it would pair every row with every other.
    fn meet_conditions(&mut self) -> Result<()> {
        if self.demand.as_ref().is_some_and(|demand| !demand.conditions.is_empty()) { self.meet() } else { Ok(()) }
    }

    /// Drops the rows for which the partners' clauses cannot be met.
    fn meet(&mut self) -> Result<()> {
        let Some(Demand { clauses, draws, conditions, reason }) = self.demand.take() else { return Ok(()) };
        let reason = match reason {
            Some(reason) if !self.is_own(&reason) => {
                let reaching = self.partners[..clauses - conditions.len()].to_vec();
                let reasons = self.lowering.comprehension(reaching, reason, self.span);
                let reason = self.lowering.aggregate(Aggregate::Min, reasons, self.span)?;
                Op::Coalesce.call(vec![reason, text("has no partner")], self.span)?
            }
            own => self.reason(own, if draws { "no match for" } else { "fails" }, &conditions)?,
        };
        let found = self.lowering.comprehension(self.partners[..clauses].to_vec(), Expr::bool(true), self.span);
        let is_met = self.lowering.holds(found, Expr::bool(true), self.span);
        self.demand_of_row(is_met, reason);
        Ok(())
    }

    fn demand_of_row(&mut self, condition: Expr, reason: Expr) {
        let is_plain = ![&condition, &reason].iter().any(|expr| self.lowering.queries.has_subquery(expr));
        if !is_plain {
            self.make_tests();
        }
        self.tests.push((condition, reason));
        if !is_plain {
            self.make_tests();
        }
    }

    fn make_tests(&mut self) {
        let tests = std::mem::take(&mut self.tests);
        let Some(((_, last), earlier)) = tests.split_last() else { return };
        let is_member = |it: &Expr| matches!(self.lowering.queries.subquery(it), Some((Subquery::Member(..), _)));
        // A `member` is never null, and by itself it is a step.
        let failed = |test: &Expr| match test.kind() {
            Kind::Call(Op::Not, operand, _) if is_member(&operand[0]) => operand[0].clone(),
            _ if is_member(test) => test.negated(),
            _ => test.is_true().negated(),
        };
        let reason = earlier.iter().rfold(last.clone(), |later, (test, reason)| {
            Expr::plain(Op::If, vec![failed(test), reason.clone(), later], Type::Text)
        });
        let fails = Clause::Condition(Expr::connect(Op::Or, tests.iter().map(|(test, _)| failed(test)).collect()));
        let pair = Expr::pair(reason, self.way.row.clone());
        self.dropped.push(self.lowering.comprehension([&self.passed[..], &[fails]].concat(), pair, self.span));
        self.passed.extend(tests.into_iter().map(|(test, _)| Clause::Condition(test)));
    }

    /// Goes on from a bag that has each row that got this far once.
    fn start_again(&mut self, binder: Expr, rows: QueryId) {
        self.make_tests();
        self.own.extend(binder.paths());
        self.passed = [&[Clause::Generator(binder, rows)], &self.definitions[..]].concat();
    }

    /// Where it can, it counts copies, so that of two equal rows one may be rejected.
    fn cut(&mut self, kept: QueryId, element: &Expr, reason: Expr) -> Result<()> {
        let (span, variable) = (self.span, self.way.variable.clone());
        if !self.is_alone(kept) {
            let is_kept = self.lowering.holds(kept, element.clone(), span);
            return self.test(&is_kept, Some(reason));
        }
        self.make_tests();
        if self.aliases.contains(element) {
            let rows = self.lowering.comprehension(self.passed.clone(), variable.clone(), span);
            let lost = self.lowering.monus(&[rows, kept], span)?;
            let pair = Expr::pair(reason, self.way.row.clone());
            self.dropped.push(self.lowering.comprehension(vec![Clause::Generator(variable.clone(), lost)], pair, span));
            let rest = self.lowering.monus(&[rows, lost], span)?;
            self.start_again(variable, rest);
            return Ok(());
        }
        let pair = Expr::pair(element.clone(), variable.clone());
        let window =
            Window { partition: Expr::row(pair.ty().clone()).part(0), order: Vec::new(), function: Windowing::Number };
        let pairs = self.lowering.comprehension(self.passed.clone(), pair, span);
        let numbered = self.lowering.add_window(pairs, window, span);
        let [copy, value, other] =
            [&Type::Int, element.ty(), element.ty()].map(|ty| self.lowering.queries.variable(ty.clone()));
        self.start_again(Expr::pair(copy.clone(), Expr::pair(value.clone(), variable)), numbered);
        let same =
            vec![Clause::Generator(other.clone(), kept), Clause::Condition(Expr::test(Op::Same, [other, value]))];
        let copies = self.lowering.comprehension(same, Expr::bool(true), span);
        let copies = self.lowering.aggregate(Aggregate::Count, copies, span)?;
        self.demand_of_row(Expr::test(Op::Compare(Comparison::LessEqual), [copy, copies]), reason);
        Ok(())
    }
}
