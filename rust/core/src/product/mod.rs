//! Gram matrices and cross products of sources, a tile at a time. Every engine multiplies through here.

mod deferred;
mod microkernel;
mod panels;
mod project;

use std::ops::Range;
use std::sync::Mutex;

pub(crate) use deferred::{AVERAGING_WIDTH, Deferred};
use microkernel::Multiplication;
pub(crate) use microkernel::{CHAIN, Real};
pub(crate) use panels::Packed;
pub(crate) use project::{BAND, Directions};

use crate::linalg::{Matrix, Part};
use crate::scratch::with_buffer;
use crate::tile::even_spans;
use crate::{Pair, Result, Source, Task, Tile, simd};

/// The longest side of a tile, unless memory is short.
pub(crate) const EDGE: usize = 384;

/// Terms that are packed at once.
const RUN: usize = 1024;

/// Sums of more runs are halved and run in parallel.
const SEGMENT: usize = 8;

fn runs(depth: usize) -> impl Iterator<Item = Range<usize>> {
    even_spans(depth, RUN)
}

/// The longest side of a tile of XXᵀ. With long rows, reading them matters more than where the tile is
/// cached.
pub(crate) fn edge_for_rows_of(width: usize) -> usize {
    if width > 4 * RUN { 2 * EDGE } else { EDGE }
}

/// Packed copies of the sources that more than one tile will read, as far as `room` bytes go.
pub(crate) fn pack_reused<'a>(
    sources: impl IntoIterator<Item = (&'a Source, usize)>,
    (space, precision): (Space, Precision),
    mut room: usize,
    task: &Task,
) -> Result<Vec<Source>> {
    let chosen = sources.into_iter().map(|(source, reads)| {
        let (vectors, terms) = source.extent(space);
        let bytes = vectors.next_multiple_of(f32::LINE) * terms * precision.bytes();
        let is_bypassed = space == Space::Feature && source.deferred().is_some_and(Deferred::has_shortcut);
        let is_packed = reads > 2 && bytes <= room && !is_bypassed;
        room -= if is_packed { bytes } else { 0 };
        (source, is_packed)
    });
    task.map(
        chosen,
        |(source, is_packed), task| {
            if is_packed { source.packed(space, precision, task) } else { Ok(source.clone()) }
        },
    )
}

/// Packed copies of some sources for their products in feature space: one for each of `pairs`.
pub(crate) fn pack_for_pairs(
    sources: &[&Source],
    pairs: &[Pair],
    precision: Precision,
    task: &Task,
) -> Result<Vec<Source>> {
    let mut reads = vec![0; sources.len()];
    for &(i, j) in pairs {
        reads[i] += sources[j].width().div_ceil(EDGE);
        reads[j] += if i == j { 0 } else { sources[i].width().div_ceil(EDGE) };
    }
    pack_reused(sources.iter().copied().zip(reads), (Space::Feature, precision), task.memory() / 2, task)
}

/// The type that products are taken in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    Single,
    Double,
}

impl Precision {
    fn bytes(self) -> usize {
        match self {
            Self::Single => size_of::<f32>(),
            Self::Double => size_of::<f64>(),
        }
    }

    /// The relative error to expect in a sum of products.
    pub(crate) fn roundoff(self) -> f64 {
        match self {
            Self::Single => 3e-7,
            Self::Double => 1e-15,
        }
    }
}

/// What a product's rows and columns stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// XᵀY.
    Feature,
    /// XYᵀ.
    Sample,
}

pub(crate) struct Product<'a> {
    left: &'a Source,
    right: &'a Source,
    /// A Gram matrix is symmetric: only its upper triangle is computed, and the rest is left zero.
    part: Part,
    space: Space,
    precision: Precision,
}

impl<'a> Product<'a> {
    pub fn gram(source: &'a Source, space: Space, precision: Precision) -> Self {
        Self { left: source, right: source, part: Part::Upper, space, precision }
    }

    pub fn cross(left: &'a Source, right: &'a Source, precision: Precision) -> Self {
        Self { left, right, part: Part::Whole, space: Space::Feature, precision }
    }

    fn shape(&self) -> (usize, usize) {
        (self.left.extent(self.space).0, self.right.extent(self.space).0)
    }

    /// `reduce` of each tile of the product, which never exists whole.
    pub fn map_tiles<R: Send>(
        &self,
        task: &Task,
        reduce: impl Fn(&Tile, &mut [f64], &Task) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        task.map(self.tiles(), |tile, task| {
            with_buffer(tile.area(), |values| {
                self.fill(&tile, values, task)?;
                reduce(&tile, values, task)
            })
        })
    }

    fn tiles(&self) -> impl Iterator<Item = Tile> {
        let (height, width) = self.shape();
        let edge = if self.space == Space::Sample { edge_for_rows_of(self.left.width()) } else { EDGE };
        Tile::cover(height, width, edge)
            .filter(|tile| self.part == Part::Whole || tile.rows.start <= tile.columns.start)
    }

