//! A pathway as source that runs: adds bottom-up, then deletes of the intermediates in reverse.

use std::collections::HashMap;
use std::fmt::{self, Display, Write};

use itertools::Itertools;

use super::*;
use crate::value::Value;

pub struct Printer<'a> {
    pathway: &'a Pathway,
    /// How each step is referred to.
    names: HashMap<StepId, String>,
    /// What the variables' names start with, chosen so that they hide no source.
    prefix: String,
}

impl<'a> Printer<'a> {
    /// The script that prints each of `results`, with a comment on it. `taken` tells which names
    /// are in use, so that the script also runs after the one that it explains.
    pub fn script(pathway: &'a Pathway, results: &[(StepId, Shown)], taken: impl Fn(&str) -> bool) -> String {
        let roots = results.iter().map(|(step, _)| *step).collect_vec();
        let (bases, steps): (Vec<_>, Vec<_>) = pathway
            .below(&roots, |_| false)
            .into_iter()
            .partition(|step| matches!(pathway[*step].form, Form::Source(..)));
        let source_of = |step: &StepId| {
            if let Form::Source(source, extent) = pathway[*step].form { Some((source, extent)) } else { None }
        };
        let sources = bases.iter().filter_map(source_of).map(|(source, _)| source).sorted().dedup().collect_vec();
        let hides_source = |prefix: &String| {
            sources.iter().any(|source| {
                pathway[*source].name.strip_prefix(prefix).is_some_and(|rest| rest.chars().all(|c| c.is_ascii_digit()))
            })
        };
        let prefix = (1..).map(|length| "x".repeat(length)).find(|prefix| !hides_source(prefix)).expect("endless");
        let mut printer = Self { pathway, names: HashMap::new(), prefix };

        let mut script = String::new();
        let fresh = (1..).map(|number| format!("<<step{number}>>")).filter(|name| !taken(name));
        printer.names.extend(steps.iter().copied().zip(fresh));
        // Two sources of one name cannot both be in scope, so the older one's constructs are named before it is hidden.
        for (index, &source) in sources.iter().enumerate() {
            let hidden = sources[index + 1..].iter().any(|later| pathway[*later].name == pathway[source].name);
            _ = writeln!(script, "{}", pathway[source].declaration);
            for (base, (_, extent)) in
                bases.iter().filter_map(|base| Some((*base, source_of(base).filter(|(id, _)| *id == source)?)))
            {
                let mut name = pathway[source].spelling(extent);
                if hidden {
                    let alias = format!("earlier{}", base.0);
                    _ = writeln!(script, "let {alias} = {name};");
                    name = alias;
                }
                printer.names.insert(base, name);
            }
        }
        let queries = steps.iter().map(|step| (*step, &printer.names[step], printer.query(*step))).collect_vec();
        for (step, name, query) in &queries {
            _ = writeln!(script, "addRel({name}, {query});{}", comment(pathway.name(*step).map(|name| &**name)));
        }
        for (_, name, query) in queries.iter().rev().filter(|(step, ..)| !roots.contains(step)) {
            _ = writeln!(script, "delRel({name}, {query});");
        }
        for (step, shown) in results {
            let name = &printer.names[step];
            _ = match shown {
                Shown::Bag(note) => writeln!(script, "{name};{}", comment(note.as_deref())),
                Shown::Single => writeln!(script, "max {name};{}", comment(Some("the one value in it"))),
            };
        }
        script
    }

