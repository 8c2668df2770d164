//! Draws a diagnostic beside the lines that it points at.

use ariadne::{Color, Config, IndexType, Label, Report, ReportKind};

use super::Session;
use crate::diagnostic::{Diagnostic, Span};

/// A line longer than this is not drawn, since it would bury the message.
const LONGEST_LINE: usize = 1000;

impl Session {
    /// The diagnostic as a person reads it, with or without terminal colours.
    pub fn render(&self, diagnostic: &Diagnostic, colour: bool) -> String {
        let Diagnostic { code, title, labels, hint } = diagnostic;
        if labels.iter().any(|(span, _)| self.lines_around(*span).lines().any(|line| line.len() > LONGEST_LINE)) {
            let (span, hint) =
                (diagnostic.place(), hint.as_ref().map(|hint| format!("   Help: {hint}\n")).unwrap_or_default());
            let before = &self.script(span).text[..span.start];
            let column = 1 + before.rsplit('\n').next().unwrap_or_default().chars().count();
            return format!(
                "[{}] Error: {title}\n   at {}:{}:{column}: {}\n{hint}",
                code.name(),
                self.script(span).name,
                self.line(span),
                labels[0].1
            );
        }
        let place = |span: Span| (Shown(span.file.0, &self.script(span).name), span.start..span.end);
        let config = Config::new().with_index_type(IndexType::Byte).with_color(colour);
        let drawn = labels.iter().enumerate().map(|(index, (span, text))| {
            Label::new(place(*span)).with_message(text).with_color(if index == 0 { Color::Red } else { Color::Blue })
        });
        let report = Report::build(ReportKind::Error, place(diagnostic.place()))
            .with_config(config)
            .with_code(code.name())
            .with_message(title);
        let mut report = report.with_labels(drawn);
        report.with_helps(hint);
        let mut text = Vec::new();
        // The newline lets a label stand at the very end of a script.
        let sources =
            ariadne::FnCache::new(|file: &Shown| Ok::<_, ()>(format!("{}\n", self.scripts[file.0 as usize].text)));
        report.finish().write(sources, &mut text).expect("writing to memory cannot fail");
        String::from_utf8_lossy(&text).lines().map(|line| format!("{}\n", line.trim_end())).collect()
    }

    /// The whole lines that a span touches.
    fn lines_around(&self, span: Span) -> &str {
        let text = &self.script(span).text;
        let start = text[..span.start].rfind('\n').map_or(0, |newline| newline + 1);
        &text[start..text[span.end..].find('\n').map_or(text.len(), |newline| span.end + newline)]
    }
}

/// A script's number and name. Two entries of the REPL may share the name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Shown<'a>(u32, &'a str);

impl std::fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.1)
    }
}
