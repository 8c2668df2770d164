//! Points an error of XML at its call, and into the path or the file that it is about.

use super::{Xml, lock};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::syntax::offset_in_literal;
use crate::xml::Error;

#[derive(Clone)]
pub enum Fault {
    InPath(Error),
    Other(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Fault {
    pub fn error(&self) -> &Error {
        let (Self::InPath(error) | Self::Other(error)) = self;
        error
    }
}

impl Xml {
    /// Where a fault is, if that is in a file or in a path that is a literal at `named_at`.
    fn locate(&self, fault: &Fault, named_at: Span) -> Option<Span> {
        let place = fault.error().place()?;
        if !place.file.name.is_empty() {
            return Some(Span { file: self.cite(&place.file), start: place.bytes.start, end: place.bytes.end });
        }
        let script = lock(&self.scripts).get(named_at.file.0 as usize)?.1.clone();
        let literal = Some(&script[named_at.start..named_at.end]).filter(|_| matches!(fault, Fault::InPath(_)))?;
        // An XRL script has its paths without quotes.
        let is_bare = literal == place.file.text;
        let at = |offset| Some(named_at.start + if is_bare { offset } else { offset_in_literal(literal, offset)? });
        Some(Span { start: at(place.bytes.start)?, end: at(place.bytes.end)?, ..named_at })
    }

    /// An error in the data is at its `call`, and any other where it can be mended.
    pub fn diagnostic(&self, fault: &Fault, code: Code, named_at: Span, call: Option<(Span, String)>) -> Diagnostic {
        let own = self.locate(fault, named_at).map(|span| (span, "here".to_owned()));
        let title = if own.is_some() { fault.error().message().into() } else { fault.error().to_string() };
        let call = call.filter(|_| code == Code::Data || own.is_none());
        Diagnostic { code, title, labels: call.into_iter().chain(own).collect(), hint: None }
    }
}
