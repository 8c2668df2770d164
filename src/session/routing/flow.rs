//! Makes a dependency's steps of a route's statements, and follows which messages exist at each.

use indexmap::IndexSet;
use itertools::Itertools;

use super::Site;
use super::exchange::{action, expect_fit};
use super::tool::{Messages, Purpose};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::propagate::network::Form;
use crate::propagate::route::{Arm, Aspect, Dependency, Join, Step, Tool};
use crate::session::Session;
use crate::session::compile::{Checked, Errors, Pass};
use crate::spelling::suggestion;
use crate::syntax::route::{self, Call, Count, Group, Routing};
use crate::syntax::tree::{ExprKind, Inner, Statement, Word};
use crate::value::{Name, Type, Value};

/// What holds where a thread has got to.
#[derive(Clone, Default)]
struct Flow {
    messages: Messages,
    /// Whether its instance has a message yet.
    has_begun: bool,
    /// The statement that no thread gets past, if there is one.
    end: Option<Span>,
    /// In a branch that has yet to claim its `choice` or `any order`: whether it has waited.
    unclaimed: Option<bool>,
    in_loop: bool,
}

struct Compiler<'c> {
    session: &'c mut Session,
    site: &'c Site,
    pass: &'c Pass,
    steps: Vec<(Step, Span)>,
    arms: Vec<(Arm, Span)>,
    slots: IndexSet<Name>,
    /// How many messages an instance may wait for, or two if that is more.
    awaited: usize,
}

/// Also gives where each step is written.
pub fn compile(
    session: &mut Session,
    name: Name,
    span: Span,
    body: &[Inner],
    site: &Site,
    pass: &Pass,
) -> Checked<(Dependency, Vec<Span>)> {
    let (steps, arms, slots, awaited) = Default::default();
    let mut compiler = Compiler { session, site, pass, steps, arms, slots, awaited };
    compiler.block(body, &mut Flow::default())?;
    compiler.add(Step::Finish, span);
    let Compiler { steps, arms, slots, awaited, .. } = compiler;
    if arms.is_empty() {
        return Err(unstarted(span));
    }
    let keyed = arms.iter().find(|(arm, _)| arm.by.is_some());
    if let (Some((_, keyed)), Some((_, plain))) = (keyed, arms.iter().find(|(arm, _)| arm.opens && arm.by.is_none())) {
        let error = Diagnostic::new(
            Code::Schema,
            "this wait can never end",
            *keyed,
            "it wants a message with its instance's key",
        );
        return Err(error
            .label(*plain, "but an instance that starts here has none")
            .hint("give this one a `by` too")
            .into());
    }
    let spans = steps.iter().map(|(_, span)| *span).collect();
    let steps = steps.into_iter().map(|(step, span)| (step, session.place(span))).collect();
    let (arms, slots) = (arms.into_iter().map(|(arm, _)| arm).collect(), slots.into_iter().collect());
    Ok((Dependency { name, steps, arms, slots, is_simple: awaited == 1 }, spans))
}

fn unstarted(span: Span) -> Errors {
    let error = Diagnostic::new(Code::Schema, "nothing starts this", span, "no message has been waited for");
    error.hint("begin the route with a wait, such as `wait hr.person as p;`").into()
}

fn never(what: &str, span: Span, why: &str) -> Diagnostic {
    Diagnostic::new(Code::Schema, format!("this can never {what}"), span, why)
}

