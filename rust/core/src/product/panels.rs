//! Sources in the order that the microkernel reads them.
//!
//! A product's operand is a set of vectors: a source's columns in feature space, or its rows in sample space.
//! They go into strips that are one cache line wide, with a line for each term.

use std::ops::Range;
use std::sync::Arc;

use super::microkernel::Real;
use super::{Precision, Space, runs};
use crate::scratch::{Pages, with_buffer};
use crate::simd::vectorized;
use crate::tile::spans;
use crate::{Result, Source, Task, Tile};

/// Vectors that one task packs.
const VECTORS_PER_TASK: usize = 256;

/// Some vectors, over at most one run of terms.
#[derive(Clone, Copy)]
pub(super) struct Panel<'a, T> {
    /// A line longer than its strips, so that a read can start anywhere in a line.
    values: &'a [T],
    pub count: usize,
    pub depth: usize,
    strip_len: usize,
}

/// An odd number of lines, so that strips do not compete for cache sets, and one of them spare.
fn strip_len<T: Real>(depth: usize) -> usize {
    ((depth + 1) | 1) * T::LINE
}

fn panel_len<T: Real>(count: usize, depth: usize) -> usize {
    count.div_ceil(T::LINE) * strip_len::<T>(depth)
}

impl<'a, T: Real> Panel<'a, T> {
    /// For each of some terms, a line's worth of bytes that starts at this vector.
    #[inline(always)]
    pub fn lines(&self, vector: usize, first: usize, terms: usize) -> &'a [[u8; 64]] {
        &bytemuck::cast_slice(&self.values[self.offset(vector, first)..]).as_chunks().0[..terms]
    }

    /// The strips that hold these vectors, or as many of them as there are.
    #[inline(always)]
    pub fn bytes(&self, vectors: Range<usize>) -> &'a [u8] {
        let [start, end] =
            [vectors.start, vectors.end].map(|vector| vector.min(self.count).div_ceil(T::LINE));
        bytemuck::cast_slice(&self.values[start * self.strip_len..end * self.strip_len])
    }

    #[inline(always)]
    fn offset(&self, vector: usize, term: usize) -> usize {
        vector / T::LINE * self.strip_len + term * T::LINE + vector % T::LINE
    }

    /// The first `depth` terms of some of the vectors, which start a strip.
    pub fn part(self, vectors: Range<usize>, depth: usize) -> Self {
        Self { values: &self.values[self.offset(vectors.start, 0)..], count: vectors.len(), depth, ..self }
    }
}

/// A whole source, packed once for all the tiles that need it.
pub(crate) struct Packed {
    layout: (Space, usize),
    bytes: Pages<u8>,
    /// Where each run's panel starts, and its terms.
    runs: Vec<(usize, Range<usize>)>,
}

impl Source {
    /// The number of vectors, and of terms in each.
    pub(super) fn extent(&self, space: Space) -> (usize, usize) {
        match space {
            Space::Feature => (self.width(), self.height()),
            Space::Sample => (self.height(), self.width()),
        }
    }

    /// The same source, but quicker to multiply again and again. That changes no bit of a product.
    pub(crate) fn packed(&self, space: Space, precision: Precision, task: &Task) -> Result<Self> {
        let packed = match precision {
            Precision::Single => self.pack_whole::<f32>(space, task)?,
            Precision::Double => self.pack_whole::<f64>(space, task)?,
        };
        Ok(self.with_packed(Arc::new(packed)))
    }

    fn pack_whole<T: Real>(&self, space: Space, task: &Task) -> Result<Packed> {
        let (count, depth) = self.extent(space);
        let len: usize = runs(depth).map(|terms| panel_len::<T>(count, terms.len())).sum();
        let mut bytes = Pages::new(len * size_of::<T>());
        let (mut rest, mut starts, mut pieces) =
            (bytemuck::cast_slice_mut(&mut bytes), Vec::new(), Vec::new());
        for terms in runs(depth) {
            starts.push((len - rest.len(), terms.clone()));
            for vectors in spans(0..count, VECTORS_PER_TASK) {
                let piece = rest.split_off_mut(..panel_len::<T>(vectors.len(), terms.len()));
                pieces.push((vectors, terms.clone(), piece.expect("the panels add up")));
            }
        }
        task.map(pieces, |(vectors, terms, out), _| {
            self.pack_panel::<T>(space, vectors, terms, out);
            Ok(())
        })?;
        Ok(Packed { layout: (space, T::LINE), bytes, runs: starts })
    }

