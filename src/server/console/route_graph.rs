//! A route as a graph, with a card for each step. It follows the route as it is written.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::document::routing;
use crate::diagnostic::Span;
use crate::graph::draw::{Arrow, Card, Diagram, End};
use crate::syntax::route::{Call, Count, Group, Routing, Timeout};
use crate::syntax::tree::{Expr, ExprKind, Inner, Pathway, Spans, Spot, Statement};
use crate::value::Name;

/// Where the arrows to the next step start, each with its class.
type Ends = Vec<(End, &'static str)>;

struct Drawer<'a> {
    text: &'a dyn Fn(Span) -> String,
    spans: &'a Spans,
    arguments: HashMap<Name, String>,
    diagram: Diagram,
    /// The cards of the steps that compute something, in the order in which they are compiled.
    tools: Vec<usize>,
}

/// `arguments` are those of a template, if they are known. `text` gives what stands at a place of the route.
pub fn draw(route: &Pathway, spans: &Spans, arguments: Vec<String>, text: &dyn Fn(Span) -> String) -> Value {
    let arguments = route.parameters.iter().map(|word| word.name.clone()).zip(arguments).collect();
    let mut drawer = Drawer { text, spans, arguments, diagram: Diagram::default(), tools: Vec::new() };
    drawer.block(&route.body, Vec::new());
    let mut placed = drawer.diagram.placed();
    placed["tools"] = json!(drawer.tools);
    placed
}

fn row(card: usize, row: usize, class: &'static str) -> Ends {
    vec![(End { card, row: Some(row) }, class)]
}

fn outcomes() -> Vec<(String, String)> {
    ["true", "false"].map(|outcome| (outcome.into(), String::new())).into()
}

