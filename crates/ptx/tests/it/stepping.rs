//! A stepped launch is an observed one, and its past is the same each time that it is visited.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use ocannl_debug_ptx::{Access, Arrival, BlockId, KernelObserver, Space, Stepper, Thread};
use test_support::is_full;

use super::random_kernel::{self, OUTPUT_WORDS, TABLE_WORDS};
use super::{Call, launch, load, module, output, prepared};

/// A digest of what it has heard, in order.
#[derive(Default)]
struct Digest(DefaultHasher);

impl KernelObserver for Digest {
    fn block_start(&mut self, block: BlockId) {
        block.hash(&mut self.0);
    }

    fn block_end(&mut self, block: BlockId) {
        (block, "end").hash(&mut self.0);
    }

    fn access(&mut self, access: &Access<'_>) {
        let site = access.site;
        (site.block, site.warp, site.lanes, site.instruction).hash(&mut self.0);
    }

    fn barrier_arrive(&mut self, arrival: &Arrival) {
        (arrival.site.warp, arrival.site.lanes).hash(&mut self.0);
    }
}

/// All that a debugger can see of the thread that runs next, and some words of memory.
fn view(stepper: &Stepper<'_>, memory: u64, bytes: usize) -> u64 {
    let (mut digest, mut contents) = (DefaultHasher::new(), vec![0; bytes]);
    let thread = (stepper.turn()).map_or(Thread::default(), |it| it.threads().last().unwrap());
    assert!(stepper.read(thread, memory, &mut contents));
    let mut shared = [0; 16];
    stepper.read(thread, Space::Shared.generic(0), &mut shared);
    format!("{:?}", stepper.lanes_of(thread.block)).hash(&mut digest);
    for register in stepper
        .calls(thread)
        .iter()
        .flat_map(|it| &it.routine.registers)
    {
        let bits = stepper.register(thread, &[], register.reg).unwrap();
        register.ty.truncate(bits).hash(&mut digest);
    }
    (contents, shared).hash(&mut digest);
    digest.finish()
}

/// Runs to the end, and then visits some of the times that it passed, in any order. Gives how long the launch was.
fn roam(
    stepper: &mut Stepper<'_>,
    (memory, bytes): (u64, usize),
    stride: u64,
    rng: &mut Rng,
) -> u64 {
    let mut seen = Vec::new();
    loop {
        if rng.u64(..stride) == 0 {
            seen.push((stepper.time(), view(stepper, memory, bytes)));
        }
        // To go back on the way must not disturb what follows.
        if let Some(&(earlier, _)) = seen.last().filter(|_| rng.u64(..8 * stride) == 0) {
            let now = stepper.time();
            stepper.seek(earlier);
            stepper.seek(now);
        }
        if !stepper.step() {
            break;
        }
    }
    let end = stepper.time();
    rng.shuffle(&mut seen);
    for &(time, expected) in seen.iter().take(12) {
        stepper.seek(time);
        assert_eq!(
            (stepper.time(), view(stepper, memory, bytes)),
            (time, expected)
        );
    }
    assert!(!stepper.has_strayed());
    end
}

/// Holds a launch that is roamed through against an observed one. Gives its length and its results.
fn agree(
    body: &str,
    (blocks, threads): (u32, u32),
    words: &[u32],
    stride: u64,
    seed: u64,
) -> (u64, Vec<u32>) {
    let (mut device, mut length) = (load(&module(body)), 0);
    let [observed, stepped] = [false, true].map(|is_stepped| {
        let call = Call::new("k", [blocks, 1, 1], [threads, 1, 1]).arg(device.upload(words));
        let (mut digest, memory) = (Digest::default(), (output(&call), size_of_val(words)));
        let outcome = launch(
            &mut device,
            &call,
            1,
            |program, launch, all| match is_stepped {
                false => (program.for_stepping()).launch_observed(launch, all, &mut digest),
                true => {
                    (program.for_stepping()).launch_stepped(launch, all, &mut digest, |stepper| {
                        length = roam(stepper, memory, stride, &mut Rng::with_seed(seed));
                    })
                }
            },
        );
        assert_eq!(outcome.fault, None);
        (digest.0.finish(), device.read::<u32>(memory.0))
    });
    assert!(observed == stepped, "seed {seed}");
    (length, stepped.1)
}

#[test]
fn random_kernels_run_as_observed_and_give_what_the_fast_path_does() {
    for seed in 0..if is_full() { 5_000 } else { 100 } {
        let (mut rng, body) = (Rng::with_seed(seed), random_kernel::body(seed));
        let threads = [7, 32, 70][seed as usize % 3];
        let mut words = Vec::from_iter((0..TABLE_WORDS).map(|_| rng.u32(..) >> rng.u32(..32)));
        words.resize(TABLE_WORDS + 2 * OUTPUT_WORDS * threads as usize, 0);
        let mut device = load(&module(&body));
        let call = Call::new("k", [2, 1, 1], [threads, 1, 1]).arg(device.upload(&words));
        device.launch(&call).unwrap();
        let (_, results) = agree(&body, (2, threads), &words, 60, seed);
        assert!(results == device.read::<u32>(output(&call)), "seed {seed}");
    }
}

#[test]
fn blocks_that_wait_for_each_other_repeat_from_checkpoints_in_their_midst() {
    let body = "red.global.add.u32 [%out], 1;
        wait: ld.volatile.global.u32 %r0, [%out]; setp.lt.u32 %p0, %r0, 200; @%p0 bra wait;
        again: mad.lo.u32 %r2, %r1, 4099, %t; rem.u32 %r2, %r2, 9999; mad.wide.u32 %d0, %r2, 4, %out;
        red.global.add.u32 [%d0+4], 1; call meet; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 5000; @%p0 bra again;";
    let (length, words) = agree(body, (5, 40), &[0; 10_000], 9_000, 1);
    assert!(length > 500_000, "{length}");
    assert_eq!(words.iter().sum::<u32>(), 200 + 200 * 5000);
}

#[test]
fn history_stays_within_its_budget_and_is_still_exact() {
    // Each turn of the loop writes to 32 pages of a buffer of 32 MiB, and goes on to the next 32.
    let body = "again: mad.lo.u32 %r2, %r1, 32, %t; and.b32 %r2, %r2, 2047; mad.wide.u32 %d0, %r2, 16384, %out;
        add.u32 %r1, %r1, 1; st.global.u32 [%d0], %r1; setp.lt.u32 %p0, %r1, 200000; @%p0 bra again;";
    let (mut device, call) = prepared(body, 1, 32, 8 << 20);
    let first = |stepper: &Stepper<'_>| {
        let mut word = [0; 4];
        assert!(stepper.read(Thread::default(), output(&call), &mut word));
        u32::from_le_bytes(word)
    };
    launch(&mut device, &call, 1, |program, launch, memory| {
        (program.for_stepping()).launch_stepped(launch, memory, &mut Digest::default(), |stepper| {
            let (mut seen, mut most) = (Vec::new(), 0);
            while stepper.step() {
                if stepper.time() % 100_003 == 0 {
                    seen.push((stepper.time(), first(stepper)));
                    most = most.max(stepper.history_bytes());
                }
            }
            // The budget is 256 MiB, and the stretch since the latest checkpoint comes on top of it.
            assert!((128 << 20..=(256 + 32) << 20).contains(&most), "{most}");
            for &(time, word) in seen.iter().step_by(3) {
                stepper.seek(time);
                assert_eq!(first(stepper), word);
            }
        })
    });
}
