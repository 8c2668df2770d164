//! `POST /console/try`: what a draft would make of sample messages.

use axum::body::Body;
use axum::extract::State;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::catalog::{Catalog, Kind};
use super::draft::Edit;
use super::edits::drafted;
use crate::propagate::trial::{self, Computed, MOST, Trial};
use crate::propagate::{self, Incoming};
use crate::server::refusal::{Refusal, Result};
use crate::server::request::read_json;
use crate::server::state::Shared;
use crate::web::json;

/// How many characters of each body and value are shown.
const LONGEST: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Attempt {
    edit: Edit,
    messages: Vec<Sample>,
    /// Whether the clock is put forward until no timer is left.
    #[serde(default)]
    advance: bool,
}

/// Its bodies are JSON or XML, as text.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sample {
    schema: String,
    action: String,
    body: String,
    before: Option<String>,
}

impl Sample {
    fn checked(&self, catalog: &Catalog) -> propagate::Result<Incoming> {
        use propagate::Error;
        let from = catalog.endpoint(&self.schema);
        let from = from.ok_or_else(|| Error::Invalid(format!("there is no schema `{:.60}`", self.schema)))?;
        let as_json = |field: &str, text: &str| match text.trim() {
            xml if xml.starts_with('<') => Ok(json!(xml).to_string()),
            record => (serde_json::from_str::<IgnoredAny>(record).map(|_| record.to_owned()))
                .map_err(|error| Error::Invalid(format!("{field}: this is neither JSON nor XML: {error}"))),
        };
        let (schema, action, body) = (json!(*from.schema), json!(self.action), as_json("body", &self.body)?);
        let before = as_json("before", self.before.as_deref().unwrap_or("null"))?;
        let line = format!(r#"{{"schema":{schema},"action":{action},"body":{body},"before":{before}}}"#);
        catalog.network.parse_line(&from.system, &line)?.ok_or_else(|| Error::invalid("this is no message"))
    }
}

fn told(trial: Trial, notes: Vec<String>, catalog: &Catalog) -> Value {
    let masked = |text: &str| format!("{:.LONGEST$}", catalog.inventory.secrets.masked(text));
    // Data may look like a password, so it is masked only where a step could have read one.
    let has_secrets = catalog.documents.iter().any(|document| !document.hidden.is_empty());
    let cut = |json: &str| {
        format!("{:.LONGEST$}", if has_secrets { catalog.inventory.secrets.masked_code(json) } else { json.into() })
    };
    let computed = trial.computed.iter().map(|Computed { dependency, tool, value }| {
        let (value, error) = (value.as_ref().ok().map(propagate::json::encode), value.as_ref().err());
        json!({"dependency": **dependency, "tool": tool, "value": value.as_deref().map(cut), "error": error.map(|it| masked(&it.to_string()))})
    });
    let delivered = trial.delivered.iter().map(|(system, it)| {
        json!({"system": system, "schema": it.schema, "action": it.action, "body": cut(&it.body), "before": it.before.as_deref().map(cut)})
    });
    let parked = trial.parked.iter().map(|it| format!("Parked in `{}`: {}", it.lane, it.reason));
    let faults = trial.faults.iter().map(|it| format!("`{}` would lack a row: {it}", it.destination));
    json!({
        "computed": computed.collect_vec(),
        "delivered": delivered.collect_vec(),
        "total": trial.total,
        "programs": trial.programs.iter().map(|words| words.iter().map(|it| masked(it)).collect_vec()).collect_vec(),
        "failures": parked.chain(faults).map(|it| masked(&it)).collect_vec(),
        "notes": notes.iter().take(MOST).map(|it| masked(it)).collect_vec(),
        "waiting": trial.waiting,
        "timers": trial.has_timers,
    })
}

pub async fn attempt(State(state): Shared, body: Body) -> Result {
    let Attempt { edit, messages, advance } = read_json(body, &state).await?;
    if messages.len() > MOST {
        return Err(Refusal::invalid(format!("a trial takes at most {MOST} messages")));
    }
    drafted(&state, edit, move |draft, state, session| {
        let checked = draft.check(state, session)??;
        let sample = |(sample, number): (&Sample, usize)| {
            sample.checked(&checked).map_err(|error| error.within(format_args!("message {number}")))
        };
        let messages = messages.iter().zip(1..).map(sample).try_collect()?;
        // A draft without a flow of its own, such as a transformation, is tried in all that there are.
        let own = draft.defines(&checked).into_iter().filter(|key| checked.flows.contains_key(*key));
        let own: std::collections::HashSet<_> = own.collect();
        let has = |kind, name: &str| own.is_empty() || own.contains(&(kind, name.into()));
        let network = checked.network.for_trial(|name| has(Kind::Dependency, name), |name| has(Kind::View, name));
        let (control, limit) = (session.control(), state.settings().step_timeout);
        control.take_notes();
        let done = control.within(limit, || trial::run(network, session, messages, advance)).ok_or_else(|| {
            Refusal::invalid(format!(
                "this takes longer than {}; see `--step-timeout`",
                humantime::format_duration(limit)
            ))
        })?;
        Ok(json(told(done?, control.take_notes(), &checked)))
    })
    .await
}
