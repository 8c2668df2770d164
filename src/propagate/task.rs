//! The programs that `exec` runs: each at least once, and those of one dependency one at a time and in order.

use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::error::Result;
use super::json;
use super::message::Message;
use super::parking::Event;
use super::store::Store;
use super::turn::Turn;
use crate::control::Control;
use crate::value::Value;

/// The pauses before a program that has failed is tried again.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

#[derive(Clone, Debug)]
pub struct Task {
    pub id: i64,
    pub dependency: String,
    /// The folder to run in, the program, and its arguments.
    command: Vec<String>,
    /// The sender's id for the message, or else its number in the log.
    message: String,
    input: Option<String>,
}

impl Store {
    /// The first program of each dependency that has any to run.
    pub fn next_tasks(&self) -> Result<Vec<Task>> {
        // It steps from one dependency to the next in the index, so that a backlog of programs costs nothing.
        let sql = "with recursive firsts (id) as (
                select (select id from tasks where not is_parked order by dependency, id)
                union all select (select id from tasks where not is_parked and dependency > last.dependency order by dependency, id)
                from firsts join tasks as last using (id)
            )
            select id, dependency, command, coalesce((select log.id from log where log.number = message), cast(message as text)), input
            from firsts cross join tasks using (id)";
        let task = |(id, dependency, command, message, input): (_, _, String, _, _)| {
            Ok(Task { id, dependency, command: serde_json::from_str(&command)?, message, input })
        };
        self.all(sql, [])?.into_iter().map(task).collect()
    }
}

impl Task {
    pub const TIME_LIMIT: Duration = Duration::from_secs(300);

    /// The program and its arguments.
    pub fn command(&self) -> &[String] {
        &self.command[1..]
    }

    /// The error says why its last try failed.
    pub fn run(&self, limit: Duration, control: &Control) -> std::result::Result<(), String> {
        let attempt = || self.attempt(limit, control).unwrap_or_else(|error| Err(format!("cannot be run: {error}")));
        let outcome = PAUSES.into_iter().fold(attempt(), |outcome, pause| {
            if outcome.is_ok() || control.is_cancelled() {
                return outcome;
            }
            std::thread::sleep(pause);
            attempt()
        });
        outcome.map_err(|why| format!("`{}` {why}", self.command[1]))
    }

    /// Files stand in for pipes, which a program could leave full or open.
    fn attempt(&self, limit: Duration, control: &Control) -> std::io::Result<std::result::Result<(), String>> {
        let (mut input, mut errors, folder) =
            (tempfile::tempfile()?, tempfile::tempfile()?, PathBuf::from(&self.command[0]));
        input.write_all(self.input.as_deref().unwrap_or_default().as_bytes()).and_then(|()| input.rewind())?;
        let program = if self.command[1].contains(std::path::is_separator) {
            folder.join(&self.command[1])
        } else {
            self.command[1].clone().into()
        };
        let mut command = Command::new(program);
        command
            .args(&self.command[2..])
            .current_dir(folder)
            .env("IQL_MESSAGE_ID", &self.message)
            .env("IQL_DEPENDENCY", &self.dependency);
        let (mut child, started) =
            (command.stdin(input).stdout(Stdio::null()).stderr(errors.try_clone()?).spawn()?, Instant::now());
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if started.elapsed() > limit || control.is_cancelled() => {
                    child.kill().and_then(|()| child.wait())?;
                    return Ok(Err(format!("was stopped after {} seconds", started.elapsed().as_secs())));
                }
                None => std::thread::sleep(
                    (started.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(50)),
                ),
            }
        };
        let mut said = Vec::new();
        errors.rewind().and_then(|()| errors.take(1000).read_to_end(&mut said))?;
        Ok(if status.success() {
            Ok(())
        } else {
            Err(format!("ended with {status} {}", String::from_utf8_lossy(&said).trim()).trim().to_owned())
        })
    }
}

impl Turn<'_> {
    pub fn add_task(
        &mut self,
        dependency: &str,
        instance: Option<i64>,
        number: u32,
        command: &[String],
        message: i64,
        input: Option<Message>,
    ) -> Result<()> {
        let input = input.map(|message| match &message.change.body {
            Value::Text(xml) => xml.to_string(),
            record => json::encode(record) + "\n",
        });
        let sql = "insert into tasks (dependency, instance, number, command, message, input) values (?, ?, ?, ?, ?, ?)";
        self.tally.has_tasks = true;
        self.store
            .execute(sql, (dependency, instance, number, serde_json::to_string(command)?, message, input))
            .map(drop)
    }

    pub fn task_done(&mut self, task: &Task, failure: Option<&str>) -> Result<()> {
        if let Some(reason) = failure {
            let sql = "update tasks set is_parked = true where id = ? and not is_parked returning message";
            let Some((message,)) = self.store.one(sql, [task.id])? else { return Ok(()) };
            return self.park(
                &task.dependency.as_str().into(),
                Default::default(),
                &Event::Task(task.id),
                Some(message),
                Some(reason.into()),
                None,
            );
        }
        match self.store.one("delete from tasks where id = ? returning instance, number", [task.id])? {
            Some((Some(instance), number)) => self.resume(instance, Some(number)),
            _ => Ok(()),
        }
    }

    /// Dropping a program that has failed ends its instance.
    pub fn resolve_task(&mut self, task: i64, drops: bool) -> Result<()> {
        if !drops {
            self.tally.has_tasks = true;
            return self.store.execute("update tasks set is_parked = false where id = ?", [task]).map(drop);
        }
        match self.store.one("delete from tasks where id = ? returning instance", [task])? {
            Some((Some(instance),)) => self.remove_instance(instance),
            _ => Ok(()),
        }
    }
}
