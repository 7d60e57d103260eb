//! Instructions that see other lanes.

use super::allowed::Allowed::{self, Bits};
use super::form::{Case, Forms};
use super::operand::Operand::{self, Predicate, Range, Register};
use super::operand::{Int, S32, U32};

/// The ways to split a warp: the member mask of lane 0. The other lanes form a second group.
const GROUPS: [u32; 3] = [u32::MAX, 0x0000_ffff, 0x9249_0f01];

/// Statements that put each lane's member mask in `w3`.
fn set_mask(group: u32) -> String {
    let others = !group;
    format!(
        "bfe.u32 w3, {group:#x}, lane, 1; setp.ne.u32 p, w3, 0; selp.b32 w3, {group:#x}, {others:#x}, p;"
    )
}

/// The lanes in the same group as `lane`.
fn members(group: u32, lane: usize) -> impl Iterator<Item = usize> {
    (0..32).filter(move |other| group >> other & 1 == group >> lane & 1)
}

fn ballot(lanes: &mut dyn Iterator<Item = usize>) -> Allowed {
    Bits(lanes.map(|lane| 1 << lane).sum())
}

/// The lane that `lane` reads, if it is in range.
fn shuffle_source(mode: &str, lane: usize, [_, b, clamp, segment]: Case) -> Option<usize> {
    let [lane, b, clamp, segment] = [lane as u64, b, clamp, segment].map(|v| (v & 31) as i32);
    let (first, last) = (lane & segment, lane & segment | clamp & !segment);
    let source = match mode {
        "up" => return (lane - b >= last).then(|| (lane - b) as usize),
        "down" => lane + b,
        "bfly" => lane ^ b,
        _ => first | b & !segment,
    };
    (source <= last).then_some(source as usize)
}

#[test]
fn shuffles_respect_segments_and_clamps() {
    let mut forms = Forms::default();
    let operands = [Register(32), Operand::Count, Range(0, 31), Range(0, 31)];
    for mode in ["up", "down", "bfly", "idx"] {
        let shuffle = format!("mad.lo.u32 w0, %e, 256, %c; shfl.sync.{mode}.b32");
        forms.add_collective(
            &format!("{shuffle} %d, %a, %b, w0, -1;"),
            32,
            &operands,
            Box::new(move |warp, lane| {
                Bits(warp[shuffle_source(mode, lane, warp[lane]).unwrap_or(lane)][0])
            }),
        );
        forms.add_collective(
            &format!("{shuffle} w1|p, %a, %b, w0, 0xffffffff; selp.u32 %d, 1, 0, p;"),
            32,
            &operands,
            Box::new(move |warp, lane| {
                Bits(shuffle_source(mode, lane, warp[lane]).is_some().into())
            }),
        );
        // As compilers emit it for a width: all but the value are literals.
        for (width, distance) in [(32, 1), (32, 16), (16, 3), (8, 5), (4, 2), (2, 1)] {
            let (clamp, segment) = (if mode == "up" { 0 } else { 31 }, 32 - width);
            let control = segment << 8 | clamp;
            forms.add_collective(
                &format!("shfl.sync.{mode}.b32 %d, %a, {distance}, {control}, -1;"),
                32,
                &operands[..1],
                Box::new(move |warp, lane| {
                    let source = shuffle_source(mode, lane, [0, distance, clamp, segment]);
                    Bits(warp[source.unwrap_or(lane)][0])
                }),
            );
        }
    }
    forms.check();
}

#[test]
fn votes_and_matches_count_only_members() {
    type Vote = fn(usize, usize) -> bool;
    let votes: [(&str, Vote); 3] = [
        ("all", |ayes, voters| ayes == voters),
        ("any", |ayes, _| ayes > 0),
        ("uni", |ayes, voters| ayes == voters || ayes == 0),
    ];
    let mut forms = Forms::default();
    for group in GROUPS {
        let mask = set_mask(group);
        for (negation, aye) in [("", true), ("!", false)] {
            // Rarely true, so that whole groups often agree.
            let prepare = format!("{mask} setp.eq.u32 q, %a, 7;");
            let ayes = move |warp: &[Case], lane| -> Vec<usize> {
                members(group, lane)
                    .filter(|&l| (warp[l][0] == 7) == aye)
                    .collect()
            };
            for (mode, vote) in votes {
                forms.add_collective(
                    &format!(
                        "{prepare} vote.sync.{mode}.pred p, {negation}q, w3; selp.u32 %d, 1, 0, p;"
                    ),
                    32,
                    &[Range(0, 31)],
                    Box::new(move |warp, lane| {
                        Bits(vote(ayes(warp, lane).len(), members(group, lane).count()).into())
                    }),
                );
            }
        }
        forms.add_collective(
            &format!("{mask} vote.sync.ballot.b32 %d, %a, w3;"),
            32,
            &[Predicate],
            Box::new(move |warp, lane| {
                ballot(&mut members(group, lane).filter(|&l| warp[l][0] == 1))
            }),
        );
        // The 64-bit values differ only in their upper halves.
        for (bits, widen, value) in [
            (32, "mov.b32 w0, %a;", "w0"),
            (64, "mov.b64 x0, {7, %a};", "x0"),
        ] {
            let same = move |warp: &[Case], lane: usize| -> Vec<usize> {
                members(group, lane)
                    .filter(|&l| warp[l][0] == warp[lane][0])
                    .collect()
            };
            forms.add_collective(
                &format!("{mask} {widen} match.any.sync.b{bits} %d, {value}, w3;"),
                32,
                &[Range(0, 5)],
                Box::new(move |warp, lane| ballot(&mut same(warp, lane).into_iter())),
            );
            forms.add_collective(
                &format!("{mask} {widen} match.all.sync.b{bits} w1|q, {value}, w3; selp.u32 w2, 1, 0, q; mov.b64 %d, {{w1, w2}};"),
                64,
                &[Range(0, 1)],
                Box::new(move |warp, lane| match same(warp, lane).len() == members(group, lane).count() {
                    true => Allowed::pair(ballot(&mut members(group, lane)), Bits(1)),
                    false => Bits(0),
                }),
            );
        }
    }
    forms.check();
}

#[test]
fn reductions_fold_only_members() {
    type Fold = fn(i128, i128) -> i128;
    let table: [(&str, Int, Fold); 9] = [
        ("add.u32", U32, |a, b| a + b),
        ("add.s32", S32, |a, b| a + b),
        ("min.u32", U32, i128::min),
        ("min.s32", S32, i128::min),
        ("max.u32", U32, i128::max),
        ("max.s32", S32, i128::max),
        ("and.b32", U32, |a, b| a & b),
        ("or.b32", U32, |a, b| a | b),
        ("xor.b32", U32, |a, b| a ^ b),
    ];
    let mut forms = Forms::default();
    for group in GROUPS {
        for (operation, int, fold) in table {
            forms.add_collective(
                &format!("{} redux.sync.{operation} %d, %a, w3;", set_mask(group)),
                32,
                &[Register(32)],
                Box::new(move |warp, lane| {
                    let values = members(group, lane).map(|l| int.value(warp[l][0]));
                    Allowed::int(values.reduce(fold).unwrap())
                }),
            );
        }
    }
    forms.check();
}
