//! `iql serve`, `iql token` and `iql queue`, driven as their users drive them: the real binary, on loopback.

mod access;
mod crash;
mod debezium;
mod delivery;
mod description;
mod limits;
mod live;
mod operation;
pub mod served;
mod setbacks;
mod walk_through;

pub const FORWARD: &str = "
    system hr { schema person = {id: int, pay: int} key (id); }
    system crm { schema contact = {id: int, pay: int} key (id); }
    route people { wait hr.person as p; propagate p to crm.contact; }";

/// It parks a person whose pay is 0.
pub const DIVIDING: &str = r"
    system hr { schema person = {id: int, pay: int} key (id); }
    system crm { schema contact = {id: int, pay: int} key (id); }
    route people { wait hr.person as p; transform p with \p -> {id: p.id, pay: mod 1000 p.pay} as q; propagate q to crm.contact; }";

pub fn person(id: i64, pay: i64) -> serde_json::Value {
    serde_json::json!({"action": "insert", "body": {"id": id, "pay": pay}})
}

/// One field of each message's body.
pub fn column(messages: &[serde_json::Value], field: &str) -> Vec<i64> {
    messages.iter().map(|message| message["body"][field].as_i64().unwrap()).collect()
}
