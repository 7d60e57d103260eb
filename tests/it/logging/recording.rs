//! What a sink hears, which has limits apart from the console's.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use ocannl_debug::{Channel, Level, log_function, log_info, log_scope};
use ocannl_debug_core::logging::{self, Event, Options, Sink, calls};

use super::stderr;

/// Prints what it hears, with the number that it gave to each site.
struct Printer(AtomicU32);

impl Printer {
    fn print(&self, what: &str, event: &Event<'_>) {
        let Event {
            site,
            level,
            channels,
            depth,
            text,
            key_values,
        } = event;
        let id = site
            .id
            .unwrap()
            .get_or_assign(|| self.0.fetch_add(1, Relaxed));
        let step = key_values.get("step".into()).and_then(|step| step.to_u64());
        eprintln!(
            "{what} #{id} {depth} {level} {channels} [{}] [{text}] {step:?}",
            site.function
        );
    }
}

impl Sink for Printer {
    fn enter(&self, event: &Event<'_>) {
        self.print("enter", event);
    }

    fn exit(&self, event: &Event<'_>, panicked: bool) {
        self.print(if panicked { "unwind" } else { "exit" }, event);
    }

    fn message(&self, event: &Event<'_>) {
        self.print("message", event);
    }
}

fn record(options: Options) {
    static PRINTER: Printer = Printer(AtomicU32::new(0));
    logging::install(options);
    assert!(logging::set_sink(&PRINTER));
}

fn work() {
    log_function!(Channel::QUEUE);
    log_info!(Channel::MEMORY, "allocated");
    for step in 0..2 {
        log::debug!(step; "stepped");
    }
    log_scope!(2, "double", [21], || 42);
    log::warn!("shown");
}

#[test]
fn the_sink_hears_what_console_level_keeps_from_the_terminal() {
    let lines = stderr(&[], || {
        record(Options {
            level: Level::DEBUG,
            console_level: Level::WARN,
            ..Options::default()
        });
        work();
    });
    let expected = "\
enter #0 0 debug queue [recording::work] [] None
message #1 1 debug memory [recording::work] [allocated] None
message #2 1 debug none [] [stepped] Some(0)
message #2 1 debug none [] [stepped] Some(1)
enter #3 1 debug none [double] [21=21] None
exit #3 1 debug none [double] [42] None
message #4 1 warn none [] [shown] None
[Warn  ]   |- shown  recording recording.rs:N
exit #0 0 debug queue [recording::work] [] None
";
    assert_eq!(lines, expected);
}

#[test]
fn every_call_but_chatter_is_recorded_unless_log_channels_narrows_it() {
    let lines = stderr(&[], || {
        let route = |channels, is_chatter| {
            let route = calls::route(channels, is_chatter);
            [route.shown, route.bracketed, route.recorded].map(u8::from)
        };
        logging::install(Options::default());
        assert!(!calls::any_wanted());

        record(Options::default());
        assert!(calls::any_wanted());
        assert_eq!(
            [route(Channel::EVENT, false), route(Channel::EVENT, true)],
            [[0, 0, 1], [0, 0, 0]]
        );

        let memory = Options {
            channels: Some(Channel::MEMORY),
            ..Options::default()
        };
        logging::install(memory.clone());
        assert_eq!(
            [route(Channel::MEMORY, false), route(Channel::EVENT, false)],
            [[1, 0, 1], [0, 0, 0]]
        );

        let tracing = Options {
            level: Level::TRACE,
            ..memory
        };
        logging::install(tracing.clone());
        assert_eq!(route(Channel::MEMORY, true), [1, 1, 1]);

        logging::install(Options {
            console_level: Level::DEBUG,
            ..tracing
        });
        assert_eq!(
            [route(Channel::MEMORY, false), route(Channel::MEMORY, true)],
            [[1, 0, 1], [0, 0, 1]]
        );
    });
    assert_eq!(lines, "");
}
