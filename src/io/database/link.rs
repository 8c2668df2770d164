//! A thread that owns a connection and interleaves the jobs that it is given. A job that is ahead of its reader waits
//! without holding up the others, so any number of scans can share one connection.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::future::{AbortHandle, AbortRegistration, Abortable};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::control::Control;
use crate::io::ReadError;
use crate::value::Name;

/// How many answers a job may be ahead.
const AHEAD: usize = 16;
/// How often a waiting thread looks up.
pub const POLL: Duration = Duration::from_millis(20);
/// How long a connection gets to end in good order.
pub const CLOSING: Duration = Duration::from_secs(2);

pub struct Link<Job> {
    /// How messages name the database.
    pub shown: Name,
    jobs: UnboundedSender<Job>,
    abort: AbortHandle,
    /// Nothing is sent on it. It disconnects when the thread ends.
    ended: Mutex<mpsc::Receiver<()>>,
    control: Control,
}

pub struct Jobs<Job>(UnboundedReceiver<Job>, AbortRegistration);

impl<Job> Jobs<Job> {
    /// Runs the jobs until the link is closed, and then drops those that are left.
    pub async fn serve<F: Future<Output = ()>>(self, start: impl FnMut(Job) -> F) {
        _ = Abortable::new(self.0.for_each_concurrent(None, start), self.1).await;
    }
}

impl<Job: Send + 'static> Link<Job> {
    /// `work` connects, answers once to say how that went, and serves the jobs.
    pub fn start<T: Send + 'static>(
        shown: Name,
        control: &Control,
        work: impl FnOnce(Reply<T>, Jobs<Job>) + Send + 'static,
    ) -> Result<(Self, T), ReadError> {
        let ((jobs, waiting), (abort, aborted), (alive, ended)) =
            (unbounded(), AbortHandle::new_pair(), mpsc::channel());
        let link = Self { shown, jobs, abort, ended: Mutex::new(ended), control: control.clone() };
        let (reply, replies) = link.channel();
        let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
            work(reply, Jobs(waiting, aborted));
            drop(alive);
        });
        thread.map_err(|error| ReadError::at(&link.shown, error))?;
        Ok((link, replies.only()?))
    }

    pub fn ask<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> Replies<T> {
        let (reply, replies) = self.channel();
        // A job that is refused drops its reply, which the reader notices.
        _ = self.jobs.unbounded_send(job(reply));
        replies
    }

    fn channel<T>(&self) -> (Reply<T>, Replies<T>) {
        let (sender, receiver) = mpsc::channel();
        let replies = Replies { receiver: Some(receiver), shown: self.shown.clone(), control: self.control.clone() };
        (Reply { sender, room: Arc::new(Semaphore::new(AHEAD)) }, replies)
    }

    /// Waits for the thread to end, and meanwhile calls `interrupt` now and then.
    pub fn close(&self, interrupt: impl Fn()) {
        self.abort.abort();
        let (ended, since) = (self.ended.lock().expect("no holder panics"), Instant::now());
        while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) && since.elapsed() < CLOSING {
            interrupt();
        }
    }
}

enum Message<T> {
    Answer(T, Option<OwnedSemaphorePermit>),
    End(Result<(), ReadError>),
}

/// Where a job puts its answers.
pub struct Reply<T> {
    sender: mpsc::Sender<Message<T>>,
    room: Arc<Semaphore>,
}

impl<T> Reply<T> {
    /// Says whether the reader is still there.
    pub async fn send(&self, answer: T) -> bool {
        let room = self.room.clone().acquire_owned().await.ok();
        self.sender.send(Message::Answer(answer, room)).is_ok()
    }

    pub fn end(self, outcome: Result<(), ReadError>) {
        _ = self.sender.send(Message::End(outcome));
    }

    /// Ends a job that has one answer.
    pub fn only(self, answer: Result<T, ReadError>) {
        _ = self.sender.send(answer.map_or_else(|error| Message::End(Err(error)), |it| Message::Answer(it, None)));
    }
}

/// A job's answers. Waiting for one blocks, as the engine's threads allow, until the run is cancelled.
pub struct Replies<T> {
    receiver: Option<mpsc::Receiver<Message<T>>>,
    shown: Name,
    control: Control,
}

impl<T> Replies<T> {
    pub fn only(mut self) -> Result<T, ReadError> {
        self.next().expect("the job answers or fails")
    }
}

impl<T> Iterator for Replies<T> {
    type Item = Result<T, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        let outcome = loop {
            match self.receiver.as_ref()?.recv_timeout(POLL) {
                _ if self.control.is_cancelled() => break Err(ReadError::at(&self.shown, "reading was cancelled")),
                Ok(Message::Answer(answer, _room)) => return Some(Ok(answer)),
                Ok(Message::End(outcome)) => break outcome,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    break Err(ReadError::at(&self.shown, "the connection is closed"));
                }
            }
        };
        self.receiver = None;
        outcome.err().map(Err)
    }
}
