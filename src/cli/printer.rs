//! Puts outcomes on standard output, in the chosen format.

use std::io::{self, BufWriter, Write};

use iql::output::{Style, write_csv, write_json, write_table};
use iql::{Answer, Control, Outcome};

use super::screened::Screened;
use super::{Format, Settings, terminal};

pub struct Printer {
    pub control: Control,
    /// Whether a person reads the results in the REPL, and can ask about their rows.
    pub is_at_prompt: bool,
    /// How many rows an earlier page has shown.
    pub skip: usize,
    /// Whether the next outcome needs a blank line to set it apart.
    pub follows_another: bool,
}

impl Printer {
    pub fn print(&mut self, outcome: &Outcome, settings: &Settings) -> io::Result<()> {
        let out = Screened::new(Cancellable(&self.control), settings.format, &outcome.answer);
        let mut out = BufWriter::with_capacity(1 << 16, out);
        let follows_another = std::mem::replace(&mut self.follows_another, true);
        let mut remarks = Vec::new();
        match settings.format {
            Format::Json => write_json(&mut out, outcome, settings.timing)?,
            Format::Table => {
                out.write_all(if follows_another { b"\n" } else { b"" })?;
                write_table(&mut out, outcome, &self.style(&outcome.answer))?;
            }
            Format::Csv => {
                out.write_all(if follows_another { b"\r\n" } else { b"" })?;
                remarks.extend(formulas_remark(write_csv(&mut out, outcome)?));
                if let Answer::Trace(trace) = &outcome.answer {
                    remarks.extend(trace.note.iter().map(|note| format!("Note: {note}")));
                }
            }
        }
        out.flush()?;
        if settings.timing && settings.format != Format::Json {
            remarks.push(format!("Time: {:.3} ms", outcome.elapsed.as_secs_f64() * 1000.0));
        }
        remarks.iter().for_each(|remark| terminal::tell(remark));
        Ok(())
    }

    /// Asked anew for each outcome, since a window can be resized.
    fn style(&self, answer: &Answer) -> Style {
        let width = terminal::width();
        let advice = width.map(|_| match answer {
            _ if !self.is_at_prompt => "`--limit all` shows the rest",
            Answer::Bag(_) | Answer::Trace(_) => "`:more` shows more",
            _ => "`:limit all` shows the rest",
        });
        let colour = terminal::has_colour(&io::stdout());
        Style { width, colour, advice, is_numbered: self.is_at_prompt, skip: self.skip }
    }
}

fn formulas_remark(defused: usize) -> Option<String> {
    let cells = iql::output::counted(defused, "cell");
    (defused > 0).then(|| format!("Note: {cells} that a spreadsheet would run as a formula got a leading '"))
}

/// Standard output that fails after Ctrl-C, so that a long result stops too.
struct Cancellable<'a>(&'a Control);

impl Write for Cancellable<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.is_cancelled() {
            // Part of a row may be waiting, and must not turn up before the next result.
            return self.flush().and(Err(io::Error::other("cancelled")));
        }
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
