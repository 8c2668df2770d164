//! Room for recursion over deep programs, on whatever thread the caller has.

/// Runs `work`, on a new piece of stack if this one is nearly used up.
pub fn grow<T>(work: impl FnOnce() -> T) -> T {
    const NEEDED: usize = 1 << 20;
    stacker::maybe_grow(NEEDED, 16 * NEEDED, work)
}
