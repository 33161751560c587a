//! The singular values of a cross product.

use super::Cross;
use crate::linalg::{self, Matrix, Part, eigenvalues};
use crate::{Precision, Result};

pub struct SingularValues {
    /// Largest first.
    pub values: Vec<f64>,
    /// The error to expect in their sum.
    pub error: f64,
}

/// Both sides must have unit norm.
pub fn singular_values(cross: &Cross) -> Result<SingularValues> {
    let (matrix, roundoff) = (cross.to_matrix(), cross.precision.roundoff());
    // A product's rounding follows its partial sums, which reach 1/√n even where the result is zero.
    let rounding = roundoff / 3.0 * (matrix.norm() + (cross.rows as f64).sqrt().recip());
    let (values, resolution) = match cross.precision {
        Precision::Single => (roots_of_gram(&matrix)?, f64::EPSILON.sqrt()),
        Precision::Double => (linalg::singular_values(matrix)?, f64::EPSILON),
    };
    // Noise moves a large singular value either way, but can only raise one near zero, and those add up.
    let noise = (rounding / (values.len() as f64).sqrt()).hypot(resolution * values[0]);
    let raised: f64 = values.iter().map(|value| noise * (noise / value).min(1.0)).sum();
    Ok(SingularValues { error: roundoff * values.iter().sum::<f64>() + raised, values })
}

/// Singular values from the smaller Gram matrix: much faster, and blind below √ε of the largest.
fn roots_of_gram(matrix: &Matrix) -> Result<Vec<f64>> {
    let wide = if matrix.height() <= matrix.width() { matrix.view() } else { matrix.view().transpose() };
    let squares = eigenvalues(Matrix::product(Part::Upper, wide, wide.transpose()))?;
    Ok(squares.iter().map(|&square| if square > 0.0 { square.sqrt() } else { 0.0 }).collect())
}
