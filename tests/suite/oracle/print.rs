//! Writes the tree as IQL source.

use std::fmt::{Display, Formatter, Result};

use itertools::Itertools;

use super::tree::*;
use super::value::{FIELDS, Type, Value};

fn list(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().join(", ")
}

fn fields(values: impl IntoIterator<Item: Display>) -> String {
    list(FIELDS.iter().zip(values).map(|(name, value)| format!("{name}: {value}")))
}

impl Display for Pathway {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.sources.iter().try_for_each(|source| writeln!(f, "{source};"))?;
        self.steps.iter().try_for_each(|Step { kind, name, query }| match kind {
            StepKind::Let => writeln!(f, "let {name} = {query};"),
            StepKind::AddRel => writeln!(f, "addRel({name}, {query});"),
            StepKind::AddNode => writeln!(f, "addNode({name}, {query});"),
            StepKind::AddAtt => writeln!(f, "addAtt({name}, {query});"),
        })
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let types = self.columns.iter().map(|column| match column {
            Type::Bool => "bool",
            Type::Int => "int",
            Type::Decimal => "decimal",
            Type::Float => "float",
            _ => "string",
        });
        write!(f, "source {}({})", self.name, fields(types))?;
        if self.key > 0 {
            write!(f, " key ({})", list(&FIELDS[..self.key]))?;
        }
        match &self.file {
            Some(file) => write!(f, " from {file:?}"),
            None => write!(f, " = [{}]", list(self.rows.iter().map(|row| format!("({})", list(row))))),
        }
    }
}

impl Source {
    pub fn csv(&self) -> String {
        let cell = |value: &Value| if *value == Value::Null { String::new() } else { value.to_string() };
        let rows = self.rows.iter().map(|row| row.iter().map(cell).join(",")).join("\n");
        format!("{}\n{rows}\n", FIELDS[..self.columns.len()].join(","))
    }
}

impl Pick {
    /// The rest of a statement that starts `trace affect` or `trace origin`.
    pub fn within(&self, query: &Query) -> String {
        match &self.condition {
            Some(condition) => format!("{} in {query} where {condition}", self.pattern),
            None => format!("{} in {query}", self.pattern),
        }
    }
}

impl Display for Query {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Named(name) => write!(f, "{name}"),
            Self::Constant(values) => write!(f, "[{}]", list(values)),
            Self::Written(exprs) => write!(f, "[{}]", list(exprs)),
            Self::Held(expr) | Self::Single(expr) => write!(f, "{expr}"),
            Self::Widened(input, _) => write!(f, "{input}"),
            Self::Union(left, right) => write!(f, "({left} ++ {right})"),
            Self::Monus(left, right) => write!(f, "({left} -- {right})"),
            Self::Group(input) => write!(f, "(group {input})"),
            Self::Gc(aggregates, input) => write!(f, "(gc {aggregates} {input})"),
            Self::Distinct(input) => write!(f, "(distinct {input})"),
            Self::Sort(input) => write!(f, "(sort {input})"),
            Self::SortBy(pattern, keys, input) => write!(f, "(sortBy (\\{pattern} -> ({})) {input})", list(keys)),
            Self::Take(count, input) => write!(f, "(take {count} {input})"),
            Self::Map(pattern, body, input) => write!(f, "(map (\\{pattern} -> {body}) {input})"),
            Self::Filter(pattern, body, input) => write!(f, "(filter (\\{pattern} -> {body}) {input})"),
            Self::Flatten(input) => write!(f, "(flatten {input})"),
            Self::Optional(input) => write!(f, "(optional {input})"),
            Self::Comprehension(head, qualifiers) => write!(f, "[{head} | {}]", qualifiers.iter().join("; ")),
            Self::Window(window, input) => write!(f, "({window} {input})"),
            Self::Numbered(input) => write!(f, "(numbered {input})"),
            Self::Lines(source) => write!(f, "[(lineOf r, r) | r <- {source}]"),
        }
    }
}

