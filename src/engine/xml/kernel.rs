//! The functions on XML, over the rows of a batch. They are costly, so only the rows that reach one are computed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arrow::array::{Array, ArrayRef, StringViewArray};
use itertools::Itertools;

use super::{Fault, Xml};
use crate::engine::bags::Bags;
use crate::engine::vector::Vector;
use crate::siql::{Function, XmlCall};
use crate::xml::{Document, Node, Result};

/// Work that has taken this long is worth starting threads for.
const LONG: Duration = Duration::from_millis(2);
/// A text this long is told from those of other rows by its address, without being read.
const LONG_TEXT: usize = 4096;

/// One text, or the elements of a bag.
type Computed = std::result::Result<Vec<Arc<str>>, Fault>;

/// What a thread has at hand from the rows that it has computed.
struct Worker<'a> {
    xml: &'a Xml,
    call: XmlCall,
    folder: std::path::PathBuf,
    documents: HashMap<(usize, usize), Result<Arc<Document>>>,
}

/// Where a call has its path or location. The document comes next, and the parameters of a stylesheet round the two.
fn subject_index(call: XmlCall, operands: &[Vector]) -> usize {
    if call.function == Function::XsltWith { (operands.len() - 1) / 2 } else { 0 }
}

impl Xml {
    /// The column of `rows` rows, which is null outside those `reached`, and the rows that fail.
    pub fn run(
        &self,
        call: XmlCall,
        operands: &[Vector],
        reached: &[usize],
        rows: usize,
        bags: &Bags,
    ) -> datafusion_common::Result<(ArrayRef, Vec<(usize, Fault)>)> {
        let is_whole = |row: &usize| operands.iter().all(|it| it.array.is_valid(row & it.stride()));
        let (mut results, mut faults) = (vec![None; rows], Vec::new());
        for (row, result) in self.share(call, operands, &reached.iter().copied().filter(is_whole).collect_vec()) {
            results[row] = result.map_err(|fault| faults.push((row, fault))).ok();
        }
        crate::engine::check_cancelled(&self.control)?;
        faults.sort_by_key(|(row, _)| *row);
        if !matches!(call.function, Function::XPathNodes | Function::XPathTexts) {
            let texts = results.iter().map(|texts| Some(&texts.as_ref()?[0]));
            return Ok((Arc::new(texts.collect::<StringViewArray>()), faults));
        }
        let (elements, mut end) = (StringViewArray::from_iter_values(results.iter().flatten().flatten()), 0);
        let ranges = results.iter().map(|texts| {
            let start = end;
            end += texts.as_ref()?.len();
            Some(start..end)
        });
        Ok((bags.pack(&[Arc::new(elements)], ranges, true)?, faults))
    }

    /// The operands of a call that a message shows.
    pub fn shown(call: XmlCall, operands: &[Vector]) -> &[Vector] {
        let last = subject_index(call, operands) + 1;
        &operands[last.min(operands.len() - 1)..][..1]
    }

    /// A few documents may be all the work that there is, so a batch is shared with the threads that are idle.
    fn share(&self, call: XmlCall, operands: &[Vector], rows: &[usize]) -> Vec<(usize, Computed)> {
        let (next, started) = (AtomicUsize::new(0), Instant::now());
        let work = |goes_on: &dyn Fn() -> bool| {
            let mut worker = Worker { xml: self, call, folder: self.folder(call.named_at), documents: HashMap::new() };
            let take = || (goes_on() && !self.control.is_cancelled()).then(|| rows.get(next.fetch_add(1, Relaxed)))?;
            self.busy.fetch_add(1, Relaxed);
            let done = std::iter::from_fn(take).map(|row| (*row, crate::stack::grow(|| worker.row(operands, *row))));
            let done = done.collect_vec();
            self.busy.fetch_sub(1, Relaxed);
            done
        };
        let mut done = work(&|| started.elapsed() < LONG);
        let left = rows.len().saturating_sub(next.load(Relaxed));
        std::thread::scope(|scope| {
            let idle = self.threads.saturating_sub(self.busy.load(Relaxed)).min(left);
            let start = |_| std::thread::Builder::new().spawn_scoped(scope, || work(&|| true)).ok();
            let others = (1..idle).filter_map(start).collect_vec();
            done.extend(work(&|| true));
            done.extend(others.into_iter().flat_map(|it| it.join().unwrap_or_else(|it| std::panic::resume_unwind(it))));
        });
        done
    }
}

impl Worker<'_> {
    fn row(&mut self, operands: &[Vector], row: usize) -> Computed {
        let (xml, call, first) = (self.xml, self.call, subject_index(self.call, operands));
        let text = |index: usize| operands[index].texts()(row).expect("a row with a null is not computed");
        let subject = text(first);
        Ok(vec![match call.function {
            Function::XmlFile => xml.file(&self.folder, call, subject)?.as_str().into(),
            Function::ToXml => xml.document(subject, false).map(|_| subject.into())?,
            Function::Validate => {
                xml.schema(&self.folder, call, subject)?.validate(text(1), &xml.control)?;
                text(1).into()
            }
            Function::Xslt | Function::XsltWith => {
                let values = operands[..first].iter().skip(1).map(|value| value.value(row).plain()).collect_vec();
                let parameters = (first + 2..operands.len()).map(text).zip(values.iter().map(String::as_str));
                self.transform(subject, text(first + 1), &parameters.collect_vec())?
            }
            _ => return self.select(subject, text(1)),
        }])
    }

    fn transform(&self, location: &str, text: &str, parameters: &[(&str, &str)]) -> Result<Arc<str>> {
        let (xml, folder) = (self.xml, self.folder.to_string_lossy());
        let stylesheet = xml.stylesheet(&self.folder, self.call, location)?;
        let key = [&folder, location, text].into_iter().chain(parameters.iter().flat_map(|it| [it.0, it.1]));
        xml.outputs.get(&key.collect_vec(), || {
            stylesheet.expect_parameters(&parameters.iter().map(|(name, _)| *name).collect_vec())?;
            let output = stylesheet.transform(text, parameters, &xml.control)?;
            if !output.messages.is_empty() {
                let location = crate::io::secret::hidden(location);
                xml.note(output.messages.iter().map(|message| format!("{location}: {message}")).collect());
            }
            Ok(output.text.into())
        })
    }

    fn select(&mut self, path: &str, text: &str) -> Computed {
        let (xml, XmlCall { function, is_on_node, .. }) = (self.xml, self.call);
        let (query, parse) = (xml.query(function, path).map_err(Fault::InPath)?, || xml.document(text, is_on_node));
        let document = match text.len() {
            ..LONG_TEXT => parse()?,
            length => {
                let key = (text.as_ptr().addr(), length);
                self.documents.retain(|last, _| *last == key);
                self.documents.entry(key).or_insert_with(parse).clone()?
            }
        };
        query.oversight(&document).into_iter().for_each(|advice| xml.note(vec![advice]));
        let context = if is_on_node { document.detached_node(text) } else { document.root() };
        let spell = |node: Node| match function {
            Function::XPathNodes => node.detached().map(Arc::from),
            _ => Ok(node.string().into()),
        };
        let selected = query.within(&document).and_then(|path| match function {
            Function::XPath => Ok(vec![path.text(context, &xml.control)?.into()]),
            _ => path.nodes(context, &xml.control)?.into_iter().map(spell).collect(),
        });
        selected.map_err(Fault::InPath)
    }
}
