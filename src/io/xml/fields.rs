//! Lays out the paths below the rows as fields, types their text, and makes arrays of them.

use arrow::array::ArrayRef;
use itertools::Itertools;
use rayon::prelude::*;

use super::tree::{Node, Path, PathId, Tree, within};
use crate::io::cells::{Evidence, Fault, Marks, Reading, Spelling};
use crate::io::nested::{NAMELESS, bags, records};
use crate::value::{Name, Type};

pub struct Field {
    pub name: Name,
    /// The path of its nodes. That of the text beside an element's fields is the element's.
    pub path: PathId,
    pub repeats: bool,
    content: Content,
}

enum Content {
    Cells(Cells),
    Record(Vec<Field>),
}

struct Cells {
    /// The names that lead to it from the row.
    label: String,
    declared: Option<Type>,
    reading: Reading,
}

/// The fields of a path's elements. `above` starts their labels.
pub fn of(tree: &Tree, path: PathId, above: &str) -> Vec<Field> {
    let children = &tree[path].children;
    let has_text = children.is_empty() || tree[path].has_text();
    let names = names(tree, children);
    let text_name = if names.iter().any(|name| name == NAMELESS) { "#text" } else { NAMELESS };
    let cells = |name: &str| Content::Cells(Cells::new(format!("{above}{name}"), None));
    let fields = children.iter().zip(names).map(|(&path, name)| {
        let is_leaf = tree[path].children.is_empty();
        let content = if is_leaf { cells(&name) } else { Content::Record(of(tree, path, &format!("{above}{name}."))) };
        Field { name: name.into(), path, repeats: tree[path].repeats, content }
    });
    let text = has_text.then(|| Field { name: text_name.into(), path, repeats: false, content: cells(text_name) });
    fields.chain(text).collect()
}

/// Gives fields the types that too few elements may not show, and adds those that have no element at all.
pub fn impose(tree: &mut Tree, fields: &mut Vec<Field>, types: &[(Name, Type)], above: &str) {
    for (name, ty) in types {
        let label = format!("{above}{name}");
        let index = fields.iter().position(|field| field.name == *name).unwrap_or_else(|| {
            tree.paths.push(Path::default());
            let content = Content::Cells(Cells::new(label.clone(), None));
            fields.push(Field { name: name.clone(), path: tree.paths.len() - 1, repeats: false, content });
            fields.len() - 1
        });
        let (field, is_bag) = (&mut fields[index], matches!(ty, Type::Bag { .. }));
        field.repeats |= is_bag;
        match (if is_bag { ty.element() } else { ty }, &mut field.content) {
            (Type::Record(types), Content::Record(own)) => impose(tree, own, types, &format!("{label}.")),
            (Type::Record(types), content) if !tree[field.path].has_text() => {
                let mut own = Vec::new();
                impose(tree, &mut own, types, &format!("{label}."));
                *content = Content::Record(own);
            }
            (Type::Null | Type::Record(_) | Type::Bag { .. }, _) | (_, Content::Record(_)) => {}
            (ty, Content::Cells(cells)) => cells.declared = Some(ty.clone()),
        }
    }
}

/// Local names, but where two would be the same: then an attribute gets `@`, and a namespace shows.
fn names(tree: &Tree, paths: &[PathId]) -> Vec<String> {
    let paths = paths.iter().map(|path| &tree[*path]).collect_vec();
    let mut names = paths.iter().map(|path| path.local().to_string()).collect_vec();
    for step in 0..3 {
        let counts = names.iter().cloned().counts();
        for (name, path) in names.iter_mut().zip(&paths).filter(|(name, _)| counts[*name] > 1) {
            let mark = if path.is_attribute { "@" } else { "" };
            *name = match step {
                0 => path.name.clone(),
                2 if !path.namespace.is_empty() => format!("{mark}{{{}}}{}", path.namespace, path.local()),
                _ => format!("{mark}{}", path.name),
            };
        }
    }
    names
}

