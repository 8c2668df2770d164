//! One transaction: takes messages in, and runs each dependency over all of its own at once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::deliver::Made;
use super::error::{Error, Result, invalid};
use super::hub::{Millis, Reply, Request, Tally};
use super::instance::Instance;
use super::intake::{Incoming, Lines};
use super::live::Pending;
use super::machine::{Effects, Machine, Questions};
use super::message::{Message, Trail};
use super::network::{Endpoint, Network};
use super::parking::Event;
use super::record::canonical;
use super::route::Dependency;
use super::store::{Appender, Cell, Counters, Ids, Store};
use super::tool::Functions;
use super::trial::Computed;
use crate::value::{Name, Value};

pub struct Turn<'a> {
    pub store: &'a Store,
    ids: &'a mut Ids,
    pub network: &'a Network,
    pub functions: &'a mut dyn Functions,
    pub version: i64,
    pub now: Millis,
    /// The systems that it has touched: as they were, and as they are.
    systems: foldhash::HashMap<Name, [Counters; 2]>,
    /// For some lanes, whether anything is parked in them.
    pub lanes: foldhash::HashMap<Name, bool>,
    /// How often each tool, by its address, has run out of time.
    pub overruns: foldhash::HashMap<usize, usize>,
    /// What instances have made and is yet to be delivered.
    pub made: Vec<Made<'a>>,
    pub queued: Appender<12>,
    pub live: Pending,
    pub tally: Tally,
}

/// The arms that a message fits, each with its key, or else why it has none.
pub type Fitted = Result<Vec<(usize, String)>>;

/// A message in the log.
#[derive(Clone)]
pub struct Arrival {
    pub number: i64,
    pub from: Arc<Endpoint>,
    pub message: Message,
    pub cause: Option<i64>,
    /// The id under which it was parked, if it is being replayed.
    pub parked: Option<i64>,
}

/// What logs the messages of one system.
pub struct Scribe {
    pub rows: Appender<13>,
    /// The last number that has been given out.
    latest: i64,
    counters: Counters,
    /// The trail of a change that starts there.
    own: Arc<Trail>,
}

/// An instance, and what moves it on.
pub struct Job<'j> {
    pub event: Event,
    pub arrival: Option<&'j Arrival>,
    /// The arms that the message fits, each with its key. It is yet to be offered while there are any.
    pub arms: Vec<(usize, String)>,
    /// Its row, if it has been waiting.
    pub id: Option<i64>,
    pub instance: Instance,
    pub effects: Effects,
    pub failure: Option<Error>,
}

impl<'j> Job<'j> {
    pub fn new(event: Event, id: Option<i64>, instance: Instance) -> Self {
        Self { event, arrival: None, arms: Vec::new(), id, instance, effects: Effects::default(), failure: None }
    }
}

/// Tells a fault of one message, which is given, from one that ends the transaction.
pub fn fault<T>(outcome: Result<T>) -> Result<std::result::Result<T, String>> {
    match outcome {
        Err(Error::Invalid(reason)) => Ok(Err(reason)),
        other => other.map(Ok),
    }
}

/// The same, where a message may be deferred too.
fn setback<T>(outcome: Result<T>) -> Result<Result<T>> {
    if let Err(Error::Invalid(_) | Error::Deferred(_)) = outcome { Ok(outcome) } else { outcome.map(Ok) }
}

impl<'a> Turn<'a> {
    pub fn new(
        store: &'a Store,
        ids: &'a mut Ids,
        network: &'a Network,
        functions: &'a mut dyn Functions,
        version: i64,
        now: Millis,
    ) -> Self {
        let (systems, lanes, overruns, made, live, tally) = Default::default();
        let queued = Appender::new("queue");
        Self { store, ids, network, functions, version, now, systems, lanes, overruns, made, queued, live, tally }
    }

    pub fn counters(&mut self, system: &str) -> Result<&mut Counters> {
        if !self.systems.contains_key(system) {
            let Some(counters) = self.store.counters(system)? else { invalid!("there is no system `{system}`") };
            self.systems.insert(system.into(), [counters; 2]);
        }
        Ok(&mut self.systems.get_mut(system).expect("it was just read")[1])
    }

