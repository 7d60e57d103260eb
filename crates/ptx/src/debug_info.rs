//! What a PTX text tells a debugger: its `.loc` directives with their inlining, and its DWARF sections.
//!
//! PTX has no addresses, so its DWARF names labels and symbols. Here a label's address is its offset in the
//! text, which is also [an instruction's](crate::Listing::offset), and any other symbol gets a made-up one.

use std::ffi::CStr;

use rustc_hash::FxHashMap;

use crate::SourceLine;
use crate::module::{Kernel, Module};
use crate::parse::{Cursor, Kind, Result, SourcePlace, TextPosition};
use crate::translate::Owner;

/// The address of the first symbol that is no label. Each has room for this many bytes.
const SYMBOL: u64 = 1 << 32;

/// The debug information of one of a module's texts.
#[derive(Debug, Default)]
pub struct DebugInfo {
    locs: Vec<Loc>,
    /// Where each function begins, and where each `.loc` stands, with its index.
    marks: Vec<(u32, Option<usize>)>,
    sections: FxHashMap<String, Vec<u8>>,
    symbols: Vec<String>,
}

/// A `.loc` directive.
#[derive(Clone, Debug)]
pub struct Loc {
    /// The number of its `.file`.
    pub file: u32,
    /// From 1.
    pub line: u32,
    /// Whether the function is still taking in its arguments.
    pub is_prologue: bool,
    /// Where the symbol of the inlined function that it is in starts in `.debug_str`.
    function: Option<u64>,
    /// The index of the one where that was inlined.
    caller: Option<usize>,
}

/// A value in a section that has to wait until all labels are known.
struct Fixup<'a> {
    section: &'a str,
    at: usize,
    size: usize,
    /// The names that are added to it, or else subtracted.
    terms: Vec<(&'a str, bool)>,
    addend: u64,
}

#[derive(Default)]
struct Scanner<'a> {
    info: DebugInfo,
    labels: FxHashMap<&'a str, u64>,
    fixups: Vec<Fixup<'a>>,
    /// The latest `.loc` of each place in this function.
    latest: FxHashMap<SourcePlace, usize>,
    /// The label of each one's `function_name`, with its displacement.
    names: Vec<(usize, &'a str, u64)>,
    /// The first `.loc` of this function, until its prologue ends.
    prologue: Option<usize>,
}

impl Module {
    /// Reads the debug information of one of [`Module::texts`]. What is malformed there is left out.
    pub fn debug_info(&self, text: usize) -> DebugInfo {
        let (mut scanner, mut cursor) = (
            Scanner::default(),
            Cursor::new(&self.texts()[text], TextPosition::START),
        );
        while cursor.token.kind != Kind::End {
            _ = scanner.statement(&mut cursor);
        }
        scanner.finish()
    }

    /// The line of its source at which a kernel starts, if it has line information.
    pub fn first_line(&self, kernel: &Kernel) -> Option<SourceLine> {
        let function = self.function(kernel.function);
        let mut cursor = Cursor::new(&self.texts()[function.input], function.signature.body?);
        let mut depth = 0;
        while !cursor.eat_dotted("loc") {
            depth += i32::from(cursor.at(b'{')) - i32::from(cursor.at(b'}'));
            if depth == 0 || cursor.advance().kind == Kind::End {
                return None;
            }
        }
        let SourcePlace { file, line, column } = cursor.loc().ok()?.place;
        let file = self.inputs[function.input].files.get(&file)?.clone();
        Some(SourceLine { file, line, column })
    }

    /// The files that one of the texts names, by number.
    pub fn files(&self, text: usize) -> impl Iterator<Item = (u32, &str)> {
        (self.inputs[text].files.iter()).map(|(&number, path)| (number, path.as_str()))
    }

    /// Whether a file of one of the texts holds CUDA's own wrappers of instructions.
    pub fn is_compilers_file(&self, text: usize, file: u32) -> bool {
        self.inputs[text].owner(file, file) == Owner::Compiler
    }
}

impl DebugInfo {
    /// The `.loc` in force at an offset in the text, and then each one that it was inlined at.
    pub fn locs_at(&self, offset: u32) -> impl Iterator<Item = &Loc> {
        let before = &self.marks[..self.marks.partition_point(|&(at, _)| at <= offset)];
        let first = before.last().and_then(|&(_, loc)| loc);
        std::iter::successors(first, |&index| self.locs[index].caller).map(|it| &self.locs[it])
    }

    /// The symbol of the inlined function that one of its `.loc` directives is in.
    pub fn function(&self, loc: &Loc) -> Option<&str> {
        let rest = self.section(".debug_str").get(loc.function? as usize..)?;
        CStr::from_bytes_until_nul(rest).ok()?.to_str().ok()
    }

    /// The bytes of a section such as `.debug_info`. There are none if the text lacks it.
    pub fn section(&self, name: &str) -> &[u8] {
        let found = self.sections.get(name.trim_start_matches('.'));
        found.map_or(&[], Vec::as_slice)
    }

