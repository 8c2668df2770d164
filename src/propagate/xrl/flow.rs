//! XRL's own elements, which say what runs when.

use itertools::Itertools;

use super::element::{Attribute, Element, wrong};
use super::step::{SUBJECT, TEST, name};
use super::{Word, Writer, time};
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::syntax::MAX_BLOCKS;
use crate::value::time::parse_timestamp;

const ROUTING: &str = "sequence any_sequence choice parallel_sync parallel_no_sync parallel_part_sync \
    parallel_part_sync_cancel condition while_do wait wait_all wait_any message_event timeout transform filter \
    propagate task stop terminate";

/// Labels that an element may have for its readers.
const LABELS: &str = "id name";

impl Writer<'_> {
    pub(super) fn route(&mut self, root: &Element) -> Result<()> {
        if root.name != "route" {
            return Err(wrong(format!("an XRL script is a `route`, and this is a `{}`", root.name), root.span));
        }
        let [own, id] = root.attributes(["name", "id"], "created_by creation_date date")?;
        let own = own.or(id).map(|it| self.name(it)).transpose()?;
        self.line(root, "route ", &[("", Some(&own.unwrap_or(name(self.setting.name, root.span))))], "");
        self.block(root, "\n", |writer| writer.in_turn(root))
    }

    /// Goes on with the line that has been started.
    fn block(&mut self, element: &Element, end: &str, inside: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.write(&[], " {\n");
        self.depth += 1;
        inside(self)?;
        self.depth -= 1;
        self.line(element, "}", &[], end);
        Ok(())
    }

    fn in_turn(&mut self, parent: &Element) -> Result<()> {
        parent.children()?.iter().try_for_each(|child| self.element(child, false))
    }

    /// Each starts from the same message. After them, that is still the latest unless all have made one of one name.
    fn each<T>(&mut self, ways: impl IntoIterator<Item = T>, write: impl Fn(&mut Self, T) -> Result<()>) -> Result<()> {
        let (before, mut after, pauses, mut most) = (self.latest.clone(), Vec::new(), self.pauses, self.pauses);
        for way in ways {
            write(self, way)?;
            after.push(std::mem::replace(&mut self.latest, before.clone()));
            most = most.max(std::mem::replace(&mut self.pauses, pauses));
        }
        (self.latest, self.pauses) = (after.into_iter().all_equal_value().unwrap_or(before), most);
        Ok(())
    }

    /// For a block whose messages cannot be read after it.
    fn apart(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let latest = self.latest.clone();
        write(self).map(|()| self.latest = latest)
    }

    /// A branch has to be one statement.
    fn element(&mut self, element: &Element, is_branch: bool) -> Result<()> {
        if element.depth() > MAX_BLOCKS {
            return Err(Diagnostic::new(
                Code::Limit,
                format!("a route may nest {MAX_BLOCKS} deep"),
                element.span,
                "here",
            ));
        }
        match &*element.name {
            "sequence" => {
                element.attributes([], LABELS)?;
                self.sequence(element, is_branch, |writer| writer.in_turn(element))
            }
            "any_sequence" => self.fork(element, "any order"),
            "choice" => self.fork(element, "choice"),
            "parallel_sync" => self.fork(element, "parallel"),
            "parallel_no_sync" => self.apart(|writer| writer.fork(element, "parallel none")),
            "parallel_part_sync" | "parallel_part_sync_cancel" => {
                let [number] = element.attributes(["number"], LABELS)?;
                let number = self.count(number.ok_or_else(|| element.lacks("number"))?)?;
                let cancel = if element.name.ends_with("cancel") { " cancel" } else { "" };
                self.line(element, "parallel first ", &[("", Some(&number))], cancel);
                self.branches(element)
            }
            "condition" => self.condition(element),
            "while_do" => {
                self.test(element, "while")?;
                // Its later rounds start at a later time.
                self.pauses += 1;
                self.apart(|writer| writer.block(element, "\n", |writer| writer.in_turn(element)))
            }
            "wait" | "wait_all" | "wait_any" => {
                let [sync] = element.attributes(["sync"], LABELS)?;
                let children = element.children_among(&["message_event", "timeout"])?;
                self.wait(element, sync, &children.iter().collect_vec(), is_branch)
            }
            "message_event" | "timeout" => self.wait(element, None, &[element], is_branch),
            "transform" => self.transform(element),
            "filter" => self.filter(element),
            "propagate" => self.propagate(element),
            "task" => self.task(element),
            "stop" | "terminate" => {
                element.attributes([], LABELS).and(element.children_among(&[]))?;
                self.line(element, &element.name, &[], ";\n");
                Ok(())
            }
            name => {
                let known = ROUTING.split(' ').collect_vec();
                Err(element.misplaced(&format!("`{name}` is not a routing element"), &known))
            }
        }
    }

    fn sequence(
        &mut self,
        element: &Element,
        is_branch: bool,
        inside: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if !is_branch {
            return inside(self);
        }
        self.start_line(element, "sequence");
        self.block(element, "\n", inside)
    }

    fn fork(&mut self, element: &Element, head: &str) -> Result<()> {
        element.attributes([], LABELS)?;
        self.start_line(element, head);
        self.branches(element)
    }

    fn branches(&mut self, fork: &Element) -> Result<()> {
        self.block(fork, "\n", |writer| writer.each(fork.children()?, |writer, child| writer.element(&child, true)))
    }

    fn count(&mut self, attribute: Attribute) -> Result<Word> {
        match self.text(attribute)?.parse::<u32>() {
            Ok(count) if count > 0 => Ok(Word { text: count.to_string(), span: attribute.span }),
            _ => Err(wrong("this has to be a whole number, from 1", attribute.span)),
        }
    }

    fn test(&mut self, element: &Element, keyword: &str) -> Result<()> {
        let [test, subject] = element.attributes([TEST, SUBJECT], LABELS)?;
        let (test, subject) =
            (self.path(test.ok_or_else(|| element.lacks("condition"))?)?, self.subject(element, subject)?);
        self.line(element, keyword, &[(" (", Some(&subject)), (" with xpath ", Some(&test))], ")");
        Ok(())
    }

    /// Several `true`s, or `false`s, run side by side.
    fn condition(&mut self, element: &Element) -> Result<()> {
        let children = element.children_among(&["true", "false"])?;
        children.iter().try_for_each(|child| child.attributes([], "").map(drop))?;
        let (yes, no): (Vec<_>, Vec<_>) = children.iter().partition(|child| child.name == "true");
        self.test(element, "if")?;
        let ends = if no.is_empty() { [Some("\n"), None] } else { [Some(" else"), Some("\n")] };
        self.each([yes, no].into_iter().zip(ends), |writer, (ways, end)| {
            let Some(end) = end else { return Ok(()) };
            writer.block(element, end, |writer| {
                if ways.len() < 2 {
                    return ways.iter().try_for_each(|way| writer.in_turn(way));
                }
                writer.start_line(element, "parallel");
                let branch = |writer: &mut Self, way| writer.sequence(way, true, |writer| writer.in_turn(way));
                writer.block(element, "\n", |writer| writer.each(ways, branch))
            })
        })
    }

    fn wait(
        &mut self,
        element: &Element,
        sync: Option<Attribute>,
        children: &[&Element],
        is_branch: bool,
    ) -> Result<()> {
        let (timeouts, events): (Vec<&Element>, Vec<_>) = children.iter().partition(|child| child.name == "timeout");
        if let [_, second, ..] = timeouts[..] {
            return Err(wrong("a wait may have one `timeout`", second.span).hint("keep the one that comes first"));
        }
        let timeout = timeouts.first().map(|timeout| self.time(timeout).map(|time| (*timeout, time))).transpose()?;
        let (count, before) = (sync.map(|sync| self.count(sync)).transpose()?, self.latest.clone());
        self.pauses += 1;
        match (&events[..], &timeout) {
            ([], None) => return Err(wrong(format!("`{}` has nothing to wait for", element.name), element.span)),
            ([], Some((timeout, (is_absolute, time)))) => {
                return self.sequence(element, is_branch, |writer| {
                    writer.line(
                        timeout,
                        if *is_absolute { "wait until " } else { "wait for " },
                        &[("", Some(time))],
                        ";\n",
                    );
                    writer.in_turn(timeout)
                });
            }
            ([only], _) if count.as_ref().is_none_or(|count| count.text == "1") => self.event(only, "wait ", "")?,
            _ => {
                let needs_all =
                    count.as_ref().map_or(element.name != "wait_any", |it| it.text == events.len().to_string());
                match count.filter(|_| !needs_all) {
                    Some(count) => self.line(element, "wait first ", &[("", Some(&count))], ""),
                    None => self.start_line(element, if needs_all { "wait all" } else { "wait any" }),
                }
                self.block(element, "", |writer| events.iter().try_for_each(|event| writer.event(event, "", ";\n")))?;
                self.latest.take_if(|_| !needs_all);
            }
        }
        let Some((timeout, (is_absolute, time))) = timeout else {
            self.write(&[], if self.out.text.ends_with('}') { "\n" } else { ";\n" });
            return Ok(());
        };
        self.write(&[(if is_absolute { " timeout until " } else { " timeout " }, Some(&time))], "");
        if timeout.children()?.is_empty() {
            self.write(&[], ";\n");
            return Ok(());
        }
        self.apart(|writer| {
            writer.latest = before;
            writer.block(timeout, "\n", |writer| writer.in_turn(timeout))
        })
    }

    /// Whether a timeout's time is absolute, and that time.
    fn time(&mut self, timeout: &Element) -> Result<(bool, Word)> {
        let [time, kind] = timeout.attributes(["time", "type"], LABELS)?;
        let time = time.ok_or_else(|| timeout.lacks("time"))?;
        let (text, span) = (self.text(time)?, kind.unwrap_or(time).span);
        let is_absolute = match kind.map(|kind| self.text(kind)).transpose()?.map(|it| it.to_lowercase()).as_deref() {
            None => parse_timestamp(&text).is_some(),
            Some("absolute") => true,
            Some("relative") => false,
            Some("s_relative") if self.pauses < 2 => false,
            Some("s_relative") => {
                let error = wrong("time can be counted from the instance's start only until it has waited again", span);
                return Err(error.hint("use `relative`, or put this wait in a parallel branch from the start"));
            }
            Some(_) => return Err(wrong("this has to be `relative`, `s_relative` or `absolute`", span)),
        };
        Ok((is_absolute, Word::literal(&if is_absolute { text } else { time::duration(&text) }, time.span)))
    }
}
