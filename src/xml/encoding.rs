//! Between the bytes of an XML file and its text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252, mem};

use super::error::{Result, fail};

/// An encoding to write in. The web's labels for ASCII and Latin-1 stand for a wider one, so those have a last character.
#[derive(Clone, Copy)]
pub struct Charset(&'static Encoding, char);

/// The encoding that an XML declaration at the start names.
fn declared(bytes: &[u8]) -> Option<&str> {
    let declaration = bytes.strip_prefix(b"<?xml").filter(|rest| rest.first().is_some_and(u8::is_ascii_whitespace))?;
    let declaration = declaration.split(|byte| *byte == b'>').next()?;
    str::from_utf8(declaration).ok()?.split_once("encoding")?.1.split(['"', '\'']).nth(1)
}

/// A document's text, by its byte order mark or its declaration.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    decode_as(bytes, None)
}

/// A `charset` that comes with a document counts for more than its declaration, as RFC 7303 has it.
pub fn decode_as<'b>(bytes: &'b [u8], charset: Option<&str>) -> Result<Cow<'b, str>> {
    let (encoding, mark) = match (Encoding::for_bom(bytes), bytes, charset.or(declared(bytes))) {
        (Some(marked), ..) => marked,
        (_, [b'<', 0, ..], _) => (UTF_16LE, 0),
        (_, [0, b'<', ..], _) => (UTF_16BE, 0),
        (.., Some(label)) if Charset::named(label)?.1 == 'ÿ' => return Ok(mem::decode_latin1(bytes)),
        (.., Some(label)) if Charset::named(label)?.is_narrow() => (UTF_8, 0),
        // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        (.., Some(label)) => (Charset::named(label)?.0.output_encoding(), 0),
        _ => (UTF_8, 0),
    };
    let Some(text) = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]) else {
        fail!(
            "this is not valid {}; name its encoding as in `<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?>`",
            encoding.name()
        );
    };
    Ok(text)
}

/// A document's bytes, in the encoding that it declares.
pub fn encode(text: &str) -> Result<Cow<'_, [u8]>> {
    declared(text.as_bytes()).map_or(Ok(Charset::UNICODE), Charset::named)?.encode(text)
}

impl Charset {
    pub const UNICODE: Self = Self(UTF_8, char::MAX);

    pub fn named(label: &str) -> Result<Self> {
        let Some(encoding) = Encoding::for_label_no_replacement(label.as_bytes()) else {
            fail!("the encoding `{label}` is unknown");
        };
        let is_narrow = encoding == WINDOWS_1252 && !label.ends_with("1252");
        let narrow = if label.to_ascii_lowercase().contains("ascii") { '\x7f' } else { 'ÿ' };
        Ok(Self(encoding, if is_narrow { narrow } else { char::MAX }))
    }

    pub fn has_all(self) -> bool {
        self.0.output_encoding() == UTF_8
    }

    fn is_narrow(self) -> bool {
        self.1 != char::MAX
    }

    pub fn has(self, character: char) -> bool {
        // Some encoders put a look-alike for what they lack.
        let comes_back = |text: &str| self.0.decode_without_bom_handling(&self.0.encode(text).0).0 == text;
        character <= self.1
            && (character.is_ascii()
                || self.has_all()
                || self.is_narrow()
                || comes_back(character.encode_utf8(&mut [0; 4])))
    }

    pub fn encode(self, text: &str) -> Result<Cow<'_, [u8]>> {
        if self.0 == UTF_16LE || self.0 == UTF_16BE {
            let bytes = if self.0 == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok([0xfeff].into_iter().chain(text.encode_utf16()).flat_map(bytes).collect());
        }
        if !self.has_all()
            && let Some(lacking) = text.chars().find(|character| !self.has(*character))
        {
            fail!("the document's encoding has no `{lacking}`");
        }
        Ok(if self.is_narrow() { mem::encode_latin1_lossy(text) } else { self.0.encode(text).0 })
    }
}