    /// All of the product, both triangles, if it follows from another more cheaply.
    fn shortcut(&self, task: &Task) -> Result<Option<Source>> {
        match self.space {
            Space::Feature => deferred::cross_product(self.left, self.right, self.precision, task),
            Space::Sample => Ok(None),
        }
    }

    pub fn to_matrix(&self, task: &Task) -> Result<Matrix> {
        if let Some(whole) = self.shortcut(task)? {
            return Ok(Matrix::new(whole.to_values(task)?, whole.width()));
        }
        assemble(self.shape(), self.tiles(), task, |tile, values, task| self.fill(tile, values, task))
    }

    /// The sum of the squares of all entries.
    pub fn squared_norm(&self, task: &Task) -> Result<f64> {
        if let Some(whole) = self.shortcut(task)? {
            return Ok(whole.map_rows(task, |row| simd::dot(row, row))?.iter().sum());
        }
        Ok(self.map_tiles(task, |tile, values, _| Ok(self.squares_in(tile, values)))?.iter().sum())
    }

    /// A tile's part of the sum of squares, counting the mirror image of a symmetric product.
    pub fn squares_in(&self, tile: &Tile, values: &[f64]) -> f64 {
        let squares = simd::dot(values, values);
        match self.part {
            Part::Whole => squares,
            Part::Upper if tile.is_diagonal() => {
                2.0 * squares - values.iter().step_by(tile.width() + 1).map(|v| v * v).sum::<f64>()
            }
            Part::Upper => 2.0 * squares,
        }
    }

    pub fn fill(&self, tile: &Tile, out: &mut [f64], task: &Task) -> Result<()> {
        let runs: Vec<_> = runs(self.left.extent(self.space).1).collect();
        self.sum_runs(tile, &runs, out, task)
    }

    fn sum_runs(&self, tile: &Tile, runs: &[Range<usize>], out: &mut [f64], task: &Task) -> Result<()> {
        if runs.len() <= SEGMENT {
            return match self.precision {
                Precision::Single => self.sum_segment::<f32>(tile, runs, out, task),
                Precision::Double => self.sum_segment::<f64>(tile, runs, out, task),
            };
        }
        with_buffer(out.len(), |rest| {
            let parts = runs.chunks(runs.len().div_ceil(2)).zip([&mut *out, &mut *rest]);
            task.map(parts, |(runs, out), task| self.sum_runs(tile, runs, out, task))?;
            simd::add_to(out, rest);
            Ok(())
        })
    }

    fn sum_segment<T: Real>(
        &self,
        tile: &Tile,
        runs: &[Range<usize>],
        out: &mut [f64],
        task: &Task,
    ) -> Result<()> {
        let (stride, is_upper) = (tile.width(), self.part == Part::Upper && tile.is_diagonal());
        for (place, terms) in runs.iter().enumerate() {
            task.check()?;
            self.left.with_panel::<T>(self.space, tile.rows.clone(), terms.clone(), |left| {
                let adds = place > 0;
                let next_right = runs
                    .get(place + 1)
                    .and_then(|next| self.right.packed_panel(self.space, &tile.columns, next));
                if is_upper {
                    return Multiplication { left, right: left, next_right, out, stride, adds, is_upper }
                        .run();
                }
                self.right.with_panel(self.space, tile.columns.clone(), terms.clone(), |right| {
                    Multiplication { left, right, next_right, out, stride, adds, is_upper }.run();
                });
            });
        }
        if is_upper {
            out.chunks_exact_mut(stride).enumerate().for_each(|(row, values)| values[..row].fill(0.0));
        }
        Ok(())
    }
}

/// A matrix with what `fill` writes for each of the tiles, and zeros elsewhere.
pub(crate) fn assemble(
    (height, width): (usize, usize),
    tiles: impl Iterator<Item = Tile>,
    task: &Task,
    fill: impl Fn(&Tile, &mut [f64], &Task) -> Result<()> + Sync,
) -> Result<Matrix> {
    let matrix = Mutex::new(Matrix::zeros(height, width));
    task.map(tiles, |tile, task| {
        with_buffer(tile.area(), |values| {
            fill(&tile, values, task)?;
            let mut matrix = matrix.lock().expect("copying does not panic");
            for (row, values) in
                matrix.rows_mut().skip(tile.rows.start).zip(values.chunks_exact(tile.width()))
            {
                row[tile.columns.clone()].copy_from_slice(values);
            }
            Ok(())
        })
    })?;
    Ok(matrix.into_inner().expect("copying does not panic"))
}

/// A row length of an odd number of cache lines, so that successive rows do not compete for cache sets.
pub(crate) fn padded<T>(len: usize) -> usize {
    let line = 64 / size_of::<T>();
    (len.div_ceil(line) | 1) * line
}
