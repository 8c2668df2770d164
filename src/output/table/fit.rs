//! Shares a terminal's width among columns.

/// The spaces between two columns.
pub const GAP: usize = 2;

/// The widths that a column can do with.
#[derive(Clone, Copy)]
pub struct Need {
    pub least: usize,
    pub whole: usize,
}

/// The widths of the leading columns that fit, of which there is at least one. The widest give way first.
pub fn fit(needs: &[Need], room: usize) -> Vec<usize> {
    let capped = |need: &Need, cap: usize| cap.clamp(need.least, need.whole);
    let fits = |needs: &[Need], cap| needs.iter().map(|need| capped(need, cap) + GAP).sum::<usize>() <= room + GAP;
    let Some(kept) = (1..=needs.len()).map(|count| &needs[..count]).take_while(|kept| fits(kept, 0)).last() else {
        return vec![room];
    };
    let cap = (0..=room).rfind(|cap| fits(kept, *cap)).unwrap_or(0);
    kept.iter().map(|need| capped(need, cap)).collect()
}
