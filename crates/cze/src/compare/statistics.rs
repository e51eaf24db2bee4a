//! Speed-ups with their intervals. Run times have outliers and no known distribution, so this goes by their order alone.

/// With fewer runs, two equal set-ups come out wholly apart in a tenth of all tries or more.
pub const LEAST_RUNS: usize = 4;
/// For a confidence of 98%.
const DEVIATIONS: f64 = 2.326;

/// At least one, in ascending order.
pub struct Samples(Vec<f64>);

impl From<Vec<f64>> for Samples {
    fn from(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        Self(samples)
    }
}

impl Samples {
    pub fn median(&self) -> f64 {
        let last = self.0.len() - 1;
        self.0[last / 2].midpoint(self.0[last.div_ceil(2)])
    }

    pub fn range(&self) -> [f64; 2] {
        [self.0[0], self.0[self.0.len() - 1]]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Faster,
    Slower,
    WithinNoise,
    TooFewRuns,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["faster", "slower", "within the noise", "too few runs to tell"][self as usize]
    }
}

#[derive(Clone, Copy)]
pub struct SpeedUp {
    /// Of the medians.
    pub factor: f64,
    pub interval: [f64; 2],
    pub verdict: Verdict,
}

impl SpeedUp {
    /// The interval is that of Hodges and Lehmann: the ratios of all pairs of runs, less as many at each end as the
    /// Mann-Whitney test allows. Both have the same number of runs.
    pub fn over(stock: &Samples, ours: &Samples) -> Self {
        let Samples(ratios) =
            Vec::from_iter(stock.0.iter().flat_map(|stock| ours.0.iter().map(move |ours| stock / ours))).into();
        let (runs, pairs) = (stock.0.len(), ratios.len() as f64);
        let deviation = (pairs * (2 * runs + 1) as f64 / 12.0).sqrt();
        let dropped = (pairs / 2.0 - DEVIATIONS * deviation - 1.0).max(0.0) as usize;
        let (factor, [low, high]) =
            (stock.median() / ours.median(), [ratios[dropped], ratios[ratios.len() - 1 - dropped]]);
        let interval = [low.min(factor), high.max(factor)];
        let verdict = match interval {
            _ if runs < LEAST_RUNS => Verdict::TooFewRuns,
            [low, _] if low > 1.0 => Verdict::Faster,
            [_, high] if high < 1.0 => Verdict::Slower,
            _ => Verdict::WithinNoise,
        };
        Self { factor, interval, verdict }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 1000 tries, with a tenth of noise and a fourfold outlier now and then.
    fn claims(runs: usize, gain: f64) -> usize {
        let mut random = fastrand::Rng::with_seed(1);
        let mut samples = |time: f64| {
            Samples::from(Vec::from_iter(
                (0..runs).map(|_| time * (1.0 + random.f64() / 10.0) * if random.u8(..40) == 0 { 4.0 } else { 1.0 }),
            ))
        };
        let verdicts = (0..1000).map(|_| SpeedUp::over(&samples(gain), &samples(1.0)).verdict);
        verdicts.filter(|verdict| matches!(verdict, Verdict::Faster | Verdict::Slower)).count()
    }

    #[test]
    fn noise_is_seldom_called_a_difference() {
        for runs in [1, 2, 3, 4, 5, 6, 9, 30] {
            assert!(claims(runs, 1.0) < 45, "{runs} runs");
        }
    }

    #[test]
    fn a_true_gain_is_found_and_more_runs_find_a_smaller_one() {
        assert!(claims(5, 1.3) > 850);
        assert!(claims(5, 1.04) < 300 && claims(30, 1.04) > 850);
    }
}
