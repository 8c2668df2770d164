//! The answers to an editor's questions about an open script.

use std::collections::BTreeMap;
use std::sync::Arc;

use iql::assist::{self, Analysis, Heading, Kind};
use itertools::Itertools;
use lsp_server::ErrorCode;
use lsp_types::*;
use serde_json::{Value, json};

use super::convert::{Places, colour, kinds, library_file, markdown};
use super::lines::Lines;
use super::server::{Answer, parsed};
use super::workspace::Workspace;

struct Question<'a> {
    workspace: &'a Workspace,
    analysis: &'a Analysis,
    lines: Lines<'a>,
    params: &'a Value,
}

impl Workspace {
    pub fn answer(&self, method: &str, params: Value) -> Answer {
        let answer: fn(&Question) -> Answer = match method {
            "textDocument/completion" => |it| it.completion(),
            "textDocument/hover" => |it| it.hover(),
            "textDocument/definition" => |it| it.definition(),
            "textDocument/references" => |it| it.references(),
            "textDocument/documentHighlight" => |it| it.highlights(),
            "textDocument/prepareRename" => |it| it.prepare_rename(),
            "textDocument/rename" => |it| it.rename(),
            "textDocument/documentSymbol" => |it| Ok(it.symbols()),
            "textDocument/formatting" => |it| Ok(it.formatting()),
            "textDocument/semanticTokens/full" => |it| Ok(it.colours()),
            _ => return Err((ErrorCode::MethodNotFound, format!("iql does not answer `{method:.100}`"))),
        };
        let TextDocumentIdentifier { uri } = parsed(params["textDocument"].clone())?;
        let Some(analysis) = self.document(&uri).and_then(|document| document.analysis()) else {
            return Ok(Value::Null);
        };
        let lines = Lines::new(&analysis.script().text, self.settings.encoding);
        answer(&Question { workspace: self, analysis, lines, params: &params })
    }
}

fn refused(why: String) -> (ErrorCode, String) {
    (ErrorCode::RequestFailed, why)
}

