//! Lane loops: the common functions, each compiled into a vector loop over a gang's warps.
//!
//! Each is written for one lane, without branches, and must give the very bits that `math` defines.
//! A function that has no loop here runs through `math`, one lane at a time.

mod half;
mod integer;
pub mod matrix;
#[cfg(target_arch = "x86_64")]
mod matrix_x86;
pub mod real;

use super::host::{Vectors, opaque};
use super::rows::{Lane, Line, Source, warps_mut};
use crate::math::{Comparison, Function, Operation};
use crate::types::Type;

type CompiledLoop = unsafe fn(*const (), &mut [Line], &[Source<'_>; 3], u32);

/// A closure on lanes, with its loop compiled for each kind of host. This is `Box<dyn Fn>` by hand,
/// which saves every operation a call.
pub struct LaneLoop {
    portable: CompiledLoop,
    avx2: CompiledLoop,
    closure: Box<dyn Send + Sync>,
}

impl LaneLoop {
    /// Computes into a row, from up to three sources, for the warps whose bits are set.
    #[inline(always)]
    pub fn run(&self, vectors: Vectors, out: &mut [Line], sources: &[Source<'_>; 3], warps: u32) {
        let entry = if vectors.has_avx2() {
            self.avx2
        } else {
            self.portable
        };
        // SAFETY: both entries were made for this closure's type, and the host can run the chosen one.
        unsafe { entry((&raw const *self.closure).cast(), out, sources, warps) }
    }
}

fn vectorize<
    A: Lane,
    B: Lane,
    C: Lane,
    D: Lane,
    F: Fn(A, B, C) -> D + Copy + Send + Sync + 'static,
>(
    lane: F,
) -> LaneLoop {
    /// On x86-64, hosts without AVX2 are too few to be worth vectorizing everything twice.
    #[inline(always)]
    fn each<A: Lane, B: Lane, C: Lane, D: Lane, const SCALAR: bool>(
        lane: impl Fn(A, B, C) -> D,
        out: &mut [Line],
        &[a, b, c]: &[Source<'_>; 3],
        mut warps: u32,
    ) {
        while warps != 0 {
            let warp = warps.trailing_zeros() as usize;
            warps &= warps - 1;
            let (out, a, b, c) = (
                &mut warps_mut::<D>(out)[warp],
                a.warp::<A>(warp),
                b.warp::<B>(warp),
                c.warp::<C>(warp),
            );
            let mut index = 0;
            while index < 32 {
                out[index] = lane(a[index], b[index], c[index]);
                index = if SCALAR { opaque(index + 1) } else { index + 1 };
            }
        }
    }

    unsafe fn portable<A: Lane, B: Lane, C: Lane, D: Lane, F: Fn(A, B, C) -> D + Copy>(
        lane: *const (),
        out: &mut [Line],
        sources: &[Source<'_>; 3],
        warps: u32,
    ) {
        // SAFETY: `LaneLoop::run` passes the closure, which is an `F`.
        each::<A, B, C, D, { cfg!(target_arch = "x86_64") }>(
            unsafe { *lane.cast::<F>() },
            out,
            sources,
            warps,
        );
    }

    #[cfg_attr(
        target_arch = "x86_64",
        target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")
    )]
    unsafe fn avx2<A: Lane, B: Lane, C: Lane, D: Lane, F: Fn(A, B, C) -> D + Copy>(
        lane: *const (),
        out: &mut [Line],
        sources: &[Source<'_>; 3],
        warps: u32,
    ) {
        // SAFETY: as above.
        each::<A, B, C, D, false>(unsafe { *lane.cast::<F>() }, out, sources, warps);
    }

    LaneLoop {
        portable: portable::<A, B, C, D, F>,
        avx2: avx2::<A, B, C, D, F>,
        closure: Box::new(lane),
    }
}

/// The loop for a closure of one to three typed operands.
macro_rules! lanes {
    (|$a:ident: $ta:ty| $body:expr) => {
        lanes!(|$a: $ta, _b: (), _c: ()| $body)
    };
    (|$a:ident: $ta:ty, $b:ident: $tb:ty| $body:expr) => {
        lanes!(|$a: $ta, $b: $tb, _c: ()| $body)
    };
    (|$a:ident: $ta:ty, $b:ident: $tb:ty, $c:ident: $tc:ty| $body:expr) => {
        $crate::exec::loops::vectorize(
            #[inline(always)]
            move |$a: $ta, $b: $tb, $c: $tc| $body,
        )
    };
}
use lanes;

#[inline(always)]
fn truth(holds: bool) -> u32 {
    if holds { u32::MAX } else { 0 }
}

/// The loop that compares what `key` makes of two operands. Three loops serve every comparison: one
/// for each of `<`, `>` and `==`, with the opposite outcome as a mask.
fn compare<T: Lane, K: PartialOrd>(
    comparison: Comparison,
    key: impl Fn(T) -> K + Copy + Send + Sync + 'static,
    ordered: bool,
) -> Option<LaneLoop> {
    use Comparison as C;
    let direct = [C::LT, C::GT, C::EQ]
        .into_iter()
        .map(|base| (base, base, 0));
    let opposites = if ordered {
        [C::GE, C::LE, C::NE]
    } else {
        [C::GEU, C::LEU, C::NEU]
    };
    let opposite = opposites
        .into_iter()
        .zip([C::LT, C::GT, C::EQ])
        .map(|(given, base)| (given, base, u32::MAX));
    let (_, base, flip) = direct
        .chain(opposite)
        .find(|&(given, ..)| given == comparison)?;
    Some(match base {
        C::LT => lanes!(|a: T, b: T| truth(key(a) < key(b)) ^ flip),
        C::GT => lanes!(|a: T, b: T| truth(key(a) > key(b)) ^ flip),
        _ => lanes!(|a: T, b: T| truth(key(a) == key(b)) ^ flip),
    })
}

pub fn choose(function: &Function) -> Option<LaneLoop> {
    let Function { ty, from, .. } = *function;
    let is_half = |ty: Type| matches!(ty.element(), Type::F16 | Type::BF16);
    Some(match (function.operation, ty.is_wide(), from.is_wide()) {
        (Operation::Move, false, _) => lanes!(|a: u32| a),
        (Operation::Move, true, _) => lanes!(|a: u64| a),
        (Operation::Select, false, _) => lanes!(|a: u32, b: u32, c: u32| a & c | b & !c),
        (Operation::Select, true, _) => {
            lanes!(|a: u64, b: u64, c: i32| a & c as u64 | b & !c as u64)
        }
        (Operation::Extract(shift), _, false) => lanes!(|a: u32| a >> (shift % 32)),
        (Operation::Extract(shift), _, true) => lanes!(|a: u64| (a >> (shift % 64)) as u32),
        (Operation::Pack, true, _) => lanes!(|a: u32, b: u32| u64::from(a) | u64::from(b) << 32),
        (Operation::Pack, false, _) => {
            let half = from.bits() % 32;
            lanes!(|a: u32, b: u32| a & !(u32::MAX << half) | b << half)
        }
        _ if is_half(ty) || is_half(from) => return half::choose(function),
        _ if ty.is_pair() || from.is_pair() || ty.element() != ty => return None,
        _ if ty.is_float() || from.is_float() => return real::choose(function),
        _ => return integer::choose(function),
    })
}
