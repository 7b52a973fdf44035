//! The arguments whose values stay out of the log, by name.

use trunkline_secrets::Treatment;

/// An argument is secret if its name ends in one of these, whatever its case and separators.
const USUAL: &str = "password passwd passphrase secret token apikey accesskey privatekey secretkey \
    authorization cookie credential credentials";

pub(crate) struct HiddenKeys(Vec<String>);

fn letters(key: &str) -> impl DoubleEndedIterator<Item = char> {
    key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

impl HiddenKeys {
    pub fn new(more: &[String]) -> Self {
        let all = USUAL.split_whitespace().chain(more.iter().map(String::as_str));
        Self(all.map(|key| letters(key).collect::<String>()).filter(|key| !key.is_empty()).collect())
    }

    pub fn treatment(&self, key: &str) -> Treatment {
        let last = letters(key).next_back();
        let mut possible = self.0.iter().filter(|end| end.chars().next_back() == last);
        let is_secret = possible.any(|end| {
            let mut key = letters(key).rev();
            end.chars().rev().all(|c| key.next() == Some(c))
        });
        if is_secret { Treatment::Hide } else { Treatment::Search }
    }
}

#[test]
fn a_name_is_known_whatever_its_case_and_separators() {
    let keys = HiddenKeys::new(&["card-no".into()]);
    let is_hidden =
        ["API_Key", "cardNo", "githubToken", "max_tokens"].map(|key| keys.treatment(key) == Treatment::Hide);
    assert_eq!(is_hidden, [true, true, true, false]);
}
