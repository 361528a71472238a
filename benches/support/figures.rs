//! Summaries of measured durations.

/// Milliseconds, in ascending order.
pub struct Durations(Vec<f64>);

impl FromIterator<f64> for Durations {
    fn from_iter<I: IntoIterator<Item = f64>>(durations: I) -> Self {
        let mut sorted = Vec::from_iter(durations);
        assert!(!sorted.is_empty(), "nothing was measured; raise the sizes");
        sorted.sort_by(f64::total_cmp);
        Self(sorted)
    }
}

impl Durations {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// By nearest rank, so 0 gives the least and 100 the greatest.
    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100).max(1) - 1]
    }
}
