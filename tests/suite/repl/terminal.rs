//! The binary on a pseudo-terminal, and the screen that a person would see.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use itertools::Itertools;
use nix::libc;
use nix::pty::{Winsize, openpty};

use crate::cli::Folder;

/// So many that nothing scrolls away.
const ROWS: u16 = 400;
const COLUMNS: u16 = 100;
/// The line editor asks for pastes to be marked each time that it starts to read.
const READING: &str = "\x1b[?2004h";
/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Terminal {
    child: Child,
    keyboard: File,
    output: Receiver<Vec<u8>>,
    parser: vt100::Parser,
    bytes: Vec<u8>,
}

impl Terminal {
    /// Starts `iql` with its history in the folder, and waits for its prompt.
    pub fn open(folder: &Folder, arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        let pty = openpty(&Winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        // Unlike the originals, these copies are closed in the programs that other tests start.
        let (master, slave) = (|| File::from(pty.master.try_clone().unwrap()), || pty.slave.try_clone().unwrap());
        let mut command = folder.command(arguments);
        command.stdin(slave()).stdout(slave()).stderr(slave()).env_remove("NO_COLOR").env("TERM", "xterm");
        command.env("XDG_STATE_HOME", folder.0.path().join("state")).envs(variables.iter().copied());
        let take_terminal = || {
            nix::unistd::setsid()?;
            // SAFETY: this request takes no pointer.
            Ok(nix::errno::Errno::result(unsafe { libc::ioctl(0, libc::TIOCSCTTY as _, 0) }).map(drop)?)
        };
        // SAFETY: it only makes system calls, as is allowed after a fork.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();
        let ((sender, output), mut screen, mut buffer) = (channel(), master(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(length @ 1..) = screen.read(&mut buffer)
                && sender.send(buffer[..length].to_vec()).is_ok()
            {}
        });
        let parser = vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0);
        let mut terminal = Self { child, keyboard: master(), output, parser, bytes: Vec::new() };
        terminal.await_prompt(1);
        terminal
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn wait_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        while !is_done(self) {
            let Ok(bytes) = self.output.recv_timeout(PATIENCE) else { panic!("the screen stays\n{}", self.screen()) };
            self.parser.process(&bytes);
            self.bytes.extend(bytes);
        }
    }

    /// Presses the keys, and waits until the cursor's line reads so.
    #[track_caller]
    pub fn expect_line(&mut self, keys: &str, line: &str) {
        self.press(keys);
        self.wait_until(|terminal| terminal.lines(terminal.row(), 1) == line);
    }

    #[track_caller]
    fn await_prompt(&mut self, prompts: usize) {
        self.wait_until(|it| it.written().split(READING).nth(prompts).is_some_and(|after| after.contains("> ")));
    }

    /// Presses the keys, and gives what is shown below the cursor's line by the time of so many more prompts.
    #[track_caller]
    pub fn answer(&mut self, keys: &str, prompts: usize) -> String {
        let (row, earlier) = (self.row(), self.written().matches(READING).count());
        self.press(keys);
        self.await_prompt(earlier + prompts);
        self.lines(row + 1, self.row() - row - 1)
    }

    #[track_caller]
    pub fn enter(&mut self, line: &str) -> String {
        self.answer(&format!("{line}\r"), 1)
    }

    fn row(&self) -> usize {
        self.parser.screen().cursor_position().0.into()
    }

    fn lines(&self, first: usize, count: usize) -> String {
        self.parser.screen().rows(0, COLUMNS).skip(first).take(count).map(|row| row.trim_end().to_owned()).join("\n")
    }

    pub fn screen(&self) -> String {
        self.parser.screen().contents()
    }

    /// All that the program has sent, escape sequences too.
    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// The colour of a word on the cursor's line.
    pub fn colour_of(&self, word: &str) -> vt100::Color {
        let column = self.lines(self.row(), 1).find(word).unwrap();
        self.parser.screen().cell(self.row() as u16, column as u16).unwrap().fgcolor()
    }

    /// Presses Ctrl-D, and gives the exit status.
    pub fn leave(mut self) -> Option<i32> {
        self.press("\x04");
        self.status()
    }

    /// Waits for the program to end.
    pub fn status(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
