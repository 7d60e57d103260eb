//! `mma` and `mma.sp`, with each fragment laid out as the ISA says.

use std::fmt::Write;

use fastrand::Rng;

use super::{Case, Matrix, WARPS, bits, pack, product, random, registers};

/// The row and column of a lane's n-th element.
type Layout<'a> = &'a dyn Fn(usize, usize) -> (usize, usize);

struct Form {
    shape: [usize; 3],
    /// Of `D`, `A`, `B` and `C`.
    types: [&'static str; 4],
    suffix: &'static str,
    /// The sparsity selector.
    selector: Option<usize>,
}

fn fragments(ty: &str, matrix: &Matrix, each: usize, layout: Layout<'_>) -> Vec<u8> {
    let places = (0..32).flat_map(|lane| (0..each).map(move |index| layout(lane, index)));
    pack(ty, places.map(|(row, column)| matrix[row][column]))
}

/// Thins `a` out. Gives the elements that are kept, and each row's indices, four bits to a chunk.
fn thin(rng: &mut Rng, ty: &str, a: &mut Matrix) -> (Matrix, Vec<u64>) {
    let (chunk, unit) = match bits(ty) {
        32 => (2, 1),
        4 => (8, 2),
        _ => (4, 1),
    };
    let thin_row = |row: &mut Vec<f64>| {
        let (mut kept, mut indices) = (Vec::new(), 0);
        for (number, chunk) in row.chunks_mut(chunk).enumerate() {
            let (code, chosen) = match rng.choice([4, 8, 9, 12, 13, 14]).unwrap() {
                code if bits(ty) == 32 => [(4, vec![0]), (14, vec![1])][code % 2].clone(),
                code => (code, vec![code % 4, code / 4]),
            };
            indices |= (code as u64) << (4 * number);
            for (index, element) in chunk.iter_mut().enumerate() {
                match chosen.contains(&(index / unit)) {
                    true => kept.push(*element),
                    false => *element = 0.0,
                }
            }
        }
        (kept, indices)
    };
    a.iter_mut().map(thin_row).unzip()
}

/// What a lane holds of those indices. The lanes that the selector passes over hold nonsense.
fn metadata(ty: &str, indices: &[u64], holders: usize, selector: usize, lane: usize) -> u32 {
    let (upper, lower, own) = (indices[lane / 4], indices[lane / 4 + 8], lane % holders);
    match bits(ty) {
        _ if lane % 4 / holders != selector => 0x4444_4444,
        16.. => (upper >> (16 * own) & 0xffff | lower >> (16 * own) << 16) as u32,
        _ => ([upper, lower][own % 2] >> (32 * (own / 2))) as u32,
    }
}

/// The kernel that loads each thread's registers, runs `instruction`, and stores its results.
fn body(instruction: &str, buffers: &[Vec<u8>; 5], is_wide: bool, in_place: bool) -> String {
    let (mut text, size) = (String::new(), if is_wide { 8 } else { 4 });
    let count = |index: usize| buffers[index].len() / (32 * WARPS * size);
    let names = ["a", "b", "c", "e", if in_place { "c" } else { "d" }];
    let _ = write!(text, ".reg .b{} a<8>, b<8>, c<8>, d<8>, e<1>;", 8 * size);
    for (index, name) in names.into_iter().enumerate() {
        if index == 4 {
            let [d, a, b, c] = [4, 0, 1, 2].map(|index| registers(names[index], count(index)));
            let _ = write!(
                text,
                "\n{}\n",
                instruction.replace('@', &format!("{d}, {a}, {b}, {c}"))
            );
        }
        let _ = write!(
            text,
            "mad.wide.u32 at, t, {}, p{index};",
            count(index) * size
        );
        for register in 0..count(index) {
            let (ty, offset) = (8 * size, register * size);
            let _ = match index {
                4 => write!(text, "st.b{ty} [at+{offset}], {name}{register};"),
                _ => write!(text, "ld.b{ty} {name}{register}, [at+{offset}];"),
            };
        }
    }
    text
}

impl Form {
    fn case(&self, rng: &mut Rng) -> Case {
        let Form {
            shape: [m, n, k],
            types: [dt, at, bt, ct],
            suffix,
            selector,
        } = *self;
        let held = (32 / bits(at)).max(1);
        let of_a = |lane: usize, i: usize| {
            (
                lane / 4 + 8 * (i / held % 2),
                lane % 4 * held + i % held + 4 * held * (i / held / 2),
            )
        };
        let of_b =
            |lane: usize, i: usize| (lane % 4 * held + i % held + 4 * held * (i / held), lane / 4);
        let of_c = |lane: usize, i: usize| (lane / 4 + 8 * (i / 2), lane % 4 * 2 + i % 2);
        let (mut buffers, mut expected): ([Vec<u8>; 5], _) = (Default::default(), Vec::new());
        for _ in 0..WARPS {
            let (mut a, b, mut c) = (
                random(rng, at, m, k),
                random(rng, bt, k, n),
                random(rng, ct, m, n),
            );
            if ct == "s32" {
                (c[0][0], c[1][1]) = (f64::from(i32::MAX - 9), f64::from(i32::MIN + 9));
            }
            let mut stored = a.clone();
            if let Some(selector) = selector {
                let indices;
                (stored, indices) = thin(rng, at, &mut a);
                let word =
                    |lane| metadata(at, &indices, self.holders(), selector, lane).to_le_bytes();
                buffers[3].extend((0..32).flat_map(word));
            }
            buffers[0].extend(fragments(at, &stored, m * stored[0].len() / 32, &of_a));
            buffers[1].extend(fragments(bt, &b, k * n / 32, &of_b));
            buffers[2].extend(fragments(ct, &c, m * n / 32, &of_c));
            let mut d = product(&a, &b, &c, suffix.contains("xor"));
            if suffix == ".satfinite" {
                d.iter_mut()
                    .flatten()
                    .for_each(|sum| *sum = f64::from(*sum as i32));
            }
            expected.extend(fragments(dt, &d, m * n / 32, &of_c));
        }
        buffers[4] = vec![0; expected.len()];
        let (sparse, more) = selector.map_or(("", String::new()), |it| {
            (".sp::ordered_metadata", format!(", e0, {it}"))
        });
        let instruction = format!(
            "mma{sparse}.sync.aligned.m{m}n{n}k{k}.row.col.{dt}.{at}.{bt}.{ct}{suffix} @{more};"
        );
        Case {
            body: body(&instruction, &buffers, at == "f64", rng.bool()),
            buffers,
            expected,
        }
    }

