//! The tensor cores, against a plain product of whole matrices.
//!
//! The numbers are small, so that every sum is exact in whatever order it is made.

mod mma;
mod rows;
mod wmma;

use fastrand::Rng;

use super::device::{Arg, Device, Shape};

/// Each kernel runs on two warps, which have matrices of their own.
const WARPS: usize = 2;

type Matrix = Vec<Vec<f64>>;

fn bits(ty: &str) -> usize {
    match ty {
        "tf32" => 32,
        "bf16" => 16,
        "e4m3" | "e5m2" => 8,
        _ => ty[1..].parse().unwrap(),
    }
}

fn random(rng: &mut Rng, ty: &str, rows: usize, columns: usize) -> Matrix {
    let mut number = || match ty {
        "b1" => f64::from(rng.u8(..2)),
        "u4" => f64::from(rng.u8(..16)),
        "s4" => f64::from(rng.i8(-8..8)),
        "u8" => f64::from(rng.u8(..)),
        "s8" | "s32" => f64::from(rng.i8(..)),
        _ => f64::from(rng.i8(-6..=6)) / 2.0,
    };
    (0..rows)
        .map(|_| (0..columns).map(|_| number()).collect())
        .collect()
}

fn encode(ty: &str, number: f64) -> u64 {
    let half = u64::from(half::f16::from_f64(number).to_bits());
    match ty {
        "f64" => number.to_bits(),
        "f32" | "tf32" => (number as f32).to_bits().into(),
        "bf16" => half::bf16::from_f64(number).to_bits().into(),
        "f16" => half,
        "e5m2" => half >> 8,
        "e4m3" if number == 0.0 => 0,
        "e4m3" => half >> 15 << 7 | (((half & 0x7fff) >> 7) - (8 << 3)),
        _ => number as i64 as u64 & u64::MAX >> (64 - bits(ty)),
    }
}

/// Numbers one after another, as memory and registers hold them.
fn pack(ty: &str, numbers: impl IntoIterator<Item = f64>) -> Vec<u8> {
    let each = |number| (0..bits(ty)).map(move |bit| (encode(ty, number) >> bit & 1) as u8);
    let all: Vec<u8> = numbers.into_iter().flat_map(each).collect();
    all.chunks(8)
        .map(|byte| byte.iter().rfold(0, |byte, bit| byte << 1 | bit))
        .collect()
}

fn product(a: &Matrix, b: &Matrix, c: &Matrix, is_xor: bool) -> Matrix {
    let term = |x: f64, y: f64| if is_xor { f64::from(x != y) } else { x * y };
    let sum =
        |i: usize, j: usize| (0..b.len()).fold(c[i][j], |sum, k| sum + term(a[i][k], b[k][j]));
    (0..c.len())
        .map(|i| (0..c[0].len()).map(|j| sum(i, j)).collect())
        .collect()
}

/// `{a0, a1}`
fn registers(name: &str, count: usize) -> String {
    let names: Vec<_> = (0..count).map(|index| format!("{name}{index}")).collect();
    format!("{{{}}}", names.join(", "))
}

/// A kernel, what it is given in five buffers, and what it must leave in the last.
struct Case {
    /// Its statements, which have each buffer's address in `p0` to `p4`, and `t` and `warp`.
    body: String,
    buffers: [Vec<u8>; 5],
    expected: Vec<u8>,
}

impl Case {
    fn kernel(&self) -> String {
        let loads: String = (0..5)
            .map(|i| format!("ld.param.u64 p{i}, [q{i}];"))
            .collect();
        format!(
            ".entry k(.param .u64 q0, .param .u64 q1, .param .u64 q2, .param .u64 q3, .param .u64 q4) {{
            .reg .b64 p<5>, at; .reg .b32 t, warp; {loads} mov.u32 t, %tid.x; shr.u32 warp, t, 5;\n{}\n}}",
            self.body
        )
    }

    fn failure(&self, device: &Device) -> Option<String> {
        let args = self
            .buffers
            .each_ref()
            .map(|bytes| Arg::buffer(&[bytes, &[0][..]].concat()));
        let found = device
            .load_statements(&self.kernel())
            .transpose()?
            .and_then(|module| {
                let ran = module.try_run("k", Shape::line(1, 32 * WARPS as u32), &args);
                ran.map_err(|error| error.to_string())
            });
        let problem = match found {
            Ok(buffers) if buffers[4].starts_with(&self.expected) => return None,
            Ok(_) => "has the wrong result".into(),
            Err(problem) => problem,
        };
        Some(format!("{problem}:\n{}", self.body))
    }
}

fn check(cases: &[Case]) {
    let device = Device::open();
    let failures: Vec<_> = cases
        .iter()
        .filter_map(|case| case.failure(&device))
        .collect();
    let shown = &failures[..failures.len().min(5)];
    assert!(
        failures.is_empty(),
        "{} of {}: {}",
        failures.len(),
        cases.len(),
        shown.join("\n\n")
    );
}

#[test]
fn mma_multiplies_in_every_shape_and_type() {
    check(&mma::cases());
}

#[test]
fn wmma_multiplies_in_every_shape_type_and_layout() {
    check(&wmma::cases());
}

#[test]
fn tiles_are_loaded_stored_and_transposed() {
    check(&rows::cases());
}

#[test]
#[ignore = "needs ptxas"]
fn needs_nvcc_ptxas_accepts_those_kernels() {
    let cases = [mma::cases(), wmma::cases(), rows::cases()]
        .into_iter()
        .flatten();
    let kernels: Vec<_> = cases.map(|case| case.kernel()).collect();
    for kernels in kernels.chunks(50) {
        let named = (0..)
            .zip(kernels)
            .map(|(index, it)| it.replace(" k(", &format!(" k{index}(")));
        let text: String = named.collect();
        let module =
            |target: &str| format!(".version 8.7\n.target {target}\n.address_size 64\n{text}");
        assert!(super::valid::is_valid(module), "{text}");
    }
}
