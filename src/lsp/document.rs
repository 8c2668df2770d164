//! An open script, and when it is checked.
//!
//! The full check is `iql check`, on a thread of the script's own. Where it is soon done, its problems are the only ones
//! shown. Otherwise those of the quick analysis are shown at once, and the full check follows a pause in the typing.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use iql::assist::{Analysis, Buffers, Change, Checker, Facts, Findings, Problem};
use iql::{Control, Script};
use lsp_types::Uri;

use super::Event;

/// A script up to this size with its imports, whose last check took no longer than this, is checked at every key.
const SMALL: usize = 32 << 10;
const QUICK: Duration = Duration::from_millis(400);
/// How long the problems of such a script, or of one just opened, wait for the full check.
const WAIT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(300);
/// A check of an old version is stopped only after this long, since it may be typing a large file's columns for good.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often the files that a script reads are looked at. One that keeps changing gets a tenth of a core at most.
const WATCH: Duration = Duration::from_secs(1);
const REST: u32 = 10;
const STACK_BYTES: usize = 16 << 20;

struct Job {
    script: Arc<Script>,
    buffers: Buffers,
    may_connect: bool,
    started: Instant,
}

pub struct Checked {
    /// It tells the check from all others.
    started: Instant,
    findings: Option<Findings>,
}

