//! What an access's address is certainly an offset from.

use ocannl_debug_ptx::{Base, Space};

use super::{HEADER, load};

/// The bases of the one store in `body`. `a` and `b` are shared arrays, and `p`, `q` and `n` hold the
/// parameters at 0, 8 and 16.
fn bases(body: &str, space: Space) -> Vec<String> {
    let device = load(&format!(
        "{HEADER}.shared .u32 a[8];
        .entry k(.param .u64 first, .param .u64 second, .param .u64 third) {{
        .shared .u32 b[8]; .reg .u64 p, q, n, d, e; .reg .u32 t, r; .reg .pred odd;
        ld.param.u64 p, [first]; ld.param.u64 q, [second]; ld.param.u64 n, [third];
        ld.shared.u32 r, [a]; mov.u32 t, %tid.x; setp.eq.u32 odd, t, 1;
        {body} }}"
    ));
    let program = device.program();
    let listing = program.listing(program.module().kernels()[0].id).unwrap();
    let mut instructions = listing.ops().iter().map(|op| op.instruction);
    let store = instructions.find(|&it| listing.opcode(it).starts_with("st."));
    let name = |base| match base {
        Base::Param(offset) => offset.to_string(),
        Base::Shared(index) => listing.shared_variables()[index].name.clone(),
        Base::Local(start, end) => format!("{start}..{end}"),
    };
    listing.bases(store.unwrap(), space).map(name).collect()
}

#[test]
fn a_base_is_followed_through_sums_and_loops() {
    let global = |body| bases(body, Space::Global);
    assert_eq!(
        global("mad.wide.u32 d, t, 4, q; st.global.u32 [d+8], t;"),
        ["8"]
    );
    assert_eq!(global("add.u64 d, p, n; st.u32 [d], t;"), ["0", "16"]);
    let walk = "mov.u64 d, p; again: st.global.u32 [d], t; add.u64 d, d, n; @odd bra again;";
    assert_eq!(global(walk), ["0"]);
    let shared = |body| bases(body, Space::Shared);
    assert_eq!(shared("st.shared.u32 [b+4], t;"), ["b"]);
    assert_eq!(
        shared("mov.u32 r, a; mad.lo.u32 r, t, 4, r; st.shared.u32 [r], t;"),
        ["a"]
    );
    assert_eq!(shared("cvta.shared.u64 d, b; st.u32 [d], t;"), ["b"]);
}

#[test]
fn an_address_that_may_come_from_elsewhere_has_none() {
    for body in [
        "mov.u64 d, p; @odd mov.u64 d, q; st.global.u32 [d], t;",
        "selp.u64 d, p, q, odd; st.global.u32 [d], t;",
        "ld.global.u64 d, [p]; st.global.u32 [d], t;",
        "sub.u64 d, p, q; st.global.u32 [d], t;",
        "mov.u64 d, p; again: st.global.u32 [d], t; mov.u64 d, e; mov.u64 e, q; @odd bra again;",
        "st.shared.u32 [a], t;",
    ] {
        assert_eq!(bases(body, Space::Global), [""; 0], "{body}");
    }
}

#[test]
fn local_arrays_are_told_apart_even_where_the_compiler_has_merged_them() {
    let merged = |store: &str| {
        let start = ".local .b8 __local_depot0[64]; mov.u64 n, __local_depot0; add.u64 d, n, 0; add.u64 e, n, 24;";
        bases(&format!("{start} {store}"), Space::Local)
    };
    assert_eq!(merged("add.s64 d, d, 40; st.local.u32 [d], t;"), ["0..24"]);
    assert_eq!(merged("st.local.u32 [e+4], t;"), ["24..64"]);
    assert!(merged("add.s64 n, n, 4; st.local.u32 [n], t;").is_empty());
    let own = ".local .b8 x[8], y[16]; mov.u64 d, y; add.u64 d, d, 4; st.local.u32 [d], t;";
    assert_eq!(bases(own, Space::Local), ["8..24"]);
}
