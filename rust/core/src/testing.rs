//! What the unit tests share.

use std::time::Duration;

use crate::linalg::Matrix;
use crate::runtime::{Limits, start};
use crate::{Result, Task, simd};

pub const LIMITS: Limits = Limits { threads: Some(3), memory: 1 << 28 };

pub fn run<T: Send + 'static>(memory: usize, work: impl FnOnce(&Task) -> Result<T> + Send + 'static) -> T {
    start(Limits { memory, ..LIMITS }, work).unwrap().wait(Duration::from_secs(600)).unwrap().unwrap()
}

/// Uniform on [−1, 1].
pub fn noise(height: usize, width: usize, seed: u64) -> Matrix {
    let mut random = fastrand::Rng::with_seed(seed);
    Matrix::new((0..height * width).map(|_| 2.0 * random.f64() - 1.0).collect(), width)
}

/// A random orthogonal matrix, by Gram–Schmidt done twice, so that it owes nothing to faer.
pub fn rotation(size: usize, seed: u64) -> Matrix {
    let mut rows: Vec<Vec<f64>> = Vec::new();
    for row in noise(size, size, seed).rows() {
        let mut row = row.to_vec();
        for earlier in rows.iter().chain(&rows) {
            let overlap = simd::dot(&row, earlier);
            row.iter_mut().zip(earlier).for_each(|(value, earlier)| *value -= overlap * earlier);
        }
        let norm = simd::norm(&row);
        rows.push(row.iter().map(|value| value / norm).collect());
    }
    Matrix::new(rows.concat(), size)
}

pub fn scale_rows(matrix: &Matrix, scales: &[f64]) -> Matrix {
    Matrix::from_fn(matrix.height(), matrix.width(), |i, j| matrix[(i, j)] * scales[i])
}

/// Flat, clustered, rank-deficient, graded and zero spectra, largest value first.
pub fn hard_spectra(size: usize) -> Vec<Vec<f64>> {
    let shapes: [fn(f64) -> f64; 7] = [
        |_| 1.0,
        |at| 1.0 - 1e-10 * at,
        |at| if at < 0.5 { 1.0 } else { 0.25 },
        |at| if at < 0.1 { 1.0 - at } else { 0.0 },
        |at| if at < 0.6 { 1.0 } else { 1e-9 * (1.0 - at) },
        |at| 1e-18_f64.powf(at),
        |_| 0.0,
    ];
    shapes.iter().map(|shape| (0..size).map(|i| shape(i as f64 / size as f64)).collect()).collect()
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (position, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= tolerance, "at {position}: {actual:e} is not {expected:e}");
    }
}
