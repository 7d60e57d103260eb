//! `cublasLtMatmul`: what its descriptors ask for, what it refuses, and its arithmetic.

use ndarray::{Array2, ShapeBuilder};
use ocannl_debug_trace::op::{Element, Format};

use super::descriptors::{Descriptor, MATMUL};
use super::epilogue::Epilogue;
use super::layout::{self, expect};
use super::plan;
use crate::cublas::algebra::Product;
use crate::cublas::gemm::is_aligned_for_integers;
use crate::cublas::handle::check_workspace;
use crate::cublas::operands::{data_type, number_at, operate};
use crate::cublas::precision::Precision;
use crate::math::formats::{I, S};
use crate::math::{Args, Error, Operand, Plan, Result, Scalar, Source, Tiles, args, arithmetic};

// The attributes of a product's descriptor.
const COMPUTE_TYPE: i64 = 0;
const SCALE_TYPE: i64 = 1;
const POINTER_MODE: i64 = 2;
const TRANSA: i64 = 3;
const TRANSB: i64 = 4;
const TRANSC: i64 = 5;
const FILL_MODE: i64 = 6;
const ALPHA_STRIDE: i64 = 14;
/// The pointers to the scales and the largest values of matrices of 8-bit floats.
const FOR_NARROW_FLOATS: [(i64, &str); 7] = [
    (17, "A_SCALE"),
    (18, "B_SCALE"),
    (19, "C_SCALE"),
    (20, "D_SCALE"),
    (21, "AMAX_D"),
    (23, "EPILOGUE_AUX_SCALE"),
    (24, "EPILOGUE_AUX_AMAX"),
];

/// All that the descriptors say of a product.
pub(super) struct Problem<'a> {
    descriptor: Descriptor<'a>,
    /// A, B, C and D.
    matrices: [Operand; 4],
    count: u64,
    precision: Precision,
    scale: Format,
    epilogue: Epilogue,
    /// The epilogue's operands.
    more: Vec<Operand>,
}

/// Refuses types that cuBLASLt does not multiply.
pub(super) fn check_types(
    precision: Precision,
    scale: Format,
    [a, b, c, d]: [Format; 4],
) -> Result<()> {
    let gives_bytes = precision == Precision::Integer && c.element == Element::I8;
    let needed = precision.scale([a, b, if gives_bytes { I } else { c }])?;
    let needed = if gives_bytes { S } else { needed };
    if c != d || scale != needed {
        return Err(Error::not_supported(format!(
            "with C of {c} and sums in {precision}, D must be of {c} and the scale type {needed}; they are {d} and {scale}"
        )));
    }
    Ok(())
}

/// Refuses a C that is laid out unlike D. Each comes with the size of its batch.
fn check_alike((c, own): (Operand, u64), (d, count): (Operand, u64)) -> Result<()> {
    if own != count {
        return Err(Error::invalid(format!(
            "`Cdesc` has a batch of {own}, and `Ddesc` of {count}"
        )));
    }
    // With a leading dimension of 0, its order says whether it repeats a row or a column.
    if c.is_transposed != d.is_transposed && c.matrix.pitch != 0 {
        return Err(Error::not_supported(
            "C and D must both be stored by rows, or both by columns",
        ));
    }
    Ok(())
}

/// Refuses the options that are only for types which we lack, or that no type takes.
fn check_options(descriptor: Descriptor<'_>) -> Result<()> {
    if descriptor.get(TRANSC)? != 0 {
        return Err(Error::not_supported(
            "`CUBLASLT_MATMUL_DESC_TRANSC` can only be `CUBLAS_OP_N`",
        ));
    }
    if descriptor.get(FILL_MODE)? != 2 {
        return Err(Error::Missing("CUBLASLT_MATMUL_DESC_FILL_MODE".into()));
    }
    if descriptor.get(POINTER_MODE)? == 3 && descriptor.get(ALPHA_STRIDE)? != 0 {
        return Err(Error::not_supported(
            "where `beta` is zero by the pointer mode, the batch stride of `alpha` must be 0",
        ));
    }
    for (attribute, name) in FOR_NARROW_FLOATS {
        if descriptor.get(attribute)? != 0 {
            return Err(Error::invalid(format!(
                "`CUBLASLT_MATMUL_DESC_{name}_POINTER` is set, and is only for floats of 8 bits or fewer"
            )));
        }
    }
    Ok(())
}

