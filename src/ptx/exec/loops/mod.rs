//! Lane loops: the common functions, each compiled into a vector loop over a gang's warps.
//!
//! Each is written for one lane, without branches, and must give the very bits that `math` defines.
//! A function that has no loop here runs through `math`, one lane at a time.

mod half;
mod integer;
pub mod real;

use super::host::Vectors;
use super::mask::bits;
use super::registers::{Lane, Line, Source, warps_mut};
use crate::ptx::math::{Comparison, Function, Operation};
use crate::ptx::types::Type;

/// Computes into a row, from up to three sources, for the warps whose bits are set.
pub type LaneLoop = Box<dyn Fn(&mut [Line], &[Source<'_>; 3], u32) + Send + Sync>;

fn vectorize<A: Lane, B: Lane, C: Lane, D: Lane>(
    vectors: Vectors,
    lane: impl Fn(A, B, C) -> D + Copy + Send + Sync + 'static,
) -> LaneLoop {
    Box::new(move |out, &[a, b, c], warps| {
        vectors.run(
            out,
            #[inline(always)]
            |out| {
                for warp in bits(warps) {
                    let (out, a, b, c) = (
                        &mut warps_mut::<D>(out)[warp],
                        a.warp::<A>(warp),
                        b.warp::<B>(warp),
                        c.warp::<C>(warp),
                    );
                    for index in 0..32 {
                        out[index] = lane(a[index], b[index], c[index]);
                    }
                }
            },
        );
    })
}

/// The loop for a closure of one to three typed operands.
macro_rules! lanes {
    ($vectors:expr, |$a:ident: $ta:ty| $body:expr) => {
        lanes!($vectors, |$a: $ta, _b: (), _c: ()| $body)
    };
    ($vectors:expr, |$a:ident: $ta:ty, $b:ident: $tb:ty| $body:expr) => {
        lanes!($vectors, |$a: $ta, $b: $tb, _c: ()| $body)
    };
    ($vectors:expr, |$a:ident: $ta:ty, $b:ident: $tb:ty, $c:ident: $tc:ty| $body:expr) => {
        $crate::ptx::exec::loops::vectorize(
            $vectors,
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
    vectors: Vectors,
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
        C::LT => lanes!(vectors, |a: T, b: T| truth(key(a) < key(b)) ^ flip),
        C::GT => lanes!(vectors, |a: T, b: T| truth(key(a) > key(b)) ^ flip),
        _ => lanes!(vectors, |a: T, b: T| truth(key(a) == key(b)) ^ flip),
    })
}

pub fn choose(function: &Function, v: Vectors) -> Option<LaneLoop> {
    let Function { ty, from, .. } = *function;
    let is_half = |ty: Type| matches!(ty.element(), Type::F16 | Type::BF16);
    Some(match (function.operation, ty.is_wide(), from.is_wide()) {
        (Operation::Move, false, _) => lanes!(v, |a: u32| a),
        (Operation::Move, true, _) => lanes!(v, |a: u64| a),
        (Operation::Select, false, _) => lanes!(v, |a: u32, b: u32, c: u32| a & c | b & !c),
        (Operation::Select, true, _) => {
            lanes!(v, |a: u64, b: u64, c: i32| a & c as u64 | b & !c as u64)
        }
        (Operation::Extract(shift), _, false) => lanes!(v, |a: u32| a >> (shift % 32)),
        (Operation::Extract(shift), _, true) => lanes!(v, |a: u64| (a >> (shift % 64)) as u32),
        (Operation::Pack, true, _) => lanes!(v, |a: u32, b: u32| u64::from(a) | u64::from(b) << 32),
        (Operation::Pack, false, _) => {
            let half = from.bits() % 32;
            lanes!(v, |a: u32, b: u32| a & !(u32::MAX << half) | b << half)
        }
        _ if is_half(ty) || is_half(from) => return half::choose(function, v),
        _ if ty.is_pair() || from.is_pair() => return None,
        _ if ty.is_float() || from.is_float() => return real::choose(function, v),
        _ => return integer::choose(function, v),
    })
}
