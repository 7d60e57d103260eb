//! Comparisons and selection.

use std::cmp::Ordering;

use super::allowed::Allowed::{self, Bits};
use super::allowed::Modifiers;
use super::form::{Case, Forms, opcodes};
use super::operand::{Int, Operand, S32};
use crate::conformance::real::Format::{Bf16, F16, F32, F64};

/// Each comparison, with the outcomes that satisfy it; `?` is unordered. Bit types take the first
/// two, signed ones six, and unsigned ones ten.
const INTEGER_TESTS: [(&str, &str); 10] = [
    ("eq", "="),
    ("ne", "<>"),
    ("lt", "<"),
    ("le", "<="),
    ("gt", ">"),
    ("ge", ">="),
    ("lo", "<"),
    ("ls", "<="),
    ("hi", ">"),
    ("hs", ">="),
];
const UNORDERED_TESTS: [(&str, &str); 8] = [
    ("equ", "=?"),
    ("neu", "<>?"),
    ("ltu", "<?"),
    ("leu", "<=?"),
    ("gtu", ">?"),
    ("geu", ">=?"),
    ("num", "<=>"),
    ("nan", "?"),
];
/// The ways to combine the outcome with a predicate: the modifier, the operand, and the truth
/// table, whose bit `2 * outcome + predicate` is the result.
const COMBINATIONS: [(&str, &str, u8); 5] = [
    ("", "", 0b1100),
    (".and", ", %c", 0b1000),
    (".or", ", !%c", 0b1101),
    (".xor", ", %c", 0b0110),
    (".and", ", !%c", 0b0100),
];

/// One comparison of one type.
#[derive(Clone, Copy)]
struct Comparison {
    operand: Operand,
    outcomes: &'static str,
    modifiers: Modifiers,
    truth_table: u8,
}

impl Comparison {
    /// The outcome for the elements at bit `at` of the operands.
    fn holds(self, [a, b, ..]: Case, at: u32) -> bool {
        let order = match self.operand {
            Operand::Int(int) => int.value(a).partial_cmp(&int.value(b)),
            Operand::Float(format) | Operand::Pair(format) => {
                let element = |v: u64| v >> at & super::operand::mask(format.bits());
                let [a, b] = [a, b].map(|v| self.modifiers.input(format, element(v)));
                a.partial_cmp(&b)
            }
            _ => unreachable!("only numbers are compared"),
        };
        self.outcomes.contains(match order {
            Some(Ordering::Less) => '<',
            Some(Ordering::Equal) => '=',
            Some(Ordering::Greater) => '>',
            None => '?',
        })
    }

    fn combine(self, outcome: bool, case: Case) -> u64 {
        u64::from(self.truth_table) >> (2 * u64::from(outcome) + case[2]) & 1
    }
}

/// Calls `add` with every comparison of every type: its modifiers, the name of its type, its
/// sources, and its model. Each gets the plain form and one combination, in turn.
fn for_each_comparison(add: &mut dyn FnMut(&str, &str, &str, Comparison)) {
    let float_tests = [&INTEGER_TESTS[..6], &UNORDERED_TESTS].concat();
    let mut types = Vec::new();
    for bits in [16, 32, 64] {
        for (kind, count) in [('b', 2), ('s', 6), ('u', 10)] {
            let operand = Operand::Int(Int::new(bits, kind == 's'));
            types.push((
                format!("{kind}{bits}"),
                "",
                operand,
                &INTEGER_TESTS[..count],
            ));
        }
    }
    for (format, ftz) in [
        (F16, ""),
        (F16, ".ftz"),
        (Bf16, ""),
        (F32, ""),
        (F32, ".ftz"),
        (F64, ""),
    ] {
        types.push((format.name(), ftz, Operand::Float(format), &float_tests));
        if format.bits() == 16 {
            types.push((
                format.name() + "x2",
                ftz,
                Operand::Pair(format),
                &float_tests,
            ));
        }
    }
    let mut others = COMBINATIONS[1..].iter().cycle();
    for (name, ftz, operand, tests) in types {
        for &(test, outcomes) in tests {
            for &(operator, third, truth_table) in [&COMBINATIONS[0], others.next().unwrap()] {
                let modifiers = Modifiers::of(ftz);
                let comparison = Comparison {
                    operand,
                    outcomes,
                    modifiers,
                    truth_table,
                };
                let sources = format!("%a, %b{third}");
                add(
                    &format!("{test}{operator}{ftz}"),
                    &name,
                    &sources,
                    comparison,
                );
            }
        }
    }
}