impl Compiler<'_> {
    fn at(&self, inner: &Inner) -> Span {
        self.site.spans.at(inner.spot)
    }

    /// Gives its place.
    fn add(&mut self, step: Step, span: Span) -> usize {
        self.steps.push((step, span));
        self.steps.len() - 1
    }

    /// Has the step at this place go on at the next one that is added.
    fn lead_here(&mut self, place: usize) {
        let here = self.steps.len();
        if let Step::Wait { next, .. } | Step::Fork { next, .. } | Step::Unless { next, .. } | Step::Jump(next) =
            &mut self.steps[place].0
        {
            *next = here;
        }
    }

    fn claim(&mut self, flow: &mut Flow, span: Span) {
        if flow.unclaimed.take().is_some() {
            self.add(Step::Claim, span);
        }
    }

    fn tool(&mut self, inner: &Inner, purpose: Purpose, messages: &Messages) -> Checked<(Tool, Type)> {
        self.session.tool(inner, purpose, messages, self.site, self.pass)
    }

    fn message(&self, word: &Word, flow: &Flow) -> Checked<(usize, Type)> {
        flow.messages.get(&word.name).cloned().ok_or_else(|| {
            let hint = match suggestion(&word.name, flow.messages.keys().sorted()) {
                _ if self.slots.contains(&word.name) => "every way here has to make it, with one type".into(),
                Some(meant) => meant,
                None => format!("name one with `wait ... as {0}` or `transform ... as {0}` first", word.name),
            };
            let title = format!("there is no message `{}` here", word.name);
            Diagnostic::new(Code::Name, title, self.site.spans.at(word.spot), "it does not exist yet").hint(hint).into()
        })
    }

    fn bind(&mut self, name: &Name, ty: Type, flow: &mut Flow) -> usize {
        let (slot, _) = self.slots.insert_full(name.clone());
        flow.messages.insert(name.clone(), (slot, ty));
        slot
    }

    fn block(&mut self, body: &[Inner], flow: &mut Flow) -> Checked<()> {
        body.iter().try_for_each(|inner| match flow.end {
            Some(end) => Err(never("run", self.at(inner), "no branch gets here")
                .label(end, "none gets past this")
                .hint("remove it, or move it up")
                .into()),
            None => crate::stack::grow(|| self.statement(inner, flow)),
        })
    }

    fn statement(&mut self, inner: &Inner, flow: &mut Flow) -> Checked<()> {
        let span = self.at(inner);
        let routing = match &*inner.statement {
            Statement::Routing(routing) => &**routing,
            Statement::If(condition, yes, no) => return self.either(condition, yes, no, flow, span),
            _ => return Err(Errors::default()),
        };
        let may_precede_claim = match routing {
            Routing::Wait { .. } => flow.unclaimed == Some(false),
            _ => matches!(routing, Routing::Transform(_) | Routing::Filter(_) | Routing::Group(Group::Sequence, _)),
        };
        if !may_precede_claim {
            self.claim(flow, span);
        }
        match routing {
            Routing::Wait { arms, count, timeout } => self.wait(arms, count.as_ref(), timeout.as_ref(), flow, span)?,
            Routing::Transform(Call { message, value, name }) | Routing::Filter(Call { message, value, name }) => {
                let ((from, own), filters) = (self.message(message, flow)?, matches!(routing, Routing::Filter(_)));
                let (tool, made) =
                    self.tool(value, if filters { Purpose::Filter } else { Purpose::Transform }, &flow.messages)?;
                let to = self.bind(&name.as_ref().unwrap_or(message).name, if filters { own } else { made }, flow);
                self.add(
                    if filters { Step::Filter { tool, from, to } } else { Step::Transform { tool, from, to } },
                    span,
                );
            }
            Routing::Propagate { message, to, action: verb, policy } => {
                let (from, ty) = self.message(message, flow)?;
                let action = verb.as_ref().map(|verb| action(verb, &self.site.spans)).transpose()?;
                for to in self.session.endpoints(to, self.site)? {
                    expect_fit(&ty, &to, self.site.spans.at(message.spot))?;
                    let policy = super::setting::policy(policy, &to, self.site)?;
                    self.add(Step::Propagate { from, to, action, policy }, span);
                }
            }
            Routing::Exec { .. } if !flow.has_begun => return Err(unstarted(span)),
            Routing::Exec { command, input } => {
                let input = input.as_ref().map(|input| self.message(input, flow)).transpose()?.map(|(slot, _)| slot);
                let (command, _) = self.tool(command, Purpose::Command, &flow.messages)?;
                let folder = std::path::absolute(self.session.script(span).folder.join(".")).unwrap_or_default();
                self.add(Step::Exec { folder: folder.to_string_lossy().into(), command, input }, span);
            }
            Routing::Group(Group::Sequence, body) => self.block(body, flow)?,
            Routing::Group(group, branches) => self.fork(group, branches, flow, span)?,
            Routing::While(condition, body) => self.repeat(condition, body, flow, span)?,
            Routing::Stop | Routing::Terminate => {
                self.add(if let Routing::Stop = routing { Step::Stop } else { Step::Terminate }, span);
                flow.end = Some(span);
            }
            _ => unreachable!("the grammar puts a step here"),
        }
        Ok(())
    }

    fn wait(
        &mut self,
        written: &[Inner],
        count: Option<&Count>,
        timeout: Option<&route::Timeout>,
        flow: &mut Flow,
        span: Span,
    ) -> Checked<()> {
        let first = self.arms.len();
        written.iter().try_for_each(|arm| self.arm(arm, flow))?;
        let arms = (first..self.arms.len()).collect_vec();
        let count = count.map_or(Ok(arms.len()), |count| self.count(count))?;
        match arms.len() {
            0 if !flow.has_begun => return Err(unstarted(span)),
            most if count > most || most + usize::from(timeout.is_some()) == 0 => {
                return Err(never("finish", span, &format!("it lists {most} messages"))
                    .hint("list more, or wait for fewer")
                    .into());
            }
            _ => self.awaited += count * (1 + usize::from(flow.in_loop)),
        }
        let time = timeout.map(|it| self.session.timeout(&it.time, it.is_until, self.site)).transpose()?;
        let place = self.add(Step::Wait { arms, count: count.max(1), timeout: time, next: 0 }, span);
        (flow.has_begun, flow.unclaimed) = (true, flow.unclaimed.map(|_| true));
        if let Some(fallback @ [_, ..]) = timeout.map(|it| &it.fallback[..]) {
            let mut late = flow.clone();
            self.block(fallback, &mut late)?;
            self.claim(&mut late, span);
            let unclaimed = flow.unclaimed;
            *flow = Flow { unclaimed, ..either_of(vec![flow.clone(), late], span) };
        }
        self.lead_here(place);
        Ok(())
    }

    fn arm(&mut self, inner: &Inner, flow: &mut Flow) -> Checked<()> {
        let Statement::Routing(arm) = &*inner.statement else { return Err(Errors::default()) };
        let Routing::Arm { from, name, by } = &**arm else { unreachable!("the grammar puts an arm here") };
        let Ok([from]) = <[_; 1]>::try_from(self.session.endpoints(from, self.site)?) else {
            let error = Diagnostic::new(Code::Type, "a wait is for one schema", self.at(inner), "this names several");
            return Err(error.hint("write `wait any { a.x as m; b.y as m; }`").into());
        };
        let ty = if let Form::Record(field) = &from.form { field.ty() } else { Type::XML };
        let slot = self.bind(&name.name, ty.clone(), flow);
        let own = Messages::from([(name.name.clone(), (slot, ty))]);
        let by = by.as_ref().map(|by| self.tool(by, Purpose::Key, &own)).transpose()?.map(|(tool, _)| tool);
        self.arms.push((Arm { from, slot, by, opens: !flow.has_begun }, self.at(inner)));
        Ok(())
    }

    fn count(&mut self, count: &Count) -> Checked<usize> {
        match count {
            Count::None => Ok(0),
            Count::One => Ok(1),
            Count::First(count) => self.session.count(count, self.site),
        }
    }

    fn either(&mut self, condition: &Inner, yes: &[Inner], no: &[Inner], flow: &mut Flow, span: Span) -> Checked<()> {
        self.claim(flow, span);
        if let Some(dead) = constant(condition).and_then(|holds| if holds { no.first() } else { yes.first() }) {
            return Err(never("run", self.at(dead), "no branch gets here")
                .label(self.at(condition), "because of this")
                .into());
        }
        let (tool, _) = self.tool(condition, Purpose::Condition, &flow.messages)?;
        let (test, mut other) = (self.add(Step::Unless { tool, next: 0, divides: false }, span), flow.clone());
        self.block(yes, flow)?;
        let jump = self.add(Step::Jump(0), span);
        self.lead_here(test);
        self.block(no, &mut other)?;
        self.lead_here(jump);
        let has = |wanted: fn(&Step) -> bool| self.steps[test..].iter().any(|(step, _)| wanted(step));
        let only_delivers =
            has(|it| matches!(it, Step::Propagate { .. })) && !has(|it| matches!(it, Step::Exec { .. }));
        if let Step::Unless { tool, divides, .. } = &mut self.steps[test].0 {
            *divides = only_delivers && !tool.reads(Aspect::Action) && !tool.reads(Aspect::Before);
        }
        *flow = either_of(vec![flow.clone(), other], span);
        Ok(())
    }

    fn repeat(&mut self, condition: &Inner, body: &[Inner], flow: &mut Flow, span: Span) -> Checked<()> {
        let (tool, _) = self.tool(condition, Purpose::Condition, &flow.messages)?;
        let (test, mut inside) =
            (self.add(Step::Unless { tool, next: 0, divides: false }, span), Flow { in_loop: true, ..flow.clone() });
        self.block(body, &mut inside)?;
        self.add(Step::Jump(test), span);
        self.lead_here(test);
        if let Some((name, (_, ty))) = flow.messages.iter().find(|(name, (_, ty))| {
            inside.messages.get(*name).is_some_and(|(_, new)| ty.widen(new).as_ref() != Some(ty))
        }) {
            let error = Diagnostic::new(
                Code::Type,
                format!("this loop changes the type of `{name}`"),
                span,
                format!("it starts as `{ty}`, and ends as `{}`", inside.messages[name].1),
            );
            return Err(error
                .hint("give it its last type before the loop; `round` keeps a decimal's digits from growing")
                .into());
        }
        let may_leave = |(step, _): &(Step, Span)| {
            matches!(step, Step::Wait { .. } | Step::Stop | Step::Terminate | Step::Filter { .. })
        };
        match constant(condition) {
            Some(false) => return Err(never("run", span, "its condition is false").into()),
            Some(true) if !self.steps[test..].iter().any(may_leave) => {
                return Err(never("finish", span, "nothing in it waits or stops").into());
            }
            Some(true) => flow.end = Some(span),
            None => {}
        }
        flow.has_begun |= inside.has_begun;
        Ok(())
    }

    fn fork(&mut self, group: &Group, branches: &[Inner], flow: &mut Flow, span: Span) -> Checked<()> {
        let join = match group {
            Group::Partial(count, cancels) => Join::First { count: self.count(count)?, cancels: *cancels },
            Group::AnyOrder => Join::AnyOrder,
            Group::Choice => Join::Choice,
            Group::Parallel | Group::Sequence => Join::All,
        };
        let (place, mut starts, mut ends) = (self.add(Step::Finish, span), Vec::<usize>::new(), Vec::new());
        for (branch, previous) in branches.iter().zip([None].into_iter().chain(branches.iter().map(Some))) {
            if let (Join::Choice, Some(previous), Some((Step::Claim, _))) =
                (join, previous, starts.last().map(|start| &self.steps[*start]))
            {
                return Err(never("run", self.at(branch), "no message gets here")
                    .label(self.at(previous), "this branch always wins")
                    .hint("begin that one with a filter or a wait, or put it last")
                    .into());
            }
            let mut own =
                Flow { unclaimed: matches!(join, Join::AnyOrder | Join::Choice).then_some(false), ..flow.clone() };
            starts.push(self.steps.len());
            self.statement(branch, &mut own)?;
            self.claim(&mut own, span);
            self.add(Step::Finish, span);
            ends.push(own);
        }
        let (has_begun, finishing) =
            (ends.iter().any(|end| end.has_begun), ends.iter().filter(|end| end.end.is_none()).count());
        let mut shares = Vec::new();
        match join {
            Join::First { count, .. } if count > finishing => {
                return Err(never("finish", span, &format!("{finishing} of its branches can"))
                    .hint("go on after fewer")
                    .into());
            }
            Join::First { count: 0, .. } => {}
            Join::Choice if !ends.is_empty() => {
                flow.messages = either_of(ends, span).messages;
                shares.extend(flow.messages.values().map(|(slot, _)| *slot));
            }
            _ => {
                let made = ends
                    .into_iter()
                    .filter(|end| end.end.is_none())
                    .flat_map(|end| end.messages)
                    .filter(|(name, _)| !flow.messages.contains_key(name));
                let made = made
                    .into_group_map()
                    .into_iter()
                    .filter_map(|(name, all)| Some((name, all.into_iter().all_equal_value().ok()?)))
                    .collect_vec();
                shares.extend(made.iter().map(|(_, (slot, _))| *slot));
                flow.messages.extend(made);
            }
        }
        flow.has_begun |= has_begun;
        self.steps[place].0 = Step::Fork { branches: starts, join, shares, next: self.steps.len() };
        if super::paths::terminates(&self.steps, &self.arms, place) {
            flow.end = Some(span);
        }
        Ok(())
    }
}

/// What holds after any one of these.
fn either_of(flows: Vec<Flow>, span: Span) -> Flow {
    let (has_begun, ended) = (flows.iter().any(|flow| flow.has_begun), Flow { end: Some(span), ..flows[0].clone() });
    let mut going = flows.into_iter().filter(|flow| flow.end.is_none());
    let mut joined = going.next().unwrap_or(ended);
    for other in going {
        joined.messages.retain(|name, (_, ty)| {
            other.messages.get(name).and_then(|(_, its)| ty.widen(its)).map(|wide| *ty = wide).is_some()
        });
    }
    Flow { has_begun, ..joined }
}

fn constant(condition: &Inner) -> Option<bool> {
    if let ExprKind::Literal(Value::Bool(holds)) = condition.expression().kind { Some(holds) } else { None }
}
