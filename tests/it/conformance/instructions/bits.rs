//! Logic, shifts, bit fields and moves, modelled a bit at a time.

use super::allowed::Allowed::{self, Bits};
use super::form::{Case, Forms};
use super::operand::Operand::{self, Count, Predicate, Range, Register};
use super::operand::{Int, S32, mask};

fn bit(word: u64, position: u64) -> bool {
    position < 64 && word >> position & 1 == 1
}

fn from_bits(width: u32, bit_at: &dyn Fn(u64) -> bool) -> Allowed {
    Bits((0..width.into()).map(|i| u64::from(bit_at(i)) << i).sum())
}

#[test]
fn logic_works_on_words_and_predicates() {
    type Logic = fn(Case) -> u64;
    let table: [(&str, usize, Logic); 5] = [
        ("and", 2, |[a, b, ..]| a & b),
        ("or", 2, |[a, b, ..]| a | b),
        ("xor", 2, |[a, b, ..]| a ^ b),
        ("not", 1, |[a, ..]| !a),
        ("mov", 1, |[a, ..]| a),
    ];
    let mut forms = Forms::default();
    for (opcode, arity, logic) in table {
        for bits in [16, 32, 64] {
            let operands = &[Operand::unsigned(bits); 2][..arity];
            let model = Box::new(move |case| Bits(logic(case)));
            forms.add(&format!("{opcode}.b{bits}"), bits, operands, model);
        }
        let sources = ["%a", "%b"][..arity].join(", ");
        forms.add(
            &format!("{opcode}.pred p, {sources}; selp.u32 %d, 1, 0, p;"),
            32,
            &[Predicate; 2][..arity],
            Box::new(move |case| Bits(logic(case) & 1)),
        );
    }
    for bits in [16, 32, 64] {
        let model = Box::new(|[a, ..]: Case| Bits((a == 0).into()));
        forms.add(
            &format!("cnot.b{bits}"),
            bits,
            &[Operand::unsigned(bits)],
            model,
        );
    }
    forms.check();
}

#[test]
fn lop3_follows_every_table() {
    let mut forms = Forms::default();
    let word = Operand::unsigned(32);
    let look_up = |table: u64, [a, b, c, _]: Case| {
        let row = move |i: u32| 4 * (a >> i & 1) + 2 * (b >> i & 1) + (c >> i & 1);
        (0..32).map(|i| (table >> row(i) & 1) << i).sum::<u64>()
    };
    for table in 0..256 {
        let model = Box::new(move |case| Bits(look_up(table, case)));
        forms.add(
            &format!("lop3.b32 %d, %a, %b, %c, {table};"),
            32,
            &[word; 3],
            model,
        );
    }
    for operator in ["and", "or"] {
        forms.add(
            &format!("lop3.{operator}.b32 _|p, %a, %b, %c, 0x80, %e; selp.u32 %d, 1, 0, p;"),
            32,
            &[word, word, word, Predicate],
            Box::new(move |case| {
                let trues = u64::from(look_up(0x80, case) != 0) + case[3];
                Bits((trues > u64::from(operator == "and")).into())
            }),
        );
    }
    forms.check();
}

#[test]
fn shifts_clamp_their_counts() {
    let mut forms = Forms::default();
    for bits in [16, 32, 64] {
        let operands = [Operand::unsigned(bits), Count];
        forms.add(
            &format!("shl.b{bits}"),
            bits,
            &operands,
            Box::new(move |[a, n, ..]| from_bits(bits, &|i| i >= n && bit(a, i - n))),
        );
        for kind in ['b', 'u', 's'] {
            let int = Int::new(bits, kind == 's');
            forms.add(
                &format!("shr.{kind}{bits}"),
                bits,
                &operands,
                Box::new(move |[a, n, ..]| Allowed::int(int.value(a) >> n.min(64))),
            );
        }
    }
    for direction in ["l", "r"] {
        for mode in ["clamp", "wrap"] {
            forms.add(
                &format!("shf.{direction}.{mode}.b32"),
                32,
                &[Operand::unsigned(32), Operand::unsigned(32), Count],
                Box::new(move |[a, b, n, _]| {
                    let (n, both) = (limit(mode, n), b << 32 | a);
                    Bits(if direction == "l" {
                        both << n >> 32
                    } else {
                        both >> n
                    })
                }),
            );
        }
    }
    forms.check();
}

fn limit(mode: &str, count: u64) -> u64 {
    if mode == "clamp" {
        count.min(32)
    } else {
        count % 32
    }
}

