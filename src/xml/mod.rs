//! XPath 1.0, XSLT 1.0 and XML Schema over documents in memory. It reads other files only through [`Files`].

mod axis;
mod build;
mod detached;
mod dtd;
mod encoding;
mod error;
mod files;
mod name;
mod parse;
mod query;
mod schema;
mod tree;
mod width;
mod write;
mod xpath;
mod xslt;

pub use encoding::{decode, decode_as, encode};
pub use error::{Error, File, Place, Result};
pub use files::{Files, Version, read_text};
pub(crate) use name::{continues_name, is_name, starts_name};
pub use query::Query;
pub use schema::Schema;
pub use tree::{Document, Kind, Node};
pub use write::markup;
pub use xpath::XPath;
pub use xslt::{Output, Stylesheet};
