//! What is prepared once for each input. Every function takes a list, so that inputs run in parallel.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use repalign_core::neighbours::Metric;
use repalign_core::{self as core, alignment, median, moments, neighbours, spectrum};

use crate::array::{Source, to_vec};
use crate::runner::{Runner, precision};

pub type Vector<'py> = Bound<'py, PyArray1<f64>>;

#[pyclass(frozen, from_py_object, module = "repalign._native")]
#[derive(Clone)]
pub struct Points(pub core::Points);

#[pyclass(frozen, from_py_object, module = "repalign._native")]
#[derive(Clone)]
pub struct Neighbours(pub neighbours::Neighbours);

#[pymethods]
impl Neighbours {
    fn to_array<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<u32>>> {
        let (lists, k) = (self.0.lists(), self.0.k());
        PyArray1::from_slice(py, lists).reshape([lists.len() / k, k])
    }
}

#[pyclass(frozen, from_py_object, module = "repalign._native")]
#[derive(Clone)]
pub struct Kernel(pub alignment::Kernel);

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
    fn rbf(points: Points, median: f64, bandwidth: f64) -> Self {
        Self(alignment::Kernel::Rbf { points: points.0, median, bandwidth })
    }
}

#[pyfunction]
pub fn column_moments(py: Python<'_>, runner: &Runner, sources: Vec<Source>) -> PyResult<Vec<Py<PyAny>>> {
    let all = runner.map(py, "reading", sources, |source, task| moments::column_moments(&source.0, task))?;
    let convert = |moments: Result<moments::Moments, moments::BadEntry>| match moments {
        Ok(m) => [m.mean, m.deviation, m.min, m.max].map(|values| values.into_pyarray(py)).into_py_any(py),
        Err(bad) => (bad.row, bad.column, bad.value).into_py_any(py),
    };
    all.into_iter().map(convert).collect()
}

#[pyfunction]
pub fn row_norms<'py>(py: Python<'py>, runner: &Runner, sources: Vec<Source>) -> PyResult<Vec<Vector<'py>>> {
    let all = runner.map(py, "reading", sources, |source, task| moments::row_norms(&source.0, task))?;
    Ok(all.into_iter().map(|norms| norms.into_pyarray(py)).collect())
}

#[pyfunction]
pub fn asymmetries(py: Python<'_>, runner: &Runner, sources: Vec<Source>) -> PyResult<Vec<f64>> {
    runner.map(py, "reading", sources, |source, task| moments::asymmetry(&source.0, task))
}

#[pyfunction]
pub fn residuals(py: Python<'_>, runner: &Runner, items: Vec<(Source, Source)>) -> PyResult<Vec<Source>> {
    runner.map(py, "regressing", items, |(source, basis), task| source.0.residual(&basis.0, task).map(Source))
}

#[pyfunction]
pub fn compact(py: Python<'_>, runner: &Runner, sources: Vec<Source>) -> PyResult<Vec<Source>> {
    runner.map(py, "narrowing", sources, |source, task| spectrum::compact(&source.0, task).map(Source))
}

#[pyfunction]
pub fn spectra<'py>(
    py: Python<'py>,
    runner: &Runner,
    sources: Vec<Source>,
    rtol: f64,
    double: bool,
) -> PyResult<Vec<(Vector<'py>, Source)>> {
    let all = runner.map(py, "decomposing", sources, move |source, task| {
        spectrum::spectrum(&source.0, rtol, precision(double), task)
    })?;
    Ok(all.into_iter().map(|spectrum| (spectrum.values.into_pyarray(py), Source(spectrum.basis))).collect())
}

#[pyfunction]
pub fn points(
    py: Python<'_>,
    runner: &Runner,
    items: Vec<(Source, PyReadonlyArray1<f64>, f64)>,
) -> PyResult<Vec<Points>> {
    let items = items.into_iter().map(|(rows, mean, scale)| (rows.0, to_vec(&mean), scale)).collect();
    runner.map(py, "reading", items, |(rows, mean, scale), task| {
        core::Points::new(rows, mean, scale, task).map(Points)
    })
}

#[pyfunction]
pub fn median_squared_distances(
    py: Python<'_>,
    runner: &Runner,
    inputs: Vec<Points>,
    double: bool,
) -> PyResult<Vec<f64>> {
    runner.map(py, "median distances", inputs, move |points, task| {
        median::median_squared_distance(&points.0, precision(double), task)
    })
}

#[pyfunction]
pub fn nearest(
    py: Python<'_>,
    runner: &Runner,
    inputs: Vec<Points>,
    k: usize,
    cosine: bool,
) -> PyResult<Vec<Neighbours>> {
    let metric = if cosine { Metric::Cosine } else { Metric::Euclidean };
    runner.map(py, "finding neighbours", inputs, move |points, task| {
        neighbours::nearest(&points.0, k, metric, task).map(Neighbours)
    })
}
