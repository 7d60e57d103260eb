//! cuBLASLt: a product whose matrices, options and epilogue come in descriptors.

mod algorithms;
mod descriptors;
mod epilogue;
mod layout;
mod matmul;
mod transform;

use ocannl_debug_sys::abi::CUstream;

use super::operands::batch_of;
use crate::math::{Args, Arithmetic, Operand, Part, Plan, Result};
pub use algorithms::{choose, list_algorithms, name_algorithm};
pub use descriptors::{create, destroy, get, set};
pub use matmul::matmul;
pub use transform::transform;

/// The plan for a batch of problems. Here the stream is an argument, and not an option of the handle.
fn plan(
    args: &Args<'_>,
    formula: String,
    operands: Vec<Operand>,
    count: u64,
    arithmetic: Arithmetic,
) -> Result<Plan> {
    let part = Part {
        operands,
        count,
        arithmetic,
    }
    .unless_empty();
    part.refuse_null(|it| it.writes || part.surely_reads(it))?;
    Ok(Plan {
        stream: CUstream(args.word("stream") as usize),
        formula: batch_of(count, formula),
        parts: vec![part],
    })
}