    pub fn finish(mut self) -> Result<Tally> {
        self.publish()?;
        self.queued.flush(self.store)?;
        self.mark_ends()?;
        for (name, [old, new]) in
            self.systems.into_iter().filter(|(_, [old, new])| (old.sent, old.acked) != (new.sent, new.acked))
        {
            self.store.execute("update systems set sent = ?, acked = ? where id = ?", [new.sent, new.acked, new.id])?;
            self.tally.delivered.extend((new.sent > old.sent).then_some((name, new.sent - old.sent)));
        }
        Ok(self.tally)
    }

    pub fn serve(&mut self, requests: &[Request]) -> Result<Vec<Result<Reply>>> {
        let (mut replies, mut arrivals) = (Vec::new(), Vec::new());
        for request in requests {
            let reply = match request {
                Request::Send(messages) => self.accept(messages, &mut arrivals),
                Request::Lines(lines) => self.accept_lines(lines, &mut arrivals),
                Request::Ack { system, seq } => self.acknowledge(system, *seq).map(|()| Reply::default()),
                Request::Done(task, failure) => self.task_done(task, failure.as_deref()).map(|()| Reply::default()),
                Request::Report(report) => self.take_report(report, &mut arrivals),
            };
            replies.push(fault(reply)?.map_err(Error::Invalid));
        }
        self.route(&arrivals)?;
        self.publish().map(|()| replies)
    }

    /// Takes messages through their dependencies and into the queues.
    pub fn route(&mut self, arrivals: &[Arrival]) -> Result<()> {
        self.note_arrivals(arrivals)?;
        let (network, mut readers) = (self.network, BTreeMap::<usize, Vec<_>>::new());
        for run in arrivals.chunk_by(|a, b| Arc::ptr_eq(&a.from, &b.from)) {
            network
                .readers
                .get(&run[0].from.name)
                .into_iter()
                .flatten()
                .for_each(|place| readers.entry(*place).or_default().extend(run));
        }
        readers.into_iter().try_for_each(|(place, arrivals)| self.run(&network.dependencies[place], &arrivals))?;
        self.deliver(arrivals)?;
        self.keep_rows()
    }

    pub fn acknowledge(&mut self, system: &str, seq: i64) -> Result<()> {
        let counters = self.counters(system)?;
        if !(0..=counters.sent).contains(&seq) {
            invalid!("`{system}` has been sent no message {seq}; its last is {}", counters.sent);
        }
        counters.acked = counters.acked.max(seq);
        Ok(())
    }

    /// Each piece is routed before the next is read.
    fn accept_lines(&mut self, lines: &Lines, arrivals: &mut Vec<Arrival>) -> Result<Reply> {
        Incoming::check_cause(&lines.system, lines.cause, self.counters(&lines.system)?.sent)?;
        let mut accepted = 0;
        for piece in lines.pieces(self.network) {
            accepted += self.accept(&piece?, arrivals)?.accepted;
            self.route(&std::mem::take(arrivals))?;
        }
        Ok(Reply { accepted, repeated: lines.count - accepted })
    }

    /// Logs the messages that are new.
    pub fn accept(&mut self, messages: &[Incoming], arrivals: &mut Vec<Arrival>) -> Result<Reply> {
        let Some(system) = messages.first().map(|first| &first.from.system) else { return Ok(Reply::default()) };
        let (counters, own) =
            (*self.counters(system)?, Arc::new(Trail { passed: vec![system.to_string()], barred: Vec::new() }));
        Incoming::check_cause(system, messages.iter().filter_map(Incoming::placed_cause).max(), counters.sent)?;
        let mut scribe = Scribe { rows: Appender::new("log"), latest: self.store.latest_number()?, counters, own };
        let (mut ids, mut repeated) = (foldhash::HashSet::default(), 0);
        for message in messages {
            match (&message.id, &message.event) {
                (Some(id), _) if !ids.insert(id) || self.ids.has(self.store, counters.id, id)? => repeated += 1,
                (_, Some(event)) => self.take_event(message, event, &mut scribe, arrivals)?,
                (_, None) => self.log(message, &mut scribe, arrivals)?,
            }
        }
        scribe.rows.flush(self.store)?;
        Ok(Reply { accepted: messages.len() - repeated, repeated })
    }

