//! Rounds an array as a quantized dataset would, with a tolerance for each index along one of its axes.
#![forbid(unsafe_code)]

use super::shares;
use crate::codec::{Cell, Grid};
use crate::error::refuse;
use crate::format::{Header, Scalar, Shape};
use crate::settings::settings;
use crate::{Result, pool};

/// Each `run` cells take the next of the `tolerances`, in turn. One of 0 leaves its cells as they are.
pub fn quantize<T: Cell + Send>(
    scalar: Scalar,
    cells: &mut [T],
    run: usize,
    tolerances: &[f64],
    missing: &[f64],
) -> Result<()> {
    if run == 0 || tolerances.is_empty() {
        refuse!("there is no tolerance to quantize with");
    }
    let grids = tolerances.iter().map(|&tolerance| grid_for(scalar, tolerance, missing)).collect::<Result<Vec<_>>>()?;
    let (level, threads) = (settings().level, settings().threads);
    let share_cells = cells.len().div_ceil(shares(size_of_val(cells), threads)).max(1);
    pool::map_each(cells.chunks_mut(share_cells).enumerate().collect(), threads, |(share, mut rest)| {
        let (mut turn, mut into_run) = (share * share_cells / run % grids.len(), share * share_cells % run);
        level.vectorize(
            #[inline(always)]
            || {
                while !rest.is_empty() {
                    let own = rest.split_off_mut(..rest.len().min(run - into_run)).expect("no more than is left");
                    if let Some(grid) = &grids[turn] {
                        grid.round(own);
                    }
                    turn = if turn + 1 == grids.len() { 0 } else { turn + 1 };
                    into_run = 0;
                }
            },
        )
    });
    Ok(())
}

fn grid_for(scalar: Scalar, tolerance: f64, missing: &[f64]) -> Result<Option<Grid>> {
    if tolerance == 0.0 {
        return Ok(None);
    }
    let mut header = Header::quantized(scalar, Shape::new(&[1])?, tolerance)?;
    missing.iter().try_for_each(|&value| header.hints.add_missing(scalar.nearest(value), scalar))?;
    Ok(Grid::of(&header))
}
