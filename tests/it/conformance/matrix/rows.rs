//! `ldmatrix`, `stmatrix` and `movmatrix`.

use std::fmt::Write;

use super::{Case, WARPS, registers};

/// The halves in one warp's four tiles.
const HALVES: usize = 4 * 64;

/// Lane `l` gives the address of this row of its warp's memory.
fn row_of(lane: usize) -> usize {
    lane * 5 % 32
}

/// The row and column in a tile of one of a lane's two halves.
fn place(lane: usize, half: usize, is_transposed: bool) -> (usize, usize) {
    let (row, column) = (lane / 4, lane % 4 * 2 + half);
    if is_transposed {
        (column, row)
    } else {
        (row, column)
    }
}

/// Each thread starts with eight halves that hold their own index, in `r0` to `r3`, and must end with
/// those that `source` gives for its lane and theirs.
fn case(statements: &str, source: impl Fn(usize, usize) -> usize) -> Case {
    let mut body = String::from(
        ".reg .b32 r<4>, own, row; .reg .b64 generic; .shared .align 16 .b8 tiles[1024];
        mov.u32 own, tiles; mul.lo.u32 row, t, 5; and.b32 row, row, 31; mad.lo.u32 row, warp, 32, row;
        mad.lo.u32 row, row, 16, own; mad.lo.u32 own, t, 16, own;
        cvt.u64.u32 generic, row; cvta.shared.u64 generic, generic;
        mad.wide.u32 at, t, 16, p0; ld.v4.b32 {r0, r1, r2, r3}, [at];
        st.shared.v4.b32 [own], {r0, r1, r2, r3}; bar.sync 0;\n",
    );
    let _ = write!(
        body,
        "{statements}\nmad.wide.u32 at, t, 16, p4; st.v4.b32 [at], {{r0, r1, r2, r3}};"
    );
    let halves = |value: &dyn Fn(usize) -> usize| -> Vec<u8> {
        (0..WARPS * HALVES)
            .flat_map(|index| (value(index) as u16).to_le_bytes())
            .collect()
    };
    let expected = halves(&|index| index / HALVES * HALVES + source(index % HALVES / 8, index % 8));
    Case {
        body,
        buffers: [
            halves(&|index| index),
            vec![],
            vec![],
            vec![],
            halves(&|_| 0),
        ],
        expected,
    }
}

pub fn cases() -> Vec<Case> {
    let mut cases = vec![case(
        "movmatrix.sync.aligned.m8n8.trans.b16 r0, r0;",
        |lane, half| {
            let (row, column) = place(lane, half, true);
            if half < 2 {
                (4 * row + column / 2) * 8 + column % 2
            } else {
                8 * lane + half
            }
        },
    )];
    let ways = [
        ("", ".shared", "row"),
        (".trans", ".shared", "row"),
        ("", "", "generic"),
    ];
    for (count, (trans, space, address)) in [1, 2, 4]
        .into_iter()
        .flat_map(|count| ways.map(|way| (count, way)))
    {
        let (form, tiles) = (
            format!("sync.aligned.m8n8.x{count}{trans}{space}.b16"),
            registers("r", count),
        );
        let loaded = move |lane: usize, half: usize| {
            let (row, column) = place(lane, half % 2, !trans.is_empty());
            (half / 2 < count).then(|| 8 * row_of(half / 2 * 8 + row) + column)
        };
        cases.push(case(
            &format!("ldmatrix.{form} {tiles}, [{address}];"),
            |lane, half| loaded(lane, half).unwrap_or(8 * lane + half),
        ));
        let store = format!(
            "stmatrix.{form} [{address}], {tiles}; bar.sync 0; ld.shared.v4.b32 {{r0, r1, r2, r3}}, [own];"
        );
        cases.push(case(&store, |lane, half| {
            let own = 8 * lane + half;
            (0..HALVES)
                .find(|index| loaded(index / 8, index % 8) == Some(own))
                .unwrap_or(own)
        }));
    }
    cases
}
