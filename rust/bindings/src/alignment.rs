//! Kernels, and their inner products.

use std::collections::HashMap;

use numpy::IntoPyArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use repalign_core::alignment::{self, InnerProducts, Route};
use repalign_core::{Pair, Space, spectrum};

use crate::array::Source;
use crate::runner::{Runner, precision};
use crate::views::{Points, Vector};

#[pyclass(frozen, from_py_object, module = "repalign._native")]
#[derive(Clone)]
pub struct Kernel(alignment::Kernel);

#[pymethods]
impl Kernel {
    #[staticmethod]
    fn linear(source: Source) -> Self {
        Self(alignment::Kernel::Linear(source.0))
    }

    #[staticmethod]
    fn precomputed(source: Source) -> Self {
        Self(alignment::Kernel::Precomputed(source.0))
    }

    #[staticmethod]
    fn distance(points: Points) -> Self {
        Self(alignment::Kernel::Distance(points.0))
    }

    #[staticmethod]
    fn squared_distance(points: Points) -> Self {
        Self(alignment::Kernel::SquaredDistance(points.0))
    }

    #[staticmethod]
    fn rbf(points: Points, median: f64, bandwidth: f64) -> Self {
        Self(alignment::Kernel::Rbf { points: points.0, median, bandwidth })
    }
}

#[derive(FromPyObject)]
pub enum RouteChoice {
    Named(String),
    Known(Vec<f64>),
}

type ByCentring<'py> = HashMap<&'static str, (Vector<'py>, Vector<'py>, Vector<'py>)>;

#[pyfunction]
pub fn align<'py>(
    py: Python<'py>,
    runner: &Runner,
    kernels: Vec<Kernel>,
    pairs: Vec<Pair>,
    double: bool,
    route: Option<RouteChoice>,
    needs_margins: bool,
) -> PyResult<(ByCentring<'py>, Vector<'py>, Vector<'py>, &'static str)> {
    let route = match route {
        None => Route::Cheaper,
        Some(RouteChoice::Known(squares)) => Route::Known(squares),
        Some(RouteChoice::Named(name)) if name == "feature" => Route::Forced(Space::Feature),
        Some(RouteChoice::Named(name)) if name == "sample" => Route::Forced(Space::Sample),
        Some(RouteChoice::Named(_)) => return Err(PyValueError::new_err("no such route")),
    };
    let kernels: Vec<_> = kernels.into_iter().map(|kernel| kernel.0).collect();
    let largest = kernels.iter().map(alignment::Kernel::work).max().unwrap_or(0);
    let found = runner.run_sized(
        py,
        "aligning",
        largest.saturating_mul(kernels.len() + pairs.len()),
        move |task| alignment::align(&kernels, &pairs, precision(double), &route, needs_margins, task),
    )?;
    let arrays = |products: InnerProducts| {
        [products.cross, products.own, products.error].map(|v| v.into_pyarray(py)).into()
    };
    let by_centring = [
        ("uncentred", found.uncentred),
        ("centred", found.centred),
        ("debiased", found.debiased),
        ("off_diagonal", found.off_diagonal),
    ];
    Ok((
        by_centring.map(|(name, products)| (name, arrays(products))).into(),
        found.trace.into_pyarray(py),
        found.mean.into_pyarray(py),
        if found.route == Space::Feature { "feature" } else { "sample" },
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

type MaybeSpectrum<'py> = Option<(Vector<'py>, Source)>;

#[pyfunction]
pub fn kernel_spectra<'py>(
    py: Python<'py>,
    runner: &Runner,
    kernels: Vec<Kernel>,
    rtol: f64,
) -> PyResult<Vec<(MaybeSpectrum<'py>, f64)>> {
    let all = runner.map(py, "decomposing", kernels, move |kernel, task| {
        spectrum::kernel_spectrum(&kernel.0, rtol, task)
    })?;
    let convert = |found: spectrum::Spectrum| (found.values.into_pyarray(py), Source(found.basis));
    Ok(all.into_iter().map(|(found, lowest)| (found.map(convert), lowest)).collect())
}
