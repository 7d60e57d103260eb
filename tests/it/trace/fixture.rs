//! Records runs through the journal's own interface, so that a test says exactly what is in them.

use std::path::{Path, PathBuf};

use ocannl_debug::config::{DebugBackend, Settings};
use ocannl_debug::{Channel, Level};
use ocannl_debug_core::logging::{CallSite, Event, Sink};
use ocannl_debug_trace::op::*;
use ocannl_debug_trace::{Call, Code, Ending, Journal, Options, RunInfo, Trace};
use serde_json::Value as Json;
use tempfile::TempDir;

use crate::support::{self, Ran};

pub const STREAM: StreamId = StreamId {
    device: 0,
    index: 0,
};
pub const ILLEGAL_ADDRESS: Code<'_> = Code {
    number: 700,
    name: "CUDA_ERROR_ILLEGAL_ADDRESS",
    failure: true,
};

/// A working directory, with `log_files` in it.
pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Makes `directory` a copy of one of the frozen runs.
    pub fn restore(&self, sample: &str, directory: &str) {
        std::fs::create_dir_all(self.path(directory)).unwrap();
        let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data");
        for file in samples.join(sample).read_dir().unwrap().map(Result::unwrap) {
            let name = file.file_name().into_string().unwrap();
            let name = name.replace("manifest", ".ocannl-files");
            std::fs::copy(file.path(), self.path(directory).join(name)).unwrap();
        }
    }

    /// Starts a run of a program called `app`.
    pub fn start(&self) -> Run {
        self.start_with(|_| {})
    }

    pub fn start_with(&self, change: impl FnOnce(&mut Options)) -> Run {
        self.start_program("app", change)
    }

    pub fn start_program(&self, program: &str, change: impl FnOnce(&mut Options)) -> Run {
        let mut options = Options {
            log_dir: self.path("log_files"),
            formats: Vec::new(),
            placement: Default::default(),
            warn: |text| panic!("{text}"),
            ..Options::from(&Settings::default())
        };
        change(&mut options);
        options.rank = options.placement.rank;
        let info = RunInfo {
            program: program.into(),
            command: vec!["./app".into(), "two words".into()],
            directory: "/home/me/app".into(),
            ..RunInfo::from(&Settings::default())
        };
        let journal = Journal::start(options, info).unwrap();
        journal.describe_device("cpu", "Test device");
        Run { journal, depth: 0 }
    }

    pub fn start_with_every_format(&self) -> Run {
        use DebugBackend::*;
        self.start_with(|options| {
            options.formats = [Db, Flushing, Text, Html, Markdown, Perfetto]
                .map(Into::into)
                .into()
        })
    }

    pub fn command(&self, args: &[&str]) -> Ran {
        command(self.0.path(), args)
    }

    /// What the command prints, line by line, without times, threads, durations or sites.
    pub fn lines(&self, args: &[&str]) -> Vec<String> {
        let bare = [
            "--time-tagged=not_tagged",
            "--elapsed-times=not_reported",
            "--location-format=no_location",
        ];
        let ran = self.command(&[args, &bare].concat()).success();
        let records = ran.stdout.lines().filter(|line| !line.starts_with('#'));
        records
            .map(|line| line.split_once(']').unwrap().1.trim_start().into())
            .collect()
    }

    pub fn json(&self, args: &[&str]) -> Vec<Json> {
        json(self.0.path(), args)
    }
}

pub fn command(directory: &Path, args: &[&str]) -> Ran {
    support::run(support::isolated(support::command_path(), directory).args(args))
}

