//! The graph as SVG, DOT and Mermaid.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use itertools::Itertools;
use quick_xml::events::Event;
use quick_xml::{Reader, XmlVersion};

use super::{Graph, PARTSUPP, SOURCES, iql, list, text};
use crate::cli::Folder;

const VIEWS: [&[&str]; 5] =
    [&[], &["--zoom-out"], &["--zoom-out", "A2"], &["--edges", "derived"], &["--major-flow", "T"]];

fn draw(script: &str, format: &str, flags: &[&str]) -> String {
    let ran = iql(script, "graph", &[&["--format", format], flags].concat());
    assert_eq!((ran.status, &*ran.err), (0, ""), "{script}");
    ran.out
}

/// Left, top, right and bottom.
#[derive(Clone, Copy, Debug)]
struct Area([f64; 4]);

impl Area {
    fn round(points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let widen =
            |[left, top, right, bottom]: [f64; 4], (x, y)| [left.min(x), top.min(y), right.max(x), bottom.max(y)];
        Self(points.into_iter().fold([f64::MAX, f64::MAX, f64::MIN, f64::MIN], widen))
    }

    fn overlaps(self, other: Self) -> bool {
        (0..2).all(|axis| self.0[axis] < other.0[axis + 2] && other.0[axis] < self.0[axis + 2])
    }

    fn holds(self, other: Self) -> bool {
        (0..2).all(|axis| self.0[axis] <= other.0[axis] && other.0[axis + 2] <= self.0[axis + 2])
    }
}

/// The points where the pieces of a path end.
fn corners(path: &str) -> Vec<(f64, f64)> {
    let pieces = regex::Regex::new("([A-Za-z])([^A-Za-z]+)").unwrap();
    let step = |at: &mut (f64, f64), piece: regex::Captures| {
        let numbers = piece[2].split(' ').map(|number| number.parse().unwrap()).collect_vec();
        *at = match (&piece[1], &numbers[..]) {
            ("M" | "C", &[.., x, y]) => (x, y),
            ("a", &[.., x, y]) => (at.0 + x, at.1 + y),
            ("H", &[x]) => (x, at.1),
            ("v", &[y]) => (at.0, at.1 + y),
            _ => panic!("{path}"),
        };
        Some(*at)
    };
    pieces.captures_iter(path).scan((0.0, 0.0), step).collect()
}

#[derive(Default)]
struct Picture {
    page: Option<Area>,
    shapes: HashMap<String, Area>,
    /// Each line's ends, kind and path.
    lines: Vec<[String; 4]>,
    texts: Vec<String>,
}

impl Picture {
    fn read(svg: &str) -> Self {
        let is_legal = |it| matches!(it, '\n' | ' '..='\u{fffd}' | '\u{10000}'..);
        assert!(svg.chars().all(is_legal));
        let (mut reader, mut picture, mut node) = (Reader::from_str(svg), Self::default(), None);
        loop {
            let tag = match reader.read_event().unwrap() {
                Event::Start(tag) | Event::Empty(tag) => tag,
                Event::Eof => return picture,
                _ => continue,
            };
            let get = |name| {
                let attribute = tag.try_get_attribute(name).unwrap();
                attribute.map(|it| it.normalized_value(XmlVersion::Implicit1_0).unwrap().into_owned())
            };
            let number = |name| get(name).map_or(0.0, |it| it.parse().unwrap());
            let area = || match (get("d"), number("x"), number("y")) {
                (Some(path), ..) => Area::round(corners(&path)),
                (None, x, y) => Area([x, y, x + number("width"), y + number("height")]),
            };
            match get("class").unwrap_or_default().split(' ').collect_vec()[..] {
                ["page"] => picture.page = Some(area()),
                ["node", _] => node = get("data-id"),
                ["shape"] => picture.shapes.extend(node.take().map(|node| (node, area()))),
                ["edge", kind, ..] if node.is_some() => {
                    let line = [get("data-from"), get("data-to"), Some(kind.into()), get("d")];
                    picture.lines.push(line.map(Option::unwrap));
                }
                ["name"] => {
                    let content = reader.read_text(tag.name()).unwrap();
                    picture.texts.push(quick_xml::escape::unescape(&content).unwrap().into());
                }
                _ => {}
            }
        }
    }
}

