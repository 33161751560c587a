//! The singular value decomposition.
//!
//! faer's divide and conquer can return spurious values on clustered or rank-deficient spectra, and its QR
//! iteration can fail to converge. So results are checked, and the symmetric eigenproblem is the last resort.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::svd::{self, ComputeSvdVectors, SvdParams};
use faer::{Auto, ColMut, Par};

use super::qr::orthonormal_rows;
use super::{Eigen, Matrix, eigenvalues};
use crate::{Result, simd};

/// The thin decomposition `left`ᵀ·diag(`values`)·`right`.
pub(crate) struct Svd {
    /// Largest first.
    pub values: Vec<f64>,
    /// A row for each value.
    pub left: Matrix,
    /// A row for each value.
    pub right: Matrix,
}

/// Largest first.
pub(crate) fn singular_values(matrix: Matrix) -> Result<Vec<f64>> {
    let (matrix, norm) = matrix.normalized();
    // Without vectors QR iteration is cheap, so divide and conquer is not worth its risk.
    let values = match solve(&matrix, None, usize::MAX) {
        Some(values) if (simd::norm(&values) - matrix.norm()).abs() < 1e-12 => values,
        _ => values_by_eigenproblem(&matrix)?,
    };
    Ok(values.iter().map(|value| value * norm).collect())
}

impl Svd {
    pub fn of(matrix: Matrix) -> Result<Self> {
        let (matrix, norm) = matrix.normalized();
        let divide_from = <SvdParams as Auto<f64>>::auto().recursion_threshold;
        let checked = Self::checked(&matrix, divide_from).or_else(|| Self::checked(&matrix, usize::MAX));
        let mut svd = checked.map_or_else(|| Self::by_eigenproblem(&matrix), Ok)?;
        svd.values.iter_mut().for_each(|value| *value *= norm);
        Ok(svd)
    }

    fn checked(matrix: &Matrix, divide_from: usize) -> Option<Self> {
        let size = matrix.height().min(matrix.width());
        let (mut left, mut right) =
            (Matrix::zeros(size, matrix.height()), Matrix::zeros(size, matrix.width()));
        let values = solve(matrix, Some((&mut left, &mut right)), divide_from)?;
        matrix.is_factored_as(&left, &values, &right).then_some(Self { values, left, right })
    }

    fn by_eigenproblem(matrix: &Matrix) -> Result<Self> {
        let (height, width, size) = (matrix.height(), matrix.width(), matrix.height().min(matrix.width()));
        let Eigen { values, vectors } = Eigen::of(&dilation(matrix))?;
        // The halves of an eigenvector are orthogonal to the others' only where its value is not zero.
        Ok(Self {
            values: values[..size].iter().map(|value| value.max(0.0)).collect(),
            left: orthonormal_rows(&Matrix::from_fn(size, height, |i, j| vectors[(i, j)])),
            right: orthonormal_rows(&Matrix::from_fn(size, width, |i, j| vectors[(i, height + j)])),
        })
    }
}

fn values_by_eigenproblem(matrix: &Matrix) -> Result<Vec<f64>> {
    let size = matrix.height().min(matrix.width());
    Ok(eigenvalues(dilation(matrix))?[..size].iter().map(|value| value.max(0.0)).collect())
}

/// The upper triangle of [[0, M], [Mᵀ, 0]], whose eigenvalues are ±σ. Unlike MᵀM it keeps small ones.
fn dilation(matrix: &Matrix) -> Matrix {
    let (height, size) = (matrix.height(), matrix.height() + matrix.width());
    Matrix::from_fn(size, size, |i, j| if i < height && j >= height { matrix[(i, j - height)] } else { 0.0 })
}

