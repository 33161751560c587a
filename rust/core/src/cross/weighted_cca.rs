//! Projection-weighted CCA.

use super::cross_product;
use crate::linalg::Svd;
use crate::product::{Product, project};
use crate::{Precision, Result, Source, Task, simd};

/// The mean canonical correlation of two orthonormal bases, each weighted by Σⱼ|⟨h, xⱼ⟩|, where h is its
/// canonical variate in `x_basis` and xⱼ are the columns of `x`.
pub fn projection_weighted_correlation(
    x: &Source,
    x_basis: &Source,
    y_basis: &Source,
    precision: Precision,
    task: &Task,
) -> Result<f64> {
    crate::shared_rows([x.height(), x_basis.height()])?;
    let Svd { values: correlations, left, .. } = Svd::of(cross_product(x_basis, y_basis, precision, task)?)?;
    let variates = project(x_basis, &left, precision, &task.part(0.7))?;
    let parts = Product::cross(&variates, x, precision).map_tiles(task, |tile, values, _| {
        values.iter_mut().for_each(|value| *value = value.abs());
        let weights: Vec<f64> = values.chunks_exact(tile.width()).map(simd::sum).collect();
        Ok((simd::dot(&weights, &correlations[tile.rows.clone()]), simd::sum(&weights)))
    })?;
    Ok(parts.iter().map(|part| part.0).sum::<f64>() / parts.iter().map(|part| part.1).sum::<f64>())
}