    fn query(&self, step: StepId) -> String {
        let name = |step: &StepId| &self.names[step];
        let x = &self.prefix;
        let of_x = |expr: &Expr| self.with_row(expr, std::slice::from_ref(x), ATOM);
        match &self.pathway[step].form {
            Form::Source(..) => name(&step).clone(),
            Form::Constant(rows) => format!("[{}]", rows.iter().format(", ")),
            Form::Unit => "[()]".to_owned(),
            Form::Union(inputs) => inputs.iter().map(name).join(" ++ "),
            Form::Monus { left, right, .. } => format!("{} -- {}", name(left), name(right)),
            Form::Group(Aggregator::One(Aggregate::Collect { ordered: false }), input) => {
                format!("group {}", name(input))
            }
            Form::Group(Aggregator::One(Aggregate::Collect { ordered: true }), input) => {
                format!("groupInOrder {}", name(input))
            }
            Form::Group(aggregator, input) => {
                format!("gc {} {}", aggregator_text(aggregator, self.pathway[*input].ty.part(1)), name(input))
            }
            Form::Sort(input, keys) if keys.is_empty() => format!("sort {}", name(input)),
            Form::Sort(input, keys) => format!("sortBy {} {}", self.key_function(*input, keys), name(input)),
            Form::Distinct(input) | Form::Keys(input) => format!("distinct {}", name(input)),
            Form::Aggregate(Aggregate::Collect { .. }, input) => format!("[{x} | let {x} = {}]", name(input)),
            Form::Aggregate(aggregate, input) => format!("[{} {}]", aggregate.name(), name(input)),
            Form::Join(inputs, conditions) => {
                let variables = (1..=inputs.len()).map(|number| format!("{x}{number}")).collect_vec();
                let generators =
                    variables.iter().zip(inputs).map(|(variable, input)| format!("{variable} <- {}", name(input)));
                let conditions = conditions.iter().map(|condition| self.with_row(condition, &variables, 0));
                format!("[{} | {}]", bundle(variables.clone()), generators.chain(conditions).format("; "))
            }
            Form::Member(input, Membership { set, probe, matching, negated }) => {
                let test = match matching {
                    Matching::Equal => format!("member {} {}", name(set), of_x(probe)),
                    Matching::Same => format!("holds {} {}", name(set), of_x(probe)),
                    Matching::Keyed { nulls } => {
                        let (key, element) = (of_x(&probe.part(0)), of_x(&probe.part(1)));
                        format!(
                            "{} [{x}2 | ({x}1, {x}2) <- {}; same {x}1 {key}] {element}",
                            if *nulls { "holds" } else { "member" },
                            name(set)
                        )
                    }
                };
                format!("[{x} | {x} <- {}; {}]", name(input), if *negated { format!("not ({test})") } else { test })
            }
            Form::Map(input, function) => format!("map {} {}", self.function(*input, function), name(input)),
            Form::Take { input, count, keyed } => {
                format!("{} (max {}) {}", if *keyed { "takeEach" } else { "take" }, name(count), name(input))
            }
            Form::Unnest(input, bag) => format!("[({x}, {x}1) | {x} <- {}; {x}1 <- {}]", name(input), of_x(bag)),
            Form::Outer { left, right, key } => {
                format!(
                    "[({x}, {x}1) | {x} <- {}; {x}1 <- optional [{x}2 | {x}2 <- {}; same (first {x}2) {}]]",
                    name(left),
                    name(right),
                    of_x(key)
                )
            }
            Form::Positions(input) => format!("positions {}", name(input)),
            Form::Located(input) => format!("[({x}, (fileOf {x}, lineOf {x})) | {x} <- {}]", name(input)),
            Form::Window(input, Window { partition, order, function }) => {
                let called = match function {
                    Windowing::Number => "rowNumber".into(),
                    Windowing::Rank { dense } => if *dense { "denseRank" } else { "rank" }.into(),
                    Windowing::Neighbour { earlier } => if *earlier { "lag" } else { "lead" }.into(),
                    Windowing::Framed(frame) => format!("framed {}", frame.aggregate.name()),
                    Windowing::Latest => "latestBy".into(),
                };
                let more = match function {
                    Windowing::Framed(Frame { value, low, high, .. }) => {
                        let bounds = [low, high].map(|bound| bound.clone().unwrap_or(Expr::null(Type::Null)));
                        vec![self.function(*input, &Expr::tuple(bounds)), self.function(*input, value)]
                    }
                    _ => Vec::new(),
                };
                // The first row in the order is the latest one.
                let flipped = matches!(function, Windowing::Latest);
                let order = order
                    .iter()
                    .map(|key| SortKey { descending: key.descending != flipped, ..key.clone() })
                    .collect_vec();
                let functions =
                    [self.function(*input, partition), self.key_function(*input, &order)].into_iter().chain(more);
                format!("{called} {} {}", functions.format(" "), name(input))
            }
        }
    }

    fn names_for(&self, exprs: &[&Expr]) -> Names {
        let sets =
            exprs.iter().flat_map(|expr| expr.members()).map(|(test, ..)| (test.set, self.names[&test.set].clone()));
        Names { paths: HashMap::new(), steps: sets.collect() }
    }

