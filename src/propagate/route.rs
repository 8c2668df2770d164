//! A dependency's route, as steps that an instance goes through by their places.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::hub::Millis;
use super::message::Action;
use super::network::Endpoint;
use crate::value::Name;
use crate::xml::{Query, Stylesheet};

pub struct Dependency {
    pub name: Name,
    /// Each step, and where the script has it.
    pub steps: Vec<(Step, Name)>,
    /// All that its waits wait for.
    pub arms: Vec<Arm>,
    /// The names of its messages. A message's slot is its place here.
    pub slots: Vec<Name>,
    /// Whether each message starts an instance that waits for no other.
    pub is_simple: bool,
}

pub struct Arm {
    pub from: Arc<Endpoint>,
    pub slot: usize,
    /// Gives the key that an instance shares with its messages.
    pub by: Option<Tool>,
    /// Whether a new instance waits for it.
    pub opens: bool,
}

pub enum Step {
    /// It goes on at `next` with `count` of its arms, and at the following step if the time is up first.
    Wait {
        arms: Vec<usize>,
        count: usize,
        timeout: Option<Timeout>,
        next: usize,
    },
    Transform {
        tool: Tool,
        from: usize,
        to: usize,
    },
    Filter {
        tool: Tool,
        from: usize,
        to: usize,
    },
    Propagate {
        from: usize,
        to: Arc<Endpoint>,
        action: Option<Action>,
        policy: Option<Policy>,
    },
    /// The tool gives a tuple of the program and its arguments.
    Exec {
        folder: String,
        command: Tool,
        input: Option<usize>,
    },
    /// One that `divides` rows among destinations takes an update both ways if it moves its row.
    Unless {
        tool: Tool,
        next: usize,
        divides: bool,
    },
    Jump(usize),
    /// The messages in the slots that it `shares` come out of its branches.
    Fork {
        branches: Vec<usize>,
        join: Join,
        shares: Vec<usize>,
        next: usize,
    },
    /// A branch of `choice` or `any order` becomes the one that runs.
    Claim,
    /// A branch or the route has come to its end.
    Finish,
    Stop,
    Terminate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Join {
    All,
    First { count: usize, cancels: bool },
    AnyOrder,
    Choice,
}

#[derive(Clone, Copy)]
pub enum Timeout {
    After(Millis),
    At(Millis),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Policy {
    KeepSource,
    KeepTarget,
    /// The place of the field to compare.
    Newest(usize),
    Park,
}

/// Computes something of some messages.
#[derive(Clone)]
pub struct Tool {
    pub kind: Kind,
    /// A stylesheet or a path reads the body in one slot.
    pub reads: Vec<(usize, Aspect)>,
}

#[derive(Clone)]
pub enum Kind {
    /// An IQL function, by its number with the host.
    Function(usize),
    Stylesheet(Arc<Stylesheet>),
    Test(Arc<Query>),
    Text(Arc<Query>),
    /// Gives each element that it selects.
    Select(Arc<Query>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aspect {
    Body,
    /// The body, as XML even if it is a record.
    Document,
    Action,
    Before,
}

impl Tool {
    pub fn reads(&self, aspect: Aspect) -> bool {
        self.reads.iter().any(|(_, own)| *own == aspect)
    }
}

impl Step {
    /// Whether nothing outside its thread can tell that it has run.
    pub fn is_private(&self) -> bool {
        matches!(self, Self::Transform { .. } | Self::Filter { .. } | Self::Unless { .. } | Self::Jump(_))
    }

    pub fn tool(&self) -> Option<&Tool> {
        match self {
            Self::Transform { tool, .. }
            | Self::Filter { tool, .. }
            | Self::Exec { command: tool, .. }
            | Self::Unless { tool, .. } => Some(tool),
            _ => None,
        }
    }
}

impl Dependency {
    /// The places and destinations of its steps, if all that it does is to pass each message on.
    pub fn forwards(&self) -> Option<Vec<(usize, &Endpoint)>> {
        let [(Step::Wait { timeout: None, next: 1, .. }, _), steps @ .., (Step::Finish, _)] = &self.steps[..] else {
            return None;
        };
        let [Arm { by: None, slot, .. }] = &self.arms[..] else { return None };
        let steps = (1..).zip(steps).map(|(place, (step, _))| match step {
            Step::Propagate { from, to, .. } if from == slot => Some((place, &**to)),
            _ => None,
        });
        steps.collect()
    }

    /// Whether it can have instances in the store.
    pub fn may_wait(&self) -> bool {
        let pauses = |(step, _): &(Step, Name)| matches!(step, Step::Exec { .. } | Step::Wait { timeout: Some(_), .. });
        !self.is_simple || self.steps.iter().any(pauses)
    }

    /// An instance that waits can go on in any version of its dependency that has the same outline.
    pub fn outline(&self) -> String {
        let step = |(step, _): &(Step, Name)| match step {
            Step::Wait { arms, count, next, .. } => {
                let arms = arms
                    .iter()
                    .map(|arm| &self.arms[*arm])
                    .map(|it| format!("{} {} {}", it.from.name, it.slot, it.by.is_some()));
                format!("wait {} {count} {next};", arms.collect::<Vec<_>>().join(","))
            }
            Step::Transform { from, to, .. } | Step::Filter { from, to, .. } => format!("{from} {to};"),
            Step::Unless { next, .. } | Step::Jump(next) => format!("to {next};"),
            Step::Fork { branches, join, next, .. } => format!("{join:?} {branches:?} {next};"),
            Step::Exec { .. } => "exec;".into(),
            Step::Propagate { .. } | Step::Claim | Step::Finish | Step::Stop | Step::Terminate => ";".into(),
        };
        format!("{} {}", self.slots.len(), self.steps.iter().map(step).collect::<String>())
    }
}
