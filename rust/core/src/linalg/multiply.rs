//! Matrix products in float32 and float64.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, MatRef, Par};

use super::Matrix;

/// A type that products are taken in.
pub(crate) trait Real: faer::traits::RealField + bytemuck::Pod + Into<f64> + Send + Sync {
    fn narrow(value: f64) -> Self;
}

impl Real for f64 {
    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value
    }
}

impl Real for f32 {
    /// Engines scale inputs to about unit norm, so what is flushed here is far below rounding.
    /// Left in, it would make subnormal products, which some processors take a hundred times longer over.
    #[inline(always)]
    fn narrow(value: f64) -> Self {
        let narrow = value as f32;
        if narrow.abs() < 1e-18 { 0.0 } else { narrow }
    }
}

pub(crate) type View<'a, T> = MatRef<'a, T>;

/// Reads `values` as a matrix whose rows are `stride` apart.
pub(crate) fn view<T>(values: &[T], height: usize, width: usize, stride: usize) -> View<'_, T> {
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
pub(crate) fn multiply_into<T: Real>(total: &mut [T], part: Part, left: View<T>, right: View<T>) {
    let total = MatMut::from_column_major_slice_mut(total, right.ncols(), left.nrows());
    let (first, second, one) = (right.transpose(), left.transpose(), T::narrow(1.0));
    match part {
        Part::Whole => faer::linalg::matmul::matmul(total, Accum::Add, first, second, one, Par::Seq),
        Part::Upper => {
            let (lower, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
            triangular::matmul(total, lower, Accum::Add, first, whole, second, whole, one, Par::Seq);
        }
    }
}

impl Matrix {
    pub fn product(part: Part, left: View<f64>, right: View<f64>) -> Self {
        let mut product = Self::zeros(left.nrows(), right.ncols());
        multiply_into(product.values_mut(), part, left, right);
        product
    }
}
