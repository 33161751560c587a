//! What the singular values and vectors of XᵀY say about a pair.

mod nuclear;
mod rotation;
mod weighted_cca;

pub use nuclear::{NuclearNorm, nuclear_norm};
pub use rotation::squared_procrustes_distance;
pub use weighted_cca::projection_weighted_correlation;

use crate::linalg::Matrix;
use crate::product::Product;
use crate::{Precision, Result, Source, Task};

fn cross_product(x: &Source, y: &Source, precision: Precision, task: &Task) -> Result<Matrix> {
    crate::shared_rows([x.height(), y.height()])?;
    Product::cross(x, y, precision).to_matrix(&task.part(0.4))
}
