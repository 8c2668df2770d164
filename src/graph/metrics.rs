//! How much each attribute depends on others, and how much depends on it.

use std::collections::HashSet;

use itertools::Itertools;
use petgraph::graph::NodeIndex;
use rayon::prelude::*;

use super::model::{EdgeKind, Graph, NodeKind};

#[derive(Debug)]
pub struct Metrics {
    pub attributes: Vec<Importance>,
    /// The recordsets that several recordsets or activities populate.
    pub hot_spots: Vec<NodeIndex>,
    /// The recordsets that are both populated and read.
    pub transitive: Vec<NodeIndex>,
}

#[derive(Clone, Copy, Debug)]
pub struct Importance {
    pub attribute: NodeIndex,
    pub dependence: Reach,
    pub responsibility: Reach,
}

/// A number of attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    /// The direct neighbours.
    pub local: usize,
    /// Those that only longer paths reach.
    pub transitive: usize,
}

impl Reach {
    pub fn total(self) -> usize {
        self.local + self.transitive
    }
}

impl Importance {
    pub fn degree(&self) -> Reach {
        let (dependence, responsibility) = (self.dependence, self.responsibility);
        Reach {
            local: dependence.local + responsibility.local,
            transitive: dependence.transitive + responsibility.transitive,
        }
    }
}

impl Graph {
    /// Over the provider and derived edges between attributes.
    pub fn metrics(&self) -> Metrics {
        let attributes = self.nodes().filter(|(_, node)| matches!(node.kind, NodeKind::Attribute(_)));
        let attributes = attributes.map(|(index, _)| index).collect_vec();
        let mut numbers = vec![None; self.net.node_count()];
        attributes.iter().enumerate().for_each(|(number, attribute)| numbers[attribute.index()] = Some(number));

        // An attribute comes after its providers, so numbering them from the end turns the graph round.
        let (count, flows) =
            (attributes.len(), || self.edges().filter(|it| matches!(it.2, EdgeKind::Provider | EdgeKind::Derived)));
        let links = flows().filter_map(|(from, to, _)| numbers[to.index()].zip(numbers[from.index()])).collect_vec();
        let turned = links.iter().map(|(to, from)| (count - 1 - from, count - 1 - to)).collect();
        let (dependence, responsibility) = rayon::join(|| reaches(count, links), || reaches(count, turned));
        let importance = |(attribute, dependence, responsibility)| Importance { attribute, dependence, responsibility };

        let owner = |node: NodeIndex| self[node].owner.unwrap_or(node);
        let is_stored = |node: &NodeIndex| matches!(self[*node].kind, NodeKind::Recordset(_));
        let between = self.edges().filter(|it| !matches!(it.2, EdgeKind::PartOf | EdgeKind::InstanceOf));
        let between =
            between.map(|(from, to, _)| (owner(from), owner(to))).filter(|(from, to)| is_stored(from) || is_stored(to));
        let between: HashSet<_> = between.collect();
        let (populated, read) = (between.iter().counts_by(|it| it.1), between.iter().counts_by(|it| it.0));
        let recordsets = || self.owners().map(|(owner, _)| owner).filter(is_stored);
        Metrics {
            attributes: itertools::izip!(attributes, dependence, responsibility.into_iter().rev())
                .map(importance)
                .collect(),
            hot_spots: recordsets().filter(|it| populated.get(it) > Some(&1)).collect(),
            transitive: recordsets().filter(|it| populated.contains_key(it) && read.contains_key(it)).collect(),
        }
    }
}

/// What each of `count` nodes reaches, where a link leads from a node to an earlier one.
///
/// The closure is found as bit sets, for one block of destinations at a time, so that memory grows only with the nodes.
/// A node with one link reaches one more than its neighbour does, and needs no counting.
fn reaches(count: usize, mut links: Vec<(usize, usize)>) -> Vec<Reach> {
    const WORDS: usize = 16;
    const BLOCK: usize = 64 * WORDS;
    links.sort_unstable();
    links.dedup();
    let starts = (0..=count).map(|node| links.partition_point(|link| link.0 < node)).collect_vec();
    let neighbours = |node: usize| links[starts[node]..starts[node + 1]].iter().map(|link| link.1);

    let count_block = |mut totals: Vec<usize>, first: usize| {
        // Nodes share the set of their only neighbour. The first set is the empty one.
        let (mut sets, mut set_of) = (vec![[0u64; WORDS]], Vec::with_capacity(count - first));
        for (node, total) in totals.iter_mut().enumerate().skip(first) {
            let held = neighbours(node).filter_map(|next| next.checked_sub(first).map(|at| set_of[at]));
            let (mut held, is_counted) = (held.filter(|set| *set != 0).peekable(), neighbours(node).len() > 1);
            if node >= first + BLOCK && (!is_counted || held.peek().is_none()) {
                let shared = held.next().unwrap_or(0);
                set_of.push(shared);
                continue;
            }
            let mut set =
                held.fold([0; WORDS], |all, other: usize| std::array::from_fn(|word| all[word] | sets[other][word]));
            *total += set.iter().map(|word| word.count_ones() as usize).sum::<usize>();
            if let Some(word) = set.get_mut((node - first) / 64) {
                *word |= 1 << ((node - first) % 64);
            }
            set_of.push(sets.len());
            sets.push(set);
        }
        totals
    };
    let sum = |a: Vec<usize>, b: Vec<usize>| a.iter().zip(b).map(|(a, b)| a + b).collect();
    let mut totals =
        (0..count).into_par_iter().step_by(BLOCK).fold(|| vec![0; count], count_block).reduce(|| vec![0; count], sum);
    let reach = |node: usize| {
        if let Ok(only) = neighbours(node).exactly_one() {
            totals[node] = totals[only] + 1;
        }
        Reach { local: neighbours(node).len(), transitive: totals[node] - neighbours(node).len() }
    };
    (0..count).map(reach).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::{Reach, reaches};

    #[test]
    fn the_closure_is_that_of_plain_sets() {
        for seed in 0..4 {
            let (mut random, mut links) = (fastrand::Rng::with_seed(seed), Vec::new());
            let (mut closure, mut expected): (Vec<BTreeSet<usize>>, _) = (Vec::new(), Vec::new());
            for node in 0..2500usize {
                let (number, near) = (random.usize(..=3).min(node), node.saturating_sub(300 << seed)..node);
                let own: Vec<_> = (0..number).map(|_| random.usize(near.clone())).collect();
                links.extend(own.iter().map(|next| (node, *next)));
                closure.push(own.iter().flat_map(|next| closure[*next].iter().chain([next])).copied().collect());
                let local = BTreeSet::from_iter(own).len();
                expected.push(Reach { local, transitive: closure[node].len() - local });
            }
            assert_eq!(reaches(closure.len(), links), expected, "seed {seed}");
        }
    }
}
