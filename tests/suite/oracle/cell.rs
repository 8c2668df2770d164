//! The rows whose values flow into one cell, for the queries where that is simple to say.

use super::bag::{Bag, Row};
use super::evaluate::{Oracle, Scope, bind};
use super::tree::{Aggregate, Aggregates, Expr, Qualifier, Query};

impl Oracle {
    /// The rows of a query from `Generator::cells`, each with the lineage of its `part` alone.
    pub fn cells(&self, query: &Query, part: usize) -> Bag {
        match query {
            Query::Comprehension(head, qualifiers) => {
                self.flows(head, part, qualifiers, &Scope::new()).into_iter().collect()
            }
            Query::Gc(Aggregates::One(Aggregate::Count), _) if part == 1 => self.query(query, &Scope::new()).unsorted(),
            Query::Gc(aggregates, input) => self.cells(input, part).gc(aggregates),
            Query::Union(left, right) => self.cells(left, part).union(&self.cells(right, part)),
            Query::Distinct(input) => self.cells(input, part).distinct(),
            _ => panic!("the cells of {query} are not simple"),
        }
    }

    /// A variable carries its row here, so a row counts just where the part reads it.
    fn flows<'a>(&self, head: &'a Expr, part: usize, qualifiers: &'a [Qualifier], scope: &Scope<'a>) -> Vec<Row> {
        let Some((first, rest)) = qualifiers.split_first() else {
            let (Expr::Tuple(parts) | Expr::Record(parts)) = head else { panic!("{head} has no cells") };
            return vec![self.expr(&parts[part], scope).giving(self.expr(head, scope).value)];
        };
        let binding = |pattern, row: &Row| {
            let mut inner = scope.clone();
            if bind(pattern, row.clone(), &mut inner) { self.flows(head, part, rest, &inner) } else { Vec::new() }
        };
        match first {
            Qualifier::Draw(pattern, input) => {
                self.query(input, scope).rows.iter().flat_map(|row| binding(pattern, row)).collect()
            }
            Qualifier::Let(pattern, expr) => binding(pattern, &self.expr(expr, scope)),
            Qualifier::Condition(test) if self.expr(test, scope).value.is_true() => self.flows(head, part, rest, scope),
            Qualifier::Condition(_) => Vec::new(),
        }
    }
}
