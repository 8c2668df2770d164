//! The statements about systems and routes, and the grammar's actions for them.

use std::sync::Arc;

use super::build::Builder;
use super::tree::*;

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Routing {
    /// A name, where it is and with which options, and its schemas.
    System(Word, Option<(Inner, Option<Inner>)>, Vec<Inner>),
    Route(Arc<Pathway>),
    /// A name, a template and its arguments.
    Dependency(Word, Word, Vec<Inner>),
    /// A name, a file and the values of its placeholders.
    Xrl(Word, Inner, Option<Inner>),
    Send(Send),
    Receive(Word),
    Advance(Inner),
    /// A query and its destination.
    Publish(Inner, Expr),

    // The rest stand in the blocks of those.
    Schema {
        name: Word,
        form: Expr,
        key: Vec<Word>,
    },
    Arm {
        from: Expr,
        name: Word,
        by: Option<Inner>,
    },
    /// Without a count, it waits for all of its arms.
    Wait {
        arms: Vec<Inner>,
        count: Option<Count>,
        timeout: Option<Timeout>,
    },
    Transform(Call),
    Filter(Call),
    Propagate {
        message: Word,
        to: Expr,
        action: Option<Word>,
        policy: Vec<Word>,
    },
    /// The command is a tuple.
    Exec {
        command: Inner,
        input: Option<Word>,
    },
    Group(Group, Vec<Inner>),
    While(Inner, Vec<Inner>),
    Stop,
    Terminate,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Send {
    pub system: Word,
    pub schema: Option<Word>,
    pub action: Word,
    pub body: Inner,
    pub before: Option<Inner>,
    pub cause: Option<Inner>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub message: Word,
    /// The function, applied to the message.
    pub value: Inner,
    pub name: Option<Word>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Timeout {
    /// Whether the time is a moment, and not a length.
    pub is_until: bool,
    pub time: Inner,
    pub fallback: Vec<Inner>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Count {
    None,
    One,
    First(Inner),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Group {
    Sequence,
    Parallel,
    /// A `parallel` that goes on once so many of its branches have finished, and whether it cancels the rest.
    Partial(Count, bool),
    AnyOrder,
    Choice,
}

impl Routing {
    pub(super) fn blocks(&self) -> [&[Inner]; 2] {
        match self {
            Self::Route(route) => [&route.body, &[]],
            Self::System(.., body) | Self::Group(_, body) | Self::While(_, body) => [body, &[]],
            Self::Wait { arms, timeout, .. } => [arms, timeout.as_ref().map_or(&[], |it| &it.fallback)],
            _ => [&[], &[]],
        }
    }
}

impl From<Routing> for Statement {
    fn from(routing: Routing) -> Self {
        Self::Routing(Box::new(routing))
    }
}

/// What an expression calls `action m` or `before m`.
pub fn aspect_name(aspect: &str, message: &str) -> String {
    format!("{aspect} {message}")
}

fn word(expr: &Expr) -> &str {
    if let ExprKind::Name(name) = &expr.kind { name } else { "" }
}

impl Builder<'_> {
    /// `function message`, standing where the function is.
    pub fn applied(&mut self, function: Expr, message: &Word) -> Inner {
        let argument = Expr { kind: ExprKind::Name(message.name.clone()), spot: message.spot, height: 1 };
        let (spot, height) = (function.spot, function.height + 1);
        self.alone(Expr { kind: ExprKind::Apply(Box::new(function), vec![argument]), spot, height })
    }

    pub fn condition_with(&mut self, message: Expr, function: Expr) -> Inner {
        let ExprKind::Name(name) = message.kind else {
            self.report(
                message.spot,
                "`with` follows the name of a message",
                "not a name",
                "write `(p with xpath \"...\")`",
            );
            return self.alone(message);
        };
        self.applied(function, &Word { name, spot: message.spot })
    }

    pub fn arm(&mut self, from: Expr, name: Option<Word>, by: Option<Expr>) -> Statement {
        let name = name.unwrap_or_else(|| match &from.kind {
            ExprKind::Field(_, schema) => schema.clone(),
            _ => Word { name: word(&from).into(), spot: from.spot },
        });
        let by = by.map(|key| match &key.kind {
            ExprKind::Lambda(_) => self.applied(key, &name),
            ExprKind::Name(function) if *function != name.name => self.applied(key, &name),
            ExprKind::Apply(function, path) if word(function) == "xpath" && path.len() == 1 => self.applied(key, &name),
            _ => self.alone(key),
        });
        Routing::Arm { from, name, by }.into()
    }

    pub fn wait_for_several(
        &mut self,
        mode: Word,
        count: Option<Expr>,
        arms: Vec<Inner>,
        timeout: Option<Timeout>,
    ) -> Statement {
        let count = match (&*mode.name, count) {
            ("all", None) => None,
            ("any", None) => Some(Count::One),
            ("first", Some(count)) => Some(Count::First(self.alone(count))),
            _ => return self.refuse(mode.spot, "write `wait all`, `wait any` or `wait first 2`"),
        };
        Routing::Wait { arms, count, timeout }.into()
    }

    pub fn group(&mut self, head: Word, rest: Vec<Expr>, body: Vec<Inner>) -> Statement {
        let group = match (&*head.name, &rest.iter().map(word).collect::<Vec<_>>()[..]) {
            ("sequence", []) => Group::Sequence,
            ("choice", []) => Group::Choice,
            ("any", ["order"]) => Group::AnyOrder,
            ("parallel", [] | ["all"]) => Group::Parallel,
            ("parallel", ["none"]) => Group::Partial(Count::None, false),
            ("parallel", ["first", _] | ["first", _, "cancel"]) => {
                let (cancels, count) = (rest.len() == 3, rest.into_iter().nth(1).expect("it has a count"));
                Group::Partial(Count::First(self.alone(count)), cancels)
            }
            _ => {
                let hint = "write `sequence`, `choice`, `any order`, `parallel`, `parallel none`, `parallel first 2` or `parallel first 2 cancel`";
                return self.refuse(head.spot, hint);
            }
        };
        Routing::Group(group, body).into()
    }

    pub fn exec(&mut self, command: Expr, input: Option<Word>) -> Statement {
        match command.kind {
            ExprKind::Bag(parts) if !parts.is_empty() => {
                Routing::Exec { command: self.alone(Expr { kind: ExprKind::Tuple(parts), ..command }), input }.into()
            }
            _ => self.refuse(
                command.spot,
                "list the program and each argument, as in `exec [\"./notify\", p.name]`; no shell splits them",
            ),
        }
    }

    fn refuse(&mut self, spot: Spot, hint: &str) -> Statement {
        self.report(spot, "a route has no such step", "here", hint);
        Statement::Broken(Vec::new())
    }
}
