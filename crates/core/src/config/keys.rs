//! The table of keys. One entry gives a key its field in [`Settings`], its parser, flags, variable
//! and help, and its place in the example file, the schema and the reference page.
//!
//! An entry is `name: Type = "default"`, then any of the marks that [`Spec`] has methods for. The
//! default of an `Option` says in words what happens while the key is unset. After a change, run
//! `OCANNL_TOOL_BLESS=1 cargo test generated` to rewrite the generated files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;

use super::choices::{
    Backend, Check, CpuArch, DebugBackend, ElapsedTimes, LocationFormat, StopOn, TimeTagged,
};
use super::globs::Globs;
use super::kernels::KernelTables;
use super::ranges::Ranges;
use super::settings::Provenance;
use super::spec::{Spec, keys};
use super::stack::Merged;
use super::stops::LaunchStops;
use super::value::{FileName, Fraction, Program, Terms, Value};
use crate::logging::{Channel, Detail, Level, LogFilter, Verbosity, VlogSpec};

keys! {
    "Levels and channels" {
        /// How much is logged. From `debug` up, every channel shows and a trace is recorded.
        log_level: Level = "1", live(), unprefixed();
        /// A further limit on what the terminal shows. It does not limit the trace, so a run can
        /// record much and print little.
        console_level: Option<Level> = "no limit", live();
        /// The kinds of CUDA call to log, whatever the level. When this is set, only these channels
        /// are recorded.
        log_channels: Option<Channel> = "all from `debug` up, none below",
            live(), unprefixed(), alias("ALPAKA_LOG_DYNAMIC_LVL");
        /// Levels for single modules. A level with no module before it replaces `log_level` for
        /// messages and scopes, unless `log_level` comes from a higher source. A filter turns on no
        /// channel and writes no file.
        log_filter: LogFilter = "", live(), alias("RUST_LOG");
        /// Levels of `vlog!` for single source files.
        vlog: VlogSpec = "", live(), alias("TVM_LOG_DEBUG");
        /// Verbosity for named components, and for kernels by name or glob.
        verbosity: Verbosity = "", live(), per_kernel();
    }

    "The console" {
        /// Show the `[+]` and `[-]` lines of scopes.
        log_functions: bool = "true", live();
        /// Show the lines of `log_info!`.
        log_info: bool = "true", live();
        /// Indent lines by the depth of their scope.
        log_indent: bool = "true", live();
        /// Whether function names keep their generic arguments, and paths all their directories.
        log_detail: Detail = "short", live();
        /// Send the main thread's lines to stdout instead of stderr.
        log_main_domain_to_stdout: bool = "false";
        /// Leave out the first line of the log, which names the config files that were read. That
        /// line shows from `debug` up.
        suppress_welcome_message: bool = "false";
        /// At startup, print each value that is set, with its origin.
        log_config_sourcing: bool = "false";
    }

    "Backends" {
        /// Where kernels run: on the GPU or on the CPU. `auto` picks `cuda`, and falls back to `cpu`
        /// with a warning when there is no driver or no device. OCANNL's names `cc`, `sync_cc`,
        /// `multicore_cc` and `multidev_cc` all mean `cpu`, and the first two also mean one thread.
        backend: Backend = "auto", unprefixed();
        /// How many devices the `cpu` backend has.
        cpu_devices: usize = "1", within(1, 64);
        /// The compute capability of a device on the `cpu` backend, which sets its limits.
        cpu_arch: CpuArch = "sm_80";
        /// How many of the host's threads run a launch on the `cpu` backend.
        cpu_threads: Option<usize> = "all cores", within(1, 4096), per_kernel();
        /// How much memory each device of the `cpu` backend has.
        cpu_memory: Option<ByteSize> = "half of RAM";
        /// Wait for each launch, so that a fault is reported by the launch that caused it.
        launch_blocking: bool = "false", per_kernel();
        /// The path of the real CUDA driver library.
        cuda_driver_path: Option<PathBuf> = "the system's", runs_code();
        /// The path of the NVRTC library, or of its directory.
        nvrtc_path: Option<PathBuf> = "the toolkit's, or pip's", runs_code();
    }

    "The trace" {
        /// The formats that the trace is written in. Setting this records a trace at any level.
        debug_backend: Vec<DebugBackend> = "db";
        /// Measure when each kernel and copy runs on the device. Turning this on records a trace.
        device_times: bool = "false";
        /// The directory in which each run gets a directory of its own.
        log_dir: PathBuf = "log_files", shared_by_run();
        /// The name of the trace's files, before the extension.
        log_file_stem: FileName = "debug";
        /// How large a run's journal and captures may grow together. At that size, the oldest
        /// records are dropped and no new capture is saved.
        log_max_size: ByteSize = "1GiB";
        /// How many earlier runs of a program are kept.
        keep_runs: usize = "1", within(0, 1000);
        /// At startup, remove what earlier runs wrote under `log_dir`, apart from the runs that
        /// `keep_runs` keeps.
        clean_up_log_files_on_startup: bool = "true";
        /// The time shown with each record: none, the time of day, or the time since the start.
        time_tagged: TimeTagged = "elapsed";
        /// The unit that durations are shown in.
        elapsed_times: ElapsedTimes = "milliseconds";
        /// How much of a source location is shown.
        location_format: LocationFormat = "beg_line";
        /// The text that goes before a source path to make a link of it, such as
        /// `vscode://file/home/me/app/`.
        hyperlink_prefix: Option<String> = "none";
        /// Terms to highlight in the trace.
        debug_highlights: Option<Terms> = "none";
    }

    "Checks" {
        /// The checks to run. `all` stands for every check except `inf`, `overflow` and `fences`.
        checks: Vec<Check> = "none", per_kernel();
        /// Which launches of each kernel are checked, counting from 1. The others run at full
        /// speed.
        check_launches: Option<Ranges> = "all", per_kernel();
        /// Findings to hide. Each rule is a check, a kernel, a file, `CHECK:KERNEL` or
        /// `CHECK:FILE`. Kernels and files may be globs, and a comma separates rules as `|` does.
        suppress: Option<Terms> = "none", per_kernel();
        /// How long a launch or a wait may take before the `hang` check reports it. A shadow run
        /// gives up after the same time.
        hang_timeout: Duration = "30s", per_kernel();
        /// The exit code of `run` and `replay` when a check has found an error.
        error_exitcode: usize = "1", within(0, 255);
    }

    "Shadow runs and captures" {
        /// On `cuda`, the kernels whose launches run on the CPU first, under the checks and routine
        /// logs. `routine_launches` picks among their launches.
        shadow_kernels: Option<Globs> = "none", picks_kernels();
        /// The kernels whose launches are saved for `ocannl-debug replay`. `routine_launches` picks
        /// among their launches.
        capture_kernels: Option<Globs> = "none", picks_kernels();
        /// How far apart two floats may be when a shadow run, `replay` or `diff` compares them.
        /// With a tolerance of t, they may differ by t times the value, plus t / 10.
        tolerance: Option<Fraction> = "1e-4, or 2e-3 for f16 and 1.6e-2 for bf16", per_kernel();
    }

    "Routine logs and build files" {
        /// Log what each kernel was given, printed and stored.
        debug_log_from_routines: bool = "false", per_kernel();
        /// The kernels whose launches are logged, by name or glob.
        routine_kernels: Option<Globs> = "all", picks_kernels();
        /// Which launches of each kernel are logged, shadowed and captured, counting from 1.
        routine_launches: Option<Ranges> = "all", per_kernel();
        /// The threads whose stores are logged, by their number in the grid, counting from 0.
        routine_threads: Option<Ranges> = "all", per_kernel();
        /// The most stores that one launch logs.
        routine_stores: usize = "1024", per_kernel();
        /// How many levels of operations are shown in the expression that fed a store.
        routine_depth: usize = "4", within(0, 8), per_kernel();
        /// Write routine logs to `<backend>-<device>-<stream>.log` instead of the main trace.
        debug_log_to_stream_files: bool = "true";
        /// Leave a kernel's `printf` output on stdout.
        never_capture_stdout: bool = "false", per_kernel();
        /// The size of the device's `printf` buffer, `CU_LIMIT_PRINTF_FIFO_SIZE`.
        cuda_printf_fifo_size: Option<ByteSize> = "the driver's";
        /// How many decimals a tensor's entries are printed with.
        print_decimals_precision: usize = "2", within(0, 100);
        /// Save the code of each module, at every stage, under `build_dir`.
        output_debug_files_in_build_directory: bool = "false";
        /// The directory in which each program gets a directory for its generated code.
        build_dir: PathBuf = "build_files", shared_by_run();
        /// The name of this program's directory under `build_dir`.
        build_files_prefix: Option<FileName> = "the executable's name";
        /// At startup, remove what earlier runs wrote in this program's build directory.
        clean_up_build_files_on_startup: bool = "true";
    }

    "Debuggers and callgrind" {
        /// The debugger to start a program under.
        debugger: Option<Program> = "cuda-gdb, rust-gdb or gdb", runs_code();
        /// What an attached debugger stops at.
        stop_on: Vec<StopOn> = "findings,failures", live(), per_kernel();
        /// Launches that an attached debugger stops before. `saxpy:3` is the third launch of that
        /// kernel, and a name or glob with no number stands for every launch.
        stop_before: Option<LaunchStops> = "none", live(), picks_kernels();
        /// The scopes that callgrind counts. Give the name of a `log_scope!`, or of a function that
        /// has a `log_function!`.
        profile_scopes: Option<Globs> = "none";
        /// The kernels whose launches callgrind counts.
        profile_kernels: Option<Globs> = "none", picks_kernels();
    }

    "Config files" {
        /// A config file that outranks all others. It is read as TOML if its name ends in `.toml`,
        /// and otherwise as `key=value` lines.
        config: Option<PathBuf> = "none", before_files();
        /// Do not search for config files. A file that `config` names is still read.
        no_config_file: bool = "false", before_files();
        /// End the search for config files with this file's directory. As a flag or a variable, it
        /// ends the search with the nearest directory that has a config file.
        root: bool = "false", outside_profiles();
        /// The profile to apply. In each TOML file, the table `[profile.NAME]` then overrides the
        /// rest of that file.
        profile: Option<String> = "none", outside_profiles(), one_word();
        /// Apply edits to the config files while the program runs. This covers levels, filters,
        /// channels and the program's own keys.
        watch_config: bool = "false";
    }
}

