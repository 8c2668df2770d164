//! An activity: a view over named inputs and parameters, which knows the rows that it rejects.

use std::sync::Arc;

use super::meaning::{Meaning, Scope, misuse};
use super::query::{Nested, QueryId};
use super::rejects::{Quote, text};
use super::{Context, Lowering};
use crate::diagnostic::{Result, Span};
use crate::siql::{Activity, Expr, Parameter, widen};
use crate::syntax::tree;
use crate::value::Value;

/// What an activity's rejects are made from, which is done only when they are needed.
#[derive(Clone)]
pub struct Rejection {
    /// The first input, without the rows that `failed`.
    input: QueryId,
    output: QueryId,
    /// Pairs `(error, row)`.
    failed: Option<QueryId>,
    /// The rejects, if the activity says itself which they are.
    stated: Option<QueryId>,
    rejects_errors: bool,
}

impl Lowering {
    /// Also gives what its name means.
    pub fn activity(
        &mut self,
        written: &tree::Activity,
        context: &Arc<Context>,
        span: Span,
    ) -> Result<(Activity, Rejection, Meaning)> {
        let (mut scope, at) = (Scope::new(context), |expr: &tree::Expr| context.spans.at(expr.spot));
        let (mut inputs, mut parameters, mut first, mut rejects_errors) = (Vec::new(), Vec::new(), None, false);
        for (name, provider) in &written.inputs {
            let meaning = self.evaluate(provider, context)?;
            let bag = self.bag_in_order(&meaning, at(provider))?;
            let bag = self.entrance(bag, at(provider));
            inputs.push((name.name.clone(), self.decompose(bag, None)?));
            scope.bind(name.name.clone(), Meaning::Bag(bag));
            first.get_or_insert(bag);
        }
        for (name, value) in &written.parameters {
            let mut meaning = self.evaluate(value, context)?;
            if &*name.name == "onError" {
                rejects_errors = on_error(&meaning, at(value))?;
            } else {
                parameters.push((name.name.clone(), self.parameter(&mut meaning, at(value))?));
            }
            scope.bind(name.name.clone(), meaning);
        }

        let body = |this: &mut Self, body: &tree::Expr, scope: &Scope| {
            this.work = 0;
            let meaning = this.inline(body, scope)?;
            this.bag_in_order(&meaning, at(body))
        };
        let input = first.expect("the grammar demands an input");
        let output = body(self, &written.body, &scope)?;
        let mut rejection = Rejection { input, output, failed: None, stated: None, rejects_errors };
        if rejects_errors && let Some((good, failed)) = self.screen(input, rejection.output, span)? {
            let input = self.entrance(good, span);
            scope.bind(inputs[0].0.clone(), Meaning::Bag(input));
            rejection =
                Rejection { input, output: body(self, &written.body, &scope)?, failed: Some(failed), ..rejection };
        }
        let name = written.name.name.clone();
        let (meaning, output) = self.own_view(&Meaning::Bag(rejection.output), name.clone(), span)?;
        scope.bind(name.clone(), meaning.clone());
        rejection.stated = written.rejects.as_ref().map(|rejects| body(self, rejects, &scope)).transpose()?;
        if let (Some(failed), Some(stated)) = (rejection.failed, rejection.stated) {
            widen(self.queries[failed].ty.part(1), &self.queries[stated].ty, self.queries[stated].span)?;
        }
        let screened = rejection.failed.map(|_| self.decompose(rejection.input, None)).transpose()?;
        let states_rejects = rejection.stated.is_some();
        Ok((
            Activity { name, inputs, parameters, output, screened, states_rejects, rejects: None, reasons: None, span },
            rejection,
            meaning,
        ))
    }

    /// The bag under a name of its own, which tells its rows from the same ones read another way.
    fn entrance(&mut self, bag: QueryId, span: Span) -> QueryId {
        let alias = self.queries.add(Nested::Alias(bag), self.queries[bag].ty.clone(), span);
        self.entrances.insert(alias, alias);
        alias
    }

    fn parameter(&mut self, meaning: &mut Meaning, span: Span) -> Result<Parameter> {
        Ok(match meaning {
            Meaning::Bag(bag) => {
                *bag = self.entrance(*bag, span);
                Parameter::Recordset(self.decompose(*bag, None)?)
            }
            _ => self.data(meaning, span).map_or(Parameter::Function, Parameter::Constant),
        })
    }

    /// The bags `reasons A` and `rejects A`.
    pub fn rejected(&mut self, rejection: &Rejection, quote: Quote, span: Span) -> Result<[Meaning; 2]> {
        let dropped = match rejection.stated {
            Some(rows) => self.map(rows, span, |_, row| Ok(Expr::pair(text("rejected"), row)))?,
            None => self.dropped(rejection.input, rejection.output, rejection.rejects_errors, quote, span)?,
        };
        let reasons = match rejection.failed {
            Some(failed) => self.union(&[failed, dropped], span)?,
            None => dropped,
        };
        Ok([reasons, self.map(reasons, span, |_, pair| Ok(pair.part(1)))?].map(Meaning::Bag))
    }
}

/// Whether a row whose expression fails is rejected.
fn on_error(value: &Meaning, span: Span) -> Result<bool> {
    match if let Meaning::Data(data) = value { data.as_constant() } else { None } {
        Some(Value::Text(word)) if matches!(&**word, "reject" | "stop") => Ok(&**word == "reject"),
        _ => Err(misuse(
            "`onError` is \"reject\" or \"stop\"",
            span,
            "with \"reject\", a row whose expression fails is rejected",
        )),
    }
}
