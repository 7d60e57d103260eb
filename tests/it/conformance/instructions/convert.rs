//! `cvt`, between every two types.

use super::allowed::{Allowed, Modifiers};
use super::form::{Forms, opcodes};
use super::operand::{Int, Operand, S32, mask};
use crate::conformance::real::Format::{self, Bf16, E4m3, E5m2, F16, F32, F64};
use crate::conformance::real::{Real, Round};

const WIDTHS: &[u32] = &[8, 16, 32, 64];
const FLOATS: [Format; 4] = [F16, Bf16, F32, F64];
const MODES: &[&str] = &["rn", "rz", "rm", "rp"];
const WHOLE_MODES: &[&str] = &["rni", "rzi", "rmi", "rpi"];

/// The opcodes that convert with any of `modes`, with `.ftz` and `.sat` where `floats` allow them.
fn conversions(modes: &[&str], floats: &[Format], to: &str, from: &str) -> Vec<String> {
    let ftz = &["", "ftz"][..1 + usize::from(floats.contains(&F32))];
    let sat = &["", "sat"][..1 + usize::from(!floats.contains(&Bf16))];
    opcodes(&[&["cvt"], modes, ftz, sat, &[to], &[from]])
}

/// The modifiers as they apply to one side: `.ftz` touches only f32.
fn for_side(opcode: &str, format: Format) -> Modifiers {
    let mut modifiers = Modifiers::of(opcode);
    modifiers.ftz &= format == F32;
    modifiers
}

fn whole(value: f64, mode: Round) -> f64 {
    match mode {
        Round::TowardZero => value.trunc(),
        Round::TowardNegative => value.floor(),
        Round::TowardPositive => value.ceil(),
        _ => value.round_ties_even(),
    }
}

#[test]
fn integers_chop_extend_and_saturate() {
    let mut forms = Forms::default();
    for to in Int::of_widths(WIDTHS) {
        for from in Int::of_widths(WIDTHS) {
            let types = format!("{}.{}", to.name(), from.name());
            let narrows = [i128::MIN, i128::MAX]
                .map(|far| from.saturate(far))
                .iter()
                .any(|&limit| to.saturate(limit) != limit);
            // Registers may be wider than their types, on either side.
            let fitting = (Operand::Int(to).bits(), Operand::Int(from));
            for (bits, source) in [fitting, (64, Operand::Register(64))] {
                let chop = move |[a, ..]: [u64; 4]| Allowed::int(to.value(from.value(a) as u64));
                forms.add(&format!("cvt.{types}"), bits, &[source], Box::new(chop));
                if narrows {
                    let sat = move |[a, ..]: [u64; 4]| Allowed::int(to.saturate(from.value(a)));
                    forms.add(&format!("cvt.sat.{types}"), bits, &[source], Box::new(sat));
                }
            }
        }
    }
    for to in Int::of_widths(&[2, 4, 8, 16]) {
        let (third, arity) = if to.bits == 16 { ("", 2) } else { (".b32", 3) };
        forms.add(
            &format!("cvt.pack.sat.{}.s32{third}", to.name()),
            32,
            &[Operand::Int(S32); 3][..arity],
            Box::new(move |[a, b, c, _]| {
                let [a, b] = [a, b].map(|v| to.saturate(S32.value(v)) as u64 & mask(to.bits));
                Allowed::Bits((c << to.bits | a) << to.bits | b)
            }),
        );
    }
    forms.check();
}

#[test]
fn integers_round_to_floats() {
    let mut forms = Forms::default();
    for to in FLOATS {
        for from in Int::of_widths(WIDTHS) {
            for opcode in conversions(MODES, &[to], &to.name(), &from.name()) {
                let modifiers = Modifiers::of(&opcode);
                // Beside a bf16, a byte must be in a register of its own size.
                let code = match (to, from.bits) {
                    (Bf16, 8) => format!("cvt.u8.u16 byte, %a; {opcode} %d, byte;"),
                    _ => opcode,
                };
                forms.add(
                    &code,
                    to.bits(),
                    &[Operand::Int(from)],
                    Box::new(move |[a, ..]| modifiers.output(to, Real::integer(from.value(a)))),
                );
            }
        }
    }
    forms.check();
}

#[test]
fn floats_saturate_to_integers() {
    let mut forms = Forms::default();
    for to in Int::of_widths(WIDTHS) {
        for from in FLOATS {
            for opcode in conversions(WHOLE_MODES, &[from], &to.name(), &from.name()) {
                let modifiers = Modifiers::of(&opcode);
                let model = move |[a, ..]: [u64; 4]| match modifiers.input(from, a) {
                    a if !a.is_nan() => {
                        Allowed::int(to.saturate(whole(a, modifiers.round) as i128))
                    }
                    _ if from != F64 && to.bits != 64 => Allowed::Bits(0),
                    _ => Allowed::int(to.value(1 << (to.bits - 1))),
                };
                let bits = Operand::Int(to).bits();
                let code = match (to.bits, from) {
                    (8, Bf16) => format!("{opcode} byte, %a; cvt.s16.{} %d, byte;", to.name()),
                    _ => opcode,
                };
                forms.add(&code, bits, &[Operand::Float(from)], Box::new(model));
            }
        }
    }
    forms.check();
}

