//! Integer arithmetic, modelled on 128-bit numbers.

use super::allowed::Allowed;
use super::form::{Forms, opcodes};
use super::operand::{Int, Operand, S32, U32, mask};

/// A function of the operands' values. `None` is a result that the ISA leaves open.
type Arithmetic = fn(Int, [i128; 3]) -> Option<i128>;

fn add(forms: &mut Forms, opcode: &str, int: Int, arity: usize, function: Arithmetic) {
    forms.add(
        &format!("{opcode}.{}", int.name()),
        int.bits,
        &vec![Operand::Int(int); arity],
        Box::new(move |[a, b, c, _]| {
            function(int, [a, b, c].map(|v| int.value(v))).map_or(Allowed::Anything, Allowed::int)
        }),
    );
}

/// The upper half of a product. Wrapping loses nothing of its 128 bits.
fn high(int: Int, a: i128, b: i128) -> i128 {
    a.wrapping_mul(b) >> int.bits
}

#[test]
fn arithmetic_wraps_and_saturates() {
    let every_type: [(&str, usize, Arithmetic); 11] = [
        ("add", 2, |_, [a, b, _]| Some(a + b)),
        ("sub", 2, |_, [a, b, _]| Some(a - b)),
        ("mul.lo", 2, |_, [a, b, _]| Some(a.wrapping_mul(b))),
        ("mul.hi", 2, |t, [a, b, _]| Some(high(t, a, b))),
        ("mad.lo", 3, |_, [a, b, c]| {
            Some(a.wrapping_mul(b).wrapping_add(c))
        }),
        ("mad.hi", 3, |t, [a, b, c]| Some(high(t, a, b) + c)),
        ("sad", 3, |_, [a, b, c]| Some((a - b).abs() + c)),
        ("min", 2, |_, [a, b, _]| Some(a.min(b))),
        ("max", 2, |_, [a, b, _]| Some(a.max(b))),
        // Compilers emit these for C's `/` and `%`, so they truncate.
        ("div", 2, |t, [a, b, _]| {
            a.checked_div(b).filter(|&q| t.saturate(q) == q)
        }),
        ("rem", 2, |_, [a, b, _]| a.checked_rem(b)),
    ];
    let only_s32: [(&str, usize, Arithmetic); 5] = [
        ("add.sat", 2, |t, [a, b, _]| Some(t.saturate(a + b))),
        ("sub.sat", 2, |t, [a, b, _]| Some(t.saturate(a - b))),
        ("mad.hi.sat", 3, |t, [a, b, c]| {
            Some(t.saturate(high(t, a, b) + c))
        }),
        ("min.relu", 2, |_, [a, b, _]| Some(a.min(b).max(0))),
        ("max.relu", 2, |_, [a, b, _]| Some(a.max(b).max(0))),
    ];
    let mut forms = Forms::default();
    for int in Int::of_widths(&[16, 32, 64]) {
        for (opcode, arity, function) in every_type {
            add(&mut forms, opcode, int, arity, function);
        }
        if int.signed {
            add(&mut forms, "abs", int, 1, |_, [a, ..]| Some(a.abs()));
            add(&mut forms, "neg", int, 1, |_, [a, ..]| Some(-a));
        }
    }
    for (opcode, arity, function) in only_s32 {
        add(&mut forms, opcode, S32, arity, function);
    }
    forms.check();
}

#[test]
fn wide_and_24_bit_products_keep_the_right_bits() {
    let mut forms = Forms::default();
    for int in Int::of_widths(&[16, 32]) {
        let wide = Int::new(2 * int.bits, int.signed);
        let operands = [int, int, wide].map(Operand::Int);
        for (opcode, arity) in [("mul", 2), ("mad", 3)] {
            forms.add(
                &format!("{opcode}.wide.{}", int.name()),
                wide.bits,
                &operands[..arity],
                Box::new(move |[a, b, c, _]| {
                    Allowed::int(int.value(a) * int.value(b) + wide.value(c))
                }),
            );
        }
    }
    let mut codes = opcodes(&[&["mul24", "mad24"], &["lo", "hi"], &["u32", "s32"]]);
    codes.push("mad24.hi.sat.s32".into());
    for code in codes {
        let factor = Int::new(24, code.ends_with("s32"));
        let shift = if code.contains("hi") { 16 } else { 0 };
        let (saturate, arity) = (code.contains("sat"), 2 + usize::from(code.contains("mad")));
        forms.add(
            &code,
            32,
            &[Operand::Int(S32); 3][..arity],
            Box::new(move |[a, b, c, _]| {
                let sum = ((factor.value(a) * factor.value(b)) >> shift) + S32.value(c);
                Allowed::int(if saturate { S32.saturate(sum) } else { sum })
            }),
        );
    }
    forms.check();
}

