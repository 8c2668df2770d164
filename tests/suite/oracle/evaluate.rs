//! Evaluates queries by nested loops. A correlated bag is simply evaluated again for each outer row.

use std::cell::Cell;
use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::aggregate::aggregate;
use super::bag::{Bag, Row, lineage_of};
use super::lineage::Lineage;
use super::operator::{apply, fails, settles};
use super::tree::*;
use super::value::Value;
use super::window::{Entry, over};

/// The variables in scope, innermost last. Only a `let` has lineage of its own, which counts where it is mentioned.
pub type Scope<'a> = Vec<(&'a str, Row)>;

pub struct Oracle {
    extents: HashMap<String, Rc<Bag>>,
    lines: HashMap<String, Rc<Bag>>,
    /// Inside a `try`: whether its operand has failed.
    failed: Cell<Option<bool>>,
    allowance: usize,
    /// How many more rows it may visit. After that every bag is empty, so that a costly query ends soon.
    budget: Cell<usize>,
}

impl Oracle {
    /// `None` if the pathway's steps visit more rows than the allowance. Each query then has it afresh.
    pub fn new(pathway: &Pathway, allowance: usize) -> Option<Self> {
        let (extents, lines) = Default::default();
        let mut oracle = Self { extents, lines, failed: None.into(), allowance, budget: allowance.into() };
        pathway.sources.iter().for_each(|source| oracle.declare(source));
        for Step { name, query, .. } in &pathway.steps {
            let extent = match query {
                Query::Constant(values) => Bag::base(name, values.clone()),
                _ => oracle.query(query, &Scope::new()).named(name),
            };
            oracle.extents.insert(name.clone(), extent.into());
        }
        oracle.is_within_budget().then_some(oracle)
    }

    fn declare(&mut self, source: &Source) {
        let keyed = source.rows.iter().zip(1..).map(|(row, number)| match source.key {
            0 => (Value::Int(number), row),
            1 => (row[0].clone(), row),
            columns => (Value::Tuple(row[..columns].to_vec()), row),
        });
        let mut define = |name: String, value: &dyn Fn(Value, &[Value]) -> Value| {
            let extent = Bag::base(&name, keyed.clone().map(|(key, row)| value(key, row)));
            self.extents.insert(name, extent.into());
        };
        define(source.name.clone(), &|_, row| Value::Record(row.to_vec()));
        define(source.key_scheme(), &|key, _| key);
        for column in 0..source.columns.len() {
            define(source.column_scheme(column), &|key, row| Value::pair(key, row[column].clone()));
        }
        // The header is the first line.
        let records = &self.extents[&source.name].rows;
        let located = source.rows.iter().zip(2..).map(|(row, line)| {
            let record = Value::Record(row.clone());
            records[records.partition_point(|other| other.value < record)].giving(Value::pair(Value::Int(line), record))
        });
        self.lines.insert(source.name.clone(), Rc::new(located.collect()));
    }

    pub fn extent(&self, construct: &str) -> &Bag {
        &self.extents[construct]
    }

    /// `None` if it costs more than the budget.
    pub fn evaluate(&self, query: &Query) -> Option<Rc<Bag>> {
        self.budget.set(self.allowance);
        Some(self.query(query, &Scope::new())).filter(|_| self.is_within_budget())
    }

    pub fn is_within_budget(&self) -> bool {
        self.budget.get() > 0
    }

    pub fn pick(&self, bag: &Bag, Pick { pattern, condition }: &Pick) -> Bag {
        let holds = |scope: Scope| condition.iter().all(|condition| self.expr(condition, &scope).value.is_true());
        let picked = bag.rows.iter().filter(|row| matched(pattern, row, &Scope::new()).is_some_and(holds));
        picked.cloned().collect()
    }

