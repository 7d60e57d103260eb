//! What a text tells a debugger: lines with their inlining, and the bytes of its sections.

use ocannl_debug_ptx::Module;

use super::HEADER;

/// `.debug_str` holds "f" and "gh".
const TEXT: &str = r#"
.entry k() {
    .loc 1 10 3
begin:
    membar.cta;
    .loc 2 20 5, function_name names, inlined_at 1 10 3
    .loc 2 30 7, function_name .debug_str+2, inlined_at 2 20 5
    membar.gl;
    .loc 1 0 0
    membar.sys;
end:
}
.entry other() { trap; }
.file 1 "k.cu"
.file 2 "k.cuh"
.section .debug_str { names: .b8 102, 0 second: .b8 103, 104, 0 }
.section .debug_info { .b16 0x0201 .b32 second+1 .b32 end-begin .b64 k+8 }
"#;

#[test]
fn an_instruction_has_its_line_and_those_that_it_was_inlined_at() {
    let text = format!("{HEADER}{TEXT}");
    let info = Module::parse(&text).unwrap().debug_info(0);
    let lines = |instruction| {
        let locs = info.locs_at(text.find(instruction).unwrap() as u32);
        Vec::from_iter(locs.map(|it| (it.file, it.line, info.function(it))))
    };
    assert_eq!(lines("membar.cta"), [(1, 10, None)]);
    let inlined = [(2, 30, Some("gh")), (2, 20, Some("f")), (1, 10, None)];
    assert_eq!(lines("membar.gl"), inlined);
    assert_eq!(lines("membar.sys"), inlined);
    assert_eq!(lines("trap"), []);
}

#[test]
fn a_section_has_numbers_for_its_labels_and_symbols() {
    let text = format!("{HEADER}{TEXT}");
    let info = Module::parse(&text).unwrap().debug_info(0);
    let length = (text.find("end:").unwrap() - text.find("begin:").unwrap()) as u8;
    let (numbers, address) = info.section(".debug_info").split_last_chunk().unwrap();
    assert_eq!(numbers, [1, 2, 3, 0, 0, 0, length, 0, 0, 0]);
    assert_eq!(info.symbol_at(u64::from_le_bytes(*address)), Some(("k", 8)));
    assert!(info.section(".debug_loc").is_empty());
}
