//! Seeded property tests of each instruction, against models written from the PTX ISA.

mod allowed;
mod bits;
mod compare;
mod convert;
mod float;
mod form;
mod integer;
mod memory;
mod operand;
mod warp;