    pub fn log(&mut self, message: &Incoming, scribe: &mut Scribe, arrivals: &mut Vec<Arrival>) -> Result<()> {
        let (Incoming { id, from, change, cause, texts: (body, before), .. }, system) = (message, scribe.counters);
        let (trail, root) = cause.map(|seq| self.trail_of(&from.system, system.place(seq))).transpose()?.unzip();
        let (stored, root) = (trail.as_ref().map(serde_json::to_string).transpose()?, root.flatten());
        scribe.latest += 1;
        let (number, trail) = (scribe.latest, trail.map_or_else(|| scribe.own.clone(), Arc::new));
        let row = [
            number.into(),
            system.id.into(),
            Cell::Text(id.as_deref()),
            (&*from.schema).into(),
            change.action.name().into(),
            body.as_str().into(),
            Cell::Text(before.as_deref()),
            i64::from(change.is_partial).into(),
            Cell::Int(*cause),
            Cell::Text(stored.as_deref()),
            Cell::Int(root),
            self.now.into(),
            Cell::Int(None),
        ];
        scribe.rows.add(self.store, row)?;
        id.iter().for_each(|id| self.ids.add(system.id, id, number));
        let message = Message { change: change.clone(), tag: from.schema.clone(), trail, root: root.unwrap_or(number) };
        arrivals.push(Arrival { number, from: from.clone(), message, cause: *cause, parked: None });
        Ok(())
    }

    /// The trail and the root of a change that applies the message at this place in the queue.
    fn trail_of(&self, system: &str, place: i64) -> Result<(Trail, Option<i64>)> {
        let (passed, root): (Option<String>, _) =
            self.store.one("select passed, root from queue where id = ?", [place])?.unzip();
        let passed: Vec<String> = passed.map_or(Ok(Vec::new()), |passed| serde_json::from_str(&passed))?;
        let passed = passed.into_iter().chain([system.to_owned()]).unique().collect_vec();
        Ok((Trail { barred: passed.clone(), passed }, root))
    }

    /// Runs a dependency over messages as if one after another. Those that cannot meet in an instance go together.
    pub fn run(&mut self, dependency: &'a Dependency, arrivals: &[&Arrival]) -> Result<()> {
        self.lend_rows()?;
        if self.forward(dependency, arrivals)? {
            return Ok(());
        }
        let (mut waves, mut latest) = (Vec::<Vec<_>>::new(), HashMap::new());
        let arrivals = &self.defer_behind(&dependency.name, arrivals)?;
        let are_all_keyed = dependency.arms.iter().all(|arm| arm.by.is_some());
        for (arrival, arms) in arrivals.iter().zip(self.correlate(dependency, arrivals)?) {
            let mut wave = if dependency.is_simple { 0 } else { waves.len() };
            if !dependency.is_simple && are_all_keyed {
                let keys = arms
                    .iter()
                    .flatten()
                    .map(|(_, key)| key.clone())
                    .chain(arrival.keys().into_iter().flatten())
                    .collect_vec();
                wave = keys.iter().filter_map(|key| latest.get(key)).max().map_or(0, |wave| wave + 1);
                latest.extend(keys.into_iter().map(|key| (key, wave)));
            }
            waves.resize_with(waves.len().max(wave + 1), Vec::new);
            waves[wave].push((*arrival, arms));
        }
        for wave in waves {
            let mut jobs = Vec::with_capacity(wave.len());
            for (arrival, arms) in wave {
                jobs.extend(self.job_for(dependency, arrival, arms)?);
            }
            self.drive(dependency, jobs)?;
        }
        Ok(())
    }

    /// Passes the messages on without instances, if nothing can fail or hold them up. Says whether it has.
    fn forward(&mut self, dependency: &'a Dependency, arrivals: &[&Arrival]) -> Result<bool> {
        let Some(steps) = dependency.forwards() else { return Ok(false) };
        let fits = |Arrival { message: Message { change, .. }, parked, .. }: &Arrival| {
            parked.is_none()
                && change.before.iter().chain([&change.body]).all(|body| steps.iter().all(|(_, to)| to.is_fitted(body)))
        };
        if self.has_parked(&dependency.name)? || !arrivals.iter().copied().all(fits) {
            return Ok(false);
        }
        self.made.extend(arrivals.iter().map(|Arrival { number, message, .. }| {
            let outputs = steps.iter().map(|(step, _)| (*step, message.clone())).collect();
            Made { order: *number, dependency, causes: vec![*number], outputs }
        }));
        Ok(true)
    }