    /// How many of a row's four lanes hold indices.
    fn holders(&self) -> usize {
        let (k, bits) = (self.shape[2], bits(self.types[1]));
        k * bits / if bits >= 16 { 256 } else { 128 }
    }
}

/// `m8n8k4` on `f16`: four products, each in two groups of four lanes.
fn by_quads(rng: &mut Rng, [dt, ct]: [&str; 2], [a_layout, b_layout]: [&str; 2]) -> Case {
    let line = |lane: usize, index: usize| index + 4 * (lane / 16);
    let of_a = |lane, i| {
        if a_layout == "row" {
            (line(lane, lane % 4), i)
        } else {
            (line(lane, i), lane % 4)
        }
    };
    let of_b = |lane, i| {
        if b_layout == "row" {
            (lane % 4, line(lane, i))
        } else {
            (i, line(lane, lane % 4))
        }
    };
    let of_c = |ty: &str, lane: usize, i: usize| match ty {
        "f16" => (line(lane, lane % 4), i),
        _ => (
            line(lane, (lane & 1) + (i & 2)),
            (i & 4) + (lane & 2) + (i & 1),
        ),
    };
    let (mut buffers, mut expected): ([Vec<u8>; 5], _) = (Default::default(), Vec::new());
    for _ in 0..WARPS {
        let quads = [(); 4].map(|()| {
            let [a, b, c] =
                [(8, 4), (4, 8), (8, 8)].map(|(rows, columns)| random(rng, "f16", rows, columns));
            let d = product(&a, &b, &c, false);
            [a, b, c, d]
        });
        let held = |ty, matrix: usize, each, layout: Layout<'_>| {
            let places =
                (0..32).flat_map(|lane| (0..each).map(move |i| (lane / 4 % 4, layout(lane, i))));
            pack(
                ty,
                places.map(|(quad, (row, column))| quads[quad][matrix][row][column]),
            )
        };
        buffers[0].extend(held("f16", 0, 4, &of_a));
        buffers[1].extend(held("f16", 1, 4, &of_b));
        buffers[2].extend(held(ct, 2, 8, &|lane, i| of_c(ct, lane, i)));
        expected.extend(held(dt, 3, 8, &|lane, i| of_c(dt, lane, i)));
    }
    buffers[4] = vec![0; expected.len()];
    let instruction = format!("mma.sync.aligned.m8n8k4.{a_layout}.{b_layout}.{dt}.f16.f16.{ct} @;");
    Case {
        body: body(&instruction, &buffers, false, dt == ct),
        buffers,
        expected,
    }
}

