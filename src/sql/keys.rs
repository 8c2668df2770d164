//! `group by`: the keys, and the sets of them that `rollup`, `cube` and `grouping sets` spell.

use itertools::Itertools;
use sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};

use super::group::{Grouping, Key, Set};
use super::outputs::{Output, Source};
use super::scope::Phase;
use super::select::Calls;
use super::walk::{Node, search};
use super::{Translator, mistake, unsupported};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::lower::Clause;
use crate::siql::{Expr, Op};
use crate::spelling::is_same_name;
use crate::value::Type;

const MAX_SETS: usize = 4096;

fn too_many(span: Span) -> Diagnostic {
    Diagnostic::new(Code::Limit, format!("this has more than {MAX_SETS} grouping sets"), span, "here")
        .hint("list the sets that are needed")
}

fn rollup(units: &[Set]) -> Vec<Set> {
    (0..=units.len()).rev().map(|count| units[..count].concat()).collect()
}

fn cube(units: Vec<Set>) -> Vec<Set> {
    units.into_iter().powerset().take(MAX_SETS + 1).map(|units| units.concat()).collect()
}

impl<'a> Translator<'a> {
    /// Leaves the level without a grouping if it has neither keys nor `aggregates`.
    pub(super) fn begin_grouping(
        &mut self,
        group_by: &'a GroupByExpr,
        aggregates: usize,
        rows: &[Clause],
        outputs: &[Output<'a>],
        span: Span,
    ) -> Result<()> {
        let (mut keys, mut sets) = (Vec::new(), vec![Set::new()]);
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = group_by;
        match group_by {
            GroupByExpr::All(_) => {
                sets[0] = self.all_keys(outputs, &mut keys)?;
                if keys.is_empty() && aggregates == 0 {
                    return Ok(());
                }
            }
            GroupByExpr::Expressions(written, _) if written.is_empty() && aggregates == 0 && modifiers.is_empty() => {
                return Ok(());
            }
            GroupByExpr::Expressions(written, _) => {
                for item in written {
                    let more = self.sets(item, outputs, &mut keys)?;
                    sets = sets
                        .iter()
                        .cartesian_product(&more)
                        .take(MAX_SETS + 1)
                        .map(|(a, b)| [&a[..], b].concat())
                        .collect();
                }
            }
        }
        let units = || sets[0].iter().map(|key| vec![*key]).collect_vec();
        sets = match &modifiers[..] {
            [] => sets,
            [GroupByWithModifier::Rollup] if sets.len() == 1 => rollup(&units()),
            [GroupByWithModifier::Cube] if sets.len() == 1 => cube(units()),
            [.., other] => {
                return Err(unsupported(
                    format_args!("`{other}` after `GROUP BY`"),
                    self.document.places.of_keyword("GROUP", span),
                ));
            }
        };
        if sets.len() > MAX_SETS {
            return Err(too_many(self.document.places.of_keyword("GROUP", span)));
        }
        let sets = sets.into_iter().map(|set| set.into_iter().sorted().dedup().collect()).collect_vec();
        // Several aggregates are cheaper in one pass, unless that needs a join with each outer row.
        let is_whole = keys.is_empty() && sets.len() == 1 && {
            let rows = self.lowering.comprehension(rows.to_vec(), Expr::bool(true), span);
            aggregates <= 1 || self.is_correlated(rows)
        };
        let set = self.lowering.queries.variable(Type::Int);
        self.level().grouping = Some(Grouping { rows: rows.to_vec(), keys, sets, set, measures: Vec::new(), is_whole });
        Ok(())
    }

    /// The keys of `group by all`: the outputs that are neither constant nor made from aggregates or windows.
    fn all_keys(&mut self, outputs: &[Output<'a>], keys: &mut Vec<Key<'a>>) -> Result<Set> {
        let (mut set, mut summaries) = (Set::new(), Vec::<&str>::new());
        for output in outputs {
            if let Source::Written(written) = output.source {
                let calls = Calls::default().and(written);
                let is_summary = |node: Node| matches!(node, Node::Word(it) if summaries.iter().any(|name| is_same_name(name, &it.value)));
                let names_one = search(written, |node| is_summary(node).then_some(())).is_some();
                // A column or a function may have the name of a summary, and then the rows have a value for it.
                if calls.aggregates + calls.windows > 0 || (names_one && self.output(output).is_err()) {
                    summaries.push(&output.name);
                    continue;
                }
            }
            let value = self.output(output)?;
            if self.lowering.varies(&value) {
                set.push(self.key(&output.source, output.span, keys)?);
            }
        }
        Ok(set)
    }

    fn sets(&mut self, item: &'a ast::Expr, outputs: &[Output<'a>], keys: &mut Vec<Key<'a>>) -> Result<Vec<Set>> {
        let mut units = |this: &mut Self, units: &'a [Vec<ast::Expr>]| -> Result<Vec<Set>> {
            units.iter().map(|unit| this.unit(unit, outputs, keys)).collect()
        };
        Ok(match item {
            ast::Expr::Rollup(written) => rollup(&units(self, written)?),
            ast::Expr::Cube(written) => cube(units(self, written)?),
            ast::Expr::GroupingSets(written) => written
                .iter()
                .map(|listed| self.listed_sets(listed, outputs, keys))
                .flatten_ok()
                .take(MAX_SETS + 1)
                .try_collect()?,
            _ => vec![self.unit(std::slice::from_ref(item), outputs, keys)?],
        })
    }

