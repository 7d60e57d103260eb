//! The matrix that a pointer and its layout stand for.

use super::descriptors::{Descriptor, GROUPED, LAYOUT};
use crate::cublas::operands::data_type;
use crate::math::{Args, Error, Operand, Result, Source, args};

const TYPE: i64 = 0;
const ORDER: i64 = 1;
const ROWS: i64 = 2;
const COLUMNS: i64 = 3;
const PITCH: i64 = 4;
const BATCH: i64 = 5;
const STRIDE: i64 = 6;
const PLANE: i64 = 7;
const BATCH_MODE: i64 = 8;

/// The matrix `name`, as the argument `layout` has it, and how many there are. A call that only asks about
/// a product has no pointers.
pub fn matrix(args: &Args<'_>, name: &'static str, layout: &'static str) -> Result<(Operand, u64)> {
    let sort = &LAYOUT;
    let get = |number| {
        Descriptor {
            args,
            sort,
            name: layout,
        }
        .get(number)
    };
    let format = data_type(layout, get(TYPE)?)?;
    let is_by_rows = match args::choice("the order of a layout", get(ORDER)?, 5)? {
        order @ (0 | 1) => order == 1,
        _ => {
            return Err(Error::Missing(
                "the tiled orders of a cublasLtMatrixLayout".into(),
            ));
        }
    };
    let [rows, columns, pitch, count] = [get(ROWS)?, get(COLUMNS)?, get(PITCH)?, get(BATCH)?];
    let (along, across, unit) = match is_by_rows {
        true => (columns, rows, "row"),
        false => (rows, columns, "column"),
    };
    // Programs add a bias as a C whose columns are all one.
    let is_broadcast = pitch == 0 && name == "C" && args.has("Ddesc");
    if rows.min(columns).min(count) < 0 || (pitch < along && !is_broadcast) {
        return Err(Error::invalid(format!(
            "`{layout}` has {count} of {rows}×{columns}, stored {unit} by {unit}, with a leading dimension of \
             {pitch}, which must be at least {along}"
        )));
    }
    let address = args.joined(name, "").map_or(0, |it| it.word);
    let source = match (
        args::choice("the batch mode", get(BATCH_MODE)?, 3)?,
        get(PLANE)?,
    ) {
        (0, 0) if count == 1 => Source::Device(address, 0),
        (0, 0) => Source::Device(address, get(STRIDE)?.wrapping_mul(format.size() as i64)),
        (1, 0) => Source::Listed(address),
        (_, 0) => return Err(Error::Missing(GROUPED.into())),
        _ => return Err(Error::Missing("planar matrices in cuBLASLt".into())),
    };
    let stored = Operand::new(
        name,
        source,
        format,
        [along, across, pitch].map(|it| it as u64),
    );
    Ok((
        if is_by_rows {
            stored.transposed()
        } else {
            stored
        },
        count as u64,
    ))
}

/// Refuses a matrix that does not have this shape once its operation is applied, or that has another batch
/// than the result. One matrix serves every problem.
pub fn expect((operand, count): (Operand, u64), shape: [u64; 2], batch: u64) -> Result<Operand> {
    let (name, [rows, columns]) = (operand.name, operand.shape());
    if operand.shape() != shape {
        let [wanted_rows, wanted_columns] = shape;
        Err(Error::invalid(format!(
            "`{name}desc` and its operation make {name} {rows}×{columns}, and the other layouts need \
             {wanted_rows}×{wanted_columns}"
        )))
    } else if count != batch && (count != 1 || matches!(operand.source, Source::Listed(_))) {
        Err(Error::invalid(format!(
            "`{name}desc` has a batch of {count}, and the result has {batch}"
        )))
    } else {
        Ok(operand)
    }
}
