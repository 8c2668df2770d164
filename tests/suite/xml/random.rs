//! Random paths, patterns, keys and numberings on random documents give what `xsltproc` gives.
//!
//! libxslt at times sorts texts and comments wrongly among elements. A few seeds beyond the usual ones show that.

use fastrand::Rng;
use itertools::Itertools;

use super::{Folder, SHOW, escaped, shown};
use crate::seeds::for_seeds;

struct Random {
    rng: Rng,
    elements: usize,
}

const NAMES: &str = "a a b b c p:a";
const VALUES: &str = "1 2 2 3 2.0 x y";

impl Random {
    fn word(&mut self, words: &'static str) -> &'static str {
        self.rng.choice(words.split(' ').collect_vec()).unwrap()
    }

    fn several(
        &mut self,
        counts: std::ops::Range<usize>,
        between: &str,
        mut one: impl FnMut(&mut Self) -> String,
    ) -> String {
        (0..self.rng.usize(counts)).map(|_| one(self)).join(between)
    }

    fn element(&mut self, depth: usize) -> String {
        self.elements += 1;
        let (name, mut tag) = (self.word(NAMES), format!(" n='{}'", self.elements));
        for attribute in ["k", "v", "p:v"] {
            tag.extend(self.rng.bool().then(|| format!(" {attribute}='{}'", self.word(VALUES))));
        }
        if self.rng.u8(..12) == 0 {
            tag += [" xmlns='urn:q'", " xmlns:p='urn:q'", " xmlns:o='urn:p'"][self.rng.usize(..3)];
        }
        let content = self.several(0..5, "", |random| match random.rng.u8(..10) {
            0..6 if depth > 0 => random.element(depth - 1),
            6 => random.word("<!--1--> <?t?>").into(),
            _ => random.word(VALUES).into(),
        });
        format!("<{name}{tag}>{content}</{name}>")
    }

    fn document(&mut self, least: usize) -> String {
        let mut content = String::new();
        while self.elements < least {
            content += &self.element(3);
        }
        format!("<r n='0' xmlns:p='urn:p'>{content}</r>")
    }

    fn predicates(&mut self, depth: usize) -> String {
        let count = if depth == 0 { 0 } else { self.rng.usize(..4).saturating_sub(1) };
        (0..count).map(|_| format!("[{}]", self.condition(depth - 1))).collect()
    }

    fn step(&mut self, depth: usize) -> String {
        let axis = self.word(
            "child child child descendant descendant-or-self parent ancestor ancestor-or-self following following-sibling \
             preceding preceding-sibling self",
        );
        format!(
            "{axis}::{}{}",
            self.word("a b * * * node() node() p:a p:* q:* text() comment()"),
            self.predicates(depth)
        )
    }

    /// It reaches no attributes, from which libxslt takes `following` wrongly.
    fn path(&mut self, depth: usize) -> String {
        let start = match self.rng.u8(..10) {
            0 if depth > 0 => {
                format!("({} | {}){}/", self.path(depth - 1), self.path(depth - 1), self.predicates(depth))
            }
            1 => self.word("/ // $some/ current()/").into(),
            2 => ".//".into(),
            _ => String::new(),
        };
        let between = self.word("/ / / //");
        start + &self.several(1..4, between, |random| random.step(depth))
    }

    fn nodes(&mut self, depth: usize) -> String {
        self.path(depth) + ["", "", "", "/@k", "/@*", "/@p:v/..", "/namespace::o/.."][self.rng.usize(..7)]
    }

    fn operand(&mut self, depth: usize) -> String {
        match self.rng.u8(..8) {
            0..2 => self.nodes(depth),
            2 => format!("{}({})", self.word("count string name boolean number"), self.nodes(depth)),
            _ => {
                self.word("@k @v @* . 1 2 '2' 'x' $text $number $some/@k current()/@v position() last() true()").into()
            }
        }
    }

    fn condition(&mut self, depth: usize) -> String {
        match self.rng.u8(..10) {
            0..3 => self.word("1 1 2 3 last() last()-1 $number position()>1 @k").into(),
            3 => self.nodes(depth),
            4 => format!("not({}) {} ({})", self.condition(depth), self.word("and or"), self.condition(depth)),
            _ => format!("{} {} {}", self.operand(depth), self.word("= = = != < <= > >="), self.operand(depth)),
        }
    }

    fn look_up(&mut self) -> String {
        let among = self.word(
            "//a //* /r/* /r/*/* $some $some/* ../* .//* //a/b /descendant::b (//a|//b) //*[@v]/* /r/*[$number]//*",
        );
        let key = self.word("@k @k @* . * */@v ../@k string(@k) name() concat(@k,'')");
        let value = self.word("$text $text $number current()/@v current()//@v $some/@v '2' 2 /r/*/@k boolean($number)");
        let equality = if self.rng.bool() { format!("{key} = {value}") } else { format!("{value} = {key}") };
        let (more, rest) =
            (["", "", " and @v", " or @v = 1"], ["", "", "[1]", "[last()]", "[@v][2]", "/*[@k = $text]", "/.."]);
        format!("{among}[{equality}{}]{}", more[self.rng.usize(..4)], rest[self.rng.usize(..7)])
    }

    fn pattern(&mut self) -> String {
        self.several(1..3, " | ", |random| {
            let (start, between) = (["", "", "", "//", "/r/"][random.rng.usize(..5)], random.word("/ / //"));
            let steps = random.several(1..3, between, |random| {
                let tests =
                    ["", "", "", "[1]", "[2]", "[last()]", "[@k]", "[@k = 2]", "[*]", "[@v][1]", "[not(@v = ../@v)]"];
                random.word("a b c * * p:a p:*").to_owned() + tests[random.rng.usize(..tests.len())]
            });
            // For libxslt the root matches the `*` of `*//a`.
            let start = if steps.starts_with('*') && steps.contains("//") { "/r//" } else { start };
            [start, &steps, ["", "", "", "", "/text()", "/@k"][random.rng.usize(..6)]].concat()
        })
    }
}

/// Runs some instructions on each of the `contexts`. Each is given with a label and the declarations that it needs.
fn compare(elements: usize, contexts: &str, instruction: impl Fn(&mut Random, usize) -> [String; 3]) {
    for_seeds(0..8, |seed| {
        let mut random = Random { rng: Rng::with_seed(seed), elements: 0 };
        let (document, mut declarations, mut lines) = (random.document(elements), String::from(SHOW), String::new());
        for [label, declared, instruction] in (0..40).map(|index| instruction(&mut random, index)) {
            declarations += &declared;
            lines += &format!(
                r#"<x:text>&#10;{}: </x:text><x:for-each select="{contexts}"><x:variable name="text" select="string(@k)"/>
                   <x:variable name="number" select="@n mod 4"/>{instruction}<x:text>;</x:text></x:for-each>"#,
                escaped(&label)
            );
        }
        let main = format!(
            r#"{declarations}<x:variable name="some" select="//*[@n mod 3 = 1]"/><x:template match="/">{lines}</x:template>"#
        );
        Folder::with(&main, &document).agrees().map_err(|difference| format!("{difference}\n{document}"))
    });
}

fn showing(expression: String) -> [String; 3] {
    let instruction = shown(&expression);
    [expression, String::new(), instruction]
}

#[test]
fn paths() {
    compare(12, "//*[@n mod 4 = 2]", |random, index| {
        showing(if index % 4 == 0 { random.condition(1) } else { random.nodes(2) })
    });
}

#[test]
fn look_ups() {
    compare(50, "//*[@n mod 7 = 0]", |random, _| showing(random.look_up()));
}

#[test]
fn totals() {
    compare(50, "//* | //@k", |random, _| {
        let (function, start) = (random.word("sum count"), random.word("../* ../../* ..//* //* /r/* ../*[1]/../* *"));
        showing(format!("{function}({start}{}/@n)", random.predicates(1)))
    });
}

#[test]
fn patterns() {
    compare(20, "//*", |random, index| {
        let patterns = [(); 3].map(|()| random.pattern());
        let rules = patterns.iter().enumerate().map(|(rule, pattern)| {
            format!(r#"<x:template match="{pattern}" mode="m{index}" priority="{rule}">{rule}</x:template>"#)
        });
        let rest = format!(r#"<x:template match="node() | @*" mode="m{index}" priority="-1"/>"#);
        let applied =
            [".", "@k", "text()"].map(|nodes| format!(r#"<x:apply-templates select="{nodes}" mode="m{index}"/>,"#));
        [patterns.join(", "), rules.chain([rest]).collect(), applied.concat()]
    });
}

#[test]
fn keys() {
    compare(40, "//*[@n mod 9 = 0]", |random, index| {
        let (pattern, key) = (random.pattern(), random.word("@k @* . * ../@v name() count(*)"));
        // Without the union, libxslt counts positions among the nodes of several keys out of document order.
        let call =
            format!("(key('k{index}', {}) | none){}", random.word("$text $number @* .//@v 'a'"), random.predicates(1));
        [
            format!("{pattern}, {key}, {call}"),
            format!(r#"<x:key name="k{index}" match="{pattern}" use="{key}"/>"#),
            shown(&call),
        ]
    });
}

#[test]
fn numbering() {
    compare(25, "//*", |random, _| {
        let mut settings =
            format!("level='{}' format='{}'", random.word("single multiple any"), random.word("1 1.1 (01-1)"));
        settings.extend(random.rng.bool().then(|| format!(" count='{}'", random.pattern())));
        settings.extend(random.rng.bool().then(|| format!(" from='{}'", random.word("a b c[@k] r"))));
        [settings.clone(), String::new(), format!("<x:number {settings}/>")]
    });
}
