//! The `ocannl-debug` command.

fn main() {}
