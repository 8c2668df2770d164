//! What a session at a prompt remembers: the last result, the rows of it that are yet to be shown, and what was typed.

mod entry;
mod paths;
mod row;
mod secrets;

use std::ops::ControlFlow;
use std::path::Path;

use super::{Answer, Outcome, Script, Session};
use crate::diagnostic::{Diagnostic, Span};
use crate::engine::Rows;
use crate::lower::Global;
use entry::{DEFINES_IT, Entry, Role};

type Ran = Result<(), Vec<Diagnostic>>;

/// Runs entries in a session, and defines `it` as the last value that one of them showed.
///
/// ```
/// use std::ops::ControlFlow;
/// use iql::{Options, Recall, Script, Session};
///
/// let (mut session, mut recall) = (Session::new(Options::default())?, Recall::default());
/// for entry in ["[7, 5]", "sum it"] {
///     recall.run(&mut session, &Script::new("entry", entry), |_| ControlFlow::Continue(())).unwrap();
/// }
/// assert_eq!(recall.script(".".as_ref()).text, "let it = [7, 5]; it;\nsum it;\n");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Default)]
pub struct Recall {
    /// Those that were checked, and so have defined what they define.
    entries: Vec<Entry>,
    last: Option<Last>,
    /// The trace that was shown since then, if it was cut, and how far it has been shown.
    cut_trace: Option<(Script, Extent)>,
}

/// The result that `it` stands for.
struct Last {
    /// A single value has none.
    rows: Option<Rows>,
    extent: Extent,
    /// The name or scheme that gave it, while that is sure to mean the same.
    name: Option<String>,
}

/// How many rows of an answer's tables have been shown, and how many the longest has.
#[derive(Clone, Copy)]
struct Extent {
    shown: usize,
    count: usize,
}

/// The entries as one script.
pub struct Saved {
    pub text: String,
    /// Whether it may compute a path, which would now start at another folder.
    pub has_stray_path: bool,
    /// Whether a `trace impact` in it may report on `it`, which in a script is a view like any other.
    pub may_report_it: bool,
}

impl Extent {
    fn of(answer: &Answer, limit: Option<usize>) -> Self {
        let count = match answer {
            Answer::Bag(rows) => rows.count(),
            Answer::Trace(trace) => {
                trace.pools.iter().map(|it| it.values.count()).fold(trace.traced.count(), usize::max)
            }
            _ => 1,
        };
        Self { shown: limit.map_or(count, |limit| limit.min(count)), count }
    }

    fn is_cut(self) -> bool {
        self.shown < self.count
    }
}

fn rows_of(answer: &Answer) -> Option<Rows> {
    if let Answer::Bag(rows) = answer { Some(rows.clone()) } else { None }
}

impl Recall {
    /// Like [`Session::run`].
    pub fn run(
        &mut self,
        session: &mut Session,
        script: &Script,
        mut emit: impl FnMut(Outcome) -> ControlFlow<()>,
    ) -> Ran {
        let mut entry = Entry::new(script.clone());
        session.recalled.extend(entry.added.iter().map(|start| (entry.script.clone(), *start)));
        let (defined, limit, had_result) = (session.history.len(), session.limit, session.is_it_last_result());
        let mut printing = entry.printing().into_iter();
        // The last statement that printed, the last that showed a value, and the last trace since then.
        let (mut printed, mut shown, mut traced) = (None, None, None);
        let ran = session.run(&entry.script, |outcome| {
            let (at, extent) = (printing.next(), Extent::of(&outcome.answer, limit));
            match &outcome.answer {
                Answer::Verification(failures) if !failures.is_empty() => return emit(outcome),
                Answer::Value(_) | Answer::Bag(_) => {
                    (shown, traced) = (at.map(|at| (at, rows_of(&outcome.answer), extent)), None)
                }
                Answer::Trace(_) => traced = at.map(|at| (at, extent)),
                _ => {}
            }
            printed = at;
            emit(outcome)
        });
        if session.history.len() == defined {
            return ran;
        }
        if let Err(errors) = &ran {
            let place = errors.first().map(Diagnostic::place);
            let own = place.filter(|place| place.file.0 as usize == session.history[defined]);
            entry.leave_out_failure(printed.map_or(0, |at| at + 1), own.map_or(0, |place| place.start));
        }
        self.forget_what_changed(&entry);
        // An import may define `it` too.
        self.last.take_if(|_| had_result && !session.is_it_last_result());
        if let Some((at, rows, extent)) = shown {
            self.last = define_it(session, &mut entry, at).then(|| Last { rows, extent, name: entry.name_at(at) });
        }
        if let Some((at, extent)) = traced.filter(|(at, extent)| extent.is_cut() && !entry.defines_after(*at)) {
            self.cut_trace = Some((entry.alone(at, ""), extent));
        }
        self.entries.push(entry);
        ran
    }

