/// How large a message may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageLimits {
    /// The most bytes in one message.
    pub max_bytes: usize,
    /// The deepest nesting of arrays and objects, counted from the message's own braces.
    pub max_depth: usize,
}

impl Default for MessageLimits {
    fn default() -> Self {
        Self { max_bytes: 32 << 20, max_depth: 128 }
    }
}
