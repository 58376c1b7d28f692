//! `lagwalk._native`: the Rust library as the Python package calls it. `_native.pyi` has its types.

mod command;
mod ensemble;

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use lagwalk::cluster::Environment;
use lagwalk::error::{Error, printable};
use lagwalk::store::SavedFit;
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

pyo3::create_exception!(lagwalk, InputError, PyValueError, "Data, a model or a setting that can't be used.");

/// An error from either language, on its way to Python.
struct Failure(PyErr);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(match error {
            Error::Input { .. } | Error::Usage(_) => InputError::new_err(printable(error)),
            Error::Write { .. } => PyOSError::new_err(printable(error)),
            _ => PyRuntimeError::new_err(printable(error)),
        })
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(Failure(error): Failure) -> Self {
        error
    }
}

/// This process's threads. A fork, as by `multiprocessing`, leaves its parent's behind, so it gets new ones.
fn pool() -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut known = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, pool)) = known.filter(|(process, _)| *process == std::process::id()) {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new().num_threads(Environment::current().threads()).build();
    let pool = Box::leak(Box::new(pool.map_err(|cause| PyOSError::new_err(cause.to_string()))?));
    Ok(known.insert((std::process::id(), pool)).1)
}

/// Raises an error if any of a fit's draws are missing or damaged, which other readers of Zarr may not notice.
#[pyfunction]
fn check_draws(py: Python<'_>, folder: PathBuf) -> Result<(), Failure> {
    let pool = pool()?;
    Ok(py.detach(|| pool.install(|| SavedFit::open(&folder)?.check_draws()))?)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("InputError", module.py().get_type::<InputError>())?;
    module.add_function(wrap_pyfunction!(command::run, module)?)?;
    module.add_function(wrap_pyfunction!(command::main, module)?)?;
    module.add_function(wrap_pyfunction!(check_draws, module)?)?;
    module.add_class::<ensemble::Ensemble>()
}
