//! `iql lsp`, as an editor speaks to it.
