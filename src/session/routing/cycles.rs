//! The cycles among schemas, and whether their conflict policies bring all sides to the same row.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use petgraph::algo::{has_path_connecting, is_cyclic_directed, kosaraju_scc};
use petgraph::graphmap::DiGraphMap;

use super::Routes;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::propagate::live::View;
use crate::propagate::network::{Endpoint, Field, Form};
use crate::propagate::route::{Policy, Step};
use crate::value::Name;

/// One way that changes go.
#[derive(Clone, Copy)]
struct Link<'r> {
    from: &'r Endpoint,
    to: &'r Endpoint,
    policy: Option<&'r Policy>,
    span: Span,
}

fn links(routes: &Routes) -> impl Iterator<Item = Link<'_>> {
    routes.dependencies.values().flat_map(|dependency| {
        let steps = dependency.steps.iter().zip(&*routes.spans[&dependency.name]);
        steps.zip(super::paths::origins(dependency)).flat_map(|(((step, _), span), origins)| {
            let Step::Propagate { from, to, policy, .. } = step else { return Vec::new() };
            let link =
                |arm: &usize| Link { from: &dependency.arms[*arm].from, to, policy: policy.as_ref(), span: *span };
            origins[*from].iter().map(link).collect()
        })
    })
}

/// The links of each group of schemas that all reach one another.
fn cycles(routes: &Routes) -> Vec<Vec<Link<'_>>> {
    let graph: DiGraphMap<&str, ()> = links(routes).map(Link::ends).collect();
    let groups: HashMap<_, _> = kosaraju_scc(&graph)
        .into_iter()
        .enumerate()
        .flat_map(|(group, names)| names.into_iter().map(move |name| (name, group)))
        .collect();
    let inner = links(routes)
        .filter(|link| link.from.name != link.to.name && groups[&*link.from.name] == groups[&*link.to.name]);
    inner.into_group_map_by(|link| groups[&*link.to.name]).into_values().collect()
}

/// The schemas with keys in which a change may meet another, each with the number of its cycle if it is in one.
pub fn mirrored(routes: &Routes) -> HashMap<Name, Option<usize>> {
    let guarded = links(routes).filter(|link| link.policy.is_some()).map(|link| (link.to, None));
    let cyclic = cycles(routes)
        .into_iter()
        .enumerate()
        .flat_map(|(number, cycle)| cycle.into_iter().map(move |link| (link.to, Some(number))));
    guarded.chain(cyclic).filter(|(to, _)| !to.key.is_empty()).map(|(to, cycle)| (to.name.clone(), cycle)).collect()
}

pub fn faults(routes: &Routes) -> Vec<Diagnostic> {
    let fault = |cycle: Vec<Link>| {
        let names = cycle.iter().map(|link| format!("`{}`", link.to.name)).unique().take(10).join(", ");
        let labels = cycle
            .iter()
            .unique_by(|link| link.span)
            .take(10)
            .map(|link| (link.span, format!("from `{}`, {}", link.from.name, link.spelled())));
        let hint =
            "give all of them the same `newest FIELD`, or `park`; or `keep source` one way and `keep target` the other";
        Diagnostic {
            code: Code::Schema,
            title: format!("a conflict could leave these different: {names}"),
            labels: labels.collect(),
            hint: Some(hint.into()),
        }
    };
    cycles(routes).into_iter().filter(|cycle| !converges(cycle)).map(fault).collect()
}

/// From each schema that a view reads to the one that it is published to.
fn published(routes: &Routes) -> impl Iterator<Item = (&str, &str)> {
    routes.views.values().flat_map(|view| view.sources.iter().map(|source| (&**source, &*view.to.name)))
}

/// Each view after those whose destinations it reads.
pub fn in_order(routes: &Routes) -> Vec<Arc<View>> {
    let mut graph: DiGraphMap<&str, ()> = published(routes).collect();
    routes.views.keys().for_each(|name| _ = graph.add_node(name));
    kosaraju_scc(&graph).into_iter().rev().flatten().filter_map(|name| routes.views.get(name).cloned()).collect()
}

/// A view cannot hold a change back, so in a cycle it would echo each to where it came from.
pub fn through_views(routes: &Routes) -> Vec<Diagnostic> {
    let graph: DiGraphMap<&str, ()> = published(routes).chain(links(routes).map(Link::ends)).collect();
    let fault = |view: &Arc<View>| {
        let source = view.sources.iter().find(|source| has_path_connecting(&graph, &view.to.name, source, None))?;
        let title =
            format!("this view is in a cycle: what it sends to `{}` comes back to it through `{source}`", view.to.name);
        let hint = "publish it to a schema of its own, or keep the two in step with routes, which settle conflicts";
        Some(Diagnostic::new(Code::Schema, title, view.span, "each change would echo").hint(hint))
    };
    routes.views.values().filter_map(fault).collect()
}

/// It does if all of its links pick the same one of two changes. A parked change is left to a person.
fn converges(cycle: &[Link]) -> bool {
    let deciding = cycle.iter().filter(|link| link.policy != Some(&Policy::Park)).collect_vec();
    let ways: HashSet<_> = cycle.iter().map(|link| link.ends()).collect();
    let rank = |link: &&Link<'_>| {
        let (from, to) = (link.from.name.clone(), link.to.name.clone());
        match link.policy.filter(|_| ways.contains(&(&*to, &*from)))? {
            Policy::KeepSource => Some((from, to)),
            Policy::KeepTarget => Some((to, from)),
            _ => None,
        }
    };
    let is_ranked = |ranks: Vec<(_, _)>| {
        let ranks: DiGraphMap<&str, ()> =
            ranks.iter().map(|(winner, loser): &(Name, Name)| (&**winner, &**loser)).collect();
        !is_cyclic_directed(&ranks)
    };
    // The field may have another name on each side, but then neither has the other's.
    let agree = |(a, b): (&&Link, &&Link)| {
        a.newest() == b.newest() || a.newest().is_some_and(|field| !b.fields().contains(&field))
    };
    cycle.iter().all(|link| link.policy.is_none())
        || deciding.iter().all(|link| link.newest().is_some()) && deciding.iter().circular_tuple_windows().all(agree)
        || deciding.iter().map(rank).collect::<Option<_>>().is_some_and(is_ranked)
}

impl<'r> Link<'r> {
    fn ends(self) -> (&'r str, &'r str) {
        (&self.from.name, &self.to.name)
    }

    fn fields(&self) -> Vec<&'r str> {
        let Form::Record(Field::Record(fields)) = &self.to.form else { return Vec::new() };
        fields.iter().map(|(name, _)| &**name).collect()
    }

    fn newest(&self) -> Option<&'r str> {
        if let Some(Policy::Newest(field)) = self.policy { Some(self.fields()[*field]) } else { None }
    }

    fn spelled(&self) -> String {
        match self.policy {
            None => "without a policy".into(),
            Some(Policy::KeepSource) => "keeping the source".into(),
            Some(Policy::KeepTarget) => "keeping the target".into(),
            Some(Policy::Park) => "parking".into(),
            Some(Policy::Newest(field)) => format!("keeping the newest `{}`", self.fields()[*field]),
        }
    }
}
