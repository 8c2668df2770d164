//! The life of a connection, and which message goes where.

use std::io;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Sender;

use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use lsp_types::notification::LogMessage;
use lsp_types::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Event;
use super::convert::{COLOURS, path_of};
use super::lines::Encoding;
use super::transport::{Incoming, complain, notify, send};
use super::workspace::{Settings, Workspace};
use crate::cli::{self, Stop};

pub type Answer<T = Value> = Result<T, (ErrorCode, String)>;

#[derive(PartialEq)]
enum Stage {
    Starting,
    Serving,
    ShutDown,
}

pub struct Server {
    pub workspace: Workspace,
    stage: Stage,
}

pub fn parsed<T: DeserializeOwned>(params: Value) -> Answer<T> {
    serde_json::from_value(params).map_err(|error| (ErrorCode::InvalidParams, error.to_string()))
}

/// A fault in iql costs one message, and not the connection.
fn guarded<T>(work: impl FnOnce() -> Answer<T>) -> Answer<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| match Stop::of_panic(&*panic) {
        Stop::Fault(message) => Err((ErrorCode::InternalError, message)),
        _ => unreachable!("a panic is a fault"),
    })
}

impl Server {
    pub fn new(events: Sender<Event>) -> Self {
        Self { workspace: Workspace::new(events), stage: Stage::Starting }
    }

    /// Breaks with how the process ends.
    pub fn handle(&mut self, incoming: Incoming) -> io::Result<ControlFlow<cli::Result>> {
        let end = if self.stage == Stage::ShutDown { Ok(()) } else { Err(Stop::Reported) };
        match incoming {
            Incoming::End(Some(error)) => return Ok(ControlFlow::Break(Err(Stop::Fault(error.to_string())))),
            Incoming::End(None) => return Ok(ControlFlow::Break(end)),
            Incoming::Message(Message::Notification(exit)) if exit.method == "exit" => {
                return Ok(ControlFlow::Break(end));
            }
            Incoming::Message(Message::Notification(Notification { method, params })) => {
                if let Err((_, cause)) = guarded(|| self.take_note(&method, params)) {
                    notify::<LogMessage>(LogMessageParams {
                        typ: MessageType::ERROR,
                        message: format!("{method}: {cause}"),
                    })?;
                }
            }
            Incoming::Message(Message::Request(Request { id, method, params })) => {
                send(match guarded(|| self.answer(&method, params)) {
                    Ok(result) => Response { id, response_result: Ok(result) },
                    Err((code, message)) => Response::new_err(id, code as i32, message),
                })?
            }
            Incoming::Message(Message::Response(_)) => {}
            Incoming::Malformed(code, cause) => complain(code, &cause)?,
        }
        Ok(ControlFlow::Continue(()))
    }

    fn answer(&mut self, method: &str, params: Value) -> Answer {
        match (&self.stage, method) {
            (Stage::Starting, "initialize") => {
                (self.stage, self.workspace.settings) = (Stage::Serving, settings(&params));
                let server = json!({"name": "iql", "version": env!("CARGO_PKG_VERSION")});
                Ok(json!({"capabilities": capabilities(self.workspace.settings.encoding), "serverInfo": server}))
            }
            (Stage::Starting, _) => Err((ErrorCode::ServerNotInitialized, "`initialize` comes first".into())),
            (Stage::ShutDown, _) => Err((ErrorCode::InvalidRequest, "only `exit` follows `shutdown`".into())),
            (_, "initialize") => Err((ErrorCode::InvalidRequest, "`initialize` comes only once".into())),
            (_, "shutdown") => {
                self.stage = Stage::ShutDown;
                self.workspace.documents.clear();
                Ok(Value::Null)
            }
            _ => self.workspace.answer(method, params),
        }
    }

    fn take_note(&mut self, method: &str, params: Value) -> Answer<()> {
        let workspace = &mut self.workspace;
        match method {
            _ if self.stage != Stage::Serving => {}
            "textDocument/didOpen" => {
                let TextDocumentItem { uri, version, text, .. } =
                    parsed::<DidOpenTextDocumentParams>(params)?.text_document;
                workspace.open(uri, version, text).map_err(|error| (ErrorCode::InternalError, error.to_string()))?
            }
            "textDocument/didChange" => {
                let DidChangeTextDocumentParams { text_document, content_changes } = parsed(params)?;
                workspace.change(&text_document.uri, text_document.version, content_changes)
            }
            "textDocument/didSave" => workspace.save(&parsed::<DidSaveTextDocumentParams>(params)?.text_document.uri),
            "textDocument/didClose" => {
                workspace.close(&parsed::<DidCloseTextDocumentParams>(params)?.text_document.uri)
            }
            "workspace/didChangeWatchedFiles" => workspace.outdate_all(),
            "$/setTrace" => workspace.settings.is_tracing = params["value"] != "off",
            _ => {}
        }
        Ok(())
    }
}

/// Only a few of the parameters matter, so a mistake in another is no reason to refuse an editor.
fn settings(params: &Value) -> Settings {
    let (client, all) = (&params["capabilities"], |list: &'_ Value| list.as_array().cloned().unwrap_or_default());
    let folders = all(&params["workspaceFolders"]).into_iter().map(|folder| folder["uri"].clone());
    let folders = folders.chain([params["rootUri"].clone()]).filter_map(|uri| path_of(&uri.as_str()?.parse().ok()?));
    let has_utf8 = all(&client["general"]["positionEncodings"]).contains(&json!("utf-8"));
    Settings {
        encoding: if has_utf8 { Encoding::Utf8 } else { Encoding::Utf16 },
        folders: folders.collect(),
        remote_sources: params["initializationOptions"]["remoteSources"] == true,
        is_tracing: params["trace"].as_str().is_some_and(|trace| trace != "off"),
        nests_symbols: client["textDocument"]["documentSymbol"]["hierarchicalDocumentSymbolSupport"] == true,
    }
}

fn capabilities(encoding: Encoding) -> Value {
    json!({
        "positionEncoding": if encoding == Encoding::Utf8 { "utf-8" } else { "utf-16" },
        "textDocumentSync": {"openClose": true, "change": TextDocumentSyncKind::INCREMENTAL, "save": true},
        "completionProvider": {"triggerCharacters": [".", "<", "\"", "/"]},
        "hoverProvider": true,
        "definitionProvider": true,
        "referencesProvider": true,
        "documentHighlightProvider": true,
        "renameProvider": {"prepareProvider": true},
        "documentSymbolProvider": true,
        "documentFormattingProvider": true,
        "semanticTokensProvider": {"legend": {"tokenTypes": COLOURS, "tokenModifiers": []}, "full": true},
    })
}