/// Draws the script, and checks the picture against its JSON. No name may have a dot.
fn assert_tidy(script: &str, flags: &[&str]) {
    let (graph, picture) = (Graph::of(script, flags).0, Picture::read(&draw(script, "svg", flags)));
    let edges = list(&graph["edges"]).map(|edge| ["from", "to", "kind"].map(|field| text(&edge[field])));
    let expected: BTreeSet<_> = edges.filter(|[.., kind]| !kind.ends_with("-of")).collect();
    assert_eq!(expected, picture.lines.iter().map(|[from, to, kind, _]| [&**from, to, kind]).collect());
    let nodes = list(&graph["nodes"]).filter(|node| !text(&node["kind"]).ends_with("-type"));
    assert_eq!(
        nodes.map(|node| text(&node["id"])).sorted().collect_vec(),
        picture.shapes.keys().sorted().collect_vec()
    );

    let owner = |id: &str| id.split('.').next().unwrap().to_string();
    let boxes = picture.shapes.iter().filter(|(id, _)| owner(id) == **id).collect_vec();
    let parts = picture.shapes.iter().filter(|(id, _)| owner(id) != **id).into_group_map_by(|(id, _)| owner(id));
    let groups = parts.iter().map(|(owner, parts)| (picture.shapes[owner], parts));
    for (frame, group) in groups.chain([(picture.page.unwrap(), &boxes)]) {
        assert!(group.iter().all(|(_, area)| frame.holds(**area)), "{script} {flags:?}");
        for [(a, first), (b, second)] in group.iter().array_combinations() {
            assert!(!first.overlaps(**second), "{a} and {b} in {script} {flags:?}");
        }
    }
    for [from, to, _, path] in &picture.lines {
        let (corners, start, end) = (corners(path), picture.shapes[from], picture.shapes[to]);
        let (first, last) = (corners[0], corners[corners.len() - 1]);
        assert!(start.holds(Area::round([first])) && end.holds(Area::round([last])), "{from} to {to}");
        for (&left, &right) in corners.iter().tuple_windows() {
            let piece = Area::round([left, right]);
            let mut others = boxes.iter().filter(|(id, _)| ![owner(from), owner(to)].contains(id));
            assert!(left.0 <= right.0 && picture.page.unwrap().holds(piece), "{from} to {to} in {script}");
            assert!(!others.any(|(_, area)| area.overlaps(piece)), "{from} to {to} in {script} {flags:?}");
        }
    }
}

/// Activities that filter, look up and unite those before them.
fn random_load(seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let activity = |index: usize| {
        let (a, b) = (random.usize(..index), random.usize(..index));
        match random.u8(..4) {
            0 => format!(
                "activity A{index}(input = A{a}) = [r | r <- input; r.x > {b}];
                target R{index} = rejects A{index} to \"r{index}.csv\";"
            ),
            1 => format!(
                "activity A{index}(input = A{a}) with (more = A{b}) =
                [{{k: r.k, x: r.x + m.x}} | r <- input; m <- more; m.k = r.k];"
            ),
            2 => format!("activity A{index}(input = A{a}) with (more = A{b}) = [r | r <- input; r.x > count more];"),
            _ => format!("activity A{index}(a = A{a}, b = A{b}) = a ++ b;"),
        }
    };
    let activities = (1..=12).map(activity).join("\n");
    format!("source A0(k: int, x: int) = [(1, 2)];\n{activities}\ntarget T = A12 to \"t.csv\";")
}

#[test]
fn a_picture_has_every_node_and_line_and_nothing_overlaps() {
    assert_tidy(PARTSUPP, &[]);
    assert_tidy("", &[]);
    for (seed, flags) in (0..10).zip(VIEWS.iter().cycle()) {
        assert_tidy(&random_load(seed), flags);
    }
}

