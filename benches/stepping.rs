//! How long the stepper takes to answer in a launch of a million threads, and how much memory it needs for that.
//!
//! It types at `ocannl-debug step`, which runs this program again for the launch.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

const PTX: &str = include_str!("../tests/data/step/kernels.debug.ptx");
const COMMAND: &str = env!("CARGO_BIN_EXE_ocannl-debug");

/// Prints how long the launch took, and the most memory that the process has had.
fn launch(rounds: i32) {
    let context = CudaContext::new(0).unwrap();
    let (stream, module) = (
        context.default_stream(),
        context.load_module(PTX.into()).unwrap(),
    );
    let (kernel, mut out) = (
        module.load_function("counting").unwrap(),
        stream.alloc_zeros::<f32>(1 << 20).unwrap(),
    );
    let shape = LaunchConfig {
        grid_dim: (4096, 1, 1),
        block_dim: (256, 1, 1),
        shared_mem_bytes: 0,
    };
    let start = Instant::now();
    // SAFETY: the arguments are the kernel's, and each thread has an element.
    unsafe {
        stream
            .launch_builder(&kernel)
            .arg(&mut out)
            .arg(&rounds)
            .launch(shape)
    }
    .unwrap();
    stream.synchronize().unwrap();
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status
        .lines()
        .find_map(|it| it.strip_prefix("VmHWM:"))
        .unwrap();
    println!("launch {} {}", start.elapsed().as_secs_f64(), peak.trim());
}

fn command(subcommand: &str, rounds: &str) -> Command {
    let mut command = Command::new(COMMAND);
    command.args([
        subcommand,
        "--backend=cpu",
        "--cpu-threads=1",
        "--no-config-file",
        "--",
    ]);
    command
        .arg(env::current_exe().unwrap())
        .args(["--launch", rounds]);
    command
}

/// The seconds and the MiB of a line that `launch` printed.
fn figures(line: &str) -> Option<(f64, f64)> {
    let mut numbers = line
        .strip_prefix("launch ")?
        .split(' ')
        .map(|it| it.parse::<f64>().ok());
    Some((numbers.next()??, numbers.next()?? / 1024.0))
}

fn main() {
    if let [_, flag, rounds] = &Vec::from_iter(env::args())[..]
        && flag == "--launch"
    {
        return launch(rounds.parse().unwrap());
    }
    for rounds in ["1", "10", "100"] {
        let plain = command("run", rounds).output().unwrap().stdout;
        let (floor, least) = figures(&String::from_utf8(plain).unwrap()).unwrap();
        println!(
            "2^20 threads with {rounds} turns of a loop each: {floor:.3} s and {least:.0} MiB with no debugger"
        );
        let mut stepper = command("step", rounds)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut typed, mut lines) = (
            stepper.stdin.take().unwrap(),
            BufReader::new(stepper.stdout.take().unwrap()).lines(),
        );
        for words in [
            "list",
            "end",
            "back",
            "who out[500001]",
            "back",
            "reverse-stepi",
            "who out[3]",
            "block 3000",
            "next 3",
            "back",
        ] {
            let start = Instant::now();
            writeln!(typed, "{words}\nprint 0").unwrap();
            let answer = Vec::from_iter(
                lines
                    .by_ref()
                    .map(Result::unwrap)
                    .take_while(|it| it != "0 = 0"),
            );
            let seconds = start.elapsed().as_secs_f64();
            if words != "list" {
                assert!(
                    !answer.iter().any(|it| it.starts_with("error")),
                    "{answer:?}"
                );
                println!(
                    "  {words:16} {:9.1} ms, {:7.3} times that launch",
                    1e3 * seconds,
                    seconds / floor
                );
            }
        }
        drop(typed);
        let (_, peak) = lines.find_map(|it| figures(&it.unwrap())).unwrap();
        println!("  memory {peak:.0} MiB, {:.1} times as much", peak / least);
        stepper.wait().unwrap();
    }
}
