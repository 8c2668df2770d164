//! `:type`, `:schema` and `:doc`.

use iql::Script;
use iql::assist::Relation;
use iql::output::escaped;
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::Repl;
use crate::cli::terminal::{say, tell};
use crate::cli::{Result, Stop};

impl Repl {
    pub fn show_type(&mut self, expression: &str) -> Result {
        let session = &mut self.runner.borrow_mut().session;
        let ty = session.type_of(&Script::new("<type>", expression));
        say(&escaped(&ty.map_err(|errors| Stop::for_errors(&errors, session))?))
    }

    pub fn show_schema(&self, name: &str) -> Result {
        let session = &self.runner.borrow().session;
        let relations = session.relations();
        let is_wanted = |relation: &&Relation| match name {
            "" => relation.name != "it" || !session.is_it_last_result(),
            _ => bare(&relation.name) == bare(name),
        };
        let wanted = relations.iter().filter(is_wanted).map(describe).join("\n");
        match (&*wanted, name) {
            ("", "") => {
                tell("There is no source or view yet. Declare one, as in `source orders from \"orders.csv\";`.")
            }
            ("", _) => return Err(unknown("source or view", name, relations.iter().map(|it| &*it.name))),
            _ => say(&wanted)?,
        }
        Ok(())
    }

    pub fn show_docs(&self, name: &str) -> Result {
        let session = &self.runner.borrow().session;
        let description =
            session.describe(name).ok_or_else(|| unknown("name", name, session.names().map(|it| &**it)))?;
        say(&session.masked(&description.to_string()).trim_end().lines().map(escaped).join("\n"))
    }
}

fn bare(name: &str) -> &str {
    name.trim_start_matches("<<").trim_end_matches(">>").trim_matches('`')
}

fn describe(Relation { name, kind, columns, key, ty }: &Relation) -> String {
    let key = if key.is_empty() { String::new() } else { format!(", key ({})", key.join(", ")) };
    let ty = if columns.is_empty() { format!(", {ty}") } else { String::new() };
    let columns = columns.iter().map(|(name, ty)| (escaped(name), escaped(ty))).collect_vec();
    let widest = columns.iter().map(|(name, _)| name.width()).max().unwrap_or(0);
    let lines = columns.iter().map(|(name, ty)| format!("\n  {name}{}  {ty}", " ".repeat(widest - name.width())));
    escaped(&format!("{name}: {kind}{key}{ty}")) + &lines.collect::<String>()
}

fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Stop {
    Stop::Fault(iql::spelling::suggesting(format!("there is no {what} `{name}`"), name, known))
}
