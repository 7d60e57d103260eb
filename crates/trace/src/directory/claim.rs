//! Chooses a new run's directory, and moves earlier runs out of its way.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::manifest::{Listing, MANIFEST, MANIFEST_VERSION, Owner, begin_manifest};
use super::*;
use crate::GATE_VARIABLE;

const IGNORE: &str = ".gitignore";

/// The rank that this process's directories are named after, if a launcher gave it one.
///
/// Scripts rely on these names, so `PMI_RANK` counts only for a run's [`Placement`](crate::Placement).
pub fn rank_from_env() -> Option<u32> {
    ["RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok()?.trim().parse().ok())
}

impl RunDir {
    /// Takes `root/program`, or `root/program-<rank or pid>` with a rank or when that is in use.
    /// Earlier runs move to `.1`, `.2` and so on; those beyond `keep` go, and with `None` none do.
    /// A test runner starts one program many times, so within one `ocannl-debug run` those with findings stay.
    pub fn claim(
        root: &Path,
        program: &str,
        rank: Option<u32>,
        keep: Option<usize>,
    ) -> io::Result<Self> {
        occupy_closed_streams();
        let root = std::path::absolute(root)?;
        fs::create_dir_all(&root)?;
        let _turn = wait_for_turn(&root);

        let pid = std::process::id();
        let usual = rank.map_or(program.into(), |rank| format!("{program}-{rank}"));
        let gate = std::env::var(GATE_VARIABLE).ok();
        let path = std::iter::once(usual)
            .chain(names_by_pid(program, pid))
            .map(|name| root.join(name))
            .find(|path| is_available(path, program))
            .ok_or_else(|| io::Error::other("every name for the run's directory is taken"))?;

        ocannl_debug_core::vlog!(1, "the run's directory is {path:?}");
        if let Some(last_write) = make_room(&path, program, keep, gate.as_deref())? {
            // Ranks and parallel runs go with the run that they ran beside.
            for other in Listing::all(&root) {
                let beside = other.owner.program == program && other.started() <= last_write;
                if beside
                    && !other.is_generation_of(&path)
                    && other.is_suffixed()
                    && !other.is_in_use()
                    && !other.has_findings_for(gate.as_deref())
                {
                    other.remove();
                }
            }
        }

        fs::create_dir_all(&path)?;
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let owner = Owner {
            version: MANIFEST_VERSION,
            program: program.into(),
            pid,
            started,
            gate,
        };
        let directory = Self::lock(path.clone(), begin_manifest(&path, &owner)?);
        match directory.create(IGNORE) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            file => survive_size_limit(|| file?.write_all(b"*\n"))?,
        }
        Ok(directory)
    }
}

/// The names for a run that cannot have its program's usual one.
fn names_by_pid(program: &str, pid: u32) -> impl Iterator<Item = String> {
    let spare = (2..1000).map(move |n| format!("{program}-{pid}-{n}"));
    std::iter::once(format!("{program}-{pid}")).chain(spare)
}

/// Whether `path` is free, a directory that no run has, or that of an ended run of `program`.
fn is_available(path: &Path, program: &str) -> bool {
    match (
        path.symlink_metadata(),
        path.join(MANIFEST).symlink_metadata(),
    ) {
        (Err(_), _) => true,
        (Ok(metadata), _) if !metadata.is_dir() => false,
        // A journal with no manifest is a copy that someone made.
        (_, Err(_)) => find_journal(path).is_err(),
        _ => {
            Listing::read(path).is_some_and(|run| run.owner.program == program && !run.is_in_use())
        }
    }
}

/// Moves each run at `path`, `path.1`… one place on. Returns the last write of those that went.
fn make_room(
    path: &Path,
    program: &str,
    keep: Option<usize>,
    gate: Option<&str>,
) -> io::Result<Option<Duration>> {
    let numbered = (1..).map(|number: u32| path.with_added_extension(number.to_string()));
    let mut places = Vec::new();
    let mut runs = Vec::new();
    for place in std::iter::once(path.into()).chain(numbered.filter(|it| is_available(it, program)))
    {
        let run = Listing::read(&place);
        places.push(place);
        match run {
            Some(run) => runs.push(run),
            None => break,
        }
    }
    let surplus = runs.split_off(keep.unwrap_or(usize::MAX).min(runs.len()));
    let last_write = surplus.iter().map(Listing::last_write).max();
    for run in &surplus {
        // Under such a name it is not moved again, and it goes with the runs that it ran beside.
        let mut aside = names_by_pid(program, run.pid()).map(|name| path.with_file_name(name));
        match aside.find(|it| it.symlink_metadata().is_err()) {
            Some(place) if run.has_findings_for(gate) => run.move_to(&place)?,
            _ => run.remove(),
        }
    }
    for (run, place) in runs.iter().zip(&places[1..]).rev() {
        run.move_to(place)?;
    }
    Ok(last_write)
}

/// Makes runs that start together choose their directories one at a time. It gives up on a holder
/// that is stopped in a debugger, and where directories cannot be locked.
fn wait_for_turn(root: &Path) -> Option<File> {
    let directory = File::open(root).ok()?;
    for _ in 0..5000 {
        match directory.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            _ => break,
        }
    }
    Some(directory)
}

impl Listing {
    /// Moves the listed files, and leaves any others where their owner put them.
    fn move_to(&self, destination: &Path) -> io::Result<()> {
        fs::create_dir_all(destination)?;
        begin_manifest(destination, &self.owner)?;
        let destination = RunDir {
            path: destination.into(),
            lock: Mutex::default(),
            files: Mutex::default(),
        };
        for (name, path) in self.files() {
            match destination.create(name) {
                Ok(_) => fs::rename(path, destination.path.join(name))?,
                Err(_) if name == IGNORE => {}
                Err(error) => return Err(error),
            }
        }
        self.remove();
        Ok(())
    }
}
