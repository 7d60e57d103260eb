//! One form of an instruction with its model, and the kernel that puts it to the test.
//!
//! An executor has separate paths for literals, partial warps and so on. So each block of the
//! kernel, one warp, gives the instruction its operands in one of several ways.

use fastrand::Rng;

use std::fmt::Write;

use super::allowed::Allowed;
use super::operand::{Operand, mask, nudge};
use crate::conformance::device::{Arg, Device, Shape, values};
use crate::conformance::real::Format;
use crate::support::is_full;

/// The values of `%a`, `%b`, `%c` and `%e` in one thread.
pub type Case = [u64; 4];
pub type Model = Box<dyn Fn(Case) -> Allowed>;
/// From the cases of a whole warp, and a lane.
pub type WarpModel = Box<dyn Fn(&[Case], usize) -> Allowed>;

const NAMES: [&str; 4] = ["%a", "%b", "%c", "%e"];
const WARP: usize = 32;
/// What `%d` holds before the instruction.
const UNTOUCHED: u64 = 0x5a5a_5a5a_5a5a_5a5a;

struct Form {
    code: String,
    result_bits: u32,
    operands: Vec<Operand>,
    model: WarpModel,
    /// Whether it needs every lane of the warp.
    collective: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Way {
    Registers,
    /// Every third lane branches around it.
    Diverged,
    /// Every third lane has a false guard.
    Guarded,
    /// The result goes to this operand's register.
    InPlace(usize),
    /// All lanes load their operands from one address.
    Uniform,
    /// This operand is a literal.
    Literal(usize, String),
}

/// A table of forms.
#[derive(Default)]
pub struct Forms(Vec<Form>);

impl Forms {
    /// Adds a form. `code` is a bare opcode, or statements whose last one alone writes `%d`.
    /// Those may use the predicates `p` and `q`, the registers `h<4>`, `w<4>` and `x<4>` of 16, 32
    /// and 64 bits, `byte`, `lane`, and 16 bytes at the addresses `global`, `shared` and `local`.
    pub fn add(&mut self, code: &str, result_bits: u32, operands: &[Operand], model: Model) {
        let model = Box::new(move |warp: &[Case], lane: usize| model(warp[lane]));
        self.add_collective(code, result_bits, operands, model);
        self.0.last_mut().unwrap().collective = false;
    }

    /// Adds a form whose result depends on other lanes.
    pub fn add_collective(
        &mut self,
        code: &str,
        result_bits: u32,
        operands: &[Operand],
        model: WarpModel,
    ) {
        let code = if code.contains(' ') {
            code.to_owned()
        } else {
            format!("{code} %d, {};", NAMES[..operands.len()].join(", "))
        };
        self.0.push(Form {
            code,
            result_bits,
            operands: operands.to_vec(),
            model,
            collective: true,
        });
    }

    /// Adds `opcode` for the type `format`, and for its pairs if it has them.
    pub fn add_float(&mut self, opcode: &str, format: Format, arity: usize, model: Model) {
        let model = std::rc::Rc::new(model);
        let (code, scalar) = (format!("{opcode}.{}", format.name()), model.clone());
        let operands = vec![Operand::Float(format); arity];
        self.add(
            &code,
            format.bits(),
            &operands,
            Box::new(move |c| scalar(c)),
        );
        if format.bits() == 16 {
            let halves = move |case: Case| {
                let [low, high] = [0, 16].map(|at| model(case.map(|v| v >> at & 0xffff)));
                Allowed::pair(low, high)
            };
            let operands = vec![Operand::Pair(format); arity];
            self.add(&format!("{code}x2"), 32, &operands, Box::new(halves));
        }
    }