/// The values, if faer converges.
fn solve(
    matrix: &Matrix,
    vectors: Option<(&mut Matrix, &mut Matrix)>,
    divide_from: usize,
) -> Option<Vec<f64>> {
    let (height, width) = (matrix.height(), matrix.width());
    let params = SvdParams { recursion_threshold: divide_from, ..Auto::<f64>::auto() };
    let wanted = if vectors.is_some() { ComputeSvdVectors::Thin } else { ComputeSvdVectors::No };
    let mut scratch =
        MemBuffer::new(svd::svd_scratch::<f64>(width, height, wanted, wanted, Par::Seq, params.into()));
    let mut values = vec![0.0; height.min(width)];
    let (left, right) = vectors.map(|(left, right)| (left.transposed_mut(), right.transposed_mut())).unzip();
    svd::svd(
        matrix.view().transpose(),
        ColMut::from_slice_mut(&mut values).as_diagonal_mut(),
        right,
        left,
        Par::Seq,
        MemStack::new(&mut scratch),
        params.into(),
    )
    .ok()?;
    Some(values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::Part;
    use crate::testing::{assert_close, hard_spectra, noise, rotation, scale_rows};

    fn compose(left: &Matrix, values: &[f64], right: &Matrix) -> Matrix {
        Matrix::product(Part::Whole, left.view().transpose(), scale_rows(right, values).view())
    }

    fn hard_matrices() -> impl Iterator<Item = (Matrix, Vec<f64>)> {
        [(1, 1), (5, 8), (8, 5), (130, 130), (140, 400), (260, 200)].into_iter().flat_map(
            |(height, width)| {
                let (mut left, mut right) = (rotation(height, 1), rotation(width, 2));
                left.keep_rows(height.min(width));
                right.keep_rows(height.min(width));
                hard_spectra(height.min(width))
                    .into_iter()
                    .map(move |values| (compose(&left, &values, &right), values))
            },
        )
    }

    fn assert_decomposes(svd: &Svd, matrix: &Matrix, values: &[f64]) {
        assert_close(&svd.values, values, 1e-13);
        assert_close(compose(&svd.left, &svd.values, &svd.right).values(), matrix.values(), 1e-12);
        let identity = Matrix::from_fn(values.len(), values.len(), |i, j| f64::from(i == j));
        for side in [&svd.left, &svd.right] {
            let gram = Matrix::product(Part::Whole, side.view(), side.view().transpose());
            assert_close(gram.values(), identity.values(), 1e-12);
        }
    }

    #[test]
    fn hard_spectra_are_recovered() {
        for (matrix, values) in hard_matrices() {
            assert_close(&singular_values(matrix.clone()).unwrap(), &values, 1e-13);
            assert_decomposes(&Svd::of(matrix.clone()).unwrap(), &matrix, &values);
        }
    }

    #[test]
    fn the_last_resort_recovers_them_too() {
        for (matrix, values) in hard_matrices() {
            assert_close(&values_by_eigenproblem(&matrix).unwrap(), &values, 1e-13);
            assert_decomposes(&Svd::by_eigenproblem(&matrix).unwrap(), &matrix, &values);
        }
    }

    #[test]
    fn small_ordinary_matrices_always_decompose() {
        for seed in 0..3000 {
            let (height, width) = (2 + seed as usize % 9, 2 + seed as usize % 7);
            let base = noise(height, width, seed);
            let matrix = Matrix::from_fn(height, width, |i, j| (base[(i, j)] * 2.0).round());
            let values = values_by_eigenproblem(&matrix).unwrap();
            assert_close(&singular_values(matrix.clone()).unwrap(), &values, 1e-13);
            assert_decomposes(&Svd::of(matrix.clone()).unwrap(), &matrix, &values);
        }
    }

    #[test]
    fn the_check_rejects_a_spurious_value() {
        let (matrix, _) = noise(150, 150, 4).normalized();
        let Svd { mut values, left, right } = Svd::of(matrix.clone()).unwrap();
        assert!(matrix.is_factored_as(&left, &values, &right));
        values[149] += 1e-10;
        assert!(!matrix.is_factored_as(&left, &values, &right));
    }
}