impl Question<'_> {
    fn offset(&self) -> Answer<usize> {
        Ok(self.lines.offset(parsed(self.params["position"].clone())?))
    }

    fn completion(&self) -> Answer {
        let found = self.analysis.complete(self.offset()?);
        // The same characters are also operators, and the ends of texts.
        let trigger = self.params["context"]["triggerCharacter"].as_str().unwrap_or(".");
        let is_wanted = |kind| trigger == "." || matches!(kind, Kind::Scheme | Kind::File | Kind::Folder);
        let (typed, after) = self.analysis.script().text[found.range.start..].split_at(found.range.len());
        // An editor closes a backtick as it is typed, and may show only the items that start as what is typed does.
        let is_quoted = typed.starts_with('`');
        let is_closed = is_quoted && typed.matches('`').count() % 2 == 1 && after.starts_with('`');
        let range = self.lines.range(&(found.range.start..found.range.end + usize::from(is_closed)));
        let items = found.items.into_iter().filter(|item| is_wanted(item.kind)).enumerate().map(|(index, item)| {
            CompletionItem {
                kind: Some(kinds(item.kind).0),
                detail: Some(item.detail).filter(|detail| !detail.is_empty()),
                documentation: Some(item.docs)
                    .filter(|docs| !docs.is_empty())
                    .map(markdown)
                    .map(Documentation::MarkupContent),
                filter_text: Some(format!("{}{}", if is_quoted { "`" } else { "" }, item.text.trim_start_matches('`')))
                    .filter(|text| *text != item.text),
                sort_text: Some(format!("{index:04}")),
                text_edit: Some(TextEdit::new(range, item.text.clone()).into()),
                label: item.text,
                ..CompletionItem::default()
            }
        });
        // An edit may not span lines, as a scheme can.
        let items = items.filter(|_| range.start.line == range.end.line).collect();
        Ok(json!(CompletionList { is_incomplete: found.is_cut, items }))
    }

    fn hover(&self) -> Answer {
        let hover = self.analysis.hover(self.offset()?).map(|(range, described)| {
            let heading = described.heading();
            // A name may hold backticks, which must not end the block.
            let fence = "`".repeat(heading.split(|it| it != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
            let text = format!("{fence}iql\n{heading}\n{fence}\n\n{}", described.docs);
            Hover {
                contents: HoverContents::Markup(markdown(text.trim_end().into())),
                range: Some(self.lines.range(&range)),
            }
        });
        Ok(json!(hover))
    }

    fn definition(&self) -> Answer {
        let found = self.analysis.definition(self.offset()?, &self.workspace.buffers).and_then(|found| {
            let is_library = found.script.path.is_none() && !Arc::ptr_eq(&found.script, self.analysis.script());
            Some(if is_library {
                assist::Location { script: Arc::new(library_file(&found.script)?), ..found }
            } else {
                found
            })
        });
        Ok(json!(found.as_ref().and_then(|found| Places::new(self.workspace).location(found))))
    }

    /// Asks of this script, and of all others that may import a file that it has.
    fn across<T>(&self, ask: impl FnOnce(&[&Analysis]) -> T) -> T {
        let closed = self.workspace.closed_importers(self.analysis.script());
        let open = self.workspace.documents.iter().filter_map(|document| document.analysis());
        let others = open.filter(|other| !std::ptr::eq(*other, self.analysis)).chain(&closed);
        ask(&[self.analysis].into_iter().chain(others).collect_vec())
    }

    fn references(&self) -> Answer {
        let (offset, with_definition) = (self.offset()?, self.params["context"]["includeDeclaration"] != false);
        let (found, mut places) = (self.across(|all| assist::references(all, offset)), Places::new(self.workspace));
        let wanted = found.iter().filter(|(_, defines)| with_definition || !defines);
        Ok(json!(wanted.filter_map(|(location, _)| places.location(location)).collect_vec()))
    }

    fn highlights(&self) -> Answer {
        let found = assist::references(&[self.analysis], self.offset()?);
        let own = found.iter().filter(|(location, _)| Arc::ptr_eq(&location.script, self.analysis.script()));
        let highlights = own.map(|(location, defines)| DocumentHighlight {
            range: self.lines.range(&location.range),
            kind: Some(if *defines { DocumentHighlightKind::WRITE } else { DocumentHighlightKind::READ }),
        });
        Ok(json!(highlights.collect_vec()))
    }

    fn prepare_rename(&self) -> Answer {
        Ok(json!(self.lines.range(&self.analysis.renamable(self.offset()?).map_err(refused)?)))
    }

    fn rename(&self) -> Answer {
        let (offset, name) = (self.offset()?, parsed::<String>(self.params["newName"].clone())?);
        let edits = self.across(|all| assist::rename(all, &self.workspace.buffers, offset, &name)).map_err(refused)?;
        let (mut places, mut changes) = (Places::new(self.workspace), BTreeMap::<String, Vec<TextEdit>>::new());
        for (location, text) in &edits {
            let lost = || refused(format!("{} cannot be edited", location.script.name));
            let Location { uri, range } = places.location(location).ok_or_else(lost)?;
            changes.entry(uri.as_str().into()).or_default().push(TextEdit::new(range, text.clone()));
        }
        Ok(json!({"changes": changes}))
    }

    fn symbols(&self) -> Value {
        let outline = self.analysis.outline();
        if self.workspace.settings.nests_symbols {
            return outline.iter().map(|heading| self.nested(heading)).collect();
        }
        let all = outline.iter().flat_map(|heading| [heading].into_iter().chain(&heading.children));
        let flat = all.map(|Heading { name, kind, range, .. }| {
            let location = json!({"uri": self.params["textDocument"]["uri"], "range": self.lines.range(range)});
            json!({"name": **name, "kind": kinds(*kind).1, "location": location})
        });
        flat.collect()
    }

    fn nested(&self, Heading { name, kind, ty, name_range, range, children }: &Heading) -> Value {
        json!({
            "name": **name,
            "kind": kinds(*kind).1,
            "detail": ty,
            "selectionRange": self.lines.range(name_range),
            "range": self.lines.range(range),
            "children": children.iter().map(|child| self.nested(child)).collect_vec(),
        })
    }

    /// A script with syntax errors is left as it is.
    fn formatting(&self) -> Value {
        let text = &self.analysis.script().text;
        let formatted = iql::format::format(text).ok().filter(|formatted| formatted != text);
        json!(formatted.map(|formatted| TextEdit::new(self.lines.range(&(0..text.len())), formatted)).as_slice())
    }

    /// A token may not span lines, and its place is told from the one before.
    fn colours(&self) -> Value {
        let (text, mut last, mut data) = (&self.analysis.script().text, Position::default(), Vec::new());
        for (range, class, kind) in self.analysis.colours() {
            let (Some(colour), mut from) = (colour(class, kind), range.start) else { continue };
            for line in text[range].split(['\n', '\r']) {
                let Range { start, end } = self.lines.range(&(from..from + line.len()));
                from += line.len() + 1;
                if !line.is_empty() {
                    let column = start.character - if start.line == last.line { last.character } else { 0 };
                    data.extend([start.line - last.line, column, end.character - start.character, colour, 0]);
                    last = start;
                }
            }
        }
        json!({"data": data})
    }
}