    /// One member of `grouping sets`, where the parser takes a `rollup` or `cube` for a call.
    fn listed_sets(
        &mut self,
        listed: &'a [ast::Expr],
        outputs: &[Output<'a>],
        keys: &mut Vec<Key<'a>>,
    ) -> Result<Vec<Set>> {
        if let [ast::Expr::Function(call)] = listed
            && let ast::FunctionArguments::List(list) = &call.args
            && let name @ ("rollup" | "cube") = call.name.to_string().to_lowercase().as_str()
        {
            let written = self.written(&list.args)?;
            let units: Vec<Set> =
                written.into_iter().map(|unit| self.unit(std::slice::from_ref(unit), outputs, keys)).try_collect()?;
            return Ok(if name == "cube" { cube(units) } else { rollup(&units) });
        }
        Ok(vec![self.unit(listed, outputs, keys)?])
    }

    fn unit(&mut self, written: &'a [ast::Expr], outputs: &[Output<'a>], keys: &mut Vec<Key<'a>>) -> Result<Set> {
        let mut set = Set::new();
        for item in written {
            if let ast::Expr::Tuple(parts) = item {
                set.extend(self.unit(parts, outputs, keys)?);
                continue;
            }
            let source = self.numbered(item, outputs)?.map_or(Source::Written(item), |output| output.source.clone());
            set.push(self.key(&source, self.span(item), keys)?);
        }
        Ok(set)
    }

    fn key(&mut self, source: &Source<'a>, span: Span, keys: &mut Vec<Key<'a>>) -> Result<usize> {
        let value = self.output(&Output { name: "".into(), source: source.clone(), span })?;
        let written = if let Source::Written(written) = source { Some(self.unaliased(written)) } else { None };
        Ok(keys.iter().position(|key| self.alike(&key.value, &value)).unwrap_or_else(|| {
            keys.push(Key { written, variable: self.variable(&value), value });
            keys.len() - 1
        }))
    }

    pub(super) fn key_like(&self, level: usize, value: &Expr) -> Option<Expr> {
        let keys = &self.levels[level].grouping.as_ref()?.keys;
        keys.iter().find(|key| self.alike(&key.value, value)).map(|key| key.variable.clone())
    }

    /// After grouping, the key that a whole expression spells.
    pub(super) fn as_key(&mut self, written: &'a ast::Expr) -> Option<Expr> {
        let (level, phase) = (self.levels.len() - 1, self.level().phase);
        let keys = &self.levels[level].grouping.as_ref().filter(|_| phase != Phase::Rows)?.keys;
        let key = match keys.iter().find(|key| key.written.is_some_and(|own| std::ptr::eq(own, written))) {
            Some(key) => key.variable.clone(),
            None if keys
                .iter()
                .all(|key| key.value.root().is_some() && !self.lowering.queries.has_subquery(&key.value)) =>
            {
                return None;
            }
            None if matches!(
                written,
                ast::Expr::Value(_) | ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)
            ) =>
            {
                return None;
            }
            None => {
                let value = self.during(Phase::Rows, |this| this.aliased(written)).ok()?;
                self.key_like(level, &value)?
            }
        };
        Some(self.staged(level, key))
    }

    /// `grouping(a, b)` has a bit for each argument, which is set where the group's set lacks that key.
    pub(super) fn grouping_bits(&mut self, level: usize, arguments: &[Expr], span: Span) -> Result<Expr> {
        let Grouping { keys, sets, set, .. } = self.grouping(level);
        let places = arguments.iter().map(|argument| keys.iter().position(|key| self.alike(&key.value, argument)));
        let places = places.collect::<Option<Vec<_>>>().filter(|places| (1..64).contains(&places.len()));
        let places = places
            .ok_or_else(|| mistake("`grouping` takes keys of `group by`", span, "write them as they are there"))?;
        let bits = sets.iter().map(|set| places.iter().fold(0, |bits, key| 2 * bits + i64::from(!set.contains(key))));
        let (bits, set) = (bits.collect_vec(), set.clone());
        let mut value = Expr::int(bits[0]);
        for (place, bits) in bits.into_iter().enumerate().skip(1) {
            value = self.op(
                Op::If,
                [Expr::test(Op::Same, [set.clone(), Expr::int(place as i64)]), Expr::int(bits), value],
                span,
            )?;
        }
        Ok(self.staged(level, value))
    }
}