#[test]
fn bits_are_counted_and_found() {
    const NONE: u64 = u32::MAX as u64;
    let mut forms = Forms::default();
    for bits in [32, 64] {
        let (word, top) = ([Operand::unsigned(bits)], u64::from(bits) - 1);
        let set = move |a| (0..=top).filter(move |&i| bit(a, i));
        let popc = Box::new(move |[a, ..]: Case| Bits(set(a).count() as u64));
        forms.add(&format!("popc.b{bits}"), 32, &word, popc);
        let clz = Box::new(move |[a, ..]: Case| Bits(set(a).max().map_or(top + 1, |i| top - i)));
        forms.add(&format!("clz.b{bits}"), 32, &word, clz);
        let brev = Box::new(move |[a, ..]: Case| from_bits(bits, &|i| bit(a, top - i)));
        forms.add(&format!("brev.b{bits}"), bits, &word, brev);
        for int in Int::of_widths(&[bits]) {
            for mode in ["", ".shiftamt"] {
                forms.add(
                    &format!("bfind{mode}.{}", int.name()),
                    32,
                    &[Operand::Int(int)],
                    Box::new(move |[a, ..]| {
                        let found = set(if int.value(a) < 0 { !a } else { a }).max();
                        Bits(found.map_or(NONE, |i| if mode.is_empty() { i } else { top - i }))
                    }),
                );
            }
        }
    }
    forms.add(
        "fns.b32",
        32,
        &[Operand::unsigned(32), Range(0, 31), Range(-12, 12)],
        Box::new(|[a, base, offset, _]| {
            let (offset, set) = (S32.value(offset), |&i: &u64| bit(a, i));
            let found = match offset {
                0 => Some(base).filter(set),
                1.. => (base..32).filter(set).nth(offset as usize - 1),
                _ => (0..=base).rev().filter(set).nth(-offset as usize - 1),
            };
            Bits(found.unwrap_or(NONE))
        }),
    );
    forms.check();
}

#[test]
fn bit_fields_stop_at_the_top_of_the_word() {
    let mut forms = Forms::default();
    let places = [Range(0, 70), Range(0, 255)];
    for int in Int::of_widths(&[32, 64]) {
        let (word, top) = (Operand::Int(int), u64::from(int.bits) - 1);
        for place in places {
            forms.add(
                &format!("bfe.{}", int.name()),
                int.bits,
                &[word, place, place],
                Box::new(move |[a, start, len, _]| {
                    let sign = int.signed && len > 0 && bit(a, top.min(start + len - 1));
                    let inside = |i| i < len && start + i <= top;
                    from_bits(int.bits, &|i| {
                        if inside(i) { bit(a, start + i) } else { sign }
                    })
                }),
            );
            if !int.signed {
                forms.add(
                    &format!("bfi.b{}", int.bits),
                    int.bits,
                    &[word, word, place, place],
                    Box::new(move |[a, b, start, len]| {
                        let inside = |i| (start..start + len).contains(&i);
                        from_bits(int.bits, &|i| {
                            if inside(i) {
                                bit(a, i - start)
                            } else {
                                bit(b, i)
                            }
                        })
                    }),
                );
            }
        }
    }
    for mode in ["clamp", "wrap"] {
        forms.add(
            &format!("bmsk.{mode}.b32"),
            32,
            &[Count, Count],
            Box::new(move |[start, len, ..]| {
                let (start, len) = (limit(mode, start), limit(mode, len));
                from_bits(32, &|i| (start..start + len).contains(&i))
            }),
        );
        for int in Int::of_widths(&[32]) {
            forms.add(
                &format!("szext.{mode}.{}", int.name()),
                32,
                &[Operand::Int(int), Count],
                Box::new(move |[a, len, ..]| match limit(mode, len) as u32 {
                    0 => Bits(0),
                    len => Allowed::int(Int::new(len, int.signed).value(a)),
                }),
            );
        }
    }
    forms.check();
}

#[test]
fn prmt_picks_bytes_in_every_mode() {
    // Each mode's rows in the ISA's table, written as the selectors of the default mode.
    let modes = [
        ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
        ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
        ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
        ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
        ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
        ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
    ];
    let permute = |a: u64, b: u64, selectors: u64| {
        from_bits(32, &|i| {
            let selector = selectors >> (i / 8 * 4);
            let within = if bit(selector, 3) { 7 } else { i % 8 };
            bit(b << 32 | a, selector % 8 * 8 + within)
        })
    };
    let mut forms = Forms::default();
    let operands = [Operand::unsigned(32); 3];
    let model = Box::new(move |[a, b, c, _]: Case| permute(a, b, c));
    forms.add("prmt.b32", 32, &operands, model);
    for (mode, rows) in modes {
        let model = Box::new(move |[a, b, c, _]: Case| permute(a, b, rows[c as usize % 4]));
        forms.add(&format!("prmt.b32.{mode}"), 32, &operands, model);
    }
    forms.check();
}

#[test]
fn mov_packs_and_unpacks_low_part_first() {
    let mut forms = Forms::default();
    for (whole, count, part) in [(32, 2, "h"), (64, 2, "w"), (64, 4, "h")] {
        let bits = whole / count;
        let sources = ["%a", "%b", "%c", "%e"][..count as usize].join(", ");
        forms.add(
            &format!("mov.b{whole} %d, {{{sources}}};"),
            whole,
            &vec![Register(bits); count as usize],
            Box::new(move |case| Bits((0..count).map(|i| case[i as usize] << (i * bits)).sum())),
        );
        for kept in 0..count {
            for sinks in [false, true] {
                let name = |i| match i {
                    _ if i == kept => "%d".to_owned(),
                    _ if sinks => "_".to_owned(),
                    _ => format!("{part}{i}"),
                };
                let parts: Vec<String> = (0..count).map(name).collect();
                forms.add(
                    &format!("mov.b{whole} {{{}}}, %a;", parts.join(", ")),
                    bits,
                    &[Register(whole)],
                    Box::new(move |[a, ..]| Bits(a >> (kept * bits) & mask(bits))),
                );
            }
        }
    }
    forms.check();
}
