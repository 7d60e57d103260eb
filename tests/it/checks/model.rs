//! `races` against a plain model of what comes before what, on random kernels.
//!
//! A kernel is a list of steps, each for some of its threads. It runs with its blocks and warps numbered
//! in several ways, and so in several orders. Each time, the words with a finding must be the model's.

use std::collections::BTreeSet;
use std::fmt::Write;

use ocannl_debug::check;

use super::checked;
use crate::driver::harness::*;
use crate::support;

const BLOCKS: usize = 4;
/// Four lanes of each of four warps take part, and the rest exit at once.
const MEMBERS: usize = 16;
const THREADS: usize = BLOCKS * MEMBERS;
/// The first half are global, and the rest shared.
const WORDS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Load,
    Store,
    Add,
    AddInBlock,
    RelaxedStore,
}

/// A `u64` has a bit for each thread.
#[derive(Clone, Copy, Debug)]
enum Step {
    Access(Kind, usize, u64),
    /// In the blocks of these threads.
    Barrier(u64),
    /// Of these lanes, in the warps of these threads.
    Meeting(u64, u64),
    /// One thread sets a flag, and others wait for it.
    Signal(usize, u64),
}

struct Kernel {
    steps: Vec<Step>,
    /// Whether a fence comes before each flag.
    fences: bool,
}

fn members(set: u64) -> impl Iterator<Item = usize> + Clone {
    (0..THREADS).filter(move |thread| set >> thread & 1 != 0)
}

/// All threads of the groups of this size that `set` has a member of.
fn whole(set: u64, size: usize) -> u64 {
    members(set).fold(0, |all, thread| {
        all | ((1 << size) - 1) << (thread / size * size)
    })
}

impl Kernel {
    fn random(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let (is_loose, fences) = (random.bool(), random.u8(..4) > 0);
        // With few threads, many kernels are ordered but for one pair.
        let spread = [4, MEMBERS, THREADS][random.usize(..3)];
        let cast: Vec<_> = (0..random.usize(2..6))
            .map(|_| random.usize(..spread))
            .collect();
        let mut steps = Vec::new();
        for _ in 0..random.usize(4..40) {
            let one = cast[random.usize(..cast.len())];
            let some = cast
                .iter()
                .filter(|_| random.bool())
                .fold(1 << one, |all, it| all | 1 << it);
            let word = random.usize(..WORDS);
            steps.push(match random.u8(..if is_loose { 16 } else { 10 }) {
                0..3 => Step::Access(Kind::Load, word, some),
                3 => Step::Access(Kind::Store, word, 1 << one),
                4 | 5 => Step::Access(
                    [Kind::Add, Kind::AddInBlock, Kind::RelaxedStore][random.usize(..3)],
                    word,
                    some,
                ),
                6..8 => Step::Barrier(whole(some, MEMBERS)),
                8..10 => Step::Meeting(15, whole(some, 4)),
                10 | 11 => Step::Meeting(random.u64(1..15), whole(some, 4)),
                _ => Step::Signal(one, some & !(1 << one)),
            });
        }
        Self { steps, fences }
    }

    /// Compares all pairs of accesses, with a vector clock for each thread.
    fn racy_words(&self) -> BTreeSet<usize> {
        let mut clocks = [[0; THREADS]; THREADS];
        let (mut accesses, mut racy) = (Vec::<(Kind, usize, usize, usize)>::new(), BTreeSet::new());
        let tell = |clocks: &mut [[usize; THREADS]; THREADS], from: u64, to: u64| {
            let known = std::array::from_fn::<_, THREADS, _>(|at| {
                members(from).map(|it| clocks[it][at]).max().unwrap_or(0)
            });
            members(to).for_each(|it| {
                clocks[it] = std::array::from_fn(|at| known[at].max(clocks[it][at]))
            });
        };
        for (time, &step) in (1..).zip(&self.steps) {
            let groups = |size| {
                (0..THREADS)
                    .step_by(size)
                    .map(move |first| (first, whole(1 << first, size)))
            };
            match step {
                Step::Barrier(set) => {
                    groups(MEMBERS).for_each(|(_, it)| tell(&mut clocks, it & set, it & set))
                }
                Step::Meeting(lanes, set) => groups(4).for_each(|(first, _)| {
                    tell(&mut clocks, lanes << first & set, lanes << first & set)
                }),
                Step::Signal(from, to) if self.fences => tell(&mut clocks, 1 << from, to),
                Step::Signal(..) => {}
                Step::Access(kind, word, set) => members(set).for_each(|thread| {
                    for &(other_kind, _, other, then) in accesses.iter().filter(|it| it.1 == word) {
                        let (is_near, kinds) =
                            (thread / MEMBERS == other / MEMBERS, [kind, other_kind]);
                        let is_atomic = |kind| {
                            matches!(kind, Kind::Add | Kind::RelaxedStore)
                                || kind == Kind::AddInBlock && is_near
                        };
                        let conflict =
                            kinds != [Kind::Load; 2] && !kinds.into_iter().all(is_atomic);
                        if conflict && (word < WORDS / 2 || is_near) && clocks[thread][other] < then
                        {
                            racy.insert(word);
                        }
                    }
                    clocks[thread][thread] = time;
                    accesses.push((kind, word, thread, time));
                }),
            }
        }
        racy
    }

