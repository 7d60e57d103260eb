//! What an observer hears, and in what order.

use std::ops::ControlFlow;

use ocannl_debug_ptx::{
    Access, Arrival, BlockId, FaultKind, KernelObserver, Listing, Order, Outcome, Scope, Site,
    Step, Steps, WarpSync,
};

use super::{launch, prepared};

struct Transcript {
    listing: Listing,
    lines: Vec<String>,
}

impl Transcript {
    fn say(&mut self, site: Site, what: String) {
        self.lines.push(format!(
            "w{} {:x} {}: {what}",
            site.warp,
            site.lanes,
            self.listing.opcode(site.instruction)
        ));
    }
}

impl KernelObserver for Transcript {
    fn steps(&self) -> Steps {
        Steps::NonFinite
    }

    fn block_start(&mut self, block: BlockId) {
        self.lines.push(format!("start {}", block.index));
    }

    fn block_end(&mut self, block: BlockId) {
        self.lines.push(format!("end {}", block.index));
    }

    fn access(&mut self, access: &Access<'_>) {
        let lane = access.site.each_lane().last().unwrap();
        let [old, new] = [access.old, access.new].map(|values| {
            values
                .iter()
                .map(|element| element[lane])
                .collect::<Vec<_>>()
        });
        self.say(
            access.site,
            format!(
                "{} {:?} {}+{} {old:?} {new:?}",
                access.space, access.order, access.addresses[lane] as u32, access.size
            ),
        );
    }

    fn bad_access(&mut self, site: Site, faults: &[(u32, FaultKind)]) -> ControlFlow<()> {
        self.say(site, format!("{} bad", faults.len()));
        ControlFlow::Continue(())
    }

    fn barrier_arrive(&mut self, arrival: &Arrival) {
        self.say(arrival.site, format!("barrier {}", arrival.id));
    }

    fn barrier_release(&mut self, _: BlockId, id: u32, warps: u32) {
        self.lines.push(format!("release {id} {warps:b}"));
    }

    fn warp_sync(&mut self, sync: &WarpSync<'_>) {
        self.say(
            sync.sites[0],
            format!("mask {:x} of {:x}", sync.mask, sync.live),
        );
    }

    fn fence(&mut self, site: Site, order: Order, scope: Scope) {
        self.say(site, format!("{order:?} {scope:?}"));
    }

    fn step(&mut self, step: &Step<'_>) {
        let values: Vec<f32> = step
            .sources
            .iter()
            .chain(step.results)
            .map(|operand| f32::from_bits(operand.values[0] as u32))
            .collect();
        self.say(step.site, format!("{values:?}"));
    }
}

fn transcript(body: &str, blocks: u32, threads: u32) -> (Vec<String>, Outcome) {
    let (mut device, call) = prepared(body, blocks, threads, 4);
    let listing = device
        .program()
        .listing(device.program().module().kernels()[0].id)
        .unwrap();
    let mut transcript = Transcript {
        listing,
        lines: Vec::new(),
    };
    let outcome = launch(&mut device, &call, 4, |program, launch, memory| {
        program.launch_observed(launch, memory, &mut transcript)
    });
    (transcript.lines, outcome)
}

#[test]
fn warps_are_heard_one_at_a_time_between_barriers() {
    let body = ".shared .align 8 .b8 board[16]; cvta.shared.u64 %d0, board;
        st.v2.u32 [%d0+8], {%t, 9}; bar.sync 2; atom.acq_rel.gpu.global.add.u32 %r0, [%out+4], 2;";
    let expected = [
        "start 0",
        "w0 ffffffff st.v2.u32: shared Weak 8+8 [0, 0] [31, 9]",
        "w0 ffffffff bar.sync: barrier 2",
        "w1 3 st.v2.u32: shared Weak 8+8 [31, 9] [33, 9]",
        "w1 3 bar.sync: barrier 2",
        "release 2 11",
        "w0 ffffffff atom.acq_rel.gpu.global.add.u32: global AcquireRelease 4+4 [62] [64]",
        "w1 3 atom.acq_rel.gpu.global.add.u32: global AcquireRelease 4+4 [66] [68]",
        "end 0",
    ];
    assert_eq!(transcript(body, 1, 34).0, expected);
}

#[test]
fn a_step_shows_its_operands_as_they_were() {
    let body = "mov.f32 %r0, 1.5; mul.f32 %r0, %r0, 4.0; div.rn.f32 %r0, %r0, 0.0;
        membar.gl; bar.warp.sync 7;";
    let block = [
        "w0 3 div.rn.f32: [6.0, 0.0, inf]",
        "w0 3 membar.gl: AcquireRelease Device",
        "w0 3 bar.warp.sync: mask 7 of 3",
    ];
    assert_eq!(
        transcript(body, 2, 2).0,
        [
            &["start 0"][..],
            &block,
            &["end 0", "start 1"],
            &block,
            &["end 1"]
        ]
        .concat()
    );
}

#[test]
fn an_observer_can_go_on_past_a_bad_access() {
    let (lines, outcome) = transcript(
        "mad.wide.u32 %d0, %t, 4, %out; st.global.u32 [%d0], %t;",
        1,
        7,
    );
    assert_eq!(
        lines,
        [
            "start 0",
            "w0 70 st.global.u32: 3 bad",
            "w0 f st.global.u32: global Weak 12+4 [0] [3]",
            "end 0"
        ]
    );
    assert_eq!(
        outcome.fault.unwrap().to_string(),
        "kernel `k` wrote 4 bytes of global memory at 0x1000000010, which is out of bounds: thread (4,0,0) of block (0,0,0) and 2 more, at PTX line 7"
    );
}

/// Wants the steps that make a NaN or an infinity, and from the first load of a 7 all of them.
struct Wary {
    steps: Steps,
    /// Each step's operands in lane 1, but for an address.
    heard: Vec<Vec<u64>>,
}

impl KernelObserver for Wary {
    fn steps(&self) -> Steps {
        self.steps
    }

    fn access(&mut self, access: &Access<'_>) {
        if access.old[0][0] == 7 {
            self.steps = Steps::All;
        }
    }

    fn step(&mut self, step: &Step<'_>) {
        let operands = step.sources.iter().chain(step.results);
        let narrow = operands.filter(|operand| operand.ty.bytes() < 8);
        self.heard
            .push(narrow.map(|operand| operand.values[1]).collect());
    }
}

#[test]
fn an_observer_can_wait_for_an_odd_value_before_it_hears_every_step() {
    let body = "cvt.rn.f32.u32 %r0, %t; sub.f32 %r0, 1.0, %r0; rcp.rn.f32 %r0, %r0;
        setp.eq.u32 %p0, %t, 0; @%p0 add.f32 %r1, %r0, %r0;
        mov.b32 %r2, 0x7bff3c00; add.f16x2 %r2, %r2, %r2;
        st.global.u32 [%out], 7; ld.global.u32 %r3, [%out]; add.u32 %r3, %r3, %t;";
    let (mut device, call) = prepared(body, 1, 2, 1);
    let mut wary = Wary {
        steps: Steps::NonFinite,
        heard: Vec::new(),
    };
    launch(&mut device, &call, 1, |program, launch, memory| {
        program.launch_observed(launch, memory, &mut wary)
    });
    let expected: [&[u64]; 4] = [
        &[0, f32::INFINITY.to_bits().into()],
        &[0x7bff_3c00, 0x7bff_3c00, 0x7c00_4000],
        &[7],
        &[7, 1, 8],
    ];
    assert_eq!(wary.heard, expected);
}
