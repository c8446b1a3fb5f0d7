//! Remembers which registries have asked to be left alone, so that no other pull asks them meanwhile.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;
use pintle_core::{Digest, units::format_duration};
use reqwest::{Response, StatusCode, header::RETRY_AFTER};

const USUAL_PAUSE: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The longest window that public registries count pulls in.
const LONGEST_PAUSE: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the registry answered {status}, and is not asked again for {}", format_duration(*pause))]
pub(crate) struct RateLimited {
    status: StatusCode,
    pause: Duration,
    pub until: Instant,
}

impl RateLimited {
    pub fn by(response: &Response) -> Option<Self> {
        let status = response.status();
        let asked = response.headers().get(RETRY_AFTER).and_then(|it| parse(it.to_str().ok()?, SystemTime::now()));
        let pause = match status {
            StatusCode::TOO_MANY_REQUESTS => asked.unwrap_or(USUAL_PAUSE),
            StatusCode::SERVICE_UNAVAILABLE => asked?,
            _ => return None,
        };
        Some(Self { status, pause, until: Instant::now() + pause })
    }
}

/// The header has seconds or a date.
fn parse(retry_after: &str, now: SystemTime) -> Option<Duration> {
    let until = |date| Some(httpdate::parse_http_date(date).ok()?.duration_since(now).unwrap_or_default());
    let pause = retry_after.parse().ok().map(Duration::from_secs).or_else(|| until(retry_after))?;
    Some(Duration::from_secs_f64(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE).as_secs_f64().ceil()))
}

/// By a digest of the registry and the login, since limits are for each account. Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Throttles(Arc<Mutex<HashMap<Digest, RateLimited>>>);

impl Throttles {
    pub fn on(&self, account: Digest) -> Option<RateLimited> {
        let mut all = self.0.lock();
        all.retain(|_, throttled| throttled.until > Instant::now());
        all.get(&account).copied()
    }

    pub fn note(&self, account: Digest, throttled: RateLimited) {
        self.0.lock().insert(account, throttled);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_within_bounds() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_millis(100_500);
        let texts = [
            "30",
            "0",
            "18446744073709551615",
            "Thu, 01 Jan 1970 00:02:00 GMT",
            "Thu, 01 Jan 1970 00:00:00 GMT",
            "soon",
        ];
        let seconds = texts.map(|text| parse(text, now).map(|pause| pause.as_secs()));
        assert_eq!(seconds, [Some(30), Some(1), Some(21_600), Some(20), Some(1), None]);
    }
}
