//! The instances that wait in the store, and the messages that came before they were waited for.

use std::sync::Arc;

use itertools::Itertools;

use super::deliver::Made;
use super::error::{Error, Result};
use super::hub::Millis;
use super::instance::Instance;
use super::message::{Action, Change, Message, Trail};
use super::parking::Event;
use super::route::Dependency;
use super::turn::{Arrival, Fitted, Job, Turn};

/// So many timers fire in one transaction, lest a crowd of them hold up new messages.
const MOST_TIMERS: i64 = 1000;

impl<'a> Turn<'a> {
    /// A logged message, as its schema has it now.
    pub fn arrival(&self, number: i64) -> Result<Arrival> {
        let logged = self.store.logged(number)?.ok_or_else(|| Error::invalid("the message is no longer kept"))?;
        let (is_partial, trail, root): (bool, Option<String>, Option<i64>) =
            self.store.one("select is_partial, trail, root from log where number = ?", [number])?.unwrap_or_default();
        let from = self.network.endpoint(&logged.system, Some(&logged.schema))?.clone();
        let decode =
            |text: &String| from.decode(text, None).map_err(|error| error.within("it no longer fits its schema"));
        let action = Action::named(&logged.action).ok_or_else(|| Error::Store("the store is damaged".into()))?;
        let change = Change {
            action,
            body: decode(&logged.body)?,
            before: logged.before.as_ref().map(decode).transpose()?,
            is_partial,
        };
        let trail = trail.map_or(Ok(Trail { passed: vec![logged.system], barred: Vec::new() }), |trail| {
            serde_json::from_str(&trail)
        })?;
        let message = Message {
            change: Arc::new(change),
            tag: from.schema.clone(),
            trail: Arc::new(trail),
            root: root.unwrap_or(number),
        };
        Ok(Arrival { number, from, message, cause: logged.cause, parked: None })
    }

    pub fn early(
        &self,
        dependency: &Dependency,
        arm: usize,
        key: &str,
        taken: &[i64],
    ) -> Result<Option<(i64, Message)>> {
        let sql = "select message from early where dependency = ? and arm = ? and key = ? order by message limit ?";
        let oldest: Vec<(i64,)> = self.store.all(sql, (&*dependency.name, arm as i64, key, taken.len() as i64 + 1))?;
        let found = oldest.into_iter().find(|(number,)| !taken.contains(number));
        found.map(|(number,)| Ok((number, self.arrival(number)?.message))).transpose()
    }

    fn instance(&self, id: i64) -> Result<Option<(String, Instance)>> {
        let row: Option<(String, String)> =
            self.store.one("select dependency, state from instances where id = ?", [id])?;
        row.map(|(dependency, state)| Ok((dependency, serde_json::from_str(&state)?))).transpose()
    }