/// Each form gets its flag from `%e`, and is run once for its result and once for the flag it leaves.
///
/// A subtraction adds the complement, so its flag is 1 when there is no borrow. The ISA does not
/// spell that out, but NVRTC's 128-bit division depends on it.
#[test]
fn carries_and_borrows_share_one_flag() {
    let mut forms = Forms::default();
    let mut codes = opcodes(&[&["add", "sub", "mad.lo", "mad.hi"], &["cc"]]);
    codes.extend(opcodes(&[
        &["addc", "subc", "madc.lo", "madc.hi"],
        &["", "cc"],
    ]));
    for int in Int::of_widths(&[32, 64]) {
        for code in &codes {
            let (bits, name) = (int.bits, int.name());
            let (subtracts, multiplies) = (code.starts_with("sub"), code.starts_with("mad"));
            let (takes, gives) = (code[3..].starts_with('c'), code.ends_with("cc"));
            let upper = code.contains("hi");
            let exact = move |[a, b, c, flag]: [u64; 4]| {
                let (x, y) = (int.value(a), int.value(b));
                let (left, right) = match (subtracts, multiplies) {
                    (true, _) => (a, !b),
                    (_, true) if upper => (high(int, x, y) as u64, c),
                    (_, true) => (x.wrapping_mul(y) as u64, c),
                    _ => (a, b),
                };
                let carry = if takes { flag } else { u64::from(subtracts) };
                i128::from(left & mask(bits)) + i128::from(right & mask(bits)) + i128::from(carry)
            };
            let sources = if multiplies { "%a, %b, %c" } else { "%a, %b" };
            let sink = if bits == 32 { "w2" } else { "x2" };
            let mut operands = [Operand::Int(int); 4];
            operands[3] = Operand::Range(0, 1);
            for set in ["add.cc.u32 w0, %e, -1;", "sub.cc.u32 w0, %e, 1;"] {
                forms.add(
                    &format!("{set} {code}.{name} %d, {sources};"),
                    bits,
                    &operands,
                    Box::new(move |case| Allowed::int(exact(case))),
                );
                forms.add(
                    &format!("{set} {code}.{name} {sink}, {sources}; addc.u32 %d, 0, 0;"),
                    32,
                    &operands,
                    Box::new(move |case| match gives {
                        true => Allowed::int(exact(case) >> bits),
                        false => Allowed::Bits(case[3]),
                    }),
                );
            }
        }
    }
    forms.check();
}

/// The `index`th element of a packed word.
fn element(int: Int, word: u64, index: u32) -> i128 {
    int.value(word >> (index * int.bits))
}

#[test]
fn dot_products_extend_each_element() {
    let mut forms = Forms::default();
    for (opcode, count, first) in [("dp4a", 4, 0), ("dp2a.lo", 2, 0), ("dp2a.hi", 2, 2)] {
        for (left, right) in [(U32, U32), (U32, S32), (S32, U32), (S32, S32)] {
            let (x, y) = (Int::new(32 / count, left.signed), Int::new(8, right.signed));
            forms.add(
                &format!("{opcode}.{}.{}", left.name(), right.name()),
                32,
                &[Operand::Int(U32); 3],
                Box::new(move |[a, b, c, _]| {
                    let products = (0..count).map(|i| element(x, a, i) * element(y, b, first + i));
                    Allowed::int(products.sum::<i128>() + i128::from(c))
                }),
            );
        }
    }
    forms.check();
}

#[test]
fn packed_integers_stay_apart() {
    type Elementwise = fn(i128, i128) -> i128;
    let pack = |int: Int, results: &mut dyn Iterator<Item = i128>| {
        let place = |(r, i): (i128, u32)| (r as u64 & mask(int.bits)) << (i * int.bits);
        Allowed::Bits(results.zip(0..).map(place).sum())
    };
    let mut forms = Forms::default();

    let pairs: [(&str, Elementwise); 5] = [
        ("add", |a, b| a + b),
        ("min", |a, b| a.min(b)),
        ("max", |a, b| a.max(b)),
        ("min.relu", |a, b| a.min(b).max(0)),
        ("max.relu", |a, b| a.max(b).max(0)),
    ];
    for int in Int::of_widths(&[16]) {
        for (opcode, function) in pairs.into_iter().take(if int.signed { 5 } else { 3 }) {
            forms.add(
                &format!("{opcode}.{}x2", int.name()),
                32,
                &[Operand::Register(32); 2],
                Box::new(move |[a, b, ..]| {
                    let each = |i| function(element(int, a, i), element(int, b, i));
                    pack(int, &mut (0..2).map(each))
                }),
            );
        }
    }

    // The video instructions behind `__vadd4` and its kin.
    let video: [(&str, &str, Elementwise); 9] = [
        ("vadd", "", |a, b| a + b),
        ("vsub", "", |a, b| a - b),
        ("vavrg", "", |a, b| (a + b + i128::from(a + b >= 0)) >> 1),
        ("vabsdiff", "", |a, b| (a - b).abs()),
        ("vmin", "", |a, b| a.min(b)),
        ("vmax", "", |a, b| a.max(b)),
        ("vset", ".eq", |a, b| (a == b).into()),
        ("vset", ".lt", |a, b| (a < b).into()),
        ("vset", ".ge", |a, b| (a >= b).into()),
    ];
    for int in Int::of_widths(&[8, 16]) {
        let (count, word) = (32 / int.bits, Int::new(32, int.signed).name());
        for (opcode, comparison, function) in video {
            let (types, endings) = match comparison {
                "" => (3, &["", ".sat", ".add"][..]),
                _ => (2, &["", ".add"][..]),
            };
            let types = format!(".{word}").repeat(types);
            for &ending in endings {
                forms.add(
                    &format!("{opcode}{count}{types}{comparison}{ending}"),
                    32,
                    &[Operand::Register(32); 3],
                    Box::new(move |[a, b, c, _]| {
                        let each = |i| function(element(int, a, i), element(int, b, i));
                        let mut results = (0..count).map(each);
                        match ending {
                            ".add" => Allowed::int(results.sum::<i128>() + i128::from(c)),
                            ".sat" => pack(int, &mut results.map(|r| int.saturate(r))),
                            _ => pack(int, &mut results),
                        }
                    }),
                );
            }
        }
    }
    forms.check();
}

