//! Runs a program as a child, in such a way that whoever started us cannot tell.

use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::witness::Witness;

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Call it before `main`. From then on Rust ignores SIGPIPE, and resets it in every child.
pub fn note_inherited_signals() {
    SIGPIPE_WAS_IGNORED.store(ocannl_debug_core::guest::ignores_sigpipe(), Relaxed);
}

/// A command that gets the signal dispositions that we were started with.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    if SIGPIPE_WAS_IGNORED.load(Relaxed) {
        // SAFETY: `signal` is async-signal-safe.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                Ok(())
            })
        };
    }
    command
}

/// How the program ended.
pub struct Ended {
    pub process: u32,
    pub status: ExitStatus,
}

/// Runs `command` to its end, passing on the signals that are sent to us.
pub fn run(mut command: Command) -> io::Result<Ended> {
    let (mut awaited, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read, and this process has one thread.
    let (awaited, before, on_child) = unsafe {
        libc::sigfillset(awaited.as_mut_ptr());
        // Job control stops us together with the program.
        for signal in [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
            libc::sigdelset(awaited.as_mut_ptr(), signal);
        }
        libc::sigprocmask(libc::SIG_BLOCK, awaited.as_ptr(), before.as_mut_ptr());
        (
            awaited.assume_init(),
            before.assume_init(),
            libc::signal(libc::SIGCHLD, libc::SIG_DFL),
        )
    };
    // SAFETY: between fork and exec, these three are async-signal-safe.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGCHLD, on_child);
            libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
            // The one signal that we cannot pass on.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
    let mut witness = Witness::start();
    let mut child = command.spawn()?;
    // Whoever is at the other end of a pipe sees it close when the program closes it.
    // SAFETY: we read no input and write no output from here on.
    unsafe {
        libc::close(libc::STDIN_FILENO);
        libc::close(libc::STDOUT_FILENO);
    }
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Ended {
                process: child.id(),
                status,
            });
        }
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: `info` is zeroed, and the child is ours until it has been waited for.
        unsafe {
            let signal = libc::sigwaitinfo(&awaited, info.as_mut_ptr());
            let info = info.assume_init();
            if signal <= 0 || (signal == libc::SIGCHLD && info.si_code > libc::SI_USER) {
                continue;
            }
            let program = child.id() as libc::pid_t;
            // What is sent to our whole group, or by the terminal, gets to the program by itself.
            let has_it = witness.had(signal) && libc::getpgid(program) == libc::getpgrp();
            if !has_it && info.si_code <= libc::SI_USER && info.si_pid() != program {
                libc::kill(program, signal);
            }
        }
    }
}

impl Ended {
    /// Ends this process the same way.
    pub fn repeat(self) -> ExitCode {
        let Some(signal) = self.status.signal() else {
            return ExitCode::from(self.status.code().unwrap_or(1) as u8);
        };
        let mut only = MaybeUninit::uninit();
        // SAFETY: the set is filled before it is read.
        unsafe {
            // The core dump that matters is the program's.
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(signal, libc::SIG_DFL);
            libc::sigemptyset(only.as_mut_ptr());
            libc::sigaddset(only.as_mut_ptr(), signal);
            libc::sigprocmask(libc::SIG_UNBLOCK, only.as_ptr(), null_mut());
            libc::raise(signal);
        }
        ExitCode::from(128 + signal as u8)
    }
}
