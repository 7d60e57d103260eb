//! cuRAND's host API: its generators and their options.

mod generate;
mod sequence;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use ocannl_debug_sys::abi::{CUstream, Status};
use ocannl_debug_sys::host::peek;
use parking_lot::Mutex;

use crate::math::{Args, Error, Result};
pub use generate::generate;
use sequence::{Distribution, Generator, Refusal};

static HANDLES: Mutex<BTreeMap<u64, Handle>> = Mutex::new(BTreeMap::new());

type Change = Box<dyn Fn(&mut Generator) -> std::result::Result<(), Refusal> + Send>;

struct Handle {
    stream: CUstream,
    is_for_host: bool,
    /// There is none beside NVIDIA's library.
    own: Option<Own>,
}

struct Own {
    /// A twin that makes no numbers, and says at once what a call would refuse.
    judge: Generator,
    /// How many changes of options it has accepted.
    changes: u64,
    shared: Arc<Mutex<Shared>>,
}

/// What makes the numbers, when a stream gets to a call's work.
struct Shared {
    generator: Generator,
    /// The changes that no work has needed yet, each with its number.
    pending: VecDeque<(u64, Change)>,
}

impl Shared {
    /// For a call that came after so many changes. A graph that runs again goes on with the sequence.
    fn fill(&mut self, changes: u64, distribution: Distribution, out: &mut [u8]) {
        while let Some((_, change)) = self.pending.pop_front_if(|it| it.0 < changes) {
            // The judge has accepted it.
            _ = change(&mut self.generator);
        }
        self.generator.fill(distribution, out);
    }
}

fn with_handle<T>(args: &Args<'_>, work: impl FnOnce(&mut Handle) -> Result<T>) -> Result<T> {
    let why = "`generator` was not created, or is destroyed";
    let unknown = || Error::Refused(Status::CURAND_STATUS_NOT_INITIALIZED, why.into());
    work(
        HANDLES
            .lock()
            .get_mut(&args.word("generator"))
            .ok_or_else(unknown)?,
    )
}

/// `rule` says which arguments the call takes.
fn refused(refusal: Refusal, rule: &str) -> Error {
    match refusal {
        Refusal::Unsupported(what) => Error::Missing(format!("{what} in cuRAND")),
        _ => Error::Refused(Status::of_curand(refusal.status() as u16), rule.into()),
    }
}

/// Passes the call on if NVIDIA's library answers it, and says whether it did.
fn forward(args: &Args<'_>) -> Result<bool> {
    let status = args.forward();
    status
        .unwrap_or(Status::SUCCESS)
        .result()
        .map_err(Error::Seen)?;
    Ok(status.is_some())
}

pub fn create(args: &Args<'_>) -> Result<u64> {
    let (is_for_host, mut own) = (args.name().ends_with("Host"), None);
    if !forward(args)? {
        let kind = args.word("rng_type") as u32;
        let rule = format!("`rng_type` is {kind}, which is no type of generator");
        let new = || Generator::new(kind).map_err(|it| refused(it, &rule));
        own = Some(Own {
            judge: new()?,
            changes: 0,
            shared: Arc::new(Mutex::new(Shared {
                generator: new()?,
                pending: VecDeque::new(),
            })),
        });
        args.answer("generator", ocannl_debug_cpu::fresh_handle())?;
    }
    let handle = Handle {
        stream: CUstream(0),
        is_for_host,
        own,
    };
    let key = peek::word(args.word("generator") as usize).unwrap_or(0);
    HANDLES.lock().insert(key as u64, handle);
    Ok(0)
}

pub fn destroy(args: &Args<'_>) -> Result<u64> {
    let found = with_handle(args, |_| Ok(0));
    HANDLES.lock().remove(&args.word("generator"));
    if forward(args)? { Ok(0) } else { found }
}

pub fn set_stream(args: &Args<'_>) -> Result<u64> {
    let is_forwarded = forward(args)?;
    let stream = CUstream(args.word("stream") as usize);
    let found = with_handle(args, |handle| {
        handle.stream = stream;
        Ok(0)
    });
    if is_forwarded { Ok(0) } else { found }
}

/// All our generators are pseudo-random.
pub fn set_dimensions(args: &Args<'_>) -> Result<u64> {
    let rule = "only a quasi-random generator has dimensions";
    with_handle(args, |_| Err(refused(Refusal::Type, rule)))
}

/// Sets the seed, the offset or the ordering, or starts the generator afresh.
pub fn set(args: &Args<'_>) -> Result<u64> {
    let value = |name| args.joined(name, "").map(|it| it.word);
    let (seed, offset, order) = (value("seed"), value("offset"), value("order"));
    let change = move |generator: &mut Generator| {
        match (seed, offset, order) {
            (Some(seed), ..) => generator.set_seed(seed),
            (_, Some(offset), _) => generator.set_offset(offset)?,
            (.., Some(order)) => generator.set_ordering(order as u32)?,
            _ => generator.generate_seeds(),
        }
        Ok(())
    };
    let rule = match order {
        Some(order) => format!("`order` is {order}, which this generator does not have"),
        None => "a Mersenne Twister has no `offset`".into(),
    };
    with_handle(args, |handle| {
        if handle.is_for_host && order == Some(sequence::DYNAMIC.into()) {
            return Err(refused(Refusal::OutOfRange, &rule));
        }
        if let Some(own) = &mut handle.own {
            change(&mut own.judge).map_err(|it| refused(it, &rule))?;
            own.shared
                .lock()
                .pending
                .push_back((own.changes, Box::new(change)));
            own.changes += 1;
        }
        Ok(0)
    })
}
