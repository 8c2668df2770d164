//! Errors that point at a place in a script.

/// How many errors one run reports. A text that has more is hardly a script.
pub const MAX_ERRORS: usize = 1000;

/// A script's number among those that a session has read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct FileId(pub u32);

/// A range of bytes in a script.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Span {
    pub file: FileId,
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }
}

/// The kind of an error, under a name that stays the same when its wording changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Code {
    Syntax,
    Name,
    Type,
    Schema,
    Source,
    Export,
    Target,
    Data,
    Trace,
    /// An `assert` or `verify` failed.
    Assert,
    /// The caller gave the script a wrong parameter.
    Call,
    /// The one warning: nothing but null reaches an attribute.
    Unpopulated,
    Limit,
    /// A scheduler or a worker has failed.
    Cluster,
    Cancelled,
    Internal,
}

impl Code {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Whether a script runs in spite of it.
    pub fn is_warning(self) -> bool {
        self == Self::Unpopulated
    }
}

/// An error or a warning. `Place` is a [`Span`] everywhere but inside the type checker.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Diagnostic<Place = Span> {
    pub code: Code,
    pub title: String,
    /// The first label is where the error is; the others explain it.
    pub labels: Vec<(Place, String)>,
    pub hint: Option<String>,
}

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

impl<Place: Copy> Diagnostic<Place> {
    pub fn new(code: Code, title: impl Into<String>, place: Place, label: impl Into<String>) -> Self {
        Self { code, title: title.into(), labels: vec![(place, label.into())], hint: None }
    }

    pub fn place(&self) -> Place {
        self.labels[0].0
    }

    pub fn label(mut self, place: Place, label: impl Into<String>) -> Self {
        self.labels.push((place, label.into()));
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn relocate<Other>(&self, locate: impl Fn(Place) -> Other) -> Diagnostic<Other> {
        let labels = self.labels.iter();
        Diagnostic {
            code: self.code,
            title: self.title.clone(),
            labels: labels.map(|(place, text)| (locate(*place), text.clone())).collect(),
            hint: self.hint.clone(),
        }
    }
}

impl Diagnostic {
    /// A fault in iql itself.
    pub fn internal(cause: impl std::fmt::Display, statement: Span) -> Self {
        let error = Self::new(Code::Internal, format!("iql failed: {cause}"), statement, "while running this");
        error.hint("this is a fault in iql, not in the script; please report it with the script")
    }

    pub fn cancelled(statement: Span) -> Self {
        Self::new(Code::Cancelled, "cancelled", statement, "while running this")
    }
}
