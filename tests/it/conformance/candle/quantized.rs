//! Quantized weights, decoded here an element at a time from the layouts of GGUF's blocks.

use super::{Error, File, Type, size, tabulate};
use crate::conformance::device::{Arg, Shape};
use crate::conformance::real::Format;

const F16: Type = Type::Float(Format::F16);
const F32: Type = Type::Float(Format::F32);
const ROWS: usize = 6;
const COLUMNS: usize = 512;
/// For an f32 sum of `COLUMNS` terms of about 1.
const SUMMED: Error = Error::Epsilons(Format::F32, 256.0);

struct Scheme {
    name: &'static str,
    elements: usize,
    bytes: usize,
    /// Where a block keeps its f16 factors.
    factors: &'static [usize],
    /// The threads in a block of its dequantizing kernel.
    threads: u32,
    /// From a block's bytes and an index: the element's coefficient of each factor.
    decode: fn(&[u8], usize) -> [i32; 2],
}

fn field(byte: u8, shift: usize, width: u32) -> i32 {
    i32::from(byte) >> shift & ((1 << width) - 1)
}

/// Element `i` of 32, whose first half is in the low nibbles.
fn nibble(bytes: &[u8], i: usize) -> i32 {
    field(bytes[i % 16], i / 16 * 4, 4)
}

fn five_bits(bytes: &[u8], i: usize) -> i32 {
    nibble(&bytes[4..], i) + 16 * field(bytes[i / 8], i % 8, 1)
}

/// Element `i` of 256, from two-bit fields.
fn two_bits(bytes: &[u8], i: usize) -> i32 {
    field(bytes[i / 128 * 32 + i % 32], i / 32 % 4 * 2, 2)
}

/// Element `i` of a q4_K or q5_K block, whose groups of 32 have six-bit scales and minimums.
fn scaled_group(block: &[u8], nibbles: usize, high: i32, i: usize) -> [i32; 2] {
    let (packed, group) = (&block[4..], i / 32);
    let [scale, minimum] = [0, 4].map(|k| match group {
        0..4 => field(packed[group + k], 0, 6),
        _ => field(packed[group + 4], k, 4) + 16 * field(packed[group - 4 + k], 6, 2),
    });
    let low = field(block[nibbles + group / 2 * 32 + i % 32], group % 2 * 4, 4);
    [scale * (low + 16 * high), -minimum]
}

#[rustfmt::skip]
const SCHEMES: [Scheme; 10] = [
    Scheme { name: "q4_0", elements: 32, bytes: 18, factors: &[0], threads: 32,
        decode: |b, i| [nibble(&b[2..], i) - 8, 0] },
    Scheme { name: "q4_1", elements: 32, bytes: 20, factors: &[0, 2], threads: 32,
        decode: |b, i| [nibble(&b[4..], i), 1] },
    Scheme { name: "q5_0", elements: 32, bytes: 22, factors: &[0], threads: 128,
        decode: |b, i| [five_bits(&b[2..], i) - 16, 0] },
    Scheme { name: "q5_1", elements: 32, bytes: 24, factors: &[0, 2], threads: 128,
        decode: |b, i| [five_bits(&b[4..], i), 1] },
    Scheme { name: "q8_0", elements: 32, bytes: 34, factors: &[0], threads: 32,
        decode: |b, i| [(b[2 + i] as i8).into(), 0] },
    Scheme { name: "q2_K", elements: 256, bytes: 84, factors: &[80, 82], threads: 64,
        decode: |b, i| [field(b[i / 16], 0, 4) * two_bits(&b[16..], i), -field(b[i / 16], 4, 4)] },
    Scheme { name: "q3_K", elements: 256, bytes: 110, factors: &[108], threads: 64,
        decode: |b, i| {
            let group = i / 16;
            let low = field(b[96 + group % 8], group / 8 * 4, 4);
            let scale = low + 16 * field(b[104 + group % 4], group / 4 * 2, 2) - 32;
            [scale * (two_bits(&b[32..], i) + 4 * field(b[i % 32], i / 32, 1) - 4), 0]
        } },
    Scheme { name: "q4_K", elements: 256, bytes: 144, factors: &[0, 2], threads: 32,
        decode: |b, i| scaled_group(b, 16, 0, i) },
    Scheme { name: "q5_K", elements: 256, bytes: 176, factors: &[0, 2], threads: 64,
        decode: |b, i| scaled_group(b, 48, field(b[16 + i % 32], i / 32, 1), i) },
    Scheme { name: "q6_K", elements: 256, bytes: 210, factors: &[208], threads: 64,
        decode: |b, i| {
            let low = field(b[i / 128 * 64 + i % 64], i / 64 % 2 * 4, 4);
            [i32::from(b[192 + i / 16] as i8) * (low + 16 * two_bits(&b[128..], i) - 32), 0]
        } },
];

