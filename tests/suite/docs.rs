//! The scripts that the documentation shows, and its links.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use similar::TextDiff;

use crate::golden::{ROOT, iql};

/// A fenced block of a Markdown page.
pub struct Block<'a> {
    line: usize,
    pub language: &'a str,
    pub text: String,
}

pub fn blocks(page: &str) -> Vec<Block<'_>> {
    let (mut lines, mut blocks) = (page.lines().zip(1..), Vec::new());
    while let Some((language, line)) = lines.find_map(|(text, line)| Some((text.strip_prefix("```")?, line))) {
        let body = lines.by_ref().map(|(text, _)| text).take_while(|text| *text != "```");
        blocks.push(Block { line, language, text: body.flat_map(|text| [text, "\n"]).collect() });
    }
    blocks
}

pub fn pages() -> Vec<PathBuf> {
    let root = Path::new(ROOT);
    let docs = glob::glob(&format!("{}/docs/**/*.md", glob::Pattern::escape(ROOT))).unwrap().map(Result::unwrap);
    docs.chain([root.join("README.md"), root.join("LANGUAGE.md")]).collect()
}

/// Each `iql` block runs by itself in `examples/shop`. It prints the next block if that is `output` or `json`,
/// and otherwise nothing.
#[test]
fn documented_scripts_print_what_is_shown() {
    let (mut scripts, mut differences) = (0, Vec::new());
    for path in pages() {
        let page = fs::read_to_string(&path).unwrap();
        let blocks = blocks(&page);
        for (index, script) in blocks.iter().enumerate().filter(|(_, block)| block.language == "iql") {
            let (format, shown) = match blocks.get(index + 1) {
                Some(Block { language: "output", text, .. }) => ("table", text.as_str()),
                Some(Block { language: "json", text, .. }) => ("json", text.as_str()),
                _ => ("table", ""),
            };
            let (_, printed) = iql("examples/shop", &["run", "--format", format, "-e", &script.text]);
            if printed != shown {
                let diff = TextDiff::from_lines(shown, &printed).unified_diff().header("shown", "printed").to_string();
                differences.push(format!("{}:{}\n{diff}", path.display(), script.line));
            }
            scripts += 1;
        }
    }
    assert!(scripts > 0, "no page has an `iql` block");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn links_lead_to_files_and_headings() {
    let link = Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let anchor = |line: &str| {
        let heading = line.strip_prefix('#')?.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        Some(heading.replace(|it: char| !it.is_alphanumeric() && it != '-', ""))
    };
    for path in pages().into_iter().chain([Path::new(ROOT).join("ARCHITECTURE.md")]) {
        for found in link.captures_iter(&fs::read_to_string(&path).unwrap()) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has =
                |wanted: &str| fs::read_to_string(&target).unwrap().lines().filter_map(anchor).any(|it| it == wanted);
            assert!(target.exists() && found.get(2).is_none_or(|it| has(it.as_str())), "{path:?}: {}", &found[0]);
        }
    }
}
