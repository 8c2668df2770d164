//! The language server. One thread reads messages, one for each open script checks it in full, and this one does the rest.

mod convert;
mod document;
mod lines;
mod requests;
mod server;
mod transport;
mod workspace;

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use lsp_server::Message;

use crate::cli::{Result, Stop};
use server::Server;
use transport::Incoming;

enum Event {
    Came(Incoming),
    Checked(document::Checked),
    /// A file that this script reads has changed.
    Outdated(lsp_types::Uri),
}

pub fn start() -> Result {
    let (sender, events) = mpsc::channel();
    let reader = sender.clone();
    std::thread::spawn(move || transport::read_all(|incoming| drop(reader.send(Event::Came(incoming)))));
    let (mut server, mut backlog) = (Server::new(sender), VecDeque::new());
    let mut patience = Duration::ZERO;
    loop {
        // All edits that have come are applied before any is checked.
        for event in events.recv_timeout(patience).into_iter().chain(events.try_iter()) {
            match event {
                Event::Came(incoming) => backlog.push_back(incoming),
                Event::Checked(checked) => server.workspace.take(checked),
                Event::Outdated(uri) => server.workspace.outdate(&uri),
            }
        }
        // A question is answered better after a check that is about to end.
        let is_edit = |it: &Incoming| matches!(it, Incoming::Message(Message::Notification(it)) if it.method != "exit");
        while let Some(incoming) = backlog.pop_front_if(|it| is_edit(it) || !server.workspace.is_unsettled()) {
            if let ControlFlow::Break(end) = server.handle(incoming).map_err(Stop::of_output)? {
                return end;
            }
        }
        let next = server.workspace.advance().map_err(Stop::of_output)?;
        patience = match next {
            _ if !backlog.is_empty() && !server.workspace.is_unsettled() => Duration::ZERO,
            Some(next) => next.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        };
    }
}
