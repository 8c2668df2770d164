//! All that surveys have found out about some files. It is what the schema cache holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::kept::Kept;
use super::pass::Findings;
use super::rows::Part;
use super::{Column, Names, Syntax};
use crate::io::Reject;

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Knowledge<S: Syntax> {
    pub syntax: S,
    /// Of every row for the examined columns, and of the first rows for the others.
    pub evidence: S::Evidence,
    pub examined: Names,
    /// `None` before the first survey.
    pub parts: Option<Vec<Part>>,
    kept: BTreeMap<String, Kept<S::Reading>>,
}

impl<S: Syntax> Knowledge<S> {
    pub fn new(syntax: S, evidence: S::Evidence) -> Self {
        Self { syntax, evidence, examined: Names::new(), parts: None, kept: BTreeMap::new() }
    }

    /// Takes in a survey of every row, and hands on its rejects.
    pub fn learn(&mut self, examined: Names, converted: Vec<Column<S::Reading>>, findings: Findings<S>) -> Vec<Reject> {
        S::merge(&mut self.evidence, findings.evidence);
        self.examined.extend(examined);
        self.parts.get_or_insert(findings.parts);
        let columns = self.syntax.columns(&self.evidence);
        let readings: BTreeMap<_, _> = columns.iter().map(|column| (&column.name, &column.reading)).collect();
        for (index, Column { name, reading, .. }) in converted.into_iter().enumerate() {
            if readings.get(&name) == Some(&&reading) {
                let (arrays, bounds) = findings.values.iter().map(|values| values[index].clone()).unzip();
                self.kept.insert(name.to_string(), Kept { reading, arrays, bounds });
            }
        }
        findings.rejects
    }

    pub fn kept(&self, column: &Column<S::Reading>) -> Option<&Kept<S::Reading>> {
        self.kept.get(&*column.name).filter(|kept| kept.reading == column.reading)
    }

    pub fn kept_bytes(&self) -> usize {
        self.kept.values().flat_map(|kept| &kept.arrays).flatten().map(|array| array.get_array_memory_size()).sum()
    }
}
