//! Loads, stores and atomics, each thread on bytes of its own in every space.

use std::rc::Rc;

use super::allowed::Allowed::{self, Bits};
use super::allowed::Modifiers;
use super::form::{Case, Forms};
use super::operand::{Int, Operand, mask};
use crate::conformance::real::Format::{Bf16, F16, F32, F64};
use crate::conformance::real::{Real, Round};

/// For each of `spaces`, by name and then generically: the space, statements that put the address
/// in `x3`, and the modifier that goes with it.
fn addressings(spaces: &[&'static str]) -> Vec<(&'static str, String, String)> {
    let both = |&space| {
        [
            (space, format!("mov.u64 x3, {space};"), format!(".{space}")),
            (
                space,
                format!("cvta.{space}.u64 x3, {space};"),
                String::new(),
            ),
        ]
    };
    spaces.iter().flat_map(both).collect()
}

#[test]
fn narrow_stores_and_loads_touch_only_their_bytes() {
    let mut forms = Forms::default();
    for (home, address, space) in addressings(&["global", "shared", "local"]) {
        for int in Int::of_widths(&[8, 16, 32, 64]) {
            let (name, offset) = (int.name(), 8 - int.bits / 8);
            for bits in [16, 32, 64].into_iter().filter(|&bits| bits >= int.bits) {
                forms.add(
                    &format!(
                        "{address} st.{home}.b64 [{home}], %a; ld{space}.{name} %d, [x3+{offset}];"
                    ),
                    bits,
                    &[Operand::unsigned(64)],
                    Box::new(move |[a, ..]| Allowed::int(int.value(a >> (8 * offset)))),
                );
                forms.add(
                    &format!(
                        "{address} st.{home}.b64 [{home}], %a; st{space}.{name} [x3], %b; ld.{home}.b64 %d, [{home}];"
                    ),
                    64,
                    &[Operand::unsigned(64), Operand::Register(bits)],
                    Box::new(move |[a, b, ..]| Bits(a & !mask(int.bits) | b & mask(int.bits))),
                );
            }
        }
    }
    forms.check();
}

#[test]
fn vectors_are_laid_out_in_order() {
    let mut forms = Forms::default();
    for (home, address, space) in addressings(&["global", "shared", "local"]) {
        for (count, name, int) in [
            (2, "s8", Int::new(8, true)),
            (4, "u8", Int::new(8, false)),
            (2, "b16", Int::new(16, false)),
            (4, "s16", Int::new(16, true)),
            (2, "u32", Int::new(32, false)),
            (4, "f32", Int::new(32, false)),
            (2, "f64", Int::new(64, false)),
        ] {
            let bits = Operand::Int(int).bits();
            let operands = vec![Operand::Register(bits); count];
            let sources = ["%a", "%b", "%c", "%e"][..count].join(", ");
            let store = format!("{address} st{space}.v{count}.{name} [x3], {{{sources}}};");
            for index in 0..count {
                let mut targets = vec!["_"; count];
                targets[index] = "%d";
                let offset = index as u32 * int.bits / 8;
                for load in [
                    format!("ld.{home}.{name} %d, [{home}+{offset}];"),
                    format!(
                        "ld{space}.v{count}.{name} {{{}}}, [x3];",
                        targets.join(", ")
                    ),
                ] {
                    let model = Box::new(move |case: Case| Allowed::int(int.value(case[index])));
                    forms.add(&format!("{store} {load}"), bits, &operands, model);
                }
            }
        }
    }
    forms.check();
}

#[test]
fn ordering_and_cache_hints_leave_values_alone() {
    let mut forms = Forms::default();
    for (store, between, load) in [
        ("volatile.global", "membar.cta", "volatile.global"),
        ("relaxed.gpu.global", "membar.gl", "relaxed.sys.global"),
        ("release.cta.global", "membar.sys", "acquire.gpu.global"),
        ("weak.global", "fence.sc.gpu", "weak.global"),
        ("global.wb", "fence.acq_rel.cta", "global.ca"),
        ("global.cg", "fence.acq_rel.sys", "global.cg"),
        ("global.cs", "prefetch.global.L2 [global]", "global.cs"),
        ("global.wt", "prefetch.global.L1 [global]", "global.cv"),
        ("global.L1::no_allocate", "nanosleep.u32 1", "global.lu"),
        (
            "global.L1::evict_first",
            "prefetchu.L1 [global]",
            "global.L1::evict_last.L2::128B",
        ),
    ] {
        forms.add(
            &format!("st.{store}.u32 [global], %a; {between}; ld.{load}.u32 %d, [global];"),
            32,
            &[Operand::unsigned(32)],
            Box::new(|[a, ..]| Bits(a)),
        );
    }
    forms.add(
        "createpolicy.fractional.L2::evict_last.b64 x0, 1.0; \
         st.global.L2::cache_hint.u32 [global], %a, x0; ld.global.L2::cache_hint.u32 %d, [global], x0;",
        32,
        &[Operand::unsigned(32)],
        Box::new(|[a, ..]| Bits(a)),
    );
    forms.check();
}

#[test]
fn generic_addresses_know_their_space() {
    let mut forms = Forms::default();
    for home in ["global", "shared", "local"] {
        let generic = format!("cvta.{home}.u64 x3, {home};");
        for asked in ["global", "shared", "local", "const"] {
            let code = format!("{generic} isspacep.{asked} p, x3; selp.u32 %d, 1, 0, p;");
            forms.add(
                &code,
                32,
                &[],
                Box::new(move |_| Bits((asked == home).into())),
            );
        }
        let round_trip = format!("{generic} cvta.to.{home}.u64 x2, x3; sub.u64 %d, x2, {home};");
        forms.add(&round_trip, 64, &[], Box::new(|_| Bits(0)));
    }
    forms.check();
}

/// What memory holds after an atomic, from `%a` in memory and the operands `%b` and `%c`.
type Update = Rc<dyn Fn(Case) -> Allowed>;

fn atomics(space: &str) -> Vec<(String, Operand, Update)> {
    type Integer = fn([i128; 3]) -> i128;
    let integers: [(&str, &[&str], Integer); 10] = [
        ("and", &["b32", "b64"], |[a, b, _]| a & b),
        ("or", &["b32", "b64"], |[a, b, _]| a | b),
        ("xor", &["b32", "b64"], |[a, b, _]| a ^ b),
        ("exch", &["b32", "b64"], |[_, b, _]| b),
        (
            "cas",
            &["b16", "b32", "b64"],
            |[a, b, c]| if a == b { c } else { a },
        ),
        ("add", &["u32", "s32", "u64"], |[a, b, _]| a + b),
        ("inc", &["u32"], |[a, b, _]| if a >= b { 0 } else { a + 1 }),
        (
            "dec",
            &["u32"],
            |[a, b, _]| if a == 0 || a > b { b } else { a - 1 },
        ),
        ("min", &["u32", "s32", "u64", "s64"], |[a, b, _]| a.min(b)),
        ("max", &["u32", "s32", "u64", "s64"], |[a, b, _]| a.max(b)),
    ];
    let mut table: Vec<(String, Operand, Update)> = Vec::new();
    for (name, types, update) in integers {
        for ty in types {
            let int = Int::new(ty[1..].parse().unwrap(), ty.starts_with('s'));
            let update =
                move |[a, b, c, _]: Case| Allowed::int(update([a, b, c].map(|v| int.value(v))));
            table.push((format!("{name}.{ty}"), Operand::Int(int), Rc::new(update)));
        }
    }
    for format in [F16, Bf16, F32, F64] {
        // Without being asked to, f32 flushes in global memory.
        let modifiers = Modifiers::of(if format == F32 && space == "global" {
            "ftz"
        } else {
            ""
        });
        let sum = move |a, b| {
            let [a, b] = [a, b].map(|bits| modifiers.input(format, bits));
            modifiers.output(format, Real::fma(a, 1.0, b, Round::NearestTiesToEven))
        };
        let noftz = if format.bits() == 16 { ".noftz" } else { "" };
        let code = format!("add{noftz}.{}", format.name());
        if format.bits() == 16 {
            let sums = move |[a, b, ..]: Case| {
                Allowed::pair(sum(a & 0xffff, b & 0xffff), sum(a >> 16, b >> 16))
            };
            table.push((format!("{code}x2"), Operand::Pair(format), Rc::new(sums)));
        }
        table.push((
            code,
            Operand::Float(format),
            Rc::new(move |[a, b, ..]| sum(a, b)),
        ));
    }
    table
}

#[test]
fn atomics_update_memory_and_return_what_was_there() {
    let mut forms = Forms::default();
    let mut orders = ["", ".relaxed.gpu", ".cta", ".acq_rel.sys", ".acquire"]
        .iter()
        .cycle();
    for (home, address, space) in addressings(&["global", "shared"]) {
        for (code, operand, update) in atomics(home) {
            let (bits, swaps) = (operand.bits(), code.starts_with("cas"));
            let operands = &[operand; 3][..2 + usize::from(swaps)];
            // The last element of the eight bytes, so that narrow ones are not word-aligned.
            let at = 8 - bits / 8;
            let sources = format!("[x3+{at}], {}", if swaps { "%b, %c" } else { "%b" });
            let before = format!("{address} st.{home}.b{bits} [{home}+{at}], %a;");
            let after = format!("ld.{home}.b{bits} %d, [{home}+{at}];");
            let atom = format!("atom{}{space}.{code}", orders.next().unwrap());
            let old = Box::new(|[a, ..]: Case| Bits(a));
            forms.add(
                &format!("{before} {atom} %d, {sources};"),
                bits,
                operands,
                old,
            );

            let sink = ["h0", "w0", "x0"][bits as usize / 32];
            let mut statements = vec![format!("{atom} {sink}, {sources};")];
            if !swaps && !code.starts_with("exch") {
                statements.push(format!("red{space}.{code} {sources};"));
            }
            for statement in statements {
                let update = update.clone();
                let code = format!("{before} {statement} {after}");
                forms.add(&code, bits, operands, Box::new(move |case| update(case)));
            }
        }
    }
    forms.check();
}
