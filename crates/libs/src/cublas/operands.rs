//! Reads a routine's matrices, vectors and numbers from its arguments, by BLAS's rules for naming them:
//! `A` comes with `lda`, `strideA` and `Atype`, and `x` with `incx`.

use std::fmt;

use num_complex::Complex64;
use ocannl_debug_layer::execution::Sharing;
use ocannl_debug_trace::op::{self, Element, Format};

use crate::math::formats::{complex, real};
use crate::math::{
    Args, Arithmetic, Error, Kind, Operand, Part, Plan, Result, Source, args, scalar,
};

/// The type that a `cudaDataType` stands for.
pub fn data_type(name: &str, code: i64) -> Result<Format> {
    use Element::*;
    Ok(match code {
        0 => real(F32),
        1 => real(F64),
        2 => real(F16),
        3 => real(I8),
        4 => complex(F32),
        5 => complex(F64),
        6 => complex(F16),
        7 => complex(I8),
        8 => real(U8),
        10 => real(I32),
        14 => real(BF16),
        15 => complex(BF16),
        28..=34 => return Err(Error::Missing("floats of 8 bits or fewer in cuBLAS".into())),
        _ => {
            return Err(Error::invalid(format!(
                "`{name}` is {code}, which is no type that cuBLAS takes"
            )));
        }
    })
}

/// Applies a `cublasOperation_t` to a matrix.
pub fn operate(operand: Operand, name: &str, operation: i64) -> Result<Operand> {
    Ok(match args::choice(name, operation, 3)? {
        0 => operand,
        operation => operand.transposed().conjugated_if(operation == 2),
    })
}

/// A number that is on the host now, or will be on the device when the work runs.
pub fn number_at(
    name: &'static str,
    address: u64,
    format: Format,
    is_on_device: bool,
) -> Result<Operand> {
    let source = if is_on_device && address != 0 {
        Source::Device(address, 0)
    } else {
        args::refuse_device_memory(name, address, HOST_MODE)?;
        let (bytes, mut value) = (&mut [0; 16][..format.size() as usize], [Complex64::ZERO]);
        args::read_into(name, address, bytes)?;
        scalar::load(format, bytes, &mut value);
        Source::Number(value[0])
    };
    Ok(Operand::new(name, source, format, [1; 3]))
}

const HOST_MODE: &str = "the pointer mode is `CUBLAS_POINTER_MODE_HOST`";

/// An operand as a formula has it, such as `{A}ᵀ`.
impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_vector = self.name.starts_with(char::is_lowercase);
        let mark = match (self.is_transposed != is_vector, self.is_conjugated) {
            (_, true) => "ᴴ",
            (true, _) if self.name.len() == 1 => "ᵀ",
            _ => "",
        };
        write!(f, "{{{}}}{mark}", self.name)
    }
}

/// The formula of so many problems.
pub fn batch_of(count: u64, formula: String) -> String {
    match count {
        1 => formula,
        _ => format!("{count} of {formula}"),
    }
}

/// The end of a formula: ` + {C} -> {C}`, without the sum where `beta` is 0.
pub fn adding(beta: &Operand, added: &Operand, result: &Operand) -> String {
    match beta.is_zero() {
        true => format!(" -> {result}"),
        false => format!(" + {added} -> {result}"),
    }
}

