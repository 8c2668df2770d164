//! Measures an OpenDocument workbook. A few bytes can repeat a cell a billion times, and the parser makes each copy.

use std::io::BufRead;

use calamine::Dimensions;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::sheet::MOST_TEXT_BYTES;
use super::{MOST_DENSE_CELLS, damaged, over_limit};
use crate::io::{Input, ReadError};

/// Gives the merged cells of each sheet.
pub fn survey(content: impl BufRead, input: &Input) -> Result<Vec<Vec<Dimensions>>, ReadError> {
    let (mut reader, mut buffer, mut merges) = (Reader::from_reader(content), Vec::new(), Vec::<Vec<_>>::new());
    reader.config_mut().expand_empty_elements = true;
    // The rows and columns that the current cell is repeated over, and those of the sheet that are in use.
    let (mut rows, mut columns, mut extent) = (0..0u64, 0..0u64, (0u64, 0u64));
    let (mut earlier_cells, mut text_bytes, mut copies) = (0, 0u64, 0);
    loop {
        buffer.clear();
        let length = match reader.read_event_into(&mut buffer).map_err(|error| damaged(input, error))? {
            Event::Eof => return Ok(merges),
            Event::Start(tag) => match tag.name().as_ref() {
                "table:table" => {
                    earlier_cells += extent.0 * extent.1;
                    (rows, extent) = (0..0, (0, 0));
                    merges.push(Vec::new());
                    0
                }
                "table:table-row" => {
                    (rows, columns) = (rows.end..rows.end + count(&tag, "table:number-rows-repeated"), 0..0);
                    0
                }
                "table:table-cell" | "table:covered-table-cell" => {
                    columns = columns.end..columns.end + count(&tag, "table:number-columns-repeated");
                    let has_value = |name: &str| name.starts_with("office:") || name == "table:formula";
                    copies = 0;
                    if tag.attributes().with_checks(false).flatten().any(|it| has_value(it.key.as_ref())) {
                        extent = (rows.end, extent.1.max(columns.end));
                        copies = (rows.end - rows.start).max(1) * (columns.end - columns.start);
                        let spans = ["table:number-rows-spanned", "table:number-columns-spanned"];
                        let [height, width] = spans.map(|name| count(&tag, name));
                        let start = (rows.start as u32, columns.start as u32);
                        let end = ((rows.start + height - 1) as u32, (columns.start + width - 1) as u32);
                        merges
                            .last_mut()
                            .filter(|_| start != end)
                            .into_iter()
                            .for_each(|all| all.push(Dimensions { start, end }));
                    }
                    // An ordinary cell's attributes are not kept as text.
                    (tag.len() as u64).saturating_sub(256)
                }
                "text:s" => count(&tag, "text:c"),
                _ => 1,
            },
            Event::Text(text) => text.len() as u64,
            _ => 1,
        };
        text_bytes = text_bytes.saturating_add(length.saturating_mul(copies));
        if extent.0.saturating_mul(extent.1) > MOST_DENSE_CELLS as u64 - earlier_cells {
            return Err(over_limit(input, format!("{MOST_DENSE_CELLS} cells, the blank ones between others included")));
        } else if text_bytes > MOST_TEXT_BYTES as u64 {
            return Err(over_limit(input, format!("{} MiB of text", MOST_TEXT_BYTES >> 20)));
        }
    }
}

fn count(tag: &BytesStart, name: &str) -> u64 {
    let Ok(Some(attribute)) = tag.try_get_attribute(name) else { return 1 };
    attribute.value.parse().unwrap_or(u64::MAX).clamp(1, i32::MAX as u64)
}