    /// Runs every form, and fails with one example for each that is wrong.
    pub fn check(self) {
        let device = Device::open();
        let failures: Vec<String> = (self.0.iter())
            .filter_map(|form| Some(format!("{}\n    {}", form.code, form.run(&device).err()?)))
            .collect();
        assert!(
            failures.is_empty(),
            "{} of {} forms are wrong:\n{}",
            failures.len(),
            self.0.len(),
            failures.join("\n")
        );
    }
}

impl Form {
    fn run(&self, device: &Device) -> Result<(), String> {
        let seed = (self.code.bytes()).fold(0u64, |h, b| h.wrapping_mul(31) ^ u64::from(b));
        let (ways, cases) = self.plan(&mut Rng::with_seed(seed));
        let Some(module) = device.load_statements(&self.kernel(&ways))? else {
            return Ok(());
        };
        let shape = Shape::line((cases.len() / WARP) as u32, WARP as u32);
        let args = [
            Arg::buffer(cases.as_flattened()),
            Arg::zeros(16 * cases.len()),
        ];
        let after = (module.try_run("form", shape, &args)).map_err(|e| e.to_string())?;
        for (thread, &got) in values::<u64>(&after[1]).iter().step_by(2).enumerate() {
            let (block, lane) = (thread / WARP, thread % WARP);
            let way = ways.get(block).unwrap_or(&Way::Registers);
            let allowed = match way {
                Way::Diverged | Way::Guarded if lane % 3 == 0 => Allowed::Bits(UNTOUCHED),
                _ => (self.model)(&cases[block * WARP..][..WARP], lane),
            };
            if !allowed.admits(got, self.result_bits) {
                let operands = &cases[thread][..self.operands.len()];
                return Err(format!(
                    "{operands:x?} gave {got:x}, not {allowed:x?} (lane {lane}, {way:?})"
                ));
            }
        }
        Ok(())
    }

    /// The way of each of the first blocks, and the cases of all.
    fn plan(&self, rng: &mut Rng) -> (Vec<Way>, Vec<Case>) {
        let mut ways = vec![Way::Uniform];
        let mut cases = vec![self.draw(rng); WARP];
        let mut add = |way, fixed: Option<(usize, u64)>, rng: &mut Rng| {
            ways.push(way);
            cases.extend((0..WARP).map(|_| {
                let mut case = self.draw(rng);
                fixed.inspect(|&(index, value)| case[index] = value);
                case
            }));
        };
        if !self.collective {
            add(Way::Diverged, None, rng);
            add(Way::Guarded, None, rng);
        }
        for (index, &operand) in self.operands.iter().enumerate() {
            if operand.bits() == self.result_bits && operand != Operand::Predicate {
                add(Way::InPlace(index), None, rng);
            }
            for value in [operand.draw(rng), rng.choice(operand.edges()).unwrap()] {
                if let Some(text) = operand.literal(value) {
                    add(Way::Literal(index, text), Some((index, value)), rng);
                }
            }
        }

        // Every pair of edges, for the first two operands.
        let edges = |index| (self.operands.get(index)).map_or(vec![0], |o: &Operand| o.edges());
        let second = edges(1);
        for a in edges(0) {
            for &b in &second {
                let [_, _, c, e] = self.draw(rng);
                cases.push([a, b, c, e]);
            }
        }
        let random = if is_full() { 8192 } else { 256 };
        let total = (cases.len() + random).next_multiple_of(WARP);
        cases.resize_with(total, || self.draw(rng));
        (ways, cases)
    }

    fn draw(&self, rng: &mut Rng) -> Case {
        let mut case = [0; 4];
        for (value, operand) in case.iter_mut().zip(&self.operands) {
            *value = operand.draw(rng);
        }
        // Operands that nearly agree, or nearly cancel.
        match (&self.operands[..], rng.u8(..6)) {
            (&[Operand::Range(..) | Operand::Predicate, ..], _) => {}
            (&[a, b, ..], 0) if a == b => {
                let sign = rng.u64(..2) << (a.bits() - 1);
                case[1] = (nudge(case[0], rng) ^ sign) & mask(a.bits());
            }
            (&[a @ Operand::Float(format), _, c], 1) if a == c => {
                case[2] = format.encode(-format.decode(case[0]) * format.decode(case[1]));
            }
            _ => {}
        }
        case
    }

