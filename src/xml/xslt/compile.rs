//! Compiles a stylesheet's declarations.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;
use petgraph::algo::toposort;
use petgraph::graphmap::DiGraphMap;

use super::decimal::Symbols;
use super::functions::Site;
use super::instruction::{Body, Content};
use super::pattern::{Pattern, Table};
use super::source::Declaration;
use crate::xml::axis::Axis;
use crate::xml::encoding::Charset;
use crate::xml::error::{Place, Result};
use crate::xml::name::{Name, OwnedName, words};
use crate::xml::tree::Node;
use crate::xml::write::{Method, Style};
use crate::xml::xpath::expr::{Expr, Test};
use crate::xml::xpath::lookup::new_index_id;

/// All that a transformation needs.
#[derive(Default)]
pub struct Program {
    pub templates: Vec<Body>,
    pub functions: IndexMap<OwnedName, Body>,
    /// The rules of each mode. The first has no name.
    pub modes: Vec<Table<Rule>>,
    pub globals: Vec<Global>,
    /// The definitions of each attribute set: the sets that it uses, and then its own attributes.
    pub sets: Vec<Vec<(Vec<usize>, Body)>>,
    pub keys: Vec<Key>,
    pub formats: Vec<(Option<OwnedName>, Symbols)>,
    /// Whether white space is stripped in the elements that each test admits. The first that does decides.
    pub spaces: Vec<(Test, bool)>,
    pub sites: Vec<Site>,
    pub style: Style,
}

#[derive(Clone, Copy)]
pub struct Rule {
    pub template: usize,
    pub precedence: u32,
    pub floor: u32,
}

pub struct Global {
    pub name: OwnedName,
    pub content: Content,
    pub is_parameter: bool,
    pub place: Place,
}

pub struct Key {
    pub name: OwnedName,
    pub id: u64,
    /// Each pattern with the place of its value among the `values`.
    pub patterns: Table<usize>,
    pub values: Vec<Expr>,
    /// Whether its index on a document is the same in every transformation.
    pub is_fixed: bool,
}

#[derive(Default)]
pub struct Compiler<'s> {
    pub program: Program,
    pub globals: IndexMap<OwnedName, Declaration<'s>>,
    /// Each with the place of its body.
    pub named: HashMap<OwnedName, (usize, u32)>,
    pub functions: IndexMap<OwnedName, Node<'s>>,
    pub sets: IndexMap<OwnedName, Vec<Node<'s>>>,
    pub modes: IndexMap<Option<OwnedName>, Vec<(f64, Pattern, Rule)>>,
    pub keys: IndexMap<OwnedName, Vec<Node<'s>>>,
    pub parameters: IndexMap<OwnedName, ()>,
    /// For a namespace of the stylesheet, the one that it has in the result.
    pub aliases: HashMap<&'s str, &'s str>,
    /// The variables of the template in hand that are in scope.
    pub locals: Vec<OwnedName>,
}

