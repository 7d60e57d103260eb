//! `cublasLtMatrixTransform`, which converts, reorders and adds matrices.

use super::descriptors::{Descriptor, TRANSFORM};
use super::layout::{self, expect};
use super::plan;
use crate::cublas::algebra::sum;
use crate::cublas::operands::{data_type, number_at, operate};
use crate::math::{Args, Error, Plan, Result, args, arithmetic};

// The attributes of its descriptor.
const SCALE_TYPE: i64 = 0;
const POINTER_MODE: i64 = 1;
const TRANSA: i64 = 2;
const TRANSB: i64 = 3;

/// `C = alpha × A + beta × B`, each in a type and an order of its own. A term with no layout is left out.
pub fn transform(args: &Args<'_>) -> Result<Plan> {
    args.handle()?;
    let (sort, name) = (&TRANSFORM, "transformDesc");
    let get = |number| Descriptor { args, sort, name }.get(number);
    let scale = data_type("the scale type", get(SCALE_TYPE)?)?;
    let (c, count) = layout::matrix(args, "C", "Cdesc")?;
    let is_on_device = args::choice("the pointer mode", get(POINTER_MODE)?, 2)? == 1;
    let (mut operands, mut terms) = (vec![c.written().in_place()], Vec::new());
    for (factor, name, layout, operation) in [
        ("alpha", "A", "Adesc", TRANSA),
        ("beta", "B", "Bdesc", TRANSB),
    ] {
        if args.word(layout) != 0 {
            let (stored, own) = layout::matrix(args, name, layout)?;
            let term = (operate(stored, "the operation", get(operation)?)?, own);
            let term = expect(term, c.shape(), count)?.times(factor).in_place();
            operands.extend([
                number_at(factor, args.word(factor), scale, is_on_device)?,
                term,
            ]);
            terms.push(term.to_string());
        } else if args.word(name) != 0 {
            return Err(Error::invalid(format!(
                "`{name}` is given, and `{layout}` is null"
            )));
        }
    }
    let [m, n] = c.shape();
    let formula = format!("{m}×{n} {} -> {c}", terms.join(" + "));
    let work = arithmetic!(scale, |tiles| {
        sum::<T>(tiles, "C", [("alpha", "A"), ("beta", "B")])
    });
    plan(args, formula, operands, count, work)
}
