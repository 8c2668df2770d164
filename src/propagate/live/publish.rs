//! Compares the bodies that a view wants at its destination with those that have been sent, and sends the difference.
//!
//! Both are kept as JSON by the destination's key, which no change to the view or to other fields upsets. Without a key, they
//! are counted by their JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::{Kind, View};
use crate::diagnostic::{Code, Diagnostic};
use crate::io::BATCH_ROWS;
use crate::live::row::{self, Row};
use crate::live::{Cause, Delta, Fault, Space, Spaces, Work, beyond};
use crate::propagate::conflict::Standing;
use crate::propagate::deliver::Delivery;
use crate::propagate::error::Result;
use crate::propagate::json;
use crate::propagate::message::{Action, Change, Message, Trail};
use crate::propagate::network::Endpoint;
use crate::propagate::record::canonical;
use crate::propagate::turn::{Turn, fault};
use crate::value::{Decimal, Name, Value};

/// How many messages a published change is traced to.
const MOST_CAUSES: usize = 100;
/// The places of the faults that are not a circuit's.
const MISFIT: [usize; 2] = [usize::MAX, 0];
const SHARED_KEY: [usize; 2] = [usize::MAX, 1];
const END_OF_KEY: u8 = 0;

/// The keys whose wanted bodies have changed.
pub type Touched = BTreeMap<Row, Cause>;

impl Endpoint {
    fn key_names(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(|place| &*self.fields()[*place].0)
    }

    /// Bytes that are the same for equal keys, and that sort as whole numbers and texts do.
    fn sorted_key(&self, body: &Value) -> Row {
        let (Value::Record(fields), mut key) = (body, Row::new()) else { return Row::new() };
        for value in self.key_names().filter_map(|name| fields.iter().find(|(own, _)| **own == *name)) {
            match canonical(&value.1) {
                Value::Decimal(Decimal { units, scale: 0 }) => row::put_whole(units, &mut key),
                other => key.extend([1].into_iter().chain(other.plain().bytes().map(|byte| byte + 1)).chain([0])),
            }
        }
        key
    }

    /// What is left of a body that was sent, perhaps under another schema, and whether that is all that a body has.
    fn recalled(&self, text: &[u8]) -> Result<Option<(Value, bool)>> {
        let text = &*String::from_utf8_lossy(text);
        if let Ok(body) = fault(self.decode_given(text))? {
            return Ok(Some((body, true)));
        }
        let key = self.remains(text, |place| self.key.contains(&place));
        Ok(key.filter(|_| !self.key.is_empty()).map(|key| (key, false)))
    }

    /// The change from one body that is JSON to another. The new one has to be read whole.
    fn change(&self, old: Option<&[u8]>, new: Option<&[u8]>) -> Result<Option<Change>> {
        let old = old.map(|text| self.recalled(text)).transpose()?.flatten();
        let new = new.map(|text| self.decode_given(&String::from_utf8_lossy(text))).transpose()?;
        Ok(match (old, new) {
            (Some((old, true)), Some(new)) if canonical(&old) == canonical(&new) => None,
            (Some((old, is_whole)), Some(new)) => Some(Change::new(Action::Update, new, is_whole.then_some(old))),
            (Some((body, is_whole)), None) => {
                Some(Change { is_partial: !is_whole, ..Change::new(Action::Delete, body, None) })
            }
            (None, new) => new.map(|new| Change::new(Action::Insert, new, None)),
        })
    }
}

/// How a wanted body is kept. JSON has no zero byte, so the last one ends the key.
fn entry(key: &[u8], body: &[u8]) -> Row {
    [key, &[END_OF_KEY], body].concat()
}

fn key_and_body(entry: &[u8]) -> (&[u8], &[u8]) {
    let end = memchr::memrchr(END_OF_KEY, entry).expect("an entry has a key");
    (&entry[..end], &entry[end + 1..])
}