#[test]
fn setp_writes_one_or_two_predicates() {
    let mut forms = Forms::default();
    for_each_comparison(&mut |modifiers, name, sources, test| {
        let (packed, half) = (name.ends_with("x2"), name.ends_with("f16"));
        let both = packed || !half && sources.contains("%c");
        let (targets, second) = if both {
            ("p|q", "selp.u32 w0, 2, 0, q;")
        } else {
            ("p", "mov.u32 w0, 0;")
        };
        forms.add(
            &format!(
                "setp.{modifiers}.{name} {targets}, {sources}; {second} selp.u32 w1, 1, 0, p; or.b32 %d, w0, w1;"
            ),
            32,
            &[test.operand, test.operand, Operand::Predicate],
            Box::new(move |case| {
                let first = test.holds(case, 0);
                let second = if packed { test.holds(case, 16) } else { !first };
                Bits(test.combine(first, case) + 2 * u64::from(both) * test.combine(second, case))
            }),
        );
    });
    forms.check();
}

#[test]
fn set_writes_all_ones_or_one_point_zero() {
    let mut forms = Forms::default();
    let mut turn = 0;
    for_each_comparison(&mut |modifiers, name, sources, test| {
        // Each destination's type and width, and what it holds for true.
        let [u32, s32] = ["u32", "s32"].map(|to| (to, 32, u64::MAX));
        let [u16, s16] = ["u16", "s16"].map(|to| (to, 16, u64::MAX));
        let (f32, f16, bf16) = (
            ("f32", 32, 0x3f80_0000),
            ("f16", 16, 0x3c00),
            ("bf16", 16, 0x3f80),
        );
        let destinations = match name {
            "f16x2" => vec![("f16x2", 32, 0x3c00), u32, s32],
            "bf16x2" => vec![("bf16x2", 32, 0x3f80), u32, s32],
            "f16" => vec![f16, u16, s16, u32, s32],
            "bf16" => vec![u16, s16, u32, s32, u32],
            _ if modifiers.contains("ftz") || test.outcomes.len() != 2 => vec![u32, s32, f32],
            _ if ["ls", "hs"].contains(&&modifiers[..2]) => vec![u32, s32, f32],
            _ => vec![u32, s32, f32, f16, bf16],
        };
        turn += 1;
        let (to, bits, truth) = destinations[turn % destinations.len()];
        let packed = name.ends_with("x2");
        forms.add(
            &format!("set.{modifiers}.{to}.{name} %d, {sources};"),
            bits,
            &[test.operand, test.operand, Operand::Predicate],
            Box::new(move |case| {
                let at = |at| Bits(truth * test.combine(test.holds(case, at), case));
                if packed {
                    Allowed::pair(at(0), at(16))
                } else {
                    at(0)
                }
            }),
        );
    });
    forms.check();
}

#[test]
fn selection_copies_bits_unchanged() {
    let mut forms = Forms::default();
    let mut types = vec![
        ("f32".to_owned(), Operand::Float(F32)),
        ("f64".to_owned(), Operand::Float(F64)),
    ];
    for int in Int::of_widths(&[16, 32, 64]) {
        types.push((int.name(), Operand::Int(int)));
    }
    types.extend([16, 32, 64].map(|bits| (format!("b{bits}"), Operand::unsigned(bits))));
    for (name, operand) in types {
        let mut add = |code: &str, condition, holds: Box<dyn Fn(u64) -> bool>| {
            let model = Box::new(move |[a, b, c, _]: Case| Bits(if holds(c) { a } else { b }));
            forms.add(code, operand.bits(), &[operand, operand, condition], model);
        };
        add(
            &format!("selp.{name}"),
            Operand::Predicate,
            Box::new(|c| c == 1),
        );
        add(
            &format!("slct.{name}.s32"),
            Operand::Int(S32),
            Box::new(|c| S32.value(c) >= 0),
        );
        for code in opcodes(&[&["slct"], &["", "ftz"], &[&name], &["f32"]]) {
            let modifiers = Modifiers::of(&code);
            add(
                &code,
                Operand::Float(F32),
                Box::new(move |c| modifiers.input(F32, c) >= 0.0),
            );
        }
    }
    forms.check();
}