    pub(super) fn query<'a>(&self, query: &'a Query, scope: &Scope<'a>) -> Rc<Bag> {
        if !self.is_within_budget() {
            return Bag::from_iter([]).into();
        }
        let bag = self.step(query, scope);
        self.budget.set(self.budget.get().saturating_sub(1 + bag.rows.len()));
        bag
    }

    fn step<'a>(&self, query: &'a Query, scope: &Scope<'a>) -> Rc<Bag> {
        let bag = |input| self.query(input, scope);
        let call = |pattern, body, row: &Row| {
            let result = self.expr(body, &matched(pattern, row, scope).expect("a function takes any row"));
            Row { lineage: row.lineage.and(result.lineage), ..result }
        };
        Rc::new(match query {
            Query::Named(name) => return self.extents[name].clone(),
            Query::Constant(values) => Bag::base(&query.to_string(), values.clone()),
            Query::Written(exprs) => exprs.iter().map(|expr| self.expr(expr, scope)).collect(),
            Query::Held(holder) => Bag::elements(&self.expr(holder, scope)).into_iter().collect(),
            Query::Single(expr) => Bag::from_iter([self.expr(expr, scope)]),
            Query::Widened(input, ty) => bag(input).rows.iter().map(|row| row.widened(ty)).collect(),
            Query::Union(left, right) => bag(left).union(&bag(right)),
            Query::Monus(left, right) => bag(left).monus(&bag(right)),
            Query::Group(input) => bag(input).group(),
            Query::Gc(aggregates, input) => bag(input).gc(aggregates),
            Query::Distinct(input) => bag(input).distinct(),
            Query::Sort(input) => Bag::in_order(bag(input).unsorted().rows),
            Query::SortBy(pattern, keys, input) => {
                let key = |row: &Row| keys.iter().map(|key| call(pattern, &key.expr, row).value).collect::<Vec<_>>();
                // The sort is stable, so ties stay in the order of their whole values.
                let mut keyed: Vec<_> = bag(input).unsorted().rows.into_iter().map(|row| (key(&row), row)).collect();
                keyed.sort_by(|(left, _), (right, _)| order(keys, left, right));
                Bag::in_order(keyed.into_iter().map(|(_, row)| row).collect())
            }
            Query::Take(count, input) => bag(input).take(*count),
            Query::Map(pattern, body, input) => {
                let input = bag(input);
                let rows = input.rows.iter().map(|row| call(pattern, body, row));
                if input.sorted { Bag::in_order(rows.collect()) } else { rows.collect() }
            }
            Query::Filter(pattern, condition, input) => {
                let kept = |row: &Row| {
                    let outcome = call(pattern, condition, row);
                    outcome.value.is_true().then(|| outcome.giving(row.value.clone()))
                };
                bag(input).rows.iter().filter_map(kept).collect()
            }
            Query::Flatten(input) => bag(input).rows.iter().flat_map(Bag::elements).collect(),
            Query::Optional(input) => bag(input).optional(),
            Query::Comprehension(head, qualifiers) => self.comprehend(head, qualifiers, scope).into_iter().collect(),
            Query::Window(window, input) => self.window(window, &bag(input)),
            Query::Numbered(input) => {
                let whole = Expr::Tuple(Vec::new());
                let window = Window {
                    function: Windowing::RowNumber,
                    pattern: Pattern::Any,
                    partition: whole,
                    order: Vec::new(),
                };
                self.window(&window, &bag(input))
            }
            Query::Lines(source) => return self.lines[source].clone(),
        })
    }

    fn window(&self, Window { function, pattern, partition, order: keys }: &Window, input: &Bag) -> Bag {
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for row in &input.rows {
            let scope = matched(pattern, row, &Scope::new()).expect("a function takes any row");
            let of = |expr| self.expr(expr, &scope).value;
            let added = if let Windowing::RunningSum(added, _) | Windowing::Framed(_, added, _) = function {
                of(added)
            } else {
                Value::Null
            };
            let order = keys.iter().map(|key| of(&key.expr)).collect();
            partitions.entry(of(partition)).or_default().push(Entry {
                row: row.clone(),
                order,
                added: row.giving(added),
            });
        }
        let latest_first = matches!(function, Windowing::Latest);
        let keys: Vec<_> =
            keys.iter().map(|key| SortKey { descending: key.descending != latest_first, ..key.clone() }).collect();
        let rows = partitions.into_values().flat_map(|mut entries| {
            // Each row may look at all those before it.
            self.budget.set(self.budget.get().saturating_sub(entries.len().pow(2) / 8));
            // The sort is stable, so ties stay as the input prints.
            entries.sort_by(|left, right| order(&keys, &left.order, &right.order));
            if self.is_within_budget() { over(function, &entries) } else { Vec::new() }
        });
        rows.collect()
    }

    fn comprehend<'a>(&self, head: &'a Expr, qualifiers: &'a [Qualifier], scope: &Scope<'a>) -> Vec<Row> {
        let Some((first, rest)) = qualifiers.split_first() else { return vec![self.expr(head, scope)] };
        let after = |cause: &Lineage, scope: &Scope<'a>| {
            let rows = self.comprehend(head, rest, scope).into_iter();
            rows.map(|row| Row { lineage: cause.and(row.lineage), ..row }).collect::<Vec<_>>()
        };
        match first {
            Qualifier::Draw(pattern, input) => {
                let drawn = |row: &Row| Some(after(&row.lineage, &matched(pattern, row, scope)?));
                self.query(input, scope).rows.iter().filter_map(drawn).flatten().collect()
            }
            Qualifier::Condition(condition) => {
                let outcome = self.expr(condition, scope);
                if outcome.value.is_true() { after(&outcome.lineage, scope) } else { Vec::new() }
            }
            Qualifier::Let(pattern, expr) => {
                let mut inner = scope.clone();
                if bind(pattern, self.expr(expr, scope), &mut inner) {
                    self.comprehend(head, rest, &inner)
                } else {
                    Vec::new()
                }
            }
        }
    }

    /// The value, with the lineage of the subqueries that were evaluated for it.
    pub(super) fn expr<'a>(&self, expr: &'a Expr, scope: &Scope<'a>) -> Row {
        let of = |expr| self.expr(expr, scope);
        let whole = |parts: &'a [Expr], build: fn(Vec<Value>) -> Value| {
            let parts: Vec<_> = parts.iter().map(of).collect();
            Row { lineage: lineage_of(&parts), value: build(parts.into_iter().map(|part| part.value).collect()) }
        };
        let unary = |operand: Row, function: fn(&Value) -> Value| operand.giving(function(&operand.value));
        let after = |cause: Row, result: Row| Row { lineage: cause.lineage.and(result.lineage), ..result };
        match expr {
            Expr::Literal(value) => Row::plain(value.clone()),
            Expr::Variable(name) => scope.iter().rfind(|(bound, _)| bound == name).expect("it is bound").1.clone(),
            Expr::Tuple(parts) => whole(parts, Value::Tuple),
            Expr::Record(parts) => whole(parts, Value::Record),
            Expr::Part(whole, index) | Expr::Field(whole, index) => of(whole).part(*index),
            Expr::Widened(int, ty) => of(int).widened(ty),
            Expr::Not(operand) => unary(of(operand), |value| match value {
                Value::Bool(bool) => Value::Bool(!bool),
                _ => Value::Null,
            }),
            Expr::IsNull(operand) => unary(of(operand), |value| Value::Bool(*value == Value::Null)),
            Expr::Try(operand) => {
                let outer = self.failed.replace(Some(false));
                let result = of(operand);
                if self.failed.replace(outer) == Some(true) { result.giving(Value::Null) } else { result }
            }
            Expr::Binary(operator, left, right) => match of(left) {
                left if settles(*operator, &left.value) => left,
                left => {
                    let right = of(right);
                    let value = if fails(*operator, &left.value, &right.value) {
                        self.failed.replace(Some(true)).expect("only what is tried divides by zero");
                        Value::Null
                    } else {
                        apply(*operator, &left.value, &right.value)
                    };
                    Row { value, lineage: lineage_of([&left, &right]) }
                }
            },
            Expr::If(condition, then, otherwise) => {
                let outcome = of(condition);
                let result = of(if outcome.value.is_true() { then } else { otherwise });
                after(outcome, result)
            }
            Expr::Aggregate(function, input) => aggregate(function, &self.query(input, scope).rows),
            Expr::Member(set, probe) => {
                let probe = of(probe);
                let outcome = self.query(set, scope).member(&probe.value);
                after(probe, outcome)
            }
            Expr::IsEmpty(input) => {
                let count = aggregate(&Aggregate::Count, &self.query(input, scope).rows);
                unary(count, |count| Value::Bool(*count == Value::Int(0)))
            }
            Expr::Bag(query) => self.query(query, scope).nested(),
        }
    }
}

/// The scope with a drawn row's variables, if the row matches.
fn matched<'a>(pattern: &'a Pattern, row: &Row, outer: &Scope<'a>) -> Option<Scope<'a>> {
    let mut scope = outer.clone();
    bind(pattern, Row::plain(row.value.clone()), &mut scope).then_some(scope)
}

pub fn bind<'a>(pattern: &'a Pattern, row: Row, scope: &mut Scope<'a>) -> bool {
    match pattern {
        Pattern::Any => true,
        Pattern::Variable(name) => {
            scope.push((name, row));
            true
        }
        Pattern::Literal(literal) => *literal == row.value,
        Pattern::Tuple(parts) => parts.iter().enumerate().all(|(index, part)| bind(part, row.part(index), scope)),
        Pattern::Record(named) => named.iter().all(|(index, part)| bind(part, row.part(*index), scope)),
    }
}

fn order(keys: &[SortKey], left: &[Value], right: &[Value]) -> Ordering {
    let parts = keys.iter().zip(left.iter().zip(right)).map(|(key, (left, right))| {
        let reversed = key.descending && *left != Value::Null && *right != Value::Null;
        if reversed { right.cmp(left) } else { left.cmp(right) }
    });
    parts.fold(Ordering::Equal, Ordering::then)
}
