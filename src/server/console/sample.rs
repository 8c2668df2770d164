//! A body that fits a schema, for a trial to start from.

use itertools::Itertools;
use quick_xml::escape::escape;
use roxmltree::Node;
use serde_json::json;

use super::catalog::{Catalog, Kind};
use super::document::routing;
use crate::Script;
use crate::propagate::network::{Endpoint, Field, Form};
use crate::syntax::route::Routing;
use crate::syntax::tree::ExprKind;
use crate::value::Type;

/// How many parts of an XSD it follows, which may refer to one another without end.
const MOST_PARTS: usize = 2000;
const DEEPEST: usize = 60;

pub fn body(catalog: &Catalog, endpoint: &Endpoint) -> String {
    match &endpoint.form {
        Form::Record(field) => value(field, ""),
        Form::Xml(_) => xsd_of(catalog, endpoint).and_then(|xsd| document(&xsd)).unwrap_or_else(|| "<message/>".into()),
    }
}

fn today(format: &str) -> String {
    chrono::Utc::now().format(format).to_string()
}

fn value(field: &Field, name: &str) -> String {
    match field {
        Field::Record(fields) => {
            format!(
                "{{{}}}",
                fields.iter().map(|(name, field)| format!("{}: {}", json!(**name), value(field, name))).join(", ")
            )
        }
        Field::Bag(element) => format!("[{}]", value(element, name)),
        Field::Single(Type::Int | Type::Decimal(0)) | Field::Untyped(Type::Int) => "1".into(),
        single => match single.ty() {
            Type::Bool => "true".into(),
            Type::Date => today("\"%F\""),
            Type::Timestamp => today("\"%F %T\""),
            ty if ty.is_number() => "0.5".into(),
            _ => json!(name).to_string(),
        },
    }
}

/// The text of the file that a schema names, if that is on this machine.
fn xsd_of(catalog: &Catalog, endpoint: &Endpoint) -> Option<String> {
    let system = catalog.find(Kind::System, &endpoint.system).ok()?;
    let form =
        catalog.located(system).statement.blocks().flatten().find_map(|inner| match routing(&inner.statement)? {
            Routing::Schema { name, form, .. } if name.name == endpoint.schema => Some(form),
            _ => None,
        })?;
    let ExprKind::Literal(file) = &form.kind.children().get(1)?.kind else { return None };
    let folder = catalog.documents[system.document].path.as_ref()?.parent()?;
    Some(Script::read_xml(&folder.join(file.plain())).ok()?.text)
}

/// One of each element and attribute under the first element of an XSD. Patterns and other files are not followed.
fn document(xsd: &str) -> Option<String> {
    let tree = roxmltree::Document::parse(xsd).ok()?;
    let (schema, mut content) = (tree.root_element(), Content::default());
    let is_used = |it: &Node| schema.descendants().any(|user| local(user, "ref") == it.attribute("name"));
    let outermost = children(schema, "element").find_or_first(|it| !is_used(it))?;
    Sampler { schema, left: MOST_PARTS }.follow(outermost, 0, &mut content);
    Some(content.children.trim_start().to_owned())
}

fn children<'x>(node: Node<'x, 'x>, kind: &str) -> impl Iterator<Item = Node<'x, 'x>> {
    node.children().filter(move |child| child.tag_name().name() == kind)
}

/// The name in an attribute, without its prefix.
fn local<'x>(node: Node<'x, 'x>, attribute: &str) -> Option<&'x str> {
    node.attribute(attribute)?.rsplit(':').next()
}

#[derive(Default)]
struct Content {
    attributes: String,
    children: String,
    text: Option<String>,
    /// How many elements are round it.
    level: usize,
}

struct Sampler<'x> {
    schema: Node<'x, 'x>,
    left: usize,
}

impl<'x> Sampler<'x> {
    fn global(&self, kinds: &[&str], name: &str) -> Option<Node<'x, 'x>> {
        self.schema.children().find(|it| kinds.contains(&it.tag_name().name()) && it.attribute("name") == Some(name))
    }

    /// Adds what a part of the schema stands for.
    fn follow(&mut self, part: Node<'x, 'x>, depth: usize, to: &mut Content) {
        let (kind, is_deep) = (part.tag_name().name(), to.level > 3 && part.attribute("minOccurs") == Some("0"));
        if self.left == 0 || depth > DEEPEST || is_deep || part.attribute("use") == Some("prohibited") {
            return;
        }
        self.left -= 1;
        if let Some(name) = local(part, "ref") {
            return self.global(&[kind], name).into_iter().for_each(|it| self.follow(it, depth + 1, to));
        }
        match kind {
            "element" | "attribute" => self.declared(part, depth, to),
            "enumeration" | "minInclusive"
                if !part.prev_siblings().skip(1).any(|it| it.tag_name() == part.tag_name()) =>
            {
                to.text = part.attribute("value").map(String::from)
            }
            "annotation" => {}
            _ => self.inside(part, depth, to),
        }
    }

    /// Adds what its type and its children stand for.
    fn inside(&mut self, part: Node<'x, 'x>, depth: usize, to: &mut Content) {
        if let Some(name) = local(part, "type").or(local(part, "base")) {
            match self.global(&["complexType", "simpleType"], name) {
                Some(own) => self.follow(own, depth + 1, to),
                None => to.text = Some(simple(name)),
            }
        }
        let count = if part.tag_name().name() == "choice" { 1 } else { usize::MAX };
        let parts = part.children().filter(|it| it.is_element() && it.tag_name().name() != "annotation");
        parts.take(count).for_each(|child| self.follow(child, depth + 1, to));
    }

    fn declared(&mut self, part: Node<'x, 'x>, depth: usize, to: &mut Content) {
        let (name, mut own) =
            (part.attribute("name").unwrap_or_default(), Content { level: to.level + 1, ..Content::default() });
        self.inside(part, depth, &mut own);
        let text = escape(part.attribute("fixed").or(own.text.as_deref()).unwrap_or_default());
        if part.tag_name().name() == "attribute" {
            return to.attributes += &format!(" {name}=\"{text}\"");
        }
        let is_qualified =
            part.parent() == Some(self.schema) || self.schema.attribute("elementFormDefault") == Some("qualified");
        let namespace = match self.schema.attribute("targetNamespace") {
            Some(_) if !is_qualified => " xmlns=\"\"".into(),
            Some(uri) if to.level == 0 || part.parent() == Some(self.schema) => format!(" xmlns=\"{}\"", escape(uri)),
            _ => String::new(),
        };
        let (indent, Content { attributes, children, .. }) = (format!("\n{}", "  ".repeat(to.level)), &own);
        to.children += &match (&**children, &*text) {
            ("", "") => format!("{indent}<{name}{namespace}{attributes}/>"),
            ("", text) => format!("{indent}<{name}{namespace}{attributes}>{text}</{name}>"),
            _ => format!("{indent}<{name}{namespace}{attributes}>{children}{indent}</{name}>"),
        };
    }
}

/// A value of one of XML Schema's own types.
fn simple(name: &str) -> String {
    match name {
        "boolean" => "true".into(),
        "date" => today("%F"),
        "time" => today("%T"),
        "dateTime" => today("%FT%T"),
        "gYear" => today("%Y"),
        "duration" => "PT1H".into(),
        "negativeInteger" | "nonPositiveInteger" => "-1".into(),
        "decimal" | "float" | "double" | "int" | "integer" | "long" | "short" | "byte" => "1".into(),
        _ if name.ends_with("Integer") || name.starts_with("unsigned") => "1".into(),
        _ => "text".into(),
    }
}
