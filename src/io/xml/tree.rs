//! The files' elements and attributes, gathered by their path from the root.

use std::ops::{Index, Range};

use itertools::Itertools;

use crate::io::{Place, Spot};
use crate::value::Name;

pub type PathId = usize;

/// The path above the root of every file.
pub const TOP: PathId = 0;

/// Offsets count through all the files, one after another.
pub struct Tree {
    pub paths: Vec<Path>,
    /// The text between the tags, in order, so that an element's text is one range of it.
    pub content: String,
    /// The attributes' values.
    pub values: String,
    /// The offset at which each file starts.
    pub files: Vec<(u32, Name)>,
    pub line_ends: Vec<u32>,
}

#[derive(Default)]
pub struct Path {
    pub parent: PathId,
    /// With its prefix, as it was first written.
    pub name: String,
    pub namespace: String,
    pub is_attribute: bool,
    pub children: Vec<PathId>,
    /// Whether some element has two of it.
    pub repeats: bool,
    /// In the order of the files.
    pub nodes: Vec<Node>,
}

/// One element or attribute.
#[derive(Clone)]
pub struct Node {
    /// The offsets of an element. An attribute has those of its tag.
    pub span: Range<u32>,
    /// Its text and that of the elements in it, without the spaces around.
    pub text: Range<u32>,
    /// Whether some of that text is directly in it.
    pub has_text: bool,
    pub is_nil: bool,
}

impl Tree {
    pub fn new() -> Self {
        let (content, values, files, line_ends) = Default::default();
        Self { paths: vec![Path::default()], content, values, files, line_ends }
    }

    pub fn text(&self, path: PathId, node: &Node) -> &str {
        let all = if self[path].is_attribute { &self.values } else { &self.content };
        &all[node.text.start as usize..node.text.end as usize]
    }

    pub fn file_at(&self, offset: u32) -> usize {
        self.files.partition_point(|(start, _)| *start <= offset) - 1
    }

    pub fn place(&self, offset: u32) -> Place {
        let (start, file) = &self.files[self.file_at(offset)];
        let lines_above = |offset: u32| self.line_ends.partition_point(|end| *end < offset) as u64;
        Place { file: file.clone(), spot: Spot::Line(1 + lines_above(offset) - lines_above(*start)) }
    }

    /// How messages name the place.
    pub fn shown(&self, offset: u32) -> String {
        let place = self.place(offset);
        format!("{}, line {}", place.file, place.number())
    }

    /// The paths of the elements directly in a path's.
    pub fn elements(&self, path: PathId) -> impl Iterator<Item = PathId> + Clone {
        self[path].children.iter().copied().filter(|child| !self[*child].is_attribute)
    }

    /// A path and then those above it, up to a root.
    pub fn ancestry(&self, path: PathId) -> impl Iterator<Item = PathId> {
        std::iter::successors(Some(path), |path| Some(self[*path].parent)).take_while(|path| *path != TOP)
    }

    /// Whether the path ends in these names, each with its prefix or without. An empty first one stands for the top.
    pub fn ends_in(&self, path: PathId, names: &[&str]) -> bool {
        let mut above = self.ancestry(path).map(|path| &self[path]);
        let fits = |name: &&str| above.next().map_or(name.is_empty(), |it| *name == it.name || *name == it.local());
        !self[path].is_attribute && names.iter().rev().all(fits)
    }

    /// The shortest value of the option `rows` that names this path alone.
    pub fn selector(&self, path: PathId) -> String {
        let names = self.ancestry(path).map(|path| &*self[path].name).chain([""]).collect_vec();
        let ends = (1..=names.len()).map(|count| names[..count].iter().copied().rev().collect_vec());
        let is_unique = |end: &Vec<&str>| (1..self.paths.len()).filter(|it| self.ends_in(*it, end)).count() == 1;
        ends.into_iter().find(is_unique).map_or_else(|| names[0].into(), |end| end.join("/"))
    }
}

impl Index<PathId> for Tree {
    type Output = Path;

    fn index(&self, path: PathId) -> &Path {
        &self.paths[path]
    }
}

impl Path {
    /// The name without its prefix.
    pub fn local(&self) -> &str {
        self.name.split_once(':').map_or(&self.name, |(_, local)| local)
    }

    pub fn has_text(&self) -> bool {
        self.nodes.iter().any(|node| node.has_text)
    }
}

/// The nodes that start within some offsets.
pub fn within<'a>(nodes: &'a [Node], span: &Range<u32>) -> &'a [Node] {
    let nodes = &nodes[nodes.partition_point(|node| node.span.start < span.start)..];
    &nodes[..nodes.partition_point(|node| node.span.start < span.end)]
}
