//! The device that the crate offers to those with no memory of their own.

use super::{Call, Device, HEADER, load, prepared};

#[test]
fn a_modules_variables_start_as_declared_and_can_be_read() {
    let mut device = load(&format!(
        "{HEADER}.const .u32 steps[3] = {{5, 7}};
        .global .u32 total = 100;
        .global .u64 where = total;
        .entry k(.param .u16 index) {{ .reg .u16 h; .reg .u32 r; .reg .u64 d;
        ld.param.u16 h, [index]; mov.u64 d, steps; cvt.u32.u16 r, h; mad.wide.u32 d, r, 4, d;
        ld.const.u32 r, [d]; ld.global.u64 d, [where]; red.global.add.u32 [d], r; }}"
    ));
    let call = Call::new("k", [2, 1, 1], [3, 1, 1]).arg(1_u16);
    assert_eq!(device.launch(&call).unwrap().fault, None);
    let [steps, total] = ["steps", "total"].map(|name| device.global(name).unwrap());
    assert_eq!(device.read::<u32>(total), [100 + 6 * 7]);
    assert_eq!(device.read::<u32>(steps + 4), [7, 0]);
    assert_eq!((device.read::<u8>(0), device.global("k")), (vec![], None));
}

#[test]
fn a_call_that_does_not_fit_is_refused_with_the_reason() {
    let (mut device, good) = prepared("", 1, 1, 1);
    let mut refusal = |change: fn(&mut Call)| {
        let mut call = good.clone();
        change(&mut call);
        device.launch(&call).unwrap_err().to_string()
    };
    let refusals = [
        (
            refusal(|it| it.kernel.push('2')),
            "cannot launch `k2`: the module has no such kernel",
        ),
        (
            refusal(|it| it.arguments.clear()),
            "takes 1 arguments, and was given 0",
        ),
        (
            refusal(|it| it.arguments[0].truncate(4)),
            "`out` has 8 bytes, and its argument 4",
        ),
        (refusal(|it| it.block = [33, 32, 1]), "has 1056"),
        (refusal(|it| it.block = [u32::MAX; 3]), "1 to 1024 threads"),
        (refusal(|it| it.grid[2] = 0), "[1, 1, 0]"),
        (refusal(|it| it.dynamic_shared = u32::MAX), "shared memory"),
    ];
    for (message, expected) in refusals {
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_block_has_to_suit_the_kernels_own_bounds() {
    let mut device = load(&format!(
        "{HEADER}.entry most() .maxntid 8, 4 {{}} .entry just() .reqntid 8, 4 {{}}"
    ));
    let mut refusal = |kernel, block| device.launch(&Call::new(kernel, [1; 3], block)).err();
    assert_eq!(refusal("most", [32, 1, 1]), None);
    assert_eq!(refusal("just", [8, 4, 1]), None);
    let message = refusal("most", [33, 1, 1]).unwrap().to_string();
    assert!(message.contains("allows 32 threads"), "{message}");
    let message = refusal("just", [32, 1, 1]).unwrap().to_string();
    assert!(message.contains("a block of [8, 4, 1]"), "{message}");
}

#[test]
fn a_variable_that_is_too_large_is_an_error() {
    let error = Device::load(&format!("{HEADER}.global .b8 vast[1 << 39];")).unwrap_err();
    assert_eq!(
        error.to_string(),
        "line 4, column 13: there is no room for the 549755813888 bytes of `vast`"
    );
}
