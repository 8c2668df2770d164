//! Declares a source, and the constructs that it gives.

use std::sync::Arc;

use itertools::Itertools;

use super::Session;
use super::compile::{Checked, Pass};
use super::schema::{self, Construct, End};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::io::{Request, secret};
use crate::lower::{Context, Meaning};
use crate::siql::{self, Expr, Extent, Form, Function, Inline, Kind, Op, XmlCall};
use crate::spelling::suggestion;
use crate::syntax::tree::{self, ExprKind, SourceRows, Word, scheme_name};
use crate::value::{Name, Quoted, Type, Value};

pub const COLUMN_TYPES: [(&str, Type); 8] = [
    ("int", Type::Int),
    ("decimal", Type::Decimal(0)),
    ("float", Type::Float),
    ("string", Type::Text),
    ("xml", Type::XML),
    ("bool", Type::Bool),
    ("date", Type::Date),
    ("timestamp", Type::Timestamp),
];

impl Session {
    pub(super) fn declare(
        &mut self,
        source: &tree::Source,
        context: &Arc<Context>,
        span: Span,
        pass: &mut Pass,
    ) -> Checked<()> {
        let listed =
            source.columns.iter().map(|(column, ty)| Ok((column.name.clone(), column_type(ty, &context.spans)?)));
        let listed: Vec<_> = listed.collect::<Result<_>>()?;
        let add = |session: &mut Self, row: Type, in_database, inline: Option<Inline>, spelling: &str| {
            // A file without rows may name no columns, and so not the key either.
            let key = source.key.iter().filter(|_| !row.fields().is_empty());
            let key = key.map(|column| find_column(&row, &column.name, context.spans.at(column.spot)));
            let (key, name, declaration) = (key.try_collect()?, source.name.name.clone(), spelled(source, spelling));
            let source = siql::Source { name, row, key, in_database, inline, rejected_by: None, declaration };
            Ok(session.lowering.pathway.add_source(source, span))
        };
        let id = match &source.rows {
            SourceRows::Inline(rows) => {
                let (inline, spelling) = self.inline_rows(rows, &listed, context)?;
                add(self, self.lowering.pathway[inline.rows].ty.clone(), false, Some(inline), &spelling)?
            }
            SourceRows::File { location, options } => {
                let stored = listed.iter().map(|(name, ty)| (name.clone(), ty.as_stored())).collect();
                let (mut request, spelling) = self.request(location, options.as_ref(), stored, context)?;
                if request.declared != listed && request.is_for_xml() {
                    let title = "the columns of an XML file hold text without its markup";
                    return Err(Diagnostic::new(Code::Source, title, span, "a column is declared `xml`")
                        .hint(r#"for its elements, write `xpathNodes "//item" (xmlFile "items.xml")`"#)
                        .into());
                }
                if request.is_for_database() {
                    request.key = source.key.iter().map(|column| column.name.clone()).collect();
                }
                let edition = self.edition(&source.name.name, &request, span, pass)?;
                self.open(request, edition, context.spans.at(location.spot), |session, row, in_database| {
                    let is_xml = |name: &Name| listed.iter().any(|(own, ty)| own == name && *ty == Type::XML);
                    let types = row.fields().iter().map(|(name, ty)| if is_xml(name) { Type::XML } else { ty.clone() });
                    add(session, row.with_parts(types), in_database, None, &spelling)
                })?
            }
        };
        self.name_source(id, context.spans.at(source.name.spot), span);
        Ok(())
    }

    /// Puts a source's constructs in scope. Its name stands at `added`.
    pub(super) fn name_source(&mut self, id: siql::SourceId, added: Span, span: Span) {
        let (name, row) = (self.lowering.pathway[id].name.clone(), self.lowering.pathway[id].row.clone());
        let relation = scheme_name(std::slice::from_ref(&name));
        self.scope.definitions.remove(&name);
        self.scope.schema.replace(&relation, span);
        let owned = vec![Some(End { construct: relation, labels: vec![0] }), None];
        let attributes = row.fields().iter().enumerate().map(|(index, (column, _))| {
            (Extent::Attribute(index), "Att", vec![name.clone(), column.clone()], owned.clone())
        });
        for (extent, kind, labels, ends) in
            [(Extent::Keys, "Rel", vec![name.clone()], Vec::new())].into_iter().chain(attributes)
        {
            let step = self.lowering.pathway.source_step(id, extent);
            let extent = schema::Extent::Rows(self.rows_entry(step), step);
            self.scope.schema.add(Construct { kind: kind.into(), labels, ends, extent, added, order: 0 });
        }
        let mut records = self.lowering.pathway.source_step(id, Extent::Rows);
        if self.opened.iter().any(|opened| opened.rows.contains(&id) && opened.source.is_blank()) {
            // As with `[]`, any field may be asked of its rows.
            records = self.lowering.pathway.map(records, |_| Expr::constant(Value::Null), span);
        }
        let records = self.rows_entry(records);
        self.scope.schema.records.insert(name, records);
    }

    /// Also gives the declaration from `=` on.
    fn inline_rows(
        &mut self,
        rows: &tree::Expr,
        listed: &[(Name, Type)],
        context: &Arc<Context>,
    ) -> Result<(Inline, String)> {
        let span = context.spans.at(rows.spot);
        let refuse = |title: String, hint: &str| Diagnostic::new(Code::Source, title, span, "these rows").hint(hint);
        let meaning = self.lowering.evaluate(rows, context)?;
        let (values, ty) = self.lowering.constant_rows(&meaning).ok_or_else(|| {
            refuse(
                "an inline source is a bag written out as constants".into(),
                "write `[(1, 2), (3, 4)]`; name a query with `let`",
            )
        })?;
        let names = match (&ty, listed.len()) {
            (Type::Record(fields), _) => fields.iter().map(|(name, _)| name.clone()).collect_vec(),
            (_, 0) => {
                return Err(refuse(
                    "these rows have no column names".into(),
                    "list the columns, as in `source t(id: int) = ...`, or write records",
                ));
            }
            (Type::Null, _) => listed.iter().map(|(name, _)| name.clone()).collect(),
            (_, count) if count == ty.parts().len().max(1) => listed.iter().map(|(name, _)| name.clone()).collect(),
            (_, count) => {
                return Err(refuse(
                    format!("{count} columns are listed, but a row is `{ty}`"),
                    "give each row one value for each column",
                ));
            }
        };
        let shape = Type::Record(names.into_iter().map(|name| (name, Type::Null)).collect());
        let mut declared = vec![None; shape.parts().len()];
        for (name, ty) in listed {
            declared[find_column(&shape, name, span)?] = Some(ty);
        }
        let record = |row: &Expr| {
            let cells = declared.iter().enumerate().map(|(index, declared)| {
                let cell = if ty.is_compound() { row.part(index) } else { row.clone() };
                declared.map_or(Ok(cell.clone()), |declared| fit(cell, declared, &shape.fields()[index].0, span))
            });
            cells.collect::<Result<_>>().map(|cells| Expr::pack(&shape, cells))
        };
        let row = record(&Expr::row(ty.clone()))?.ty().clone();
        let records: Vec<_> = values.iter().map(record).try_collect()?;
        let spelling =
            format!("= [{}]", if matches!(ty, Type::Record(_)) { &records } else { &values }.iter().format(", "));
        let lines = self.lines_of(rows, context).unwrap_or_else(|| vec![self.line(span); records.len()].into());
        let rows = self.lowering.pathway.add_typed(Form::Constant(records), row, span);
        Ok((Inline { rows, script: self.script(span).name.as_str().into(), lines }, spelling))
    }

    /// The line of each element of a bag that is written out right here.
    fn lines_of(&self, bag: &tree::Expr, context: &Context) -> Option<Arc<[u64]>> {
        let (ExprKind::Bag(elements), span) = (&bag.kind, context.spans.at(bag.spot)) else { return None };
        let (text, mut line, mut at) = (&self.script(span).text, self.line(span), span.start);
        let lines = elements.iter().map(|element| {
            let start = context.spans.at(element.spot).start;
            line += text[std::mem::replace(&mut at, start)..start].matches('\n').count() as u64;
            line
        });
        Some(lines.collect())
    }

    /// Also gives the declaration from `from` on.
    pub(super) fn request(
        &mut self,
        location: &tree::Expr,
        options: Option<&tree::Expr>,
        declared: Vec<(Name, Type)>,
        context: &Arc<Context>,
    ) -> Result<(Request, String)> {
        let refuse = |expr: &tree::Expr, title: &str, hint: &str| {
            Diagnostic::new(Code::Source, title, context.spans.at(expr.spot), "here").hint(hint)
        };
        let Value::Text(file) = self.constant(location, context)? else {
            return Err(refuse(location, "the location is null", "give the path of a file"));
        };
        self.secrets.learn(&file);
        let mut spelling = format!("from {}", self.spelled_location(location, &file, context)?);
        let options = match options {
            None => Vec::new(),
            Some(expr) => {
                let Value::Record(fields) = self.constant(expr, context)? else {
                    return Err(refuse(expr, "`with` takes a record of options", "write `with {delimiter: \";\"}`"));
                };
                spelling += &format!(" with {}", Value::Record(fields.clone()));
                fields
            }
        };
        let folder = self.script(context.spans.at(location.spot)).folder.clone();
        Ok((Request { folder, location: file, declared, key: Vec::new(), options }, spelling))
    }

    /// A location without its secrets, and with each `env` still in place of the variable's text.
    fn spelled_location(&mut self, location: &tree::Expr, value: &str, context: &Arc<Context>) -> Result<String> {
        fn reads_environment(expr: &Expr) -> bool {
            matches!(expr.kind(), Kind::Call(Op::Function(Function::Env), ..))
                || expr.children().iter().any(reads_environment)
        }
        Ok(match self.lowering.evaluate(location, context)? {
            Meaning::Data(expr) if reads_environment(&expr) && expr.variable().is_none() => {
                self.secrets.masked(&expr.to_string()).into()
            }
            _ => Value::text(&secret::hidden(value)).to_string(),
        })
    }

    /// The value of an expression that reads no source. A bag that is written out keeps its order.
    pub(super) fn constant(&mut self, expr: &tree::Expr, context: &Arc<Context>) -> Result<Value> {
        if let ExprKind::Literal(value) = &expr.kind {
            return Ok(value.clone());
        }
        let (meaning, span) = (self.lowering.evaluate(expr, context)?, context.spans.at(expr.spot));
        let written = self
            .lowering
            .constant_rows(&meaning)
            .and_then(|(rows, _)| rows.iter().map(|row| row.as_constant().cloned()).collect());
        if let Some(values) = written {
            return Ok(Value::Bag(values));
        }
        let step = self.lowering.step(&meaning, span)?;
        let pathway = &self.lowering.pathway;
        if pathway.below(&[step], |_| false).iter().any(|step| matches!(pathway[*step].form, Form::Source(..))) {
            return Err(Diagnostic::new(Code::Source, "this has to be a constant", span, "it reads a source")
                .hint("sources are opened and pathways applied before any query runs"));
        }
        if meaning.is_bag() {
            Ok(Value::Bag(self.rows(step, None, span)?.iter().collect()))
        } else {
            self.single(step, span)
        }
    }
}

/// The statement that declares a source, whose `rows` are spelled already.
fn spelled(source: &tree::Source, rows: &str) -> String {
    let list = |before: &str, items: String| if items.is_empty() { items } else { format!("{before}({items})") };
    let columns = source.columns.iter().map(|(column, ty)| format!("{}: {}", Quoted(&column.name), ty.name)).join(", ");
    let key = source.key.iter().map(|column| Quoted(&column.name)).join(", ");
    format!("source {}{}{} {rows};", Quoted(&source.name.name).as_variable(), list("", columns), list(" key ", key))
}

pub fn column_type(word: &Word, spans: &tree::Spans) -> Result<Type> {
    let names = COLUMN_TYPES.map(|(name, _)| name);
    COLUMN_TYPES.into_iter().find(|(name, _)| **name == *word.name).map(|(_, ty)| ty).ok_or_else(|| {
        let hint = suggestion(&word.name, names).unwrap_or_else(|| format!("the types are {}", names.join(", ")));
        Diagnostic::new(Code::Name, format!("unknown column type `{}`", word.name), spans.at(word.spot), "not a type")
            .hint(hint)
    })
}

fn find_column(row: &Type, name: &str, span: Span) -> Result<usize> {
    row.position(name).ok_or_else(|| {
        let names = row.fields().iter().map(|(name, _)| name);
        let hint = suggestion(name, names.clone())
            .unwrap_or_else(|| format!("its columns are {}", names.take(40).format(", ")));
        Diagnostic::new(Code::Source, format!("this source has no column `{name}`"), span, "no such column").hint(hint)
    })
}

/// A cell as its column's declared type. Text may spell a date.
pub fn fit(cell: Expr, declared: &Type, column: &str, span: Span) -> Result<Expr> {
    match (declared.widen(cell.ty()), cell.ty(), declared) {
        (_, Type::Text, Type::Date) => Op::Function(Function::ToDate).call(vec![cell], span),
        (_, Type::Text, Type::Timestamp) => Op::Function(Function::ToTimestamp).call(vec![cell], span),
        (_, Type::Text | Type::Xml { is_node: true }, Type::Xml { .. }) => {
            let call = XmlCall { function: Function::ToXml, named_at: span, is_named: false, is_on_node: false };
            Op::Xml(call).call(vec![cell], span)
        }
        (Some(wider), ..) if std::mem::discriminant(&wider) == std::mem::discriminant(declared) => {
            Ok(cell.cast(&wider, span))
        }
        (_, found, _) => {
            let error = Diagnostic::new(
                Code::Type,
                format!("the column `{column}` is declared `{declared}`, but holds `{found}`"),
                span,
                "in these rows",
            );
            Err(error.hint("change the declared type or the values"))
        }
    }
}
