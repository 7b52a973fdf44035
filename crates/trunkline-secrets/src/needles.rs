//! Finds many strings in a long text by looking at a fraction of it.
//!
//! Every message is searched, and secrets are long. So four bytes are sampled at a stride that no needle can fall
//! between, where an automaton would read every byte.

use memchr::memmem::Finder;

const GRAM: usize = 4;
/// A shorter needle would shrink the stride for all, so it is looked for by itself.
const SHORTEST_SAMPLED: usize = 8;
const STRIDES: [usize; 4] = [24, 13, 8, SHORTEST_SAMPLED - GRAM + 1];
const BLOCK: usize = 4;
const TABLE_BITS: u32 = 15;

pub struct Needles {
    texts: Vec<Box<[u8]>>,
    short: Vec<(usize, Finder<'static>)>,
    stride: usize,
    /// Sorted. Four bytes, the needle that has them, and their offset in it, which is less than the stride.
    grams: Vec<(u32, u32, u8)>,
    /// By a gram's hash: whether it may be in `grams`.
    table: Box<[bool; 1 << TABLE_BITS]>,
}

fn gram_at(text: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*text.get(at..)?.first_chunk()?))
}

fn slot(gram: u32) -> usize {
    (gram.wrapping_mul(0x9e37_79b1) >> (u32::BITS - TABLE_BITS)) as usize
}

impl Needles {
    pub fn new<'a>(texts: impl Iterator<Item = &'a String>) -> Self {
        let texts: Vec<Box<[u8]>> = texts.map(|text| text.as_bytes().into()).collect();
        let (sampled, short): (Vec<_>, Vec<_>) =
            texts.iter().enumerate().partition(|(_, text)| text.len() >= SHORTEST_SAMPLED);
        let fits = |stride: &usize| sampled.iter().all(|(_, text)| text.len() - GRAM + 1 >= *stride);
        let stride = STRIDES.into_iter().find(fits).expect("the last fits any sampled needle");
        let mut grams = Vec::new();
        for (index, text) in sampled {
            grams.extend((0..stride).filter_map(|at| Some((gram_at(text, at)?, index as u32, at as u8))));
        }
        grams.sort_unstable();
        let mut table = Box::new([false; 1 << TABLE_BITS]);
        grams.iter().for_each(|(gram, ..)| table[slot(*gram)] = true);
        let short = short.into_iter().map(|(index, text)| (index, Finder::new(text).into_owned())).collect();
        Self { texts, short, stride, grams, table }
    }

    pub fn get(&self, index: usize) -> &[u8] {
        &self.texts[index]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.texts.iter().map(|text| &**text)
    }

    pub fn occur_in(&self, text: &[u8]) -> bool {
        self.any(text, |_, _| true)
    }

    /// Gives `accept` each occurrence, as the needle's index and its start, until it says yes.
    pub fn any(&self, text: &[u8], mut accept: impl FnMut(usize, usize) -> bool) -> bool {
        let mut at = 0;
        while let Some((gram, found)) = self.next_suspect(text, at) {
            let first = self.grams.partition_point(|(known, ..)| *known < gram);
            for &(_, index, offset) in self.grams[first..].iter().take_while(|(known, ..)| *known == gram) {
                let start = found.checked_sub(offset.into());
                let start = start.filter(|start| text[*start..].starts_with(self.get(index as usize)));
                if start.is_some_and(|start| accept(index as usize, start)) {
                    return true;
                }
            }
            at = found + self.stride;
        }
        self.short.iter().any(|(index, finder)| finder.find_iter(text).any(|start| accept(*index, start)))
    }

    fn next_suspect(&self, text: &[u8], from: usize) -> Option<(u32, usize)> {
        self.grams.first()?;
        let mut at = match self.stride {
            24.. => self.skip_blocks::<24>(text, from),
            13.. => self.skip_blocks::<13>(text, from),
            8.. => self.skip_blocks::<8>(text, from),
            _ => self.skip_blocks::<5>(text, from),
        };
        loop {
            let gram = gram_at(text, at)?;
            if self.table[slot(gram)] {
                return Some((gram, at));
            }
            at += self.stride;
        }
    }

    /// With a constant stride, a block of samples takes one bounds check and one branch.
    fn skip_blocks<const STRIDE: usize>(&self, text: &[u8], mut at: usize) -> usize {
        while let Some(block) = text.get(at..at + BLOCK * STRIDE) {
            let grams = block.as_chunks::<STRIDE>().0.iter().filter_map(|sample| gram_at(sample, 0));
            if grams.fold(false, |found, gram| found | self.table[slot(gram)]) {
                break;
            }
            at += BLOCK * STRIDE;
        }
        at
    }
}