impl<'a> Problem<'a> {
    pub(super) fn of(args: &'a Args<'a>) -> Result<Self> {
        args.handle()?;
        let (sort, name) = (&MATMUL, args.at(1).name);
        let descriptor = Descriptor { args, sort, name };
        let asked = Precision::of_code("the compute type", descriptor.get(COMPUTE_TYPE)?)?;
        let operated = |name, layout, attribute, operation| {
            let (stored, count) = layout::matrix(args, name, layout)?;
            Ok((
                operate(stored, operation, descriptor.get(attribute)?)?,
                count,
            ))
        };
        let (d, count) = layout::matrix(args, "D", "Ddesc")?;
        let a = operated("A", "Adesc", TRANSA, "CUBLASLT_MATMUL_DESC_TRANSA")?;
        let b = operated("B", "Bdesc", TRANSB, "CUBLASLT_MATMUL_DESC_TRANSB")?;
        let c = layout::matrix(
            args,
            "C",
            if args.word("Cdesc") == 0 {
                "Ddesc"
            } else {
                "Cdesc"
            },
        )?;
        let ([m, n], [_, k]) = (d.shape(), a.0.shape());
        let matrices = [
            expect(a, [m, k], count)?,
            expect(b, [k, n], count)?,
            expect(c, [m, n], count)?,
            d,
        ];
        let scale = data_type("the scale type", descriptor.get(SCALE_TYPE)?)?;
        check_types(asked, scale, matrices.map(|it| it.matrix.format))?;
        if asked == Precision::Integer {
            matrices[..2].iter().try_for_each(is_aligned_for_integers)?;
        }
        check_alike(c, (d, count))?;
        // A description of a call of NVIDIA's does not depend on these.
        if !args.is_on_gpu() {
            check_options(descriptor)?;
        }
        let epilogue = Epilogue::of(descriptor)?;
        epilogue.check(a.0.matrix.format, &d)?;
        Ok(Self {
            descriptor,
            matrices,
            count,
            precision: asked.for_factors(a.0.matrix.format, k),
            scale,
            epilogue,
            more: epilogue.operands(descriptor, [m, n], d.matrix.format, scale)?,
        })
    }

    /// `alpha` and `beta`. In the last three pointer modes, there is one for each row.
    fn factors(&self) -> Result<[Operand; 2]> {
        let (args, rows) = (self.descriptor.args, self.matrices[3].shape()[0]);
        let number =
            |name, is_on_device| number_at(name, args.word(name), self.scale, is_on_device);
        let vector = |name, stride: i64| {
            let source = Source::Device(
                args.word(name),
                stride.wrapping_mul(self.scale.size() as i64),
            );
            Operand::new(name, source, self.scale, [1, rows, 1]).transposed()
        };
        let zero = Operand::new("beta", Source::Number(0.0.into()), self.scale, [1; 3]);
        Ok(
            match args::choice("the pointer mode", self.descriptor.get(POINTER_MODE)?, 5)? {
                mode @ (0 | 1) => [number("alpha", mode == 1)?, number("beta", mode == 1)?],
                2 => [vector("alpha", 0), vector("beta", 0)],
                3 => [vector("alpha", 0), zero],
                _ => [
                    vector("alpha", self.descriptor.get(ALPHA_STRIDE)?),
                    number("beta", false)?,
                ],
            },
        )
    }
}

pub fn matmul(args: &Args<'_>) -> Result<Plan> {
    let problem = Problem::of(args)?;
    if args.word("workspaceSizeInBytes") > 0 {
        check_workspace(args)?;
    }
    let Problem {
        matrices: [a, b, c, d],
        precision,
        epilogue,
        ..
    } = problem;
    let ([alpha, beta], [m, n], [_, k]) = (problem.factors()?, d.shape(), a.shape());
    let [before, after] = epilogue.words();
    let added = if beta.is_zero() {
        String::new()
    } else {
        format!(" + {c}")
    };
    let remark = precision.remark(a.matrix.format, d.matrix.format);
    let formula = format!("{m}×{n}×{k} {a} × {b}{added}{before} -> {d}{after}{remark}");

    let factor = |it: Operand| {
        if epilogue.sums_a_factor() {
            it
        } else {
            it.times("alpha")
        }
    };
    let mut operands = vec![
        alpha,
        beta,
        factor(a),
        factor(b),
        c.times("beta").in_place(),
        d.written().in_place(),
    ];
    operands.extend(problem.more);
    let shape = (m as usize, n as usize);
    let work = arithmetic!(problem.scale, |tiles| multiply::<T>(
        tiles, shape, precision, epilogue
    ));
    plan(args, formula, operands, problem.count, work)
}

fn multiply<T: Scalar>(
    tiles: &Tiles<'_>,
    shape: (usize, usize),
    precision: Precision,
    epilogue: Epilogue,
) {
    let mut result = Array2::<T>::zeros(shape.f());
    if tiles.reads("A") {
        let product = Product {
            precision,
            threads: tiles.threads,
            alpha: T::one(),
            beta: T::zero(),
        };
        product.apply(
            tiles.read("A").view(),
            tiles.read("B").view(),
            result.view_mut(),
        );
        result = result * tiles.read::<T>("alpha");
    }
    if tiles.reads("C") {
        result = result + &tiles.read::<T>("C") * &tiles.read::<T>("beta");
    }
    epilogue.apply(tiles, &mut result);
    tiles.write("D", result.view());
}
