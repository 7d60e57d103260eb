//! Where a process stands in a job of many, as its launcher tells it through the environment.

use serde::{Deserialize, Serialize};

/// The variable that all the processes under one `ocannl-debug run` with checks have in common.
pub const GATE_VARIABLE: &str = "OCANNL_TOOL_VERDICTS_V1";

/// The variables for the rank, for the number of ranks, and for the parts of the job's id.
///
/// One launcher often runs inside another, whose variables are then inherited. So the inner ones
/// come first: torchrun, Open MPI, MPICH with Intel MPI, and Slurm.
const LAUNCHERS: [(&str, &str, &[&str]); 4] = [
    ("RANK", "WORLD_SIZE", &["TORCHELASTIC_RUN_ID"]),
    (
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        &["PMIX_NAMESPACE"],
    ),
    ("PMI_RANK", "PMI_SIZE", &["SLURM_JOB_ID", "SLURM_STEP_ID"]),
    (
        "SLURM_PROCID",
        "SLURM_STEP_NUM_TASKS",
        &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    ),
];

/// A process's place in its job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// Its number in the job.
    pub rank: Option<u32>,
    /// How many ranks the job has.
    pub ranks: Option<u32>,
    /// The launcher's name for the job.
    pub job: Option<String>,
    /// The name of its machine.
    pub host: Option<String>,
    /// The W3C trace context that it was started in, from `TRACEPARENT`.
    pub traceparent: Option<String>,
    /// The value of [`GATE_VARIABLE`].
    pub gate: Option<String>,
}

impl Placement {
    /// That of this process.
    pub fn current() -> Self {
        Self {
            host: std::fs::read_to_string("/proc/sys/kernel/hostname")
                .ok()
                .map(|it| it.trim_end().into()),
            ..Self::from_variables(|name| std::env::var(name).ok())
        }
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let text = |name: &str| variable(name).filter(|it| !it.is_empty());
        let number = |name: &str| text(name)?.trim().parse().ok();
        let launcher = LAUNCHERS.iter().find(|it| number(it.0).is_some());
        let id = |it: &(_, _, &[&str])| it.2.iter().map(|name| text(name)).collect();
        Self {
            rank: launcher.and_then(|it| number(it.0)),
            ranks: launcher.and_then(|it| number(it.1)),
            job: launcher.and_then(id).map(|id: Vec<_>| id.join(".")),
            host: None,
            traceparent: text("TRACEPARENT"),
            gate: text(GATE_VARIABLE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(variables: &str) -> (Option<u32>, Option<u32>, Option<String>) {
        let pairs = || variables.split(' ').filter_map(|it| it.split_once('='));
        let it = Placement::from_variables(|name| Some(pairs().find(|it| it.0 == name)?.1.into()));
        (it.rank, it.ranks, it.job)
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank_and_all_that_goes_with_it() {
        let slurm = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=77 SLURM_STEP_ID=0";
        assert_eq!(placed(slurm), (Some(1), Some(2), Some("77.0".into())));
        assert_eq!(
            placed(&format!(
                "{slurm} RANK=11 WORLD_SIZE=16 TORCHELASTIC_RUN_ID=x"
            )),
            (Some(11), Some(16), Some("x".into()))
        );
        assert_eq!(
            placed(&format!(
                "{slurm} OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8"
            )),
            (Some(5), Some(8), None)
        );
        assert_eq!(placed("PMI_RANK=3 PMI_SIZE=4"), (Some(3), Some(4), None));
        assert_eq!(placed("RANK=captain WORLD_SIZE=4"), (None, None, None));
    }
}
