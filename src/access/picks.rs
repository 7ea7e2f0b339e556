//! The cells that a caller picks: a slice or a list along each axis. Each list selects along its own axis.
#![forbid(unsafe_code)]

use crate::Result;
use crate::array::{Access, Axis, PerAxis, Selection};
use crate::error::{refuse, reserve};

/// Picks that lie in their dataset.
pub struct Picks {
    /// An axis with a list counts its entries, from 0.
    pub(super) axes: PerAxis<Axis>,
    /// Each such axis, and its list as runs of evenly spaced cells.
    lists: Vec<(usize, Vec<Axis>)>,
}

impl Picks {
    /// Refuses slices that leave a dataset of this shape.
    pub fn new(axes: PerAxis<Axis>, shape: &[usize]) -> Result<Self> {
        Self::with_lists(axes, &[], shape)
    }

    /// As [`Self::new`], where `lists` take the places of some axes' slices.
    pub fn with_lists(mut axes: PerAxis<Axis>, lists: &[Option<&[u64]>], shape: &[usize]) -> Result<Self> {
        if axes.len() != shape.len() {
            refuse!("the selection has {} axes, and the dataset {}", axes.len(), shape.len());
        }
        let mut runs = Vec::new();
        for (at, (axis, &size)) in axes.iter_mut().zip(shape).enumerate() {
            let Axis { start, count, step } = *axis;
            if let Some(&Some(list)) = lists.get(at) {
                if let Some(cell) = list.iter().find(|&&cell| cell >= size as u64) {
                    refuse!("the selection takes cell {cell} along axis {at}, which has {size}");
                }
                *axis = Axis::whole(list.len());
                runs.push((at, runs_of(list)?));
            } else if step == 0 {
                refuse!("the selection's step along axis {at} is 0; give 1 or more");
            } else if count > 0 && !axis.fits(size) {
                refuse!(
                    "the selection takes {count} cells, {step} apart, from {start} along axis {at}, which has {size}"
                );
            } else if count <= 1 {
                // A step that is never taken may be anything, and must not overflow.
                axis.step = 1;
            }
        }
        Ok(Self { axes, lists: runs })
    }

    pub(super) fn has_lists(&self) -> bool {
        !self.lists.is_empty()
    }

    pub(super) fn cells(&self) -> usize {
        self.axes.iter().fold(1, |cells, axis| cells.saturating_mul(axis.count))
    }

    fn runs(&self, at: usize) -> &[Axis] {
        let listed = self.lists.iter().find(|(axis, _)| *axis == at);
        listed.map_or(std::slice::from_ref(&self.axes[at]), |(_, runs)| runs)
    }

    /// Along each axis, the cell after the last that is picked.
    pub(super) fn reach(&self) -> PerAxis<usize> {
        let end_of = |run: &Axis| if run.count == 0 { 0 } else { run.cell(run.count - 1) + 1 };
        (0..self.axes.len()).map(|at| self.runs(at).iter().map(end_of).max().unwrap_or(0)).collect()
    }

    /// How many pieces a grid of boxes with these `sides` cuts the picks into. They must pick a cell.
    pub(super) fn pieces(&self, sides: &[usize]) -> usize {
        let along = |at: usize| self.runs(at).iter().map(|run| run.pieces(sides[at])).sum::<usize>();
        (0..sides.len()).map(along).fold(1, usize::saturating_mul)
    }

    /// Whether two of those pieces lie in the same box.
    pub(super) fn share_boxes(&self, sides: &[usize]) -> bool {
        self.lists.iter().any(|(at, runs)| {
            let mut spans: Vec<_> =
                runs.iter().map(|run| [0, run.count - 1].map(|end| run.cell(end) / sides[*at])).collect();
            spans.sort_unstable();
            spans.windows(2).any(|pair| pair[1][0] <= pair[0][1])
        })
    }

    /// Cuts a `selection` that has the picks' counts into boxes with only slices.
    pub(super) fn for_each_box<V: Access>(
        &self,
        selection: Selection<V>,
        visit: &mut impl FnMut(Selection<V>) -> Result<()>,
    ) -> Result<()> {
        for_each_run(&self.lists, selection, visit)
    }
}

fn for_each_run<V: Access>(
    lists: &[(usize, Vec<Axis>)],
    selection: Selection<V>,
    visit: &mut impl FnMut(Selection<V>) -> Result<()>,
) -> Result<()> {
    let Some(((at, runs), later)) = lists.split_first() else { return visit(selection) };
    selection.in_runs(*at, runs).try_for_each(|run| for_each_run(later, run, visit))
}

/// A list as ascending runs. A launch takes only one step, so a step above 1 must hold for several cells.
fn runs_of(mut list: &[u64]) -> Result<Vec<Axis>> {
    const LEAST_SPACED_CELLS: usize = 4;
    let mut runs = Vec::new();
    while let Some(&start) = list.first() {
        let step = list.get(1).map_or(0, |next| next.saturating_sub(start));
        let count = 1 + list.windows(2).take_while(|pair| step > 0 && pair[0] + step == pair[1]).count();
        let (count, step) = if step == 1 || count >= LEAST_SPACED_CELLS { (count, step) } else { (1, 1) };
        reserve(&mut runs, 1)?;
        runs.push(Axis { start: start as usize, count, step: step as usize });
        list = &list[count..];
    }
    Ok(runs)
}

/// For each of `axes`, the one of `others` that it stands for, or `None` if it has one cell. There is an
/// answer only if both select boxes of the same shape, apart from axes of one cell.
pub fn pair_axes(axes: &[Axis], others: &[Axis]) -> Option<Vec<Option<usize>>> {
    let mut long_others = (0..others.len()).filter(|&at| others[at].count > 1);
    let partner = |axis: &Axis| match axis.count {
        1 => Some(None),
        count => long_others.next().filter(|&at| others[at].count == count).map(Some),
    };
    axes.iter().map(partner).collect::<Option<_>>().filter(|_| long_others.next().is_none())
}
