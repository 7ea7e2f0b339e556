//! The reduction behind `h5zfp compare`, on the CPU and on a real or simulated GPU, against plain float64.

use h5zfp::internal::array::difference::{Cell, Difference};
use h5zfp::internal::cpu;
use h5zfp::internal::gpu::{self, Device};
use h5zfp::internal::pool;
use oracle::ours::device;

const FILL: f32 = 1e20;

/// The result of each backend that there is.
fn everywhere<T: Cell>(original: &[T], copy: &[T], missing: &[T]) -> Vec<Difference> {
    let on_gpu = (T::IS_FLOAT && Device::chosen().is_ok()).then(|| gpu::compare(original, copy, missing).unwrap());
    [cpu::compare(original, copy, missing, 16)].into_iter().chain(on_gpu).collect()
}

/// A number from -1 to 1 that depends on `index` alone.
fn noise(index: u64) -> f32 {
    let mixed = [30, 27].iter().fold(index, |word, shift| (word ^ word >> shift).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    (mixed >> 32) as i32 as f32 / 2f32.powi(31)
}

/// Values of many sizes, and a copy whose errors have no bias, so that their sum cancels. Some cells are missing.
fn pair(index: u64) -> (f32, f32) {
    let value = 300.0 * noise(2 * index).powi(5);
    match index % 1009 {
        0 => (FILL, FILL),
        1 => (f32::NAN, f32::NAN),
        2 => (value, FILL),
        _ => (value, value + 0.01 * noise(2 * index + 1)),
    }
}

/// The count, sum, sum of squares and largest of the errors, in float64.
fn plainly(original: &[f32], copy: &[f32]) -> [f64; 4] {
    let ordinary = original.iter().zip(copy).filter(|&(&a, &b)| a < FILL && b < FILL);
    ordinary.map(|(&a, &b)| f64::from(b) - f64::from(a)).fold([0.0; 4], |[count, sum, squares, largest], error| {
        [count + 1.0, sum + error, squares + error * error, largest.max(error.abs())]
    })
}

fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-9 * expected.abs(), "{found:e} is not {expected:e}");
}

#[test]
fn a_billion_float32_values_agree_with_float64() {
    let is_real = device().is_some_and(|device| !device.name.contains("simulated"));
    let (rounds, parts, part) = if is_real { (50, 200, 100_003) } else { (2, 3, 100_003) };
    let (mut totals, mut expected) = ([Difference::default(); 2], [0.0; 4]);
    let (mut original, mut copy, mut backends) = (Vec::new(), Vec::new(), 0);
    for round in 0..rounds {
        let made = pool::map(parts, 16, |index| {
            let first = ((round * parts + index) * part) as u64;
            let (original, copy): (Vec<_>, Vec<_>) = (first..first + part as u64).map(pair).unzip();
            (plainly(&original, &copy), original, copy)
        });
        original.clear();
        copy.clear();
        for ([count, sum, squares, largest], more_original, more_copy) in made {
            expected = [expected[0] + count, expected[1] + sum, expected[2] + squares, largest.max(expected[3])];
            original.extend(more_original);
            copy.extend(more_copy);
        }
        let found = everywhere(&original, &copy, &[FILL]);
        backends = found.len();
        totals.iter_mut().zip(found).for_each(|(total, more)| *total = total.merge(more));
    }
    let [count, sum, squares, largest] = expected;
    for (total, name) in totals.iter().zip(["CPU", "GPU"]).take(backends) {
        let [bias, rmse] = [total.bias / (sum / count), total.rmse / (squares / count).sqrt()].map(|ratio| ratio - 1.0);
        println!("{name}, {} values: bias off by {bias:.1e}, RMSE by {rmse:.1e}", rounds * parts * part);
        assert_eq!((total.cells as f64, total.largest), (count, largest));
        assert_eq!(total.mismatched as usize, (rounds * parts * part - 2).div_ceil(1009));
        assert_near(total.bias, sum / count);
        assert_near(total.rmse, (squares / count).sqrt());
    }
}

/// One cell in four has an error of `2 * size`, which the type may be unable to hold or to square.
fn check_size<T: Cell>(size: f64, cell: fn(f64) -> T) {
    let side = |sign: f64| (0..20_000).map(|at| cell(if at % 4 == 1 { sign * size } else { 0.0 })).collect::<Vec<_>>();
    let (original, copy) = (side(1.0), side(-1.0));
    let size = cell(size).value();
    for found in everywhere(&original, &copy, &[]) {
        assert_eq!((found.cells, found.largest, found.least, found.most), (20_000, 2.0 * size, 0.0, size));
        assert_near(found.bias, -size / 2.0);
        assert_near(found.rmse, size);
    }
}

#[test]
fn squares_neither_overflow_nor_vanish() {
    for size in [f32::MAX.into(), 1e38, 1e25, 1.0, 1e-25, 1e-38, 1e-45] {
        check_size(size, |value| value as f32);
    }
    for size in [1e200, 1.0, 1e-200, 1e-308] {
        check_size(size, |value| value);
    }
    for found in everywhere(&[1e308, 0.0, 0.0, 0.0], &[-1e308, 0.0, 0.0, 0.0], &[]) {
        assert_eq!((found.largest, found.bias, found.rmse), (f64::INFINITY, -5e307, 1e308));
    }
}

#[test]
fn the_largest_error_is_not_rounded_to_float32() {
    for found in everywhere(&[1e-9f32, -1e-9, 2e-9], &[1.0; 3], &[]) {
        assert_eq!(found.largest, 1.0 + f64::from(1e-9f32));
    }
}

#[test]
fn cells_without_a_value_match_or_are_counted() {
    let (nan, infinity) = (f64::NAN, f64::INFINITY);
    let matching = [(nan, -nan), (infinity, infinity), (-9.0, -9.0), (-9.0, 1e20), (nan, -9.0)];
    let differing =
        [(nan, 1.0), (1.0, -9.0), (infinity, -infinity), (infinity, nan), (-9.0, infinity), (infinity, 1.0)];
    for (pairs, mismatched) in [(&matching[..], 0), (&differing[..], 1)] {
        for &(a, b) in pairs {
            let narrow = everywhere(&[a as f32], &[b as f32], &[-9.0, 1e20]);
            for found in everywhere(&[a], &[b], &[-9.0, 1e20]).into_iter().chain(narrow) {
                assert_eq!(found, Difference { mismatched, ..Difference::default() }, "{a} and {b}");
            }
        }
    }
    assert!(everywhere::<f32>(&[], &[], &[]).iter().all(|found| *found == Difference::default()));
}

#[test]
fn large_integers_differ_exactly() {
    let found = cpu::compare(&[i64::MAX, i64::MIN + 3], &[i64::MAX - 1, i64::MIN], &[], 1);
    assert_eq!((found.largest, found.bias), (3.0, -2.0));
    assert_eq!(cpu::compare(&[0, u64::MAX], &[u64::MAX, u64::MAX], &[], 1).largest, u64::MAX as f64);
}

#[test]
fn threads_do_not_change_the_result() {
    let (original, copy): (Vec<_>, Vec<_>) = (0..200_000).map(pair).unzip();
    assert_eq!(cpu::compare(&original, &copy, &[FILL], 1), cpu::compare(&original, &copy, &[FILL], 7));
}
