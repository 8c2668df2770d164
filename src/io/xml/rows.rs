//! Finds which elements are the rows, or says what leaves that in doubt.

use itertools::Itertools;

use super::tree::{PathId, TOP, Tree};
use crate::io::{ReadError, Request};
use crate::spelling::nearest;

const MOST_LISTED: usize = 8;

/// The path of the rows, or `None` if the files are wrappers with no rows in them.
pub fn find(tree: &Tree, request: &Request) -> Result<Option<PathId>, ReadError> {
    let mut candidates = members(tree, TOP);
    if candidates.iter().any(|path| has_fields(tree, *path)) {
        candidates.retain(|path| has_fields(tree, *path) || is_item(tree, *path));
    }
    let wrapped = unwrap(tree);
    let (found, rivals) = match candidates[..] {
        [] => without_repeats(tree, wrapped),
        // A lone row with a bag in it looks just like a wrapper with metadata.
        [only] if !is_item(tree, only) && is_record(tree, wrapped) && wrapped != only => {
            match (has_fields(tree, only), tree[wrapped].parent == TOP) {
                (true, true) => (Some(only), Vec::new()),
                (false, false) => (Some(wrapped), Vec::new()),
                _ => (None, vec![only, wrapped]),
            }
        }
        [only] => (Some(only), Vec::new()),
        _ => (None, candidates),
    };
    if rivals.is_empty() {
        return Ok(found);
    }
    let listed = rivals.iter().take(MOST_LISTED).map(|path| {
        let first = tree.place(tree[*path].nodes[0].span.start);
        format!("<{}> ({}, first at {first})", tree.selector(*path), tree[*path].nodes.len())
    });
    let others = if let [_] = rivals[..] { " or none" } else { "" };
    let error = request.error(format!("the rows could be {}{others}", listed.format(" or ")));
    Err(error.hint(format!("name their element, as in `with {{rows: \"{}\"}}`", tree.selector(rivals[0]))))
}

/// The option `rows` names no element. That is right for a day with no orders, and else a slip.
pub fn check_absent(tree: &Tree, names: &[&str], request: &Request) -> Result<(), ReadError> {
    let (name, above) = names.split_last().expect("the option is not empty");
    let elements = (1..tree.paths.len()).filter(|path| !tree[*path].is_attribute);
    let is_holder =
        |path: PathId| is_plural_of(tree[path].local(), name) || !above.is_empty() && tree.ends_in(path, above);
    let is_empty = |path: PathId| tree.elements(path).next().is_none();
    let known = elements.clone().filter(|path| !is_holder(*path)).map(|path| tree[path].local()).unique().collect_vec();
    let has_no_rows = members(tree, TOP).is_empty() && nearest(name, &known).is_none();
    if has_no_rows || elements.into_iter().any(|path| is_holder(path) && is_empty(path)) {
        return Ok(());
    }
    Err(request.error(format!("there is no element <{}>", names.join("/"))).suggest(name, "elements", &known))
}

/// Tells of the elements that hold data and are neither rows nor around them, if there are any.
pub fn describe(tree: &Tree, rows: Option<PathId>) -> Option<String> {
    let route = tree.ancestry(rows.unwrap_or_else(|| unwrap(tree))).collect_vec();
    let beside = route.iter().skip(rows.is_some().into()).flat_map(|path| tree.elements(*path));
    let left_out = beside.filter(|path| !route.contains(path) && (has_fields(tree, *path) || tree[*path].has_text()));
    // An empty list's attributes may have been meant as a row.
    let innermost = route.first().filter(|_| rows.is_none()).map_or(&[][..], |path| &tree[*path].children);
    let attributes =
        innermost.iter().filter(|path| tree[**path].is_attribute).map(|path| format!("`{}`", tree[*path].name));
    let listed = left_out.map(|path| format!("<{}>", tree[path].name)).chain(attributes).take(MOST_LISTED).join(", ");
    let found = rows.map_or("there are no rows".into(), |rows| format!("the rows are <{}>", tree[rows].name));
    (!listed.is_empty()).then(|| format!("{found}, which leaves out {listed}; the option `rows` chooses them"))
}

