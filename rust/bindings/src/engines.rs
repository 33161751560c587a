//! What is computed for each pair of inputs.

use std::collections::HashMap;

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use repalign_core::alignment::InnerProducts;
use repalign_core::neighbours::Profile;
use repalign_core::{Pair, Space, alignment, cross, neighbours};

use crate::array::Source;
use crate::runner::{Runner, precision};
use crate::views::{Kernel, Neighbours, Points, Vector};

const ROUTES: [(&str, Space); 2] = [("feature", Space::Feature), ("sample", Space::Sample)];

type ByCentring<'py> = HashMap<&'static str, (Vector<'py>, Vector<'py>, Vector<'py>)>;

#[pyfunction]
pub fn align<'py>(
    py: Python<'py>,
    runner: &Runner,
    kernels: Vec<Kernel>,
    pairs: Vec<Pair>,
    double: bool,
    route: Option<&str>,
) -> PyResult<(ByCentring<'py>, Vector<'py>, &'static str)> {
    let named = |name| ROUTES.iter().find(|route| route.0 == name).map(|route| route.1);
    let route =
        route.map(|name| named(name).ok_or_else(|| PyValueError::new_err("no such route"))).transpose()?;
    let kernels: Vec<_> = kernels.into_iter().map(|kernel| kernel.0).collect();
    let found = runner.run(py, "aligning", move |task| {
        alignment::align(&kernels, &pairs, precision(double), route, task)
    })?;
    let arrays = |products: InnerProducts| {
        [products.cross, products.own, products.error].map(|v| v.into_pyarray(py)).into()
    };
    let by_centring =
        [("uncentred", found.uncentred), ("centred", found.centred), ("debiased", found.debiased)];
    let taken = if found.route == Space::Feature { ROUTES[0].0 } else { ROUTES[1].0 };
    Ok((
        by_centring.map(|(name, products)| (name, arrays(products))).into(),
        found.trace.into_pyarray(py),
        taken,
    ))
}

#[pyfunction]
pub fn squared_kernel_distances(
    py: Python<'_>,
    runner: &Runner,
    pairs: Vec<(Source, Source)>,
) -> PyResult<Vec<f64>> {
    runner.map(py, "close pairs", pairs, |(x, y), task| alignment::squared_kernel_distance(&x.0, &y.0, task))
}

#[pyfunction]
pub fn nuclear_norms(
    py: Python<'_>,
    runner: &Runner,
    pairs: Vec<(Source, Source)>,
    double: bool,
) -> PyResult<Vec<(f64, f64)>> {
    runner.map(py, "singular values", pairs, move |(x, y), task| {
        cross::nuclear_norm(&x.0, &y.0, precision(double), task).map(|norm| (norm.value, norm.error))
    })
}

#[pyfunction]
pub fn squared_procrustes_distances(
    py: Python<'_>,
    runner: &Runner,
    pairs: Vec<(Source, Source)>,
) -> PyResult<Vec<f64>> {
    runner.map(py, "close pairs", pairs, |(x, y), task| cross::squared_procrustes_distance(&x.0, &y.0, task))
}

#[pyfunction]
pub fn projection_weighted_correlations(
    py: Python<'_>,
    runner: &Runner,
    triples: Vec<(Source, Source, Source)>,
    double: bool,
) -> PyResult<Vec<f64>> {
    runner.map(py, "canonical variates", triples, move |(x, x_basis, y_basis), task| {
        cross::projection_weighted_correlation(&x.0, &x_basis.0, &y_basis.0, precision(double), task)
    })
}

#[pyfunction]
pub fn neighbour_overlaps<'py>(
    py: Python<'py>,
    runner: &Runner,
    inputs: Vec<Neighbours>,
    pairs: Vec<Pair>,
) -> PyResult<(Vector<'py>, Vector<'py>, Vector<'py>)> {
    let inputs: Vec<_> = inputs.into_iter().map(|input| input.0).collect();
    let all =
        runner.run(py, "comparing neighbours", move |task| neighbours::overlaps(&inputs, &pairs, task))?;
    let column = |field: fn(&neighbours::Overlap) -> f64| PyArray1::from_iter(py, all.iter().map(field));
    Ok((column(|o| o.shared), column(|o| o.jaccard), column(|o| o.rank_similarity)))
}

#[pyfunction]
pub fn second_order_cosines(
    py: Python<'_>,
    runner: &Runner,
    inputs: Vec<(Neighbours, Points)>,
    pairs: Vec<Pair>,
    on_distances: bool,
) -> PyResult<Vec<f64>> {
    let (lists, directions): (Vec<_>, Vec<_>) =
        inputs.into_iter().map(|(lists, points)| (lists.0, points.0)).unzip();
    let profile = if on_distances { Profile::Distance } else { Profile::Similarity };
    runner.run(py, "comparing neighbours", move |task| {
        neighbours::second_order_cosines(&lists, &directions, &pairs, profile, task)
    })
}
