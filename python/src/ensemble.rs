//! The walkers behind `EnsembleSampler`. Arrays cross as buffers of f64.

use std::sync::{Mutex, MutexGuard};

use lagwalk::backend::{Device, DeviceChoice};
use lagwalk::ensemble::moves::Stretch;
use lagwalk::ensemble::sampler::{ManualEnsemble, ManualMove, MoveKind, Target};
use lagwalk::error::Error;
use lagwalk::formula::Document;
use lagwalk::input::{Files, InMemory};
use lagwalk::math::random::Seed;
use lagwalk::sample::Model;
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::{Failure, InputError, pool};

type Bytes<'py> = Bound<'py, PyByteArray>;

/// One ensemble, on a function of Python's or on a model.
#[pyclass(frozen, module = "lagwalk._native")]
pub struct Ensemble {
    walkers: Mutex<ManualEnsemble>,
    device: Device,
    /// Why that is the CPU, if `auto` wanted a GPU.
    #[pyo3(get)]
    fallback: Option<String>,
}

#[pymethods]
impl Ensemble {
    /// Each of `moves` is a name, a size and a weight. The size of a stretch is Goodman and Weare's a.
    /// A `model` is the text of a model file, and the table that it calls `kwargs`.
    #[new]
    fn new(
        shape: [usize; 2],
        moves: Vec<(String, f64, f64)>,
        model: Option<(String, Vec<u8>)>,
        device: &str,
        seed: u64,
    ) -> Result<Self, Failure> {
        let manual = |(name, size, weight): (String, f64, f64)| {
            let kind = MoveKind::ALL.into_iter().find(|kind| kind.to_string() == name);
            let kind = kind.ok_or_else(|| Error::Usage(format!("there is no move called {name}")))?;
            let size = if kind == MoveKind::Stretch { Stretch::size_for(size, shape[1]) } else { size };
            Ok(ManualMove { kind, size, weight })
        };
        let moves = moves.into_iter().map(manual).collect::<Result<Vec<_>, Error>>()?;
        let choice: DeviceChoice = device.parse().map_err(InputError::new_err)?;
        pool()?.install(|| {
            let target = model.map(compile).transpose()?;
            let operations = target.as_ref().map_or(0, |target| ManualEnsemble::operations(target, shape[0]));
            let (device, fallback) = Device::choose(choice, operations)?;
            let walkers = ManualEnsemble::new(&device, shape, &moves, target, Seed(seed))?;
            Ok(Self { walkers: Mutex::new(walkers), device, fallback })
        })
    }

    /// Where it runs.
    #[getter]
    fn device(&self) -> String {
        self.device.to_string()
    }

    /// Why it has left its GPU, once.
    fn take_note(&self) -> Option<String> {
        self.device.take_note()
    }

    fn place(&self, py: Python<'_>, positions: PyBuffer<f64>, log_densities: PyBuffer<f64>, seed: u64) -> PyResult<()> {
        let mut walkers = self.walkers()?;
        walkers.place(&positions.to_vec(py)?, &log_densities.to_vec(py)?);
        walkers.reseed(Seed(seed));
        Ok(())
    }

    fn model_densities<'py>(&self, py: Python<'py>, points: PyBuffer<f64>) -> PyResult<Bytes<'py>> {
        let (walkers, points) = (&mut *self.walkers()?, points.to_vec(py)?);
        Ok(bytes(py, &pool()?.install(move || walkers.target_densities(&points)).unwrap_or_default()))
    }

    fn accepted(&self) -> PyResult<Vec<u64>> {
        Ok(self.walkers()?.accepted().to_vec())
    }

    /// Takes `steps` for which `score` gives the densities, and returns the last positions and densities.
    fn step_with<'py>(&self, score: &Bound<'py, PyAny>, steps: usize) -> Result<[Bytes<'py>; 2], Failure> {
        let (py, mut walkers) = (score.py(), self.walkers()?);
        for _ in 0..steps {
            walkers.step_with(|_, points| {
                Ok::<_, Failure>(PyBuffer::<f64>::get(&score.call1((bytes(py, points),))?)?.to_vec(py)?)
            })?;
        }
        Ok([walkers.positions(), walkers.log_densities()].map(|values| bytes(py, values)))
    }

    /// Takes `draws` times `thin` steps on the model, and returns the positions and densities of each draw.
    fn advance<'py>(&self, py: Python<'py>, draws: usize, thin: usize) -> Result<[Bytes<'py>; 2], Failure> {
        let (walkers, pool) = (&mut *self.walkers()?, pool()?);
        let (mut positions, mut densities, mut taken) = (Vec::new(), Vec::new(), 0);
        while taken < draws * thin {
            let left = draws * thin - taken;
            let observe = |now: &ManualEnsemble| {
                taken += 1;
                if taken.is_multiple_of(thin) {
                    positions.extend_from_slice(now.positions());
                    densities.extend_from_slice(now.log_densities());
                }
            };
            py.detach(|| pool.install(|| walkers.advance(left, observe)))?;
            py.check_signals()?;
        }
        Ok([positions, densities].map(|values| bytes(py, &values)))
    }
}

impl Ensemble {
    /// Waiting for the lock could deadlock with the interpreter's own.
    fn walkers(&self) -> PyResult<MutexGuard<'_, ManualEnsemble>> {
        self.walkers.try_lock().map_err(|_| PyRuntimeError::new_err("the sampler is in the middle of a step"))
    }
}

fn compile((text, table): (String, Vec<u8>)) -> Result<Target, Error> {
    let files = Files { in_memory: vec![InMemory { name: "kwargs".into(), bytes: table.into() }], ..Files::default() };
    files.serve(|| Ok(Model::compile(&Document::from_text("the formula", text))?.target))
}

fn bytes<'py>(py: Python<'py>, values: &[f64]) -> Bytes<'py> {
    PyByteArray::new(py, bytemuck::cast_slice(values))
}