/// Types all the text of the fields at once, as one may tell another's decimal mark. A fault's row is an offset.
pub fn type_cells(tree: &Tree, fields: &mut [Field], spelling: &Spelling) -> Result<(), Fault> {
    let mut leaves = Vec::new();
    fields.iter_mut().for_each(|field| field.leaves(&mut leaves));
    let examine = |(path, cells): &(PathId, &mut Cells)| {
        let mut evidence = Evidence::new(cells.declared.as_ref(), spelling);
        tree[*path].nodes.iter().for_each(|node| evidence.see(cells.text(tree, *path, node), node.span.start.into()));
        evidence
    };
    let evidence: Vec<_> = leaves.par_iter().map(examine).collect();
    let marks = Marks::of(&evidence, spelling);
    for ((path, cells), evidence) in leaves.into_iter().zip(&evidence) {
        let cell = |offset| cells.text(tree, path, &within(&tree[path].nodes, &(offset as u32..u32::MAX))[0]).into();
        cells.reading = evidence.reading(&cells.label, marks, &cell)?;
    }
    Ok(())
}

impl Cells {
    fn new(label: String, declared: Option<Type>) -> Self {
        Self { label, declared, reading: Reading::Null }
    }

    fn text<'a>(&self, tree: &'a Tree, path: PathId, node: &Node) -> &'a str {
        if node.has_text || self.declared == Some(Type::Text) { tree.text(path, node) } else { "" }
    }
}

impl Field {
    /// A column that is the text of a path's nodes, whatever else they hold.
    pub fn declared(name: Name, path: PathId, ty: &Type) -> Self {
        let content = Content::Cells(Cells::new(name.to_string(), Some(ty.clone())));
        Self { name, path, repeats: false, content }
    }

    /// The cells that cannot be of the declared type.
    pub fn misfits(&self, tree: &Tree, spelling: &Spelling) -> Vec<Fault> {
        let Content::Cells(cells @ Cells { declared: Some(declared), .. }) = &self.content else { return Vec::new() };
        let blank = Evidence::new(Some(declared), spelling);
        let texts = tree[self.path].nodes.iter().map(|node| (node.span.start, cells.text(tree, self.path, node)));
        let misfits = texts.filter(|(_, text)| !blank.admits(text));
        misfits.map(|(offset, text)| Fault::misfit(&self.name, declared, offset.into(), text)).collect()
    }

    fn leaves<'a>(&'a mut self, leaves: &mut Vec<(PathId, &'a mut Cells)>) {
        match &mut self.content {
            Content::Cells(cells) => leaves.push((self.path, cells)),
            Content::Record(fields) => fields.iter_mut().for_each(|field| field.leaves(leaves)),
        }
    }

    pub fn ty(&self) -> Type {
        let one = match &self.content {
            Content::Cells(cells) => cells.reading.ty(),
            Content::Record(fields) => Type::Record(fields.iter().map(|it| (it.name.clone(), it.ty())).collect()),
        };
        if self.repeats { Type::bag(one, true) } else { one }
    }

    /// Its value in each of some elements, which are in order.
    pub fn array(&self, tree: &Tree, parents: &[Option<&Node>]) -> ArrayRef {
        let mut spans = parents.iter().flatten().map(|parent| &parent.span);
        let all = spans.next().map_or(0..0, |first| first.start..spans.next_back().unwrap_or(first).end);
        let nodes = within(&tree[self.path].nodes, &all);
        let found = parents.iter().map(|parent| parent.map_or(&[][..], |parent| within(nodes, &parent.span)));
        if !self.repeats {
            return self.values(tree, &found.map(<[Node]>::first).collect_vec());
        }
        let found = found.collect_vec();
        let elements = self.values(tree, &found.iter().copied().flatten().map(Some).collect_vec());
        bags(elements, found.iter().map(|nodes| nodes.len()).collect(), None)
    }

    fn values(&self, tree: &Tree, nodes: &[Option<&Node>]) -> ArrayRef {
        match &self.content {
            Content::Cells(cells) => {
                cells.reading.array(nodes.iter().map(|node| node.map_or("", |node| cells.text(tree, self.path, node))))
            }
            Content::Record(fields) => {
                // A nil element may have attributes, and those are data.
                let is_bare = |node: &Node| {
                    tree[self.path].children.iter().all(|child| within(&tree[*child].nodes, &node.span).is_empty())
                };
                let present = nodes.iter().map(|node| node.is_some_and(|node| !(node.is_nil && is_bare(node))));
                records(fields.iter().map(|field| (&*field.name, field.array(tree, nodes))), present.collect())
            }
        }
    }
}
