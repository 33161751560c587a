//! `repalign._native`: the core, as Python sees it. `_native.pyi` describes it for type checkers.

mod array;
mod engines;
mod runner;
mod views;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::array::Source;
    #[pymodule_export]
    use crate::engines::{
        align, neighbour_overlaps, nuclear_norms, projection_weighted_correlations, second_order_cosines,
        squared_kernel_distances, squared_procrustes_distances,
    };
    #[pymodule_export]
    use crate::runner::Runner;
    #[pymodule_export]
    use crate::views::{
        Kernel, Neighbours, Points, asymmetries, column_moments, compact, median_squared_distances, nearest,
        points, residuals, row_norms, spectra,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
