//! Reducing a symmetric matrix to a band, which unlike tridiagonalisation is nearly all matrix products.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure as Shape};
use faer::{Accum, MatMut, MatRef, Par};

use super::Matrix;
use crate::simd;

/// Makes the matrix similar to one with no entry more than `band` from its diagonal, by Householder
/// reflections. Only the upper triangle is read, and only that part of it means anything afterwards.
pub(super) fn reduce_to_band(upper: &mut Matrix, band: usize) {
    let size = upper.width();
    let (mut first, mut second) = (vec![0.0; 2 * band * size], vec![0.0; 2 * band * size]);
    for start in (band..size.saturating_sub(1)).step_by(band) {
        let len = size - start;
        let (done, rest) = upper.values_mut().split_at_mut(start * size);
        let mut rows: Vec<&mut [f64]> =
            done[(start - band) * size..].chunks_exact_mut(size).map(|row| &mut row[start..]).collect();
        // With the reflections together as I − Y·Vᵀ, the rest of the matrix loses V·Zᵀ + Z·Vᵀ.
        let (v, z) = first[..2 * band * len].split_at_mut(band * len);
        let (y, v_again) = second[..2 * band * len].split_at_mut(band * len);
        reflect(&mut rows, v, y);
        let mut rest =
            MatMut::from_column_major_slice_with_stride_mut(rest, size, len, size).subrows_mut(start, len);
        let mut z_view = MatMut::from_column_major_slice_mut(z, len, band);
        let [v_view, y_view] = [&*v, &*y].map(|vectors| MatRef::from_column_major_slice(vectors, len, band));
        for (half, shape, accumulate) in [
            (rest.as_ref(), Shape::TriangularLower, Accum::Replace),
            (rest.as_ref().transpose(), Shape::StrictTriangularUpper, Accum::Add),
        ] {
            let whole = Shape::Rectangular;
            triangular::matmul(z_view.as_mut(), whole, accumulate, half, shape, y_view, whole, 1.0, Par::Seq);
        }
        let overlaps = y_view.transpose() * z_view.as_ref();
        matmul(z_view, Accum::Add, v_view, overlaps, -0.5, Par::Seq);
        y.copy_from_slice(z);
        v_again.copy_from_slice(v);
        let [left, right] = [&first, &second]
            .map(|vectors| MatRef::from_row_major_slice(&vectors[..2 * band * len], 2 * band, len));
        let (lower, whole) = (Shape::TriangularLower, Shape::Rectangular);
        triangular::matmul(
            rest.as_mut(),
            lower,
            Accum::Add,
            left.transpose(),
            whole,
            right,
            whole,
            -1.0,
            Par::Seq,
        );
    }
}

/// Clears row i beyond its first i + 1 entries, and writes a row of V and of Y for each reflection.
fn reflect(rows: &mut [&mut [f64]], v: &mut [f64], y: &mut [f64]) {
    let len = rows[0].len();
    v.fill(0.0);
    y.fill(0.0);
    for i in 0..rows.len().min(len) {
        let norm = simd::norm(&rows[i][i..]).copysign(rows[i][i]);
        // The matrix has unit norm, so this much is nothing, and dividing by it could overflow.
        if norm.abs() < 1e-100 {
            continue;
        }
        let ((earlier_v, own_v), (earlier_y, own_y)) = (v.split_at_mut(i * len), y.split_at_mut(i * len));
        let (own_v, own_y) = (&mut own_v[i..len], &mut own_y[..len]);
        own_v.copy_from_slice(&rows[i][i..]);
        own_v[0] += norm;
        let strength = 1.0 / (norm * own_v[0]);
        rows[i][i] = -norm;
        for row in &mut rows[i + 1..] {
            let along = simd::dot(&row[i..], own_v);
            simd::add_scaled(&mut row[i..], -strength * along, own_v);
        }
        simd::add_scaled(&mut own_y[i..], strength, own_v);
        for (v, y) in earlier_v.chunks_exact(len).zip(earlier_y.chunks_exact(len)) {
            simd::add_scaled(own_y, -strength * simd::dot(&v[i..], own_v), y);
        }
    }
}
