//! Names and types, as salsa queries. A statement is checked again only when its own text changes,
//! or the type of a name that it reads.

mod infer;
mod observe;
mod resolve;
mod signature;
mod solver;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::diagnostic::{Diagnostic, FileId};
use crate::syntax::tree::{Spot, Statement};
use crate::syntax::{self, Parsed};
use crate::value::Name;

pub use infer::Typed;
pub use observe::{Observed, inside, observe};
pub use resolve::{Names, Reference};
pub use signature::Signature;

/// An error placed within its statement.
type Complaint = Diagnostic<Spot>;

/// The types of the outer names that a statement reads. One that is left out fits anywhere.
pub type Environment = Vec<(Name, Arc<Signature>)>;

#[salsa::db]
#[derive(Clone)]
pub struct Database {
    storage: salsa::Storage<Self>,
    executed: Arc<AtomicUsize>,
}

impl Default for Database {
    fn default() -> Self {
        let executed = Arc::new(AtomicUsize::new(0));
        let counter = executed.clone();
        let count = move |event: salsa::Event| {
            if let salsa::EventKind::WillExecute { .. } = event.kind {
                counter.fetch_add(1, Relaxed);
            }
        };
        Self { storage: salsa::Storage::new(Some(Box::new(count))), executed }
    }
}

impl Database {
    /// How many queries it has had to work out, which is also how many answers it holds.
    pub fn executed(&self) -> usize {
        self.executed.load(Relaxed)
    }
}

#[salsa::db]
impl salsa::Database for Database {}

#[salsa::input]
pub struct File {
    #[returns(copy)]
    pub id: FileId,
    #[returns(deref)]
    pub text: String,
}

/// A statement, identified by what it says rather than by where it stands.
#[salsa::interned]
pub struct Definition<'db> {
    pub statement: Arc<Statement>,
}

#[salsa::tracked(returns(clone))]
pub fn parse(db: &dyn salsa::Database, file: File) -> Arc<Parsed> {
    Arc::new(syntax::parse(file.id(db), file.text(db)))
}

#[salsa::tracked(returns(clone))]
pub fn names<'db>(db: &'db dyn salsa::Database, definition: Definition<'db>) -> Arc<Names> {
    Arc::new(resolve::resolve(definition.statement(db)))
}

#[salsa::tracked(returns(clone))]
pub fn types<'db>(db: &'db dyn salsa::Database, definition: Definition<'db>, environment: Environment) -> Arc<Typed> {
    Arc::new(infer::infer(definition.statement(db), &environment))
}

#[cfg(test)]
mod tests {
    use salsa::Setter;

    use super::*;

    /// Checks each `let` in turn. A result that salsa reused is the very same allocation.
    fn check(db: &Database, file: File) -> Vec<Arc<Typed>> {
        let mut scope = Environment::new();
        let parsed = parse(db, file);
        let typed = parsed.statements.iter().map(|located| {
            let definition = Definition::new(db, located.statement.clone());
            let names = names(db, definition);
            let read = scope.iter().filter(|(name, _)| names.references.iter().any(|used| used.name == *name));
            let typed = types(db, definition, read.cloned().collect());
            scope.extend(typed.defined.iter().cloned());
            typed
        });
        typed.collect()
    }

    #[test]
    fn editing_a_view_checks_only_what_reads_it() {
        let mut db = Database::default();
        let file = File::new(&db, FileId(0), "let a = [1]; let b = [true]; let c = a; let d = b;".into());
        let before = check(&db, file);
        file.set_text(&mut db).to("let a = [\"a longer one\"]; let b = [true]; let c = a; let d = b;".into());
        let after = check(&db, file);
        let reused: Vec<bool> = before.iter().zip(&after).map(|(old, new)| Arc::ptr_eq(old, new)).collect();
        assert_eq!(reused, [false, true, false, true]);
    }
}
