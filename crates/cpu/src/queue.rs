//! Stream order. Each piece of work is a job that waits for some earlier jobs.
//!
//! The submitting thread runs its job itself, after waiting for any that other threads are in the
//! middle of. A host function may wait for the submitter, though. So it is deferred to a worker
//! thread, and so is everything behind it until it has finished.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use ocannl_debug_sys::abi::{CUcontext, Function, Status};
use parking_lot::Condvar;
use rustc_hash::FxHashMap;

use super::embedder::{self, Cause};
use super::state::Cpu;
use super::stream::Stream;
use super::work::{Effects, Setting, Work};

static JOB_FINISHED: Condvar = Condvar::new();
static JOB_READY: Condvar = Condvar::new();

/// As large as a C program expects of the thread that runs its host function.
const WORKER_STACK_SIZE: usize = 8 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct JobId(u64);

struct Job {
    stream: Stream,
    /// How many unfinished jobs it waits for.
    blockers: usize,
    dependents: Vec<JobId>,
    deferred: bool,
}

#[derive(Default)]
pub struct Queue {
    newest: JobId,
    unfinished: FxHashMap<JobId, Job>,
    /// The last job of each stream that has any unfinished.
    tails: FxHashMap<Stream, JobId>,
    /// The work of deferred jobs, until a worker takes it.
    parked: FxHashMap<JobId, (Work, Cause)>,
    ready: VecDeque<JobId>,
    idle_workers: usize,
    /// Threads asleep on `JOB_FINISHED`. Notifying nobody would still cost a system call.
    waiters: usize,
}

impl Queue {
    pub fn is_finished(&self, job: JobId) -> bool {
        !self.unfinished.contains_key(&job)
    }

    pub fn last_job(&self, stream: Stream) -> Option<JobId> {
        self.tails.get(&stream).copied()
    }

    /// The last unfinished job of each stream of the context.
    pub fn last_jobs(&self, context: CUcontext) -> Vec<JobId> {
        let tails = self
            .tails
            .iter()
            .filter(|(stream, _)| stream.context == context);
        tails.map(|(_, &job)| job).collect()
    }

    /// The unfinished jobs that the next one in `stream` waits for.
    pub fn predecessors(&self, stream: Stream) -> impl Iterator<Item = JobId> {
        let tails = self
            .tails
            .iter()
            .filter(move |(other, _)| stream.follows(**other));
        tails.map(|(_, &job)| job)
    }

    /// Whether the next job in `stream` would run after its call has returned.
    pub fn defers(&self, stream: Stream) -> bool {
        self.predecessors(stream)
            .any(|job| self.unfinished[&job].deferred)
    }

    fn add(&mut self, stream: Stream, mut deferred: bool, also_after: Option<JobId>) -> JobId {
        self.newest.0 += 1;
        let id = self.newest;
        let mut blockers = 0;
        for earlier in self
            .predecessors(stream)
            .chain(also_after)
            .collect::<Vec<_>>()
        {
            if let Some(earlier) = self.unfinished.get_mut(&earlier) {
                earlier.dependents.push(id);
                deferred |= earlier.deferred;
                blockers += 1;
            }
        }
        let dependents = Vec::new();
        self.unfinished.insert(
            id,
            Job {
                stream,
                blockers,
                dependents,
                deferred,
            },
        );
        self.tails.insert(stream, id);
        id
    }

    fn finish(&mut self, id: JobId) {
        let job = self.unfinished.remove(&id).expect("a job finishes once");
        if self.last_job(job.stream) == Some(id) {
            self.tails.remove(&job.stream);
        }
        for id in job.dependents {
            let dependent = self
                .unfinished
                .get_mut(&id)
                .expect("it waited for this job");
            dependent.blockers -= 1;
            if dependent.blockers == 0 && dependent.deferred {
                self.hand_to_worker(id);
            }
        }
        if self.waiters > 0 {
            JOB_FINISHED.notify_all();
        }
    }

    /// Every ready job gets a thread, so that one blocked host function holds up no other stream.
    fn hand_to_worker(&mut self, id: JobId) {
        self.ready.push_back(id);
        if self.ready.len() > self.idle_workers {
            let worker = thread::Builder::new().name("cuda-stream".into());
            if worker.stack_size(WORKER_STACK_SIZE).spawn(serve).is_ok() {
                self.idle_workers += 1;
            }
        }
        JOB_READY.notify_one();
    }
}

fn serve() {
    let mut cpu = Cpu::lock(Function::cuLaunchHostFunc);
    loop {
        let Some(id) = cpu.queue.ready.pop_front() else {
            cpu.sleep(&JOB_READY);
            continue;
        };
        let (work, cause) = cpu.queue.parked.remove(&id).expect("a ready job is parked");
        let stream = cpu.queue.unfinished[&id].stream;
        cpu.queue.idle_workers -= 1;
        cpu.run(stream, work, cause);
        cpu.queue.idle_workers += 1;
        cpu.queue.finish(id);
    }
}

impl Cpu {
    /// Puts `work` at the end of `stream`, and runs it now unless it has to be deferred.
    pub fn submit(&mut self, stream: Stream, work: Work, also_after: Option<JobId>) -> JobId {
        let cause = embedder::current().cause();
        let id = self.queue.add(stream, work.may_wait_for_host(), also_after);
        let Job {
            deferred, blockers, ..
        } = self.queue.unfinished[&id];
        if deferred {
            self.queue.parked.insert(id, (work, cause));
            if blockers == 0 {
                self.queue.hand_to_worker(id);
            }
        } else {
            self.wait_until(|queue| queue.unfinished[&id].blockers == 0);
            self.run(stream, work, cause);
            self.queue.finish(id);
        }
        id
    }

    pub fn wait_for(&mut self, jobs: &[JobId]) {
        self.wait_until(|queue| jobs.iter().all(|&job| queue.is_finished(job)));
    }

    fn wait_until(&mut self, done: impl Fn(&Queue) -> bool) {
        while !done(&self.queue) {
            self.queue.waiters += 1;
            self.sleep(&JOB_FINISHED);
            self.queue.waiters -= 1;
        }
    }

    fn run(&mut self, stream: Stream, work: Work, submitted: Cause) {
        if matches!(work, Work::Nothing) {
            return;
        }
        if matches!(work, Work::Launch(_) | Work::Conditional(_) | Work::Host(_)) {
            self.flush_output(stream.context);
        }
        let context = self.contexts.get(&stream.context);
        let setting = Setting {
            stream,
            fault: context.map_or(Some(Status::CONTEXT_IS_DESTROYED), |context| context.fault),
            peers: context
                .map(|context| context.peers.clone())
                .unwrap_or_default(),
            resources: context
                .map(|context| context.resources.clone())
                .unwrap_or_default(),
            threads: self.options.threads.max(1),
            submitted,
        };
        // The job has to finish whatever happens, or its stream would hang.
        let effects = self
            .unlocked(|| catch_unwind(AssertUnwindSafe(|| work.run(&setting))))
            .unwrap_or(Effects::fault(Status::UNKNOWN));
        if let Some(context) = self.contexts.get_mut(&stream.context) {
            context.fault = context.fault.or(effects.fault);
            (context.resources.has_faulted).store(context.fault.is_some(), Relaxed);
            context.has_printed |= !effects.printed.is_empty();
            context.output.extend(effects.printed);
        }
    }
}
