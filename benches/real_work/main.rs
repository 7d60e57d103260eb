//! Other people's programs on the CPU backend, against their own code for the CPU: `cargo bench --bench real_work`.
//!
//! All of them run on one thread. An argument narrows it to the rows whose names contain that text. It uses what
//! scripts/test-candle.sh and scripts/test-ggml.sh leave in target/, and needs what .ci/setup installs.

#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use regex_lite::Regex;

/// The same instructions as the executor uses.
const RUSTFLAGS: &str = "-Ctarget-cpu=x86-64-v3";

struct Work {
    name: &'static str,
    /// Shell commands, which start in the repository's root.
    build: &'static str,
    program: &'static str,
    /// What comes before the milliseconds of the CUDA code, in the program's output.
    ours: &'static str,
    native: Native,
}

enum Native {
    /// What comes before those milliseconds in a command's output.
    Printed(&'static str, &'static str),
    Timed(fn() -> f64),
}

const CANDLE: &str = "target/candle/target/release/candle-embeddings \
    $(target/candle/venv/bin/hf download --quiet sentence-transformers/all-MiniLM-L6-v2 config.json tokenizer.json)";
const BURN: &str = "target/burn/release/burn-training 10";

const ALL: [Work; 5] = [
    Work {
        name: "candle, MiniLM",
        build: "cd -P target/candle && PATH=$PWD/venv/bin:$PATH cargo build -q --release",
        program: CANDLE,
        ours: "Cuda .* took",
        native: Native::Printed(CANDLE, "Cpu took"),
    },
    Work {
        name: "burn, a step of the MLP",
        build: "cargo build -q --release --locked --manifest-path tests/burn/Cargo.toml --target-dir target/burn",
        program: BURN,
        ours: "cuda.* took",
        native: Native::Printed(BURN, "ndarray.* took"),
    },
    Work {
        name: "ggml, a token in F16",
        build: "test -f target/ggml/F16.gguf",
        program: "target/ggml/simple -m target/ggml/F16.gguf -n 8 -ngl 31 The",
        ours: TOKEN,
        native: Native::Printed(
            "target/ggml/simple -m target/ggml/F16.gguf -n 32 -ngl 0 The",
            TOKEN,
        ),
    },
    Work {
        name: "ggml, a token in Q8_0",
        build: "test -f target/ggml/Q8_0.gguf",
        program: "target/ggml/simple -m target/ggml/Q8_0.gguf -n 8 -ngl 31 The",
        ours: TOKEN,
        native: Native::Printed(
            "target/ggml/simple -m target/ggml/Q8_0.gguf -n 32 -ngl 0 The",
            TOKEN,
        ),
    },
    Work {
        name: "CUB, sorting 2^20 keys",
        build: "nvcc -O2 -arch=sm_80 benches/real_work/sort.cu -o target/sort",
        program: "target/sort",
        ours: "sorting took",
        native: Native::Timed(sort),
    },
];
const TOKEN: &str = r"runs +\(";

fn sort() -> f64 {
    let keys = Vec::from_iter((0..1 << 20).map(|_| fastrand::u32(..)));
    let once =
        |mut keys: Vec<u32>| support::seconds(|| std::hint::black_box(&mut keys).sort_unstable());
    support::median((0..9).map(|_| once(keys.clone()))) * 1e3
}

/// All that a shell command prints under `run`.
fn run(checks: &str, command: &str) -> String {
    let logs = tempfile::tempdir().expect("a directory");
    let output = Command::new(env!("CARGO_BIN_EXE_ocannl-debug"))
        .args([
            "run",
            "--backend=cpu",
            "--cpu-threads=1",
            "--hang-timeout=1h",
        ])
        .arg(format!("--checks={checks}"))
        .arg(format!("--log-dir={}", logs.path().display()))
        .args(["--", "sh", "-c", command])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .envs([
            ("RUSTFLAGS", RUSTFLAGS),
            ("RAYON_NUM_THREADS", "1"),
            ("OMP_THREAD_LIMIT", "1"),
        ])
        .output()
        .expect("the command starts");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "`{command}` failed:\n{text}");
    text
}

fn milliseconds(checks: &str, command: &str, before: &str) -> f64 {
    let (text, pattern) = (
        run(checks, command),
        Regex::new(&format!(r"{before} *([0-9.]+) ms")),
    );
    let found = pattern.expect("a valid pattern").captures(&text);
    found.and_then(|it| it[1].parse().ok()).expect(&text)
}

fn main() {
    let filter = std::env::args().skip(1).find(|it| !it.starts_with('-'));
    println!(
        "{:<26}{:>12}{:>12}{:>8}{:>24}",
        "", "native, ms", "ours, ms", "ratio", "all checks, × unchecked"
    );
    for work in ALL
        .iter()
        .filter(|it| it.name.contains(filter.as_deref().unwrap_or_default()))
    {
        run("none", work.build);
        let [native, ours, checked] = support::medians(3, || {
            let native = match work.native {
                Native::Printed(command, before) => milliseconds("none", command, before),
                Native::Timed(job) => job(),
            };
            let [ours, checked] =
                ["none", "all"].map(|it| milliseconds(it, work.program, work.ours));
            [native, ours, checked]
        });
        let (name, ratio, cost) = (work.name, ours / native, checked / ours);
        println!("{name:<26}{native:>12.2}{ours:>12.1}{ratio:>8.1}{cost:>24.2}");
    }
}
