//! What the stepper reads: a module's debug information, expressions, and an editor's messages.

use std::hint::black_box;

use ocannl_debug_step::front::dap::read_message;
use ocannl_debug_step::{Expression, read_all_debug_info};

use super::{Target, files};

pub const DEBUG_INFO: Target = Target {
    name: "debug_info",
    read: |input| read_all_debug_info(&String::from_utf8_lossy(input)) > 0,
    seeds: || {
        [
            files("tests/data/checks", "words.debug.ptx"),
            files("tests/data/step", ".ptx"),
        ]
        .concat()
    },
    sources: &["crates/ptx/src/debug_info.rs"],
};

pub const STEPPER: Target = Target {
    name: "stepper",
    read,
    seeds: || {
        let texts = [
            "a.b->c[1, -2] << 0x1fu",
            "*(const float *)($shared + %r1)@8",
            "!'my name' && 1.5e-3f >= ~buf#2[0]",
        ];
        let message = "Content-Length: 2\r\n\r\n{}";
        texts.into_iter().chain([message]).map(Vec::from).collect()
    },
    sources: &[
        "crates/step/src/values/expression.rs",
        "crates/step/src/front/dap/wire.rs",
    ],
};

fn read(mut input: &[u8]) -> bool {
    let expression = black_box(String::from_utf8_lossy(input).parse::<Expression>());
    matches!(read_message(&mut input), Ok(Some(_))) || expression.is_ok()
}
