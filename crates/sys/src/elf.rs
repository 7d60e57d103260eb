//! The sections of an ELF file, which both a library of the host and a cubin are.

use object::Endianness;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionTable};

/// A 64-bit ELF file, with all that `object` needs to read on in it.
pub struct Elf<'a> {
    pub bytes: &'a [u8],
    pub endian: Endianness,
    pub sections: SectionTable<'a, FileHeader64<Endianness>>,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = FileHeader64::<Endianness>::parse(bytes).ok()?;
        let endian = header.endian().ok()?;
        let sections = header.sections(endian, bytes).ok()?;
        Some(Self {
            bytes,
            endian,
            sections,
        })
    }
}
