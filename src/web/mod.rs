//! The pages of the explorer and the console, embedded in the binary.
