//! Recognising and masking secrets.

mod masking;
mod recognising;
