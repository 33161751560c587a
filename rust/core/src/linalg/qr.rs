//! Householder QR, in float64 only: faer drops a column whose remainder is under 16·rows·ε of its norm,
//! which is harmless here and would be a tenth of a tall float32 column.

use super::Matrix;

/// A square R with RᵀR = MᵀM, found without squaring M.
pub(crate) fn triangular_factor(matrix: &Matrix) -> Matrix {
    let qr = matrix.view().qr();
    let factor = qr.thin_R();
    Matrix::from_fn(
        matrix.width(),
        matrix.width(),
        |i, j| if i < factor.nrows() { factor[(i, j)] } else { 0.0 },
    )
}

/// Orthonormal rows, each pointing as nearly as it can along the row of a wide matrix that it replaces.
pub(super) fn orthonormal_rows(matrix: &Matrix) -> Matrix {
    let qr = matrix.view().transpose().qr();
    let (basis, factor) = (qr.compute_thin_Q(), qr.thin_R());
    Matrix::from_fn(matrix.height(), matrix.width(), |i, j| basis[(j, i)] * factor[(i, i)].signum())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::Part;
    use crate::testing::{assert_close, noise};

    fn gram(matrix: &Matrix) -> Matrix {
        Matrix::product(Part::Whole, matrix.view().transpose(), matrix.view())
    }

    #[test]
    fn dependent_and_zero_columns_keep_the_gram_matrix() {
        for (height, width, distinct) in
            [(900, 260, 37), (300, 260, 200), (40, 90, 11), (50, 3, 1), (1, 4, 4)]
        {
            let base = noise(height, distinct, 2);
            let entry = |i, j: usize| if j % 7 == 3 { 0.0 } else { base[(i, j * j % distinct)] };
            let matrix = Matrix::from_fn(height, width, entry);
            assert_close(gram(&triangular_factor(&matrix)).values(), gram(&matrix).values(), 1e-11);
        }
    }

    #[test]
    fn a_nearly_dependent_column_of_a_tall_matrix_is_kept() {
        let base = noise(50_000, 2, 3);
        let factor = triangular_factor(&Matrix::from_fn(50_000, 2, |i, j| {
            base[(i, 0)] + 1e-7 * j as f64 * base[(i, 1)]
        }));
        assert!(((factor[(1, 1)] / factor[(0, 0)]).abs() / 1e-7 - 1.0).abs() < 0.02);
    }
}
