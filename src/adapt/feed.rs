//! What the adaptors share that carry whole messages, and not the rows of tables.

use super::{Intake, Outgoing, Result, Side};
use crate::propagate::{Error, Incoming, Writer};

/// What a destination calls a message, wherever it goes.
pub fn id_of(side: &Side, seq: i64) -> String {
    format!("{}-{seq}", side.name)
}

/// The `seq` in such an id, if it is one of this side's.
pub fn seq_of(side: &Side, id: &str) -> Option<i64> {
    id.strip_prefix(&side.name)?.strip_prefix('-')?.parse().ok()
}

/// A message as JSON that another server takes as it is. Its id lets that know it again.
pub fn written(side: &Side, writer: &mut Writer, message: &Outgoing) -> String {
    let mut text = String::new();
    writer.write(&message.delivered, &mut text);
    if text.starts_with(r#"{"seq":"#) {
        text.insert_str(1, &format!(r#""id":"{}","#, id_of(side, message.seq)));
    }
    text
}

impl Intake<'_> {
    /// Why the hub would not take a message, if it would not.
    pub fn objection(&self, message: &Incoming) -> Result<Option<Error>> {
        let Some(cause) = message.placed_cause() else { return Ok(None) };
        let system = &self.side.system;
        Ok(Incoming::check_cause(system, Some(cause), self.store.backlog(system, 0, 0)?.sent).err())
    }
}
