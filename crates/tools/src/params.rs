//! Reads the bytes of a launch's parameters.

use ocannl_debug_ptx::Kernel;

/// Each aligned 64-bit word, any of which may be a pointer, with its offset.
pub fn words(params: &[u8]) -> impl Iterator<Item = (u32, u64)> {
    let words = params.as_chunks().0.iter();
    (0..)
        .step_by(8)
        .zip(words.map(|&it| u64::from_le_bytes(it)))
}

/// The number of the parameter that holds the byte at `offset`, and where in that parameter it is.
pub fn locate(kernel: &Kernel, offset: u32) -> (usize, u32) {
    let index = kernel.params.iter().rposition(|it| it.offset <= offset);
    index.map_or((0, offset), |it| (it, offset - kernel.params[it].offset))
}