    /// A message goes to the oldest instance that waits for it, or else starts one, or else is kept until one does wait.
    pub fn job_for<'j>(
        &mut self,
        dependency: &Dependency,
        arrival: &'j Arrival,
        arms: Fitted,
    ) -> Result<Option<Job<'j>>> {
        let job =
            |id, instance| Job { arrival: Some(arrival), ..Job::new(Event::Message(arrival.number), id, instance) };
        let arms = match arms {
            Ok(arms) => arms,
            Err(reason) => {
                return Ok(Some(Job { failure: Some(reason), ..job(None, Instance::new(dependency, String::new())) }));
            }
        };
        let sql = "select instance from waits where dependency = ? and arm = ? and key = ? order by instance limit 1";
        let waiting = arms
            .iter()
            .filter(|_| !dependency.is_simple)
            .map(|(arm, key)| self.store.one::<(i64,)>(sql, (&*dependency.name, *arm as i64, key)));
        if let Some((id,)) = waiting.flatten_ok().process_results(|ids| ids.min())?
            && let Some((_, mut instance)) = self.instance(id)?
        {
            instance.offer(dependency, arrival.number, &arrival.message, &arms);
            return Ok(Some(job(Some(id), instance)));
        }
        if let Some((_, key)) = arms.iter().find(|(arm, _)| dependency.arms[*arm].opens) {
            let instance = Instance::new(dependency, key.clone());
            return Ok(Some(Job { arms, ..job(None, instance) }));
        }
        if !self.hold_back(&dependency.name, arrival)? {
            let sql = "insert or ignore into early values (?, ?, ?, ?, ?)";
            arms.iter().try_for_each(|(arm, key)| {
                self.store.execute(sql, (&*dependency.name, *arm as i64, key, arrival.number, self.now)).map(drop)
            })?;
        }
        Ok(None)
    }

    /// Keeps what a job has done, or parks its event and leaves its instance as it was.
    pub fn conclude(&mut self, dependency: &'a Dependency, job: Job) -> Result<()> {
        let Job { event, arrival, id, mut instance, effects, failure, .. } = job;
        let (store, name) = (self.store, &*dependency.name);
        let is_held = arrival.map_or(Ok(false), |arrival| self.hold_back(&dependency.name, arrival))?;
        match id.filter(|_| is_held || failure.is_some()).map(|id| (id, arrival)) {
            Some((id, Some(it))) => store.execute("update instances set held_by = ? where id = ?", [it.number, id])?,
            Some((id, None)) => store.execute("update instances set deadline = null where id = ?", [id])?,
            None => 0,
        };
        if is_held {
            return Ok(());
        }
        if let Some(failure) = failure {
            let (keys, message) = (
                arrival.map(Arrival::keys).unwrap_or_default(),
                arrival.map(|it| it.number).or(instance.causes.last().copied()),
            );
            let (lane, parked) = (&dependency.name, arrival.and_then(|it| it.parked));
            return match failure {
                Error::Deferred(reason) => self.defer(lane, keys, &event, message, &reason, parked),
                _ => self.park(lane, keys, &event, message, Some(failure.to_string()), parked),
            };
        }
        effects.taken.iter().try_for_each(|number| {
            store.execute("delete from early where message = ? and dependency = ?", (number, name)).map(drop)
        })?;
        id.into_iter().try_for_each(|id| self.remove_instance(id))?;
        if id.is_some() && !effects.outputs.is_empty() {
            instance.causes.iter().try_for_each(|number| {
                store.execute("update log set used = ? where number = ?", [self.now, *number]).map(drop)
            })?;
        }
        let id = if instance.threads.is_empty() { None } else { Some(self.save(dependency, id, &mut instance)?) };
        let latest = instance.causes.last().copied().unwrap_or_default();
        for (number, command, input) in effects.tasks {
            self.add_task(name, id, number, &command, latest, input)?;
        }
        if !effects.outputs.is_empty() {
            let order = arrival.map_or(0, |arrival| arrival.number);
            self.made.push(Made { order, dependency, causes: instance.causes, outputs: effects.outputs });
        }
        Ok(())
    }

    fn save(&mut self, dependency: &Dependency, id: Option<i64>, instance: &mut Instance) -> Result<i64> {
        let (store, name, (arms, deadline)) = (self.store, &*dependency.name, instance.wants(dependency));
        let id = store.insert(
            "insert into instances values (?, ?, ?, ?, null)",
            (id, name, serde_json::to_string(instance)?, deadline),
        )?;
        for arm in arms {
            let key = if dependency.arms[arm].by.is_some() { &*instance.key } else { "" };
            store.execute("insert or ignore into waits values (?, ?, ?, ?)", (name, arm as i64, key, id))?;
        }
        instance.causes.iter().try_for_each(|number| {
            store.execute("insert or ignore into taken values (?, ?)", [id, *number]).map(drop)
        })?;
        Ok(id)
    }

    pub fn remove_instance(&self, id: i64) -> Result<()> {
        [
            "delete from instances where id = ?",
            "delete from waits where instance = ?",
            "delete from taken where instance = ?",
        ]
        .into_iter()
        .try_for_each(|sql| self.store.execute(sql, [id]).map(drop))
    }

    /// Moves an instance on by something other than a message, if it is still there.
    pub fn resume(&mut self, id: i64, task: Option<u32>) -> Result<()> {
        let network = self.network;
        let Some((name, mut instance)) = self.instance(id)? else { return Ok(()) };
        task.into_iter().for_each(|task| instance.complete(task));
        self.lend_rows()?;
        self.drive(
            &network.dependencies[&*name],
            vec![Job::new(Event::Resume { instance: id, task }, Some(id), instance)],
        )?;
        self.deliver(&[])
    }

    pub fn fire_timers(&mut self) -> Result<()> {
        let due = self.store.all(
            "select id from instances where deadline <= ? and held_by is null order by deadline, id limit ?",
            [self.now, MOST_TIMERS],
        )?;
        due.into_iter().try_for_each(|(id,)| self.resume(id, None))
    }

    /// Parks the early messages that nothing has come to wait for since this time.
    pub fn expire_early(&mut self, time: Millis) -> Result<()> {
        let oldest: Vec<(String, i64, Millis)> = self.store.all(
            "select dependency, message, at from early indexed by early_messages order by message limit 1000",
            [],
        )?;
        for (name, number, _) in oldest.into_iter().take_while(|(.., at)| *at < time).unique() {
            self.store.execute("delete from early where message = ? and dependency = ?", (number, &name))?;
            let reason = "no instance has come to wait for it".to_owned();
            self.park(&name.into(), Default::default(), &Event::Message(number), Some(number), Some(reason), None)?;
        }
        Ok(())
    }

    /// Parks the messages of the instances that cannot go on in the network's version of their route, and those that came
    /// early for it.
    pub fn retire_changed(&mut self) -> Result<()> {
        let (store, network) = (self.store, self.network);
        for (name, outline) in store.all::<(String, String)>("select name, outline from dependencies", [])? {
            if network.dependencies.get(&*name).is_some_and(|dependency| dependency.outline() == outline) {
                continue;
            }
            let sql = "select message from taken join instances on id = instance where dependency = ?1
                union select message from early where dependency = ?1 order by 1";
            for (number,) in store.all::<(i64,)>(sql, [&name])? {
                let reason = "its route was changed or removed while it waited; a replay starts it from the beginning"
                    .to_owned();
                self.park(
                    &name.as_str().into(),
                    Default::default(),
                    &Event::Message(number),
                    Some(number),
                    Some(reason),
                    None,
                )?;
            }
            let instances = store.all("select id from instances where dependency = ?", [&name])?;
            instances.into_iter().try_for_each(|(id,)| self.remove_instance(id))?;
            store.execute("delete from early where dependency = ?", [&name])?;
            store.execute("delete from dependencies where name = ?", [&name])?;
        }
        let mut waiting = network.dependencies.values().filter(|dependency| dependency.may_wait());
        waiting.try_for_each(|it| {
            store.execute("insert or ignore into dependencies values (?, ?)", (&*it.name, it.outline())).map(drop)
        })
    }
}