/// OCANNL's keys that mean nothing here. They are accepted so that one file serves both.
pub(super) const INERT_KEYS: &[&str] = &[
    "big_models",
    "cd_ident_style",
    "check_half_prec_constants_cutoff",
    "debug_highlight_pcre",
    "debug_log_prune_upto",
    "debug_log_truncate_children",
    "debug_scope_id_pairs",
    "default_prec",
    "default_prng_variant",
    "diff_ignore_pattern_pcre",
    "diff_max_distance_factor",
    "enable_device_only",
    "fixed_state_for_init",
    "inline_complex_computations",
    "inline_scalar_constexprs",
    "inline_simple_computations",
    "large_models",
    "limit_constant_fill_size",
    "ll_ident_style",
    "logs_print_scope_ids",
    "logs_verbose_scope_ids",
    "max_shape_error_origins",
    "output_dlls_in_build_directory",
    "output_prec_in_ll_files",
    "prefer_backend_uniformity",
    "prev_run_prefix",
    "snapshot_every_sec",
    "stack_threshold_in_bytes",
    "toc_entry_minimal_depth",
    "toc_entry_minimal_size",
    "toc_entry_minimal_span",
];

/// Every key that starts with one of these is inert too.
pub(super) const INERT_FAMILIES: &[&str] = &["cc_backend_", "virtualize_"];

/// OCANNL's built-in profiles, which set only inert keys.
pub(super) const INERT_PROFILES: &[&str] = &["approximate", "performance", "reproducible"];