impl View {
    /// Notes the changes to its rows as changes to the bodies that it wants.
    pub(super) fn want(&self, delta: &Delta, spaces: Spaces, work: &mut Work) -> Result<Touched> {
        let (ty, wanted, mut touched) = (self.circuit.ty(), self.circuit.free_space(spaces), Touched::new());
        for batch in delta.chunks(BATCH_ROWS) {
            for (diff, value) in batch.iter().zip(row::to_values(&batch.iter().map(|it| &it.row[..]).collect_vec(), ty))
            {
                let body = match fault(self.to.fit_given(&value))? {
                    Ok(body) => body,
                    Err(why) => {
                        let error = Diagnostic::new(
                            Code::Data,
                            format!("a row does not fit `{}`", self.to.name),
                            self.span,
                            why,
                        );
                        work.faults.add(MISFIT, (&diff.row, ty), error, diff.times, diff.cause);
                        continue;
                    }
                };
                let (key, text) = (self.to.sorted_key(&body), json::encode(&body).into_bytes());
                wanted.add(&entry(&key, &text), diff.times)?;
                let cause = touched.entry(if key.is_empty() { text } else { key }).or_default();
                *cause = work.causes.both(*cause, diff.cause);
            }
        }
        Ok(touched)
    }
}

impl Turn<'_> {
    /// Keeps what a destination has been sent by the key that it has now.
    pub(super) fn set_up_published(&mut self, to: &Endpoint) -> Result<()> {
        let (store, outline) = (self.store, serde_json::to_string(&to.key_names().collect_vec())?);
        let sql = "delete from live_owners where kind = 'published' and name = ? and outline != ? returning id";
        let old: Option<(i64,)> = store.one(sql, (&*to.name, &outline))?;
        self.add_owner(Kind::Published, to, &outline)?;
        let Some((old,)) = old else { return Ok(()) };
        let (sent, mut lost) = (store.spaces_of(Kind::Published, &to.name)?.get(0), 0);
        store.spaces(old).get(0).pages(|page| {
            page.iter().try_for_each(|(key, count, value)| {
                let text = super::Source::row_in(key, value);
                match to.recalled(text)? {
                    Some(_) if to.key.is_empty() => sent.add(text, *count)?,
                    Some((body, _)) => sent.set(&to.sorted_key(&body), 1, Some(text))?,
                    None => lost += count,
                }
                Ok(()) as Result<()>
            })
        })?;
        if lost > 0 {
            let reason =
                format!("{lost} rows that were published lack its new key, and have to be removed from it by hand");
            self.park_notice(to, None, None, reason)?;
        }
        self.remove_owner(old)
    }

    /// Goes through every key that has been sent, and then through every one that is wanted.
    pub(super) fn send_all_changes(&mut self, view: &View, spaces: Spaces) -> Result<()> {
        self.store.spaces_of(Kind::Published, &view.to.name)?.get(0).pages(|page| {
            self.send_changes(view, spaces, page.into_iter().map(|(key, ..)| (key, Cause::default())).collect())
        })?;
        view.circuit.free_space(spaces).pages(|page| {
            let keys = page
                .iter()
                .map(|(entry, ..)| key_and_body(entry))
                .map(|(key, body)| if key.is_empty() { body } else { key });
            self.send_changes(view, spaces, keys.map(|key| (key.to_vec(), Cause::default())).collect())
        })
    }

    /// Deletes go first, since a new row may need a value that only one row of its table can have.
    pub(super) fn send_changes(&mut self, view: &View, spaces: Spaces, touched: Touched) -> Result<()> {
        if touched.is_empty() {
            return Ok(());
        }
        let (wanted, sent) =
            (view.circuit.free_space(spaces), self.store.spaces_of(Kind::Published, &view.to.name)?.get(0));
        let (has_faults, mut changes) = (self.has_faults(spaces)?, Vec::new());
        for (key, cause) in touched {
            let (change, times) = if view.to.key.is_empty() {
                let (old, new) = (sent.count(&key)?, wanted.count(&entry(&[], &key))?);
                sent.set(&key, new, None)?;
                (self.change(view, (old > new).then_some(&key), (old < new).then_some(&key))?, old.abs_diff(new))
            } else {
                let old = sent.value(&key)?;
                let (new, shared) = chosen(wanted, &key, old.as_deref())?;
                if has_faults || shared.is_some() {
                    let fault = shared.map(|bodies| shared_key(view, &bodies, cause));
                    self.set_fault(view, spaces, Fault::identity(SHARED_KEY, &key), fault)?;
                }
                if old == new {
                    continue;
                }
                sent.set(&key, new.is_some().into(), new.as_deref())?;
                (self.change(view, old.as_deref(), new.as_deref())?, 1)
            };
            changes.extend(change.map(|change| (change, times, cause)));
        }
        changes.sort_by_key(|(change, ..)| change.action != Action::Delete);
        changes
            .into_iter()
            .try_for_each(|(change, times, cause)| (0..times).try_for_each(|_| self.send_change(view, &change, cause)))
    }

    /// Sends all rows again of each view that a snapshot has been asked of, at a source or at its destination.
    pub fn republish(&mut self) -> Result<()> {
        let (store, live) = (self.store, &self.network.live);
        if live.views.is_empty() || !live.later.is_empty() {
            return Ok(());
        }
        let sql = "update live_owners set wants_snapshot = false where wants_snapshot returning name";
        let asked = store.all::<(String,)>(sql, [])?;
        let is_asked = |name: &Name| asked.iter().any(|(it,)| **it == **name);
        for view in live.views.iter().filter(|view| view.sources.iter().chain([&view.to.name]).any(is_asked)) {
            store.spaces_of(Kind::Published, &view.to.name)?.get(0).pages(|page| {
                for (key, count, value) in &page {
                    let row = Some(super::Source::row_in(key, value));
                    // Without a key, a row that is sent again would be one more.
                    for [old, new] in [[row.filter(|_| view.to.key.is_empty()), None], [None, row]] {
                        let Some(change) = self.change(view, old, new)? else { continue };
                        (0..*count).try_for_each(|_| self.send_change(view, &change, Cause::default()))?;
                    }
                }
                Ok(()) as Result<()>
            })?;
        }
        Ok(())
    }

    fn change(&mut self, view: &View, old: Option<&[u8]>, new: Option<&[u8]>) -> Result<Option<Arc<Change>>> {
        match fault(view.to.change(old, new))? {
            Ok(change) => Ok(change.map(Arc::new)),
            Err(why) => self
                .park_notice(&view.to, None, None, format!("a row of its view cannot be sent: {why}"))
                .map(|()| None),
        }
    }

    /// No trail bars it, since no cycle goes through a view.
    fn send_change(&mut self, view: &View, change: &Arc<Change>, cause: Cause) -> Result<()> {
        let origins =
            self.live.causes.messages(cause, MOST_CAUSES).into_iter().map(|it| &self.live.origins[it]).collect_vec();
        let causes = origins.iter().map(|origin| origin.number).sorted().dedup().collect_vec();
        let passed = origins.iter().flat_map(|origin| &origin.trail.passed).unique().cloned().collect();
        let (trail, root) = (Arc::new(Trail { passed, barred: Vec::new() }), origins.iter().map(|it| it.root).max());
        let message = Message { change: change.clone(), tag: view.to.schema.clone(), trail, root: root.unwrap_or(0) };
        let delivery = Delivery { to: &view.to, message, policy: None, dependency: &view.name, causes: &causes };
        self.send(delivery, Standing::Forced, None).map(drop)
    }
}

/// The body for a key, and two that are wanted for it if there are several. The one that is there then stays, while it may.
fn chosen(wanted: Space, key: &[u8], old: Option<&[u8]>) -> Result<(Option<Row>, Option<Vec<Row>>)> {
    let mut bodies = Vec::new();
    wanted.scan([key, &beyond(key)], |entry, count, _| {
        bodies.extend(std::iter::repeat_n(key_and_body(entry).1.to_vec(), count.clamp(0, 2) as usize));
        Ok(bodies.len() < 2)
    })?;
    if bodies.len() < 2 {
        return Ok((bodies.pop(), None));
    }
    let stays = old.map_or(Ok(0), |old| wanted.count(&entry(key, old)))? > 0;
    Ok((Some(old.filter(|_| stays).unwrap_or(&bodies[0]).to_vec()), Some(bodies)))
}

fn shared_key(view: &View, bodies: &[Row], cause: Cause) -> Fault {
    let title = format!("several rows have one key of `{}`", view.to.name);
    let error = Diagnostic::new(Code::Data, title, view.span, "only one of them is sent");
    let subject = bodies[..2].iter().map(|body| format!("{:.200}", String::from_utf8_lossy(body))).join(" and ");
    Fault { error, subject, times: 1, cause }
}
