//! What a kernel does through its pointers is inferred from its PTX, as its source says.

use ocannl_debug_ptx::{Certainty, Module, Usage};

use super::KERNELS;

/// Each pointer as `offset:type`, then `R` and `W` if that is sure, or `r` and `w` if possible.
fn describe(ptx: &str, kernel: &str) -> String {
    let module = Module::parse(ptx).unwrap();
    let usage = Usage::of(&module, module.kernel(kernel).unwrap());
    let mark = |certainty, [possibly, surely]: [&'static str; 2]| match certainty {
        Certainty::Never => "",
        Certainty::Possibly => possibly,
        Certainty::Surely => surely,
    };
    let pointers = usage.pointers.iter().map(|it| {
        let element = it.element.map_or("?", |ty| ty.name());
        let (reads, writes) = (mark(it.reads, ["r", "R"]), mark(it.writes, ["w", "W"]));
        let atomic = if it.atomic { " atomic" } else { "" };
        format!("{}:{element} {reads}{writes}{atomic}", it.offset)
    });
    let prints = usage.may_print.then(|| "prints".to_owned());
    pointers.chain(prints).collect::<Vec<_>>().join(", ")
}

#[test]
fn compiled_kernels_are_read_as_their_source_says() {
    let expected = [
        ("scale", "0:f32 W, 8:f32 R"),
        ("descend", "0:f32 RW, 8:f32 R"),
        ("total", "0:f32 W, 8:f32 R"),
        ("tally", "0:s32 RW atomic, 8:s32 R"),
        ("widen", "0:f32 W, 8:f16 R"),
        ("widen_brain", "0:f32 W, 8:bf16 R"),
        ("gather", "0:f64 W, 8:f64 R, 16:s32 R"),
        ("either", "0:f32 w, 8:f32 w"),
        ("publish", "0:? W, 8:? rw"),
        // A float's zero is stored as an integer's.
        ("zero", "0:? W"),
        ("copy_words", "0:? W, 8:? R"),
        ("plane", "0:s32 W"),
        ("bytes_at", "0:u8 W"),
        ("mixed", "0:? RW"),
        ("in_struct", "16:f32 R, 24:f32 W"),
        ("talk", "8:f32 R, prints"),
    ];
    let found = expected.map(|(kernel, _)| (kernel, describe(KERNELS, kernel)));
    assert_eq!(
        found,
        expected.map(|(kernel, uses)| (kernel, uses.to_owned()))
    );
}

#[test]
fn untyped_accesses_take_their_type_from_the_arithmetic_and_registers_may_be_reused() {
    let ptx = ".version 8.0\n.target sm_80\n.address_size 64
        .entry k(.param .u64 a, .param .u64 b, .param .u64 c) {
            .reg .b64 p; .reg .b32 x, y;
            ld.param.b64 p, [a]; ld.global.b32 x, [p];
            mul.f32 y, x, x;
            ld.param.b64 p, [b]; st.global.b32 [p], y;
            ld.param.b64 p, [c]; st.global.b32 [p], x;
            ret;
        }";
    assert_eq!(describe(ptx, "k"), "0:f32 R, 8:f32 W, 16:f32 W");
}
