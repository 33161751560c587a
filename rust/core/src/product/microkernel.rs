//! The innermost loops of a matrix product, written once for any vector width.

use bytemuck::{Pod, Zeroable};
use pulp::{Simd, WithSimd};

use super::panels::Panel;
use crate::simd::{self, Prefetcher};
use crate::tile::{even_spans, spans};

/// The most terms that are added in a row before the sum moves to float64. Rounding error grows with this.
pub(crate) const CHAIN: usize = 384;

/// How much of the right-hand panel stays in the second-level cache while the left-hand one goes by.
const CACHED_BYTES: usize = 480 << 10;

const TERMS_AHEAD: usize = 8;

/// About what main memory can deliver while one term is multiplied.
const BYTES_PER_TERM: usize = 32;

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
    /// The right-hand panel of the multiplication after this one, if it is known.
    pub next_right: Option<Panel<'a, T>>,
    pub out: &'a mut [f64],
    /// From one row of `out` to the next.
    pub stride: usize,
    /// Whether to add to `out` instead of replacing it.
    pub adds: bool,
    /// Whether what lies below the diagonal may be left out.
    pub is_upper: bool,
}

/// What will be needed next, and has not yet been asked of main memory.
struct Ahead<'a> {
    prefetcher: Prefetcher,
    left: &'a [u8],
    right: &'a [u8],
}

impl<'a> Ahead<'a> {
    #[inline(always)]
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        let side = if self.left.is_empty() { &mut self.right } else { &mut self.left };
        side.split_off(..len.min(side.len())).filter(|bytes| !bytes.is_empty())
    }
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
        let step = groups.div_ceil(blocks) * 3 * lanes;
        let mut ahead = Ahead { prefetcher: Prefetcher::new(), left: &[], right: &[] };
        for block in spans(0..self.right.count, step) {
            let height = if self.is_upper { block.end } else { self.left.count };
            ahead.right = match self.next_right {
                Some(next) if block.end == self.right.count => next.bytes(0..step),
                _ => self.right.bytes(block.end..block.end + step),
            };
            for strip in spans(0..height, T::LINE) {
                ahead.left =
                    self.left.bytes(if strip.end < height { strip.end..strip.end + 1 } else { 0..1 });
                for chain in even_spans(self.left.depth, CHAIN) {
                    for columns in spans(block.clone(), 3 * lanes) {
                        for row in strip.clone().step_by(ROWS) {
                            let first =
                                columns.start.max(if self.is_upper { row / lanes * lanes } else { 0 });
                            let place = (row, first, chain.start, chain.len());
                            match columns.end.saturating_sub(first).div_ceil(lanes) {
                                0 => {}
                                1 => self.in_registers::<S, ROWS, 1>(simd, &mut ahead, place),
                                2 => self.in_registers::<S, ROWS, 2>(simd, &mut ahead, place),
                                _ => self.in_registers::<S, ROWS, 3>(simd, &mut ahead, place),
                            }
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "counted loops unroll, which keeps the sums in registers")]
    fn in_registers<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        ahead: &mut Ahead,
        (row, column, first, terms): (usize, usize, usize, usize),
    ) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        let of_left = self.left.lines(row, first, terms);
        let (wanted, ahead) =
            (ahead.take(terms * BYTES_PER_TERM).unwrap_or(of_left.as_flattened()), ahead.prefetcher);
        let mut of_right = [of_left; VECTORS];
        for j in 0..VECTORS {
            of_right[j] = self.right.lines(column + j * lanes, first, terms);
        }
        for i in 0..ROWS {
            for line in (0..VECTORS * lanes).step_by(f64::LINE) {
                ahead.fetch::<2, _>(self.out, (row + i) * self.stride + column + line);
            }
        }

        let mut sums = [[T::Vector::<S>::zeroed(); VECTORS]; ROWS];
        for term in 0..terms {
            ahead.fetch::<2, _>(wanted, term * BYTES_PER_TERM);
            let factor = |i: usize| read(&of_left[term][i * size_of::<T>()..]);
            let mut vectors = [T::Vector::<S>::zeroed(); VECTORS];
            for j in 0..VECTORS {
                ahead.fetch::<3, _>(of_right[j], term + TERMS_AHEAD);
                vectors[j] = read(&of_right[j][term]);
            }
            for i in 0..ROWS {
                for j in 0..VECTORS {
                    sums[i][j] = T::add_scaled(simd, sums[i][j], factor(i), vectors[j]);
                }
            }
        }

        // One loop with a mask both adds and replaces. As two, the second does not get vectorised.
        let kept = std::hint::black_box(if self.adds || first > 0 { u64::MAX } else { 0 });
        let width = self.right.count - column;
        for i in 0..ROWS {
            if row + i < self.left.count {
                let (out, finished) = (&mut self.out[(row + i) * self.stride + column..], sums[i]);
                // The common case has a fixed length, and so needs no loop.
                if width >= VECTORS * lanes {
                    store::<T>(&mut out[..VECTORS * lanes], bytemuck::cast_slice(&finished), kept);
                } else {
                    store::<T>(&mut out[..width], bytemuck::cast_slice(&{ finished }), kept);
                }
            }
        }
    }
}

#[inline(always)]
fn store<T: Real>(out: &mut [f64], sums: &[T], kept: u64) {
    out.iter_mut().zip(sums).for_each(|(out, &sum)| *out = f64::from_bits(out.to_bits() & kept) + sum.into());
}

#[inline(always)]
fn read<V: Pod>(bytes: &[u8]) -> V {
    bytemuck::pod_read_unaligned(&bytes[..size_of::<V>()])
}
