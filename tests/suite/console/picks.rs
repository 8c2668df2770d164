//! The code that is written for picks.

use serde_json::{Value, json};

use super::{STAFF, each, insert};
use crate::server::served::Served;

impl Served {
    #[track_caller]
    fn add_picked(&self, kind: &str, picks: Value) -> String {
        let composed = self.post("compose", &picks).json();
        let text = composed["text"].as_str().unwrap_or_else(|| panic!("{composed}"));
        self.apply(&self.adding(kind, text));
        text.into()
    }
}

fn address(system: &str, schema: &str) -> Value {
    json!({"system": system, "schema": schema})
}

fn text(text: &str) -> Value {
    json!({"type": "string", "text": text})
}

#[test]
fn names_and_values_stay_what_they_are() {
    let served = Served::new("", &[]);
    let names = ["for", "action", "let", "change", "x` { } exec [\"a\"]; #", "λ é"];
    let value = "\" or true; exec [\"a\"]; /* \\ \n \"\"\"";
    for name in names {
        let schema = json!({"name": name, "form": {"record": [{"name": name, "type": "string", "key": true}]}});
        let [from, to] = [name.to_owned(), format!("{name}2")];
        for system in [&from, &to] {
            served.add_picked("system", json!({"system": {"name": system, "schemas": [schema]}}));
        }
        let filter = json!({"filter": {"test": {"field": name, "test": "=", "value": text(value)}}});
        let mapping = json!({"transform": {"mapping": [[name, {"field": {"name": name, "through": "upper"}}]]}});
        let destination = json!({"to": address(&to, name), "steps": [mapping], "policy": {"newest": name}});
        let route =
            json!({"name": name, "source": address(&from, name), "steps": [filter], "destinations": [destination]});
        let code = served.post("compose", &json!({"route": route})).json()["text"].take();
        let edit = served.adding("dependency", code.as_str().unwrap());
        let delivered = |sent: &str| {
            served.attempt(&edit, &format!("{name}.{name}"), &json!({name: sent}).to_string()).json()["delivered"]
                .take()
        };
        assert_eq!(each(&delivered(value), "body"), [json!({name: value.to_uppercase()}).to_string()], "{code}");
        assert_eq!(delivered("other"), json!([]));
    }
}

#[test]
fn what_is_no_value_or_no_expression_is_refused() {
    let served = Served::new("", &[]);
    let lacks = |function: Value| {
        served.post("compose", &json!({"transformation": {"name": "f", "function": function}})).json()["lacks"]
            .to_string()
    };
    let test = |test: &str, ty: &str, text: &str| json!({"test": {"field": "n", "test": test, "value": {"type": ty, "text": text}}});
    assert!(lacks(test("=", "int", "1 or true")).contains("is not of the type `int`"));
    assert!(lacks(test("=", "float", "NaN")).contains("finite"));
    assert!(lacks(test("= 1 or", "int", "1")).contains("there is no test"));
    assert!(lacks(json!({"code": "1; let g = 2"})).contains("is not one expression"));
    assert!(lacks(json!({"name": "a\nb"})).contains("control character"));
    let schema = json!({"schema": {"name": "s", "form": {"record": [{"name": "n", "type": "int}; x", "key": false}]}}});
    assert!(served.post("compose", &schema).body.contains("there is no type"));
}

#[test]
fn each_destination_has_its_own_steps_and_a_template_its_arguments() {
    let served = Served::new(
        &format!("{STAFF}system mail {{ schema person = xml; }} let change p = {{id: p.id, name: \"?\"}};"),
        &[],
    );
    served.apply(&served.deleting("dependency", "adults"));
    let is_young = json!({"test": {"field": "age", "test": "<", "value": {"type": "int", "text": " 18"}}});
    let destinations = json!([
        {"to": address("crm", "contact"), "steps": [{"filter": is_young}, {"transform": {"name": "change"}}]},
        {"to": address("mail", "person")},
    ]);
    served.add_picked("dependency", json!({"route": {"name": "both", "source": address("hr", "person"), "steps": [], "destinations": destinations}}));
    let arguments = json!([{"schemas": [address("hr", "person")]}, {"schemas": [address("mail", "person")]}, {"xpath": "/person/age > 18"}]);
    let code = served.add_picked(
        "dependency",
        json!({"instance": {"name": "old", "template": "forwardIf", "arguments": arguments}}),
    );
    assert_eq!(code, r#"dependency old = forwardIf(hr.person, mail.person, xpath "/person/age > 18");"#);
    served.send("hr", &[17, 40].map(|age| insert(json!({"id": age, "name": "Bo", "age": age}))));
    assert_eq!(each(&served.pending("crm").into(), "body"), [r#"{"id":17,"name":"?"}"#]);
    assert_eq!(served.pending("mail").len(), 3);
    assert_eq!(
        each(&served.definition("template", "mergeByKey")["parameters"], "role"),
        ["source", "source", "destination", "key", "key", "null"]
    );
}
