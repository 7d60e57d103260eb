//! Records the ranks of a job, in one process, so that a test says in which order things happen.

use std::fs;

use ocannl_debug::Level;
use ocannl_debug::check::Finding;
use ocannl_debug_core::logging::{CallSite, Event, Sink};
use ocannl_debug_trace::Placement;
use ocannl_debug_trace::op::{KernelId, Subject};

use super::fixture::*;

/// Two ranks are on each host.
pub fn placement(rank: u32, ranks: u32) -> Placement {
    Placement {
        rank: Some(rank),
        ranks: Some(ranks),
        host: Some(format!("node{}", rank / 2)),
        ..Placement::default()
    }
}

/// An overrun in `forward`, as a launch of [`Run::launch`] would have it.
pub fn overrun(buffer: u32) -> Finding {
    let mut finding = Finding::new(
        "bounds",
        format!("kernel `forward` wrote past the end of buf#{buffer}"),
    );
    finding.count = 3;
    finding.kernel = Some("forward".into());
    (finding.file, finding.line) = (Some("kernels/net.cu".into()), Some(12));
    finding.call_site = Some("src/gpu.rs:30".into());
    finding.notes = vec!["4 bytes at offset 4000".into()];
    finding
}

impl Project {
    pub fn start_placed(&self, placement: Placement) -> Run {
        let run = self.start_with(|options| {
            options.placement = placement;
            options.max_size = 512 << 10;
        });
        run.journal.name(Subject::Kernel(KernelId(1)), "forward");
        run
    }

    pub fn start_job<const N: usize>(&self) -> [Run; N] {
        std::array::from_fn(|rank| self.start_placed(placement(rank as u32, N as u32)))
    }

    /// What the command prints, line by line, without times, durations or sites.
    pub fn ranked_lines(&self, args: &[&str]) -> Vec<String> {
        let bare = [
            "--time-tagged=not_tagged",
            "--elapsed-times=not_reported",
            "--location-format=no_location",
        ];
        let ran = self.command(&[args, &bare].concat()).success();
        let records = ran.stdout.lines().filter_map(|line| {
            Some(format!(
                "{} {}",
                line.split_once(" T")?.0,
                line.split_once("- ")?.1
            ))
        });
        records.collect()
    }
}

impl Run {
    /// Reports findings as the checks do.
    pub fn find(self, findings: &[Finding]) {
        let mut lines = String::new();
        for finding in findings {
            let text = finding.to_string();
            let event = self.event("", &text);
            self.journal.message(&Event {
                site: CallSite {
                    target: "ocannl_debug",
                    ..event.site
                },
                level: Level::ERROR,
                ..event
            });
            lines += &(serde_json::to_string(finding).unwrap() + "\n");
        }
        fs::write(self.path().join("findings.jsonl"), lines).unwrap();
    }

    /// Leaves the run as a kill would, with nobody to see it.
    pub fn vanish(self) {
        self.journal.directory().release();
    }
}
