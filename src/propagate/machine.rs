//! Moves an instance on. Its threads take their turns in the order written, each until it waits or needs a value.
//! A thread may compute ahead of its turn, so that many values are asked for at once.

use std::sync::Arc;

use super::error::{Result, invalid};
use super::hub::Millis;
use super::instance::{Branch, Instance, State, Thread};
use super::message::{Action, Change, Message};
use super::network::Endpoint;
use super::route::{Aspect, Dependency, Join, Step, Timeout, Tool};
use super::tool::Call;
use super::turn::fault;
use crate::value::Value;

/// How often a thread may go round its loops without waiting.
const MAX_ROUNDS: u32 = 1000;
/// How many messages the transforms of an instance may make between two waits.
const MAX_MADE: usize = 1_000_000;

enum Outcome {
    Paused,
    Finished,
    Stopped,
    /// It goes on once for each of these, in its `slot`.
    Split(usize, Vec<Message>),
    /// It takes its step again twice, with the updates of this root as deletes and then as inserts.
    Halved(i64),
}

/// What an instance has done that others will see.
#[derive(Default)]
pub struct Effects {
    /// Each message with the place of the step that propagates it.
    pub outputs: Vec<(usize, Message)>,
    /// The number of each program to run, its command and its input.
    pub tasks: Vec<(u32, Vec<String>, Option<Message>)>,
    /// The numbers of the messages that it has taken from those that came early.
    pub taken: Vec<i64>,
    made: usize,
}

/// The questions of all instances of a dependency that run together, and the answers so far.
#[derive(Default)]
pub struct Questions {
    /// Each with the place of its step. Its answer comes after those that are there.
    pub open: Vec<(usize, Call)>,
    pub answers: Vec<Result<Value>>,
}

/// Finds the oldest message that came early for an arm and a key, apart from those taken. Gives it after its number.
pub type Early<'a> = &'a dyn Fn(usize, &str, &[i64]) -> Result<Option<(i64, Message)>>;

pub struct Machine<'a> {
    pub dependency: &'a Dependency,
    pub questions: &'a mut Questions,
    pub effects: &'a mut Effects,
    pub early: Early<'a>,
    pub now: Millis,
}

/// One pass over an instance's threads.
struct Pass<'m, 'a> {
    machine: &'m mut Machine<'a>,
    instance: &'m mut Instance,
    /// Whether all threads so far are done, or wait for something outside.
    has_turn: bool,
    is_terminated: bool,
    detached: Vec<Thread>,
    /// The root of an update that has moved its row between the branches of the `choice` at hand.
    moved: Option<i64>,
}

/// A branch's place in its fork.
struct Seat<'h> {
    branch: usize,
    holder: &'h mut Option<usize>,
    is_in_choice: bool,
}

impl Machine<'_> {
    /// Takes an instance as far as it can go. Says whether it needs answers to go further.
    pub fn advance(&mut self, instance: &mut Instance) -> Result<bool> {
        let mut threads = std::mem::take(&mut instance.threads);
        let mut pass =
            Pass { machine: self, instance, has_turn: true, is_terminated: false, detached: Vec::new(), moved: None };
        pass.run(&mut threads, &mut Seat { branch: 0, holder: &mut None, is_in_choice: false })?;
        threads.append(&mut pass.detached);
        let (is_terminated, is_asking) = (pass.is_terminated, !pass.has_turn);
        instance.threads = if is_terminated { Vec::new() } else { threads };
        instance.tidy();
        Ok(is_asking && !is_terminated)
    }
}

impl Pass<'_, '_> {
    /// Runs the threads of one branch. Gives the messages of the first that comes to its end.
    fn run(&mut self, threads: &mut Vec<Thread>, seat: &mut Seat) -> Result<Option<Vec<Option<Message>>>> {
        let (mut left, mut result) = (std::mem::take(threads), None);
        left.reverse();
        while !self.is_terminated
            && self.moved.is_none()
            && let Some(mut thread) = left.pop()
        {
            let outcome = self.thread(&mut thread, seat).map_err(|error| match error {
                // A branch's error has its place already.
                _ if matches!(thread.state, State::Forked { .. }) => error,
                _ => error.within(&self.machine.dependency.steps[thread.step].1),
            })?;
            match outcome {
                Outcome::Paused => threads.push(thread),
                Outcome::Finished => drop(result.get_or_insert(thread.slots)),
                Outcome::Stopped => {}
                Outcome::Split(slot, messages) => left.extend(messages.into_iter().rev().map(|message| {
                    let mut copy = thread.clone();
                    copy.slots[slot] = Some(message);
                    copy
                })),
                Outcome::Halved(root) => {
                    self.instance.placed.get_or_insert_default();
                    left.extend([Action::Insert, Action::Delete].map(|action| thread.half(root, action)))
                }
            }
        }
        threads.extend(left.into_iter().rev());
        Ok(result)
    }

