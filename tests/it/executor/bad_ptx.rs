//! PTX that is wrong, or too large, is refused at load with its place and the reason.

use std::sync::Arc;

use ocannl_debug::ptx::{Module, ParseErrorKind, Program};

use super::{BODY_LINE, HEADER, module, random_kernel};

#[test]
fn a_bad_statement_is_named_with_its_line_and_column() {
    for (statement, column, message) in [
        ("frob.b32 %r0, %r1;", 1, "unknown instruction `frob`"),
        ("add.s32 %r0, %r99, 1;", 14, "`%r99` is not declared"),
        (
            "add.s32 %r0, %d0, 1;",
            14,
            "`%d0` is a `.b64` register, but a `.s32` is needed here",
        ),
        (
            "add.s32 %r0, %r1;",
            17,
            "expected `,` and another operand, found `;`",
        ),
        ("add.s32 %r0, %r1, 1, 2;", 20, "too many operands for `add`"),
        (
            "add.s32 %r0, %r1, 1.5;",
            19,
            "a floating-point number cannot be a `.s32`",
        ),
        (
            "add.fast.s32 %r0, %r1, 1;",
            4,
            "`add` does not take the modifier `.fast` here",
        ),
        (
            "add.s8 %r0, %r1, 1;",
            4,
            "`add` does not take the type `.s8` here",
        ),
        ("div.f32 %r0, %r1, %r2;", 1, "`div` needs a rounding mode"),
        (
            "mov.u32 %r0, 1 / 0;",
            16,
            "`/` cannot be applied to these numbers",
        ),
        ("mov.u32 %r0, 0x;", 14, "`0x` is not a valid number"),
        (
            "/* é */ bra nowhere;",
            13,
            "the label `nowhere` is not defined",
        ),
        (
            "{ inner: } bra inner;",
            16,
            "the label `inner` is not defined",
        ),
        ("a: a: ret;", 4, "the label `a` is defined twice"),
        (".reg .b32 %t;", 11, "`%t` is declared twice"),
        (".reg .b33 %x;", 6, "unknown type `.b33`"),
        (
            "@%r0 ret;",
            2,
            "`%r0` is a `.b32` register, but a `.pred` is needed here",
        ),
        (
            "st.param.u64 [out], %d0;",
            14,
            "a kernel cannot store to its parameter memory",
        ),
        (
            "ld.global.u64 %d0, [out];",
            21,
            "`out` is in parameter memory, not global memory",
        ),
        (
            "call missing, ();",
            6,
            "expected a declared function, found `missing`",
        ),
    ] {
        for line_end in ["\n", "\r\n"] {
            let error =
                Module::parse(&module(statement).replace('\n', line_end)).expect_err(statement);
            assert_eq!(
                error.to_string(),
                format!("line {BODY_LINE}, column {column}: {message}")
            );
            assert_eq!(error.kind, ParseErrorKind::Invalid);
        }
    }
}

#[test]
fn a_byte_order_mark_and_a_trailing_nul_are_harmless() {
    let text = format!("\u{feff}{}\0", module("ret;"));
    assert_eq!(Module::parse(&text).unwrap().kernels()[0].name, "k");
}

#[test]
fn every_limit_is_stated_when_it_is_passed() {
    for text in [
        module(&format!("{}{}", "{".repeat(100_000), "}".repeat(100_000))),
        module(&format!("mov.u32 %r0, {}1;", "(".repeat(100_000))),
        module(&format!("mov.u32 %r0, {}1;", "-".repeat(100_000))),
        module(".reg .b32 %many<4000000000>;"),
        module(".reg .b32 %a<4000000>, %b<4000000>;"),
        module(".local .b8 stack[600000];"),
        module(".shared .b32 huge[100000000];"),
        format!("{HEADER}.global .b64 huge[1 << 40][1 << 40];"),
        format!("{HEADER}.global .b8 deep{};", "[1]".repeat(1000)),
        format!("{HEADER}.global .b8 sparse[2][1 << 35] = {{{{1}}, {{2}}}};"),
        format!("{HEADER}.entry k(.param .b8 big[40000]) {{ ret; }}"),
    ] {
        let message = Module::parse(&text).expect_err("a limit").message;
        assert!(message.contains("the limit of"), "{message}");
    }
}

#[test]
fn linking_names_the_text_at_fault() {
    let defines = format!("{HEADER}.visible .global .u32 shared_count;");
    let uses = format!("{HEADER}\n.extern .global .u32 shared_count;");
    assert_eq!(Module::link(&[&uses, &defines]).unwrap().globals().len(), 1);
    for (texts, input, line) in [([&uses, &uses], 0, 5), ([&defines, &defines], 1, 4)] {
        let error = Module::link(&texts.map(String::as_str)).unwrap_err();
        assert_eq!(
            (error.kind, error.input, error.line),
            (ParseErrorKind::Unresolved, input, line)
        );
    }
}

#[test]
fn damaged_text_is_refused_at_a_real_place_or_else_lowers() {
    let mut rng = fastrand::Rng::with_seed(4);
    let (mut refused, mut lowered) = (0, 0);
    let by_hand = include_str!("../../data/kernels/by_hand.ptx").to_owned();
    for original in [by_hand, module(&random_kernel::body(0))] {
        for _ in 0..if std::env::var_os("OCANNL_TOOL_FULL").is_some() {
            50_000
        } else {
            300
        } {
            let mut words: Vec<&str> = original
                .split_inclusive([' ', '.', ',', ';', '[', '{', '('])
                .collect();
            let (at, from) = (rng.usize(..words.len()), rng.usize(..words.len()));
            match rng.u8(..8) {
                0 => words.truncate(at),
                1 | 2 => words[at] = "",
                3 => words.insert(
                    at,
                    ["\"", "/*", "é", "\\", "-1 ", "}", "99999999999 ", "\r"][from % 8],
                ),
                _ => words[at] = words[from],
            }
            let text = words.concat();
            match Module::parse(&text) {
                Err(error) => {
                    assert!(
                        error.line as usize <= text.split(['\n', '\r']).count() && error.column > 0,
                        "{error}"
                    );
                    refused += 1;
                }
                Ok(module) => {
                    let globals = vec![0; module.globals().len()];
                    let program = Program::new(Arc::new(module), globals);
                    lowered += program
                        .module()
                        .kernels()
                        .iter()
                        .filter(|kernel| program.prepare(kernel.id).is_ok())
                        .count();
                }
            }
        }
    }
    assert!(
        refused > 100 && lowered > 10,
        "{refused} refused, {lowered} lowered"
    );
}