/// Checks a script when asked, and meanwhile watches its files, which few editors do for a server.
fn work(mut checker: Checker, uri: &Uri, queue: &Receiver<Job>, events: &Sender<Event>) {
    let mut rest = WATCH;
    loop {
        let event = match queue.recv_timeout(rest) {
            Ok(Job { script, buffers, may_connect, started }) => {
                let findings = catch_unwind(AssertUnwindSafe(|| checker.check(&script, buffers, may_connect)));
                rest = WATCH.max(started.elapsed() * REST);
                Event::Checked(Checked { started, findings: findings.ok().flatten() })
            }
            Err(RecvTimeoutError::Timeout) if checker.notices_change() => Event::Outdated(uri.clone()),
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        events.send(event).ok();
    }
}

pub struct Document {
    pub uri: Uri,
    pub version: i32,
    pub script: Arc<Script>,
    /// Those in the scripts that it imports too.
    pub problems: Vec<Problem>,
    /// Whether its problems are to be sent, even if they are as they were.
    pub is_edited: bool,
    /// Whether its next full check may contact servers.
    pub may_connect: bool,
    analysis: Option<Analysis>,
    is_analysed: bool,
    facts: Arc<Facts>,
    /// What only the last full check found.
    deeper: Vec<Problem>,
    jobs: Sender<Job>,
    control: Control,
    /// When the check that is under way began, and how long the one before it took.
    running: Option<Instant>,
    cost: Duration,
    /// When the next full check is due, and when the quick analysis is shown if none has ended.
    check_at: Option<Instant>,
    show_at: Option<Instant>,
}

impl Drop for Document {
    fn drop(&mut self) {
        self.control.cancel();
    }
}

impl Document {
    pub fn open(uri: Uri, version: i32, script: Script, events: Sender<Event>) -> std::io::Result<Self> {
        let (checker, (jobs, queue)) = (Checker::default(), mpsc::channel());
        let (control, own) = (checker.control(), uri.clone());
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || work(checker, &own, &queue, &events))?;
        let (problems, deeper, facts, cost) = Default::default();
        Ok(Self {
            uri,
            version,
            script: Arc::new(script),
            problems,
            is_edited: true,
            analysis: None,
            is_analysed: false,
            facts,
            deeper,
            jobs,
            control,
            running: None,
            cost,
            may_connect: false,
            check_at: Some(Instant::now()),
            show_at: Some(Instant::now() + WAIT),
        })
    }

    pub fn imports(&self, identity: &std::path::Path) -> bool {
        self.analysis.as_ref().is_none_or(|analysis| analysis.scripts().any(|(own, _)| own == identity))
    }

    /// Its text has changed, or something that it reads may have.
    pub fn outdate(&mut self) {
        let imported = self.analysis.iter().flat_map(|analysis| analysis.scripts().skip(1));
        let size = self.script.text.len() + imported.map(|(_, script)| script.text.len()).sum::<usize>();
        let (now, busy) = (Instant::now(), self.running.map(|started| started.elapsed()).unwrap_or_default());
        if busy > PATIENCE {
            self.control.cancel();
        }
        let (check_at, show_at) = match size <= SMALL && self.cost.max(busy) <= QUICK {
            true => (now, now + WAIT),
            false => (now + PAUSE, now),
        };
        (self.is_analysed, self.check_at) = (false, Some(check_at));
        self.show_at = self.show_at.into_iter().chain([show_at]).min();
    }

    /// Whether the problems of its latest version are yet to be shown.
    pub fn is_unsettled(&self) -> bool {
        self.show_at.is_some()
    }

    pub fn analysis(&self) -> Option<&Analysis> {
        self.analysis.as_ref().filter(|_| self.is_analysed)
    }

    /// Whether the analysis whose problems are shown has more to do.
    fn is_behind(&self) -> bool {
        !self.is_unsettled() && self.analysis().is_some_and(Analysis::is_behind)
    }

    fn analyse(&mut self, buffers: &Buffers, is_hurried: bool) {
        let analyse = if is_hurried { Analysis::hurried } else { Analysis::new };
        if !std::mem::replace(&mut self.is_analysed, true) {
            let analyse = || analyse(self.script.clone(), buffers, self.facts.clone(), self.analysis.as_ref());
            // After a fault in iql, the full check still tells of the script.
            self.analysis = catch_unwind(AssertUnwindSafe(analyse)).ok();
        }
    }

    fn quick_problems(&self) -> &[Problem] {
        self.analysis.as_ref().map_or(&[], Analysis::problems)
    }

    /// Does what is due, and says whether it has new problems to show.
    pub fn advance(&mut self, buffers: &Buffers) -> bool {
        let now = Instant::now();
        if self.running.is_none() && self.check_at.take_if(|due| *due <= now).is_some() {
            let (script, may_connect) = (self.script.clone(), std::mem::take(&mut self.may_connect));
            self.running =
                self.jobs.send(Job { script, buffers: buffers.clone(), may_connect, started: now }).ok().map(|()| now);
        }
        if self.is_behind() {
            self.is_analysed = false;
        } else if self.show_at.take_if(|due| *due <= now).is_none() {
            return false;
        }
        self.analyse(buffers, true);
        self.problems = merged(self.quick_problems(), &self.moved(&self.deeper));
        true
    }

    /// When there is next something to do, unless a check ends first.
    pub fn deadline(&self) -> Option<Instant> {
        let check_at = self.check_at.filter(|_| self.running.is_none());
        [self.show_at, check_at, self.is_behind().then(Instant::now)].into_iter().flatten().min()
    }

    pub fn is_waiting_for(&self, checked: &Checked) -> bool {
        self.running == Some(checked.started)
    }

    /// Says whether the check was of the latest version, whose problems it then has.
    pub fn take(&mut self, Checked { started, findings }: Checked, buffers: &Buffers) -> bool {
        (self.running, self.cost) = (None, started.elapsed());
        let Some(Findings { problems, facts, is_whole }) = findings else { return false };
        (self.facts, self.is_analysed) = (facts, false);
        self.analyse(buffers, self.check_at.is_some());
        if self.check_at.is_some() {
            return false;
        }
        let quick = self.quick_problems();
        let problems = if self.analysis().is_some_and(Analysis::has_cut_block) { quick.into() } else { problems };
        let deeper = merged(quick, &problems).split_off(quick.len());
        // The analysis may know the columns of a source that this check had to leave out.
        self.problems = if is_whole { problems } else { merged(&problems, quick) };
        (self.deeper, self.show_at) = (deeper, None);
        true
    }

    /// Those of the problems whose text has not been edited since, where it is now.
    fn moved(&self, problems: &[Problem]) -> Vec<Problem> {
        let mut changes = HashMap::new();
        let moved = problems.iter().filter_map(|problem| {
            let old = &problem.location().script;
            let change = changes.entry(Arc::as_ptr(old)).or_insert_with(|| {
                let (_, new) = self.analysis.as_ref()?.scripts().find(|(own, _)| *own == Buffers::identity(old))?;
                Some((Change::between(&old.text, &new.text), new))
            });
            let mut problem = problem.clone();
            if let Some((change, new)) = change {
                let (location, _) = &mut problem.labels[0];
                (location.range, location.script) = (change.moved(&location.range)?, Arc::clone(new));
            }
            Some(problem)
        });
        moved.collect()
    }
}

/// These, and those of the others that are at another place.
fn merged(these: &[Problem], others: &[Problem]) -> Vec<Problem> {
    let place = |problem: &Problem| (problem.location().script.path.clone(), problem.location().range.clone());
    let taken: HashSet<_> = these.iter().map(place).collect();
    these.iter().chain(others.iter().filter(|other| !taken.contains(&place(other)))).cloned().collect()
}
