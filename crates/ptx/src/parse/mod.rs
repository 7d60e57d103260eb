//! PTX's syntax outside function bodies: tokens, constant expressions, declarations, and the
//! outline of one text. Bodies are only delimited here; `translate` reads them.

mod declaration;
mod expression;
mod lexer;
mod loc;
mod outline;

pub use declaration::{Declaration, Storage};
pub use expression::Number;
pub use lexer::{Cursor, Kind, TextPosition, Token};
pub use loc::{LocDirective, SourcePlace};
pub use outline::{Item, Linkage, Outline, Signature, signature};

use super::error::{ParseError, ParseErrorKind};

/// A mistake at a place in a text. It is boxed to keep the results of hot functions small.
#[derive(Debug)]
pub struct Error(Box<(ParseErrorKind, TextPosition, String)>);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(kind: ParseErrorKind, at: TextPosition, message: String) -> Error {
        Error(Box::new((kind, at, message)))
    }

    /// Gives the error its column, which takes the text.
    pub fn locate(self, input: usize, text: &str) -> ParseError {
        let (kind, at, message) = *self.0;
        let line = text[..at.offset as usize]
            .rsplit(['\n', '\r', '\u{feff}'])
            .next()
            .unwrap_or_default();
        ParseError {
            kind,
            input,
            line: at.line,
            column: line.chars().count() as u32 + 1,
            message,
        }
    }
}

/// Fails because the text is not valid PTX.
#[cold]
pub fn invalid<T>(at: TextPosition, message: impl Into<String>) -> Result<T> {
    Err(Error::new(ParseErrorKind::Invalid, at, message.into()))
}
