//! ‖XᵀY‖∗, the sum of the singular values of the cross product.

use super::cross_product;
use crate::linalg::{Matrix, Part, eigenvalues, singular_values};
use crate::{Precision, Result, Source, Task};

pub struct NuclearNorm {
    pub value: f64,
    /// The error to expect in `value`.
    pub error: f64,
}

/// Both sources must have unit norm.
pub fn nuclear_norm(x: &Source, y: &Source, precision: Precision, task: &Task) -> Result<NuclearNorm> {
    let cross = cross_product(x, y, precision, task)?;
    // A product's rounding follows its partial sums, which reach 1/√n even where the result is zero.
    let rounding = precision.roundoff() / 3.0 * (cross.norm() + (x.height() as f64).sqrt().recip());
    let (values, resolution) = match precision {
        Precision::Single => (roots_of_gram(&cross)?, f64::EPSILON.sqrt()),
        Precision::Double => (singular_values(cross)?, f64::EPSILON),
    };
    // Noise moves a large singular value either way, but can only raise one near zero, and those add up.
    let noise = (rounding / (values.len() as f64).sqrt()).hypot(resolution * values[0]);
    let raised: f64 = values.iter().map(|value| noise * (noise / value).min(1.0)).sum();
    let value = values.iter().sum::<f64>();
    Ok(NuclearNorm { value, error: precision.roundoff() * value + raised })
}

/// Singular values from the smaller Gram matrix: much faster, and blind below √ε of the largest.
fn roots_of_gram(matrix: &Matrix) -> Result<Vec<f64>> {
    let wide = if matrix.height() <= matrix.width() { matrix.view() } else { matrix.view().transpose() };
    let squares = eigenvalues(Matrix::product(Part::Upper, wide, wide.transpose()))?;
    Ok(squares.iter().map(|&square| if square > 0.0 { square.sqrt() } else { 0.0 }).collect())
}
