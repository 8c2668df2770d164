//! `fileOf` and `lineOf`. Rows do not carry their place, so the bag that a row is drawn from is built
//! again as pairs `(row, (file, line))`.

use super::Lowering;
use super::meaning::{Meaning, misuse};
use super::query::{Clause, Nested, QueryId};
use crate::diagnostic::{Result, Span};
use crate::siql::{Expr, Form, Window, Windowing};
use crate::value::Type;

fn place() -> Type {
    Type::pair(Type::Text, Type::Int)
}

impl Lowering {
    /// The file and line of the row that a variable stands for.
    pub(super) fn place_of(&mut self, row: &Meaning, span: Span) -> Result<Expr> {
        let row = self.data(row, span)?;
        self.place_variable(&row, span).ok_or_else(|| {
            let hint = "give it a variable that is drawn from a source, or from a view that only filters, sorts or appends a source's rows";
            misuse("only a whole row of a source has a file and a line", span, hint)
        })
    }

    fn place_variable(&mut self, row: &Expr, span: Span) -> Option<Expr> {
        if !self.places.contains_key(row) {
            let located = self.located(*self.drawn_from.get(row)?, span)?;
            self.places.insert(row.clone(), (self.queries.variable(place()), located));
        }
        Some(self.places[row].0.clone())
    }

    /// What a generator binds and draws from: more than was written, if the row's place is asked for.
    pub(super) fn binder(&self, variable: Expr, bag: QueryId) -> (Expr, QueryId) {
        self.places
            .get(&variable)
            .map_or((variable.clone(), bag), |(place, located)| (Expr::pair(variable, place.clone()), *located))
    }

    fn located(&mut self, bag: QueryId, span: Span) -> Option<QueryId> {
        let ty = Type::pair(self.queries[bag].ty.clone(), place());
        let (written, is_entrance) = (self.queries[bag].form.clone(), self.entrances.contains_key(&bag));
        let mut below = |input: QueryId| crate::stack::grow(|| self.located(input, span));
        let form = match written {
            Nested::Step(step) => {
                let Form::Source(..) = self.pathway[step].form else { return None };
                Nested::Step(self.pathway.add(Form::Located(step), span))
            }
            Nested::Alias(input) if is_entrance => {
                let form = Nested::Alias(below(input)?);
                let located = self.queries.add(form, ty, span);
                self.entrances.insert(located, bag);
                return Some(located);
            }
            Nested::Alias(input) => return below(input),
            Nested::Union(inputs) => Nested::Union(inputs.into_iter().map(below).collect::<Option<_>>()?),
            Nested::Sort(input, keys) => {
                Nested::Sort(below(input)?, keys.iter().map(|key| key.of(&Expr::row(ty.clone()).part(0))).collect())
            }
            Nested::Take { input, count, keyed: false } => Nested::Take { input: below(input)?, count, keyed: false },
            Nested::Optional(input) => Nested::Optional(below(input)?),
            Nested::Window(input, Window { partition, order, function: function @ Windowing::Latest }) => {
                let row = Expr::row(ty.clone()).part(0);
                let (partition, order) = (partition.of(&row), order.iter().map(|key| key.of(&row)).collect());
                Nested::Window(below(input)?, Window { partition, order, function })
            }
            Nested::Comprehension(clauses, head)
                if clauses
                    .iter()
                    .any(|clause| matches!(clause, Clause::Generator(binder, _) if binder.paths().contains(&head))) =>
            {
                let place = self.place_variable(&head, span)?;
                return Some(self.comprehension(clauses, Expr::pair(head, place), span));
            }
            _ => return None,
        };
        Some(self.queries.add(form, ty, span))
    }
}
