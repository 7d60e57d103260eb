//! One statement of each kind, each with a word of its own to look for in the binary.
#![deny(warnings)]
#![forbid(unsafe_code)]

use ocannl_debug::logging::{self, Channel, Options};
use ocannl_debug::{log_function, log_info, log_scope, vlog, vlog_context};

/// Takes `log_level`, then perhaps `log_channels`.
fn main() {
    let mut arguments = std::env::args().skip(1);
    logging::install(Options {
        level: arguments.next().unwrap().parse().unwrap(),
        channels: arguments.next().map(|channels| channels.parse().unwrap()),
        ..Options::default()
    });
    let count = std::env::args().count();
    log_function!(
        Channel::QUEUE + Channel::MEMORY,
        "word_queue_or_memory {count}"
    );
    log_info!(Channel::MEMORY, "word_memory {count}");
    log_info!(Channel::KERNEL + Channel::QUEUE, "word_kernel {count}");
    vlog_context!("word_context {count}");
    vlog!(0, "word_vlog {count}");
    gated::run(count);
}

mod gated {
    use ocannl_debug::{log_gate, log_scope, vlog};

    log_gate!("OCANNL_LOG_LEVEL_GATED", 3);

    pub fn run(word_argument: usize) {
        vlog!(1, "word_level_3");
        vlog!(2, "word_level_4 {word_argument}");
        let result = log_scope!(5, "word_level_5", [word_argument], || super::word());
        assert!(matches!(result, super::Word));
    }
}

struct Word;

/// Outside the gated module, though called from it.
fn word() -> Word {
    log_scope!(9, "word_ungated");
    Word
}

impl std::fmt::Debug for Word {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("word_result")
    }
}
