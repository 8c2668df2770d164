//! The thirteen axes. A reverse one gives the nearest node first.

use super::tree::{Document, Kind, Node, XML_BINDING};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Ancestor,
    AncestorOrSelf,
    Attribute,
    Child,
    Descendant,
    DescendantOrSelf,
    Following,
    FollowingSibling,
    Namespace,
    Parent,
    Preceding,
    PrecedingSibling,
    Itself,
}

impl Axis {
    pub const NAMES: [(&str, Self); 13] = [
        ("ancestor", Self::Ancestor),
        ("ancestor-or-self", Self::AncestorOrSelf),
        ("attribute", Self::Attribute),
        ("child", Self::Child),
        ("descendant", Self::Descendant),
        ("descendant-or-self", Self::DescendantOrSelf),
        ("following", Self::Following),
        ("following-sibling", Self::FollowingSibling),
        ("namespace", Self::Namespace),
        ("parent", Self::Parent),
        ("preceding", Self::Preceding),
        ("preceding-sibling", Self::PrecedingSibling),
        ("self", Self::Itself),
    ];

    pub fn is_reverse(self) -> bool {
        matches!(self, Self::Ancestor | Self::AncestorOrSelf | Self::Preceding | Self::PrecedingSibling)
    }

    /// The kind of node that a name selects on it.
    pub fn principal(self) -> Kind {
        match self {
            Self::Attribute => Kind::Attribute,
            Self::Namespace => Kind::Namespace,
            _ => Kind::Element,
        }
    }
}

#[derive(Clone, Copy)]
enum Stride {
    Siblings,
    Inward,
    Upward,
    /// Past the ancestors and attributes before the node `limit`.
    Backward,
    /// Among the children of `limit`.
    SiblingsBackward,
    /// Through the bindings of the element `limit`.
    Bindings,
}

pub struct Along<'a> {
    document: &'a Document,
    first: Option<Node<'a>>,
    stride: Stride,
    /// Going forward, the next node. Otherwise the last one given.
    at: u32,
    limit: u32,
}

impl<'a> Node<'a> {
    #[inline(always)]
    pub fn along(self, axis: Axis) -> Along<'a> {
        let (document, record, kind) = (self.document, self.record(), self.kind());
        let is_apart = matches!(kind, Kind::Attribute | Kind::Namespace);
        let (content, end) = if is_apart { (0, 0) } else { (record.content, record.end) };
        let parent = || self.parent().unwrap_or(self);
        let (first, stride, at, limit) = match axis {
            Axis::Child => (None, Stride::Siblings, content, end),
            Axis::Attribute => (None, Stride::Siblings, self.id + 1, content),
            Axis::Descendant => (None, Stride::Inward, content, end),
            Axis::DescendantOrSelf => (Some(self), Stride::Inward, content, end),
            Axis::Itself => (Some(self), Stride::Siblings, 0, 0),
            Axis::Parent => (self.parent(), Stride::Siblings, 0, 0),
            Axis::Ancestor => (self.parent(), Stride::Upward, parent().id, 0),
            Axis::AncestorOrSelf if self.binding != 0 => (Some(self), Stride::Upward, self.id, 1),
            Axis::AncestorOrSelf => (Some(self), Stride::Upward, self.id, 0),
            Axis::Following => {
                (None, Stride::Inward, if is_apart { parent().record().content } else { end }, document.records[0].end)
            }
            Axis::Preceding => {
                let from = if is_apart { parent().id } else { self.id };
                (None, Stride::Backward, from, from)
            }
            Axis::FollowingSibling if !is_apart => (None, Stride::Siblings, end, parent().record().end),
            Axis::PrecedingSibling if !is_apart => (None, Stride::SiblingsBackward, self.id, record.parent),
            Axis::Namespace if kind == Kind::Element => (None, Stride::Bindings, 0, self.id),
            Axis::FollowingSibling | Axis::PrecedingSibling | Axis::Namespace => (None, Stride::Siblings, 0, 0),
        };
        Along { document, first, stride, at, limit }
    }

    #[inline]
    pub fn children(self) -> Along<'a> {
        self.along(Axis::Child)
    }

    #[inline]
    pub fn attributes(self) -> Along<'a> {
        self.along(Axis::Attribute)
    }
}

impl<'a> Iterator for Along<'a> {
    type Item = Node<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Node<'a>> {
        if self.first.is_some() {
            return self.first.take();
        }
        let (id, records) = (self.at, &self.document.records);
        self.at = match self.stride {
            Stride::Siblings | Stride::Inward if id >= self.limit => return None,
            Stride::Siblings => records[id as usize].end,
            Stride::Inward => records[id as usize].content,
            _ => return self.turn(),
        };
        Some(self.document.node(id))
    }
}

impl<'a> Along<'a> {
    /// The next node of a stride that does not go forward.
    fn turn(&mut self) -> Option<Node<'a>> {
        let (document, at, limit) = (self.document, self.at, self.limit);
        let record = |id: u32| &document.records[id as usize];
        self.at = match self.stride {
            // A namespace node's parent has its own id.
            Stride::Upward if std::mem::take(&mut self.limit) == 1 => at,
            Stride::Upward => document.node(at).parent()?.id,
            Stride::Backward => (0..at).rfind(|id| record(*id).kind != Kind::Attribute && record(*id).end <= limit)?,
            Stride::SiblingsBackward => {
                let before = document.node(at.checked_sub(1).filter(|id| *id >= record(limit).content)?);
                before.lineage().find(|node| node.record().parent == limit)?.id
            }
            _ => {
                let scope = document.node(limit).scope();
                let later: Vec<_> = document.chain(scope).take_while(|it| *it > at).collect();
                let next = later.into_iter().rfind(|it| document.is_in_force(scope, *it));
                self.at = next.or((at < XML_BINDING).then_some(XML_BINDING))?;
                return Some(Node { document, id: limit, binding: self.at });
            }
        };
        Some(document.node(self.at))
    }
}
