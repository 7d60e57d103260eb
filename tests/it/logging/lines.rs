//! alpaka's habits: channels, scopes, info lines and their layout.

use ocannl_debug::{Channel, log_function, log_info, log_scope};

use super::{console, never};

fn step() {
    log_function!(Channel::QUEUE);
    log_info!(Channel::MEMORY + Channel::DEVICE, "{} bytes", 4096);
    launch::<Vec<f32>>();
}

fn launch<T>() {
    log_function!(Channel::KERNEL + Channel::QUEUE, "size={}", size_of::<T>());
}

const STEP: &str = "\
[Queue ][+]|- lines::step
[Memory]   |--- 4096 bytes  lines::step lines.rs:N
[Kernel][+]|--- lines::launch<...> size=24
[Kernel][-]|--- lines::launch<...> T ms
[Queue ][-]|- lines::step T ms
";

#[test]
fn every_channel_shows_from_debug_up() {
    assert_eq!(console(&["OCANNL_LOG_LEVEL=debug"], step), STEP);
}

#[test]
fn no_channel_shows_unless_asked_for() {
    for settings in [
        &[][..],
        &["RUST_LOG=trace"],
        &["OCANNL_LOG_LEVEL=9", "OCANNL_LOG_CHANNELS=none"],
        &["OCANNL_LOG_LEVEL=off", "OCANNL_LOG_CHANNELS=all"],
        &["OCANNL_LOG_LEVEL=9", "OCANNL_CONSOLE_LEVEL=info"],
    ] {
        assert_eq!(console(settings, step), "", "{settings:?}");
    }
}

#[test]
fn a_line_shows_for_any_of_its_channels_under_the_first_ones_label() {
    for setting in [
        "OCANNL_LOG_CHANNELS=device",
        "ALPAKA_LOG_DYNAMIC_LVL=1",
        "ALPAKA_LOG_DYNAMIC_LVL=0x3",
    ] {
        assert_eq!(
            console(&[setting], step),
            "[Memory]   |- 4096 bytes  lines::step lines.rs:N\n"
        );
    }
}

#[test]
fn scopes_info_lines_and_indentation_can_each_be_turned_off() {
    let without = |setting| console(&["OCANNL_LOG_CHANNELS=all", setting], step);
    assert_eq!(
        without("OCANNL_LOG_FUNCTIONS=off"),
        "[Memory]   |- 4096 bytes  lines::step lines.rs:N\n"
    );
    assert_eq!(
        without("OCANNL_LOG_INFO=off"),
        STEP.replace("[Memory]   |--- 4096 bytes  lines::step lines.rs:N\n", "")
    );
    assert_eq!(
        without("OCANNL_LOG_INDENT=off"),
        STEP.replace("|---", "").replace("|-", "")
    );
}

#[test]
fn long_detail_keeps_generic_arguments() {
    let lines = console(
        &["OCANNL_LOG_CHANNELS=kernel", "OCANNL_LOG_DETAIL=long"],
        step,
    );
    assert!(
        lines.contains("lines::launch<alloc::vec::Vec<f32>> size=24"),
        "{lines}"
    );
}

#[test]
fn channels_may_be_chosen_at_run_time() {
    let lines = console(&["OCANNL_LOG_CHANNELS=event"], || {
        for channel in [Channel::EVENT, Channel::QUEUE] {
            log_info!(channel, "on {channel}");
        }
    });
    assert!(
        lines.starts_with("[Event ]   |- on event ") && lines.lines().count() == 1,
        "{lines}"
    );
}

#[test]
fn the_arguments_of_what_is_off_are_not_evaluated() {
    let lines = console(&["OCANNL_LOG_CHANNELS=event"], || {
        log_function!(Channel::QUEUE, "{}", never());
        log_info!(Channel::MEMORY, "{}", never());
        log_scope!(2, "scope", [never()]);
        ocannl_debug::vlog_context!("{}", never());
        ocannl_debug::vlog!(0, "{}", never());
    });
    assert_eq!(lines, "");
}

#[test]
fn a_scope_that_panics_logs_its_exit() {
    struct CleanUp;
    impl Drop for CleanUp {
        fn drop(&mut self) {
            log_scope!(1, "clean up");
        }
    }
    fn fail() {
        log_function!(Channel::KERNEL);
        let _clean_up = CleanUp;
        std::panic::resume_unwind(Box::new(()));
    }
    let lines = console(&["OCANNL_LOG_CHANNELS=all"], || {
        std::panic::catch_unwind(fail).unwrap_err();
        log_scope!(1, "after");
    });
    let expected = "\
[Kernel][+]|- lines::a_scope_that_panics_logs_its_exit::fail
[Info  ][+]|--- clean up
[Info  ][-]|--- clean up T ms
[Kernel][-]|- lines::a_scope_that_panics_logs_its_exit::fail T ms (panicked)
[Info  ][+]|- after
[Info  ][-]|- after T ms
";
    assert_eq!(lines, expected);
}

#[test]
fn scopes_with_levels_arguments_and_results_read_as_a_tree() {
    fn sum(words: &[&str]) -> Result<u8, String> {
        log_scope!(2, "sum", [words, words.len()], || {
            words.iter().try_fold(0, |sum, word| Ok(sum + parse(word)?))
        })
    }
    fn parse(word: &str) -> Result<u8, String> {
        log_scope!(4, "parse", [word], || {
            log_scope!(5, "too deep");
            word.parse().map_err(|_| format!("bad {word}"))
        })
    }
    let lines = console(&["OCANNL_LOG_LEVEL=4"], || {
        assert!(sum(&["7", "x"]).is_err())
    });
    let expected = r#"[Debug ][+]|- sum words=["7", "x"] words.len()=2
[Log 4 ][+]|--- parse word="7"
[Log 4 ][-]|--- parse = Ok(7) T ms
[Log 4 ][+]|--- parse word="x"
[Log 4 ][-]|--- parse = Err("bad x") T ms
[Debug ][-]|- sum = Err("bad x") T ms
"#;
    assert_eq!(lines, expected);
}

#[test]
fn threads_have_their_own_depth_and_whole_lines() {
    let lines = console(&["OCANNL_LOG_CHANNELS=all"], || {
        log_scope!(1, "spawn");
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| (0..200).for_each(|_| step()));
            }
        });
    });
    for expected in STEP.lines() {
        assert_eq!(
            lines.lines().filter(|line| *line == expected).count(),
            800,
            "{expected}"
        );
    }
    assert_eq!(lines.lines().count(), 800 * 5 + 2);
}
