//! The two things that we need from a cubin's ELF header: its length and its architecture.

use super::{Architecture, Error, field};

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