    fn kernel(&self, ways: &[Way]) -> String {
        let bits = self.result_bits;
        let mut ptx = format!(
            ".visible .entry form(.param .u64 cases, .param .u64 results) {{
            .reg .pred p, q, skip; .reg .b8 byte; .reg .b16 h<4>; .reg .b32 w<4>; .reg .b64 x<4>;
            .reg .b32 lane, block, thread, scratch; .reg .b64 first, case, global, shared, local;
            .reg .b{bits} %d;
            .shared .align 16 .b8 shared_bytes[512]; .local .align 16 .b8 local_bytes[16];
            mov.u32 lane, %tid.x; mov.u32 block, %ctaid.x; mad.lo.u32 thread, block, 32, lane;
            ld.param.u64 first, [cases]; cvta.to.global.u64 first, first;
            mad.wide.u32 case, thread, 32, first;
            ld.param.u64 global, [results]; cvta.to.global.u64 global, global;
            mad.wide.u32 global, thread, 16, global;
            mov.u64 shared, shared_bytes; mad.wide.u32 shared, lane, 16, shared;
            mov.u64 local, local_bytes;
            rem.u32 scratch, lane, 3; setp.eq.u32 skip, scratch, 0;
            mov.b{bits} %d, {};\n",
            UNTOUCHED & mask(bits)
        );
        for (block, way) in ways.iter().enumerate() {
            let body = self.block(way);
            writeln!(
                ptx,
                "setp.ne.u32 p, block, {block}; @p bra AFTER{block};\n{body} bra DONE; AFTER{block}:"
            )
            .unwrap();
        }
        let store = match bits {
            64 => "mov.b64 x0, %d;".to_owned(),
            _ => format!("cvt.u64.u{bits} x0, %d;"),
        };
        let rest = self.block(&Way::Registers);
        ptx + &format!("{rest}\nDONE: {store} st.global.u64 [global], x0; ret;\n}}\n")
    }

    fn block(&self, way: &Way) -> String {
        let from = if *way == Way::Uniform {
            "first"
        } else {
            "case"
        };
        let mut loads = String::new();
        for (index, (name, operand)) in NAMES.iter().zip(&self.operands).enumerate() {
            let (at, bits) = (format!("[{from}+{}]", 8 * index), operand.bits());
            loads += &match operand {
                Operand::Predicate => format!(
                    ".reg .pred {name}; ld.global.u32 scratch, {at}; setp.ne.u32 {name}, scratch, 0;\n"
                ),
                _ => format!(".reg .b{bits} {name}; ld.global.b{bits} {name}, {at};\n"),
            };
        }
        let code = match way {
            Way::Registers | Way::Uniform => self.code.clone(),
            Way::Diverged => format!("@skip bra DONE; {}", self.code),
            Way::Guarded => (self.code.split_inclusive(';'))
                .map(|statement| format!("@!skip {statement}"))
                .collect(),
            Way::InPlace(index) => {
                let (name, bits) = (NAMES[*index], self.result_bits);
                format!("{} mov.b{bits} %d, {name};", self.code.replace("%d", name))
            }
            Way::Literal(index, text) => self.code.replace(NAMES[*index], text),
        };
        format!("{{ {loads}{code} }}\n")
    }
}

/// Every opcode made of one choice from each list. An empty choice leaves that part out.
pub fn opcodes(parts: &[&[&str]]) -> Vec<String> {
    let mut opcodes = vec![String::new()];
    for choices in parts {
        let extend = |start: &String| -> Vec<String> {
            let join = |part: &&str| format!("{start}.{part}").trim_matches('.').to_owned();
            choices.iter().map(join).collect()
        };
        opcodes = opcodes.iter().flat_map(extend).collect();
    }
    opcodes
}

#[test]
#[should_panic(expected = "2 of 3 forms are wrong")]
fn a_model_that_differs_in_one_corner_is_noticed() {
    let sum = |[a, b, ..]: Case| Allowed::Bits(a + b);
    let mut forms = Forms::default();
    for opcode in ["add.s32", "add.sat.s32", "or.b32"] {
        forms.add(opcode, 32, &[Operand::unsigned(32); 2], Box::new(sum));
    }
    forms.check();
}