impl Display for Window {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Self { function, pattern, partition, order } = self;
        let name = match function {
            Windowing::RowNumber => "rowNumber",
            Windowing::Rank => "rank",
            Windowing::DenseRank => "denseRank",
            Windowing::Lag => "lag",
            Windowing::Lead => "lead",
            Windowing::RunningSum(..) => "runningSum",
            Windowing::Framed(aggregate, ..) => &format!("framed {aggregate}"),
            Windowing::Latest => "latestBy",
        };
        write!(f, "{name} (\\{pattern} -> {partition}) (\\{pattern} -> ({}))", list(order))?;
        match function {
            Windowing::RunningSum(added, _) => write!(f, " (\\{pattern} -> {added})"),
            Windowing::Framed(_, value, distances) => {
                let [low, high] =
                    distances.map(|distance| distance.map_or("null".into(), |it| format!("({}) + ({it})", order[0])));
                write!(f, " (\\{pattern} -> ({low}, {high})) (\\{pattern} -> {value})")
            }
            _ => Ok(()),
        }
    }
}

impl Display for SortKey {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}{}", if self.descending { "desc " } else { "" }, self.expr)
    }
}

impl Display for Qualifier {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Draw(pattern, query) => write!(f, "{pattern} <- {query}"),
            Self::Condition(condition) => write!(f, "{condition}"),
            Self::Let(pattern, expr) => write!(f, "let {pattern} = {expr}"),
        }
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Any => write!(f, "_"),
            Self::Variable(name) => write!(f, "{name}"),
            Self::Literal(value) => write!(f, "{value}"),
            Self::Tuple(parts) => write!(f, "({})", list(parts)),
            Self::Record(named) => {
                write!(f, "{{{}}}", list(named.iter().map(|(field, part)| format!("{}: {part}", FIELDS[*field]))))
            }
        }
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Literal(value) if value.to_float().is_some_and(|number| number < 0.0) => write!(f, "({value})"),
            Self::Literal(value) => write!(f, "{value}"),
            Self::Variable(name) => write!(f, "{name}"),
            Self::Tuple(parts) => write!(f, "({})", list(parts)),
            Self::Record(parts) => write!(f, "{{{}}}", fields(parts)),
            Self::Part(pair, index) => write!(f, "({} {pair})", ["first", "second"][*index]),
            Self::Field(record, index) => write!(f, "{record}.{}", FIELDS[*index]),
            Self::Widened(int, _) => write!(f, "{int}"),
            Self::Not(operand) => write!(f, "(not {operand})"),
            Self::Try(operand) => write!(f, "(try {operand})"),
            Self::IsNull(operand) => write!(f, "(isNull {operand})"),
            Self::Binary(function @ (Operator::Div | Operator::Mod), left, right) => {
                write!(f, "({function} {left} {right})")
            }
            Self::Binary(operator, left, right) => write!(f, "({left} {operator} {right})"),
            Self::If(condition, then, otherwise) => write!(f, "(if {condition} then {then} else {otherwise})"),
            Self::Aggregate(aggregate, input) => write!(f, "({aggregate} {input})"),
            Self::Member(set, probe) => write!(f, "(member {set} {probe})"),
            Self::IsEmpty(input) => write!(f, "(isEmpty {input})"),
            Self::Bag(query) => write!(f, "{query}"),
        }
    }
}

impl Display for Operator {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Or => "or",
            Self::And => "and",
            Self::Coalesce => "??",
            Self::Equal => "=",
            Self::Unequal => "!=",
            Self::Less => "<",
            Self::AtMost => "<=",
            Self::Greater => ">",
            Self::AtLeast => ">=",
            Self::Concatenate => "++",
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Div => "div",
            Self::Mod => "mod",
        })
    }
}

impl Display for Aggregate {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Count => "count",
            Self::CountValues => "countValues",
            Self::Sum(_) => "sum",
            Self::SumOrNull => "sumOrNull",
            Self::Avg => "avg",
            Self::Max => "max",
            Self::Min => "min",
        })
    }
}

impl Display for Aggregates {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::One(aggregate) => write!(f, "{aggregate}"),
            Self::Tuple(parts) => write!(f, "({})", list(parts)),
            Self::Record(parts) => write!(f, "{{{}}}", fields(parts)),
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Bool(bool) => write!(f, "{bool}"),
            Self::Int(int) => write!(f, "{int}"),
            // One place or two, so that scales mix.
            Self::Decimal(hundredths) => write!(f, "{:?}", *hundredths as f64 / 100.0),
            Self::Float(float) => write!(f, "{:e}", float.0),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Tuple(parts) => write!(f, "({})", list(parts)),
            Self::Record(parts) => write!(f, "{{{}}}", fields(parts)),
            Self::Bag(elements) => write!(f, "[{}]", list(elements)),
            Self::Null => write!(f, "null"),
        }
    }
}
