//! The language server.

pub fn start() -> crate::cli::Result {
    Err(crate::cli::Stop::WrongCall)
}