impl<'s> Compiler<'s> {
    pub fn compile(mut self, declarations: &[Declaration<'s>]) -> Result<Program> {
        self.modes.insert(None, Vec::new());
        let (mut templates, mut spaces) = (Vec::new(), Vec::new());
        for declaration @ &Declaration { element, precedence, .. } in declarations {
            match element.instruction() {
                Some(_) if !element.is_known() && !element.is_later() && element.is_forwards_compatible() => continue,
                Some(_) if !element.is_known() => return Err(element.unknown()),
                _ => element.check_attributes()?,
            }
            let twice = |name: &OwnedName| element.error(format!("`{}` is defined twice", name.get()));
            match element.instruction() {
                None if element.is_of_functions("function") => drop(self.functions.insert(element.named()?, element)),
                None => templates.push(declaration),
                Some("template") => {
                    if let Some(name) = element.optional("name").map(|_| element.named()).transpose()?
                        && self
                            .named
                            .insert(name.clone(), (templates.len(), precedence))
                            .is_some_and(|(_, old)| old == precedence)
                    {
                        return Err(twice(&name));
                    }
                    templates.push(declaration);
                }
                Some("variable" | "param") => {
                    if self
                        .globals
                        .insert(element.named()?, *declaration)
                        .is_some_and(|old| old.precedence == precedence)
                    {
                        return Err(twice(&element.named()?));
                    }
                }
                Some("attribute-set") => self.sets.entry(element.named()?).or_default().push(element),
                Some("key") => self.keys.entry(element.named()?).or_default().push(element),
                Some("namespace-alias") => self.alias(element)?,
                Some("output") => self.output(element)?,
                Some("decimal-format") => self.decimal_format(element)?,
                Some(name @ ("strip-space" | "preserve-space")) => {
                    let tests = self.name_tests(element.required("elements")?)?;
                    spaces.extend(tests.into_iter().map(|test| (precedence, test, name == "strip-space")));
                }
                Some(_) => return Err(element.unknown()),
            }
        }
        spaces.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.priority().total_cmp(&b.1.priority())));
        self.program.spaces = spaces.into_iter().rev().map(|(_, test, strips)| (test, strips)).collect();
        for (name, Declaration { element, .. }) in self.globals.clone() {
            let (content, is_parameter) = (self.content(element)?, element.instruction() == Some("param"));
            self.program.globals.push(Global { name, content, is_parameter, place: element.place() });
        }
        for (name, element) in self.functions.clone() {
            let body = self.body(element)?;
            self.program.functions.insert(name, body);
        }
        self.attribute_sets()?;
        self.keys.clone().into_iter().try_for_each(|(name, definitions)| self.key(name, &definitions))?;
        templates.into_iter().try_for_each(|template| self.template(template))?;