impl Args<'_> {
    /// The type that a pointer leads to: by its declaration, or else by the argument that gives it.
    pub(super) fn format(&self, name: &str) -> Result<Format> {
        let (Kind::To(declared) | Kind::Many(declared) | Kind::List(declared)) =
            self.get(name).kind
        else {
            unreachable!("an operand is a pointer");
        };
        let given = self
            .joined(name, "type")
            .or_else(|| self.joined("cs", "type"));
        match (declared, given) {
            (Some(format), _) => Ok(format),
            (None, given) => {
                let given = given.expect("a `void` pointer comes with its type");
                data_type(given.name, self.value(given)?)
            }
        }
    }

    fn operand(&self, name: &'static str, shape: [u64; 3]) -> Result<Operand> {
        let (given, format) = (self.get(name), self.format(name)?);
        let stride = self.joined("stride", name).map_or(0, |it| it.word as i64);
        let source = match given.kind {
            Kind::Many(_) => Source::Listed(given.word),
            _ => Source::Device(given.word, stride.wrapping_mul(format.size() as i64)),
        };
        Ok(Operand::new(name, source, format, shape))
    }

    pub(super) fn matrix(&self, name: &'static str, rows: u64, columns: u64) -> Result<Operand> {
        let given = self
            .joined("ld", name)
            .expect("a matrix has a leading dimension");
        let (pitch, least) = (self.value(given)?, rows.max(1));
        if pitch < least as i64 {
            return Err(Error::invalid(format!(
                "`{}` is {pitch}, and must be at least {least}, as {name} is stored as {rows}×{columns}, column by column",
                given.name
            )));
        }
        self.operand(name, [rows, columns, pitch as u64])
    }

    /// A matrix that has so many rows and columns once the argument `operation` is applied to it.
    pub(super) fn operated(
        &self,
        name: &'static str,
        operation: &str,
        rows: u64,
        columns: u64,
    ) -> Result<Operand> {
        let stored = match self.choice(operation, 3)? {
            0 => self.matrix(name, rows, columns)?,
            _ => self.matrix(name, columns, rows)?,
        };
        operate(stored, operation, self.int(operation)?)
    }

    /// The square `A`, of which only the triangle that `uplo` and any `diag` name is used.
    pub(super) fn triangle(&self, name: &'static str, side: u64) -> Result<Operand> {
        let mut operand = self.matrix(name, side, side)?;
        let has_diagonal = !self.has("diag") || self.choice("diag", 2)? == 0;
        let parts = [
            op::Part::Lower { has_diagonal },
            op::Part::Upper { has_diagonal },
        ];
        operand.matrix.part = parts[self.choice("uplo", 2)?];
        Ok(operand)
    }

    /// A vector, which the arithmetic sees as a column.
    pub(super) fn vector(&self, name: &'static str, length: u64) -> Result<Operand> {
        let increment = self.joined("inc", name).expect("a vector has an increment");
        let step = increment.word as i64;
        // Only the routines that have no matrix take a vector that stays in one place.
        if step == 0 && self.has("lda") && !self.has("ldc") {
            return Err(Error::invalid(format!("`{}` cannot be 0", increment.name)));
        }
        let mut operand = self.operand(name, [1, length, step.unsigned_abs()])?;
        operand.is_reversed = step < 0;
        Ok(operand.transposed())
    }

    /// A number of this type, or this group's entry of a list of them.
    pub(super) fn number_of(&self, name: &'static str, format: Format) -> Result<Operand> {
        let address = self.word(name).wrapping_add(self.group * format.size());
        number_at(
            name,
            address,
            format,
            self.handle()?.has_numbers_on_device(),
        )
    }

    pub(super) fn number(&self, name: &'static str) -> Result<Operand> {
        self.number_of(name, self.format(name)?)
    }

    /// A number that the routine gives back.
    pub(super) fn result(&self, name: &'static str) -> Result<Operand> {
        let (address, format) = (self.word(name), self.format(name)?);
        let source = match self.number(name)?.source {
            Source::Number(_) => Source::Host(address),
            on_device => on_device,
        };
        Ok(Operand {
            sharing: Sharing::Freely,
            ..Operand::new(name, source, format, [1; 3]).written()
        })
    }

    /// The plan for one problem, or for a batch if the routine takes one.
    pub(super) fn plan(
        &self,
        formula: String,
        operands: &[Operand],
        arithmetic: Arithmetic,
    ) -> Result<Plan> {
        let batch = self
            .has("batchCount")
            .then(|| self.size("batchCount"))
            .transpose()?;
        let (operands, count) = (operands.into(), batch.unwrap_or(1));
        let part = Part {
            operands,
            count,
            arithmetic,
        }
        .unless_empty();
        // The manual promises this of no other pointer, so any other that is null is a fault on the device.
        part.refuse_null(|it| it.name == "C" && part.surely_reads(it))?;
        Ok(Plan {
            stream: self.handle()?.stream(),
            formula: batch_of(count, formula),
            parts: vec![part],
        })
    }
}

impl Part {
    /// Refuses a null pointer for any operand that `is_needed` and has entries.
    pub(super) fn refuse_null(&self, is_needed: impl Fn(&Operand) -> bool) -> Result<()> {
        let is_missed = |it: &&Operand| {
            let is_null = matches!(it.source, Source::Device(0, _) | Source::Listed(0));
            is_null && self.count > 0 && it.matrix.span() > 0 && is_needed(it)
        };
        match self.operands.iter().find(is_missed) {
            Some(it) => Err(Error::invalid(format!("`{}` is null", it.name))),
            None => Ok(()),
        }
    }

    /// A routine touches no memory if it has nothing to write, or would only add nothing to its result.
    pub(super) fn unless_empty(mut self) -> Self {
        let factor = |it: &Operand| it.factor.and_then(|name| self.operand(name));
        let is_empty = |it: &Operand| it.matrix.span() == 0;
        let mut results = self.operands.iter().filter(|it| it.writes);
        let terms = self.operands.iter().filter(|it| it.factor == Some("alpha"));
        let is_nothing = |it: &Operand| is_empty(it) || factor(it).is_some_and(Operand::is_zero);
        let adds_nothing = terms.map(is_nothing).reduce(|a, b| a && b) == Some(true);
        let is_kept = |it: &Operand| {
            it.reads && factor(it).is_none_or(|it| it.value() == Some(Complex64::ONE))
        };
        if results.all(|it| is_empty(it) || adds_nothing && is_kept(it)) {
            self.count = 0;
        }
        self
    }
}
