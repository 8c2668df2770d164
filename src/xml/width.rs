//! Limits on the attributes and namespaces of one element. The work for those grows with the square of their number.

use itertools::Itertools;
use memchr::{memchr, memmem};
use quick_xml::Reader;
use quick_xml::events::Event;

use super::error::{Error, Result, fail};

const MAX_ATTRIBUTES: usize = 2000;
const MAX_NAMESPACES: usize = 500;

#[inline]
pub fn check_attributes(count: usize) -> Result<()> {
    if count > MAX_ATTRIBUTES {
        fail!("an element may have {MAX_ATTRIBUTES} attributes");
    }
    Ok(())
}

/// A prefix that is bound again counts once.
pub fn check_namespaces<'p>(prefixes: impl Iterator<Item = &'p str> + Clone) -> Result<()> {
    if prefixes.clone().count() > MAX_NAMESPACES && prefixes.unique().count() > MAX_NAMESPACES {
        fail!("an element may have {MAX_NAMESPACES} namespaces in scope");
    }
    Ok(())
}

/// Whether a tag could be too wide. An attribute takes five bytes or more, and none of them is `<`.
fn is_suspect(text: &str) -> bool {
    let prefix = |at: usize| text[at..].split(['=', ':']).nth(1).unwrap_or_default();
    text.len() > 2 * MAX_ATTRIBUTES
        && (text.as_bytes().chunks_exact(2 * MAX_ATTRIBUTES).any(|chunk| memchr(b'<', chunk).is_none())
            || memmem::find_iter(text.as_bytes(), "xmlns:").map(prefix).unique().nth(MAX_NAMESPACES - 1).is_some())
}

/// Checks a text before it is parsed, up to where it is malformed. An error comes with its offset.
pub fn check(text: &str) -> std::result::Result<(), (Error, usize)> {
    if !is_suspect(text) {
        return Ok(());
    }
    let (mut reader, mut prefixes, mut outer) = (Reader::from_str(text), Vec::<String>::new(), Vec::new());
    reader.config_mut().expand_empty_elements = true;
    loop {
        let offset = reader.buffer_position() as usize;
        match reader.read_event() {
            Ok(Event::Start(tag)) => {
                let (before, mut count) = (prefixes.len(), 0);
                for attribute in tag.attributes().with_checks(false).map_while(|it| it.ok()) {
                    match attribute.key.0.strip_prefix("xmlns").filter(|it| it.is_empty() || it.starts_with(':')) {
                        Some(prefix) => prefixes.push(prefix.into()),
                        None => count += 1,
                    }
                }
                outer.push(before);
                check_attributes(count).map_err(|error| (error, offset))?;
                if prefixes.len() > before {
                    check_namespaces(prefixes.iter().map(|it| &**it)).map_err(|error| (error, offset))?;
                }
            }
            Ok(Event::End(_)) => prefixes.truncate(outer.pop().unwrap_or(0)),
            Ok(Event::Eof) | Err(_) => return Ok(()),
            Ok(_) => {}
        }
    }
}
