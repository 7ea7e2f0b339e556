//! When to try the GPU again. Most of its failures pass, as when another library has filled its memory.

use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A pause that doubles with each failure in a row.
#[derive(Default)]
pub struct Retry(Option<(Instant, Duration)>);

impl Retry {
    pub fn is_due(&self) -> bool {
        self.0.is_none_or(|(failed, pause)| failed.elapsed() >= pause)
    }

    pub fn has_failed(&self) -> bool {
        self.0.is_some()
    }

    pub fn fail(&mut self) {
        let pause = match self.0 {
            None => FIRST_PAUSE,
            // Threads that began together have met the same failure.
            Some((_, pause)) if !self.is_due() => pause,
            Some((_, pause)) => (2 * pause).min(LONGEST_PAUSE),
        };
        self.0 = Some((Instant::now(), pause));
    }

    pub fn succeed(&mut self) {
        self.0 = None;
    }
}
