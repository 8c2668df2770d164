//! A node as a text that stands without its document, and back.

use itertools::Itertools;

use super::error::Result;
use super::tree::{Document, Kind, Node};

impl Document {
    /// Reads what [`Node::detached`] wrote. Anything but an element gets one round it.
    pub fn of_detached(text: &str) -> Result<Self> {
        let wrapped = || Self::parse(&format!("<node>{text}</node>"));
        if text.starts_with('<') { Self::parse(text).or_else(|_| wrapped()) } else { wrapped() }
    }

    /// The node that [`Self::of_detached`] read from this text.
    pub fn detached_node(&self, text: &str) -> Node<'_> {
        let outermost = self.root().children().find(|node| node.is_element()).expect("a document has an element");
        let inner = outermost.children().exactly_one().ok();
        let is_leaf = |node: &Node| match node.kind() {
            Kind::Comment => text.starts_with("<!--") && !text.contains("</"),
            Kind::Instruction => text.starts_with("<?") && !text.contains("</"),
            _ => !text.starts_with('<'),
        };
        inner.filter(is_leaf).unwrap_or(outermost)
    }
}

impl Node<'_> {
    /// As XML that stands by itself. An attribute or a namespace is its value, as a text.
    pub fn detached(self) -> Result<String> {
        match self.kind() {
            Kind::Attribute | Kind::Namespace => {
                Ok(quick_xml::escape::partial_escape(self.text()).replace('\r', "&#13;"))
            }
            _ => super::markup(self),
        }
    }
}