impl Drawer<'_> {
    /// On one line. A parameter by itself gives way to its argument.
    fn spelled(&self, spot: Spot) -> String {
        let text = (self.text)(self.spans.at(spot));
        self.arguments.get(&*text).unwrap_or(&text).split_whitespace().join(" ")
    }

    fn schema(&self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Field(system, schema) => format!("{}.{}", self.spelled(system.spot), schema.name),
            _ => self.spelled(expr.spot),
        }
    }

    fn count(&self, count: &Count) -> String {
        match count {
            Count::None => "none".into(),
            Count::One => "any".into(),
            Count::First(count) => format!("first {}", self.spelled(count.spot)),
        }
    }

    /// Its id is what a page tells of it in full.
    fn add(
        &mut self,
        from: &Ends,
        class: &'static str,
        title: String,
        note: String,
        rows: Vec<(String, String)>,
    ) -> usize {
        let (place, listed) = (self.diagram.cards.len(), rows.iter().filter(|(_, note)| !note.is_empty()));
        let listed = listed.map(|(label, note)| format!("; {label} {note}")).join("");
        let id = format!("{}. {title}{}{note:.2000}{listed}", place + 1, if note.is_empty() { "" } else { ": " });
        self.diagram.cards.push(Card { id, class, title, note, rows });
        self.diagram.arrows.extend(from.iter().map(|&(from, class)| Arrow { from, to: place.into(), class }));
        place
    }

    fn tool(&mut self, from: &Ends, title: String, code: &Inner, rows: Vec<(String, String)>) -> usize {
        let card = self.add(from, "activity", title, self.spelled(code.spot), rows);
        self.tools.push(card);
        card
    }

    fn block(&mut self, body: &[Inner], from: Ends) -> Ends {
        body.iter().fold(from, |from, inner| self.step(&inner.statement, from))
    }

    fn step(&mut self, statement: &Statement, from: Ends) -> Ends {
        if let Statement::If(condition, yes, no) = statement {
            let card = self.tool(&from, "if".into(), condition, outcomes());
            return [self.block(yes, row(card, 0, "")), self.block(no, row(card, 1, "dashed"))].concat();
        }
        let Some(step) = routing(statement) else { return from };
        let card = match step {
            Routing::Wait { arms, count, timeout } => return self.wait(arms, count.as_ref(), timeout.as_ref(), &from),
            Routing::Group(Group::Sequence, body) => return self.block(body, from),
            Routing::Group(group, branches) => return self.fork(group, branches, &from),
            Routing::While(condition, body) => {
                let card = self.tool(&from, "while".into(), condition, outcomes());
                let ends = self.block(body, row(card, 0, ""));
                if !ends.is_empty() {
                    self.add(&ends, "plain", "repeat".into(), "back to the test".into(), Vec::new());
                }
                return row(card, 1, "dashed");
            }
            Routing::Stop | Routing::Terminate => {
                let (title, note) =
                    if *step == Routing::Stop { ("stop", "this branch") } else { ("terminate", "the instance") };
                self.add(&from, "bad", title.into(), note.into(), Vec::new());
                return Vec::new();
            }
            Routing::Transform(Call { message, value, name }) | Routing::Filter(Call { message, value, name }) => {
                let verb = if let Routing::Filter(_) = step { "filter" } else { "transform" };
                let name = name.iter().map(|name| format!(" as {}", name.name)).join("");
                self.tool(&from, format!("{verb} {}{name}", message.name), value, Vec::new())
            }
            Routing::Exec { command, input } => {
                let input = input.iter().map(|input| format!(" with {}", input.name)).join("");
                self.tool(&from, format!("exec{input}"), command, Vec::new())
            }
            Routing::Propagate { message, to, action, policy } => {
                let action = action.iter().map(|action| format!(" as {}", action.name)).join("");
                let policy = (!policy.is_empty())
                    .then(|| ("on conflict".to_owned(), policy.iter().map(|it| &it.name).join(" ")));
                let (to, note) = (self.schema(to), format!("propagate {}{action}", message.name));
                let listed = to.strip_prefix('[').and_then(|list| list.strip_suffix(']')).into_iter();
                let rows = listed
                    .flat_map(|list| list.split(','))
                    .map(|it| (it.trim().to_owned(), String::new()))
                    .collect_vec();
                let title = if rows.is_empty() { to.clone() } else { "each of".into() };
                self.add(&from, "target", title, note, rows.into_iter().chain(policy).collect())
            }
            _ => return from,
        };
        vec![(card.into(), "")]
    }

    fn wait(&mut self, arms: &[Inner], count: Option<&Count>, timeout: Option<&Timeout>, from: &Ends) -> Ends {
        let arm = |inner: &Inner| {
            let Some(Routing::Arm { from, name, by }) = routing(&inner.statement) else { return None };
            let by = by.iter().map(|by| format!(" by {}", self.spelled(by.spot))).join("");
            Some((self.schema(from), format!("as {}{by}", name.name)))
        };
        let arms = arms.iter().filter_map(arm).collect_vec();
        let time = timeout.map(|it| (it.is_until, self.spelled(it.time.spot)));
        let (title, note, mut rows) = match (&arms[..], &time) {
            ([], Some((is_until, time))) => {
                let title = if *is_until { "wait until" } else { "wait for" };
                return vec![(self.add(from, "plain", title.into(), time.clone(), Vec::new()).into(), "")];
            }
            ([(schema, rest)], _) => (schema.clone(), format!("wait {rest}"), Vec::new()),
            _ => {
                (format!("wait {}", count.map_or("all".into(), |it| self.count(it))), "of these messages".into(), arms)
            }
        };
        let last = rows.len();
        rows.extend(time.map(|(is_until, time)| (if is_until { "timeout until" } else { "timeout" }.into(), time)));
        let card = self.add(from, "source", title, note, rows);
        let late = timeout.map(|timeout| self.block(&timeout.fallback, row(card, last, "dashed")));
        [vec![(card.into(), "")], late.unwrap_or_default()].concat()
    }

    fn fork(&mut self, group: &Group, branches: &[Inner], from: &Ends) -> Ends {
        let (title, note) = match group {
            Group::Choice => ("choice".into(), "the first that passes"),
            Group::AnyOrder => ("any order".into(), "all, one at a time"),
            Group::Partial(Count::None, _) => ("parallel none".into(), "goes on at once"),
            Group::Partial(count, true) => {
                (format!("parallel {} cancel", self.count(count)), "the others are cancelled")
            }
            Group::Partial(count, false) => (format!("parallel {}", self.count(count)), "the others run on"),
            Group::Parallel | Group::Sequence => ("parallel".into(), "all branches"),
        };
        let start = vec![(self.add(from, "plain", title, note.into(), Vec::new()).into(), "")];
        let ends = branches.iter().flat_map(|branch| self.step(&branch.statement, start.clone())).collect_vec();
        if branches.is_empty() || matches!(group, Group::Partial(Count::None, _)) { start } else { ends }
    }
}