#[test]
fn video_instructions_select_merge_shift_and_multiply() {
    fn byte(word: u32, index: usize) -> u8 {
        word.to_le_bytes()[index]
    }
    fn signed(word: u32) -> i64 {
        (word as i32).into()
    }
    fn high(word: u32) -> i64 {
        ((word >> 16) as i16).into()
    }
    fn clamped(number: i64) -> u32 {
        number.clamp(i32::MIN.into(), i32::MAX.into()) as u32
    }
    type Model = fn(u32, u32, u32) -> u32;
    let table: [(&str, Model); 16] = [
        ("vadd.s32.s32.s32.sat %d, %a, %b", |a, b, _| {
            clamped(signed(a) + signed(b))
        }),
        ("vsub.u32.u32.s32.sat %d, %a.b1, %b.h1", |a, b, _| {
            (i64::from(byte(a, 1)) - high(b)).max(0) as u32
        }),
        (
            "vabsdiff.u32.u32.u32.add %d, %a.b0, %b.b3, %c",
            |a, b, c| c.wrapping_add(byte(a, 0).abs_diff(byte(b, 3)).into()),
        ),
        ("vmin.s32.s32.s32.max %d, %a, %b, %c", |a, b, c| {
            signed(a).min(signed(b)).max(signed(c)) as u32
        }),
        ("vmax.u32.u32.u32.min %d, %a, %b, %c", |a, b, c| {
            a.max(b).min(c)
        }),
        ("vadd.u32.u32.u32.sat %d.b2, %a.b0, %b.b1, %c", |a, b, c| {
            c & 0xff00_ffff | u32::from(byte(a, 0).saturating_add(byte(b, 1))) << 16
        }),
        ("vsub.u32.u32.u32 %d.h1, %a.h0, %b.h0, %c", |a, b, c| {
            c & 0xffff | a.wrapping_sub(b) << 16
        }),
        ("vshl.u32.u32.u32.wrap %d, %a, %b", |a, b, _| a << (b % 32)),
        ("vshr.s32.s32.u32.clamp %d, %a, %b.b0", |a, b, _| {
            (signed(a) >> byte(b, 0).min(32)) as u32
        }),
        ("vset.s32.u32.lt.add %d, %a, %b.h0, %c", |a, b, c| {
            c.wrapping_add((signed(a) < i64::from(b as u16)).into())
        }),
        ("vmad.u32.u32.u32 %d, %a, %b, %c", |a, b, c| {
            a.wrapping_mul(b).wrapping_add(c)
        }),
        ("vmad.s32.s32.s32.sat %d, -%a, %b.h1, %c", |a, b, c| {
            clamped(signed(c) - signed(a) * high(b))
        }),
        (
            "vmad.u32.u32.u32.po.shr7 %d, %a.b0, %b.h0, %c",
            |a, b, c| {
                ((u64::from(byte(a, 0)) * u64::from(b as u16) + u64::from(c) + 1) >> 7) as u32
            },
        ),
        ("vadd2.u32.u32.u32 %d.h0, %a.h13, %b.h20, %c", |a, b, c| {
            c & 0xffff_0000 | (b >> 16).wrapping_add(a) & 0xffff
        }),
        ("vmax4.u32.u32.u32 %d.b20, %a.b0123, %b, %c", |a, b, c| {
            let larger = |index| byte(a, 3 - index).max(byte(b, index));
            u32::from_le_bytes([larger(0), byte(c, 1), larger(2), byte(c, 3)])
        }),
        ("vabsdiff4.u32.u32.u32.add %d.b31, %a, %b, %c", |a, b, c| {
            let distance = |index| u32::from(byte(a, index).abs_diff(byte(b, index)));
            c.wrapping_add(distance(1) + distance(3))
        }),
    ];
    let mut forms = Forms::default();
    for (code, model) in table {
        forms.add(
            &format!("{code};"),
            32,
            &[Operand::Register(32); 3],
            Box::new(move |[a, b, c, _]| Allowed::Bits(model(a as u32, b as u32, c as u32).into())),
        );
    }
    forms.check();
}
