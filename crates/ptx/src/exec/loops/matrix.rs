//! The loop for a tile of a matrix product, whose rows are vectors of eight `f32`.
//!
//! Small integers go the same way, as a tile's sums of them are exact in `f32`.

use std::array::from_fn;

use super::half::{Half, Ieee};
use super::real::canonical;
use crate::exec::host::Vectors;
use crate::exec::mask::bits;
use crate::exec::rows::Source;
use crate::math::{Factor, Product};
use crate::types::Type;

type Warp<T> = [T; 32];

/// The columns in the order of a row's vector, in which the lanes' first results precede their second.
const COLUMNS: [usize; 8] = [0, 2, 4, 6, 1, 3, 5, 7];

pub fn serves(product: &Product) -> bool {
    !matches!(product.factors[0], Factor::F64 | Factor::B1)
}

/// Gives both results for the warps whose bits are set.
pub fn multiply(
    product: Product,
    vectors: Vectors,
    mut out: [&mut [Warp<u32>]; 2],
    sources: &[Source<'_>; 5],
    warps: u32,
) {
    #[cfg(target_arch = "x86_64")]
    if vectors.has_avx2() && product.factors[0] == Factor::F16 && product.sparsity.is_none() {
        let [firsts, seconds] = out;
        for warp in bits(warps) {
            let sources = from_fn(|index| sources[index].warp(warp));
            // SAFETY: `vectors` is the proof that the host has those instructions.
            unsafe { super::matrix_x86::tile([&mut firsts[warp], &mut seconds[warp]], sources) };
        }
        return;
    }
    macro_rules! with_elements {
        ($count:literal) => {
            vectors.run(
                &mut out,
                #[inline(always)]
                |[firsts, seconds]| {
                    for warp in bits(warps) {
                        let sources = from_fn(|index| sources[index].warp(warp));
                        tile::<$count>(product, [&mut firsts[warp], &mut seconds[warp]], sources);
                    }
                },
            )
        };
    }
    match product.factors[0].bits() {
        32 => with_elements!(1),
        16 => with_elements!(2),
        8 => with_elements!(4),
        _ => with_elements!(8),
    }
}

/// Each of the `N` elements in every lane's word.
#[inline(always)]
fn unpack<const N: usize>(factor: Factor, words: &Warp<u32>) -> [Warp<f32>; N] {
    #[inline(always)]
    fn each<const N: usize>(words: &Warp<u32>, number: impl Fn(u32) -> f32) -> [Warp<f32>; N] {
        let mut numbers = [[0.0; 32]; N];
        for (index, numbers) in numbers.iter_mut().enumerate() {
            for lane in 0..32 {
                numbers[lane] = number(words[lane] >> (index * 32 / N));
            }
        }
        numbers
    }
    match (N, factor) {
        (1, _) => each(words, |bits| f32::from_bits(bits & !0x1fff)),
        (2, Factor::F16) => each(words, Ieee::widen),
        (2, _) => each(words, |bits| f32::from_bits(bits << 16)),
        (4, Factor::E5M2) => each(words, |bits| Ieee::widen(bits << 8)),
        (4, Factor::E4M3) => each(words, |bits| {
            let scale = if bits & 0x7f == 0x7f { f32::NAN } else { 256.0 };
            Ieee::widen((bits & 0x80) << 8 | (bits & 0x7f) << 7) * scale
        }),
        (_, Factor::S8 | Factor::S4) => each(words, |bits| {
            ((bits << (32 - 32 / N)) as i32 >> (32 - 32 / N)) as f32
        }),
        _ => each(words, |bits| {
            (bits << (32 - 32 / N) >> (32 - 32 / N)) as i32 as f32
        }),
    }
}

#[inline(always)]
fn tile<const N: usize>(
    product: Product,
    out: [&mut Warp<u32>; 2],
    [a, b, first, second, metadata]: [&Warp<u32>; 5],
) {
    let is_float = N <= 2 || product.factors[0].sum() == Type::F32;
    let mut by_rows = [0; 32];
    for (index, word) in by_rows.iter_mut().enumerate() {
        *word = b[4 * COLUMNS[index % 8] + index / 8];
    }
    let a = unpack::<N>(product.factors[0], a);
    let b = unpack::<N>(product.factors[1], &by_rows);
    let add = |sum: &mut [f32; 8], a: f32, place: usize, element: usize| {
        let b = &b[element].as_chunks::<8>().0[place];
        for column in 0..8 {
            sum[column] = a.mul_add(b[column], sum[column]);
        }
    };

    let (addends, metadata) = (
        [first, second],
        product.sparsity.map(|_| metadata.map(u64::from)),
    );
    for row in 0..8 {
        let mut sum = [0.0; 8];
        for (column, sum) in sum.iter_mut().enumerate().filter(|_| is_float) {
            *sum = f32::from_bits(addends[column / 4][4 * row + column % 4]);
        }
        if let Some(metadata) = &metadata {
            for [x, y] in product.terms(0, 4 * row, metadata) {
                let index = |mask: u64| mask.trailing_zeros() as usize * N / 32;
                add(&mut sum, a[index(x.mask)][x.lane], y.lane, index(y.mask));
            }
        } else {
            for place in 0..4 {
                for (element, a) in a.iter().enumerate() {
                    add(&mut sum, a[4 * row + place], place, element);
                }
            }
        }
        for (column, sum) in sum.into_iter().enumerate() {
            let (result, lane) = (column / 4, 4 * row + column % 4);
            out[result][lane] = match is_float {
                true => canonical(sum).to_bits(),
                false => addends[result][lane].wrapping_add_signed(sum as i32),
            };
        }
    }
}
