//! What env_logger does for us, and a logger that the program hands over.

use std::io::Write;

use ocannl_debug::{Builder, Channel, log_info, vlog};

use super::{console, stderr};

fn builder() -> Builder {
    ocannl_debug::builder()
        .prefixed_flags_only()
        .default("backend", "cpu")
}

fn speak() {
    log::debug!("plain");
    log::trace!("too fine");
    log::debug!(target: "noisy", "filtered");
    vlog!(0, "verbose");
    log_info!(Channel::MEMORY, "channel");
}

#[test]
fn rust_log_style_chooses_colour() {
    let is_coloured = |variables| console(variables, || log::warn!("x")).contains('\u{1b}');
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&["RUST_LOG_STYLE=always"]));
    assert!(!is_coloured(&["RUST_LOG_STYLE=never", "CLICOLOR_FORCE=1"]));
}

#[test]
fn the_programs_env_logger_formats_what_our_settings_let_through() {
    let settings = ["OCANNL_LOG_LEVEL=debug", "OCANNL_LOG_FILTER=noisy=warn"];
    let lines = stderr(&settings, || {
        let mut own = env_logger::Builder::new();
        own.format(|out, record| writeln!(out, "<{}> {}", record.target(), record.args()));
        builder().env_logger(own).init().unwrap();
        speak();
    });
    let lines: Vec<_> = lines.lines().collect();
    assert_eq!(lines.len(), 3, "{lines:?}");
    assert_eq!(lines[..2], ["<handed> plain", "<handed>    |- verbose"]);
    assert!(lines[2].starts_with("<ocannl_debug::memory> ") && lines[2].contains("channel"));
}

#[test]
fn any_logger_will_do_even_one_that_logs() {
    struct Echo;
    impl log::Log for Echo {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }
        fn log(&self, record: &log::Record<'_>) {
            eprintln!("{}", record.args());
            if record.level() == log::Level::Debug {
                log::info!("echo");
            }
        }
        fn flush(&self) {}
    }
    let lines = stderr(&["OCANNL_LOG_FILTER=it=debug"], || {
        builder().logger(Echo).init().unwrap();
        speak();
    });
    assert_eq!(lines, "plain\necho\n   |- verbose\necho\n");
}
