//! Ranking the tools for a query.

use crate::fields::beginning;
use crate::index::Index;
use crate::lexicon::{LEXICON, stem};
use crate::words::{Origin, for_each_word};

/// What a synonym is worth, beside the word itself.
const SYNONYM: f32 = 0.6;
/// What a word is worth that is one slip of the finger away from an unknown one.
const TYPO: f32 = 0.6;
/// A shorter word is too often one letter away from another.
const MIN_TYPO_LENGTH: usize = 6;
/// What a word such as `get` is worth. It is rare in tools that spell it otherwise, yet says little.
const VAGUE: f32 = 0.5;
/// What a pair of characters is worth: most characters are in two pairs.
const OVERLAP: f32 = 0.7;
/// The gain of a tool whose whole name is in the query.
const NAME_BONUS: f32 = 0.5;
/// The share of its server's best score that a tool gains.
const SERVER_BONUS: f32 = 0.2;
/// Later words of a query are ignored.
const MAX_WORDS: usize = 256;

/// One word of the query: the terms that satisfy it, each with what a full match is worth.
type Alternatives = Vec<(usize, f32)>;

#[derive(Clone, Copy, Default)]
struct Score {
    text: f32,
    /// How much of the tool's name the query accounts for, from 0 to 1.
    name: f32,
}

impl Index {
    /// The positions of at most `limit` tools for which `allowed` holds, best first.
    ///
    /// A tool that shares no word with the query, nor a synonym or translation, is not returned. One whose
    /// name is the query comes first.
    pub fn search(&self, query: &str, limit: usize, allowed: impl Fn(usize) -> bool) -> Vec<usize> {
        let scores = self.score(&self.understand(beginning(query)));
        let whole = query.trim();
        let first_word = beginning(whole).split(' ').next().unwrap_or_default();
        let after_prefixes =
            (0..=first_word.len()).filter(|at| first_word.as_bytes()[..*at].ends_with(b"__"));
        let names: Vec<&str> = [0]
            .into_iter()
            .chain(after_prefixes)
            .map(|at| &whole[at..])
            .filter(|name| !name.is_empty())
            .collect();
        let is_named = |tool: usize| names.contains(&self.tools[tool].name.as_str());
        let mut ranked: Vec<(usize, f32)> = (scores.iter().enumerate())
            .filter(|(tool, score)| (score.text > 0.0 || is_named(*tool)) && allowed(*tool))
            .map(|(tool, score)| (tool, score.text * (1.0 + NAME_BONUS * score.name.min(1.0))))
            .collect();

        // Tools of one server are used together, and one's description often explains another's.
        let mut best_of_server = vec![0.0_f32; self.server_count];
        for (tool, score) in &ranked {
            let best = &mut best_of_server[self.tools[*tool].server];
            *best = best.max(*score);
        }
        for (tool, score) in &mut ranked {
            *score += SERVER_BONUS * best_of_server[self.tools[*tool].server];
        }
        let order = |a: &(usize, f32), b: &(usize, f32)| {
            is_named(b.0).cmp(&is_named(a.0)).then(b.1.total_cmp(&a.1)).then(a.0.cmp(&b.0))
        };
        if limit < ranked.len() {
            ranked.select_nth_unstable_by(limit, order);
            ranked.truncate(limit);
        }
        ranked.sort_unstable_by(order);
        ranked.into_iter().map(|(tool, _)| tool).collect()
    }

    fn understand(&self, query: &str) -> Vec<Alternatives> {
        let mut words = Vec::<(String, f32)>::new();
        let mut previous = String::new();
        for_each_word(query, |word, origin| {
            if words.len() >= MAX_WORDS {
                return;
            }
            if origin == Origin::Overlap {
                return words.push((stem(word), OVERLAP));
            }
            words.push(self.correct(word).map_or_else(|| (stem(word), 1.0), |meant| (meant, TYPO)));
            // Names run words together, as `hackernews` does.
            if !previous.is_empty() {
                words.push((stem(&format!("{previous}{word}")), 1.0));
            }
            previous = word.into();
        });
        words.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        words.dedup_by(|a, b| a.0 == b.0);
        words.iter().map(|(word, weight)| self.alternatives(word, *weight)).collect()
    }

    /// For a word that is unknown, the commonest stem that lies one edit away and starts alike.
    fn correct(&self, word: &str) -> Option<String> {
        let own = stem(word);
        let known = self.terms.contains_key(&own) || LEXICON.synonyms.contains_key(&own);
        if known || word.len() < MIN_TYPO_LENGTH || !word.bytes().all(|byte| byte.is_ascii_lowercase()) {
            return None;
        }
        let near = self.terms.iter().filter(|(other, _)| {
            other.starts_with(&own[..1])
                && other.len() + 1 >= MIN_TYPO_LENGTH
                && other.len().abs_diff(own.len()) <= 1
                && strsim::osa_distance(other, &own) == 1
        });
        near.max_by_key(|(_, term)| (self.postings[**term].len(), **term)).map(|(other, _)| other.clone())
    }

    fn alternatives(&self, word: &str, weight: f32) -> Alternatives {
        let weight = if LEXICON.vague.contains(word) { weight * VAGUE } else { weight };
        let own = self.terms.get(word).map(|term| (*term, self.rarity(*term)));
        // A rare synonym says no more than the common word that was asked for.
        let ceiling = own.map_or(f32::MAX, |(_, rarity)| rarity);
        let synonyms =
            LEXICON.synonyms.get(word).into_iter().flatten().filter_map(|other| self.terms.get(other));
        let synonyms = synonyms.map(|term| (*term, SYNONYM * self.rarity(*term).min(ceiling)));
        own.into_iter().chain(synonyms).map(|(term, worth)| (term, worth * weight)).collect()
    }

    /// Each word counts once for a tool, by its best alternative.
    fn score(&self, words: &[Alternatives]) -> Vec<Score> {
        let mut scores = vec![Score::default(); self.tools.len()];
        let mut best = scores.clone();
        for alternatives in words {
            for (term, worth) in alternatives {
                let closeness = worth / self.rarity(*term);
                for posting in &self.postings[*term] {
                    let score = &mut best[posting.tool];
                    score.text = score.text.max(worth * posting.strength);
                    score.name = score.name.max(closeness * posting.name_share);
                }
            }
            for tool in
                alternatives.iter().flat_map(|(term, _)| &self.postings[*term]).map(|posting| posting.tool)
            {
                let score = std::mem::take(&mut best[tool]);
                scores[tool].text += score.text;
                scores[tool].name += score.name;
            }
        }
        scores
    }
}
