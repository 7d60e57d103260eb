//! What follows a product: a bias, an activation, or their gradients.

use ndarray::{Array2, Axis, Zip};
use ocannl_debug_trace::op::{Element, Format};

use super::descriptors::Descriptor;
use crate::cublas::operands::data_type;
use crate::math::formats::real;
use crate::math::{Error, Operand, Result, Scalar, Source, Tiles};

// The attributes of a product's descriptor.
const EPILOGUE: i64 = 7;
const BIAS_POINTER: i64 = 8;
const BIAS_STRIDE: i64 = 10;
const AUX_POINTER: i64 = 11;
const AUX_PITCH: i64 = 12;
const AUX_STRIDE: i64 = 13;
const AUX_TYPE: i64 = 22;
const BIAS_TYPE: i64 = 26;

// The bits of a `cublasLtEpilogue_t`.
const DEFAULT: i64 = 1;
const RELU: i64 = 2;
const BIAS: i64 = 4;
const DRELU: i64 = 8;
const BGRAD: i64 = 16;
const GELU: i64 = 32;
const DGELU: i64 = 64;
const AUX: i64 = 128;
const BGRADA: i64 = 256;
const BGRADB: i64 = 512;

const KNOWN: [i64; 16] = [
    1, 2, 4, 6, 32, 36, 130, 134, 136, 152, 160, 164, 192, 208, 256, 512,
];

#[derive(Clone, Copy)]
pub struct Epilogue(i64);

impl Epilogue {
    pub fn of(descriptor: Descriptor<'_>) -> Result<Self> {
        let code = descriptor.get(EPILOGUE)?;
        let unknown = || {
            Error::invalid(format!(
                "the epilogue is {code}, which is no `cublasLtEpilogue_t`"
            ))
        };
        KNOWN
            .contains(&code)
            .then_some(Self(code))
            .ok_or_else(unknown)
    }

    fn has(self, bits: i64) -> bool {
        self.0 & bits != 0
    }

    /// Refuses a result that it cannot follow, for factors of the type `input`.
    pub fn check(self, input: Format, result: &Operand) -> Result<()> {
        let output = result.matrix.format;
        let takes_none =
            input.is_complex || (input.element == Element::I8 && output.element != Element::I8);
        if takes_none && !self.has(DEFAULT) {
            return Err(Error::not_supported(format!(
                "cuBLASLt has no epilogue for a product of {input} that gives {output}"
            )));
        }
        // Older manuals rule out an activation alone too, but newer ones only with a bias.
        if result.is_transposed && self.has(BIAS) {
            return Err(Error::not_supported(
                "cuBLASLt adds no bias to a D that is stored row by row",
            ));
        }
        Ok(())
    }

    /// Whether it needs the factors, whatever `alpha` is.
    pub fn sums_a_factor(self) -> bool {
        self.has(BGRADA | BGRADB)
    }

    /// Its words in a formula: those before the arrow, and those after the result.
    pub fn words(self) -> [String; 2] {
        let pick = |all: &[(i64, &str)]| {
            String::from_iter(all.iter().filter(|it| self.has(it.0)).map(|it| it.1))
        };
        let keeps = if self.has(RELU | GELU) { AUX } else { 0 };
        [
            pick(&[
                (BIAS, " + {bias}"),
                (RELU, ", relu"),
                (GELU, ", gelu"),
                (DRELU, ", relu′({aux})"),
                (DGELU, ", gelu′({aux})"),
            ]),
            pick(&[(keeps, ", {aux}"), (BGRAD | BGRADA | BGRADB, ", {bias}")]),
        ]
    }

