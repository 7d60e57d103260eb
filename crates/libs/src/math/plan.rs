//! What a call asks of the device: its matrices, and the arithmetic on them.

use std::sync::Arc;

use num_complex::Complex64;
use ocannl_debug_layer::driver::library::{self, Numbering};
use ocannl_debug_layer::execution::Sharing;
use ocannl_debug_layer::failures;
use ocannl_debug_sys::abi::{CUstream, Status};
use ocannl_debug_trace::op::{self, Format, LibraryCall, Matrix, Place};

use super::job::Job;
use super::{Args, Arithmetic, Error, Result};
use crate::cudart;

pub struct Plan {
    pub stream: CUstream,
    /// What the log shows, with the name of an operand in braces where its buffer goes.
    pub formula: String,
    /// One, but in a grouped call.
    pub parts: Vec<Part>,
}

/// A batch of problems that have one shape.
pub struct Part {
    pub operands: Vec<Operand>,
    pub count: u64,
    /// Works out one of them.
    pub arithmetic: Arithmetic,
}

/// A matrix, a vector or a number.
#[derive(Clone, Copy)]
pub struct Operand {
    pub name: &'static str,
    pub source: Source,
    pub matrix: Matrix,
    pub reads: bool,
    pub writes: bool,
    /// It is not read when the number of this name is 0.
    pub factor: Option<&'static str>,
    pub sharing: Sharing,
    // How the arithmetic sees it.
    pub is_transposed: bool,
    pub is_conjugated: bool,
    /// For a vector with a negative increment.
    pub is_reversed: bool,
}

#[derive(Clone, Copy)]
pub enum Source {
    /// The first of a batch, and the bytes to each next.
    Device(u64, i64),
    /// An array on the device, with the address of each of a batch.
    Listed(u64),
    /// A number that was on the host when the call was made.
    Number(Complex64),
    /// A place on the host, for the answer of a call that waits.
    Host(u64),
}

impl Operand {
    /// One that is read whole, as it is stored.
    pub fn new(name: &'static str, source: Source, format: Format, shape: [u64; 3]) -> Self {
        let [rows, columns, pitch] = shape;
        Self {
            name,
            source,
            matrix: Matrix {
                format,
                rows,
                columns,
                pitch,
                part: op::Part::Whole,
            },
            reads: true,
            writes: false,
            factor: None,
            sharing: Sharing::Never,
            is_transposed: false,
            is_conjugated: false,
            is_reversed: false,
        }
    }

    pub fn written(self) -> Self {
        Self {
            reads: false,
            ..self.updated()
        }
    }

    pub fn updated(mut self) -> Self {
        self.writes = true;
        self
    }

    pub fn times(mut self, factor: &'static str) -> Self {
        self.factor = Some(factor);
        self
    }

    /// Lets it be the very same matrix as another such operand. Its order must be settled by now.
    pub fn in_place(mut self) -> Self {
        self.sharing = Sharing::InPlace {
            is_transposed: self.is_transposed,
            is_reversed: self.is_reversed,
        };
        self
    }

    pub fn transposed(mut self) -> Self {
        self.is_transposed ^= true;
        self
    }

    pub fn conjugated_if(mut self, condition: bool) -> Self {
        self.is_conjugated = condition && self.matrix.format.is_complex;
        self
    }

    /// Its rows and columns, as the arithmetic sees them.
    pub fn shape(&self) -> [u64; 2] {
        match self.is_transposed {
            true => [self.matrix.columns, self.matrix.rows],
            false => [self.matrix.rows, self.matrix.columns],
        }
    }

    /// The number that it is, if that is known when the call is made.
    pub fn value(&self) -> Option<Complex64> {
        match self.source {
            Source::Number(value) => Some(value),
            _ => None,
        }
    }

    pub fn is_zero(&self) -> bool {
        self.value() == Some(Complex64::ZERO)
    }
}

impl Part {
    pub fn operand(&self, name: &str) -> Option<&Operand> {
        self.operands.iter().find(|it| it.name == name)
    }

    /// Whether it is certain, before the work runs, that an operand's factor lets it be read.
    pub fn surely_reads(&self, operand: &Operand) -> bool {
        let factor = operand.factor.and_then(|name| self.operand(name));
        operand.reads && factor.is_none_or(|it| it.value().is_some() && !it.is_zero())
    }

