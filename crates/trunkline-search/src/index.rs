//! Building the index: BM25F, with each posting's score worked out in advance.

use rustc_hash::FxHashMap;

use crate::fields::{Document, FIELDS, NAME, WEIGHTS};
use crate::lexicon::stem;
use crate::words::{Origin, for_each_word};

/// BM25's `k1`: how slowly repeats of a word stop counting.
const SATURATION: f32 = 1.6;
/// BM25's `b`: how much a long field's words are discounted.
const LENGTH_DISCOUNT: f32 = 0.6;

/// A searchable set of tools, which are known by their position.
#[derive(Debug, Default)]
pub struct Index {
    /// From a stem to its place in `postings`.
    pub(crate) terms: FxHashMap<String, usize>,
    pub(crate) postings: Vec<Vec<Posting>>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) server_count: usize,
}

#[derive(Debug)]
pub(crate) struct Tool {
    pub name: String,
    pub server: usize,
}

/// One term in one tool.
#[derive(Debug)]
pub(crate) struct Posting {
    pub tool: usize,
    /// How strongly the tool has the term, from 0 to 1.
    pub strength: f32,
    /// The term's share of the tool's name, with rare words counting for more.
    pub name_share: f32,
}

/// A tool's terms, field by field.
struct Counted {
    terms: [Vec<usize>; FIELDS],
    lengths: [f32; FIELDS],
}

impl Index {
    /// Indexes the tools. Time and memory are linear in their text.
    pub fn new<'a>(documents: impl IntoIterator<Item = Document<'a>>) -> Self {
        let mut index = Self::default();
        let mut servers = FxHashMap::default();
        // Stemming is the slow step, and words repeat.
        let mut known_words = FxHashMap::<String, usize>::default();
        let mut counted = Vec::new();
        for document in documents {
            let next = servers.len();
            let server = *servers.entry(document.server).or_insert(next);
            index.tools.push(Tool { name: document.name.into(), server });
            let mut tool = Counted { terms: Default::default(), lengths: [0.0; FIELDS] };
            for (field, text) in document.fields().iter().enumerate() {
                for_each_word(text, |word, origin| {
                    let term = known_words.get(word).copied().unwrap_or_else(|| {
                        let next = index.terms.len();
                        let term = *index.terms.entry(stem(word)).or_insert(next);
                        known_words.insert(word.into(), term);
                        term
                    });
                    tool.terms[field].push(term);
                    tool.lengths[field] += if origin == Origin::Word { 1.0 } else { 0.25 };
                });
            }
            counted.push(tool);
        }
        index.server_count = servers.len();
        index.post(&counted);
        index.share_names(&counted);
        index
    }

    /// BM25's inverse document frequency.
    pub(crate) fn rarity(&self, term: usize) -> f32 {
        let holders = self.postings[term].len() as f32;
        (1.0 + (self.tools.len() as f32 - holders + 0.5) / (holders + 0.5)).ln()
    }

    fn post(&mut self, counted: &[Counted]) {
        let averages: [f32; FIELDS] = std::array::from_fn(|field| {
            let lengths = || counted.iter().map(|tool| tool.lengths[field]).filter(|length| *length > 0.0);
            lengths().sum::<f32>() / lengths().count().max(1) as f32
        });
        self.postings.resize_with(self.terms.len(), Vec::new);
        for (position, tool) in counted.iter().enumerate() {
            for (field, terms) in tool.terms.iter().enumerate() {
                let relative_length = tool.lengths[field] / averages[field];
                let weight = WEIGHTS[field] / (1.0 - LENGTH_DISCOUNT + LENGTH_DISCOUNT * relative_length);
                for term in terms {
                    match self.postings[*term].last_mut() {
                        Some(last) if last.tool == position => last.strength += weight,
                        _ => self.postings[*term].push(Posting {
                            tool: position,
                            strength: weight,
                            name_share: 0.0,
                        }),
                    }
                }
            }
        }
        for posting in self.postings.iter_mut().flatten() {
            posting.strength /= posting.strength + SATURATION;
        }
    }

    fn share_names(&mut self, counted: &[Counted]) {
        for (position, tool) in counted.iter().enumerate() {
            let total: f32 = tool.terms[NAME].iter().map(|term| self.rarity(*term)).sum();
            for term in &tool.terms[NAME] {
                let share = self.rarity(*term) / total;
                let postings = &mut self.postings[*term];
                let at = postings.partition_point(|posting| posting.tool < position);
                postings[at].name_share += share;
            }
        }
    }
}
