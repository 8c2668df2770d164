//! A source that reads what an earlier `export` of the same script writes. Its columns are unknown until then, so the
//! script runs up to its declaration, and is compiled again.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::answer::Question;
use super::compile::{Checked, Errors, Pass};
use super::opened::Prepared;
use super::scope::Entry;
use super::{Script, Session, Writes};
use crate::check::Signature;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::io::Request;
use crate::io::write::resolve;
use crate::syntax::tree::scheme_name;
use crate::value::{Name, Type};

/// The run, and the question in it, whose export a source reads. A source declared before that keeps the old file.
pub type Edition = Option<(usize, usize)>;

impl Session {
    pub(super) fn begin(&mut self) {
        self.control.resume();
        self.runs += 1;
        self.refresh_xml();
        self.answered = Some(0);
    }

    /// The questions that are left, up to a [`Question::Pause`] if there is one.
    pub(super) fn instalment(
        &mut self,
        script: &Script,
    ) -> Result<std::vec::IntoIter<(Question, Span)>, Vec<Diagnostic>> {
        let Prepared { mut questions, before, file } = self.prepare(script)?;
        self.exchange.routes = before.routes.clone();
        let pause = questions.iter().position(|(question, _)| matches!(question, Question::Pause));
        match pause {
            Some(_) => self.scope = before,
            None => self.history.push(file),
        }
        let answered = std::mem::replace(&mut self.answered, pause);
        Ok(questions.split_off(answered.unwrap_or(0)).into_iter())
    }

    /// Which version of its files a source reads. If that is yet to be written, this fails without a word, which
    /// leaves whatever uses the source unchecked.
    pub(super) fn edition(&mut self, name: &Name, request: &Request, span: Span, pass: &mut Pass) -> Checked<Edition> {
        let writes_it = |(question, _): &(Question, Span)| matches!(question, Question::Export(export) if may_read(request, &resolve(&export.path)));
        let Some((export, answered)) = pass.questions.iter().rposition(writes_it).zip(self.answered) else {
            return Ok(None);
        };
        if self.writes == Writes::Nothing && self.is_running {
            let error = Diagnostic::new(Code::Source, "a dry run does not write what this source reads", span, "here");
            let error = error.label(pass.questions[export].1, "this export would write it");
            return Err(error.hint("read the exported query by a name of its own, from `let` or `target`").into());
        }
        if export < answered {
            return Ok(Some((self.runs, export)));
        }
        pass.questions.push((Question::Pause, span));
        self.scope.schema.replace(&scheme_name(std::slice::from_ref(name)), span);
        let unknown = Entry { signature: Arc::new(Signature::of(&Type::Null)), meaning: None };
        self.scope.definitions.insert(name.clone(), unknown);
        Err(Errors::default())
    }
}

/// Whether a request may read the file that is written, or one in that folder.
fn may_read(request: &Request, written: &Path) -> bool {
    let (location, mut read) = (Path::new(&*request.location), request.folder.clone());
    let mut parts = location.iter().peekable();
    read.extend(std::iter::from_fn(|| parts.next_if(|part| !part.to_string_lossy().contains(['*', '?', '[']))));
    let pattern = glob::Pattern::new(&parts.collect::<PathBuf>().to_string_lossy()).unwrap_or_default();
    let matches = |rest: &Path| {
        let may_be_folder = !pattern.as_str().is_empty() && (written.extension().is_none() || written.is_dir());
        may_be_folder || pattern.matches_path(rest)
    };
    resolve(&request.path()).starts_with(written) || written.strip_prefix(resolve(&read)).is_ok_and(matches)
}
