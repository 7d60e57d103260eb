//! Where hardware is reported to differ from the CPU backend, and the ISA can be read either way. On a
//! GPU, a failure here gives the answer that the backend should take.

use super::device::Device;

/// Each leaves its result in `r`. The operands pass through memory, so that no compiler folds them.
const QUESTIONS: [(&str, [u64; 2], u64); 4] = [
    // The product is below the smallest normal number, and rounds up to it.
    (
        "mul.rn.ftz.f32 x, x, y; cvt.u64.u32 r, x;",
        [0x3f7f_ffff, 0x0080_0000],
        0x0080_0000,
    ),
    // The input is flushed before it is rounded up.
    ("cvt.rp.ftz.f16.f32 h, x; cvt.u64.u16 r, h;", [1, 0], 0),
    // Only the low 8 bits of a position count.
    ("bfe.u64 r, a, y, 8;", [0xab0, 260], 0xab),
    ("bfi.b64 r, a, 0, y, 8;", [0xab, 260], 0xab0),
];

fn answers() -> Vec<String> {
    let ask = |&(code, [a, b], expected): &(&str, [u64; 2], u64)| {
        let kernel = format!(
            ".entry k(.param .u64 out) {{ .reg .b64 p, a, r; .reg .b32 x, y; .reg .b16 h;
            ld.param.u64 p, [out]; st.volatile.v2.b64 [p], {{{a}, {b}}};
            ld.volatile.b64 a, [p]; ld.volatile.b32 x, [p]; ld.volatile.b32 y, [p+8];
            {code} st.b64 [p], r; }}"
        );
        let module = Device::open().load_statements(&kernel).unwrap().unwrap();
        let found = module.results::<u64>("k", 1, 2)[0];
        (found != expected)
            .then(|| format!("{code} of {a:#x} and {b:#x} gave {found:#x}, not {expected:#x}"))
    };
    QUESTIONS.iter().filter_map(ask).collect()
}

#[test]
fn the_backend_gives_what_the_isa_is_taken_to_say() {
    assert_eq!(answers(), [""; 0]);
}
