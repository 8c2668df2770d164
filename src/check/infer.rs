//! Hindley-Milner inference over one statement.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::observe::Watch;
use super::signature::{Demand, Shape, Signature, Ty};
use super::solver::{General, Solver};
use super::{Complaint, Environment};
use crate::diagnostic::Code;
use crate::syntax::tree::*;
use crate::value::{Name, Type, Value};

#[derive(Debug, PartialEq, Eq)]
pub struct Typed {
    /// The names that a `let` statement defines.
    pub defined: Environment,
    /// The type of a statement that is an expression.
    pub shown: Option<Arc<Signature>>,
    pub complaints: Vec<Complaint>,
}

pub fn infer(statement: &Statement, environment: &Environment) -> Typed {
    let mut inference = Inference::new(environment, None);
    inference.statement(statement);
    let Inference { mut solver, locals, shown, last, .. } = inference;
    solver.solve();
    let defined =
        locals.iter().map(|(name, general)| (name.clone(), Arc::new(solver.export(&general.signature)))).collect();
    let shown = shown.map(|general| Arc::new(solver.export(&general.signature)));
    if let (true, Some(spot)) = (solver.is_exhausted(), last) {
        let error =
            Complaint::new(Code::Limit, "the types here grow too large or nest too deep", spot, "in this expression");
        return Typed {
            defined: Vec::new(),
            shown: None,
            complaints: vec![
                error.hint("a type may nest 200 levels deep, each parameter being one, and have 250,000 parts"),
            ],
        };
    }
    Typed { defined, shown, complaints: solver.complaints }
}

pub(super) struct Inference<'a> {
    pub solver: Solver,
    outer: HashMap<&'a Name, &'a Signature>,
    pub locals: Vec<(Name, General)>,
    shown: Option<General>,
    /// The expression that was finished last, which in the end is an outermost one.
    last: Option<Spot>,
    pub watch: Option<Watch>,
}

impl<'a> Inference<'a> {
    pub fn new(environment: &'a Environment, watch: Option<Watch>) -> Self {
        let outer = environment.iter().map(|(name, signature)| (name, &**signature)).collect();
        Self { solver: Solver::default(), outer, locals: Vec::new(), shown: None, last: None, watch }
    }

