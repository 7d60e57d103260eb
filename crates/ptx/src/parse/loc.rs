//! The `.loc` directive, which both translation and a debugger read.

use super::{Cursor, Kind, Result};

/// The three numbers of a `.loc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourcePlace {
    pub file: u32,
    /// It is 0 for code that belongs to no line in particular.
    pub line: u32,
    pub column: u32,
}

pub struct LocDirective<'a> {
    pub place: SourcePlace,
    pub inlined_at: Option<SourcePlace>,
    /// Where the name of the inlined function is in `.debug_str`: a label, and how far beyond it.
    pub function_name: Option<(&'a str, u64)>,
}

impl<'a> Cursor<'a> {
    /// What follows `.loc`.
    pub fn loc(&mut self) -> Result<LocDirective<'a>> {
        let mut loc = LocDirective {
            place: self.source_place()?,
            inlined_at: None,
            function_name: None,
        };
        while self.eat(b',') {
            let word = self.expect_kind(Kind::Name, "`function_name` or `inlined_at`")?;
            if word.text == "inlined_at" {
                loc.inlined_at = Some(self.source_place()?);
            } else {
                loc.function_name = Some((self.advance().text, self.displacement()?));
            }
        }
        Ok(loc)
    }

    fn source_place(&mut self) -> Result<SourcePlace> {
        Ok(SourcePlace {
            file: self.literal_u32("a file number")?,
            line: self.literal_u32("a line")?,
            column: self.literal_u32("a column")?,
        })
    }
}
