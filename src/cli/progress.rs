//! A line on the terminal while work takes long.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::HumanCount;
use iql::Control;

use super::terminal;

const PATIENCE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

/// Watches until it is dropped. Nothing ever waits for its thread.
pub struct Progress(Arc<Mutex<Line>>);

struct Line {
    /// When the work in hand began; `None` once it is all over.
    since: Option<Instant>,
    is_drawn: bool,
}

impl Progress {
    pub fn watch(control: Control) -> Self {
        let line = Arc::new(Mutex::new(Line { since: Some(Instant::now()), is_drawn: false }));
        if has_the_terminal() {
            let line = Arc::downgrade(&line);
            // Work goes on well enough without the line, should the thread not start.
            let _ = std::thread::Builder::new().spawn(move || {
                while let Some(()) = line.upgrade().map(|line| lock(&line).draw(&control)) {
                    std::thread::sleep(TICK);
                }
            });
        }
        Self(line)
    }

    /// Keeps the line off the screen while `print` runs.
    pub fn make_way<T>(&self, print: impl FnOnce() -> T) -> T {
        let mut line = lock(&self.0);
        line.erase();
        let printed = print();
        line.since = Some(Instant::now());
        printed
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        let mut line = lock(&self.0);
        line.erase();
        line.since = None;
    }
}

impl Line {
    fn draw(&mut self, control: &Control) {
        let Some(elapsed) = self.since.map(|since| since.elapsed()).filter(|elapsed| *elapsed >= PATIENCE) else {
            return;
        };
        let (activity, rows) = control.progress();
        let activity = if control.is_cancelled() { "cancelling" } else { &activity };
        let rows = if rows == 0 { String::new() } else { format!("{} rows  ", HumanCount(rows)) };
        let spinner = SPINNER[(elapsed.as_millis() / TICK.as_millis()) as usize % SPINNER.len()];
        let text = format!("{spinner} {:.1} s  {rows}{activity}", elapsed.as_secs_f64());
        // The terminal's echo of Ctrl-C must fit too, since a line that has wrapped cannot be erased.
        replace_line(&iql::output::one_line(&text, terminal::stderr_width().saturating_sub(3)));
        self.is_drawn = true;
    }

    fn erase(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            replace_line("");
        }
    }
}

fn replace_line(text: &str) {
    let _ = io::stderr().write_all(format!("\r{text}\x1b[K").as_bytes());
}

fn lock(line: &Mutex<Line>) -> MutexGuard<'_, Line> {
    line.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Results that go down a pipe may reach the same terminal at any moment, through a pager or `head`.
fn has_the_terminal() -> bool {
    terminal::is_capable(&io::stderr())
        && (io::stdout().is_terminal() || std::fs::metadata("/dev/stdout").is_ok_and(|target| target.is_file()))
}
