//! Products of float64 matrices that are already in memory.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, MatRef, Par};

use super::Matrix;

pub(crate) type View<'a> = MatRef<'a, f64>;

/// Reads `values` as a matrix whose rows are `stride` apart.
pub(crate) fn view(values: &[f64], height: usize, width: usize, stride: usize) -> View<'_> {
    MatRef::from_row_major_slice_with_stride(values, height, width, stride)
}

/// Which entries of a product are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    /// The diagonal and above, of a square result.
    Upper,
}

/// Adds `left`·`right` to `total`, which is stored row after row.
pub(crate) fn multiply_into(total: &mut [f64], part: Part, left: View, right: View) {
    let total = MatMut::from_column_major_slice_mut(total, right.ncols(), left.nrows());
    let (first, second) = (right.transpose(), left.transpose());
    match part {
        Part::Whole => faer::linalg::matmul::matmul(total, Accum::Add, first, second, 1.0, Par::Seq),
        Part::Upper => {
            let (lower, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
            triangular::matmul(total, lower, Accum::Add, first, whole, second, whole, 1.0, Par::Seq);
        }
    }
}

impl Matrix {
    pub fn product(part: Part, left: View, right: View) -> Self {
        let mut product = Self::zeros(left.nrows(), right.ncols());
        multiply_into(product.values_mut(), part, left, right);
        product
    }
}
