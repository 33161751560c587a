//! Singular values and left singular vectors of an input, always found in float64.

use crate::factor::triangular_factor;
use crate::linalg::{Eigen, Matrix, Svd};
use crate::product::{Product, project};
use crate::{Error, Precision, Result, Source, Space, Task};

pub struct Spectrum {
    /// The singular values above the cut, largest first.
    pub values: Vec<f64>,
    /// The left singular vectors, a column for each value.
    pub basis: Source,
}

/// Decomposes a source of about unit norm, counting values under `rtol` times the largest as zero.
/// The basis is accurate enough for `precision`, and stored in it.
pub fn spectrum(source: &Source, rtol: f64, precision: Precision, task: &Task) -> Result<Spectrum> {
    let is_tall = source.height() >= source.width();
    let space = if is_tall { Space::Feature } else { Space::Sample };
    let gram = Product::gram(source, space, Precision::Double).to_matrix(&task.part(0.2))?;
    let Eigen { values, mut vectors } = Eigen::of(&gram)?;
    let mut values: Vec<f64> = values.iter().map(|value| value.max(0.0).sqrt()).collect();
    drop((gram, task.part(0.6)));

    if !gram_suffices(&values, rtol, precision) {
        let tall = if is_tall { source.clone() } else { source.transposed() };
        Svd { values, right: vectors, .. } = Svd::of(triangular_factor(&tall, &task.part(0.5))?)?;
    }
    values.truncate(rank(&values, rtol));
    if values.is_empty() {
        return Err(Error::Shape("an input of zeros has no spectrum"));
    }
    vectors.keep_rows(values.len());
    let basis = if is_tall {
        let whitener = Matrix::from_fn(values.len(), source.width(), |i, j| vectors[(i, j)] / values[i]);
        project(source, &whitener, precision, task)?
    } else {
        Source::from_matrix(vectors.transposed(), precision)
    };
    Ok(Spectrum { values, basis })
}

/// The same rows up to a rotation, with no more columns than rows.
pub fn compact(source: &Source, task: &Task) -> Result<Source> {
    if source.width() <= source.height() {
        return Ok(source.clone());
    }
    Ok(Source::from_matrix(triangular_factor(&source.transposed(), task)?.transposed(), Precision::Double))
}

fn rank(values: &[f64], rtol: f64) -> usize {
    values.iter().take_while(|&&value| value > 0.0 && value >= rtol * values[0]).count()
}

/// A Gram matrix squares the condition number: a singular value r times the largest is off by ε/r² of itself.
fn gram_suffices(values: &[f64], rtol: f64, precision: Precision) -> bool {
    const LOWEST_CUT: f64 = 3e-7;
    let smallest_trusted = match precision {
        Precision::Single => 1e-5,
        Precision::Double => 1e-3,
    };
    let kept = if rtol < LOWEST_CUT { values.len() } else { rank(values, rtol) };
    values[..kept].iter().all(|&value| value >= smallest_trusted * values[0])
}
