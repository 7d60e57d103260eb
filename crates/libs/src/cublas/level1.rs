//! The routines on vectors. A length below 1 is no error in them, and leaves nothing to do.

use ndarray::{Array2, Zip};
use num_complex::Complex64;
use ocannl_debug_trace::op::{Element, Format};

use super::algebra::times;
use super::operands::data_type;
use crate::math::{Args, Error, Operand, Plan, Result, Scalar, Tiles, arithmetic};

/// The length, in a call whose types are valid.
fn length(args: &Args<'_>) -> Result<u64> {
    check_types(args)?;
    Ok(args.int("n")?.max(0) as u64)
}

/// Holds the types of an `Ex` routine against the manual's tables. It has none for `cublasAsumEx`.
fn check_types(args: &Args<'_>) -> Result<()> {
    let Some(given) = args.joined("execution", "type") else {
        return Ok(());
    };
    let (x, execution) = (args.format("x")?, data_type(given.name, given.word as i64)?);
    let wide = match x.element {
        _ if args.name() == "cublasAsumEx" => return Ok(()),
        Element::F16 | Element::BF16 if !x.is_complex => Element::F32,
        Element::F32 | Element::F64 => x.element,
        _ => return Err(Error::not_supported(format!("it takes no x of {x}"))),
    };
    let optional = |name| args.has(name).then(|| args.format(name)).transpose();
    for (name, found, element) in [
        ("the execution type", Some(execution), wide),
        ("`alpha`", optional("alpha")?, wide),
        ("`result`", optional("result")?, x.element),
    ] {
        let is_wrong = |it: &Format| it.element != element || (it.is_complex && !x.is_complex);
        if let Some(found) = found.filter(is_wrong) {
            return Err(Error::not_supported(format!(
                "with x of {x}, {name} must be of {element}, and it is of {found}"
            )));
        }
    }
    Ok(())
}

/// `x`, in a routine that has no other vector and so takes only a positive increment.
fn only_vector(args: &Args<'_>) -> Result<Operand> {
    let (length, is_forwards) = (length(args)?, args.int("incx")? > 0);
    floats(args.vector("x", if is_forwards { length } else { 0 })?)
}

fn floats(vector: Operand) -> Result<Operand> {
    let (name, format) = (vector.name, vector.matrix.format);
    let refusal = || Error::not_supported(format!("{name} is of {format}, and must be of floats"));
    format
        .element
        .is_float()
        .then_some(vector)
        .ok_or_else(refusal)
}

/// `x` and `y`, and the type that they are worked on in.
fn both_vectors(args: &Args<'_>) -> Result<(Operand, Operand, Format)> {
    let [x, y] = ["x", "y"].map(|name| args.vector(name, length(args)?));
    let (x, y) = (x?.in_place(), y?.in_place());
    let [format, other] = [x, y].map(|it| it.matrix.format);
    if format != other {
        return Err(Error::not_supported(format!(
            "x is of {format} and y of {other}, and they must be alike"
        )));
    }
    let element = if format.element == Element::I32 {
        Element::F64
    } else {
        format.element
    };
    Ok((x, y, Format { element, ..format }))
}

pub fn axpy(args: &Args<'_>) -> Result<Plan> {
    let ((x, y, format), n) = (both_vectors(args)?, length(args)?);
    let work = arithmetic!(format, |tiles| {
        if tiles.reads("x") {
            let x = tiles.read::<T>("x");
            tiles.update("y", |mut y| y.scaled_add(tiles.number::<T>("alpha"), &x));
        }
    });
    let operands = [
        args.number("alpha")?,
        floats(x)?.times("alpha"),
        y.updated(),
    ];
    args.plan(format!("{n} {x} + {y} -> {y}"), &operands, work)
}

pub fn scal(args: &Args<'_>) -> Result<Plan> {
    let x = only_vector(args)?;
    let work = arithmetic!(x.matrix.format, |tiles| {
        let alpha = tiles.number::<T>("alpha");
        tiles.update("x", |mut x| x.mapv_inplace(|it| times(alpha, it)));
    });
    let formula = format!("{} {x} -> {x}", x.matrix.columns);
    args.plan(formula, &[args.number("alpha")?, x.updated()], work)
}

pub fn copy(args: &Args<'_>) -> Result<Plan> {
    let ((x, y, format), n) = (both_vectors(args)?, length(args)?);
    let work = arithmetic!(format, |tiles| tiles
        .write("y", tiles.read::<T>("x").view()));
    args.plan(format!("{n} {x} -> {y}"), &[x, y.written()], work)
}

pub fn swap(args: &Args<'_>) -> Result<Plan> {
    let ((x, y, format), n) = (both_vectors(args)?, length(args)?);
    let work = arithmetic!(format, |tiles| {
        let [x, y] = ["x", "y"].map(|name| tiles.read::<T>(name));
        tiles.write("x", y.view());
        tiles.write("y", x.view());
    });
    args.plan(
        format!("{n} {x} <-> {y}"),
        &[x.updated(), y.updated()],
        work,
    )
}