    /// What is certain of an operand before the work runs, and whether that is all.
    fn describe(&self, operand: &Operand, numbering: &Numbering) -> Option<(op::Operand, bool)> {
        let factor = operand.factor.and_then(|name| self.operand(name));
        let is_decided = factor.is_none_or(|it| it.value().is_some());
        let is_used = self.count > 0 && operand.matrix.span() > 0;
        let mut described = op::Operand {
            name: operand.name.into(),
            place: Place::Host,
            matrix: operand.matrix,
            count: self.count,
            stride: 0,
            reads: is_used && self.surely_reads(operand),
            writes: is_used && operand.writes,
        };
        match operand.source {
            Source::Number(_) => return None,
            Source::Host(_) => {}
            Source::Device(address, stride) => {
                (described.place, described.stride) = (numbering.place(address), stride);
            }
            Source::Listed(address) => {
                let described = op::Operand {
                    place: numbering.place(address),
                    matrix: pointers(self.count),
                    count: 1,
                    reads: described.reads || described.writes,
                    writes: false,
                    ..described
                };
                return Some((described, false));
            }
        }
        Some((described, is_decided))
    }
}

/// An array of so many addresses.
pub(super) fn pointers(count: u64) -> Matrix {
    let format = super::formats::real(op::Element::U64);
    Operand::new("", Source::Listed(0), format, [1, count, 1]).matrix
}

impl Plan {
    fn describe(&self, numbering: &mut Numbering) -> LibraryCall {
        let (kernel, stream) = (numbering.function(), numbering.stream(self.stream));
        let (mut formula, mut operands) = (self.formula.clone(), Vec::new());
        let mut is_open_ended = false;
        for part in &self.parts {
            let described = |it| part.describe(it, numbering);
            for (operand, is_all) in part.operands.iter().filter_map(described) {
                let (name, position) = (&operand.name, operands.len());
                formula = formula.replace(&format!("{{{name}}}"), &format!("{{{position}}}"));
                is_open_ended |= !is_all;
                operands.push(operand);
            }
        }
        let all = self.parts.iter().flat_map(|it| &it.operands);
        let numbers = all.filter_map(Operand::value).flat_map(|it| [it.re, it.im]);
        LibraryCall {
            numbers: numbers.collect(),
            kernel,
            stream,
            formula: formula.into(),
            operands: operands.into(),
            is_open_ended,
        }
    }

    fn answers_on_host(&self) -> bool {
        let mut operands = self.parts.iter().flat_map(|it| &it.operands);
        operands.any(|it| matches!(it.source, Source::Host(_)))
    }
}

impl Args<'_> {
    /// Has the backend do the work that `plan` gives, under the layer's observers.
    pub(crate) fn perform(&self, plan: &dyn Fn() -> Result<Plan>) -> Result<u64> {
        let explain = |_, reason| failures::backend_says(reason);
        let status = if self.is_on_gpu() {
            let forward = || {
                let status = self.forward().unwrap_or(Status::UNKNOWN);
                if status.is_failure()
                    && let Err(Error::Refused(_, reason)) = plan()
                {
                    explain(status, reason);
                }
                status
            };
            let describe = |numbering: &mut Numbering| Some(plan().ok()?.describe(numbering));
            library::observed(self.c_name(), &describe, &forward)
        } else {
            cudart::enter_context(self.c_name()).map_err(Error::Seen)?;
            let (plan, error) = match plan() {
                Ok(plan) => (Some(Arc::new(plan)), None),
                Err(error) => (None, Some(error.told(self.family(), explain))),
            };
            let submit = |plan: &Arc<Plan>| {
                let job = Arc::new(Job::new(self.name(), plan.clone()));
                ocannl_debug_cpu::submit(plan.stream, job, plan.answers_on_host())
            };
            let describe = |numbering: &mut Numbering| Some(plan.as_ref()?.describe(numbering));
            let make = || {
                plan.as_ref()
                    .map(submit)
                    .or(error)
                    .unwrap_or(Status::UNKNOWN)
            };
            library::observed(self.c_name(), &describe, &make)
        };
        status.result().map(|()| 0).map_err(Error::Seen)
    }
}
