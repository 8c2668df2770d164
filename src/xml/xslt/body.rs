//! Compiles what a template holds.

use itertools::Itertools;

use super::compile::Compiler;
use super::instruction::*;
use super::source::XSLT;
use crate::spelling::suggesting;
use crate::xml::axis::Axis;
use crate::xml::error::{Result, fail};
use crate::xml::name::{Name, OwnedName, XML_NAMESPACE, is_blank, split, words};
use crate::xml::tree::{Kind, Node};
use crate::xml::xpath::expr::{Expr, Step, Type};
use crate::xml::xpath::functions::Function;
use crate::xml::xpath::plan::path;

/// Each prefix in scope, with its namespace.
pub fn bindings(element: Node) -> Vec<(String, String)> {
    let bindings = element.bindings().into_iter().map(|binding| element.document.binding(binding));
    bindings.map(|(prefix, uri)| (prefix.into(), uri.into())).collect()
}

/// The name that `xsl:element` or `xsl:attribute` gives.
pub fn name_of<'n>(
    written: &'n str,
    namespace: Option<&'n str>,
    bindings: &'n [(String, String)],
    kind: Kind,
) -> Result<Name<'n>> {
    let Some((prefix, local)) = split(written).filter(|name| kind == Kind::Element || *name != ("", "xmlns")) else {
        fail!("`{written:.60}` cannot be the name of an element or attribute");
    };
    let bound = || bindings.iter().find(|(own, _)| own == prefix).map(|(_, uri)| &**uri);
    let uri = match (namespace, prefix) {
        (Some(uri), _) => uri,
        (_, "") => bound().filter(|_| kind == Kind::Element).unwrap_or_default(),
        (_, "xml") => XML_NAMESPACE,
        _ => match bound() {
            Some(uri) => uri,
            None => fail!("the prefix `{prefix}` has no namespace"),
        },
    };
    let is_reserved = uri.is_empty() || matches!(prefix, "xml" | "xmlns");
    Ok(Name::new(
        if uri == XML_NAMESPACE {
            "xml"
        } else if is_reserved {
            ""
        } else {
            prefix
        },
        local,
        uri,
    ))
}

/// The namespaces that an attribute of this element or of one round it lists by their prefixes.
fn listed<'s>(element: Node<'s>, list: &str) -> Result<Vec<&'s str>> {
    let lists = element.lineage().filter_map(|outer| Some((outer, outer.directive(list)?)));
    let prefixes = lists.flat_map(|(outer, list)| words(list.text()).map(move |prefix| (outer, list, prefix)));
    let namespace = |(outer, list, prefix): (Node<'s>, Node<'s>, &str)| match prefix {
        "#all" => Err(list.later("`#all`")),
        "#default" => Ok(outer.namespace("").unwrap_or_default()),
        _ => outer.namespace(prefix).ok_or_else(|| list.error(format!("the prefix `{prefix}` has no namespace"))),
    };
    prefixes.map(namespace).collect()
}

/// Whether it may stand where the stylesheet has first asked what the processor can do.
fn is_guarded(node: Node) -> bool {
    let asks = |it: Node| {
        it.optional("test")
            .is_some_and(|test| ["-available", "system-property"].iter().any(|word| test.text().contains(word)))
    };
    node.lineage()
        .skip(1)
        .any(|outer| asks(outer) || (outer.instruction() == Some("choose") && outer.children().any(asks)))
}

impl<'s> Compiler<'s> {
    pub fn body(&mut self, element: Node<'s>) -> Result<Body> {
        self.sequence(element.children())
    }

    pub fn sequence(&mut self, nodes: impl Iterator<Item = Node<'s>>) -> Result<Body> {
        let (outer, mut body) = (self.locals.len(), Vec::new());
        for node in nodes {
            let is_stripped =
                node.kind() == Kind::Text && is_blank(node.text()) && node.inherited("space") != Some("preserve");
            if is_stripped || node.instruction() == Some("fallback") {
                continue;
            }
            let locals = self.locals.len();
            let action = crate::stack::grow(|| self.action(node, &body)).or_else(|error| {
                self.locals.truncate(locals);
                let is_deferred = is_guarded(node) && !matches!(node.instruction(), Some("variable" | "param"));
                if is_deferred { Ok(Action::Fail(error)) } else { Err(error) }
            })?;
            body.push(Instruction { action, place: node.place() });
        }
        self.locals.truncate(outer);
        Ok(body)
    }

