//! Pathways that lose nothing, as source text. What they must restore is simply the sources.

use itertools::Itertools;

use super::{Generator, Scope};
use crate::oracle::tree::{Pathway, Source};
use crate::oracle::value::{FIELDS, Type, Value};

/// A pathway with parameters and loops, as a user would write one.
const MOVE: &str = "pathway move(old, new) {
  addRel(<<$new>>, <<$old>>);
  for name in attributes <<$old>> { addAtt(<<$new, $name>>, <<$old, $name>>); }
  for name in attributes <<$new>> { delAtt(<<$old, $name>>, <<$new, $name>>); }
  delRel(<<$old>>, <<$new>>);
}";

pub struct Restructuring {
    pub sources: Pathway,
    /// Declares the pathway `change`.
    pub declarations: String,
    /// What it leads to: each construct after the step that adds one of its kind.
    pub target: Vec<(&'static str, String)>,
    /// The steps that add the target's constraints.
    pub constraints: String,
}

#[derive(Clone)]
struct Relation {
    name: String,
    key: Type,
    attributes: Vec<(String, Type)>,
}

impl Generator {
    pub fn restructuring(&mut self) -> Restructuring {
        let columns = [vec![Type::Int], self.several(2..=3, Self::scalar_type)].concat();
        let sources = vec![self.keyed_source("R", &columns, 0), self.keyed_source("S", &columns, 10)];
        let attributes = FIELDS.iter().map(ToString::to_string).zip(columns).collect_vec();
        let relation =
            |source: &Source| Relation { name: source.name.clone(), key: Type::Int, attributes: attributes.clone() };
        let mut schema = sources.iter().map(relation).collect_vec();
        let mut steps = Vec::new();
        if self.chance(30) {
            schema.truncate(1);
            schema[0].name = "both".into();
            schema[0].attributes.push(("tag".into(), Type::Text));
            steps.push("apply merge(<<R>>, <<S>>, \"both\", \"tag\");".to_owned());
        }
        for number in 0..self.rng.usize(1..=5) {
            steps.push(self.change(&mut schema, &format!("n{number}")));
        }
        // A constraint would stand in the way of later steps.
        let mut constraints = String::new();
        let Relation { name, attributes, .. } = self.choose(&schema);
        if let Some((attribute, ty)) = self.any(&attributes).filter(|_| self.chance(25)) {
            steps.push(format!("apply attributeToRelation(<<{name}>>, {attribute:?}, \"kinds\");"));
            constraints = format!("addForeignKey(<<refers, {name}, {attribute}, kinds>>);");
            schema.push(Relation { name: "kinds".into(), key: ty.clone(), attributes: vec![(attribute, ty)] });
        }
        Restructuring {
            sources: Pathway { sources, steps: Vec::new() },
            declarations: format!("{MOVE}\npathway change {{\n  {}\n}}", steps.join("\n  ")),
            target: constructs(&schema).map(|(step, name, _)| (step, name)).collect(),
            constraints,
        }
    }

    fn keyed_source(&mut self, name: &str, columns: &[Type], first_key: i64) -> Source {
        let keys = first_key..first_key + self.rng.i64(0..=5);
        let rows = keys.map(|key| [vec![Value::Int(key)], self.row(&columns[1..])].concat()).collect();
        Source { name: name.into(), columns: columns.to_vec(), key: 1, rows, file: None }
    }