/// The outermost paths that repeat or are named as a list's items.
fn members(tree: &Tree, path: PathId) -> Vec<PathId> {
    let is_member = |path: PathId| tree[path].repeats || is_item(tree, path);
    data(tree, path).flat_map(|child| if is_member(child) { vec![child] } else { members(tree, child) }).collect()
}

/// The innermost element that holds all the data.
fn unwrap(tree: &Tree) -> PathId {
    let mut path = TOP;
    while let Ok(only) = data(tree, path).exactly_one()
        && !tree[only].repeats
        && (path == TOP || has_fields(tree, only) || is_empty_list(tree, only))
    {
        path = only;
    }
    path
}

/// With no element that repeats there is one row or none, unless there are rivals.
fn without_repeats(tree: &Tree, wrapped: PathId) -> (Option<PathId>, Vec<PathId>) {
    if wrapped == TOP {
        return (None, tree.elements(TOP).collect());
    }
    let (is_root, mut inside) = (tree[wrapped].parent == TOP, data(tree, wrapped).peekable());
    if inside.peek().is_none() && !tree[wrapped].has_text() && (is_root || is_empty_list(tree, wrapped)) {
        return (None, Vec::new());
    }
    let records = inside.filter(|path| tree.elements(*path).next().is_some() || is_empty_list(tree, *path));
    let (lists, records): (Vec<_>, Vec<_>) = records.partition(|path| is_empty_list(tree, *path));
    if is_root && (is_plural(tree[wrapped].local()) || !lists.is_empty() || !records.is_empty()) {
        return (None, records.into_iter().chain([wrapped]).collect());
    }
    // The attributes of an element around it would be lost.
    let has_attributes = |path: &PathId| tree[*path].children.iter().any(|child| tree[*child].is_attribute);
    let around = tree.ancestry(wrapped).skip(1).filter(|path| tree[*path].parent != TOP).filter(has_attributes).last();
    around.map_or((Some(wrapped), Vec::new()), |around| (None, vec![around, wrapped]))
}

/// The elements in one, but for those whose names say that they describe the file.
fn data(tree: &Tree, path: PathId) -> impl Iterator<Item = PathId> {
    const STAMPS: [&str; 7] = ["generated", "created", "exported", "timestamp", "version", "count", "total"];
    let is_metadata = move |child: &PathId| {
        let name = tree[*child].local().to_lowercase();
        let starts = |stamp: &&str| matches!(name.strip_prefix(stamp), Some("" | "at" | "on" | "_at" | "_on"));
        let is_stamp = tree[path].parent == TOP && !has_fields(tree, *child) && STAMPS.iter().any(starts);
        (is_stamp || ["meta", "metadata", "head", "header"].contains(&&*name)) && path != TOP && !tree[*child].repeats
    };
    tree.elements(path).filter(move |child| !is_metadata(child))
}

fn has_fields(tree: &Tree, path: PathId) -> bool {
    !tree[path].children.is_empty()
}

fn is_record(tree: &Tree, path: PathId) -> bool {
    path != TOP && data(tree, path).count() > 1
}

/// Whether it is the `order` in `orders`, in a list that is no field of some lone row.
fn is_item(tree: &Tree, path: PathId) -> bool {
    let list = tree[path].parent;
    let is_in_record = |above: PathId| tree[above].parent != TOP && is_record(tree, above);
    is_plural_of(tree[list].local(), tree[path].local()) && !tree.ancestry(list).skip(1).any(is_in_record)
}

fn is_empty_list(tree: &Tree, path: PathId) -> bool {
    is_plural(tree[path].local()) && tree.elements(path).next().is_none() && !tree[path].has_text()
}

fn is_plural(name: &str) -> bool {
    let name = name.to_lowercase();
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    ends_in(&["s", "list", "data", "people"]) && !ends_in(&["ss", "us"])
}

fn is_plural_of(list: &str, item: &str) -> bool {
    let [list, item] = [list, item].map(|name| name.to_lowercase().replace(['_', '-'], ""));
    matches!(list.strip_prefix(&item), Some("s" | "es" | "list" | "set"))
        || list.strip_prefix("arrayof") == Some(&item)
        || item.strip_suffix('y').is_some_and(|stem| list.strip_suffix("ies") == Some(stem))
        || (&*list, &*item) == ("people", "person")
}