    /// Each step has a line, after the first ten. No two stores have one value.
    fn ptx(&self) -> String {
        let mut text = ".version 8.0\n.target sm_80\n.address_size 64
            .entry k(.param .u64 memory, .param .u32 order) {
            .shared .u32 s[4]; .reg .u64 g, own, bit, set; .reg .u32 t, b, w, o, x; .reg .pred p, q;
            ld.param.u64 g, [memory]; ld.param.u32 o, [order]; mov.u32 t, %tid.x; mov.u32 b, %ctaid.x;
            and.b32 x, t, 28; setp.ne.u32 p, x, 0; @p ret;
            shr.u32 w, t, 5; and.b32 t, t, 3; mad.lo.u32 t, w, 4, t; mad.lo.u32 t, b, 16, t; xor.b32 t, t, o;
            mov.u64 bit, 1; shl.b64 bit, bit, t;
            mad.wide.u32 own, t, 4, g;\n"
            .to_owned();
        for (index, &step) in self.steps.iter().enumerate() {
            let among = |set: u64| format!("and.b64 set, bit, {set}; setp.ne.u64 p, set, 0;");
            let flag = format!("[g+{}]", 512 + 4 * index);
            let line = match step {
                Step::Barrier(set) => format!("{} @p bar.sync 0;", among(set)),
                Step::Meeting(15, set) => format!("{} @p bar.warp.sync -1;", among(set)),
                Step::Meeting(lanes, set) => format!(
                    "{} @p bar.warp.sync {lanes};",
                    among(set & (lanes * 0x1111_1111_1111_1111))
                ),
                Step::Signal(from, to) => format!(
                    "{} {} @p st.relaxed.gpu.u32 {flag}, 1; {} @!p bra on{index}; \
                     wait{index}: ld.relaxed.gpu.u32 x, {flag}; setp.eq.u32 q, x, 0; @q bra wait{index}; on{index}:",
                    among(1 << from),
                    if self.fences { "@p fence.gpu;" } else { "" },
                    among(to)
                ),
                Step::Access(kind, word, set) => {
                    let (space, base) = if word < WORDS / 2 {
                        ("global", "g")
                    } else {
                        ("shared", "s")
                    };
                    let place = format!("[{base}+{}]", 4 * word);
                    let access = match kind {
                        Kind::Load => {
                            format!("ld.{space}.u32 x, {place}; @p st.global.u32 [own+64], x")
                        }
                        Kind::Store => format!("st.{space}.u32 {place}, x"),
                        Kind::RelaxedStore => format!("st.relaxed.gpu.{space}.u32 {place}, x"),
                        Kind::Add => format!("red.{space}.add.u32 {place}, 1"),
                        Kind::AddInBlock => format!("red.cta.{space}.add.u32 {place}, 1"),
                    };
                    format!(
                        "{} mad.lo.u32 x, t, 4096, {}; @p {access};",
                        among(set),
                        (index + 1) << 20
                    )
                }
            };
            writeln!(text, "{line}").unwrap();
        }
        text + "ret; }"
    }
}

#[test]
fn findings_are_the_models_in_any_order_of_blocks_and_warps() {
    let ran = checked("races")
        .set("console_level", "off")
        .set("debug_backend", "none")
        .run(|| {
            let (_gpu, memory, mut racy) = (Gpu::new(), upload(&[0; 256]), [0; WORDS + 1]);
            let seeds = if support::is_full() { 20_000 } else { 600 };
            for seed in 0..seeds {
                let kernel = Kernel::random(seed);
                let (expected, module) = (kernel.racy_words(), load(&kernel.ptx()));
                racy[expected.len()] += 1;
                for order in [0_u32, 0b11_11_00, 0b01_10_00] {
                    ok!(cuMemsetD32_v2(memory, 0, 256));
                    let _ = launch!(
                        function(module, "k"),
                        [BLOCKS as u32, 128, 0],
                        DEFAULT,
                        memory,
                        order
                    );
                    ok!(cuCtxSynchronize());
                    let word = |finding: &check::Finding| match kernel.steps
                        [finding.ptx_line.unwrap() as usize - 11]
                    {
                        Step::Access(_, word, _) => word,
                        other => panic!("{other:?}: {finding}"),
                    };
                    let found: BTreeSet<_> = check::take().iter().map(word).collect();
                    assert_eq!(
                        found,
                        expected,
                        "seed {seed}, order {order}:\n{}",
                        kernel.ptx()
                    );
                }
                ok!(cuModuleUnload(module));
            }
            assert!(
                racy[..3].iter().all(|&count| count > seeds / 10),
                "{racy:?}"
            );
        });
    ran.success();
}