    /// The expression where the row is the bundle of `variables`.
    fn with_row(&self, expr: &Expr, variables: &[String], tightness: u8) -> String {
        let mut names = self.names_for(&[expr]);
        if let Some(row) = expr.variable() {
            names.paths.extend(
                variables.iter().enumerate().map(|(index, name)| (row.unbundle(index, variables.len()), name.clone())),
            );
        }
        Spelling::at(expr, &names, tightness).to_string()
    }

    fn function(&self, input: StepId, body: &Expr) -> String {
        self.key_function(input, &[SortKey { value: body.clone(), descending: false }])
    }

    /// A lambda, in brackets, from a row of `input` to the keys.
    fn key_function(&self, input: StepId, keys: &[SortKey]) -> String {
        let (pattern, names) = self.destructure(self.pathway.row(input), keys.iter().map(|key| &key.value));
        let keys = keys.iter().map(|key| match key.descending {
            true => format!("desc {}", Spelling::at(&key.value, &names, ATOM)),
            false => Spelling::at(&key.value, &names, 0).to_string(),
        });
        format!("(\\{pattern} -> {})", bundle(keys.collect()))
    }

    /// A pattern that names the parts of `row` which the expressions read.
    fn destructure<'e>(&self, row: Expr, readers: impl IntoIterator<Item = &'e Expr>) -> (String, Names) {
        fn pattern(part: Expr, read: &[Expr], prefix: &str, names: &mut Names) -> String {
            match part.ty() {
                _ if !read.iter().any(|path| path.is_within(&part)) => "_".to_owned(),
                Type::Tuple(parts) if !read.contains(&part) => {
                    let parts = (0..parts.len())
                        .map(|index| crate::stack::grow(|| pattern(part.part(index), read, prefix, names)));
                    format!("({})", parts.format(", "))
                }
                _ => {
                    let name = format!("{prefix}{}", names.paths.len() + 1);
                    names.paths.entry(part).or_insert(name).clone()
                }
            }
        }
        let readers = readers.into_iter().collect_vec();
        let mut names = self.names_for(&readers);
        (pattern(row, &widest(readers.into_iter().flat_map(Expr::paths)), &self.prefix, &mut names), names)
    }
}

/// How an explained script prints one of its results.
pub enum Shown {
    /// As a bag, perhaps with a comment.
    Bag(Option<String>),
    /// As the one value of a bag of one.
    Single,
}

fn comment(text: Option<&str>) -> String {
    text.map_or_else(String::new, |text| format!("  # {}", text.replace(['\n', '\r'], " ")))
}

fn bundle(parts: Vec<String>) -> String {
    <[String; 1]>::try_from(parts).map_or_else(|parts| format!("({})", parts.join(", ")), |[only]| only)
}

fn aggregator_text(aggregator: &Aggregator, value: &Type) -> String {
    match aggregator {
        Aggregator::One(aggregate) => aggregate.name().to_owned(),
        Aggregator::Parts(parts) => {
            compound(value, parts.iter().zip(value.parts()).map(|(part, ty)| aggregator_text(part, ty)))
        }
    }
}

/// A tuple or record of type `ty`, from the text of its parts.
fn compound(ty: &Type, parts: impl Iterator<Item = impl Display>) -> String {
    match ty {
        Type::Record(fields) => format!(
            "{{{}}}",
            fields.iter().zip(parts).map(|((name, _), part)| format!("{}: {part}", Quoted(name))).format(", ")
        ),
        _ => format!("({})", parts.format(", ")),
    }
}

/// The names of the paths that a pattern binds, and of the steps that a `member` reads.
#[derive(Default)]
struct Names {
    paths: HashMap<Expr, String>,
    steps: HashMap<StepId, String>,
}

/// The precedences of an application, and of what needs no brackets as its argument.
const CALL: u8 = 9;
const ATOM: u8 = 10;

/// An expression as source, in brackets if it binds looser than `tightness`.
struct Spelling<'a> {
    expr: &'a Expr,
    names: &'a Names,
    tightness: u8,
}

impl<'a> Spelling<'a> {
    fn at(expr: &'a Expr, names: &'a Names, tightness: u8) -> Self {
        Self { expr, names, tightness }
    }

