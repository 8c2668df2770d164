//! The constants of a route: conflict policies, counts, times, and the places of its steps.

use itertools::Itertools;

use super::Site;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::propagate::Millis;
use crate::propagate::network::{Endpoint, Field, Form};
use crate::propagate::route::{Policy, Timeout};
use crate::session::Session;
use crate::session::compile::Checked;
use crate::session::pathway::Argument;
use crate::syntax::tree::{Inner, Word};
use crate::value::{Name, Type, Value, time};

pub fn policy(words: &[Word], to: &Endpoint, site: &Site) -> Checked<Option<Policy>> {
    let (Some(first), Some(last)) = (words.first(), words.last()) else { return Ok(None) };
    let span = site.spans.at(first.spot).to(site.spans.at(last.spot));
    let refuse = |title: String, hint: &str| Err(Diagnostic::new(Code::Schema, title, span, "here").hint(hint).into());
    let (Form::Record(Field::Record(fields)), [_, ..]) = (&to.form, &to.key[..]) else {
        return refuse(
            format!("`{}` has no key, and so no rows to conflict", to.name),
            "declare it as a record with a `key`",
        );
    };
    Ok(Some(match words.iter().map(|word| &*word.name).collect_vec()[..] {
        ["keep", "source"] => Policy::KeepSource,
        ["keep", "target"] => Policy::KeepTarget,
        ["park"] => Policy::Park,
        ["newest", name] => {
            let name = if let Some(Argument::Value { text: Some(text), .. }) = site.locals.argument(name) {
                text
            } else {
                name
            };
            let is_ordered = |ty: Type| ty.is_number() || matches!(ty, Type::Text | Type::Date | Type::Timestamp);
            match fields.iter().position(|(own, field)| **own == *name && is_ordered(field.ty())) {
                Some(place) => Policy::Newest(place),
                None => {
                    return refuse(
                        format!("`{}` has no field `{name}` to compare", to.name),
                        "name a timestamp, a date or a version number",
                    );
                }
            }
        }
        _ => {
            return refuse("unknown policy".into(), "write `keep source`, `keep target`, `newest FIELD` or `park`");
        }
    }))
}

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
            "write \"30 seconds\", \"2 hours\" or \"1 day 12 hours\", up to 1000 years",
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
