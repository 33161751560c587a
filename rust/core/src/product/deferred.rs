//! X·Wᵀ that is never stored. Its rows are found as they are read, and its cross products follow from those
//! of X, which for a tall X also takes less work.

use std::sync::Arc;

use super::{BAND, Directions, Precision, Product};
use crate::linalg::Matrix;
use crate::source::Blocks;
use crate::tile::spans;
use crate::{Result, Source, Task, Tile};

/// From this many columns, a product's rounding errors largely cancel when it is projected.
pub(crate) const AVERAGING_WIDTH: usize = 64;

struct Projection {
    input: Source,
    directions: Directions,
    /// XᵀX, unless X has lost or repeated rows since.
    gram: Option<Source>,
    /// What products of X must be taken in, if any precision survives the projection.
    in_products: Option<Precision>,
}

/// The leading columns of a projection, each times a weight.
#[derive(Clone)]
pub(crate) struct Deferred {
    projection: Arc<Projection>,
    weights: Arc<[f64]>,
}

impl Deferred {
    /// `gram` is the upper triangle of XᵀX, and `stretch` bounds the squared spectral norm of W.
    pub fn new(input: Source, directions: Directions, gram: Matrix, stretch: f64, wanted: Precision) -> Self {
        let gram = gram.mirrored();
        let growth = stretch * gram.norm() / if input.width() >= AVERAGING_WIDTH { 100.0 } else { 1.0 };
        let in_products = [directions.precision(), Precision::Double]
            .into_iter()
            .find(|precision| precision.roundoff() * growth <= wanted.roundoff());
        let (weights, gram) = (vec![1.0; directions.count()], Source::from_matrix(gram, Precision::Double));
        Self {
            projection: Arc::new(Projection { input, directions, gram: Some(gram), in_products }),
            weights: weights.into(),
        }
    }

    pub fn weighted(&self, weights: &[f64]) -> Self {
        let weights = self.weights.iter().zip(weights).map(|(old, new)| old * new).collect();
        Self { projection: self.projection.clone(), weights }
    }

    /// Picks the rows of X, since projecting them one at a time would be slow.
    pub fn pick_rows(&self, rows: Arc<[usize]>) -> Self {
        let Projection { input, directions, gram, in_products } = &*self.projection;
        let mut seen = vec![false; input.height()];
        let is_permutation =
            rows.len() == seen.len() && rows.iter().all(|&row| !std::mem::replace(&mut seen[row], true));
        let projection = Projection {
            input: input.pick_rows(rows),
            directions: directions.clone(),
            gram: gram.clone().filter(|_| is_permutation),
            in_products: *in_products,
        };
        Self { projection: Arc::new(projection), weights: self.weights.clone() }
    }

    pub fn has_shortcut(&self) -> bool {
        self.projection.in_products.is_some()
    }
}

impl Blocks for Deferred {
    fn shape(&self) -> (usize, usize) {
        (self.projection.input.height(), self.weights.len())
    }

    fn fill(&self, tile: &Tile, out: &mut [f64]) {
        let Projection { input, directions, .. } = &*self.projection;
        for (rows, out) in spans(tile.rows.clone(), BAND).zip(out.chunks_mut(BAND * tile.width())) {
            directions.with_rows(input, rows, |projected| {
                for (row, out) in projected.chunks_exact(directions.count()).zip(out.chunks_mut(tile.width()))
                {
                    let kept = row.iter().zip(&*self.weights).skip(tile.columns.start);
                    out.iter_mut().zip(kept).for_each(|(out, (value, weight))| *out = value * weight);
                }
            });
        }
    }
}

/// XᵀY from the product of what lies behind them, if either is deferred and that is accurate enough.
pub(super) fn cross_product(
    x: &Source,
    y: &Source,
    precision: Precision,
    task: &Task,
) -> Result<Option<Source>> {
    let [left, right] = [x, y].map(|side| side.deferred().filter(|deferred| deferred.has_shortcut()));
    let needs = [left, right].into_iter().flatten().filter_map(|side| side.projection.in_products);
    let Some(needed) = needs.max() else { return Ok(None) };
    let shared = left.zip(right).filter(|(a, b)| Arc::ptr_eq(&a.projection, &b.projection));
    let mut product = match shared.and_then(|(a, _)| a.projection.gram.clone()) {
        Some(gram) => gram,
        None => {
            let [x, y] = [(x, left), (y, right)].map(|(own, side)| side.map_or(own, |s| &s.projection.input));
            let product = Product::cross(x, y, needed.max(precision)).to_matrix(&task.part(0.9))?;
            Source::from_matrix(product, Precision::Double)
        }
    };
    for side in [right, left] {
        if let Some(Deferred { projection, weights }) = side {
            let projected = projection.directions.project(&product, Precision::Double, &task.part(0.5))?;
            product = projected.affine_columns(vec![0.0; weights.len()], weights.to_vec())?;
        }
        product = product.transposed();
    }
    Ok(Some(product))
}
