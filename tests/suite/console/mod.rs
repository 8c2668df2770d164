//! The server's console: its requests through the real binary, and its pages in a browser.

mod confinement;
mod edits;
mod operation;
mod pages;
mod picks;
mod routes;

use serde_json::{Value, json};

use crate::server::served::{ADMIN, Answer, Served};

const STAFF: &str = r"# Who works here.
system hr { schema person = {id: int, name: string, age: int} key (id); }  # the master
system crm {
    schema contact = {id: int, name: string} key (id);
}

## Only grown-ups.
route adults {
  wait   hr.person as p;   # as it comes
  filter p with \p -> p.age >= 18;
  transform p with \p -> {id: p.id, name: p.name};
  propagate p to crm.contact;
}

/* The end. */
";

impl Served {
    #[track_caller]
    fn get(&self, request: &str) -> Value {
        self.ask(ADMIN, &format!("GET /console/{request}")).json()
    }

    fn post(&self, request: &str, body: &Value) -> Answer {
        self.try_ask(Some(ADMIN), &format!("POST /console/{request}"), "application/json", body.to_string()).unwrap()
    }

    #[track_caller]
    fn definition(&self, kind: &str, name: &str) -> Value {
        self.get(&format!("definition?kind={kind}&name={name}"))
    }

    /// The edit that makes something else of a definition's text, as a page has it.
    #[track_caller]
    fn changing(&self, kind: &str, name: &str, change: impl FnOnce(&str) -> String) -> Value {
        let found = self.definition(kind, name);
        json!({"kind": kind, "name": name, "revision": found["revision"], "text": change(found["text"].as_str().unwrap())})
    }

    #[track_caller]
    fn replacing(&self, kind: &str, name: &str, old: &str, new: &str) -> Value {
        self.changing(kind, name, |text| {
            assert!(text.contains(old), "{text}");
            text.replace(old, new)
        })
    }

    fn deleting(&self, kind: &str, name: &str) -> Value {
        self.changing(kind, name, |_| String::new())
    }

    fn adding(&self, kind: &str, text: &str) -> Value {
        json!({"kind": kind, "revision": self.get("status")["revision"], "text": text})
    }

    #[track_caller]
    fn apply(&self, edit: &Value) -> Value {
        self.post("apply", edit).json()
    }

    /// What an edit makes of one insert.
    fn attempt(&self, edit: &Value, schema: &str, body: &str) -> Answer {
        self.post("try", &json!({"edit": edit, "messages": [{"schema": schema, "action": "insert", "body": body}]}))
    }
}

fn insert(body: Value) -> Value {
    json!({"action": "insert", "body": body})
}

/// One field of each item, as text.
fn each(items: &Value, field: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    items.as_array().unwrap().iter().map(|item| text(&item[field])).collect()
}
