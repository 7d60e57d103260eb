//! Our own driver, which runs PTX on the processor.
