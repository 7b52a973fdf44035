//! Each limit, just under and far over. A refusal names the limit, costs others nothing, and holds no memory.

mod commands;
mod connections;
mod counts;
mod rig;
mod sizes;
mod times;
