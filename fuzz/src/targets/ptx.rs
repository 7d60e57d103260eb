//! PTX: parsed, linked, translated, analyzed, and lowered both for speed and for an observer.

use std::hint::black_box;
use std::sync::Arc;

use ocannl_debug_ptx::{Module, Program, Usage};
use ocannl_debug_sys::image;

use super::{Target, files};

pub const PTX: Target = Target {
    name: "ptx",
    read,
    seeds,
    sources: &[
        "crates/ptx/src/parse",
        "crates/ptx/src/translate",
        "crates/ptx/src/types.rs",
    ],
};

const HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";

/// The statements that compilers seldom write.
const RARE: &str = "\
.global .align 8 .u64 table[2][2] = {{generic(table) + 8, k}, {(1 << 4) ? 2 : -3}};
.const .f32 half[] = {0f3F000000, 0.5};
.extern .shared .b8 dynamic[];
.weak .func (.param .b32 r) f(.reg .b32 a) { st.param.b32 [r], a; ret; }
.entry k(.param .align 8 .b8 s[16]) .maxntid 32, 1 {
.reg .pred p; .reg .b32 %r<4>; .reg .b64 %d<4>; .reg .v2 .f32 v; .local .b8 l[8];
ld.param.v2.u64 {%d0, %d1}, [s];
{ .param .b32 r; proto: .callprototype (.param .b32 _) _ (.reg .b32 _);
mov.u64 %d2, f; call (r), %d2, (%r0), proto; }
list: .branchtargets a, b;
brx.idx %r0, list;
a: mov.b64 {%r1, %r2}, %d0;
b: @!p st.f32 [%d1 + 4], v.x;
}";

/// Small modules, since the fuzzer's speed goes with their size: each kernel of the test data on
/// its own, and each distinct opcode in a kernel of its own.
fn seeds() -> Vec<Vec<u8>> {
    let mut bodies = vec![RARE.to_owned()];
    let mut opcodes = std::collections::BTreeMap::new();
    for file in files("tests/data", ".ptx") {
        let text = String::from_utf8(file).unwrap();
        let (_, items) = text.split_once(".address_size 64").unwrap_or_default();
        bodies.push(items.into());
        let kernels = items.split(".visible .entry").skip(1);
        bodies.extend(kernels.map(|kernel| format!(".entry{kernel}")));
        let statements = items.lines().map(str::trim);
        for statement in statements.filter(|line| line.ends_with(';') && !line.starts_with('.')) {
            let opcode = statement.split_whitespace().next().unwrap_or_default();
            if !opcode.starts_with('@') {
                opcodes.insert(opcode.to_owned(), statement.to_owned());
            }
        }
    }
    bodies.extend(opcodes.values().map(|statement| {
        format!(
            ".entry k() {{\n.reg .pred %p<999>; .reg .b16 %rs<999>; .reg .b32 %r<999>, %f<999>; \
             .reg .b64 %rd<999>, %fd<999>;\n{statement}\n}}"
        )
    }));
    let small = bodies.iter().filter(|body| body.len() < 4000);
    let mut modules: Vec<_> = small.map(|body| format!("{HEADER}{body}")).collect();
    let user =
        format!("{HEADER}.extern .global .u32 n;\n.extern .func g();\n.entry k() {{ call g; }}");
    let definer = format!("{HEADER}.visible .global .u32 n = 1;\n.visible .func g() {{ ret; }}");
    modules.push(image::join_units(&[&user, &definer]));
    modules.into_iter().map(String::into_bytes).collect()
}

fn read(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let units = image::units(&text);
    let module = match Module::link(&units) {
        Ok(module) => Arc::new(module),
        Err(error) => {
            let lines = units[error.input].split(['\n', '\r']).count();
            assert!(error.line as usize <= lines && error.column > 0, "{error}");
            return false;
        }
    };
    let globals = 0..module.globals().len();
    let addresses = globals.clone().map(|index| (index as u64 + 1) << 40);
    let program = Program::new(module.clone(), addresses.collect());
    // A device refuses a variable that it has no room for, before it asks for its bytes.
    for index in globals.filter(|&index| module.globals()[index].size < 1 << 20) {
        assert!(program.initializer(index).len() as u64 <= module.globals()[index].size);
    }
    for kernel in module.kernels() {
        black_box(Usage::of(&module, kernel));
        match (program.prepare(kernel.id), program.listing(kernel.id)) {
            (Ok(()), Ok(listing)) => drop(black_box(listing.shared_variables())),
            (Err(unsupported), _) | (_, Err(unsupported)) => drop(unsupported.to_string()),
        }
    }
    true
}
