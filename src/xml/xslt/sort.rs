//! `xsl:sort`.

use std::cmp::Ordering;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::instruction::{Selection, SortKey, Spliced};
use crate::xml::error::{Result, fail};
use crate::xml::tree::Node;
use crate::xml::xpath::evaluate::{Evaluator, Focus};
use crate::xml::xpath::value::{Nodes, Text};

/// One key's value for each node. Its number has the same order, unless two are equal and there are texts.
struct Column<'a> {
    numbers: Vec<u64>,
    texts: Vec<Text<'a>>,
    descends: bool,
}

impl Column<'_> {
    fn compare(&self, a: usize, b: usize) -> Ordering {
        let texts = || self.texts.get(a).map_or(Ordering::Equal, |text| text.cmp(&self.texts[b]));
        let order = self.numbers[a].cmp(&self.numbers[b]).then_with(texts);
        if self.descends { order.reverse() } else { order }
    }
}

/// A text that sorts as in a dictionary: by letters, then by accents, and then by case.
fn collated(text: &str, upper_first: bool) -> String {
    let lower = text.to_lowercase();
    let cases = text.chars().map(|letter| if letter.is_uppercase() == upper_first { 'a' } else { 'b' });
    lower
        .nfd()
        .filter(|it| !is_combining_mark(*it))
        .chain(['\0'])
        .chain(lower.nfd())
        .chain(['\0'])
        .chain(cases)
        .collect()
}

impl Selection {
    /// In the order in which they are processed.
    #[inline]
    pub fn nodes<'a>(&'a self, evaluator: &Evaluator<'_, 'a>, focus: &Focus<'a>) -> Result<Nodes<'a>> {
        let nodes = evaluator.nodes(&self.nodes, focus)?;
        if self.keys.is_empty() { Ok(nodes) } else { self.sorted(&nodes, evaluator, focus) }
    }

    fn sorted<'a>(&'a self, nodes: &[Node<'a>], evaluator: &Evaluator<'_, 'a>, focus: &Focus<'a>) -> Result<Nodes<'a>> {
        let columns: Vec<_> = self.keys.iter().map(|key| key.column(nodes, evaluator, focus)).collect::<Result<_>>()?;
        let leading = |number: &u64| if columns[0].descends { !number } else { *number };
        let mut order: Vec<_> = columns[0].numbers.iter().map(leading).zip(0..).collect();
        order.sort_unstable_by(|a, b| {
            let rest = || columns.iter().map(|column| column.compare(a.1, b.1)).find(|order| order.is_ne());
            a.0.cmp(&b.0).then_with(|| rest().unwrap_or(a.1.cmp(&b.1)))
        });
        Ok(Nodes::Own(order.into_iter().map(|(_, place)| nodes[place]).collect()))
    }
}

impl SortKey {
    fn column<'a>(
        &'a self,
        nodes: &[Node<'a>],
        evaluator: &Evaluator<'_, 'a>,
        focus: &Focus<'a>,
    ) -> Result<Column<'a>> {
        // Whether the setting has the second of its two values.
        let is = |setting: &'a Option<Spliced>, name: &str, values: [&str; 2]| match setting
            .as_ref()
            .map(|setting| setting.text(evaluator, focus))
            .transpose()?
        {
            Some(value) if !values.contains(&&*value) && !value.contains(':') => {
                fail!("`{name}` has to be `{}` or `{}`, not `{:.60}`", values[0], values[1], &*value)
            }
            value => Ok(value.as_deref() == Some(values[1])),
        };
        let (is_number, descends) = (
            is(&self.data_type, "data-type", ["text", "number"])?,
            is(&self.order, "order", ["ascending", "descending"])?,
        );
        let upper_first = is(&self.case_order, "case-order", ["lower-first", "upper-first"])?;
        let mut column = Column { numbers: Vec::with_capacity(nodes.len()), texts: Vec::new(), descends };
        for (&node, position) in nodes.iter().zip(1..) {
            let (evaluator, focus) =
                (Evaluator { current: node, ..*evaluator }, Focus { node, position, size: nodes.len() as u32 });
            if is_number {
                // NaN comes first.
                let number = evaluator.number(&self.value, &focus)? + 0.0;
                let bits = if number < 0.0 { !number.to_bits() } else { number.to_bits() | 1 << 63 };
                column.numbers.push(if number.is_nan() { 0 } else { bits });
                continue;
            }
            let text = evaluator.text(&self.value, &focus)?;
            let text = if self.has_language || self.case_order.is_some() {
                Text::Own(collated(&text, upper_first))
            } else {
                text
            };
            column
                .numbers
                .push(u64::from_be_bytes(std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0))));
            column.texts.push(text);
        }
        Ok(column)
    }
}