    fn correlate(&mut self, dependency: &Dependency, arrivals: &[&Arrival]) -> Result<Vec<Fitted>> {
        let mut all = vec![Ok(Vec::new()); arrivals.len()];
        for (place, arm) in dependency.arms.iter().enumerate() {
            let own = arrivals.iter().positions(|arrival| arrival.from.name == arm.from.name).collect_vec();
            let Some(tool) = arm.by.as_ref().filter(|_| !own.is_empty()) else {
                own.iter().for_each(|index| all[*index].iter_mut().for_each(|arms| arms.push((place, String::new()))));
                continue;
            };
            let calls = own
                .iter()
                .map(|index| tool.call(&vec![Some(arrivals[*index].message.clone()); arm.slot + 1], false))
                .collect_vec();
            for (index, key) in own.iter().zip(self.evaluate(tool, &calls.iter().collect_vec())) {
                match (setback(key.and_then(|key| spelled(&key)))?, &mut all[*index]) {
                    (Ok(key), Ok(arms)) => arms.push((place, key)),
                    (Err(reason), arms) => *arms = Err(reason),
                    _ => {}
                }
            }
        }
        Ok(all)
    }

    /// Takes the instances as far as they go, and keeps what each has done unless it fails.
    pub fn drive(&mut self, dependency: &'a Dependency, mut jobs: Vec<Job>) -> Result<()> {
        let (mut questions, mut active) =
            (Questions::default(), jobs.iter_mut().filter(|job| job.failure.is_none()).collect_vec());
        while !active.is_empty() {
            let (early, mut asking) = (
                |arm, key: &str, taken: &[i64]| self.early(dependency, arm, key, taken),
                Vec::with_capacity(active.len()),
            );
            for job in active {
                let mut machine = Machine {
                    dependency,
                    questions: &mut questions,
                    effects: &mut job.effects,
                    early: &early,
                    now: self.now,
                };
                let mut asks = machine.advance(&mut job.instance);
                if let (Ok(false), Some(arrival), false) = (&asks, job.arrival, job.arms.is_empty()) {
                    if !job.instance.offer(dependency, arrival.number, &arrival.message, &std::mem::take(&mut job.arms))
                    {
                        job.instance.threads.clear();
                    }
                    asks = machine.advance(&mut job.instance);
                }
                match setback(asks)? {
                    Ok(asks) => asking.extend(asks.then_some(job)),
                    Err(reason) => job.failure = Some(reason),
                }
            }
            active = asking;
            let (open, first) = (std::mem::take(&mut questions.open), questions.answers.len());
            questions.answers.resize(first + open.len(), Ok(Value::Null));
            for (step, places) in (0..open.len()).into_group_map_by(|place| open[*place].0).into_iter().sorted() {
                let tool = dependency.steps[step].0.tool().expect("only such a step asks");
                let answers = self.evaluate(tool, &places.iter().map(|place| &open[*place].1).collect_vec());
                if self.network.is_tried {
                    let own = places.iter().zip(&answers).filter(|(place, _)| !open[**place].1.is_before);
                    self.tally.computed.extend(own.map(|(_, answer)| Computed::new(dependency, step, answer)));
                }
                places.into_iter().zip(answers).for_each(|(place, answer)| questions.answers[first + place] = answer);
            }
        }
        jobs.into_iter().try_for_each(|job| self.conclude(dependency, job))
    }
}

impl Arrival {
    /// The key of its row, and its key before if that is another.
    pub fn keys(&self) -> [Option<String>; 2] {
        let change = &self.message.change;
        let moved = change.before.as_ref().filter(|before| !self.from.same_key(before, &change.body));
        [self.from.key_of(&change.body), moved.and_then(|before| self.from.key_of(before))]
    }
}

/// A key as text, so that the number in a record meets the same one in XML. It is never empty.
fn spelled(key: &Value) -> Result<String> {
    Ok(match canonical(key) {
        Value::Null => invalid!("its key for `by` is null"),
        Value::Text(text) if text.is_empty() => invalid!("its key for `by` is empty"),
        Value::Tuple(parts) => serde_json::to_string(&parts.iter().map(Value::plain).collect_vec())?,
        single => single.plain(),
    })
}
