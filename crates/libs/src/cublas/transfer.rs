//! `cublasSetMatrix` and its kin, which are copies with a pitch.

use ocannl_debug_sys::abi::Status;

use crate::cudart;
use crate::math::{Args, Error, Result};

/// Their parameters have many names, and one order. A vector is a matrix of one row.
pub fn transfer(args: &Args<'_>) -> Result<u64> {
    let first = usize::from(args.name().contains("Matrix"));
    let size = |position: usize| args.size(args.at(position).name);
    let [entry, from, from_pitch, to, to_pitch] = [1, 2, 3, 4, 5].map(|it| args.at(first + it));
    for given in [entry, from_pitch, to_pitch] {
        let (name, value) = (given.name, given.word as i64);
        if value < 1 {
            return Err(Error::invalid(format!(
                "`{name}` is {value}, and must be at least 1"
            )));
        }
    }
    // NVIDIA's leaves these two mistakes for the copy to find.
    let copy_fails = |why| Error::Refused(Status::CUBLAS_STATUS_MAPPING_ERROR, why);
    let (rows, columns) = match (first, size(first)) {
        (0, Err(Error::Refused(_, why))) => return Err(copy_fails(why)),
        (0, length) => (1, length?),
        (_, columns) => (size(0)?, columns?),
    };
    if rows == 0 || columns == 0 {
        return Ok(0);
    }
    if let Some(short) = [from_pitch, to_pitch].iter().find(|it| it.word < rows) {
        let (name, value) = (short.name, short.word);
        return Err(copy_fails(format!(
            "`{name}` is {value}, and must be at least {rows}"
        )));
    }
    let bytes = |entries: u64| entries.saturating_mul(entry.word) as usize;
    let end = |place: u64, pitch: u64| (place as usize, bytes(pitch));
    let stream = args.joined("stream", "").map(|it| it.word as usize);
    let (to, from) = (end(to.word, to_pitch.word), end(from.word, from_pitch.word));
    let shape = [bytes(rows), columns as usize];
    cudart::copy_rows(args.c_name(), to, from, shape, stream)
        .map_err(|_| Error::Seen(Status::CUBLAS_STATUS_MAPPING_ERROR))?;
    Ok(0)
}
