//! XᵀY, and what its singular values and vectors say about a pair.

mod matched;
mod rotation;
mod singular;
mod weighted_cca;

use std::sync::Arc;

pub use matched::squared_column_distances;
pub use rotation::{rotated_inner_product, squared_procrustes_distance};
pub use singular::{SingularValues, singular_values};
pub use weighted_cca::projection_weighted_correlation;

use crate::error::require;
use crate::linalg::Matrix;
use crate::product::Product;
use crate::{Precision, Result, Source, Task, simd};

/// The cross product of two sources, or of any columns derived from theirs. Clones share the product.
#[derive(Clone)]
pub struct Cross {
    product: Arc<Matrix>,
    rows: usize,
    precision: Precision,
    sides: Option<Arc<[Side; 2]>>,
    is_transposed: bool,
}

/// A source's leading columns, each times a weight and plus an offset. Only centred columns may have offsets.
pub struct Side {
    pub weights: Vec<f64>,
    pub offsets: Vec<f64>,
}

impl Cross {
    pub fn new(x: &Source, y: &Source, precision: Precision, task: &Task) -> Result<Self> {
        let product = Arc::new(cross_product(x, y, precision, task)?);
        Ok(Self { product, rows: x.height(), precision, sides: None, is_transposed: false })
    }

    /// The product of two sides, the first derived from x and the second from y.
    pub fn derived(&self, sides: [Side; 2]) -> Result<Self> {
        for (side, width) in sides.iter().zip([self.product.height(), self.product.width()]) {
            let fits = side.weights.len() == side.offsets.len() && (1..=width).contains(&side.weights.len());
            require(fits, "there must be one weight and one offset for each column kept")?;
        }
        Ok(Self { sides: Some(Arc::new(sides)), ..self.clone() })
    }

    pub fn transposed(&self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self.clone() }
    }

    /// The entries, row after row, and the length of a row.
    pub fn to_values(&self) -> (Vec<f64>, usize) {
        let matrix = self.to_matrix();
        let width = matrix.width();
        (matrix.into_values(), width)
    }

    pub fn squared_norm(&self) -> f64 {
        let matrix = self.to_matrix();
        simd::dot(matrix.values(), matrix.values())
    }

    fn to_matrix(&self) -> Matrix {
        let matrix = match self.sides.as_deref() {
            None => Matrix::clone(&self.product),
            Some([x, y]) => Matrix::from_fn(x.weights.len(), y.weights.len(), |i, j| {
                x.weights[i] * self.product[(i, j)] * y.weights[j]
                    + self.rows as f64 * x.offsets[i] * y.offsets[j]
            }),
        };
        if self.is_transposed { matrix.transposed() } else { matrix }
    }
}

fn cross_product(x: &Source, y: &Source, precision: Precision, task: &Task) -> Result<Matrix> {
    crate::shared_rows([x.height(), y.height()])?;
    Product::cross(x, y, precision).to_matrix(task)
}