    pub fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Show(query) => {
                let (outer, ty) = (self.solver.enter(), self.infer(query));
                self.shown = self.solver.leave(outer, &[ty]).pop();
            }
            Statement::Let(binding) | Statement::Param(binding) => self.define(binding),
            Statement::Assert(Assert { condition, .. }) => self.check(condition, &Ty::simple(Shape::Bool)),
            Statement::Step(Step { kind, operand: Operand::Query(condition), .. }) if &*kind.name == "Constraint" => {
                drop(self.infer(condition))
            }
            Statement::Step(Step { operand: Operand::Query(query), .. })
            | Statement::Source(Source { rows: SourceRows::Inline(query), .. }) => drop(self.element(query)),
            Statement::Source(Source { rows: SourceRows::File { location, options }, .. }) => {
                self.check(location, &Ty::simple(Shape::Text));
                options.iter().for_each(|options| drop(self.infer(options)));
            }
            Statement::Trace(trace) | Statement::LetTrace(_, trace) => {
                let row = self.row(&trace.query);
                self.bind(&trace.pattern, &row);
                trace.condition.iter().for_each(|condition| self.check(condition, &Ty::simple(Shape::Bool)));
                self.locals.clear();
            }
            Statement::Export(Export { query, location, options }) => {
                self.check(location, &Ty::simple(Shape::Text));
                [query].into_iter().chain(options).for_each(|expr| drop(self.infer(expr)));
            }
            Statement::Target(Target { query, location, options, .. }) => {
                self.element(query);
                self.check(location, &Ty::simple(Shape::Text));
                options.iter().for_each(|options| drop(self.infer(options)));
            }
            Statement::Activity(activity) => self.activity(activity),
            Statement::Explain(inner) => self.statement(inner),
            // What the others hold is checked when it is carried out.
            _ => {}
        }
    }

    fn activity(&mut self, Activity { name, inputs, parameters, body, rejects }: &Activity) {
        let outer = self.solver.enter();
        let mut types = inputs.iter().map(|(_, provider)| Ty::bag(self.element(provider))).collect_vec();
        types.extend(parameters.iter().map(|(_, value)| self.infer(value)));
        let names = inputs.iter().chain(parameters).map(|(name, _)| name.name.clone());
        self.locals.extend(names.zip(self.solver.leave(outer, &types)));
        inputs.iter().chain(parameters).zip(&types).for_each(|((name, _), ty)| self.see(name.spot, ty));
        let output = Ty::bag(self.element(body));
        self.locals.push((name.name.clone(), Solver::monomorphic(output)));
        rejects.iter().for_each(|rejects| drop(self.element(rejects)));
        self.locals.clear();
    }

    fn check(&mut self, expr: &Expr, expected: &Ty) {
        let found = self.infer(expr);
        self.solver.expect(expr.spot, &found, expected);
    }

    /// The type of the elements of an expression that has to be a bag.
    pub fn element(&mut self, bag: &Expr) -> Ty {
        let element = self.solver.fresh();
        self.check(bag, &Ty::bag(element.clone()));
        element
    }

    /// The type of a bag's elements, or of a single value.
    pub fn row(&mut self, query: &Expr) -> Ty {
        let query = self.infer(query);
        self.solver.solve();
        match self.solver.shallow(&query) {
            Ty::Known(Shape::Bag, element) => element[0].clone(),
            single => single,
        }
    }

    fn field(&mut self, record: Ty, field: &Word) -> Ty {
        self.see_record(field.spot, &record);
        let ty = self.solver.demand(Demand::Field(field.name.clone()), [record], field.spot);
        self.see(field.spot, &ty);
        ty
    }

    pub fn name(&mut self, word: &Word, ty: Ty) {
        self.see(word.spot, &ty);
        self.locals.push((word.name.clone(), Solver::monomorphic(ty)));
    }

    pub fn infer(&mut self, expr: &Expr) -> Ty {
        let outer = self.locals.len();
        let ty = crate::stack::grow(|| self.infer_kind(expr));
        self.locals.truncate(outer);
        self.last = Some(expr.spot);
        self.see(expr.spot, &ty);
        ty
    }

    fn infer_kind(&mut self, expr: &Expr) -> Ty {
        match &expr.kind {
            ExprKind::Literal(value) => Ty::of(&Type::of_scalar(value), &mut || self.solver.fresh()),
            ExprKind::Name(name) => self.lookup(name, expr.spot),
            ExprKind::Scheme(scheme) => self.lookup(&scheme.key(), expr.spot),
            ExprKind::Sql(text) => self.lookup(&text.sql_key(), expr.spot),
            ExprKind::Wildcard | ExprKind::Broken => self.solver.fresh(),
            ExprKind::Tuple(parts) => Ty::new(Shape::Tuple, parts.iter().map(|part| self.infer(part))),
            ExprKind::Record(entries) => self.record(entries, expr.spot),
            ExprKind::Bag(elements) => {
                let element = self.solver.fresh();
                elements.iter().for_each(|item| self.check(item, &element));
                Ty::bag(element)
            }
            ExprKind::Comprehension(head, qualifiers) => {
                qualifiers.iter().for_each(|qualifier| self.qualifier(qualifier));
                Ty::bag(self.infer(head))
            }
            ExprKind::Field(record, field) => {
                let record = self.infer(record);
                self.field(record, field)
            }
            ExprKind::Apply(function, arguments) => {
                let ty = self.infer(function);
                let arguments = arguments.iter().map(|argument| (self.infer(argument), argument.spot)).collect_vec();
                self.apply(ty, function.spot, &arguments)
            }
            ExprKind::Lambda(lambda) => {
                let parameters = lambda.parameters.iter().map(|_| self.solver.fresh()).collect_vec();
                lambda.parameters.iter().zip(&parameters).for_each(|(pattern, ty)| self.bind(pattern, ty));
                let body = self.infer(&lambda.body);
                parameters.into_iter().rfold(body, |result, parameter| Ty::function(parameter, result))
            }
            ExprKind::Let(binding, body) => {
                self.define(binding);
                self.infer(body)
            }
            ExprKind::If(parts) => {
                self.check(&parts[0], &Ty::simple(Shape::Bool));
                let ty = self.infer(&parts[1]);
                self.check(&parts[2], &ty);
                ty
            }
            ExprKind::Not(operand) | ExprKind::Negate(operand) => {
                let ty = Ty::simple(if matches!(expr.kind, ExprKind::Not(_)) { Shape::Bool } else { Shape::Number });
                self.check(operand, &ty);
                ty
            }
            ExprKind::Chain(first, links) => {
                self.reject_null_comparison(first, &links[0]);
                let start = (self.infer(first), first.spot);
                links.iter().fold(start, |left, link| (self.operate(left, link), link.spot)).0
            }
        }
    }

    pub fn lookup(&mut self, name: &Name, spot: Spot) -> Ty {
        match (self.locals.iter().rfind(|(local, _)| local == name), self.outer.get(name)) {
            (Some((_, general)), _) => self.solver.instantiate(general, spot),
            (None, Some(signature)) => self.solver.import(signature, spot),
            (None, None) => self.solver.fresh(),
        }
    }

    fn record(&mut self, entries: &[Entry], spot: Spot) -> Ty {
        let (mut record, mut fields) = (None, Vec::new());
        let merge = |solver: &mut Solver, record: Option<Ty>, more: Ty, spot| match record {
            Some(record) => solver.demand(Demand::Merge, [record, more], spot),
            None => more,
        };
        for entry in entries {
            match entry {
                Entry::Field(field, value) => {
                    let ty = self.infer(value);
                    self.see(field.spot, &ty);
                    fields.push((field.name.clone(), ty));
                }
                Entry::Spread(copied) => {
                    let before = merge(&mut self.solver, record, Ty::record(fields.drain(..)), spot);
                    let more = self.infer(copied);
                    record = Some(merge(&mut self.solver, Some(before), more, copied.spot));
                }
            }
        }
        merge(&mut self.solver, record, Ty::record(fields), spot)
    }

    fn apply(&mut self, mut function: Ty, spot: Spot, arguments: &[(Ty, Spot)]) -> Ty {
        for (taken, (argument, at)) in arguments.iter().enumerate() {
            let (parameter, result) = (self.solver.fresh(), self.solver.fresh());
            if !self.solver.unify(&function, &Ty::function(parameter.clone(), result.clone()), 0) {
                let hint = "arguments follow their function, `f x y`, and an inner call goes in brackets, `f (g x)`; is an operator or a `;` missing?";
                match taken {
                    0 => self.solver.complain(spot, "this is not a function", &function, hint),
                    _ => self.solver.complain(*at, "one argument too many", argument, hint),
                }
                return result;
            }
            // The other arguments would only repeat this error in other words.
            if !self.solver.expect(*at, argument, &parameter) {
                return self.solver.fresh();
            }
            function = result;
        }
        function
    }

    fn operate(&mut self, left: (Ty, Spot), link: &Link) -> Ty {
        let right = (self.infer(&link.operand), link.operand.spot);
        let signature = match link.operator {
            Operator::Pipe => return self.apply(right.0, right.1, &[left]),
            Operator::Or | Operator::And => "bool -> bool -> bool",
            Operator::Compare(_) => "a -> a -> bool",
            Operator::Coalesce => "a -> a -> a",
            Operator::Append => "a -> a -> a where append a",
            Operator::Monus => "[ a ] -> [ a ] -> [ a ]",
            Operator::Add | Operator::Subtract | Operator::Multiply | Operator::Divide => "number -> number -> number",
        };
        let operator = self.solver.import(&Signature::parse(signature), left.1);
        self.apply(operator, link.spot, &[left, right])
    }

    fn reject_null_comparison(&mut self, first: &Expr, link: &Link) {
        let is_null = |expr: &Expr| expr.kind == ExprKind::Literal(Value::Null);
        if matches!(link.operator, Operator::Compare(_)) && (is_null(first) || is_null(&link.operand)) {
            let error = Complaint::new(Code::Type, "a comparison with `null` is never true", link.spot, "always null");
            self.solver.complaints.push(error.hint("write `isNull x`, or `not (isNull x)`"));
        }
    }

    fn qualifier(&mut self, qualifier: &Qualifier) {
        match qualifier {
            Qualifier::Generator(Binding { pattern, value }) => {
                let element = self.element(value);
                self.bind(pattern, &element);
            }
            Qualifier::Let(binding) => self.define(binding),
            Qualifier::Condition(condition, reason) => {
                self.check(condition, &Ty::simple(Shape::Bool));
                reason.iter().for_each(|reason| self.check(reason, &Ty::simple(Shape::Text)));
            }
        }
    }

    /// Binds a `let`'s names to polymorphic types.
    fn define(&mut self, binding: &Binding) {
        let (outer, first) = (self.solver.enter(), self.locals.len());
        let value = self.infer(&binding.value);
        self.bind(&binding.pattern, &value);
        let (names, types): (Vec<_>, Vec<_>) =
            self.locals.drain(first..).map(|(name, general)| (name, general.signature.ty)).unzip();
        self.locals.extend(names.into_iter().zip(self.solver.leave(outer, &types)));
    }

    fn bind(&mut self, pattern: &Pattern, ty: &Ty) {
        crate::stack::grow(|| match pattern {
            Pattern::Wildcard => {}
            Pattern::Bind(word) => self.name(word, ty.clone()),
            Pattern::Constant(constant) => self.check(constant, ty),
            Pattern::Tuple(parts, spot) => {
                let types = parts.iter().map(|_| self.solver.fresh()).collect_vec();
                self.solver.expect(*spot, ty, &Ty::new(Shape::Tuple, types.clone()));
                parts.iter().zip(&types).for_each(|(part, ty)| self.bind(part, ty));
            }
            Pattern::Record(fields) => {
                for (field, part) in fields {
                    let ty = self.field(ty.clone(), field);
                    self.bind(part, &ty);
                }
            }
        });
    }
}
