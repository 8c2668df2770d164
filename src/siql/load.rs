//! The activities and targets of a script, as the steps that stand for them.

use super::{Expr, StepId};
use crate::diagnostic::Span;
use crate::value::Name;

#[derive(Clone, Debug)]
pub struct Activity {
    pub name: Name,
    /// Each input is a step of its own, which passes on the rows of its provider.
    pub inputs: Vec<(Name, StepId)>,
    pub parameters: Vec<(Name, Parameter)>,
    pub output: StepId,
    /// The first input without the rows for which an expression fails, if the activity rejects those.
    pub screened: Option<StepId>,
    /// Whether it ends in `rejects QUERY`.
    pub states_rejects: bool,
    /// These are there once the script uses them.
    pub rejects: Option<StepId>,
    pub reasons: Option<StepId>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Parameter {
    /// A step of its own, like an input.
    Recordset(StepId),
    Constant(Expr),
    /// It has been applied wherever the activity uses it.
    Function,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub name: Name,
    /// A step of its own.
    pub rows: StepId,
    /// The file or database, without secrets. A view that is published to no table has none.
    pub location: Name,
    pub table: Option<Name>,
    /// The declared columns that its query lacks.
    pub unpopulated: Vec<Name>,
    pub span: Span,
}
