//! The messages of a logical replication stream, in version 1 of the protocol.

use bytes::Buf;

pub enum Message<'a> {
    /// The server has sent all that was committed before this position.
    Keepalive(u64),
    /// Where its commit is, and when that was, in microseconds since 2000.
    Begin {
        commit: u64,
        time: i64,
    },
    /// Where the next transaction may be.
    Commit(u64),
    /// A table's columns, each with the oid and the modifier of its type, as they are for the changes that follow.
    Relation {
        oid: u32,
        columns: Vec<(&'a [u8], (u32, i32))>,
    },
    /// An update or a delete has an `old` row only if that is whole.
    Change {
        oid: u32,
        is_insert: bool,
        old: Option<Vec<Cell<'a>>>,
        new: Option<Vec<Cell<'a>>>,
    },
    Truncate(Vec<u32>),
    Note {
        prefix: &'a [u8],
        content: &'a [u8],
    },
    Other,
}

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    /// A large value that an update has left as it was.
    Unchanged,
    Text(&'a [u8]),
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    bytes.split_off(..count)
}

fn counted<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let count = bytes.try_get_u32().ok()?;
    take(bytes, count as usize)
}

fn string<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    take(bytes, memchr::memchr(0, bytes)? + 1)?.strip_suffix(&[0])
}

fn tuple<'a>(bytes: &mut &'a [u8]) -> Option<Vec<Cell<'a>>> {
    let count = bytes.try_get_u16().ok()?;
    let mut cells = Vec::with_capacity(count.into());
    for _ in 0..count {
        cells.push(match bytes.try_get_u8().ok()? {
            b'n' => Cell::Null,
            b'u' => Cell::Unchanged,
            b't' => Cell::Text(counted(bytes)?),
            _ => return None,
        });
    }
    Some(cells)
}

/// Gives nothing if it is malformed.
pub fn parse(mut frame: &[u8]) -> Option<Message<'_>> {
    let bytes = &mut frame;
    if bytes.try_get_u8().ok()? == b'k' {
        return bytes.try_get_u64().ok().map(Message::Keepalive);
    }
    // Two positions and the server's clock.
    take(bytes, 24)?;
    Some(match bytes.try_get_u8().ok()? {
        b'B' => Message::Begin { commit: bytes.try_get_u64().ok()?, time: bytes.try_get_i64().ok()? },
        b'C' => Message::Commit(take(bytes, 9).and(bytes.try_get_u64().ok())?),
        b'R' => {
            let (oid, _schema, _name, _identity) =
                (bytes.try_get_u32().ok()?, string(bytes)?, string(bytes)?, take(bytes, 1)?);
            let columns = (0..bytes.try_get_u16().ok()?).map(|_| {
                let (_flags, name) = (take(bytes, 1)?, string(bytes)?);
                Some((name, (bytes.try_get_u32().ok()?, bytes.try_get_i32().ok()?)))
            });
            Message::Relation { oid, columns: columns.collect::<Option<_>>()? }
        }
        kind @ (b'I' | b'U' | b'D') => {
            let (oid, mut old, mut new) = (bytes.try_get_u32().ok()?, None, None);
            while let Ok(role) = bytes.try_get_u8() {
                match (role, tuple(bytes)?) {
                    (b'O', cells) => old = Some(cells),
                    (b'N', cells) => new = Some(cells),
                    _ => {}
                }
            }
            Message::Change { oid, is_insert: kind == b'I', old, new }
        }
        b'T' => {
            let (count, _options) = (bytes.try_get_u32().ok()?, take(bytes, 1)?);
            Message::Truncate((0..count).map(|_| bytes.try_get_u32().ok()).collect::<Option<_>>()?)
        }
        b'M' => {
            let _flags_and_position = take(bytes, 9)?;
            Message::Note { prefix: string(bytes)?, content: counted(bytes)? }
        }
        _ => Message::Other,
    })
}
