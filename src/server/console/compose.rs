//! Writes the code for what has been picked. Each name and value is quoted here, so none can become code.

use itertools::Itertools;
use serde::Deserialize;

use super::document::mentioned;
use crate::diagnostic::FileId;
use crate::propagate::network::Field;
use crate::syntax::tree::{Located, Statement};
use crate::syntax::{self, Token};
use crate::value::{Quoted, Type, Value};

/// The error says what is yet to be picked, or is wrong.
type Result<T = String> = std::result::Result<T, String>;

/// The words that are keywords somewhere in a route, a system or a dependency.
const KEYWORDS: &str = "action all any as at before by conflict first for key on sql timeout to until wait with xrl";
const TYPES: [(&str, Type); 6] = [
    ("string", Type::Text),
    ("int", Type::Int),
    ("float", Type::Float),
    ("bool", Type::Bool),
    ("date", Type::Date),
    ("timestamp", Type::Timestamp),
];

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Picks {
    System { name: String, place: Option<Term>, schemas: Vec<Schema> },
    Schema(Schema),
    Transformation { name: String, function: Term },
    Route { name: String, source: Address, steps: Vec<Step>, destinations: Vec<Destination> },
    Instance { name: String, template: String, arguments: Vec<Term> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schema {
    name: String,
    form: Form,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    Record(Vec<Column>),
    Table(String),
    Xsd(String),
    Xml,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Column {
    name: String,
    r#type: String,
    key: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Address {
    system: String,
    schema: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Filter(Term),
    Transform(Term),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    to: Address,
    #[serde(default)]
    steps: Vec<Step>,
    policy: Option<Policy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Policy {
    Source,
    Target,
    Park,
    Newest(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Term {
    /// Something that the script defines.
    Name(String),
    Schemas(Vec<Address>),
    Literal(Literal),
    Env(String),
    Xslt(String),
    Xpath(String),
    /// The function that gives a row's field.
    Field(String),
    Test {
        field: String,
        test: String,
        value: Literal,
    },
    /// The function that makes a record with these fields.
    Mapping(Vec<(String, Filling)>),
    /// An expression that is typed as such.
    Code(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Filling {
    /// A field of the row, perhaps through a function.
    Field {
        name: String,
        through: Option<String>,
    },
    Literal(Literal),
    Null,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Literal {
    r#type: String,
    text: String,
}

/// `what` is how a message calls it.
fn label(name: &str, what: &str) -> Result {
    match name {
        "" => Err(format!("{what} is missing")),
        _ if name.contains(char::is_control) => Err(format!("{what} holds a control character")),
        _ => Ok(Quoted(name).as_variable()),
    }
}

fn variable(name: &str, what: &str) -> Result {
    if KEYWORDS.split(' ').contains(&name) { Ok(format!("`{name}`")) } else { label(name, what) }
}

fn text(text: &str, what: &str) -> Result {
    if text.is_empty() { Err(format!("{what} is missing")) } else { Ok(Value::text(text).to_string()) }
}

/// A name that hides none of those in some code.
fn fresh(name: &str, code: &str) -> String {
    let mut names = (0..).map(|primes| name.to_owned() + &"'".repeat(primes));
    names.find(|name| !mentioned(code).any(|own| *own == **name)).expect("there is no end to them")
}

/// The field that a type's name stands for, if it holds single values.
fn single(name: &str) -> Option<Field> {
    let scale =
        || name.strip_prefix("decimal(")?.strip_suffix(')').filter(|it| it.bytes().all(|it| it.is_ascii_digit()));
    match TYPES.into_iter().find(|(own, _)| *own == name) {
        Some((_, ty)) => Some(Field::Single(ty)),
        None => (name == "decimal" || scale()?.parse::<u8>().is_ok()).then_some(Field::OpenDecimal),
    }
}

impl Literal {
    fn code(&self) -> Result {
        let field =
            single(&self.r#type).ok_or_else(|| format!("no value of the type `{:.60}` can be picked", self.r#type))?;
        let own = if field == Field::Single(Type::Text) { &self.text } else { self.text.trim() };
        match field.parse(own) {
            Ok(Value::Float(float)) if !float.get().is_finite() => Err(format!("{own} is not a finite number")),
            Ok(value) if own.starts_with('-') && !matches!(value, Value::Text(_)) => Ok(format!("({value})")),
            Ok(value) => Ok(value.to_string()),
            Err(_) if own.is_empty() => Err("a value is missing".into()),
            Err(error) => Err(error.to_string()),
        }
    }
}

impl Address {
    fn code(&self, what: &str) -> Result {
        Ok(format!("{}.{}", variable(&self.system, what)?, label(&self.schema, what)?))
    }
}

impl Term {
    fn code(&self) -> Result {
        let field = |row: &str, name: &str| Ok::<_, String>(format!("{row}.{}", label(name, "a field")?));
        Ok(match self {
            Self::Name(name) => variable(name, "a name")?,
            Self::Schemas(all) => match &all.iter().map(|it| it.code("a schema")).collect::<Result<Vec<_>>>()?[..] {
                [] => return Err("a schema is missing".into()),
                [only] => only.clone(),
                several => format!("[{}]", several.join(", ")),
            },
            Self::Literal(literal) => literal.code()?,
            Self::Env(name) => format!("env {}", text(name, "the variable's name")?),
            Self::Xslt(file) => format!("xslt {}", text(file, "the stylesheet's file")?),
            Self::Xpath(path) => format!("xpath {}", text(path, "the path")?),
            Self::Field(name) => format!("\\row -> {}", field("row", name)?),
            Self::Test { field: name, test, value } => match (&**test, field("row", name)?) {
                ("=" | "!=" | "<" | "<=" | ">" | ">=", field) => format!("\\row -> {field} {test} {}", value.code()?),
                ("contains" | "startsWith" | "endsWith", field) => {
                    format!("\\row -> {test} {field} {}", Value::text(&value.text))
                }
                ("isNull", field) => format!("\\row -> isNull {field}"),
                ("isNotNull", field) => format!("\\row -> not (isNull {field})"),
                _ => return Err(format!("there is no test `{test:.60}`")),
            },
            Self::Mapping(fields) if fields.is_empty() => return Err("the fields to fill are missing".into()),
            Self::Mapping(fields) => {
                let record = |row: &str| {
                    let entry = |(name, filling): &(String, Filling)| {
                        let value = match filling {
                            Filling::Field { name, through: None } => field(row, name)?,
                            Filling::Field { name, through: Some(it) } => {
                                format!("{} {}", variable(it, "a function")?, field(row, name)?)
                            }
                            Filling::Literal(literal) => literal.code()?,
                            Filling::Null => "null".into(),
                        };
                        Ok(format!("{}: {value}", label(name, "a field's name")?))
                    };
                    fields.iter().map(entry).collect::<Result<Vec<_>>>().map(|entries| entries.join(", "))
                };
                let row = fresh("row", &record("_")?);
                format!("\\{row} -> {{{}}}", record(&row)?)
            }
            Self::Code(code) => expression(code)?,
        })
    }
}

/// Typed code has to be one expression, which nothing round it can read in another way.
fn expression(code: &str) -> Result {
    let parsed = crate::stack::grow(|| syntax::parse(FileId::default(), code));
    match (&parsed.statements[..], &parsed.diagnostics[..]) {
        ([], []) => Err("an expression is missing".into()),
        (_, [error, ..]) => Err(format!("in `{:.60}`: {}", code.trim(), error.title)),
        ([Located { statement, span, .. }], []) if matches!(**statement, Statement::Show(_)) => {
            let own = &code[span.start..span.end];
            let is_keyword =
                |(start, token, end)| token == Token::Name && KEYWORDS.split(' ').contains(&&own[start..end]);
            Ok(if syntax::lex(own).any(is_keyword) { format!("({own})") } else { own.into() })
        }
        _ => Err(format!("`{:.60}` is not one expression", code.trim())),
    }
}

impl Schema {
    fn code(&self) -> Result {
        let form = match &self.form {
            Form::Xml => "xml".into(),
            Form::Xsd(file) => format!("xsd {}", text(file, "the XSD's file")?),
            Form::Table(name) => format!("table {}", text(name, "the table's name")?),
            Form::Record(columns) if columns.is_empty() => return Err("a schema's fields are missing".into()),
            Form::Record(columns) => {
                let (mut fields, mut key) = (Vec::new(), Vec::new());
                for Column { name, r#type: ty, key: is_key } in columns {
                    let element = ty.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(ty);
                    single(element).ok_or_else(|| format!("there is no type `{ty:.60}`"))?;
                    let name = label(name, "a field's name")?;
                    fields.push(format!("{name}: {ty}"));
                    key.extend(is_key.then_some(name));
                }
                let key = if key.is_empty() { String::new() } else { format!(" key ({})", key.join(", ")) };
                format!("{{{}}}{key}", fields.join(", "))
            }
        };
        Ok(format!("schema {} = {form};", label(&self.name, "the schema's name")?))
    }
}

fn steps(steps: &[Step], message: &str) -> Result {
    let line = |step: &Step| match step {
        Step::Filter(term) => Ok(format!("filter {message} with {};\n", term.code()?)),
        Step::Transform(term) => Ok(format!("transform {message} with {};\n", term.code()?)),
    };
    steps.iter().map(line).collect()
}

impl Destination {
    fn code(&self, message: &str) -> Result {
        let policy = match &self.policy {
            None => String::new(),
            Some(Policy::Source) => " on conflict keep source".into(),
            Some(Policy::Target) => " on conflict keep target".into(),
            Some(Policy::Park) => " on conflict park".into(),
            Some(Policy::Newest(field)) => format!(" on conflict newest {}", variable(field, "the field to compare")?),
        };
        let to = self.to.code("a destination")?;
        Ok(format!("{}propagate {message} to {to}{policy};\n", steps(&self.steps, message)?))
    }
}

/// Where a destination has steps of its own, each gets a branch, and so its own copy of the message.
fn route(source: &Address, common: &[Step], destinations: &[Destination], message: &str) -> Result {
    let head = format!("wait {} as {message};\n{}", source.code("the source")?, steps(common, message)?);
    let branches: Vec<_> = destinations.iter().map(|it| it.code(message)).try_collect()?;
    Ok(match destinations {
        [] => return Err("a destination is missing".into()),
        [others @ .., _] if others.iter().all(|it| it.steps.is_empty()) => head + &branches.concat(),
        _ => format!("{head}parallel {{\n{}}}\n", branches.iter().map(|it| format!("sequence {{\n{it}}}\n")).join("")),
    })
}

impl Picks {
    pub fn code(&self) -> Result {
        let code = match self {
            Self::Schema(schema) => return schema.code(),
            Self::System { name, place, schemas } => {
                let name = variable(name, "the system's name")?;
                let place =
                    place.as_ref().map_or(Ok(String::new()), |place| place.code().map(|it| format!(" at {it}")))?;
                let schemas: Vec<_> = schemas.iter().map(Schema::code).try_collect()?;
                format!("system {name}{place} {{\n{}\n}}", schemas.join("\n"))
            }
            Self::Transformation { name, function } => {
                format!("let {} = {};", variable(name, "its name")?, function.code()?)
            }
            Self::Route { name, source, steps, destinations } => {
                let message = fresh("change", &route(source, steps, destinations, "_")?);
                let body = route(source, steps, destinations, &message)?;
                format!("route {} {{\n{body}}}", variable(name, "its name")?)
            }
            Self::Instance { name, template, arguments } => {
                let (template, arguments) = (variable(template, "the template")?, arguments.iter().map(Term::code));
                let arguments = arguments.collect::<Result<Vec<_>>>()?.join(", ");
                format!("dependency {} = {template}({arguments});", variable(name, "its name")?)
            }
        };
        Ok(crate::format::format(&code).unwrap_or(code).trim_end().to_owned())
    }
}
