//! A record of bags as a folder. A source's rows go in files that its own declaration reads there, so that a trace
//! becomes a small case to run the script on.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use itertools::Itertools;

use super::Session;
use super::export::{File, refused};
use super::opened::Opened;
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::io::write::{self, Data, Original, Target, resolve};
use crate::io::{ReadError, Request};
use crate::siql::{Extent, Form, SourceId, StepId};
use crate::value::{Name, Type};

pub struct Folder {
    request: Request,
    bags: Vec<Bag>,
}

struct Bag {
    name: Name,
    step: StepId,
    /// The source whose rows these are, and their positions if a trace found them.
    source: Option<SourceId>,
    positions: Option<StepId>,
}

/// The files to write, and what to say and to read back afterwards.
#[derive(Default)]
pub struct Plan {
    pub files: Vec<File>,
    pub notes: Vec<String>,
    /// Each source as it is read in the folder, and its rows.
    replicas: Vec<(Name, Request, Data)>,
    /// The files' names, in lower case since some file systems ignore case.
    taken: HashSet<String>,
}

impl Opened {
    fn originals(&self) -> Vec<Original> {
        Original::all(&self.source, &self.request)
    }
}

impl Folder {
    pub fn steps(&self) -> Vec<StepId> {
        self.bags.iter().map(|bag| bag.step).collect()
    }

    /// A file for rows that have none of their own: CSV unless the options or the rows ask for more.
    fn ordinary(&self, stem: &str, row: &Type, plan: &mut Plan) -> Result<Target, ReadError> {
        let mut target = |extension: &str| {
            let target = Target::new(&self.request.within(&plan.free_name(stem, extension)))?;
            target.check(row).map(|()| target)
        };
        match self.request.given("format") {
            Some(format) => target(&format.plain()),
            None => target(if write::Column::flat(row, "CSV").is_ok() { "csv" } else { "parquet" }),
        }
    }
}

impl Plan {
    /// A name after a bag's, which is no path and no other file's.
    fn free_name(&mut self, stem: &str, extension: &str) -> String {
        let stem = stem.replace(|character: char| !character.is_alphanumeric() && !"- ".contains(character), "_");
        let mut names =
            (1..).map(|n| if n == 1 { format!("{stem}.{extension}") } else { format!("{stem}-{n}.{extension}") });
        names.find(|name| self.taken.insert(name.to_lowercase())).expect("the names never end")
    }

    fn tell_moved(&mut self, source: &str, target: &Target) {
        self.notes.push(format!("`{source}` is in {}; have the copied script read it from there", target.shown));
    }

    /// Adds the files under their own names, unless another bag has one of those and cannot share it.
    fn add_all(&mut self, files: Vec<(String, Target, Data)>) -> bool {
        let holder = |plan: &Self, target: &Target| plan.files.iter().position(|file| file[0].0.path == target.path);
        let is_free = |(name, target, _): &(String, Target, Data)| {
            !self.taken.contains(&name.to_lowercase())
                || holder(self, target).is_some_and(|file| self.files[file].iter().all(|bag| bag.0.goes_with(target)))
        };
        if !files.iter().all(is_free) {
            return false;
        }
        for (name, target, data) in files {
            match (!self.taken.insert(name.to_lowercase())).then(|| holder(self, &target)).flatten() {
                Some(file) => self.files[file].push((target, data)),
                None => self.files.push(vec![(target, data)]),
            }
        }
        true
    }
}

/// A source's rows that are to be written, and the file that each came from, as far as that is known.
struct Sample {
    name: Name,
    opened: usize,
    data: Data,
    files: Vec<Name>,
    /// Whether the record has it, or only the script needs it.
    is_asked: bool,
}

impl Session {
    pub(super) fn folder(&mut self, request: Request, bags: Vec<(Name, StepId)>) -> Result<Folder, ReadError> {
        let pathway = &self.lowering.pathway;
        let bag = |(name, step): (Name, StepId)| {
            let sources = self.opened.iter().flat_map(|opened| &opened.rows).copied();
            let namesake = sources.filter(|id| pathway[*id].name == name && pathway[*id].row == pathway[step].ty).max();
            let (source, positions) = self.pooled.get(&step).copied().unzip();
            Bag { name, step, source: source.or(namesake), positions }
        };
        let folder = Folder { request, bags: bags.into_iter().map(bag).collect() };
        for bag in &folder.bags {
            let row = if self.file_behind(bag).is_some() { &Type::Int } else { &pathway[bag.step].ty };
            folder.ordinary(&bag.name, row, &mut Plan::default())?;
        }
        Ok(folder)
    }

