//! Questions about how a product can be made. There is one way, which needs no workspace.

use zerocopy::IntoBytes;

use super::matmul::{Problem, check_types};
use crate::cublas::operands::data_type;
use crate::cublas::precision::Precision;
use crate::math::{Args, Error, Result, args};

/// A `cublasLtMatmulAlgo_t`, whose number is 0.
const ALGORITHM: [u64; 8] = [0; 8];

/// Answers with a `cublasLtMatmulHeuristicResult_t`, if the product is one that can be made.
pub fn choose(args: &Args<'_>) -> Result<u64> {
    Problem::of(args)?;
    // After the algorithm come the size of its workspace, its status, and how many waves it takes.
    let mut result = [0_u32; 24];
    result[19] = 1.0_f32.to_bits();
    if args.has("result") {
        let after_algorithm = args
            .word("result")
            .wrapping_add(size_of_val(&ALGORITHM) as u64);
        return args::write("result", after_algorithm, result[16..].as_bytes()).map(|()| 0);
    }
    wants_some(args)?;
    args.answer("heuristicResultsArray", result)?;
    args.answer("returnAlgoCount", 1_i32)
}

fn wants_some(args: &Args<'_>) -> Result<()> {
    match args.int("requestedAlgoCount")? {
        1.. => Ok(()),
        count => Err(Error::invalid(format!(
            "`requestedAlgoCount` is {count}, and must be at least 1"
        ))),
    }
}

fn check_given_types(args: &Args<'_>) -> Result<()> {
    args.handle()?;
    let format = |name| data_type(name, args.int(name)?);
    let precision = Precision::of_code("computeType", args.int("computeType")?)?;
    let formats = [
        format("Atype")?,
        format("Btype")?,
        format("Ctype")?,
        format("Dtype")?,
    ];
    check_types(precision, format("scaleType")?, formats)
}

pub fn list_algorithms(args: &Args<'_>) -> Result<u64> {
    check_given_types(args).and_then(|()| wants_some(args))?;
    args.answer("algoIdsArray", 0_i32)?;
    args.answer("returnAlgoCount", 1_i32)
}

pub fn name_algorithm(args: &Args<'_>) -> Result<u64> {
    check_given_types(args)?;
    args.answer("algo", ALGORITHM)
}