impl Scheme {
    /// A random matrix: its blocks, and the values that they stand for, of about 1.
    fn matrix(&self) -> (Arg, Vec<f64>) {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut blocks = vec![0; ROWS * COLUMNS / self.elements * self.bytes];
        rng.fill(&mut blocks);
        let mut values = Vec::new();
        for block in blocks.chunks_mut(self.bytes) {
            let coefficients: Vec<[i32; 2]> = (0..self.elements)
                .map(|i| (self.decode)(block, i))
                .collect();
            let largest = coefficients
                .as_flattened()
                .iter()
                .map(|c| c.abs())
                .max()
                .unwrap();
            let factors = [(); 2].map(|()| F16.round((0.5 + rng.f64()) / f64::from(largest)));
            for (&at, factor) in self.factors.iter().zip(factors) {
                block[at..at + 2].copy_from_slice(&F16.encode(&[factor]));
            }
            let value = |[a, b]: [i32; 2]| f64::from(a) * factors[0] + f64::from(b) * factors[1];
            values.extend(coefficients.into_iter().map(value));
        }
        (Arg::Buffer(blocks), values)
    }
}

/// Vectors that q8_1 holds exactly, their blocks' sums included: the blocks, and the values.
fn vectors(count: usize) -> (Arg, Vec<f64>) {
    let mut rng = fastrand::Rng::with_seed(2);
    let values: Vec<f64> = (0..count * COLUMNS)
        .map(|_| f64::from(rng.i8(-60..=60)) / 64.0)
        .collect();
    let mut blocks = Vec::new();
    for block in values.chunks(32) {
        blocks.extend(F16.encode(&[1.0 / 64.0, block.iter().sum()]));
        blocks.extend(block.iter().map(|value| (value * 64.0) as i8 as u8));
    }
    (Arg::Buffer(blocks), values)
}

fn product(matrix: &[f64], vectors: &[f64]) -> Vec<f64> {
    tabulate(vectors.len() / COLUMNS * ROWS, &|i| {
        let (row, vector) = (
            &matrix[i % ROWS * COLUMNS..],
            &vectors[i / ROWS * COLUMNS..],
        );
        (0..COLUMNS).map(|k| row[k] * vector[k]).sum()
    })
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_dequantizing_agrees() {
    let (file, count) = (File::load("quantized"), ROWS * COLUMNS);
    for scheme in SCHEMES {
        let (blocks, expected) = scheme.matrix();
        let shape = Shape::line(count as u32 / 256, scheme.threads);
        let extent = size(if scheme.threads == 128 {
            count
        } else {
            count / 32
        });
        for (name, ty) in [("f16", F16), ("f32", F32)] {
            let kernel = format!("dequantize_block_{}_{name}", scheme.name);
            let args = [blocks.clone(), ty.zeros(count), extent.clone()];
            file.check(&kernel, shape, &args, ty, &expected, ty.epsilons(2.0));
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_quantized_matrix_vector_products_agree() {
    let file = File::load("quantized");
    for scheme in SCHEMES {
        let (weights, matrix) = scheme.matrix();

        let vector = F32.sample(3, COLUMNS);
        let suffix = if scheme.elements == 32 { "_cuda" } else { "" };
        let kernel = format!(
            "dequantize_mul_mat_vec_{}{suffix}",
            scheme.name.to_lowercase()
        );
        let args = [
            weights.clone(),
            F32.buffer(&vector),
            F32.zeros(ROWS),
            size(COLUMNS),
            size(ROWS),
        ];
        file.check(
            &kernel,
            Shape::line(ROWS as u32, 32),
            &args,
            F32,
            &product(&matrix, &vector),
            SUMMED,
        );

        for count in 1..=8 {
            let (quantized, values) = vectors(count);
            let mut args = vec![weights.clone(), quantized, F32.zeros(count * ROWS)];
            args.extend([COLUMNS, ROWS, COLUMNS, ROWS].map(size));
            let (blocks, warps) = (ROWS / count.min(2), if count <= 4 { 4 } else { 2 });
            let shape = Shape::new([blocks as u32, 1, 1], [32, warps, 1]);
            let kernel = format!("mul_mat_vec_{}_q8_1_cuda{count}", scheme.name);
            file.check(
                &kernel,
                shape,
                &args,
                F32,
                &product(&matrix, &values),
                SUMMED,
            );
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_tiled_quantized_matrix_products_agree() {
    let file = File::load("quantized");
    let (quantized, values) = vectors(3);
    for scheme in SCHEMES {
        let (weights, matrix) = scheme.matrix();
        let mut args = vec![weights, quantized.clone(), F32.zeros(3 * ROWS)];
        args.extend([COLUMNS, ROWS, 3, COLUMNS, ROWS].map(size));
        let (kernel, shape) = (
            format!("mul_mat_{}", scheme.name),
            Shape::new([1; 3], [32, 4, 1]),
        );
        file.check(
            &kernel,
            shape,
            &args,
            F32,
            &product(&matrix, &values),
            SUMMED,
        );
    }
}