    /// Steps that change one relation of the schema. What they make has a name that starts with `new`.
    fn change(&mut self, schema: &mut Vec<Relation>, new: &str) -> String {
        self.constructs = constructs(schema).map(|(_, name, ty)| (name, ty)).collect();
        let index = self.rng.usize(..schema.len());
        let Relation { name, key, attributes } = schema[index].clone();
        let Some((attribute, ty)) = self.any(&attributes) else {
            schema[index].attributes.push((new.into(), Type::Int));
            return format!("extendAtt(<<{name}, {new}>>, void);");
        };
        let (alike, others): (Vec<_>, Vec<_>) = attributes.iter().cloned().partition(|(_, other)| *other == ty);
        let names = format!("{:?}", alike.iter().map(|(name, _)| name).collect_vec());
        let (relation, mut scope) = (&mut schema[index], Scope::default());
        let value = self.variable(&ty, &mut scope);
        let added = |key, attributes| Relation { name: new.into(), key, attributes };
        match self.rng.u32(..12) {
            0 => {
                relation.name = new.into();
                format!("renameRel(<<{name}>>, {new});")
            }
            1 => {
                relation.name = new.into();
                let [forward, backward] =
                    [format!("move({name:?}, {new:?})"), format!("reverse move({new:?}, {name:?})")];
                format!("apply {};", self.choose(&[forward, backward]))
            }
            2 => {
                relation.attributes.retain(|(other, _)| *other != attribute);
                relation.attributes.push((new.into(), ty));
                format!("renameAtt(<<{name}, {attribute}>>, {new});")
            }
            3 => {
                relation.attributes.push((new.into(), ty));
                format!("extendAtt(<<{name}, {new}>>, void);")
            }
            4 => {
                let result = self.scalar_type();
                let computed = self.expr(&result, &scope, 1);
                relation.attributes.push((new.into(), result));
                format!("addAtt(<<{name}, {new}>>, [(k, {computed}) | (k, {value}) <- <<{name}, {attribute}>>]);")
            }
            5 => {
                let key = self.key_type();
                let keys = self.query_of(&key, &Scope::default(), 1);
                schema.push(added(key, Vec::new()));
                format!("addRel(<<{new}>>, distinct {keys});")
            }
            6 => {
                relation.attributes.retain(|(other, _)| *other != attribute);
                relation.attributes.push((new.into(), Type::Tuple(vec![key, ty])));
                format!(
                    "addAtt(<<{name}, {new}>>, [(k, (k, v)) | (k, v) <- <<{name}, {attribute}>>]); \
                     delAtt(<<{name}, {attribute}>>, map second <<{name}, {new}>>);"
                )
            }
            7 | 8 => {
                let test = self.condition(&scope, 0);
                let split =
                    format!("apply split(<<{name}>>, {attribute:?}, \\{value} -> {test}, \"{new}a\", \"{new}b\");");
                if self.chance(30) {
                    *relation = added(key, [attributes, vec![(format!("{new}tag"), Type::Text)]].concat());
                    return format!("{split} apply merge(<<{new}a>>, <<{new}b>>, {new:?}, \"{new}tag\");");
                }
                relation.name = format!("{new}a");
                schema.push(Relation { name: format!("{new}b"), key, attributes });
                split
            }
            9 => {
                relation.attributes = others;
                schema.push(added(key, alike));
                format!("apply splitAttributes(<<{name}>>, {names}, {new:?});")
            }
            _ => {
                relation.attributes = others;
                let unpivot = format!("apply unpivot(<<{name}>>, {names}, {new:?}, \"label\", \"value\");");
                if self.chance(60) {
                    let cell =
                        vec![(name.to_string(), key.clone()), ("label".into(), Type::Text), ("value".into(), ty)];
                    schema.push(added(Type::Tuple(vec![key, Type::Text]), cell));
                    return unpivot;
                }
                let attributes = [alike, vec![(format!("{new}by"), key.clone())]].concat();
                schema.push(Relation { name: format!("{new}wide"), key, attributes });
                format!(
                    "{unpivot} renameAtt(<<{new}, {name}>>, {new}by); \
                     apply pivot(<<{new}>>, \"{new}by\", \"label\", \"value\", {names}, \"{new}wide\");"
                )
            }
        }
    }
}

/// Each construct's adding step, name and type of row.
fn constructs(schema: &[Relation]) -> impl Iterator<Item = (&'static str, String, Type)> {
    schema.iter().flat_map(|Relation { name, key, attributes }| {
        let pairs = attributes.iter().map(move |(attribute, ty)| {
            ("addAtt", format!("<<{name}, {attribute}>>"), Type::Tuple(vec![key.clone(), ty.clone()]))
        });
        [("addRel", format!("<<{name}>>"), key.clone())].into_iter().chain(pairs)
    })
}
