//! A module that failed to load: the reason and the remedy.

use ocannl_debug_sys::abi::Status;
use ocannl_debug_sys::image::{self, Architecture, Image};

use super::Explanation;
use crate::driver::Call;

/// The newest PTX version of each CUDA release.
const PTX_VERSIONS: &[(i32, (u32, u32))] = &[
    (11000, (7, 0)),
    (11010, (7, 1)),
    (11020, (7, 2)),
    (11030, (7, 3)),
    (11040, (7, 4)),
    (11050, (7, 5)),
    (11060, (7, 6)),
    (11070, (7, 7)),
    (11080, (7, 8)),
    (12000, (8, 0)),
    (12010, (8, 1)),
    (12020, (8, 2)),
    (12030, (8, 3)),
    (12040, (8, 4)),
    (12050, (8, 5)),
    (12060, (8, 5)),
    (12070, (8, 6)),
    (12080, (8, 7)),
    (12090, (8, 8)),
    (13000, (9, 0)),
    (13010, (9, 1)),
];

/// What follows a directive at the start of a line. The text may be past parsing as a whole.
fn directive<'a>(ptx: &'a str, name: &str) -> Option<&'a str> {
    let rest = ptx
        .lines()
        .find_map(|line| line.trim_start().strip_prefix(name))?;
    rest.split([' ', '\t', ',']).find(|word| !word.is_empty())
}

fn target_number(target: &str) -> Option<u32> {
    target
        .split_once('_')?
        .1
        .trim_end_matches(char::is_alphabetic)
        .parse()
        .ok()
}

pub(super) fn explain(
    call: &Call<'_>,
    status: Status,
    bytes: &[u8],
    log: Option<String>,
) -> Option<Explanation> {
    let driver = call.driver;
    let explanation = |why: &str, notes| {
        Some(Explanation {
            headline: format!("cannot load the module: {why}"),
            notes,
        })
    };
    match status {
        Status::INVALID_CONTEXT | Status::NOT_INITIALIZED => {
            return explanation(
                "this thread has no context",
                vec!["help: create or bind one first".into()],
            );
        }
        _ if bytes.is_empty() => {
            return explanation(
                "its file or image is missing, unreadable or empty",
                Vec::new(),
            );
        }
        _ => {}
    }
    let capability = driver
        .capability(driver.current_device().unwrap_or(0))
        .unwrap_or(0);
    let device = Architecture(capability);
    let compile_for_device =
        format!("help: compile for this device, with `--gpu-architecture=compute_{capability}`");
    let ptx = match Image::from_bytes(bytes).ptx(device) {
        Ok(ptx) => ptx,
        // A backend that runs only PTX has said so, once for all such modules.
        Err(image::Error::MachineCode(_)) if log.as_deref() == Some("") => return None,
        Err(error) => {
            return explanation(
                &error.to_string(),
                vec![format!("the device is {device}"), compile_for_device],
            );
        }
    };

    let (version, target) = (directive(&ptx, ".version"), directive(&ptx, ".target"));
    let cuda = driver.version().unwrap_or(0);
    let release = format!("CUDA {}.{}", cuda / 1000, cuda % 1000 / 10);
    let reads = PTX_VERSIONS.iter().find(|(release, _)| *release == cuda);
    let reads = reads.map_or(String::new(), |(_, (major, minor))| {
        format!(" (PTX up to {major}.{minor})")
    });
    let mut notes = vec![format!(
        "the module is PTX {} for {}; the driver is {release}{reads} and the device is {device}",
        version.unwrap_or("with no `.version`"),
        target.unwrap_or("no `.target`"),
    )];
    let log = log.unwrap_or_else(|| driver.compiler_log(&ptx));
    if !log.trim().is_empty() {
        let lines: String = log
            .trim()
            .lines()
            .map(|line| format!("\n      {line}"))
            .collect();
        notes.push(format!("the compiler's log:{lines}"));
    }
    let (why, remedy) = match status {
        _ if version.is_none() => (
            "it is not PTX, a fatbin or a cubin",
            "help: compile CUDA C++ to PTX first, with NVRTC or `nvcc --ptx`".into(),
        ),
        Status::UNSUPPORTED_PTX_VERSION => (
            "its PTX is newer than the driver",
            format!(
                "help: compile with an NVRTC or nvcc no newer than {release}, or update the driver"
            ),
        ),
        _ if target
            .and_then(target_number)
            .is_some_and(|needed| needed > capability) =>
        {
            ("it was compiled for a newer device", compile_for_device)
        }
        Status::NO_BINARY_FOR_GPU => ("it has no code for this device", compile_for_device),
        Status::INVALID_PTX => (
            "its PTX is not valid",
            "help: mend the PTX where the log points, or whatever wrote it".into(),
        ),
        _ => return explanation("the driver refused it", notes),
    };
    notes.push(remedy);
    explanation(why, notes)
}
