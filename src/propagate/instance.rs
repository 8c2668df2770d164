//! An instance of a route, as the store keeps it while it waits.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::hub::Millis;
use super::message::{Action, Message};
use super::route::{Dependency, Step};

/// An instance remembers this many of the messages that it has taken, the latest.
const MAX_CAUSES: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Instance {
    #[serde(serialize_with = "save_flat", deserialize_with = "read_flat")]
    pub threads: Vec<Thread>,
    /// What it shares with the messages of its waits that have a `by`.
    pub key: String,
    /// The numbers of the messages that it has taken.
    pub causes: Vec<i64>,
    /// How many programs it has started.
    pub tasks: u32,
    /// While the delete that an update was halved into is under way: the rows given out since, each after its root.
    pub placed: Option<Vec<(i64, String)>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Thread {
    pub step: usize,
    pub slots: Vec<Option<Message>>,
    pub state: State,
    pub rounds: u32,
    /// If it carries the delete that an update was halved into: the step at which that was, and the update's root.
    pub undoes: Option<(usize, i64)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum State {
    Ready,
    /// The place of its first answer.
    #[serde(skip)]
    Asking(usize),
    Waiting {
        taken: Vec<usize>,
        deadline: Option<Millis>,
    },
    Executing(u32),
    /// The holder is the branch that has claimed a `choice` or an `any order`.
    Forked {
        branches: Vec<Branch>,
        holder: Option<usize>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Branch {
    /// The instance saves them.
    #[serde(skip)]
    pub threads: Vec<Thread>,
    /// The messages of the thread that came to its end, if one has.
    pub result: Option<Vec<Option<Message>>>,
}

impl Thread {
    /// A copy, branches and all, in which the updates of this root are deletes, or inserts.
    pub fn half(&self, root: i64, action: Action) -> Self {
        let mut half = self.clone();
        half.halve(root, action, if action == Action::Delete { Some((self.step, root)) } else { self.undoes });
        half
    }

    fn halve(&mut self, root: i64, action: Action, undoes: Option<(usize, i64)>) {
        for message in self.slots.iter_mut().flatten().filter(|message| message.root == root) {
            message.change = message.change.half(action);
        }
        self.undoes = undoes;
        match &mut self.state {
            State::Asking(_) => self.state = State::Ready,
            State::Forked { branches, .. } => {
                branches.iter_mut().flat_map(|it| &mut it.threads).for_each(|it| it.halve(root, action, undoes))
            }
            _ => {}
        }
    }
}

impl Instance {
    /// Lets go of what only the deletes of halved updates need, once there are none.
    pub fn tidy(&mut self) {
        if self.placed.is_some() {
            let mut is_needed = false;
            visit(&mut self.threads, &mut |thread| is_needed |= thread.undoes.is_some());
            self.placed.take_if(|_| !is_needed);
        }
    }

    pub fn new(dependency: &Dependency, key: String) -> Self {
        let thread =
            Thread { step: 0, slots: vec![None; dependency.slots.len()], state: State::Ready, rounds: 0, undoes: None };
        Self { threads: vec![thread], key, causes: Vec::new(), tasks: 0, placed: None }
    }

    pub fn note_cause(&mut self, number: i64) {
        self.causes.drain(..(self.causes.len() + 1).saturating_sub(MAX_CAUSES));
        self.causes.push(number);
    }

    /// Gives a message to each thread that waits for one of these arms, and says whether any does.
    pub fn offer(&mut self, dependency: &Dependency, number: i64, message: &Message, arms: &[(usize, String)]) -> bool {
        let (key, mut is_taken) = (&self.key, false);
        visit(&mut self.threads, &mut |Thread { step, slots, state, .. }| {
            let (Step::Wait { arms: own, .. }, State::Waiting { taken, .. }) = (&dependency.steps[*step].0, state)
            else {
                return;
            };
            let is_wanted = |(arm, its_key): &&(usize, String)| {
                own.contains(arm) && !taken.contains(arm) && (its_key.is_empty() || its_key == key)
            };
            if let Some((arm, _)) = arms.iter().find(is_wanted) {
                taken.push(*arm);
                (slots[dependency.arms[*arm].slot], is_taken) = (Some(message.clone()), true);
            }
        });
        if is_taken {
            self.note_cause(number);
        }
        is_taken
    }

    /// Lets the thread that waits for a program go on.
    pub fn complete(&mut self, task: u32) {
        visit(&mut self.threads, &mut |thread| {
            if matches!(thread.state, State::Executing(own) if own == task) {
                (thread.step, thread.state) = (thread.step + 1, State::Ready);
            }
        });
    }

    /// The arms that it waits for, and its first deadline.
    pub fn wants(&mut self, dependency: &Dependency) -> (Vec<usize>, Option<Millis>) {
        let (mut wanted, mut deadlines) = (Vec::new(), Vec::new());
        visit(&mut self.threads, &mut |thread| {
            if let (Step::Wait { arms, .. }, State::Waiting { taken, deadline }) =
                (&dependency.steps[thread.step].0, &thread.state)
            {
                wanted.extend(arms.iter().filter(|arm| !taken.contains(arm)));
                deadlines.extend(deadline);
            }
        });
        (wanted, deadlines.into_iter().min())
    }
}

fn visit(threads: &mut [Thread], work: &mut impl FnMut(&mut Thread)) {
    for thread in threads {
        match &mut thread.state {
            State::Forked { branches, .. } => branches.iter_mut().for_each(|branch| visit(&mut branch.threads, work)),
            _ => work(thread),
        }
    }
}

/// Saves a list of threads, and after it those of their branches, since `serde_json` reads only 128 levels.
fn save_flat<S: Serializer>(threads: &[Thread], serializer: S) -> Result<S::Ok, S::Error> {
    fn list<'a>(threads: &'a [Thread], lists: &mut Vec<&'a [Thread]>) {
        lists.push(threads);
        for thread in threads {
            if let State::Forked { branches, .. } = &thread.state {
                branches.iter().for_each(|branch| list(&branch.threads, lists));
            }
        }
    }
    let mut lists = Vec::new();
    list(threads, &mut lists);
    lists.serialize(serializer)
}

fn read_flat<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Thread>, D::Error> {
    fn nest(lists: &mut impl Iterator<Item = Vec<Thread>>) -> Vec<Thread> {
        let mut threads = lists.next().unwrap_or_default();
        for thread in &mut threads {
            if let State::Forked { branches, .. } = &mut thread.state {
                branches.iter_mut().for_each(|branch| branch.threads = nest(lists));
            }
        }
        threads
    }
    Ok(nest(&mut Vec::deserialize(deserializer)?.into_iter()))
}
