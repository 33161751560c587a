//! Gram matrices and cross products of sources, a tile at a time. Every engine multiplies through here.

use std::ops::Range;
use std::sync::Mutex;

use crate::linalg::{Matrix, Part, Real, View, multiply_into, view};
use crate::scratch::with_buffer;
use crate::simd::{self, vectorized};
use crate::tile::{even_spans, even_step, halves, spans};
use crate::{Result, Source, Task, Tile};

/// The longest side of a tile, unless memory is short.
pub(crate) const EDGE: usize = 384;

/// The most terms that one matrix product adds in a row. Its rounding error grows with this.
pub(crate) const CHAIN: usize = 384;

/// Terms added up in the product's own type before the total moves to float64.
const RUN: usize = 1024;

/// Longer sums are halved and run in parallel.
const SEGMENT: usize = 16 * RUN;

/// The type that products are taken in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Single,
    Double,
}

impl Precision {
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

impl Space {
    /// Terms read at once. Sources read long rows fastest, but faer needs strided panels to be short.
    fn read_depth(self) -> usize {
        match self {
            Self::Feature => 128,
            Self::Sample => RUN,
        }
    }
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
        match self.space {
            Space::Feature => (self.left.width(), self.right.width()),
            Space::Sample => (self.left.height(), self.right.height()),
        }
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
        Tile::cover(height, width, EDGE)
            .filter(|tile| self.part == Part::Whole || tile.rows.start <= tile.columns.start)
    }

    pub fn to_matrix(&self, task: &Task) -> Result<Matrix> {
        assemble(self.shape(), self.tiles(), task, |tile, values, task| self.fill(tile, values, task))
    }

    /// The sum of the squares of all entries.
    pub fn squared_norm(&self, task: &Task) -> Result<f64> {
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
        let depth = match self.space {
            Space::Feature => self.left.height(),
            Space::Sample => self.left.width(),
        };
        self.sum_terms(tile, 0..depth, out, task)
    }

    fn sum_terms(&self, tile: &Tile, terms: Range<usize>, out: &mut [f64], task: &Task) -> Result<()> {
        if terms.len() <= SEGMENT {
            return match self.precision {
                Precision::Single => self.sum_segment::<f32>(tile, terms, out, task),
                Precision::Double => self.sum_segment::<f64>(tile, terms, out, task),
            };
        }
        with_buffer(out.len(), |rest| {
            let parts = halves(terms).into_iter().zip([&mut *out, &mut *rest]);
            task.map(parts, |(terms, out), task| self.sum_terms(tile, terms, out, task))?;
            simd::add_to(out, rest);
            Ok(())
        })
    }

    fn sum_segment<T: Real>(
        &self,
        tile: &Tile,
        terms: Range<usize>,
        out: &mut [f64],
        task: &Task,
    ) -> Result<()> {
        with_buffer(out.len(), |partial: &mut [T]| {
            for run in spans(terms.clone(), even_step(terms.len(), RUN)) {
                task.check()?;
                partial.fill(T::narrow(0.0));
                let read = even_step(run.len(), self.space.read_depth());
                spans(run.clone(), read).for_each(|terms| self.add_panels(tile, terms, partial));
                let carried = run.start > terms.start;
                vectorized!({
                    for (total, &term) in out.iter_mut().zip(&*partial) {
                        *total = if carried { *total + term.into() } else { term.into() };
                    }
                });
            }
            Ok(())
        })
    }

    fn add_panels<T: Real>(&self, tile: &Tile, terms: Range<usize>, total: &mut [T]) {
        let mut multiply = |part, left: View<T>, right: View<T>| {
            for chain in even_spans(left.ncols(), CHAIN) {
                let [left, right] = [left, right].map(|panel| panel.subcols(chain.start, chain.len()));
                multiply_into(total, part, left, right.transpose());
            }
        };
        self.with_panel(self.left, tile.rows.clone(), terms.clone(), |left| {
            if self.part == Part::Upper && tile.is_diagonal() {
                return multiply(Part::Upper, left, left);
            }
            self.with_panel(self.right, tile.columns.clone(), terms, |right| {
                multiply(Part::Whole, left, right)
            });
        });
    }

    /// Lends `work` a piece of the source, with a row for each of `span` and a column for each term.
    fn with_panel<T: Real>(
        &self,
        source: &Source,
        span: Range<usize>,
        terms: Range<usize>,
        work: impl FnOnce(View<T>),
    ) {
        let stored = match self.space {
            Space::Feature => Tile::new(terms, span),
            Space::Sample => Tile::new(span, terms),
        };
        let stride = padded::<T>(stored.width());
        with_buffer(stored.rows.len() * stride, |values| {
            source.pack(&stored, values, stride);
            let panel = view(values, stored.rows.len(), stored.width(), stride);
            work(if self.space == Space::Feature { panel.transpose() } else { panel });
        });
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

/// X·Wᵀ for some rows of X, in float64.
pub(crate) fn project_rows(source: &Source, rows: Range<usize>, directions: &Matrix) -> Matrix {
    let mut projected = Matrix::zeros(rows.len(), directions.height());
    for terms in spans(0..source.width(), CHAIN) {
        let stride = padded::<f64>(terms.len());
        with_buffer(rows.len() * stride, |values| {
            source.pack(&Tile::new(rows.clone(), terms.clone()), values, stride);
            let panel = view(values, rows.len(), terms.len(), stride);
            let weights = directions.view().subcols(terms.start, terms.len());
            multiply_into(projected.values_mut(), Part::Whole, panel, weights.transpose());
        });
    }
    projected
}

/// X·Wᵀ, computed in float64 and stored in `precision`.
pub(crate) fn project(
    source: &Source,
    directions: &Matrix,
    precision: Precision,
    task: &Task,
) -> Result<Source> {
    let bands = task.map(spans(0..source.height(), EDGE), |rows, _| {
        Ok(Source::from_matrix(project_rows(source, rows, directions), precision))
    })?;
    Ok(Source::stack(bands))
}
