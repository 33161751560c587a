//! The innermost loops of a matrix product, written once for any vector width.

use bytemuck::{Pod, Zeroable};
use pulp::{Simd, WithSimd};

use super::panels::Panel;
use crate::simd;
use crate::tile::{even_spans, spans};

/// The most terms that are added in a row before the sum moves to float64. Rounding error grows with this.
pub(crate) const CHAIN: usize = 384;

/// How much of the right-hand panel stays in the second-level cache while the left-hand one goes by.
const CACHED_BYTES: usize = 480 << 10;

/// A type that products are taken in.
pub(crate) trait Real: Pod + Into<f64> + Send + Sync {
    /// The values in a cache line.
    const LINE: usize = 64 / size_of::<Self>();

    type Vector<S: Simd>: Pod;

    fn narrow(value: f64) -> Self;

    /// sum + factor·vector.
    fn add_scaled<S: Simd>(
        simd: S,
        sum: Self::Vector<S>,
        factor: Self,
        vector: Self::Vector<S>,
    ) -> Self::Vector<S>;
}

impl Real for f64 {
    type Vector<S: Simd> = S::f64s;

    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn add_scaled<S: Simd>(simd: S, sum: S::f64s, factor: Self, vector: S::f64s) -> S::f64s {
        simd.mul_add_e_f64s(simd.splat_f64s(factor), vector, sum)
    }
}

impl Real for f32 {
    type Vector<S: Simd> = S::f32s;

    /// Engines scale inputs to about unit norm, so what is flushed here is far below rounding.
    /// Left in, it would make subnormal products, which some processors take a hundred times longer over.
    #[inline(always)]
    fn narrow(value: f64) -> Self {
        let narrow = value as f32;
        if narrow.abs() < 1e-18 { 0.0 } else { narrow }
    }

    #[inline(always)]
    fn add_scaled<S: Simd>(simd: S, sum: S::f32s, factor: Self, vector: S::f32s) -> S::f32s {
        simd.mul_add_e_f32s(simd.splat_f32s(factor), vector, sum)
    }
}

/// The inner products of the left panel's vectors with the right's, a row for each of the left's.
pub(super) struct Multiplication<'a, T> {
    pub left: Panel<'a, T>,
    pub right: Panel<'a, T>,
    pub out: &'a mut [f64],
    /// From one row of `out` to the next.
    pub stride: usize,
    /// Whether to add to `out` instead of replacing it.
    pub adds: bool,
    /// Whether what lies below the diagonal may be left out.
    pub is_upper: bool,
}

impl<T: Real> WithSimd for Multiplication<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // Three vectors of sums for each row, and a few registers for the operands.
        if S::REGISTER_COUNT >= 32 { self.in_blocks::<S, 8>(simd) } else { self.in_blocks::<S, 4>(simd) }
    }
}

impl<T: Real> Multiplication<'_, T> {
    pub fn run(self) {
        simd::arch().dispatch(self);
    }

    #[inline(always)]
    fn in_blocks<S: Simd, const ROWS: usize>(mut self, simd: S) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        let groups = self.right.count.div_ceil(3 * lanes);
        let blocks = (self.right.count * self.right.depth * size_of::<T>()).div_ceil(CACHED_BYTES);
        for block in spans(0..self.right.count, groups.div_ceil(blocks) * 3 * lanes) {
            let height = if self.is_upper { block.end } else { self.left.count };
            for strip in spans(0..height, T::LINE) {
                for chain in even_spans(self.left.depth, CHAIN) {
                    for columns in spans(block.clone(), 3 * lanes) {
                        for row in strip.clone().step_by(ROWS) {
                            let place = (row, columns.start, chain.start, chain.len());
                            match columns.len().div_ceil(lanes) {
                                _ if self.is_upper && row >= columns.end => {}
                                1 => self.in_registers::<S, ROWS, 1>(simd, place),
                                2 => self.in_registers::<S, ROWS, 2>(simd, place),
                                _ => self.in_registers::<S, ROWS, 3>(simd, place),
                            }
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn in_registers<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        (row, column, first, terms): (usize, usize, usize, usize),
    ) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        let lines = |panel: &Panel<'_, T>, vector: usize| panel.offset(vector, first);
        let of_right = |place: usize| {
            let start = lines(&self.right, column + place.min(VECTORS - 1) * lanes);
            self.right.values[start..][..terms * T::LINE].chunks_exact(T::LINE)
        };
        let of_left = self.left.values[lines(&self.left, row)..][..terms * T::LINE].chunks_exact(T::LINE);

        let mut sums = [[T::Vector::<S>::zeroed(); VECTORS]; ROWS];
        for (((factors, a), b), c) in of_left.zip(of_right(0)).zip(of_right(1)).zip(of_right(2)) {
            let load = |line: &[T]| bytemuck::pod_read_unaligned(bytemuck::cast_slice(&line[..lanes]));
            let vectors: [T::Vector<S>; 3] = [load(a), load(b), load(c)];
            for i in 0..ROWS {
                for j in 0..VECTORS {
                    sums[i][j] = T::add_scaled(simd, sums[i][j], factors[i], vectors[j]);
                }
            }
        }

        let (adds, width) = (self.adds || first > 0, (VECTORS * lanes).min(self.right.count - column));
        let finished = sums;
        for (row, sums) in (row..self.left.count).zip(&finished) {
            let (out, sums) =
                (&mut self.out[row * self.stride + column..], bytemuck::cast_slice::<_, T>(sums));
            // The common case has a fixed length, and so needs no loop.
            if width == sums.len() {
                store(&mut out[..sums.len()], sums, adds)
            } else {
                store(&mut out[..width], sums, adds)
            }
        }
    }
}

#[inline(always)]
fn store<T: Real>(out: &mut [f64], sums: &[T], adds: bool) {
    if adds {
        out.iter_mut().zip(sums).for_each(|(out, &sum)| *out += sum.into());
    } else {
        out.iter_mut().zip(sums).for_each(|(out, &sum)| *out = sum.into());
    }
}
