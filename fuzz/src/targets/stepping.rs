//! What the stepper reads: a module's debug information, commands, expressions, and an editor's messages.

use std::hint::black_box;

use ocannl_debug_step::front;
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
            "tbreak 'my dir/k.cu':12 if (i == 3)",
            "cuda block (1,2,0) thread 40",
            "delete 1 2",
        ];
        let message = "Content-Length: 2\r\n\r\n{}";
        texts.into_iter().chain([message]).map(Vec::from).collect()
    },
    sources: &[
        "crates/step/src/values/expression.rs",
        "crates/step/src/front/commands.rs",
        "crates/step/src/front/dap/wire.rs",
    ],
};

fn read(mut input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let is_command = front::is_command(&text);
    let is_expression = black_box(text.parse::<Expression>()).is_ok();
    matches!(read_message(&mut input), Ok(Some(_))) || is_command || is_expression
}
