//! From a document to text, by XSLT's three output methods.

mod html;

use std::fmt::Write;

use super::build::{Builder, MAX_BYTES};
use super::encoding::Charset;
use super::error::{Result, fail};
use super::name::{Name, OwnedName, XML_NAMESPACE, is_blank};
use super::tree::{Kind, Node};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Xml,
    Html,
    Text,
}

/// What `xsl:output` says.
#[derive(Default)]
pub struct Style {
    pub method: Option<Method>,
    pub version: Option<String>,
    pub encoding: Option<String>,
    pub omits_declaration: bool,
    pub standalone: Option<bool>,
    pub public: Option<String>,
    pub system: Option<String>,
    pub cdata: Vec<OwnedName>,
    pub indent: Option<bool>,
    pub media_type: Option<String>,
}

struct Writer<'s> {
    out: String,
    style: &'s Style,
    charset: Charset,
}

/// The escape of each ASCII character that has one.
type Escapes = [&'static str; 64];

const fn escapes(pairs: &[(u8, &'static str)]) -> Escapes {
    let (mut table, mut index) = ([""; 64], 0);
    while index < pairs.len() {
        table[pairs[index].0 as usize] = pairs[index].1;
        index += 1;
    }
    table
}

static IN_TEXT: Escapes = escapes(&[(b'&', "&amp;"), (b'<', "&lt;"), (b'>', "&gt;"), (b'\r', "&#13;")]);
static IN_VALUE: Escapes = escapes(&[
    (b'&', "&amp;"),
    (b'<', "&lt;"),
    (b'>', "&gt;"),
    (b'"', "&quot;"),
    (b'\t', "&#9;"),
    (b'\n', "&#10;"),
    (b'\r', "&#13;"),
]);

impl Style {
    pub fn charset(&self) -> Result<Charset> {
        self.encoding.as_deref().map_or(Ok(Charset::UNICODE), Charset::named)
    }

    fn method_for(&self, root: Node) -> Method {
        let first =
            root.children().find(|node| node.is_element() || (node.kind() == Kind::Text && !is_blank(node.text())));
        let is_html = first.is_some_and(|it| it.name().local.eq_ignore_ascii_case("html") && it.name().uri.is_empty());
        self.method.unwrap_or(if is_html { Method::Html } else { Method::Xml })
    }

    /// A document without nodes gives no text at all.
    pub fn write(&self, root: Node, charset: Charset) -> Result<String> {
        let method = self.method_for(root);
        if method == Method::Text || root.children().next().is_none() {
            return Ok(root.string().into_owned());
        }
        let out = String::with_capacity(root.document.text.len() + 16 * root.document.records.len() + 64);
        let mut writer = Writer { out, style: self, charset };
        if method == Method::Html { writer.html_document(root) } else { writer.document(root) }?;
        writer.check_size()?;
        Ok(writer.out)
    }
}

/// A node and all that it holds as XML, with no declaration and no added spaces.
pub fn markup(node: Node) -> Result<String> {
    let mut builder = Builder::default();
    builder.copy_whole(node)?;
    let style = Style { method: Some(Method::Xml), omits_declaration: true, indent: Some(false), ..Style::default() };
    style.write(builder.finish().root(), Charset::UNICODE)
}

impl Writer<'_> {
    #[inline]
    fn put(&mut self, text: &str) {
        self.out.push_str(text);
    }

    /// Text in which no reference can stand for a character.
    fn verbatim(&mut self, text: &str) -> Result<()> {
        if !self.charset.has_all()
            && let Some(lacking) = text.chars().find(|it| !self.charset.has(*it))
        {
            fail!("the output's encoding has no `{lacking}`, which stands where it cannot be escaped");
        }
        self.put(text);
        Ok(())
    }

    #[inline]
    fn escaped(&mut self, text: &str, escapes: &Escapes) {
        let (mut done, is_narrow) = (0, !self.charset.has_all());
        for (at, byte) in text.bytes().enumerate() {
            if byte < 64 && !escapes[byte as usize].is_empty() {
                self.out.extend([&text[done..at], escapes[byte as usize]]);
                done = at + 1;
            } else if is_narrow
                && byte >= 0xc0
                && let Some(lacking) = text[at..].chars().next().filter(|it| !self.charset.has(*it))
            {
                write!(self.out, "{}&#{};", &text[done..at], u32::from(lacking)).expect("a string takes any text");
                done = at + lacking.len_utf8();
            }
        }
        self.put(&text[done..]);
    }

    #[inline]
    fn name(&mut self, name: Name) -> Result<()> {
        if !name.prefix.is_empty() {
            self.verbatim(name.prefix)?;
            self.out.push(':');
        }
        if self.charset.has_all() || name.local.is_ascii() {
            self.put(name.local);
            return Ok(());
        }
        self.verbatim(name.local)
    }

    fn doctype(&mut self, name: Name) -> Result<()> {
        let quoted = |text: &String| if text.contains('"') { format!(" '{text}'") } else { format!(" \"{text}\"") };
        let identifiers: String = self.style.public.iter().chain(&self.style.system).map(quoted).collect();
        self.verbatim(&format!(
            "<!DOCTYPE {name} {}{identifiers}>\n",
            if self.style.public.is_some() { "PUBLIC" } else { "SYSTEM" }
        ))
    }

    fn document(&mut self, root: Node) -> Result<()> {
        let style = self.style;
        if !style.omits_declaration {
            self.out.extend(["<?xml version=\"", style.version.as_deref().unwrap_or("1.0"), "\""]);
            style.encoding.iter().for_each(|encoding| self.out.extend([" encoding=\"", encoding, "\""]));
            style
                .standalone
                .iter()
                .for_each(|yes| self.put(if *yes { " standalone=\"yes\"" } else { " standalone=\"no\"" }));
            self.put("?>\n");
        }
        if let (Some(_), Some(first)) = (&style.system, root.children().find(|node| node.is_element())) {
            self.doctype(first.name())?;
        }
        // A line end beside text would become part of it.
        let breaks_lines = style.indent != Some(false)
            && root.children().all(|node| node.kind() != Kind::Text || is_blank(node.text()));
        for node in root.children() {
            self.node(node, (style.indent == Some(true)).then_some(0))?;
            if breaks_lines && (node.kind() == Kind::Comment || node.record().end == root.record().end) {
                self.out.push('\n');
            }
        }
        Ok(())
    }

    /// A document holds each name once and its texts unescaped, so its own limit does not bound this.
    fn check_size(&self) -> Result<()> {
        if self.out.len() > 2 * MAX_BYTES {
            fail!("an output may have 2 GiB, and this one grows past that");
        }
        Ok(())
    }

    /// The name of an element, and its declarations of namespaces.
    fn tag(&mut self, element: Node) -> Result<()> {
        self.check_size()?;
        self.out.push('<');
        self.name(element.name())?;
        for (prefix, uri) in element.declared() {
            self.put(if prefix.is_empty() { " xmlns" } else { " xmlns:" });
            self.verbatim(prefix)?;
            self.put("=\"");
            self.escaped(uri, &IN_VALUE);
            self.out.push('"');
        }
        Ok(())
    }

    fn attribute(&mut self, attribute: Node) -> Result<()> {
        self.out.push(' ');
        self.name(attribute.name())?;
        self.put("=\"");
        self.escaped(attribute.text(), &IN_VALUE);
        self.out.push('"');
        Ok(())
    }

    fn end_tag(&mut self, element: Node) -> Result<()> {
        self.put("</");
        self.name(element.name())?;
        self.out.push('>');
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        const LINE: &str = "\n                                                            ";
        self.put(&LINE[..LINE.len().min(1 + 2 * depth)]);
    }

    /// It has a `depth` where it may be indented.
    fn node(&mut self, node: Node, depth: Option<usize>) -> Result<()> {
        match node.kind() {
            Kind::Element => return self.element(node, depth),
            Kind::Text if node.record().is_raw => self.escaped(node.text(), &[""; 64]),
            Kind::Text
                if self.style.cdata.iter().any(|name| node.parent().is_some_and(|it| it.is_named(name.get()))) =>
            {
                self.cdata(node.text())
            }
            Kind::Text => self.escaped(node.text(), &IN_TEXT),
            Kind::Comment => self.verbatim(&format!("<!--{}-->", node.text()))?,
            _ => self.instruction(node, "?>")?,
        }
        Ok(())
    }

    fn instruction(&mut self, node: Node, end: &str) -> Result<()> {
        self.verbatim(&format!(
            "<?{}{}{}{end}",
            node.name(),
            if node.text().is_empty() { "" } else { " " },
            node.text()
        ))
    }

    fn element(&mut self, element: Node, depth: Option<usize>) -> Result<()> {
        self.tag(element)?;
        element.attributes().try_for_each(|attribute| self.attribute(attribute))?;
        if element.record().content == element.record().end {
            // Browsers read XHTML as HTML, where only a void element may close itself.
            match (
                self.style.public.as_deref().is_some_and(|it| it.starts_with("-//W3C//DTD XHTML 1.0")),
                element.name().local,
            ) {
                (true, name) if !html::is_void(name) => {
                    self.out.push('>');
                    self.end_tag(element)?
                }
                (is_xhtml, _) => self.put(if is_xhtml { " />" } else { "/>" }),
            }
            return Ok(());
        }
        self.out.push('>');
        let is_kept = || element.attribute(XML_NAMESPACE, "space").is_some_and(|it| it.text() == "preserve");
        let depth = depth.filter(|_| element.children().all(|child| child.kind() != Kind::Text) && !is_kept());
        for child in element.children() {
            depth.into_iter().for_each(|depth| self.new_line(depth + 1));
            let mut write = || self.node(child, depth.map(|depth| depth + 1));
            if child.record().end - child.id > 64 { crate::stack::grow(write) } else { write() }?;
        }
        depth.into_iter().for_each(|depth| self.new_line(depth));
        self.end_tag(element)
    }

    fn cdata(&mut self, text: &str) {
        let charset = self.charset;
        for part in text.split_inclusive(|it| !charset.has(it) || it == '\r') {
            let plain = part.trim_end_matches(|it| !charset.has(it) || it == '\r');
            if !plain.is_empty() {
                self.out.extend(["<![CDATA[", &plain.replace("]]>", "]]]]><![CDATA[>"), "]]>"]);
            }
            self.escaped(&part[plain.len()..], &IN_TEXT);
        }
    }
}
