//! The loop for matrix products gives the very bits of their plain definition, whatever the operands.

use ocannl_debug_ptx::{Call, Program};

use super::{launch, load};

#[test]
fn products_of_any_bits_are_the_same_on_every_path() {
    let mut rng = fastrand::Rng::with_seed(1);
    let types = [
        ("f32.f16.f16.f32", 16),
        ("f32.bf16.bf16.f32", 16),
        ("f32.tf32.tf32.f32", 8),
        ("f32.e4m3.e5m2.f32", 32),
        ("s32.s8.u8.s32", 32),
        ("s32.u4.s4.s32", 64),
    ];
    for (types, k) in types {
        let dense = format!("mma.sync.aligned.m16n8k{k}.row.col.{types} C, A, {{b0, b1}}, C;");
        let sparse = format!(
            "mma.sp.sync.aligned.m16n8k{}.row.col.{types} C, A, {{b0, b1, b2, b3}}, C, b3, 0;",
            2 * k
        );
        for instruction in [dense, sparse] {
            let body = format!(
                "ld.v4.b32 A, [p]; ld.v4.b32 {{b0, b1, b2, b3}}, [p+16]; ld.v4.b32 C, [p+32]; {instruction} st.v4.b32 [p], C;"
            );
            let mut device = load(&format!(
                ".version 8.7\n.target sm_89\n.address_size 64
                .entry k(.param .u64 data) {{ .reg .b32 t, a<4>, b<4>, c<4>; .reg .b64 p;
                    ld.param.u64 p, [data]; mov.u32 t, %tid.x; mad.wide.u32 p, t, 48, p; {} }}",
                body.replace('A', "{a0, a1, a2, a3}")
                    .replace('C', "{c0, c1, c2, c3}")
            ));
            // In every other warp no exponent is large, so that the sums are finite.
            let word = |index: usize| {
                rng.u32(..)
                    & if (index / 384).is_multiple_of(2) {
                        u32::MAX
                    } else {
                        0xbfbf_bfbf
                    }
            };
            let words: Vec<u32> = (0..12 * 512).map(word).collect();
            let [plain, fast, portable] = [
                Program::launch_plain,
                Program::launch,
                Program::launch_portable,
            ]
            .map(|method| {
                let data = device.upload(&words);
                let call = Call::new("k", [1; 3], [512, 1, 1]).arg(data);
                assert_eq!(launch(&mut device, &call, 1, method).fault, None);
                device.read::<u32>(data)
            });
            assert!(
                plain != words && fast == plain && portable == plain,
                "{instruction}"
            );
        }
    }
}
