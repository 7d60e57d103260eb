//! candle's kernels, a large body of real compiler output, against references in plain Rust.
//!
//! `scripts/compile_candle.py` fetches and compiles them, once for each target directory.

mod checked;
mod elementwise;
mod layers;
mod quantized;

use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use super::device::{Arg, Device, Module, Shape};
use super::real::Format;

/// Every top-level file that candle itself compiles to PTX.
const FILES: [&str; 11] = [
    "affine",
    "binary",
    "cast",
    "conv",
    "fill",
    "indexing",
    "quantized",
    "reduce",
    "sort",
    "ternary",
    "unary",
];
const ENTRY: &str = ".visible .entry ";

fn compile(file: &str) -> String {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("candle-kernels-0.11.1");
    let status = Command::new("nice")
        .args(["python3", "-B"])
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/scripts/compile_candle.py"
        ))
        .args([directory.as_os_str(), file.as_ref()])
        .status();
    assert!(status.unwrap().success(), "cannot compile {file}.cu");
    std::fs::read_to_string(directory.join(format!("{file}.ptx"))).unwrap()
}

/// A file's PTX. Tests that want it at the same time wait for one compilation.
fn ptx(file: &str) -> &'static str {
    static PTX: [OnceLock<String>; FILES.len()] = [const { OnceLock::new() }; _];
    let index = FILES.iter().position(|name| *name == file).unwrap();
    PTX[index].get_or_init(|| compile(file))
}

/// One of candle's files, loaded.
struct File {
    module: Module,
    kernels: Vec<&'static str>,
}

impl File {
    fn load(name: &str) -> Self {
        let ptx = ptx(name);
        let entries = ptx.split(ENTRY).skip(1);
        Self {
            module: Device::open().load(ptx).unwrap(),
            kernels: entries
                .map(|text| text.split_once('(').unwrap().0)
                .collect(),
        }
    }

    /// Each kernel named `<prefix>_<type>`, with its type. There must be one for each of the four
    /// float types.
    fn typed(&self, prefix: &str) -> Vec<(&'static str, Type)> {
        let typed = |&kernel: &&'static str| {
            let name = kernel.strip_prefix(prefix)?.strip_prefix('_')?;
            Some((kernel, Type::named(name)?))
        };
        let found: Vec<_> = self.kernels.iter().filter_map(typed).collect();
        for format in [Format::F16, Format::Bf16, Format::F32, Format::F64] {
            assert!(
                found.iter().any(|&(_, ty)| ty == Type::Float(format)),
                "no {prefix} for {format:?}"
            );
        }
        found
    }

    fn floats(&self, prefix: &str) -> Vec<(&'static str, Type)> {
        let mut found = self.typed(prefix);
        found.retain(|(_, ty)| matches!(ty, Type::Float(_)));
        found
    }

    /// Runs a kernel, and checks that its last buffer, of type `ty`, is close to `expected`.
    #[track_caller]
    fn check(
        &self,
        kernel: &str,
        shape: Shape,
        args: &[Arg],
        ty: Type,
        expected: &[f64],
        error: Error,
    ) {
        let buffers = self.module.run(kernel, shape, args);
        assert_close(kernel, ty, buffers.last().unwrap(), expected, error);
    }
}

#[track_caller]
fn assert_close(kernel: &str, ty: Type, buffer: &[u8], expected: &[f64], error: Error) {
    let results = ty.decode(buffer);
    assert_eq!(results.len(), expected.len(), "{kernel}");
    for (index, (&got, &exact)) in results.iter().zip(expected).enumerate() {
        let allowed = match error {
            Error::RoundedOnce => 0.0,
            Error::Epsilons(format, count) => count * format.epsilon() * exact.abs().max(1.0),
        };
        let rounded = ty.round(exact);
        let close = got == rounded || (got - exact).abs() <= allowed;
        assert!(
            close || got.is_nan() && rounded.is_nan(),
            "{kernel}: element {index} is {got}, not {exact}"
        );
    }
}

