//! XPath 1.0 and XSLT 1.0 over documents in memory. It reads other files only through [`Files`].

mod axis;
mod build;
mod dtd;
mod encoding;
mod error;
mod files;
mod name;
mod parse;
mod tree;
mod width;
mod write;
mod xpath;
mod xslt;

pub use encoding::{decode, encode};
pub use error::{Error, File, Place, Result};
pub use files::{Files, Version};
pub use tree::{Document, Kind, Node};
pub use write::markup;
pub use xpath::XPath;
pub use xslt::{Output, Stylesheet};
