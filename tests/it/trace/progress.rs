//! What long work shows on a terminal.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::fixture::Project;
use crate::support::{command_path, isolated};

/// A new pseudo-terminal: the end that shows what is written, and the end that a program gets.
fn terminal() -> (File, File) {
    let screen = File::options()
        .read(true)
        .write(true)
        .open("/dev/ptmx")
        .unwrap();
    let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
    // SAFETY: the calls take no pointers, and the new descriptor has no other owner.
    unsafe {
        assert_eq!(libc::unlockpt(screen.as_raw_fd()), 0);
        let device = libc::ioctl(screen.as_raw_fd(), libc::TIOCGPTPEER, flags);
        assert!(device >= 0);
        (screen, File::from_raw_fd(device))
    }
}

/// A run of many pieces, whose text is more than a pipe and the command's buffers hold.
fn long_run() -> Project {
    let project = Project::new();
    let run = project.start_with(|options| options.max_size = 1 << 20);
    (0..12_000).for_each(|n| run.say(&format!("message {n}")));
    run.finish();
    project
}

fn command(project: &Project, args: &[&str]) -> Command {
    let mut command = isolated(command_path(), &project.path(""));
    command
        .args(args)
        .env("TERM", "xterm")
        .env_remove("NO_COLOR");
    command
}

/// Makes the work long, by taking its output late.
fn read_slowly(mut output: impl Read) {
    output.read_exact(&mut [0]).unwrap();
    std::thread::sleep(Duration::from_millis(500));
    io::copy(&mut output, &mut io::sink()).unwrap();
}

/// What `command` shows on the terminal that is its stderr. `read` takes its output.
fn shown(mut command: Command, read: impl FnOnce(Option<std::process::ChildStdout>)) -> String {
    let (mut screen, device) = terminal();
    let mut child = command
        .stderr(device)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    drop(command);
    let watcher = std::thread::spawn(move || {
        let mut bytes = Vec::new();
        // A terminal's end is an error.
        _ = screen.read_to_end(&mut bytes);
        String::from_utf8(bytes).unwrap()
    });
    read(child.stdout.take());
    assert!(child.wait().unwrap().success());
    watcher.join().unwrap()
}

#[test]
fn long_work_shows_a_bar_and_takes_it_away() {
    let project = long_run();
    let fifo = project.path("out");
    let name = CString::new(fifo.as_os_str().as_bytes()).unwrap();
    // SAFETY: the name is a live C string.
    assert_eq!(unsafe { libc::mkfifo(name.as_ptr(), 0o600) }, 0);
    let export = command(&project, &["export", "--format=text", "-o", "out"]);
    let shown = shown(export, |_| read_slowly(File::open(fifo).unwrap()));

    let percents: Vec<u32> = (shown.rsplit('%').skip(1))
        .map(|bar| bar.rsplit(' ').next().unwrap().parse().unwrap())
        .collect();
    assert!(shown.contains("reading █"), "{shown:?}");
    assert!(
        percents.is_sorted_by(|later, earlier| later >= earlier),
        "{shown:?}"
    );
    assert!(percents.last() < Some(&100), "{shown:?}");
    assert!(shown.ends_with("\r\x1b[2K"), "{shown:?}");
}

#[test]
fn no_bar_is_drawn_over_a_pager() {
    let project = long_run();
    let shown = shown(command(&project, &["show"]), |it| read_slowly(it.unwrap()));
    assert_eq!(shown, "");
}