    /// Some vectors over one of the `runs`, if they are already packed.
    pub(super) fn packed_panel<T: Real>(
        &self,
        space: Space,
        vectors: &Range<usize>,
        terms: &Range<usize>,
    ) -> Option<Panel<'_, T>> {
        let packed = self
            .packed_copy()
            .filter(|packed| packed.layout == (space, T::LINE) && vectors.start.is_multiple_of(T::LINE))?;
        let run = packed.runs.binary_search_by_key(&terms.start, |run| run.1.start).ok()?;
        let (values, depth) = (&bytemuck::cast_slice(&packed.bytes)[packed.runs[run].0..], terms.len());
        Some(
            Panel { values, count: vectors.end, depth, strip_len: strip_len::<T>(depth) }
                .part(vectors.clone(), depth),
        )
    }

    /// Lends `work` some vectors over one of the `runs`.
    pub(super) fn with_panel<T: Real>(
        &self,
        space: Space,
        vectors: Range<usize>,
        terms: Range<usize>,
        work: impl FnOnce(Panel<T>),
    ) {
        if let Some(panel) = self.packed_panel(space, &vectors, &terms) {
            return work(panel);
        }
        let (count, depth, strip_len) = (vectors.len(), terms.len(), strip_len::<T>(terms.len()));
        with_buffer(panel_len::<T>(count, depth), |values| {
            self.pack_panel(space, vectors, terms, values);
            work(Panel { values, count, depth, strip_len });
        });
    }

    fn pack_panel<T: Real>(&self, space: Space, vectors: Range<usize>, terms: Range<usize>, out: &mut [T]) {
        let strip_len = strip_len::<T>(terms.len());
        match space {
            Space::Feature => self.pack_columns(&Tile::new(terms, vectors), out, strip_len),
            Space::Sample => self.pack_rows(&Tile::new(vectors, terms), out, strip_len),
        }
    }

    fn pack_columns<T: Real>(&self, tile: &Tile, out: &mut [T], strip_len: usize) {
        let stride = tile.width().next_multiple_of(T::LINE);
        with_buffer(stride, |narrow: &mut [T]| {
            narrow.fill(T::zeroed());
            self.scan(tile, |piece, values| {
                vectorized!({
                    for (row, values) in piece.rows.clone().zip(values.chunks_exact(tile.width())) {
                        narrow.iter_mut().zip(values).for_each(|(narrow, &value)| *narrow = T::narrow(value));
                        let mut at = (row - tile.rows.start) * T::LINE;
                        for line in narrow.chunks_exact(T::LINE) {
                            out[at..at + T::LINE].copy_from_slice(line);
                            at += strip_len;
                        }
                    }
                });
            });
        });
    }

    fn pack_rows<T: Real>(&self, tile: &Tile, out: &mut [T], strip_len: usize) {
        let stride = super::padded::<T>(tile.width());
        with_buffer(T::LINE * stride, |rows: &mut [T]| {
            for (span, strip) in spans(tile.rows.clone(), T::LINE).zip(out.chunks_mut(strip_len)) {
                rows[span.len() * stride..].fill(T::zeroed());
                self.pack(&Tile::new(span, tile.columns.clone()), rows, stride);
                let strip = &mut strip[..tile.width() * T::LINE];
                vectorized!({
                    if T::LINE == 16 {
                        transpose::<T, 16>(rows, stride, strip)
                    } else {
                        transpose::<T, 8>(rows, stride, strip)
                    }
                });
            }
        });
    }
}

/// Turns `N` rows into lines, a square at a time. Each round of riffles moves one bit of an entry's row
/// number into its column number, and compiles to vector shuffles.
#[inline(always)]
fn transpose<T: Real, const N: usize>(rows: &[T], stride: usize, lines: &mut [T]) {
    for (first, out) in (0..).step_by(N).zip(lines.chunks_mut(N * N)) {
        let mut square = [[T::zeroed(); N]; N];
        for (row, line) in square.iter_mut().enumerate() {
            line.copy_from_slice(&rows[row * stride + first..][..N]);
        }
        for _ in 0..N.ilog2() {
            let before = square;
            let (low, high) = before.as_flattened().split_at(N * N / 2);
            for ((both, &low), &high) in
                square.as_flattened_mut().as_chunks_mut::<2>().0.iter_mut().zip(low).zip(high)
            {
                *both = [low, high];
            }
        }
        if out.len() == N * N {
            out.copy_from_slice(square.as_flattened())
        } else {
            out.copy_from_slice(&square.as_flattened()[..out.len()])
        }
    }
}