    /// The tool's value, and its value for `before` if that is wanted. Gives nothing until they are there.
    fn ask(&mut self, thread: &mut Thread, tool: &Tool, of_before: bool) -> Result<Option<(Value, Option<Value>)>> {
        let Questions { open, answers } = &mut *self.machine.questions;
        let State::Asking(first) = thread.state else {
            (thread.state, self.has_turn) = (State::Asking(answers.len() + open.len()), false);
            open.extend(
                [false, true][..1 + usize::from(of_before)]
                    .iter()
                    .map(|before| (thread.step, tool.call(&thread.slots, *before))),
            );
            return Ok(None);
        };
        let own = answers.get_mut(first..=first + usize::from(of_before));
        // Ahead of its turn, a failure does not count yet: the thread may be cancelled first.
        let Some(own) = own.filter(|own| self.has_turn || own.iter().all(Result::is_ok)) else {
            self.has_turn = false;
            return Ok(None);
        };
        thread.state = State::Ready;
        let mut values = own.iter_mut().map(|answer| std::mem::replace(answer, Ok(Value::Null)));
        Ok(Some((values.next().expect("it asked")?, if_sound(values.next())?)))
    }

    fn thread(&mut self, thread: &mut Thread, seat: &mut Seat) -> Result<Outcome> {
        let dependency = self.machine.dependency;
        loop {
            let (step, mut next) = (&dependency.steps[thread.step].0, thread.step + 1);
            if !self.has_turn && !step.is_private() {
                return Ok(Outcome::Paused);
            }
            match step {
                Step::Transform { tool, from, to } | Step::Filter { tool, from, to } => {
                    let Some(mut message) = thread.slots[*from].clone() else { return Ok(Outcome::Stopped) };
                    let Some((value, earlier)) = self.ask(thread, tool, message.change.before.is_some())? else {
                        return Ok(Outcome::Paused);
                    };
                    if let Step::Filter { .. } = step {
                        // One that asks what has happened to a row picks changes, and not rows.
                        let picks_changes =
                            tool.reads(Aspect::Before) || tool.reads(Aspect::Action) && earlier.is_none();
                        let passes = is_true(&value);
                        let passed = if picks_changes { Some(passes) } else { earlier.as_ref().map(is_true) };
                        let passed = message.change.filtered(passes, passed).filter(|_| passes || !picks_changes);
                        let Some(change) = passed else { return Ok(Outcome::Stopped) };
                        let moves =
                            change.action != message.change.action && seat.holder.is_none() && seat.is_in_choice;
                        if moves && !self.has_turn {
                            return Ok(Outcome::Paused);
                        } else if moves && earlier.is_some() {
                            self.moved = Some(message.root);
                            return Ok(Outcome::Paused);
                        }
                        thread.slots[*to] = Some(Message { change, ..message });
                        // The row may have been in this branch, which gets the delete, but it belongs in a later one.
                        if moves {
                            self.detached.push(Thread { step: next, ..thread.clone() });
                            self.has_turn = false;
                            return Ok(Outcome::Stopped);
                        }
                    } else {
                        tool.reads
                            .iter()
                            .filter_map(|(slot, _)| thread.slots[*slot].as_ref())
                            .for_each(|other| message.mix(other));
                        let changes = message.change.transformed(bodies(value), earlier.map(bodies));
                        self.machine.effects.made += changes.len();
                        if self.machine.effects.made > MAX_MADE {
                            invalid!("one message may make {MAX_MADE} others, and this one makes more");
                        }
                        match <[Change; 1]>::try_from(changes) {
                            Ok([only]) => thread.slots[*to] = Some(Message { change: Arc::new(only), ..message }),
                            Err(changes) => {
                                thread.step = next;
                                return Ok(Outcome::Split(
                                    *to,
                                    changes.into_iter().map(|it| message.with(Arc::new(it))).collect(),
                                ));
                            }
                        }
                    }
                }
                Step::Propagate { from, to, .. } => {
                    let Some(message) = &thread.slots[*from] else { return Ok(Outcome::Stopped) };
                    let Change { action, body, before, is_partial } = &*message.change;
                    let fit = |body| {
                        to.fit_given(body)
                            .map_err(|error| error.within(format_args!("this does not fit `{}`", to.name)))
                    };
                    let change = if before.iter().chain([body]).all(|body| to.is_fitted(body)) {
                        message.change.clone()
                    } else {
                        let (body, before) = (fit(body)?, if_sound(before.as_ref().map(fit))?);
                        let body = to.with_vanished(body, before.as_ref());
                        Arc::new(Change { action: *action, body, before, is_partial: *is_partial })
                    };
                    if self.goes_out(thread, message.root, &change, to) {
                        self.machine.effects.outputs.push((thread.step, message.with(change)));
                    }
                }
                Step::Unless { tool, next: otherwise, divides } => {
                    let mut read = tool.reads.iter().filter_map(|(slot, _)| thread.slots[*slot].as_ref());
                    let update = read.find(|it| *divides && it.change.before.is_some()).map(|it| it.root);
                    let Some((value, earlier)) = self.ask(thread, tool, update.is_some())? else {
                        return Ok(Outcome::Paused);
                    };
                    if let Some(root) = update.filter(|_| earlier.is_some_and(|it| is_true(&it) != is_true(&value))) {
                        return Ok(Outcome::Halved(root));
                    }
                    next = if is_true(&value) { next } else { *otherwise };
                }
                // The insert goes round the loop, and ends the instance, for both halves.
                Step::Jump(place) if thread.undoes.is_some_and(|(halved, _)| *place <= halved) => {
                    return Ok(Outcome::Stopped);
                }
                Step::Terminate if thread.undoes.is_some() => return Ok(Outcome::Stopped),
                Step::Jump(place) => {
                    (thread.rounds, next) = (thread.rounds + u32::from(*place <= thread.step), *place);
                    if thread.rounds > MAX_ROUNDS {
                        invalid!("a loop may go round {MAX_ROUNDS} times without waiting; does this one ever end?");
                    }
                }
                Step::Exec { folder, command, input } => {
                    if !matches!(thread.state, State::Executing(_))
                        && let Some((Value::Tuple(parts), _)) = self.ask(thread, command, false)?
                    {
                        let input = input.and_then(|slot| thread.slots[slot].clone());
                        let parts = parts.iter().map(|part| (*part != Value::Null).then(|| part.plain()));
                        let Some(parts) = [Some(folder.clone())].into_iter().chain(parts).collect() else {
                            invalid!("an argument of the program is null");
                        };
                        self.instance.tasks += 1;
                        self.machine.effects.tasks.push((self.instance.tasks, parts, input));
                        thread.state = State::Executing(self.instance.tasks);
                    }
                    return Ok(Outcome::Paused);
                }
                Step::Wait { arms, count, timeout, next: after } => match self.wait(thread, arms, *count, *timeout)? {
                    Some(is_met) => next = if is_met { *after } else { next },
                    None => return Ok(Outcome::Paused),
                },
                Step::Fork { branches, join, shares, next: after } => {
                    match self.fork(thread, branches, *join, shares)? {
                        Outcome::Finished => next = *after,
                        other => return Ok(other),
                    }
                }
                Step::Claim if *seat.holder.get_or_insert(seat.branch) != seat.branch => return Ok(Outcome::Paused),
                Step::Claim => {}
                Step::Finish => return Ok(Outcome::Finished),
                Step::Stop => return Ok(Outcome::Stopped),
                Step::Terminate => {
                    self.is_terminated = true;
                    return Ok(Outcome::Stopped);
                }
            }
            (thread.step, thread.state) = (next, State::Ready);
        }
    }

