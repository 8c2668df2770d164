//! Lines from a person at a line editor, or from a pipe.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use iql::Name;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, CompletionType, Config, Editor};

use super::completion::Completion;
use crate::cli::{Result, Stop};

pub enum Line {
    Text(String),
    /// Ctrl-C at the prompt.
    Cleared,
    End,
}

pub enum Input {
    Typed { editor: Box<Editor<Completion, FileHistory>>, history: Option<PathBuf> },
    Piped,
}

impl Input {
    pub fn open() -> Result<Self> {
        if !io::stdin().is_terminal() {
            return Ok(Self::Piped);
        }
        // Prompts go to the terminal even when results go to a file.
        let config = Config::builder().behavior(Behavior::PreferTerm).completion_type(CompletionType::List);
        let editor = config.max_history_size(2000).and_then(|config| Editor::with_config(config.build()));
        let (mut editor, history) = (Box::new(editor.map_err(terminal_fault)?), history_file());
        editor.set_helper(Some(Completion::default()));
        if let Some(file) = &history {
            // There is none on the first day.
            let _ = editor.load_history(file);
        }
        Ok(Self::Typed { editor, history })
    }

    pub fn is_typed(&self) -> bool {
        matches!(self, Self::Typed { .. })
    }

    pub fn read(&mut self, prompt: &str) -> Result<Line> {
        match self {
            Self::Typed { editor, .. } => match editor.readline(prompt) {
                Ok(line) => Ok(Line::Text(line)),
                Err(ReadlineError::Interrupted) => Ok(Line::Cleared),
                Err(ReadlineError::Eof) => Ok(Line::End),
                Err(error) => Err(terminal_fault(error)),
            },
            Self::Piped => match io::stdin().lines().next().transpose() {
                Ok(line) => Ok(line.map_or(Line::End, Line::Text)),
                Err(error) => Err(Stop::cannot("read", Path::new("standard input"), &error)),
            },
        }
    }

    /// Sets the names that Tab completes.
    pub fn offer<'a>(&mut self, names: impl Iterator<Item = &'a Name>) {
        if let Self::Typed { editor, .. } = self {
            editor.set_helper(Some(Completion { names: names.cloned().collect() }));
        }
    }

    /// Saves the entry, less its passwords, at once, so that it outlives a killed process. History is not worth an error.
    pub fn remember(&mut self, entry: &str) {
        if let Self::Typed { editor, history } = self
            && editor.add_history_entry(iql::masked(entry)).is_ok()
            && let Some(file) = history
        {
            let _ = editor.append_history(file);
        }
    }
}

fn terminal_fault(error: ReadlineError) -> Stop {
    Stop::Fault(format!("cannot use the terminal: {error}"))
}

fn history_file() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("iql");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}
