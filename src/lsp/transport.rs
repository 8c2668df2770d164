//! Messages on standard input and output. `lsp_server`'s own reader gives up at a message that is not JSON, and sets aside
//! as much memory as any header asks for.

use std::io::{self, BufRead, Read, Write};

use lsp_server::{ErrorCode, Message, Notification};
use serde_json::json;

const MOST_BYTES: u64 = 1 << 30;
const LONGEST_HEADER: u64 = 4096;

pub enum Incoming {
    Message(Message),
    /// Something whole that is no message.
    Malformed(ErrorCode, String),
    /// Nothing more can be read, perhaps for this cause.
    End(Option<io::Error>),
}

pub fn read_all(mut pass_on: impl FnMut(Incoming)) {
    let mut input = io::stdin().lock();
    loop {
        match read_body(&mut input) {
            Ok(Some(body)) => pass_on(match serde_json::from_slice(&body) {
                Ok(message) => Incoming::Message(message),
                Err(error) if error.is_data() => {
                    Incoming::Malformed(ErrorCode::InvalidRequest, "this is no request".into())
                }
                Err(error) => Incoming::Malformed(ErrorCode::ParseError, error.to_string()),
            }),
            ended => return pass_on(Incoming::End(ended.err())),
        }
    }
}

fn read_body(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut length = None;
    loop {
        let mut header = String::new();
        if input.by_ref().take(LONGEST_HEADER).read_line(&mut header)? == 0 {
            return Ok(None);
        }
        match header.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => length = value.trim().parse().ok(),
            None if header.trim().is_empty() => break,
            _ => {}
        }
    }
    let length = length.filter(|length| *length <= MOST_BYTES);
    let length = length.ok_or_else(|| io::Error::other("a message needs a Content-Length of 1 GiB at most"))?;
    let mut body = Vec::new();
    Ok((input.take(length).read_to_end(&mut body)? as u64 == length).then_some(body))
}

pub fn send(message: impl Into<Message>) -> io::Result<()> {
    message.into().write(&mut io::stdout().lock())
}

pub fn notify<N: lsp_types::notification::Notification>(params: N::Params) -> io::Result<()> {
    send(Notification::new(N::METHOD.into(), params))
}

/// Answers something that has no id to answer to.
pub fn complain(code: ErrorCode, message: &str) -> io::Result<()> {
    let body = json!({"jsonrpc": "2.0", "id": null, "error": {"code": code as i32, "message": message}}).to_string();
    let mut output = io::stdout().lock();
    write!(output, "Content-Length: {}\r\n\r\n{body}", body.len())?;
    output.flush()
}
