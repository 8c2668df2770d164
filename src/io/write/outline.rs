//! How several tables nest in one JSON or XML document.

use itertools::Itertools;

/// Something, and the names that lead down to it.
pub struct Branch<'a, T> {
    pub path: &'a [String],
    pub leaf: T,
}

pub enum Mark<'a, T> {
    Open(&'a str),
    Leaf(T),
    Close(&'a str),
}

impl<'a, T> Branch<'a, T> {
    /// The document from start to end. Branches share the names that they start with.
    pub fn outline(branches: Vec<Self>) -> Vec<Mark<'a, T>> {
        let (mut marks, mut open) = (Vec::new(), &[] as &[String]);
        for Self { path, leaf } in branches.into_iter().sorted_by_key(|branch| branch.path) {
            let shared = open.iter().zip(path).take_while(|(one, other)| one == other).count();
            marks.extend(open[shared..].iter().rev().map(|name| Mark::Close(name)));
            marks.extend(path[shared..].iter().map(|name| Mark::Open(name)).chain([Mark::Leaf(leaf)]));
            open = path;
        }
        marks.extend(open.iter().rev().map(|name| Mark::Close(name)));
        marks
    }
}
