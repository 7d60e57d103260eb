//! PTX that is wrong is refused at load with its place and the reason.

use ocannl_debug_ptx::{Module, ParseErrorKind};

use super::{BODY_LINE, HEADER, module};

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
            "red.const.add.u32 [%d0], 1;",
            19,
            "a kernel cannot store to its constant memory",
        ),
        (
            "mbarrier.init.const.b64 [%d0], 1;",
            25,
            "a kernel cannot store to its constant memory",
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
