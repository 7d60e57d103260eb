//! Which launches a screen lets stand, and that the others leave no trace.

use std::ops::Range;

use ocannl_debug_ptx::{Alarm, Call, Device, Footprint, KernelObserver, Outcome, Screening};

use super::{launch, load, output, prepared};

/// Asks for everything, and keeps the bytes that were read, written and accessed in order.
#[derive(Default)]
struct Strict([Vec<Range<u64>>; 3]);

impl KernelObserver for Strict {
    fn screen(&self, screening: &mut Screening) -> bool {
        *screening = Screening {
            races: true,
            unwritten: true,
            meetings: true,
            variables: true,
            wants_reads: true,
            wants_inputs: true,
            ..Screening::default()
        };
        true
    }

    fn screened(&mut self, all: &Footprint) {
        self.0 = [&all.read, &all.written, &all.ordered].map(|it| it.ranges());
    }
}

fn screen(device: &mut Device, call: &Call, threads: usize) -> Result<Strict, Alarm> {
    let (mut observer, mut result) = (Strict::default(), Ok(()));
    launch(device, call, threads, |program, launch, memory| {
        let screening = Screening::default();
        result =
            (program.launch_screened(launch, memory, None, screening, &mut observer)).map(drop);
        Outcome::default()
    });
    result.map(|()| observer).map_err(|it| it.0)
}

/// `%d0` is the thread's own word in the grid, and `%r0` its own word of shared memory.
const PLACES: &str = ".shared .align 16 .u32 s[512]; mov.u32 %r0, s; mad.lo.u32 %r0, %t, 4, %r0;
    mov.u32 %r1, %ctaid.x; mad.lo.u32 %r1, %r1, 256, %t; mad.wide.u32 %d0, %r1, 4, %out;
    xor.b32 %r2, %r0, 4; xor.b32 %r3, %r0, 128; st.global.u32 [%d0], 7;";

#[test]
fn each_mistake_is_an_alarm_that_undoes_the_launch_and_its_twin_is_none() {
    const COPY: &str = "cp.async.ca.shared.global [%r0], [%d0], 4; cp.async.commit_group;";
    let copied =
        |wait| format!("{COPY} cp.async.wait_group {wait}; bar.sync 0; ld.shared.u32 %r4, [%r3];");
    let exchange =
        |meet, from| format!("st.shared.u32 [%r0], %t; {meet} ld.shared.u32 %r4, [{from}];");
    let last = |step| format!("setp.eq.u32 %p0, %r1, 51199; @%p0 {step};");
    for (alarm, mistake, twin) in [
        (
            Alarm::Race,
            exchange("", "%r2"),
            exchange("bar.warp.sync -1;", "%r2"),
        ),
        (
            Alarm::Race,
            exchange("bar.warp.sync -1;", "%r3"),
            exchange("bar.sync 0;", "%r3"),
        ),
        (
            Alarm::Unwritten,
            exchange("bar.sync 0;", "%r0+4"),
            exchange("bar.sync 0;", "%r0"),
        ),
        (Alarm::Race, copied(1), copied(0)),
        (
            Alarm::Race,
            last("st.global.u32 [%out], 1"),
            last("st.global.u32 [%d0], 1"),
        ),
        (
            Alarm::Race,
            last("red.global.add.u32 [%out], 1"),
            last("red.global.add.u32 [%out+204800], 1"),
        ),
        (
            Alarm::Fault,
            last("st.global.u32 [%d0+8], 1"),
            last("st.global.u32 [%d0+4], 1"),
        ),
        (
            Alarm::Meeting,
            "setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 0;".into(),
            "bar.sync 0;".into(),
        ),
        (
            Alarm::Meeting,
            "setp.lt.u32 %p0, %t, 32; @%p0 call meet; @!%p0 call meet;".into(),
            "call meet;".into(),
        ),
    ] {
        for threads in [1, 2] {
            let (mut device, _) = prepared(&format!("{PLACES} {mistake}"), 200, 256, 1);
            let before = Vec::from_iter((0..=51_200_u32).map(|it| it.saturating_sub(5000)));
            let call = Call::new("k", [200, 1, 1], [256, 1, 1]).arg(device.upload(&before));
            assert_eq!(
                screen(&mut device, &call, threads).err(),
                Some(alarm),
                "{mistake}"
            );
            assert!(device.read::<u32>(output(&call)) == before, "{mistake}");

            let (mut device, call) = prepared(&format!("{PLACES} {twin}"), 200, 256, 51_201);
            assert_eq!(screen(&mut device, &call, threads).err(), None, "{twin}");
            assert_eq!(device.read::<u32>(output(&call))[..51_199], [7; 51_199]);
        }
    }
}

#[test]
fn a_footprint_has_just_the_bytes_that_were_touched() {
    let body = "mul.lo.u32 %r0, %t, %t; mad.wide.u32 %d0, %r0, 2, %out; ld.global.u8 %r1, [%d0];
        mad.wide.u32 %d0, %t, 8, %out; st.global.u16 [%d0+8192], %r1; red.global.add.u32 [%out+9000], 1;";
    let (mut device, call) = prepared(body, 1, 64, 4096);
    let at = |offset: u64, size: u64| output(&call) + offset..output(&call) + offset + size;
    let expected = [
        Vec::from_iter((0..64).map(|it| at(2 * it * it, 1))),
        Vec::from_iter((0..64).map(|it| at(8192 + 8 * it, 2))),
        vec![at(9000, 4)],
    ];
    assert_eq!(screen(&mut device, &call, 1).unwrap().0, expected);
}

#[test]
fn a_block_that_outlasts_the_clock_is_an_alarm_and_many_short_ones_are_none() {
    let body = |turns: u32| {
        format!(
            ".shared .u32 s[32]; mov.u32 %r0, s; mad.lo.u32 %r0, %t, 4, %r0; xor.b32 %r1, %r0, 4; mov.u32 %r2, 0;
            again: st.shared.u32 [%r0], %t; bar.sync 0; ld.shared.u32 %r3, [%r1]; bar.sync 0;
            add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, {turns}; @%p0 bra again;"
        )
    };
    let run = |blocks, turns| {
        let mut device = load(&super::module(&body(turns)));
        screen(
            &mut device,
            &Call::new("k", [blocks, 1, 1], [2, 1, 1]).arg(0_u64),
            1,
        )
        .err()
    };
    assert_eq!(run(600, 1000), None);
    assert!(run(1, 600_000).is_some());
}

#[test]
fn an_ordered_load_of_constant_memory_is_a_plain_one() {
    let body = ".const .u8 c[4] = {5}; ld.relaxed.gpu.u8 %r0, [c]; st.global.u32 [%out], %r0;";
    let (mut device, call) = prepared(body, 1, 1, 1);
    assert_eq!(screen(&mut device, &call, 1).err(), None);
    assert_eq!(device.read::<u32>(output(&call)), [5]);
}
