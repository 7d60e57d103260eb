//! Awkward moments: destructors, formatting, host functions, dying threads, and the exit.

use std::cell::RefCell;
use std::sync::mpsc;
use std::{fmt, panic, process, thread};

use ocannl_debug::{Channel, log_function, log_info, vlog_context};

use super::*;
use crate::driver::harness::{CUresult, cuCtxSynchronize, host_function};
use crate::support::context;

fn debugging() -> Child {
    watched().set("log_level", "debug")
}

/// Uses each kind of logging statement.
fn say(text: &str) {
    log_function!(Channel::QUEUE);
    vlog_context!("context");
    log_info!(Channel::QUEUE, "info from {text}");
    log::warn!(key = 1; "message from {text}");
}

/// Asserts that both the console and the trace have all that was said from `places`.
#[track_caller]
fn assert_said(ran: &Ran, places: &[&str]) {
    assert_healthy(ran);
    let trace = &traces(&ran.directory)[0];
    for place in places {
        let text = format!("from {place}");
        assert_eq!(ran.stderr.matches(&text).count(), 2, "{}", ran.stderr);
        assert_eq!(count(trace, &text), 2, "{trace:#?}");
    }
}

/// Logs and computes as it is dropped.
struct Farewell(&'static str, Sum);

impl Drop for Farewell {
    fn drop(&mut self) {
        say(self.0);
        self.1.add(2.0);
        assert_eq!(self.1.read(), multiples(2));
    }
}

thread_local!(static KEPT: RefCell<Option<Farewell>> = const { RefCell::new(None) });

#[test]
fn destructors_log_and_launch_while_unwinding_and_as_their_thread_dies() {
    let ran = debugging().run(|| {
        let context = context();
        let farewell = |place| Farewell(place, Sum::new(&context));
        let unwound = panic::catch_unwind(panic::AssertUnwindSafe(|| {
            let _farewell = farewell("unwinding");
            panic::resume_unwind(Box::new(()));
        }));
        assert!(unwound.is_err());
        thread::scope(|threads| {
            let before_ours = || {
                // Ours are made later, and so are destroyed first.
                KEPT.take();
                say("life");
                KEPT.set(Some(farewell("a dying thread")));
            };
            threads.spawn(before_ours).join().unwrap();
            let handed = farewell("a thread that did nothing else");
            threads.spawn(|| KEPT.set(Some(handed))).join().unwrap();
        });
        KEPT.set(Some(farewell("the exit")));
    });
    let places = [
        "unwinding",
        "a dying thread",
        "a thread that did nothing else",
        "the exit",
    ];
    assert_said(&ran, &places);
    assert_eq!(count(&traces(&ran.directory)[0], "cuLaunchKernel"), 4);
}

#[test]
fn a_display_logs_launches_and_changes_settings() {
    let ran = debugging().run(|| {
        let context = context();
        let busy = |place| {
            let context = &context;
            fmt::from_fn(move |f| {
                let _change = ocannl_debug::scoped("log_indent", false).unwrap();
                say(place);
                compute(context, 1);
                f.write_str("1")
            })
        };
        log::info!("{}", busy("a text"));
        ocannl_debug::log_scope!(1, "scope", [format_args!("{}", busy("an argument"))], || ());
        ocannl_debug::set("verbosity", busy("a setting")).unwrap();
        eprintln!("{}", busy("eprintln"));
    });
    assert_said(&ran, &["a text", "an argument", "a setting", "eprintln"]);
}

#[test]
fn a_host_function_logs_while_the_program_waits_for_it() {
    for blocking in ["false", "true"] {
        let ran = debugging().set("launch_blocking", blocking).run(|| {
            let mut sum = Sum::new(&context());
            sum.add(1.0);
            host_function(sum.stream.cu_stream(), || {
                say("a host function");
                drop(ocannl_debug::scoped("log_indent", false).unwrap());
                // The driver refuses it there, and the refusal is logged too.
                fails!(CUDA_ERROR_NOT_PERMITTED, cuCtxSynchronize());
            });
            sum.add(1.0);
            assert_eq!(sum.read(), multiples(2));
        });
        assert_said(&ran, &["a host function"]);
    }
}

/// A kernel that sets its word, and then spins for good.
const SPIN: &str = ".version 8.0\n.target sm_80\n.address_size 64
    .visible .entry spin(.param .u64 word) {
        .reg .b64 %word; ld.param.u64 %word, [word];
        again: st.volatile.global.u32 [%word], 1; bra again;
    }";

/// Leaves work queued behind a host function, a kernel running, and threads launching.
fn put_work_in_flight() {
    use crate::driver::harness::*;

    let context = context();
    let mut held = Sum::new(&context);
    let closed = gate(held.stream.cu_stream());
    held.add(1.0);
    std::mem::forget((closed, held));

    let (started, all_started) = mpsc::channel();
    for _ in 0..4 {
        let (mut sum, started) = (Sum::new(&context), started.clone());
        thread::spawn(move || {
            loop {
                sum.add(1.0);
                _ = started.send(());
                thread::sleep(std::time::Duration::from_millis(1));
            }
        });
    }
    assert_eq!(all_started.iter().take(20).count(), 20);

    let word = get!(|out| cuMemAllocHost_v2(out, 4)) as CUdeviceptr;
    host_word(word).store(0, std::sync::atomic::Ordering::SeqCst);
    thread::spawn(move || {
        context.bind_to_thread().unwrap();
        ok!(launch(
            function(load(SPIN), "spin"),
            non_blocking(),
            args![word]
        ));
    });
    while host_word(word).load(std::sync::atomic::Ordering::SeqCst) == 0 {
        thread::yield_now();
    }
}

#[test]
fn the_program_exits_with_work_in_flight() {
    let from_its_thread = || process::exit(7);
    let from_a_host_function = || {
        host_function(crate::driver::harness::non_blocking(), || process::exit(7));
        loop {
            thread::park();
        }
    };
    for exit in [from_its_thread, from_a_host_function] as [fn(); 2] {
        let ran = watched().run(|| {
            put_work_in_flight();
            exit();
        });
        assert_eq!(ran.status().code(), Some(7), "{}", ran.stderr);
        assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
        ran.assert_logged(&["summary: 0 errors"]);
        assert_eq!(count(&traces(&ran.directory)[0], "cuLaunchKernel spin"), 1);
        let run = &Listing::all(&ran.directory.join("log_files"))[0];
        assert!(run.path().join("debug.db").is_file(), "{}", ran.stderr);
    }
}

#[test]
fn an_exit_handler_that_runs_after_ours_can_still_log_and_launch() {
    extern "C" fn late() {
        say("a late handler");
        compute(&context(), 2);
        println!("right");
    }
    let ran = debugging().run(|| {
        // SAFETY: the handler is a function that lives as long as the process.
        unsafe { libc::atexit(late) };
        compute(&context(), 1);
    });
    assert_healthy(&ran);
    ran.assert_logged(&["summary", "message from a late handler"]);
    assert_eq!(ran.stdout, "right\n");
}