    /// The symbol that an address in the sections stands for, and how far beyond it that is.
    pub fn symbol_at(&self, address: u64) -> Option<(&str, u64)> {
        let index = (address / SYMBOL).checked_sub(1)?;
        Some((self.symbols.get(index as usize)?, address % SYMBOL))
    }
}

impl<'a> Scanner<'a> {
    /// Takes at least one token.
    fn statement(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let token = cursor.advance();
        match (token.kind, token.text) {
            (Kind::Name, label) if cursor.eat(b':') => {
                self.labels.insert(label, token.at.offset.into());
            }
            (Kind::Dotted, "func" | "entry") => {
                self.info.marks.push((token.at.offset, None));
                (self.latest, self.prologue) = (FxHashMap::default(), Some(self.info.locs.len()));
            }
            (Kind::Dotted, "loc") => self.loc(cursor, token.at.offset)?,
            (Kind::Dotted, "section") => self.section(cursor)?,
            _ => {}
        }
        Ok(())
    }

    fn loc(&mut self, cursor: &mut Cursor<'a>, offset: u32) -> Result<()> {
        let loc = cursor.loc()?;
        let SourcePlace { line, column, .. } = loc.place;
        let caller = loc.inlined_at.map(|site| {
            let known = self.latest.get(&site).copied();
            known.unwrap_or_else(|| self.add(site, None))
        });
        let index = self.add(loc.place, caller);
        self.latest.insert(loc.place, index);
        if let Some((label, displacement)) = loc.function_name {
            self.names.push((index, label, displacement));
        }
        if line > 0 {
            self.info.marks.push((offset, Some(index)));
        }
        // Compilers give a prologue no column. Where nothing has one, nothing is a prologue.
        if let Some(first) = self.prologue.take_if(|_| column > 0 && line > 0) {
            let earlier = self.info.locs[first..index].iter_mut();
            (earlier.take(2)).for_each(|it| it.is_prologue = true);
        }
        Ok(())
    }

    fn add(&mut self, place: SourcePlace, caller: Option<usize>) -> usize {
        self.info.locs.push(Loc {
            file: place.file,
            line: place.line,
            is_prologue: false,
            function: None,
            caller,
        });
        self.info.locs.len() - 1
    }

    fn section(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let section = cursor.advance().text;
        cursor.expect(b'{')?;
        let bytes = self.info.sections.entry(section.into()).or_default();
        while !cursor.eat(b'}') && cursor.token.kind != Kind::End {
            let token = cursor.advance();
            if token.kind == Kind::Name && cursor.eat(b':') {
                self.labels.insert(token.text, bytes.len() as u64);
                continue;
            }
            let Some(bits) = ["b8", "b16", "b32", "b64"]
                .iter()
                .position(|&it| it == token.text)
            else {
                continue;
            };
            loop {
                let mut fixup = Fixup {
                    section,
                    at: bytes.len(),
                    size: 1 << bits,
                    terms: Vec::new(),
                    addend: 0,
                };
                fixup.read(cursor)?;
                bytes.extend(&fixup.addend.to_le_bytes()[..fixup.size]);
                if !fixup.terms.is_empty() {
                    self.fixups.push(fixup);
                }
                if !cursor.eat(b',') {
                    break;
                }
            }
        }
        Ok(())
    }

    fn finish(mut self) -> DebugInfo {
        let DebugInfo {
            sections, symbols, ..
        } = &mut self.info;
        for fixup in self.fixups {
            let value = (fixup.terms.iter()).fold(fixup.addend, |sum, &(name, is_added)| {
                let address = *self.labels.entry(name).or_insert_with(|| {
                    symbols.push(name.into());
                    symbols.len() as u64 * SYMBOL
                });
                match is_added {
                    true => sum.wrapping_add(address),
                    false => sum.wrapping_sub(address),
                }
            });
            if let Some(bytes) = sections.get_mut(fixup.section) {
                bytes[fixup.at..][..fixup.size].copy_from_slice(&value.to_le_bytes()[..fixup.size]);
            }
        }
        for (index, label, displacement) in self.names {
            // In `.debug_str+8` the section's own name stands where a label would.
            let start = self.labels.get(label).unwrap_or(&0);
            self.info.locs[index].function = Some(start.wrapping_add(displacement));
        }
        self.info
    }
}

impl<'a> Fixup<'a> {
    /// Reads a sum of labels and a number. A section's own name stands for its start.
    fn read(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let mut is_added = true;
        loop {
            match cursor.token.kind {
                Kind::Name => self.terms.push((cursor.advance().text, is_added)),
                Kind::Dotted => _ = cursor.advance(),
                _ => {
                    let number = cursor.integer_expression()?;
                    self.addend = if is_added {
                        number
                    } else {
                        number.wrapping_neg()
                    };
                    return Ok(());
                }
            }
            is_added = cursor.eat(b'+');
            if !is_added && !cursor.eat(b'-') {
                return Ok(());
            }
        }
    }
}
