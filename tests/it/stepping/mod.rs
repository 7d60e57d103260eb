//! `step` and `dap`. Expected values follow from the kernels' source.

pub mod dap;
mod faults;
mod moving;
mod programs;
mod values;

use cudarc::driver::{CudaContext, DeviceRepr, LaunchConfig, PushKernelArg};

use crate::support::{Ran, child, command_path};

const SOURCE: &str = include_str!("../../data/step/kernels.cu");
const FILE: &str = "tests/data/step/kernels.cu";
/// The compiler that makes this describes an array of arrays as one flat array.
const WITH_NAMES: &str = include_str!("../../data/step/kernels.debug.ptx");
const WITH_LINES: &str = include_str!("../../data/step/kernels.ptx");

#[repr(C)]
struct Point([f32; 2], [i16; 2]);

// SAFETY: it is plain data, laid out as the kernel's.
unsafe impl DeviceRepr for Point {}

/// Launches, which share a buffer of so many floats. Each has its kernel, blocks, threads and a number.
fn launch_all(ptx: &str, floats: usize, launches: &[(&str, u32, u32, i32)]) {
    let context = CudaContext::new(0).unwrap();
    let (stream, module) = (
        context.default_stream(),
        context.load_module(ptx.into()).unwrap(),
    );
    let mut out = stream.alloc_zeros::<f32>(floats).unwrap();
    for &(kernel, blocks, threads, number) in launches {
        let (function, origin) = (
            module.load_function(kernel).unwrap(),
            Point([0.5, 3.0], [7, -8]),
        );
        let mut launch = stream.launch_builder(&function);
        launch.arg(&mut out);
        match kernel {
            "shapes" => launch.arg(&number).arg(&origin).arg(&5),
            "reverse" | "roots" | "counting" => launch.arg(&number),
            _ => &mut launch,
        };
        let shape = LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim: (threads, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the arguments are the kernel's, and the CPU backend checks every access.
        _ = unsafe { launch.launch(shape) };
    }
    match stream.clone_dtoh(&out) {
        Ok(values) => println!(
            "results {:?} sum {}",
            &values[..floats.min(4)],
            values.iter().sum::<f32>()
        ),
        Err(error) => println!("failed with {:?}", error.0),
    }
}

/// Two blocks of two warps, of which the first 100 threads have work.
pub fn shapes() {
    launch_all(WITH_NAMES, 100, &[("shapes", 2, 64, 100)]);
}

/// What that prints: each result is 2 ((2 i)² + 3²) + i mod 8.
fn results_of_shapes() -> String {
    let sum: f32 = (0..100).map(|i| (2 * (4 * i * i + 9) + i % 8) as f32).sum();
    format!("results [18.0, 27.0, 52.0, 93.0] sum {sum}")
}

/// Puts the number of the line with the comment `// word` in the place of each `<word>`.
fn numbered(text: &str) -> String {
    let marks = SOURCE
        .lines()
        .zip(1..)
        .filter_map(|(line, number)| Some((line.split_once("// ")?.1, number)));
    marks.fold(text.into(), |text: String, (word, number)| {
        text.replace(&format!("<{word}>"), &number.to_string())
    })
}

/// Follows a conversation at the prompt. A line that starts with `>` is typed. The answer to it must have each of the
/// lines after it, in order, and where it has none of its own, no error.
#[track_caller]
fn converse(flags: &[&str], conversation: &str, program: impl FnOnce()) -> Ran {
    const MARK: &str = "424242";
    let conversation = numbered(conversation);
    let mut turns = vec![("", Vec::new())];
    for line in conversation
        .lines()
        .map(str::trim)
        .filter(|it| !it.is_empty())
    {
        match line.strip_prefix("> ") {
            Some(typed) => turns.push((typed, Vec::new())),
            None => turns.last_mut().unwrap().1.push(line),
        }
    }
    let typed = String::from_iter(
        turns[1..]
            .iter()
            .map(|it| format!("print {MARK}\n{}\n", it.0)),
    );
    let start = [
        "sh",
        "-c",
        "\"$@\" <typed >said; status=$?; cat said; exit $status",
        "sh",
    ]
    .map(String::from)
    .into_iter();
    let words = [command_path().display().to_string(), "step".into()];
    let wrapper = start
        .chain(words)
        .chain(flags.iter().chain(&["--"]).map(|it| it.to_string()));
    let ran = child()
        .file("typed", typed)
        .file(FILE, SOURCE)
        .under(wrapper)
        .run(program);
    let answers = Vec::from_iter(ran.stdout.split(&format!("{MARK} = {MARK}\n")));
    assert_eq!(answers.len(), turns.len(), "{}\n{}", ran.stdout, ran.stderr);
    for ((typed, expected), answer) in turns.iter().zip(answers) {
        let mut rest = answer;
        for line in expected {
            // A value has to end where the expected one does.
            let whole = if line.contains(" = ") {
                format!("{line}\n")
            } else {
                line.to_string()
            };
            let found = rest.split_once(&whole);
            rest = found
                .unwrap_or_else(|| {
                    panic!(
                        "`{typed}` lacks `{line}`:\n{answer}\nin:\n{}\n{}",
                        ran.stdout, ran.stderr
                    )
                })
                .1;
        }
        assert!(
            !expected.is_empty() || !answer.contains("error"),
            "`{typed}` gave:\n{answer}"
        );
    }
    ran
}
