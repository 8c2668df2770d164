//! What inference knows at one place of a statement, for an editor. It also looks into pathways and routes, which are
//! otherwise checked only where they are used.

use super::Environment;
use super::infer::Inference;
use super::signature::{Shape, Signature, Ty};
use super::solver::Solver;
use crate::syntax::route::{Call, Count, Group, Routing, aspect_name};
use crate::syntax::tree::*;
use crate::value::Name;

pub struct Observed<T = Signature> {
    /// The type of the expression, variable or field that stands there.
    pub ty: Option<T>,
    /// What the field there is asked of.
    pub record: Option<T>,
    /// The local names in scope, the innermost last.
    pub locals: Vec<(Name, T)>,
}

pub(super) struct Watch {
    spot: Spot,
    seen: Observed<Ty>,
}

pub fn observe(statement: &Statement, environment: &Environment, spot: Spot) -> Observed {
    let watch = Watch { spot, seen: Observed { ty: None, record: None, locals: Vec::new() } };
    let mut inference = Inference::new(environment, Some(watch));
    inference.whole(statement);
    let (mut solver, seen) = (inference.solver, inference.watch.expect("it was given one").seen);
    solver.solve();
    let mut export = |ty: Ty| solver.export(&Signature::plain(&ty));
    Observed {
        ty: seen.ty.map(&mut export),
        record: seen.record.map(&mut export),
        locals: seen.locals.into_iter().map(|(name, ty)| (name, export(ty))).collect(),
    }
}

impl Inference<'_> {
    /// A function and its application may share a spot, and then the function counts.
    pub(super) fn see(&mut self, spot: Spot, ty: &Ty) {
        if let Some(Watch { seen, .. }) = self.watch.as_mut().filter(|it| it.spot == spot && it.seen.ty.is_none()) {
            seen.ty = Some(ty.clone());
            seen.locals = self.locals.iter().map(|(name, local)| (name.clone(), local.signature.ty.clone())).collect();
        }
    }

    pub(super) fn see_record(&mut self, field: Spot, record: &Ty) {
        if let Some(watch) = self.watch.as_mut().filter(|watch| watch.spot == field) {
            watch.seen.record = Some(record.clone());
        }
    }

    fn block<'s>(&mut self, body: impl IntoIterator<Item = &'s Inner>) {
        body.into_iter().for_each(|inner| crate::stack::grow(|| self.whole(&inner.statement)));
    }

    fn template(&mut self, parameters: &[Word], body: &[Inner]) {
        let outer = self.locals.len();
        for parameter in parameters {
            let ty = self.solver.fresh();
            self.name(parameter, ty);
        }
        self.block(body);
        self.locals.truncate(outer);
    }

    fn whole(&mut self, statement: &Statement) {
        match statement {
            Statement::Pathway(pathway) => self.template(&pathway.parameters, &pathway.body),
            Statement::Construct(construct) => self.template(&construct.labels, &construct.rules),
            Statement::Language(constructs) => self.block(constructs),
            Statement::Apply(apply) => self.block(&apply.arguments),
            Statement::For(variable, bag, body) => {
                let (outer, element) = (self.locals.len(), self.element(bag.expression()));
                self.name(variable, element);
                self.block(body);
                self.locals.truncate(outer);
            }
            Statement::If(condition, yes, no) => self.block([condition].into_iter().chain(yes).chain(no)),
            Statement::Routing(routing) => self.routing(routing),
            Statement::Trace(trace) | Statement::LetTrace(_, trace) => {
                self.statement(statement);
                trace.stops.iter().for_each(|stop| drop(self.infer(stop)));
            }
            _ => self.statement(statement),
        }
    }

    /// A system's type is a record of its schemas.
    fn routing(&mut self, routing: &Routing) {
        match routing {
            Routing::Route(route) => self.template(&route.parameters, &route.body),
            Routing::Arm { from, name, by } => {
                let named = self.infer(from);
                let ty = match (&from.kind, self.solver.shallow(&named)) {
                    (ExprKind::Name(_), Ty::Known(Shape::Record(_), only)) if only.len() == 1 => only[0].clone(),
                    (_, schema) => schema,
                };
                self.message(name, ty);
                self.block(by);
            }
            Routing::Transform(Call { message, value, name }) => {
                let made = self.row(value.expression());
                self.message(name.as_ref().unwrap_or(message), made);
            }
            Routing::Filter(Call { message, value, name }) => {
                self.block([value]);
                let kept = self.recall(message);
                name.iter().for_each(|name| self.message(name, kept.clone()));
            }
            Routing::Propagate { message, to, .. } => {
                self.recall(message);
                self.infer(to);
            }
            Routing::Exec { command, input } => {
                self.block([command]);
                input.iter().for_each(|input| drop(self.recall(input)));
            }
            Routing::Publish(query, to) => {
                self.block([query]);
                self.infer(to);
            }
            other => self.block(inside(other)),
        }
    }

    fn message(&mut self, name: &Word, ty: Ty) {
        self.locals.push((aspect_name("before", &name.name).into(), Solver::monomorphic(ty.clone())));
        self.name(name, ty);
    }

    fn recall(&mut self, message: &Word) -> Ty {
        let ty = self.lookup(&message.name, message.spot);
        self.see(message.spot, &ty);
        ty
    }
}

/// The expressions and steps of a statement about routes, where it is nothing but a list of them and some words.
pub fn inside(routing: &Routing) -> Vec<&Inner> {
    fn counted(count: &Count) -> Option<&Inner> {
        if let Count::First(count) = count { Some(count) } else { None }
    }
    match routing {
        Routing::System(_, Some((place, options)), _) | Routing::Xrl(_, place, options) => {
            [place].into_iter().chain(options).collect()
        }
        Routing::Dependency(_, _, arguments) => arguments.iter().collect(),
        Routing::Send(send) => [&send.body].into_iter().chain(&send.before).chain(&send.cause).collect(),
        Routing::Advance(time) => vec![time],
        Routing::Wait { arms, count, timeout } => {
            let late = timeout.iter().flat_map(|timeout| [&timeout.time].into_iter().chain(&timeout.fallback));
            count.iter().filter_map(counted).chain(arms).chain(late).collect()
        }
        Routing::Group(Group::Partial(count, _), body) => counted(count).into_iter().chain(body).collect(),
        Routing::Group(_, body) => body.iter().collect(),
        Routing::While(condition, body) => [condition].into_iter().chain(body).collect(),
        _ => Vec::new(),
    }
}
