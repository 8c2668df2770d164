//! Where boxes are, and how lines get from one to another without crossing a third.

use itertools::Itertools;

use super::panel::Point;
use super::place::{LANE, Link, Places, SPACE, place};

pub const MARGIN: i32 = 16;

#[derive(Clone, Copy)]
pub struct Block {
    pub width: i32,
    pub height: i32,
    pub align: Align,
}

/// Where a box is in a wider column.
#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Centre,
    Right,
    /// It is made as wide.
    Fill,
}

pub struct Arrangement {
    pub width: i32,
    pub height: i32,
    /// The top left of each box.
    pub corners: Vec<Point>,
    pub widths: Vec<i32>,
    /// Their ends are counted among the boxes that have links, as the places are.
    links: Vec<Link>,
    places: Places,
    columns: Vec<(i32, i32)>,
}

impl Arrangement {
    /// Boxes without links go in rows below the others.
    pub fn new(blocks: &[Block], mut links: Vec<Link>) -> Self {
        let linked = links.iter().flat_map(|link| [link.from, link.to]).sorted().dedup().collect_vec();
        let rank = |block: usize| linked.partition_point(|other| *other < block);
        links.iter_mut().for_each(|link| (link.from, link.to) = (rank(link.from), rank(link.to)));
        let mut places = place(&linked.iter().map(|block| blocks[*block].height).collect_vec(), &links);
        let top = places.boxes.iter().chain(places.lanes.iter().flatten()).map(|slot| slot.top).min().unwrap_or(0);
        places.boxes.iter_mut().chain(places.lanes.iter_mut().flatten()).for_each(|slot| slot.top += MARGIN - top);

        let columns = columns(linked.iter().map(|block| blocks[*block].width), &links, &places);
        let (mut corners, mut widths) =
            (vec![(0, 0); blocks.len()], blocks.iter().map(|block| block.width).collect_vec());
        for (&block, slot) in linked.iter().zip(&places.boxes) {
            let ((left, right), Block { width, align, .. }) = (columns[slot.first], blocks[block]);
            let x = match align {
                Align::Left => left,
                Align::Centre => (left + right - width) / 2,
                Align::Right => right - width,
                Align::Fill => {
                    widths[block] = right - left;
                    left
                }
            };
            corners[block] = (x, slot.top);
        }
        let slots = places.boxes.iter().chain(places.lanes.iter().flatten());
        let mut bottom = slots.map(|slot| slot.top + slot.height).max().unwrap_or(0);

        let room = columns.last().map_or(0, |&(_, right)| right).max(1200);
        let (mut left, mut top) = (MARGIN, bottom + SPACE);
        for (index, block) in blocks.iter().enumerate().filter(|(index, _)| linked.binary_search(index).is_err()) {
            if left > MARGIN && left + block.width > room {
                (left, top) = (MARGIN, bottom + SPACE);
            }
            corners[index] = (left, top);
            (left, bottom) = (left + block.width + SPACE, bottom.max(top + block.height));
        }
        let right = corners.iter().zip(&widths).map(|((x, _), width)| x + width).max().unwrap_or(0);
        Self { width: right + MARGIN, height: bottom + MARGIN, corners, widths, links, places, columns }
    }

    /// The points that one of a link's `count` lines passes. It is level at each of them.
    pub fn way(&self, link: usize, (index, count): (usize, usize), exit: Point, entry: Point) -> Vec<Point> {
        let (Link { from, to, .. }, boxes, columns) = (&self.links[link], &self.places.boxes, &self.columns);
        let (index, count) = (index as i32, count as i32);
        let track = LANE / 2 + (2 * index + 1 - count) * (LANE - 2).min(4 * count) / (2 * count);
        let mut points = vec![exit, (columns[boxes[*from].last].1, exit.1)];
        for lane in &self.places.lanes[link] {
            points.extend([columns[lane.first].0, columns[lane.last].1].map(|x| (x, lane.top + track)));
        }
        points.extend([(columns[boxes[*to].first].0, entry.1), entry]);
        points.dedup();
        points
    }
}

/// The left and right of each column. The gap before one grows with the steepest line in it.
fn columns(box_widths: impl Iterator<Item = i32>, links: &[Link], places: &Places) -> Vec<(i32, i32)> {
    let count = places.boxes.iter().map(|slot| slot.last + 1).max().unwrap_or(0);
    let (mut widths, mut drops) = (vec![0; count], vec![0; count]);
    for (width, slot) in box_widths.zip(&places.boxes) {
        widths[slot.first] = width.max(widths[slot.first]);
    }
    for slope in places.slopes(links) {
        drops[slope.column] = (slope.start - slope.end).abs().max(drops[slope.column]);
    }
    let mut right = None;
    let column = |(width, drop): (i32, i32)| {
        let left = right.map_or(MARGIN, |right| right + 36 + (drop / 5).min(160));
        (left, *right.insert(left + width))
    };
    widths.into_iter().zip(drops).map(column).collect()
}
