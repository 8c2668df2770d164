//! Draws a diagnostic beside the lines that it points at.

use std::collections::HashMap;

use ariadne::{Color, Config, FnCache, Label, Report, ReportKind, Source};
use itertools::Itertools;

use super::Session;
use crate::diagnostic::{Diagnostic, FileId, Span};
use crate::io::secret;
use crate::text::is_unsafe;

/// A line longer than this is not drawn, since it would bury the message.
const LONGEST_LINE: usize = 1000;

impl Session {
    /// The diagnostic as a person reads it, with or without terminal colours.
    pub fn render(&self, diagnostic: &Diagnostic, colour: bool) -> String {
        let Diagnostic { code, title, labels, hint } = diagnostic;
        let is_long = |span| self.text(self.lines_around(span)).lines().any(|line| line.len() > LONGEST_LINE);
        if labels.iter().any(|(span, _)| is_long(*span)) {
            return harmless(&self.render_without_lines(diagnostic));
        }
        // Only the lines from a script's first label to its last are laid out, however long it is.
        let excerpts: HashMap<FileId, Span> = labels
            .iter()
            .map(|(span, _)| self.lines_around(*span))
            .into_grouping_map_by(|lines| lines.file)
            .reduce(|a, _, b| Span { start: a.start.min(b.start), end: a.end.max(b.end), ..a });
        // Empty lines stand for those above them, to keep the numbering.
        let above = |lines: Span| self.line(lines) as usize - 1;
        let shown = |span: Span| Shown(span.file.0, &self.script(span).name);
        let place = |span: Span| {
            let lines = excerpts[&span.file];
            let offset = |end| above(lines) + self.text(Span { end, ..lines }).chars().count();
            (shown(span), offset(span.start)..offset(span.end))
        };
        let (kind, own_colour) =
            if code.is_warning() { (ReportKind::Warning, Color::Yellow) } else { (ReportKind::Error, Color::Red) };
        // In the order of the text, the labels of one script share one excerpt.
        let drawn = labels.iter().enumerate().sorted_by_key(|(_, (span, _))| *span).map(|(index, (span, text))| {
            let colour = if index == 0 { own_colour } else { Color::Blue };
            Label::new(place(*span)).with_message(harmless(text)).with_color(colour)
        });
        let mut report = Report::build(kind, place(diagnostic.place()))
            .with_config(Config::new().with_color(colour))
            .with_code(code.name())
            .with_message(harmless(title))
            .with_labels(drawn);
        report.with_helps(hint.as_deref().map(harmless));
        let sources = excerpts.values().map(|&lines| {
            // The newline lets a label stand at the very end of a script.
            let text = harmless(&format!("{}\n", self.secrets.masked(self.text(lines))));
            (shown(lines), Source::from("\n".repeat(above(lines)) + &text))
        });
        let (sources, mut text) = (FnCache::new(|_: &Shown| Err(())).with_sources(sources.collect()), Vec::new());
        report.finish().write(sources, &mut text).expect("writing to memory cannot fail");
        String::from_utf8_lossy(&text).lines().map(|line| format!("{}\n", line.trim_end())).collect()
    }

    fn render_without_lines(&self, Diagnostic { code, title, labels, hint }: &Diagnostic) -> String {
        let places = labels.iter().map(|(span, label)| {
            let column = 1 + self.text(Span { end: span.start, ..self.lines_around(*span) }).chars().count();
            format!("   at {}:{}:{column}: {label}\n", self.script(*span).name, self.line(*span))
        });
        let hint = hint.as_ref().map(|hint| format!("   Help: {hint}\n"));
        let kind = if code.is_warning() { ReportKind::Warning } else { ReportKind::Error };
        format!("[{}] {kind}: {title}\n{}", code.name(), places.chain(hint).format(""))
    }

    fn text(&self, span: Span) -> &str {
        &self.script(span).text[span.start..span.end]
    }

    /// The whole lines that a span touches.
    fn lines_around(&self, span: Span) -> Span {
        let text = &self.script(span).text;
        let start = text[..span.start].rfind('\n').map_or(0, |newline| newline + 1);
        Span { start, end: text[span.end..].find('\n').map_or(text.len(), |newline| span.end + newline), ..span }
    }
}

/// The text with a stand-in for each character of a password, and each that a terminal would obey.
/// One for one, so labels keep their places.
fn harmless(text: &str) -> String {
    let text = secret::masked(text);
    let shown = |(at, character)| match character {
        '\n' | '\t' => character,
        '\r' if text[at..].starts_with("\r\n") => ' ',
        _ if is_unsafe(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.char_indices().map(shown).collect()
}

/// A script's number and name. Two entries of the REPL may share the name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Shown<'a>(u32, &'a str);

impl std::fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&harmless(self.1))
    }
}
