//! Random programs with arbitrary control flow, against an interpreter of one thread at a time.
//!
//! They mix values that a warp shares with ones that it does not, across irreducible loops and
//! calls: the place where running a warp at a time is most likely to go wrong.

use fastrand::Rng;

use std::fmt::Write;

use crate::conformance::device::{Arg, Device, Shape, values};
use crate::support::is_full;

const REGISTERS: usize = 6;
const BLOCKS: u32 = 2;
const THREADS: u32 = 64;
/// How many branches a function may take before it returns.
const FUEL: u32 = 12;

type Operation = (&'static str, fn(u32, u32) -> u32);
const OPERATIONS: [Operation; 6] = [
    ("add.u32", u32::wrapping_add),
    ("sub.u32", u32::wrapping_sub),
    ("mul.lo.u32", u32::wrapping_mul),
    ("xor.b32", |a, b| a ^ b),
    ("min.u32", u32::min),
    ("mul.hi.u32", |a, b| a.carrying_mul(b, 0).1),
];

/// Its numbers name registers, the destination first.
enum Step {
    Constant(usize, u32),
    Copy(usize, usize),
    Compute(Operation, usize, usize, usize),
    /// Sets the predicate to one bit of a register.
    Test(usize, u32),
    /// Exchanges a register with the word of local memory that another one selects.
    Exchange(usize, usize),
    /// To an earlier function, so that programs end.
    Call(usize, usize, usize),
    Jump(usize),
}

/// A step, and the value of the predicate that it needs, if any.
type Function = Vec<(Option<bool>, Step)>;

fn function(index: usize, rng: &mut Rng) -> Function {
    let length = rng.usize(8..40);
    let step = |rng: &mut Rng| {
        let [d, a, b] = [(); 3].map(|()| rng.usize(..REGISTERS));
        let sometimes = (rng.u8(..4) == 0).then(|| rng.bool());
        match rng.u8(..16) {
            0 => (sometimes, Step::Constant(d, rng.u32(..))),
            1 => (sometimes, Step::Copy(d, a)),
            2..6 => (sometimes, Step::Test(a, rng.u32(..6))),
            6 => (sometimes, Step::Exchange(d, a)),
            7 if index > 0 => (sometimes, Step::Call(d, a, rng.usize(..index))),
            8..11 => (Some(rng.bool()), Step::Jump(rng.usize(..=length))),
            _ => (
                sometimes,
                Step::Compute(rng.choice(OPERATIONS).unwrap(), d, a, b),
            ),
        }
    };
    (0..length).map(|_| step(rng)).collect()
}

fn interpret(program: &[Function], index: usize, argument: u32, block: u32) -> u32 {
    let mut r: [u32; REGISTERS] = [argument, block, 3, 5, argument, 7];
    let (mut memory, mut predicate, mut fuel, mut next) = ([0; 4], false, FUEL, 0);
    while let Some((guard, step)) = program[index].get(next) {
        next += 1;
        match *step {
            _ if *guard == Some(!predicate) => {}
            Step::Constant(d, value) => r[d] = value,
            Step::Copy(d, a) => r[d] = r[a],
            Step::Compute((_, compute), d, a, b) => r[d] = compute(r[a], r[b]),
            Step::Test(a, bit) => predicate = r[a] >> bit & 1 == 1,
            Step::Exchange(d, a) => {
                let word = &mut memory[r[a] as usize % 4];
                std::mem::swap(&mut r[d], word);
            }
            Step::Call(d, a, callee) => r[d] = interpret(program, callee, r[a], block),
            Step::Jump(_) if fuel == 0 => break,
            Step::Jump(target) => (fuel, next) = (fuel - 1, target),
        }
    }
    r.iter()
        .fold(fuel, |hash, &x| hash.wrapping_mul(31).wrapping_add(x))
}

fn statement(guard: &str, step: &Step, line: usize) -> String {
    match step {
        Step::Constant(d, value) => format!("{guard} mov.u32 r{d}, {value};"),
        Step::Copy(d, a) => format!("{guard} mov.u32 r{d}, r{a};"),
        Step::Compute((opcode, _), d, a, b) => format!("{guard} {opcode} r{d}, r{a}, r{b};"),
        Step::Test(a, bit) => format!("bfe.u32 t, r{a}, {bit}, 1; {guard} setp.ne.u32 p, t, 0;"),
        Step::Exchange(d, a) => format!(
            "and.b32 t, r{a}, 3; mov.u64 at, memory; mad.wide.u32 at, t, 4, at; \
             mov.u32 t, r{d}; {guard} ld.local.u32 r{d}, [at]; {guard} st.local.u32 [at], t;"
        ),
        Step::Call(d, a, callee) => {
            let otherwise = if guard.is_empty() {
                String::new()
            } else {
                skip(guard, line)
            };
            format!(
                "{otherwise} {}",
                call(*callee, &format!("r{d}"), &format!("r{a}"))
            )
        }
        Step::Jump(target) => format!(
            "{} setp.eq.u32 q, fuel, 0; @q bra END; sub.u32 fuel, fuel, 1; bra L{target};",
            skip(guard, line)
        ),
    }
}

/// A branch to the next line, for the lanes that fail `guard`.
fn skip(guard: &str, line: usize) -> String {
    format!(
        "{} bra L{};",
        if guard == "@p" { "@!p" } else { "@p" },
        line + 1
    )
}

fn call(callee: usize, result: &str, argument: &str) -> String {
    format!(
        "{{ .param .u32 in; .param .u32 out; st.param.u32 [in], {argument}; \
         call (out), f{callee}, (in); ld.param.u32 {result}, [out]; }}"
    )
}

fn ptx(program: &[Function]) -> String {
    let mut ptx = String::new();
    for (index, function) in program.iter().enumerate() {
        let is_kernel = index == program.len() - 1;
        let (header, argument) = match is_kernel {
            true => (
                ".visible .entry main(.param .u64 results)".into(),
                "mov.u32 r0, %tid.x;",
            ),
            false => (
                format!(".func (.param .u32 result) f{index}(.param .u32 argument)"),
                "ld.param.u32 r0, [argument];",
            ),
        };
        ptx += &format!(
            "{header} {{
            .reg .u32 r<{REGISTERS}>, t, fuel; .reg .u64 at; .reg .pred p, q; .local .align 16 .u32 memory[4];
            {argument} mov.u32 r1, %ctaid.x; mov.u32 r2, 3; mov.u32 r3, 5; mov.u32 r4, r0; mov.u32 r5, 7;
            mov.u32 fuel, {FUEL}; mov.u32 t, 0; setp.ne.u32 p, t, 0; st.local.v4.u32 [memory], {{t, t, t, t}};\n"
        );
        for (line, (guard, step)) in function.iter().enumerate() {
            let guard = guard.map_or("", |needed| if needed { "@p" } else { "@!p" });
            writeln!(ptx, "L{line}: {}", statement(guard, step, line)).unwrap();
        }
        writeln!(ptx, "L{}: END:", function.len()).unwrap();
        for register in 0..REGISTERS {
            writeln!(ptx, "mad.lo.u32 fuel, fuel, 31, r{register};").unwrap();
        }
        // The shuffle needs every lane to have found its way here.
        ptx += &match is_kernel {
            true => format!(
                "shfl.sync.bfly.b32 fuel, fuel, 1, 31, -1; mov.u32 t, %tid.x; mov.u32 r1, %ctaid.x;
                mad.lo.u32 t, r1, {THREADS}, t; ld.param.u64 at, [results]; mad.wide.u32 at, t, 4, at;
                st.u32 [at], fuel; }}\n"
            ),
            false => "st.param.u32 [result], fuel; ret; }\n".into(),
        };
    }
    ptx
}

#[test]
fn random_programs_agree_with_a_scalar_interpreter() {
    let device = Device::open();
    for seed in 0..if is_full() { 5000 } else { 200 } {
        let mut rng = Rng::with_seed(seed);
        let program: Vec<Function> = (0..rng.usize(1..4))
            .map(|i| function(i, &mut rng))
            .collect();
        let expected = super::per_thread(BLOCKS * THREADS, |i| {
            interpret(&program, program.len() - 1, (i % THREADS) ^ 1, i / THREADS)
        });
        let ptx = ptx(&program);
        let module = device.load_statements(&ptx).unwrap().unwrap();
        let args = [Arg::zeros(4 * expected.len())];
        let out = module.run("main", Shape::line(BLOCKS, THREADS), &args);
        assert_eq!(values::<u32>(&out[0]), expected, "seed {seed}:\n{ptx}");
    }
}
