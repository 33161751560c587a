//! The Procrustes distance between two inputs so alike that ‖X‖² + ‖Y‖² − 2‖XᵀY‖∗ would be all rounding.

use super::cross_product;
use crate::linalg::{Matrix, Part, Svd};
use crate::product::{EDGE, project_rows};
use crate::tile::spans;
use crate::{Precision, Result, Source, Task, Tile, simd};

/// Rotates the narrower input onto the wider and sums the squared differences, in float64.
pub fn squared_procrustes_distance(x: &Source, y: &Source, task: &Task) -> Result<f64> {
    let (wide, narrow) = if x.width() >= y.width() { (x, y) } else { (y, x) };
    let Svd { left, right, .. } = Svd::of(cross_product(wide, narrow, Precision::Double, task)?)?;
    let rotation = Matrix::product(Part::Whole, left.view().transpose(), right.view());
    let parts = task.map(spans(0..wide.height(), EDGE), |rows, _| {
        let target = wide.to_matrix(&Tile::new(rows.clone(), 0..wide.width()));
        Ok(simd::squared_distance(target.values(), project_rows(narrow, rows, &rotation).values(), 1.0))
    })?;
    Ok(parts.iter().sum())
}
