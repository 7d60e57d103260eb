//! The kernels that map elements, over a contiguous layout and a transposed one.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use super::{Error, File, Type, size, sizes, tabulate};
use crate::conformance::device::{Arg, Shape};

const ROWS: usize = 7;
const COLUMNS: usize = 13;
pub const COUNT: usize = ROWS * COLUMNS;

/// Strides over `ROWS` by `COLUMNS` elements.
#[derive(Clone, Copy)]
pub struct Layout([usize; 2]);
pub const LAYOUTS: [Layout; 2] = [Layout([COLUMNS, 1]), Layout([1, ROWS])];

impl Layout {
    fn offset(self, index: usize) -> usize {
        index / COLUMNS * self.0[0] + index % COLUMNS * self.0[1]
    }

    /// The arguments that every such kernel starts with, for so many inputs, and then `rest`.
    fn args(self, inputs: usize, rest: &[Arg]) -> Vec<Arg> {
        let info = sizes(&[vec![ROWS, COLUMNS], self.0.repeat(inputs)].concat());
        [&[size(COUNT), size(2), info], rest].concat()
    }
}

/// Fewer threads than elements, so that each loops.
fn shape() -> Shape {
    Shape::line(2, 24)
}

fn normal_cdf(x: f64) -> f64 {
    libm::erfc(-x * FRAC_1_SQRT_2) / 2.0
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_unary_functions_agree() {
    type Function = fn(f64) -> f64;
    // The second column is the error in epsilons; functions of several steps round at each.
    let table: [(&str, f64, Function); 24] = [
        ("copy", 0.0, |x| x),
        ("neg", 0.0, |x| -x),
        ("abs", 0.0, f64::abs),
        ("ceil", 0.0, f64::ceil),
        ("floor", 0.0, f64::floor),
        ("round", 0.0, f64::round),
        ("relu", 0.0, |x| x.max(0.0)),
        ("sign", 0.0, f64::signum),
        ("sqr", 0.0, |x| x * x),
        ("sqrt", 1.0, f64::sqrt),
        ("recip", 1.0, f64::recip),
        ("exp", 2.0, f64::exp),
        ("log", 2.0, f64::ln),
        ("sin", 2.0, f64::sin),
        ("cos", 2.0, f64::cos),
        ("tanh", 2.0, f64::tanh),
        ("erf", 2.0, libm::erf),
        ("normcdf", 3.0, normal_cdf),
        ("sigmoid", 3.0, |x| 1.0 / (1.0 + (-x).exp())),
        ("silu", 4.0, |x| x / (1.0 + (-x).exp())),
        ("gelu_erf", 4.0, |x| x * normal_cdf(x)),
        ("gelu", 4.0, |x| {
            0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }),
        // These two take a parameter, 1.5.
        ("elu", 4.0, |x| if x > 0.0 { x } else { 1.5 * x.exp_m1() }),
        ("powf", 4.0, |x| x.powf(1.5)),
    ];
    let file = File::load("unary");
    for (name, error, function) in table {
        for (kernel, ty) in file.typed(&format!("u{name}")) {
            let x = ty.sample(1, COUNT);
            let rest = [ty.value(1.5), ty.buffer(&x), ty.zeros(COUNT)];
            let rest = &rest[usize::from(!["elu", "powf"].contains(&name))..];
            for layout in LAYOUTS {
                let expected = tabulate(COUNT, &|i| function(x[layout.offset(i)]));
                file.check(
                    kernel,
                    shape(),
                    &layout.args(1, rest),
                    ty,
                    &expected,
                    ty.epsilons(error),
                );
            }
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_binary_operators_agree() {
    type Operator = fn(f64, f64) -> f64;
    let table: [(&str, Operator); 12] = [
        ("badd", |x, y| x + y),
        ("bsub", |x, y| x - y),
        ("bmul", |x, y| x * y),
        ("bdiv", |x, y| x / y),
        ("bminimum", f64::min),
        ("bmaximum", f64::max),
        ("eq", |x, y| (x == y).into()),
        ("ne", |x, y| (x != y).into()),
        ("lt", |x, y| (x < y).into()),
        ("le", |x, y| (x <= y).into()),
        ("gt", |x, y| (x > y).into()),
        ("ge", |x, y| (x >= y).into()),
    ];
    let file = File::load("binary");
    for (name, operator) in table {
        for (kernel, ty) in file.typed(name) {
            let (x, mut y) = (ty.sample(1, COUNT), ty.sample(2, COUNT));
            y[..10].copy_from_slice(&x[..10]);
            let out = if name.starts_with('b') {
                ty
            } else {
                Type::Int(1)
            };
            let rest = [ty.buffer(&x), ty.buffer(&y), out.zeros(COUNT)];
            // Narrow floats are divided by multiplying with an approximate reciprocal.
            let error = ty.epsilons(if name == "bdiv" && ty.size() < 4 {
                1.0
            } else {
                0.0
            });
            for layout in LAYOUTS {
                let expected = tabulate(COUNT, &|i| {
                    operator(x[layout.offset(i)], y[layout.offset(i)])
                });
                file.check(
                    kernel,
                    shape(),
                    &layout.args(2, &rest),
                    out,
                    &expected,
                    error,
                );
            }
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_every_cast_agrees() {
    let file = File::load("cast");
    for kernel in &file.kernels {
        let names = &kernel["cast_".len()..];
        let types = |(at, _)| Some((Type::named(&names[..at])?, Type::named(&names[at + 1..])?));
        let (from, to) = names.match_indices('_').find_map(types).unwrap();
        let mut x = from.sample(1, COUNT);
        if matches!(to, Type::Int(_)) {
            x.iter_mut().for_each(|value| *value = value.abs());
        }
        let rest = [from.buffer(&x), to.zeros(COUNT)];
        for layout in LAYOUTS {
            let expected = tabulate(COUNT, &|i| x[layout.offset(i)]);
            file.check(
                kernel,
                shape(),
                &layout.args(1, &rest),
                to,
                &expected,
                Error::RoundedOnce,
            );
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_affine_maps_agree() {
    let file = File::load("affine");
    for (kernel, ty) in file.typed("affine") {
        let x = ty.sample(1, COUNT);
        let rest = [ty.buffer(&x), ty.zeros(COUNT), ty.value(3.0), ty.value(2.0)];
        for layout in LAYOUTS {
            let expected = tabulate(COUNT, &|i| 3.0 * x[layout.offset(i)] + 2.0);
            file.check(
                kernel,
                shape(),
                &layout.args(1, &rest),
                ty,
                &expected,
                ty.epsilons(2.0),
            );
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_selection_agrees() {
    let file = File::load("ternary");
    let conditions = tabulate(COUNT, &|i| (i % 3) as f64);
    for name in ["u8", "u32", "i64"] {
        for (kernel, ty) in file.typed(&format!("where_{name}")) {
            let (x, y) = (ty.sample(1, COUNT), ty.sample(2, COUNT));
            let chosen = Type::named(name).unwrap().buffer(&conditions);
            let rest = [chosen, ty.buffer(&x), ty.buffer(&y), ty.zeros(COUNT)];
            for layout in LAYOUTS {
                let pick = |at: usize| if conditions[at] == 0.0 { y[at] } else { x[at] };
                let expected = tabulate(COUNT, &|i| pick(layout.offset(i)));
                file.check(
                    kernel,
                    shape(),
                    &layout.args(3, &rest),
                    ty,
                    &expected,
                    Error::RoundedOnce,
                );
            }
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_fills_and_copies_agree() {
    let file = File::load("fill");
    let (filled, exact) = ([112.0; COUNT], Error::RoundedOnce);
    for (kernel, ty) in file.typed("fill") {
        let args = [ty.zeros(COUNT), ty.value(filled[0]), size(COUNT)];
        file.check(kernel, shape(), &args, ty, &filled, exact);
    }
    for (kernel, ty) in file.typed("const_set") {
        let args = LAYOUTS[1].args(1, &[ty.value(filled[0]), ty.zeros(COUNT)]);
        file.check(kernel, shape(), &args, ty, &filled, exact);
    }
    for (kernel, ty) in file.typed("copy2d") {
        let x = ty.sample(1, COUNT);
        let args = [
            ty.buffer(&x),
            ty.zeros(ROWS * 5),
            size(ROWS),
            size(5),
            size(COLUMNS),
            size(5),
        ];
        let expected = tabulate(ROWS * 5, &|i| x[i / 5 * COLUMNS + i % 5]);
        file.check(kernel, shape(), &args, ty, &expected, exact);
    }
}
