//! The `with {...}` record of a text file. An option that is not given is found from the file.

use encoding_rs::{Encoding, UTF_8};

use crate::io::cells::Spelling;
use crate::io::{ReadError, Request};
use crate::value::Value;

pub struct Options {
    pub delimiter: Option<u8>,
    pub quote: Option<u8>,
    pub encoding: &'static Encoding,
    pub header: Option<bool>,
    pub skip: Option<usize>,
    pub spelling: Spelling,
}

impl Options {
    pub fn of(request: &Request) -> Result<Self, ReadError> {
        request.allow_options(&[
            "delimiter",
            "quote",
            "encoding",
            "header",
            "skip",
            "decimal",
            "dateFormat",
            "onError",
        ])?;
        let quote =
            request.text_option("quote", r#"one ASCII punctuation mark, or "" for none"#, |text| {
                match *text.as_bytes() {
                    [] => Some(None),
                    [quote] if quote.is_ascii_punctuation() => Some(Some(quote)),
                    _ => None,
                }
            })?;
        let quote = quote.unwrap_or(Some(b'"'));
        let delimiter = request.text_option("delimiter", r#"one ASCII character, such as ";" or "\t""#, |text| {
            match *text.as_bytes() {
                [delimiter] if !b"\r\n".contains(&delimiter) && Some(delimiter) != quote => Some(delimiter),
                _ => None,
            }
        })?;
        let encoding = request.encoding()?;
        let header = request.flag("header")?;
        let skip = request.option("skip", "a number of lines", |value| match value {
            Value::Int(lines) => usize::try_from(*lines).ok(),
            _ => None,
        })?;
        Ok(Self {
            delimiter,
            quote,
            encoding: encoding.unwrap_or(UTF_8),
            header,
            skip,
            spelling: Spelling::of(request)?,
        })
    }
}