/// How far a result may be from the exact one.
#[derive(Clone, Copy)]
enum Error {
    RoundedOnce,
    /// So many of this format's epsilons, relative to results above 1.
    Epsilons(Format, f64),
}

/// The type of a tensor's elements. Tests hold their values as `f64`.
#[derive(Clone, Copy, PartialEq)]
enum Type {
    Float(Format),
    /// An integer of this many bytes. Tests keep them non-negative.
    Int(usize),
}

impl Type {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "f8_e4m3" => Self::Float(Format::E4m3),
            "f16" => Self::Float(Format::F16),
            "bf16" => Self::Float(Format::Bf16),
            "f32" => Self::Float(Format::F32),
            "f64" => Self::Float(Format::F64),
            "u8" => Self::Int(1),
            "i16" => Self::Int(2),
            "u32" | "i32" => Self::Int(4),
            "i64" => Self::Int(8),
            _ => return None,
        })
    }

    fn size(self) -> usize {
        match self {
            Self::Float(format) => format.bits() as usize / 8,
            Self::Int(size) => size,
        }
    }

    fn epsilons(self, count: f64) -> Error {
        match self {
            Self::Float(format) => Error::Epsilons(format, count),
            Self::Int(_) => Error::RoundedOnce,
        }
    }

    fn encode(self, values: &[f64]) -> Vec<u8> {
        let bits = |value: f64| match self {
            Self::Float(Format::E4m3) => Format::E4m3.encode(value.clamp(-448.0, 448.0)),
            Self::Float(format) => format.encode(value),
            Self::Int(_) => value as i64 as u64,
        };
        let bytes = |&value| bits(value).to_le_bytes().into_iter().take(self.size());
        values.iter().flat_map(bytes).collect()
    }

    fn decode(self, bytes: &[u8]) -> Vec<f64> {
        let value = |element: &[u8]| {
            let bits = element
                .iter()
                .rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            match self {
                Self::Float(format) => format.decode(bits),
                Self::Int(_) => bits as i64 as f64,
            }
        };
        bytes.chunks(self.size()).map(value).collect()
    }

    fn round(self, value: f64) -> f64 {
        self.decode(&self.encode(&[value]))[0]
    }

    /// Values of this type: floats from -3 to 3, or integers from 1 to 15.
    fn sample(self, seed: u64, count: usize) -> Vec<f64> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut draw = || match self {
            Self::Float(_) => 6.0 * rng.f64() - 3.0,
            Self::Int(_) => rng.u8(1..16).into(),
        };
        (0..count).map(|_| self.round(draw())).collect()
    }

    fn buffer(self, values: &[f64]) -> Arg {
        Arg::Buffer(self.encode(values))
    }

    fn value(self, value: f64) -> Arg {
        Arg::Value(self.encode(&[value]))
    }

    fn zeros(self, count: usize) -> Arg {
        Arg::zeros(count * self.size())
    }
}

/// A `size_t`, or a narrower integer: the driver reads only its low bytes.
fn size(value: usize) -> Arg {
    Arg::value(value as u64)
}

fn sizes(values: &[usize]) -> Arg {
    Arg::Buffer(
        values
            .iter()
            .flat_map(|&v| (v as u64).to_le_bytes())
            .collect(),
    )
}

fn tabulate(count: usize, element: &dyn Fn(usize) -> f64) -> Vec<f64> {
    (0..count).map(element).collect()
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_all_705_kernels_load_and_lower() {
    let total: usize = FILES
        .iter()
        .map(|name| ptx(name).matches(ENTRY).count())
        .sum();
    assert_eq!(total, 705);
    crate::support::in_child(|| {
        for file in FILES.map(File::load) {
            for kernel in &file.kernels {
                file.module
                    .lower(kernel)
                    .unwrap_or_else(|error| panic!("{kernel}: {error}"));
            }
        }
    });
}
