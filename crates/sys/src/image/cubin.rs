//! What we need of a cubin: its length, its architecture, and any PTX that came with it.

use std::borrow::Cow;

use object::read::elf::SectionHeader;

use super::{Architecture, Error, FROM_DEBUG_SECTION, Origin, field, join_units};
use crate::elf::Elf;

pub(super) const MAGIC: &[u8] = b"\x7fELF";
pub(super) const HEADER_SIZE: usize = 64;

/// A cubin ends with its tables of program and section headers, in either order.
pub(super) fn length(header: &[u8]) -> Result<usize, Error> {
    let table_end = |offset, entry_size, count| {
        let size = field::<2>(header, entry_size)? * field::<2>(header, count)?;
        Ok(field::<8>(header, offset)? + size)
    };
    Ok(table_end(32, 54, 56)?
        .max(table_end(40, 58, 60)?)
        .max(HEADER_SIZE))
}

pub(super) fn architecture(header: &[u8]) -> Result<Architecture, Error> {
    if field::<2>(header, 18)? != 190 {
        return Err(Error::Damaged(
            "it is an ELF file, but not for a CUDA device".into(),
        ));
    }
    // ABI version 8 moved the architecture from the first byte of `e_flags` to the second.
    let offset = if field::<1>(header, 8)? >= 8 { 49 } else { 48 };
    Ok(Architecture(field::<1>(header, offset)? as u32))
}

pub(super) fn ptx(cubin: &[u8]) -> Option<Cow<'_, str>> {
    let kept = Origin::of(cubin).map(|it| it.ptx.into());
    kept.or_else(|| debug_text(cubin).map(Into::into))
}

/// One that has line information holds the text of each unit, with NULs between its lines.
fn debug_text(cubin: &[u8]) -> Option<String> {
    let Elf {
        endian, sections, ..
    } = Elf::parse(cubin)?;
    let units = sections.iter().filter_map(|section| {
        let name = sections.section_name(endian, section).ok()?;
        name.starts_with(b".nv_debug_ptx_txt").then_some(())?;
        let text = String::from_utf8_lossy(section.data(endian, cubin).ok()?);
        Some(text.replace('\0', "\n") + "\n" + FROM_DEBUG_SECTION)
    });
    let units = Vec::from_iter(units);
    (!units.is_empty()).then(|| join_units(&Vec::from_iter(units.iter().map(String::as_str))))
}
