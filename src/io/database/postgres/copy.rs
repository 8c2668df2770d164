//! Rows as `COPY` takes them. The server reads its binary format much faster, but only text serves for every type.

use std::io::{self, Write};

use itertools::Itertools;

use super::binary::EPOCH_DAYS;
use crate::io::database::load::{Holds, Slot};
use crate::io::write::{Cell, Cells, Column, Data};
use crate::value::Decimal;
use crate::value::time::MICROS_PER_DAY;

/// The signature, no flags and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

pub fn is_binary(slots: &[Slot]) -> bool {
    slots.iter().all(|slot| slot.holds != Holds::Parsed)
}

pub fn write(out: &mut dyn Write, slots: &[Slot], columns: &[Column], data: &Data) -> io::Result<()> {
    let is_binary = is_binary(slots);
    out.write_all(if is_binary { HEADER } else { b"" })?;
    data.write_text(out, None, |piece| {
        let mut bytes = Vec::new();
        for rows in &piece.arrays()? {
            let columns = columns.iter().map(|column| Cells::new(column.array(rows))).collect_vec();
            bytes.reserve(rows.len() * slots.len() * 16);
            for row in 0..rows.len() {
                if is_binary {
                    bytes.extend((slots.len() as i16).to_be_bytes());
                }
                for (slot, cells) in slots.iter().zip(&columns) {
                    let cell = slot.fit(cells.get(row))?;
                    if is_binary { binary(cell, slot.holds, &mut bytes) } else { text(cell, &mut bytes) }
                }
                if !is_binary {
                    bytes.pop();
                    bytes.push(b'\n');
                }
            }
        }
        Ok((bytes, 0))
    })?;
    out.write_all(if is_binary { &[0xff; 2] } else { b"" })
}

/// A cell and the tab after it.
pub fn text(cell: Cell, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => out.extend(b"\\N"),
        Cell::Text(text) => text.bytes().for_each(|byte| match byte {
            b'\\' => out.extend(b"\\\\"),
            b'\t' => out.extend(b"\\t"),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            _ => out.push(byte),
        }),
        Cell::Timestamp(_) => {
            cell.spell(false, out);
            out.extend(b"+00");
        }
        _ => cell.spell(false, out),
    }
    out.push(b'\t');
}

/// A cell after its length.
#[inline]
fn binary(cell: Cell, holds: Holds, out: &mut Vec<u8>) {
    #[inline(always)]
    fn put(bytes: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(&(bytes.len() as i32).to_be_bytes());
        out.extend_from_slice(bytes);
    }
    match (cell, holds) {
        (Cell::Null, _) => out.extend((-1i32).to_be_bytes()),
        (Cell::Bool(bool), _) => put(&[bool.into()], out),
        (Cell::Int(int), Holds::Int { bits: 16 }) => put(&(int as i16).to_be_bytes(), out),
        (Cell::Int(int), Holds::Int { bits: 32 }) => put(&(int as i32).to_be_bytes(), out),
        (Cell::Int(int), _) => put(&int.to_be_bytes(), out),
        (Cell::Decimal(decimal), _) => numeric(decimal, out),
        (Cell::Float(float), Holds::Float { is_single: true }) => put(&(float as f32).to_be_bytes(), out),
        (Cell::Float(float), _) => put(&float.to_be_bytes(), out),
        (Cell::Text(text), _) => put(text.as_bytes(), out),
        (Cell::Date(days), _) => put(&(days - EPOCH_DAYS as i32).to_be_bytes(), out),
        (Cell::Timestamp(micros), _) => put(&(micros - EPOCH_DAYS * MICROS_PER_DAY).to_be_bytes(), out),
    }
}

/// The count of digits in base 10,000, the first one's weight, the sign, the scale, and the digits.
#[inline]
fn numeric(Decimal { units, scale }: Decimal, out: &mut Vec<u8>) {
    let mut rest = units.unsigned_abs();
    let mut take = |base: u64| {
        // Dividing 128 bits is slow.
        let (quotient, digit) = match u64::try_from(rest) {
            Ok(short) => ((short / base).into(), short % base),
            Err(_) => (rest / u128::from(base), (rest % u128::from(base)) as u64),
        };
        (std::mem::replace(&mut rest, quotient) > 0).then_some(digit as u16)
    };
    // The last digit is filled up with zeros, so that the point falls between two.
    let (fraction, mut digits, mut count) = (scale.div_ceil(4), [0; 11], 0);
    let filler = 10u16.pow((4 * fraction - scale).into());
    let mut next = take((10_000 / filler).into()).map(|digit| digit * filler);
    while let Some(digit) = next {
        (digits[count], count, next) = (digit, count + 1, take(10_000));
    }
    let weight = count as i16 - 1 - i16::from(fraction);
    out.extend_from_slice(&(8 + 2 * count as i32).to_be_bytes());
    let head = [count as u16, weight as u16, if units < 0 { 0x4000 } else { 0 }, scale.into()];
    head.iter().chain(digits[..count].iter().rev()).for_each(|pair| out.extend_from_slice(&pair.to_be_bytes()));
}

/// An array as text, from its elements as text.
pub fn array(elements: impl Iterator<Item = Option<String>>) -> String {
    let quoted = |text: String| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    format!("{{{}}}", elements.map(|element| element.map_or("NULL".into(), quoted)).join(","))
}
