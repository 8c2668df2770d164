//! The constants of a route: counts, times, and the places of its steps.

use super::Site;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::propagate::Millis;
use crate::propagate::route::Timeout;
use crate::session::Session;
use crate::session::compile::Checked;
use crate::syntax::tree::Inner;
use crate::value::{Name, Value, time};

impl Session {
    /// `file:line`. Lines are counted on from the last one asked for, since a script may have very many routes.
    pub(super) fn place(&mut self, span: Span) -> Name {
        let (last, line) = self.exchange.cursor;
        let (start, line) = if last.file == span.file && line > 0 { (last.start, line) } else { (0, 1) };
        let text = self.script(span).text.as_bytes();
        let between = memchr::memchr_iter(b'\n', &text[start.min(span.start)..start.max(span.start)]).count() as u64;
        self.exchange.cursor = (span, if start <= span.start { line + between } else { line - between });
        format!("{}:{}", self.script(span).name, self.exchange.cursor.1).into()
    }

    /// A constant of a route, as `read` takes it.
    fn setting<T>(
        &mut self,
        inner: &Inner,
        site: &Site,
        read: fn(&Value) -> Option<T>,
        title: &str,
        hint: &str,
    ) -> Checked<T> {
        let value = self.header(inner, &site.spans, &site.locals)?;
        read(&value).ok_or_else(|| {
            Diagnostic::new(Code::Type, title, site.spans.at(inner.spot), format!("this is {value}")).hint(hint).into()
        })
    }

    pub(super) fn count(&mut self, inner: &Inner, site: &Site) -> Checked<usize> {
        let read =
            |value: &Value| if let Value::Int(count @ 1..) = value { usize::try_from(*count).ok() } else { None };
        self.setting(inner, site, read, "this has to be a whole number from 1", "write `2`")
    }

    pub(super) fn duration(&mut self, inner: &Inner, site: &Site) -> Checked<Millis> {
        const A_THOUSAND_YEARS: u128 = 31_557_600_000_000;
        let read = |value: &Value| {
            Some(humantime::parse_duration(&value.plain()).ok()?.as_millis())
                .filter(|it| *it <= A_THOUSAND_YEARS)
                .map(|it| it as Millis)
        };
        self.setting(
            inner,
            site,
            read,
            "this is not a length of time",
            "write \"30 seconds\", \"2 hours\" or \"1 day 12 hours\"",
        )
    }

    pub(super) fn timeout(&mut self, inner: &Inner, is_until: bool, site: &Site) -> Checked<Timeout> {
        if !is_until {
            return self.duration(inner, site).map(Timeout::After);
        }
        let read = |value: &Value| time::parse_timestamp(&value.plain()).map(|micros| Timeout::At(micros / 1000));
        self.setting(inner, site, read, "this is not a moment", "write \"2027-01-31 18:00\", which is in UTC")
    }
}