        for mut rules in self.modes.into_values() {
            // Of rules that rank alike, the last one written wins.
            rules.sort_by(|a, b| a.2.precedence.cmp(&b.2.precedence).then(a.0.total_cmp(&b.0)));
            self.program
                .modes
                .push(Table::new(rules.into_iter().rev().map(|(_, pattern, rule)| (pattern, rule)).collect()));
        }
        Ok(self.program)
    }

    /// The number of the mode that an element names.
    pub fn mode(&mut self, element: Node) -> Result<usize> {
        let entry = self.modes.entry(element.optional("mode").map(|mode| mode.resolve(mode.text())).transpose()?);
        let index = entry.index();
        entry.or_default();
        Ok(index)
    }

    fn template(&mut self, &Declaration { element, precedence, floor }: &Declaration<'s>) -> Result<()> {
        let rule = Rule { template: self.program.templates.len(), precedence, floor };
        let (patterns, body, mode, priority) = if element.instruction().is_none() {
            (Pattern::all(Expr::Root)?, self.sequence([element].into_iter())?, 0, None)
        } else {
            let pattern = element.optional("match");
            if pattern.is_none() && (element.optional("name").is_none() || element.optional("mode").is_some()) {
                element.required("match")?;
            }
            let number = |it: Node| it.text().trim().parse::<f64>().map_err(|_| it.error("a priority is a number"));
            let patterns = pattern.map(|pattern| self.pattern(pattern)).transpose()?.unwrap_or_default();
            (patterns, self.body(element)?, self.mode(element)?, element.optional("priority").map(number).transpose()?)
        };
        self.modes[mode]
            .extend(patterns.into_iter().map(|pattern| (priority.unwrap_or(pattern.priority()), pattern, rule)));
        self.program.templates.push(body);
        Ok(())
    }

    fn key(&mut self, name: OwnedName, definitions: &[Node<'s>]) -> Result<()> {
        let (mut patterns, mut values) = (Vec::new(), Vec::new());
        for element in definitions {
            patterns
                .extend(self.pattern(element.required("match")?)?.into_iter().map(|pattern| (pattern, values.len())));
            values.push(self.expr(element.required("use")?)?);
        }
        let is_fixed =
            patterns.iter().all(|(pattern, _)| pattern.is_fixed()) && values.iter().all(|it| !it.reads().outside);
        self.program.keys.push(Key { name, id: new_index_id(), patterns: Table::new(patterns), values, is_fixed });
        Ok(())
    }

    fn attribute_sets(&mut self) -> Result<()> {
        let mut uses = DiGraphMap::<usize, ()>::new();
        for (index, definitions) in self.sets.values().cloned().enumerate().collect_vec() {
            let mut compiled = Vec::new();
            for element in definitions {
                if let Some(other) = element.content().find(|child| child.instruction() != Some("attribute")) {
                    return Err(other.unknown());
                }
                let used = self.used_sets(element.optional("use-attribute-sets"))?;
                uses.extend(used.iter().map(|used| (index, *used)));
                compiled.push((used, self.sequence(element.content())?));
            }
            self.program.sets.push(compiled);
        }
        toposort(&uses, None)
            .map(drop)
            .map_err(|cycle| self.sets[cycle.node_id()][0].error("this attribute set uses itself"))
    }

    pub fn used_sets(&self, list: Option<Node>) -> Result<Vec<usize>> {
        let Some(list) = list else { return Ok(Vec::new()) };
        let set = |name: &str| {
            self.sets
                .get_index_of(&list.resolve(name)?)
                .ok_or_else(|| list.error(format!("there is no attribute set `{name}`")))
        };
        words(list.text()).map(set).collect()
    }

    fn name_tests(&mut self, list: Node<'s>) -> Result<Vec<Test>> {
        let test = |word: &str| match self.unplanned(list, word, 0)? {
            Expr::Path(mut path)
                if path.steps.len() == 1 && path.steps[0].axis == Axis::Child && !word.contains(['/', '[', '(']) =>
            {
                Ok(path.steps.remove(0).test)
            }
            _ => Err(list.error(format!("`{word}` is not a name, `prefix:*` or `*`"))),
        };
        words(list.text()).map(test).collect()
    }

    fn alias(&mut self, element: Node<'s>) -> Result<()> {
        let [from, to] = ["stylesheet-prefix", "result-prefix"].map(|name| {
            let attribute = element.required(name)?;
            match attribute.text() {
                "#default" => Ok(element.namespace("").unwrap_or_default()),
                prefix => element
                    .namespace(prefix)
                    .ok_or_else(|| attribute.error(format!("the prefix `{prefix}` has no namespace"))),
            }
        });
        self.aliases.insert(from?, to?);
        Ok(())
    }

    fn decimal_format(&mut self, element: Node) -> Result<()> {
        let (name, symbols) = (element.optional("name").map(|_| element.named()).transpose()?, Symbols::of(element)?);
        match self.program.formats.iter().find(|(other, _)| *other == name) {
            Some((_, earlier)) if *earlier != symbols => {
                return Err(element.error("this decimal format is defined twice, in different ways"));
            }
            _ => self.program.formats.push((name, symbols)),
        }
        Ok(())
    }

    /// What a later or higher one says replaces what an earlier one did.
    fn output(&mut self, element: Node) -> Result<()> {
        let style = &mut self.program.style;
        style.method = match element.optional("method").map(|method| (method.text().trim(), method)) {
            None => style.method,
            Some(("xml", _)) => Some(Method::Xml),
            Some(("html", _)) => Some(Method::Html),
            Some(("text", _)) => Some(Method::Text),
            Some((name @ ("xhtml" | "json" | "adaptive"), method)) => {
                return Err(method.later(&format!("the method `{name}`")));
            }
            Some((_, method)) => return Err(method.error("the output methods are `xml`, `html` and `text`")),
        };
        if let Some(encoding) = element.optional("encoding") {
            Charset::named(encoding.text()).map_err(|error| error.at(&encoding.place()))?;
        }
        let texts =
            [&mut style.version, &mut style.encoding, &mut style.public, &mut style.system, &mut style.media_type];
        for (text, name) in
            texts.into_iter().zip(["version", "encoding", "doctype-public", "doctype-system", "media-type"])
        {
            // An empty identifier undoes that of an imported module.
            *text =
                element.optional(name).map_or(text.take(), |it| Some(it.text().to_owned()).filter(|it| !it.is_empty()));
        }
        style.omits_declaration = element.flag("omit-xml-declaration")?.unwrap_or(style.omits_declaration);
        (style.standalone, style.indent) =
            (element.flag("standalone")?.or(style.standalone), element.flag("indent")?.or(style.indent));
        if let Some(list) = element.optional("cdata-section-elements") {
            for word in words(list.text()) {
                let name = list.resolve(word)?;
                let uri = element.namespace(name.get().prefix).unwrap_or_default();
                style.cdata.push(Name::new("", name.get().local, uri).owned());
            }
        }
        Ok(())
    }
}
