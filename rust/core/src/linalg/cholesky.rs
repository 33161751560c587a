//! Whitening by a Cholesky factor, at a tenth of the cost of an eigendecomposition.

use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Par, Side};

use super::Matrix;

/// The lower triangular W with W·(G + ridge·I)·Wᵀ = I, if that is positive definite. Only the upper triangle
/// of G is read.
pub(crate) fn whitener(mut gram: Matrix, ridge: f64) -> Option<Matrix> {
    let size = gram.width();
    gram.values_mut().iter_mut().step_by(size + 1).for_each(|value| *value += ridge);
    let factor = gram.view().transpose().llt(Side::Lower).ok()?;
    gram.values_mut().fill(0.0);
    invert_lower_triangular(gram.transposed_mut().transpose_mut(), factor.L(), Par::Seq);
    Some(gram)
}