/// The JSON values that the command prints.
pub fn json(directory: &Path, args: &[&str]) -> Vec<Json> {
    let ran = command(directory, args).success();
    serde_json::Deserializer::from_str(&ran.stdout)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

/// What each call, scope and message of the run at `path` says.
pub fn contents(path: &Path) -> (Vec<String>, Trace) {
    let (mut contents, trace) = (Vec::new(), Trace::open(path).unwrap());
    let visited = trace.each(|event| {
        contents.extend(event.kind().map(|_| event.content()));
        Ok(())
    });
    visited.unwrap();
    (contents, trace)
}

/// A run that is being recorded, as seen from inside some scopes.
#[derive(Clone, Copy)]
pub struct Run {
    pub journal: &'static Journal,
    depth: u16,
}

impl Run {
    pub fn path(self) -> &'static Path {
        self.journal.directory().path()
    }

    pub fn finish(self) {
        self.journal.finish(Ending::Exited(Some(0)));
    }

    pub fn event<'a>(self, function: &'a str, text: &'a str) -> Event<'a> {
        Event {
            site: CallSite {
                function,
                target: "app",
                file: "src/main.rs",
                line: 7,
                id: None,
            },
            level: Level::DEBUG,
            channels: Channel::NONE,
            depth: self.depth,
            text,
            key_values: &None::<(&str, &str)>,
        }
    }

    pub fn say(self, text: &str) {
        self.journal.message(&self.event("", text));
    }

    pub fn scope(self, name: &str, body: impl FnOnce(Self)) {
        self.journal.enter(&self.event(name, ""));
        body(self.inside());
        self.journal.exit(&self.event(name, ""), false);
    }

    /// As seen from inside one more scope.
    pub fn inside(self) -> Self {
        Self {
            depth: self.depth + 1,
            ..self
        }
    }

    /// Begins a call at `line` of `src/gpu.rs`.
    pub fn begin(self, function: &str, channels: Channel, line: u32, op: &Op) -> Call {
        let mut site = self.journal.site("app::gpu", "src/gpu.rs", line);
        if let Op::Alloc(_) = op {
            site = self.journal.stack(
                site,
                &[site, self.journal.site("app::main", "src/main.rs", 3)],
            );
        }
        self.journal.begin(
            self.journal.function(function, channels),
            Level::DEBUG,
            Some(site),
            self.depth,
            op,
        )
    }

    pub fn call(self, function: &str, channels: Channel, line: u32, op: &Op) -> Call {
        let call = self.begin(function, channels, line, op);
        self.journal.end(call, None);
        call
    }

    pub fn alloc(self, buffer: u32, bytes: u64, line: u32) {
        let (buffer, kind, context) = (BufferId(buffer), MemoryKind::Device, ContextId(1));
        let op = Op::Alloc(Allocation {
            buffer,
            bytes,
            kind,
            context,
            stream: None,
        });
        self.call("cuMemAlloc", Channel::MEMORY + Channel::DEVICE, line, &op);
    }

    pub fn free(self, buffer: u32) {
        let op = Op::Free {
            place: start_of(buffer),
            bytes: 0,
            stream: None,
        };
        self.call("cuMemFree", Channel::MEMORY + Channel::DEVICE, 90, &op);
    }

    pub fn upload(self, buffer: u32, bytes: u64) {
        let (to, direction) = (start_of(buffer), Direction::HostToDevice);
        let copy = Transfer {
            from: Place::Host,
            to,
            direction,
            bytes,
            pitched: None,
            stream: STREAM,
            asynchronous: false,
        };
        self.call(
            "cuMemcpyHtoD",
            Channel::MEMORY + Channel::QUEUE,
            20,
            &Op::Copy(copy),
        );
    }

    pub fn begin_launch(self, op: &Op) -> Call {
        self.begin("cuLaunchKernel", Channel::KERNEL + Channel::QUEUE, 30, op)
    }

    /// Launches, and records that the kernel ran for `nanoseconds`.
    pub fn launch(self, kernel: u32, buffer: u32, nanoseconds: u64) {
        let op = launch(kernel, buffer);
        let call = self.begin_launch(&op);
        self.journal.end(call, None);
        let start = self.journal.now();
        self.journal
            .ran(call.work(&op).unwrap(), start, start + nanoseconds);
    }

    /// Two steps of training, with a leak in each, and a failure at the end.
    pub fn train(self) -> Self {
        self.journal.name(Subject::Kernel(KernelId(1)), "forward");
        self.journal.name(Subject::Kernel(KernelId(2)), "update");
        self.alloc(1, 4096, 10);
        self.upload(1, 4096);
        self.journal.name(Subject::Buffer(BufferId(1)), "weights");
        for (step, scratch, loss) in [("first", 2, "0.9"), ("second", 4, "NaN")] {
            self.scope(step, |run| {
                run.scope("pass", |run| {
                    run.alloc(scratch, 1024, 11);
                    run.alloc(scratch + 1, 100, 12);
                    run.launch(1, scratch, 3000);
                    run.free(scratch);
                });
                run.launch(2, 1, 500);
                run.journal.message(&Event {
                    level: Level::INFO,
                    key_values: &[("loss", loss)],
                    ..run.event("", "done")
                });
            });
        }
        let wait = self.begin(
            "cuStreamSynchronize",
            Channel::QUEUE,
            40,
            &Op::Synchronize(Awaited::Stream(STREAM)),
        );
        self.journal.end(wait, Some(ILLEGAL_ADDRESS));
        self
    }
}

/// The tree of [`Run::train`].
pub const TRAINING: [&str; 23] = [
    "|- cuMemAlloc weights 4.0 KiB",
    "|- cuMemcpyHtoD host -> weights 4.0 KiB stream=0",
    "[+]|- first",
    "[+]|--- pass",
    "|----- cuMemAlloc buf#2 1.0 KiB",
    "|----- cuMemAlloc buf#3 100 B",
    "|----- cuLaunchKernel forward<<<4, 256>>>(buf#2) stream=0",
    "|----- cuMemFree buf#2",
    "[-]|--- pass",
    "|--- cuLaunchKernel update<<<4, 256>>>(weights) stream=0",
    "|--- done loss=0.9",
    "[-]|- first",
    "[+]|- second",
    "[+]|--- pass",
    "|----- cuMemAlloc buf#4 1.0 KiB",
    "|----- cuMemAlloc buf#5 100 B",
    "|----- cuLaunchKernel forward<<<4, 256>>>(buf#4) stream=0",
    "|----- cuMemFree buf#4",
    "[-]|--- pass",
    "|--- cuLaunchKernel update<<<4, 256>>>(weights) stream=0",
    "|--- done loss=NaN",
    "[-]|- second",
    "|- cuStreamSynchronize stream=0 -> CUDA_ERROR_ILLEGAL_ADDRESS",
];

/// A project whose newest run is [`Run::train`].
pub fn trained() -> Project {
    let project = Project::new();
    project.start().train().finish();
    project
}

pub fn start_of(buffer: u32) -> Place {
    Place::Buffer {
        buffer: BufferId(buffer),
        offset: 0,
    }
}

pub fn launch(kernel: u32, buffer: u32) -> Op {
    let args = Some([Arg::Pointer(start_of(buffer))].into_iter().collect());
    Op::Launch(Launch {
        kernel: KernelId(kernel),
        grid: [4, 1, 1],
        block: [256, 1, 1],
        shared: 0,
        stream: STREAM,
        args,
    })
}