    fn action(&mut self, node: Node<'s>, earlier: &[Instruction]) -> Result<Action> {
        if !node.is_element() {
            return Ok(Action::Text(Expr::Text(node.text().into()), false));
        }
        let Some(name) = node.instruction().filter(|_| node.is_known()) else { return self.foreign(node) };
        node.check_attributes()?;
        if matches!(name, "value-of" | "copy-of" | "number" | "apply-imports")
            && let Some(child) = node.content().find(|it| it.instruction() != Some("fallback"))
        {
            return Err(child.unknown());
        }
        let is_raw = node.flag("disable-output-escaping")?.unwrap_or(false);
        Ok(match name {
            "text" => match node.children().find(|child| child.is_element()) {
                Some(child) => return Err(child.unknown()),
                None => Action::Text(Expr::Text(node.string().into()), is_raw),
            },
            "value-of" => Action::Text(self.expr(node.required("select")?)?, is_raw),
            "copy-of" => Action::CopyOf(self.expr(node.required("select")?)?),
            "copy" => {
                Action::Copy { sets: self.used_sets(node.optional("use-attribute-sets"))?, body: self.body(node)? }
            }
            "element" => {
                let (name, sets) =
                    (self.naming(node, Kind::Element)?, self.used_sets(node.optional("use-attribute-sets"))?);
                Action::Element { name, sets, body: self.body(node)? }
            }
            "attribute" => Action::Attribute(self.naming(node, Kind::Attribute)?, self.body(node)?),
            "comment" => Action::Comment(self.body(node)?),
            "processing-instruction" => Action::Instruction(self.spliced(node.required("name")?)?, self.body(node)?),
            "if" => Action::Choose(vec![(self.expr(node.required("test")?)?, self.body(node)?)]),
            "choose" => Action::Choose(self.branches(node)?),
            "for-each" => {
                let rest = node.content().find(|child| child.instruction() != Some("sort"));
                let last_key = node.content().take_while(|child| Some(*child) != rest).last();
                let nodes = self.selection(node, Some(node.required("select")?), rest)?;
                Action::ForEach(
                    nodes,
                    self.sequence(last_key.map_or(node.children(), |key| key.along(Axis::FollowingSibling)))?,
                )
            }
            "apply-templates" => Action::Apply {
                nodes: self.selection(node, node.optional("select"), None)?,
                mode: self.mode(node)?,
                arguments: self.arguments(node.content().filter(|child| child.instruction() != Some("sort")))?,
            },
            "apply-imports" => Action::ApplyImports,
            "call-template" => Action::Call(self.called(node)?, self.arguments(node.content())?),
            "variable" | "param" => self.variable(node, earlier)?,
            "number" => Action::Number(Box::new(self.numbering(node)?)),
            "message" => {
                Action::Message { terminates: node.flag("terminate")?.unwrap_or(false), body: self.body(node)? }
            }
            _ => return Err(node.unknown()),
        })
    }

    /// An element that XSLT 1.0 does not define.
    fn foreign(&mut self, element: Node<'s>) -> Result<Action> {
        let (name, extensions) = (element.name(), listed(element, "extension-element-prefixes")?);
        if element.is_of_functions("result") && element.lineage().any(|outer| outer.is_of_functions("function")) {
            return self.content(element).map(Action::Return);
        } else if name.uri != XSLT && !extensions.contains(&name.uri) {
            return self.literal(element, extensions);
        }
        let fallbacks = element.children().filter(|child| child.instruction() == Some("fallback")).collect_vec();
        match (name.uri, &fallbacks[..]) {
            (XSLT, _) if !element.is_forwards_compatible() => Err(element.unknown()),
            (XSLT, []) if element.is_later() => Err(element.unknown()),
            (XSLT, []) => Ok(Action::Fail(element.unknown())),
            (uri, []) => {
                Ok(Action::Fail(element.error(format!("the extension element `{name}` of {uri} is not supported"))))
            }
            _ => {
                let block = |it: Node<'s>| Ok(Instruction { action: Action::Block(self.body(it)?), place: it.place() });
                fallbacks.into_iter().map(block).try_collect().map(Action::Block)
            }
        }
    }

    fn literal(&mut self, element: Node<'s>, extensions: Vec<&'s str>) -> Result<Action> {
        element.check_attributes()?;
        let mut attributes = Vec::new();
        for attribute in element.attributes().filter(|attribute| attribute.name().uri != XSLT) {
            let name =
                if attribute.name().uri.is_empty() { attribute.name().owned() } else { self.aliased(attribute.name()) };
            attributes.push((name, self.spliced(attribute)?));
        }
        let excluded = [listed(element, "exclude-result-prefixes")?, extensions, vec![XSLT]].concat();
        let in_scope = element.bindings().into_iter().map(|binding| element.document.binding(binding));
        let kept = in_scope.filter(|(_, uri)| !excluded.contains(uri) && !self.alias_of(uri).is_empty());
        // Its own declarations come first, as they do in libxslt.
        let kept = kept.sorted_by_key(|binding| !element.declared().contains(binding));
        Ok(Action::Literal {
            name: self.aliased(element.name()),
            bindings: kept.map(|(prefix, uri)| (prefix.into(), self.alias_of(uri).into())).collect(),
            sets: self.used_sets(element.attribute(XSLT, "use-attribute-sets"))?,
            attributes,
            body: self.body(element)?,
        })
    }

    fn alias_of<'n>(&'n self, uri: &'n str) -> &'n str {
        self.aliases.get(uri).map_or(uri, |alias| alias)
    }

    fn aliased(&self, name: Name) -> OwnedName {
        let uri = self.alias_of(name.uri);
        Name::new(if uri.is_empty() { "" } else { name.prefix }, name.local, uri).owned()
    }