    fn opened_for(&self, bag: &Bag) -> Option<usize> {
        self.opened.iter().position(|opened| bag.source.is_some_and(|source| opened.rows.contains(&source)))
    }

    /// The opened source whose rows a bag has, if it is kept in files.
    fn file_behind(&self, bag: &Bag) -> Option<usize> {
        self.opened_for(bag).filter(|opened| !self.opened[*opened].originals().is_empty())
    }

    pub(super) fn plan(&mut self, folder: &Folder, span: Span) -> Result<Plan> {
        let (mut plan, mut homeless) = (Plan::default(), Vec::new());
        // Sources' own names are given out first.
        for sample in self.samples(folder, span)? {
            if !self.replicate(&sample, folder, &mut plan).map_err(|error| refused(error, span))? && sample.is_asked {
                homeless.push(sample);
            }
        }
        for Sample { name, opened, data, .. } in homeless {
            let (request, file) = (&self.opened[opened].request, &self.opened[opened].originals()[0]);
            let location = plan.free_name(&name, &file.extension());
            let target = Target::replica(request, file, &folder.request, &location);
            let target = target.map_err(|error| refused(error, span))?;
            plan.tell_moved(&name, &target);
            let replica = Request { folder: folder.request.path(), location: location.into(), ..request.clone() };
            plan.replicas.push((name, replica, data.clone()));
            plan.files.push(vec![(target, data)]);
        }
        for bag in folder.bags.iter().filter(|bag| self.file_behind(bag).is_none()).collect_vec() {
            let data = match bag.source.zip(bag.positions) {
                Some((source, set)) => self.rows_at(source, set, span)?.1,
                None => self.data(bag.step, span)?,
            };
            let target = folder.ordinary(&bag.name, &data.ty, &mut plan).map_err(|error| refused(error, span))?;
            if bag.positions.is_some() && self.opened_for(bag).is_some() {
                plan.tell_moved(&bag.name, &target);
            }
            plan.files.push(vec![(target, data)]);
        }
        self.expect_harmless(folder, &plan, span).map(|()| plan)
    }

    /// The rows for each table that is read from files. Sources that read one table share their rows.
    fn samples(&mut self, folder: &Folder, span: Span) -> Result<Vec<Sample>> {
        let is_same_table = |one: &Opened, other: &Opened| {
            let path = |opened: &Opened| resolve(&opened.request.path());
            path(one) == path(other) && one.request.options == other.request.options
        };
        let mut groups = Vec::<Vec<(&Bag, usize)>>::new();
        for (bag, opened) in folder.bags.iter().filter_map(|bag| Some((bag, self.file_behind(bag)?))) {
            let shares = |group: &&mut Vec<(&Bag, usize)>| {
                bag.positions.and(group[0].0.positions).is_some()
                    && is_same_table(&self.opened[group[0].1], &self.opened[opened])
            };
            match groups.iter_mut().find(shares) {
                Some(group) => group.push((bag, opened)),
                None => groups.push(vec![(bag, opened)]),
            }
        }
        let mut samples = Vec::new();
        for group in groups {
            let most_declared = group.iter().max_by_key(|(_, opened)| self.opened[*opened].request.declared.len());
            let (bag, opened) = *most_declared.expect("a group has a bag");
            let (files, data) = match bag.source.filter(|_| bag.positions.is_some()) {
                None => (Vec::new(), self.data(bag.step, span)?),
                Some(source) => {
                    let set = self.lowering.pathway.union(group.iter().filter_map(|it| it.0.positions).collect(), span);
                    let (positions, data) = self.rows_at(source, set, span)?;
                    let places = self.engine.places(&self.lowering.pathway, source, &positions, span)?;
                    (places.into_iter().map(|place| place.file).collect(), data)
                }
            };
            samples.push(Sample { name: bag.name.clone(), opened, data, files, is_asked: true });
        }
        // The script cannot run without its other sources, though the trace reaches none of their rows.
        let is_trace = folder.bags.iter().any(|bag| bag.positions.is_some());
        for (index, opened) in self.opened.iter().enumerate().filter(|_| is_trace) {
            let is_written = samples.iter().any(|sample| is_same_table(&self.opened[sample.opened], opened));
            if let (Some(source), false) = (opened.rows.last(), is_written) {
                let (name, row) = (self.lowering.pathway[*source].name.clone(), opened.source.table.columns().into());
                let data = Data::new(Type::Record(row), Vec::new());
                samples.push(Sample { name, opened: index, data, files: Vec::new(), is_asked: false });
            }
        }
        Ok(samples)
    }

