//! Records each driver call in the journal, before it is made.

use std::cell::RefCell;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

use ocannl_debug_core::logging::{Level, calls};
use ocannl_debug_ptx::Certainty;
use ocannl_debug_sys::abi::{Driver, Function};
use ocannl_debug_sys::host::{Frame, Stack};
use ocannl_debug_trace::op::{BufferId, KernelId, Layout, Op, ParameterUse, Subject};
use ocannl_debug_trace::{self as trace, Code, FunctionId, Journal, SiteId};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::device_times::DeviceTimes;
use super::route;
use crate::driver::model::Kernel;
use crate::driver::{Call, CallObserver, Proceed, model};

/// Writes to the journal.
pub struct Recorder {
    journal: &'static Journal,
    /// The name of the backend, once there is one.
    backend: fn() -> String,
    devices: Once,
    device_times: Option<DeviceTimes>,
    /// The journal's id of each function, or 0 before its first call.
    functions: Box<[AtomicU32]>,
    /// The same for the libraries' functions, by the driver's that each has called.
    of_libraries: Mutex<FxHashMap<(&'static str, Function), FunctionId>>,
    described: Mutex<FxHashSet<KernelId>>,
}

impl Recorder {
    /// Starts by telling the journal what the program already holds.
    pub fn new(journal: &'static Journal, backend: fn() -> String, device_times: bool) -> Self {
        let model = model();
        model
            .names()
            .for_each(|(subject, name)| journal.name(subject, name));
        model
            .buffers
            .live()
            .for_each(|buffer| journal.preexisting(buffer.new));
        for buffer in model.buffers.live().map(|buffer| buffer.new.buffer) {
            if let Some(layout) = model.layout(buffer) {
                journal.declare(buffer, layout);
            }
        }
        let functions = Function::ALL.iter().map(|_| AtomicU32::new(0)).collect();
        Self {
            journal,
            backend,
            devices: Once::new(),
            device_times: device_times.then(|| DeviceTimes::new(journal)),
            functions,
            of_libraries: Mutex::default(),
            described: Mutex::default(),
        }
    }

    fn begin(&self, call: &Call<'_>) -> trace::Call {
        let level = if call.is_chatter() {
            Level::TRACE
        } else {
            Level::DEBUG
        };
        if let Some(launch) = call.launch() {
            self.describe_kernel(&launch.kernel);
        }
        // Under a framework, one frame says little about whose memory it is.
        let site = self.site(call.stack, matches!(call.op, Op::Alloc(_)));
        self.journal.begin(
            self.function(call),
            level,
            site,
            calls::recorded_depth(),
            &call.op,
        )
    }

    fn function(&self, &Call { function, name, .. }: &Call<'_>) -> FunctionId {
        let define = || self.journal.function(name, function.channels());
        if name != function.name() {
            return *self
                .of_libraries
                .lock()
                .entry((name, function))
                .or_insert_with(define);
        }
        let cached = &self.functions[function as usize];
        FunctionId::from_raw(cached.load(Ordering::Relaxed)).unwrap_or_else(|| {
            let id = define();
            cached.store(id.get(), Ordering::Relaxed);
            id
        })
    }

    fn site(&self, stack: &Stack, with_callers: bool) -> Option<SiteId> {
        thread_local! {
            static SITES: RefCell<Vec<Option<SiteId>>> = RefCell::default();
        }
        let define = || {
            let frame = |frame: &Frame| define_site(self.journal, frame);
            let site = frame(stack.site()?);
            let callers = || stack.short().into_iter().map(frame).collect::<Vec<_>>();
            Some(if with_callers {
                self.journal.stack(site, &callers())
            } else {
                site
            })
        };
        let index = 2 * stack.index + usize::from(with_callers);
        let cached = SITES.try_with(|sites| {
            let mut sites = sites.borrow_mut();
            if sites.len() <= index {
                sites.resize(index + 1, None);
            }
            sites[index] = sites[index].or_else(define);
            sites[index]
        });
        cached.unwrap_or_else(|_dying_thread| define())
    }

    /// Tells the journal, once, which way data goes through a kernel's parameters.
    fn describe_kernel(&self, kernel: &Kernel) {
        if !self.described.lock().insert(kernel.id) {
            return;
        }
        let Some((declaration, usage)) = kernel.declaration().zip(kernel.usage()) else {
            return;
        };
        let use_of = |param| {
            let pointers = || usage.of_param(param);
            let element = pointers()
                .map(|it| it.element)
                .reduce(|a, b| a.filter(|_| a == b));
            ParameterUse {
                element: element.flatten().and_then(crate::tensor::element_of),
                reads: pointers().any(|it| it.reads != Certainty::Never),
                writes: pointers().any(|it| it.writes != Certainty::Never),
            }
        };
        let uses = (0..declaration.params.len()).map(use_of).collect();
        self.journal.describe_kernel(kernel.id, uses);
    }

    fn describe_devices(&self, driver: &Driver) {
        for device in 0..driver.devices().unwrap_or(0) {
            self.journal
                .describe_device(&(self.backend)(), &driver.describe_device(device));
        }
    }
}

pub(super) fn define_site(journal: &Journal, frame: &Frame) -> SiteId {
    match &frame.line {
        Some(line) => {
            journal.site_shown_as(&frame.function, &line.file, line.number, line.short_file())
        }
        None => journal.site(&frame.function, "", 0),
    }
}

impl CallObserver for Recorder {
    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        let begun = route(call, false).recorded.then(|| self.begin(call));
        let status = match &self.device_times {
            Some(times) => {
                times
                    .observe(call, begun.and_then(|it| it.work(&call.op)), proceed)
                    .status
            }
            None => proceed().status,
        };
        let failed_chatter =
            || (status.is_failure() && route(call, true).recorded).then(|| self.begin(call));
        if let Some(begun) = begun.or_else(failed_chatter) {
            let name = (!status.is_success()).then(|| status.to_string());
            let code = name.as_deref().map(|name| Code {
                number: status.0,
                name,
                failure: status.is_failure(),
            });
            self.journal.end(begun, code);
        }
        // By now the program has initialized the driver itself.
        if status.is_success() && (call.function == Function::cuInit || call.op.stream().is_some())
        {
            self.devices
                .call_once(|| self.describe_devices(call.driver));
        }
    }

    fn named(&self, subject: Subject, name: &str) {
        self.journal.name(subject, name);
    }

    fn declared(&self, buffer: BufferId, layout: &Layout) {
        self.journal.declare(buffer, layout);
    }
}