pub fn rot(args: &Args<'_>) -> Result<Plan> {
    let ((x, y, _), n) = (both_vectors(args)?, length(args)?);
    let work = |tiles: &Tiles<'_>| {
        let [c, s] = ["c", "s"].map(|name| tiles.number::<Complex64>(name));
        let [x, y] = ["x", "y"].map(|name| tiles.read::<Complex64>(name));
        let mix = |a: Complex64, b: Complex64| -> Array2<_> {
            Zip::from(&x)
                .and(&y)
                .map_collect(|&x, &y| times(a, x) + times(b, y))
        };
        tiles.write("x", mix(c, s).view());
        tiles.write("y", mix(-s.conj(), c).view());
    };
    let operands = [
        args.number("c")?,
        args.number("s")?,
        floats(x)?.updated(),
        y.updated(),
    ];
    args.plan(
        format!("{n} {x}, {y} -> {x}, {y}"),
        &operands,
        Box::new(work),
    )
}

/// Finds the rotation that turns `(a, b)` into `(r, 0)`, and leaves in `b` a number that stands for it.
pub fn rotg(args: &Args<'_>) -> Result<Plan> {
    let work = |tiles: &Tiles<'_>| {
        let [a, b] = ["a", "b"].map(|name| tiles.number::<f64>(name));
        let is_a_larger = a.abs() > b.abs();
        let r = a.hypot(b).copysign(if is_a_larger { a } else { b });
        let (c, s) = if r == 0.0 { (1.0, 0.0) } else { (a / r, b / r) };
        let z = match () {
            () if is_a_larger || r == 0.0 => s,
            () if c == 0.0 => 1.0,
            () => 1.0 / c,
        };
        for (name, value) in [("a", r), ("b", z), ("c", c), ("s", s)] {
            tiles.write_number(name, value);
        }
    };
    let [a, b, c, s] = ["a", "b", "c", "s"].map(|name| args.result(name));
    let read = |operand| Operand {
        reads: true,
        ..operand
    };
    let operands = [read(a?), read(b?), c?, s?];
    args.plan(
        "{a}, {b} -> {a}, {b}, {c}, {s}".into(),
        &operands,
        Box::new(work),
    )
}

pub fn dot(args: &Args<'_>) -> Result<Plan> {
    let ((x, y, format), n) = (both_vectors(args)?, length(args)?);
    let x = floats(x)?.conjugated_if(args.name().contains("otc"));
    let work = arithmetic!(format, |tiles| {
        let [x, y] = ["x", "y"].map(|name| tiles.read::<T>(name));
        tiles.write_number("result", x.column(0).dot(&y.column(0)));
    });
    args.plan(
        format!("{n} {x} · {y} -> {{result}}"),
        &[x, y, args.result("result")?],
        work,
    )
}

/// Gives the entries of `x`, each time that it is called.
type Entries<'a> = &'a dyn Fn() -> Box<dyn Iterator<Item = Complex64> + 'a>;

/// A routine that makes one number of `x`.
fn reduction(args: &Args<'_>, reduce: fn(Entries<'_>) -> f64) -> Result<Plan> {
    let x = only_vector(args)?;
    let work = arithmetic!(x.matrix.format, |tiles| {
        let x = tiles.read::<T>("x");
        tiles.write_number(
            "result",
            reduce(&|| Box::new(x.iter().map(|it| it.widen()))),
        )
    });
    let formula = format!("{} {x} -> {{result}}", x.matrix.columns);
    args.plan(formula, &[x, args.result("result")?], work)
}

pub fn asum(args: &Args<'_>) -> Result<Plan> {
    reduction(args, |x| x().fold(0.0, |sum, it| sum + it.l1_norm()))
}

/// No square overflows or underflows, as in NVIDIA's.
pub fn nrm2(args: &Args<'_>) -> Result<Plan> {
    reduction(args, |x| {
        let largest = x().fold(0.0, |most, it| it.re.abs().max(it.im.abs()).max(most));
        let unit = if largest > 0.0 && largest.is_finite() {
            largest
        } else {
            1.0
        };
        let squares = x().fold(0.0, |sum, it| sum + (it / unit).norm_sqr());
        squares.sqrt() * unit
    })
}

/// The position of the first largest or smallest entry, counting from 1.
pub fn iamax(args: &Args<'_>) -> Result<Plan> {
    fn position<const SIGN: i8>(x: Entries<'_>) -> f64 {
        let sizes = (1_u64..).zip(x().map(|it| f64::from(SIGN) * it.l1_norm()));
        let best = sizes.reduce(|best, it| if it.1 > best.1 { it } else { best });
        best.map_or(0.0, |(position, _)| position as f64)
    }
    match args.name().contains("max") {
        true => reduction(args, position::<1>),
        false => reduction(args, position::<-1>),
    }
}
