//! The `html` output method. It breaks lines where libxslt does, so that a page stays as people know it.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Escapes, IN_TEXT, Writer, escapes};
use crate::xml::axis::Axis;
use crate::xml::error::Result;
use crate::xml::name::{Name, SPACES};
use crate::xml::tree::{Kind, Node};

static IN_VALUE: Escapes = escapes(&[(b'&', "&amp;"), (b'>', "&gt;"), (b'"', "&quot;"), (b'\r', "&#13;")]);
const IN_ADDRESS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>');

/// Its name in small letters, or nothing if it is in a namespace.
fn html_name(node: Node<'_>) -> Cow<'_, str> {
    match node.name() {
        name if !name.uri.is_empty() => "".into(),
        name if name.local.bytes().any(|byte| byte.is_ascii_uppercase()) => name.local.to_ascii_lowercase().into(),
        name => name.local.into(),
    }
}

pub fn is_void(name: &str) -> bool {
    matches!(
        name,
        "area"
            | "base"
            | "basefont"
            | "br"
            | "col"
            | "frame"
            | "hr"
            | "img"
            | "input"
            | "isindex"
            | "link"
            | "meta"
            | "param"
    )
}

/// Whether white space round it changes nothing that is shown.
fn is_block(name: &str) -> bool {
    matches!(
        name,
        "address"
            | "area"
            | "base"
            | "blockquote"
            | "body"
            | "caption"
            | "center"
            | "col"
            | "colgroup"
            | "dd"
            | "dir"
            | "div"
            | "dl"
            | "dt"
            | "fieldset"
            | "form"
    ) || matches!(
        name,
        "frame"
            | "frameset"
            | "h1"
            | "h2"
            | "h3"
            | "h4"
            | "h5"
            | "h6"
            | "head"
            | "hr"
            | "html"
            | "isindex"
            | "legend"
            | "li"
            | "link"
            | "menu"
            | "meta"
    ) || matches!(
        name,
        "noframes"
            | "noscript"
            | "ol"
            | "optgroup"
            | "option"
            | "p"
            | "param"
            | "pre"
            | "style"
            | "table"
            | "tbody"
            | "td"
            | "tfoot"
            | "th"
            | "thead"
    ) || matches!(name, "title" | "tr" | "ul")
}

fn is_flag(name: &str) -> bool {
    matches!(
        name,
        "checked"
            | "compact"
            | "declare"
            | "defer"
            | "disabled"
            | "ismap"
            | "multiple"
            | "nohref"
            | "noresize"
            | "noshade"
            | "nowrap"
            | "readonly"
            | "selected"
    )
}

fn names_encoding(node: &Node) -> bool {
    let is_type = |it: Node| html_name(it) == "http-equiv" && it.text().eq_ignore_ascii_case("content-type");
    node.is_element() && html_name(*node) == "meta" && node.attributes().any(is_type)
}

impl Writer<'_> {
    pub(super) fn html_document(&mut self, root: Node) -> Result<()> {
        if self.style.public.is_some() || self.style.system.is_some() {
            self.doctype(Name::plain("html"))?;
        } else if matches!(self.style.version.as_deref(), Some("5" | "5.0")) {
            self.put("<!DOCTYPE html>\n");
        }
        root.children().try_for_each(|node| self.html_node(node, ""))?;
        self.out.push('\n');
        Ok(())
    }

    fn html_node(&mut self, node: Node, parent: &str) -> Result<()> {
        match node.kind() {
            Kind::Element => crate::stack::grow(|| self.html_element(node, parent)),
            Kind::Text if matches!(parent, "script" | "style") => self.verbatim(node.text()),
            Kind::Text if !node.record().is_raw => {
                self.escaped(node.text(), &IN_TEXT);
                Ok(())
            }
            Kind::Instruction => self.instruction(node, ">"),
            _ => self.node(node, None),
        }
    }

    fn html_element(&mut self, element: Node, parent: &str) -> Result<()> {
        let name = html_name(element);
        self.tag(element)?;
        for attribute in element.attributes() {
            if name.is_empty() { self.attribute(attribute) } else { self.html_attribute(attribute, &name) }?;
        }
        let (mut children, is_head) =
            (element.children().filter(|child| name != "head" || !names_encoding(child)).peekable(), name == "head");
        let first = children.peek().copied();
        self.put(if name.is_empty() && first.is_none() { "/>" } else { ">" });

        let may_break = self.style.indent != Some(false) && is_block(&name);
        let is_tight = |name: &str| matches!(name, "" | "p" | "pre" | "param");
        let has_several = first.is_some_and(|first| is_head || first.record().end < element.record().end);
        let breaks_inside = may_break && has_several && !is_tight(&name);
        if breaks_inside && (is_head || first.is_some_and(|first| first.kind() != Kind::Text)) {
            self.out.push('\n');
        }
        if is_head {
            let (kind, encoding) = (self.style.media_type.as_deref(), self.style.encoding.as_deref());
            self.put("<meta http-equiv=\"Content-Type\" content=\"");
            self.escaped(
                &format!("{}; charset={}", kind.unwrap_or("text/html"), encoding.unwrap_or("UTF-8")),
                &IN_VALUE,
            );
            self.put(if may_break && first.is_some_and(|first| first.kind() != Kind::Text) { "\">\n" } else { "\">" });
        }
        let mut last = Kind::Text;
        for child in children {
            self.html_node(child, &name)?;
            last = child.kind();
        }
        if breaks_inside && last != Kind::Text {
            self.out.push('\n');
        }
        if first.is_some() || !(is_void(&name) || name.is_empty()) {
            self.end_tag(element)?;
        }
        let next = element.along(Axis::FollowingSibling).find(|next| parent != "head" || !names_encoding(next));
        if may_break && !is_tight(parent) && next.is_some_and(|next| next.kind() != Kind::Text) {
            self.out.push('\n');
        }
        Ok(())
    }

    fn html_attribute(&mut self, attribute: Node, element: &str) -> Result<()> {
        let (name, value) = (html_name(attribute), attribute.text());
        self.out.push(' ');
        self.name(attribute.name())?;
        if is_flag(&name) && value.eq_ignore_ascii_case(&name) {
            return Ok(());
        }
        let is_address = matches!(&*name, "href" | "src" | "action" | "cite" | "background" | "longdesc" | "usemap")
            || (element, &*name) == ("a", "name");
        let value = if is_address {
            utf8_percent_encode(value.trim_start_matches(SPACES), IN_ADDRESS).into()
        } else {
            Cow::from(value)
        };
        self.put("=\"");
        // `&{` starts a script macro.
        for (index, part) in value.split("&{").enumerate() {
            self.put(if index > 0 { "&{" } else { "" });
            self.escaped(part, &IN_VALUE);
        }
        self.out.push('"');
        Ok(())
    }
}