    /// A source's rows at a set of positions, in their order, and those positions.
    fn rows_at(&mut self, source: SourceId, set: StepId, span: Span) -> Result<(Vec<u64>, Data)> {
        let pathway = &mut self.lowering.pathway;
        let set = pathway.add(Form::Keys(set), span);
        let numbered = pathway.at_positions(pathway.source_step(source, Extent::Rows), set, span);
        let (positions, rows) = self.rows(numbered, None, span)?.without_positions(self.engine.count(numbered));
        Ok((positions, Data::new(rows.ty().clone(), rows.arrays())))
    }

    /// Plans a source's files under their own names, if those lead into the folder and are free.
    fn replicate(&self, sample: &Sample, folder: &Folder, plan: &mut Plan) -> Result<bool, ReadError> {
        let (opened, root) = (&self.opened[sample.opened], folder.request.path());
        let (request, originals) = (&opened.request, opened.originals());
        let Ok(start) = request.folder.strip_prefix(&folder.request.folder) else { return Ok(false) };
        let is_copy = resolve(&request.path()).starts_with(resolve(&root)) && !sample.is_asked;
        if !request.is_path() || is_copy || originals.is_empty() {
            return Ok(false);
        }
        let (counts, mut written, mut files) = (sample.files.iter().counts(), 0, Vec::new());
        for (index, file) in originals.iter().enumerate() {
            let Some(name) = inward(&start.join(&*file.name)) else { return Ok(false) };
            let is_only = index == 0 && (counts.is_empty() || originals.len() == 1);
            let count = if is_only { sample.data.count() } else { counts.get(&file.name).copied().unwrap_or(0) };
            // A glob would also match what an earlier export left there.
            if count > 0 || is_only || root.join(&name).exists() {
                let target = Target::replica(request, file, &folder.request, &name)?;
                files.push((name, target, sample.data.slice(written, count)));
                written += count;
            }
        }
        let is_added = plan.add_all(files);
        if is_added {
            let replica = Request { folder: root.join(start), ..request.clone() };
            plan.replicas.push((sample.name.clone(), replica, sample.data.clone()));
        }
        Ok(is_added)
    }

    fn expect_harmless(&self, folder: &Folder, plan: &Plan, span: Span) -> Result<()> {
        let refuse = |title: String| {
            Err(Diagnostic::new(Code::Export, title, span, "while exporting to this").hint("choose a new folder"))
        };
        let own_files = |opened: &Opened| {
            let files = opened.originals().into_iter().map(|file| opened.request.folder.join(&*file.name));
            files.chain([opened.request.path()]).map(|file| resolve(&file)).collect_vec()
        };
        // A script may well read back, or bring up to date, the files of an ordinary record.
        let is_sampled = |index: &usize| folder.bags.iter().any(|bag| self.file_behind(bag) == Some(*index));
        let is_trace = folder.bags.iter().any(|bag| bag.positions.is_some());
        let guarded = self
            .opened
            .iter()
            .enumerate()
            .filter(|(index, opened)| is_sampled(index) || is_trace && opened.edition.is_none());
        let originals: HashSet<PathBuf> = guarded.flat_map(|(_, opened)| own_files(opened)).collect();
        let root = resolve(&folder.request.path());
        for Target { path, shown, .. } in plan.files.iter().map(|file| &file[0].0) {
            match resolve(path) {
                place if originals.contains(&place) => return refuse(format!("{shown} is a source's own file")),
                place if !place.starts_with(&root) => return refuse(format!("a link leads {shown} out of the folder")),
                _ => {}
            }
        }
        Ok(())
    }

    /// Fewer rows may say less about their types. Gives a note for each source where listing them does not settle it.
    pub(super) fn read_back(&self, plan: &Plan) -> Result<Vec<String>, ReadError> {
        let note = |(name, replica, data): &(Name, Request, Data)| {
            let difference = write::keep_types(replica, data, &self.control)?;
            Ok(difference.map(|how| format!("`{name}` does not read the same in the exported folder: {how}")))
        };
        plan.replicas.iter().map(note).flatten_ok().collect()
    }
}

/// The path without `.` and `..`, unless it leaves the folder that it starts in.
fn inward(path: &Path) -> Option<String> {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => plain.push(name),
            Component::CurDir => {}
            Component::ParentDir if plain.pop() => {}
            _ => return None,
        }
    }
    plain.into_os_string().into_string().ok()
}
