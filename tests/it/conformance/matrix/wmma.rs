//! `wmma`, from memory to memory, as its fragments are opaque.

use fastrand::Rng;

use super::{Case, Matrix, WARPS, bits, pack, product, random, registers};

/// A matrix in memory, with `stride` numbers from one row or column to the next.
fn laid_out(ty: &str, matrix: &Matrix, layout: &str, stride: usize) -> Vec<u8> {
    let at = |line: usize, index: usize| match layout {
        "row" => matrix[line].get(index).copied(),
        _ => matrix.get(index).map(|row| row[line]),
    };
    let lines = if layout == "row" {
        matrix.len()
    } else {
        matrix[0].len()
    };
    pack(
        ty,
        (0..lines * stride).map(|index| at(index / stride, index % stride).unwrap_or(0.0)),
    )
}

fn case(
    rng: &mut Rng,
    [m, n, k]: [usize; 3],
    [dt, ft, ct]: [&str; 3],
    layouts: [&str; 4],
    operation: &str,
) -> Case {
    let (shape, is_padded) = (format!("m{m}n{n}k{k}"), rng.bool());
    let space = rng.choice(["", ".global"]).unwrap();
    let parts = [
        ("a", ft, m, k),
        ("b", ft, k, n),
        ("c", ct, m, n),
        ("d", dt, m, n),
    ];
    let stride = |part: usize| {
        let (_, ty, rows, columns) = parts[part];
        (if layouts[part] == "row" {
            columns
        } else {
            rows
        }) + usize::from(is_padded) * 256 / bits(ty)
    };
    let (mut buffers, mut expected): ([Vec<u8>; 5], _) = (Default::default(), Vec::new());
    for _ in 0..WARPS {
        let given = [0, 1, 2].map(|part| random(rng, parts[part].1, parts[part].2, parts[part].3));
        for (part, matrix) in given.iter().enumerate() {
            buffers[part].extend(laid_out(parts[part].1, matrix, layouts[part], stride(part)));
        }
        let d = product(&given[0], &given[1], &given[2], operation.contains("xor"));
        expected.extend(laid_out(dt, &d, layouts[3], stride(3)));
    }
    buffers[4] = vec![0; expected.len()];

    let [a, b, c, d] = parts.map(|(name, ty, rows, columns)| match (name, ty) {
        ("a" | "b", "f16") => registers(name, 8),
        _ => registers(name, rows * columns * bits(ty) / bits(ty).max(32) / 32),
    });
    let transfer = |part: usize, operands: String| {
        let ((name, ty, ..), layout, buffer) = (parts[part], layouts[part], part + part / 3);
        let verb = if name == "d" { "store" } else { "load" };
        let stride = if is_padded {
            format!(", {}", stride(part))
        } else {
            String::new()
        };
        format!(
            "mad.wide.u32 at, warp, {}, p{buffer}; wmma.{verb}.{name}.sync.aligned.{layout}.{shape}{space}.{ty} {operands}{stride};\n",
            buffers[buffer].len() / WARPS
        )
    };
    let types = if ft == "f16" {
        format!("{dt}.{ct}")
    } else {
        format!("{dt}.{ft}.{ft}.{ct}")
    };
    let body = [
        format!(".reg .b{} a<8>, b<8>, c<8>, d<8>;\n", bits(ft).max(32)),
        transfer(0, format!("{a}, [at]")),
        transfer(1, format!("{b}, [at]")),
        transfer(2, format!("{c}, [at]")),
        format!(
            "wmma.mma{operation}.sync.aligned.{}.{}.{shape}.{types} {d}, {a}, {b}, {c};\n",
            layouts[0], layouts[1]
        ),
        transfer(3, format!("[at], {d}")),
    ];
    Case {
        body: body.concat(),
        buffers,
        expected,
    }
}

pub fn cases() -> Vec<Case> {
    type Shapes = &'static [[usize; 3]];
    const WIDE: Shapes = &[[16, 16, 16], [8, 32, 16], [32, 8, 16]];
    // The types of `D`, of the factors and of `C`, the shapes, and the operation on single bits.
    const FAMILIES: [([&str; 3], Shapes, &str); 13] = [
        (["f16", "f16", "f16"], WIDE, ""),
        (["f32", "f16", "f16"], WIDE, ""),
        (["f16", "f16", "f32"], WIDE, ""),
        (["f32", "f16", "f32"], WIDE, ""),
        (["f32", "bf16", "f32"], WIDE, ""),
        (["s32", "s8", "s32"], WIDE, ""),
        (["s32", "u8", "s32"], WIDE, ""),
        (["f32", "tf32", "f32"], &[[16, 16, 8]], ""),
        (["f64", "f64", "f64"], &[[8, 8, 4]], ""),
        (["s32", "s4", "s32"], &[[8, 8, 32]], ""),
        (["s32", "u4", "s32"], &[[8, 8, 32]], ""),
        (["s32", "b1", "s32"], &[[8, 8, 128]], ".xor.popc"),
        (["s32", "b1", "s32"], &[[8, 8, 128]], ".and.popc"),
    ];
    let (rng, mut cases) = (&mut Rng::with_seed(2), Vec::new());
    for (types, shapes, operation) in FAMILIES {
        for (&shape, choice) in shapes
            .iter()
            .flat_map(|shape| (0..4).map(move |choice| (shape, choice)))
        {
            let factors = if bits(types[1]) < 8 { 2 } else { choice };
            let layouts =
                [factors % 2, factors / 2, choice % 2, choice / 2].map(|it| ["row", "col"][it]);
            cases.push(case(rng, shape, types, layouts, operation));
        }
    }
    cases
}
