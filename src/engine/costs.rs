//! What one kind of work has cost on each route, and which route to take next.
#![forbid(unsafe_code)]

use std::ops::RangeInclusive;

/// A way to do a piece of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Core,
    Cores,
    Gpu,
}

const ROUTES: [Route; 3] = [Route::Core, Route::Cores, Route::Gpu];
/// The GPU wins a tie, since it frees the cores.
const GPU_FAVOUR: f64 = 0.96;
/// CPU time counts too: a route must be this much faster for each further core that it takes.
const PRICE_OF_A_CORE: f64 = 0.04;
/// A trial's first runs find cold caches and sleeping threads. So it has this many, and more if they are short.
const TRIAL_RUNS: RangeInclusive<usize> = 3..=20;
const TRIAL_BYTES: usize = 10 << 20;
/// A losing route is tried again once the work since is this many times what the trial would waste.
const PATIENCE: f64 = 100.0;
/// An estimate is the median of this many runs, so that one interrupted run changes nothing.
const KEPT: usize = 7;

#[derive(Default)]
struct Record {
    /// Seconds per byte, the latest last.
    runs: Vec<f64>,
    /// Seconds per byte spent on other routes since this one last ran. It decides when to try this one again.
    spent_elsewhere: f64,
    /// It has been the best since its last trial. If it loses now, that may be a passing disturbance.
    has_won: bool,
}

impl Record {
    fn estimate(&self) -> Option<f64> {
        let mut runs = [f64::MAX; KEPT];
        runs[..self.runs.len()].copy_from_slice(&self.runs);
        runs.sort_by(f64::total_cmp);
        Some(runs[self.runs.len().checked_sub(1)? / 2])
    }
}

#[derive(Default)]
pub struct Costs {
    records: [Record; 3],
    /// The route on trial, and its runs to go.
    trial: Option<(Route, usize)>,
    /// The threads that `Cores` takes.
    threads: usize,
}

impl Costs {
    /// Seconds per byte, if the route has been tried.
    pub fn estimate(&self, route: Route) -> Option<f64> {
        self.records[route as usize].estimate()
    }

    /// The cheapest of the `open` routes that have been tried.
    pub fn best(&self, open: &[Route]) -> Option<(Route, f64)> {
        let weight = |route| match route {
            Route::Core => 1.0,
            Route::Cores => 1.0 + PRICE_OF_A_CORE * self.threads.saturating_sub(1) as f64,
            Route::Gpu => GPU_FAVOUR,
        };
        let favoured = |route| Some((route, self.estimate(route)? * weight(route)));
        open.iter().copied().filter_map(favoured).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    pub fn on_trial(&self) -> bool {
        self.trial.is_some()
    }

    /// Chooses among the `open` routes for `bytes`; the first is the best guess. `Cores` would use `threads` threads.
    pub fn choose(&mut self, open: &[Route], bytes: usize, threads: usize) -> Route {
        let trial_runs = |route| match route {
            Route::Core => *TRIAL_RUNS.start(),
            _ => (TRIAL_BYTES / bytes.max(1)).clamp(*TRIAL_RUNS.start(), *TRIAL_RUNS.end()),
        };
        self.threads = threads;
        self.trial = self.trial.filter(|(route, _)| open.contains(route));
        if let Some((route, _)) = self.trial {
            return route;
        }
        let due = match self.best(open) {
            None => open[0],
            Some((best, least)) => {
                let is_due = |&&route: &&Route| {
                    let record = &self.records[route as usize];
                    let wait = match record.estimate() {
                        Some(_) if record.has_won => least * 2.0,
                        Some(cost) => PATIENCE * (cost - least).max(least / 10.0),
                        // One core is rarely better where there are many, and on a large chunk it is slow to find out.
                        None if route == Route::Core => least * threads as f64,
                        None => 0.0,
                    };
                    route != best && record.spent_elsewhere >= wait * trial_runs(route) as f64
                };
                let Some(&due) = open.iter().find(is_due) else {
                    self.records[best as usize].has_won = true;
                    return best;
                };
                due
            }
        };
        self.records[due as usize] = Record::default();
        self.trial = Some((due, trial_runs(due)));
        due
    }

    pub fn record(&mut self, route: Route, seconds_per_byte: f64) {
        for (record, other) in self.records.iter_mut().zip(ROUTES) {
            record.spent_elsewhere = if other == route { 0.0 } else { record.spent_elsewhere + seconds_per_byte };
        }
        let runs = &mut self.records[route as usize].runs;
        runs.drain(..(runs.len() + 1).saturating_sub(KEPT));
        runs.push(seconds_per_byte);
        if let Some((tried, left)) = self.trial.filter(|trial| trial.0 == route) {
            self.trial = (left > 1).then_some((tried, left - 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean cost of `runs` choices, where each route costs `truth`.
    fn simulate(costs: &mut Costs, truth: [f64; 3], runs: usize) -> f64 {
        let run = |_| {
            let route = costs.choose(&[Route::Cores, Route::Core, Route::Gpu], 1 << 20, 4);
            costs.record(route, truth[route as usize]);
            truth[route as usize]
        };
        (0..runs).map(run).sum::<f64>() / runs as f64
    }

    #[test]
    fn trials_waste_little() {
        for truth in [[1.0, 3.0, 9.0], [12.0, 1.0, 2.0], [40.0, 4.0, 1.0], [1.0, 1.2, 1.1]] {
            assert!(simulate(&mut Costs::default(), truth, 10_000) < 1.03, "{truth:?}");
        }
    }

    #[test]
    fn a_tie_goes_to_the_gpu() {
        let mut costs = Costs::default();
        simulate(&mut costs, [5.0, 1.0, 1.0], 50);
        assert_eq!(costs.best(&ROUTES).unwrap().0, Route::Gpu);
    }

    #[test]
    fn many_cores_must_earn_their_time() {
        for (cores, best) in [(0.95, Route::Core), (0.8, Route::Cores)] {
            let mut costs = Costs::default();
            simulate(&mut costs, [1.0, cores, 9.0], 500);
            assert_eq!(costs.best(&ROUTES).unwrap().0, best);
        }
    }

    #[test]
    fn a_passing_disturbance_is_soon_forgotten() {
        let mut costs = Costs::default();
        simulate(&mut costs, [9.0, 1.0, 1.5], 1000);
        simulate(&mut costs, [9.0, 10.0, 1.5], 5);
        assert!(simulate(&mut costs, [9.0, 1.0, 1.5], 200) < 1.1);
    }

    #[test]
    fn it_follows_a_change_either_way() {
        let mut costs = Costs::default();
        for (truth, best) in
            [([9.0, 2.0, 1.0], Route::Gpu), ([9.0, 2.0, 5.0], Route::Cores), ([9.0, 2.0, 1.0], Route::Gpu)]
        {
            simulate(&mut costs, truth, 3000);
            assert_eq!(costs.best(&ROUTES).unwrap().0, best);
        }
    }
}
