//! What the checks have to say, and where it goes.

mod draft;
mod ledger;
mod outputs;
mod summary;
mod suppress;
mod test_name;
pub mod verdict;
pub mod words;

pub use draft::Draft;
pub use ledger::{
    count_launch, count_left_out, finish, is_suppressed, launches, not_checked, open, remark, take,
    take_all,
};
pub use ocannl_debug_trace::{Finding, Severity};
