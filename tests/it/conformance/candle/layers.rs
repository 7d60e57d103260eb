//! Reductions, normalizations, convolutions, sorting and indexing.

use super::{Error, File, Type, size, sizes, tabulate};
use crate::conformance::device::{Arg, Shape};
use crate::conformance::real::Format;

const ROWS: usize = 3;
const COLUMNS: usize = 70;
const COUNT: usize = ROWS * COLUMNS;
const EXACT: Error = Error::RoundedOnce;

fn row_of(values: &[f64], index: usize) -> &[f64] {
    &values[index / COLUMNS * COLUMNS..][..COLUMNS]
}

fn mean(row: &[f64], term: &dyn Fn(f64) -> f64) -> f64 {
    row.iter().map(|&x| term(x)).sum::<f64>() / row.len() as f64
}

/// For kernels that compute in f32, whatever their type.
fn through_f32(ty: Type, epsilons: f64) -> Error {
    match ty.size() {
        8 => Error::Epsilons(Format::F32, epsilons),
        _ => ty.epsilons(epsilons),
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_softmax_agrees() {
    let file = File::load("reduce");
    for (kernel, ty) in file.typed("softmax") {
        // A few elements dominate each row, so that the results are not all tiny.
        let x: Vec<f64> = ty.sample(1, COUNT).iter().map(|x| 8.0 * x).collect();
        let expected = tabulate(COUNT, &|i| {
            1.0 / (COLUMNS as f64 * mean(row_of(&x, i), &|other| (other - x[i]).exp()))
        });
        let args = [ty.buffer(&x), ty.zeros(COUNT), size(COLUMNS)];
        let shape = Shape::new([ROWS as u32, 1, 1], [1, 32, 1]);
        file.check(kernel, shape, &args, ty, &expected, ty.epsilons(2.0));
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_rmsnorm_and_layernorm_agree() {
    let file = File::load("reduce");
    for (name, centred) in [("rmsnorm", false), ("layernorm", true)] {
        for (kernel, ty) in file.typed(name) {
            let (x, scale, shift) = (
                ty.sample(1, COUNT),
                ty.sample(2, COLUMNS),
                ty.sample(3, COLUMNS),
            );
            let expected = tabulate(COUNT, &|i| {
                let row = row_of(&x, i);
                let (centre, shift) = match centred {
                    true => (mean(row, &|x| x), shift[i % COLUMNS]),
                    false => (0.0, 0.0),
                };
                let spread = (mean(row, &|x| (x - centre).powi(2)) + 0.125).sqrt();
                (x[i] - centre) / spread * scale[i % COLUMNS] + shift
            });
            for threads in [32, 1024] {
                let mut args = vec![ty.buffer(&x), ty.zeros(COUNT), ty.buffer(&scale)];
                args.extend(centred.then(|| ty.buffer(&shift)));
                args.extend([size(COLUMNS), size(threads), Arg::value(0.125f32)]);
                let shape = Shape::line(ROWS as u32, threads as u32);
                let out = file.module.run(kernel, shape, &args);
                super::assert_close(kernel, ty, &out[1], &expected, through_f32(ty, 8.0));
            }
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_rotary_embeddings_agree() {
    let (heads, positions, width) = (3, 5, 14);
    let file = File::load("reduce");
    for (name, interleaved) in [("rope", false), ("rope_i", true)] {
        for (kernel, ty) in file.typed(name) {
            let x = ty.sample(1, COUNT);
            let [cos, sin] =
                [f64::cos, f64::sin].map(|f| tabulate(COLUMNS / 2, &|i| ty.round(f(i as f64))));
            let expected = tabulate(COUNT, &|i| {
                let (pair, distance, second) = match interleaved {
                    true => (i % width / 2, 1, i % 2 == 1),
                    false => (i % (width / 2), width / 2, i % width >= width / 2),
                };
                let angle = i / width % positions * width / 2 + pair;
                let partner = if second {
                    x[i - distance]
                } else {
                    -x[i + distance]
                };
                x[i] * cos[angle] + partner * sin[angle]
            });
            let mut args = vec![
                ty.buffer(&x),
                ty.buffer(&cos),
                ty.buffer(&sin),
                ty.zeros(COUNT),
            ];
            args.extend([size(heads), size(positions * width)]);
            args.extend((!interleaved).then(|| size(width)));
            args.push(size(0));
            file.check(
                kernel,
                Shape::line(2, 64),
                &args,
                ty,
                &expected,
                ty.epsilons(3.0),
            );
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_reductions_agree() {
    type Reduction = fn(&[f64]) -> f64;
    let table: [(&str, Reduction); 5] = [
        ("fast_sum", |row| row.iter().sum()),
        ("fast_min", |row| {
            row.iter().copied().fold(f64::MAX, f64::min)
        }),
        ("fast_max", |row| {
            row.iter().copied().fold(f64::MIN, f64::max)
        }),
        ("fast_argmin", |row| {
            row.iter().position(|&x| x == 0.0).unwrap() as f64
        }),
        ("fast_argmax", |row| {
            row.iter().position(|&x| x == 9.0).unwrap() as f64
        }),
    ];
    // Every sum of these is exact in every type, and each row has one 0 and one 9.
    let x = tabulate(COUNT, &|i| match i * 23 % 71 {
        _ if i % COLUMNS == 11 * (i / COLUMNS) + 2 => 0.0,
        _ if i % COLUMNS == 69 - 20 * (i / COLUMNS) => 9.0,
        other => (1 + other % 4) as f64,
    });
    let file = File::load("reduce");
    for (name, reduce) in table {
        let expected: Vec<f64> = x.chunks(COLUMNS).map(reduce).collect();
        for (kernel, ty) in file.typed(name) {
            let out = if name.contains("arg") {
                Type::Int(4)
            } else {
                ty
            };
            let info = sizes(&[ROWS, COLUMNS, COLUMNS, 1]);
            let args = [
                size(COUNT),
                size(COLUMNS),
                size(2),
                info,
                ty.buffer(&x),
                out.zeros(ROWS),
            ];
            file.check(
                kernel,
                Shape::line(ROWS as u32, 64),
                &args,
                out,
                &expected,
                EXACT,
            );
        }
    }
    // This one adds with atomics.
    let sums: Vec<f64> = x.chunks(COLUMNS).map(table[0].1).collect();
    for (kernel, ty) in file.typed("sum") {
        let info = sizes(&[ROWS, COLUMNS, COLUMNS, 1, COLUMNS, 1]);
        // Room for four, as bf16's atomics work on whole words.
        let args = [
            size(COUNT),
            size(2),
            size(1),
            info,
            ty.buffer(&x),
            ty.zeros(4),
        ];
        file.check(
            kernel,
            Shape::line(2, 64),
            &args,
            ty,
            &[&sums[..], &[0.0]].concat(),
            EXACT,
        );
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_convolution_and_pooling_agree() {
    // Two images of three channels, 5 by 7; four filters of 3 by 3; a stride of 2 and padding of 1.
    let image = [2, 3, 5, 7, 105, 35, 7, 1];
    let filter = [4, 3, 3, 3, 27, 9, 3, 1];
    let file = File::load("conv");
    for (kernel, ty) in file.floats("conv2d") {
        let (x, weights) = (ty.sample(1, COUNT), ty.sample(2, 108));
        let expected = tabulate(96, &|i| {
            let (batch, out_channel, top, left) = (i / 48, i / 12 % 4, i / 4 % 3 * 2, i % 4 * 2);
            let term = |tap: usize| {
                let (channel, row, column) = (tap / 9, top + tap / 3 % 3, left + tap % 3);
                let inside = (1..=5).contains(&row) && (1..=7).contains(&column);
                let pixel =
                    inside.then(|| x[batch * 105 + channel * 35 + (row - 1) * 7 + column - 1]);
                pixel.unwrap_or(0.0) * weights[out_channel * 27 + tap]
            };
            (0..27).map(term).sum()
        });
        let mut args = [COUNT, 4, 3, 2, 1, 1].map(size).to_vec();
        args.extend([
            sizes(&[image, filter].concat()),
            ty.buffer(&x),
            ty.buffer(&weights),
            ty.zeros(96),
        ]);
        // The narrow types accumulate in f32, and round once.
        let error = ty.epsilons(if ty.size() == 2 { 1.0 } else { 32.0 });
        file.check(kernel, Shape::line(2, 64), &args, ty, &expected, error);
    }

    type Pool = fn([f64; 4]) -> f64;
    let pools: [(&str, f64, Pool); 2] = [
        ("max_pool2d", 0.0, |window| {
            window.into_iter().fold(f64::MIN, f64::max)
        }),
        ("avg_pool2d", 2.0, |window| window.iter().sum::<f64>() / 4.0),
    ];
    for (name, error, pool) in pools {
        for (kernel, ty) in file.typed(name) {
            let x = ty.sample(1, COUNT);
            let expected = tabulate(36, &|i| {
                let corner = i / 6 * 35 + i / 3 % 2 * 14 + i % 3 * 2;
                pool([0, 1, 7, 8].map(|offset| x[corner + offset]))
            });
            let mut args = [COUNT, 2, 2, 2, 2].map(size).to_vec();
            args.extend([sizes(&image), ty.buffer(&x), ty.zeros(36)]);
            file.check(
                kernel,
                Shape::line(1, 64),
                &args,
                ty,
                &expected,
                ty.epsilons(error),
            );
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_argsort_agrees() {
    // The values in a row are distinct, so that it has one order.
    let x = tabulate(COUNT, &|i| {
        ((i % COLUMNS * 29 + i / COLUMNS * 13) % 101) as f64
    });
    let file = File::load("sort");
    for (name, sign) in [("asort_asc", 1.0), ("asort_desc", -1.0)] {
        let mut expected = Vec::new();
        for row in x.chunks(COLUMNS) {
            let mut order: Vec<usize> = (0..COLUMNS).collect();
            order.sort_by(|&a, &b| (sign * row[a]).total_cmp(&(sign * row[b])));
            expected.extend(order.into_iter().map(|index| index as f64));
        }
        for (kernel, ty) in file.typed(name) {
            let args = [
                ty.buffer(&x),
                Type::Int(4).zeros(COUNT),
                size(COLUMNS),
                size(128),
            ];
            let shape = Shape::line(ROWS as u32, 64).with_shared(128 * 4);
            file.check(kernel, shape, &args, Type::Int(4), &expected, EXACT);
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_indexing_agrees() {
    let (file, shape) = (File::load("indexing"), Shape::line(2, 40));
    // Each is along the columns. These indices repeat in a row, but no more than twice.
    let index = |i: usize| i * 4 % COLUMNS;
    let indices = tabulate(COUNT, &|i| index(i) as f64);
    for name in ["u8", "u32", "i64"] {
        let ids = Type::named(name).unwrap().buffer(&indices);
        let extents = [ROWS, COLUMNS, COLUMNS, 1].map(size);
        for operation in ["is", "gather", "ia", "sa"] {
            for (kernel, ty) in file.typed(&format!("{operation}_{name}")) {
                let x = ty.sample(1, COUNT);
                let leading = match operation {
                    "is" => vec![
                        size(COUNT),
                        size(2),
                        sizes(&[ROWS, COLUMNS, COLUMNS, 1]),
                        ids.clone(),
                    ],
                    "gather" => vec![size(COUNT), ids.clone()],
                    "ia" => vec![ids.clone(), size(COLUMNS)],
                    _ => vec![ids.clone()],
                };
                let expected = tabulate(COUNT, &|i| {
                    let row = row_of(&x, i);
                    let sources = (0..COLUMNS).filter(|&j| index(j) == i % COLUMNS);
                    match operation {
                        "is" | "gather" => row[index(i)],
                        _ => sources.map(|j| row[j]).sum(),
                    }
                });
                let args = [&leading[..], &[ty.buffer(&x), ty.zeros(COUNT)], &extents].concat();
                file.check(kernel, shape, &args, ty, &expected, EXACT);
            }
        }
    }
}
