//! Which failures of a model's API may pass, and how long to wait for that.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

const MAX_RETRIES: u32 = 4;
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// A provider that asks for longer is not waited for.
const MAX_WAIT: Duration = Duration::from_secs(120);

pub(super) struct Failure {
    pub reason: String,
    pub status: Option<u16>,
    may_pass: bool,
    asked_wait: Option<Duration>,
}

impl Failure {
    pub fn passing(reason: impl Into<String>) -> Self {
        Self { may_pass: true, ..Self::lasting(reason) }
    }

    pub fn lasting(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), status: None, may_pass: false, asked_wait: None }
    }

    /// How long to wait before the next attempt, if there should be one.
    pub fn wait(&self, retries: u32) -> Option<Duration> {
        // Up to a quarter less, so that clients that failed together do not return together.
        let jitter = 1.0 - (RandomState::new().hash_one(retries) % 250) as f64 / 1000.0;
        let wait = self.asked_wait.unwrap_or_else(|| (FIRST_WAIT * (1 << retries)).mul_f64(jitter));
        (self.may_pass && retries < MAX_RETRIES && wait <= MAX_WAIT).then_some(wait)
    }

    pub fn of_response(status: u16, headers: &HeaderMap, text: &str) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let body = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text.trim()));
        let error = error_in(&body);
        let may_pass = match header("x-should-retry") {
            Some(said) => said == "true",
            // OpenAI reports an empty account as 429.
            None => matches!(status, 408 | 409 | 429 | 500..) && error["code"] != "insufficient_quota",
        };
        let milliseconds = header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000);
        let after = || header("retry-after").and_then(|value| seconds(value).or_else(|| time_until(value)));
        // Gemini says it in the body, as a `google.rpc.RetryInfo`.
        let mut details = error["details"].as_array().into_iter().flatten();
        let delay = details.find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?));
        let asked_wait = milliseconds.or_else(after).or(delay);
        let later =
            asked_wait.filter(|wait| *wait > MAX_WAIT).map(|wait| format!(", for {} s", wait.as_secs()));
        let reason = format!("HTTP {status}{}: {}", later.unwrap_or_default(), words_of(error));
        Self { reason, status: Some(status), may_pass, asked_wait }
    }

    /// Only the last cause is kept, since the first repeats the URL, which may hold a secret.
    pub fn of_connection(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        Self::passing(causes.last().map(ToString::to_string).unwrap_or_default())
    }

    /// An error that came inside a stream, after status 200.
    fn of_event(body: &Value) -> Self {
        let error = error_in(body);
        let kinds = ["overloaded_error", "api_error", "rate_limit_error", "server_error"];
        let may_pass = kinds.iter().any(|kind| error["type"] == *kind || error["code"] == *kind)
            || matches!(error["code"].as_u64(), Some(429 | 500..600));
        Self { may_pass, ..Self::lasting(words_of(error)) }
    }
}

impl From<genai::Error> for Failure {
    fn from(error: genai::Error) -> Self {
        match error {
            genai::Error::HttpError { status, body, headers, .. } => {
                Self::of_response(status.as_u16(), &headers, &body)
            }
            genai::Error::WebStream { error, .. } => match error.downcast::<genai::Error>() {
                Ok(inner) => Self::from(*inner),
                Err(error) => Self::of_connection(&*error),
            },
            genai::Error::StreamParse { .. } => Self::passing("the reply was cut short, or is not JSON"),
            genai::Error::ChatResponse { body, .. } => Self::of_event(&body),
            other => Self::lasting(other.to_string()),
        }
    }
}

fn error_in(body: &Value) -> &Value {
    body.get("error").unwrap_or(body)
}

fn words_of(error: &Value) -> String {
    error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), Into::into)
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn time_until(date: &str) -> Option<Duration> {
    let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
    Some(then.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_wait(status: u16, header: Option<(&'static str, &str)>, body: &str) -> Option<Duration> {
        let headers = header.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        Failure::of_response(status, &headers.into_iter().collect(), body).wait(0)
    }

    #[test]
    fn each_providers_way_to_ask_for_a_wait_is_obeyed() {
        let gemini = r#"{"error": {"details": [{}, {"retryDelay": "12.5s"}]}}"#;
        assert_eq!(first_wait(429, None, gemini), Some(Duration::from_millis(12_500)));
        assert_eq!(first_wait(529, Some(("retry-after", "7")), ""), Some(Duration::from_secs(7)));
        assert_eq!(first_wait(429, Some(("retry-after-ms", "20")), ""), Some(Duration::from_millis(20)));
        let past = ("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT");
        assert_eq!(first_wait(503, Some(past), ""), Some(Duration::ZERO));
        assert!(first_wait(503, Some(("retry-after", "-1")), "").is_some_and(|wait| wait <= FIRST_WAIT));
    }

    #[test]
    fn what_will_not_pass_is_not_retried() {
        assert_eq!(first_wait(400, None, ""), None);
        assert_eq!(first_wait(429, None, r#"{"error": {"code": "insufficient_quota"}}"#), None);
        assert_eq!(first_wait(500, Some(("x-should-retry", "false")), ""), None);
        assert_eq!(first_wait(429, Some(("retry-after", "86400")), ""), None);
    }
}