    /// The text without outer brackets, and its precedence.
    fn bare(&self) -> (String, u8) {
        let at = |expr, tightness| Self::at(expr, self.names, tightness);
        if let Some(name) = self.names.paths.get(self.expr) {
            return (name.clone(), ATOM);
        }
        let (op, operands) = match self.expr.kind() {
            Kind::Variable(_) => return ("row".to_owned(), ATOM),
            Kind::Constant(value @ (Value::Date(_) | Value::Timestamp(_))) => return (value.to_string(), CALL),
            // Its digits alone would be read as an int, which cannot hold them.
            Kind::Constant(Value::Decimal(whole)) if whole.scale == 0 && i64::try_from(whole.units).is_err() => {
                return (format!("round ({whole}.0) 0"), CALL);
            }
            Kind::Constant(value) => {
                let text = value.to_string();
                let precedence = if text.starts_with('-') { CALL - 1 } else { ATOM };
                return (text, precedence);
            }
            Kind::Pack(parts) => return (compound(self.expr.ty(), parts.iter().map(|part| at(part, 0))), ATOM),
            Kind::Part(whole, index) => {
                return match (whole.ty(), index) {
                    (Type::Record(fields), _) => (format!("{}.{}", at(whole, ATOM), Quoted(&fields[*index].0)), ATOM),
                    (_, 0 | 1) => (format!("{} {}", ["first", "second"][*index], at(whole, ATOM)), CALL),
                    (ty, _) => {
                        let pattern = (0..ty.parts().len()).map(|other| if other == *index { "part" } else { "_" });
                        (format!("(\\({}) -> part) {}", pattern.format(", "), at(whole, ATOM)), CALL)
                    }
                };
            }
            Kind::Call(op, operands, _) => (*op, operands),
        };
        let call =
            |name: &str| (format!("{name} {}", operands.iter().map(|operand| at(operand, ATOM)).format(" ")), CALL);
        let infix = |symbol: &str, precedence: u8| {
            let chains = !matches!(op, Op::Compare(_));
            let operands = operands
                .iter()
                .enumerate()
                .map(|(index, operand)| at(operand, precedence + u8::from(index > 0 || !chains)).to_string());
            // A bare `null` may not be compared.
            let mut operands =
                operands.map(|text| if text == "null" && !chains { "(null ?? null)".to_owned() } else { text });
            (operands.join(&format!(" {symbol} ")), precedence)
        };
        match op {
            Op::If => {
                (format!("if {} then {} else {}", at(&operands[0], 0), at(&operands[1], 0), at(&operands[2], 0)), 0)
            }
            Op::Or => infix("or", 1),
            Op::And => infix("and", 2),
            Op::Not => (format!("not {}", at(&operands[0], CALL)), 3),
            Op::Compare(comparison) => infix(comparison.symbol(), 4),
            Op::Coalesce => infix("??", 5),
            Op::Concat => infix("++", 6),
            Op::Add => infix("+", 7),
            Op::Subtract => infix("-", 7),
            Op::Multiply => infix("*", 8),
            Op::Divide => infix("/", 8),
            Op::Negate => (format!("-{}", at(&operands[0], ATOM)), 8),
            Op::Same => call("same"),
            Op::IsNull => call("isNull"),
            Op::Numbered => call("numbered"),
            Op::Member(set, matching) => call(&format!(
                "{} {}",
                if matching == Matching::Same { "holds" } else { "member" },
                self.names.steps[&set]
            )),
            Op::Try => call("try"),
            Op::ErrorOf => call("errorOf"),
            Op::Function(function) | Op::Xml(super::XmlCall { function, .. }) => call(function.name()),
            // A plain `[]` would take the order from the bag that it stands in for.
            Op::Bag if operands.is_empty() && matches!(self.expr.ty(), Type::Bag { ordered: true, .. }) => {
                ("sort []".to_owned(), CALL)
            }
            Op::Bag => (format!("[{}]", operands.iter().map(|operand| at(operand, 0)).format(", ")), ATOM),
            // The script widens it again where it is used.
            Op::Cast => at(&operands[0], 0).bare(),
        }
    }
}

impl Display for Spelling<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match crate::stack::grow(|| self.bare()) {
            (text, precedence) if precedence < self.tightness => write!(f, "({text})"),
            (text, _) => f.write_str(&text),
        }
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Spelling::at(self, &Names::default(), 0).fmt(f)
    }
}
