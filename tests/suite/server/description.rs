//! The OpenAPI description that a server gives, held against that server.

use serde_json::{Value, json};

use super::served::{ADMIN, Answer, LINES, Served};
use super::{DIVIDING, person};

/// Checks some JSON against the schema at a place in the description.
#[track_caller]
fn validate(description: &Value, pointer: &str, text: &str) {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:openapi", description.clone()).unwrap();
    let place = format!("urn:openapi#{}", pointer.replace('{', "%7B").replace('}', "%7D"));
    let schema = compiler.compile(&place, &mut schemas).unwrap();
    schemas.validate(&serde_json::from_str(text).unwrap(), schema).unwrap_or_else(|error| panic!("{text}: {error:#}"));
}

#[track_caller]
fn assert_described(description: &Value, operation: &str, answer: &Answer) {
    let own = format!("{operation}/responses/{}", answer.status);
    let response = description.pointer(&own).unwrap_or_else(|| panic!("{own} is not described: {answer:?}"));
    let kind = answer.headers["content-type"].split(';').next().unwrap();
    let schema = format!(
        "{}/content/{}/schema",
        response["$ref"].as_str().map_or(&*own, |to| &to[1..]),
        kind.replace('/', "~1")
    );
    assert!(!answer.body.is_empty(), "{own}");
    match kind {
        LINES => answer.body.lines().for_each(|line| validate(description, &schema, line)),
        "application/json" => validate(description, &schema, &answer.body),
        _ => validate(description, &schema, &json!(answer.body).to_string()),
    }
}

/// A view that fails on the same person.
const FAILING: &str =
    "source people from hr; system dw { schema n = {n: int}; } publish [{n: div 1 p.pay} | p <- people] to dw;";

/// A body for one of the console's requests.
fn of_console(served: &Served, request: &str) -> Value {
    let revision = &served.ask(ADMIN, "GET /console/status").json()["revision"];
    let text = format!("dependency {request} = forward(hr, crm);");
    let edit = json!({"kind": "dependency", "revision": revision, "text": text});
    match request {
        "settings" => json!({"flag": "batch", "value": "5"}),
        "token" | "revoke" => json!({"system": "dw"}),
        "compose" => json!({"transformation": {"name": "pay", "function": {"mapping": [["pay", "null"]]}}}),
        "highlight" => json!({"kind": "value", "text": "let n = 1;"}),
        "complete" => json!({"edit": edit, "offset": 20}),
        "try" => {
            json!({"edit": edit, "messages": [{"schema": "hr.person", "action": "delete", "body": r#"{"id": 1}"#}]})
        }
        _ => edit,
    }
}

#[test]
fn each_request_answers_as_described_and_no_other_is_taken() {
    let served = Served::new(&format!("{DIVIDING}{FAILING}"), &[]);
    let description: Value = serde_json::from_str(&served.ask("hr", "GET /openapi.json").body).unwrap();
    served.send("hr", &[person(1, 7)]);
    for (path, operations) in description["paths"].as_object().unwrap() {
        for method in ["get", "post", "put", "delete"] {
            let filled = [("{system}", "crm"), ("{id}", "all"), ("{seq}", "1"), ("{version}", "1")];
            let filled = filled.into_iter().fold(path.clone(), |path, (name, value)| path.replace(name, value));
            let query = match &**path {
                "/console/message" => "?number=1",
                "/console/definition" => "?kind=dependency&name=people",
                "/console/definitions" => "?kind=system,schema,dependency,view,template,transformation,value,file",
                _ => "",
            };
            let request = format!("{} {filled}{query}", method.to_uppercase());
            let operation = format!("/paths/{}/{method}", path.replace('/', "~1"));
            if operations[method].is_null() {
                assert_eq!(served.ask(ADMIN, &request).status, 405, "{request}");
                continue;
            }
            // There is always something parked, and something to fetch.
            served.send("hr", &[person(2, 0), person(1, 7)]);
            let (kind, body) = match path.rsplit('/').next() {
                Some("ack") => ("application/json", json!({"seq": 1})),
                Some("query") => ("text/plain", json!("a text is a query too")),
                Some(name) if path.starts_with("/console/") => ("application/json", of_console(&served, name)),
                _ => (LINES, person(1, 1)),
            };
            let body = if operations[method]["requestBody"].is_null() { String::new() } else { body.to_string() };
            if !body.is_empty() {
                validate(
                    &description,
                    &format!("{operation}/requestBody/content/{}/schema", kind.replace('/', "~1")),
                    &body,
                );
            }
            let answers = [None, Some("hr"), Some("crm"), Some(ADMIN)]
                .map(|bearer| served.try_ask(bearer, &request, kind, &body).unwrap());
            answers.iter().for_each(|answer| assert_described(&description, &operation, answer));
            let expected = match &**path {
                "/health" => [200, 200, 200, 200],
                "/openapi.json" => [401, 200, 200, 200],
                _ if path.starts_with("/systems/") => [401, 403, 200, 200],
                _ => [401, 403, 403, 200],
            };
            assert_eq!(answers.map(|answer| answer.status), expected, "{request}");
        }
    }
}
