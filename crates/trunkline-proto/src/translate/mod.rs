//! What differs between revisions, as pure functions. "Up" is towards the modern model, "down" away from it.
//!
//! Fields that an older revision does not know are left in place, since all of them ignore such fields.
//! Only what it would refuse or misread is changed.

mod content;
mod opening;
mod questions;
mod results;
mod tasks;

pub use opening::{client_capabilities_down, client_capabilities_up, discovery_down, discovery_up};
pub use questions::{answer_down, answer_up, question_down, question_up};
pub use results::{error_down, error_up, result_down, result_up};
pub use tasks::{task_down, task_up};