    fn naming(&mut self, element: Node<'s>, kind: Kind) -> Result<Naming> {
        let (written, namespace) = (element.required("name")?, self.optionally_spliced(element, "namespace")?);
        let (name, bindings) = (self.spliced(written)?, bindings(element));
        Ok(match (name.as_constant(), namespace.as_ref().map(Spliced::as_constant)) {
            (Some(name), uri @ (None | Some(Some(_)))) => Naming::Fixed(
                name_of(name, uri.flatten(), &bindings, kind).map_err(|error| error.at(&written.place()))?.owned(),
            ),
            _ => Naming::Computed { name, namespace, bindings },
        })
    }

    fn branches(&mut self, choose: Node<'s>) -> Result<Vec<(Expr, Body)>> {
        let (mut branches, count) = (Vec::new(), choose.content().count());
        for branch in choose.content() {
            let test = match branch.instruction() {
                Some("when") => self.expr(branch.required("test")?)?,
                Some("otherwise") if !branches.is_empty() && branches.len() + 1 == count => {
                    Expr::Call(Function::True, Vec::new())
                }
                _ => return Err(branch.unknown()),
            };
            branch.check_attributes()?;
            branches.push((test, self.body(branch)?));
        }
        if branches.is_empty() {
            Err(choose.error(format!("`{}` needs a `when`", choose.name())))
        } else {
            Ok(branches)
        }
    }

    /// Its sort keys are those before the child `end`.
    fn selection(&mut self, element: Node<'s>, select: Option<Node<'s>>, end: Option<Node>) -> Result<Selection> {
        let nodes = select.map_or(Ok(path(Expr::Context, vec![Step::any(Axis::Child)])), |select| self.expr(select))?;
        if let Some(select) = select.filter(|_| !matches!(nodes.ty(), Type::Nodes | Type::Unknown)) {
            return Err(
                select.error(format!("`{}` needs nodes, and gets a text, a number or a boolean", element.name()))
            );
        }
        let sorts = element
            .content()
            .take_while(|child| Some(*child) != end)
            .filter(|child| child.instruction() == Some("sort"));
        let key = |sort: Node<'s>| {
            sort.check_attributes()?;
            Ok(SortKey {
                value: sort.optional("select").map_or(Ok(Expr::Context), |select| self.expr(select))?,
                data_type: self.optionally_spliced(sort, "data-type")?,
                order: self.optionally_spliced(sort, "order")?,
                case_order: self.optionally_spliced(sort, "case-order")?,
                has_language: sort.optional("lang").is_some(),
            })
        };
        Ok(Selection { nodes, keys: sorts.map(key).collect::<Result<_>>()? })
    }

    fn called(&self, call: Node) -> Result<usize> {
        let name = call.named()?;
        self.named.get(&name).map(|(template, _)| *template).ok_or_else(|| {
            let known = self.named.keys().map(|name| name.get().local);
            call.error(suggesting(format!("there is no template `{}`", name.get()), name.get().local, known))
        })
    }

    fn arguments(&mut self, elements: impl Iterator<Item = Node<'s>>) -> Result<Vec<Argument>> {
        let mut arguments: Vec<Argument> = Vec::new();
        for element in elements {
            if element.instruction() != Some("with-param") {
                return Err(element.unknown());
            }
            element.check_attributes()?;
            arguments.push((self.parameters.insert_full(element.named()?, ()).0, self.content(element)?));
        }
        Ok(arguments)
    }

    fn variable(&mut self, element: Node<'s>, earlier: &[Instruction]) -> Result<Action> {
        let (name, is_parameter) = (element.named()?, element.instruction() == Some("param"));
        let is_leading = |it: &Instruction| {
            matches!(&it.action, Action::Variable(_, Some(_)))
                || matches!(&it.action, Action::Text(Expr::Text(text), _) if is_blank(text))
        };
        let takes_parameters = |it: Node| it.instruction() == Some("template") || it.is_of_functions("function");
        if is_parameter && !(element.parent().is_some_and(takes_parameters) && earlier.iter().all(is_leading)) {
            return Err(element.error(format!("`{}` has to come first in a template", element.name())));
        }
        if self.locals.contains(&name) && !element.is_forwards_compatible() {
            return Err(element.error(format!("this template has a variable `{}` already", name.get())));
        }
        let content = self.content(element)?;
        self.locals.push(name.clone());
        Ok(Action::Variable(content, is_parameter.then(|| self.parameters.insert_full(name, ()).0)))
    }

    /// The value of a variable or a parameter.
    pub fn content(&mut self, element: Node<'s>) -> Result<Content> {
        Ok(match (element.optional("select"), self.body(element)?) {
            (Some(_), _) if element.content().next().is_some() => {
                return Err(element.error(format!("`{}` may have `select` or content, but not both", element.name())));
            }
            (Some(select), _) => Content::Select(self.expr(select)?),
            (None, body) if body.is_empty() => Content::Select(Expr::Text("".into())),
            (None, body) => Content::Fragment(body),
        })
    }
}