    fn forget_what_changed(&mut self, entry: &Entry) {
        for statement in entry.statements.iter().filter(|statement| statement.has_worked) {
            self.cut_trace = None;
            match (statement.role, &mut self.last) {
                (Role::Defines { it: true }, last) => *last = None,
                (Role::Defines { .. }, Some(last)) => last.name = None,
                _ => {}
            }
        }
    }

    /// How many rows of the last table or trace have been shown, if it has more.
    pub fn rows_shown(&self) -> Option<usize> {
        let extent = self.cut_trace.as_ref().map(|(_, extent)| *extent).or(self.last.as_ref().map(|last| last.extent));
        extent.filter(|extent| extent.is_cut()).map(|extent| extent.shown)
    }

    /// Gives that table or trace again, with as many more rows as the session's limit.
    pub fn more(&mut self, session: &mut Session, mut emit: impl FnMut(Outcome) -> ControlFlow<()>) -> Ran {
        let (Some(shown), page) = (self.rows_shown(), session.limit) else { return Ok(()) };
        let limit = page.map(|page| shown.saturating_add(page.max(1)));
        let script = self.cut_trace.as_ref().map_or_else(|| Script::new("<more>", "it"), |(script, _)| script.clone());
        session.limit = limit;
        let ran = session.run(&script, |outcome| {
            let extent = Extent::of(&outcome.answer, limit);
            match (&mut self.cut_trace, &mut self.last) {
                (Some((_, known)), _) => *known = extent,
                (None, Some(last)) => (last.rows, last.extent) = (rows_of(&outcome.answer), extent),
                (None, None) => {}
            }
            emit(outcome)
        });
        session.limit = page;
        ran
    }

    /// What was typed and worked, as a script to be kept in `folder`.
    pub fn script(&self, folder: &Path) -> Saved {
        let (mut texts, mut is_it_read, mut has_stray_path) = (Vec::new(), false, false);
        let (mut asks_all_views, mut may_report_it) = (false, false);
        for entry in self.entries.iter().rev() {
            let (text, is_stray) = paths::moved(&entry.saved(&mut is_it_read), &entry.script.folder, folder);
            has_stray_path |= is_stray;
            asks_all_views |= entry.asks_all_views();
            may_report_it |= asks_all_views && text.contains(DEFINES_IT);
            texts.push(text);
        }
        let lines = texts.iter().rev().map(|text| text.trim_start_matches('\u{feff}').trim());
        let text = lines.filter(|text| !text.is_empty()).flat_map(|text| [text, "\n"]).collect();
        Saved { text, has_stray_path, may_report_it }
    }
}

/// Says whether `it` now stands for what the entry's statement has shown.
fn define_it(session: &mut Session, entry: &mut Entry, at: usize) -> bool {
    if entry.text_of(at) == "it" {
        return !entry.statements[at..].iter().any(|statement| statement.role == Role::Defines { it: true });
    }
    // A later statement may have been cancelled.
    session.control.resume();
    let (file, script) = (session.scripts.len(), entry.alone(at, DEFINES_IT));
    session.recalled.push((script.clone(), script.text.len() - script.text.trim_start().len()));
    let is_defined = !entry.defines_after(at) && session.compile(&script, false).is_ok();
    session.history.extend(is_defined.then_some(file));
    entry.statements[at].became_it = is_defined;
    is_defined
}

impl Session {
    /// Whether `it` was last defined by a [`Recall`], and not by the user.
    pub fn is_it_last_result(&self) -> bool {
        self.scope.definitions.get("it").is_some_and(|entry| entry.meaning == self.scope.last_result)
    }

    /// Goes by the statement's place, since a script is compiled again when its sources change.
    pub(super) fn note_last_result(&mut self, name: &str, global: Global, statement: Span) {
        let is_here = |(script, start): &(Script, usize)| *start == statement.start && script == self.script(statement);
        if name == "it" && self.recalled.iter().rev().any(is_here) {
            self.scope.last_result = Some(global);
        }
    }

    /// Makes errors that were found in a script's text alone, as the formatter's are, fit for [`Session::render`].
    pub fn adopt_errors(&mut self, script: &Script, errors: &[Diagnostic]) -> Vec<Diagnostic> {
        let file = self.number(script);
        errors.iter().map(|error| error.relocate(|span| Span { file, ..span })).collect()
    }
}
