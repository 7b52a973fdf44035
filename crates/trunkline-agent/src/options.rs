use trunkline::types::Root;

/// How a [`Chat`](crate::Chat) works, and what its model may do unasked.
#[derive(Clone, Debug)]
pub struct Options {
    /// Instructions for the model. The servers' own follow them.
    pub system: Option<String>,
    /// Tools that run without confirmation, unless a rule says otherwise. `*` matches any text.
    pub allow: Vec<String>,
    /// Whether servers may use the model without confirmation.
    pub allow_sampling: bool,
    /// The folders that servers are told the person is working in. There are none by default, since some
    /// servers take roots as permission, in place of the folders that they were started with.
    pub roots: Vec<Root>,
    /// How freely the model samples. The default is the provider's.
    pub temperature: Option<f64>,
    /// The most replies of the model to one message.
    pub max_turns: u32,
    /// After this many tokens for one message, read and written, the model is not asked again.
    pub max_tokens: u64,
    /// The most tokens in one reply. The default is the provider's.
    pub max_reply_tokens: Option<u32>,
    /// With more tools than this, the model is offered search instead.
    pub max_tools: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            system: None,
            allow: Vec::new(),
            allow_sampling: false,
            roots: Vec::new(),
            temperature: None,
            max_turns: 25,
            max_tokens: 1_000_000,
            max_reply_tokens: None,
            max_tools: 40,
        }
    }
}
