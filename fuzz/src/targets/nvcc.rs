//! nvcc's command line, and its answer to `--version`.

/// It is a part of the command, which no other crate can link.
#[path = "../../../src/cli/run/nvcc/options.rs"]
mod options;

use std::hint::black_box;

use super::Target;

pub const NVCC: Target = Target {
    name: "nvcc",
    read,
    seeds: || {
        let texts = [
            "-O3 -Xcompiler -fPIC,-Wall -arch=native 'my file.cu'",
            "--generate-code=arch=compute_90a,code=[sm_90a] -gencode arch=compute_75,code=\"sm_75\" -G",
            "-arch compute_75 -code sm_75,sm_80 --compiler-options=-g",
            "Cuda compilation tools, release 13.5, V13.5.37",
        ];
        texts.map(Vec::from).into()
    },
    sources: &["src/cli/run/nvcc"],
};

fn read(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    black_box(options::with_known_release(&text, "cuda-13020 = []"));
    let mut words = options::split(&text);
    let is_accepted = !words.is_empty();
    // nvcc splits what we add at spaces, and a child of ours may find it there already.
    let added = options::additions(&words, 80);
    assert_eq!(options::split(&added.join(" ")), added);
    words.extend(added);
    assert!(!options::additions(&words, 80).contains(&"-lineinfo".into()));
    is_accepted
}