    /// Its own operands, for a result of this shape and type. A question about a product needs no pointers.
    pub fn operands(
        self,
        descriptor: Descriptor<'_>,
        [m, n]: [u64; 2],
        result: Format,
        scale: Format,
    ) -> Result<Vec<Operand>> {
        let get = |number| descriptor.get(number);
        let format = |number, default| match get(number)? {
            -1 => Ok(default),
            code => data_type("a type of the epilogue", code),
        };
        let operand = |name, pointer, stride: i64, format: Format, shape| match get(pointer)? {
            0 if descriptor.args.has("D") => Err(Error::invalid(format!(
                "the epilogue needs its {name} pointer, which is null"
            ))),
            address => {
                let source =
                    Source::Device(address as u64, stride.wrapping_mul(format.size() as i64));
                Ok(Operand::new(name, source, format, shape))
            }
        };
        let mut operands = Vec::new();
        if self.has(BIAS | BGRAD | BGRADA | BGRADB) {
            let format = format(
                BIAS_TYPE,
                if result.element == Element::I8 {
                    scale
                } else {
                    result
                },
            )?;
            let length = if self.has(BGRADB) { n } else { m };
            let bias = operand(
                "bias",
                BIAS_POINTER,
                get(BIAS_STRIDE)?,
                format,
                [1, length, 1],
            )?
            .transposed();
            operands.push(if self.has(BIAS) { bias } else { bias.written() });
        }
        if self.has(AUX) {
            // What ReLU keeps is a bit for each entry.
            let (per_entry, unit, format) = match self.has(RELU | DRELU) {
                true => (8, 128, real(Element::U8)),
                false => (1, 8, format(AUX_TYPE, result)?),
            };
            let pitch = get(AUX_PITCH)?;
            if pitch < m as i64 || pitch % unit != 0 {
                return Err(Error::invalid(format!(
                    "the epilogue's auxiliary leading dimension is {pitch}, and must be a multiple of {unit} that is at least {m}"
                )));
            }
            let stride = get(AUX_STRIDE)?;
            if stride % unit != 0 {
                return Err(Error::invalid(format!(
                    "the epilogue's auxiliary batch stride is {stride}, and must be a multiple of {unit}"
                )));
            }
            let shape = [m.div_ceil(per_entry), n, pitch as u64 / per_entry];
            let aux = operand("aux", AUX_POINTER, stride / per_entry as i64, format, shape)?;
            operands.push(if self.has(RELU | GELU) {
                aux.written()
            } else {
                aux
            });
        }
        Ok(operands)
    }

    pub fn apply<T: Scalar>(self, tiles: &Tiles<'_>, result: &mut Array2<T>) {
        let real = |value: T| value.widen().re;
        let from = |value: f64| T::narrow(value.into());
        if self.has(BIAS) {
            result.scaled_add(T::one(), &tiles.read("bias"));
        }
        if self.has(RELU) {
            if self.has(AUX) {
                tiles.update::<f32>("aux", |mut mask| {
                    mask.fill(0.0);
                    for ((row, column), _) in result.indexed_iter().filter(|it| real(*it.1) > 0.0) {
                        mask[[row / 8, column]] += f32::from(1_u8 << (row % 8));
                    }
                });
            }
            result.mapv_inplace(|it| if real(it) < 0.0 { T::zero() } else { it });
        } else if self.has(GELU) {
            if self.has(AUX) {
                tiles.write("aux", result.view());
            }
            result.mapv_inplace(|it| from(gelu(real(it)).0));
        } else if self.has(DRELU) {
            let mask = tiles.read::<f32>("aux");
            let is_off =
                |(row, column): (usize, usize)| mask[[row / 8, column]] as u8 >> (row % 8) & 1 == 0;
            result
                .indexed_iter_mut()
                .filter(|it| is_off(it.0))
                .for_each(|it| *it.1 = T::zero());
        } else if self.has(DGELU) {
            let inputs = tiles.read::<T>("aux");
            Zip::from(&mut *result)
                .and(&inputs)
                .for_each(|it, &input| *it = *it * from(gelu(real(input)).1));
        }
        let sums = match () {
            () if self.has(BGRAD) => result.sum_axis(Axis(1)),
            () if self.has(BGRADA) => tiles.read::<T>("A").sum_axis(Axis(1)),
            () if self.has(BGRADB) => tiles.read::<T>("B").sum_axis(Axis(0)),
            () => return,
        };
        tiles.write("bias", sums.insert_axis(Axis(1)).view());
    }
}

/// The approximation by a hyperbolic tangent that the manual gives, and its slope.
fn gelu(x: f64) -> (f64, f64) {
    const CUBIC: f64 = 0.044715;
    let root = std::f64::consts::FRAC_2_PI.sqrt();
    let tanh = (root * (x + CUBIC * x.powi(3))).tanh();
    let slope = 0.5 * x * (1.0 - tanh * tanh) * root * (1.0 + 3.0 * CUBIC * x * x);
    (0.5 * x * (1.0 + tanh), 0.5 * (1.0 + tanh) + slope)
}
