//! Lines from a person at a line editor, or from a pipe.

use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::rc::Rc;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, ColorMode, CompletionType, Config, Editor};

use super::completion::Assistant;
use super::history::History;
use crate::cli::{Result, Runner, Stop, terminal};

pub enum Line {
    /// One line, or several that were pasted or recalled together.
    Text(String),
    /// Ctrl-C at the prompt.
    Cleared,
    End,
}

pub enum Input {
    Typed { editor: Box<Editor<Assistant, FileHistory>>, history: History, runner: Rc<RefCell<Runner>> },
    Piped,
}

impl Input {
    pub fn open(runner: Rc<RefCell<Runner>>) -> Result<Self> {
        if !io::stdin().is_terminal() {
            return Ok(Self::Piped);
        }
        // Prompts go to the terminal even when results go to a file. The assistant is asked even where there is no
        // colour, since it also keeps control characters from the screen.
        let config = Config::builder().behavior(Behavior::PreferTerm).color_mode(ColorMode::Forced);
        let config = config.completion_type(CompletionType::List).max_history_size(2000);
        let mut editor =
            Box::new(config.and_then(|config| Editor::with_config(config.build())).map_err(terminal_fault)?);
        let has_colour = terminal::has_colour(&io::stdin());
        editor.set_helper(Some(Assistant { runner: runner.clone(), earlier: String::new(), has_colour }));
        Ok(Self::Typed { history: History::load(editor.history_mut()), editor, runner })
    }

    pub fn is_typed(&self) -> bool {
        matches!(self, Self::Typed { .. })
    }

    /// Whether a person has typed just what other programs take for `:help` or `:quit`, and it means nothing else.
    pub fn is_plea(&self, line: &str) -> bool {
        let (Self::Typed { runner, .. }, word) = (self, line.trim().trim_end_matches(';')) else { return false };
        ["help", "quit", "exit"].contains(&word) && runner.borrow().session.describe(word).is_none()
    }

    /// The next line of an entry that has these lines so far.
    pub fn read(&mut self, earlier: &str) -> Result<Line> {
        let Self::Typed { editor, .. } = self else {
            let line = io::stdin().lines().next().transpose().map(|line| line.map_or(Line::End, Line::Text));
            return line.map_err(|error| Stop::cannot("read", Path::new("standard input"), &error));
        };
        editor.helper_mut().into_iter().for_each(|assistant| earlier.clone_into(&mut assistant.earlier));
        match editor.readline(if earlier.is_empty() { "iql> " } else { "...> " }) {
            Ok(line) => Ok(Line::Text(line)),
            Err(ReadlineError::Interrupted) => Ok(Line::Cleared),
            Err(ReadlineError::Eof) => Ok(Line::End),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Stop::cannot("read", Path::new("the entry"), &error).report();
                Ok(Line::Cleared)
            }
            Err(error) => Err(terminal_fault(error)),
        }
    }

    pub fn remember(&mut self, entry: &str) {
        if let Self::Typed { editor, history, runner } = self {
            history.add(editor.history_mut(), entry, &runner.borrow().session);
        }
    }

    pub fn hide_new_secrets(&mut self) {
        if let Self::Typed { editor, history, runner } = self {
            history.hide_new_secrets(editor.history_mut(), &runner.borrow().session);
        }
    }
}

fn terminal_fault(error: ReadlineError) -> Stop {
    Stop::Fault(format!("cannot use the terminal: {error}"))
}