pub fn cases() -> Vec<Case> {
    type Names = &'static [&'static str];
    // The types of the factors and of the sums, suffixes, each dense `m` and `k`, and each sparse `k`.
    type Family = (Names, Names, Names, &'static [[usize; 2]], &'static [usize]);
    const WRAPPING: Names = &["", ".satfinite"];
    const FAMILIES: [Family; 8] = [
        (
            &["f16"],
            &["f16", "f32"],
            &[""],
            &[[16, 8], [16, 16]],
            &[16, 32],
        ),
        (&["bf16"], &["f32"], &[""], &[[16, 8], [16, 16]], &[16, 32]),
        (&["tf32"], &["f32"], &[""], &[[16, 4], [16, 8]], &[8, 16]),
        (
            &["f64"],
            &["f64"],
            &["", ".rz"],
            &[[8, 4], [16, 4], [16, 8], [16, 16]],
            &[],
        ),
        (
            &["e4m3", "e5m2"],
            &["f16", "f32"],
            &[""],
            &[[16, 16], [16, 32]],
            &[64],
        ),
        (
            &["s8", "u8"],
            &["s32"],
            WRAPPING,
            &[[8, 16], [16, 16], [16, 32]],
            &[32, 64],
        ),
        (
            &["s4", "u4"],
            &["s32"],
            WRAPPING,
            &[[8, 32], [16, 32], [16, 64]],
            &[64, 128],
        ),
        (
            &["b1"],
            &["s32"],
            &[".xor.popc", ".and.popc"],
            &[[8, 128], [16, 128], [16, 256]],
            &[],
        ),
    ];
    let (rng, mut cases) = (&mut Rng::with_seed(1), Vec::new());
    for (factors, sums, suffixes, dense, sparse) in FAMILIES {
        let pairs = factors
            .iter()
            .flat_map(|&a| factors.iter().map(move |&b| (a, b)));
        for ((a, b), &sum) in pairs.flat_map(|pair| sums.iter().map(move |sum| (pair, sum))) {
            for &suffix in suffixes {
                let form = |m, k, selector| Form {
                    shape: [m, 8, k],
                    types: [sum, a, b, sum],
                    suffix,
                    selector,
                };
                cases.extend(dense.iter().map(|&[m, k]| form(m, k, None).case(rng)));
                for &k in sparse.iter().filter(|_| sum != "f16" || a == "f16") {
                    let selectors = 0..4 / form(16, k, None).holders();
                    cases.extend(selectors.map(|selector| form(16, k, Some(selector)).case(rng)));
                }
            }
        }
    }
    for types in [["f16", "f16"], ["f32", "f16"], ["f32", "f32"]] {
        let layouts = [
            ["row", "row"],
            ["row", "col"],
            ["col", "row"],
            ["col", "col"],
        ];
        cases.extend(layouts.map(|layouts| by_quads(rng, types, layouts)));
    }
    cases
}
