//! The word lists in `data/`: stop words, vague words, English synonyms, and Chinese words with their English.

use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) static LEXICON: LazyLock<Lexicon> = LazyLock::new(Lexicon::parse);

#[derive(Default)]
pub(crate) struct Lexicon {
    pub stop_words: FxHashSet<&'static str>,
    /// The stems of words that fit nearly any tool.
    pub vague: FxHashSet<String>,
    /// From a stem to the stems that can stand for it.
    pub synonyms: FxHashMap<String, Vec<String>>,
    /// From a Chinese word to its English words.
    pub english: FxHashMap<&'static str, Vec<&'static str>>,
    /// The characters in the longest Chinese word.
    pub longest_chinese: usize,
}

/// The stem of a lower-case word.
pub(crate) fn stem(word: &str) -> String {
    // The stemmer would make these one with `new` and `good`.
    if matches!(word, "news" | "goods") {
        return word.into();
    }
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

fn lines(text: &'static str) -> impl Iterator<Item = &'static str> {
    text.lines().filter(|line| !line.starts_with('#'))
}

impl Lexicon {
    fn parse() -> Self {
        let mut lexicon = Self::default();
        lexicon
            .stop_words
            .extend(lines(include_str!("../data/stopwords.txt")).flat_map(str::split_whitespace));
        lexicon
            .vague
            .extend(lines(include_str!("../data/vague.txt")).flat_map(str::split_whitespace).map(stem));
        for group in lines(include_str!("../data/synonyms.txt")) {
            let stems: Vec<_> = group.split_whitespace().map(stem).collect();
            for word in &stems {
                let others = stems.iter().filter(|other| *other != word).cloned();
                lexicon.synonyms.entry(word.clone()).or_default().extend(others);
            }
        }
        let entries = lines(include_str!("../data/chinese.txt")).flat_map(|line| line.split(';'));
        for (english, chinese) in entries.filter_map(|entry| entry.split_once(':')) {
            for word in chinese.split_whitespace() {
                lexicon.english.entry(word).or_default().extend(english.split_whitespace());
                lexicon.longest_chinese = lexicon.longest_chinese.max(word.chars().count());
            }
        }
        lexicon
    }
}