#[test]
fn a_graph_too_large_to_arrange_is_still_tidy() {
    let activity = |index: usize| format!("let A{index} = A{} ++ A0;", index - 1);
    let script = format!("source A0(k: int) = [1];{}", (1..220).map(activity).join("\n"));
    assert_tidy(&script, &["--zoom-out"]);
}

#[test]
fn a_script_always_gives_the_same_picture() {
    let script = random_load(11);
    for format in ["svg", "dot", "mermaid"] {
        assert_eq!(draw(&script, format, &[]), draw(&script, format, &[]));
    }
}

#[test]
fn names_stay_text() {
    let (long, folder) =
        ("長".repeat(50), Folder::with(&[("load.iql", r#"source `<s>` from "s.csv"; let end = `<s>`"#)]));
    folder.write("s.csv", format!("<b>&amp;,\"a\"\"]\",\\N,x\u{1}\u{ffff}\u{202e},*a_b*,{long}\n1,2,3,4,5,6\n"));
    let [svg, dot, mermaid] =
        ["svg", "dot", "mermaid"].map(|it| folder.iql(&["graph", "load.iql", "--format", it]).out);

    let cut = "長".repeat(17) + "…";
    let names = ["<s>", "<b>&amp;", "a\"]", r"\N", r"x\u{1}\u{ffff}\u{202e}", "*a_b*", &cut];
    let picture = Picture::read(&svg);
    assert_eq!(picture.texts[..names.len()], names);
    assert!(svg.contains(&format!("{long} (attribute, int)</title>")));
    for label in [">&lt;b&gt;&amp;amp; <", ">a&quot;] <", r">\\N <"] {
        assert!(dot.contains(label), "{label} in {dot}");
    }
    for label in ["\"#60;b#62;#38;amp#59;: int\"", "\"a#34;#93;: int\"", "\"#42;a_b#42;: int\""] {
        assert!(mermaid.contains(label), "{label} in {mermaid}");
    }
}

#[test]
fn dot_and_mermaid_tell_the_kinds_of_edge_apart() {
    let (graph, dot, mermaid) =
        (Graph::of(PARTSUPP, &[]).0, draw(PARTSUPP, "dot", &[]), draw(PARTSUPP, "mermaid", &[]));
    for (kind, arrows) in [("provider", &["==>", "-->"][..]), ("regulator", &["-.-"]), ("derived", &["-.->"])] {
        let edges = list(&graph["edges"]).filter(|edge| edge["kind"] == kind).count();
        assert_eq!(dot.matches(&format!("[class={kind},")).count(), edges);
        assert_eq!(mermaid.split(' ').filter(|word| arrows.contains(word)).count(), edges);
    }
}

#[test]
fn an_edge_from_a_whole_recordset_starts_at_its_table_in_dot() {
    let script = format!("{SOURCES} activity A(input = R) with (other = S) = [r | r <- input; r.x > count other];");
    let dot = draw(&script, "dot", &[]);
    let starts = dot.lines().filter(|line| line.contains(" -> ")).map(|line| line.trim().split([' ', ':']).next());
    assert_eq!(Graph::of(&script, &[]).sources("regulator", "A.PAR.other"), "S");
    for start in starts.flatten() {
        assert!(dot.contains(&format!(" {start} [shape=")), "{start} in {dot}");
    }
}

#[test]
fn the_documented_picture_is_current() {
    let command = "graph examples/warehouse/load.iql --format svg --major-flow PARTSUPP \
        --zoom-out NotNull --zoom-out ToEuro --zoom-out SK2 --zoom-out Union";
    let (root, arguments) = (env!("CARGO_MANIFEST_DIR"), command.split(' ').collect_vec());
    let drawn = Folder::with(&[]).command(&arguments).current_dir(root).output().unwrap().stdout;
    let shown = std::fs::read(format!("{root}/docs/warehouse.svg")).unwrap();
    assert!(drawn == shown, "run: iql {command} > docs/warehouse.svg");
}
