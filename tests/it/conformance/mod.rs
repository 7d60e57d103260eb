//! The proof that the CPU backend runs PTX correctly, from the ISA and independent references.
//!
//! Everything goes through cudarc and accepts whatever the ISA allows, so the same tests are
//! meant to pass on a GPU, where `scripts/gpu-suite.sh` runs them.

mod candle;
mod device;
mod instructions;
mod kernels;
mod matrix;
mod open_questions;
mod real;
mod textures;
mod valid;