    /// The delete that an update was halved into does nothing but delete. If it has had to wait, it spares the rows that the
    /// insert has made in the meantime.
    fn goes_out(&mut self, thread: &Thread, root: i64, change: &Change, to: &Endpoint) -> bool {
        let Some(placed) = &mut self.instance.placed else { return true };
        let (row, is_delete) =
            (to.key_of(&change.body).map(|key| format!("{} {key}", to.name)), change.action == Action::Delete);
        let Some((_, halved)) = thread.undoes else {
            placed.extend(row.filter(|_| !is_delete).map(|row| (root, row)));
            return true;
        };
        is_delete && !placed.iter().any(|(root, own)| *root >= halved && Some(own) == row.as_ref())
    }

    /// Whether its messages have come, or else its time is up. Until one of those it gives nothing.
    fn wait(
        &mut self,
        thread: &mut Thread,
        arms: &[usize],
        count: usize,
        timeout: Option<Timeout>,
    ) -> Result<Option<bool>> {
        let (all, now) = (&self.machine.dependency.arms, self.machine.now);
        if let State::Ready = thread.state {
            arms.iter().for_each(|arm| thread.slots[all[*arm].slot] = None);
            let deadline = timeout.map(|timeout| match timeout {
                Timeout::After(time) => now.saturating_add(time),
                Timeout::At(time) => time,
            });
            thread.state = State::Waiting { taken: Vec::new(), deadline };
        }
        let State::Waiting { taken, deadline } = &mut thread.state else {
            unreachable!("it has just been made to wait")
        };
        for &arm in arms.iter().filter(|arm| !all[**arm].opens) {
            let key = if all[arm].by.is_some() { &*self.instance.key } else { "" };
            if taken.len() < count
                && !taken.contains(&arm)
                && let Some((number, message)) = (self.machine.early)(arm, key, &self.machine.effects.taken)?
            {
                taken.push(arm);
                thread.slots[all[arm].slot] = Some(message);
                self.machine.effects.taken.push(number);
                self.instance.note_cause(number);
            }
        }
        // A new instance gets its first message before any time is up.
        let is_late = deadline.is_some_and(|deadline| deadline <= now) && !self.instance.causes.is_empty();
        thread.rounds = if is_late && taken.is_empty() { thread.rounds } else { 0 };
        Ok((taken.len() >= count).then_some(true).or(is_late.then_some(false)))
    }

