//! The stepper's prompt, with changed commands at a real stop. A fuzz target reaches only their
//! parser, and this reaches what evaluates them.

use super::step;
use super::targets::{Mutator, Target};
use crate::debuggers::assert_in_order;
use crate::stepping::shapes;
use crate::support::is_full;

const COMMANDS: &str = "\
print (unsigned char)(i + 255) << n % 7
print &terms[2] - terms + flags.middle / -1
print/x ((short *)&origin)[4]@2
print *(int *)&weights[0] >> 3 | ~i
print i > 5 ? p.tag[1] * 2147483647 : (long)-p.y
print mode == Doubled && *(out + 2) < 1.5e1f
lanes buf#1[threadIdx.x] - $lane + %r1
whatis (&p)->tag
who out[i - 1]
watch terms[1] if k == 2
break kernels.cu:28 if i == 3
block 1 thread 34
frame 0
list 20
reverse-step 2
disassemble";

const PROMPT: Target = Target {
    name: "prompt",
    read: |_| unreachable!("the prompt reads them all in one go"),
    seeds: || COMMANDS.lines().map(Vec::from).collect(),
    sources: &["crates/step/src/values"],
};

#[test]
fn changed_commands_get_answers() {
    let (mutator, mut rng) = (Mutator::new(&PROMPT), fastrand::Rng::with_seed(12));
    let mut typed = b"tbreak kernels.cu:30 if i == 3\ncontinue\nprint p.x\n".to_vec();
    for _ in 0..if is_full() { 20_000 } else { 500 } {
        let mut line = rng.choice(mutator.seeds()).unwrap().clone();
        // The first word stays, so that no line ends the program.
        let mut rest = line.split_off(line.iter().position(|&it| it == b' ').unwrap_or(line.len()));
        (0..rng.u8(..4)).for_each(|_| mutator.change(&mut rest, &mut rng));
        rest.retain(|&it| it != b'\n');
        typed.extend([&line[..], b" ", &rest, b"\n"].concat());
    }
    typed.extend(b"print 6 * 7\nquit\n");
    let said = step(typed, shapes);
    assert!(
        !said.contains("panicked") && !said.contains('\x1b'),
        "{said}"
    );
    assert_in_order(&said, &["p.x = 6\n", "error: ", "6 * 7 = 42"]);
}