#[test]
fn floats_round_to_floats() {
    let mut forms = Forms::default();
    for to in FLOATS {
        for from in FLOATS {
            let modes = match to.bits().cmp(&from.bits()) {
                _ if to == from => &["", "rni", "rzi", "rmi", "rpi"],
                std::cmp::Ordering::Greater => &[""][..],
                _ => MODES,
            };
            for opcode in conversions(modes, &[to, from], &to.name(), &from.name()) {
                let (input, output) = (for_side(&opcode, from), for_side(&opcode, to));
                let to_whole = opcode.contains("i.");
                forms.add(
                    &opcode,
                    to.bits(),
                    &[Operand::Float(from)],
                    Box::new(move |[a, ..]| {
                        let a = input.input(from, a);
                        output.output(to, if to_whole { whole(a, input.round) } else { a }.into())
                    }),
                );
            }
        }
    }
    forms.check();
}

#[test]
fn narrow_floats_and_their_pairs_clamp() {
    let relu = &["", "relu"];
    let mut forms = Forms::default();
    for (to, codes) in [F16, Bf16, E4m3, E5m2].map(|to| match to.bits() {
        16 => (
            to,
            opcodes(&[&["cvt.rn", "cvt.rz"], relu, &["", "satfinite"]]),
        ),
        _ => (to, opcodes(&[&["cvt.rn.satfinite"], relu])),
    }) {
        for code in codes {
            let (modifiers, name) = (Modifiers::of(&code), to.name());
            let convert = move |from: Format, bits| modifiers.output(to, from.decode(bits).into());
            forms.add(
                &format!("{code}.{name}x2.f32"),
                2 * to.bits(),
                &[Operand::Float(F32); 2],
                Box::new(move |[a, b, ..]| Allowed::pair(convert(F32, b), convert(F32, a))),
            );
            if to.bits() == 16 {
                let model = Box::new(move |[a, ..]: [u64; 4]| convert(F32, a));
                forms.add(
                    &format!("{code}.{name}.f32"),
                    16,
                    &[Operand::Float(F32)],
                    model,
                );
            } else {
                forms.add(
                    &format!("{code}.{name}x2.f16x2"),
                    16,
                    &[Operand::Pair(F16)],
                    Box::new(move |[a, ..]| {
                        Allowed::pair(convert(F16, a & 0xffff), convert(F16, a >> 16))
                    }),
                );
            }
        }
    }
    for from in [E4m3, E5m2] {
        for code in opcodes(&[&["cvt.rn"], relu, &["f16x2"]]) {
            let modifiers = Modifiers::of(&code);
            let widen = move |bits| modifiers.output(F16, from.decode(bits).into());
            forms.add(
                &format!("{code}.{}x2", from.name()),
                32,
                &[Operand::Pair(from)],
                Box::new(move |[a, ..]| Allowed::pair(widen(a & 0xff), widen(a >> 8))),
            );
        }
    }
    forms.check();
}

/// The layout of a tf32 is the implementation's, but every one keeps an f32's upper 19 bits.
#[test]
fn tf32_keeps_ten_bits_of_fraction() {
    let mut forms = Forms::default();
    for mode in ["rna", "rna.satfinite", "rn", "rz", "rn.relu", "rz.relu"] {
        forms.add(
            &format!("cvt.{mode}.tf32.f32 w0, %a; and.b32 %d, w0, 0xffffe000;"),
            32,
            &[Operand::Float(F32)],
            Box::new(move |[a, ..]| {
                if F32.decode(a).is_nan() {
                    // A NaN's payload may lie wholly in the bits that are not kept.
                    return Allowed::Nan(F32).or(Allowed::Bits(a & 0xff80_0000));
                }
                let (sign, units) = (a & F32.sign_bit(), (a & mask(31)) as f64 / 8192.0);
                let units = match &mode[..mode.len().min(3)] {
                    "rna" => units.round(),
                    _ => whole(units, Modifiers::of(mode).round),
                };
                let limit = if mode.ends_with("finite") {
                    0x7f7f_e000
                } else {
                    u64::MAX
                };
                let magnitude = (units as u64 * 8192).min(limit);
                match mode.ends_with("relu") && sign != 0 {
                    true if magnitude == 0 => Allowed::Bits(0).or(Allowed::Bits(sign)),
                    true => Allowed::Bits(0),
                    false => Allowed::Bits(sign | magnitude),
                }
            }),
        );
    }
    forms.check();
}
