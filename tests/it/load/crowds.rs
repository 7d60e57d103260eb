//! Many threads in one process, and many processes in one directory.

use std::process::Stdio;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, thread};

use ocannl_debug::{Channel, log_function};
use tempfile::TempDir;

use super::*;
use crate::support::{command_path, example_path, isolated};

#[test]
fn sixteen_threads_use_the_driver_while_settings_reload() {
    const FILE: &str = "root=true\nwatch_config=true\n";
    let ran = watched().file("ocannl_config", FILE).run(|| {
        let builder = ocannl_debug::builder().prefixed_flags_only();
        builder.init().unwrap();
        let context = CudaContext::new(0).unwrap();
        let is_over = AtomicBool::new(false);
        let work = || {
            let (mut sum, mut steps) = (Sum::new(&context), 0);
            while steps < 5 || !is_over.load(Relaxed) {
                log_function!(Channel::QUEUE);
                steps += 1;
                sum.add(1.0);
                log::debug!("step {steps}");
                // A buffer comes and goes.
                let copy = sum.stream.clone_dtod(&sum.sum).unwrap();
                assert_eq!(sum.stream.clone_dtoh(&copy).unwrap(), multiples(steps));
                thread::sleep(Duration::from_millis(10));
            }
            steps
        };
        let steps: usize = thread::scope(|threads| {
            let workers: Vec<_> = (0..16).map(|_| threads.spawn(work)).collect();
            for (edit, channels) in [
                ("log_channels=kernel", Some(Channel::KERNEL)),
                ("log_filter=it=debug", None),
                ("log_channels=all\nlog_indent=false", Some(Channel::ALL)),
            ] {
                fs::write("draft", format!("{FILE}{edit}")).unwrap();
                fs::rename("draft", "ocannl_config").unwrap();
                // The program's own changes go on meanwhile.
                while ocannl_debug::settings().log_channels != channels {
                    for level in ["trace", "warn", "debug"] {
                        let _change = ocannl_debug::scoped("log_level", level).unwrap();
                        thread::sleep(Duration::from_millis(2));
                    }
                }
            }
            is_over.store(true, Relaxed);
            workers.into_iter().map(|it| it.join().unwrap()).sum()
        });
        print!("{steps}");
    });
    assert_healthy(&ran);
    ran.assert_logged(&[&format!("0 warnings in {} launches", ran.stdout)]);
    // No line is broken into by another.
    for line in ran.stderr.lines() {
        let labels = ["[Kernel]", "[Memory]", "[Queue ]", "[Event ]", "[Debug ]"];
        let is_inside = |label| line.rfind(label).is_some_and(|at| at > 0);
        assert!(!labels.into_iter().any(is_inside), "{line}");
    }
    assert_eq!(traces(&ran.directory).len(), 1);
}

/// Starts twenty of the `saxpy` example, every other one under `run`, and then waits for them.
fn start_twenty(directory: &Path, keep_runs: &str) {
    let start = |number: usize| {
        let mut command = isolated(example_path("saxpy"), directory);
        if number % 2 == 1 {
            command = isolated(command_path(), directory);
            command.args(["run", "--"]).arg(example_path("saxpy"));
        }
        command.envs([
            ("OCANNL_BACKEND", "cpu"),
            ("OCANNL_CHECKS", "all"),
            ("OCANNL_HANG_TIMEOUT", "1h"),
            ("OCANNL_KEEP_RUNS", keep_runs),
            ("OCANNL_OUTPUT_DEBUG_FILES_IN_BUILD_DIRECTORY", "true"),
        ]);
        let command = command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().unwrap()
    };
    let processes: Vec<_> = (0..20).map(start).collect();
    for process in processes {
        let output = process.wait_with_output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{stderr}");
        assert_eq!(output.stdout, b"y[3] = 11, and all 1024 values are right\n");
        assert!(!stderr.contains("warning:"), "{stderr}");
    }
}

#[test]
fn twenty_processes_start_together_in_one_directory() {
    let directory = TempDir::new().unwrap();
    let launches_of_each_run = || -> Vec<_> {
        for run in Listing::all(&directory.path().join("log_files")) {
            assert!(run.path().join("debug.db").is_file(), "{:?}", run.path());
        }
        let traces = traces(directory.path());
        traces
            .iter()
            .map(|it| count(it, "cuLaunchKernel"))
            .collect()
    };
    start_twenty(directory.path(), "20");
    assert_eq!(launches_of_each_run(), [1; 20]);

    // These clean up while the others write.
    start_twenty(directory.path(), "0");
    let launches = launches_of_each_run();
    assert!(!launches.is_empty() && launches.iter().all(|&count| count == 1));
}
