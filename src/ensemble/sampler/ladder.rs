//! The temperatures of parallel tempering.

/// Inverse temperatures β from 1 down to 0, or just 1 without tempering.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Ladder {
    betas: Vec<f64>,
    /// Summed chances that neighbours would swap, and how many pairs that counts.
    chances: Vec<f64>,
    pairs: usize,
}

impl Ladder {
    /// Starts with each rung a third of the last.
    pub fn new(rungs: usize) -> Self {
        let beta = |rung: usize| {
            if rung > 0 && rung + 1 == rungs { 0.0 } else { 3_f64.powi(-(rung as i32)).max(1e-30 / rung as f64) }
        };
        Self {
            betas: (0..rungs).map(|rung| if rung == 0 { 1.0 } else { beta(rung) }).collect(),
            chances: vec![0.0; rungs - 1],
            pairs: 0,
        }
    }

    pub fn betas(&self) -> &[f64] {
        &self.betas
    }

    pub fn is_tempered(&self) -> bool {
        self.betas.len() > 1
    }

    /// Notes one step's `tilts`, rung by rung.
    pub fn observe(&mut self, tilts: &[f64]) {
        let walkers = tilts.len() / self.betas.len();
        for (rung, chance) in self.chances.iter_mut().enumerate() {
            let gap = self.betas[rung] - self.betas[rung + 1];
            let pairs = tilts[rung * walkers..][..walkers].iter().zip(&tilts[(rung + 1) * walkers..]);
            *chance += pairs.map(|(colder, hotter)| (gap * (hotter - colder)).min(0.0).exp()).sum::<f64>();
        }
        self.pairs += walkers;
    }

    /// How often each rung would have swapped with the next, since the ladder last changed.
    pub fn swap_rates(&self) -> Vec<f64> {
        self.chances.iter().map(|chance| chance / self.pairs.max(1) as f64).collect()
    }

    /// Moves the inner rungs so that all neighbours swap equally often (Syed et al. 2022).
    ///
    /// Returns the old rung that each is now nearest to.
    pub fn adapt(&mut self) -> Vec<usize> {
        /// Stands in for zero on a log scale, as a share of the last rung above it.
        const HOTTEST: f64 = 0.01;
        // Unlike the rejection rate, this keeps growing with the gap when nearly all swaps fail.
        let barriers: Vec<f64> = self.swap_rates().iter().map(|rate| 1e-3 - (0.01 + 0.99 * rate).ln()).collect();
        let (old, spacing) = (self.betas.clone(), barriers.iter().sum::<f64>() / barriers.len() as f64);
        let (mut rung, mut passed, mut nearest) = (0, 0.0, Vec::from_iter(0..old.len()));
        for (inner, nearest) in nearest[..barriers.len()].iter_mut().enumerate().skip(1) {
            while passed + barriers[rung] < inner as f64 * spacing {
                (passed, rung) = (passed + barriers[rung], rung + 1);
            }
            let along = (inner as f64 * spacing - passed) / barriers[rung];
            *nearest = rung + usize::from(along > 0.5);
            self.betas[inner] = match old[rung + 1] {
                0.0 if barriers[rung] < 1.0 => old[rung] * (1.0 - along).max(HOTTEST),
                next => old[rung] * (next / old[rung]).max(if next == 0.0 { HOTTEST } else { 0.0 }).powf(along),
            };
        }
        // Kernels get β in f32, and the evidence must use the same values.
        self.betas.iter_mut().for_each(|beta| *beta = f64::from(*beta as f32));
        self.forget();
        nearest
    }

    pub fn forget(&mut self) {
        self.chances.fill(0.0);
        self.pairs = 0;
    }
}