    /// It has finished when the thread may go on.
    fn fork(&mut self, thread: &mut Thread, starts: &[usize], join: Join, shares: &[usize]) -> Result<Outcome> {
        if let State::Ready = thread.state {
            shares.iter().filter(|_| join != Join::Choice).for_each(|slot| thread.slots[*slot] = None);
            let branch =
                |step: &usize| Branch { threads: vec![Thread { step: *step, ..thread.clone() }], result: None };
            thread.state = State::Forked { branches: starts.iter().map(branch).collect(), holder: None };
        }
        let State::Forked { branches, holder } = &mut thread.state else { unreachable!("it has just forked") };
        let finished =
            |branches: &[Branch]| branches.iter().filter(|it| it.threads.is_empty() && it.result.is_some()).count();
        let steps = &self.machine.dependency.steps;
        let is_prompt = |start: &usize| {
            matches!(steps[*start..].iter().find(|(step, _)| !step.is_private()), Some((Step::Claim, _)))
        };
        let mut place = 0;
        while let Some(branch) = branches.get_mut(place).filter(|_| !self.is_terminated) {
            let result =
                self.run(&mut branch.threads, &mut Seat { branch: place, holder, is_in_choice: join == Join::Choice })?;
            if let Some(root) = self.moved.take() {
                // Branches that have waited keep what they have taken.
                if starts.iter().all(is_prompt) {
                    thread.state = State::Ready;
                }
                return Ok(Outcome::Halved(root));
            }
            branch.result = branch.result.take().or(result);
            let (holds, is_over) = (*holder == Some(place), branch.threads.is_empty());
            place += 1;
            match join {
                Join::Choice if holds => {
                    branches.iter_mut().zip(1..).filter(|(_, own)| *own != place).for_each(|(it, _)| it.threads.clear())
                }
                Join::AnyOrder if holds && is_over => (*holder, place) = (None, 0),
                Join::First { count, cancels: true } if finished(branches) >= count => {
                    branches.iter_mut().for_each(|it| it.threads.clear())
                }
                _ => {}
            }
        }
        let are_over = branches.iter().all(|branch| branch.threads.is_empty());
        match join {
            _ if self.is_terminated => return Ok(Outcome::Stopped),
            Join::First { count, .. } if finished(branches) >= count && (self.has_turn || are_over) => {
                branches.iter_mut().for_each(|branch| self.detached.append(&mut branch.threads))
            }
            Join::First { .. } if are_over => return Ok(Outcome::Stopped),
            _ if !are_over => return Ok(Outcome::Paused),
            _ => {}
        }
        let results = || branches.iter().filter_map(|branch| branch.result.as_ref());
        for &slot in shares {
            let made = results().find_map(|slots| slots[slot].clone());
            thread.slots[slot] = if join == Join::Choice { made.or(thread.slots[slot].take()) } else { made };
        }
        Ok(Outcome::Finished)
    }
}

/// A `before` that fails counts as unknown. Otherwise no update could ever mend a bad row.
fn if_sound(before: Option<Result<Value>>) -> Result<Option<Value>> {
    Ok(before.map(fault).transpose()?.and_then(std::result::Result::ok))
}

pub fn is_true(value: &Value) -> bool {
    *value == Value::Bool(true) || matches!(value, Value::Text(_)) && is_something(value)
}

/// A stylesheet that makes nothing may still give a declaration, and the white space that its built-in rules pass on.
fn is_something(body: &Value) -> bool {
    let Value::Text(text) = body else { return *body != Value::Null };
    !text
        .strip_prefix("<?xml ")
        .and_then(|rest| rest.split_once("?>"))
        .map_or(&**text, |(_, rest)| rest)
        .trim()
        .is_empty()
}

/// The bodies that a transform's value stands for.
fn bodies(value: Value) -> Vec<Value> {
    match value {
        Value::Bag(bodies) => bodies.into_iter().filter(is_something).collect(),
        body => Some(body).into_iter().filter(is_something).collect(),
    }
}
